//! A catalog for the tests, with the kinds of object that their engines lack.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::json;

use super::objects::{CASCADES, COPIES, DEFAULTS, FOREIGN_KEYS, OBJECTS, TRIGGERS};
use crate::config::{Privacy, Settings, Sources};
use crate::driver::Param;
use crate::guard::{Part, Read};
use crate::privacy::blocked::Result;
use crate::privacy::callers::Search;
use crate::privacy::facts::{ColumnFacts, Constraint, Facts, KeyColumn, Kind, Meaning, Object};
use crate::privacy::{
    Caller, Exposure, Known, Protected, Purpose, judge_write, names_in, names_in_write, outline_of,
    protect, redefined_in, system,
};
use crate::text::same_name;
use crate::tsql::{ObjectName, Role};

pub struct Catalog {
    pub rules: Privacy,
    /// Whether the login has VIEW DEFINITION.
    pub sees_all: bool,
    pub is_sysadmin: bool,
    pub exposes_postgres: bool,
    /// Whether a name that is not listed in `OBJECTS` is a table or a function with a column `Email`.
    pub invents_tables: bool,
    pub params: Vec<Param>,
    added: Vec<[String; 3]>,
}

impl Catalog {
    pub fn with(settings: &[(&str, &str)]) -> Self {
        let environment = settings
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()));
        let sources = Sources {
            environment: environment.collect(),
            ..Sources::default()
        };
        Self {
            rules: Settings::load(&sources).unwrap().policy.privacy,
            sees_all: true,
            is_sysadmin: false,
            exposes_postgres: false,
            params: Vec::new(),
            added: Vec::new(),
            invents_tables: false,
        }
    }

    pub fn read(&self, sql: &str) -> Result<Vec<Protected>> {
        let read = Read::check(sql, None).unwrap();
        let protect_part = |part| {
            protect(
                part,
                &self.params,
                true,
                &self.known_for_read(part)?,
                &self.rules,
            )
        };
        read.parts().iter().map(protect_part).collect()
    }

    /// A `GO` on a line of its own ends a batch.
    pub fn write(&self, sql: &str, purpose: Purpose) -> Result<Exposure> {
        let batches = sql
            .split("\nGO\n")
            .map(|text| outline_of(text).map(Arc::new));
        let texts = batches.collect::<Result<Vec<_>>>()?;
        let mut search = Search::starting_at(redefined_in(&texts));
        while !search.is_done() {
            search.step(modules());
        }
        let mut known = Known::new("Shop");
        let names = names_in_write(&texts, &search.found, "Shop");
        self.gather(&mut known, names, &HashMap::new())?;
        let neighbours = known.tables_across_keys();
        self.gather(&mut known, neighbours, &HashMap::new())?;
        judge_write(&texts, &search.found, &known, &self.rules, purpose)
    }

    /// Adds a module, whose columns are listed as in `OBJECTS`.
    pub fn and(mut self, name: &str, columns: &str, text: &str) -> Self {
        self.added.push([name, columns, text].map(str::to_owned));
        self
    }

    fn known_for_read(&self, part: &Part) -> Result<Known> {
        let mut names = Vec::new();
        let mut sources = HashMap::new();
        for outline in part.batches().iter().map(|batch| &batch.outline) {
            names.extend(names_in(outline, "Shop"));
            for mention in outline.mentions() {
                let is_call = mention.has_parentheses && !outline.has_bare_hints(mention);
                if mention.role == Role::Source && mention.cte.is_none() {
                    sources.insert(mention.name.last().to_owned(), is_call);
                }
            }
        }
        let mut known = Known::new("Shop");
        self.gather(&mut known, names, &sources)?;
        Ok(known)
    }

    /// `sources` tells of each name in a FROM clause whether it has arguments.
    fn gather(
        &self,
        known: &mut Known,
        mut names: Vec<ObjectName>,
        sources: &HashMap<String, bool>,
    ) -> Result<()> {
        while let Some(name) = known.missing(names.clone())?.pop() {
            let may_invent = self.invents_tables && !system::is_built_in_source(&name.name);
            let source = sources.get(&name.name).filter(|_| may_invent);
            let object = object(&name, &self.added).or_else(|| Some(invented(&name, *source?)));
            let meaning = match object {
                Some(mut object) => {
                    for facts in &mut object.columns {
                        facts.formula = facts.formula.take().filter(|_| self.sees_all);
                        facts.is_classified =
                            self.rules.masks_classified && facts.column.name == "Total";
                    }
                    Meaning::Object(Box::new(object))
                }
                None if name.name.starts_with("sys") => Meaning::System,
                None => Meaning::Nothing,
            };
            let facts = Facts {
                meaning,
                stamps: vec!["1/1/1/2024-01-01T00:00:00".to_owned()],
                database: name.database.clone().unwrap_or_default(),
                default_schema: Some("dbo".to_owned()),
                sees_all: self.sees_all,
                sees_classifications: self.sees_all,
                is_sysadmin: self.is_sysadmin,
                exposes_postgres: self.exposes_postgres,
                is_database: name.name == "Other",
            };
            names.extend(known.add(name, Arc::new(facts), true));
        }
        Ok(())
    }
}

