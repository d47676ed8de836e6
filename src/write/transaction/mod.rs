//! A checked script as one transaction: rehearsed and rolled back, or committed if its counts hold.

mod binding;
mod failure;
mod forms;
mod preview;
mod scratch;

use std::sync::Arc;

use serde::Serialize;

pub(super) use self::binding::{Binding, as_text};
pub(super) use self::failure::over_cap;
use self::failure::{changed_since_preview, may_be_our_clauses_fault, other_rows};
use self::forms::Bound;
pub use self::preview::{Foreseen, Listing, Preview};
pub use self::scratch::Scratch;
use super::aftermath::outcome_unknown;
use super::capture::{self, Capture, ChangedRow, Depth};
use super::counting::{Counts, KEY_SUM, KeySum};
use super::effects::{self, Effects};
use super::sample::{Keys, Returned, Sample};
use super::supply::Supply;
use super::undo::{self, Undoable};
use super::wrapper::{COUNTS, Commit, Fallback};
use super::{Change, Failed, Outcome, Tally, Target, Text};
use crate::call::Rows;
use crate::catalog::Writable;
use crate::db::sources::unfiltered;
use crate::db::{Database, names};
use crate::driver::{Meaning, Param, Staged, Value, Written};
use crate::error::{Code, Error, Result};
use crate::guard::{Action, Dml, OwnOutput, Script};
use crate::quirks::Ability;
use crate::tsql::ObjectName;

pub struct Transaction {
    pub script: Script,
    params: Vec<Param>,
    staged: Arc<[Staged]>,
    /// Statements that must pass first, each with the value that it reads.
    pub(super) checks: Vec<(String, Param)>,
    /// Whether the caller wrote it, and so knows its lines.
    is_callers: bool,
    /// Whether its parameters are those of a `Supply`.
    has_supplied_rows: bool,
    pub(super) binding: Binding,
    tables: Vec<Writable>,
    /// The position in `tables` of each statement's target, where the catalog knows it.
    table_of: Vec<Option<usize>>,
}

/// What one statement changed.
#[derive(Serialize)]
pub struct Changed {
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    action: Action,
    table: String,
    rows_affected: u64,
    #[serde(flatten)]
    sample: Sample,
}

#[derive(Serialize)]
pub struct Committed {
    #[serde(flatten)]
    undoable: Undoable,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    keys: Vec<Keys>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    statements: Vec<Changed>,
    #[serde(flatten)]
    pub returned: Returned,
}

