//! The script that takes a record's steps back, latest first. Each state on the way is one that the
//! tables were really in, so foreign keys allow it.

use super::record::{self, Record, Row, Step, Table};
use crate::catalog::{Column, ForeignKey, Lock, Writable};
use crate::driver::ParamValue;
use crate::error::{Code, Error, Result};
use crate::rows::supply::{Supply, equal, given};
use crate::tsql::{Action, ObjectName, quote};
use crate::write::capture::Capture;
use crate::write::own_script::{Checked, Insert, OwnScript};
use crate::write::packed_changes::PackedChanges;
use crate::write::reports::Counts;

const ROWS_DIFFER: &str = "Rows have changed since that write";
const ROWS_DEPEND: &str = "Later rows refer to those that the write made";

pub struct Reversal {
    pub(in crate::write) script: Checked,
    pub(in crate::write) supply: Supply,
    pub(in crate::write) tables: Vec<Writable>,
    /// What each of its statements must change: the rows of the step that it takes back.
    pub(in crate::write) counts: Counts,
}

/// One step's table, as the record has its columns.
struct Shape<'a> {
    table: &'a Writable,
    name: ObjectName,
    columns: Vec<&'a Column>,
    key: &'a [usize],
}

impl Reversal {
    /// `tables` are those of the record, as they are now.
    pub(super) fn of(record: Record, tables: Vec<Writable>) -> Result<Self> {
        let mut supply = Supply::for_values(record.steps.iter().map(value_count).sum());
        let mut script = OwnScript::default();
        let mut rows = Vec::new();
        for step in record.steps.into_iter().rev() {
            rows.push(step.before.len().max(step.after.len()) as u64);
            let shape = Shape::of(&tables[step.table], &record.tables[step.table])?;
            shape.reverse(step, &mut supply, &mut script)?;
        }
        Ok(Self {
            script: script.finish()?,
            supply,
            tables,
            counts: Counts::of_each(&rows),
        })
    }

    /// What would take back the rows of a commit, with no record kept.
    pub(in crate::write) fn of_captured(captured: Vec<(&Capture, PackedChanges)>) -> Result<Self> {
        if captured.iter().any(|(_, changes)| !changes.is_exact) {
            return Err(Error::internal("A value was not read exactly."));
        }
        let writables = captured
            .iter()
            .map(|(capture, _)| capture.table.clone())
            .collect();
        let with_table = |(capture, changes)| (Table::of(capture), changes);
        let stored = record::encode(captured.into_iter().map(with_table).collect());
        let record =
            Record::decode(&stored).ok_or_else(|| Error::internal("A record cannot be read."))?;
        Self::of(record, writables)
    }
}

impl<'a> Shape<'a> {
    fn of(table: &'a Writable, recorded: &'a Table) -> Result<Self> {
        let name = table.object.full_name();
        let column =
            |(wanted, _): &(String, String)| table.columns.iter().find(|it| it.name == *wanted);
        let columns = recorded.columns.iter().map(column).collect::<Option<_>>();
        Ok(Self {
            table,
            columns: columns.ok_or_else(|| altered(&name))?,
            key: &recorded.key,
            name,
        })
    }

    fn reverse(&self, step: Step, supply: &mut Supply, script: &mut OwnScript) -> Result<()> {
        match step.event {
            Action::Insert => self.delete(step.after, supply, script),
            Action::Delete => self.insert(step.before, supply, script),
            Action::Update | Action::Merge => self.restore(step, supply, script),
        }
    }

    fn delete(&self, rows: Vec<Row>, supply: &mut Supply, script: &mut OwnScript) -> Result<()> {
        let count = rows.len();
        let source = supply.add(&self.columns, self.values(&self.columns, rows)?);
        self.require_unchanged(script, &source, count);
        self.require_no_dependents(script, &source, |key| key.on_delete.is_some());
        let is_given = format!("EXISTS (SELECT 1 FROM {source} WHERE {})", self.same_row());
        script.delete(self.table, &is_given);
        Ok(())
    }

    fn insert(&self, rows: Vec<Row>, supply: &mut Supply, script: &mut OwnScript) -> Result<()> {
        let source = supply.add(&self.columns, self.values(&self.columns, rows)?);
        let locked = self.table.hinted(Lock::RowsAndGaps);
        let is_taken = format!(
            "EXISTS (SELECT 1 FROM {locked} JOIN {source} ON {})",
            self.same_row()
        );
        self.refuse_if(script, &is_taken, ROWS_DIFFER);
        let positions: Vec<usize> = (0..self.columns.len()).collect();
        script.insert(Insert::of_given(
            self.table,
            &self.columns,
            &positions,
            &source,
        ));
        Ok(())
    }

