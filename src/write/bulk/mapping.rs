//! Which of a file's columns goes into which of the table's.

use serde_json::{Map, Value};

use super::column_names::ColumnNames;
use crate::catalog::Writable;
use crate::error::{Error, Result};
use crate::files::import::{Heading, MAX_COLUMNS, Sheet};
use crate::text::{did_you_mean, position_among, squash};

/// The argument `columns`: each heading or position, with its column. An empty name skips it.
#[derive(Clone, Default)]
pub struct Mapping(Vec<(String, String)>);

/// What the caller said of one heading.
#[derive(Clone, Copy, PartialEq)]
pub enum Mapped<'a> {
    NotMentioned,
    Skipped,
    To(&'a str),
}

impl Mapping {
    pub fn of(columns: &Map<String, Value>) -> Result<Self> {
        let entry = |(heading, column): (&String, &Value)| match column {
            Value::Null => Ok((heading.clone(), String::new())),
            Value::String(name) => Ok((heading.clone(), name.trim().to_owned())),
            _ => Err(Error::invalid(
                format!("In `columns`, {heading} must map to a column name, as text."),
                r#"Write {"Heading": "column", "3": ""}, where an empty name skips a column."#,
            )),
        };
        Ok(Self(columns.iter().map(entry).collect::<Result<_>>()?))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it names this heading. A number could be any cell of the data, and so does not count.
    pub fn mentions(&self, heading: &str) -> bool {
        let heading = squash(heading);
        self.0.iter().any(|(own, _)| {
            !heading.is_empty() && squash(own) == heading && position_in(own).is_none()
        })
    }

    /// The positions that it names by their numbers.
    pub fn positions(&self) -> Vec<usize> {
        self.0
            .iter()
            .filter_map(|(key, _)| position_in(key))
            .collect()
    }

    /// One for each heading.
    pub fn apply(&self, headings: &[Heading]) -> Result<Vec<Mapped<'_>>> {
        let names = headings.iter().map(|heading| heading.name.as_str());
        let mut mapped = vec![Mapped::NotMentioned; headings.len()];
        for (key, column) in &self.0 {
            let by_number = || {
                headings
                    .iter()
                    .position(|it| Some(it.position) == position_in(key))
            };
            let loosely = || {
                names
                    .clone()
                    .position(|name| !squash(key).is_empty() && squash(name) == squash(key))
            };
            let slot = position_among(names.clone(), key.trim())
                .or_else(by_number)
                .or_else(loosely)
                .ok_or_else(|| {
                    Error::invalid(
                        format!("The file has no heading {key}."),
                        did_you_mean(key, names.clone())
                            + "`columns` takes a heading, or a column's number from 1.",
                    )
                })?;
            mapped[slot] = if column.is_empty() {
                Mapped::Skipped
            } else {
                Mapped::To(column)
            };
        }
        Ok(mapped)
    }

    /// For each heading, the position of its column in the table, unless it is skipped.
    pub fn resolve(&self, sheet: &Sheet, table: &Writable) -> Result<Vec<Option<usize>>> {
        let (names, headings) = (ColumnNames::of(table), sheet.headings());
        let mapped = self.apply(headings)?;
        let is_in_order = sheet.options.has_header == Some(false)
            && !mapped.iter().any(|it| matches!(it, Mapped::To(_)));
        let kept = mapped.iter().filter(|it| **it != Mapped::Skipped).count();
        let mut in_order = if is_in_order {
            columns_in_order(table, kept)?
        } else {
            Vec::new()
        }
        .into_iter();

        let mut positions = Vec::new();
        for (heading, mapped) in headings.iter().zip(mapped) {
            let position = match mapped {
                Mapped::Skipped => None,
                Mapped::To(name) => Some(names.position(name).ok_or_else(|| names.unknown(name))?),
                Mapped::NotMentioned if is_in_order => in_order.next(),
                Mapped::NotMentioned => {
                    let position = names.position(&heading.name).filter(|_| heading.is_in_file);
                    Some(position.ok_or_else(|| unmapped(heading, sheet, table))?)
                }
            };
            if let Some(taken) = position.filter(|_| positions.contains(&position)) {
                return Err(Error::invalid(
                    format!("{} is given twice.", table.columns[taken].name),
                    format!(
                        r#"Skip one of them with `columns`, as in {{"{}": ""}}."#,
                        heading.position + 1
                    ),
                ));
            }
            positions.push(position);
        }
        if sheet.has_unknown_header() {
            return Err(Error::invalid(
                format!(
                    "Row {} names no column, so it may be the header or the first row of data.",
                    sheet.header_row()
                ),
                "`header` true takes it for the header, and false for data.",
            ));
        }
        Ok(positions)
    }
}

fn position_in(key: &str) -> Option<usize> {
    let number: usize = key
        .trim()
        .parse()
        .ok()
        .filter(|number| (1..=MAX_COLUMNS).contains(number))?;
    Some(number - 1)
}

/// For a file with no header: all the table's columns, those that take values, or those without the identity.
fn columns_in_order(table: &Writable, count: usize) -> Result<Vec<usize>> {
    let mut positions: Vec<usize> = (0..table.columns.len()).collect();
    if positions.len() != count {
        positions.retain(|&at| table.is_stored(&table.columns[at]));
    }
    if positions.len() != count {
        positions.retain(|&at| !table.columns[at].is_identity);
    }
    if positions.len() != count {
        return Err(Error::invalid(
            format!(
                "The file has {count} columns, and {} has {}.",
                table.object.full_name(),
                table.columns.len()
            ),
            r#"`columns` names the column for each, as in {"1": "id", "2": "name"}."#,
        ));
    }
    Ok(positions)
}

fn unmapped(heading: &Heading, sheet: &Sheet, table: &Writable) -> Error {
    let (number, name) = (heading.position + 1, table.object.full_name());
    let (message, suggestion) = if heading.is_in_file {
        let names = table.columns.iter().map(|column| column.name.as_str());
        let row = sheet.header_row().max(1);
        let message = format!(
            "Row {row}, column {number} has the heading `{}`, which is no column of {name}.",
            heading.name
        );
        (message, did_you_mean(&heading.name, names))
    } else {
        (
            format!("Column {number} has values, and no heading."),
            String::new(),
        )
    };
    let hint = format!(
        r#"{suggestion}`columns` names its column, or skips it as {{"{number}": ""}}. If that row is data, `header` is false."#
    );
    Error::invalid(message, hint)
}
