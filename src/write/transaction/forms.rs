//! The form in which each of a script's changes is sent.

use super::{Binding, Transaction};
use crate::catalog::Writable;
use crate::db::rows::{DEFAULT_ROWS, limits};
use crate::guard::Dml;
use crate::quirks::Ability;
use crate::tsql::quote;
use crate::write::Target;
use crate::write::capture::{self, Capture, Depth};
use crate::write::counting::{Counted, Form};
use crate::write::effects::may_fire_triggers;

/// Whether statements get a `TOP` that stops them just past the row limit. Those of a commit never do, since
/// it could change which rows they write.
#[derive(Clone, Copy, PartialEq)]
pub enum Bound {
    All,
    None,
}

impl Transaction {
    /// One for each table of which something can be captured.
    pub(super) fn captures(&self, target: &Target, depth: Depth) -> Vec<Capture<'_>> {
        if depth == Depth::Nothing || self.script.changes_schema() {
            return Vec::new();
        }
        let mut changes_of = vec![Vec::new(); self.tables.len()];
        for (position, dml, table) in self.changes() {
            let is_wanted = depth == Depth::Whole
                || dml.inserts()
                || matches!(self.binding, Binding::ByCapture);
            if let Some(number) = self.table_of[position]
                && is_wanted
                && capture::obstacle(dml, table).is_none()
            {
                changes_of[number].push(dml);
            }
        }
        let tables = self.tables.iter().zip(changes_of).enumerate();
        tables
            .filter_map(|(number, (table, changes))| {
                Capture::new(number, table, &changes, depth, target)
            })
            .collect()
    }

    pub(super) fn counted(
        &self,
        target: &Target,
        captures: &[Capture],
        row_limit: u64,
        bound: Bound,
    ) -> Counted<'_> {
        let mut forms = Vec::from_iter(self.script.statements().iter().map(|_| None));
        for (position, dml, table) in self.changes() {
            // Rows that are dropped as duplicates would count towards the TOP.
            let drops_rows = dml.inserts() && table.is_some_and(|it| it.ignores_duplicates);
            let top = if bound == Bound::None
                || drops_rows
                || dml.has_top
                || dml.may_use_sequence
                || (dml.is_joined && target.server.engine.lacks(Ability::LimitJoinedWrite))
            {
                String::new()
            } else {
                format!("TOP ({})", row_limit + 1)
            };
            let capture = captures.iter().find(|capture| capture.covers(dml, table));
            let clause = capture
                .map(|capture| capture.clause(position, dml))
                .unwrap_or_default();
            let sql = match table {
                Some(table)
                    if capture.is_some()
                        && table.engine.lacks(Ability::SetBareColumnsBesideOutput) =>
                {
                    let names: Vec<&str> = table
                        .columns
                        .iter()
                        .map(|column| column.name.as_str())
                        .collect();
                    dml.with_qualified(&names).with(&top, &clause)
                }
                _ => dml.with(&top, &clause),
            };
            forms[position] = Some(Form::Change {
                sql,
                makes_identity: table
                    .is_some_and(|table| table.columns.iter().any(|column| column.is_identity)),
                is_captured: capture.is_some(),
            });
        }
        Counted {
            script: &self.script,
            params: &self.params,
            // Supplied rows are cast from a form that every login reads alike.
            callers_params: if self.has_supplied_rows {
                &[]
            } else {
                &self.params
            },
            staged: &self.staged,
            checks: &self.checks,
            forms,
            opening: captures.iter().map(Capture::definition).collect(),
            key_sum: self.key_sum(target, captures),
            row_limit,
            may_fire_triggers: self
                .changes()
                .any(|(_, dml, table)| may_fire_triggers(dml, table)),
            limits: limits(target.database.policy(), DEFAULT_ROWS),
        }
    }
}

/// A query for how many rows the statement would change, if one can be written.
pub(super) fn count_of(dml: &Dml, table: Option<&Writable>) -> Option<Form> {
    let selection = dml.selection.as_ref()?;
    let mut source = selection.source.clone();
    if let Some(name) = &selection.joined_as {
        let table = table.filter(|table| !table.key.is_empty() && dml.is_direct)?;
        let key = table
            .key
            .iter()
            .map(|&at| format!("{name}.{}", quote(&table.columns[at].name)));
        source = format!(
            "(SELECT DISTINCT {} FROM {source}) AS mcp_keys",
            key.collect::<Vec<_>>().join(", ")
        );
    }
    Some(Form::Count(format!(
        "{} SELECT @mcp_rows = COUNT_BIG(*) FROM {source}",
        selection.ctes
    )))
}
