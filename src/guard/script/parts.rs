//! What a checked script is made of.

use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::guard::ddl::Ddl;
use crate::guard::dml::Dml;
use crate::guard::names::TableReference;
use crate::tsql::{ObjectName, Outline};

/// What a script may change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Rows,
    Schema,
}

/// What has been found in a script's batches so far.
#[derive(Debug, Clone, Default)]
pub(super) struct Contents {
    pub batches: Vec<ScriptBatch>,
    pub statements: Vec<Statement>,
    pub tables: Vec<TableReference>,
    pub databases: Vec<String>,
    pub changes_session: bool,
    pub has_transaction: bool,
    pub sets_snapshot: bool,
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ScriptBatch {
    /// Of the text as the caller wrote it.
    pub outline: Arc<Outline>,
    /// As the caller wrote it, but for its `USE` and its transaction statements.
    pub sql: String,
    pub lines_before: u32,
    /// The same text in pieces. It is empty if nothing may be added to the text.
    pub pieces: Vec<Piece>,
    /// The `SET` statements that later batches must inherit, but for `IDENTITY_INSERT`.
    pub options: Vec<String>,
    /// The table for which `IDENTITY_INSERT` is on when it ends.
    pub identity_insert: Option<ObjectName>,
    /// Whether a later batch uses a temporary table that it makes.
    pub shares_tables: bool,
    pub reads_row_count: bool,
    pub reads_identity: bool,
}

#[derive(Debug, Clone)]
pub enum Piece {
    Text(String),
    /// A lasting change, by its position among the script's statements.
    Change {
        position: usize,
        before_else: bool,
    },
    /// Where a `CATCH` block begins.
    Catch,
    Begin,
    Commit,
    Rollback,
    /// The body of an `IF`, an `ELSE` or a `WHILE`, which was taken out.
    EmptyBranch,
}

/// A lasting change.
#[derive(Debug, Clone)]
pub struct Statement {
    pub effect: Effect,
    pub batch: usize,
    pub lines: RangeInclusive<u32>,
    /// Whether an `IF`, a loop or a `RETURN` may keep it from running.
    pub is_conditional: bool,
}

#[derive(Debug, Clone)]
pub enum Effect {
    Rows(Dml),
    Schema { ddl: Ddl, sql: String },
}

impl Statement {
    pub fn dml(&self) -> Option<&Dml> {
        match &self.effect {
            Effect::Rows(dml) => Some(dml),
            Effect::Schema { .. } => None,
        }
    }

    pub fn ddl(&self) -> Option<&Ddl> {
        match &self.effect {
            Effect::Rows(_) => None,
            Effect::Schema { ddl, .. } => Some(ddl),
        }
    }
}
