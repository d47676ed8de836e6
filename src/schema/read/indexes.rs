//! The indexes, keys and statistics of a table or a view.

use std::sync::Arc;

use super::constraints::name_of;
use super::tables::listed;
use super::{Opaque, Reader, uncovered};
use crate::catalog::definitions::{IndexColumnRow, IndexRow, StatisticsRow};
use crate::schema::Uncovered;
use crate::schema::part::{Body, Index, Owner, Part, Statistics};
use crate::schema::text::Mentions;
use crate::tsql::{canonical_expression, quote_if_needed};

const COVERED_KINDS: [&str; 4] = [
    "CLUSTERED",
    "NONCLUSTERED",
    "CLUSTERED COLUMNSTORE",
    "NONCLUSTERED COLUMNSTORE",
];

impl Reader<'_> {
    pub(super) fn indexes(
        &self,
        owner: &Arc<Owner>,
        number: i32,
        notes: &mut Vec<Uncovered>,
    ) -> Result<Vec<Part>, Opaque> {
        let mut parts = Vec::new();
        for row in self.tables.indexes.of(number) {
            let storage = self.storage(row);
            let name = row.name.as_deref().unwrap_or("the heap");
            notes.extend(
                storage
                    .iter()
                    .map(|what| uncovered(owner, format!("{what} of {name}"))),
            );
            if COVERED_KINDS.contains(&row.index_kind.as_str()) {
                let mut part = self.index(owner, row)?;
                part.uncovered = storage;
                parts.push(part);
            } else if row.name.is_some() {
                notes.push(uncovered(
                    owner,
                    format!("the {} index {name}", row.index_kind),
                ));
            }
        }
        let statistics: Vec<&StatisticsRow> = self.tables.statistics.of(number).collect();
        for columns in statistics.chunk_by(|a, b| a.name == b.name) {
            parts.push(self.statistics(owner, columns)?);
        }
        Ok(parts)
    }

    fn statistics(&self, owner: &Arc<Owner>, columns: &[&StatisticsRow]) -> Result<Part, Opaque> {
        let row = columns[0];
        let names: Vec<&str> = columns
            .iter()
            .filter_map(|it| self.tables.column_name(it.object_id, it.column_id))
            .collect();
        let mut clause = format!("({})", listed(&names));
        if row.has_filter {
            clause += &format!(" WHERE {}", self.readable(row.definition.as_ref())?);
        }
        if row.no_recompute {
            clause += " WITH NORECOMPUTE";
        }
        let mut needs = vec![owner.id.clone()];
        if owner.kind != "view" {
            needs.extend(self.needs_of(&clause, owner, row.object_id));
        }
        let id = owner.id.child("statistics", &row.name.to_lowercase());
        let form = canonical_expression(&clause);
        let name = row.name.clone();
        let mut part = Part::new(
            id,
            owner,
            Body::Statistics(Statistics { name, clause }),
            form,
        );
        part.needs = needs;
        Ok(part)
    }

    fn storage(&self, row: &IndexRow) -> Option<String> {
        let extras = self.tables.extras.of(row.object_id);
        let extras = extras.filter(|extra| extra.index_id == row.index_id);
        let features = [
            (
                row.space_kind.as_deref().map(str::trim) == Some("PS"),
                "the partitioning",
            ),
            (
                row.space_kind.as_deref().map(str::trim) == Some("FG")
                    && row.is_in_default_space == Some(false),
                "the filegroup",
            ),
        ];
        let found: Vec<&str> = features
            .iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, what)| *what)
            .chain(extras.map(|extra| extra.feature.as_str()))
            .collect();
        (!found.is_empty()).then(|| found.join(" and "))
    }

    fn index(&self, owner: &Arc<Owner>, row: &IndexRow) -> Result<Part, Opaque> {
        let number = row.object_id;
        let name_of_column = |column: &IndexColumnRow| {
            self.tables
                .column_name(number, column.column_id)
                .unwrap_or_default()
        };
        let columns = self
            .tables
            .index_columns
            .of(number)
            .filter(|column| column.index_id == row.index_id);
        // A column that is neither a key nor included is only there to partition.
        let keys: Vec<&IndexColumnRow> = columns
            .clone()
            .filter(|column| column.key_ordinal > 0)
            .collect();
        let mut included: Vec<&str> = columns
            .clone()
            .filter(|column| column.is_included_column)
            .map(name_of_column)
            .collect();
        let key_list: Vec<String> = keys
            .iter()
            .map(|key| {
                quote_if_needed(name_of_column(key))
                    + if key.is_descending_key { " DESC" } else { "" }
            })
            .collect();
        let column_clause = |included: &[&str]| match row.index_kind.as_str() {
            "CLUSTERED COLUMNSTORE" => String::new(),
            "NONCLUSTERED COLUMNSTORE" => format!(" ({})", listed(included)),
            _ if included.is_empty() => format!(" ({})", key_list.join(", ")),
            _ => format!(" ({}) INCLUDE ({})", key_list.join(", "), listed(included)),
        };
        let filter = row
            .has_filter
            .then(|| self.readable(row.definition.as_ref()))
            .transpose()?;
        let options = options(row);
        let clause = format!(
            "{}{}{options}",
            column_clause(&included),
            filter.map(|it| format!(" WHERE {it}")).unwrap_or_default()
        );

        let is_constraint = row.is_primary_key || row.is_unique_constraint;
        let kind = match (row.is_primary_key, row.is_unique) {
            (true, _) => format!("PRIMARY KEY {}", row.index_kind),
            (false, true) => format!("UNIQUE {}", row.index_kind),
            (false, false) => row.index_kind.clone(),
        };
        // The order of included columns changes nothing.
        included.sort_by_key(|name| name.to_lowercase());
        let shape = format!("{kind} {is_constraint}{}", column_clause(&included)).to_lowercase()
            + &filter.map(canonical_expression).unwrap_or_default();
        let mut name = row.name.as_deref().unwrap_or_default();
        let is_unnamed = self
            .tables
            .unnamed_keys
            .of(number)
            .any(|key| key.name == name);
        name = self.rows.engine.index_name(name, &owner.name.name);
        let key_names = || keys.iter().map(|key| name_of_column(key));
        let index = Index {
            name: name_of(name, is_unnamed),
            is_constraint,
            is_clustered: row.index_kind.starts_with("CLUSTERED"),
            kind,
            clause,
            is_disabled: row.is_disabled,
            key: (row.is_unique && !row.has_filter).then(|| owner.id.key(key_names())),
        };
        let form = format!("{shape}{options} {}", row.is_disabled);
        let mut part = Part::new(
            owner.id.child("index", &shape),
            owner,
            Body::Index(index),
            form,
        );
        if owner.kind == "view" {
            part.needs.push(owner.id.clone());
            return Ok(part);
        }
        part.after.push(owner.id.clone());
        part.needs.extend(
            key_names()
                .chain(included)
                .map(|name| owner.id.column(name)),
        );
        part.needs.extend(
            filter
                .into_iter()
                .flat_map(|it| self.tables.columns_in(number, &owner.id, &Mentions::of(it))),
        );
        Ok(part)
    }
}

/// Those that are not the defaults.
fn options(row: &IndexRow) -> String {
    let has_fill_factor = !matches!(row.fill_factor, 0 | 100);
    let takes_locks = !row.index_kind.ends_with("COLUMNSTORE");
    let options = [
        (
            row.is_padded && has_fill_factor,
            "PAD_INDEX = ON".to_owned(),
        ),
        (has_fill_factor, format!("FILLFACTOR = {}", row.fill_factor)),
        (row.ignore_dup_key, "IGNORE_DUP_KEY = ON".to_owned()),
        (
            takes_locks && row.allow_row_locks == Some(false),
            "ALLOW_ROW_LOCKS = OFF".to_owned(),
        ),
        (
            takes_locks && row.allow_page_locks == Some(false),
            "ALLOW_PAGE_LOCKS = OFF".to_owned(),
        ),
    ];
    let set: Vec<String> = options
        .into_iter()
        .filter(|(is_set, _)| *is_set)
        .map(|(_, option)| option)
        .collect();
    if set.is_empty() {
        String::new()
    } else {
        format!(" WITH ({})", set.join(", "))
    }
}
