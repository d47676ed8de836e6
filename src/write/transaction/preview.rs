//! What a transaction would do: found by running it and rolling back, or foreseen from known counts.

use serde::Serialize;

use super::Transaction;
use super::failure::{counts_in, notice_if_undone, should_retry_without_clauses};
use super::forms::Top;
use super::listing::{Changed, Listing};
use super::plan::CapturePlan;
use crate::call::Rows;
use crate::driver::{Meaning, Output};
use crate::error::Result;
use crate::files::import::ReadAs;
use crate::tsql::may_vary;
use crate::write::attempt::rehearse;
use crate::write::capture::{Depth, SAMPLE_ROWS};
use crate::write::effects::Effects;
use crate::write::outcome::{Outcome, Tally};
use crate::write::reports::{self, Counts};
use crate::write::row_change::CAPTURE_REFUSED;
use crate::write::sample::{Returned, Sample};
use crate::write::target::Target;
use crate::write::undo::{self, Undoable};
use crate::write::wrapper::Rehearsal;

const MAY_VARY: &str = "Values that come from the clock, from chance or from a new identity will differ at the commit.";

#[derive(Serialize)]
pub struct Previewed {
    #[serde(flatten)]
    pub summary: Summary,
    pub read_as: Option<ReadAs>,
    pub create_table: Option<String>,
    #[serde(flatten)]
    undoable: Undoable,
    #[serde(flatten)]
    listing: Listing,
    #[serde(flatten)]
    pub returned: Returned,
    #[serde(flatten)]
    pub effects: Effects,
}

/// What an upsert or a sync does to how many rows.
#[derive(Clone, Default, Serialize)]
pub struct Summary {
    pub rows_updated: Option<u64>,
    pub rows_inserted: Option<u64>,
    pub rows_deleted: Option<u64>,
    pub rows_unchanged: Option<u64>,
    /// Those that a sync keeps, though the source lacks them.
    pub rows_only_here: Option<u64>,
}

/// What a script would change, as running it or reading has shown.
pub struct Foreseen {
    pub counts: Counts,
    pub key_sum: Option<String>,
    /// The size of all the rows that it would capture.
    pub bytes: u64,
}

impl Transaction {
    /// Runs it and rolls back.
    pub(in crate::write) async fn rehearse(
        &self,
        target: &Target<'_>,
    ) -> Result<Outcome<Previewed>> {
        let row_limit = target.row_limit();
        let mut plan = CapturePlan::new(self, target, Depth::Whole);
        let mut outcome = rehearse(target, plan.rehearsal(target, row_limit, Top::Added)).await;
        // A migration is not worth running twice.
        if let Err(failed) = &outcome
            && !self.script.changes_schema()
            && should_retry_without_clauses(failed)
        {
            let depth = match failed.error.meaning() {
                Some(Meaning::RefusesTop) => Depth::Whole,
                Some(Meaning::RowTooWide) => Depth::Keys,
                _ => Depth::Nothing,
            };
            plan = CapturePlan::new(self, target, depth);
            outcome = rehearse(target, plan.rehearsal(target, row_limit, Top::LeftOut)).await;
        }
        let mut written = match outcome {
            Ok(written) => written,
            Err(failed) => return Err(self.explain(target, failed, &Tally::default()).await),
        };
        let foreseen = Foreseen {
            counts: counts_in(&written)?,
            key_sum: reports::key_sum(&written),
            bytes: plan.captures.iter().map(|it| it.size(&written)).sum(),
        };
        let mut changed = self.changed(&foreseen.counts);
        self.add_samples(&mut changed, plan.take_rows(&mut written));

        let mut notices = plan.notices_on_unshown_rows(&changed);
        notices.extend(notice_if_undone(&written));
        if may_vary(self.script.text()) {
            notices.push(MAY_VARY.to_owned());
        }
        notices.extend(Rows::notices(&written.output));
        let listing = Listing::of(changed, !written.output.sets.is_empty());
        let mut preview = plan.preview(target, foreseen, listing).await?;
        preview.notices.extend(notices);
        preview.details.returned = Returned(written.output);
        Ok(preview)
    }

