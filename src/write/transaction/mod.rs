//! A checked script as one transaction: rehearsed and rolled back, or committed if its counts hold.

mod binding;
mod commit;
mod failure;
mod forms;
mod listing;
mod plan;
mod preview;
mod scratch;

use std::sync::Arc;

pub use self::commit::Committed;
pub use self::preview::{Foreseen, Previewed, Summary};
pub use self::scratch::Scratch;
use super::effects::{self, Effects};
use super::own_script::Checked;
use super::reports::Counts;
use super::row_change::RowChange;
use super::target::Target;
use super::undo::{self, Reversal};
use super::wrapper::Rehearsal;
use crate::catalog::Writable;
use crate::db::sources::unfiltered;
use crate::db::{Database, names};
use crate::driver::{Limits, Param, Staged};
use crate::error::{Code, Error, Result};
use crate::guard::{OwnOutput, Script};
use crate::quirks::Ability;
use crate::rows::supply::Supply;
use crate::tsql::{Action, ObjectName};

pub struct Transaction {
    pub script: Script,
    pub(super) callers_params: Vec<Param>,
    /// The parameters that carry a `Supply`'s rows.
    own_params: Vec<Param>,
    staged: Arc<[Staged]>,
    /// Statements that must pass first, each with the value that it reads.
    pub(super) checks: Vec<(String, Param)>,
    /// Whether the caller wrote the script, and so knows its lines.
    is_callers: bool,
    pub(super) binding: Binding,
    /// The targets that the catalog knows.
    pub(super) tables: Vec<Writable>,
    /// The position in `tables` of each statement's target.
    table_of: Vec<Option<usize>>,
    /// What follows `SELECT` in a query for the keys of the rows that each statement inserts, if they are given.
    new_keys: Vec<Option<String>>,
}

/// How the keys of the rows that it updates or deletes are found, which tie a commit to its preview.
pub(super) enum Binding {
    /// Among the rows that are captured while it runs.
    ByCapture,
    /// By what follows this `FROM`, which finds the rows of its first statement and locks them.
    ByQuery(String),
    /// By this expression, which locks the rows that were read for it, and counts those that still have their values.
    ByValues(String),
    /// It only inserts, or it checks its rows itself.
    NotNeeded,
}

impl Transaction {
    /// Takes a caller's script, and loads what the catalog knows of its targets.
    pub async fn load(database: &Database, script: Script, params: Vec<Param>) -> Result<Self> {
        let targets = checked_targets(database, &script).await?;
        let loaded = Writable::load(&unfiltered(database), &targets).await?;
        let mut tables: Vec<Writable> = Vec::new();
        let mut table_of = vec![None; script.statements().len()];
        for (name, table) in targets.iter().zip(loaded) {
            let Some(table) = table else {
                continue;
            };
            // Two names may mean the same table.
            let known = tables.iter().position(|it| it.object.id == table.object.id);
            let number = known.unwrap_or(tables.len());
            if known.is_none() {
                tables.push(table);
            }
            for (position, dml) in script.row_changes() {
                if dml.target == *name {
                    table_of[position] = Some(number);
                }
            }
        }
        Ok(Self {
            is_callers: true,
            binding: Binding::ByCapture,
            tables,
            table_of,
            ..Self::own(Vec::new(), script.into(), params)
        })
    }

    /// Takes a script that this program wrote, which names its targets in full.
    pub(super) fn own(tables: Vec<Writable>, checked: Checked, callers_params: Vec<Param>) -> Self {
        let Checked { script, new_keys } = checked;
        let mut table_of = vec![None; script.statements().len()];
        for (position, dml) in script.row_changes() {
            let is_target = |table: &Writable| table.object.full_name() == dml.target;
            table_of[position] = tables.iter().position(is_target);
        }
        Self {
            script,
            callers_params,
            own_params: Vec::new(),
            staged: Arc::default(),
            checks: Vec::new(),
            is_callers: false,
            binding: Binding::NotNeeded,
            tables,
            table_of,
            new_keys,
        }
    }

    /// The same, for a script that reads supplied rows.
    pub(super) fn supplied(tables: Vec<Writable>, script: Checked, supply: Supply) -> Self {
        Self {
            own_params: supply.params,
            staged: supply.staged.into(),
            ..Self::own(tables, script, Vec::new())
        }
    }

    pub(super) fn params(&self) -> impl Iterator<Item = &Param> {
        self.callers_params.iter().chain(&self.own_params)
    }

    /// A query of our own over the same parameters and supplied rows.
    pub(super) fn query(&self, sql: &str, limits: Limits) -> Rehearsal {
        let params: Vec<Param> = self.params().cloned().collect();
        Rehearsal::of_query(sql, &params, &self.staged, limits)
    }

    pub(super) fn staged(&self) -> &[Staged] {
        &self.staged
    }

    pub(super) async fn effects(&self, target: &Target<'_>) -> Result<Effects> {
        let mut changes: Vec<RowChange> = self.changes().collect();
        if self.script.changes_schema() {
            // A migration's table may not exist yet.
            changes.retain(|change| change.table.is_some());
        }
        effects::of(target, &changes).await
    }

    fn changes(&self) -> impl Iterator<Item = RowChange<'_>> {
        (0..self.table_of.len()).filter_map(|position| self.change_at(position))
    }

    fn change_at(&self, position: usize) -> Option<RowChange<'_>> {
        Some(RowChange {
            position,
            dml: self.script.statements().get(position)?.dml()?,
            table: self.table_of[position].map(|at| &self.tables[at]),
            new_keys: self.new_keys.get(position).and_then(Option::as_deref),
        })
    }

    /// Why a run with these counts could not be undone, as far as the catalog shows.
    async fn undo_obstacle(&self, target: &Target<'_>, counts: &Counts) -> Result<Option<String>> {
        if self.script.changes_schema() {
            return Ok(Some("it changes the schema".to_owned()));
        }
        let runs = counts.runs().iter();
        let runs: Vec<RowChange> = runs
            .filter_map(|run| self.change_at(run.position))
            .collect();
        undo::obstacle(target, &runs).await
    }
}

impl From<Reversal> for Transaction {
    fn from(reversal: Reversal) -> Self {
        Self::supplied(reversal.tables, reversal.script, reversal.supply)
    }
}

/// Each name whose rows the script changes. Refuses a script that cannot run on this database.
async fn checked_targets(database: &Database, script: &Script) -> Result<Vec<ObjectName>> {
    for name in script.databases() {
        names::require_database(database, name, "The script").await?;
    }
    let mut targets = Vec::new();
    for (_, dml) in script.row_changes() {
        names::require_own_database(database, &dml.target).await?;
        let returns_rows = dml.output == Some(OwnOutput::Returned) && dml.action != Action::Insert;
        if returns_rows
            && database
                .server()
                .await?
                .engine
                .lacks(Ability::CountReturnedRows)
        {
            return Err(Error::new(
                Code::Unsupported,
                "This server counts no rows for an UPDATE or a DELETE that returns them.",
                "Leave out its OUTPUT clause.",
            ));
        }
        if !targets.contains(&dml.target) {
            targets.push(dml.target.clone());
        }
    }
    Ok(targets)
}
