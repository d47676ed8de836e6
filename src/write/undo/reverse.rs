//! The script that takes a record's steps back, latest first. Each state on the way is one that the
//! tables were really in, so foreign keys allow it.

use serde::Serialize;

use super::record::{Record, Row, Step, Table};
use super::{Summary, obstacles};
use crate::call::Call;
use crate::catalog::{Column, ForeignKey, Lock, Writable};
use crate::db::sources::unfiltered;
use crate::driver::{ParamValue, Written};
use crate::error::{Code, Error, Result};
use crate::guard::{Action, Reach, Script};
use crate::identity::Digest;
use crate::sync::off_thread;
use crate::tsql::{ObjectName, quote};
use crate::write::capture::{Capture, Depth};
use crate::write::supply::{Supply, equal, given};
use crate::write::transaction::Transaction;
use crate::write::wrapper::Commit;
use crate::write::{Basis, Change, Failed, Outcome, Tally, Target, Text};

const ROWS_DIFFER: &str = "Rows have changed since that write";
const ROWS_DEPEND: &str = "Later rows refer to those that the write made";

pub struct Undo {
    summary: Summary,
    /// What the audit log and the person are told, in place of a script that is made of stored values.
    statement: String,
    tables: Vec<Writable>,
    reversal: Reversal,
}

pub(in crate::write) struct Reversal {
    recorded: Vec<Table>,
    /// What each of its statements must change: the rows of the step that it takes back.
    pub rows: Vec<u64>,
    pub transaction: Transaction,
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
        let mut sql = String::new();
        let mut rows = Vec::new();
        for step in record.steps.into_iter().rev() {
            rows.push(step.before.len().max(step.after.len()) as u64);
            let shape = Shape::of(&tables[step.table], &record.tables[step.table])?;
            sql += &shape.reverse(step, &mut supply)?;
        }
        let script = Script::check(&sql, Reach::Rows, None)?;
        Ok(Self {
            recorded: record.tables,
            rows,
            transaction: Transaction::supplied(tables, script, supply),
        })
    }
}

impl Undo {
    pub async fn prepare(call: &Call, summary: Summary) -> Result<Self> {
        let record = super::load(call, &summary.undo_id).await?;
        let names: Vec<ObjectName> = record
            .tables
            .iter()
            .map(|table| ObjectName::parse(&table.name))
            .collect();
        let loaded = Writable::load(&unfiltered(call.database()?), &names).await?;
        let tables = loaded
            .into_iter()
            .zip(&names)
            .map(|(table, name)| table.ok_or_else(|| altered(name)));
        let tables = tables.collect::<Result<Vec<_>>>()?;

        let own_tables = tables.clone();
        let reversal = off_thread(move || Reversal::of(record, own_tables)).await?;
        Ok(Self {
            statement: format!("UNDO {} ON {}", summary.undo_id, summary.tables.join(", ")),
            summary,
            tables,
            reversal,
        })
    }

    /// A trigger, a mask or a column may have been added since.
    fn require_same_tables(&self, target: &Target) -> Result<()> {
        for (table, recorded) in self.tables.iter().zip(&self.reversal.recorded) {
            if let Some(reason) = obstacles::of_table(table, target) {
                return Err(refusal(format!("{} now {reason}", recorded.name)));
            }
            let changes: Vec<_> = self
                .reversal
                .transaction
                .script
                .row_changes()
                .map(|(_, dml)| dml)
                .collect();
            let capture = Capture::new(0, table, &changes, Depth::Whole, target);
            if capture.is_none_or(|capture| Table::of(&capture) != *recorded) {
                return Err(altered(&table.object.full_name()));
            }
        }
        Ok(())
    }
}

impl Change for Undo {
    const MAY_CHANGE_SCHEMA: bool = false;

