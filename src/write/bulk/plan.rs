//! The statements that insert or upsert a table of given rows.

use super::given::{GivenRows, Problems, positions_of, require_complete};
use crate::catalog::{Column, Lock, Writable};
use crate::driver::ParamValue;
use crate::error::{Error, Result};
use crate::rows::supply::{equal, given};
use crate::write::own_script::{Insert, OwnScript};
use crate::write::reports::Counts;

pub struct Plan {
    pub table: Writable,
    /// Positions among the table's columns.
    pub columns: Vec<usize>,
    /// Positions among `columns`. It is empty for an insert.
    pub key: Vec<usize>,
    pub identity: Option<usize>,
    pub rows_with_identity: u64,
    /// The rows whose identity, if the table has one, is left to the server.
    pub other_rows: u64,
}

/// What the given rows find in the table.
pub struct Matches {
    /// The rows of the table that have a given key, and other values than the given ones.
    pub updated: u64,
    /// The given rows that match none, and have an identity.
    pub new_with_identity: u64,
    pub other_new: u64,
    pub key_sum: Option<String>,
}

impl Plan {
    pub fn new(table: Writable, given: &GivenRows, key: Option<&[String]>) -> Result<Self> {
        let key = match key {
            Some(names) => key_among_given(&table, given, names)?,
            None => Vec::new(),
        };
        let is_identity = |&at: &usize| table.columns[at].is_identity;
        let identity = given.columns.iter().position(is_identity);
        require_whole_keys(&table, given, &key)?;
        require_one_kind_in_each_variant(&table, given)?;
        let has_identity =
            |row: &&Vec<ParamValue>| identity.is_some_and(|at| row[at] != ParamValue::Null);
        let rows_with_identity = given.rows.iter().filter(has_identity).count() as u64;
        let plan = Self {
            table,
            columns: given.columns.clone(),
            key,
            identity,
            rows_with_identity,
            other_rows: given.rows.len() as u64 - rows_with_identity,
        };
        if plan.other_rows > 0 && plan.columns.len() == 1 && identity.is_some() {
            return Err(Error::invalid(
                "A row has no value at all.",
                "Give another column beside the identity.",
            ));
        }
        if !plan.is_upsert() {
            plan.require_complete()?;
        }
        Ok(plan)
    }

    pub fn columns(&self) -> Vec<&Column> {
        self.columns
            .iter()
            .map(|&at| &self.table.columns[at])
            .collect()
    }

    pub fn require_complete(&self) -> Result<()> {
        require_complete(&self.table, |column| {
            self.columns().iter().any(|given| given.id == column.id)
        })
    }

    /// The positions of the columns that an upsert sets in a row that exists.
    pub fn updated(&self) -> Vec<usize> {
        let is_set =
            |at: &usize| self.is_upsert() && !self.key.contains(at) && Some(*at) != self.identity;
        (0..self.columns.len()).filter(is_set).collect()
    }

    pub fn is_upsert(&self) -> bool {
        !self.key.is_empty()
    }

    /// How many rows each of its statements would change.
    pub fn counts(&self, matches: &Matches) -> Counts {
        let mut rows = Vec::new();
        if !self.updated().is_empty() {
            rows.push(matches.updated);
        }
        if self.rows_with_identity > 0 {
            rows.push(matches.new_with_identity);
        }
        if self.other_rows > 0 {
            rows.push(matches.other_new);
        }
        Counts::of_each(&rows)
    }

    /// What follows `FROM` in a query that finds the rows to update, and locks them. `None` if it updates none.
    pub fn updated_rows(&self, source: &str) -> Option<String> {
        let (table, differs) = (self.table.hinted(Lock::Rows), self.differs());
        let rows = format!("{table} WHERE EXISTS (SELECT 1 FROM {source} WHERE {differs})");
        (!self.updated().is_empty()).then_some(rows)
    }

    /// A condition that holds where a row has a given row's key, and would be changed by it.
    pub fn differs(&self) -> String {
        let mut changes: Vec<String> = self
            .updated()
            .into_iter()
            .map(|at| self.would_change(at))
            .collect();
        if changes.is_empty() {
            changes.push("1 = 0".to_owned());
        }
        format!("{} AND ({})", self.same_key(), changes.join(" OR "))
    }

