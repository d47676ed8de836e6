//! Which statements' rows can be told by their keys, so that a commit is tied to the rows of its preview, and not only
//! to their number.

use std::collections::HashSet;

use super::{Binding, Transaction};
use crate::catalog::{Column, Writable};
use crate::tsql::quote;
use crate::write::key_hash;
use crate::write::row_change::RowChange;
use crate::write::target::Target;

/// Where statements may give rows keys that cannot be followed. Those could differ at the commit, which would then
/// never match its preview.
#[derive(Default)]
struct NewKeys {
    is_anywhere: bool,
    tables: HashSet<i32>,
}

impl Transaction {
    /// An expression for the hash of a row's key, if a query finds its rows and their keys can be read.
    pub(in crate::write) fn key_hash(&self, target: &Target) -> Option<String> {
        let table = self.tables.first()?;
        if !matches!(self.binding, Binding::ByQuery(_)) || key_obstacle(table, target).is_some() {
            return None;
        }
        let key: Vec<_> = key_of(table).map(|it| (quote(&it.name), it)).collect();
        Some(key_hash::of(&key))
    }

    /// For each statement, why its keys cannot be compared, if they cannot.
    pub(super) fn unbound(&self, target: &Target) -> Vec<Option<&'static str>> {
        let mut new_keys_in_loops = NewKeys::default();
        for change in self.changes() {
            if self.may_repeat(change.position) {
                new_keys_in_loops.add(&change);
            }
        }
        let mut new_keys = NewKeys::default();
        let mut reasons = vec![None; self.script.statements().len()];
        for change in self.changes() {
            let may_meet_new_keys = new_keys.reach(&change)
                || (self.may_repeat(change.position) && new_keys_in_loops.reach(&change));
            reasons[change.position] = self.why_unbound(target, &change, may_meet_new_keys);
            new_keys.add(&change);
        }
        reasons
    }

    pub(super) fn may_repeat(&self, position: usize) -> bool {
        self.script.has_loop() && self.script.statements()[position].is_conditional
    }

    fn why_unbound(
        &self,
        target: &Target,
        change: &RowChange,
        may_meet_new_keys: bool,
    ) -> Option<&'static str> {
        if self.script.changes_schema() {
            Some("the script changes the schema")
        } else if let (Binding::ByCapture, Err(reason)) = (&self.binding, change.capturable_table())
        {
            Some(reason)
        } else if let Some(reason) = change.table.and_then(|table| key_obstacle(table, target)) {
            Some(reason)
        } else if may_meet_new_keys {
            Some("an earlier statement may change keys, or make rows that cannot be captured")
        } else {
            None
        }
    }
}

impl NewKeys {
    fn add(&mut self, change: &RowChange) {
        self.is_anywhere |= change.may_fire_triggers();
        let Some(table) = change.table else {
            return;
        };
        let key: Vec<String> = key_of(table).map(|column| column.name.clone()).collect();
        let inserts_unseen = change.dml.inserts() && change.capturable_table().is_err();
        if inserts_unseen || change.sets_any_of(&key) {
            self.tables.insert(table.object.id);
        }
    }

    fn reach(&self, change: &RowChange) -> bool {
        let has_new_keys = |table: &Writable| self.tables.contains(&table.object.id);
        self.is_anywhere || change.table.is_some_and(has_new_keys)
    }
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
    } else if key_of(table).any(is_unreadable) {
        Some("its table's key is masked or cannot be read")
    } else {
        None
    }
}
