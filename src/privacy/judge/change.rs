//! What a text may do to the rows of one table.

use std::collections::HashSet;

use super::state::Reading;
use super::uses::exposed_name;
use crate::privacy::words::has;
use crate::text::same_name;
use crate::tsql::{Action, Lead, Mention, Outline, Role, may_be_same};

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
    pub fn within(outline: &Outline) -> Self {
        if outline.reads_unnamed() {
            Self::Any
        } else {
            Self::Among(outline.names().clone())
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
        let Reading { outline, words, .. } = reading;
        let role = mention.role;
        let is_behind_target =
            words.may_change_subquery && outline.is_in_table_expression(mention.name.span);
        let assigned = || match role {
            // A subquery may give its columns other names.
            Role::Source if is_behind_target => Columns::within(outline),
            _ => Columns::Among(words.assigned.clone()),
        };
        let is_target = |name: &str| has(&words.targets, name);
        let is_reached = || {
            is_target(&exposed_name(outline, mention))
                || is_target(mention.name.last())
                || is_behind_target
        };
        let mut change = Self {
            asks_for_defaults: words.has_default,
            ..Self::default()
        };
        match mention.lead {
            Lead::Insert | Lead::SelectInto | Lead::OutputInto => {
                change.inserted = Some(
                    outline
                        .listed_columns(mention)
                        .map_or(Columns::Any, Columns::Exactly),
                );
            }
            Lead::Update => change.assigned = Some(assigned()),
            Lead::Delete => change.deletes = true,
            _ if role == Role::Target || (role == Role::Source && is_reached()) => {
                if words.inserts_indirectly {
                    change.inserted = Some(match words.merges_by_position {
                        true => Columns::Any,
                        false => Columns::within(outline),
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
    pub fn through(&self, view: &Outline) -> Self {
        Self {
            inserted: self.inserted.as_ref().map(|_| Columns::within(view)),
            assigned: self.assigned.as_ref().map(|_| Columns::within(view)),
            deletes: self.deletes,
            asks_for_defaults: true,
        }
    }

    /// The kinds of change that it may make.
    pub fn actions(&self) -> Vec<Action> {
        let all = [
            self.inserted.as_ref().map(|_| Action::Insert),
            self.assigned.as_ref().map(|_| Action::Update),
            self.deletes.then_some(Action::Delete),
        ];
        all.into_iter().flatten().collect()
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