    pub fn would_change(&self, at: usize) -> String {
        self.table
            .would_change(&self.table.columns[self.columns[at]], &given(at))
    }

    pub fn same_key(&self) -> String {
        let columns = self.columns();
        let key: Vec<&Column> = self.key.iter().map(|&at| columns[at]).collect();
        equal(&key, self.key.iter().copied())
    }

    pub fn add_statements(&self, script: &mut OwnScript, source: &str) {
        let (table, columns) = (&self.table, self.columns());
        let updated = self.updated();
        if !updated.is_empty() {
            let assignment = |at: usize| (columns[at], given(at));
            let assignments: Vec<_> = updated.into_iter().map(assignment).collect();
            script.update(table, &assignments, Some(source), &self.differs());
        }
        let mut positions: Vec<usize> = (0..columns.len()).collect();
        if self.rows_with_identity > 0 {
            let rows = self.new_rows(source, "IS NOT NULL");
            script.insert(Insert::of_given(table, &columns, &positions, &rows));
        }
        if self.other_rows > 0 {
            let mut rows = self.new_rows(source, "IS NULL");
            if table.columns.iter().any(|column| column.is_identity) {
                // Identities are then drawn in the order in which the rows were given.
                rows += " ORDER BY mcp_n";
            }
            positions.retain(|&at| Some(at) != self.identity);
            script.insert(Insert::of_given(table, &columns, &positions, &rows));
        }
    }

    /// What follows `FROM` in a query for the given rows that match none, and whose identity passes that test.
    fn new_rows(&self, source: &str, identity_test: &str) -> String {
        let mut conditions = Vec::new();
        if let Some(at) = self.identity {
            conditions.push(format!("{} {identity_test}", given(at)));
        }
        if self.is_upsert() {
            let (locked, same) = (self.table.hinted(Lock::RowsAndGaps), self.same_key());
            conditions.push(format!("NOT EXISTS (SELECT 1 FROM {locked} WHERE {same})"));
        }
        if conditions.is_empty() {
            return source.to_owned();
        }
        format!("{source} WHERE {}", conditions.join(" AND "))
    }
}

/// The positions, among the given columns, of the named ones. With no name, those of the table's own key.
fn key_among_given(table: &Writable, given: &GivenRows, names: &[String]) -> Result<Vec<usize>> {
    let key = match names {
        [] => table.key.clone(),
        names => positions_of(table, names.iter())?,
    };
    if key.is_empty() {
        return Err(Error::invalid(
            format!("{} has no primary key.", table.object.full_name()),
            "Name the columns that tell its rows apart in `key`.",
        ));
    }
    let mut positions = Vec::new();
    for at in key {
        let Some(position) = given.columns.iter().position(|&given| given == at) else {
            let name = &table.columns[at].name;
            return Err(Error::invalid(
                format!("The rows lack {name}, which is part of the key."),
                "Give it, or name other columns in `key`.",
            ));
        };
        positions.push(position);
    }
    Ok(positions)
}

/// Only an identity may be null in a key, and then makes a new row.
fn require_whole_keys(table: &Writable, given: &GivenRows, key: &[usize]) -> Result<()> {
    let mut problems = Problems::default();
    for &at in key {
        let column = &table.columns[given.columns[at]];
        for (row, &number) in given.rows.iter().zip(&given.numbers) {
            if row[at] == ParamValue::Null && !column.is_identity {
                problems.add(number, column, "is part of the key, and so needs a value");
            }
        }
    }
    problems.require_none()
}

/// A column's values travel in one type, so the text "007" beside a number would be stored as 7.
fn require_one_kind_in_each_variant(table: &Writable, given: &GivenRows) -> Result<()> {
    for (at, &position) in given.columns.iter().enumerate() {
        let column = &table.columns[position];
        let values = || given.rows.iter().map(|row| &row[at]);
        if column.sql_type.base() == "sql_variant"
            && values().any(|value| matches!(value, ParamValue::Text(_)))
            && values().any(|value| matches!(value, ParamValue::Integer(_)))
        {
            return Err(Error::invalid(
                format!(
                    "{} is a sql_variant, and is given both text and numbers.",
                    column.name
                ),
                "Send the rows with text in one call, and those with numbers in another.",
            ));
        }
    }
    Ok(())
}
