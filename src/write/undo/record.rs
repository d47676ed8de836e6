//! What is stored of a commit: its steps in order, each with its rows as text.

use std::collections::HashMap;
use std::mem::take;

use serde::{Deserialize, Serialize};

use crate::driver::Value;
use crate::tsql::Action;
use crate::write::capture::{Capture, Captured, ChangedRow};

const VERSION: u32 = 1;

/// `None` is NULL.
pub type Row = Vec<Option<String>>;

#[derive(Serialize, Deserialize)]
pub struct Record {
    v: u32,
    pub tables: Vec<Table>,
    pub steps: Vec<Step>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub name: String,
    pub id: i32,
    /// Each one's name and type.
    pub columns: Vec<(String, String)>,
    /// Positions in `columns`.
    pub key: Vec<usize>,
    refers_to_itself: bool,
}

/// Rows of one table that were all inserted, all updated or all deleted.
#[derive(Serialize, Deserialize)]
pub struct Step {
    pub table: usize,
    pub event: Action,
    pub before: Vec<Row>,
    pub after: Vec<Row>,
}

impl Table {
    pub fn of(capture: &Capture) -> Self {
        let table = capture.table;
        let mut keys = table.reactions.outgoing_keys.iter();
        Self {
            name: table.object.full_name().to_string(),
            id: table.object.id,
            columns: capture
                .columns
                .iter()
                .map(|it| (it.name.clone(), it.sql_type.declaration()))
                .collect(),
            key: capture.key().unwrap_or_default(),
            refers_to_itself: keys.any(|key| key.to.object_id == table.object.id),
        }
    }

    /// Where an event goes among those of one MERGE. Backwards, a key is freed before it is used
    /// again, unless rows may refer to the ones that come back.
    fn rank(&self, event: Action) -> usize {
        let mut order = [Action::Delete, Action::Update, Action::Insert];
        if self.refers_to_itself {
            order.reverse();
        }
        order.iter().position(|it| *it == event).unwrap_or(0)
    }
}

/// The tables that had rows changed, and those rows, each with its table's position.
pub fn parts_of(captured: Vec<Captured>) -> (Vec<Table>, Vec<(usize, ChangedRow)>) {
    let (mut tables, mut changed) = (Vec::new(), Vec::new());
    for Captured { capture, rows } in captured.into_iter().filter(|it| !it.rows.is_empty()) {
        changed.extend(rows.into_iter().map(|row| (tables.len(), row)));
        tables.push(Table::of(capture));
    }
    (tables, changed)
}

impl Record {
    /// An error is the reason why there can be none.
    pub fn of(
        tables: Vec<Table>,
        mut changed: Vec<(usize, ChangedRow)>,
    ) -> Result<Self, &'static str> {
        changed.sort_by_key(|(table, row)| (row.step, tables[*table].rank(row.event)));
        let mut record = Self {
            v: VERSION,
            tables,
            steps: Vec::new(),
        };
        // Of the latest step, the position of each row by the values that it has now. Its key may not be unique.
        let mut positions = HashMap::new();
        for rows in changed.chunk_by_mut(|(_, a), (_, b)| (a.step, a.event) == (b.step, b.event)) {
            let (table, first) = &rows[0];
            let mut step = Step::new(*table, first.event);
            for (_, row) in rows {
                step.add(row)?;
            }
            record.append(step, &mut positions);
        }
        Ok(record)
    }

    pub fn decode(text: &str) -> Option<Self> {
        serde_json::from_str(text)
            .ok()
            .filter(|record: &Self| record.v == VERSION)
    }

    /// Joins it to the latest step if that is of the same kind.
    fn append(&mut self, mut step: Step, positions: &mut HashMap<Row, usize>) {
        if self
            .steps
            .last()
            .is_none_or(|last| (last.table, last.event) != (step.table, step.event))
        {
            self.steps.push(Step::new(step.table, step.event));
            positions.clear();
        }
        let last = self.steps.last_mut().expect("there is a step");
        if step.event != Action::Update {
            last.before.append(&mut step.before);
            last.after.append(&mut step.after);
            return;
        }
        // All are looked up first, since one statement may swap two keys.
        let earlier: Vec<_> = step
            .before
            .iter()
            .map(|row| positions.remove(row))
            .collect();
        for ((before, after), earlier) in step.before.into_iter().zip(step.after).zip(earlier) {
            positions.insert(after.clone(), earlier.unwrap_or(last.after.len()));
            match earlier {
                Some(position) => last.after[position] = after,
                None => {
                    last.before.push(before);
                    last.after.push(after);
                }
            }
        }
    }
}

impl Step {
    fn new(table: usize, event: Action) -> Self {
        Self {
            table,
            event,
            before: Vec::new(),
            after: Vec::new(),
        }
    }

    /// Takes the values out of the row.
    fn add(&mut self, row: &mut ChangedRow) -> Result<(), &'static str> {
        for (values, side) in [
            (take(&mut row.before), &mut self.before),
            (take(&mut row.after), &mut self.after),
        ] {
            if !values.is_empty() {
                side.push(values.into_iter().map(text_of).collect::<Result<_, _>>()?);
            }
        }
        Ok(())
    }
}

fn text_of(value: Value) -> Result<Option<String>, &'static str> {
    match value {
        Value::Inexact(_) | Value::Cut(_) => Err("one of its values cannot be read exactly"),
        Value::Text(text) => Ok(Some(text)),
        other => Ok(other.to_text().map(Into::into)),
    }
}
