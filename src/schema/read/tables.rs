//! The parts of a table.

use std::collections::HashSet;
use std::sync::Arc;

use super::constraints::foreign_key;
use super::pieces::{uncovered, whole};
use super::reader::{Opaque, Reader};
use crate::catalog::{
    ColumnDefault, ColumnTraits, ForeignKey, ForeignKeyRow, TableRow, TemporalKind,
};
use crate::quirks::Ability;
use crate::schema::model::Uncovered;
use crate::schema::part::{Body, Id, Owner, Part};
use crate::tsql::{ObjectName, quote_if_needed};

const UNNAMED_HISTORY: &str = "MSSQL_TemporalHistoryFor_";

impl Reader<'_> {
    /// The first part is the table itself.
    pub fn table(
        &self,
        owner: &Arc<Owner>,
        object_id: i32,
        notes: &mut Vec<Uncovered>,
    ) -> Result<Vec<Part>, Opaque> {
        let rows = &self.by_object;
        self.require_plain(object_id)?;
        let period_column = |kind| {
            let row = rows
                .traits
                .of(object_id)
                .find(|row| row.generated_always_type == kind)?;
            rows.column_name(object_id, row.column_id)
                .map(quote_if_needed)
        };
        let period = period_column(ColumnTraits::PERIOD_START)
            .zip(period_column(ColumnTraits::PERIOD_END))
            .map(|(start, end)| format!("{start}, {end}"));
        let form = period.clone().unwrap_or_default().to_lowercase();
        let mut table = whole(owner, Body::Table(period), form);

        let is_real = |row: &&ColumnDefault| {
            let definition = row.definition.as_deref().unwrap_or_default();
            !self.rows.engine.is_removed_default(definition)
        };
        let mut parts = Vec::new();
        for (position, row) in rows.columns.of(object_id).enumerate() {
            let mut column = self.column(owner, row, position)?;
            if let Some(default) = rows
                .defaults
                .of(object_id)
                .filter(is_real)
                .find(|default| default.column_id == row.id)
            {
                let default = self.default(owner, row, default)?;
                column
                    .after
                    .extend(default.needs.iter().filter(|id| **id != column.id).cloned());
                parts.push(default);
            } else if rows.traits_of(row).is_some_and(ColumnTraits::has_default)
                && self.rows.engine.can(Ability::BindDefaults)
            {
                column.uncovered = Some("a bound default".to_owned());
            }
            // What its columns need from outside must come before the table.
            let is_outside = |id: &&Id| !id.is_within(&owner.id);
            table.after.extend(
                column
                    .needs
                    .iter()
                    .chain(&column.after)
                    .filter(is_outside)
                    .cloned(),
            );
            column.after.push(owner.id.clone());
            notes.extend(
                column
                    .uncovered
                    .iter()
                    .map(|what| uncovered(owner, format!("{what} on column {}", row.name))),
            );
            parts.push(column);
        }
        for row in rows.checks.of(object_id) {
            parts.push(self.check(owner, row)?);
        }
        parts.extend(self.indexes(owner, object_id, notes)?);
        let keys: Vec<&ForeignKeyRow> = rows.keys.of(object_id).collect();
        for columns in keys.chunk_by(|a, b| a.id == b.id) {
            match ForeignKey::of(columns) {
                Some(key) => parts.push(foreign_key(owner, &key)),
                None => notes.push(uncovered(
                    owner,
                    "a foreign key to a table that cannot be seen".to_owned(),
                )),
            }
        }
        for row in rows.tables.of(object_id) {
            if row.temporal_type == TemporalKind::SystemVersionedTemporalTable {
                parts.push(self.versioning(owner, row));
            }
        }
        notes.extend(
            self.table_features(object_id)
                .into_iter()
                .map(|what| uncovered(owner, what)),
        );
        parts.insert(0, table);
        Ok(parts)
    }

    fn require_plain(&self, object_id: i32) -> Result<(), Opaque> {
        let kinds = |row: &TableRow| {
            [
                (
                    row.is_memory_optimized == Some(true),
                    "it is memory-optimized",
                ),
                (row.is_filetable == Some(true), "it is a FileTable"),
                (row.is_external == Some(true), "it is external"),
                (
                    row.is_node == Some(true) || row.is_edge == Some(true),
                    "it is a graph table",
                ),
                (row.ledger_type.unwrap_or(0) != 0, "it is a ledger table"),
            ]
        };
        let mut names = HashSet::new();
        let mut columns = self.by_object.columns.of(object_id);
        let of_columns = [
            (
                self.by_object
                    .traits
                    .of(object_id)
                    .any(|row| row.is_column_set || row.is_filestream),
                "it has a column set or a FILESTREAM column",
            ),
            (
                self.by_object
                    .traits
                    .of(object_id)
                    .any(|row| row.is_encrypted()),
                "it has encrypted columns",
            ),
            (
                !columns.all(|row| names.insert(row.name.to_lowercase())),
                "two of its columns differ only by letter case",
            ),
        ];
        match self
            .by_object
            .tables
            .of(object_id)
            .flat_map(kinds)
            .chain(of_columns)
            .find(|(holds, _)| *holds)
        {
            Some((_, reason)) => Err(reason.to_owned()),
            None => Ok(()),
        }
    }

    fn table_features(&self, object_id: i32) -> Vec<String> {
        let rows = &self.by_object;
        let of_row = |row: &TableRow| {
            [
                (row.is_tracked_by_cdc == Some(true), "change data capture"),
                (row.lock_escalation.unwrap_or(0) != 0, "its lock escalation"),
                (
                    row.temporal_type == TemporalKind::SystemVersionedTemporalTable,
                    "the indexes and the retention of its history table",
                ),
            ]
        };
        let own = rows
            .tables
            .of(object_id)
            .flat_map(of_row)
            .filter(|(holds, _)| *holds)
            .map(|(_, what)| what);
        let extras = rows
            .extras
            .of(object_id)
            .filter(|row| row.index_id < 0)
            .map(|row| row.feature.as_str());
        own.chain(extras).map(str::to_owned).collect()
    }

    fn versioning(&self, owner: &Arc<Owner>, row: &TableRow) -> Part {
        let name = row
            .history_schema
            .as_deref()
            .zip(row.history_table.as_deref());
        let given = name.filter(|(_, name)| !name.starts_with(UNNAMED_HISTORY));
        let history = given.map(|(schema, name)| ObjectName::in_schema(schema, name));
        let form = history
            .as_ref()
            .map(|name| name.to_string().to_lowercase())
            .unwrap_or_default();
        let mut part = Part::new(
            owner.id.child("versioning", ""),
            owner,
            Body::Versioning(history),
            form,
        );
        part.after.push(owner.id.clone());
        part
    }
}
