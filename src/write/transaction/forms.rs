//! The form in which each of a script's changes is sent.

use super::plan::CapturePlan;
use crate::db::rows::{DEFAULT_ROWS, limits};
use crate::quirks::Ability;
use crate::tsql::quote;
use crate::write::capture::Capture;
use crate::write::counting::{Counted, Form};
use crate::write::row_change::RowChange;
use crate::write::target::Target;

/// Whether statements get a `TOP` that stops them just past the row limit. Those of a commit never do, since
/// it could change which rows they write.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Top {
    Added,
    LeftOut,
}

impl CapturePlan<'_> {
    pub(super) fn counted(&self, target: &Target, row_limit: u64, top: Top) -> Counted<'_> {
        let transaction = self.transaction;
        let mut forms = Vec::from_iter(transaction.script.statements().iter().map(|_| None));
        for change in transaction.changes() {
            let mut top_clause = String::new();
            if top == Top::Added && takes_top(&change, target) {
                top_clause = format!("TOP ({})", row_limit + 1);
            }
            forms[change.position] = Some(form(&change, &top_clause, self.capture_of(&change)));
        }
        Counted {
            script: &transaction.script,
            callers_params: &transaction.callers_params,
            own_params: &transaction.own_params,
            staged: &transaction.staged,
            checks: &transaction.checks,
            forms,
            captures: &self.captures,
            key_sum: self.key_sum.clone(),
            row_limit,
            may_fire_triggers: transaction.script.calls_procedure()
                || transaction.changes().any(|it| it.may_fire_triggers()),
            limits: limits(target.database.policy(), DEFAULT_ROWS),
            engine: target.server.engine,
        }
    }
}

fn takes_top(RowChange { dml, table, .. }: &RowChange, target: &Target) -> bool {
    // Rows that are dropped as duplicates would count towards the TOP.
    let drops_rows = dml.inserts() && table.is_some_and(|it| it.ignores_duplicates);
    let would_count_joined_rows =
        dml.is_joined && target.server.engine.lacks(Ability::LimitJoinedWrite);
    !(drops_rows || would_count_joined_rows || dml.has_top || dml.may_use_sequence)
}

fn form(change: &RowChange, top: &str, capture: Option<&Capture>) -> Form {
    let RowChange {
        position,
        dml,
        table,
        new_keys,
    } = *change;
    let new_keys = new_keys.filter(|_| change.needs_new_keys());
    let around = capture
        .zip(new_keys)
        .and_then(|(capture, keys)| capture.by_keys(position, keys));
    let sql = match capture.filter(|_| new_keys.is_none()) {
        None => dml.with(top, ""),
        Some(capture)
            if capture
                .table
                .engine
                .lacks(Ability::SetBareColumnsBesideOutput) =>
        {
            let columns = capture.table.columns.iter();
            let names: Vec<&str> = columns.map(|column| column.name.as_str()).collect();
            dml.with_qualified(&names)
                .with(top, &capture.clause(position, dml))
        }
        Some(capture) => dml.with(top, &capture.clause(position, dml)),
    };
    Form::Change {
        sql,
        around: around.unwrap_or_default(),
        makes_identity: table.is_some_and(|table| table.columns.iter().any(|it| it.is_identity)),
        is_captured: capture.is_some(),
    }
}

/// A query for how many rows the statement would change, if one can be written.
pub(super) fn count_of(RowChange { dml, table, .. }: RowChange) -> Option<Form> {
    let selection = dml.selection.as_ref()?;
    let mut source = selection.source.clone();
    if let Some(name) = &selection.joined_as {
        let table = table.filter(|table| !table.key.is_empty() && dml.is_direct)?;
        let column = |&at: &usize| format!("{name}.{}", quote(&table.columns[at].name));
        let key: Vec<String> = table.key.iter().map(column).collect();
        source = format!(
            "(SELECT DISTINCT {} FROM {source}) AS mcp_keys",
            key.join(", ")
        );
    }
    Some(Form::Count(format!(
        "{} SELECT @mcp_rows = COUNT_BIG(*) FROM {source}",
        selection.ctes
    )))
}
