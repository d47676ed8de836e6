//! The facts about every name that a text leads to, and what each mention of one means.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use super::blocked::{Cause, Result};
use super::bypasses::outline_of;
use super::definitions::renamed_in;
use super::facts::{Facts, Kind, Meaning, Object};
use super::system;
use crate::sync::locked;
use crate::text::same_name;
use crate::tsql::is_system_schema;
use crate::tsql::{Mention, ObjectName, Outline, Role, listed, quote};

const MAX_NAMES: usize = 5_000;

/// Each name here has its database.
pub struct Known {
    /// The one in which the caller's text runs.
    database: String,
    facts: HashMap<ObjectName, Arc<Facts>>,
    /// Of the stored texts that have been read, by their text.
    outlines: Mutex<HashMap<String, Arc<Outline>>>,
}

/// Where the names in a text are looked for.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    database: &'a str,
    /// A module's own schema. The caller's text has the login's default instead.
    schema: Option<&'a str>,
}

pub(super) enum Resolved<'a> {
    /// A temporary table, a sequence, or a function of the language.
    Harmless,
    System(ObjectName),
    Missing {
        name: ObjectName,
        /// Whether the login may see every object that could have the name.
        is_certain: bool,
    },
    Object(&'a Object, &'a Facts),
}

/// The names that a caller's text needs facts about.
pub fn names_in(outline: &Outline, database: &str) -> Vec<ObjectName> {
    Scope::new(database, None).names_in(outline)
}

impl Known {
    pub fn new(database: &str) -> Self {
        Self {
            database: database.to_owned(),
            facts: HashMap::new(),
            outlines: Mutex::default(),
        }
    }

    /// Those of the names that have no facts yet, each once.
    pub fn missing(&self, mut names: Vec<ObjectName>) -> Result<Vec<ObjectName>> {
        let mut seen = HashSet::new();
        names.retain(|name| !self.facts.contains_key(name) && seen.insert(name.clone()));
        if self.facts.len() + names.len() > MAX_NAMES {
            return Err(Cause::TooLarge.into());
        }
        Ok(names)
    }

    /// Gives the further names that these facts lead to. Triggers matter only to what can write.
    pub fn add(
        &mut self,
        name: ObjectName,
        facts: Arc<Facts>,
        with_triggers: bool,
    ) -> Vec<ObjectName> {
        let mut further = Vec::new();
        if let Some(object) = facts.object() {
            further.extend(object.original.clone());
            if with_triggers {
                further.extend(object.cascades.iter().flatten().cloned());
            }
            let own_text = object.text();
            let triggers = object.texts_run_by_changes().filter(|_| with_triggers);
            for text in own_text.iter().chain(triggers) {
                // A text that cannot be read is refused when it is judged.
                if let Ok(outline) = self.outline_of(text) {
                    further.extend(Scope::inside(object).names_in(&outline));
                }
            }
        }
        self.facts.insert(name, facts);
        further
    }

    /// A stored text is read once, however often it is judged or expanded.
    pub(super) fn outline_of(&self, text: &str) -> Result<Arc<Outline>> {
        let mut outlines = locked(&self.outlines);
        if let Some(outline) = outlines.get(text) {
            return Ok(outline.clone());
        }
        let outline = Arc::new(outline_of(text)?);
        outlines.insert(text.to_owned(), outline.clone());
        Ok(outline)
    }

    /// The tables that foreign keys join to the known ones. A write needs only their masks.
    pub fn tables_across_keys(&self) -> Vec<ObjectName> {
        let objects = self.facts.values().filter_map(|facts| facts.object());
        let keys = objects.flat_map(|object| &object.key_columns);
        let mut tables: Vec<_> = keys.filter_map(|key| key.other_table.clone()).collect();
        tables.sort_by_cached_key(ObjectName::to_string);
        tables
    }

    /// Gives all the facts away, and keeps none.
    pub fn take(&mut self) -> Self {
        let empty = Self::new(&self.database);
        std::mem::replace(self, empty)
    }

    pub fn database(&self) -> &str {
        &self.database
    }

