//! Some rows of one table, in memory.

use std::collections::HashSet;
use std::sync::Arc;

use super::values::{Row, fingerprint, pick};
use crate::catalog::{Column, Writable};
use crate::driver::Value;

#[derive(Clone)]
pub struct TableRows {
    pub table: Arc<Writable>,
    /// The positions, among the table's columns, of those that each row holds.
    pub columns: Vec<usize>,
    pub rows: Vec<Row>,
}

impl TableRows {
    pub fn empty(table: Arc<Writable>, columns: Vec<usize>) -> Self {
        Self {
            table,
            columns,
            rows: Vec::new(),
        }
    }

    pub fn held_columns(&self) -> Vec<&Column> {
        self.table.columns_at(&self.columns)
    }

    /// The columns of the values at these positions in a row.
    pub fn columns_at(&self, positions: &[usize]) -> Vec<&Column> {
        let column = |&at: &usize| &self.table.columns[self.columns[at]];
        positions.iter().map(column).collect()
    }

    /// Where a row has these columns, if it has them all.
    pub fn positions(&self, names: &[String]) -> Option<Vec<usize>> {
        let position = |name: &String| self.position(self.table.position_of(name)?);
        names.iter().map(position).collect()
    }

    /// Where a row has the table's unique key, if there is one and it has all of it.
    pub fn key(&self) -> Option<Vec<usize>> {
        let key = self.table.key.iter().map(|&column| self.position(column));
        let key = key.collect::<Option<Vec<usize>>>()?;
        self.table.is_key_unique.then_some(key)
    }

    /// The key, or else all that a row holds.
    pub fn identity(&self) -> Vec<usize> {
        self.key().unwrap_or_else(|| self.all())
    }

    pub fn all(&self) -> Vec<usize> {
        (0..self.columns.len()).collect()
    }

    pub fn fingerprints(&self, positions: &[usize]) -> HashSet<Vec<u8>> {
        let rows = self.rows.iter();
        rows.map(|row| fingerprint(row, positions)).collect()
    }

    /// Puts the rows in an order that does not depend on how the server sent them.
    pub fn sort(&mut self) {
        let identity = self.identity();
        self.rows.sort_by_cached_key(|row| sort_key(row, &identity));
    }

    fn position(&self, column: usize) -> Option<usize> {
        self.columns.iter().position(|&held| held == column)
    }
}

/// The values at these positions that could equal another table's, each once. NULL equals nothing.
pub fn distinct_values<'a>(
    rows: impl IntoIterator<Item = &'a Row>,
    positions: &[usize],
) -> Vec<Row> {
    let mut seen = HashSet::new();
    let mut values = Vec::new();
    for row in rows {
        let has_null = positions.iter().any(|&at| row[at] == Value::Null);
        if !has_null && seen.insert(fingerprint(row, positions)) {
            values.push(pick(row, positions));
        }
    }
    values
}

/// Whole numbers sort by their size, so that the rows of a preview are in the order that a reader expects.
pub fn sort_key(row: &[Value], positions: &[usize]) -> Vec<(Option<u64>, Vec<u8>)> {
    let part = |&at: &usize| (row[at].as_u64(), fingerprint(row, &[at]));
    positions.iter().map(part).collect()
}
