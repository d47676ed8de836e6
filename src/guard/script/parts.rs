//! What a checked script is made of.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::guard::ddl::Ddl;
use crate::guard::dml::Dml;
use crate::guard::names::TableReference;
use crate::tsql::{Isolation, ObjectName, Outline};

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
    /// Whether a `ROLLBACK` can be reached without an error.
    pub may_roll_back: bool,
    /// Whether it has a `SET NOEXEC ON`.
    pub may_give_up: bool,
    pub isolation_levels: BTreeSet<Isolation>,
    /// Whether it calls `xp_logevent`, which is left out.
    pub writes_to_log: bool,
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ScriptBatch {
    /// Of the text as the caller wrote it.
    pub outline: Arc<Outline>,
    /// The same, without each `EXEC` of a constant text. That text has an outline of its own.
    pub outline_to_judge: Arc<Outline>,
    /// For a check of its syntax. It is as the caller wrote it, but for the statements that are never sent.
    pub sql: String,
    pub lines_before: u32,
    /// The same text in pieces. It is empty if nothing may be added to the text.
    pub pieces: Vec<Piece>,
    /// The position of its first change among the script's statements.
    pub first_change: usize,
    /// The `SET` statements that later batches must inherit, but for the next two.
    pub options: Vec<String>,
    pub isolation: Option<Isolation>,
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
    Change(usize),
    /// An `EXEC` of a text that has passed the guard.
    Nested(Box<Nested>),
    /// Where a `CATCH` block begins.
    Catch,
    Begin,
    Commit,
    Rollback,
    Isolation(Isolation),
    /// `SET NOEXEC ON`, by which a script gives up.
    Stop,
    /// It stands where a statement was taken out.
    Nothing,
}

#[derive(Debug, Clone)]
pub struct Nested {
    pub scope: ScriptBatch,
    /// Whether it has a lasting change.
    pub changes_any: bool,
    /// The variables that give it names.
    pub holes: Vec<Hole>,
    /// What `sp_executesql` is given beside the text: the list of parameters, and their values, each after a comma.
    pub parameters: Option<(String, String)>,
    /// The line of the batch on which the `EXEC` starts, and how many line breaks it has from there.
    pub line: u32,
    pub line_breaks: u32,
}

/// A variable that stands for one name in a built text. There it is written in brackets, as `[@name]`.
#[derive(Debug, Clone, PartialEq)]
pub struct Hole {
    pub variable: String,
    /// Whether the script wrote those brackets itself.
    pub is_in_brackets: bool,
}

/// A lasting change.
#[derive(Debug, Clone)]
pub struct Statement {
    pub effect: Effect,
    pub batch: usize,
    pub lines: RangeInclusive<u32>,
    /// Whether an `IF`, a loop or a `RETURN` may keep it from running.
    pub is_conditional: bool,
    /// Whether a variable gives one of its names, so that only the server will know what it changes.
    pub has_unknown_name: bool,
}

#[derive(Debug, Clone)]
pub enum Effect {
    Rows(Dml),
    Schema {
        ddl: Ddl,
        sql: String,
    },
    /// Of a user's procedure. The guard does not know whether the settings allow it.
    Call {
        procedure: ObjectName,
        sql: String,
    },
}

impl ScriptBatch {
    /// It, after each text that it runs by `EXEC`.
    pub fn with_nested(&self) -> Vec<&Self> {
        let mut scopes = Vec::new();
        for piece in &self.pieces {
            if let Piece::Nested(nested) = piece {
                scopes.extend(nested.scope.with_nested());
            }
        }
        scopes.push(self);
        scopes
    }
}

impl Hole {
    pub fn marker(&self) -> String {
        format!("[{}]", self.variable)
    }
}

impl Statement {
    pub fn dml(&self) -> Option<&Dml> {
        match &self.effect {
            Effect::Rows(dml) => Some(dml),
            _ => None,
        }
    }

    pub fn ddl(&self) -> Option<&Ddl> {
        match &self.effect {
            Effect::Schema { ddl, .. } => Some(ddl),
            _ => None,
        }
    }

    pub fn procedure(&self) -> Option<&ObjectName> {
        match &self.effect {
            Effect::Call { procedure, .. } => Some(procedure),
            _ => None,
        }
    }
}
