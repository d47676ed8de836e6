//! Reads one reply off the socket, in bounded memory, and stops early where the rest is not wanted.

use std::time::Duration;

use futures_util::{Stream, TryStreamExt};
use tiberius::QueryItem;
use tokio::time::{Instant, timeout_at};

use super::failure::Failure;
use super::meter::Budget;
use super::output::{Collector, Limits, Output};
use super::tap::Tapped;
use crate::error::{Code, Error};

/// What a row may take on the wire beyond the result's own cap.
pub const SLACK_BYTES: usize = 1 << 20;
/// Past a cap, reading on is cheaper than a new login only for this long and this far.
const SKIP_TIME: Duration = Duration::from_millis(50);
const SKIP_BYTES: usize = 256 << 10;

pub struct Reading {
    pub outcome: Result<Output, Failure>,
    /// Whether the server has nothing more to send.
    pub reached_end: bool,
}

pub async fn read(
    mut items: impl Stream<Item = tiberius::Result<QueryItem>> + Unpin,
    budget: &Budget,
    limits: Limits,
    drains: bool,
) -> Reading {
    let mut collector = Collector::new(limits, drains);
    let mut skip_until = None;
    let stopped = |collector: Collector| Reading {
        outcome: Ok(Output { stopped_early: true, ..collector.finish() }),
        reached_end: false,
    };
    let failed = |failure| Reading { outcome: Err(failure), reached_end: false };
    loop {
        let next = if drains || !collector.is_skipping() {
            skip_until = None;
            budget.allow(limits.max_bytes + SLACK_BYTES);
            items.try_next().await
        } else {
            let until = *skip_until.get_or_insert_with(|| {
                budget.allow(SKIP_BYTES);
                Instant::now() + SKIP_TIME
            });
            match timeout_at(until, items.try_next()).await {
                Ok(next) if !budget.is_spent() => next,
                _ => return stopped(collector),
            }
        };
        match next {
            Ok(Some(QueryItem::Metadata(metadata))) => collector.start_set(&metadata),
            Ok(Some(QueryItem::Row(row))) => {
                if let Err(error) = collector.add_row(&row) {
                    return failed(error.into());
                }
            }
            Ok(None) => return Reading { outcome: Ok(collector.finish()), reached_end: true },
            Err(_) if budget.is_spent() => return failed(too_large(limits).into()),
            Err(error) => return Reading::failed(error),
        }
    }
}

impl Reading {
    /// The driver raises a server's error only once its reply has ended.
    pub fn failed(error: tiberius::error::Error) -> Self {
        Self { reached_end: matches!(error, tiberius::error::Error::Server(_)), outcome: Err(Failure::of_query(error)) }
    }

    /// Adds the messages and errors that arrived beside the rows.
    pub fn with(self, tapped: Tapped) -> Self {
        let Tapped { mut messages, dropped_messages, errors, .. } = tapped;
        messages.extend((dropped_messages > 0).then(|| format!("{dropped_messages} more messages were left out.")));
        let outcome = match (self.outcome, errors.first()) {
            (Ok(output), None) => Ok(Output { messages, ..output }),
            (Ok(_), Some((number, message))) => Err(Failure::of_server(*number, message, None)),
            (Err(Failure::Final(first)), _) if first.number.is_some() && errors.len() > 1 => {
                let all = errors.iter().map(|(_, message)| message.as_str()).collect::<Vec<_>>().join(" ");
                Err(Error { number: first.number, line: first.line, ..Error::new(first.code, all, first.hint) }.into())
            }
            (Err(failure), _) => Err(failure),
        };
        Self { outcome, ..self }
    }
}

fn too_large(limits: Limits) -> Error {
    Error::new(
        Code::Unsupported,
        format!("One row is larger than {} bytes, the most that a whole result may hold.", limits.max_bytes),
        "Select its large column as DATALENGTH(column), or in parts with SUBSTRING(CAST(column AS nvarchar(max)), 1, 8000).",
    )
}
