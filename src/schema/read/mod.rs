//! Catalog rows into parts.

mod constraints;
mod indexes;
mod modules;
mod tables;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::part::{Body, Description, Id, Owner, Part, Sequence};
use super::statements::table_body;
use super::text::Mentions;
use super::{Schema, Uncovered};
use crate::catalog::definitions::{Definitions, ObjectRow, TypeRow};
use crate::catalog::module::{self, Synonym};
use crate::catalog::{Grouped, SqlType, Variant};
use crate::text::same_name;
use crate::tsql::{ObjectName, canonical_expression, listed};

const BUILT_IN_SCHEMAS: &str = "dbo guest sys INFORMATION_SCHEMA db_owner db_accessadmin db_securityadmin \
    db_ddladmin db_backupoperator db_datareader db_datawriter db_denydatareader db_denydatawriter";
/// SSMS puts this on the objects that hold its diagrams.
const TOOLS_PROPERTY: &str = "microsoft_database_tools_support";

/// Why an object can be neither scripted nor compared.
type Opaque = String;

struct Reader<'a> {
    rows: &'a Definitions,
    /// Whether a text names something that the privacy rules have taken out of it.
    is_censored: &'a dyn Fn(&str) -> bool,
    owners: HashMap<i32, Arc<Owner>>,
    /// Each object's id in the catalog.
    numbers: HashMap<Id, i32>,
    types: HashMap<i32, &'a TypeRow>,
    /// The user's types, by their names in lower case.
    type_ids: HashMap<String, Vec<Id>>,
    tables: tables::Rows<'a>,
    collation: Option<String>,
}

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
            .filter(|row| !listed(&row.name, BUILT_IN_SCHEMAS))
        {
            let owner = owner(
                Id::of_schema(&row.name),
                "schema",
                ObjectName::from_parts(vec![row.name.clone()]),
            );
            let parts = match row.is_cdc_enabled {
                Some(true) => Err("it belongs to change data capture".to_owned()),
                _ => Ok(vec![whole(&owner, Body::Schema, String::new())]),
            };
            schema.add(&owner, parts);
        }
        for row in rows.types.iter().filter(|row| row.is_user_defined) {
            let owner = owner(Id::of_type(&type_name(row)), "type", type_name(row));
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
            let owner = owner(Id::of_object(&name), "trigger", name);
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
        let is_repeated = self.positions.insert(owner.id.clone(), 0).is_some();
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

impl<'a> Reader<'a> {
    fn new(rows: &'a Definitions, is_censored: &'a dyn Fn(&str) -> bool) -> Self {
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
            numbers: owners
                .iter()
                .map(|(number, owner)| (owner.id.clone(), *number))
                .collect(),
            owners,
            types: rows
                .types
                .iter()
                .map(|row| (row.user_type_id, row))
                .collect(),
            type_ids,
            tables: tables::Rows::of(rows),
            collation: varchar.and_then(|row| row.collation.clone()),
        }
    }

    fn add_objects(&self, schema: &mut Schema) {
        let rows = self.rows;
        let properties = Grouped::by(&rows.properties, |row| row.object_id);
        let modules = modules::Rows::of(rows);
        let sequences = Grouped::by(&rows.sequences, |row| row.object_id);
        let synonyms = Grouped::by(&rows.synonyms, |row| row.object_id);
        let mut other_properties = rows.properties.len();
        let cdc = rows
            .schemas
            .iter()
            .find(|it| it.is_cdc_enabled == Some(true));
        let ledger_views: HashSet<i32> = rows
            .tables
            .iter()
            .filter_map(|it| it.ledger_view_id)
            .collect();
        for row in &rows.objects {
            let owner = &self.owners[&row.id];
            let own_properties = properties.of(row.id).filter(|property| property.class == 1);
            other_properties -= own_properties.clone().count();
            // The note on its schema, or on its ledger table, stands for it.
            if cdc.is_some_and(|cdc| cdc.name == row.schema) || ledger_views.contains(&row.id) {
                schema.opaque.insert(owner.id.clone());
                continue;
            }
            let is_servers_own = own_properties
                .clone()
                .any(|property| property.name == TOOLS_PROPERTY)
                || self.tables.is_history(row.id)
                || (row.kind == "SO" && rows.engine.is_identity_sequence(&row.name));
            if is_servers_own {
                continue;
            }
            let notes = &mut schema.uncovered;
            let mut parts = match owner.kind {
                "table" => self.table(owner, row.id, notes),
                "view" | "procedure" | "function" | "trigger" => {
                    self.module(owner, row, &modules, notes)
                }
                "sequence" => self.sequence(owner, sequences.of(row.id).next()),
                "synonym" => self.synonym(owner, synonyms.of(row.id).next()),
                _ => Err(format!("its kind is {}", row.kind_name)),
            };
            for property in own_properties {
                let column = self.tables.column_name(row.id, property.column_id);
                let is_covered = property.name.eq_ignore_ascii_case("MS_Description")
                    && owner.kind != "trigger"
                    && (property.column_id == 0 || column.is_some());
                match &mut parts {
                    Ok(parts) if is_covered => {
                        parts.push(description(owner, column, property.value.0.as_deref()))
                    }
                    Ok(_) => notes.push(uncovered(
                        owner,
                        format!("the extended property {}", property.name),
                    )),
                    Err(_) => {}
                }
            }
            schema.add(owner, parts);
        }
        if other_properties > 0 && rows.is_whole {
            let reason = format!(
                "{other_properties} on schemas, types, indexes, constraints, parameters or the database are not covered."
            );
            schema.gaps.add("extended properties", reason, None);
        }
    }

    fn user_type(
        &self,
        owner: &Arc<Owner>,
        row: &TypeRow,
        notes: &mut Vec<Uncovered>,
    ) -> Result<Vec<Part>, Opaque> {
        if row.is_assembly_type {
            return Err("it is a CLR type".to_owned());
        }
        let Some(table_id) = row.table_id else {
            let base =
                self.base_type(row, row.max_length.unwrap_or(0), row.precision, row.scale)?;
            let nullability = if row.is_nullable == Some(false) {
                "NOT NULL"
            } else {
                "NULL"
            };
            let clause = format!("FROM {} {nullability}", base.declaration());
            return Ok(vec![whole(owner, Body::Type(clause.clone()), clause)]);
        };
        let mut inner = self.table(owner, table_id, notes)?;
        let mut forms: Vec<&str> = inner.iter().map(|part| part.form.as_str()).collect();
        // The order of its columns counts, since callers fill it by position.
        let columns = inner
            .iter()
            .filter(|part| matches!(part.body, Body::Column(_) | Body::Computed(_)));
        let names = format!("{:?}", columns.map(|part| &part.id).collect::<Vec<_>>());
        forms.sort_unstable();
        let form = names + &forms.concat();
        let clause = format!(
            "AS TABLE {}",
            table_body(&inner.iter().collect::<Vec<_>>(), true)
        );
        let mut part = whole(owner, Body::Type(clause), form);
        part.needs = inner.swap_remove(0).after;
        Ok(vec![part])
    }

    fn synonym(&self, owner: &Arc<Owner>, row: Option<&Synonym>) -> Result<Vec<Part>, Opaque> {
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

    fn sequence(
        &self,
        owner: &Arc<Owner>,
        row: Option<&module::Sequence>,
    ) -> Result<Vec<Part>, Opaque> {
        let unread = || "the catalog does not give its settings".to_owned();
        let row = row.ok_or_else(unread)?;
        let [start, increment, minimum, maximum] =
            [&row.start, &row.increment, &row.minimum, &row.maximum]
                .map(|it| Variant::from(it.clone()).0.unwrap_or_default());
        let cache = match row.cache_size {
            _ if !row.is_cached => " NO CACHE".to_owned(),
            Some(size) => format!(" CACHE {size}"),
            None => " CACHE".to_owned(),
        };
        let cycle = if row.is_cycling { "CYCLE" } else { "NO CYCLE" };
        let (sql_type, _, user_type) =
            self.type_of(row.user_type_id, 0, Some(row.precision), Some(0))?;
        let sequence = Sequence {
            sql_type,
            start,
            options: format!(
                "INCREMENT BY {increment} MINVALUE {minimum} MAXVALUE {maximum} {cycle}{cache}"
            ),
        };
        // RESTART moves the start, so that is state and not schema.
        let form = format!("{} {}", sequence.sql_type.to_lowercase(), sequence.options);
        let mut part = whole(owner, Body::Sequence(sequence), form);
        part.needs.extend(user_type);
        Ok(vec![part])
    }

    /// The type as it is declared, the system's type behind it, and its id if it is the user's.
    fn type_of(
        &self,
        id: i32,
        length: i32,
        precision: Option<u8>,
        scale: Option<u8>,
    ) -> Result<(String, SqlType, Option<Id>), Opaque> {
        let row = self
            .types
            .get(&id)
            .ok_or("a column's type is hidden from this login")?;
        let base = self.base_type(row, length, precision, scale)?;
        Ok(match (row.is_user_defined, base.base()) {
            (true, _) => (
                type_name(row).to_string(),
                base,
                Some(Id::of_type(&type_name(row))),
            ),
            (false, "vector") => return Err("it has a vector column".to_owned()),
            (false, "sysname") => (
                "sysname".to_owned(),
                SqlType::of_system("nvarchar", length, 0, 0),
                None,
            ),
            (false, _) => (base.declaration(), base, None),
        })
    }

    fn base_type(
        &self,
        row: &TypeRow,
        length: i32,
        precision: Option<u8>,
        scale: Option<u8>,
    ) -> Result<SqlType, Opaque> {
        let base = match row.system_type_id {
            Some(id) if row.is_user_defined && !row.is_assembly_type => {
                self.types.get(&id).ok_or("its base type is unknown")?
            }
            _ => row,
        };
        Ok(SqlType::of_system(
            &base.type_name,
            length,
            precision.unwrap_or(0),
            scale.unwrap_or(0),
        ))
    }

    fn readable<'t>(&self, text: Option<&'t String>) -> Result<&'t str, Opaque> {
        match text {
            Some(text) if (self.is_censored)(text) => {
                Err("it names an object that the privacy rules hide".to_owned())
            }
            Some(text) => Ok(text),
            None => Err("a definition is encrypted, or hidden from this login".to_owned()),
        }
    }

    /// The objects that a text in that schema names, each with its id in the catalog.
    fn objects_in(&self, mentions: &Mentions, schema: &str) -> Vec<(i32, &Arc<Owner>)> {
        let find = |name: &ObjectName| {
            let schemas = name
                .schema
                .as_deref()
                .map_or([schema, "dbo"], |own| [own, own]);
            let number = |schema: &str| {
                self.numbers
                    .get(&Id::of_object(&ObjectName::in_schema(schema, &name.name)))
            };
            schemas
                .into_iter()
                .find_map(number)
                .map(|number| (*number, &self.owners[number]))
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
        found.dedup_by_key(|(number, _)| *number);
        found
    }
}

