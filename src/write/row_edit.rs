//! An insert, update or delete that is given as values and filters. Its preview only reads.

use serde::Serialize;
use serde_json::{Map, Value};

use super::capture::{BYTES_PER_VALUE, size_of, sum_of};
use super::row_statement::{Assignments, Builder};
use super::sample::{Cell, Sample};
use super::transaction::{Binding, Foreseen, Transaction, as_text};
use super::wrapper::Commit;
use super::{Change, Failed, Outcome, Tally, Target, Text, key_hash};
use crate::call::INEXACT_VALUES;
use crate::catalog::{Column, Lock, Writable, check_code_pages, select_list};
use crate::db::Database;
use crate::db::rows::{DEFAULT_ROWS, read_own};
use crate::driver::{self, Written};
use crate::error::{Error, Result};
use crate::guard::{Reach, Script};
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

pub struct RowEdit<'a> {
    table: Writable,
    transaction: Transaction,
    edit: Edit<'a>,
}

enum Edit<'a> {
    Insert(Vec<Assignments<'a>>),
    Update {
        condition: String,
        values: Assignments<'a>,
    },
    Delete {
        condition: String,
    },
}

/// The rows that a filter picks, up to just past the limit.
struct Matching {
    count: u64,
    bytes: u64,
    key_sum: Option<String>,
    first_rows: Vec<Vec<driver::Value>>,
}

impl<'a> RowEdit<'a> {
    pub async fn new(database: &Database, table: Writable, wanted: Wanted<'a>) -> Result<Self> {
        let mut builder = Builder::new(&table);
        let (sql, edit) = build(wanted, &table, &mut builder)?;
        let script = Script::check(&sql, Reach::Rows, None)?;
        let stored = builder.stored.iter().map(|&(position, column)| {
            (
                column.name.as_str(),
                &column.sql_type,
                column.collation.as_deref(),
                &builder.params[position],
            )
        });
        check_code_pages(database, &stored.collect::<Vec<_>>()).await?;
        let mut transaction = Transaction::on(vec![table.clone()], script, builder.params);
        if let Edit::Update { condition, .. } | Edit::Delete { condition } = &edit {
            let rows = format!("{} WHERE {condition}", table.hinted(Lock::Rows));
            transaction.binding = Binding::ByQuery(rows);
        }
        Ok(Self {
            transaction,
            table,
            edit,
        })
    }

    async fn matching(&self, target: &Target<'_>, condition: &str) -> Result<Matching> {
        let columns = &self.table.columns;
        let from = format!(
            "FROM {} WHERE {condition}",
            self.table.hinted(Lock::Nothing)
        );
        let past_limit = target.row_limit() + 1;
        let size = sum_of(
            columns
                .iter()
                .map(|it| size_of(&quote(&it.name), it).filter(|_| it.mask.is_none())),
        );
        let hash = self.transaction.key_hash(target);
        let sql = format!(
            "SELECT COUNT_BIG(*), SUM(bytes), {} \
             FROM (SELECT TOP ({past_limit}) {size} AS bytes, {} AS key_hash {from}) AS matching; \
             SELECT TOP ({}) {} {from};",
            as_text(&key_hash::sum("key_hash")),
            hash.as_deref().unwrap_or("0"),
            past_limit.min(DEFAULT_ROWS as u64),
            select_list(columns),
        );
        let mut sets = read_own(target.database, &sql, self.text().params, DEFAULT_ROWS)
            .await?
            .sets
            .into_iter();
        let totals = sets
            .next()
            .and_then(|mut set| set.rows.pop())
            .unwrap_or_default();
        let total = |position: usize| totals.get(position)?.as_u64();
        match total(0).zip(sets.next()) {
            Some((count, first)) => Ok(Matching {
                count,
                bytes: total(1).unwrap_or(0),
                key_sum: hash
                    .and(totals.get(2))
                    .and_then(driver::Value::as_str)
                    .map(str::to_owned),
                first_rows: first.rows,
            }),
            None => Err(Error::internal("The server did not count the rows.")),
        }
    }

    /// An insert shows only the columns that it lists.
    fn inserted(&self, rows: &[Assignments]) -> Sample {
        let is_listed = |column: &&Column| rows.iter().any(|row| row.contains_key(&column.id));
        let columns: Vec<&Column> = self.table.columns.iter().filter(is_listed).collect();
        let cells = |row: &Assignments| {
            let cell = |column: &&Column| match row.get(&column.id) {
                Some(&value) => Cell::Given(value.clone()),
                None => Cell::Default { default: true },
            };
            Some(columns.iter().map(cell).collect())
        };
        Sample {
            after: rows.iter().map(cells).collect(),
            ..Sample::of_columns(columns.iter().copied())
        }
    }

