//! The thread that owns an export's file. When its queue is dropped, it removes what it wrote.

use std::io::Write;

use tokio::sync::mpsc::Receiver;

use super::draft::{Draft, Writer};
use super::options::{Format, Options};
use super::xlsx::{TextColumn, Xlsx};
use crate::driver::{Column, Value};
use crate::files::error::{FileError, Result};

pub enum Job {
    Restart,
    Text(Vec<u8>),
    /// A workbook takes too long to encode on the runtime's thread, so it gets the values.
    Sheet(Vec<Column>),
    Rows(Vec<Vec<Value>>),
    Finish,
}

pub struct Finished {
    pub bytes: u64,
    pub text_columns: Vec<TextColumn>,
}

/// One try at the file.
pub struct Attempt {
    // It must be dropped before the draft, since Windows cannot remove a file that is open.
    out: Out,
    draft: Draft,
}

enum Out {
    Text(Writer),
    Workbook(Box<Xlsx>),
}

impl Attempt {
    pub fn new(options: &Options) -> Result<Self> {
        let draft = Draft::new(&options.destination, options.max_bytes)?;
        let out = match options.format {
            Format::Xlsx => Out::Workbook(Box::new(Xlsx::new(options)?)),
            _ => Out::Text(draft.writer()?),
        };
        Ok(Self { out, draft })
    }

    pub fn run(mut self, options: &Options, mut queue: Receiver<Job>) -> Result<Finished> {
        while let Some(job) = queue.blocking_recv() {
            let outcome = match (job, &mut self.out) {
                (Job::Restart, _) => Self::new(options).map(|next| self = next),
                (Job::Finish, _) => return self.finish(options, &queue),
                (Job::Text(text), Out::Text(writer)) => {
                    writer.write_all(&text).map_err(FileError::from)
                }
                (Job::Sheet(columns), Out::Workbook(book)) => book.start_set(&columns),
                (Job::Rows(rows), Out::Workbook(book)) => {
                    rows.iter().try_for_each(|row| book.add_row(row))
                }
                _ => unreachable!("the format decides which jobs are sent"),
            };
            outcome.map_err(|error| self.draft.explain(error))?;
        }
        Err(FileError::NoResult)
    }

    fn finish(self, options: &Options, queue: &Receiver<Job>) -> Result<Finished> {
        let Self { out, draft } = self;
        let text_columns = match out {
            Out::Text(writer) => {
                drop(writer);
                Vec::new()
            }
            Out::Workbook(book) => book
                .finish(draft.writer()?, || queue.is_closed())
                .map_err(|error| draft.explain(error))?,
        };
        Ok(Finished {
            bytes: draft.publish(&options.destination)?,
            text_columns,
        })
    }
}
