//! The catalog's rows, by the object that they belong to.

use crate::catalog::definitions::{Definitions, ExtraRow, PropertyRow, StatisticsRow, UnnamedKey};
use crate::catalog::module::{ModuleRow, Sequence, Synonym};
use crate::catalog::{
    Check, Column, ColumnDefault, ColumnTraits, Computed, ForeignKeyRow, Grouped, Identity, Index,
    TableRow, TemporalKind, Trigger,
};
use crate::schema::part::Id;
use crate::schema::text::Mentions;

pub struct ByObject<'a> {
    pub tables: Grouped<'a, TableRow>,
    pub columns: Grouped<'a, Column>,
    pub traits: Grouped<'a, ColumnTraits>,
    pub defaults: Grouped<'a, ColumnDefault>,
    pub computed: Grouped<'a, Computed>,
    pub checks: Grouped<'a, Check>,
    pub identities: Grouped<'a, Identity>,
    pub indexes: Grouped<'a, Index>,
    pub statistics: Grouped<'a, StatisticsRow>,
    pub unnamed_keys: Grouped<'a, UnnamedKey>,
    pub keys: Grouped<'a, ForeignKeyRow>,
    pub modules: Grouped<'a, ModuleRow>,
    pub triggers: Grouped<'a, Trigger>,
    pub sequences: Grouped<'a, Sequence>,
    pub synonyms: Grouped<'a, Synonym>,
    pub properties: Grouped<'a, PropertyRow>,
    pub extras: Grouped<'a, ExtraRow>,
}

impl<'a> ByObject<'a> {
    pub fn of(rows: &'a Definitions) -> Self {
        Self {
            tables: Grouped::by(&rows.tables, |row| row.object_id),
            columns: Grouped::by(&rows.columns, |row| row.object_id),
            traits: Grouped::by(&rows.column_traits, |row| row.object_id),
            defaults: Grouped::by(&rows.defaults, |row| row.object_id),
            computed: Grouped::by(&rows.computed, |row| row.object_id),
            checks: Grouped::by(&rows.checks, |row| row.object_id),
            identities: Grouped::by(&rows.identities, |row| row.object_id),
            indexes: Grouped::by(&rows.indexes, |row| row.object_id),
            statistics: Grouped::by(&rows.statistics, |row| row.object_id),
            unnamed_keys: Grouped::by(&rows.unnamed_keys, |row| row.object_id),
            keys: Grouped::by(&rows.foreign_keys, |key| key.from_id),
            modules: Grouped::by(&rows.modules, |row| row.object_id),
            triggers: Grouped::by(&rows.triggers, |row| row.id),
            sequences: Grouped::by(&rows.sequences, |row| row.object_id),
            synonyms: Grouped::by(&rows.synonyms, |row| row.object_id),
            properties: Grouped::by(&rows.properties, |row| row.object_id),
            extras: Grouped::by(&rows.extras, |row| row.object_id),
        }
    }

    /// The server keeps its columns in step with those of its table.
    pub fn is_history(&self, object_id: i32) -> bool {
        self.tables
            .of(object_id)
            .any(|row| row.temporal_type == TemporalKind::HistoryTable)
    }

    pub fn column_name(&self, object_id: i32, column_id: i32) -> Option<&'a str> {
        self.columns
            .of(object_id)
            .find(|row| row.id == column_id)
            .map(|row| row.name.as_str())
    }

    pub fn traits_of(&self, column: &Column) -> Option<&'a ColumnTraits> {
        self.traits
            .of(column.object_id)
            .find(|it| it.column_id == column.id)
    }

    /// The table's columns that a text may use.
    pub fn columns_in(&self, object_id: i32, table: &Id, mentions: &Mentions) -> Vec<Id> {
        let is_used =
            |row: &&Column| mentions.has_star || mentions.words.contains(&row.name.to_lowercase());
        self.columns
            .of(object_id)
            .filter(is_used)
            .map(|row| table.column(&row.name))
            .collect()
    }
}