    /// Sets only the columns that the step changed. Each row holds its values after, then those before.
    fn restore(&self, step: Step, supply: &mut Supply, script: &mut OwnScript) -> Result<()> {
        let pairs = || step.before.iter().zip(&step.after);
        let is_changed = |&at: &usize| pairs().any(|(before, after)| before[at] != after[at]);
        let mut changed: Vec<usize> = (0..self.columns.len()).filter(is_changed).collect();
        if changed.is_empty() {
            // An update that changed nothing is still checked and counted.
            changed.extend(self.columns.iter().rposition(|column| !column.is_identity));
        }
        let mut columns = self.columns.clone();
        columns.extend(changed.iter().map(|&at| self.columns[at]));
        let count = step.after.len();
        let joined = step
            .after
            .into_iter()
            .zip(step.before)
            .map(|(mut row, mut before)| {
                row.extend(changed.iter().map(|&at| before[at].take()));
                row
            });
        let source = supply.add(&columns, self.values(&columns, joined.collect())?);
        let restored = &columns[self.columns.len()..];
        self.require_unchanged(script, &source, count);
        self.require_no_dependents(script, &source, |key| {
            let is_referred_to = |column: &&Column| key.to.columns.contains(&column.name);
            key.on_update.is_some() && restored.iter().any(is_referred_to)
        });
        let assignment = |at: usize| (columns[at], given(at));
        let assignments: Vec<_> = (self.columns.len()..columns.len())
            .map(assignment)
            .collect();
        script.update(self.table, &assignments, Some(&source), &self.same_row());
        Ok(())
    }

    fn require_unchanged(&self, script: &mut OwnScript, source: &str, count: usize) {
        // Where keys may repeat, a row with a twin must not make up for one that is gone.
        let counted = if self.table.is_key_unique {
            "*"
        } else {
            "DISTINCT mcp_n"
        };
        let differs = format!(
            "(SELECT COUNT_BIG({counted}) FROM {} JOIN {source} ON {} WHERE {}) <> {count}",
            self.table.hinted(Lock::RowsAndGaps),
            self.same_key(),
            self.same_values(),
        );
        self.refuse_if(script, &differs, ROWS_DIFFER);
    }

    /// A foreign key with no action of its own makes the server refuse by itself.
    fn require_no_dependents(
        &self,
        script: &mut OwnScript,
        source: &str,
        cascades: impl Fn(&ForeignKey) -> bool,
    ) {
        let is_given = |&at: &usize| {
            format!(
                "mcp_parent.{} = {}",
                quote(&self.columns[at].name),
                given(at)
            )
        };
        let refers = |(from, to): (&String, &String)| {
            format!("mcp_child.{} = mcp_parent.{}", quote(from), quote(to))
        };
        let own_key: Vec<String> = self.key.iter().map(is_given).collect();
        for key in self
            .table
            .reactions
            .incoming_keys
            .iter()
            .filter(|key| cascades(key))
        {
            let joins: Vec<String> = key
                .from
                .columns
                .iter()
                .zip(&key.to.columns)
                .map(refers)
                .collect();
            let has_dependents = format!(
                "EXISTS (SELECT 1 FROM {source} JOIN {} AS mcp_parent ON {} JOIN {} AS mcp_child{} ON {})",
                self.name,
                own_key.join(" AND "),
                key.from.table,
                self.table.hint(Lock::RowsAndGaps),
                joins.join(" AND "),
            );
            self.refuse_if(script, &has_dependents, ROWS_DEPEND);
        }
    }

    fn same_row(&self) -> String {
        if self.table.is_key_unique {
            self.same_key()
        } else {
            format!("{} AND {}", self.same_key(), self.same_values())
        }
    }

    fn same_values(&self) -> String {
        let columns = self.columns.iter().enumerate();
        let same: Vec<String> = columns.map(|(at, it)| it.same_bytes(&given(at))).collect();
        same.join(" AND ")
    }

    fn same_key(&self) -> String {
        let key: Vec<&Column> = self.key.iter().map(|&at| self.columns[at]).collect();
        equal(&key, self.key.iter().copied())
    }

    fn refuse_if(&self, script: &mut OwnScript, condition: &str, reason: &str) {
        script.throw_if(condition, &format!("{reason} in {}", self.name));
    }

    fn values(&self, columns: &[&Column], rows: Vec<Row>) -> Result<Vec<Vec<ParamValue>>> {
        let value = |(text, column): (Option<String>, &&Column)| match text {
            None => Ok(ParamValue::Null),
            Some(text) => column
                .sql_type
                .parse_stored(text)
                .map_err(|_| altered(&self.name)),
        };
        rows.into_iter()
            .map(|row| row.into_iter().zip(columns).map(value).collect())
            .collect()
    }
}

fn value_count(step: &Step) -> usize {
    step.before.iter().chain(&step.after).map(Vec::len).sum()
}

pub(super) fn altered(table: &ObjectName) -> Error {
    refusal(&format!(
        "{table} has been altered or dropped since that write"
    ))
}

pub(super) fn refusal(reason: &str) -> Error {
    Error::new(
        Code::QueryRefused,
        format!("{reason}, so it cannot be undone. Nothing was written."),
        "Undo any later writes first. Otherwise read the rows, and write the correction that they need.",
    )
}
