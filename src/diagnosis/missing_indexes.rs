//! The indexes that the optimizer has suggested, merged and checked against those that exist.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::check::{Check, CheckRun};
use super::finding::Observation;
use super::finding::Severity::{Info, Warning};
use super::indexed_tables::tables;
use crate::catalog::{ALL_OBJECTS, Grant, INDEX_COLUMNS, INDEXES, Index, Query, impl_row, query};
use crate::error::Result;
use crate::json::rounded;
use crate::plan::MissingIndex;
use crate::tsql::names_in;

/// A saving that earns a warning, in the optimizer's cost units, summed over all uses.
const LARGE_SAVING: f64 = 1_000.0;

const SUGGESTED: Query<Suggested> = query!(diagnosis, "missing_indexes");

pub const CHECK: Check = Check {
    name: "missing_indexes",
    grants: &[Grant::ServerState],
    queries: &[
        ALL_OBJECTS.sql,
        INDEXES.sql,
        INDEX_COLUMNS.sql,
        SUGGESTED.sql,
    ],
    evaluate,
};

#[derive(Deserialize)]
struct Suggested {
    object_id: i32,
    equality: Option<String>,
    inequality: Option<String>,
    included: Option<String>,
    uses: f64,
    cost: f64,
    impact: f64,
}

impl_row!(Suggested, about object_id);

/// An index to create, which may serve several of the optimizer's suggestions.
struct IndexSuggestion {
    object_id: i32,
    index: MissingIndex,
    uses: f64,
    saving: f64,
    /// How many of the optimizer's suggestions it serves.
    merged: usize,
}

#[derive(Serialize)]
struct Evidence<'a> {
    uses: Value,
    estimated_saving: Value,
    suggestions_merged: usize,
    similar_indexes: Vec<&'a str>,
}

fn evaluate(run: &mut CheckRun) -> Result<()> {
    let tables = tables(run)?;
    let mut rows = run.rows(&SUGGESTED)?;
    // The longest keys go first, so that a shorter one finds the suggestion that can absorb it.
    rows.sort_by_cached_key(|row| {
        std::cmp::Reverse(columns(&row.equality).len() + columns(&row.inequality).len())
    });

    let mut suggestions: Vec<IndexSuggestion> = Vec::new();
    for row in rows {
        let Some(table) = tables.get(&row.object_id) else {
            let reason = "Some suggested indexes are left out, since their tables are hidden from this login.";
            run.add_gap(reason, Some(Grant::Definitions));
            continue;
        };
        let index = MissingIndex {
            table: table.name.clone(),
            equality: columns(&row.equality),
            inequality: columns(&row.inequality),
            included: columns(&row.included),
        };
        if table
            .indexes
            .iter()
            .any(|existing| serves(existing, &index))
        {
            continue;
        }
        let suggestion = IndexSuggestion {
            object_id: row.object_id,
            index,
            uses: row.uses,
            saving: row.uses * row.cost * row.impact / 100.0,
            merged: 1,
        };
        match suggestions
            .iter_mut()
            .find(|earlier| earlier.can_absorb(&suggestion))
        {
            Some(earlier) => earlier.absorb(&suggestion),
            None => suggestions.push(suggestion),
        }
    }
    for suggestion in suggestions {
        run.add(suggestion.describe(&tables[&suggestion.object_id].indexes));
    }
    Ok(())
}

impl IndexSuggestion {
    fn can_absorb(&self, other: &Self) -> bool {
        let keys: Vec<&str> = self.index.keys().map(String::as_str).collect();
        self.object_id == other.object_id && can_seek(&keys, &other.index)
    }

    fn absorb(&mut self, other: &Self) {
        for column in other.index.columns() {
            if !self.index.columns().any(|held| held == column) {
                self.index.included.push(column.clone());
            }
        }
        self.uses += other.uses;
        self.saving += other.saving;
        self.merged += 1;
    }

    fn describe<'a>(&self, existing: &'a [Index]) -> Observation<Evidence<'a>> {
        let first_key = self.index.keys().next().map(String::as_str);
        let similar_indexes: Vec<&str> = existing
            .iter()
            .filter(|index| index.key_names().next() == first_key)
            .map(|index| index.name.as_str())
            .collect();
        let mut finding = format!(
            "Queries would have used a new index {} times on {}.",
            self.uses, self.index.table
        );
        if !similar_indexes.is_empty() {
            finding += " An index with the same first key exists: widening it may be enough.";
        }
        Observation {
            severity: if self.saving >= LARGE_SAVING {
                Warning
            } else {
                Info
            },
            weight: self.saving,
            finding,
            evidence: Evidence {
                uses: rounded(self.uses, 0),
                estimated_saving: rounded(self.saving, 0),
                suggestions_merged: self.merged,
                similar_indexes,
            },
            fix: Some(self.index.statement()),
        }
    }
}

/// The names in a list such as `[a], [b]`.
fn columns(list: &Option<String>) -> Vec<String> {
    match list.as_deref().and_then(names_in) {
        Some((names, _)) => names,
        None => Vec::new(),
    }
}

/// Whether an index that exists already does all that the missing one would.
fn serves(existing: &Index, missing: &MissingIndex) -> bool {
    let keys: Vec<&str> = existing.key_names().collect();
    existing.is_rowstore()
        && !existing.has_filter
        && can_seek(&keys, missing)
        && missing.columns().all(|column| existing.holds(column))
}

/// Whether these keys start with the missing index's equalities, in any order, and go on with one
/// of its inequalities.
fn can_seek(keys: &[&str], missing: &MissingIndex) -> bool {
    let Some((leading, rest)) = keys.split_at_checked(missing.equality.len()) else {
        return false;
    };
    let is_leading = |column: &String| leading.contains(&column.as_str());
    let is_next = |column: &String| rest.first() == Some(&column.as_str());
    missing.equality.iter().all(is_leading)
        && (missing.inequality.is_empty() || missing.inequality.iter().any(is_next))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::indexes::tests::table_with;
    use super::super::testing::{assert_lines, evaluated};
    use super::*;

    #[test]
    fn suggestions_are_merged_and_those_already_met_are_dropped() {
        let [objects, indexes, index_columns] = table_with(&["Old: y x +z", "Near: a"]);
        let row = |equality, inequality: Option<&str>, included| {
            json!({
                "object_id": 1,
                "equality": equality,
                "inequality": inequality,
                "included": included,
                "uses": 100.0,
                "cost": 8.0,
                "impact": 75.0,
            })
        };
        let rows = json!([
            row("[a]", None, "[c], [b, odd]"),
            row("[a]", Some("[b, odd]"), "[d]"),
            row("[x], [y]", None, "[z]"),
            row("[q]", None, "[r]")
        ]);
        assert_lines(
            &evaluated(CHECK, json!([objects, indexes, index_columns, rows])),
            &[
                "Warning: Queries…200 times…\"estimated_saving\":1200…[\"Near\"]…ON dbo.T (a, [b, odd]) \
                 INCLUDE (d, c);",
                "Info…IX_T_q_… ON dbo.T (q) INCLUDE (r);",
            ],
        );
    }
}
