//! Proof that each lasting change in a script is known: each statement is proved to be a read, one
//! change to rows, or one change to the schema.

mod built;
mod calls;
mod current;
mod options;
mod parts;
mod sharing;
mod tokens;
mod walk;

use std::collections::BTreeSet;
use std::sync::Arc;

use self::parts::Contents;
pub use self::parts::{Effect, Hole, Nested, Piece, Reach, ScriptBatch, Statement};
pub use self::tokens::OWN_TRANSACTIONS;
use self::tokens::check_tokens;
use self::walk::Walk;
use super::dml::Dml;
use super::names::{Allowlist, TableReference};
use super::refusal::Result;
use super::separators::checked_batches;
use crate::tsql::{Isolation, Outline, without_sqlcmd};

/// A script that the guard has accepted. Nothing else can build one.
#[derive(Debug, Clone)]
pub struct Script {
    text: String,
    reach: Reach,
    contents: Contents,
}

impl Script {
    pub fn check(text: &str, reach: Reach, allowlist: Allowlist) -> Result<Self> {
        let batches = match reach {
            Reach::Rows => checked_batches(text)?,
            Reach::Schema => checked_batches(&without_sqlcmd(text)?)?,
        };
        let text = batches.sql();
        let outlines: Vec<Outline> = batches
            .filter(|batch| batch.first_statement().is_some())
            .collect();
        for outline in &outlines {
            check_tokens(outline, reach).map_err(|offence| offence.refusal(outline))?;
        }
        let mut walk = Walk::new(reach, allowlist);
        for outline in outlines {
            walk.add_batch(outline.into())?;
        }
        Ok(Self {
            text,
            reach,
            contents: walk.finish()?,
        })
    }

    /// The whole text, with each `?` numbered.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Never empty.
    pub fn batches(&self) -> &[ScriptBatch] {
        &self.contents.batches
    }

    /// Never empty.
    pub fn statements(&self) -> &[Statement] {
        &self.contents.statements
    }

    /// Each change to rows, with its position among the statements.
    pub fn row_changes(&self) -> impl Iterator<Item = (usize, &Dml)> {
        let positioned = self.contents.statements.iter().enumerate();
        positioned.filter_map(|(position, statement)| Some((position, statement.dml()?)))
    }

    /// A procedure that it calls counts too.
    pub fn changes_schema(&self) -> bool {
        self.contents
            .statements
            .iter()
            .any(|statement| statement.dml().is_none())
    }

    /// Whether it may leave something on its session that outlasts its scope.
    pub fn changes_session(&self) -> bool {
        self.contents.changes_session
    }

    /// Whether it begins, commits or counts transactions of its own.
    pub fn has_transaction(&self) -> bool {
        self.contents.has_transaction
    }

    /// Whether a `ROLLBACK` takes back only what followed its `BEGIN TRANSACTION`, as it does in SSMS. In a script
    /// that only changes rows, it takes back everything.
    pub fn may_roll_back_a_part(&self) -> bool {
        self.reach == Reach::Schema && self.has_transaction() && self.contents.may_roll_back
    }

    /// Whether the statement at this position has run and stays, once the script has committed.
    pub fn is_sure_to_last(&self, position: usize) -> bool {
        !self.statements()[position].is_conditional && !self.may_roll_back_a_part()
    }

    /// Whether it changes the schema by one statement that runs once at most, and nothing after that can take it back.
    pub fn is_one_schema_change(&self) -> bool {
        let is_one = matches!(self.statements(), [only] if only.ddl().is_some());
        is_one && !self.has_loop() && !self.has_transaction() && !self.contents.may_give_up
    }

    pub fn calls_procedure(&self) -> bool {
        self.statements().iter().any(|it| it.procedure().is_some())
    }

    /// Whether it calls `xp_logevent`, which is not sent.
    pub fn writes_to_log(&self) -> bool {
        self.contents.writes_to_log
    }

    pub fn has_loop(&self) -> bool {
        self.outlines().iter().any(|it| it.has_word("WHILE"))
    }

    /// Those that it sets, outside any module that it defines.
    pub fn isolation_levels(&self) -> &BTreeSet<Isolation> {
        &self.contents.isolation_levels
    }

    pub fn tables(&self) -> &[TableReference] {
        &self.contents.tables
    }

    /// The databases that a `USE` names.
    pub fn databases(&self) -> &[String] {
        &self.contents.databases
    }

    pub fn placeholders(&self) -> usize {
        self.outlines()
            .iter()
            .map(|outline| outline.placeholders().count())
            .sum()
    }

    /// Of each batch, and of each text that one runs by `EXEC`.
    pub fn outlines(&self) -> Vec<&Outline> {
        let scopes = self.batches().iter().flat_map(ScriptBatch::with_nested);
        scopes.map(|scope| &*scope.outline).collect()
    }

    /// The same, as the privacy rules must see them. Whatever a batch runs may use a module that another of its
    /// texts defines, so those come first.
    pub fn outlines_to_judge(&self) -> Vec<Arc<Outline>> {
        let mut outlines = Vec::new();
        for batch in self.batches() {
            let mut scopes = batch.with_nested();
            scopes.sort_by_key(|scope| !scope.pieces.is_empty());
            outlines.extend(scopes.iter().map(|scope| scope.outline_to_judge.clone()));
        }
        outlines
    }
}
