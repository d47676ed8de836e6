//! Rows that a call or a file gives for a table, each value checked against its column as it comes.

use std::io;

use serde_json::{Map, Value};

use super::column_names::ColumnNames;
use super::plan::Plan;
use super::problems::Problems;
use crate::catalog::{ForeignCharacters, Source, Writable};
use crate::driver::{Carrier, Failure, PackedRows, ParamValue};
use crate::error::{Error, Result};

pub const LOST_CHARACTERS: &str = "has characters that its code page lacks, which need an nvarchar";
const LISTED_ROWS: usize = 12;

pub struct GivenRows {
    pub plan: Plan,
    /// Each has the number by which the caller knows it.
    pub rows: PackedRows,
    pub carriers: Vec<Carrier>,
    problems: Problems,
    characters: ForeignCharacters,
    /// For each column, whether it has had text.
    has_text: Vec<bool>,
}

impl GivenRows {
    pub fn new(plan: Plan) -> Self {
        let width = plan.columns.len();
        Self {
            characters: ForeignCharacters::of(&plan.columns()),
            plan,
            rows: PackedRows::new(width),
            carriers: vec![Carrier::ShortText; width],
            problems: Problems::default(),
            has_text: vec![false; width],
        }
    }

    /// In the table's order of columns, so that the order of JSON keys cannot change the statement.
    pub fn of_objects(
        table: Writable,
        objects: &[Map<String, Value>],
        key: Option<&[String]>,
    ) -> Result<Self> {
        let names = ColumnNames::of(&table);
        let (mut columns, mut rows) = (Vec::new(), Vec::new());
        for (object, number) in objects.iter().zip(1..) {
            let mut values: Vec<(usize, &Value)> = names
                .positions(object.keys())?
                .into_iter()
                .zip(object.values())
                .collect();
            values.sort_by_key(|(position, _)| *position);
            let own: Vec<usize> = values.iter().map(|(position, _)| *position).collect();
            if number > 1 && own != columns {
                return Err(Error::invalid(
                    format!("Row {number} has other columns than row 1."),
                    "Give each row of an upsert the same columns. A null identity makes a new one.",
                ));
            }
            columns = own;
            let converted = |(position, value): (usize, &Value)| match &table.columns[position] {
                column if table.is_stored(column) => column
                    .sql_type
                    .convert(value)
                    .map_err(|takes| format!("takes {takes}")),
                _ => Err("is filled in by the server".to_owned()),
            };
            rows.push(values.into_iter().map(converted).collect());
        }
        let mut given = Self::new(Plan::new(table, columns, key)?);
        for (row, number) in rows.into_iter().zip(1..) {
            given.add(number, row);
        }
        Ok(given)
    }

    /// An error in place of a value goes after its column's name.
    pub fn add(&mut self, number: u32, values: Vec<Result<ParamValue, String>>) {
        let mut row = Vec::with_capacity(values.len());
        for (at, value) in values.into_iter().enumerate() {
            let column = self.plan.column(at);
            let value = match value {
                // Only an identity may be null in a key, and then makes a new row.
                Ok(ParamValue::Null) if self.plan.key.contains(&at) && !column.is_identity => {
                    Err("is part of the key, and so needs a value".to_owned())
                }
                other => other,
            };
            let value = match value {
                Ok(ParamValue::Null) if self.plan.optional.contains(&at) => ParamValue::Null,
                other => self.problems.take(number, column, other),
            };
            self.carriers[at] = self.carriers[at].with(&value);
            self.has_text[at] |= matches!(value, ParamValue::Text(_));
            row.push(value);
        }
        self.plan.count(&row);
        self.characters.note(&row);
        self.rows.push(number, &row);
    }

    /// Refuses them if any value is bad.
    pub async fn check(&self, source: &impl Source) -> Result<()> {
        self.problems.require_none()?;
        if self.rows.count() == 0 {
            return Err(super::plan::no_values());
        }
        self.plan.require_writable()?;
        self.require_one_kind_in_each()?;

        // A varchar loses, without an error, each character that its code page lacks.
        let lost = self.characters.clone().lost(source).await?;
        let mut problems = Problems::default();
        if !lost.is_empty() {
            let rows = self
                .rows
                .first(LISTED_ROWS, |(_, row)| lost.first_in(row).is_some())
                .await;
            for (number, row) in rows.map_err(unreadable)? {
                let at = lost.first_in(&row).expect("it has one");
                problems.add(number, self.plan.column(at), LOST_CHARACTERS);
            }
        }
        problems.require_none()
    }

    /// A column's values travel in one type, so in a sql_variant the text "007" beside a number would be stored as 7.
    fn require_one_kind_in_each(&self) -> Result<()> {
        let is_mixed = |&at: &usize| {
            self.has_text[at] && !matches!(self.carriers[at], Carrier::ShortText | Carrier::Text)
        };
        let Some(column) = (0..self.carriers.len())
            .find(is_mixed)
            .map(|at| self.plan.column(at))
        else {
            return Ok(());
        };
        Err(Error::invalid(
            format!(
                "{} is a {}, and is given both text and numbers or bytes.",
                column.name,
                column.sql_type.base()
            ),
            "Send the rows with text in one call, and the others in another.",
        ))
    }
}

pub fn unreadable(cause: io::Error) -> Error {
    Failure::TemporaryFile {
        cause: cause.to_string(),
    }
    .into()
}
