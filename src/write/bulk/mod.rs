//! Inserting a file's rows, and upserting. The rows reach the server as a table, so the statements
//! are the same few however many there are.

mod column_names;
mod file;
mod given;
mod mapping;
mod matching;
pub mod new_table;
mod plan;
mod problems;

use std::sync::Arc;

use self::file::Origin;
pub use self::file::{Import, Table, read_file};
use self::given::unreadable;
pub use self::given::{GivenRows, LOST_CHARACTERS};
pub use self::mapping::Mapping;
use self::matching::{Matches, rows_matching};
use self::plan::Plan;
pub use self::plan::require_complete;
pub use self::problems::Problems;
use super::capture::{BYTES_PER_VALUE, SAMPLE_ROWS};
use super::outcome::Outcome;
use super::own_script::OwnScript;
use super::reports::Counts;
use super::sample::{Cell, Sample};
use super::target::Target;
use super::transaction::{Binding, Foreseen, Previewed, Summary, Transaction};
use super::wording::Basis;
use crate::call::Call;
use crate::driver::{Numbered, ParamValue};
use crate::error::Result;
use crate::rows::supply::Supply;

const NOT_UNIQUE: &str = "The key is not unique in the table: a given row matches several, and each of them gets its values.";
/// About what a packed value takes beside its text or its bytes.
const PACKED_BYTES_PER_VALUE: usize = 5;

pub struct Bulk {
    plan: Plan,
    pub(super) basis: Basis,
    file: Option<Origin>,
    /// What follows `FROM` in a query for the given rows.
    source: String,
    /// The given rows, unless the transaction holds them for a temporary table.
    few_rows: Vec<Numbered>,
    row_count: u64,
    bytes: u64,
}

impl Bulk {
    pub async fn prepare(
        call: &Call,
        given: GivenRows,
        file: Option<Origin>,
    ) -> Result<(Transaction, Self)> {
        given.check(call.database()?).await?;
        let GivenRows {
            plan,
            rows,
            carriers,
            ..
        } = given;
        let basis = match &file {
            Some(file) => Basis {
                noun: "the file",
                digest: file.digest,
            },
            None => Basis {
                noun: "`rows`",
                digest: rows.digest(),
            },
        };
        let (row_count, values) = (rows.count(), rows.count() * plan.columns.len());
        let bytes = rows.bytes() + values * (BYTES_PER_VALUE - PACKED_BYTES_PER_VALUE);

        let (mut supply, mut few_rows) = (Supply::for_values(values), Vec::new());
        let source = if supply.is_inline() && !rows.has_spilled() {
            few_rows = rows.first(row_count, |_| true).await.map_err(unreadable)?;
            supply.add_numbered(&plan.columns(), few_rows.clone())
        } else {
            supply.add_packed(&plan.columns(), carriers, rows)
        };
        for staged in &mut supply.staged {
            let progress = call.client.progress.clone();
            staged.report = Some(Arc::new(move |sent| {
                progress.report(format!("{sent} of {row_count} rows sent."))
            }));
        }
        let mut script = OwnScript::default();
        if let Some(file) = &file {
            script.comment(&format!("From {}", file.name));
            if file.is_for_new_table {
                script.change_schema(&new_table::statement(&plan.table));
            }
        }
        plan.add_statements(&mut script, &source);
        let mut transaction =
            Transaction::supplied(vec![plan.table.clone()], script.finish()?, supply);
        if let Some(rows) = plan.updated_rows(&source) {
            transaction.binding = Binding::ByQuery(rows);
        }
        let bulk = Self {
            plan,
            basis,
            file,
            source,
            few_rows,
            row_count: row_count as u64,
            bytes: bytes as u64,
        };
        Ok((transaction, bulk))
    }

    /// How many rows it is sure to write. An upsert may find that none of its own differs.
    pub(super) fn least_rows(&self) -> u64 {
        if self.plan.is_upsert() {
            0
        } else {
            self.row_count
        }
    }

    /// Tells the person who is asked where the rows come from.
    pub(super) fn in_words(&self) -> String {
        let of_file = |file: &Origin| format!(" Its rows come from the file {}.", file.name);
        self.file.as_ref().map(of_file).unwrap_or_default()
    }

    pub(super) fn notices(&self) -> &[String] {
        self.file.as_ref().map_or(&[], |file| &file.notices)
    }