fn kind_of(code: &str) -> &'static str {
    match code {
        "U" => "table",
        "V" => "view",
        "P" => "procedure",
        "FN" | "IF" | "TF" => "function",
        "TR" => "trigger",
        "SO" => "sequence",
        "SN" => "synonym",
        _ => "object",
    }
}

fn owner(id: Id, kind: &'static str, name: ObjectName) -> Arc<Owner> {
    Arc::new(Owner { id, kind, name })
}

fn type_name(row: &TypeRow) -> ObjectName {
    ObjectName::in_schema(row.type_schema.as_deref().unwrap_or("dbo"), &row.type_name)
}

/// The part that is the object itself.
fn whole(owner: &Arc<Owner>, body: Body, form: String) -> Part {
    let mut part = Part::new(
        owner.id.clone(),
        owner,
        body,
        format!("{} {form}", owner.kind),
    );
    let schema = owner
        .name
        .schema
        .as_deref()
        .filter(|name| !listed(name, BUILT_IN_SCHEMAS));
    part.after.extend(schema.map(Id::of_schema));
    part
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
    part.needs.push(if owner.kind == "table" {
        subject
    } else {
        owner.id.clone()
    });
    part
}

fn uncovered(owner: &Owner, what: String) -> Uncovered {
    Uncovered {
        object: owner.clone(),
        what,
    }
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
