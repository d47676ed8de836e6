//! Inserting a file's rows, and upserting. The rows reach the server as a table, so the statements
//! are the same few however many there are.

mod column_names;
mod file;
mod given;
mod matching;
mod plan;

pub use self::file::read_file;
pub use self::given::{GivenRows, LOST_CHARACTERS, Problems, require_complete};
use self::matching::{Supplied, rows_matching};
use self::plan::{Matches, Plan};
use super::capture::{BYTES_PER_VALUE, SAMPLE_ROWS};
use super::outcome::Outcome;
use super::own_script::OwnScript;
use super::sample::{Cell, Sample};
use super::target::Target;
use super::transaction::{Binding, Foreseen, Previewed, Summary, Transaction};
use super::wording::Basis;
use crate::catalog::{Column, Writable};
use crate::db::Database;
use crate::driver::{ParamValue, Value};
use crate::error::Result;
use crate::identity::Digest;
use crate::memory::Charge;
use crate::rows::supply::Supply;

const NOT_UNIQUE: &str = "The key is not unique in the table: a given row matches several, and each of them gets its values.";

pub struct Bulk {
    plan: Plan,
    pub(super) basis: Basis,
    /// Tells the person who is asked where the rows come from.
    pub(super) origin: String,
    row_count: u64,
    pub(super) notices: Vec<String>,
    /// The given rows, unless the transaction holds them for a temporary table.
    few_rows: Vec<Vec<ParamValue>>,
    supplied: Supplied,
    bytes: u64,
    _memory: Option<Charge>,
}

impl Bulk {
    /// `key` is `None` for an insert, and empty for an upsert on the table's own key.
    pub async fn prepare(
        database: &Database,
        table: Writable,
        given: GivenRows,
        key: Option<&[String]>,
        file: Option<(&str, Digest)>,
    ) -> Result<(Transaction, Self)> {
        given.check_code_pages(database, &table).await?;
        let basis = match file {
            Some((_, digest)) => Basis {
                noun: "the file",
                digest,
            },
            None => Basis {
                noun: "`rows`",
                digest: Digest::of(&given.rows),
            },
        };
        let plan = Plan::new(table, &given, key)?;
        let GivenRows {
            rows,
            numbers,
            notices,
            memory,
            ..
        } = given;
        let row_count = rows.len() as u64;
        let bytes = rows.iter().flatten().map(size_of).sum();

        let mut supply = Supply::for_values(rows.len() * plan.columns.len());
        let few_rows = if supply.is_inline {
            rows.clone()
        } else {
            Vec::new()
        };
        let source = supply.add(&plan.columns(), rows);
        let mut script = OwnScript::default();
        if let Some((name, _)) = file {
            script.comment(&format!("From {name}"));
        }
        plan.add_statements(&mut script, &source);
        let script = script.finish()?;
        let mut transaction = Transaction::supplied(vec![plan.table.clone()], script, supply);
        if let Some(rows) = plan.updated_rows(&source) {
            transaction.binding = Binding::ByQuery(rows);
        }
        let bulk = Self {
            origin: file
                .map(|(name, _)| format!(" Its rows come from the file {name}."))
                .unwrap_or_default(),
            plan,
            basis,
            row_count,
            notices,
            few_rows,
            supplied: Supplied { source, numbers },
            bytes,
            _memory: memory,
        };
        Ok((transaction, bulk))
    }

    /// How many rows it is sure to write. An upsert may find that none of its own differs.
    pub(super) fn least_rows(&self) -> u64 {
        if self.plan.is_upsert() {
            0
        } else {
            self.row_count
        }
    }

