//! The catalog's rows about a whole schema, or about one object, in one round trip.

use serde::Deserialize;

use super::column::{COLUMN_TRAITS, COLUMNS, Column, ColumnTraits};
use super::constraints::{
    CHECKS, COMPUTED_COLUMNS, Check, ColumnDefault, Computed, DEFAULTS, IDENTITIES, Identity,
};
use super::foreign_keys::{FOREIGN_KEYS, ForeignKeyRow};
use super::gaps::Gaps;
use super::grants::{GRANTS, Grants};
use super::indexes::{INDEX_COLUMNS, INDEXES, Index};
use super::module::{MODULES, ModuleRow, SEQUENCES, SYNONYMS, Sequence, Synonym};
use super::query::Sql;
use super::request::{Answers, Request};
use super::scope::Scope;
use super::script_rows::{
    ANY_OBJECTS, EXTRAS, PROPERTIES, SCHEMAS, STATISTICS, TABLE_TYPES, TYPES, UNNAMED_KEYS,
};
pub use super::script_rows::{
    ExtraRow, ObjectRow, PropertyRow, SchemaRow, StatisticsRow, TypeRow, UnnamedKey,
};
use super::source::Source;
use super::table_rows::{TABLES, TableRow};
use super::triggers::{TRIGGERS, Trigger};
use crate::driver::Server;
use crate::error::Result;
use crate::quirks::Engine;
use crate::sync::off_thread;

pub(super) const QUERIES: [Sql; 23] = [
    SCHEMAS.sql,
    ANY_OBJECTS.sql,
    TABLES.sql,
    TABLE_TYPES.sql,
    COLUMNS.sql,
    COLUMN_TRAITS.sql,
    TYPES.sql,
    DEFAULTS.sql,
    COMPUTED_COLUMNS.sql,
    CHECKS.sql,
    IDENTITIES.sql,
    INDEXES.sql,
    INDEX_COLUMNS.sql,
    STATISTICS.sql,
    UNNAMED_KEYS.sql,
    FOREIGN_KEYS.sql,
    MODULES.sql,
    TRIGGERS.sql,
    SEQUENCES.sql,
    SYNONYMS.sql,
    PROPERTIES.sql,
    EXTRAS.sql,
    GRANTS.sql,
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Definitions {
    pub database: String,
    pub schemas: Vec<SchemaRow>,
    pub objects: Vec<ObjectRow>,
    pub tables: Vec<TableRow>,
    pub columns: Vec<Column>,
    pub column_traits: Vec<ColumnTraits>,
    pub types: Vec<TypeRow>,
    pub defaults: Vec<ColumnDefault>,
    pub computed: Vec<Computed>,
    pub checks: Vec<Check>,
    pub identities: Vec<Identity>,
    /// The heaps are among them.
    pub indexes: Vec<Index>,
    pub statistics: Vec<StatisticsRow>,
    pub unnamed_keys: Vec<UnnamedKey>,
    pub foreign_keys: Vec<ForeignKeyRow>,
    pub modules: Vec<ModuleRow>,
    pub triggers: Vec<Trigger>,
    pub sequences: Vec<Sequence>,
    pub synonyms: Vec<Synonym>,
    pub properties: Vec<PropertyRow>,
    pub extras: Vec<ExtraRow>,
    pub engine: Engine,
    /// False for the rows about one object.
    pub is_whole: bool,
    #[serde(skip)]
    pub gaps: Gaps,
}

impl Definitions {
    pub async fn load(source: &impl Source, scope: Scope<'_>) -> Result<Self> {
        let server = source.server().await?;
        let answers = Request::new(scope, &QUERIES).send(source).await?;
        let is_whole = matches!(scope, Scope::All);
        off_thread(move || Self::read(&answers, &server, is_whole)).await
    }

    /// A part that a script cannot do without fails the load, since its absence would read as a drop.
    fn read(answers: &Answers, server: &Server, is_whole: bool) -> Result<Self> {
        let mut gaps = Gaps::default();
        if is_whole {
            Grants::read(answers).require_definitions("objects", server, &mut gaps);
        }
        let mut tables = answers.rows(&TABLES)?;
        tables.extend(answers.rows(&TABLE_TYPES)?);
        let mut triggers = Trigger::read(answers)?;
        triggers.retain(|trigger| !trigger.is_shipped);
        let extras = "compression, index options, full-text indexes and change tracking";
        Ok(Self {
            database: server.database.clone(),
            schemas: answers.rows(&SCHEMAS)?,
            objects: answers.rows(&ANY_OBJECTS)?,
            tables,
            columns: answers.rows(&COLUMNS)?,
            column_traits: answers.rows(&COLUMN_TRAITS)?,
            types: answers.rows(&TYPES)?,
            defaults: answers.rows(&DEFAULTS)?,
            computed: answers.rows(&COMPUTED_COLUMNS)?,
            checks: answers.rows(&CHECKS)?,
            identities: answers.rows(&IDENTITIES)?,
            indexes: Index::read_with_heaps(answers)?,
            statistics: answers.rows(&STATISTICS)?,
            unnamed_keys: answers.rows(&UNNAMED_KEYS)?,
            foreign_keys: answers.rows(&FOREIGN_KEYS)?,
            modules: answers.rows(&MODULES)?,
            triggers,
            sequences: answers.rows(&SEQUENCES)?,
            synonyms: answers.rows(&SYNONYMS)?,
            properties: answers.rows(&PROPERTIES)?,
            extras: gaps.or_note(extras, answers.rows(&EXTRAS)),
            engine: server.engine,
            is_whole,
            gaps,
        })
    }
}
