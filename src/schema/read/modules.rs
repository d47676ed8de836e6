//! The parts of a view, procedure, function or trigger.

use std::sync::Arc;

use super::{Opaque, Reader, uncovered, whole};
use crate::catalog::definitions::{Definitions, ObjectRow};
use crate::catalog::module::ModuleRow;
use crate::catalog::{Grouped, Trigger};
use crate::quirks::Ability;
use crate::schema::Uncovered;
use crate::schema::part::{Body, Module, Owner, Part};
use crate::schema::text::Mentions;
use crate::tsql::{canonical_module, depends_on_quoted_identifier};

pub struct Rows<'a> {
    modules: Grouped<'a, ModuleRow>,
    triggers: Grouped<'a, Trigger>,
}

impl<'a> Rows<'a> {
    pub fn of(rows: &'a Definitions) -> Self {
        Self {
            modules: Grouped::by(&rows.modules, |row| row.object_id),
            triggers: Grouped::by(&rows.triggers, |row| row.id),
        }
    }
}

impl Reader<'_> {
    pub(super) fn module(
        &self,
        owner: &Arc<Owner>,
        object: &ObjectRow,
        rows: &Rows,
        notes: &mut Vec<Uncovered>,
    ) -> Result<Vec<Part>, Opaque> {
        let row = rows
            .modules
            .of(object.id)
            .next()
            .ok_or("the catalog does not give its text")?;
        let text = self.readable(row.definition.as_ref())?;
        let mut options_off = Vec::new();
        if row.uses_ansi_nulls == Some(false) {
            options_off.push("ANSI_NULLS");
        }
        // sqlcmd makes every module with this off, whether or not the text cares.
        if row.uses_quoted_identifier == Some(false) && depends_on_quoted_identifier(text) {
            options_off.push("QUOTED_IDENTIFIER");
        }
        let module = Module {
            code: object.kind.clone(),
            text: text.to_owned(),
            is_schema_bound: row.is_schema_bound == Some(true)
                || (self.rows.engine.lacks(Ability::LeaveViewsUnbound) && owner.kind == "view"),
            options_off,
        };
        let is_bound = module.is_schema_bound;
        let form = format!(
            "{:?} {}",
            module.options_off,
            canonical_module(text, owner.schema())
        );
        let mut part = whole(owner, Body::Module(module), form);

        // A view keeps the types of its columns until it is altered, even if it is not bound.
        let keeps_types = is_bound || matches!(object.kind.as_str(), "V" | "IF");
        let mentions = Mentions::of(text);
        for (number, other) in self.objects_in(&mentions, owner.schema()) {
            if other.id == owner.id {
                continue;
            }
            let is_held = is_bound || (keeps_types && other.kind == "view");
            let list = if is_held {
                &mut part.needs
            } else {
                &mut part.after
            };
            list.push(other.id.clone());
            if other.kind == "table" {
                let list = if keeps_types {
                    &mut part.needs
                } else {
                    &mut part.after
                };
                list.extend(self.tables.columns_in(number, &other.id, &mentions));
            }
        }
        let mut types: Vec<_> = mentions
            .words
            .iter()
            .filter_map(|word| self.type_ids.get(word))
            .flatten()
            .cloned()
            .collect();
        types.sort();
        part.needs.append(&mut types);

        let mut parts = Vec::new();
        if let Some(trigger) = rows.triggers.of(object.id).next() {
            let table = self.owners.get(&object.parent_id);
            part.after.extend(table.map(|table| table.id.clone()));
            if trigger.is_ordered {
                notes.push(uncovered(
                    owner,
                    "its place in the order of triggers".to_owned(),
                ));
            }
            if let Some(table) = table.filter(|_| trigger.is_disabled) {
                let mut off = Part::new(
                    owner.id.child("disabled", ""),
                    owner,
                    Body::Disabled(table.name.clone()),
                    String::new(),
                );
                off.needs.push(owner.id.clone());
                parts.push(off);
            }
        }
        parts.push(part);
        if owner.kind == "view" {
            parts.extend(self.indexes(owner, object.id, notes)?);
        }
        Ok(parts)
    }
}
