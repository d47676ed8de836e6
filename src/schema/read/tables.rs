//! The parts of a table.

use std::collections::HashSet;
use std::sync::Arc;

use super::constraints::{foreign_key, replication};
use super::{Opaque, Reader, uncovered, whole};
use crate::catalog::definitions::{Definitions, ExtraRow, StatisticsRow, UnnamedKey};
use crate::catalog::{
    self, Check, ColumnDefault, ColumnTraits, ForeignKey, ForeignKeyRow, Grouped, Identity, Index,
    TableRow, TemporalKind,
};
use crate::quirks::Ability;
use crate::schema::Uncovered;
use crate::schema::part::{Body, Column, Computed, Id, Owner, Part};
use crate::schema::statements::column_clause;
use crate::schema::text::Mentions;
use crate::tsql::{ObjectName, canonical_expression, quote_if_needed};

const UNNAMED_HISTORY: &str = "MSSQL_TemporalHistoryFor_";

pub struct Rows<'a> {
    tables: Grouped<'a, TableRow>,
    columns: Grouped<'a, catalog::Column>,
    traits: Grouped<'a, ColumnTraits>,
    defaults: Grouped<'a, ColumnDefault>,
    computed: Grouped<'a, catalog::Computed>,
    checks: Grouped<'a, Check>,
    identities: Grouped<'a, Identity>,
    pub indexes: Grouped<'a, Index>,
    pub statistics: Grouped<'a, StatisticsRow>,
    pub unnamed_keys: Grouped<'a, UnnamedKey>,
    keys: Grouped<'a, ForeignKeyRow>,
    pub extras: Grouped<'a, ExtraRow>,
}

impl<'a> Rows<'a> {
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
            extras: Grouped::by(&rows.extras, |row| row.object_id),
        }
    }

    /// The server keeps its columns in step with those of its table.
    pub fn is_history(&self, number: i32) -> bool {
        self.tables
            .of(number)
            .any(|row| row.temporal_type == TemporalKind::HistoryTable)
    }

    pub fn column_name(&self, number: i32, column_id: i32) -> Option<&'a str> {
        self.columns
            .of(number)
            .find(|row| row.id == column_id)
            .map(|row| row.name.as_str())
    }

    fn traits_of(&self, column: &catalog::Column) -> Option<&'a ColumnTraits> {
        self.traits
            .of(column.object_id)
            .find(|it| it.column_id == column.id)
    }

    /// The table's columns that a text may use.
    pub fn columns_in(&self, number: i32, table: &Id, mentions: &Mentions) -> Vec<Id> {
        let is_used = |row: &&catalog::Column| {
            mentions.has_star || mentions.words.contains(&row.name.to_lowercase())
        };
        self.columns
            .of(number)
            .filter(is_used)
            .map(|row| table.column(&row.name))
            .collect()
    }

    fn require_plain(&self, number: i32) -> Result<(), Opaque> {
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
        let mut columns = self.columns.of(number);
        let of_columns = [
            (
                self.traits
                    .of(number)
                    .any(|row| row.is_column_set || row.is_filestream),
                "it has a column set or a FILESTREAM column",
            ),
            (
                self.traits.of(number).any(|row| row.is_encrypted()),
                "it has encrypted columns",
            ),
            (
                !columns.all(|row| names.insert(row.name.to_lowercase())),
                "two of its columns differ only by letter case",
            ),
        ];
        match self
            .tables
            .of(number)
            .flat_map(kinds)
            .chain(of_columns)
            .find(|(holds, _)| *holds)
        {
            Some((_, reason)) => Err(reason.to_owned()),
            None => Ok(()),
        }
    }
}