    pub(super) fn callers_scope(&self) -> Scope<'_> {
        Scope::new(&self.database, None)
    }

    /// Whether a DENY could hide an object from the login, whatever it has been granted.
    pub(super) fn may_be_denied(&self) -> bool {
        self.facts
            .values()
            .next()
            .is_none_or(|facts| !facts.is_sysadmin)
    }

    pub(super) fn may_expose_postgres(&self) -> bool {
        self.facts
            .values()
            .next()
            .is_none_or(|facts| facts.exposes_postgres)
    }

    /// The names that the server tries for a mention, each with its schema.
    pub(super) fn readings(&self, mention: &Mention, scope: Scope) -> Vec<ObjectName> {
        let Ok(written) = name_of(mention) else {
            return Vec::new();
        };
        let mut readings = Vec::new();
        for name in scope.candidates(&written) {
            let default = self
                .facts
                .get(&name)
                .and_then(|facts| facts.default_schema.clone());
            let schemas = match name.schema.clone() {
                Some(schema) => vec![schema],
                None => default.into_iter().chain(["dbo".to_owned()]).collect(),
            };
            readings.extend(schemas.into_iter().map(|schema| ObjectName {
                schema: Some(schema),
                ..name.clone()
            }));
        }
        readings
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (&ObjectName, &Facts)> {
        self.facts.iter().map(|(name, facts)| (name, &**facts))
    }

    pub(super) fn object(&self, name: &ObjectName) -> Option<(&Object, &Facts)> {
        let facts = self.facts.get(name)?;
        Some((facts.object()?, facts))
    }

    pub(super) fn resolve(&self, mention: &Mention, scope: Scope) -> Result<Resolved<'_>> {
        let written = name_of(mention)?;
        if let Some(resolved) = without_lookup(&written, mention.role) {
            return Ok(resolved);
        }
        if let Some(first) = possible_database(mention, scope)
            && self.facts.get(&first).is_none_or(|facts| facts.is_database)
        {
            return Err(Cause::Ambiguous(first.name).into());
        }
        let mut is_certain = true;
        for name in scope.candidates(&written) {
            let facts = self
                .facts
                .get(&name)
                .ok_or_else(|| Cause::Unknown(written.clone()))?;
            match &facts.meaning {
                // The schema that is tried first may hold a namesake that the login cannot see.
                Meaning::Object(_) if !is_certain => return Err(Cause::NeedsDefinitions.into()),
                Meaning::Object(object) if object.is_systems() => {
                    return Ok(Resolved::System(object.name.clone()));
                }
                Meaning::Object(object) => return Ok(Resolved::Object(object, facts)),
                Meaning::System => return Ok(Resolved::System(written)),
                Meaning::Nothing => is_certain &= facts.sees_all,
            }
        }
        Ok(match &mention.name.parts[..] {
            [name] if system::is_built_in_source(name) => Resolved::Harmless,
            _ => Resolved::Missing {
                name: written,
                is_certain,
            },
        })
    }

    /// The name as it is written in the caller's database.
    pub(super) fn sql_name(&self, name: &ObjectName) -> String {
        let database = name
            .database
            .iter()
            .filter(|database| **database != self.database);
        let parts = database.chain(&name.schema).chain([&name.name]);
        parts.map(|part| quote(part)).collect::<Vec<_>>().join(".")
    }

    /// The same, for people.
    pub(super) fn shown(&self, name: &ObjectName) -> String {
        match &name.database {
            Some(database) if *database != self.database => format!("{database}.{name}"),
            _ => name.to_string(),
        }
    }
}

impl Object {
    /// What runs when it is used. A synonym is like a view of all its target's columns.
    pub fn text(&self) -> Option<String> {
        let definition = self.definition.as_ref()?;
        Some(match self.kind {
            Kind::Synonym => format!("SELECT * FROM {definition}"),
            _ => definition.clone(),
        })
    }

    /// Whether it is a view, an inline function or a synonym. `outline` is of its text.
    pub fn is_one_query(&self, outline: &Outline) -> bool {
        self.kind == Kind::Synonym
            || outline
                .module()
                .is_some_and(|(_, module)| module.query.is_some())
    }

