//! The indexes, keys and statistics of a table or a view.

use std::sync::Arc;

use super::pieces::{column_list, name_of, uncovered};
use super::reader::{Opaque, Reader};
use crate::catalog;
use crate::catalog::definitions::StatisticsRow;
use crate::schema::model::Uncovered;
use crate::schema::part::{Body, Index, Owner, OwnerKind, Part, Statistics};
use crate::schema::text::Mentions;
use crate::tsql::canonical_expression;

const COVERED_KINDS: [&str; 4] = [
    "CLUSTERED",
    "NONCLUSTERED",
    "CLUSTERED COLUMNSTORE",
    "NONCLUSTERED COLUMNSTORE",
];

impl Reader<'_> {
    pub fn indexes(
        &self,
        owner: &Arc<Owner>,
        object_id: i32,
        notes: &mut Vec<Uncovered>,
    ) -> Result<Vec<Part>, Opaque> {
        let mut parts = Vec::new();
        for row in self.by_object.indexes.of(object_id) {
            let storage = self.storage(row);
            let name = if row.is_heap() { "the heap" } else { &row.name };
            if let Some(what) = &storage {
                notes.push(uncovered(owner, format!("{what} of {name}")));
            }
            let kind = row.kind.to_uppercase();
            if COVERED_KINDS.contains(&kind.as_str()) {
                let mut part = self.index(owner, row)?;
                part.uncovered = storage;
                parts.push(part);
            } else if !row.is_heap() {
                notes.push(uncovered(owner, format!("the {kind} index {name}")));
            }
        }
        let statistics: Vec<&StatisticsRow> = self.by_object.statistics.of(object_id).collect();
        for columns in statistics.chunk_by(|a, b| a.name == b.name) {
            parts.push(self.statistics(owner, columns)?);
        }
        Ok(parts)
    }

    fn statistics(&self, owner: &Arc<Owner>, columns: &[&StatisticsRow]) -> Result<Part, Opaque> {
        let row = columns[0];
        let names: Vec<&str> = columns
            .iter()
            .filter_map(|it| self.by_object.column_name(it.object_id, it.column_id))
            .collect();
        let mut clause = format!("({})", column_list(&names));
        if row.has_filter {
            clause += &format!(" WHERE {}", self.expression(row.definition.as_ref())?);
        }
        if row.no_recompute {
            clause += " WITH NORECOMPUTE";
        }
        let mut needs = vec![owner.id.clone()];
        if owner.kind != OwnerKind::View {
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

    fn storage(&self, row: &catalog::Index) -> Option<String> {
        let extras = self.by_object.extras.of(row.object_id);
        let extras = extras.filter(|extra| extra.index_id == row.id);
        let features = [
            (row.is_partitioned(), "the partitioning"),
            (row.has_own_filegroup(), "the filegroup"),
        ];
        let found: Vec<&str> = features
            .iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, what)| *what)
            .chain(extras.map(|extra| extra.feature.as_str()))
            .collect();
        (!found.is_empty()).then(|| found.join(" and "))
    }

    fn index(&self, owner: &Arc<Owner>, row: &catalog::Index) -> Result<Part, Opaque> {
        let object_id = row.object_id;
        let structure = row.kind.to_uppercase();
        let key_list = row.key_list();
        let mut included: Vec<&str> = row.included.iter().map(String::as_str).collect();
        let column_clause = |included: &[&str]| match structure.as_str() {
            "CLUSTERED COLUMNSTORE" => String::new(),
            "NONCLUSTERED COLUMNSTORE" => format!(" ({})", column_list(included)),
            _ if included.is_empty() => format!(" ({})", key_list.join(", ")),
            _ => format!(
                " ({}) INCLUDE ({})",
                key_list.join(", "),
                column_list(included)
            ),
        };
        let filter = row
            .has_filter
            .then(|| self.expression(row.filter.as_ref()))
            .transpose()?;
        let options = options(row);
        let clause = format!(
            "{}{}{options}",
            column_clause(&included),
            filter.map(|it| format!(" WHERE {it}")).unwrap_or_default()
        );

        let is_constraint = row.is_primary_key || row.is_unique_constraint;
        let kind = match (row.is_primary_key, row.is_unique) {
            (true, _) => format!("PRIMARY KEY {structure}"),
            (false, true) => format!("UNIQUE {structure}"),
            (false, false) => structure.clone(),
        };
        // The order of included columns changes nothing.
        included.sort_by_key(|name| name.to_lowercase());
        let shape = format!("{kind} {is_constraint}{}", column_clause(&included)).to_lowercase()
            + &filter.map(canonical_expression).unwrap_or_default();
        let is_unnamed = self
            .by_object
            .unnamed_keys
            .of(object_id)
            .any(|key| key.name == row.name);
        let name = self.rows.engine.index_name(&row.name, &owner.name.name);
        let index = Index {
            name: name_of(name, is_unnamed),
            is_constraint,
            is_clustered: structure.starts_with("CLUSTERED"),
            kind,
            clause,
            is_disabled: row.is_disabled,
            key: (row.is_unique && !row.has_filter).then(|| owner.id.key(row.key_names())),
        };
        let form = format!("{shape}{options} {}", row.is_disabled);
        let mut part = Part::new(
            owner.id.child("index", &shape),
            owner,
            Body::Index(index),
            form,
        );
        if owner.kind == OwnerKind::View {
            part.needs.push(owner.id.clone());
            return Ok(part);
        }
        part.after.push(owner.id.clone());
        part.needs.extend(
            row.key_names()
                .chain(included)
                .map(|name| owner.id.column(name)),
        );
        part.needs.extend(filter.into_iter().flat_map(|it| {
            self.by_object
                .columns_in(object_id, &owner.id, &Mentions::of(it))
        }));
        Ok(part)
    }
}

/// Those that are not the defaults.
fn options(row: &catalog::Index) -> String {
    let has_fill_factor = !matches!(row.fill_factor, 0 | 100);
    let takes_locks = !row.kind.ends_with("columnstore");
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
