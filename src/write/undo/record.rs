//! What is stored of a commit: its steps in order, each with its rows as text.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::json;
use crate::tsql::Action;
use crate::write::capture::Capture;
use crate::write::packed_changes::{PackedChanges, Values};

const VERSION: u32 = 1;

/// `None` is NULL.
pub type Row = Vec<Option<String>>;

#[derive(Serialize, Deserialize)]
pub struct Record<R = Row> {
    v: u32,
    pub tables: Vec<Table>,
    pub steps: Vec<Step<R>>,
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
pub struct Step<R = Row> {
    pub table: usize,
    pub event: Action,
    pub before: Vec<R>,
    pub after: Vec<R>,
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

/// The record of these changes, as it is stored. Each table must have some.
pub fn encode(changed: Vec<(Table, PackedChanges)>) -> String {
    let (tables, changed): (Vec<Table>, Vec<PackedChanges>) = changed.into_iter().unzip();
    // The rows of one run of a statement need not come together.
    let mut runs: BTreeMap<(u64, usize), Step<Values>> = BTreeMap::new();
    for (table, changes) in changed.iter().enumerate() {
        for change in changes.changes() {
            let place = (change.step, tables[table].rank(change.event));
            let run = runs
                .entry(place)
                .or_insert_with(|| Step::new(table, change.event));
            run.before.extend(change.before);
            run.after.extend(change.after);
        }
    }
    let mut record = Record {
        v: VERSION,
        tables,
        steps: Vec::new(),
    };
    // Of the latest step, the position of each row by the values that it has now. Its key may not be unique.
    let mut positions = HashMap::new();
    for run in runs.into_values() {
        record.append(run, &mut positions);
    }
    json::encode(&record)
}

impl Record {
    pub fn decode(text: &str) -> Option<Self> {
        serde_json::from_str(text)
            .ok()
            .filter(|record: &Self| record.v == VERSION)
    }
}

impl<'a> Record<Values<'a>> {
    /// Joins it to the latest step if that is of the same kind.
    fn append(&mut self, mut step: Step<Values<'a>>, positions: &mut HashMap<Values<'a>, usize>) {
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
            positions.insert(after, earlier.unwrap_or(last.after.len()));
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

impl<R> Step<R> {
    fn new(table: usize, event: Action) -> Self {
        Self {
            table,
            event,
            before: Vec::new(),
            after: Vec::new(),
        }
    }
}
