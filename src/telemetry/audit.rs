//! One JSON line for each step of a write, and for the reads that are audited. `docs/SECURITY.md` gives the format, which later
//! versions must keep readable.
//!
//! One thread writes the lines, in the order in which they were given.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::metrics::METRICS;
use super::{file, log};
use crate::config::Settings;
use crate::error::{Code, Error, Result};
use crate::identity::Caller;
use crate::sync::locked;

const FORMAT_VERSION: u32 = 1;
const RECORD_WAIT: Duration = Duration::from_secs(5);
const FLUSH_WAIT: Duration = Duration::from_secs(1);
/// Room for the longest line, which holds a whole request.
const QUEUE_BYTES: usize = 64 << 20;
/// What a job takes in the queue beside its line.
const JOB_BYTES: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    Preview,
    Intent,
    Commit,
    Refusal,
    Declined,
    Failure,
    Unknown,
    Read,
    Lookup,
}

/// What all the lines of one call share.
#[derive(Debug, Clone, Serialize)]
pub struct Subject {
    pub id: String,
    pub user: Caller,
    pub connection: Option<String>,
    pub database: Option<String>,
    pub tool: String,
    pub statement: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameters: Option<Map<String, Value>>,
}

#[derive(Serialize)]
struct Line<'a> {
    v: u32,
    time: String,
    event: Event,
    #[serde(flatten)]
    subject: &'a Subject,
    rows: Option<u64>,
    result: &'a str,
}

#[derive(Clone)]
pub struct Audit {
    /// Without one, the lines go to the log.
    file: Option<PathBuf>,
    pub keeps_parameters: bool,
    /// The way to the thread, once it has been needed. The thread ends when this is dropped.
    writer: Arc<Mutex<Option<mpsc::Sender<Queued>>>>,
    free_bytes: Arc<Semaphore>,
}

type Done = oneshot::Sender<io::Result<()>>;
type Queued = (Job, OwnedSemaphorePermit);

enum Job {
    Record(String, Done),
    Report(String),
    Check(Done),
    Flush(Done),
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it did not take the line within {} s", .0.as_secs())]
    TimedOut(Duration),
    #[error("too many lines are waiting for it")]
    QueueFull,
    #[error("its writer has stopped")]
    Stopped,
}

impl Audit {
    pub fn new(settings: &Settings) -> Self {
        Self {
            file: settings.audit_log.clone(),
            keeps_parameters: settings.audits_parameters,
            writer: Arc::default(),
            free_bytes: Arc::new(Semaphore::new(QUEUE_BYTES)),
        }
    }

    /// For what is about to run, which must not run if this fails. It succeeds only once the line
    /// is written, and on disk if it went to a file.
    pub async fn record(
        &self,
        subject: &Subject,
        event: Event,
        rows: Option<u64>,
        result: &str,
    ) -> Result<()> {
        let line = encode(subject, event, rows, result);
        let written = self.run(|done| Job::Record(line, done), RECORD_WAIT).await;
        written.map_err(|failure| self.explain(failure))
    }

    /// For what has already happened. It never waits, so a call that is being dropped can report.
    pub fn report(&self, subject: &Subject, event: Event, rows: Option<u64>, result: &str) {
        let line = encode(subject, event, rows, result);
        if let Err(failure) = self.enqueue(Job::Report(line)) {
            count_dropped(failure);
        }
    }

    /// Fails if the file cannot be opened, or if earlier lines are stuck.
    pub async fn check(&self) -> Result<()> {
        let checked = self.run(Job::Check, RECORD_WAIT).await;
        checked.map_err(|failure| self.explain(failure))
    }

    /// Waits until the lines reported so far are written, for a second at most.
    pub async fn flush(&self) {
        if self.free_bytes.available_permits() < QUEUE_BYTES {
            let _ = self.run(Job::Flush, FLUSH_WAIT).await;
        }
    }

    async fn run(&self, job: impl FnOnce(Done) -> Job, wait: Duration) -> Result<(), Failure> {
        let (done, outcome) = oneshot::channel();
        self.enqueue(job(done))?;
        match tokio::time::timeout(wait, outcome).await {
            Ok(Ok(written)) => Ok(written?),
            Ok(Err(_)) => Err(Failure::Stopped),
            Err(_) => Err(Failure::TimedOut(wait)),
        }
    }

    fn enqueue(&self, job: Job) -> Result<(), Failure> {
        let bytes = u32::try_from(job.bytes()).unwrap_or(u32::MAX);
        let room = self.free_bytes.clone().try_acquire_many_owned(bytes);
        let room = room.map_err(|_| Failure::QueueFull)?;

        let mut writer = locked(&self.writer);
        let jobs = match writer.take() {
            Some(jobs) => jobs,
            None => start_writer(self.file.clone())?,
        };
        // If the thread has died, the next job starts another.
        jobs.send((job, room)).map_err(|_| Failure::Stopped)?;
        *writer = Some(jobs);
        Ok(())
    }

    fn explain(&self, failure: Failure) -> Error {
        let remedy = match self.file {
            Some(_) => "MSSQL_AUDIT_LOG must name a file that this process can append to.",
            None => {
                "Audit lines go to the log, which is full or is not being read. \
                 Set MSSQL_AUDIT_LOG to a file that this process can append to."
            }
        };
        Error::new(
            Code::Unavailable,
            format!("The audit log cannot be written: {failure}."),
            format!("Nothing was written or returned. {remedy}"),
        )
    }
}

fn start_writer(path: Option<PathBuf>) -> io::Result<mpsc::Sender<Queued>> {
    let (jobs, queue) = mpsc::channel::<Queued>();
    let thread = std::thread::Builder::new().name("audit".to_owned());
    thread.spawn(move || {
        for (job, _room) in queue {
            job.run(path.as_deref());
        }
    })?;
    Ok(jobs)
}

impl Job {
    fn bytes(&self) -> usize {
        match self {
            Job::Record(line, _) | Job::Report(line) => JOB_BYTES + line.len(),
            Job::Check(_) | Job::Flush(_) => JOB_BYTES,
        }
    }

    fn run(self, path: Option<&Path>) {
        match self {
            // The caller has given up, so what the line announces will not run.
            Job::Record(_, done) if done.is_closed() => {}
            Job::Record(line, done) => {
                let _ = done.send(write(path, &line));
            }
            Job::Report(line) => {
                let mut written = write(path, &line);
                if written.is_err() && path.is_some() {
                    written = log::write_audit_entry(&line);
                }
                if let Err(error) = written {
                    count_dropped(error.into());
                }
            }
            Job::Check(done) => {
                let opened = path.map(file::open).transpose();
                let _ = done.send(opened.map(drop));
            }
            Job::Flush(done) => {
                let _ = done.send(Ok(()));
            }
        }
    }
}

fn write(path: Option<&Path>, line: &str) -> io::Result<()> {
    match path {
        Some(path) => file::sync(&file::append(path, format!("{line}\n").as_bytes())?),
        None => log::write_audit_entry(line),
    }
}

fn count_dropped(failure: Failure) {
    METRICS.dropped_audit_lines.add(1);
    tracing::error!(cause = %failure, "dropped an audit line");
}

fn encode(subject: &Subject, event: Event, rows: Option<u64>, result: &str) -> String {
    crate::json::encode(&Line {
        v: FORMAT_VERSION,
        time: format!("{:.3}", jiff::Timestamp::now()),
        event,
        subject,
        rows,
        result,
    })
}
