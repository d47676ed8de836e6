//! The reply to a write. Our own wrapper reports in result sets of its own, which are kept apart
//! from the caller's, and are kept even if the write fails.

use super::column::Column;
use super::failure::Failure;
use super::output::{Collector, Limits, Output, Remarks, ResultSet, Row, Sink};
use super::value::Value;

/// The name of a report's first column starts with this.
pub const REPORT: &str = "mcp_outcome";
/// What all the reports of one write may take, as text.
pub const MAX_REPORT_BYTES: usize = 64 << 20;

#[derive(Debug, Default)]
pub struct Written {
    pub output: Output,
    pub reports: Vec<ResultSet>,
    pub failure: Option<Failure>,
}

pub(super) struct WriteSink {
    callers: Collector,
    reports: Collector,
    is_in_report: bool,
    max_value_bytes: usize,
    has_cut_values: bool,
    has_inexact_values: bool,
}

impl Written {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let reported = self.reports.iter().flat_map(|set| &set.rows);
        self.output.bytes() + reported.map(Row::bytes).sum::<usize>()
    }

    /// The latest report whose first column is named `REPORT` and then `name`.
    pub fn report(&self, name: &str) -> Option<&ResultSet> {
        self.all_reports(name).next_back()
    }

    pub fn all_reports(&self, name: &str) -> impl DoubleEndedIterator<Item = &ResultSet> {
        let column = format!("{REPORT}{name}");
        self.reports
            .iter()
            .filter(move |set| set.columns[0].name == column)
    }

    pub fn take_report(&mut self, name: &str) -> Option<ResultSet> {
        let column = format!("{REPORT}{name}");
        let position = self
            .reports
            .iter()
            .rposition(|set| set.columns[0].name == column)?;
        Some(self.reports.remove(position))
    }
}

impl WriteSink {
    /// What the reader must let through, for reports to arrive whole.
    pub fn reading_limits(callers: Limits) -> Limits {
        Limits {
            max_rows: usize::MAX,
            max_bytes: MAX_REPORT_BYTES.max(callers.max_bytes),
            max_value_bytes: None,
        }
    }

    pub fn new(limits: Limits) -> Self {
        Self {
            callers: Collector::new(limits),
            reports: Collector::new(Self::reading_limits(limits)),
            is_in_report: false,
            max_value_bytes: limits.max_value_bytes.unwrap_or(usize::MAX),
            has_cut_values: false,
            has_inexact_values: false,
        }
    }

    pub fn finish(self, outcome: Result<Remarks, Failure>) -> Written {
        let mut reports = self.reports.finish(Remarks::default()).sets;
        let (remarks, failure) = match outcome {
            Ok(remarks) => (remarks, None),
            Err(failure) => {
                let printed = failure.server_error().map(|error| error.printed.clone());
                let remarks = Remarks {
                    messages: printed.unwrap_or_default(),
                    ..Remarks::default()
                };
                (remarks, Some(failure))
            }
        };
        if failure.is_some()
            && let Some(last) = reports.last_mut()
        {
            last.truncated = true;
        }
        let remarks = Remarks {
            has_cut_values: self.has_cut_values,
            has_inexact_values: self.has_inexact_values,
            ..remarks
        };
        Written {
            output: self.callers.finish(remarks),
            reports,
            failure,
        }
    }

    fn within_limit(&mut self, value: Value) -> Value {
        self.has_inexact_values |= matches!(value, Value::Inexact(_));
        if value.text_bytes() <= self.max_value_bytes {
            return value;
        }
        let value = value.shortened(self.max_value_bytes);
        self.has_cut_values |= matches!(value, Value::Cut(_));
        value
    }
}

impl Sink for WriteSink {
    async fn restart(&mut self) {
        unreachable!("a write is never sent again");
    }

    async fn start_set(&mut self, columns: Vec<Column>) {
        self.is_in_report = columns
            .first()
            .is_some_and(|first| first.name.starts_with(REPORT));
        if self.is_in_report {
            self.reports.start_set(columns).await;
        } else {
            self.callers.start_set(columns).await;
        }
    }

    async fn add_row(&mut self, row: Vec<Value>) {
        if self.is_in_report {
            self.reports.add_row(row).await;
        } else {
            let row = row
                .into_iter()
                .map(|value| self.within_limit(value))
                .collect();
            self.callers.add_row(row).await;
        }
    }

    fn wants_more(&self) -> bool {
        if self.is_in_report {
            self.reports.wants_more()
        } else {
            self.callers.wants_more()
        }
    }
}
