//! Loads the facts about many names in one round trip.

use super::queries::{
    CHANGE_TABLES, CLASSIFIED, COLUMN_FACTS, Classified, HISTORY, LOGIN, Link, NAMESAKES, Namesake,
    TRIGGER_TEXTS, TableName, TriggerText, UNREAD_FORMULAS, request_about,
};
use super::stamps::STALE;
use super::{AliasParameter, ColumnFacts, Constraint, Facts, KeyColumn, Kind, Meaning, Object};
use crate::catalog::module::{MODULES, ModuleRow, PARAMETERS, Parameter, SYNONYMS, Synonym};
use crate::catalog::{
    Answers, CHECKS, COMPUTED_COLUMNS, Check, ColumnDefault, Computed, DEFAULTS, FOREIGN_KEYS,
    ForeignKeyRow, INDEX_COLUMNS, INDEXES, Index, RawSource, Scope, Sql,
};
use crate::config::Privacy;
use crate::error::{Code, Error, Result};
use crate::quirks::Engine;
use crate::tsql::ObjectName;

/// Each takes two parameters.
const NAMES_PER_TRIP: usize = 500;
/// How often the facts are loaded while their objects keep changing.
const TRIES: usize = 3;

const QUERIES: [Sql; 14] = [
    NAMESAKES.sql,
    LOGIN.sql,
    COLUMN_FACTS.sql,
    COMPUTED_COLUMNS.sql,
    MODULES.sql,
    SYNONYMS.sql,
    TRIGGER_TEXTS.sql,
    INDEXES.sql,
    INDEX_COLUMNS.sql,
    CHECKS.sql,
    DEFAULTS.sql,
    FOREIGN_KEYS.sql,
    PARAMETERS.sql,
    HISTORY.sql,
];

impl Facts {
    /// `names` are all in the source's database. The facts come in their order.
    pub async fn load(
        source: &impl RawSource,
        rules: &Privacy,
        names: &[ObjectName],
    ) -> Result<Vec<Self>> {
        let mut facts = Vec::new();
        for chunk in names.chunks(NAMES_PER_TRIP) {
            facts.extend(Self::load_settled(source, rules, chunk).await?);
        }
        Ok(facts)
    }

    async fn load_settled(
        source: &impl RawSource,
        rules: &Privacy,
        names: &[ObjectName],
    ) -> Result<Vec<Self>> {
        for _ in 0..TRIES {
            if let Some(facts) = Self::load_together(source, rules, names).await? {
                return Ok(facts);
            }
        }
        let hint = "Nothing was run. Repeat the call.";
        Err(Error::new(Code::Busy, STALE, hint))
    }

    /// `None` if an object changed between one query and the next.
    async fn load_together(
        source: &impl RawSource,
        rules: &Privacy,
        names: &[ObjectName],
    ) -> Result<Option<Vec<Self>>> {
        let mut queries = QUERIES.to_vec();
        if names.iter().any(is_change_table) {
            queries.push(CHANGE_TABLES.sql);
        }
        if rules.masks_classified {
            queries.push(CLASSIFIED.sql);
        }
        let request = request_about(names, &queries);
        let answers = request.send_as_batch(source).await?;
        let namesakes = answers.rows(&NAMESAKES)?;
        let login = answers.rows(&LOGIN)?.pop().unwrap_or_default();
        let details = Details::read(&answers, names, rules)?;

        let is_sysadmin = login.sysadmin == Some(1);
        let mut facts = Vec::new();
        for (position, name) in names.iter().enumerate() {
            let rows: Vec<&Namesake> = namesakes
                .iter()
                .filter(|it| it.position == position)
                .collect();
            let meant = rows
                .iter()
                .find(|row| row.id.is_some() && row.id == row.meant_id);
            let meaning = match meant {
                Some(row) => match details.object(row, name) {
                    Some(object) => Meaning::Object(Box::new(object)),
                    None => return Ok(None),
                },
                None if rows.iter().any(|row| row.meant_id.is_some()) => Meaning::System,
                None => Meaning::Nothing,
            };
            let existing = rows.iter().filter(|row| row.id.is_some());
            facts.push(Self {
                meaning,
                stamps: existing.filter_map(|row| row.stamp.clone()).collect(),
                database: login.database.clone(),
                default_schema: login.default_schema.clone(),
                sees_all: is_sysadmin || login.definitions == Some(1),
                sees_classifications: is_sysadmin || login.classifications == Some(1),
                is_sysadmin,
                exposes_postgres: Engine::from(login.product.clone()).exposes_postgres(),
                is_database: rows.iter().any(|row| row.database_id.is_some()),
            });
        }
        Ok(Some(facts))
    }
}

