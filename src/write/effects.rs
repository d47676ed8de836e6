//! What a write sets off beyond its own rows, which the row cap does not count.

use std::collections::VecDeque;

use serde::Serialize;

use super::row_change::RowChange;
use super::target::Target;
use crate::catalog::Reactions;
use crate::catalog::{ForeignKey, Gaps, Grant, Kind, Source};
use crate::db::sources::{self, unfiltered};
use crate::error::Result;
use crate::privacy::{HIDDEN_NAME, Hidden};
use crate::tsql::{Action, ObjectName};

/// Each table that is followed costs a round trip.
const MAX_FOLLOWED: usize = 25;

#[derive(Default, Serialize)]
pub struct Effects {
    /// What each statement does, and to which table.
    #[serde(skip)]
    changes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    triggers: Vec<Trigger>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    cascades: Vec<Cascade>,
    /// The rows that would refer to deleted ones, by links that the server does not keep whole.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub orphans: Vec<Orphans>,
    #[serde(flatten)]
    pub gaps: Gaps,
}

#[derive(Serialize)]
pub struct Orphans {
    pub table: String,
    pub via: String,
    pub row_count: usize,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub or_more: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub learned: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inferred: bool,
}

#[derive(PartialEq, Serialize)]
struct Trigger {
    name: String,
    table: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    instead_of: bool,
}

#[derive(PartialEq, Serialize)]
struct Cascade {
    table: String,
    effect: String,
    on: String,
    foreign_key: String,
}

/// A table that the write reaches, and what happens to its rows.
struct Reached {
    id: i32,
    name: ObjectName,
    event: Action,
    /// It is `None` until they have been loaded.
    reactions: Option<Reactions>,
}

/// Follows cascades from table to table.
pub async fn of(target: &Target<'_>, changes: &[RowChange<'_>]) -> Result<Effects> {
    let mut effects = Effects::default();
    let mut queue = VecDeque::new();
    for change in changes {
        let RowChange { dml, table, .. } = *change;
        let name = change.table_name();
        add_once(&mut effects.changes, format!("{:?} on {name}", dml.action));
        if table.is_none_or(|table| table.object.kind != Kind::Table) {
            let reason = format!(
                "{name} is not a plain table, so those of the tables behind it were not checked."
            );
            effects.gaps.add("triggers and cascades", reason, None);
        }
        let Some(table) = table else {
            continue;
        };
        if table.rights.may_miss_keys() && change.may_cascade() {
            let reason = "Tables that this login cannot see were not checked.";
            effects.gaps.add(
                "cascades",
                reason,
                Some(Grant::Definitions.statement(&target.server)),
            );
        }
        for &event in &dml.events {
            if !queue
                .iter()
                .any(|it: &Reached| it.id == table.object.id && it.event == event)
            {
                queue.push_back(Reached {
                    id: table.object.id,
                    name: name.clone(),
                    event,
                    reactions: Some(table.reactions.clone()),
                });
            }
        }
    }
    // A cascade into a hidden table must still be told, though without its name.
    effects.follow(&unfiltered(target.database), queue).await?;
    effects.hide(&*sources::hidden(target.database).await?);
    Ok(effects)
}

/// As the catalog names a trigger's events.
fn name_of(event: Action) -> &'static str {
    match event {
        Action::Insert => "insert",
        Action::Delete => "delete",
        Action::Update | Action::Merge => "update",
    }
}

fn add_once<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

impl Effects {
    pub fn notice(&self) -> Option<String> {
        let has_any = !self.triggers.is_empty() || !self.cascades.is_empty();
        has_any.then(|| "Rows that triggers and cascades change are not counted.".to_owned())
    }

    /// What the person who is asked is told.
    pub fn in_words(&self) -> String {
        let mut text: String = self
            .changes
            .iter()
            .map(|change| format!(" {change}."))
            .collect();
        let triggers: Vec<&str> = self
            .triggers
            .iter()
            .map(|trigger| trigger.name.as_str())
            .collect();
        if !triggers.is_empty() {
            text += &format!(" It fires {}.", triggers.join(", "));
        }
        let tables: Vec<&str> = self
            .cascades
            .iter()
            .map(|cascade| cascade.table.as_str())
            .collect();
        if !tables.is_empty() {
            text += &format!(" It can cascade to {}.", tables.join(", "));
        }
        for gap in &self.gaps.0 {
            text += &format!(" It may have other {}: {}", gap.section, gap.reason);
        }
        text
    }

    fn hide(&mut self, hidden: &Hidden) {
        let of_triggers = self
            .triggers
            .iter_mut()
            .flat_map(|it| [&mut it.name, &mut it.table]);
        let of_cascades = self
            .cascades
            .iter_mut()
            .flat_map(|it| [&mut it.table, &mut it.on, &mut it.foreign_key]);
        for text in of_triggers
            .chain(of_cascades)
            .filter(|text| hidden.is_named_in(text))
        {
            *text = HIDDEN_NAME.to_owned();
        }
    }

    async fn follow(&mut self, source: &impl Source, mut queue: VecDeque<Reached>) -> Result<()> {
        let most = queue.len() + MAX_FOLLOWED;
        let mut followed = Vec::new();
        while let Some(mut table) = queue.pop_front() {
            if followed.contains(&(table.id, table.event)) {
                continue;
            }
            if followed.len() == most {
                let reason = format!(
                    "They reach more than {MAX_FOLLOWED} tables, and were not followed further."
                );
                self.gaps.add("cascades", reason, None);
                break;
            }
            followed.push((table.id, table.event));

            let reactions = match table.reactions.take() {
                Some(reactions) => reactions,
                None => Reactions::load(source, table.id, &mut self.gaps).await?,
            };
            for trigger in reactions.triggers {
                let is_fired = trigger.events.iter().any(|it| it == name_of(table.event));
                if is_fired || trigger.events.is_empty() {
                    add_once(
                        &mut self.triggers,
                        Trigger {
                            name: trigger.name,
                            table: table.name.to_string(),
                            instead_of: trigger.is_instead_of,
                        },
                    );
                }
            }
            for key in &reactions.incoming_keys {
                if let Some(reached) = self.note_cascade(&table, key) {
                    queue.push_back(reached);
                }
            }
        }
        Ok(())
    }

    /// Notes what `key` does when this happens to the table's rows, and gives the table that it reaches.
    fn note_cascade(&mut self, table: &Reached, key: &ForeignKey) -> Option<Reached> {
        let (effect, cause) = match table.event {
            Action::Insert => return None,
            Action::Delete => (
                key.on_delete.as_ref()?,
                format!("a delete from {}", table.name),
            ),
            Action::Update | Action::Merge => {
                let columns = key.to.columns.join(", ");
                (
                    key.on_update.as_ref()?,
                    format!("a change to {}({columns})", table.name),
                )
            }
        };
        add_once(
            &mut self.cascades,
            Cascade {
                table: key.from.table.to_string(),
                effect: effect.clone(),
                on: cause,
                foreign_key: key.name.clone(),
            },
        );
        let deletes = table.event == Action::Delete && effect == "cascade";
        Some(Reached {
            id: key.from.object_id,
            name: key.from.table.clone(),
            event: if deletes {
                Action::Delete
            } else {
                Action::Update
            },
            reactions: None,
        })
    }
}