    /// The preview of a script on one table, whose counts are known without running it.
    pub(in crate::write) async fn foresee(
        &self,
        target: &Target<'_>,
        foreseen: Foreseen,
        mut sample: Sample,
    ) -> Result<Outcome<Previewed>> {
        let table = &self.tables[0];
        // Only running it shows how many of its rows the server drops.
        if table.ignores_duplicates && self.changes().any(|change| change.dml.inserts()) {
            return self.rehearse(target).await;
        }
        let (rows, shown) = (foreseen.counts.total(), sample.len() as u64);
        target.require_within_limit(rows)?;
        sample.narrow(table);
        let table = table.object.full_name().to_string();
        let listing = Listing::One { table, sample };
        let plan = CapturePlan::new(self, target, Depth::Whole);
        let mut preview = plan.preview(target, foreseen, listing).await?;
        if shown < rows {
            let notice = format!("The first {shown} rows are shown.");
            preview.notices.push(notice);
        }
        Ok(preview)
    }

    /// The same, with a sample for each statement.
    pub(in crate::write) async fn foresee_each(
        &self,
        target: &Target<'_>,
        foreseen: Foreseen,
        samples: Vec<Sample>,
    ) -> Result<Outcome<Previewed>> {
        let mut changed = self.changed(&foreseen.counts);
        for (statement, sample) in changed.iter_mut().zip(samples) {
            statement.sample = sample;
        }
        let is_cut = changed
            .iter()
            .any(|it| it.rows_affected > it.sample.len() as u64);
        let plan = CapturePlan::new(self, target, Depth::Whole);
        let mut preview = plan
            .preview(target, foreseen, Listing::of(changed, false))
            .await?;
        if is_cut {
            preview.notices.push(only_first_rows());
        }
        Ok(preview)
    }
}

fn only_first_rows() -> String {
    format!("At most the first {SAMPLE_ROWS} rows of a statement are shown.")
}

impl CapturePlan<'_> {
    pub(super) fn rehearsal(&self, target: &Target, row_limit: u64, top: Top) -> Rehearsal {
        Rehearsal(self.counted(target, row_limit, top).rehearsal())
    }

    async fn preview(
        &self,
        target: &Target<'_>,
        Foreseen {
            counts,
            key_sum,
            bytes,
        }: Foreseen,
        listing: Listing,
    ) -> Result<Outcome<Previewed>> {
        let effects = self.transaction.effects(target).await?;
        let obstacle = match self.transaction.undo_obstacle(target, &counts).await? {
            None if self.depth != Depth::Whole => Some(CAPTURE_REFUSED.to_owned()),
            None if bytes > undo::MAX_BYTES => Some(undo::TOO_LARGE.to_owned()),
            obstacle => obstacle,
        };
        let depth_of_commit = match self.depth {
            Depth::Whole if obstacle.is_some() => Depth::Keys,
            depth => depth,
        };
        let obstacle = match obstacle {
            None => undo::would_not_be_kept(target.call, bytes).await,
            obstacle => obstacle,
        };
        let notices = [
            effects.notice(),
            self.binding_notice(&counts, key_sum.is_some()),
        ];
        Ok(Outcome {
            notices: notices.into_iter().flatten().collect(),
            details: Previewed {
                summary: Summary::default(),
                read_as: None,
                create_table: None,
                undoable: Undoable::foreseen(counts.total(), obstacle),
                listing,
                returned: Returned(Output::default()),
                effects,
            },
            tally: Tally {
                depth: Some(depth_of_commit),
                key_sum,
                ..Tally::of(counts)
            },
        })
    }

    fn notices_on_unshown_rows(&self, changed: &[Changed]) -> Vec<String> {
        let mut notices = Vec::new();
        if self.transaction.script.changes_schema() {
            return notices;
        }
        let not_shown = |reason| format!("A statement's rows are not shown, since {reason}.");
        for (change, changed) in self.transaction.changes().zip(changed) {
            if changed.rows_affected <= changed.sample.len() as u64 {
                continue;
            }
            let notice = match change.capturable_table() {
                Err(reason) => not_shown(reason),
                Ok(_) if self.depth == Depth::Nothing => not_shown(CAPTURE_REFUSED),
                Ok(_) => only_first_rows(),
            };
            if !notices.contains(&notice) {
                notices.push(notice);
            }
        }
        notices
    }
}
