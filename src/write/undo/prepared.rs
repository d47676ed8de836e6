//! An undo that is ready to be previewed or committed.

use super::obstacles;
use super::record::Table;
use super::reverse::{Reversal, altered, refusal};
use super::store::{Summary, forget, load};
use crate::call::Call;
use crate::catalog::Writable;
use crate::db::sources::unfiltered;
use crate::driver::Meaning;
use crate::error::{Code, Error, Result};
use crate::guard::Script;
use crate::identity::Digest;
use crate::sync::off_thread;
use crate::tsql::ObjectName;
use crate::write::capture::{Capture, Depth};
use crate::write::outcome::Tally;
use crate::write::reports::Counts;
use crate::write::target::Target;
use crate::write::wording::{Basis, Wording};

pub struct Undo {
    summary: Summary,
    /// What the audit log and the person are told, in place of a script that is made of stored values.
    statement: String,
    /// The tables as they were at the write.
    recorded: Vec<Table>,
    /// Each statement must change as many rows as the step that it takes back.
    pub(in crate::write) counts: Counts,
}

impl Undo {
    pub async fn prepare(call: &Call, summary: Summary) -> Result<(Reversal, Self)> {
        let record = load(call, &summary.undo_id).await?;
        let recorded = record.tables.clone();
        let names: Vec<ObjectName> = recorded
            .iter()
            .map(|it| ObjectName::parse(&it.name))
            .collect();
        let loaded = Writable::load(&unfiltered(call.database()?), &names).await?;
        let mut tables = Vec::new();
        for (table, name) in loaded.into_iter().zip(&names) {
            tables.push(table.ok_or_else(|| altered(name))?);
        }
        let reversal = off_thread(move || Reversal::of(record, tables)).await?;
        let undo = Self {
            statement: format!("UNDO {} ON {}", summary.undo_id, summary.tables.join(", ")),
            summary,
            recorded,
            counts: reversal.counts.clone(),
        };
        Ok((reversal, undo))
    }

    pub(in crate::write) fn wording(&self, script: &Script) -> Wording<'_> {
        Wording {
            statement: &self.statement,
            params: Vec::new(),
            basis: Some(Basis {
                noun: "that undo",
                digest: Digest::of(&script.text()),
            }),
        }
    }

    pub(in crate::write) fn in_words(&self) -> String {
        format!(" It takes back the write of {}.", self.summary.time)
    }

    /// A trigger, a mask or a column may have been added since the write.
    pub(in crate::write) fn require_same_tables(
        &self,
        target: &Target,
        script: &Script,
        tables: &[Writable],
    ) -> Result<()> {
        let changes: Vec<_> = script.row_changes().map(|(_, dml)| dml).collect();
        for (table, recorded) in tables.iter().zip(&self.recorded) {
            if let Some(reason) = obstacles::of_table(table, target) {
                return Err(refusal(&format!("{} now {reason}", recorded.name)));
            }
            let capture = Capture::new(0, table, &changes, Depth::Whole, target);
            if capture.is_none_or(|capture| Table::of(&capture) != *recorded) {
                return Err(altered(&table.object.full_name()));
            }
        }
        Ok(())
    }

    pub(in crate::write) fn require_same_counts(&self, previewed: &Tally) -> Result<()> {
        if previewed.counts.as_ref() != Some(&self.counts) {
            return Err(other_rows());
        }
        Ok(())
    }

    /// Drops its record, once it has been committed.
    pub(in crate::write) async fn forget(&self, call: &Call) {
        forget(call, &self.summary.undo_id).await;
    }
}

/// A transaction's error, in the terms of an undo.
pub fn explained(error: Error) -> Error {
    // No caller's SQL and no trigger runs in an undo, so only its own checks can throw.
    if error.meaning() == Some(Meaning::RaisedByUser) && error.halt.is_none() {
        refusal(&error.message)
    } else if error.code == Code::PreviewTokenInvalid {
        other_rows()
    } else {
        error
    }
}

fn other_rows() -> Error {
    refusal("Its rows cannot be told from others that have the same key and values")
}
