//! An undo that is ready to be previewed or committed.

use super::changed::ChangedRows;
use super::obstacles;
use super::record::{Record, Table};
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
    pub(in crate::write) notices: Vec<String>,
}

impl Undo {
    /// With `skips_changed`, it leaves out the rows that have changed since the write.
    pub async fn prepare(
        call: &Call,
        summary: Summary,
        skips_changed: bool,
    ) -> Result<(Reversal, Self)> {
        let (mut record, tables) = load_with_tables(call, &summary.undo_id).await?;
        let recorded = record.tables.clone();
        let mut notices = Vec::new();
        if skips_changed {
            let changed = Box::pin(ChangedRows::find(call.database()?, &record, &tables)).await?;
            changed.remove_from(&mut record);
            let listing = changed.in_words(&recorded);
            if record.steps.is_empty() {
                return Err(with_listing(
                    refusal("Every row has changed since that write"),
                    &listing,
                ));
            }
            if !changed.is_empty() {
                notices.push(format!("Rows that have changed since are left as they are, and cannot be undone later. {listing}"));
            }
        }
        let reversal = off_thread(move || Reversal::of(record, tables)).await?;
        let undo = Self {
            statement: format!("UNDO {} ON {}", summary.undo_id, summary.tables.join(", ")),
            summary,
            recorded,
            counts: reversal.counts.clone(),
            notices,
        };
        Ok((reversal, undo))
    }

    pub(in crate::write) fn wording(&self, script: &Script) -> Wording<'_> {
        Wording {
            statement: &self.statement,
            params: Vec::new(),
            basis: Some(Basis {
                noun: "that undo",
                digest: Digest::of(&(script.text(), &self.notices, self.counts.to_string())),
            }),
        }
    }

    pub(in crate::write) fn in_words(&self) -> String {
        let mut words = format!(" It takes back the write of {}.", self.summary.time);
        words.extend(self.notices.iter().map(|notice| format!(" {notice}")));
        words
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

    /// Puts a transaction's error in the terms of an undo.
    pub(in crate::write) async fn explain<T>(
        &self,
        target: &Target<'_>,
        outcome: Result<T>,
    ) -> Result<T> {
        match outcome {
            // No caller's SQL and no trigger runs in an undo, so only its own checks can throw.
            Err(error)
                if error.meaning() == Some(Meaning::RaisedByUser) && error.halt.is_none() =>
            {
                let error = refusal(&error.message);
                match Box::pin(self.changed_rows(target)).await {
                    Ok(changed) if self.notices.is_empty() && !changed.is_empty() => {
                        let hint =
                            format!("`skip_changed` takes back the other rows. {}", error.hint);
                        Err(with_listing(error, &changed.in_words(&self.recorded)).with_hint(hint))
                    }
                    _ => Err(error),
                }
            }
            Err(error) if error.code == Code::PreviewTokenInvalid => Err(other_rows()),
            outcome => outcome,
        }
    }

    async fn changed_rows(&self, target: &Target<'_>) -> Result<ChangedRows> {
        let (record, tables) = load_with_tables(target.call, &self.summary.undo_id).await?;
        ChangedRows::find(target.database, &record, &tables).await
    }
}

/// The record, and its tables as they are now.
async fn load_with_tables(call: &Call, id: &str) -> Result<(Record, Vec<Writable>)> {
    let record = load(call, id).await?;
    let names: Vec<ObjectName> = record
        .tables
        .iter()
        .map(|it| ObjectName::parse(&it.name))
        .collect();
    let loaded = Writable::load(&unfiltered(call.database()?), &names).await?;
    let found = |(table, name): (Option<Writable>, &ObjectName)| table.ok_or_else(|| altered(name));
    let tables = loaded
        .into_iter()
        .zip(&names)
        .map(found)
        .collect::<Result<_>>()?;
    Ok((record, tables))
}

fn with_listing(error: Error, listing: &str) -> Error {
    Error::new(
        error.code,
        format!("{} {listing}", error.message),
        error.hint,
    )
}

fn other_rows() -> Error {
    refusal("Its rows cannot be told from others that have the same key and values")
}
