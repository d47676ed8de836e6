//! Inserting a file's rows, and upserting. The rows reach the server as a table, so the statements
//! are the same few however many there are.

mod column_names;
mod file;
mod given;
mod plan;

use std::sync::Arc;

pub use self::file::read_file;
pub use self::given::{GivenRows, Problems, require_complete};
use self::plan::Plan;
use super::attempt::rehearse;
use super::capture::{BYTES_PER_VALUE, SAMPLE_ROWS};
use super::key_hash::{self, as_text};
use super::outcome::Outcome;
use super::reports::Counts;
use super::sample::{Cell, Sample};
use super::supply::{Supply, equal, given};
use super::target::Target;
use super::transaction::{Binding, Foreseen, Previewed, Transaction, Upserted};
use super::wording::Basis;
use super::wrapper::Rehearsal;
use crate::catalog::{Column, Lock, Writable};
use crate::db::Database;
use crate::db::rows::{limits, read_own};
use crate::driver::{ParamValue, Value};
use crate::error::{Error, Result};
use crate::guard::{Reach, Script};
use crate::identity::Digest;
use crate::memory::Charge;
use crate::tsql::quote;

pub struct Bulk {
    plan: Plan,
    pub(super) basis: Basis,
    /// Tells the person who is asked where the rows come from.
    pub(super) origin: String,
    numbers: Vec<u32>,
    pub(super) notices: Vec<String>,
    first_rows: Vec<Vec<ParamValue>>,
    /// Each row's key, and then its identity if one is given. It is empty for an insert.
    keys: Vec<Vec<ParamValue>>,
    bytes: u64,
    _memory: Option<Charge>,
}

/// What the given rows find in the table.
struct Matches {
    /// Rows of the table.
    updated: u64,
    /// Given rows that match none, with an identity and without.
    new_with_identity: u64,
    other_new: u64,
    key_sum: Option<String>,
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
        let keyed: Vec<usize> = plan.key.iter().copied().chain(plan.identity).collect();
        let key_of = |row: &Vec<ParamValue>| keyed.iter().map(|&at| row[at].clone()).collect();
        let keys = rows.iter().filter(|_| key.is_some()).map(key_of).collect();
        let first_rows = rows.iter().take(SAMPLE_ROWS).cloned().collect();
        let bytes = rows.iter().flatten().map(size_of).sum();

