//! The catalog's rows that only a script or a comparison of schemas needs.

use serde::Deserialize;

use super::query::{Query, before_2014, query};
use super::row::{About, Row, Variant, impl_row};
use super::table_rows::TableRow;

pub(super) const SCHEMAS: Query<SchemaRow> = query!(catalog, "schemas");
pub(super) const ANY_OBJECTS: Query<ObjectRow> = query!(catalog, "any_objects", in_scope);
pub(super) const TYPES: Query<TypeRow> = query!(catalog, "types");
pub(super) const TABLE_TYPES: Query<TableRow> =
    query!(catalog, "table_types", in_scope).unless(before_2014);
pub(super) const STATISTICS: Query<StatisticsRow> = query!(catalog, "statistics", in_scope);
pub(super) const UNNAMED_KEYS: Query<UnnamedKey> = query!(catalog, "unnamed_keys", in_scope);
pub(super) const PROPERTIES: Query<PropertyRow> = query!(catalog, "properties", in_scope);
pub(super) const EXTRAS: Query<ExtraRow> = query!(catalog, "extras", in_scope);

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

/// A primary key or a unique constraint whose name the server made up.
#[derive(Deserialize)]
pub struct UnnamedKey {
    pub object_id: i32,
    pub name: String,
}

impl_row!(SchemaRow, about nothing);
impl_row!(TypeRow, about nothing);
impl_row!(StatisticsRow, about object_id, censoring definition);
impl_row!(PropertyRow, about object_id);
impl_row!(ExtraRow, about object_id);
impl_row!(UnnamedKey, about object_id);

impl Row for ObjectRow {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        let Self { schema, name, .. } = self;
        let by_name = match self.kind.as_str() {
            "U" | "V" => About::TableOrView { schema, name },
            _ => About::Object { schema, name },
        };
        [About::Id(self.id), by_name]
    }
}
