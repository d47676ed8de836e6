//! The sink that writes rows to a file. Text is encoded as each row arrives, while the row is still
//! in the processor's cache. A short queue to the file's thread keeps the memory small.

use std::mem::take;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::csv::{BYTE_ORDER_MARK, Csv};
use super::encoder::Encoder;
use super::json_lines::JsonLines;
use super::options::{Destination, Format, Options};
use super::table::Table;
use super::writer::{Attempt, Finished, Job};
use super::xlsx::TextColumn;
use crate::driver::{Column, Sink, Value};
use crate::files::error::{FileError, Result};

const BATCH_BYTES: usize = 256 << 10;
const QUEUED_BATCHES: usize = 16;
const REPORT_EVERY: Duration = Duration::from_secs(1);
const SAMPLE_ROWS: usize = 3;
const SAMPLE_CHARACTERS: usize = 200;

#[derive(Default)]
pub struct Exported {
    /// Of the first result set.
    pub columns: Vec<Column>,
    pub first_rows: Vec<Vec<Value>>,
    pub result_sets: usize,
    pub rows: u64,
    pub bytes: u64,
    pub escaped_cells: u64,
    /// Those that hold U+FFFD, which may stand for half a character.
    pub doubtful_texts: u64,
    pub text_columns: Vec<TextColumn>,
}

/// Dropping it stops the thread, which then removes what it wrote.
pub struct Export<R> {
    options: Options,
    jobs: mpsc::Sender<Job>,
    thread: JoinHandle<Result<Finished>>,
    so_far: SoFar,
    report: R,
    last_report: Instant,
}

/// All that a restart forgets.
#[derive(Default)]
struct SoFar {
    exported: Exported,
    columns: Vec<Column>,
    /// `None` for a workbook.
    encoder: Option<Box<dyn Encoder>>,
    /// What has not been sent to the thread yet: text, or a workbook's rows with their size.
    text: Vec<u8>,
    rows: Vec<Vec<Value>>,
    row_bytes: usize,
    failure: Option<FileError>,
    /// A second read with casts may still replace the value, so this waits for the end.
    inexact: Option<FileError>,
}

impl<R: Fn(u64) + Send> Export<R> {
    /// `report` hears the number of rows so far, every second.
    pub async fn start(options: Options, report: R) -> Result<Self> {
        let (jobs, queue) = mpsc::channel(QUEUED_BATCHES);
        let (ready, is_ready) = oneshot::channel();
        let own_options = options.clone();
        let thread = tokio::task::spawn_blocking(move || {
            let attempt = Attempt::new(&own_options)?;
            let _ = ready.send(());
            attempt.run(&own_options, queue)
        });
        // A file that cannot be made is known before the query runs.
        if is_ready.await.is_err() {
            return Err(outcome_of(thread)
                .await
                .err()
                .unwrap_or(FileError::NoResult));
        }
        Ok(Self {
            so_far: SoFar::new(&options),
            options,
            jobs,
            thread,
            report,
            last_report: Instant::now(),
        })
    }

    /// Gives the file its name.
    pub async fn finish(mut self) -> Result<Exported> {
        let so_far = &mut self.so_far;
        let is_empty = so_far.exported.result_sets == 0;
        let failure = so_far.failure.take().or(so_far.inexact.take());
        if let Some(error) = failure.or(is_empty.then_some(FileError::NoResult)) {
            self.abandon().await;
            return Err(error);
        }
        if let Some(encoder) = &mut so_far.encoder {
            so_far.exported.escaped_cells = encoder.finish(&mut so_far.text);
        }
        self.send_batch().await;
        self.send(Job::Finish).await;
        let Finished {
            bytes,
            text_columns,
        } = outcome_of(self.thread).await?;
        Ok(Exported {
            bytes,
            text_columns,
            ..self.so_far.exported
        })
    }

    /// Returns once what was written has been removed.
    pub async fn abandon(self) {
        drop(self.jobs);
        let _ = self.thread.await;
    }

    /// If the thread has failed, `finish` says why.
    async fn send(&mut self, job: Job) {
        let _ = self.jobs.send(job).await;
    }

