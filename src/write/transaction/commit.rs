//! Commits a transaction, if it changes what its preview did, and keeps what would undo it.

use serde::Serialize;

use super::failure::{
    counts_in, notice_if_undone, require_as_previewed, should_retry_without_clauses,
};
use super::forms::Top;
use super::listing::Changed;
use super::plan::CapturePlan;
use super::{Binding, Transaction};
use crate::call::Rows;
use crate::driver::{Meaning, WriteRequest, Written};
use crate::error::Result;
use crate::write::approval::Approved;
use crate::write::attempt::Attempt;
use crate::write::capture::{Capture, Depth};
use crate::write::counting::{Counted, KeySum};
use crate::write::outcome::{Outcome, Tally};
use crate::write::packed_changes::PackedChanges;
use crate::write::reports::Counts;
use crate::write::row_change::CAPTURE_REFUSED;
use crate::write::sample::{Keys, Returned};
use crate::write::target::Target;
use crate::write::undo::{self, Undoable};
use crate::write::wrapper::{Commit, Fallback};

#[derive(Serialize)]
pub struct Committed {
    #[serde(flatten)]
    undoable: Undoable,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    keys: Vec<Keys>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    statements: Vec<Changed>,
    #[serde(flatten)]
    pub returned: Returned,
}

impl Transaction {
    /// `expected` is empty if there was no preview.
    pub(in crate::write) async fn commit(
        &self,
        target: &Target<'_>,
        attempt: &mut Attempt<'_>,
        approved: Approved,
        expected: &Tally,
    ) -> Result<Outcome<Committed>> {
        let plan = CapturePlan::new(self, target, expected.depth.unwrap_or(Depth::Whole));
        let commit = Commit {
            request: plan.commit_request(target, expected),
            fallback: plan.fallback(target, expected),
        };
        match attempt.send(target, approved, commit).await {
            Ok(written) => plan.conclude(target, written, expected).await,
            Err(failed) => Err(self.explain(target, failed, expected).await),
        }
    }
}

impl CapturePlan<'_> {
    pub(super) fn commit_request(&self, target: &Target, expected: &Tally) -> WriteRequest {
        let (counts, keys) = (expected.counts.as_ref(), expected.key_sum.as_deref());
        self.counted_for_commit(target, expected)
            .commit(counts, keys)
    }

    fn counted_for_commit(&self, target: &Target, expected: &Tally) -> Counted<'_> {
        let cap = target.database.policy().max_write_rows;
        let row_limit = cap.max(expected.rows.unwrap_or(0));
        let mut counted = self.counted(target, row_limit, Top::LeftOut);
        if expected.key_sum.is_none() {
            counted.key_sum = None;
        } else if counted.key_sum.is_none() {
            // The keys can no longer be found, so nothing may equal those of the preview.
            counted.key_sum = Some(KeySum::After("NULL".to_owned()));
        }
        counted
    }

    fn fallback(&self, target: &Target, expected: &Tally) -> Option<Fallback> {
        let Transaction {
            script, binding, ..
        } = self.transaction;
        if script.is_one_schema_change() {
            let counted = self.counted_for_commit(target, expected);
            return Some(Fallback {
                request: counted.without_transaction(),
                applies: |failed| failed.error.meaning() == Some(Meaning::RefusesTransaction),
            });
        }
        let needs_captures = expected.key_sum.is_some() && matches!(binding, Binding::ByCapture);
        if self.captures.is_empty() || needs_captures {
            return None;
        }
        let uncaptured = CapturePlan::new(self.transaction, target, Depth::Nothing);
        Some(Fallback {
            request: uncaptured.commit_request(target, expected),
            applies: should_retry_without_clauses,
        })
    }

    /// Reads the reply to a commit. An error means that it did not match its preview, and was rolled back.
    async fn conclude(
        &self,
        target: &Target<'_>,
        mut written: Written,
        expected: &Tally,
    ) -> Result<Outcome<Committed>> {
        let script = &self.transaction.script;
        let counts = counts_in(&written)?;
        require_as_previewed(script, &counts, &written, expected)?;

        // The write has been applied, so nothing from here on may fail the call.
        let captured = self.take_all_rows(&mut written);
        let keys = captured
            .iter()
            .filter_map(|(capture, changes)| Keys::of(capture, changes))
            .collect();
        let undoable = self.keep_undo(target, captured, &counts).await;
        let statements = match script.statements() {
            [_] => Vec::new(),
            _ => self.transaction.changed(&counts),
        };
        let mut tally = Tally::of(counts);
        if script.row_changes().next().is_none() {
            tally.rows = None;
        }
        let mut notices = Vec::from_iter(notice_if_undone(&written));
        notices.extend(Rows::notices(&written.output));
        Ok(Outcome {
            tally,
            notices,
            details: Committed {
                undoable,
                keys,
                statements,
                returned: Returned(written.output),
            },
        })
    }

    async fn keep_undo(
        &self,
        target: &Target<'_>,
        captured: Vec<(&Capture<'_>, PackedChanges)>,
        counts: &Counts,
    ) -> Undoable {
        if counts.total() == 0 {
            return Undoable::default();
        }
        let obstacle = self.transaction.undo_obstacle(target, counts).await;
        match (obstacle, self.depth) {
            (Err(error), _) => Undoable::not(error),
            (Ok(Some(obstacle)), _) => Undoable::not(obstacle),
            (Ok(None), Depth::Nothing) => Undoable::not(CAPTURE_REFUSED),
            (Ok(None), Depth::Keys) => Undoable::not("its rows are too large to capture"),
            (Ok(None), Depth::Whole) => undo::keep(target, captured, counts.total()).await,
        }
    }
}