/// Everything but the namesakes, for all the objects of one request.
struct Details {
    columns: Vec<ColumnFacts>,
    formulas: Vec<Computed>,
    modules: Vec<ModuleRow>,
    synonyms: Vec<Synonym>,
    triggers: Vec<TriggerText>,
    indexes: Vec<Index>,
    checks: Vec<Check>,
    defaults: Vec<ColumnDefault>,
    foreign_keys: Vec<ForeignKeyRow>,
    parameters: Vec<Parameter>,
    links: Vec<Link>,
    classified: Vec<Classified>,
}

impl Details {
    fn read(answers: &Answers, names: &[ObjectName], rules: &Privacy) -> Result<Self> {
        let mut details = Self {
            columns: answers.rows(&COLUMN_FACTS)?,
            formulas: answers.rows(&COMPUTED_COLUMNS)?,
            modules: answers.rows(&MODULES)?,
            synonyms: answers.rows(&SYNONYMS)?,
            triggers: answers.rows(&TRIGGER_TEXTS)?,
            indexes: Index::read(answers)?,
            checks: answers.rows(&CHECKS)?,
            defaults: answers.rows(&DEFAULTS)?,
            foreign_keys: answers.rows(&FOREIGN_KEYS)?,
            parameters: answers.rows(&PARAMETERS)?,
            links: answers.rows(&HISTORY)?,
            classified: Vec::new(),
        };
        if names.iter().any(is_change_table) {
            details.links.extend(answers.rows(&CHANGE_TABLES)?);
        }
        if rules.masks_classified {
            details.classified = answers.rows(&CLASSIFIED)?;
        }
        Ok(details)
    }

    /// `None` if it changed between one query and the next.
    fn object(&self, row: &Namesake, asked: &ObjectName) -> Option<Object> {
        let id = row.id.unwrap_or_default();
        let in_database = |schema: &Option<String>, name: &Option<String>| {
            Some(ObjectName {
                database: asked.database.clone(),
                schema: Some(schema.clone()?),
                name: name.clone()?,
            })
        };
        let kind = row.kind?;
        let columns = self.columns_of(id);
        if columns.is_empty() && matches!(kind, Kind::Table | Kind::View) {
            return None;
        }
        let links = || self.links.iter().filter(|link| link.object_id == id);
        let original = links().find_map(|link| in_database(&link.source_schema, &link.source_name));
        let keys = self.foreign_keys.iter();
        let cascades = keys.filter(|key| key.to_id == id && key.has_action());
        let triggers = |is_disabled| {
            let own = self.triggers.iter().filter(|it| it.object_id == id);
            let wanted = own.filter(|it| it.is_disabled.unwrap_or_default() == is_disabled);
            wanted.map(|it| it.definition.clone()).collect()
        };
        let checks = self.checks.iter().filter(|it| it.object_id == id);
        let mut defaults = Vec::new();
        for default in self.defaults.iter().filter(|it| it.object_id == id) {
            let its = columns
                .iter()
                .find(|it| it.column.id == default.column_id)?;
            defaults.push((its.column.name.clone(), default.definition.clone()));
        }
        Some(Object {
            id,
            name: in_database(&row.schema, &row.name)?,
            kind,
            is_shipped: row.is_ms_shipped == Some(true),
            columns,
            definition: self.definition_of(id),
            triggers: triggers(false),
            disabled_triggers: triggers(true),
            checks: checks.map(|it| it.definition.clone()).collect(),
            defaults,
            constraints: self.constraints_of(id),
            cascades: cascades
                .map(|key| in_database(&key.from_schema, &key.from_table))
                .collect(),
            alias_parameters: self.alias_parameters_of(id),
            key_columns: self.key_columns_of(id, in_database),
            is_copy: original.is_some() || links().any(|link| link.kind == Some(1)),
            original,
            history: links().find_map(|link| in_database(&link.history_schema, &link.history_name)),
        })
    }

