//! The parts of a view, procedure, function, trigger or synonym.

use std::sync::Arc;

use super::pieces::{uncovered, whole};
use super::reader::{Opaque, Reader};
use crate::catalog::definitions::ObjectRow;
use crate::quirks::Ability;
use crate::schema::model::Uncovered;
use crate::schema::part::{Body, Module, Owner, OwnerKind, Part};
use crate::schema::text::Mentions;
use crate::tsql::{
    ObjectName, canonical_expression, canonical_module, depends_on_quoted_identifier,
};

impl Reader<'_> {
    pub fn module(
        &self,
        owner: &Arc<Owner>,
        object: &ObjectRow,
        notes: &mut Vec<Uncovered>,
    ) -> Result<Vec<Part>, Opaque> {
        let row = self
            .by_object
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
                || (self.rows.engine.lacks(Ability::LeaveViewsUnbound)
                    && owner.kind == OwnerKind::View),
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
        for (object_id, other) in self.objects_in(&mentions, owner.schema()) {
            if other.id == owner.id {
                continue;
            }
            let is_held = is_bound || (keeps_types && other.kind == OwnerKind::View);
            let list = if is_held {
                &mut part.needs
            } else {
                &mut part.after
            };
            list.push(other.id.clone());
            if other.kind == OwnerKind::Table {
                let list = if keeps_types {
                    &mut part.needs
                } else {
                    &mut part.after
                };
                list.extend(self.by_object.columns_in(object_id, &other.id, &mentions));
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
        if let Some(trigger) = self.by_object.triggers.of(object.id).next() {
            let table = self.owners.get(&object.parent_id);
            if let Some(table) = table {
                part.after.push(table.id.clone());
            }
            if trigger.is_ordered {
                notes.push(uncovered(
                    owner,
                    "its place in the order of triggers".to_owned(),
                ));
            }
            if let Some(table) = table
                && trigger.is_disabled
            {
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
        if owner.kind == OwnerKind::View {
            parts.extend(self.indexes(owner, object.id, notes)?);
        }
        Ok(parts)
    }

    pub fn synonym(&self, owner: &Arc<Owner>, object_id: i32) -> Result<Vec<Part>, Opaque> {
        let row = self.by_object.synonyms.of(object_id).next();
        let base = self.readable(row.and_then(|it| it.definition.as_ref()))?;
        let mut part = whole(
            owner,
            Body::Synonym(base.to_owned()),
            canonical_expression(base),
        );
        // A view that reads the synonym needs what it stands for.
        let mentions = Mentions {
            objects: vec![ObjectName::parse(base)],
            ..Mentions::default()
        };
        for (_, object) in self.objects_in(&mentions, owner.schema()) {
            part.after.push(object.id.clone());
        }
        Ok(vec![part])
    }
}
