//! Why the privacy rules refuse a text.

use crate::config::{Hiding, Mask};
use crate::tsql::ObjectName;

pub type Result<T> = std::result::Result<T, Blocked>;

#[derive(Debug, Clone, PartialEq)]
pub struct Blocked {
    pub cause: Cause,
    /// The module that the caller named, if the cause lies inside it or in something that it uses.
    pub through: Option<String>,
    /// The kind of code in which the cause lies, if a change to rows sets that off.
    pub set_off: Option<SetOff>,
}

/// Code that a change to rows runs.
#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
pub enum SetOff {
    #[strum(to_string = "a trigger")]
    Trigger,
    #[strum(to_string = "a default")]
    Default,
    #[strum(to_string = "a check")]
    Check,
}

/// What a text does that needs a masked column's real value.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Need {
    Filter,
    Join,
    /// The order decides which rows or values it gives.
    Sort,
    Grouping,
    Calculation,
    /// It uses a view's column that is computed from it.
    ViewColumn,
    /// It hands it to a variable, a cursor or a table function.
    Passing,
    Unsure,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Cause {
    Hidden {
        name: String,
        hiding: Hiding,
    },
    /// The server shows this login no such object.
    Unknown(ObjectName),
    SystemObject(String),
    /// A column of a system view that may hold values.
    SystemColumn {
        view: String,
        column: String,
    },
    /// A name that could be read in two ways.
    Ambiguous(String),
    /// A function or a statement that gets at stored values by another way than a query.
    Bypass(String),
    DynamicSql,
    OtherServer,
    UnreadableText,
    /// Only a login that sees every object can tell.
    NeedsDefinitions,
    NeedsClassifications,

    MaskedColumn {
        column: String,
        rule: String,
    },
    AllColumns {
        table: String,
        rule: String,
    },
    /// It shares a unique key or a check with a masked column.
    TiedColumn {
        column: String,
        masked: String,
    },
    /// It is in a foreign key whose other side is masked or hidden.
    TiedKey {
        column: String,
    },
    /// A column that a rule would mask could get values that the caller chose.
    Planted {
        column: String,
        rule: String,
    },
    /// An insert would fill a masked column from an identity, a sequence, a function or the session.
    SteeredDefault {
        column: String,
        rule: String,
    },
    MaskedObject {
        name: String,
        rule: String,
    },
    /// Existing code that handles protected values uses the name that would get a new meaning.
    Receiver(String),
    /// The code that moves with it would find other tables in the new schema.
    Transfer(String),

    /// On the masked value, the text would give a wrong answer.
    NeedsRealValue {
        column: String,
        rule: String,
        mask: Mask,
        need: Need,
        /// Whether the operator allows lookups on it.
        has_lookup: bool,
    },
    /// A value that is looked up does not fit its column's type.
    LookupMisfit {
        message: String,
        hint: String,
    },
    CannotExpand(&'static str),
    /// An inline function has a parameter in an aggregate, and its argument is an expression.
    AggregatedArgument,
    IndexHint {
        table: String,
    },
    FullText,
    GraphPattern,
    ReservedName(String),
    TooLarge,
}

impl From<Cause> for Blocked {
    fn from(cause: Cause) -> Self {
        Self {
            cause,
            through: None,
            set_off: None,
        }
    }
}

impl Blocked {
    pub(super) fn set_off(self, code: SetOff) -> Self {
        Self {
            set_off: Some(code),
            ..self
        }
    }

    pub(super) fn through(self, module: &impl ToString) -> Self {
        Self {
            through: Some(module.to_string()),
            ..self
        }
    }
}
