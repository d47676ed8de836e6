//! What a text may do to the rows of one table.

use std::collections::HashSet;

use super::Reading;
use super::uses::exposed_name;
use crate::privacy::names::may_be_same;
use crate::privacy::scan::{Mention, Role, Scan};
use crate::privacy::words::has;
use crate::text::same_name;
use crate::tsql::Tokens;

#[derive(Clone, Default)]
pub struct Change {
    /// The columns that an insert may give values to, if there may be one.
    pub inserted: Option<Columns>,
    /// The same, for an update.
    pub assigned: Option<Columns>,
    pub deletes: bool,
    /// Whether it may ask for a default in a column that it names.
    pub asks_for_defaults: bool,
}

#[derive(Clone)]
pub enum Columns {
    Exactly(Vec<String>),
    Among(HashSet<String>),
    Any,
}

impl Columns {
    /// Those that a text could get at.
    pub fn within(scan: &Scan) -> Self {
        if scan.reads_unnamed() {
            Self::Any
        } else {
            Self::Among(scan.names().clone())
        }
    }

    fn may_have(&self, column: &str) -> bool {
        match self {
            Self::Exactly(names) => names.iter().any(|name| may_be_same(name, column)),
            Self::Among(names) => has(names, column),
            Self::Any => true,
        }
    }
}

impl Change {
    pub fn anything() -> Self {
        Self {
            inserted: Some(Columns::Any),
            assigned: Some(Columns::Any),
            deletes: true,
            asks_for_defaults: true,
        }
    }

    /// `None` if the text only reads it there.
    pub(super) fn of(reading: &Reading, mention: &Mention) -> Option<Self> {
        let Reading { scan, words, .. } = reading;
        let tokens = &scan.tokens;
        let Mention {
            role, tokens: name, ..
        } = mention;
        let is_behind_target =
            words.may_change_subquery && is_in_table_expression(scan, name.start);
        let assigned = || match *role {
            // A subquery may give its columns other names.
            Role::Source if is_behind_target => Columns::within(scan),
            _ => Columns::Among(words.assigned.clone()),
        };
        let is_target = |name: &str| has(&words.targets, name);
        let is_reached = || {
            is_target(&exposed_name(tokens, mention))
                || is_target(mention.name())
                || is_behind_target
        };
        let mut change = Self {
            asks_for_defaults: words.has_default,
            ..Self::default()
        };
        match (role, verb_of(tokens, name.start)) {
            (Role::Target, Some(verb)) if !tokens.is(verb, "MERGE") => {
                if tokens.is(verb, "INSERT") || tokens.follows(name.start, "INTO") {
                    change.inserted = Some(listed_after(tokens, name.end));
                } else if tokens.is(verb, "UPDATE") {
                    change.assigned = Some(assigned());
                } else {
                    change.deletes = true;
                }
            }
            (Role::Target | Role::Source, _) if *role == Role::Target || is_reached() => {
                if words.inserts_indirectly {
                    change.inserted = Some(match words.merges_by_position {
                        true => Columns::Any,
                        false => Columns::within(scan),
                    });
                }
                change.assigned = words.updates.then(assigned);
                change.deletes = words.deletes;
            }
            _ => return None,
        }
        let does_any = change.inserted.is_some() || change.assigned.is_some() || change.deletes;
        does_any.then_some(change)
    }

    /// The change that this one makes to a table behind the view with this text.
    pub fn through(&self, view: &Scan) -> Self {
        Self {
            inserted: self.inserted.as_ref().map(|_| Columns::within(view)),
            assigned: self.assigned.as_ref().map(|_| Columns::within(view)),
            deletes: self.deletes,
            asks_for_defaults: true,
        }
    }

    /// Whether it may insert, update and delete.
    pub fn verbs(&self) -> [bool; 3] {
        [
            self.inserted.is_some(),
            self.assigned.is_some(),
            self.deletes,
        ]
    }

    pub fn may_insert(&self, column: &str) -> bool {
        self.inserted.as_ref().is_some_and(|it| it.may_have(column))
    }

    pub fn may_assign(&self, column: &str) -> bool {
        self.assigned.as_ref().is_some_and(|it| it.may_have(column))
    }

    pub fn may_use_default_of(&self, column: &str) -> bool {
        let is_left_out = match &self.inserted {
            Some(Columns::Exactly(names)) => !names.iter().any(|name| same_name(name, column)),
            other => other.is_some(),
        };
        is_left_out
            || (self.asks_for_defaults && (self.may_insert(column) || self.may_assign(column)))
    }
}

/// Whether a derived table or a CTE's body holds the token. No other subquery can be written to.
fn is_in_table_expression(scan: &Scan, start: usize) -> bool {
    let tokens = &scan.tokens;
    let mut index = start;
    while tokens.depth(index) > 0 {
        let depth = tokens.depth(index);
        let Some(opening) = (0..index).rfind(|&at| tokens.depth(at) < depth) else {
            return true;
        };
        if scan.derived_tables.contains(&opening) || tokens.follows(opening, "AS") {
            return true;
        }
        index = opening;
    }
    false
}

/// The verb of the statement whose target starts at `start`. For `OUTPUT … INTO` it is that of the
/// statement with the clause.
pub fn verb_of(tokens: &Tokens, start: usize) -> Option<usize> {
    let depth = tokens.depth(start);
    (0..start).rev().find(|&index| {
        tokens.depth(index) <= depth && tokens.is(index, "SELECT INSERT UPDATE DELETE MERGE")
    })
}

/// The `(` of the list of names after an insert's table, which ends at `index`.
pub fn list_after(tokens: &Tokens, mut index: usize) -> Option<usize> {
    if tokens.reads(index, &["WITH", "("]) {
        index = tokens.after_group(index + 1);
    }
    (tokens.is(index, "(") && tokens.is_name(index + 1)).then_some(index)
}

/// The columns that an insert lists after its table.
fn listed_after(tokens: &Tokens, table_end: usize) -> Columns {
    if tokens.reads(table_end, &["DEFAULT", "VALUES"]) {
        return Columns::Exactly(Vec::new());
    }
    let Some(index) = list_after(tokens, table_end) else {
        return Columns::Any;
    };
    let end = tokens.after_group(index);
    // A second list would show that the first held hints.
    if tokens.is(end, "(") {
        return Columns::Any;
    }
    let last_parts = (index..end).filter(|&at| tokens.is_name(at) && !tokens.is(at + 1, "."));
    Columns::Exactly(last_parts.map(|at| tokens.name(at)).collect())
}
