//! Reads one reply off the socket into a sink, in bounded memory. It stops early where the rest is
//! not wanted.

use std::time::Duration;

use futures_util::{Stream, TryStreamExt};
use tiberius::error::Error as DriverError;
use tiberius::{ColumnData, QueryItem, ResultMetadata, Row};
use tokio::time::{Instant, timeout_at};

use super::column::Column;
use super::decode::Decoder;
use super::failure::{Failure, ServerError};
use super::meter::{Charging, Meter};
use super::numbers::Meaning;
use super::output::{Limits, Remarks, Sink};
use super::request::Request;
use super::tap::{self, Tapped};
use crate::halt::{self, Halt};

/// What a row may take on the wire beyond the result's own cap.
pub const SLACK_BYTES: usize = 1 << 20;
/// Past a cap, reading on is cheaper than a new login only for this long and this far.
const SKIP_TIME: Duration = Duration::from_millis(50);
const SKIP_BYTES: usize = 256 << 10;

/// A loop can send result sets without end.
const MAX_SHAPES: usize = 1_000;

/// A plan is parsed into a tree, and kept for its resource.
const COPIES_OF_PLAN: usize = 5;
const PLAN_COLUMN: &str = "Microsoft SQL Server 2005 XML Showplan";
/// `FOR XML` and `FOR JSON` send one text as many rows, under the first of these names.
const CHUNKED_COLUMNS: [(&str, &str); 2] = [
    ("XML_F52E2B61-18A1-11d1-B105-00805F49916B", "xml"),
    ("JSON_F52E2B61-18A1-11d1-B105-00805F49916B", "json"),
];

pub struct Reading {
    pub outcome: Result<Remarks, Failure>,
    /// Whether the server has nothing more to send.
    pub reached_end: bool,
}

/// Where the rows of the current result set go.
enum Destination {
    Sink,
    /// They are joined into one value for the sink.
    Chunks(String),
    Plans,
    /// Its row says why our own SQL is about to throw.
    Halt,
}

pub struct Reader<'a, S> {
    request: &'a Request,
    sink: &'a mut S,
    meter: &'a Meter,
    _charging: Charging<'a>,
    decoder: Decoder,
    remarks: Remarks,
    destination: Destination,
    halt: Option<Halt>,
    plan_bytes: usize,
    sets: usize,
    /// The columns of each result set so far, or of the latest alone once there are too many.
    shapes: Vec<Vec<Column>>,
}

impl<'a, S: Sink> Reader<'a, S> {
    pub fn new(request: &'a Request, sink: &'a mut S, meter: &'a Meter) -> Self {
        Self {
            _charging: meter.charge_to(sink.tab()),
            request,
            sink,
            meter,
            decoder: Decoder::new(request.limits.max_value_bytes.unwrap_or(usize::MAX)),
            remarks: Remarks::default(),
            destination: Destination::Sink,
            halt: None,
            plan_bytes: 0,
            sets: 0,
            shapes: Vec::new(),
        }
    }

    pub async fn read(
        mut self,
        mut items: impl Stream<Item = tiberius::Result<QueryItem>> + Unpin,
    ) -> Reading {
        let Limits { max_bytes, .. } = self.request.limits;
        let mut skip_until = None;
        loop {
            let next = if self.request.drains || !self.is_skipping() {
                skip_until = None;
                // Text takes two bytes a character on the wire.
                self.meter.allow_each_token(2 * max_bytes + SLACK_BYTES);
                items.try_next().await
            } else {
                if skip_until.is_none() {
                    self.meter.allow(SKIP_BYTES);
                }
                let time = self.meter.round_trip.stretch(SKIP_TIME, 1);
                let until = *skip_until.get_or_insert_with(|| Instant::now() + time);
                match timeout_at(until, items.try_next()).await {
                    Ok(next) if !self.meter.is_spent() => next,
                    _ => return self.stop_early().await,
                }
            };
            let taken = match next {
                Ok(Some(QueryItem::Metadata(metadata))) => self.start_set(&metadata).await,
                Ok(Some(QueryItem::Row(row))) => self.add_row(row).await,
                Ok(None) => return self.finish().await,
                Err(error) => return self.fail(error).await,
            };
            if let Err(failure) = taken {
                return Reading::unfinished(Err(failure));
            }
            self.note_kept();
        }
    }

