//! Several catalog queries in one request, and so in one wait on the network.
//!
//! `together` runs its loads until each one waits, and then sends the list of what they asked for. Each
//! query gets its own outcome. Any other query has a request to itself.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::query_list::{Answer, Listed};
use super::{Database, DatabaseError};
use crate::actors::{CopyKey, Subject};
use crate::driver::{
    Collector, Failure, Limits, MAX_PARAMS, ReadRequest, Recovery, Section, ServerError,
};
use crate::error::Result;
use crate::identity::Digest;
use crate::quirks::babelfish;

impl Database {
    pub(super) async fn share_requests<T>(&self, mut loads: BoxFuture<'_, Result<T>>) -> Result<T> {
        // A load that had to wait for this would miss the first list.
        self.server().await?;
        let mut requests = FuturesUnordered::new();
        poll_fn(|context| {
            loop {
                let (outcome, list) = self.list.collect(|| loads.poll_unpin(context));
                if outcome.is_ready() {
                    return outcome;
                }
                if !list.is_empty() {
                    requests.push(self.send_list(list));
                }
                if requests.poll_next_unpin(context) != Poll::Ready(Some(())) {
                    return Poll::Pending;
                }
            }
        })
        .await
    }

    /// Puts a query on the open list, if there is one.
    pub(super) async fn read_listed(&self, section: Section) -> Answer {
        let section = Arc::new(section);
        while !self.time_left().is_zero() {
            let (reply, answer) = oneshot::channel();
            self.list.add(Listed {
                section: section.clone(),
                started: self.started,
                deadline: self.deadline(),
                reply,
            });
            if let Ok(answer) = answer.await {
                return answer;
            }
        }
        Answer::Outcome(Err(self.timed_out().into()))
    }

    async fn send_list(&self, mut list: Vec<Listed>) {
        if list.len() > 1 {
            list = self.without_lacking(list).await;
        }
        list.truncate(count_that_fits(&list));
        if list.len() < 2 {
            return list.into_iter().for_each(Listed::send_alone);
        }
        let most_urgent = list.iter().min_by_key(|listed| listed.deadline);
        let most_urgent = most_urgent.expect("the list is not empty");
        let database = self.between(most_urgent.started, most_urgent.deadline);

        let sections: Vec<&Section> = list.iter().map(|listed| &*listed.section).collect();
        let request = ReadRequest::sections(&sections, Limits::WHOLE);
        let mut collector = Collector::new(Limits::WHOLE);
        let reading = database.read(&request, &mut collector).await;
        let output = collector.finish(reading.clone().unwrap_or_default());
        // Alone, a query is read again with casts, or gets the error that says it is too large.
        let is_whole = output.remarks.worth_casting.is_none() && output.is_whole();
        if !is_whole {
            return list.into_iter().for_each(Listed::send_alone);
        }

        let mut unanswered = list.into_iter();
        for (outcome, listed) in Section::outcomes(output.sets)
            .into_iter()
            .zip(&mut unanswered)
        {
            match outcome.map_err(Failure::Statement) {
                Err(failure) if failure.recovery() != Recovery::None => listed.send_alone(),
                outcome => listed.answer(outcome.map_err(Into::into)),
            }
        }
        match reading {
            // An error that no CATCH takes ends the request, at the query that was running.
            Err(DatabaseError::Failed(Failure::Statement(error))) => {
                if let Some(running) = unanswered.next() {
                    self.note_if_lacking(&running, &error);
                    running.answer(Err(Failure::Statement(error).into()));
                }
            }
            Ok(_) => unanswered.for_each(Listed::send_alone),
            Err(DatabaseError::Failed(failure)) if is_about_reply(&failure) => {
                unanswered.for_each(Listed::send_alone);
            }
            Err(error) => {
                let ran_out = database.time_left().is_zero();
                for listed in unanswered {
                    let has_more_time = ran_out && listed.deadline > Instant::now();
                    if !has_more_time {
                        listed.answer(Err(error.clone()));
                    }
                }
            }
        }
    }

    /// Answers the queries that this server has failed for lack of a system view, since each would end
    /// the request again.
    async fn without_lacking(&self, list: Vec<Listed>) -> Vec<Listed> {
        let keys: Vec<CopyKey> = list.iter().map(|listed| self.lacking_key(listed)).collect();
        let errors = self.connection.cache.peek::<ServerError>(&keys).await;
        let mut others = Vec::new();
        for (listed, error) in list.into_iter().zip(errors) {
            match error {
                Some(error) => listed.answer(Err(Failure::Statement((*error).clone()).into())),
                None => others.push(listed),
            }
        }
        others
    }

    fn note_if_lacking(&self, listed: &Listed, error: &ServerError) {
        if babelfish::lacked_system_object(&error.message).is_some() {
            let cache = &self.connection.cache;
            cache.keep(
                self.lacking_key(listed),
                Arc::new(error.clone()),
                error.message.len(),
            );
        }
    }

    fn lacking_key(&self, listed: &Listed) -> CopyKey {
        let query = Digest::of_bytes(listed.section.sql().as_bytes());
        self.copy_key(Subject::Lacking(query))
    }
}

/// How many queries from the start of the list one request has parameters for. It is at least one.
fn count_that_fits(list: &[Listed]) -> usize {
    let mut params = 0;
    for (position, listed) in list.iter().enumerate() {
        params += listed.section.param_count();
        if params > MAX_PARAMS {
            return position.max(1);
        }
    }
    list.len()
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
