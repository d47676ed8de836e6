//! What a transaction would do: found by running it and rolling back, or foreseen from known counts.

use serde::Serialize;

use super::failure::may_be_our_clauses_fault;
use super::failure::over_cap;
use super::forms::Bound;
use super::{Changed, Transaction, counts_in, key_sum_in};
use crate::call::Rows;
use crate::driver::{Meaning, Written};
use crate::error::Result;
use crate::tsql::may_vary;
use crate::write::capture::{self, Capture, ChangedRow, Depth, SAMPLE_ROWS};
use crate::write::counting::Counts;
use crate::write::effects::Effects;
use crate::write::sample::{DrawnIdentity, Returned, Sample};
use crate::write::undo::{self, Undoable};
use crate::write::wrapper::Rehearsal;
use crate::write::{Failed, Outcome, Tally, Target, rehearse};

const MAY_VARY: &str = "Values that come from the clock, from chance or from a new identity will differ at the commit.";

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

#[derive(Serialize)]
pub struct Preview {
    #[serde(flatten)]
    pub undoable: Undoable,
    #[serde(flatten)]
    pub listing: Listing,
    #[serde(flatten)]
    pub returned: Returned,
    #[serde(flatten)]
    pub effects: Effects,
}

/// What reading has shown that a script would do.
pub struct Foreseen {
    /// Of each statement.
    pub rows: Vec<u64>,
    pub key_sum: Option<String>,
    /// The size of all the rows.
    pub bytes: u64,
    pub sample: Sample,
}

impl Transaction {
    /// Runs it and rolls back.
    pub async fn rehearse(&self, target: &Target<'_>) -> Result<Outcome<Preview>> {
        let mut depth = Depth::Whole;
        let mut captures = self.captures(target, depth);
        let mut outcome = self.rehearse_with(target, &captures, Bound::All).await;
        if let Err(failed) = &outcome
            && self.has_additions()
            && may_be_our_clauses_fault(failed)
        {
            depth = match failed.error.meaning() {
                Some(Meaning::RefusesTop) => Depth::Whole,
                Some(Meaning::RowTooWide) => Depth::Keys,
                _ => Depth::Nothing,
            };
            captures = self.captures(target, depth);
            outcome = self.rehearse_with(target, &captures, Bound::None).await;
        }
        let mut written = match outcome {
            Ok(written) => written,
            Err(failed) => return Err(self.explain(target, failed, &Tally::default()).await),
        };
        let counts = counts_in(&written)?;
        let bytes = captures.iter().map(|capture| capture.size(&written)).sum();
        let key_sum = key_sum_in(&written);
        let mut preview = self.foresee(target, &counts, key_sum, bytes, depth).await?;

        let mut changed = self.changed(&counts);
        let rows = captures
            .iter()
            .map(|capture| capture.take_rows(&mut written).unwrap_or_default());
        self.add_samples(&mut changed, captures.iter().zip(rows).collect());
        for ((_, dml, table), changed) in self.changes().zip(&changed) {
            let reason = capture::obstacle(dml, table)
                .or((depth == Depth::Nothing).then_some(capture::REFUSED));
            let notice = match reason {
                _ if changed.rows_affected <= changed.sample.len() as u64
                    || self.script.changes_schema() =>
                {
                    continue;
                }
                Some(reason) => format!("A statement's rows are not shown, since {reason}."),
                None => format!("At most the first {SAMPLE_ROWS} rows of a statement are shown."),
            };
            if !preview.notices.contains(&notice) {
                preview.notices.push(notice);
            }
        }
        preview
            .notices
            .extend(may_vary(self.script.text()).then(|| MAY_VARY.to_owned()));
        preview.notices.extend(Rows::notices(&written.output));
        preview.details.listing = Listing::of(changed, !written.output.sets.is_empty());
        preview.details.returned = Returned(written.output);
        Ok(preview)
    }

