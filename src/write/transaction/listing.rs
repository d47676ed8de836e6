//! How a reply lists what each statement changed.

use serde::Serialize;

use super::Transaction;
use crate::tsql::Action;
use crate::write::capture::{Captured, ChangedRow};
use crate::write::reports::Counts;
use crate::write::row_change::RowChange;
use crate::write::sample::{DrawnIdentity, Sample};

/// A lone statement stands in the reply itself.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Listing {
    One {
        table: String,
        #[serde(flatten)]
        sample: Sample,
    },
    Several {
        statements: Vec<Changed>,
    },
}

/// What one statement changed.
#[derive(Serialize)]
pub struct Changed {
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    action: Action,
    table: String,
    pub rows_affected: u64,
    #[serde(flatten)]
    pub sample: Sample,
}

impl Listing {
    /// Rows that the script returns have `columns` too, so a sample cannot stand beside them.
    pub fn of(mut statements: Vec<Changed>, returns_rows: bool) -> Self {
        if statements.len() != 1 || returns_rows {
            return Self::Several { statements };
        }
        let Changed { table, sample, .. } = statements.remove(0);
        Self::One { table, sample }
    }
}

impl Transaction {
    pub(super) fn changed(&self, counts: &Counts) -> Vec<Changed> {
        let rows = counts.by_statement(&self.script);
        let changed = |change: RowChange| {
            let lines = &self.script.statements()[change.position].lines;
            Changed {
                line: self.is_callers.then_some(*lines.start()),
                action: change.dml.action,
                table: change.table_name().to_string(),
                rows_affected: rows[change.position],
                sample: Sample::default(),
            }
        };
        self.changes().map(changed).collect()
    }

    /// Only a script that changes nothing but rows has captures, so its positions are those of `changed`.
    pub(super) fn add_samples(&self, changed: &mut [Changed], captured: Vec<Captured>) {
        let dml_of = |row: &ChangedRow| Some(self.change_at(row.statement)?.dml);
        let first_drawn = |Captured { capture, rows }: &Captured| {
            rows.iter()
                .find_map(|row| DrawnIdentity::of(row, dml_of(row)?, capture))
        };
        let drawn: Vec<DrawnIdentity> = captured.iter().filter_map(first_drawn).collect();
        for Captured { capture, rows } in captured {
            for row in rows {
                let Some(dml) = dml_of(&row) else {
                    continue;
                };
                let sample = &mut changed[row.statement].sample;
                if sample.is_empty() {
                    *sample = Sample::of_columns(capture.columns.iter().copied());
                }
                sample.add(row, dml, capture, &drawn);
            }
        }
        for (change, changed) in self.changes().zip(changed) {
            if let Ok(table) = change.capturable_table() {
                changed.sample.narrow(table);
            }
        }
    }
}
