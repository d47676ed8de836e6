//! What the reading of any object needs to know of all the others.

use std::collections::HashMap;
use std::sync::Arc;

use super::by_object::ByObject;
use super::pieces::owner;
use crate::catalog::definitions::{Definitions, ObjectRow, TypeRow};
use crate::schema::part::{Id, Owner, OwnerKind};
use crate::schema::text::Mentions;
use crate::text::same_name;
use crate::tsql::ObjectName;

/// Why an object can be neither scripted nor compared.
pub type Opaque = String;

pub struct Reader<'a> {
    pub rows: &'a Definitions,
    /// Whether a text names something that the privacy rules have taken out of it.
    pub is_censored: &'a dyn Fn(&str) -> bool,
    pub owners: HashMap<i32, Arc<Owner>>,
    /// Each object's id in the catalog.
    pub object_ids: HashMap<Id, i32>,
    pub types: HashMap<i32, &'a TypeRow>,
    /// The user's types, by their names in lower case.
    pub type_ids: HashMap<String, Vec<Id>>,
    pub by_object: ByObject<'a>,
    pub collation: Option<String>,
}

impl<'a> Reader<'a> {
    pub fn new(rows: &'a Definitions, is_censored: &'a dyn Fn(&str) -> bool) -> Self {
        let owner_of = |row: &ObjectRow| {
            let name = ObjectName::in_schema(&row.schema, &row.name);
            (
                row.id,
                owner(Id::of_object(&name), kind_of(&row.kind), name),
            )
        };
        let owners: HashMap<i32, Arc<Owner>> = rows.objects.iter().map(owner_of).collect();
        let mut type_ids: HashMap<String, Vec<Id>> = HashMap::new();
        for row in rows.types.iter().filter(|row| row.is_user_defined) {
            type_ids
                .entry(row.type_name.to_lowercase())
                .or_default()
                .push(Id::of_type(&type_name(row)));
        }
        // A built-in type has the database's own collation.
        let varchar = rows
            .types
            .iter()
            .find(|row| !row.is_user_defined && row.type_name == "varchar");
        Self {
            rows,
            is_censored,
            object_ids: owners
                .iter()
                .map(|(object_id, owner)| (owner.id.clone(), *object_id))
                .collect(),
            owners,
            types: rows
                .types
                .iter()
                .map(|row| (row.user_type_id, row))
                .collect(),
            type_ids,
            by_object: ByObject::of(rows),
            collation: varchar.and_then(|row| row.collation.clone()),
        }
    }

    pub fn readable<'t>(&self, text: Option<&'t String>) -> Result<&'t str, Opaque> {
        match text {
            Some(text) if (self.is_censored)(text) => {
                Err("it names an object that the privacy rules hide".to_owned())
            }
            Some(text) => Ok(text),
            None => Err(
                "a definition is encrypted, or the server does not show it to this login"
                    .to_owned(),
            ),
        }
    }

    /// The same, for a check, a default, a formula or a filter.
    pub fn expression<'t>(&self, text: Option<&'t String>) -> Result<&'t str, Opaque> {
        let text = self.readable(text)?;
        if self.rows.engine.is_foreign_expression(text) {
            return Err("the server does not give one of its expressions as T-SQL".to_owned());
        }
        Ok(text)
    }

    /// The columns, functions and sequences that an expression uses.
    pub fn needs_of(&self, text: &str, owner: &Owner, object_id: i32) -> Vec<Id> {
        let mentions = Mentions {
            has_star: false,
            ..Mentions::of(text)
        };
        let objects = self
            .objects_in(&mentions, owner.schema())
            .into_iter()
            .map(|(_, object)| object.id.clone());
        objects
            .chain(self.by_object.columns_in(object_id, &owner.id, &mentions))
            .collect()
    }

    /// The objects that a text in that schema names, each with its id in the catalog.
    pub fn objects_in(&self, mentions: &Mentions, schema: &str) -> Vec<(i32, &Arc<Owner>)> {
        let find = |name: &ObjectName| {
            let schemas = name
                .schema
                .as_deref()
                .map_or([schema, "dbo"], |own| [own, own]);
            let object_id = |schema: &str| {
                self.object_ids
                    .get(&Id::of_object(&ObjectName::in_schema(schema, &name.name)))
            };
            schemas
                .into_iter()
                .find_map(object_id)
                .map(|object_id| (*object_id, &self.owners[object_id]))
        };
        let is_here = |name: &&ObjectName| {
            let database = name.database.as_deref();
            database.is_none_or(|database| same_name(database, &self.rows.database))
        };
        let mut found: Vec<_> = mentions
            .objects
            .iter()
            .filter(is_here)
            .filter_map(find)
            .collect();
        found.sort_by_key(|(_, owner)| &owner.id);
        found.dedup_by_key(|(object_id, _)| *object_id);
        found
    }
}

fn kind_of(code: &str) -> OwnerKind {
    match code {
        "U" => OwnerKind::Table,
        "V" => OwnerKind::View,
        "P" => OwnerKind::Procedure,
        "FN" | "IF" | "TF" => OwnerKind::Function,
        "TR" => OwnerKind::Trigger,
        "SO" => OwnerKind::Sequence,
        "SN" => OwnerKind::Synonym,
        _ => OwnerKind::Object,
    }
}

pub fn type_name(row: &TypeRow) -> ObjectName {
    ObjectName::in_schema(row.type_schema.as_deref().unwrap_or("dbo"), &row.type_name)
}
