//! Ties a commit to the rows that its preview would have updated or deleted, and not only to their number.

use std::collections::HashSet;

use super::Transaction;
use crate::catalog::{Column, Writable};
use crate::guard::{Action, Dml};
use crate::tsql::quote;
use crate::write::capture::{self, Capture};
use crate::write::counting::{Counts, KeySum};
use crate::write::effects::{may_fire_triggers, sets_any_of};
use crate::write::{Target, key_hash};

/// How the keys of those rows are found.
pub enum Binding {
    /// Among the rows that are captured while it runs.
    ByCapture,
    /// By what follows this `FROM`, which finds the rows of its first statement and locks them.
    ByQuery(String),
    /// It only inserts, or it checks its rows itself.
    NotNeeded,
}

impl Transaction {
    /// For a preview that only reads: the hash of a row of its table, if its key can be read.
    pub fn key_hash(&self, target: &Target) -> Option<String> {
        let table = self.tables.first()?;
        if key_obstacle(table, target).is_some() {
            return None;
        }
        let value = |column: &Column| quote(&column.name);
        let key: Vec<_> = key_of(table)
            .map(|column| (value(column), column))
            .collect();
        Some(key_hash::of(&key))
    }

    pub(super) fn key_sum(&self, target: &Target, captures: &[Capture]) -> Option<KeySum> {
        match &self.binding {
            Binding::NotNeeded => None,
            Binding::ByQuery(rows) => {
                let sum = key_hash::sum(&self.key_hash(target)?);
                Some(KeySum::Before(format!(
                    "(SELECT {} FROM {rows})",
                    as_text(&sum)
                )))
            }
            Binding::ByCapture => {
                let unbound = self.unbound(target);
                let sum_of = |capture: &Capture| self.captured_sum(capture, &unbound);
                let sums: Vec<String> = captures.iter().filter_map(sum_of).collect();
                (!sums.is_empty()).then(|| KeySum::After(as_text(&sums.join(" + "))))
            }
        }
    }

    /// Says so if the commit could change other rows than a run with these counts did.
    pub(super) fn binding_notice(
        &self,
        target: &Target,
        counts: &Counts,
        has_sum: bool,
    ) -> Option<String> {
        if matches!(self.binding, Binding::NotNeeded) {
            return None;
        }
        let rows = counts.by_statement(&self.script);
        let unbound = self.unbound(target);
        let mut changing = self
            .changes()
            .filter(|(at, dml, _)| rows[*at] > 0 && changes_old_rows(dml));
        let reason = changing
            .find_map(|(at, _, _)| unbound[at].or((!has_sum).then_some(capture::REFUSED)))?;
        Some(format!(
            "For a statement here, the commit compares only the count of rows with this preview, and not which \
             rows they are, since {reason}."
        ))
    }

    fn captured_sum(&self, capture: &Capture, unbound: &[Option<&str>]) -> Option<String> {
        let covered: Vec<_> = self
            .changes()
            .filter(|(_, dml, table)| capture.covers(dml, *table))
            .collect();
        let mut bound = Vec::new();
        for &(position, dml, _) in &covered {
            if changes_old_rows(dml) && unbound[position].is_none() {
                bound.push(position);
            }
        }
        let may_repeat = self.may_repeat(*bound.first()?);
        capture.key_sum(&bound, covered.len() > 1 || may_repeat)
    }

    /// For each statement, why its keys cannot be compared, if they cannot.
    fn unbound(&self, target: &Target) -> Vec<Option<&'static str>> {
        let statements = self.script.statements();
        let mut new_keys = NewKeys::default();
        let mut new_keys_in_loops = NewKeys::default();
        for (position, dml, table) in self.changes() {
            if self.may_repeat(position) {
                new_keys_in_loops.add(dml, table);
            }
        }
        let mut reasons = vec![None; statements.len()];
        for (position, dml, table) in self.changes() {
            let is_captured = matches!(self.binding, Binding::ByCapture);
            let uncaptured = capture::obstacle(dml, table).filter(|_| is_captured);
            let may_meet_new_keys = new_keys.reach(table)
                || (self.may_repeat(position) && new_keys_in_loops.reach(table));
            reasons[position] = if self.script.changes_schema() {
                Some("the script changes the schema")
            } else if let Some(reason) = uncaptured.or_else(|| key_obstacle(table?, target)) {
                Some(reason)
            } else {
                may_meet_new_keys.then_some(
                    "an earlier statement may change keys, or make rows that cannot be captured",
                )
            };
            new_keys.add(dml, table);
        }
        reasons
    }

    fn may_repeat(&self, position: usize) -> bool {
        self.script.has_loop() && self.script.statements()[position].is_conditional
    }
}

/// Where statements may give rows keys that cannot be followed. Those could differ at the commit, which would then
/// never match its preview.
#[derive(Default)]
struct NewKeys {
    is_anywhere: bool,
    tables: HashSet<i32>,
}

impl NewKeys {
    fn add(&mut self, dml: &Dml, table: Option<&Writable>) {
        self.is_anywhere |= may_fire_triggers(dml, table);
        let Some(table) = table else {
            return;
        };
        let key: Vec<String> = key_of(table).map(|column| column.name.clone()).collect();
        let inserts_unseen = dml.inserts() && capture::obstacle(dml, Some(table)).is_some();
        if inserts_unseen || sets_any_of(dml, &key) {
            self.tables.insert(table.object.id);
        }
    }

    fn reach(&self, table: Option<&Writable>) -> bool {
        self.is_anywhere || table.is_some_and(|table| self.tables.contains(&table.object.id))
    }
}

/// The sum as it is kept and compared.
pub fn as_text(sum: &str) -> String {
    format!("CAST({sum} AS varchar(50))")
}

fn key_of(table: &Writable) -> impl Iterator<Item = &Column> {
    table.key.iter().map(|&at| &table.columns[at])
}

fn key_obstacle(table: &Writable, target: &Target) -> Option<&'static str> {
    let is_unreadable = |column: &Column| {
        target.is_masked(table.object.id, &column.name)
            || table.is_disguised(column)
            || !table.is_stored(column)
            || column.sql_type.holder().is_none()
    };
    if table.key.is_empty() {
        Some("its table has no key")
    } else {
        key_of(table)
            .any(is_unreadable)
            .then_some("its table's key is masked or cannot be read")
    }
}

fn changes_old_rows(dml: &Dml) -> bool {
    dml.events.iter().any(|event| *event != Action::Insert)
}