    pub fn schema(&self) -> &str {
        self.name.schema.as_deref().unwrap_or_default()
    }

    pub fn is_callable(&self) -> bool {
        matches!(self.kind, Kind::Function | Kind::Synonym)
    }

    /// Change data capture's tables and functions count as the user's, and inherit their rules.
    fn is_systems(&self) -> bool {
        let is_captured = self.is_copy || (self.schema() == "cdc" && self.kind == Kind::Function);
        self.kind == Kind::Internal
            || (self.is_shipped && !is_captured)
            || system::is_dropped_ledger(&self.name.name)
    }
}

impl<'a> Scope<'a> {
    pub fn new(database: &'a str, schema: Option<&'a str>) -> Self {
        Self { database, schema }
    }

    pub fn inside(module: &'a Object) -> Self {
        Self {
            database: module.name.database.as_deref().unwrap_or_default(),
            // A synonym's target is found as the caller's own name would be.
            schema: module
                .name
                .schema
                .as_deref()
                .filter(|_| module.kind != Kind::Synonym),
        }
    }

    pub fn database(self) -> &'a str {
        self.database
    }

    pub fn names_in(self, outline: &Outline) -> Vec<ObjectName> {
        let mut names = Vec::new();
        for mention in outline
            .mentions()
            .iter()
            .chain(&renamed_in(outline).unwrap_or_default())
        {
            if let Ok(written) = name_of(mention)
                && without_lookup(&written, mention.role).is_none()
            {
                names.extend(self.candidates(&written));
                names.extend(possible_database(mention, self));
            }
        }
        names
    }

    /// The names that the server tries, in order.
    fn candidates(self, written: &ObjectName) -> Vec<ObjectName> {
        let in_schema = |schema: Option<&str>| ObjectName {
            database: written
                .database
                .clone()
                .or_else(|| Some(self.database.to_owned())),
            schema: schema.map(str::to_owned),
            name: written.name.clone(),
        };
        match (&written.database, &written.schema, self.schema) {
            (None, None, Some(own)) if own != "dbo" => {
                vec![in_schema(Some(own)), in_schema(Some("dbo"))]
            }
            (None, None, Some(own)) => vec![in_schema(Some(own))],
            (_, schema, _) => vec![in_schema(schema.as_deref())],
        }
    }
}

fn name_of(mention: &Mention) -> Result<ObjectName> {
    let mut parts = mention.name.parts.clone();
    if mention.role == Role::PossibleFunction {
        // The parts before these name a table, unless `possible_database` finds otherwise.
        parts.drain(..parts.len().saturating_sub(2));
    }
    if parts.len() > 3 {
        return Err(Cause::OtherServer.into());
    }
    let name = ObjectName::from_parts(parts);
    if mention
        .name
        .parts
        .iter()
        .any(|part| part.contains(char::is_control))
    {
        return Err(Cause::Unknown(name).into());
    }
    Ok(name)
}

fn without_lookup(name: &ObjectName, role: Role) -> Option<Resolved<'static>> {
    let is_in_master = name
        .database
        .as_ref()
        .is_some_and(|database| listed(database, "master"));
    let is_systems = match &name.schema {
        _ if is_in_master && listed(&name.name, "spt_values") => true,
        Some(schema) => is_system_schema(schema),
        None => role == Role::Procedure && system::is_procedure(&name.name),
    };
    // A temporary procedure has a text that cannot be looked up.
    if role == Role::Sequence || (name.name.starts_with('#') && role != Role::Procedure) {
        Some(Resolved::Harmless)
    } else {
        is_systems.then(|| Resolved::System(name.clone()))
    }
}

/// The `t` of `t.doc.value(…)`, which could also be a database with a function `doc.value`.
fn possible_database(mention: &Mention, scope: Scope) -> Option<ObjectName> {
    let [first, _, _] = &mention.name.parts[..] else {
        return None;
    };
    let may_be_other = !first.is_empty() && !same_name(first, scope.database);
    (mention.role == Role::PossibleFunction && may_be_other).then(|| ObjectName {
        database: Some(scope.database.to_owned()),
        schema: None,
        name: first.clone(),
    })
}