    fn changed(&self, rows: Vec<Vec<driver::Value>>) -> Sample {
        let mut sample = Sample::of_columns(&self.table.columns);
        if let Edit::Update { values, .. } = &self.edit {
            let cell = |(column, old): (&Column, &driver::Value)| match values.get(&column.id) {
                Some(&value) => Cell::Given(value.clone()),
                None if !self.table.is_stored(column) => Cell::GENERATED,
                None => Cell::Stored(old.clone()),
            };
            let after = rows
                .iter()
                .map(|row| Some(self.table.columns.iter().zip(row).map(cell).collect()));
            sample.after = after.collect();
        }
        sample.before = rows
            .into_iter()
            .map(|row| Some(row.into_iter().map(Cell::Stored).collect()))
            .collect();
        sample
    }
}

fn build<'a>(
    wanted: Wanted<'a>,
    table: &Writable,
    builder: &mut Builder,
) -> Result<(String, Edit<'a>)> {
    let table = table.hinted(Lock::Nothing);
    Ok(match wanted {
        Wanted::Insert { rows } => {
            let rows = rows.iter().map(|row| builder.assignments(row));
            let rows = rows.collect::<Result<Vec<_>>>()?;
            (builder.insert(&rows)?, Edit::Insert(rows))
        }
        Wanted::Update { set, filters } => {
            let condition = builder.condition(filters)?;
            let values = builder.assignments(set)?;
            let sql = format!(
                "UPDATE {table} SET {} WHERE {condition}",
                builder.set_list(&values)?
            );
            (sql, Edit::Update { condition, values })
        }
        Wanted::Delete { filters } => {
            let condition = builder.condition(filters)?;
            (
                format!("DELETE FROM {table} WHERE {condition}"),
                Edit::Delete { condition },
            )
        }
    })
}

impl Change for RowEdit<'_> {
    const MAY_CHANGE_SCHEMA: bool = false;

    fn text(&self) -> Text<'_> {
        self.transaction.text()
    }

    async fn in_words(&self, target: &Target<'_>) -> Result<String> {
        self.transaction.in_words(target).await
    }

    async fn preview(&self, target: &Target<'_>) -> Result<Outcome<impl Serialize + Send>> {
        let given_bytes = json::encode(self.text().params).len() as u64;
        let (condition, copies) = match &self.edit {
            Edit::Insert(rows) => {
                let bytes =
                    given_bytes + (rows.len() * self.table.columns.len() * BYTES_PER_VALUE) as u64;
                let foreseen = Foreseen {
                    rows: vec![rows.len() as u64],
                    key_sum: None,
                    bytes,
                    sample: self.inserted(rows),
                };
                return self.transaction.foresee_rows(target, foreseen).await;
            }
            Edit::Update { condition, .. } => (condition, 2),
            Edit::Delete { condition } => (condition, 1),
        };
        let Matching {
            count,
            bytes,
            key_sum,
            first_rows,
        } = self.matching(target, condition).await?;
        if count > target.row_limit() {
            return Err(self.transaction.over_cap(target).await);
        }
        let is_inexact = first_rows
            .iter()
            .flatten()
            .any(|value| matches!(value, driver::Value::Inexact(_)));
        let foreseen = Foreseen {
            rows: vec![count],
            key_sum,
            bytes: copies * bytes,
            sample: self.changed(first_rows),
        };
        let mut preview = self.transaction.foresee_rows(target, foreseen).await?;
        preview
            .notices
            .extend(is_inexact.then(|| INEXACT_VALUES.to_owned()));
        Ok(preview)
    }

    fn commit(&self, target: &Target, previewed: &Tally) -> Commit {
        self.transaction.commit(target, previewed)
    }

    async fn committed(
        &self,
        target: &Target<'_>,
        written: Written,
        previewed: &Tally,
    ) -> Result<Outcome<impl Serialize + Send>> {
        self.transaction.conclude(target, written, previewed).await
    }

    async fn failed(&self, target: &Target<'_>, failed: Failed, previewed: &Tally) -> Error {
        self.transaction.failed(target, failed, previewed).await
    }
}