impl Transaction {
    /// Loads what the catalog knows of the script's targets.
    pub async fn load(database: &Database, script: Script, params: Vec<Param>) -> Result<Self> {
        for name in script.databases() {
            names::require_database(database, name, "The script").await?;
        }
        let mut targets: Vec<ObjectName> = Vec::new();
        for (_, dml) in script.row_changes() {
            names::require_own_database(database, &dml.target).await?;
            let returns_rows =
                dml.output == Some(OwnOutput::Returned) && dml.action != Action::Insert;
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
        let loaded = Writable::load(&unfiltered(database), &targets).await?;
        let mut transaction = Self::on(Vec::new(), script, params);
        transaction.is_callers = true;
        transaction.binding = Binding::ByCapture;
        for (position, statement) in transaction.script.statements().iter().enumerate() {
            let target = statement
                .dml()
                .and_then(|dml| targets.iter().position(|it| *it == dml.target));
            let Some(table) = target.and_then(|at| loaded[at].as_ref()) else {
                continue;
            };
            let known = transaction
                .tables
                .iter()
                .position(|it| it.object.id == table.object.id);
            transaction.table_of[position] = Some(known.unwrap_or(transaction.tables.len()));
            transaction
                .tables
                .extend(known.is_none().then(|| table.clone()));
        }
        Ok(transaction)
    }

    /// For a script that this program wrote, which names its targets in full.
    pub fn on(tables: Vec<Writable>, script: Script, params: Vec<Param>) -> Self {
        let position = |dml: &Dml| {
            tables
                .iter()
                .position(|table| table.object.full_name() == dml.target)
        };
        let table_of = script
            .statements()
            .iter()
            .map(|statement| position(statement.dml()?));
        Self {
            table_of: table_of.collect(),
            script,
            params,
            staged: Arc::default(),
            checks: Vec::new(),
            is_callers: false,
            has_supplied_rows: false,
            binding: Binding::NotNeeded,
            tables,
        }
    }

    /// The same, for one that reads supplied rows.
    pub(super) fn supplied(tables: Vec<Writable>, script: Script, supply: Supply) -> Self {
        Self {
            staged: supply.staged.into(),
            has_supplied_rows: true,
            ..Self::on(tables, script, supply.params)
        }
    }

    /// Each change to rows, with its position and its table.
    fn changes(&self) -> impl Iterator<Item = (usize, &Dml, Option<&Writable>)> {
        let changes = self.script.row_changes();
        changes.map(|(position, dml)| {
            (
                position,
                dml,
                self.table_of[position].map(|at| &self.tables[at]),
            )
        })
    }

    /// Whether the server could refuse a clause that was added to it. A migration is not worth running
    /// twice to find out.
    fn has_additions(&self) -> bool {
        !self.script.changes_schema()
    }

    pub(super) async fn effects(&self, target: &Target<'_>) -> Result<Effects> {
        // A migration's table may not exist yet.
        let is_known = |table: &Option<&Writable>| table.is_some() || !self.script.changes_schema();
        let changes = self.changes().filter(|(_, _, table)| is_known(table));
        let changes: Vec<_> = changes.map(|(_, dml, table)| (dml, table)).collect();
        effects::of(target, &changes).await
    }

    /// Why a run with these counts could not be undone, as far as the catalog shows.
    async fn obstacle(&self, target: &Target<'_>, counts: &Counts) -> Result<Option<String>> {
        if self.script.changes_schema() {
            return Ok(Some("it changes the schema".to_owned()));
        }
        let run = |&(position, _): &(usize, u64)| {
            let dml = self.script.statements().get(position)?.dml()?;
            Some((dml, self.table_of[position].map(|at| &self.tables[at])))
        };
        let runs = counts
            .0
            .iter()
            .filter(|(_, rows)| *rows > 0)
            .filter_map(run);
        undo::obstacle(target, &runs.collect::<Vec<_>>()).await
    }

    fn changed(&self, counts: &Counts) -> Vec<Changed> {
        let rows = counts.by_statement(&self.script);
        let changed = |(position, dml, table): (usize, &Dml, Option<&Writable>)| Changed {
            line: self
                .is_callers
                .then(|| *self.script.statements()[position].lines.start()),
            action: dml.action,
            table: table
                .map_or_else(|| dml.target.clone(), |table| table.object.full_name())
                .to_string(),
            rows_affected: rows[position],
            sample: Sample::default(),
        };
        self.changes().map(changed).collect()
    }

    /// An error means that the commit did not match its preview, and was rolled back.
    fn committed_counts(&self, written: &Written, previewed: &Tally) -> Result<Counts> {
        let counts = counts_in(written)?;
        if let Some(expected) = expected(previewed).filter(|expected| *expected != counts) {
            return Err(changed_since_preview(&self.script, &expected, &counts));
        }
        if previewed.key_sum.is_some() && key_sum_in(written) != previewed.key_sum {
            return Err(other_rows());
        }
        Ok(counts)
    }

    /// Reads the reply to a commit, and keeps what would undo it.
    pub async fn conclude(
        &self,
        target: &Target<'_>,
        mut written: Written,
        previewed: &Tally,
    ) -> Result<Outcome<Committed>> {
        let counts = self.committed_counts(&written, previewed)?;
        let depth = previewed.depth.unwrap_or(Depth::Whole);
        let captures = self.captures(target, depth);
        let captured = captured_rows(&captures, &mut written);
        let keys = captured
            .iter()
            .filter_map(|(capture, rows)| Keys::of(capture, rows))
            .collect();

        // The write has been applied, so nothing from here on may fail the call.
        let obstacle = self
            .obstacle(target, &counts)
            .await
            .unwrap_or_else(|error| Some(error.message));
        let undoable = match (obstacle, depth) {
            _ if counts.total() == 0 => Undoable::default(),
            (Some(obstacle), _) => Undoable::not(obstacle),
            (None, Depth::Nothing) => Undoable::not(capture::REFUSED),
            (None, Depth::Keys) => Undoable::not("its rows are too large to capture"),
            (None, Depth::Whole) => undo::keep(target, captured, counts.total()).await,
        };
        let mut statements = self.changed(&counts);
        let has_rows = !statements.is_empty();
        if self.script.statements().len() == 1 {
            statements.clear();
        }
        Ok(Outcome {
            tally: Tally {
                rows: has_rows.then(|| counts.total()),
                counts: Some(counts.to_text()),
                ..Tally::default()
            },
            notices: Rows::notices(&written.output),
            details: Committed {
                undoable,
                keys,
                statements,
                returned: Returned(written.output),
            },
        })
    }
}

impl Change for Transaction {
    const MAY_CHANGE_SCHEMA: bool = false;