    pub(super) async fn preview(
        &self,
        target: &Target<'_>,
        transaction: &Transaction,
    ) -> Result<Outcome<Previewed>> {
        let plan = &self.plan;
        let rows = transaction
            .staged()
            .first()
            .map_or(&self.few_rows, |staged| &staged.rows);
        if !plan.is_upsert() {
            let matches = Matches {
                updated: 0,
                new_with_identity: plan.rows_with_identity,
                other_new: plan.other_rows,
                key_sum: None,
            };
            let mut sample = Sample::of_columns(plan.columns());
            sample.after = rows
                .iter()
                .take(SAMPLE_ROWS)
                .map(|row| self.cells(row))
                .collect();
            return self.foresee(target, transaction, matches, sample).await;
        }

        let found = self.supplied.find(target, plan, transaction).await?;
        if found.matches.new_with_identity + found.matches.other_new > 0 {
            plan.require_complete()?;
        }
        let written: Vec<_> = found.first_written.iter().map(|&at| &rows[at]).collect();
        let mut sample = self.sample_of_upsert(target, &written).await?;
        sample.changed_columns = Some(found.changed_columns).filter(|names| !names.is_empty());
        let rows_updated = found.matches.updated;
        let mut preview = self
            .foresee(target, transaction, found.matches, sample)
            .await?;
        preview.details.summary = Summary {
            rows_updated: Some(rows_updated),
            // The server may drop some of the new rows as duplicates.
            rows_inserted: Some(preview.tally.rows.unwrap_or(0).saturating_sub(rows_updated)),
            rows_unchanged: Some(found.unchanged),
            ..Summary::default()
        };
        if found.surplus > 0 {
            preview.notices.push(NOT_UNIQUE.to_owned());
        }
        Ok(preview)
    }

    async fn foresee(
        &self,
        target: &Target<'_>,
        transaction: &Transaction,
        matches: Matches,
        sample: Sample,
    ) -> Result<Outcome<Previewed>> {
        let counts = self.plan.counts(&matches);
        // An updated row is held both before and after.
        let held_rows = counts.total() + matches.updated;
        let foreseen = Foreseen {
            counts,
            key_sum: matches.key_sum,
            bytes: self.bytes * held_rows / self.row_count,
        };
        let mut preview = transaction.foresee(target, foreseen, sample).await?;
        preview.notices.extend_from_slice(&self.notices);
        Ok(preview)
    }

    /// A given row is shown beside each row of the table that has its key.
    async fn sample_of_upsert(
        &self,
        target: &Target<'_>,
        rows: &[&Vec<ParamValue>],
    ) -> Result<Sample> {
        let mut sample = Sample::of_columns(self.plan.columns());
        for (row, matches) in rows
            .iter()
            .zip(rows_matching(target, &self.plan, rows).await?)
        {
            if matches.is_empty() {
                sample.before.push(None);
                sample.after.push(self.cells(row));
            }
            for before in matches {
                sample
                    .before
                    .push(Some(before.into_iter().map(Cell::stored).collect()));
                sample.after.push(self.cells(row));
            }
        }
        sample.before.truncate(SAMPLE_ROWS);
        sample.after.truncate(SAMPLE_ROWS);
        Ok(sample)
    }

    fn cells(&self, row: &[ParamValue]) -> Option<Vec<Cell>> {
        let cell = |(value, column): (&ParamValue, &Column)| match value {
            ParamValue::Null if column.is_identity => Cell::GENERATED,
            value => Cell::stored(shown(value)),
        };
        Some(row.iter().zip(self.plan.columns()).map(cell).collect())
    }
}

fn size_of(value: &ParamValue) -> u64 {
    let length = match value {
        ParamValue::Text(text) => text.len(),
        ParamValue::Bytes(bytes) => bytes.len(),
        _ => 0,
    };
    (BYTES_PER_VALUE + length) as u64
}

fn shown(value: &ParamValue) -> Value {
    match value.clone() {
        ParamValue::Null | ParamValue::UntypedNull => Value::Null,
        ParamValue::Bit(flag) => Value::Bit(flag),
        ParamValue::Integer(number) => Value::Integer(number),
        ParamValue::Float(number) => Value::Float(number),
        ParamValue::Text(text) => Value::Text(text),
        ParamValue::Bytes(bytes) => Value::Bytes(bytes),
    }
}
