//! Loads the facts about many names in one round trip.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{AliasParameter, ColumnFacts, Constraint, Facts, KeyColumn, Kind, Meaning, Object};
use crate::catalog::Source;
use crate::config::Privacy;
use crate::driver::{Param, ResultSet};
use crate::error::{Code, Error, Result};
use crate::privacy::freshness::{SIGNATURE, STALE, STAMP};
use crate::quirks::Engine;
use crate::quirks::pysqlbridge::without_opening_comments;
use crate::tsql::{ObjectName, quote};

/// Each takes two parameters.
const NAMES_PER_TRIP: usize = 500;
/// How often the facts are loaded while their objects keep changing.
const TRIES: usize = 3;

#[derive(Deserialize)]
struct Namesake {
    position: usize,
    meant_id: Option<i32>,
    id: Option<i32>,
    schema: Option<String>,
    name: Option<String>,
    kind: Option<Kind>,
    is_ms_shipped: Option<bool>,
    stamp: Option<String>,
    database_id: Option<i32>,
}

#[derive(Default, Deserialize)]
struct Login {
    database: String,
    default_schema: Option<String>,
    sysadmin: Option<i32>,
    definitions: Option<i32>,
    classifications: Option<i32>,
    product: Option<String>,
}

/// A row about an object or one of its parts.
#[derive(Deserialize)]
struct Detail {
    object_id: i32,
    name: Option<String>,
    column_id: Option<i32>,
    definition: Option<String>,
    is_disabled: Option<bool>,
}

/// One pair of columns of a foreign key.
#[derive(Deserialize)]
struct Key {
    from_id: i32,
    to_id: i32,
    name: String,
    actions: i32,
    from_schema: Option<String>,
    from_table: Option<String>,
    from_column_id: i32,
    from_column: Option<String>,
    to_schema: Option<String>,
    to_table: Option<String>,
    to_column_id: i32,
    to_column: Option<String>,
}

#[derive(Deserialize)]
struct Link {
    object_id: i32,
    /// 1 for a history table.
    kind: Option<i32>,
    history_schema: Option<String>,
    history_name: Option<String>,
    source_schema: Option<String>,
    source_name: Option<String>,
}

/// The result sets of one trip, in order.
struct Sets(std::vec::IntoIter<ResultSet>);

impl Sets {
    fn next<T: DeserializeOwned>(&mut self) -> Result<Vec<T>> {
        let set = self.0.next();
        set.ok_or_else(|| Error::internal("The server left out a result."))?
            .typed()
    }

    /// Those of one object, by its id.
    fn details(&mut self) -> Result<HashMap<i32, Vec<Detail>>> {
        Ok(by_id(self.next()?, |detail: &Detail| detail.object_id))
    }
}

fn by_id<T>(rows: Vec<T>, id: impl Fn(&T) -> i32) -> HashMap<i32, Vec<T>> {
    let mut groups = HashMap::<i32, Vec<T>>::new();
    for row in rows {
        groups.entry(id(&row)).or_default().push(row);
    }
    groups
}

