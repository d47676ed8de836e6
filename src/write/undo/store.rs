//! Keeps the record of each commit for a day, and finds it again.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::record::{self, Record, Table};
use crate::actors::{Handle, HandleKey, HandleKind};
use crate::call::Call;
use crate::error::{Code, Error, Result};
use crate::json;
use crate::sync::off_thread_if_large;
use crate::write::capture::Capture;
use crate::write::packed_changes::PackedChanges;
use crate::write::target::Target;

/// Of the rows that one commit captures.
pub const MAX_BYTES: u64 = 32 << 20;
pub const TOO_LARGE: &str = "its rows take more than 32 MB";
const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
const SUMMARY: &str = "summary";
const ROWS: &str = "rows";

/// What a reply says about undo. A write of no rows says nothing.
#[derive(Default, Serialize)]
pub struct Undoable {
    #[serde(skip_serializing_if = "Option::is_none")]
    undo_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    undoable: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    why_not_undoable: Option<String>,
}

/// What may be told of a record. It holds no value of any row.
#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub undo_id: String,
    pub time: String,
    pub connection: String,
    pub database: String,
    pub tables: Vec<String>,
    pub rows_affected: u64,
}

impl Undoable {
    pub fn foreseen(rows: u64, obstacle: Option<String>) -> Self {
        match obstacle {
            _ if rows == 0 => Self::default(),
            Some(obstacle) => Self::not(obstacle),
            None => Self {
                undoable: Some(true),
                ..Self::default()
            },
        }
    }

    pub fn not(obstacle: impl std::fmt::Display) -> Self {
        Self {
            undo_id: None,
            undoable: Some(false),
            why_not_undoable: Some(format!("It cannot be undone, since {obstacle}.")),
        }
    }
}

/// Why no record of this call could be used, if none could.
fn would_be_lost(call: &Call) -> Option<String> {
    let is_lost = call.client.ends_with_call && !call.cache().keeps_undo_outside();
    is_lost.then(|| "this process ends with the call, and MSSQL_STATE_URL is not set".to_owned())
}

/// Why a record of about this size would not be kept, if that is known beforehand.
pub async fn would_not_be_kept(call: &Call, bytes: u64) -> Option<String> {
    if let Some(obstacle) = would_be_lost(call) {
        return Some(obstacle);
    }
    let room = call
        .cache()
        .require_room(HandleKind::Undo, bytes as usize)
        .await;
    room.err()
        .map(|error| format!("its record could not be kept: {error}"))
}

/// Stores what a commit captured, if that is all of its `rows`.
pub async fn keep(
    target: &Target<'_>,
    captured: Vec<(&Capture<'_>, PackedChanges)>,
    rows: u64,
) -> Undoable {
    if let Some(obstacle) = would_be_lost(target.call) {
        return Undoable::not(obstacle);
    }
    let captured_rows: usize = captured.iter().map(|(_, changes)| changes.count()).sum();
    if captured_rows as u64 != rows {
        return Undoable::not("the server did not give all of its rows");
    }
    if captured.iter().any(|(_, changes)| !changes.is_exact) {
        return Undoable::not("one of its values cannot be read exactly");
    }
    let with_table = |(capture, changes)| (Table::of(capture), changes);
    let changed: Vec<_> = captured.into_iter().map(with_table).collect();
    let names = changed
        .iter()
        .map(|(table, _)| table.name.clone())
        .collect();
    let encoded = off_thread_if_large(100 * rows as usize, move || record::encode(changed)).await;
    let key = HandleKey::new(&target.call.client.caller, HandleKind::Undo);
    let summary = Summary {
        undo_id: key.id.clone(),
        time: format!("{:.3}", jiff::Timestamp::now()),
        connection: target.database.connection_name().to_owned(),
        database: target
            .database
            .name()
            .map_or_else(|| target.server.database.clone(), |name| name.to_string()),
        tables: names,
        rows_affected: rows,
    };
    let handle = Handle {
        parts: HashMap::from([
            (SUMMARY.to_owned(), json::encode(&summary)),
            (ROWS.to_owned(), encoded),
        ]),
        lifetime: LIFETIME,
    };
    match target.call.cache().put(&key, handle).await {
        Ok(()) => Undoable {
            undo_id: Some(key.id),
            ..Undoable::default()
        },
        Err(error) => Undoable::not(format!("its record could not be kept: {error}")),
    }
}

/// The caller's own records, latest first.
pub async fn recent(call: &Call) -> Result<Vec<Summary>> {
    let stored = call
        .cache()
        .list(&call.client.caller, HandleKind::Undo, SUMMARY)
        .await?;
    let mut summaries: Vec<Summary> = stored
        .iter()
        .filter_map(|text| serde_json::from_str(text).ok())
        .collect();
    summaries.sort_by(|left, right| right.time.cmp(&left.time));
    Ok(summaries)
}

pub async fn summary(call: &Call, id: &str) -> Result<Summary> {
    let stored = call.cache().get(&key_of(call, id), SUMMARY).await?;
    stored
        .and_then(|text| serde_json::from_str(&text).ok())
        .ok_or_else(unknown)
}

pub async fn load(call: &Call, id: &str) -> Result<Record> {
    let text = call
        .cache()
        .get(&key_of(call, id), ROWS)
        .await?
        .ok_or_else(unknown)?;
    off_thread_if_large(text.len(), move || Record::decode(&text))
        .await
        .ok_or_else(unknown)
}

pub async fn forget(call: &Call, id: &str) {
    // A record that stays is harmless, since its rows no longer match.
    let _ = call.cache().take(&key_of(call, id), SUMMARY).await;
}

fn key_of(call: &Call, id: &str) -> HandleKey {
    HandleKey::of(&call.client.caller, HandleKind::Undo, id.trim())
}

fn unknown() -> Error {
    Error::new(
        Code::NotFound,
        "That `undo_id` is unknown or was already used. A record lasts for a day, until a restart, or until newer ones need its room.",
        "Call without `undo_id` to list what can be undone.",
    )
}