impl Reader<'_> {
    /// The first part is the table itself.
    pub(super) fn table(
        &self,
        owner: &Arc<Owner>,
        number: i32,
        notes: &mut Vec<Uncovered>,
    ) -> Result<Vec<Part>, Opaque> {
        let rows = &self.tables;
        rows.require_plain(number)?;
        let period_column = |kind| {
            let row = rows
                .traits
                .of(number)
                .find(|row| row.generated_always_type == kind)?;
            rows.column_name(number, row.column_id).map(quote_if_needed)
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
        for (position, row) in rows.columns.of(number).enumerate() {
            let mut column = self.column(owner, row, position)?;
            if let Some(default) = rows
                .defaults
                .of(number)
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
        for row in rows.checks.of(number) {
            parts.push(self.check(owner, row)?);
        }
        parts.extend(self.indexes(owner, number, notes)?);
        let keys: Vec<&ForeignKeyRow> = rows.keys.of(number).collect();
        for columns in keys.chunk_by(|a, b| a.id == b.id) {
            match ForeignKey::of(columns) {
                Some(key) => parts.push(foreign_key(owner, &key)),
                None => notes.push(uncovered(
                    owner,
                    "a foreign key to a table that cannot be seen".to_owned(),
                )),
            }
        }
        for row in rows.tables.of(number) {
            if row.temporal_type == TemporalKind::SystemVersionedTemporalTable {
                parts.push(self.versioning(owner, row));
            }
        }
        notes.extend(
            self.table_features(number)
                .into_iter()
                .map(|what| uncovered(owner, what)),
        );
        parts.insert(0, table);
        Ok(parts)
    }

    fn table_features(&self, number: i32) -> Vec<String> {
        let rows = &self.tables;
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
            .of(number)
            .flat_map(of_row)
            .filter(|(holds, _)| *holds)
            .map(|(_, what)| what);
        let extras = rows
            .extras
            .of(number)
            .filter(|row| row.index_id < 0)
            .map(|row| row.feature.as_str());
        own.chain(extras).map(str::to_owned).collect()
    }

    fn column(
        &self,
        owner: &Arc<Owner>,
        row: &catalog::Column,
        position: usize,
    ) -> Result<Part, Opaque> {
        let id = owner.id.column(&row.name);
        let name = row.name.clone();
        if row.is_computed {
            let computed = self
                .tables
                .computed
                .of(row.object_id)
                .find(|it| it.column_id == row.id);
            let text = self.readable(computed.and_then(|it| it.definition.as_ref()))?;
            let storage = match computed.is_some_and(|it| it.is_persisted) {
                true if row.is_nullable => " PERSISTED",
                true => " PERSISTED NOT NULL",
                false => "",
            };
            let formula = format!("{}{storage}", parenthesized(text));
            let form = format!("as {}{storage}", canonical_expression(text));
            let mut part = Part::new(
                id,
                owner,
                Body::Computed(Computed {
                    name,
                    position,
                    formula,
                }),
                form,
            );
            part.needs = self.needs_of(text, owner, row.object_id);
            part.needs.retain(|need| *need != part.id);
            return Ok(part);
        }
        let traits = self.tables.traits_of(row).cloned().unwrap_or_default();
        let (type_name, sql_type, user_type) = self.type_of(
            row.sql_type.id.unwrap_or_default(),
            row.sql_type.max_length.unwrap_or(-1),
            row.sql_type.precision,
            row.sql_type.scale,
        )?;
        let has_own_collation =
            user_type.is_none() && sql_type.is_text() && row.collation != self.collation;
        let column = Column {
            name,
            position,
            type_name,
            sql_type,
            collation: row.collation.clone().filter(|_| has_own_collation),
            is_nullable: row.is_nullable,
            is_sparse: traits.is_sparse,
            is_row_guid: traits.is_rowguidcol,
            generation: self.generation(row, &traits),
        };
        let form = column_clause(&column).to_lowercase();
        let mut part = Part::new(id, owner, Body::Column(column), form);
        part.needs.extend(user_type);
        let features = [
            (traits.is_masked, "a data mask"),
            (traits.has_xml_schema(), "an XML schema"),
            (traits.has_rule(), "a bound rule"),
            (
                row.is_identity
                    && self
                        .tables
                        .identities
                        .of(row.object_id)
                        .all(|it| it.seed.0.is_none()),
                "the seed and step",
            ),
        ];
        part.uncovered = features
            .iter()
            .find(|(holds, _)| *holds)
            .map(|(_, what)| (*what).to_owned());
        Ok(part)
    }

    fn generation(&self, row: &catalog::Column, traits: &ColumnTraits) -> Option<String> {
        if row.is_identity {
            let identity = self.tables.identities.of(row.object_id).next();
            let numbers =
                identity.and_then(|it| it.seed.0.as_deref().zip(it.increment.0.as_deref()));
            let (seed, increment) = numbers.unwrap_or(("1", "1"));
            let is_local = identity.is_some_and(|it| it.is_not_for_replication == Some(true));
            return Some(format!(
                "IDENTITY({seed}, {increment}){}",
                replication(is_local)
            ));
        }
        let end = match traits.generated_always_type {
            ColumnTraits::NOT_GENERATED => return None,
            ColumnTraits::PERIOD_START => "START",
            _ => "END",
        };
        Some(format!(
            "GENERATED ALWAYS AS ROW {end}{}",
            if traits.is_hidden { " HIDDEN" } else { "" }
        ))
    }

    /// The columns, functions and sequences that an expression uses.
    pub(super) fn needs_of(&self, text: &str, owner: &Owner, number: i32) -> Vec<Id> {
        let mentions = Mentions {
            has_star: false,
            ..Mentions::of(text)
        };
        let objects = self
            .objects_in(&mentions, owner.schema())
            .into_iter()
            .map(|(_, object)| object.id.clone());
        objects
            .chain(self.tables.columns_in(number, &owner.id, &mentions))
            .collect()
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

pub fn listed(names: &[impl AsRef<str>]) -> String {
    names
        .iter()
        .map(|name| quote_if_needed(name.as_ref()))
        .collect::<Vec<_>>()
        .join(", ")
}

/// SQL Server stores an expression inside one pair of parentheses, and other engines may not.
pub fn parenthesized(text: &str) -> String {
    if crate::tsql::is_enclosed(text) {
        text.to_owned()
    } else {
        format!("({text})")
    }
}
