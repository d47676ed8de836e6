//! What one run of a transaction captures. The request is written from this plan, and the reply is read by it.

use super::{Binding, Transaction};
use crate::driver::Written;
use crate::write::capture::{Capture, Captured, Depth};
use crate::write::counting::KeySum;
use crate::write::key_hash;
use crate::write::packed_changes::PackedChanges;
use crate::write::reports::Counts;
use crate::write::row_change::{CAPTURE_REFUSED, RowChange};
use crate::write::target::Target;

pub(super) struct CapturePlan<'a> {
    pub transaction: &'a Transaction,
    pub depth: Depth,
    /// There is one for each table of which something is captured.
    pub captures: Vec<Capture<'a>>,
    pub key_sum: Option<KeySum>,
    /// For each statement, why its keys cannot be compared with the preview's, if they cannot.
    unbound: Vec<Option<&'static str>>,
}

impl<'a> CapturePlan<'a> {
    pub fn new(transaction: &'a Transaction, target: &Target, depth: Depth) -> Self {
        let mut plan = Self {
            transaction,
            depth,
            captures: captures(transaction, target, depth),
            key_sum: None,
            unbound: transaction.unbound(target),
        };
        plan.key_sum = plan.key_sum(target);
        plan
    }

    /// The capture that gets this statement's rows.
    pub fn capture_of(&self, change: &RowChange) -> Option<&Capture<'a>> {
        self.captures.iter().find(|capture| covers(capture, change))
    }

    /// Each capture of a rehearsal, with its first rows.
    pub fn take_rows(&self, written: &mut Written) -> Vec<Captured<'_>> {
        let mut captured = Vec::new();
        for capture in &self.captures {
            if let Some(rows) = capture.take_rows(written) {
                captured.push(Captured { capture, rows });
            }
        }
        captured
    }

    /// Each capture of a commit that got rows, with them, if they have all arrived.
    pub fn take_all_rows(&self, written: &mut Written) -> Vec<(&Capture<'a>, PackedChanges)> {
        let with_rows = |capture| Some((capture, Capture::take_all_rows(capture, written)?));
        let all = self.captures.iter().filter_map(with_rows);
        all.filter(|(_, changes)| !changes.lines.is_empty())
            .collect()
    }

    /// Says so if the commit could change other rows than a run with these counts did.
    pub fn binding_notice(&self, counts: &Counts, has_sum: bool) -> Option<String> {
        if matches!(
            self.transaction.binding,
            Binding::NotNeeded | Binding::ByValues(_)
        ) {
            return None;
        }
        let rows = counts.by_statement(&self.transaction.script);
        for change in self.transaction.changes() {
            if rows[change.position] == 0 || !change.changes_old_rows() {
                continue;
            }
            let reason = match self.unbound[change.position] {
                Some(reason) => reason,
                None if has_sum => continue,
                None => CAPTURE_REFUSED,
            };
            return Some(format!(
                "For a statement here, the commit compares only the count of rows with this preview, and not which \
                 rows they are, since {reason}."
            ));
        }
        None
    }

    fn key_sum(&self, target: &Target) -> Option<KeySum> {
        match &self.transaction.binding {
            Binding::NotNeeded => None,
            Binding::ByValues(count) => Some(KeySum::Before(key_hash::as_text(count))),
            Binding::ByQuery(rows) => {
                let sum = key_hash::sum(&self.transaction.key_hash(target)?);
                let query = format!("(SELECT {} FROM {rows})", key_hash::as_text(&sum));
                Some(KeySum::Before(query))
            }
            Binding::ByCapture => {
                let captures = self.captures.iter();
                let sums: Vec<String> = captures.filter_map(|it| self.captured_sum(it)).collect();
                (!sums.is_empty()).then(|| KeySum::After(key_hash::as_text(&sums.join(" + "))))
            }
        }
    }

    fn captured_sum(&self, capture: &Capture) -> Option<String> {
        let changes = self.transaction.changes();
        let covered: Vec<RowChange> = changes.filter(|change| covers(capture, change)).collect();
        let mut bound = Vec::new();
        for change in &covered {
            if change.changes_old_rows() && self.unbound[change.position].is_none() {
                bound.push(change.position);
            }
        }
        let may_repeat = self.transaction.may_repeat(*bound.first()?);
        capture.key_sum(&bound, covered.len() > 1 || may_repeat)
    }
}

fn captures<'a>(transaction: &'a Transaction, target: &Target, depth: Depth) -> Vec<Capture<'a>> {
    if depth == Depth::Nothing || transaction.script.changes_schema() {
        return Vec::new();
    }
    // Otherwise only the keys of new rows are needed, for the reply.
    let needs_old_rows = depth == Depth::Whole || matches!(transaction.binding, Binding::ByCapture);
    let mut changes_of = vec![Vec::new(); transaction.tables.len()];
    for change in transaction.changes() {
        if let Some(number) = transaction.table_of[change.position]
            && (needs_old_rows || change.dml.inserts())
            && change.capturable_table().is_ok()
        {
            changes_of[number].push(change.dml);
        }
    }
    let mut captures = Vec::new();
    for (number, table) in transaction.tables.iter().enumerate() {
        if let Some(capture) = Capture::new(number, table, &changes_of[number], depth, target) {
            captures.push(capture);
        }
    }
    captures
}

fn covers(capture: &Capture, change: &RowChange) -> bool {
    let table = change.capturable_table();
    table.is_ok_and(|table| table.object.id == capture.table.object.id)
}
