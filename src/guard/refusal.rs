//! Why the guard refused a text, and where. What to do about it is worded by the caller, which
//! knows the tools and the settings.

use crate::text::abbreviate;
use crate::tsql::{Flaw, MAX_BYTES, Outline, Place, Span, Unreadable};

/// The most bytes of a token that a refusal quotes.
const QUOTED_BYTES: usize = 80;

pub type Result<T> = std::result::Result<T, Refusal>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("The SQL text is {bytes} bytes long; the limit is {MAX_BYTES}.")]
    TooLong { bytes: usize },
    #[error("The query is empty.")]
    Empty,
    #[error("The text changes nothing that lasts.")]
    NoChange,
    /// The lexical rules accepted the text, but the parser reads it as something else.
    #[error("The text can be read in two ways, and one of them is not allowed here.")]
    Ambiguous,
    /// One part of the text breaks a rule.
    #[error("{found} at {place} is refused.")]
    At {
        /// What stands there, as the subject of a sentence.
        found: String,
        place: Place,
        reason: Reason,
    },
    /// A text that an `EXEC` runs breaks a rule. The inner place is within that text.
    #[error("In the text that the EXEC at {place} runs: {inner}")]
    Nested { place: Place, inner: Box<Refusal> },
    /// In the order of the text. There may be more than are listed.
    #[error("{}", in_words(.0))]
    Several(Vec<Refusal>),
}

fn in_words(offences: &[Refusal]) -> String {
    let listed = offences.iter().take(Refusal::MOST_LISTED);
    let mut sentences: Vec<String> = listed.map(Refusal::to_string).collect();
    if offences.len() > Refusal::MOST_LISTED {
        sentences.push("More follow.".to_owned());
    }
    sentences.join(" ")
}

/// The rule that a part of the text breaks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reason {
    Unreadable(Flaw),

    // These are refused in every kind of statement.
    SecondStatement,
    MissingObjectName,
    OutsideFunction,
    PostgresFunction,
    LinkedServer,
    DatabaseNotAllowed {
        allowed: Vec<String>,
    },

    // These are refused in a read.
    NotAStatement,
    NoToolRunsThis,
    ChangesRows,
    ChangesSchema,
    SelectInto,
    SharedTable,
    DisguisedTarget,
    NestedChange,
    InsertExec,
    ReachesFurther,
    CursorWrites,
    WritesToLog,
    BlockingLockHint,
    ConditionalUse,
    UseInsideBatch,
    UseAfterOption,
    RepeatedBatch,
    TooManyBatches {
        most: usize,
    },
    /// A batch starts with a word that is nearly this one, and so reads as a call of a procedure.
    Misspelt {
        keyword: &'static str,
    },
    ProcedureCall,
    SystemProcedure,
    Namesake,
    UpdatesUsage,
    DynamicSql,
    OutsideDataSource,
    SessionOption,
    LongLockWait {
        most_milliseconds: u64,
    },
    TransactionControl,
    Jump,
    ShowOrDescribe,
    Explain,
    AdvancesSequence,

    // These are refused in a script that writes.
    NotOneWrite,
    UnfilteredWrite,
    ReservedName,
    UnfinishedTransaction,
    Savepoint,
    ProcedureInScript,
    NeedsOwnBatch,
    AlwaysStops,
    ReturnBeforeSharing,
    TooMuchSharing {
        most: usize,
    },

    // These are refused in a change to the schema.
    ProcedureInMigration,
    ReseedsOldTable,
    UnreadText,
    NotOneName,
    TransactionInText,
    NestedTooDeeply,
    NotOneSchemaChange,
    NotAllowedInModule,
    ParameterInDdl,
    IndexWithoutTable,
    DatabaseOrServerTrigger,
}

impl Refusal {
    pub const MOST_LISTED: usize = 25;

    pub(super) fn of_all(mut offences: Vec<Refusal>) -> Option<Self> {
        if offences.len() > 1 {
            Some(Self::Several(offences))
        } else {
            offences.pop()
        }
    }

    pub fn place(&self) -> Option<Place> {
        match self {
            Self::At { place, .. } | Self::Nested { place, .. } => Some(*place),
            Self::Several(offences) => offences.first()?.place(),
            Self::TooLong { .. } | Self::Empty | Self::NoChange | Self::Ambiguous => None,
        }
    }
}

impl From<Unreadable> for Refusal {
    fn from(unreadable: Unreadable) -> Self {
        match unreadable {
            Unreadable::TooLong { bytes } => Self::TooLong { bytes },
            Unreadable::At { found, place, flaw } => Self::At {
                found,
                place,
                reason: Reason::Unreadable(flaw),
            },
        }
    }
}

/// A rule that is broken, with the token that breaks it. It is cheaper to make than a refusal.
#[derive(Debug, Clone)]
pub(super) struct Offence {
    pub at: Span,
    pub reason: Reason,
}

/// The outcome of one rule.
pub(super) type Verdict<T = ()> = std::result::Result<T, Offence>;

impl Reason {
    pub(super) fn at(self, at: Span) -> Offence {
        Offence { at, reason: self }
    }
}

impl Offence {
    /// A string is never quoted, since it may hold a secret.
    pub fn refusal(self, outline: &Outline) -> Refusal {
        let found = match outline.text(self.at) {
            _ if outline.is_string(self.at) => "A string".to_owned(),
            "" => "The end of the text".to_owned(),
            text => format!("`{}`", abbreviate(text, QUOTED_BYTES)),
        };
        Refusal::At {
            found,
            place: outline.place(self.at),
            reason: self.reason,
        }
    }
}
