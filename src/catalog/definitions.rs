//! The catalog's rows about a whole schema, or about one object, in one round trip.

use serde::Deserialize;

use super::sections::fetch_each;
use super::{Gaps, Grant, Grants, OwnQuery, Scope, Source, Variant};
use crate::driver::Server;
use crate::error::Result;
use crate::quirks::Engine;
use crate::sync::off_thread;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Definitions {
    pub database: String,
    pub schemas: Vec<SchemaRow>,
    pub objects: Vec<ObjectRow>,
    pub tables: Vec<TableRow>,
    pub columns: Vec<ColumnRow>,
    pub special_columns: Vec<SpecialColumnRow>,
    pub histories: Vec<HistoryRow>,
    pub types: Vec<TypeRow>,
    pub defaults: Vec<ExpressionRow>,
    pub computed: Vec<ExpressionRow>,
    pub checks: Vec<ExpressionRow>,
    pub identities: Vec<IdentityRow>,
    pub indexes: Vec<IndexRow>,
    pub index_columns: Vec<IndexColumnRow>,
    pub statistics: Vec<StatisticsRow>,
    pub unnamed_keys: Vec<ExpressionRow>,
    pub foreign_keys: Vec<ForeignKeyRow>,
    pub key_columns: Vec<KeyColumnRow>,
    pub modules: Vec<ModuleRow>,
    pub triggers: Vec<TriggerRow>,
    pub sequences: Vec<SequenceRow>,
    pub synonyms: Vec<ExpressionRow>,
    pub properties: Vec<PropertyRow>,
    pub extras: Vec<ExtraRow>,
    pub engine: Engine,
    /// False for the rows about one object.
    pub is_whole: bool,
    #[serde(skip)]
    pub gaps: Gaps,
}