    fn columns_of(&self, id: i32) -> Vec<ColumnFacts> {
        let own = self.columns.iter().filter(|it| it.column.object_id == id);
        let mut columns: Vec<ColumnFacts> = own.cloned().collect();
        for facts in &mut columns {
            let is_its = |it: &&Computed| it.object_id == id && it.column_id == facts.column.id;
            let formula = self.formulas.iter().find(is_its);
            facts.formula = formula.and_then(|it| it.definition.clone());
            facts.is_classified = self.is_classified(id, facts.column.id);
        }
        columns
    }

    fn is_classified(&self, object_id: i32, column_id: i32) -> bool {
        let mut all = self.classified.iter();
        all.any(|it| it.object_id == object_id && it.column_id == column_id)
    }

    fn definition_of(&self, id: i32) -> Option<String> {
        if let Some(module) = self.modules.iter().find(|it| it.object_id == id) {
            return module.definition.clone();
        }
        let synonym = self.synonyms.iter().find(|it| it.object_id == id)?;
        synonym.definition.clone()
    }

    fn alias_parameters_of(&self, id: i32) -> Vec<AliasParameter> {
        let own = self.parameters.iter().filter(|it| it.object_id == id);
        own.filter(|it| it.sql_type.is_users_alias())
            .map(|it| AliasParameter {
                name: it.name.clone(),
                sql_type: it.sql_type.clone(),
            })
            .collect()
    }

    fn key_columns_of(
        &self,
        id: i32,
        in_database: impl Fn(&Option<String>, &Option<String>) -> Option<ObjectName>,
    ) -> Vec<KeyColumn> {
        let mut columns = Vec::new();
        for key in &self.foreign_keys {
            let from_column = || key.from_column.clone().unwrap_or_default();
            let to_column = || key.to_column.clone().unwrap_or_default();
            if key.from_id == id {
                columns.push(KeyColumn {
                    key: key.name.clone(),
                    is_outgoing: true,
                    column: from_column(),
                    other_table: in_database(&key.to_schema, &key.to_table),
                    other_column: to_column(),
                    is_other_classified: self.is_classified(key.to_id, key.to_column_id),
                });
            }
            if key.to_id == id {
                columns.push(KeyColumn {
                    key: key.name.clone(),
                    is_outgoing: false,
                    column: to_column(),
                    other_table: in_database(&key.from_schema, &key.from_table),
                    other_column: from_column(),
                    is_other_classified: self.is_classified(key.from_id, key.from_column_id),
                });
            }
        }
        columns
    }

    fn constraints_of(&self, id: i32) -> Vec<Constraint> {
        let mut constraints = Vec::new();
        for index in &self.indexes {
            if index.object_id == id && index.is_unique {
                constraints.push(Constraint {
                    name: index.name.clone(),
                    columns: index.keys.iter().map(|key| key.column_id).collect(),
                    expression: index.filter.clone(),
                    is_unique: true,
                });
            }
        }
        for check in self.checks.iter().filter(|it| it.object_id == id) {
            constraints.push(Constraint {
                name: check.name.clone(),
                columns: match check.column_id {
                    0 => Vec::new(),
                    only => vec![only],
                },
                expression: check.definition.clone(),
                is_unique: false,
            });
        }
        constraints
    }
}

fn is_change_table(name: &ObjectName) -> bool {
    let is_in_cdc = name
        .schema
        .as_ref()
        .is_some_and(|schema| schema.eq_ignore_ascii_case("cdc"));
    is_in_cdc && name.name.to_ascii_uppercase().ends_with("_CT")
}

pub async fn tables_with_unread_formulas(source: &impl RawSource) -> Result<Vec<ObjectName>> {
    let tables = UNREAD_FORMULAS.rows(source, Scope::All).await?;
    let name = |table: &TableName| ObjectName::in_schema(&table.schema, &table.name);
    Ok(tables.iter().map(name).collect())
}
