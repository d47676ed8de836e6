//! What a preview or a commit did.

use serde::{Deserialize, Serialize};

use super::capture::Depth;
use super::reports::Counts;
use crate::call::Reply;
use crate::db::Database;

/// What a run of a write changed. A commit must match that of its preview.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub rows: Option<u64>,
    pub(super) counts: Option<Counts>,
    /// How much of those rows the commit should capture.
    pub(super) depth: Option<Depth>,
    /// Stands for the keys of the rows that were updated or deleted.
    pub(super) key_sum: Option<String>,
}

/// What a preview or a commit has to show.
pub struct Outcome<T> {
    pub tally: Tally,
    pub notices: Vec<String>,
    pub details: T,
}

#[derive(Serialize)]
struct Body<T> {
    rows_affected: Option<u64>,
    preview_token: Option<String>,
    #[serde(flatten)]
    details: T,
}

impl Tally {
    pub(super) fn of(counts: Counts) -> Self {
        Self {
            rows: Some(counts.total()),
            counts: Some(counts),
            ..Self::default()
        }
    }

    /// The same, for a script whose statements must change just these rows.
    pub(super) fn expecting(&self, counts: &Counts) -> Self {
        Self {
            counts: Some(counts.clone()),
            ..self.clone()
        }
    }
}

impl<T: Serialize> Outcome<T> {
    /// An outcome with no row count and no notice.
    pub fn of(details: T) -> Self {
        Self {
            tally: Tally::default(),
            notices: Vec::new(),
            details,
        }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Outcome<U> {
        Outcome {
            tally: self.tally,
            notices: self.notices,
            details: change(self.details),
        }
    }

    pub(super) fn into_reply(self, database: &Database, preview_token: Option<String>) -> Reply {
        let body = Body {
            rows_affected: self.tally.rows,
            preview_token,
            details: self.details,
        };
        Reply::about(database, body).notices(self.notices)
    }
}
