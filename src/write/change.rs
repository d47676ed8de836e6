//! `Write`: a script that commits as one transaction. Its kinds differ in how they are previewed.

use std::sync::Arc;

use serde::Serialize;

use super::approval::Approved;
use super::attempt::Attempt;
use super::bulk::Bulk;
use super::by_key::ByKey;
use super::migration::{self, Migration};
use super::outcome::Outcome;
use super::protocol::Change;
use super::row_edit::RowEdit;
use super::target::Target;
use super::transaction::{Committed, Previewed, Transaction};
use super::undo::Undo;
use super::wording::Wording;
use crate::error::Result;
use crate::privacy::Purpose;
use crate::tsql::Outline;

pub struct Write {
    pub transaction: Transaction,
    pub preview: Preview,
}

/// How a write shows what it would do, with what that takes.
pub enum Preview {
    /// It runs, and rolls back.
    Rehearsal,
    /// It reads the rows that its filters pick.
    Edit(RowEdit),
    /// It reads the rows that have the keys of the given ones.
    Bulk(Box<Bulk>),
    /// It shows the rows that it has read already.
    ByKey(Box<ByKey>),
    /// It checks syntax and targets, and runs only if that is asked for.
    Migration(Migration),
    /// It runs and rolls back, and must change just the rows that were recorded.
    Undo(Undo),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Details {
    Previewed(Box<Previewed>),
    Committed(Committed),
    Steps(migration::Steps),
}

impl Change for Write {
    const PURPOSE: Purpose = Purpose::Change;

    fn wording(&self) -> Wording<'_> {
        let script = &self.transaction.script;
        let basis = match &self.preview {
            Preview::Rehearsal | Preview::Edit(_) => None,
            Preview::Bulk(bulk) => Some(bulk.basis),
            Preview::ByKey(rows) => Some(rows.basis),
            Preview::Migration(migration) => migration.basis(script),
            Preview::Undo(undo) => return undo.wording(script),
        };
        Wording {
            statement: script.text(),
            params: self.transaction.params().collect(),
            basis,
        }
    }

    fn batches(&self) -> Result<Vec<Arc<Outline>>> {
        Ok(self.transaction.script.outlines_to_judge())
    }

    fn may_change_schema(&self) -> bool {
        self.transaction.script.changes_schema()
    }

    fn check(&self, target: &Target) -> Result<()> {
        let Transaction { script, tables, .. } = &self.transaction;
        match &self.preview {
            Preview::Bulk(bulk) => target.require_within_limit(bulk.least_rows()),
            Preview::ByKey(rows) => target.require_within_limit(rows.row_count()),
            Preview::Undo(undo) => undo.require_same_tables(target, script, tables),
            _ => Ok(()),
        }
    }

    async fn in_words(&self, target: &Target<'_>) -> Result<String> {
        let effects = self.transaction.effects(target).await?.in_words();
        Ok(match &self.preview {
            Preview::Rehearsal | Preview::Edit(_) => effects,
            Preview::Bulk(bulk) => effects + &bulk.in_words(),
            Preview::ByKey(rows) => effects + &rows.in_words(),
            Preview::Migration(migration) => {
                effects + &migration.in_words(&self.transaction.script).await
            }
            Preview::Undo(undo) => undo.in_words() + &effects,
        })
    }

    async fn preview(&self, target: &Target<'_>) -> Result<Outcome<impl Serialize + Send>> {
        let transaction = &self.transaction;
        let previewed = match &self.preview {
            Preview::Rehearsal => transaction.rehearse(target).await?,
            Preview::Edit(edit) => edit.preview(target, transaction).await?,
            Preview::Bulk(bulk) => bulk.preview(target, transaction).await?,
            Preview::ByKey(rows) => Box::pin(rows.preview(target, transaction)).await?,
            Preview::Migration(migration) => {
                let steps = migration.preview(target, transaction).await?;
                return Ok(steps.map(Details::Steps));
            }
            Preview::Undo(undo) => {
                let rehearsal = transaction.rehearse(target).await;
                let mut previewed = undo.explain(target, rehearsal).await?;
                undo.require_same_counts(&previewed.tally)?;
                previewed.notices.extend_from_slice(&undo.notices);
                previewed
            }
        };
        Ok(previewed.map(|details| Details::Previewed(Box::new(details))))
    }

    async fn commit(
        &self,
        target: &Target<'_>,
        attempt: &mut Attempt<'_>,
        approved: Approved,
    ) -> Result<Outcome<impl Serialize + Send>> {
        let transaction = &self.transaction;
        let expected = match &self.preview {
            Preview::Undo(undo) => approved.previewed().expecting(&undo.counts),
            Preview::ByKey(rows) => rows.expected(approved.previewed()),
            _ => approved.previewed().clone(),
        };
        let outcome = transaction
            .commit(target, attempt, approved, &expected)
            .await;
        let mut committed = match &self.preview {
            Preview::Rehearsal | Preview::Edit(_) | Preview::Bulk(_) | Preview::ByKey(_) => {
                outcome?
            }
            Preview::Migration(_) => {
                let steps = migration::committed(&transaction.script, outcome?);
                return Ok(steps.map(Details::Steps));
            }
            Preview::Undo(undo) => {
                let committed = undo.explain(target, outcome).await?;
                undo.forget(target.call).await;
                committed
            }
        };
        // Where previews are turned off, nothing has yet said what was read and what was left out.
        if expected.rows.is_none() {
            committed.notices.extend_from_slice(self.preview.notices());
        }
        Ok(committed.map(Details::Committed))
    }
}

impl Preview {
    fn notices(&self) -> &[String] {
        match self {
            Self::Bulk(bulk) => bulk.notices(),
            Self::ByKey(rows) => rows.notices(),
            Self::Undo(undo) => &undo.notices,
            Self::Rehearsal | Self::Edit(_) | Self::Migration(_) => &[],
        }
    }
}
