//! Catalog queries that one call awaits at the same time share a request, and so one wait on the network.
//!
//! Each query joins the call's queue and lets the others have their turn. The first to wake sends them
//! all, and hands each its own outcome.

use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;
use tokio::task::yield_now;

use super::{Database, DatabaseError};
use crate::actors::{CopyKey, Subject};
use crate::driver::{
    Collector, Failure, Limits, MAX_PARAMS, ReadRequest, Recovery, ResultSet, Section, ServerError,
};
use crate::identity::Digest;
use crate::quirks::babelfish;
use crate::sync::locked;

/// Its result sets, or `None` if it must be sent on its own.
type Outcome = Option<Result<Vec<ResultSet>, DatabaseError>>;

pub(super) type Queue = Mutex<Vec<Waiting>>;

/// Dropping it has its query join the queue again.
pub(super) struct Waiting {
    section: Arc<Section>,
    /// With that query's own deadline.
    database: Database,
    reply: oneshot::Sender<Outcome>,
}

impl Database {
    /// `None` if no other query came to share a request, or if sharing did not work.
    pub async fn read_shared(&self, section: Section, limits: Limits) -> Outcome {
        // Other queries of the call may be waiting for this, and would miss the request.
        if let Err(error) = self.server().await {
            return Some(Err(error));
        }
        let section = Arc::new(section);
        loop {
            if self.time_left().is_zero() {
                return Some(Err(self.timed_out().into()));
            }
            let (reply, outcome) = oneshot::channel();
            locked(&self.queue).push(Waiting {
                section: section.clone(),
                // The queue must not keep itself alive.
                database: self.apart(),
                reply,
            });
            // Twice, since the others may be polled before or after this one.
            yield_now().await;
            yield_now().await;
            let mut all = std::mem::take(&mut *locked(&self.queue));
            all.retain(|waiting| !waiting.reply.is_closed());
            if all.len() > 1 {
                all = self.without_lacking(all).await;
            }
            Box::pin(send(all, limits)).await;
            if let Ok(outcome) = outcome.await {
                return outcome;
            }
        }
    }

    /// Answers the queries that this server has failed for lack of a system view, since each would end
    /// the request again.
    async fn without_lacking(&self, all: Vec<Waiting>) -> Vec<Waiting> {
        let keys: Vec<CopyKey> = all.iter().map(Waiting::key).collect();
        let errors = self.connection.cache.peek::<ServerError>(&keys).await;
        let mut others = Vec::new();
        for (waiting, error) in all.into_iter().zip(errors) {
            match error {
                Some(error) => waiting.fail(Failure::Statement((*error).clone())),
                None => others.push(waiting),
            }
        }
        others
    }
}

/// Those that it leaves unanswered try again.
async fn send(mut all: Vec<Waiting>, limits: Limits) {
    let mut params = 0;
    let fitting = all.iter().take_while(|waiting| {
        params += waiting.section.param_count();
        params <= MAX_PARAMS
    });
    let count = fitting.count().max(1);
    all.truncate(count);
    let most_urgent = all.iter().min_by_key(|it| it.database.deadline());
    let Some(database) = most_urgent
        .filter(|_| count > 1)
        .map(|it| it.database.clone())
    else {
        return all.into_iter().for_each(Waiting::send_alone);
    };

    let sections: Vec<&Section> = all.iter().map(|waiting| &*waiting.section).collect();
    let mut collector = Collector::new(limits);
    let reading = database
        .read(&ReadRequest::sections(&sections, limits), &mut collector)
        .await;
    let output = collector.finish(reading.clone().unwrap_or_default());
    // Alone, a query is read again with casts, or gets the error that says it is too large.
    let is_whole = output.remarks.worth_casting.is_none()
        && !output.remarks.stopped_early
        && output.sets.iter().all(|set| !set.truncated);
    if !is_whole {
        return all.into_iter().for_each(Waiting::send_alone);
    }

    let mut unanswered = all.into_iter();
    for (outcome, waiting) in Section::outcomes(output.sets)
        .into_iter()
        .zip(&mut unanswered)
    {
        match outcome.map_err(Failure::Statement) {
            Ok(sets) => waiting.answer(Ok(sets)),
            Err(failure) if failure.recovery() == Recovery::None => waiting.fail(failure),
            Err(_) => waiting.send_alone(),
        }
    }
    match reading {
        // An error that no CATCH takes ends the request, at the query that was running.
        Err(DatabaseError::Failed(Failure::Statement(error))) => {
            if let Some(running) = unanswered.next() {
                running.note_if_lacking(&error);
                running.fail(Failure::Statement(error));
            }
        }
        Ok(_) => unanswered.for_each(Waiting::send_alone),
        Err(DatabaseError::Failed(failure)) if is_about_reply(&failure) => {
            unanswered.for_each(Waiting::send_alone);
        }
        Err(error) => {
            let ran_out = database.time_left().is_zero();
            for waiting in unanswered {
                let has_more_time = ran_out && !waiting.database.time_left().is_zero();
                if !has_more_time {
                    waiting.answer(Err(error.clone()));
                }
            }
        }
    }
}

/// Whether one query's text or rows may be the cause.
fn is_about_reply(failure: &Failure) -> bool {
    matches!(
        failure,
        Failure::MixedDateOrders
            | Failure::Undecodable { .. }
            | Failure::OutOfRange { .. }
            | Failure::RowTooLarge { .. }
    )
}

impl Waiting {
    fn answer(self, outcome: Result<Vec<ResultSet>, DatabaseError>) {
        let _ = self.reply.send(Some(outcome));
    }

    fn fail(self, failure: Failure) {
        self.answer(Err(failure.into()));
    }

    fn send_alone(self) {
        let _ = self.reply.send(None);
    }

    fn key(&self) -> CopyKey {
        let query = Digest::of_bytes(self.section.sql().as_bytes());
        self.database.copy_key(Subject::Lacking(query))
    }

    fn note_if_lacking(&self, error: &ServerError) {
        if babelfish::lacks_system_object(&error.message) {
            let cache = &self.database.connection.cache;
            cache.keep(self.key(), Arc::new(error.clone()), error.message.len());
        }
    }
}
