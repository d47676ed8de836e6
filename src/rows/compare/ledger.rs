//! What is kept of one side's rows: two hashes and the key of each, and the first few whole.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::call::Progress;
use crate::driver::{Column, Sink, Value};
use crate::error::{Error, Result};
use crate::memory::{Charge, Memory, Shortage};
use crate::rows::values::{Row, decode, encode, encode_as_key, is_exact};
use crate::text::{did_you_mean, position_among};

/// A table of up to this size is never read twice.
const FIRST_ROWS_BYTES: usize = 4 << 20;
/// An entry, a short key, and a place among the differences.
pub const BYTES_PER_ROW: usize = size_of::<Entry>() + 12;
const CHARGE_STEP: usize = 64 << 10;
const ROWS_BETWEEN_PAUSES: usize = 2_048;
const REPORT_EVERY: Duration = Duration::from_secs(1);

/// How both sides hash their rows. The hashes have random keys, so no data can be made to collide.
pub struct Shape {
    of_keys: RandomState,
    of_rows: RandomState,
    /// The names of the columns that count. `None` takes them all, in their order.
    columns: Option<Vec<String>>,
    key: Vec<KeyPart>,
}

pub struct KeyPart {
    pub name: String,
    pub ignores_case: bool,
}

/// One row. With no key, its whole content is its key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub key: u64,
    pub content: u64,
    /// It grows in the order in which the rows came.
    pub number: u32,
    key_start: u32,
}

pub struct Ledger {
    shape: Arc<Shape>,
    /// If there are any, other rows are passed over.
    wanted: Option<Arc<HashSet<u64>>>,
    /// How many bytes of whole rows it may keep.
    room: usize,
    charge: Charge,
    progress: Progress,
    last_report: Instant,
    pub seen: Seen,
}

/// All that a restart forgets.
#[derive(Default)]
pub struct Seen {
    /// Those of the result, whether they count or not.
    pub columns: Vec<Column>,
    pub result_sets: usize,
    pub entries: Vec<Entry>,
    /// These stand for all the rows that came, wanted or not: in any order, and in theirs.
    pub sum: u64,
    pub order: u64,
    /// The columns in which a value could not be read exactly.
    pub inexact: BTreeSet<String>,
    /// Positions among `columns`.
    counted: Vec<usize>,
    /// Positions among `counted`.
    key: Vec<usize>,
    keys: Vec<u8>,
    whole_rows: HashMap<(u64, u64), Row>,
    whole_bytes: usize,
    read_rows: usize,
    buffer: Vec<u8>,
    failure: Option<Error>,
}

impl Shape {
    pub fn new(columns: Option<Vec<String>>, key: Vec<KeyPart>) -> Arc<Self> {
        Arc::new(Self {
            of_keys: RandomState::new(),
            of_rows: RandomState::new(),
            columns,
            key,
        })
    }

    pub fn hash_of_key<'a>(
        &self,
        key: impl Iterator<Item = &'a Value>,
        buffer: &mut Vec<u8>,
    ) -> u64 {
        buffer.clear();
        for (value, part) in key.zip(&self.key) {
            encode_as_key(value, part.ignores_case, buffer);
        }
        self.of_keys.hash_one(&buffer[..])
    }
}

impl Ledger {
    pub fn new(shape: &Arc<Shape>, memory: &Memory, progress: Progress) -> Self {
        Self {
            shape: shape.clone(),
            wanted: None,
            room: FIRST_ROWS_BYTES,
            charge: memory.charge(),
            progress,
            last_report: Instant::now(),
            seen: Seen::default(),
        }
    }

    /// It takes only rows whose keys have these hashes.
    pub fn only_for(self, wanted: Arc<HashSet<u64>>) -> Self {
        Self {
            wanted: Some(wanted),
            ..self
        }
    }

    pub fn keeping_all_rows(self) -> Self {
        Self {
            room: usize::MAX,
            ..self
        }
    }

    pub fn shape(&self) -> &Arc<Shape> {
        &self.shape
    }

    /// Fails if a row was lost.
    pub fn require_whole(&mut self) -> Result<()> {
        self.seen.failure.take().map_or(Ok(()), Err)
    }

    pub fn start(&mut self, columns: Vec<Column>) {
        self.seen.result_sets += 1;
        self.seen.columns = columns;
        if let Err(error) = self.locate_columns() {
            self.seen.failure = Some(error);
        }
    }

    /// With `expected_key`, it passes over a row whose key has another hash.
    pub fn add(&mut self, mut row: Row, expected_key: Option<u64>) {
        let (key, content) = self.hashes_of(&row);
        self.seen.sum = self.seen.sum.wrapping_add(content);
        self.seen.order = self
            .seen
            .order
            .rotate_left(5)
            .wrapping_mul(31)
            .wrapping_add(content);
        let is_wanted = self.wanted.as_ref().is_none_or(|all| all.contains(&key));
        if !is_wanted || expected_key.is_some_and(|expected| expected != key) {
            return;
        }
        let seen = &mut self.seen;
        for &at in seen.counted.iter().filter(|&&at| !is_exact(&row[at])) {
            seen.inexact.insert(seen.columns[at].name.clone());
        }
        seen.entries.push(Entry {
            key,
            content,
            number: seen.entries.len() as u32,
            key_start: seen.keys.len() as u32,
        });
        for &at in &seen.key {
            encode(&row[seen.counted[at]], &mut seen.keys);
        }
        if seen.whole_bytes < self.room && !seen.whole_rows.contains_key(&(key, content)) {
            let take = |&at: &usize| std::mem::replace(&mut row[at], Value::Null);
            let row: Row = seen.counted.iter().map(take).collect();
            seen.whole_bytes += row.iter().map(Value::memory_bytes).sum::<usize>() + 64;
            seen.whole_rows.insert((key, content), row);
        }
        self.cover();
    }

