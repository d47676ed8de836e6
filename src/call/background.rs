//! A call that becomes a job, and the reply that it leaves for `mssql_job`.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::context::{Call, JobLink, Stage};
use super::reply::{Document, Reply};
use crate::actors::{
    Ending, Handle, HandleKey, HandleKind, JobRecord, JobReply, JobState, KEPT_FOR, Progress,
    Runtime, TooManyJobs,
};
use crate::config::Settings;
use crate::error::{Code, Error, OfJob, Result};
use crate::identity::{Caller, unguessable_id};
use crate::json;
use crate::memory::Memory;

/// A preview that takes longer becomes a job.
const PREVIEW_TIME: Duration = Duration::from_secs(5);
const HEAD: &str = "head";
const BODY: &str = "body";
const RUNNING: &str = "It is running. mssql_job with this `job` and `wait` gives its reply.";
const RIGHTS_CHANGED: &str = "The settings changed, and may no longer allow it.";

/// A call on its way to becoming a job.
pub(super) struct Background {
    runtime: Arc<Runtime>,
    owner: Caller,
    record: Arc<watch::Sender<JobRecord>>,
    stage: watch::Receiver<Stage>,
    /// What the tool was charged is held until its reply is stored.
    memory: Memory,
    /// The settings that it began under.
    settings: Arc<Settings>,
}

/// All of a stored reply but its body.
#[derive(Serialize, Deserialize)]
enum Head {
    Reply {
        committed: Option<bool>,
        notices: Vec<String>,
    },
    Error(Error),
}

impl Background {
    /// Has the call report its stage and its progress here.
    pub fn of(call: &mut Call, tool: &str, writes: bool) -> Self {
        let database = call.database.as_ref().ok();
        let record = Arc::new(watch::Sender::new(JobRecord {
            job: unguessable_id(),
            state: JobState::Running,
            seconds: 0,
            tool: tool.to_owned(),
            connection: database.map(|it| it.connection_name().to_owned()),
            database: database
                .and_then(|it| it.name())
                .map(|name| name.to_string()),
            is_commit: false,
            is_sent: false,
            started: jiff::Timestamp::now().as_millisecond(),
            remark: String::new(),
        }));
        let (latest, of_client) = (record.clone(), call.client.progress.clone());
        call.report_progress_to(Progress::new(move |message| {
            of_client.report(message.clone());
            latest.send_modify(|record| {
                if record.is_running() {
                    record.remark = message;
                }
            });
        }));
        let (sender, stage) = watch::channel(if writes {
            Stage::Preparing
        } else {
            Stage::Reading
        });
        call.job = Some(JobLink {
            stage: sender,
            record: record.clone(),
        });
        Self {
            runtime: call.runtime.clone(),
            owner: call.client.caller.clone(),
            record,
            stage,
            memory: call.memory().clone(),
            settings: call.snapshot.settings.clone(),
        }
    }

    /// Gives the work's own outcome if that comes first, as a refusal, a question or a preview does.
    pub async fn run(mut self, mut work: BoxFuture<'static, Result<Reply>>) -> Result<Reply> {
        self.runtime.jobs.require_room(&self.owner).await?;
        let stage = tokio::select! {
            biased;
            outcome = &mut work => return outcome,
            stage = until_ready(&mut self.stage) => stage,
        };
        let Self {
            runtime,
            owner,
            record,
            memory,
            ..
        } = self;
        record.send_modify(|record| record.is_commit = stage == Stage::Committing);
        let started = record.borrow().clone();
        let key = reply_key(&owner, &started.job);
        let (own_runtime, own_record) = (runtime.clone(), record.subscribe());
        let job = async move {
            // This lets a write go on that has waited to become a job.
            drop(self.stage);
            let is_stopped = async {
                until_rights_change(&own_runtime, &key.caller, &self.settings).await;
                !own_record.borrow().is_sent
            };
            let outcome = tokio::select! {
                biased;
                true = is_stopped => return Ending::cancelled(RIGHTS_CHANGED),
                outcome = work => outcome,
            };
            ending_of(outcome, key, memory)
        };
        runtime.jobs.run(&owner, record, job.boxed()).await?;
        Ok(Reply::new(Listed::of(&started)).notice(RUNNING))
    }
}

async fn until_ready(stage: &mut watch::Receiver<Stage>) -> Stage {
    let Ok(reached) = stage
        .wait_for(|&it| it != Stage::Preparing)
        .await
        .map(|it| *it)
    else {
        // The call is ending.
        return std::future::pending().await;
    };
    if reached == Stage::Previewing {
        tokio::time::sleep(PREVIEW_TIME).await;
    }
    reached
}