        let mut supply = Supply::for_values(rows.len() * plan.columns.len());
        let source = supply.add(&plan.columns(), rows);
        // The name is there for the audit log. It cannot hold a star, and so cannot end the comment.
        let heading = file
            .map(|(name, _)| format!("/* From {name} */ "))
            .unwrap_or_default();
        let script = Script::check(&(heading + &plan.sql(&source)), Reach::Rows, None)?;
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
            numbers,
            notices,
            first_rows,
            keys,
            bytes,
            _memory: memory,
        };
        Ok((transaction, bulk))
    }

    pub(super) fn row_count(&self) -> u64 {
        self.numbers.len() as u64
    }

    pub(super) async fn preview(
        &self,
        target: &Target<'_>,
        transaction: &Transaction,
    ) -> Result<Outcome<Previewed>> {
        let plan = &self.plan;
        let is_upsert = !plan.key.is_empty();
        let matches = if is_upsert {
            self.match_keys(target, transaction).await?
        } else {
            Matches {
                updated: 0,
                new_with_identity: plan.rows_with_identity,
                other_new: plan.other_rows,
                key_sum: None,
            }
        };
        let inserted = matches.new_with_identity + matches.other_new;
        if inserted > 0 {
            plan.require_complete()?;
        }
        let present = [
            matches.updated,
            matches.new_with_identity,
            matches.other_new,
        ]
        .into_iter()
        .zip(plan.statements())
        .filter(|(_, is_there)| *is_there);
        let rows: Vec<u64> = present.map(|(rows, _)| rows).collect();
        let updated = rows.iter().sum::<u64>() - inserted;
        let foreseen = Foreseen {
            counts: Counts::of_each(&rows),
            key_sum: matches.key_sum,
            bytes: self.bytes * if is_upsert { 2 } else { 1 },
        };
        let sample = self.sample(target).await?;
        let mut preview = transaction.foresee(target, foreseen, sample).await?;
        preview.notices.extend_from_slice(&self.notices);
        if is_upsert {
            preview.details.upserted = Some(Upserted {
                rows_updated: updated,
                rows_inserted: preview.tally.rows.unwrap_or(0).saturating_sub(updated),
            });
        }
        Ok(preview)
    }

    async fn match_keys(&self, target: &Target<'_>, transaction: &Transaction) -> Result<Matches> {
        let plan = &self.plan;
        let all = plan.columns();
        let columns: Vec<&Column> = plan
            .key
            .iter()
            .chain(&plan.identity)
            .map(|&at| all[at])
            .collect();
        let mut supply = Supply::for_values(self.keys.len() * columns.len());
        let source = supply.add(&columns, self.keys.clone());
        let key: Vec<String> = (0..plan.key.len()).map(given).collect();
        let same = equal(&columns[..key.len()], 0..key.len());
        let name = plan.table.hinted(Lock::Nothing);
        let is_bound = matches!(transaction.binding, Binding::ByQuery(_));
        let hash = transaction.key_hash(target).filter(|_| is_bound);
        let key_sum = hash.map_or("NULL".to_owned(), |hash| as_text(&key_hash::sum(&hash)));
        let identity = plan
            .identity
            .map_or("NULL".to_owned(), |_| given(key.len()));
        let sql = format!(
            "SELECT COUNT_BIG(*), {key_sum} FROM {name} WHERE EXISTS (SELECT 1 FROM {source} WHERE {same}); \
             SELECT COUNT_BIG(*), COUNT_BIG(CAST({identity} AS bigint)) FROM {source} \
             WHERE NOT EXISTS (SELECT 1 FROM {name} WHERE {same}); \
             SELECT TOP (1) MIN(mcp_n), MAX(mcp_n) FROM {source} WHERE {} IS NOT NULL \
             GROUP BY {} HAVING COUNT(*) > 1 ORDER BY 1;",
            key.join(" IS NOT NULL AND "),
            key.join(", "),
        );
        let staged: Arc<[_]> = supply.staged.into();
        let query = Rehearsal::of_query(
            &sql,
            &supply.params,
            &staged,
            limits(target.database.policy(), 1),
        );
        let sets = rehearse(target, query)
            .await
            .map_err(|failed| failed.error)?
            .output
            .sets;
        let value = |set: usize, column: usize| sets.get(set)?.rows.first()?.get(column);
        let number = |set: usize, column: usize| value(set, column)?.as_u64();
        if let (Some(first), Some(last)) = (number(2, 0), number(2, 1)) {
            let [first, last] = [first, last].map(|n| self.numbers[n as usize - 1]);
            return Err(Error::invalid(
                format!("Rows {first} and {last} have the same key."),
                "Nothing was written. Give each key once.",
            ));
        }
        match (number(0, 0), number(1, 0), number(1, 1)) {
            (Some(updated), Some(new), Some(new_with_identity)) => Ok(Matches {
                updated,
                new_with_identity,
                other_new: new - new_with_identity,
                key_sum: value(0, 1).and_then(Value::as_str).map(str::to_owned),
            }),
            _ => Err(Error::internal("The server did not count the rows.")),
        }
    }

    async fn sample(&self, target: &Target<'_>) -> Result<Sample> {
        let columns = self.plan.columns();
        let mut sample = Sample::of_columns(columns.iter().copied());
        let cell = |(value, column): (&ParamValue, &&Column)| match value {
            ParamValue::Null if column.is_identity => Cell::GENERATED,
            value => Cell::stored(shown(value)),
        };
        sample.after = self
            .first_rows
            .iter()
            .map(|row| Some(row.iter().zip(&columns).map(cell).collect()))
            .collect();
        if self.plan.key.is_empty() {
            return Ok(sample);
        }
        let key: Vec<&Column> = self.plan.key.iter().map(|&at| columns[at]).collect();
        let mut supply = Supply::for_values(0);
        let keys = self
            .keys
            .iter()
            .take(SAMPLE_ROWS)
            .map(|row| row[..key.len()].to_vec());
        let source = supply.add(&key, keys.collect());
        let values: String = columns
            .iter()
            .map(|column| format!(", {}", column.exact(&quote(&column.name))))
            .collect();
        let name = self.plan.table.hinted(Lock::Nothing);
        let sql = format!(
            "SELECT mcp_n{values} FROM {source} JOIN {name} ON {}",
            equal(&key, 0..key.len())
        );
        sample.before.resize_with(sample.after.len(), || None);
        for mut row in read_own(target.database, &sql, &supply.params, SAMPLE_ROWS)
            .await?
            .into_first()
            .rows
        {
            let position = row
                .remove(0)
                .as_u64()
                .and_then(|number| number.checked_sub(1));
            if let Some(before) = position.and_then(|at| sample.before.get_mut(at as usize)) {
                *before = Some(row.into_iter().map(Cell::stored).collect());
            }
        }
        Ok(sample)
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
