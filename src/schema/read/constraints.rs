//! A table's defaults, checks and foreign keys.

use std::sync::Arc;

use super::pieces::{column_list, name_of, parenthesized, replication};
use super::reader::{Opaque, Reader};
use crate::catalog::{Check, Column, ColumnDefault, ForeignKey};
use crate::schema::part::{Body, Constraint, Default, Id, Owner, Part};
use crate::tsql::canonical_expression;

impl Reader<'_> {
    pub fn default(
        &self,
        owner: &Arc<Owner>,
        column: &Column,
        row: &ColumnDefault,
    ) -> Result<Part, Opaque> {
        let text = self.expression(row.definition.as_ref())?;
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

    pub fn check(&self, owner: &Arc<Owner>, row: &Check) -> Result<Part, Opaque> {
        let text = self.expression(row.definition.as_ref())?;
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
}

pub fn foreign_key(owner: &Arc<Owner>, key: &ForeignKey) -> Part {
    let mut clause = format!(
        "FOREIGN KEY ({}) REFERENCES {} ({})",
        column_list(&key.from.columns),
        key.to.table,
        column_list(&key.to.columns)
    );
    let id = owner.id.child("foreign key", &clause.to_lowercase());
    for (event, action) in [("DELETE", &key.on_delete), ("UPDATE", &key.on_update)] {
        if let Some(action) = action {
            clause += &format!(" ON {event} {}", action.to_uppercase());
        }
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
    let parent = Id::of_object(&key.to.table);
    let own_columns = key.from.columns.iter();
    let parent_columns = key.to.columns.iter().map(String::as_str);
    part.needs
        .extend(own_columns.map(|name| owner.id.column(name)));
    part.needs
        .extend(parent_columns.clone().map(|name| parent.column(name)));
    part.needs.push(parent.key(parent_columns));
    part
}
