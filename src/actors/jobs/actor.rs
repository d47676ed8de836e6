//! The actor that owns this process's list of jobs.

use std::sync::{Arc, Mutex};

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::record::{JobRecord, KEPT_FOR};
use crate::identity::Caller;
use crate::sync::locked;

/// For each caller.
pub const MOST_RUNNING: usize = 16;
const MOST_ENDED: usize = 100;

#[derive(Clone)]
pub struct Job {
    pub id: String,
    pub owner: Caller,
    pub started: Instant,
    pub record: watch::Receiver<JobRecord>,
    pub cancel: CancellationToken,
}

/// Each is safe to handle twice.
pub enum Message {
    /// The answer is false if the owner has too many running.
    Add(Job, oneshot::Sender<bool>),
    /// Oldest first.
    List(Caller, oneshot::Sender<Vec<Job>>),
}

/// The list outlives a restart of the actor, as the jobs themselves do.
#[derive(Clone, Default)]
pub struct JobsActor(Arc<Mutex<Vec<Job>>>);

impl Job {
    pub fn record(&self) -> JobRecord {
        let mut record = self.record.borrow().clone();
        if record.is_running() {
            record.seconds = self.started.elapsed().as_secs();
        }
        record
    }

    fn is_running(&self) -> bool {
        self.record.borrow().is_running()
    }

    pub fn has_expired(&self) -> bool {
        let seconds_run = self.record().seconds;
        self.started.elapsed().as_secs() > seconds_run + KEPT_FOR.as_secs()
    }
}

impl Actor for JobsActor {
    type Msg = Message;
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Message>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn handle(
        &self,
        _: ActorRef<Message>,
        message: Message,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        let mut jobs = locked(&self.0);
        // One whose call was dropped before its task began has no sender left.
        jobs.retain(|job| {
            let is_abandoned = job.is_running() && job.record.has_changed().is_err();
            !job.has_expired() && !is_abandoned
        });
        match message {
            Message::Add(job, reply) => _ = reply.send(add(&mut jobs, job)),
            Message::List(caller, reply) => {
                let own = jobs.iter().filter(|job| job.owner == caller);
                let _ = reply.send(own.cloned().collect());
            }
        }
        Ok(())
    }
}

fn add(jobs: &mut Vec<Job>, new: Job) -> bool {
    jobs.retain(|job| job.id != new.id);
    let own = || {
        jobs.iter()
            .enumerate()
            .filter(|(_, job)| job.owner == new.owner)
    };
    if own().filter(|(_, job)| job.is_running()).count() >= MOST_RUNNING {
        return false;
    }
    let ended: Vec<usize> = own()
        .filter(|(_, job)| !job.is_running())
        .map(|(at, _)| at)
        .collect();
    if ended.len() >= MOST_ENDED {
        jobs.remove(ended[0]);
    }
    jobs.push(new);
    true
}
