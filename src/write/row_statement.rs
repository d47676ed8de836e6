//! Structured rows into SQL. Names come from the catalog, and every value becomes a typed parameter.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::bulk::{Problems, require_complete};
use super::own_script::{Assignment, Insert, NewRows};
use crate::catalog::{Column, Object, Writable, find_column};
use crate::error::{Error, Result};
use crate::rows::filter::Params;

/// The most that a VALUES list takes.
const MAX_INSERTED_ROWS: usize = 1_000;

/// Lists columns in the table's order, so that the order of JSON keys cannot change the statement
/// to which a token is bound.
pub struct Builder<'a> {
    table: &'a Object,
    columns: &'a [Column],
    writable: &'a Writable,
    pub params: Params,
    /// The column that each parameter is stored in, by its position in `params`.
    pub stored: Vec<(usize, &'a Column)>,
}

/// The values given for a row, by column id.
pub type Assignments = HashMap<i32, Value>;

impl<'a> Builder<'a> {
    /// `params` are those that the statement has already.
    pub fn new(writable: &'a Writable, params: Params) -> Self {
        Self {
            table: &writable.object,
            columns: &writable.columns,
            writable,
            params,
            stored: Vec::new(),
        }
    }

    pub fn assignments(&self, values: &Map<String, Value>) -> Result<Assignments> {
        let mut assignments = Assignments::new();
        for (typed, value) in values {
            let column = find_column(self.table, self.columns, typed)?;
            let name = &column.name;
            if column.is_identity || !self.writable.is_stored(column) {
                return Err(Error::invalid(
                    format!("The server fills in {name}."),
                    "Leave it out.",
                ));
            }
            if assignments.insert(column.id, value.clone()).is_some() {
                return Err(Error::invalid(
                    format!("{name} is given twice."),
                    "Give it once.",
                ));
            }
        }
        if assignments.is_empty() {
            return Err(Error::invalid(
                "No values are given.",
                r#"An insert takes `rows`, and an update `set`, as {"column": value}."#,
            ));
        }
        Ok(assignments)
    }

    /// A row that lacks one of the listed columns gets its default.
    pub fn insert(&mut self, rows: &[Assignments]) -> Result<Insert<'a>> {
        if !(1..=MAX_INSERTED_ROWS).contains(&rows.len()) {
            return Err(Error::invalid(
                format!("An insert takes 1 to {MAX_INSERTED_ROWS} `rows`."),
                "Put more in a `file`, or write an INSERT … SELECT.",
            ));
        }
        self.check_values(rows)?;
        for row in rows {
            require_complete(self.writable, |column| row.contains_key(&column.id))?;
        }
        let is_given = |column: &&Column| rows.iter().any(|row| row.contains_key(&column.id));
        let listed: Vec<&'a Column> = self.columns.iter().filter(is_given).collect();
        let mut tuples = Vec::new();
        for row in rows {
            let mut values = Vec::new();
            for column in &listed {
                values.push(match row.get(&column.id) {
                    Some(value) => self.store(column, value)?,
                    None => "DEFAULT".to_owned(),
                });
            }
            tuples.push(values);
        }
        Ok(Insert {
            table: self.writable,
            columns: listed,
            rows: NewRows::Values(tuples),
        })
    }

    pub fn set_list(&mut self, assignments: &Assignments) -> Result<Vec<Assignment<'a>>> {
        self.check_values(std::slice::from_ref(assignments))?;
        let mut items = Vec::new();
        for column in self.columns {
            if let Some(value) = assignments.get(&column.id) {
                items.push((column, self.store(column, value)?));
            }
        }
        Ok(items)
    }

    fn check_values(&self, rows: &[Assignments]) -> Result<()> {
        let mut problems = Problems::default();
        for (row, number) in rows.iter().zip(1..) {
            for column in self.columns {
                if let Some(value) = row.get(&column.id) {
                    let value = column
                        .sql_type
                        .convert(value)
                        .map_err(|takes| format!("takes {takes}"));
                    problems.take(number, column, value);
                }
            }
        }
        problems.require_none()
    }

    fn store(&mut self, column: &'a Column, value: &Value) -> Result<String> {
        self.stored.push((self.params.0.len(), column));
        self.params.bind(column, value)
    }
}
