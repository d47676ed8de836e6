//! The rows that a reply shows: some as they are before and after, and the keys of new ones.

use serde::Serialize;

use super::capture::{Capture, ChangedRow};
use super::packed_changes::{PackedChanges, Values};
use crate::call::Rows;
use crate::catalog::{Column, Writable};
use crate::db::rows::DEFAULT_ROWS;
use crate::driver::{Output, ParamValue, Value};
use crate::guard::Dml;
use crate::text::same_name;
use crate::tsql::Action;

const SHOWN_CHARACTERS: usize = 2_000;

#[derive(Serialize)]
pub struct Heading {
    name: String,
    #[serde(rename = "type")]
    sql_type: String,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Cell {
    Given(serde_json::Value),
    Stored(Value),
    Default { default: bool },
    Generated { generated: bool },
    Masked { masked: bool },
}

/// Where a statement both inserts and changes rows, a row that is absent on one side is null there.
#[derive(Default, Serialize)]
pub struct Sample {
    /// The columns in which an update changes any of its rows, shown or not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed_columns: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Heading>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub before: Vec<Option<Vec<Cell>>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<Option<Vec<Cell>>>,
}

#[derive(Serialize)]
pub struct Keys {
    table: String,
    columns: Vec<String>,
    rows: Vec<Vec<Value>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
}

/// Whatever a script itself returned or printed.
pub struct Returned(pub Output);

/// The first value that a rehearsal drew from a table's identity.
pub(super) struct DrawnIdentity {
    table_id: i32,
    column: String,
    first: i64,
}

impl Serialize for Returned {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Messages<'a> {
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            messages: &'a [String],
        }
        let Output { sets, remarks } = &self.0;
        if sets.is_empty() {
            let messages = &remarks.messages;
            Messages { messages }.serialize(serializer)
        } else {
            Rows::of(&self.0).serialize(serializer)
        }
    }
}

impl Cell {
    pub const GENERATED: Self = Self::Generated { generated: true };

    pub fn stored(value: Value) -> Self {
        Self::Stored(value.shortened(SHOWN_CHARACTERS))
    }

    /// Values that are shown alike may still differ, if they are cut, inexact or masked.
    fn is_surely(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Stored(Value::Cut(_) | Value::Inexact(_)), _) => false,
            (Self::Stored(own), Self::Stored(other)) => own == other,
            _ => false,
        }
    }
}

impl Sample {
    pub fn of_columns<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Self {
        let heading = |column: &Column| Heading {
            name: column.name.clone(),
            sql_type: column.sql_type.declaration(),
        };
        Self {
            columns: columns.into_iter().map(heading).collect(),
            ..Self::default()
        }
    }

