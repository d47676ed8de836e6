//! The rows are read before the transaction begins. So it first locks those that it will update or delete, and checks
//! that they are still as they were read.

use super::steps::params;
use super::table_change::TableChange;
use crate::catalog::{Column, Lock};
use crate::error::Result;
use crate::rows::supply::{Supply, equal, given};
use crate::rows::values::{Row, is_exact};

#[derive(Default)]
pub struct Unchanged {
    /// For each table, an expression that counts its unchanged rows.
    counts: Vec<String>,
    rows: usize,
}

impl Unchanged {
    pub fn value_count(change: &TableChange) -> usize {
        let rows = change.before.rows.len() + change.deleted.rows.len();
        rows * (change.key.len() + change.before.columns.len())
    }

    pub fn add(&mut self, change: &TableChange, supply: &mut Supply) -> Result<()> {
        let (shape, key) = (&change.before, &change.key);
        let rows: Vec<Row> = [&shape.rows[..], &change.deleted.rows].concat();
        if rows.is_empty() || key.is_empty() {
            return Ok(());
        }
        let is_checked = |&(at, column): &(usize, &Column)| {
            column.sql_type.can_be_copied() && rows.iter().all(|row| is_exact(&row[at]))
        };
        let checked = shape
            .held_columns()
            .into_iter()
            .enumerate()
            .filter(is_checked);
        let positions: Vec<usize> = key
            .iter()
            .copied()
            .chain(checked.map(|(at, _)| at))
            .collect();
        let columns = shape.columns_at(&positions);
        let source = supply.add(&columns, params(shape, &rows, &positions, key)?);
        let mut same = equal(&columns[..key.len()], 0..key.len());
        for (at, column) in columns.iter().enumerate().skip(key.len()) {
            same += &format!(" AND {}", column.same_bytes(&given(at)));
        }
        let table = shape.table.hinted(Lock::Rows);
        self.counts.push(format!(
            "(SELECT COUNT_BIG(*) FROM {table} JOIN {source} ON {same})"
        ));
        self.rows += rows.len();
        Ok(())
    }

    /// The expression, and what it must give.
    pub fn finish(self) -> Option<(String, String)> {
        (self.rows > 0).then(|| (self.counts.join(" + "), self.rows.to_string()))
    }
}
