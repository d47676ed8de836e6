//! An insert, update or delete that is given as values and filters. Its preview only reads.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::capture::{BYTES_PER_VALUE, size_of, sum_of};
use super::key_hash;
use super::outcome::Outcome;
use super::own_script::OwnScript;
use super::reports::Counts;
use super::row_statement::{Assignments, Builder};
use super::sample::{Cell, Sample};
use super::target::Target;
use super::transaction::{Binding, Foreseen, Previewed, Transaction};
use crate::call::INEXACT_VALUES;
use crate::catalog::{Column, Lock, Writable, check_code_pages, select_list};
use crate::db::Database;
use crate::db::rows::{DEFAULT_ROWS, read_own};
use crate::driver;
use crate::error::{Error, Result};
use crate::guard::Script;
use crate::json;
use crate::tsql::quote;

type Object = Map<String, Value>;

pub enum Wanted<'a> {
    Insert {
        rows: &'a [Object],
    },
    Update {
        set: &'a Object,
        filters: &'a [Object],
    },
    Delete {
        filters: &'a [Object],
    },
}

pub enum RowEdit {
    Insert(Vec<Assignments>),
    Update {
        condition: String,
        values: Assignments,
    },
    Delete {
        condition: String,
    },
}

/// The rows that a filter picks, up to just past the limit.
#[derive(Deserialize)]
struct Matching {
    row_count: u64,
    bytes: Option<u64>,
    key_sum: Option<String>,
    #[serde(skip)]
    first_rows: Vec<Vec<driver::Value>>,
}

impl RowEdit {
    pub async fn prepare(
        database: &Database,
        table: Writable,
        wanted: Wanted<'_>,
    ) -> Result<(Transaction, Self)> {
        let mut builder = Builder::new(&table);
        let (script, edit) = build(wanted, &table, &mut builder)?;
        let stored = builder.stored.iter().map(|&(position, column)| {
            (
                column.name.as_str(),
                &column.sql_type,
                column.collation.as_deref(),
                &builder.params[position],
            )
        });
        check_code_pages(database, &stored.collect::<Vec<_>>()).await?;
        let params = builder.params;
        let binding = match &edit {
            Self::Insert(_) => Binding::NotNeeded,
            Self::Update { condition, .. } | Self::Delete { condition } => {
                Binding::ByQuery(format!("{} WHERE {condition}", table.hinted(Lock::Rows)))
            }
        };
        let mut transaction = Transaction::own(vec![table], script, params);
        transaction.binding = binding;
        Ok((transaction, edit))
    }

    pub(super) async fn preview(
        &self,
        target: &Target<'_>,
        transaction: &Transaction,
    ) -> Result<Outcome<Previewed>> {
        let table = &transaction.tables[0];
        let (condition, copies) = match self {
            Self::Insert(rows) => {
                let given_bytes = json::encode(&transaction.callers_params).len();
                let values = rows.len() * table.columns.len();
                let foreseen = Foreseen {
                    counts: Counts::of_each(&[rows.len() as u64]),
                    key_sum: None,
                    bytes: (given_bytes + values * BYTES_PER_VALUE) as u64,
                };
                return transaction
                    .foresee(target, foreseen, inserted(table, rows))
                    .await;
            }
            Self::Update { condition, .. } => (condition, 2),
            Self::Delete { condition } => (condition, 1),
        };
        let matching = matching(target, transaction, condition).await?;
        if matching.row_count > target.row_limit() {
            return Err(transaction.over_cap(target).await);
        }
        let mut values = matching.first_rows.iter().flatten();
        let is_inexact = values.any(|value| matches!(value, driver::Value::Inexact(_)));
        let foreseen = Foreseen {
            counts: Counts::of_each(&[matching.row_count]),
            key_sum: matching.key_sum,
            bytes: copies * matching.bytes.unwrap_or(0),
        };
        let sample = self.changed(table, matching.first_rows);
        let mut preview = transaction.foresee(target, foreseen, sample).await?;
        if is_inexact {
            preview.notices.push(INEXACT_VALUES.to_owned());
        }
        Ok(preview)
    }

