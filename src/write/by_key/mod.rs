//! Writes whose rows are all read first, and then changed by their keys: a sync, and a delete with its dependents.
//!
//! The commit reads them again. Its token holds a digest of them, so it fails if they are no longer those of the preview.

mod delete;
mod order;
mod parents;
mod steps;
mod sync;
mod table_change;
mod unchanged;

use std::ops::ControlFlow;

use serde::Serialize;

pub use self::delete::delete;
use self::steps::Step;
pub use self::sync::{SyncRequest, sync};
use self::table_change::TableChange;
use self::unchanged::Unchanged;
use super::orphans::LeftBehind;
use super::outcome::{Outcome, Tally};
use super::own_script::OwnScript;
use super::reports::Counts;
use super::target::Target;
use super::transaction::{Binding, Foreseen, Previewed, Summary, Transaction};
use super::wording::Basis;
use crate::call::{Call, Reply};
use crate::catalog::Gaps;
use crate::error::Result;
use crate::identity::Digest;
use crate::privacy::Purpose;
use crate::rows::Tables;
use crate::rows::follow::{Deletion, Link};
use crate::rows::supply::Supply;

/// A write, or the reply which says that there is nothing to write.
pub type Prepared = ControlFlow<Reply, (Transaction, Box<ByKey>)>;

pub struct ByKey {
    draft: Draft,
    steps: Vec<Step>,
    pub(super) basis: Basis,
    /// What the transaction's check of its rows must give.
    unchanged: Option<String>,
}

/// What is to be written, in no order yet.
struct Draft {
    tables: Tables,
    changes: Vec<TableChange>,
    /// The links whose rows are all among the deleted ones.
    followed: Vec<Link>,
    summary: Summary,
    gaps: Gaps,
    notices: Vec<String>,
    /// Tells the audit log and the person who is asked where the rows come from.
    origin: String,
}

#[derive(Serialize)]
struct Nothing {
    rows_affected: u64,
    #[serde(flatten)]
    summary: Summary,
    #[serde(flatten)]
    gaps: Gaps,
}

impl Draft {
    /// `noun` is what a token that no longer fits was for.
    async fn finish(mut self, call: &Call, noun: &'static str) -> Result<Prepared> {
        self.changes.retain(|change| change.row_count() > 0);
        if self.changes.is_empty() {
            let body = Nothing {
                rows_affected: 0,
                summary: self.summary,
                gaps: self.gaps,
            };
            let reply = Reply::about(call.database()?, body).committed(false);
            return Ok(ControlFlow::Break(
                reply
                    .notice("There is nothing to write.")
                    .notices(self.notices),
            ));
        }
        self.changes.iter_mut().for_each(TableChange::sort);
        let steps = steps::in_order(&self.changes);
        let checked_values = self.changes.iter().map(Unchanged::value_count);
        let mut supply = Supply::for_values(
            steps
                .iter()
                .map(Step::value_count)
                .chain(checked_values)
                .sum(),
        );
        let mut unchanged = Unchanged::default();
        for change in &self.changes {
            unchanged.add(change, &mut supply)?;
        }
        let (check, unchanged) = unchanged.finish().unzip();
        let mut script = OwnScript::default();
        script.comment(&self.origin);
        for step in &steps {
            step.add_to(&mut script, &mut supply, &self.tables.database)
                .await?;
        }
        let tables = self.changes.iter().map(|it| (*it.inserted.table).clone());
        let mut transaction = Transaction::supplied(tables.collect(), script.finish()?, supply);
        transaction.binding = check.map_or(Binding::NotNeeded, Binding::ByValues);
        let filters = self.changes.iter().flat_map(|change| &change.filter);
        transaction.callers_params = filters.flat_map(|it| it.params.0.clone()).collect();
        let digest = Digest::of(&Vec::from_iter(
            self.changes.iter().map(TableChange::digest),
        ));
        let write = ByKey {
            draft: self,
            steps,
            unchanged,
            basis: Basis { noun, digest },
        };
        Ok(ControlFlow::Continue((transaction, Box::new(write))))
    }
}

/// Refuses, before its rows are read, a write that no approval could allow.
async fn require_within_cap(call: &Call, rows: u64, is_cut: bool) -> Result<()> {
    if rows <= call.database()?.policy().max_confirmed_rows {
        return Ok(());
    }
    let at_least = if is_cut { "at least " } else { "" };
    let target = Target::of(call, &[], Purpose::Change).await?;
    Err(target.over_cap(&format!("{at_least}{rows}")))
}

impl ByKey {
    pub(super) fn row_count(&self) -> u64 {
        self.steps.iter().map(Step::row_count).sum()
    }

    /// A commit must change just these rows, whether or not it had a preview.
    pub(super) fn expected(&self, previewed: &Tally) -> Tally {
        Tally {
            key_sum: self.unchanged.clone(),
            ..previewed.expecting(&self.counts())
        }
    }

    fn counts(&self) -> Counts {
        Counts::of_each(&Vec::from_iter(self.steps.iter().map(Step::row_count)))
    }

    pub(super) fn in_words(&self) -> String {
        format!(" {}.", self.draft.origin)
    }

    pub(super) fn notices(&self) -> &[String] {
        &self.draft.notices
    }

    pub(super) async fn preview(
        &self,
        target: &Target<'_>,
        transaction: &Transaction,
    ) -> Result<Outcome<Previewed>> {
        let Draft { changes, .. } = &self.draft;
        let deletion = Deletion {
            deleted: changes.iter().map(|change| &change.deleted).collect(),
            updated: changes
                .iter()
                .map(|change| (&change.before, &change.after))
                .collect(),
            followed: &self.draft.followed,
        };
        let mut left_behind = LeftBehind::by_rows(&self.draft.tables, &deletion).await;
        left_behind.gaps.extend(self.draft.gaps.0.clone());
        let foreseen = Foreseen {
            counts: self.counts(),
            key_sum: None,
            bytes: changes.iter().map(TableChange::bytes).sum(),
        };
        let samples = self.steps.iter().map(Step::sample).collect();
        let mut preview = transaction.foresee_each(target, foreseen, samples).await?;
        preview.details.summary = self.draft.summary.clone();
        preview.notices.extend_from_slice(self.notices());
        if self.row_count() > changes.iter().map(TableChange::row_count).sum() {
            preview.notices.push(
                "Foreign keys run in a circle here, so some rows are written in two steps."
                    .to_owned(),
            );
        }
        left_behind.add_to(&mut preview)?;
        Ok(preview)
    }
}
