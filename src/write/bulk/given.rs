//! Rows that a call or a file gives for a table, each value checked against its column.

use serde_json::{Map, Value};

use super::column_names::ColumnNames;
use crate::catalog::{Column, ForeignCharacters, Source, Writable};
use crate::driver::ParamValue;
use crate::error::{Error, Result};
use crate::memory::Charge;

pub const LOST_CHARACTERS: &str = "has characters that its code page lacks, which need an nvarchar";
const LISTED_PROBLEMS: usize = 12;

pub struct GivenRows {
    /// Positions among the table's columns.
    pub columns: Vec<usize>,
    pub rows: Vec<Vec<ParamValue>>,
    /// The number by which the caller knows each row.
    pub numbers: Vec<u32>,
    pub notices: Vec<String>,
    /// For a file's rows. It must be kept for as long as they are.
    pub memory: Option<Charge>,
}

/// Bad values, by row and column.
#[derive(Default)]
pub struct Problems {
    listed: Vec<String>,
    count: usize,
}

impl Problems {
    pub fn add(&mut self, row: u32, column: &Column, problem: &str) {
        self.count += 1;
        if self.listed.len() < LISTED_PROBLEMS {
            self.listed
                .push(format!("Row {row}: {} {problem}.", column.name));
        }
    }

    /// The value, or NULL in place of a bad one.
    pub fn take(
        &mut self,
        row: u32,
        column: &Column,
        value: Result<ParamValue, String>,
    ) -> ParamValue {
        match value {
            // The server fills in an identity that is left empty.
            Ok(ParamValue::Null) if !column.is_nullable && !column.is_identity => {
                self.add(row, column, "does not take null");
            }
            Ok(value) => return value,
            Err(problem) => self.add(row, column, &problem),
        }
        ParamValue::Null
    }

    pub fn require_none(self) -> Result<()> {
        let mut message = match self.count {
            0 => return Ok(()),
            1 => "One value does not fit.".to_owned(),
            count if count > self.listed.len() => {
                format!("{count} values do not fit. These are the first.")
            }
            count => format!("{count} values do not fit."),
        };
        message.extend(self.listed.iter().map(|problem| format!(" {problem}")));
        Err(Error::invalid(
            message,
            "Nothing was written. mssql_describe_table shows each column's type.",
        ))
    }
}

impl GivenRows {
    /// In the table's order of columns, so that the order of JSON keys cannot change the statement.
    pub fn of_objects(table: &Writable, objects: &[Map<String, Value>]) -> Result<Self> {
        let names = ColumnNames::of(table);
        let mut given = Self::new(Vec::new());
        let mut problems = Problems::default();
        for (object, number) in objects.iter().zip(1..) {
            let mut values: Vec<(usize, &Value)> = names
                .positions(object.keys())?
                .into_iter()
                .zip(object.values())
                .collect();
            values.sort_by_key(|(position, _)| *position);
            let columns: Vec<usize> = values.iter().map(|(position, _)| *position).collect();
            if number > 1 && columns != given.columns {
                return Err(Error::invalid(
                    format!("Row {number} has other columns than row 1."),
                    "Give each row of an upsert the same columns. A null identity makes a new one.",
                ));
            }
            given.columns = columns;
            let mut row = Vec::new();
            for (position, value) in values {
                let column = &table.columns[position];
                let value = if table.is_stored(column) {
                    column
                        .sql_type
                        .convert(value)
                        .map_err(|takes| format!("takes {takes}"))
                } else {
                    Err("is filled in by the server".to_owned())
                };
                row.push(problems.take(number, column, value));
            }
            given.rows.push(row);
            given.numbers.push(number);
        }
        problems.require_none()?;
        given.require_some()
    }

    /// A `varchar` loses, without an error, each character that its code page lacks.
    pub async fn check_code_pages(&self, source: &impl Source, table: &Writable) -> Result<()> {
        let columns = table.columns_at(&self.columns);
        let mut used = ForeignCharacters::of(&columns);
        self.rows.iter().for_each(|row| used.note(row));
        let lost = used.lost(source).await?;
        let mut problems = Problems::default();
        for (row, &number) in self.rows.iter().zip(&self.numbers) {
            if let Some(at) = lost.first_in(row) {
                problems.add(number, columns[at], LOST_CHARACTERS);
            }
        }
        problems.require_none()
    }

    pub fn new(columns: Vec<usize>) -> Self {
        Self {
            columns,
            rows: Vec::new(),
            numbers: Vec::new(),
            notices: Vec::new(),
            memory: None,
        }
    }

    pub(super) fn require_some(self) -> Result<Self> {
        if self.rows.is_empty() || self.columns.is_empty() {
            return Err(Error::invalid(
                "No values are given.",
                "Give `rows`, or a `file` with rows under its header.",
            ));
        }
        Ok(self)
    }
}

pub fn positions_of<'a>(
    table: &Writable,
    names: impl Iterator<Item = &'a String>,
) -> Result<Vec<usize>> {
    ColumnNames::of(table).positions(names)
}

/// Refuses an insert that leaves out a column which must have a value.
pub fn require_complete(table: &Writable, is_given: impl Fn(&Column) -> bool) -> Result<()> {
    // A view's columns say nothing of its table's defaults, and such a trigger may fill them in.
    let is_plain = table.object.kind == crate::catalog::Kind::Table
        && !table
            .reactions
            .triggers
            .iter()
            .any(|trigger| trigger.is_instead_of);
    let missing = table
        .columns
        .iter()
        .filter(|column| is_plain && table.is_required(column) && !is_given(column));
    let names: Vec<&str> = missing.map(|column| column.name.as_str()).collect();
    if names.is_empty() {
        return Ok(());
    }
    Err(Error::invalid(
        format!(
            "A new row of {} needs a value for {}.",
            table.object.full_name(),
            names.join(", ")
        ),
        "Such a column takes no null and has no default.",
    ))
}
