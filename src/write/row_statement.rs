//! Structured rows and filters into SQL. Names come from the catalog, and every value becomes a
//! typed parameter.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::bulk::{Problems, require_complete};
use super::own_script::{Assignment, Insert, NewRows};
use crate::catalog::{Column, Object, Writable, find_column};
use crate::driver::{MAX_PARAMS, Param};
use crate::error::{Code, Error, Result};
use crate::text::one_line;
use crate::tsql::quote;

pub const OPERATORS: [&str; 10] = [
    "=",
    "!=",
    ">",
    ">=",
    "<",
    "<=",
    "LIKE",
    "IN",
    "IS NULL",
    "IS NOT NULL",
];
const FILTER_FIELDS: [&str; 3] = ["column", "operator", "value"];
/// The most that a VALUES list takes.
const MAX_INSERTED_ROWS: usize = 1_000;

/// Lists columns in the table's order, so that the order of JSON keys cannot change the statement
/// to which a token is bound.
pub struct Builder<'a> {
    table: &'a Object,
    columns: &'a [Column],
    writable: &'a Writable,
    pub params: Vec<Param>,
    /// The column that each parameter is stored in, by its position in `params`.
    pub stored: Vec<(usize, &'a Column)>,
}

/// The values given for a row, by column id.
pub type Assignments = HashMap<i32, Value>;

impl<'a> Builder<'a> {
    pub fn new(writable: &'a Writable) -> Self {
        Self {
            table: &writable.object,
            columns: &writable.columns,
            writable,
            params: Vec::new(),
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

    pub fn condition(&mut self, filters: &[Map<String, Value>]) -> Result<String> {
        if filters.is_empty() {
            return Err(Error::new(
                Code::QueryRefused,
                "An update or delete needs `filters`.",
                r#"Without one it would change every row. Give [{"column": "…", "operator": "=", "value": …}]."#,
            ));
        }
        let comparisons = filters.iter().map(|filter| self.comparison(filter));
        Ok(comparisons.collect::<Result<Vec<_>>>()?.join(" AND "))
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

    fn comparison(&mut self, filter: &Map<String, Value>) -> Result<String> {
        if let Some(key) = filter
            .keys()
            .find(|key| !FILTER_FIELDS.contains(&key.as_str()))
        {
            return Err(bad_filter(format!("A filter has no field `{key}`.")));
        }
        let [column, operator, value] =
            FILTER_FIELDS.map(|key| filter.get(key).unwrap_or(&Value::Null));
        let typed = column
            .as_str()
            .ok_or_else(|| bad_filter("A filter has no column."))?;
        let column = find_column(self.table, self.columns, typed)?;
        let operator = operator
            .as_str()
            .ok_or_else(|| bad_filter(format!("The filter on {typed} has no operator.")))?;
        let operator = one_line(operator).to_uppercase().replace("<>", "!=");
        if !OPERATORS.contains(&operator.as_str()) {
            return Err(bad_filter(format!("{operator} is not an operator.")));
        }
        let comparison = format!("{} {operator}", quote(&column.name));
        Ok(match self.operand(column, &operator, value)? {
            Some(operand) => format!("{comparison} {operand}"),
            None => comparison,
        })
    }

    fn operand(
        &mut self,
        column: &Column,
        operator: &str,
        value: &Value,
    ) -> Result<Option<String>> {
        match (operator, value) {
            ("IS NULL" | "IS NOT NULL", Value::Null) => Ok(None),
            ("IS NULL" | "IS NOT NULL", _) => {
                Err(bad_filter(format!("{operator} takes no value.")))
            }
            ("LIKE", Value::String(pattern)) => {
                self.push(Param::text(&self.next_name(), pattern)).map(Some)
            }
            ("LIKE", _) => Err(bad_filter("LIKE takes a pattern as text.")),
            ("IN", Value::Array(values))
                if !values.is_empty() && !values.contains(&Value::Null) =>
            {
                let bound = values.iter().map(|value| self.bind(column, value));
                Ok(Some(format!(
                    "({})",
                    bound.collect::<Result<Vec<_>>>()?.join(", ")
                )))
            }
            ("IN", _) => Err(bad_filter("IN takes a list of values, none of them null.")),
            (_, Value::Null) => Err(bad_filter(format!(
                "No row is {operator} null; use IS NULL or IS NOT NULL."
            ))),
            _ => self.bind(column, value).map(Some),
        }
    }

    fn store(&mut self, column: &'a Column, value: &Value) -> Result<String> {
        self.stored.push((self.params.len(), column));
        self.bind(column, value)
    }

    fn bind(&mut self, column: &Column, value: &Value) -> Result<String> {
        let param = column
            .sql_type
            .bind(&self.next_name(), &column.name, value)?;
        self.push(param)
    }

    fn next_name(&self) -> String {
        format!("p{}", self.params.len() + 1)
    }

    /// Gives the parameter's name as the statement writes it.
    fn push(&mut self, param: Param) -> Result<String> {
        if self.params.len() == MAX_PARAMS {
            return Err(Error::invalid(
                format!("This takes more than {MAX_PARAMS} values, the most for one statement."),
                "Put the rows in a `file`, or pick them by a range.",
            ));
        }
        let placeholder = format!("@{}", param.name);
        self.params.push(param);
        Ok(placeholder)
    }
}

fn bad_filter(message: impl Into<String>) -> Error {
    let operators = OPERATORS.join(", ");
    Error::invalid(
        message,
        format!("A filter has column, operator and value. The operators are: {operators}."),
    )
}
