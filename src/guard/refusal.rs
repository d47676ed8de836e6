//! Why the guard refused a text, and where. What to do about it is worded by the caller, which
//! knows the tools and the settings.

use crate::text::abbreviate;
use crate::tsql::{Flaw, MAX_BYTES, Place, TokenKind, Tokens, Unreadable};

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
    BatchSeparator,
    SecondStatement,
    MissingObjectName,
    OutsideFunction,
    PostgresFunction,
    LinkedServer,
    DatabaseNotAllowed { allowed: Vec<String> },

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
    TooManyBatches { most: usize },
    ProcedureCall,
    SystemProcedure,
    Namesake,
    UpdatesUsage,
    DynamicSql,
    OutsideDataSource,
    SessionOption,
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
    ReturnBeforeSharing,
    TooMuchSharing { most: usize },

    // These are refused in a change to the schema.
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

    /// For a refusal of a batch that has this many lines of its script before it.
    pub(super) fn after_lines(mut self, lines: u32) -> Self {
        if let Self::At { place, .. } = &mut self {
            place.line += lines;
        }
        self
    }

    /// Refuses what starts `offset` bytes into `text`.
    pub(super) fn at(text: &str, offset: usize, found: impl Into<String>, reason: Reason) -> Self {
        Self::At {
            found: found.into(),
            place: Place::of(text, offset),
            reason,
        }
    }

    pub fn place(&self) -> Option<Place> {
        match self {
            Self::At { place, .. } => Some(*place),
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

pub(super) fn lex(text: &str) -> Result<Tokens<'_>> {
    Ok(crate::tsql::lex(text)?)
}

pub(super) trait Refuse {
    fn single_statement(&self) -> Result<std::ops::Range<usize>>;
    fn refuse(&self, index: usize, reason: Reason) -> Refusal;
}

impl Refuse for Tokens<'_> {
    /// The range of the only statement, without the semicolons around it.
    fn single_statement(&self) -> Result<std::ops::Range<usize>> {
        let start = self.skip(0, ";");
        let end = self.find(start..self.len(), ";").unwrap_or(self.len());
        let next = self.skip(end, ";");
        if next < self.len() {
            return Err(self.refuse(next, Reason::SecondStatement));
        }
        Ok(start..end)
    }

    /// Refuses the token at `index`. A string is never quoted, since it may hold a secret.
    fn refuse(&self, index: usize, reason: Reason) -> Refusal {
        let found = match self.kind(index) {
            Some(TokenKind::Text) => "A string".to_owned(),
            Some(_) => format!("`{}`", abbreviate(self.text(index), QUOTED_BYTES)),
            None => "The end of the text".to_owned(),
        };
        Refusal::at(self.source(), self.span(index).start, found, reason)
    }
}
