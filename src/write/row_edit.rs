//! An insert, update or delete that is given as values and filters. Its preview only reads.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::capture::{BYTES_PER_VALUE, size_of, sum_of};
use super::key_hash;
use super::orphans::LeftBehind;
use super::outcome::Outcome;
use super::own_script::{Assignment, Checked, OwnScript};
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
use crate::error::{Code, Error, Result};
use crate::json;
use crate::rows::filter::Filter;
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
        filter: Filter,
        values: Assignments,
        /// Each column that is set, with a condition that holds where that changes it.
        changes: Vec<(String, String)>,
    },
    Delete {
        filter: Filter,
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
    /// For each of the conditions that it was given, whether any row passes.
    #[serde(skip)]
    passed: Vec<bool>,
}

impl RowEdit {
    pub async fn prepare(
        database: &Database,
        table: Writable,
        wanted: Wanted<'_>,
    ) -> Result<(Transaction, Self)> {
        let (script, edit, builder) = build(wanted, &table)?;
        let stored = builder.stored.iter().map(|&(position, column)| {
            (
                column.name.as_str(),
                &column.sql_type,
                column.collation.as_deref(),
                &builder.params.0[position],
            )
        });
        check_code_pages(database, &stored.collect::<Vec<_>>()).await?;
        let params = builder.params.0;
        let binding = match &edit {
            Self::Insert(_) => Binding::NotNeeded,
            Self::Update { filter, .. } | Self::Delete { filter } => Binding::ByQuery(format!(
                "{} WHERE {}",
                table.hinted(Lock::Rows),
                filter.condition
            )),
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
        let (filter, changes, copies) = match self {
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
            Self::Update {
                filter, changes, ..
            } => (filter, &changes[..], 2),
            Self::Delete { filter } => (filter, &[][..], 1),
        };
        let tests = changes.iter().map(|(_, test)| test.as_str());
        let matching = matching(target, transaction, &filter.condition, tests.collect()).await?;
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
        let mut sample = self.changed(table, matching.first_rows);
        if let Self::Update { .. } = self {
            let changed = changes
                .iter()
                .zip(matching.passed)
                .filter(|(_, passed)| *passed);
            sample.changed_columns = Some(changed.map(|((name, _), _)| name.clone()).collect());
        }
        let mut preview = transaction.foresee(target, foreseen, sample).await?;
        if is_inexact {
            preview.notices.push(INEXACT_VALUES.to_owned());
        }
        if matches!(self, Self::Delete { .. }) && matching.row_count > 0 {
            let left_behind = Box::pin(LeftBehind::by_filter(target.database, table, filter)).await;
            left_behind.add_to(&mut preview)?;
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
    tests: Vec<&str>,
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
    let (mut of_all, mut of_each) = (String::new(), String::new());
    for (number, test) in tests.iter().enumerate() {
        of_all += &format!(", MAX(test{number}) AS test{number}");
        of_each += &format!(", CASE WHEN {test} THEN 1 ELSE 0 END AS test{number}");
    }
    let sql = format!(
        "SELECT COUNT_BIG(*) AS row_count, SUM(bytes) AS bytes, {key_sum} AS key_sum{of_all} \
         FROM (SELECT TOP ({past_limit}) {size} AS bytes, {hash} AS key_hash{of_each} {from}) AS matching; \
         SELECT TOP ({}) {} {from};",
        past_limit.min(DEFAULT_ROWS as u64),
        select_list(columns),
    );
    let params = &transaction.callers_params;
    let output = read_own(target.database, &sql, params, DEFAULT_ROWS).await?;
    let not_counted = || Error::internal("The server did not count the rows.");
    let [totals, first] = output.sets.try_into().map_err(|_| not_counted())?;
    let results = totals
        .rows
        .iter()
        .flat_map(|row| &row[row.len() - tests.len()..]);
    let passed = results.map(|result| result.as_u64() == Some(1)).collect();
    let totals: Matching = totals.typed()?.pop().ok_or_else(not_counted)?;
    Ok(Matching {
        first_rows: first.rows,
        passed,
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

pub(super) fn require_filters(filters: &[Object]) -> Result<()> {
    if filters.is_empty() {
        return Err(Error::new(
            Code::QueryRefused,
            "An update or delete needs `filters`.",
            r#"Without one it would change every row. Give [{"column": "…", "operator": "=", "value": …}]."#,
        ));
    }
    Ok(())
}

fn build<'a>(wanted: Wanted, table: &'a Writable) -> Result<(Checked, RowEdit, Builder<'a>)> {
    let filters = match wanted {
        Wanted::Insert { .. } => &[],
        Wanted::Update { filters, .. } | Wanted::Delete { filters } => {
            require_filters(filters)?;
            filters
        }
    };
    let filter = Filter::for_write(table, filters)?;
    let mut builder = Builder::new(table, filter.params.clone());
    let mut script = OwnScript::default();
    let edit = match wanted {
        Wanted::Insert { rows } => {
            let rows = rows.iter().map(|row| builder.assignments(row));
            let rows = rows.collect::<Result<Vec<_>>>()?;
            script.insert(builder.insert(&rows)?);
            RowEdit::Insert(rows)
        }
        Wanted::Update { set, .. } => {
            let values = builder.assignments(set)?;
            let assignments = builder.set_list(&values)?;
            script.update(table, &assignments, None, &filter.condition);
            let change = |(column, value): &Assignment| {
                (column.name.clone(), table.would_change(column, value))
            };
            RowEdit::Update {
                changes: assignments.iter().map(change).collect(),
                filter,
                values,
            }
        }
        Wanted::Delete { .. } => {
            script.delete(table, &filter.condition);
            RowEdit::Delete { filter }
        }
    };
    Ok((script.finish()?, edit, builder))
}