fn invented(name: &ObjectName, is_function: bool) -> Object {
    let mut object = table(0, name.clone(), "Id, Email");
    if is_function {
        let text = "CREATE FUNCTION f () RETURNS @t TABLE (Id int, Email text) AS BEGIN RETURN END";
        object.kind = Kind::Function;
        object.definition = Some(text.to_owned());
    }
    object
}

fn modules() -> Vec<Caller> {
    let caller = |name: ObjectName, table: Option<&str>, text: &str| {
        let row =
            json!({"schema": name.schema, "name": name.name, "table": table, "definition": text});
        serde_json::from_value(row).unwrap()
    };
    let mut modules = Vec::new();
    for (name, _, text) in OBJECTS
        .iter()
        .filter(|(.., text)| text.starts_with("CREATE"))
    {
        modules.push(caller(ObjectName::parse(name), None, text));
    }
    for (table, text) in TRIGGERS {
        modules.push(caller(
            ObjectName::in_schema("dbo", &format!("On{table}")),
            Some(table),
            text,
        ));
    }
    modules
}

fn object(asked: &ObjectName, added: &[[String; 3]]) -> Option<Object> {
    let whole = format!(
        "{}.{}",
        asked.schema.as_deref().unwrap_or("dbo"),
        asked.name
    );
    let added = added
        .iter()
        .map(|[name, columns, text]| (&**name, &**columns, &**text));
    let mut objects = OBJECTS.iter().copied().chain(added).enumerate();
    let (id, (name, columns, text)) = objects.find(|(_, (name, ..))| same_name(name, &whole))?;
    let in_database = |name: &str| ObjectName {
        database: asked.database.clone(),
        ..ObjectName::parse(name)
    };
    let mut object = table(id as i32, in_database(name), columns);
    object.definition = Some(text.to_owned()).filter(|text| text.len() > "CREATE VIEW".len());
    object.kind = match text.split(' ').nth(1) {
        Some("VIEW") => Kind::View,
        Some("FUNCTION") => Kind::Function,
        Some("PROCEDURE") => Kind::Procedure,
        _ if text.is_empty() => Kind::Table,
        _ => Kind::Synonym,
    };
    for (copy, original) in COPIES {
        if object.name.name == copy {
            object.is_copy = true;
            object.original = Some(in_database(&format!("dbo.{original}")));
        } else if object.name.name == original && copy.ends_with("History") {
            object.history = Some(in_database(&format!("dbo.{copy}")));
        }
    }
    for (_, text) in TRIGGERS
        .iter()
        .filter(|(table, _)| name == format!("dbo.{table}"))
    {
        object.triggers.push(Some(text.to_string()));
    }
    for (_, child) in CASCADES
        .iter()
        .filter(|(table, _)| name == format!("dbo.{table}"))
    {
        object
            .cascades
            .push(Some(in_database(&format!("dbo.{child}"))));
    }
    if text.contains("@id dbo.IdType") {
        let row = json!({"object_id": id, "name": "@id", "base_type": "decimal", "precision": 9, "scale": 0});
        object
            .alias_parameters
            .push(serde_json::from_value(row).unwrap());
    }
    for (_, column, text) in DEFAULTS
        .iter()
        .filter(|(table, ..)| object.name.name == *table)
    {
        object
            .defaults
            .push((column.to_string(), Some(text.to_string())));
    }
    for [from, to] in FOREIGN_KEYS {
        for (is_outgoing, own, other) in [(true, from, to), (false, to, from)] {
            if object.name.name == own.0 {
                object.key_columns.push(KeyColumn {
                    key: format!("FK_{}_{}", from.0, to.0),
                    is_outgoing,
                    column: own.1.to_owned(),
                    other_table: Some(in_database(&format!("dbo.{}", other.0))),
                    other_column: other.1.to_owned(),
                    is_other_classified: false,
                });
            }
        }
    }
    if name == "dbo.Bonuses" {
        object
            .checks
            .push(Some("([Guess]<[dbo].[TopPay]())".to_owned()));
        let trigger = "CREATE TRIGGER e ON Bonuses AFTER UPDATE AS SELECT Salary FROM Payroll";
        object.disabled_triggers.push(Some(trigger.to_owned()));
    }
    if name == "dbo.Customers" {
        object.constraints.push(Constraint {
            name: "UQ_Mail".to_owned(),
            columns: vec![2, 4],
            expression: None,
            is_unique: true,
        });
    }
    if name == "dbo.Shipments" {
        for (column, expression) in [(1, None), (2, Some("([Freight]>=(0))"))] {
            object.constraints.push(Constraint {
                name: format!("Shipments{column}"),
                columns: vec![column],
                expression: expression.map(str::to_owned),
                is_unique: expression.is_none(),
            });
        }
    }
    Some(object)
}

