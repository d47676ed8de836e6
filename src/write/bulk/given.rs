//! Rows that a call or a file gives for a table, each value checked against its column.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Map, Value};

use crate::catalog::{Column, Source, Writable, find_column, lost_characters};
use crate::driver::ParamValue;
use crate::error::{Error, Result};
use crate::files::cells;
use crate::files::import::{self, Sheet};
use crate::identity::Digest;
use crate::text::squash;

const LISTED_PROBLEMS: usize = 12;

pub struct GivenRows {
    /// Positions among the table's columns.
    pub columns: Vec<usize>,
    pub rows: Vec<Vec<ParamValue>>,
    /// The number by which the caller knows each row.
    pub numbers: Vec<u32>,
    pub notices: Vec<String>,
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

/// A header may leave out the spaces and underscores in a column's name.
pub fn position_of(table: &Writable, typed: &str) -> Result<usize> {
    let position = |column: &Column| table.columns.iter().position(|it| it.id == column.id);
    let error = match find_column(&table.object, &table.columns, typed) {
        Ok(column) => return Ok(position(column).unwrap_or(0)),
        Err(error) => error,
    };
    let squashed = squash(typed);
    let mut alike = table
        .columns
        .iter()
        .filter(|column| squash(&column.name) == squashed);
    match (alike.next(), alike.next()) {
        (Some(only), None) if !squashed.is_empty() => position(only).ok_or(error),
        _ => Err(error),
    }
}

impl GivenRows {
    /// Also gives the digest of the file's bytes.
    pub fn of_file(table: &Writable, path: &Path) -> Result<(Self, Digest)> {
        let has_mask = table.columns.iter().any(|column| column.mask.is_some());
        match import::read(path, &|name| position_of(table, name).is_ok()) {
            Ok((sheet, digest)) => Ok((Self::of_sheet(table, sheet)?, digest)),
            // In a row that cannot be read, any text may belong to the masked column.
            Err(error) if has_mask => Err(error.without_text().into()),
            Err(error) => Err(error.into()),
        }
    }

    fn of_sheet(table: &Writable, mut sheet: Sheet) -> Result<Self> {
        let named = positions_of(table, sheet.header.iter())?;
        let columns: Vec<&Column> = named.iter().map(|&at| &table.columns[at]).collect();
        sheet.skip_headings(columns.iter().all(|column| column.sql_type.is_text()));
        let conventions = cells::conventions(&sheet, &columns);
        let is_stored: Vec<bool> = columns
            .iter()
            .map(|column| table.is_stored(column))
            .collect();
        let mut given = Self::new(
            named
                .iter()
                .copied()
                .filter(|&at| table.is_stored(&table.columns[at]))
                .collect(),
        );
        given.notices = sheet.notices;
        for column in columns.iter().filter(|column| !table.is_stored(column)) {
            given.notices.push(format!(
                "The server fills in {}, so the file's values for it were skipped.",
                column.name
            ));
        }

        let mut problems = Problems::default();
        for (number, cells) in sheet.rows {
            let mut row = Vec::with_capacity(given.columns.len());
            for (at, cell) in cells.iter().enumerate().filter(|(at, _)| is_stored[*at]) {
                let column = columns[at];
                let value = cells::value_of(cell, column, conventions[at]).map_err(|problem| {
                    problem + &import::aside(&column.mask.is_none().then(|| cell.to_text()))
                });
                row.push(problems.take(number, column, value));
            }
            given.rows.push(row);
            given.numbers.push(number);
        }
        problems.require_none()?;
        given.require_some()
    }

    /// In the table's order of columns, so that the order of JSON keys cannot change the statement.
    pub fn of_objects(table: &Writable, objects: &[Map<String, Value>]) -> Result<Self> {
        let mut given = Self::new(Vec::new());
        let mut problems = Problems::default();
        for (object, number) in objects.iter().zip(1..) {
            let mut values: Vec<(usize, &Value)> = positions_of(table, object.keys())?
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
        let texts = |at: usize| {
            self.rows.iter().map(move |row| match &row[at] {
                ParamValue::Text(text) if !text.is_ascii() => text.as_str(),
                _ => "",
            })
        };
        let (mut positions, mut used) = (Vec::new(), Vec::new());
        for (at, column) in self
            .columns
            .iter()
            .map(|&at| &table.columns[at])
            .enumerate()
        {
            if matches!(column.sql_type.base(), "char" | "varchar" | "text") {
                let mut characters = BTreeSet::new();
                characters.extend(texts(at).flat_map(str::chars).filter(|c| !c.is_ascii()));
                if !characters.is_empty() {
                    positions.push(at);
                    used.push((column, characters));
                }
            }
        }
        let mut problems = Problems::default();
        for ((at, (column, _)), lost) in positions
            .into_iter()
            .zip(&used)
            .zip(lost_characters(source, &used).await?)
        {
            let has_lost = |(text, _): &(&str, &u32)| text.contains(|c| lost.contains(&c));
            for (_, &number) in texts(at).zip(&self.numbers).filter(has_lost) {
                problems.add(
                    number,
                    column,
                    "has characters that its code page lacks, which need an nvarchar",
                );
            }
        }
        problems.require_none()
    }

    fn new(columns: Vec<usize>) -> Self {
        Self {
            columns,
            rows: Vec::new(),
            numbers: Vec::new(),
            notices: Vec::new(),
        }
    }

    fn require_some(self) -> Result<Self> {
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
    let mut positions = Vec::new();
    for name in names {
        let position = position_of(table, name)?;
        if positions.contains(&position) {
            let name = &table.columns[position].name;
            return Err(Error::invalid(
                format!("{name} is given twice."),
                "Give it once.",
            ));
        }
        positions.push(position);
    }
    Ok(positions)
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
