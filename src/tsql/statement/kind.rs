//! What a statement is.

use super::ddl::Ddl;
use super::dml::{Dml, IntoClause};
use super::exec::Exec;
use super::setting::Setting;
use crate::tsql::cte::Cte;
use crate::tsql::name::ObjectName;
use crate::tsql::span::Span;

/// Blocks are flat: `BEGIN`, `END`, `ELSE` and an `IF` with its condition are each a statement.
#[derive(Debug)]
pub struct Statement {
    /// Without the semicolons after it.
    pub span: Span,
    pub semicolons: Span,
    /// The token that says what it does, which comes after any CTEs.
    pub verb: Span,
    pub ctes: Vec<Cte>,
    pub kind: Kind,
    /// The starters in it that its grammar accounts for.
    pub claims: Vec<Span>,
    /// Whether it is itself the body of an `IF`, an `ELSE` or a `WHILE`.
    pub is_branch: bool,
    pub is_in_block: bool,
    /// Whether an `IF`, a loop or a `RETURN` may keep it from running.
    pub is_conditional: bool,
}

#[derive(Debug)]
pub enum Kind {
    Query {
        into: Option<IntoClause>,
    },
    Dml(Box<Dml>),
    Ddl(Box<Ddl>),
    /// It makes, changes or drops something else, such as a login. The span is of the word after its verb.
    OtherDefinition(Span),
    Exec(Exec),
    /// It declares variables, or sets one.
    Variables,
    Set(Setting),
    Cursor {
        /// The `CURSOR` that declares one which is global, or which holds locks.
        shared_at: Option<Span>,
        into: Option<IntoClause>,
    },
    Transaction {
        step: Step,
        /// False where more than a name follows, as in a distributed or a marked one.
        is_plain: bool,
    },
    /// `DBCC CHECKIDENT`, with its table unless a variable names that.
    Reseed(Option<ObjectName>),
    Use(String),
    Flow(Flow),
    /// `RAISERROR`, with the words after its `WITH` in upper case.
    Raise(Vec<String>),
    /// Semicolons that open a batch.
    Empty,
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    Begin,
    Commit,
    Rollback,
    Save,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Flow {
    If,
    While,
    Else,
    Begin,
    BeginTry,
    BeginCatch,
    End,
    Return,
    /// It leaves a loop, throws or prints.
    Other,
}

impl Statement {
    pub fn with_semicolons(&self) -> Span {
        self.span.through(self.semicolons)
    }

    pub fn dml(&self) -> Option<&Dml> {
        match &self.kind {
            Kind::Dml(dml) => Some(dml),
            _ => None,
        }
    }

    pub fn ddl(&self) -> Option<&Ddl> {
        match &self.kind {
            Kind::Ddl(ddl) => Some(ddl),
            _ => None,
        }
    }

    pub fn exec(&self) -> Option<&Exec> {
        match &self.kind {
            Kind::Exec(exec) => Some(exec),
            _ => None,
        }
    }

    /// Where it stores rows or values, other than in its target.
    pub fn storage(&self) -> Option<&IntoClause> {
        match &self.kind {
            Kind::Query { into } | Kind::Cursor { into, .. } => into.as_ref(),
            Kind::Dml(dml) => dml.output.as_ref()?.into.as_ref(),
            _ => None,
        }
    }

    pub fn is_flow(&self, flow: Flow) -> bool {
        matches!(self.kind, Kind::Flow(own) if own == flow)
    }
}