fn table(id: i32, name: ObjectName, columns: &str) -> Object {
    let column = |(text, number): (&str, i32)| {
        let (name, formula) = text
            .split_once('=')
            .map_or((text, None), |(name, formula)| (name, Some(formula)));
        let (name, base_type) = name.split_once(':').unwrap_or((name, "nvarchar"));
        let is_hidden = base_type.ends_with(":HIDDEN");
        let base_type = base_type.trim_end_matches(":HIDDEN");
        let (base_type, case) = base_type.split_once(':').unwrap_or((base_type, "CI"));
        let row = json!({
            "object_id": id, "id": number, "name": name, "base_type": base_type, "max_length": 100,
            "collation": format!("Latin1_General_{case}_AS"), "is_nullable": true, "is_identity": false,
            "is_computed": formula.is_some(), "is_column_set": false, "signature": 1,
        });
        ColumnFacts {
            formula: formula.map(str::to_owned),
            hidden: is_hidden.then_some(1),
            ..serde_json::from_value(row).unwrap()
        }
    };
    Object {
        id,
        name: ObjectName {
            schema: name.schema.clone().or(Some("dbo".to_owned())),
            ..name
        },
        kind: Kind::Table,
        is_shipped: false,
        columns: columns
            .split(", ")
            .filter(|text| !text.is_empty())
            .zip(1..)
            .map(column)
            .collect(),
        definition: None,
        triggers: Vec::new(),
        constraints: Vec::new(),
        disabled_triggers: Vec::new(),
        checks: Vec::new(),
        defaults: Vec::new(),
        key_columns: Vec::new(),
        cascades: Vec::new(),
        alias_parameters: Vec::new(),
        is_copy: false,
        original: None,
        history: None,
    }
}
