//! What fills in a table's columns, and what limits their values.
//!
//! A `definition` is `None` where it is hidden from this login.

use serde::Deserialize;

use super::query::{Query, query};
use super::row::{Variant, impl_row};

pub const DEFAULTS: Query<ColumnDefault> = query!(catalog, "defaults", in_scope);
pub const COMPUTED_COLUMNS: Query<Computed> = query!(catalog, "computed_columns", in_scope);
pub const IDENTITIES: Query<Identity> = query!(catalog, "identities", in_scope);
pub const CHECKS: Query<Check> = query!(catalog, "checks", in_scope);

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
