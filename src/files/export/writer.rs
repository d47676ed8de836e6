//! The thread that owns an export's file. When its queue is dropped, it removes what it wrote.

use std::io::Write;

use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinHandle;

use super::draft::Draft;
use super::options::{Format, Options};
use super::xlsx::{TextColumn, Xlsx};
use crate::driver::{Column, Value};
use crate::files::error::{FileError, Result};
use crate::memory::Charge;
use crate::sync::off_thread;

const QUEUED_JOBS: usize = 16;

/// Each file that is being written takes a thread, and one or two descriptors.
static TURNS: Semaphore = Semaphore::const_new(32);

pub struct FileThread {
    jobs: Sender<Job>,
    outcome: JoinHandle<Result<Finished>>,
}

pub enum Job {
    Text(Vec<u8>, Charge),
    /// A workbook takes too long to encode on the runtime's thread, so it gets the values.
    Sheet(Vec<Column>),
    Rows(Vec<Vec<Value>>, Charge),
    /// Says that the earlier jobs are done.
    Confirm(oneshot::Sender<()>),
    Finish,
}

pub struct Finished {
    pub bytes: u64,
    pub text_columns: Vec<TextColumn>,
}

/// Finds out whether the file can be made, and keeps nothing open.
pub async fn try_file(options: Options) -> Result<()> {
    let turn = TURNS.acquire().await;
    off_thread(move || {
        let _turn = turn;
        Draft::new(&options.destination, options.max_bytes).map(drop)
    })
    .await
}

impl FileThread {
    /// Waits for a turn.
    pub async fn start(options: Options) -> Self {
        let turn = TURNS.acquire().await;
        let (jobs, mut queue) = mpsc::channel(QUEUED_JOBS);
        let outcome = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            write_file(&options, &mut queue)
        });
        Self { jobs, outcome }
    }

    /// If the thread has failed, `finish` says why.
    pub async fn send(&self, job: Job) {
        let _ = self.jobs.send(job).await;
    }

    pub async fn wait_until_idle(&self) {
        let (confirm, confirmed) = oneshot::channel();
        self.send(Job::Confirm(confirm)).await;
        let _ = confirmed.await;
    }

    pub fn has_failed(&self) -> bool {
        self.jobs.is_closed()
    }

    /// Gives the file its name.
    pub async fn finish(self) -> Result<Finished> {
        self.send(Job::Finish).await;
        let outcome = self.outcome.await;
        outcome.unwrap_or_else(|panic| Err(std::io::Error::other(panic).into()))
    }

    /// Returns once what was written has been removed.
    pub async fn abandon(self) {
        drop(self.jobs);
        let _ = self.outcome.await;
    }
}

fn write_file(options: &Options, queue: &mut Receiver<Job>) -> Result<Finished> {
    let draft = Draft::new(&options.destination, options.max_bytes)?;
    let text_columns = fill(&draft, options, queue).map_err(|error| draft.explain(error))?;
    Ok(Finished {
        bytes: draft.publish(&options.destination)?,
        text_columns,
    })
}

fn fill(draft: &Draft, options: &Options, queue: &mut Receiver<Job>) -> Result<Vec<TextColumn>> {
    let mut out = draft.writer();
    let mut book = match options.format {
        Format::Xlsx => Some(Xlsx::new(options)?),
        _ => None,
    };
    loop {
        let job = queue.blocking_recv().ok_or(FileError::Abandoned)?;
        match (job, &mut book) {
            (Job::Text(text, _memory), None) => out.write_all(&text)?,
            (Job::Sheet(columns), Some(book)) => book.start_set(&columns)?,
            (Job::Rows(rows, _memory), Some(book)) => {
                for row in rows {
                    book.add_row(&row)?;
                }
            }
            (Job::Confirm(confirm), _) => _ = confirm.send(()),
            (Job::Finish, _) => break,
            _ => unreachable!("the format decides which jobs are sent"),
        }
    }
    match book {
        Some(book) => book.finish(out, || queue.is_closed()),
        None => Ok(Vec::new()),
    }
}
