//! What the SQL around a write reports, in result sets of its own, and how those are read.
//!
//! The name of a report's first column starts with `REPORT`. The guard refuses such a name in a caller's script.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::driver::{ResultSet, Value, Written};
use crate::guard::Script;

/// Ends a script, and is read as an `Ending`. On a commit it is sent once the transaction has ended.
pub const COUNTS: &str = "_counts";
/// What stands for the keys of the rows that were updated or deleted.
pub const KEY_SUM: &str = "_keys";
/// The position of the batch that starts next.
pub const BATCH: &str = "_batch";
/// Sent by each scope that catches an error, and read as a `Stop`.
pub const FAILURE: &str = "_failure";
/// Says that our transaction was gone when an error was caught.
pub const ENDED: &str = "_ended";
/// Says whether a procedure that failed had committed our transaction.
pub const KEPT: &str = "_kept";

/// The rows that each statement changed, each time that it ran and changed any. As text, it is `0:3,1:1,`.
/// Any other statement that might not have lasted is listed with no rows, each time that it ran.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Counts(Vec<Run>);

/// One run of a statement.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Run {
    pub position: usize,
    pub rows: u64,
}

/// How a script that met no error ended.
#[derive(Deserialize)]
pub struct Ending {
    #[serde(rename = "mcp_outcome_counts")]
    pub counts: Counts,
    /// Whether it reached a `ROLLBACK` of its own.
    #[serde(default)]
    pub rolled_back: bool,
    /// Whether a migration went back to where its own transaction began, and then went on.
    #[serde(default)]
    pub undone: bool,
    /// How many of its own transactions it left without a `COMMIT`.
    #[serde(default)]
    pub unfinished: u64,
}

/// Where a script failed.
#[derive(Default, Deserialize)]
pub struct Stop {
    /// The number of the change that was running, from 1. It is 0 between changes, and `None` if the error came from
    /// compiling.
    #[serde(rename = "mcp_outcome_failure")]
    running: Option<usize>,
    /// The line within the batch.
    pub line: Option<u32>,
    /// How many rows had been changed.
    pub total: Option<u64>,
    #[serde(skip)]
    pub batch: usize,
}

impl Counts {
    /// The counts of a script whose statements each run once, and change this many rows.
    pub fn of_each(rows: &[u64]) -> Self {
        let runs = rows.iter().enumerate();
        let runs = runs.map(|(position, &rows)| Run { position, rows });
        Self(runs.filter(|run| run.rows > 0).collect())
    }

    pub fn runs(&self) -> &[Run] {
        &self.0
    }

    pub fn total(&self) -> u64 {
        self.0.iter().map(|run| run.rows).sum()
    }

    /// The rows of each of a script's statements.
    pub fn by_statement(&self, script: &Script) -> Vec<u64> {
        let mut sums = vec![0; script.statements().len()];
        for run in &self.0 {
            if let Some(sum) = sums.get_mut(run.position) {
                *sum += run.rows;
            }
        }
        sums
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, text: &mut fmt::Formatter) -> fmt::Result {
        for Run { position, rows } in &self.0 {
            write!(text, "{position}:{rows},")?;
        }
        Ok(())
    }
}

impl From<Counts> for String {
    fn from(counts: Counts) -> Self {
        counts.to_string()
    }
}

impl TryFrom<String> for Counts {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mut runs = Vec::new();
        for entry in text.split_terminator(',') {
            let (position, rows) = entry.split_once(':').unwrap_or_default();
            runs.push(Run {
                position: position.parse()?,
                rows: rows.parse()?,
            });
        }
        Ok(Self(runs))
    }
}

impl Ending {
    pub fn read(written: &Written) -> Option<Self> {
        only_row(written.report(COUNTS)?)
    }
}

impl Stop {
    pub fn read(written: &Written) -> Self {
        // The innermost scope reports first.
        let innermost = written.all_reports(FAILURE).next();
        let batch = value_of(written, BATCH).and_then(Value::as_u64);
        Self {
            batch: batch.unwrap_or(0) as usize,
            ..innermost.and_then(only_row).unwrap_or_default()
        }
    }

    /// False if the error came from compiling.
    pub fn was_running(&self) -> bool {
        self.running.is_some()
    }

    /// The position of the change that was running.
    pub fn position(&self) -> Option<usize> {
        self.running?.checked_sub(1)
    }
}

pub fn key_sum(written: &Written) -> Option<String> {
    value_of(written, KEY_SUM)?.as_str().map(str::to_owned)
}

/// The value of a report that has only one.
pub fn value_of<'a>(written: &'a Written, name: &str) -> Option<&'a Value> {
    written.report(name)?.rows.first()?.first()
}

fn only_row<T: DeserializeOwned>(report: &ResultSet) -> Option<T> {
    report.typed().ok()?.pop()
}