#[derive(Deserialize)]
pub struct SchemaRow {
    pub name: String,
    /// It is true only for the schema that change data capture owns.
    pub is_cdc_enabled: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ObjectRow {
    pub id: i32,
    pub schema: String,
    pub name: String,
    /// As in `sys.objects.type`.
    pub kind: String,
    pub kind_name: String,
    pub parent_id: i32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TableRow {
    pub object_id: i32,
    /// It is 1 for a history table.
    pub temporal_type: Option<i32>,
    pub is_memory_optimized: Option<bool>,
    pub is_filetable: Option<bool>,
    pub is_external: Option<bool>,
    pub is_node: Option<bool>,
    pub is_edge: Option<bool>,
    pub ledger_type: Option<i32>,
    pub ledger_view_id: Option<i32>,
    pub is_tracked_by_cdc: Option<bool>,
    pub lock_escalation: Option<i32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ColumnRow {
    pub object_id: i32,
    pub id: i32,
    pub name: String,
    pub user_type_id: i32,
    pub max_length: Option<i32>,
    pub precision: Option<u8>,
    pub scale: Option<u8>,
    pub collation: Option<String>,
    pub is_nullable: bool,
    pub is_identity: bool,
    pub is_computed: bool,
    pub is_sparse: bool,
    pub is_rowguidcol: bool,
    pub is_column_set: bool,
    pub is_filestream: bool,
    pub xml_collection_id: Option<i32>,
    pub rule_object_id: Option<i32>,
    pub default_object_id: Option<i32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SpecialColumnRow {
    pub object_id: i32,
    pub column_id: i32,
    /// It is 1 for the start of a period, and 2 for its end.
    pub generated_always_type: i32,
    pub is_hidden: bool,
    pub is_masked: bool,
    pub encryption_type: Option<i32>,
}

#[derive(Deserialize)]
pub struct HistoryRow {
    pub object_id: i32,
    pub kept_in_schema: Option<String>,
    pub kept_in: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TypeRow {
    pub user_type_id: i32,
    pub system_type_id: Option<i32>,
    pub type_schema: Option<String>,
    pub type_name: String,
    pub max_length: Option<i32>,
    pub precision: Option<u8>,
    pub scale: Option<u8>,
    pub collation: Option<String>,
    pub is_nullable: Option<bool>,
    pub is_user_defined: bool,
    pub is_assembly_type: bool,
    /// The object that holds a table type's columns.
    pub table_id: Option<i32>,
}

/// A default, a computed column, a check or a synonym.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ExpressionRow {
    pub object_id: i32,
    pub column_id: i32,
    pub name: String,
    pub is_system_named: bool,
    /// `None` where it is hidden from this login.
    pub definition: Option<String>,
    pub is_persisted: bool,
    pub is_disabled: bool,
    pub is_not_trusted: bool,
    pub is_not_for_replication: bool,
}

#[derive(Deserialize)]
pub struct IdentityRow {
    pub object_id: i32,
    pub seed: Variant,
    pub increment: Variant,
    pub is_not_for_replication: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct IndexRow {
    pub object_id: i32,
    pub index_id: i32,
    pub name: Option<String>,
    pub index_kind: String,
    pub is_primary_key: bool,
    pub is_unique: bool,
    pub is_unique_constraint: bool,
    pub is_disabled: bool,
    pub has_filter: bool,
    /// Its filter.
    pub definition: Option<String>,
    pub ignore_dup_key: bool,
    pub fill_factor: u8,
    pub is_padded: bool,
    pub allow_row_locks: Option<bool>,
    pub allow_page_locks: Option<bool>,
    pub space_kind: Option<String>,
    pub is_in_default_space: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct IndexColumnRow {
    pub object_id: i32,
    pub index_id: i32,
    pub column_id: i32,
    pub key_ordinal: i32,
    pub is_descending_key: bool,
    pub is_included_column: bool,
}

/// One column of statistics that were made by hand.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StatisticsRow {
    pub object_id: i32,
    pub name: String,
    pub has_filter: bool,
    /// Its filter.
    pub definition: Option<String>,
    pub no_recompute: bool,
    pub column_id: i32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ForeignKeyRow {
    pub key_id: i32,
    pub name: String,
    pub from_id: i32,
    pub to_id: i32,
    pub is_system_named: bool,
    /// From 0 to 3: no action, cascade, set null, set default.
    pub on_delete: usize,
    pub on_update: usize,
    pub is_disabled: bool,
    pub is_not_trusted: bool,
    pub is_not_for_replication: bool,
}

#[derive(Deserialize)]
pub struct KeyColumnRow {
    pub key_id: i32,
    pub from_column: i32,
    pub to_column: i32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ModuleRow {
    pub object_id: i32,
    pub definition: Option<String>,
    pub is_schema_bound: Option<bool>,
    pub uses_ansi_nulls: Option<bool>,
    pub uses_quoted_identifier: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TriggerRow {
    pub object_id: i32,
    pub name: String,
    /// It is 0 for a trigger on the database.
    pub parent_class: i32,
    pub is_disabled: bool,
    pub is_ordered: Option<i32>,
}

#[derive(Deserialize)]
pub struct SequenceRow {
    pub object_id: i32,
    pub user_type_id: i32,
    pub precision: u8,
    pub start: Variant,
    pub increment: Variant,
    pub minimum: Variant,
    pub maximum: Variant,
    pub is_cycling: bool,
    pub is_cached: bool,
    pub cache_size: Option<i32>,
}

#[derive(Deserialize)]
pub struct PropertyRow {
    pub object_id: i32,
    pub column_id: i32,
    /// It is 1 for an object or a column.
    pub class: i32,
    pub name: String,
    pub value: Variant,
}

#[derive(Deserialize)]
pub struct ExtraRow {
    pub object_id: i32,
    pub index_id: i32,
    pub feature: String,
}

/// Each query's name, and its text or the reason why this server is not asked.
fn texts(server: &Server) -> [(&'static str, Result<String, &'static str>); 25] {
    macro_rules! query {
        ($name:literal) => {
            ($name, Ok(sql!($name).to_owned()))
        };
        ($name:literal, $major:literal, $year:literal) => {
            match server.is_at_least($major, 0) {
                true => query!($name),
                false => ($name, Err(concat!("It needs SQL Server ", $year, "."))),
            }
        };
    }
    let extras = [
        query!("schema/extras"),
        query!("schema/extras_2016", 13, 2016),
        query!("schema/extras_2019", 15, 2019),
        query!("schema/extras_2022", 16, 2022),
    ];
    let extras: String = extras.into_iter().flat_map(|(_, sql)| sql).collect();
    [
        query!("schema/schemas"),
        query!("schema/objects"),
        query!("schema/tables"),
        query!("schema/table_types", 12, 2014),
        query!("schema/columns"),
        query!("schema/special_columns", 13, 2016),
        query!("schema/histories", 13, 2016),
        query!("schema/types"),
        query!("schema/defaults"),
        query!("schema/computed"),
        query!("schema/checks"),
        query!("schema/identities"),
        query!("schema/indexes"),
        query!("schema/index_columns"),
        query!("schema/statistics"),
        query!("schema/unnamed_keys"),
        query!("schema/foreign_keys"),
        query!("schema/key_columns"),
        query!("schema/modules"),
        query!("schema/triggers"),
        query!("schema/sequences"),
        query!("schema/synonyms"),
        query!("schema/properties"),
        ("schema/extras", Ok(extras + ";")),
        query!("grants"),
    ]
}

/// Every query that reading a schema sends. The parameters choose no object.
pub fn own_queries(server: &Server) -> Vec<OwnQuery> {
    let listed = |(name, sql)| OwnQuery {
        name,
        sql,
        params: Scope::One(0).params(),
        grants: &[Grant::Definitions],
        is_costly: false,
    };
    texts(server).map(listed).into()
}

impl Definitions {
    /// A part that a script cannot do without fails the load, since its absence would read as a drop.
    pub async fn load(source: &impl Source, scope: Scope) -> Result<Self> {
        let server = source.server().await?;
        let queries = texts(&server).map(|(_, sql)| sql.unwrap_or_default());
        let sets = fetch_each(
            source,
            queries.each_ref().map(String::as_str),
            &scope.params(),
        )
        .await?;
        off_thread(move || {
            let [
                schemas,
                objects,
                tables,
                table_types,
                columns,
                special_columns,
                histories,
                types,
                defaults,
                computed,
                checks,
                identities,
                indexes,
                index_columns,
                statistics,
                unnamed_keys,
                foreign_keys,
                key_columns,
                modules,
                triggers,
                sequences,
                synonyms,
                properties,
                extras,
                grants,
            ] = sets;
            let mut tables: Vec<TableRow> = tables?.typed()?;
            tables.extend(table_types?.typed()?);
            let mut gaps = Gaps::default();
            if matches!(scope, Scope::All) {
                Grants::read(grants).require_definitions("objects", &server, &mut gaps);
            }
            Ok(Self {
                database: server.database.clone(),
                schemas: schemas?.typed()?,
                objects: objects?.typed()?,
                tables,
                columns: columns?.typed()?,
                special_columns: special_columns?.typed()?,
                histories: histories?.typed()?,
                types: types?.typed()?,
                defaults: defaults?.typed()?,
                computed: computed?.typed()?,
                checks: checks?.typed()?,
                identities: identities?.typed()?,
                indexes: indexes?.typed()?,
                index_columns: index_columns?.typed()?,
                statistics: statistics?.typed()?,
                unnamed_keys: unnamed_keys?.typed()?,
                foreign_keys: foreign_keys?.typed()?,
                key_columns: key_columns?.typed()?,
                modules: modules?.typed()?,
                triggers: triggers?.typed()?,
                sequences: sequences?.typed()?,
                synonyms: synonyms?.typed()?,
                properties: properties?.typed()?,
                extras: gaps.rows(
                    "compression, index options, full-text indexes and change tracking",
                    extras,
                ),
                engine: server.engine,
                is_whole: matches!(scope, Scope::All),
                gaps,
            })
        })
        .await
    }
}
