//! The rows of a record that are no longer as its write left them.

use std::collections::{HashMap, HashSet};

use super::record::{Record, Row, Step, Table};
use super::reverse::{altered, refusal};
use crate::catalog::{Column, Writable};
use crate::db::Database;
use crate::db::privacy::mark_masked;
use crate::driver::Value;
use crate::error::Result;
use crate::rows::lookup::{Lookup, look_up};
use crate::text::abbreviate;

const LISTED: usize = 10;
const KEY_BYTES: usize = 80;

/// A table's position in the record, and the values of a key.
type Key = (usize, Row);

pub struct ChangedRows {
    /// Each one's key, and what has happened to it.
    rows: Vec<(Key, String)>,
}

impl ChangedRows {
    /// `tables` are those of the record, as they are now.
    pub async fn find(database: &Database, record: &Record, tables: &[Writable]) -> Result<Self> {
        for table in tables {
            let mut columns = table.columns.clone();
            // The record has real values, and a mask may have been added since.
            if !mark_masked(database, &table.object, &mut columns).await?
                || !columns.iter().all(|it| table.is_plain(it))
            {
                return Err(refusal(&format!(
                    "{} now has masked or encrypted columns",
                    table.object.full_name()
                )));
            }
        }
        let mut expected = vec![Vec::new(); tables.len()];
        for ((table, key), row) in last_states(record) {
            expected[table].push((key, row));
        }
        let mut lookups = Vec::new();
        for ((table, recorded), rows) in tables.iter().zip(&record.tables).zip(&expected) {
            let column =
                |(name, _): &(String, String)| Some(&table.columns[table.position_of(name)?]);
            let shown: Option<Vec<&Column>> = recorded.columns.iter().map(column).collect();
            let shown = shown.ok_or_else(|| altered(&table.object.full_name()))?;
            let values = |key: &Row| {
                key.iter()
                    .map(|text| text.clone().map_or(Value::Null, Value::Text))
                    .collect()
            };
            lookups.push(Lookup {
                table,
                by: recorded.key.iter().map(|&at| shown[at]).collect(),
                values: rows.iter().map(|(key, _)| values(key)).collect(),
                shown,
                most_rows: u64::MAX,
            });
        }
        let mut changed = Vec::new();
        for (number, matches) in look_up(database, &lookups).await?.into_iter().enumerate() {
            let mut now = vec![Vec::new(); expected[number].len()];
            for found in matches {
                let texts: Row = found
                    .row
                    .iter()
                    .map(|value| value.to_text().map(Into::into))
                    .collect();
                now[found.position].push(texts);
            }
            let recorded = &record.tables[number];
            // A row whose key changed only in letter case is found under the old one too.
            let left: HashSet<&Row> = expected[number].iter().flat_map(|(_, row)| *row).collect();
            for ((key, row), mut now) in expected[number].iter().zip(now) {
                now.retain(|found| row.is_some() || !left.contains(found));
                if let Some(what) = what_happened(recorded, *row, &now) {
                    changed.push(((number, key.clone()), what));
                }
            }
        }
        Ok(Self { rows: changed })
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// A sentence that counts them, and names the first few.
    pub fn in_words(&self, tables: &[Table]) -> String {
        let described = |((table, key), what): &(Key, String)| {
            let table = &tables[*table];
            let part = |(&at, value): (&usize, &Option<String>)| {
                format!(
                    "{} = {}",
                    table.columns[at].0,
                    value.as_deref().unwrap_or("NULL")
                )
            };
            let key: Vec<String> = table.key.iter().zip(key).map(part).collect();
            format!(
                "{} ({}) {what}",
                table.name,
                abbreviate(&key.join(", "), KEY_BYTES)
            )
        };
        let listed: Vec<String> = self.rows.iter().take(LISTED).map(described).collect();
        let more = if self.rows.len() > LISTED {
            "; and more"
        } else {
            ""
        };
        format!(
            "Changed rows: {}. {}{more}.",
            self.rows.len(),
            listed.join("; ")
        )
    }

    /// Takes them out of each step, also where they had another key then.
    pub fn remove_from(&self, record: &mut Record) {
        let mut skipped: HashSet<Key> = self.rows.iter().map(|(key, _)| key.clone()).collect();
        for step in record.steps.iter_mut().rev() {
            let table = &record.tables[step.table];
            let mut is_kept = Vec::new();
            for at in 0..step.before.len().max(step.after.len()) {
                let states = step.before.get(at).into_iter().chain(step.after.get(at));
                let keys: Vec<Key> = states.map(|row| key_of(step, table, row)).collect();
                let is_skipped = keys.iter().any(|key| skipped.contains(key));
                is_kept.push(!is_skipped);
                if is_skipped {
                    skipped.extend(keys);
                }
            }
            for rows in [&mut step.before, &mut step.after] {
                let mut is_kept = is_kept.iter();
                rows.retain(|_| is_kept.next() == Some(&true));
            }
        }
        record
            .steps
            .retain(|step| !step.before.is_empty() || !step.after.is_empty());
    }
}

/// Each key that the write touched, in order, with the row that it left there.
fn last_states(record: &Record) -> Vec<(Key, Option<&Row>)> {
    let (mut states, mut positions) = (Vec::new(), HashMap::new());
    for step in &record.steps {
        let table = &record.tables[step.table];
        let removed = step
            .before
            .iter()
            .map(|row| (key_of(step, table, row), None));
        let written = step
            .after
            .iter()
            .map(|row| (key_of(step, table, row), Some(row)));
        for (key, row) in removed.chain(written) {
            let position = *positions.entry(key.clone()).or_insert(states.len());
            match states.get_mut(position) {
                Some(state) => *state = (key, row),
                None => states.push((key, row)),
            }
        }
    }
    states
}

fn key_of(step: &Step, table: &Table, row: &Row) -> Key {
    (
        step.table,
        table.key.iter().map(|&at| row[at].clone()).collect(),
    )
}

/// `now` has the rows that have its key.
fn what_happened(table: &Table, left: Option<&Row>, now: &[Row]) -> Option<String> {
    match (left, now.first()) {
        (None, None) => None,
        (None, Some(_)) => Some("exists again".to_owned()),
        (Some(_), None) => Some("is gone".to_owned()),
        (Some(left), Some(_)) if now.contains(left) => None,
        (Some(left), Some(now)) => {
            let columns = table.columns.iter().zip(left.iter().zip(now));
            let names: Vec<&str> = columns
                .filter(|(_, (a, b))| a != b)
                .map(|((name, _), _)| name.as_str())
                .collect();
            Some(format!("differs in {}", names.join(", ")))
        }
    }
}