async fn until_rights_change(runtime: &Runtime, caller: &Caller, at_start: &Settings) {
    let mut reloads = pin!(runtime.router.reloads());
    loop {
        let snapshot = runtime.router.snapshot().seen_by(caller);
        let has_rights = snapshot.entitle(caller).rights.include(&caller.rights);
        let lost_folder =
            at_start.files_folder.is_some() && snapshot.settings.files_folder.is_none();
        if !has_rights || lost_folder || snapshot.settings.job_timeout.is_none() {
            return;
        }
        if reloads.next().await.is_none() {
            return std::future::pending().await;
        }
    }
}

fn reply_key(owner: &Caller, job: &str) -> HandleKey {
    HandleKey::of(owner, HandleKind::JobReply, job)
}

fn ending_of(outcome: Result<Reply>, key: HandleKey, memory: Memory) -> Ending {
    let (state, remark, head, body) = match outcome {
        Ok(Reply::Document(Document {
            committed,
            notices,
            body,
            ..
        })) => (
            JobState::Done,
            String::new(),
            Head::Reply { committed, notices },
            body,
        ),
        Ok(_) => unreachable!("a job has nothing left to ask, and makes no page itself"),
        // Should the error be lost, its code still tells whether a write may have been applied.
        Err(error) => (
            JobState::Failed,
            format!("It failed with {}.", error.code.name()),
            Head::Error(error),
            String::new(),
        ),
    };
    let parts = HashMap::from([
        (HEAD.to_owned(), json::encode(&head)),
        (BODY.to_owned(), body),
    ]);
    let handle = Handle {
        parts,
        lifetime: KEPT_FOR,
    };
    Ending {
        state,
        remark,
        reply: Some(JobReply {
            key,
            handle,
            memory,
        }),
    }
}

/// A job as its replies show it.
#[derive(Serialize)]
pub struct Listed<'a> {
    #[serde(flatten)]
    of_job: OfJob,
    tool: &'a str,
    connection: Option<&'a str>,
    database: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    progress: Option<&'a str>,
}

impl<'a> Listed<'a> {
    pub fn of(record: &'a JobRecord) -> Self {
        Self {
            of_job: OfJob {
                job: record.job.clone(),
                state: record.state.into(),
                seconds: record.seconds,
            },
            tool: &record.tool,
            connection: record.connection.as_deref(),
            database: record.database.as_deref(),
            progress: Some(record.remark.as_str())
                .filter(|it| record.is_running() && !it.is_empty()),
        }
    }
}

/// How the job stands, and then its own reply or error if it has one.
pub async fn reply_of(call: &Call, record: &JobRecord) -> Result<Reply> {
    let listed = Listed::of(record);
    let remark = record.remark.trim();
    match record.state {
        JobState::Running => return Ok(Reply::new(listed).notice(RUNNING)),
        _ if record.is_in_doubt() => {
            let message = format!(
                "{remark} Its write may have been sent, so whether it was applied is unknown."
            );
            let hint = "The server rolls a write back unless it had just committed, but a backup or a restore may \
                leave a part. Do not repeat it yet: read the rows, or look for the object or the database.";
            return Err(of_job(
                Error::new(Code::OutcomeUnknown, message, hint),
                listed,
            ));
        }
        JobState::Cancelled | JobState::Lost => return Ok(Reply::new(listed).notice(remark)),
        JobState::Done | JobState::Failed => {}
    }
    let key = reply_key(&call.client.caller, &record.job);
    let parts = tokio::try_join!(call.cache().get(&key, HEAD), call.cache().get(&key, BODY));
    let why_missing = match &parts {
        Ok(_) => {
            "Its reply is not in the store: the settings changed, or newer replies took its room."
                .to_owned()
        }
        Err(error) => format!("Its reply cannot be read now, since {error}. Ask again later."),
    };
    let (head, body) = parts.unwrap_or_default();
    let head = head.and_then(|head| serde_json::from_str(&head).ok());
    match head.zip(body) {
        Some((Head::Error(error), _)) => Err(of_job(error, listed)),
        Some((Head::Reply { committed, notices }, body)) => {
            Ok(Reply::of_job(&listed.of_job, committed, &body).notices(notices))
        }
        None => {
            let notice = format!("{remark} {why_missing}");
            let reply = Reply::new(listed).notice(notice.trim());
            let has_committed = record.is_commit && record.state == JobState::Done;
            Ok(if has_committed {
                reply.committed(true)
            } else {
                reply
            })
        }
    }
}

fn of_job(error: Error, listed: Listed) -> Error {
    Error {
        job: Some(Box::new(listed.of_job)),
        ..error
    }
}

impl From<TooManyJobs> for Error {
    fn from(too_many: TooManyJobs) -> Self {
        let hint = "Nothing was run. Wait for one to end, or cancel one with mssql_job.";
        Error::new(Code::Busy, too_many.to_string(), hint)
    }
}