    pub fn len(&self) -> usize {
        self.before.len().max(self.after.len())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Of an update, keeps only the key and the columns that may differ in the rows that are shown.
    pub(super) fn narrow(&mut self, table: &Writable) {
        let has_both_sides = self.before.len() == self.after.len()
            && self.before.iter().chain(&self.after).all(Option::is_some);
        let key = table.columns_at(&table.key);
        let is_key = |name: &String| key.iter().any(|column| column.name == *name);
        let shown_of_key = self.columns.iter().filter(|it| is_key(&it.name)).count();
        if self.is_empty() || !has_both_sides || key.is_empty() || shown_of_key < key.len() {
            return;
        }
        let is_wanted = |(at, heading): (usize, &Heading)| {
            let mut pairs = self
                .before
                .iter()
                .flatten()
                .zip(self.after.iter().flatten());
            is_key(&heading.name)
                || self
                    .changed_columns
                    .iter()
                    .flatten()
                    .any(|name| *name == heading.name)
                || pairs.any(|(before, after)| !before[at].is_surely(&after[at]))
        };
        let wanted: Vec<bool> = self.columns.iter().enumerate().map(is_wanted).collect();
        keep_wanted(&mut self.columns, &wanted);
        for row in self.before.iter_mut().chain(&mut self.after).flatten() {
            keep_wanted(row, &wanted);
        }
    }

    /// Adds a row of a rehearsal. A value that the commit would draw anew is not shown.
    pub(super) fn add(
        &mut self,
        row: ChangedRow,
        dml: &Dml,
        capture: &Capture,
        drawn: &[DrawnIdentity],
    ) {
        let cells = |values: Vec<Value>| -> Vec<Cell> {
            let cell = |(value, column): (Value, &&Column)| {
                let is_drawn =
                    row.event == Action::Insert && is_left_to_server(dml, capture, column);
                if is_drawn || drawn.iter().any(|it| it.covers(capture, column, &value)) {
                    Cell::GENERATED
                } else {
                    Cell::stored(value)
                }
            };
            values.into_iter().zip(&capture.columns).map(cell).collect()
        };
        let (before, after) = (cells(row.before), cells(row.after));
        for (cells, side) in [(before, &mut self.before), (after, &mut self.after)] {
            if !cells.is_empty() || dml.action == Action::Merge {
                side.push((!cells.is_empty()).then_some(cells));
            }
        }
    }
}

fn keep_wanted<T>(items: &mut Vec<T>, wanted: &[bool]) {
    let mut wanted = wanted.iter();
    items.retain(|_| wanted.next() == Some(&true));
}

fn is_left_to_server(dml: &Dml, capture: &Capture, column: &Column) -> bool {
    let is_given = match &dml.inserted {
        Some(listed) => listed.iter().any(|name| same_name(name, &column.name)),
        None => !column.is_identity,
    };
    !is_given && capture.table.has_changing_default(column)
}

impl DrawnIdentity {
    pub fn of(row: &ChangedRow, dml: &Dml, capture: &Capture) -> Option<Self> {
        let position = capture
            .columns
            .iter()
            .position(|column| column.is_identity)?;
        let column = capture.columns[position];
        match row.after.get(position)? {
            &Value::Integer(first)
                if row.event == Action::Insert && is_left_to_server(dml, capture, column) =>
            {
                Some(Self {
                    table_id: capture.table.object.id,
                    column: column.name.clone(),
                    first,
                })
            }
            _ => None,
        }
    }

    /// Whether the value is one that the same rehearsal drew, here or in a foreign key.
    fn covers(&self, capture: &Capture, column: &Column, value: &Value) -> bool {
        let refers = capture.table.reactions.outgoing_keys.iter().any(|key| {
            let mut pairs = key.from.columns.iter().zip(&key.to.columns);
            key.to.object_id == self.table_id
                && pairs.any(|(from, to)| *from == column.name && *to == self.column)
        });
        let is_own = capture.table.object.id == self.table_id && column.name == self.column;
        (is_own || refers) && matches!(value, Value::Integer(number) if *number >= self.first)
    }
}

impl Keys {
    /// `None` if it inserted nothing, or if a trigger ran in its place.
    pub(super) fn of(capture: &Capture, changes: &PackedChanges) -> Option<Self> {
        let key = capture.key()?;
        let inserts = changes
            .changes()
            .filter(|change| change.event == Action::Insert);
        let key_of = |row: Values| {
            key.iter()
                .map(|&at| typed(row.text_at(at), capture.columns[at]))
                .collect()
        };
        let mut rows: Vec<_> = inserts
            .flat_map(|it| it.after)
            .take(DEFAULT_ROWS + 1)
            .map(key_of)
            .collect();
        let triggers = &capture.table.reactions.triggers;
        if rows.is_empty() || triggers.iter().any(|trigger| trigger.is_instead_of) {
            return None;
        }
        let truncated = rows.len() > DEFAULT_ROWS;
        rows.truncate(DEFAULT_ROWS);
        Some(Self {
            table: capture.table.object.full_name().to_string(),
            columns: key
                .iter()
                .map(|&at| capture.columns[at].name.clone())
                .collect(),
            rows,
            truncated,
        })
    }
}

/// A value that replies show as a number or a flag is one again. They show all others as text.
fn typed(text: Option<String>, column: &Column) -> Value {
    let Some(text) = text else {
        return Value::Null;
    };
    match column.sql_type.parse(text.clone()) {
        Ok(value @ (ParamValue::Bit(_) | ParamValue::Integer(_) | ParamValue::Float(_))) => {
            value.into()
        }
        _ => Value::Text(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_only_look_alike_are_not_taken_for_unchanged() {
        let text = |length: usize| Cell::stored(Value::Text("a".repeat(length)));
        assert!(text(SHOWN_CHARACTERS).is_surely(&text(SHOWN_CHARACTERS)));
        assert!(!text(SHOWN_CHARACTERS + 1).is_surely(&text(SHOWN_CHARACTERS + 2)));
        assert!(!Cell::Masked { masked: true }.is_surely(&Cell::Masked { masked: true }));
    }
}
