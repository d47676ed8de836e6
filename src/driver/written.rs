//! The reply to a write. Our own wrapper reports in result sets of its own, which are kept apart
//! from the caller's, and are kept even if the write fails.

use super::column::Column;
use super::failure::Failure;
use super::output::{Collector, Limits, Output, Remarks, ResultSet, Row, Sink};
use super::value::Value;

/// The name of a report's first column starts with this.
pub const REPORT: &str = "mcp_outcome";
/// A report whose name goes on like this may have very many rows, and is kept as a `PackedReport`.
pub const PACKED: &str = "_packed";
/// The caller's result sets after a report of this name are kept apart, with limits of their own.
pub const LATER: &str = "_later";
/// What all the reports of one write may take, as text.
pub const MAX_REPORT_BYTES: usize = 64 << 20;

#[derive(Debug, Default)]
pub struct Written {
    pub output: Output,
    /// The result sets after a `LATER` report, if one came.
    pub later: Option<Output>,
    pub reports: Vec<ResultSet>,
    pub packed: Vec<PackedReport>,
    pub failure: Option<Failure>,
}

#[derive(Debug)]
pub struct PackedReport {
    pub name: String,
    /// A line for each row, with a tab between its values. Each is `null`, or its text as a JSON string.
    pub lines: String,
    pub is_whole: bool,
    pub is_exact: bool,
}

/// Where the rows of the current result set go.
#[derive(PartialEq)]
enum Current {
    Callers,
    Report,
    Packed,
}

pub(super) struct WriteSink {
    limits: Limits,
    callers: Collector,
    /// What `callers` held when a `LATER` report came.
    earlier: Option<Collector>,
    reports: Collector,
    packed: Vec<PackedReport>,
    packed_bytes: usize,
    current: Current,
    max_value_bytes: usize,
    has_cut_values: bool,
    has_inexact_values: bool,
}

impl Written {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let reported = self.reports.iter().flat_map(|set| &set.rows);
        let packed: usize = self.packed.iter().map(|report| report.lines.len()).sum();
        let later = self.later.as_ref().map_or(0, Output::bytes);
        self.output.bytes() + later + packed + reported.map(Row::bytes).sum::<usize>()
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
            limits,
            callers: Collector::new(limits),
            earlier: None,
            reports: Collector::new(Self::reading_limits(limits)),
            packed: Vec::new(),
            packed_bytes: 0,
            current: Current::Callers,
            max_value_bytes: limits.max_value_bytes.unwrap_or(usize::MAX),
            has_cut_values: false,
            has_inexact_values: false,
        }
    }

    pub fn finish(mut self, outcome: Result<Remarks, Failure>) -> Written {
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
        if failure.is_some() {
            reports
                .last_mut()
                .into_iter()
                .for_each(|last| last.truncated = true);
            self.packed
                .last_mut()
                .into_iter()
                .for_each(|last| last.is_whole = false);
        }
        let remarks = Remarks {
            has_cut_values: self.has_cut_values,
            has_inexact_values: self.has_inexact_values,
            ..remarks
        };
        let (output, later) = match self.earlier {
            Some(earlier) => (earlier, Some(self.callers.finish(Remarks::default()))),
            None => (self.callers, None),
        };
        Written {
            output: output.finish(remarks),
            later,
            reports,
            packed: self.packed,
            failure,
        }
    }

    fn pack(&mut self, row: &[Value]) {
        let report = self.packed.last_mut().expect("rows follow their columns");
        let mut line = Vec::new();
        for value in row {
            report.is_exact &= !matches!(value, Value::Inexact(_) | Value::Cut(_));
            serde_json::to_writer(&mut line, &value.to_text()).expect("memory takes every write");
            line.push(b'\t');
        }
        line.pop();
        line.push(b'\n');
        self.packed_bytes += line.len();
        report.is_whole &= self.packed_bytes <= MAX_REPORT_BYTES;
        report.lines += str::from_utf8(&line).expect("JSON is UTF-8");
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
        let first = columns.first().map_or("", |column| &column.name);
        match first.strip_prefix(REPORT) {
            None => {
                self.current = Current::Callers;
                self.callers.start_set(columns).await;
            }
            Some(name) if name.starts_with(PACKED) => {
                self.current = Current::Packed;
                self.packed.push(PackedReport {
                    name: name.to_owned(),
                    lines: String::new(),
                    is_whole: true,
                    is_exact: true,
                });
            }
            Some(name) => {
                if name == LATER {
                    let later = Collector::new(self.limits);
                    self.earlier = Some(std::mem::replace(&mut self.callers, later));
                }
                self.current = Current::Report;
                self.reports.start_set(columns).await;
            }
        }
    }

    async fn add_row(&mut self, row: Vec<Value>) {
        match self.current {
            Current::Report => self.reports.add_row(row).await,
            Current::Packed => self.pack(&row),
            Current::Callers => {
                let row = row
                    .into_iter()
                    .map(|value| self.within_limit(value))
                    .collect();
                self.callers.add_row(row).await;
            }
        }
    }

    fn wants_more(&self) -> bool {
        match self.current {
            Current::Callers => self.callers.wants_more(),
            Current::Report => self.reports.wants_more(),
            Current::Packed => self.packed.last().is_some_and(|last| last.is_whole),
        }
    }
}
