//! The column that a heading or a key of an object means.

use std::collections::{HashMap, HashSet};

use crate::catalog::{Writable, find_column};
use crate::error::{Error, Result};
use crate::text::squash;

/// Finds a column in constant time, since every cell of a file's first rows is tried as a name.
pub struct ColumnNames<'a> {
    table: &'a Writable,
    /// Positions among the table's columns, by the letters and digits of their names.
    alike: HashMap<String, Vec<usize>>,
}

impl<'a> ColumnNames<'a> {
    pub fn of(table: &'a Writable) -> Self {
        let mut alike: HashMap<String, Vec<usize>> = HashMap::new();
        for (position, column) in table.columns.iter().enumerate() {
            alike
                .entry(squash(&column.name))
                .or_default()
                .push(position);
        }
        Self { table, alike }
    }

    /// A name may leave out the spaces and underscores of its column's, if only one column then fits.
    pub fn position(&self, typed: &str) -> Option<usize> {
        let squashed = squash(typed);
        let alike = self.alike.get(&squashed)?;
        if let [only] = alike[..]
            && !squashed.is_empty()
        {
            return Some(only);
        }
        let columns = &self.table.columns;
        let exact = alike.iter().find(|&&at| columns[at].name == typed);
        let found = exact.or_else(|| alike.iter().find(|&&at| columns[at].answers_to(typed)));
        found.copied()
    }

    /// Refuses a name that is no column's, and a column that is named twice.
    pub fn positions<'n>(&self, names: impl Iterator<Item = &'n String>) -> Result<Vec<usize>> {
        let (mut positions, mut seen) = (Vec::new(), HashSet::new());
        for name in names {
            let position = self.position(name).ok_or_else(|| self.unknown(name))?;
            if !seen.insert(position) {
                let name = &self.table.columns[position].name;
                return Err(Error::invalid(
                    format!("{name} is given twice."),
                    "Give it once.",
                ));
            }
            positions.push(position);
        }
        Ok(positions)
    }

    pub fn unknown(&self, name: &str) -> Error {
        find_column(&self.table.object, &self.table.columns, name)
            .expect_err("a column that answers to a name has its letters and digits")
    }
}