impl Facts {
    /// `names` are all in the source's database. The facts come in their order.
    pub async fn load(
        source: &impl Source,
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
        source: &impl Source,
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
        source: &impl Source,
        rules: &Privacy,
        names: &[ObjectName],
    ) -> Result<Option<Vec<Self>>> {
        let has_history = source.server().await?.is_at_least(13, 0);
        let has_change_table = names.iter().any(is_change_table);
        let queries = [
            (true, include_str!("../sql/objects.sql")),
            (has_history, include_str!("../sql/history.sql")),
            (has_change_table, include_str!("../sql/change_tables.sql")),
            (
                rules.masks_classified,
                include_str!("../sql/classified.sql"),
            ),
        ];
        let wanted = queries.into_iter().filter(|(applies, _)| *applies);
        let sql: String = wanted
            .map(|(_, sql)| without_opening_comments(sql))
            .collect();
        let (sql, params) = with_names(&sql, names);
        let mut sets = Sets(source.fetch(&sql, &params).await?.sets.into_iter());

        let namesakes = by_id(sets.next()?, |row: &Namesake| row.position as i32);
        let login: Login = sets.next()?.pop().unwrap_or_default();
        let mut details = Details::read(&mut sets)?;
        for _ in 0..usize::from(has_history) + usize::from(has_change_table) {
            details.links.extend(sets.next::<Link>()?);
        }
        if rules.masks_classified {
            details.classified = sets.details()?;
        }

        let is_sysadmin = login.sysadmin == Some(1);
        let mut facts = Vec::new();
        for (position, name) in (0..).zip(names) {
            let rows = namesakes.get(&position).map_or(&[][..], Vec::as_slice);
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

/// Everything but the namesakes, by object id.
struct Details {
    columns: HashMap<i32, Vec<ColumnFacts>>,
    formulas: HashMap<i32, Vec<Detail>>,
    definitions: HashMap<i32, Vec<Detail>>,
    triggers: HashMap<i32, Vec<Detail>>,
    unique_keys: HashMap<i32, Vec<Detail>>,
    checks: HashMap<i32, Vec<Detail>>,
    defaults: HashMap<i32, Vec<Detail>>,
    foreign_keys: Vec<Key>,
    alias_parameters: HashMap<i32, Vec<AliasParameter>>,
    links: Vec<Link>,
    classified: HashMap<i32, Vec<Detail>>,
}

impl Details {
    fn read(sets: &mut Sets) -> Result<Self> {
        let columns = by_id(sets.next()?, |facts: &ColumnFacts| facts.column.object_id);
        let formulas = sets.details()?;
        let mut definitions = sets.details()?;
        definitions.extend(sets.details()?);
        Ok(Self {
            columns,
            formulas,
            definitions,
            triggers: sets.details()?,
            unique_keys: sets.details()?,
            checks: sets.details()?,
            defaults: sets.details()?,
            foreign_keys: sets.next()?,
            alias_parameters: by_id(sets.next()?, |it: &AliasParameter| it.object_id),
            links: Vec::new(),
            classified: HashMap::new(),
        })
    }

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
        let cascades = keys.filter(|key| key.to_id == id && key.actions > 0);
        let triggers = |is_disabled| {
            let all = of(&self.triggers, id).iter();
            let wanted = all.filter(|it| it.is_disabled.unwrap_or_default() == is_disabled);
            wanted.map(|it| it.definition.clone()).collect()
        };
        let mut defaults = Vec::new();
        for default in of(&self.defaults, id) {
            let its = columns
                .iter()
                .find(|it| Some(it.column.id) == default.column_id)?;
            defaults.push((its.column.name.clone(), default.definition.clone()));
        }
        Some(Object {
            id,
            name: in_database(&row.schema, &row.name)?,
            kind,
            is_shipped: row.is_ms_shipped == Some(true),
            columns,
            definition: of(&self.definitions, id)
                .first()
                .and_then(|it| it.definition.clone()),
            triggers: triggers(false),
            disabled_triggers: triggers(true),
            checks: of(&self.checks, id)
                .iter()
                .map(|it| it.definition.clone())
                .collect(),
            defaults,
            constraints: self.constraints_of(id),
            cascades: cascades
                .map(|key| in_database(&key.from_schema, &key.from_table))
                .collect(),
            alias_parameters: self.alias_parameters.get(&id).cloned().unwrap_or_default(),
            key_columns: self.key_columns_of(id, in_database),
            is_copy: original.is_some() || links().any(|link| link.kind == Some(1)),
            original,
            history: links().find_map(|link| in_database(&link.history_schema, &link.history_name)),
        })
    }

    fn columns_of(&self, id: i32) -> Vec<ColumnFacts> {
        let mut columns = self.columns.get(&id).cloned().unwrap_or_default();
        for facts in &mut columns {
            let is_its = |detail: &&Detail| detail.column_id == Some(facts.column.id);
            let formula = of(&self.formulas, id).iter().find(is_its);
            facts.formula = formula.and_then(|detail| detail.definition.clone());
            facts.is_classified = of(&self.classified, id)
                .iter()
                .any(|detail| is_its(&detail));
        }
        columns
    }

    fn key_columns_of(
        &self,
        id: i32,
        in_database: impl Fn(&Option<String>, &Option<String>) -> Option<ObjectName>,
    ) -> Vec<KeyColumn> {
        let is_classified = |table, column| {
            of(&self.classified, table)
                .iter()
                .any(|it| it.column_id == Some(column))
        };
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
                    is_other_classified: is_classified(key.to_id, key.to_column_id),
                });
            }
            if key.to_id == id {
                columns.push(KeyColumn {
                    key: key.name.clone(),
                    is_outgoing: false,
                    column: to_column(),
                    other_table: in_database(&key.from_schema, &key.from_table),
                    other_column: from_column(),
                    is_other_classified: is_classified(key.from_id, key.from_column_id),
                });
            }
        }
        columns
    }

    fn constraints_of(&self, id: i32) -> Vec<Constraint> {
        let keys = of(&self.unique_keys, id).chunk_by(|a, b| a.name == b.name);
        let constraint = |rows: &[Detail], is_unique| Constraint {
            name: rows[0].name.clone().unwrap_or_default(),
            // A check on the whole table has column 0.
            columns: rows
                .iter()
                .filter_map(|row| row.column_id)
                .filter(|&id| id > 0)
                .collect(),
            expression: rows[0].definition.clone(),
            is_unique,
        };
        let checks = of(&self.checks, id).chunks(1);
        keys.map(|rows| constraint(rows, true))
            .chain(checks.map(|rows| constraint(rows, false)))
            .collect()
    }
}

