//! Where a request's rows go, and the sink that keeps them in memory.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::column::Column;
use super::tab::Tab;
use super::value::Value;

/// Of one batch. A script that has this many keeps none of its later batches'.
pub(super) const MAX_MESSAGES: usize = 1_000;
const LEFT_OUT: &str = "The messages of later batches were left out.";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// In each result set.
    pub max_rows: usize,
    /// As text, over all the result sets that are kept at once.
    pub max_bytes: usize,
    /// `None` reads every value whole.
    pub max_value_bytes: Option<usize>,
}

impl Limits {
    /// Every row and every value. For a sink that keeps no rows, the bytes are those of one.
    pub const WHOLE: Self = Self {
        max_rows: usize::MAX,
        max_bytes: 256 << 20,
        max_value_bytes: None,
    };
}

/// Takes rows as they arrive.
pub trait Sink: Send {
    /// Forgets all that it was given, before a request is sent again.
    fn restart(&mut self) -> impl Future<Output = ()> + Send;

    fn start_set(&mut self, columns: Vec<Column>) -> impl Future<Output = ()> + Send;

    fn add_row(&mut self, row: Vec<Value>) -> impl Future<Output = ()> + Send;

    /// Once this is false, the rest of the result set is skipped, and the request may be stopped.
    fn wants_more(&self) -> bool;

    /// The memory that the rows which it keeps will take, until their reply has been made.
    fn kept_bytes(&self) -> usize {
        0
    }

    /// What those rows are charged to.
    fn tab(&self) -> Option<&Arc<Tab>> {
        None
    }
}

/// What a reply held beside its rows.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Remarks {
    /// How many went to the sink.
    pub rows: u64,
    pub messages: Vec<String>,
    /// Reading stopped at a cap, so there may have been later result sets.
    pub stopped_early: bool,
    pub has_cut_values: bool,
    pub has_inexact_values: bool,
    /// The columns of each result set, if a second read with casts could make a value exact.
    pub worth_casting: Option<Vec<Vec<Column>>>,
    /// The masked columns that the request may have used.
    pub masked: Vec<String>,
    /// What a reader must know about some of them.
    pub mask_notes: Vec<String>,
    pub warnings: Vec<Warning>,
    /// How long it took to find those, after the last row.
    pub review_time: Duration,
    /// Execution plans, as XML.
    pub plans: Vec<String>,
    /// How long before its end a receipt came.
    pub receipt_lead: Option<Duration>,
}

/// A way in which an answer is probably not what was meant.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Warning {
    #[serde(rename = "type")]
    pub kind: Cow<'static, str>,
    pub message: String,
}

/// A whole reply, in memory.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Output<R = Vec<Value>> {
    pub sets: Vec<ResultSet<R>>,
    pub remarks: Remarks,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ResultSet<R = Vec<Value>> {
    pub columns: Vec<Column>,
    pub rows: Vec<R>,
    pub truncated: bool,
}

impl<R> Output<R> {
    /// Whether no row was left out.
    pub fn is_whole(&self) -> bool {
        !self.remarks.stopped_early && self.sets.iter().all(|set| !set.truncated)
    }
}

/// A form in which a row is kept in memory.
pub trait Row: From<Vec<Value>> + Send {
    /// About how much memory it takes.
    fn bytes(&self) -> usize;

    /// Whether it has nothing but zeros and NULLs.
    fn is_zero(&self) -> bool;

    /// How such rows go to another replica, if they can with nothing lost.
    const CODEC: Option<Codec<Self>> = None;
}

pub struct Codec<R> {
    pub encode: fn(&Output<R>) -> String,
    pub decode: fn(&str) -> Option<Output<R>>,
}

impl Row for Vec<Value> {
    fn bytes(&self) -> usize {
        self.iter().map(Value::memory_bytes).sum()
    }

    fn is_zero(&self) -> bool {
        let is_zero = |value: &Value| value.to_text().is_none_or(|text| text.parse() == Ok(0.0));
        self.iter().all(is_zero)
    }
}

impl Remarks {
    /// Adds those of a later batch. Casts could only be made for one batch alone.
    pub fn extend(&mut self, later: Remarks) {
        self.rows += later.rows;
        if self.messages.len() < MAX_MESSAGES {
            self.messages.extend(later.messages);
        } else if !later.messages.is_empty()
            && self.messages.last().is_some_and(|last| last != LEFT_OUT)
        {
            self.messages.push(LEFT_OUT.to_owned());
        }
        self.stopped_early |= later.stopped_early;
        self.has_cut_values |= later.has_cut_values;
        self.has_inexact_values |= later.has_inexact_values;
        self.worth_casting = None;
        self.plans.extend(later.plans);
    }
}

impl<R: Row> Output<R> {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.sets
            .iter()
            .flat_map(|set| &set.rows)
            .map(R::bytes)
            .sum()
    }
}

impl Output {
    pub fn into_first(self) -> ResultSet {
        self.sets.into_iter().next().unwrap_or_default()
    }
}

/// Keeps rows in memory, up to its limits.
pub struct Collector<R = Vec<Value>> {
    sets: Vec<ResultSet<R>>,
    limits: Limits,
    /// As text.
    bytes: usize,
    memory_bytes: usize,
    /// A result set came when there was no more room.
    has_dropped_sets: bool,
}

impl<R> Collector<R> {
    pub fn new(limits: Limits) -> Self {
        Self {
            sets: Vec::new(),
            limits,
            bytes: 0,
            memory_bytes: 0,
            has_dropped_sets: false,
        }
    }

    pub fn finish(self, mut remarks: Remarks) -> Output<R> {
        remarks.stopped_early |= self.has_dropped_sets;
        Output {
            sets: self.sets,
            remarks,
        }
    }
}

impl<R: Row> Sink for Collector<R> {
    async fn restart(&mut self) {
        *self = Self::new(self.limits);
    }

    async fn start_set(&mut self, columns: Vec<Column>) {
        if self.bytes >= self.limits.max_bytes {
            self.has_dropped_sets = true;
            return;
        }
        self.bytes += columns
            .iter()
            .map(|column| column.name.len() + 64)
            .sum::<usize>();
        self.sets.push(ResultSet {
            columns,
            rows: Vec::new(),
            truncated: false,
        });
    }

    async fn add_row(&mut self, row: Vec<Value>) {
        let Some(set) = self.sets.last_mut() else {
            return;
        };
        if set.rows.len() >= self.limits.max_rows {
            set.truncated = true;
            return;
        }
        self.bytes += row
            .iter()
            .map(|value| value.text_bytes() + 1)
            .sum::<usize>()
            + 1;
        // The first row is kept whatever its size, so that there is something to see.
        if self.bytes > self.limits.max_bytes && !set.rows.is_empty() {
            set.truncated = true;
        } else {
            let row = R::from(row);
            self.memory_bytes += row.bytes();
            set.rows.push(row);
        }
    }

    fn wants_more(&self) -> bool {
        !self.has_dropped_sets && self.sets.last().is_none_or(|set| !set.truncated)
    }

    /// A reply holds them again as one text, and again as pages.
    fn kept_bytes(&self) -> usize {
        self.memory_bytes + 2 * self.bytes
    }
}
