//! Triggers, gathered from one row for each of their events.

use serde::Deserialize;

use super::query::{Query, query};
use super::request::Answers;
use super::row::impl_row;
use crate::error::Result;

/// The triggers on the objects in the scope.
pub const TRIGGERS: Query<TriggerRow> = query!(catalog, "triggers", in_scope);

#[derive(Deserialize)]
pub struct TriggerRow {
    id: i32,
    parent_id: i32,
    name: String,
    is_ms_shipped: Option<bool>,
    is_disabled: bool,
    is_instead_of_trigger: bool,
    event: Option<String>,
    is_first: Option<bool>,
    is_last: Option<bool>,
}

// A write must know of every trigger on a table that it can see.
impl_row!(TriggerRow, about parent_id);

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Trigger {
    pub id: i32,
    /// It is 0 for a trigger on the database.
    pub parent_id: i32,
    pub name: String,
    pub is_shipped: bool,
    pub is_disabled: bool,
    pub is_instead_of: bool,
    /// Whether it is set to fire first or last.
    pub is_ordered: bool,
    /// Any of `insert`, `update` and `delete`. It is empty where the server does not say.
    pub events: Vec<String>,
}

impl Trigger {
    /// The triggers in the answer to `TRIGGERS`.
    pub fn read(answers: &Answers) -> Result<Vec<Self>> {
        let rows = answers.rows(&TRIGGERS)?;
        Ok(rows.chunk_by(|a, b| a.id == b.id).map(Self::of).collect())
    }

    fn of(rows: &[TriggerRow]) -> Self {
        let first = &rows[0];
        let has_place = |row: &TriggerRow| row.is_first == Some(true) || row.is_last == Some(true);
        let events = rows.iter().filter_map(|row| row.event.as_deref());
        Self {
            id: first.id,
            parent_id: first.parent_id,
            name: first.name.clone(),
            is_shipped: first.is_ms_shipped == Some(true),
            is_disabled: first.is_disabled,
            is_instead_of: first.is_instead_of_trigger,
            is_ordered: rows.iter().any(has_place),
            events: events.map(str::to_lowercase).collect(),
        }
    }
}