    fn changed(&self, table: &Writable, rows: Vec<Vec<driver::Value>>) -> Sample {
        let mut sample = Sample::of_columns(&table.columns);
        if let Self::Update { values, .. } = self {
            let cell = |(column, old): (&Column, &driver::Value)| match values.get(&column.id) {
                Some(value) => Cell::Given(value.clone()),
                None if !table.is_stored(column) => Cell::GENERATED,
                None => Cell::Stored(old.clone()),
            };
            let after = rows
                .iter()
                .map(|row| Some(table.columns.iter().zip(row).map(cell).collect()));
            sample.after = after.collect();
        }
        sample.before = rows
            .into_iter()
            .map(|row| Some(row.into_iter().map(Cell::Stored).collect()))
            .collect();
        sample
    }
}

async fn matching(
    target: &Target<'_>,
    transaction: &Transaction,
    condition: &str,
) -> Result<Matching> {
    let table = &transaction.tables[0];
    let columns = &table.columns;
    let from = format!("FROM {} WHERE {condition}", table.hinted(Lock::Nothing));
    let past_limit = target.row_limit() + 1;
    let size_of_column = |column: &Column| match column.mask {
        Some(_) => None,
        None => size_of(&quote(&column.name), column),
    };
    let size = sum_of(columns.iter().map(size_of_column));
    let (hash, key_sum) = match transaction.key_hash(target) {
        Some(hash) => (hash, key_hash::as_text(&key_hash::sum("key_hash"))),
        None => ("0".to_owned(), "NULL".to_owned()),
    };
    let sql = format!(
        "SELECT COUNT_BIG(*) AS row_count, SUM(bytes) AS bytes, {key_sum} AS key_sum \
         FROM (SELECT TOP ({past_limit}) {size} AS bytes, {hash} AS key_hash {from}) AS matching; \
         SELECT TOP ({}) {} {from};",
        past_limit.min(DEFAULT_ROWS as u64),
        select_list(columns),
    );
    let params = &transaction.callers_params;
    let output = read_own(target.database, &sql, params, DEFAULT_ROWS).await?;
    let not_counted = || Error::internal("The server did not count the rows.");
    let [totals, first] = output.sets.try_into().map_err(|_| not_counted())?;
    let totals: Matching = totals.typed()?.pop().ok_or_else(not_counted)?;
    Ok(Matching {
        first_rows: first.rows,
        ..totals
    })
}

/// An insert shows only the columns that it lists.
fn inserted(table: &Writable, rows: &[Assignments]) -> Sample {
    let is_listed = |column: &&Column| rows.iter().any(|row| row.contains_key(&column.id));
    let columns: Vec<&Column> = table.columns.iter().filter(is_listed).collect();
    let cells = |row: &Assignments| {
        let cell = |column: &&Column| match row.get(&column.id) {
            Some(value) => Cell::Given(value.clone()),
            None => Cell::Default { default: true },
        };
        Some(columns.iter().map(cell).collect())
    };
    Sample {
        after: rows.iter().map(cells).collect(),
        ..Sample::of_columns(columns.iter().copied())
    }
}

fn build(wanted: Wanted, table: &Writable, builder: &mut Builder) -> Result<(Script, RowEdit)> {
    let mut script = OwnScript::default();
    let edit = match wanted {
        Wanted::Insert { rows } => {
            let rows = rows.iter().map(|row| builder.assignments(row));
            let rows = rows.collect::<Result<Vec<_>>>()?;
            script.insert(builder.insert(&rows)?);
            RowEdit::Insert(rows)
        }
        Wanted::Update { set, filters } => {
            let condition = builder.condition(filters)?;
            let values = builder.assignments(set)?;
            script.update(table, &builder.set_list(&values)?, None, &condition);
            RowEdit::Update { condition, values }
        }
        Wanted::Delete { filters } => {
            let condition = builder.condition(filters)?;
            script.delete(table, &condition);
            RowEdit::Delete { condition }
        }
    };
    Ok((script.finish()?, edit))
}