fn of(details: &HashMap<i32, Vec<Detail>>, id: i32) -> &[Detail] {
    details.get(&id).map_or(&[], Vec::as_slice)
}

fn is_change_table(name: &ObjectName) -> bool {
    let is_in_cdc = name
        .schema
        .as_ref()
        .is_some_and(|schema| schema.eq_ignore_ascii_case("cdc"));
    is_in_cdc && name.name.to_ascii_uppercase().ends_with("_CT")
}

/// Fills in the placeholders of the SQL, with each name as two parameters.
pub(in crate::privacy) fn with_names(sql: &str, names: &[ObjectName]) -> (String, Vec<Param>) {
    let mut rows = Vec::new();
    let mut ids = Vec::new();
    let mut params = Vec::new();
    for (position, name) in names.iter().enumerate() {
        let whole = match &name.schema {
            Some(schema) => format!("{}.{}", quote(schema), quote(&name.name)),
            None => quote(&name.name),
        };
        rows.push(format!("({position}, @name{position}, @whole{position})"));
        ids.push(format!("OBJECT_ID(@whole{position})"));
        params.push(Param::text(&format!("name{position}"), &name.name));
        params.push(Param::text(&format!("whole{position}"), &whole));
    }
    let sql = sql
        .replace("{names}", &rows.join(", "))
        .replace("{ids}", &ids.join(", "))
        .replace("{stamp}", STAMP)
        .replace("{signature}", SIGNATURE);
    (sql, params)
}

pub async fn tables_with_unread_formulas(source: &impl Source) -> Result<Vec<ObjectName>> {
    #[derive(Deserialize)]
    struct Table {
        schema: String,
        name: String,
    }
    let sql = without_opening_comments(include_str!("../sql/unread_formulas.sql"));
    let tables: Vec<Table> = Sets(source.fetch(sql, &[]).await?.sets.into_iter()).next()?;
    let name = |table: &Table| ObjectName::in_schema(&table.schema, &table.name);
    Ok(tables.iter().map(name).collect())
}