    /// Adds rows that this side did not have.
    pub fn absorb(&mut self, mut other: Self) -> Result<()> {
        let (number, key_start) = (self.seen.entries.len() as u32, self.seen.keys.len() as u32);
        let moved = other.seen.entries.iter().map(|entry| Entry {
            number: entry.number + number,
            key_start: entry.key_start + key_start,
            ..*entry
        });
        self.seen.entries.extend(moved);
        self.seen.keys.append(&mut other.seen.keys);
        self.seen.inexact.append(&mut other.seen.inexact);
        self.keep_rows_of(other)
    }

    /// Takes the whole rows of a second reading.
    pub fn keep_rows_of(&mut self, other: Self) -> Result<()> {
        drop(other.charge);
        self.seen.whole_rows.extend(other.seen.whole_rows);
        self.seen.whole_bytes += other.seen.whole_bytes;
        self.cover();
        self.require_whole()
    }

    /// The values that count, if the row was kept.
    pub fn row_of(&self, entry: &Entry) -> Option<&Row> {
        self.seen.whole_rows.get(&(entry.key, entry.content))
    }

    pub fn key_of(&self, entry: &Entry) -> Row {
        let bytes = &self.seen.keys[entry.key_start as usize..];
        decode(bytes, self.shape.key.len())
    }

    /// The names of the values in a row that is kept, and the positions of the key among them.
    pub fn layout(&self) -> (Vec<&str>, &[usize]) {
        let name = |&at: &usize| self.seen.columns[at].name.as_str();
        (self.seen.counted.iter().map(name).collect(), &self.seen.key)
    }

    fn hashes_of(&mut self, row: &[Value]) -> (u64, u64) {
        let Seen {
            counted,
            key,
            buffer,
            ..
        } = &mut self.seen;
        buffer.clear();
        for &at in counted.iter() {
            encode(&row[at], buffer);
        }
        let content = self.shape.of_rows.hash_one(&buffer[..]);
        if key.is_empty() {
            return (self.shape.of_keys.hash_one(&buffer[..]), content);
        }
        let values = key.iter().map(|&at| &row[counted[at]]);
        (self.shape.hash_of_key(values, buffer), content)
    }

    fn locate_columns(&mut self) -> Result<()> {
        let seen = &mut self.seen;
        let names: Vec<&str> = seen.columns.iter().map(|it| it.name.as_str()).collect();
        seen.counted = match &self.shape.columns {
            None => (0..names.len()).collect(),
            Some(wanted) => positions_among(&names, wanted.iter())?,
        };
        let counted: Vec<&str> = seen.counted.iter().map(|&at| names[at]).collect();
        seen.key = positions_among(&counted, self.shape.key.iter().map(|part| &part.name))?;
        Ok(())
    }

    /// It may hold a socket, and so never waits for memory.
    fn cover(&mut self) {
        let seen = &mut self.seen;
        let of_entries = seen.entries.len() * (size_of::<Entry>() + size_of::<u32>());
        let needed = of_entries + seen.keys.len() + seen.whole_bytes;
        if needed <= self.charge.bytes() {
            return;
        }
        // Positions are kept in 32 bits.
        let most = u32::MAX as usize / 2;
        let outcome = if needed > most {
            Err(Shortage::TooLarge { most })
        } else {
            self.charge
                .try_grow(needed - self.charge.bytes() + CHARGE_STEP)
        };
        if let Err(shortage) = outcome {
            seen.failure = Some(too_many_rows(shortage));
        }
    }
}

pub fn too_many_rows(shortage: Shortage) -> Error {
    let error = Error::from(shortage);
    match shortage {
        Shortage::Busy => error,
        Shortage::TooLarge { .. } => error.with_hint(
            "There are too many rows to compare at once. Take a range of keys at a time, or ask the user to raise \
             MSSQL_MAX_MEMORY.",
        ),
    }
}

fn positions_among<'a>(
    names: &[&str],
    wanted: impl Iterator<Item = &'a String>,
) -> Result<Vec<usize>> {
    let position = |wanted: &String| {
        position_among(names.iter().copied(), wanted).ok_or_else(|| {
            Error::invalid(
                format!("The result has no column {wanted}."),
                did_you_mean(wanted, names.iter().copied())
                    + "`key` names columns that both results have.",
            )
        })
    };
    wanted.map(position).collect()
}

impl Sink for Ledger {
    async fn restart(&mut self) {
        self.seen = Seen::default();
        self.charge.set(0);
    }

    async fn start_set(&mut self, columns: Vec<Column>) {
        self.start(columns);
    }

    async fn add_row(&mut self, row: Row) {
        self.add(row, None);
        self.seen.read_rows += 1;
        if self.seen.read_rows.is_multiple_of(ROWS_BETWEEN_PAUSES) {
            if self.last_report.elapsed() >= REPORT_EVERY {
                self.last_report = Instant::now();
                let rows = self.seen.read_rows;
                self.progress
                    .report(format!("{rows} rows of one side so far."));
            }
            // A fast server always has more, and the other side and other calls would wait for it.
            tokio::task::yield_now().await;
        }
    }

    fn wants_more(&self) -> bool {
        self.seen.failure.is_none() && self.seen.result_sets <= 1
    }
}