    /// The preview of a script whose counts are known without running it.
    pub async fn foresee_rows(
        &self,
        target: &Target<'_>,
        foreseen: Foreseen,
    ) -> Result<Outcome<Preview>> {
        let Foreseen {
            rows,
            key_sum,
            bytes,
            sample,
        } = foreseen;
        // Only running it shows how many of its rows the server drops.
        if self.tables[0].ignores_duplicates && self.changes().any(|(_, dml, _)| dml.inserts()) {
            return self.rehearse(target).await;
        }
        let counts = Counts::of_each(&rows);
        if counts.total() > target.row_limit() {
            return Err(over_cap(target, &counts.total().to_string()));
        }
        let mut preview = self
            .foresee(target, &counts, key_sum, bytes, Depth::Whole)
            .await?;
        if (sample.len() as u64) < counts.total() {
            preview
                .notices
                .push(format!("The first {} rows are shown.", sample.len()));
        }
        let table = self.tables[0].object.full_name().to_string();
        preview.details.listing = Listing::One { table, sample };
        Ok(preview)
    }

    /// `possible` is how much the server is able to capture.
    async fn foresee(
        &self,
        target: &Target<'_>,
        counts: &Counts,
        key_sum: Option<String>,
        bytes: u64,
        possible: Depth,
    ) -> Result<Outcome<Preview>> {
        let effects = self.effects(target).await?;
        let obstacle = match self.obstacle(target, counts).await? {
            None if possible != Depth::Whole => Some(capture::REFUSED.to_owned()),
            None if bytes > undo::MAX_BYTES => Some(undo::TOO_LARGE.to_owned()),
            obstacle => obstacle,
        };
        let depth = match &obstacle {
            _ if possible == Depth::Nothing => Depth::Nothing,
            Some(_) => Depth::Keys,
            None => Depth::Whole,
        };
        let mut notices = Vec::from_iter(effects.notice());
        notices.extend(self.binding_notice(target, counts, key_sum.is_some()));
        Ok(Outcome {
            tally: Tally {
                rows: Some(counts.total()),
                counts: Some(counts.to_text()),
                depth: Some(depth),
                key_sum,
            },
            notices,
            details: Preview {
                undoable: Undoable::foreseen(
                    counts.total(),
                    obstacle.or_else(|| undo::would_be_lost(target.call)),
                ),
                listing: Listing::Several {
                    statements: Vec::new(),
                },
                returned: Returned(Default::default()),
                effects,
            },
        })
    }

    async fn rehearse_with(
        &self,
        target: &Target<'_>,
        captures: &[Capture<'_>],
        bound: Bound,
    ) -> Result<Written, Failed> {
        let samples: String = captures.iter().map(Capture::sample).collect();
        let counted = self.counted(target, captures, target.row_limit(), bound);
        rehearse(target, Rehearsal(counted.rehearsal(&samples))).await
    }

    /// Only a script that changes nothing but rows has captures, so its positions are those of `changed`.
    fn add_samples(&self, changed: &mut [Changed], captured: Vec<(&Capture, Vec<ChangedRow>)>) {
        let dml_of = |row: &ChangedRow| self.script.statements().get(row.statement)?.dml();
        let first_drawn = |(capture, rows): &(&Capture, Vec<ChangedRow>)| {
            rows.iter()
                .find_map(|row| DrawnIdentity::of(row, dml_of(row)?, capture))
        };
        let drawn: Vec<DrawnIdentity> = captured.iter().filter_map(first_drawn).collect();
        for (capture, rows) in captured {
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
    }
}

impl Listing {
    /// Rows that the script returns have `columns` too, so a sample cannot stand beside them.
    fn of(mut statements: Vec<Changed>, returns_rows: bool) -> Self {
        match statements.pop() {
            Some(Changed { table, sample, .. }) if statements.is_empty() && !returns_rows => {
                Self::One { table, sample }
            }
            last => {
                statements.extend(last);
                Self::Several { statements }
            }
        }
    }
}