    fn text(&self) -> Text<'_> {
        Text {
            statement: &self.statement,
            params: &[],
            ..self.reversal.transaction.text()
        }
    }

    fn basis(&self) -> Option<Basis> {
        Some(Basis {
            noun: "that undo",
            digest: Digest::of(&self.reversal.transaction.script.text()),
        })
    }

    fn check(&self, target: &Target) -> Result<()> {
        self.require_same_tables(target)
    }

    async fn in_words(&self, target: &Target<'_>) -> Result<String> {
        let effects = self.reversal.transaction.in_words(target).await?;
        Ok(format!(
            " It takes back the write of {}.{effects}",
            self.summary.time
        ))
    }

    async fn preview(&self, target: &Target<'_>) -> Result<Outcome<impl Serialize + Send>> {
        let preview = self
            .reversal
            .transaction
            .rehearse(target)
            .await
            .map_err(explained)?;
        if preview.tally != preview.tally.expecting(&self.reversal.rows) {
            return Err(other_rows());
        }
        Ok(preview)
    }

    fn commit(&self, target: &Target, previewed: &Tally) -> Commit {
        self.reversal
            .transaction
            .commit(target, &previewed.expecting(&self.reversal.rows))
    }

    async fn committed(
        &self,
        target: &Target<'_>,
        written: Written,
        previewed: &Tally,
    ) -> Result<Outcome<impl Serialize + Send>> {
        let outcome = self
            .reversal
            .transaction
            .conclude(target, written, &previewed.expecting(&self.reversal.rows))
            .await
            .map_err(explained)?;
        super::forget(target.call, &self.summary.undo_id).await;
        Ok(outcome)
    }

    async fn failed(&self, target: &Target<'_>, failed: Failed, previewed: &Tally) -> Error {
        explained(
            self.reversal
                .transaction
                .failed(target, failed, previewed)
                .await,
        )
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

    fn reverse(&self, step: Step, supply: &mut Supply) -> Result<String> {
        match step.event {
            Action::Insert => self.delete(step.after, supply),
            Action::Delete => self.insert(step.before, supply),
            Action::Update | Action::Merge => self.restore(step, supply),
        }
    }

    fn delete(&self, rows: Vec<Row>, supply: &mut Supply) -> Result<String> {
        let count = rows.len();
        let source = supply.add(&self.columns, self.values(&self.columns, rows)?);
        let mut sql = self.require_unchanged(&source, count);
        sql += &self.require_no_dependents(&source, |key| key.on_delete.is_some());
        Ok(sql
            + &format!(
                "DELETE FROM {} WHERE EXISTS (SELECT 1 FROM {source} WHERE {});\n",
                self.table.hinted(Lock::Nothing),
                self.same_row()
            ))
    }

    fn insert(&self, rows: Vec<Row>, supply: &mut Supply) -> Result<String> {
        let name = &self.name;
        let source = supply.add(&self.columns, self.values(&self.columns, rows)?);
        let columns: Vec<String> = self
            .columns
            .iter()
            .map(|column| quote(&column.name))
            .collect();
        let values: Vec<String> = (0..columns.len()).map(given).collect();
        let mut sql = format!(
            "INSERT INTO {name} ({}) SELECT {} FROM {source};",
            columns.join(", "),
            values.join(", ")
        );
        if self.columns.iter().any(|column| column.is_identity) {
            sql = format!("SET IDENTITY_INSERT {name} ON; {sql} SET IDENTITY_INSERT {name} OFF;");
        }
        let taken = format!(
            "EXISTS (SELECT 1 FROM {} JOIN {source} ON {})",
            self.table.hinted(Lock::RowsAndGaps),
            self.same_row()
        );
        Ok(format!("IF {taken} {}{sql}\n", self.throw(ROWS_DIFFER)))
    }

    /// Sets only the columns that the step changed. Each row holds its values after, then those before.
    fn restore(&self, step: Step, supply: &mut Supply) -> Result<String> {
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
        let assignment =
            |(column, at): (&&Column, usize)| format!("{} = {}", quote(&column.name), given(at));
        let assignments: Vec<String> = restored
            .iter()
            .zip(self.columns.len()..)
            .map(assignment)
            .collect();
        let mut sql = self.require_unchanged(&source, count);
        sql += &self.require_no_dependents(&source, |key| {
            key.on_update.is_some()
                && restored
                    .iter()
                    .any(|column| key.to.columns.contains(&column.name))
        });
        Ok(sql
            + &format!(
                "UPDATE {} SET {} FROM {source} WHERE {};\n",
                self.table.hinted(Lock::Nothing),
                assignments.join(", "),
                self.same_row()
            ))
    }

    fn require_unchanged(&self, source: &str, count: usize) -> String {
        // Where keys may repeat, a row with a twin must not make up for one that is gone.
        let counted = if self.table.is_key_unique {
            "*"
        } else {
            "DISTINCT mcp_n"
        };
        format!(
            "IF (SELECT COUNT_BIG({counted}) FROM {} JOIN {source} ON {} WHERE {}) <> {count} {}",
            self.table.hinted(Lock::RowsAndGaps),
            self.same_key(),
            self.same_values(),
            self.throw(ROWS_DIFFER),
        )
    }

    /// A foreign key with no action of its own makes the server refuse by itself.
    fn require_no_dependents(
        &self,
        source: &str,
        cascades: impl Fn(&ForeignKey) -> bool,
    ) -> String {
        let mut sql = String::new();
        for key in self
            .table
            .reactions
            .incoming_keys
            .iter()
            .filter(|key| cascades(key))
        {
            let pairs = key.from.columns.iter().zip(&key.to.columns);
            let joins = pairs
                .map(|(from, to)| format!("mcp_child.{} = mcp_parent.{}", quote(from), quote(to)));
            let own_key = self.key.iter().map(|&at| {
                format!(
                    "mcp_parent.{} = {}",
                    quote(&self.columns[at].name),
                    given(at)
                )
            });
            sql += &format!(
                "IF EXISTS (SELECT 1 FROM {source} JOIN {} AS mcp_parent ON {} JOIN {} AS mcp_child{} ON {}) {}",
                self.name,
                own_key.collect::<Vec<_>>().join(" AND "),
                key.from.table,
                self.table.hint(Lock::RowsAndGaps),
                joins.collect::<Vec<_>>().join(" AND "),
                self.throw(ROWS_DEPEND),
            );
        }
        sql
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
        let same: Vec<String> = columns.map(|(at, it)| same_bytes(it, &given(at))).collect();
        same.join(" AND ")
    }

    fn same_key(&self) -> String {
        let key: Vec<&Column> = self.key.iter().map(|&at| self.columns[at]).collect();
        equal(&key, self.key.iter().copied())
    }

    /// THROW takes % for a format.
    fn throw(&self, message: &str) -> String {
        let name = self.name.to_string().replace('\'', "''").replace('%', "%%");
        format!("THROW 50000, N'{message} in {name}', 1;\n")
    }

    fn values(&self, columns: &[&Column], rows: Vec<Row>) -> Result<Vec<Vec<ParamValue>>> {
        let value =
            |(text, column): (Option<String>, &&Column)| match (text, column.sql_type.base()) {
                (None, _) => Ok(ParamValue::Null),
                (Some(text), "geography" | "geometry") => {
                    let bytes = hex::decode(text.trim_start_matches("0x"));
                    bytes
                        .map(ParamValue::Bytes)
                        .map_err(|_| altered(&self.name))
                }
                (Some(text), _) => column.sql_type.parse(text).map_err(|_| altered(&self.name)),
            };
        rows.into_iter()
            .map(|row| row.into_iter().zip(columns).map(value).collect())
            .collect()
    }
}

