//! Goes through a catalog's schemas, types and objects, and has each read into parts.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::pieces::{is_built_in_schema, owner, uncovered, whole};
use super::reader::{Opaque, Reader, type_name};
use crate::catalog::definitions::{Definitions, ObjectRow, PropertyRow};
use crate::schema::model::{Schema, Uncovered};
use crate::schema::part::{Body, Description, Id, Owner, OwnerKind, Part};
use crate::tsql::ObjectName;

/// SSMS puts this on the objects that hold its diagrams.
const TOOLS_PROPERTY: &str = "microsoft_database_tools_support";

impl Schema {
    pub fn of(rows: &Definitions, is_censored: &dyn Fn(&str) -> bool) -> Self {
        let reader = Reader::new(rows, is_censored);
        let mut schema = Schema {
            gaps: rows.gaps.clone(),
            collation: reader.collation.clone(),
            engine: rows.engine,
            ..Schema::default()
        };
        for row in rows
            .schemas
            .iter()
            .filter(|row| !is_built_in_schema(&row.name))
        {
            let owner = owner(
                Id::of_schema(&row.name),
                OwnerKind::Schema,
                ObjectName::from_parts(vec![row.name.clone()]),
            );
            let parts = match row.is_cdc_enabled {
                Some(true) => Err("it belongs to change data capture".to_owned()),
                _ => Ok(vec![whole(&owner, Body::Schema, String::new())]),
            };
            schema.add(&owner, parts);
        }
        for row in rows.types.iter().filter(|row| row.is_user_defined) {
            let owner = owner(
                Id::of_type(&type_name(row)),
                OwnerKind::Type,
                type_name(row),
            );
            let parts = reader.user_type(&owner, row, &mut schema.uncovered);
            schema.add(&owner, parts);
        }
        reader.add_objects(&mut schema);
        for trigger in rows
            .triggers
            .iter()
            .filter(|trigger| trigger.parent_id == 0)
        {
            let name = ObjectName::from_parts(vec![trigger.name.clone()]);
            let owner = owner(Id::of_object(&name), OwnerKind::Trigger, name);
            schema.add(&owner, Err("a trigger on the database".to_owned()));
        }
        schema
            .parts
            .retain(|part| !schema.opaque.contains(&part.owner.id));
        let positions = schema
            .parts
            .iter()
            .enumerate()
            .map(|(at, part)| (part.id.clone(), at));
        schema.positions = positions.collect();
        schema
    }

    fn add(&mut self, owner: &Owner, parts: Result<Vec<Part>, Opaque>) {
        // Until every part is in, `positions` only records the names that are taken.
        let is_repeated = self.positions.contains_key(&owner.id);
        self.positions.insert(owner.id.clone(), 0);
        let parts = if is_repeated {
            Err("its name differs from another only by letter case".to_owned())
        } else {
            parts
        };
        match parts {
            Ok(parts) => self.parts.extend(with_distinct_ids(parts)),
            Err(reason) => {
                self.opaque.insert(owner.id.clone());
                self.uncovered
                    .push(uncovered(owner, format!("all of it: {reason}")));
            }
        }
    }
}

impl Reader<'_> {
    fn add_objects(&self, schema: &mut Schema) {
        let rows = self.rows;
        let cdc = rows
            .schemas
            .iter()
            .find(|it| it.is_cdc_enabled == Some(true));
        let ledger_views: HashSet<i32> = rows
            .tables
            .iter()
            .filter_map(|it| it.ledger_view_id)
            .collect();
        let mut other_properties = rows.properties.len();
        for row in &rows.objects {
            let owner = &self.owners[&row.id];
            other_properties -= self.properties_of(row.id).count();
            // The note on its schema, or on its ledger table, stands for it.
            if cdc.is_some_and(|cdc| cdc.name == row.schema) || ledger_views.contains(&row.id) {
                schema.opaque.insert(owner.id.clone());
            } else if !self.is_servers_own(row) {
                let parts = self.object(owner, row, &mut schema.uncovered);
                schema.add(owner, parts);
            }
        }
        if other_properties > 0 && rows.is_whole {
            let reason = format!(
                "{other_properties} on schemas, types, indexes, constraints, parameters or the database are not covered."
            );
            schema.gaps.add("extended properties", reason, None);
        }
    }

    fn object(
        &self,
        owner: &Arc<Owner>,
        row: &ObjectRow,
        notes: &mut Vec<Uncovered>,
    ) -> Result<Vec<Part>, Opaque> {
        let mut parts = match owner.kind {
            OwnerKind::Table => self.table(owner, row.id, notes)?,
            OwnerKind::View | OwnerKind::Procedure | OwnerKind::Function | OwnerKind::Trigger => {
                self.module(owner, row, notes)?
            }
            OwnerKind::Sequence => self.sequence(owner, row.id)?,
            OwnerKind::Synonym => self.synonym(owner, row.id)?,
            _ => return Err(format!("its kind is {}", row.kind_name)),
        };
        for property in self.properties_of(row.id) {
            let column = self.by_object.column_name(row.id, property.column_id);
            let is_covered = property.name.eq_ignore_ascii_case("MS_Description")
                && owner.kind != OwnerKind::Trigger
                && (property.column_id == 0 || column.is_some());
            if is_covered {
                parts.push(description(owner, column, property.value.0.as_deref()));
            } else {
                let what = format!("the extended property {}", property.name);
                notes.push(uncovered(owner, what));
            }
        }
        Ok(parts)
    }

    /// Those of the object itself, and of its columns.
    fn properties_of(&self, object_id: i32) -> impl Iterator<Item = &PropertyRow> {
        let properties = self.by_object.properties.of(object_id);
        properties.filter(|property| property.class == 1)
    }

    fn is_servers_own(&self, row: &ObjectRow) -> bool {
        self.properties_of(row.id)
            .any(|it| it.name == TOOLS_PROPERTY)
            || self.by_object.is_history(row.id)
            || (row.kind == "SO" && self.rows.engine.is_identity_sequence(&row.name))
    }
}

fn description(owner: &Arc<Owner>, column: Option<&str>, text: Option<&str>) -> Part {
    let text = text.unwrap_or_default();
    let subject = column.map_or(owner.id.clone(), |column| owner.id.column(column));
    let body = Body::Description(Description {
        column: column.map(str::to_owned),
        text: text.to_owned(),
    });
    let mut part = Part::new(
        subject.child("description", ""),
        owner,
        body,
        text.replace("\r\n", "\n"),
    );
    // A view's columns are not parts of their own.
    part.needs.push(if owner.kind == OwnerKind::Table {
        subject
    } else {
        owner.id.clone()
    });
    part
}

/// Twin indexes and checks do the same, so they are numbered in the order of their names.
fn with_distinct_ids(mut parts: Vec<Part>) -> Vec<Part> {
    parts.sort_by_cached_key(|part| part.name().map(|name| name.text.to_lowercase()));
    let mut counts: HashMap<Id, usize> = HashMap::new();
    for part in parts.iter_mut().filter(|part| part.name().is_some()) {
        let count = counts.entry(part.id.clone()).or_default();
        *count += 1;
        if *count > 1 {
            part.id = part.id.child("twin", &count.to_string());
        }
    }
    parts
}