    fn note_kept(&self) {
        let Some(tab) = self.sink.tab() else {
            return;
        };
        let of_chunks = match &self.destination {
            Destination::Chunks(text) => text.len(),
            Destination::Sink | Destination::Plans | Destination::Halt => 0,
        };
        tab.note_kept(self.sink.kept_bytes() + of_chunks + COPIES_OF_PLAN * self.plan_bytes);
    }

    fn is_skipping(&self) -> bool {
        let Limits {
            max_bytes,
            max_value_bytes,
            ..
        } = self.request.limits;
        match &self.destination {
            Destination::Sink => !self.sink.wants_more(),
            Destination::Chunks(text) => {
                text.len() > max_value_bytes.unwrap_or(max_bytes) || !self.sink.wants_more()
            }
            Destination::Plans | Destination::Halt => false,
        }
    }

    async fn start_set(&mut self, metadata: &ResultMetadata) -> Result<(), Failure> {
        self.end_set().await;
        if matches!(metadata.columns(), [only] if only.name() == halt::COLUMN) {
            self.destination = Destination::Halt;
            return Ok(());
        }
        let mut columns = match self.request.shapes.get(self.sets) {
            Some(on_first_read) => on_first_read.clone(),
            None => Column::all_of(metadata, &tap::take_metadata()).ok_or(Failure::Bug {
                what: "Reading the column types",
            })?,
        };
        self.sets += 1;
        if self.sets > MAX_SHAPES {
            self.shapes.clear();
        }
        self.shapes.push(columns.clone());

        let first = columns.first().map_or("", |column| &column.name);
        let chunked = CHUNKED_COLUMNS
            .iter()
            .find(|(name, _)| *name == first && columns.len() == 1);
        if self.request.drains && first == PLAN_COLUMN {
            self.destination = Destination::Plans;
        } else {
            if let Some((_, short_name)) = chunked {
                self.destination = Destination::Chunks(String::new());
                columns[0].name = (*short_name).to_owned();
            }
            self.sink.start_set(columns).await;
        }
        Ok(())
    }

    async fn add_row(&mut self, row: Row) -> Result<(), Failure> {
        if self.is_skipping() {
            return Ok(());
        }
        let columns = self.shapes.last().map_or(&[][..], Vec::as_slice);
        match &mut self.destination {
            Destination::Sink => {
                self.remarks.rows += 1;
                self.sink.add_row(self.decoder.row(columns, row)?).await;
            }
            Destination::Chunks(text) => text.push_str(first_text(&row)),
            Destination::Halt => self.halt = first_text(&row).parse().ok(),
            Destination::Plans => {
                let plan = first_text(&row);
                // A loop sends a plan each time round.
                self.plan_bytes += plan.len();
                if self.plan_bytes > self.request.limits.max_bytes {
                    return Err(Failure::TooManyPlans);
                }
                self.remarks.plans.push(plan.to_owned());
            }
        }
        Ok(())
    }

    async fn end_set(&mut self) {
        let ended = std::mem::replace(&mut self.destination, Destination::Sink);
        if let Destination::Chunks(text) = ended
            && !text.is_empty()
            && self.sink.wants_more()
        {
            let Limits {
                max_bytes,
                max_value_bytes,
                ..
            } = self.request.limits;
            let value = self
                .decoder
                .text_within(text, max_value_bytes.unwrap_or(max_bytes));
            self.sink.add_row(vec![value]).await;
        }
    }

