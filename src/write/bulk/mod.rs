//! Inserting a file's rows, and upserting. The rows reach the server as a table, so the statements
//! are the same few however many there are.

mod column_names;
mod file;
mod given;
mod matching;
mod plan;

pub use self::file::read_file;
pub use self::given::{GivenRows, Problems, require_complete};
use self::matching::GivenKeys;
use self::plan::{Matches, Plan};
use super::capture::{BYTES_PER_VALUE, SAMPLE_ROWS};
use super::outcome::Outcome;
use super::own_script::OwnScript;
use super::sample::{Cell, Sample};
use super::supply::Supply;
use super::target::Target;
use super::transaction::{Binding, Foreseen, Previewed, Transaction, Upserted};
use super::wording::Basis;
use crate::catalog::{Column, Writable};
use crate::db::Database;
use crate::driver::{ParamValue, Value};
use crate::error::Result;
use crate::identity::Digest;
use crate::memory::Charge;

pub struct Bulk {
    plan: Plan,
    pub(super) basis: Basis,
    /// Tells the person who is asked where the rows come from.
    pub(super) origin: String,
    pub(super) row_count: u64,
    pub(super) notices: Vec<String>,
    first_rows: Vec<Vec<ParamValue>>,
    /// Only an upsert has them.
    keys: Option<GivenKeys>,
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
        let keyed: Vec<usize> = plan.key.iter().copied().chain(plan.identity).collect();
        let key_of = |row: &Vec<ParamValue>| keyed.iter().map(|&at| row[at].clone()).collect();
        let row_count = rows.len() as u64;
        let keys = plan.is_upsert().then(|| GivenKeys {
            rows: rows.iter().map(key_of).collect(),
            numbers,
        });
        let first_rows = rows.iter().take(SAMPLE_ROWS).cloned().collect();
        let bytes = rows.iter().flatten().map(size_of).sum();

        let mut supply = Supply::for_values(rows.len() * plan.columns.len());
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
            first_rows,
            keys,
            bytes,
            _memory: memory,
        };
        Ok((transaction, bulk))
    }

    pub(super) async fn preview(
        &self,
        target: &Target<'_>,
        transaction: &Transaction,
    ) -> Result<Outcome<Previewed>> {
        let plan = &self.plan;
        let matches = match &self.keys {
            Some(keys) => {
                keys.matches(target, plan, transaction.key_hash(target))
                    .await?
            }
            None => Matches {
                updated: 0,
                new_with_identity: plan.rows_with_identity,
                other_new: plan.other_rows,
                key_sum: None,
            },
        };
        let inserted = matches.new_with_identity + matches.other_new;
        if inserted > 0 {
            plan.require_complete()?;
        }
        let counts = plan.counts(&matches);
        let rows_updated = counts.total() - inserted;
        let foreseen = Foreseen {
            counts,
            key_sum: matches.key_sum,
            bytes: self.bytes * if plan.is_upsert() { 2 } else { 1 },
        };
        let sample = self.sample(target).await?;
        let mut preview = transaction.foresee(target, foreseen, sample).await?;
        preview.notices.extend_from_slice(&self.notices);
        if plan.is_upsert() {
            // The server may drop some of the new rows as duplicates.
            let rows_inserted = preview.tally.rows.unwrap_or(0).saturating_sub(rows_updated);
            preview.details.upserted = Some(Upserted {
                rows_updated,
                rows_inserted,
            });
        }
        Ok(preview)
    }

    async fn sample(&self, target: &Target<'_>) -> Result<Sample> {
        let columns = self.plan.columns();
        let mut sample = Sample::of_columns(columns.iter().copied());
        let cell = |(value, column): (&ParamValue, &&Column)| match value {
            ParamValue::Null if column.is_identity => Cell::GENERATED,
            value => Cell::stored(shown(value)),
        };
        for row in &self.first_rows {
            sample
                .after
                .push(Some(row.iter().zip(&columns).map(cell).collect()));
        }
        if let Some(keys) = &self.keys {
            let cells = |row: Vec<Value>| row.into_iter().map(Cell::stored).collect();
            for matched in keys.first_matches(target, &self.plan).await? {
                sample.before.push(matched.map(cells));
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
