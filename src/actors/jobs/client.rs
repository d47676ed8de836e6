//! A call's way to start, find, await and cancel jobs, on this replica or on another.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use super::actor::{Job, JobsActor, MOST_RUNNING, Message};
use super::record::{Ending, JobRecord};
use super::replicas::{PULSE_EVERY, Shared};
use crate::actors::address::Address;
use crate::actors::cache::{Cache, StoreError};
use crate::actors::supervisor::{Supervised, Tree};
use crate::actors::tasks::Tasks;
use crate::identity::Caller;

/// How often a call that waits for another replica's job looks at it.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// How long a process that is stopping goes on trying to tell the others how a job ended.
const LAST_WORD: Duration = Duration::from_secs(1);

pub struct Jobs {
    actor: Address<Message>,
    cache: Cache,
    tasks: Tasks,
    _supervised: Supervised,
}

#[derive(Debug, thiserror::Error)]
#[error("You have {MOST_RUNNING} jobs running, which is the most.")]
pub struct TooManyJobs;

impl Jobs {
    pub(in crate::actors) fn start(tree: &Tree, cache: Cache, tasks: Tasks) -> Self {
        let (actor, supervised) = tree.supervise("jobs".to_owned(), JobsActor::default());
        Self {
            actor,
            cache,
            tasks,
            _supervised: supervised,
        }
    }

    /// Lets a write be refused before it uses up its token. `run` looks again.
    pub async fn require_room(&self, owner: &Caller) -> Result<(), TooManyJobs> {
        let own = self.own(owner).await;
        match own.iter().filter(|job| job.record().is_running()).count() {
            ..MOST_RUNNING => Ok(()),
            _ => Err(TooManyJobs),
        }
    }

    /// Runs `work` as a job. Whoever else holds `record` may report progress in it.
    pub async fn run(
        &self,
        owner: &Caller,
        record: Arc<watch::Sender<JobRecord>>,
        work: BoxFuture<'static, Ending>,
    ) -> Result<(), TooManyJobs> {
        let job = Job {
            id: record.borrow().job.clone(),
            owner: owner.clone(),
            started: Instant::now(),
            record: record.subscribe(),
            cancel: CancellationToken::new(),
        };
        if !self
            .actor
            .ask(|reply| Message::Add(job.clone(), reply))
            .await
        {
            return Err(TooManyJobs);
        }
        if let Some(shared) = shared(&self.cache, owner) {
            // A store that is down costs only the other replicas' view.
            let _ = shared.publish(&job.record()).await;
        }
        let (cache, stopping) = (self.cache.clone(), self.tasks.stopping.clone());
        self.tasks.spawn(async move {
            let shared = shared(&cache, &job.owner);
            let ending = tokio::select! {
                biased;
                () = job.cancel.cancelled() => Ending::cancelled("It was cancelled."),
                () = stopping.cancelled() => Ending::cancelled("The server was stopped."),
                () = pulse_until_cancelled(shared.as_ref(), &job) => Ending::cancelled("It was cancelled."),
                ending = work => ending,
            };
            tokio::select! {
                biased;
                () = end(&cache, &job, &record, ending) => {}
                () = async { stopping.cancelled().await; sleep(LAST_WORD).await } => {}
            }
        });
        Ok(())
    }

    /// The latest first.
    pub async fn list(&self, owner: &Caller) -> Result<Vec<JobRecord>, StoreError> {
        let mut records: Vec<JobRecord> = self
            .own(owner)
            .await
            .iter()
            .rev()
            .map(Job::record)
            .collect();
        if let Some(shared) = shared(&self.cache, owner) {
            let mut others = shared.list().await?;
            others.retain(|other| records.iter().all(|own| own.job != other.job));
            records.append(&mut others);
        }
        records.sort_by_key(|record| std::cmp::Reverse(record.started));
        Ok(records)
    }

    /// How the job stands once it has ended, or at `until`.
    pub async fn wait(
        &self,
        owner: &Caller,
        id: &str,
        until: Instant,
    ) -> Result<Option<JobRecord>, StoreError> {
        if let Some(mut job) = self.find(owner, id).await {
            let _ = timeout_at(until, job.record.wait_for(|record| !record.is_running())).await;
            return Ok(Some(job.record()));
        }
        let Some(shared) = shared(&self.cache, owner) else {
            return Ok(None);
        };
        loop {
            let record = shared.find(id).await?;
            if Instant::now() >= until || !record.as_ref().is_some_and(JobRecord::is_running) {
                return Ok(record);
            }
            sleep_until(until.min(Instant::now() + LOOK_EVERY)).await;
        }
    }

    /// Does nothing to a job that has ended, or that is not the caller's.
    pub async fn cancel(&self, owner: &Caller, id: &str) -> Result<(), StoreError> {
        if let Some(job) = self.find(owner, id).await {
            job.cancel.cancel();
        } else if let Some(shared) = shared(&self.cache, owner)
            && shared.find(id).await?.is_some()
        {
            shared.ask_to_cancel(id).await?;
        }
        Ok(())
    }

    async fn own(&self, owner: &Caller) -> Vec<Job> {
        self.actor
            .ask(|reply| Message::List(owner.clone(), reply))
            .await
    }

    async fn find(&self, owner: &Caller, id: &str) -> Option<Job> {
        self.own(owner).await.into_iter().find(|job| job.id == id)
    }
}

/// Shows the job as ended once its reply is stored. A store that is down is tried again for as long as the job is kept.
async fn end(cache: &Cache, job: &Job, record: &watch::Sender<JobRecord>, ending: Ending) {
    let store = async || match &ending.reply {
        Some(reply) => cache.put(&reply.key, reply.handle.clone()).await,
        None => Ok(()),
    };
    let is_outage = |stored: &Result<(), _>| matches!(stored, Err(StoreError::Unavailable { .. }));
    let mut stored = store().await;
    record.send_modify(|record| {
        record.seconds = job.started.elapsed().as_secs();
        record.state = ending.state;
        record.remark = ending.remark.clone();
        if let (Err(error), false) = (&stored, is_outage(&stored)) {
            record.remark += &format!(" Its reply could not be kept, since {error}.");
        }
    });
    let Some(shared) = shared(cache, &job.owner) else {
        return;
    };
    while !job.has_expired() {
        if !is_outage(&stored) && !is_outage(&shared.publish(&job.record()).await) {
            return;
        }
        sleep(PULSE_EVERY).await;
        if is_outage(&stored) {
            stored = store().await;
        }
    }
}

fn shared<'a>(cache: &'a Cache, owner: &'a Caller) -> Option<Shared<'a>> {
    cache.is_shared().then_some(Shared { cache, owner })
}

async fn pulse_until_cancelled(shared: Option<&Shared<'_>>, job: &Job) {
    let Some(shared) = shared else {
        return std::future::pending().await;
    };
    while !shared.is_asked_to_cancel(&job.id).await {
        sleep(PULSE_EVERY).await;
        shared.beat(&job.record()).await;
    }
}