    pub(super) async fn preview(
        &self,
        target: &Target<'_>,
        transaction: &Transaction,
    ) -> Result<Outcome<Previewed>> {
        let plan = &self.plan;
        if !plan.is_upsert() {
            let matches = Matches {
                updated: 0,
                inserted: plan.groups.iter().map(|group| group.rows).collect(),
                key_sum: None,
            };
            let rows = self.first_rows(transaction, SAMPLE_ROWS, |_| true).await?;
            let mut sample = Sample::of_columns(plan.columns());
            sample.after = rows.iter().map(|(_, row)| self.cells(row)).collect();
            return self.foresee(target, transaction, matches, sample).await;
        }

        let found = matching::find(target, plan, &self.source, transaction).await?;
        if found.matches.inserted.iter().any(|&rows| rows > 0) {
            plan.require_complete()?;
        }
        let is_written = |(number, _): &Numbered| found.first_written.contains(&u64::from(*number));
        let written = self
            .first_rows(transaction, found.first_written.len(), is_written)
            .await?;
        let mut sample = self.sample_of_upsert(target, &written).await?;
        sample.changed_columns = Some(found.changed_columns).filter(|names| !names.is_empty());
        let rows_updated = found.matches.updated;
        let mut preview = self
            .foresee(target, transaction, found.matches, sample)
            .await?;
        preview.details.summary = Summary {
            rows_updated: Some(rows_updated),
            // The server may drop some of the new rows as duplicates.
            rows_inserted: Some(preview.tally.rows.unwrap_or(0).saturating_sub(rows_updated)),
            rows_unchanged: Some(found.unchanged),
            ..Summary::default()
        };
        if found.surplus > 0 {
            preview.notices.push(NOT_UNIQUE.to_owned());
        }
        Ok(preview)
    }

    async fn first_rows(
        &self,
        transaction: &Transaction,
        most: usize,
        is_wanted: impl Fn(&Numbered) -> bool,
    ) -> Result<Vec<Numbered>> {
        match transaction.staged() {
            [staged] => staged.rows.first(most, is_wanted).await.map_err(unreadable),
            _ => Ok(self
                .few_rows
                .iter()
                .filter(|row| is_wanted(row))
                .take(most)
                .cloned()
                .collect()),
        }
    }

    async fn foresee(
        &self,
        target: &Target<'_>,
        transaction: &Transaction,
        matches: Matches,
        sample: Sample,
    ) -> Result<Outcome<Previewed>> {
        let makes_table = self.file.as_ref().is_some_and(|file| file.is_for_new_table);
        let mut rows = matches.inserted;
        if makes_table || !self.plan.updated().is_empty() {
            rows.insert(0, matches.updated);
        }
        let counts = Counts::of_each(&rows);
        // An updated row is held both before and after.
        let held_rows = counts.total() + matches.updated;
        let foreseen = Foreseen {
            counts,
            key_sum: matches.key_sum,
            bytes: self.bytes * held_rows / self.row_count,
        };
        let mut preview = transaction.foresee(target, foreseen, sample).await?;
        preview.notices.extend_from_slice(self.notices());
        preview.details.read_as = self.file.as_ref().map(|file| file.read_as.clone());
        preview.details.create_table = makes_table.then(|| new_table::statement(&self.plan.table));
        Ok(preview)
    }

    /// A given row is shown beside each row of the table that has its key.
    async fn sample_of_upsert(&self, target: &Target<'_>, rows: &[Numbered]) -> Result<Sample> {
        let mut sample = Sample::of_columns(self.plan.columns());
        for ((_, row), matches) in rows
            .iter()
            .zip(rows_matching(target, &self.plan, rows).await?)
        {
            if matches.is_empty() {
                sample.before.push(None);
                sample.after.push(self.cells(row));
            }
            for before in matches {
                let mut after = self.cells(row);
                for (at, cell) in after.iter_mut().flatten().enumerate() {
                    if self.plan.optional.contains(&at) && row[at] == ParamValue::Null {
                        *cell = Cell::stored(before[at].clone());
                    }
                }
                sample
                    .before
                    .push(Some(before.into_iter().map(Cell::stored).collect()));
                sample.after.push(after);
            }
        }
        sample.before.truncate(SAMPLE_ROWS);
        sample.after.truncate(SAMPLE_ROWS);
        Ok(sample)
    }

    fn cells(&self, row: &[ParamValue]) -> Option<Vec<Cell>> {
        let cell = |(at, value): (usize, &ParamValue)| match value {
            _ if self.file.as_ref().is_some_and(|file| file.masked[at]) => {
                Cell::Masked { masked: true }
            }
            ParamValue::Null if self.plan.column(at).is_identity => Cell::GENERATED,
            ParamValue::Null if self.plan.optional.contains(&at) => Cell::Default { default: true },
            value => Cell::stored(value.clone().into()),
        };
        Some(row.iter().enumerate().map(cell).collect())
    }
}
