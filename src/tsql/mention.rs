//! What the names in a text stand for. Each is taken for an object, unless it is surely a column or an alias.

use super::cte::Cte;
use super::name::Name;
use super::span::Span;

/// Each list is in the order of the text.
#[derive(Debug, Default)]
pub struct Names {
    pub mentions: Vec<Mention>,
    /// Each dotted name in an expression.
    pub columns: Vec<Span>,
    pub ctes: Vec<Cte>,
    /// Each `(` or variable that stands where a table belongs.
    pub unnamed_sources: Vec<Span>,
    pub unnamed_reads: Vec<UnnamedRead>,
    /// The hints that would block writers.
    pub strong_locks: Vec<Span>,
}

#[derive(Debug, Clone)]
pub struct Mention {
    pub name: Name,
    pub role: Role,
    pub lead: Lead,
    /// Only a source has one.
    pub alias: Option<Span>,
    /// The position among the text's CTEs of the one that it means.
    pub cte: Option<usize>,
    /// Whether a `(` follows it, which may hold arguments, columns or hints.
    pub has_parentheses: bool,
    /// Whether a `*` stands between its query's `SELECT` and it.
    pub follows_star: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// In a FROM clause.
    Source,
    /// Of a change to rows. It may be an alias.
    Target,
    Function,
    /// A built-in function or a method, unless a user's function has that name.
    PossibleFunction,
    Procedure,
    /// After `NEXT VALUE FOR`.
    Sequence,
    /// Among the arguments of a function that takes a table, such as CONTAINSTABLE.
    Argument,
    /// The words before it could introduce a table, though its clause has none.
    Unsure,
    /// It may be an object or some other word.
    Other,
}

/// What introduces a name, where its role does not say all.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lead {
    Insert,
    Update,
    Delete,
    Merge,
    SelectInto,
    OutputInto,
    CreateTable,
    AlterTable,
    /// Any other statement about a table.
    Table,
    /// The heading of a view, a procedure, a function or a trigger.
    Module,
    /// The table of an index, a trigger or statistics.
    On,
    /// The table that a `SWITCH` fills.
    To,
    References,
    HistoryTable,
    /// The target of a new synonym.
    SynonymFor,
    /// `::name(…)` is the old way to call a system function.
    DoubleColon,
    /// It is in the string that `sp_rename` is given.
    Rename,
    None,
}

/// A way to read a column without naming it.
#[derive(Debug)]
pub enum UnnamedRead {
    /// `*`, as an item of a select list.
    Star,
    /// `t.*`, with the `t`.
    StarOf(String),
    /// `CHECKSUM(*)`, `PIVOT`, `IDENTITYCOL` and the like.
    Other,
}

impl Role {
    pub fn may_be_no_object(self) -> bool {
        matches!(
            self,
            Self::PossibleFunction | Self::Argument | Self::Unsure | Self::Other
        )
    }
}