    async fn finish(mut self) -> Reading {
        self.end_set().await;
        self.note_kept();
        self.remarks.has_cut_values = self.decoder.has_cut;
        self.remarks.has_inexact_values = self.decoder.has_inexact;
        if self.decoder.has_rounded_money && self.sets <= MAX_SHAPES {
            self.remarks.worth_casting = Some(self.shapes);
        }
        Reading {
            outcome: Ok(self.remarks),
            reached_end: true,
        }
    }

    async fn stop_early(mut self) -> Reading {
        self.remarks.stopped_early = true;
        Reading::unfinished(self.finish().await.outcome)
    }

    async fn fail(self, error: DriverError) -> Reading {
        let is_second_read = !self.request.shapes.is_empty();
        let shortage = self.sink.tab().and_then(|tab| tab.shortage());
        let failure = match error {
            _ if let Some(shortage) = shortage => Failure::OutOfMemory(shortage),
            _ if self.meter.is_spent() => Failure::RowTooLarge {
                limit: self.request.limits.max_bytes,
            },
            DriverError::Encoding(cause) => Failure::Undecodable {
                sets: self.shapes,
                cause: cause.into_owned(),
            },
            DriverError::Utf16 => Failure::Undecodable {
                sets: self.shapes,
                cause: "it holds half a character".to_owned(),
            },
            // The first read ended before this result set, so the second could not declare it.
            DriverError::Server(error)
                if is_second_read && Meaning::of(error.code()) == Meaning::UndeclaredResultSet =>
            {
                return self.stop_early().await;
            }
            DriverError::Server(error) => {
                let error = ServerError {
                    halt: self.halt,
                    ..error.into()
                };
                return Reading {
                    outcome: Err(Failure::Statement(error)),
                    reached_end: true,
                };
            }
            other => return Reading::failed(other),
        };
        Reading::unfinished(Err(failure))
    }
}

fn first_text(row: &Row) -> &str {
    match row.cells().next() {
        Some((_, ColumnData::String(Some(text)))) => text,
        Some((_, ColumnData::Xml(Some(xml)))) => xml.as_ref().as_ref(),
        _ => "",
    }
}

impl Reading {
    fn unfinished(outcome: Result<Remarks, Failure>) -> Self {
        Self {
            outcome,
            reached_end: false,
        }
    }

    /// The driver raises a server's error only once its reply has ended.
    pub fn failed(error: DriverError) -> Self {
        let reached_end = matches!(error, DriverError::Server(_));
        let failure = match error {
            DriverError::Server(error) => Failure::Statement(error.into()),
            DriverError::Io { message, .. } => Failure::LinkLost { cause: message },
            other => Failure::Unreadable {
                cause: other.to_string(),
            },
        };
        Self {
            outcome: Err(failure),
            reached_end,
        }
    }

    /// Adds the messages and errors that arrived beside the rows.
    pub fn with(self, tapped: Tapped) -> Self {
        let Tapped {
            mut messages,
            dropped_messages,
            mut errors,
            transactions,
            received,
            ..
        } = tapped;
        if dropped_messages > 0 {
            messages.push(format!("{dropped_messages} more messages were left out."));
        }
        errors.retain(|(number, _)| Meaning::of(*number) != Meaning::UndeclaredResultSet);
        let texts: Vec<&str> = errors.iter().map(|(_, message)| message.as_str()).collect();
        let outcome = match (self.outcome, errors.first()) {
            (Ok(remarks), None) => Ok(Remarks {
                messages,
                receipt_lead: received.map(|moment| moment.elapsed()),
                ..remarks
            }),
            // Reading stopped before the driver could raise it.
            (Ok(_), Some(&(number, _))) => Err(Failure::Statement(ServerError {
                number,
                message: texts.join(" "),
                line: None,
                ends_session: false,
                halt: None,
                transactions,
                printed: messages,
            })),
            (Err(Failure::Statement(first)), Some(_)) => Err(Failure::Statement(ServerError {
                message: texts.join(" "),
                transactions,
                printed: messages,
                ..first
            })),
            (Err(failure), _) => Err(failure),
        };
        Self { outcome, ..self }
    }
}
