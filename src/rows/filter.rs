//! A caller's `filters` as a condition. Names come from the catalog, and every value becomes a typed parameter.

use serde_json::{Map, Value, json};

use crate::call::arguments::scalars;
use crate::catalog::{Column, Writable, find_column};
use crate::driver::{MAX_PARAMS, Param};
use crate::error::{Code, Error, Result};
use crate::text::one_line;
use crate::tsql::quote;

const OPERATORS: [&str; 10] = [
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

/// As a call gives them.
pub type Filters = [Map<String, Value>];

#[derive(Clone)]
pub struct Filter {
    /// Its columns are not qualified. With no filters, it is always true.
    pub condition: String,
    pub params: Params,
    /// The names of the columns that it tests.
    pub columns: Vec<String>,
}

/// The parameters `@p1`, `@p2` and so on.
#[derive(Clone, Default)]
pub struct Params(pub Vec<Param>);

/// The input schema of one filter.
pub fn schema() -> Value {
    let mut value = scalars();
    value.push(json!({"type": "array", "items": {"anyOf": scalars()}}));
    json!({
        "type": "object",
        "properties": {
            "column": {"type": "string"},
            "operator": {"type": "string", "enum": OPERATORS},
            "value": {"anyOf": value},
        },
        "required": ["column", "operator"],
    })
}

impl Filter {
    /// A filter on a masked column is refused, since it would pick rows by values that are not theirs.
    pub fn of(table: &Writable, filters: &Filters) -> Result<Self> {
        let filter = Self::for_write(table, filters)?;
        let is_tested = |column: &&Column| filter.columns.contains(&column.name);
        let mut tested = table.columns.iter().filter(is_tested);
        match tested.find(|column| !table.is_plain(column)) {
            Some(column) => Err(Error::new(
                Code::QueryRefused,
                format!(
                    "{} is masked or encrypted, so it cannot be a filter.",
                    column.name
                ),
                "Filter on another column, such as the table's key.",
            )),
            None => Ok(filter),
        }
    }

    /// The same for a statement that the privacy rules will judge.
    pub fn for_write(table: &Writable, filters: &Filters) -> Result<Self> {
        let (mut params, mut columns) = (Params::default(), Vec::new());
        let mut comparisons = Vec::new();
        for filter in filters {
            let (column, operator, value) = parts_of(table, filter)?;
            let mut comparison = format!("{} {operator}", quote(&column.name));
            if let Some(operand) = params.operand(column, &operator, value)? {
                comparison += &format!(" {operand}");
            }
            comparisons.push(comparison);
            columns.push(column.name.clone());
        }
        if comparisons.is_empty() {
            comparisons.push("1 = 1".to_owned());
        }
        Ok(Self {
            condition: comparisons.join(" AND "),
            params,
            columns,
        })
    }
}

fn parts_of<'a>(
    table: &'a Writable,
    filter: &'a Map<String, Value>,
) -> Result<(&'a Column, String, &'a Value)> {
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
    let column = find_column(&table.object, &table.columns, typed)?;
    let operator = operator
        .as_str()
        .ok_or_else(|| bad_filter(format!("The filter on {typed} has no operator.")))?;
    let operator = one_line(operator).to_uppercase().replace("<>", "!=");
    if !OPERATORS.contains(&operator.as_str()) {
        return Err(bad_filter(format!("{operator} is not an operator.")));
    }
    Ok((column, operator, value))
}

impl Params {
    /// Gives the parameter's name as the statement writes it.
    pub fn bind(&mut self, column: &Column, value: &Value) -> Result<String> {
        let name = self.next_name();
        self.push(column.sql_type.bind(&name, &column.name, value)?)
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

    fn next_name(&self) -> String {
        format!("p{}", self.0.len() + 1)
    }

    fn push(&mut self, param: Param) -> Result<String> {
        if self.0.len() == MAX_PARAMS {
            return Err(Error::invalid(
                format!("This takes more than {MAX_PARAMS} values, the most for one statement."),
                "Put the rows in a `file`, or pick them by a range.",
            ));
        }
        let placeholder = format!("@{}", param.name);
        self.0.push(param);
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
