//! The parts of a table.

use std::collections::HashSet;
use std::sync::Arc;

use super::constraints::replication;
use super::{Grouped, Opaque, Reader, uncovered, whole};
use crate::catalog::definitions::{
    ColumnRow, Definitions, ExpressionRow, ExtraRow, ForeignKeyRow, HistoryRow, IdentityRow,
    IndexColumnRow, IndexRow, KeyColumnRow, SpecialColumnRow, StatisticsRow, TableRow,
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
    columns: Grouped<'a, ColumnRow>,
    special: Grouped<'a, SpecialColumnRow>,
    histories: Grouped<'a, HistoryRow>,
    defaults: Grouped<'a, ExpressionRow>,
    computed: Grouped<'a, ExpressionRow>,
    checks: Grouped<'a, ExpressionRow>,
    identities: Grouped<'a, IdentityRow>,
    pub indexes: Grouped<'a, IndexRow>,
    pub index_columns: Grouped<'a, IndexColumnRow>,
    pub statistics: Grouped<'a, StatisticsRow>,
    pub unnamed_keys: Grouped<'a, ExpressionRow>,
    keys: Grouped<'a, ForeignKeyRow>,
    pub key_columns: Grouped<'a, KeyColumnRow>,
    pub extras: Grouped<'a, ExtraRow>,
}

impl<'a> Rows<'a> {
    pub fn of(rows: &'a Definitions) -> Self {
        let expressions = |rows| Grouped::by(rows, |row: &ExpressionRow| row.object_id);
        Self {
            tables: Grouped::by(&rows.tables, |row| row.object_id),
            columns: Grouped::by(&rows.columns, |row| row.object_id),
            special: Grouped::by(&rows.special_columns, |row| row.object_id),
            histories: Grouped::by(&rows.histories, |row| row.object_id),
            defaults: expressions(&rows.defaults),
            computed: expressions(&rows.computed),
            checks: expressions(&rows.checks),
            identities: Grouped::by(&rows.identities, |row| row.object_id),
            indexes: Grouped::by(&rows.indexes, |row| row.object_id),
            index_columns: Grouped::by(&rows.index_columns, |row| row.object_id),
            statistics: Grouped::by(&rows.statistics, |row| row.object_id),
            unnamed_keys: expressions(&rows.unnamed_keys),
            keys: Grouped::by(&rows.foreign_keys, |key| key.from_id),
            key_columns: Grouped::by(&rows.key_columns, |row| row.key_id),
            extras: Grouped::by(&rows.extras, |row| row.object_id),
        }
    }

    /// The server keeps its columns in step with those of its table.
    pub fn is_history(&self, number: i32) -> bool {
        self.tables
            .of(number)
            .any(|row| row.temporal_type == Some(1))
    }

    pub fn column_name(&self, number: i32, column_id: i32) -> Option<&'a str> {
        self.columns
            .of(number)
            .find(|row| row.id == column_id)
            .map(|row| row.name.as_str())
    }

    /// The table's columns that a text may use.
    pub fn columns_in(&self, number: i32, table: &Id, mentions: &Mentions) -> Vec<Id> {
        let is_used = |row: &&ColumnRow| {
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
                columns
                    .clone()
                    .any(|row| row.is_column_set || row.is_filestream),
                "it has a column set or a FILESTREAM column",
            ),
            (
                self.special
                    .of(number)
                    .any(|row| row.encryption_type.is_some()),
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
                .special
                .of(number)
                .find(|row| row.generated_always_type == kind)?;
            rows.column_name(number, row.column_id).map(quote_if_needed)
        };
        let period = period_column(1)
            .zip(period_column(2))
            .map(|(start, end)| format!("{start}, {end}"));
        let form = period.clone().unwrap_or_default().to_lowercase();
        let mut table = whole(owner, Body::Table(period), form);

        let is_real = |row: &&ExpressionRow| {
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
            } else if row.default_object_id.unwrap_or(0) != 0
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
        for key in rows.keys.of(number) {
            match self.foreign_key(owner, key) {
                Some(part) => parts.push(part),
                None => notes.push(uncovered(
                    owner,
                    "a foreign key to a table that cannot be seen".to_owned(),
                )),
            }
        }
        parts.extend(
            rows.histories
                .of(number)
                .map(|row| self.versioning(owner, row)),
        );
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
                    row.temporal_type == Some(2),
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

    fn column(&self, owner: &Arc<Owner>, row: &ColumnRow, position: usize) -> Result<Part, Opaque> {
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
        let special = self
            .tables
            .special
            .of(row.object_id)
            .find(|it| it.column_id == row.id);
        let (type_name, sql_type, user_type) = self.type_of(
            row.user_type_id,
            row.max_length.unwrap_or(-1),
            row.precision,
            row.scale,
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
            is_sparse: row.is_sparse,
            is_row_guid: row.is_rowguidcol,
            generation: self.generation(row, special),
        };
        let form = column_clause(&column).to_lowercase();
        let mut part = Part::new(id, owner, Body::Column(column), form);
        part.needs.extend(user_type);
        let features = [
            (special.is_some_and(|it| it.is_masked), "a data mask"),
            (row.xml_collection_id.unwrap_or(0) != 0, "an XML schema"),
            (row.rule_object_id.unwrap_or(0) != 0, "a bound rule"),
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

    fn generation(&self, row: &ColumnRow, special: Option<&SpecialColumnRow>) -> Option<String> {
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
        let special = special.filter(|it| it.generated_always_type != 0)?;
        let end = if special.generated_always_type == 1 {
            "START"
        } else {
            "END"
        };
        Some(format!(
            "GENERATED ALWAYS AS ROW {end}{}",
            if special.is_hidden { " HIDDEN" } else { "" }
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

    fn versioning(&self, owner: &Arc<Owner>, row: &HistoryRow) -> Part {
        let name = row.kept_in_schema.as_deref().zip(row.kept_in.as_deref());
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

pub fn listed(names: &[&str]) -> String {
    names
        .iter()
        .map(|name| quote_if_needed(name))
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
