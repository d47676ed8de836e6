//! What fills in a table's columns, and what limits their values.
//!
//! A `definition` is `None` where it is hidden from this login.

use serde::Deserialize;

use super::query::{Query, query, sql_file};
use super::row::{Variant, impl_row};
use crate::quirks::Expression;

pub const DEFAULTS: Query<ColumnDefault> = Query::new("defaults", |server, scope| {
    format!(
        sql_file!(catalog, "defaults"),
        definition = server.engine.definition_column(Expression::Default),
        in_scope = scope.condition()
    )
});
pub const COMPUTED_COLUMNS: Query<Computed> = Query::new("computed_columns", |server, scope| {
    format!(
        sql_file!(catalog, "computed_columns"),
        definition = server.engine.definition_column(Expression::Formula),
        in_scope = scope.condition()
    )
});
pub const IDENTITIES: Query<Identity> = query!(catalog, "identities", in_scope);
pub const CHECKS: Query<Check> = Query::new("checks", |server, scope| {
    format!(
        sql_file!(catalog, "checks"),
        definition = server.engine.definition_column(Expression::Check),
        in_scope = scope.condition()
    )
});

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct ColumnDefault {
    pub object_id: i32,
    pub column_id: i32,
    pub name: String,
    pub is_system_named: bool,
    pub definition: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Computed {
    pub object_id: i32,
    pub column_id: i32,
    pub definition: Option<String>,
    pub is_persisted: bool,
}

#[derive(Deserialize)]
pub struct Identity {
    pub object_id: i32,
    pub seed: Variant,
    pub increment: Variant,
    pub is_not_for_replication: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Check {
    pub object_id: i32,
    /// It is 0 for a check on the whole table.
    pub column_id: i32,
    pub name: String,
    pub is_system_named: bool,
    pub definition: Option<String>,
    pub is_disabled: bool,
    pub is_not_trusted: bool,
    pub is_not_for_replication: bool,
}

impl_row!(ColumnDefault, about object_id, censoring definition);
impl_row!(Computed, about object_id, censoring definition);
impl_row!(Identity, about object_id);
impl_row!(Check, about object_id, censoring definition);