/// A condition that holds where the two are the same to the byte. `=` would overlook letter case,
/// trailing spaces and zeros, and a time zone.
fn same_bytes(column: &Column, right: &str) -> String {
    let left = quote(&column.name);
    let as_type = |sql_type: &str, collation: &str| {
        let [left, right] =
            [left.as_str(), right].map(|value| format!("CAST({value} AS {sql_type})"));
        format!(
            "{left}{collation} = {right}{collation} AND DATALENGTH({left}) = DATALENGTH({right})"
        )
    };
    let same = match column.sql_type.base() {
        base if column.sql_type.is_text() || matches!(base, "xml" | "json") => {
            as_type("nvarchar(max)", " COLLATE Latin1_General_BIN2")
        }
        "binary" | "varbinary" | "image" | "geography" | "geometry" => {
            as_type("varbinary(max)", "")
        }
        "datetimeoffset" => {
            format!("{left} = {right} AND DATEPART(TZOFFSET, {left}) = DATEPART(TZOFFSET, {right})")
        }
        _ => format!("{left} = {right}"),
    };
    format!("({same} OR {left} IS NULL AND {right} IS NULL)")
}

fn value_count(step: &Step) -> usize {
    step.before.iter().chain(&step.after).map(Vec::len).sum()
}

fn explained(error: Error) -> Error {
    let own = [ROWS_DIFFER, ROWS_DEPEND]
        .iter()
        .find_map(|start| error.message.find(start));
    match own {
        Some(start) => refusal(error.message[start..].to_owned()),
        None if error.code == Code::PreviewTokenInvalid => other_rows(),
        None => error,
    }
}

fn other_rows() -> Error {
    refusal("Its rows cannot be told from others that have the same key and values".to_owned())
}

fn altered(table: &ObjectName) -> Error {
    refusal(format!(
        "{table} has been altered or dropped since that write"
    ))
}

fn refusal(reason: String) -> Error {
    Error::new(
        Code::QueryRefused,
        format!("{reason}, so it cannot be undone. Nothing was written."),
        "Undo any later writes first. Otherwise read the rows, and write the correction that they need.",
    )
}
