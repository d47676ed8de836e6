//! A table's defaults, checks and foreign keys.

use std::sync::Arc;

use super::tables::{listed, parenthesized};
use super::{Opaque, Reader};
use crate::catalog::definitions::{ColumnRow, ExpressionRow, ForeignKeyRow};
use crate::schema::part::{Body, Constraint, Default, Name, Owner, Part};
use crate::tsql::canonical_expression;

impl Reader<'_> {
    pub(super) fn default(
        &self,
        owner: &Arc<Owner>,
        column: &ColumnRow,
        row: &ExpressionRow,
    ) -> Result<Part, Opaque> {
        let text = self.readable(row.definition.as_ref())?;
        let column_id = owner.id.column(&column.name);
        let body = Body::Default(Default {
            name: name_of(&row.name, row.is_system_named),
            column: column.name.clone(),
            value: parenthesized(text),
        });
        let mut part = Part::new(
            column_id.child("default", ""),
            owner,
            body,
            canonical_expression(text),
        );
        part.needs = self.needs_of(text, owner, 0);
        part.needs.push(column_id);
        Ok(part)
    }

    pub(super) fn check(&self, owner: &Arc<Owner>, row: &ExpressionRow) -> Result<Part, Opaque> {
        let text = self.readable(row.definition.as_ref())?;
        let constraint = Constraint {
            name: name_of(&row.name, row.is_system_named),
            clause: format!(
                "CHECK{} {}",
                replication(row.is_not_for_replication),
                parenthesized(text)
            ),
            // One that replication may pass is never trusted.
            is_trusted: !row.is_not_trusted || row.is_not_for_replication,
            is_disabled: row.is_disabled,
        };
        let id = owner.id.child("check", &canonical_expression(text));
        let form = format!(
            "{id:?} {} {} {}",
            row.is_not_for_replication, constraint.is_trusted, row.is_disabled
        );
        let mut part = Part::new(id, owner, Body::Check(constraint), form);
        part.needs = self.needs_of(text, owner, row.object_id);
        part.after.push(owner.id.clone());
        Ok(part)
    }

    pub(super) fn foreign_key(&self, owner: &Arc<Owner>, key: &ForeignKeyRow) -> Option<Part> {
        let parent = self.owners.get(&key.to_id)?;
        let (mut own_columns, mut parent_columns) = (Vec::new(), Vec::new());
        for pair in self.tables.key_columns.of(key.key_id) {
            own_columns.push(self.tables.column_name(key.from_id, pair.from_column)?);
            parent_columns.push(self.tables.column_name(key.to_id, pair.to_column)?);
        }
        let mut clause = format!(
            "FOREIGN KEY ({}) REFERENCES {} ({})",
            listed(&own_columns),
            parent.name,
            listed(&parent_columns)
        );
        let id = owner.id.child("foreign key", &clause.to_lowercase());
        for (event, action) in [("DELETE", key.on_delete), ("UPDATE", key.on_update)] {
            let action = action
                .checked_sub(1)
                .and_then(|at| ["CASCADE", "SET NULL", "SET DEFAULT"].get(at));
            clause.extend(action.map(|action| format!(" ON {event} {action}")));
        }
        clause += replication(key.is_not_for_replication);
        let is_trusted = !key.is_not_trusted || key.is_not_for_replication;
        let form = format!("{} {is_trusted} {}", clause.to_lowercase(), key.is_disabled);
        let constraint = Constraint {
            name: name_of(&key.name, key.is_system_named),
            clause,
            is_trusted,
            is_disabled: key.is_disabled,
        };
        let mut part = Part::new(id, owner, Body::ForeignKey(constraint), form);
        part.needs
            .extend(own_columns.iter().map(|name| owner.id.column(name)));
        part.needs
            .extend(parent_columns.iter().map(|name| parent.id.column(name)));
        part.needs.push(parent.id.key(parent_columns.into_iter()));
        Some(part)
    }
}

pub fn name_of(text: &str, is_system_named: bool) -> Name {
    Name {
        text: text.to_owned(),
        is_given: !is_system_named,
    }
}

pub fn replication(is_excused: bool) -> &'static str {
    if is_excused {
        " NOT FOR REPLICATION"
    } else {
        ""
    }
}
