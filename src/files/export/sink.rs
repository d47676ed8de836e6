//! The sink that writes rows to a file. Text is encoded as each row arrives, while the row is still
//! in the processor's cache. A short queue to the file's thread keeps the memory small.

use std::mem::take;
use std::time::{Duration, Instant};

use super::csv::{BYTE_ORDER_MARK, Csv};
use super::encoder::Encoder;
use super::json_lines::JsonLines;
use super::options::{Destination, Format, Options};
use super::table::Table;
use super::writer::{self, FileThread, Finished, Job};
use super::xlsx::TextColumn;
use crate::driver::{Column, Sink, Value};
use crate::files::error::{FileError, Result};
use crate::memory::{Charge, Memory, Shortage};

const BATCH_BYTES: usize = 256 << 10;
/// Only a batch with a very long row is larger.
const USUAL_BATCH_BYTES: usize = 2 * BATCH_BYTES;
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
    pub empty_texts: u64,
    /// Those with nothing but NULLs and spaces.
    pub blank_rows: u64,
}

/// Dropping it stops the thread, which then removes what it wrote.
pub struct Export<R> {
    options: Options,
    memory: Memory,
    /// It starts with the first result set, so an export that waits for a socket holds nothing.
    thread: Option<FileThread>,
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
    pub async fn start(options: Options, memory: &Memory, report: R) -> Result<Self> {
        options.check_sheets()?;
        // A file that cannot be made is known before the query runs.
        writer::try_file(options.clone()).await?;
        Ok(Self {
            so_far: SoFar::new(&options),
            options,
            memory: memory.clone(),
            thread: None,
            report,
            last_report: Instant::now(),
        })
    }

    /// Gives the file its name.
    pub async fn finish(mut self) -> Result<Exported> {
        let so_far = &mut self.so_far;
        if let Some(encoder) = &mut so_far.encoder {
            so_far.exported.escaped_cells = encoder.finish(&mut so_far.text);
        }
        self.send_batch().await;
        let thread = self.thread.ok_or(FileError::NoResult)?;
        if let Some(error) = self.so_far.failure.or(self.so_far.inexact) {
            thread.abandon().await;
            return Err(error);
        }
        let Finished {
            bytes,
            text_columns,
        } = thread.finish().await?;
        Ok(Exported {
            bytes,
            text_columns,
            ..self.so_far.exported
        })
    }

    /// Returns once what was written has been removed.
    pub async fn abandon(&mut self) {
        if let Some(thread) = self.thread.take() {
            thread.abandon().await;
        }
    }

    async fn send_batch(&mut self) {
        let Some(thread) = &self.thread else { return };
        let so_far = &mut self.so_far;
        let bytes = so_far.text.len() + take(&mut so_far.row_bytes);
        let (text, rows) = (take(&mut so_far.text), take(&mut so_far.rows));
        match charge_for(bytes, &self.memory, thread).await {
            Ok(charge) if so_far.encoder.is_some() => {
                so_far
                    .text
                    .reserve(bytes.min(BATCH_BYTES) + BATCH_BYTES / 8);
                thread.send(Job::Text(text, charge)).await;
            }
            Ok(charge) => thread.send(Job::Rows(rows, charge)).await,
            Err(shortage) => so_far.failure = Some(shortage.into()),
        }
        if self.last_report.elapsed() >= REPORT_EVERY {
            self.last_report = Instant::now();
            (self.report)(so_far.exported.rows);
        }
        // A fast server always has more, and other calls would wait for megabytes of it.
        tokio::task::yield_now().await;
    }
}

/// An export holds a socket, and so may not wait for other calls' memory. While that is short, it
/// goes on with one batch at a time.
async fn charge_for(
    bytes: usize,
    memory: &Memory,
    thread: &FileThread,
) -> std::result::Result<Charge, Shortage> {
    let mut charge = memory.charge();
    if charge.try_grow(bytes).is_err() {
        thread.wait_until_idle().await;
        if bytes <= USUAL_BATCH_BYTES {
            charge.set(bytes);
        } else {
            charge.try_grow(bytes)?;
        }
    }
    Ok(charge)
}

impl<R: Fn(u64) + Send> Sink for Export<R> {
    async fn restart(&mut self) {
        self.abandon().await;
        self.so_far = SoFar::new(&self.options);
    }

    async fn start_set(&mut self, columns: Vec<Column>) {
        if self.thread.is_none() {
            self.thread = Some(FileThread::start(self.options.clone()).await);
        }
        let so_far = &mut self.so_far;
        so_far.exported.result_sets += 1;
        if so_far.exported.result_sets == 1 {
            so_far.exported.columns = columns.clone();
        }
        so_far.columns = columns.clone();
        if let Some(encoder) = &mut so_far.encoder {
            if let Err(error) = encoder.start_set(&columns, &mut so_far.text) {
                so_far.failure = Some(error);
            }
            if so_far.text.len() >= BATCH_BYTES {
                self.send_batch().await;
            }
        } else {
            self.send_batch().await;
            if let Some(thread) = &self.thread {
                thread.send(Job::Sheet(columns)).await;
            }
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
        self.so_far.failure.is_none() && !self.thread.as_ref().is_some_and(FileThread::has_failed)
    }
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
        let is_blank = |value: &Value| {
            *value == Value::Null || value.as_str().is_some_and(|text| text.trim().is_empty())
        };
        exported.blank_rows += u64::from(row.iter().all(is_blank));
        for (value, column) in row.iter_mut().zip(&self.columns) {
            match value {
                Value::Text(text) if text.is_empty() => exported.empty_texts += 1,
                Value::Inexact(inner) if matches!(**inner, Value::Text(_)) => {
                    exported.doubtful_texts += 1;
                    *value = std::mem::replace(inner, Value::Null);
                }
                Value::Inexact(_) | Value::Cut(_) if self.inexact.is_none() => {
                    self.inexact = Some(FileError::Inexact {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Budget;

    const LIMIT: usize = 2 << 20;

    async fn export(budget: &Budget, rows: usize, row_bytes: usize) -> Result<Exported> {
        let folder = tempfile::tempdir().unwrap();
        let options = Options {
            destination: Destination::File {
                path: folder.path().join("a.csv"),
                may_overwrite: false,
            },
            format: Format::Csv,
            is_raw: false,
            max_bytes: u64::MAX,
            sheets: Vec::new(),
        };
        let memory = budget.for_call(tokio::time::Instant::now(), 0);
        let mut export = Export::start(options, &memory, |_| {}).await?;
        export.start_set(vec![Column::named("a")]).await;
        for _ in 0..rows {
            export
                .add_row(vec![Value::Text("x".repeat(row_bytes))])
                .await;
        }
        export.finish().await
    }

    #[tokio::test]
    async fn a_full_budget_stops_only_an_export_of_very_long_rows() {
        let budget = Budget::new(LIMIT);
        let too_long = export(&budget, 1, LIMIT).await;
        assert!(matches!(
            too_long,
            Err(FileError::Memory(Shortage::TooLarge { .. }))
        ));
        // Two of these do not fit together.
        assert_eq!(export(&budget, 3, LIMIT / 2).await.unwrap().rows, 3);

        let mut others = budget.charge();
        others.set(LIMIT);
        assert_eq!(export(&budget, 1_000, 1_000).await.unwrap().rows, 1_000);
        let long = export(&budget, 1, LIMIT / 2).await;
        assert!(matches!(long, Err(FileError::Memory(Shortage::Busy))));
        assert_eq!(budget.used(), LIMIT);
    }
}