    fn text(&self) -> Text<'_> {
        let batches = self.script.batches().iter();
        Text {
            statement: self.script.text(),
            params: &self.params,
            batches: batches.map(|batch| batch.sql.as_str()).collect(),
        }
    }

    async fn in_words(&self, target: &Target<'_>) -> Result<String> {
        Ok(self.effects(target).await?.in_words())
    }

    async fn preview(&self, target: &Target<'_>) -> Result<Outcome<impl Serialize + Send>> {
        self.rehearse(target).await
    }

    fn commit(&self, target: &Target, previewed: &Tally) -> Commit {
        let expected = expected(previewed);
        let row_limit = target
            .database
            .policy()
            .max_write_rows
            .max(previewed.rows.unwrap_or(0));
        let captures = self.captures(target, previewed.depth.unwrap_or(Depth::Whole));
        let keys = previewed.key_sum.as_deref();
        let counted = |captures: &[Capture]| {
            let mut counted = self.counted(target, captures, row_limit, Bound::None);
            counted.key_sum = match keys {
                // If the keys can no longer be found, nothing equals those of the preview.
                Some(_) => counted.key_sum.or(Some(KeySum::After("NULL".to_owned()))),
                None => None,
            };
            counted
        };
        let is_lone_definition = self.script.statements().len() == 1
            && self.script.changes_schema()
            && !self.script.has_transaction();
        let needs_captures = keys.is_some() && matches!(self.binding, Binding::ByCapture);
        let fallback = if is_lone_definition {
            Some(Fallback {
                request: counted(&[]).without_transaction(),
                applies: |failed| failed.error.meaning() == Some(Meaning::RefusesTransaction),
            })
        } else if captures.is_empty() || needs_captures {
            None
        } else {
            Some(Fallback {
                request: counted(&[]).commit(expected.as_ref(), keys, ""),
                applies: may_be_our_clauses_fault,
            })
        };
        let captured: String = captures.iter().map(Capture::all_rows).collect();
        Commit {
            request: counted(&captures).commit(expected.as_ref(), keys, &captured),
            fallback,
        }
    }

    async fn committed(
        &self,
        target: &Target<'_>,
        written: Written,
        previewed: &Tally,
    ) -> Result<Outcome<impl Serialize + Send>> {
        self.conclude(target, written, previewed).await
    }

    async fn failed(&self, target: &Target<'_>, failed: Failed, previewed: &Tally) -> Error {
        self.explain(target, failed, previewed).await
    }
}

impl Tally {
    /// The same, for a script whose statements must change just these rows.
    pub(super) fn expecting(&self, rows: &[u64]) -> Self {
        Self {
            counts: Some(Counts::of_each(rows).to_text()),
            ..self.clone()
        }
    }

    /// The rows of each of the script's statements, if they were counted.
    pub(super) fn by_statement(&self, script: &Script) -> Option<Vec<u64>> {
        Some(expected(self)?.by_statement(script))
    }
}

fn expected(previewed: &Tally) -> Option<Counts> {
    Counts::parse(previewed.counts.as_deref()?)
}

/// Each capture whose rows have all arrived, with them.
fn captured_rows<'a>(
    captures: &'a [Capture<'a>],
    written: &mut Written,
) -> Vec<(&'a Capture<'a>, Vec<ChangedRow>)> {
    let with_rows = |capture: &'a Capture<'a>| Some((capture, capture.take_rows(written)?));
    captures.iter().filter_map(with_rows).collect()
}

fn key_sum_in(written: &Written) -> Option<String> {
    let sum = written.report(KEY_SUM)?.rows.first()?.first()?;
    sum.as_str().map(str::to_owned)
}

/// The counts that the wrapper reported, unless the script rolled back or skipped its `COMMIT`.
fn counts_in(written: &Written) -> Result<Counts> {
    let row = written.report(COUNTS).and_then(|set| set.rows.first());
    let ending = if row.is_some_and(|row| row.get(1) == Some(&Value::Bit(true))) {
        Some("reached its own ROLLBACK")
    } else {
        let unfinished = row.and_then(|row| row.get(2)?.as_u64());
        (unfinished > Some(0)).then_some("ended without reaching its COMMIT")
    };
    if let Some(ending) = ending {
        let mut message = format!("The script {ending}, so nothing was written.");
        message.extend(
            written
                .output
                .remarks
                .messages
                .iter()
                .map(|printed| format!(" {printed}")),
        );
        return Err(Error::new(
            Code::SqlError,
            message,
            "Check the condition that leads there.",
        ));
    }
    let counts = row.and_then(|row| Counts::parse(row.first()?.as_str()?));
    counts
        .ok_or_else(|| outcome_unknown(Error::internal("The server did not report the row count.")))
}