    async fn send_batch(&mut self) {
        let so_far = &mut self.so_far;
        so_far.row_bytes = 0;
        let job = match so_far.encoder {
            Some(_) => {
                let next = Vec::with_capacity(BATCH_BYTES + BATCH_BYTES / 8);
                Job::Text(std::mem::replace(&mut so_far.text, next))
            }
            None => Job::Rows(take(&mut so_far.rows)),
        };
        self.send(job).await;
        if self.last_report.elapsed() >= REPORT_EVERY {
            self.last_report = Instant::now();
            (self.report)(self.so_far.exported.rows);
        }
        // A fast server always has more, and other calls would wait for megabytes of it.
        tokio::task::yield_now().await;
    }
}

impl<R: Fn(u64) + Send> Sink for Export<R> {
    async fn restart(&mut self) {
        self.so_far = SoFar::new(&self.options);
        self.send(Job::Restart).await;
    }

    async fn start_set(&mut self, columns: Vec<Column>) {
        let so_far = &mut self.so_far;
        so_far.exported.result_sets += 1;
        if so_far.exported.result_sets == 1 {
            so_far.exported.columns = columns.clone();
        }
        so_far.columns = columns.clone();
        if let Some(encoder) = &mut so_far.encoder
            && let Err(error) = encoder.start_set(&columns, &mut so_far.text)
        {
            so_far.failure = Some(error);
        }
        if so_far.encoder.is_none() {
            self.send_batch().await;
            self.send(Job::Sheet(columns)).await;
        } else if so_far.text.len() >= BATCH_BYTES {
            self.send_batch().await;
        }
    }

    async fn add_row(&mut self, mut row: Vec<Value>) {
        let so_far = &mut self.so_far;
        so_far.note(&mut row);
        match &mut so_far.encoder {
            Some(encoder) => encoder.add_row(&row, &mut so_far.text),
            None => {
                so_far.row_bytes += row.iter().map(Value::memory_bytes).sum::<usize>();
                so_far.rows.push(row);
            }
        }
        if so_far.text.len() + so_far.row_bytes >= BATCH_BYTES {
            self.send_batch().await;
        }
    }

    fn wants_more(&self) -> bool {
        self.so_far.failure.is_none() && !self.jobs.is_closed()
    }
}

async fn outcome_of(thread: JoinHandle<Result<Finished>>) -> Result<Finished> {
    thread
        .await
        .unwrap_or_else(|panic| Err(std::io::Error::other(panic).into()))
}

impl SoFar {
    fn new(options: &Options) -> Self {
        let encoder: Option<Box<dyn Encoder>> = match options.format {
            Format::Table => Some(Box::new(Table::default())),
            Format::Csv => Some(Box::new(Csv::new(options.is_raw))),
            Format::Jsonl => Some(Box::new(JsonLines::default())),
            Format::Xlsx => None,
        };
        let is_for_excel = options.format == Format::Csv
            && matches!(options.destination, Destination::File { .. });
        Self {
            encoder,
            text: if is_for_excel {
                BYTE_ORDER_MARK.into()
            } else {
                Vec::new()
            },
            ..Self::default()
        }
    }

    /// Counts the row, takes the marks off its values, and keeps it if it is among the first.
    fn note(&mut self, row: &mut [Value]) {
        let exported = &mut self.exported;
        exported.rows += 1;
        for (value, column) in row.iter_mut().zip(&self.columns) {
            match value {
                Value::Inexact(inner) if matches!(**inner, Value::Text(_)) => {
                    exported.doubtful_texts += 1;
                    *value = std::mem::replace(inner, Value::Null);
                }
                Value::Inexact(_) | Value::Cut(_) => {
                    self.inexact.get_or_insert_with(|| FileError::Inexact {
                        column: column.name.clone(),
                        row: exported.rows,
                    });
                }
                _ => {}
            }
        }
        if exported.result_sets == 1 && exported.first_rows.len() < SAMPLE_ROWS {
            let shortened = row
                .iter()
                .map(|value| value.clone().shortened(SAMPLE_CHARACTERS));
            exported.first_rows.push(shortened.collect());
        }
    }
}
