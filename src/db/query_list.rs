//! The catalog queries that are to go in one request.

use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::error::DatabaseError;
use crate::driver::{ResultSet, Section};
use crate::sync::locked;

/// It is open only while `Database::together` runs its loads.
#[derive(Default)]
pub(super) struct QueryList(Mutex<Option<Vec<Listed>>>);

/// Dropping it unanswered puts its query on the next list.
pub(super) struct Listed {
    pub section: Arc<Section>,
    /// The query's own time, which may be less than its call's.
    pub started: Instant,
    pub deadline: Instant,
    pub reply: oneshot::Sender<Answer>,
}

pub(super) enum Answer {
    Outcome(Result<Vec<ResultSet>, DatabaseError>),
    SendAlone,
}

impl QueryList {
    /// Runs `step` with the list open, and gives what it added. If the list was open already, that stays
    /// on it.
    pub fn collect<T>(&self, step: impl FnOnce() -> T) -> (T, Vec<Listed>) {
        if locked(&self.0).is_some() {
            return (step(), Vec::new());
        }
        *locked(&self.0) = Some(Vec::new());
        let outcome = step();
        (outcome, locked(&self.0).take().unwrap_or_default())
    }

    pub fn add(&self, listed: Listed) {
        match &mut *locked(&self.0) {
            Some(list) => list.push(listed),
            None => listed.send_alone(),
        }
    }
}

impl Listed {
    pub fn answer(self, outcome: Result<Vec<ResultSet>, DatabaseError>) {
        let _ = self.reply.send(Answer::Outcome(outcome));
    }

    pub fn send_alone(self) {
        let _ = self.reply.send(Answer::SendAlone);
    }
}
