//! Indexes whose keys are the start of another index's keys.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::check::{Check, CheckRun};
use super::finding::Observation;
use super::finding::Severity::{Info, Warning};
use super::indexed_tables::{IndexedTable, drop_index, is_optional, tables};
use crate::catalog::{ALL_OBJECTS, Grant, INDEX_COLUMNS, INDEXES, Index, Query, impl_row, query};
use crate::error::Result;
use crate::json::compact;
use crate::tsql::quote_if_needed;

const OPTIONS: Query<IndexOptions> = query!(diagnosis, "index_options");

pub const CHECK: Check = Check {
    name: "duplicate_indexes",
    grants: &[Grant::Definitions],
    queries: &[ALL_OBJECTS.sql, INDEXES.sql, INDEX_COLUMNS.sql, OPTIONS.sql],
    evaluate,
};

/// An index that can go, and the one that then serves its queries.
pub(super) struct Redundancy<'a> {
    pub index: &'a Index,
    pub survivor: &'a Index,
}

#[derive(Deserialize)]
struct IndexOptions {
    object_id: i32,
    index_id: i32,
    no_recompute: bool,
    compression: String,
    filegroup: String,
}

impl_row!(IndexOptions, about object_id);

fn evaluate(run: &mut CheckRun) -> Result<()> {
    let by_index = |options: IndexOptions| ((options.object_id, options.index_id), options);
    let options: HashMap<_, _> = run.rows(&OPTIONS)?.into_iter().map(by_index).collect();
    for (&object_id, table) in &tables(run)? {
        let all = redundancies(&table.indexes);
        for one in &all {
            let options = options.get(&(object_id, one.survivor.id));
            let merge = options.map(|options| widen(table, one.survivor, &all, options));
            // Findings come in the order of their tables' ids.
            run.add(describe(table, one, merge, -f64::from(object_id)));
        }
    }
    Ok(())
}

/// No survivor is itself redundant, so any of these can be acted on, in any order.
pub(super) fn redundancies(indexes: &[Index]) -> Vec<Redundancy<'_>> {
    // An index can give way only to one that comes before it here. Of two equal ones, the later goes.
    let mut ranked: Vec<&Index> = indexes.iter().collect();
    ranked.sort_by_key(|it| {
        (
            is_optional(it),
            Reverse((it.keys.len(), it.included.len())),
            it.id,
        )
    });
    let mut survivors: Vec<&Index> = Vec::new();
    let mut found = Vec::new();
    for index in ranked {
        let covering = survivors.iter().find(|other| covers(other, index));
        let mergeable = || {
            survivors
                .iter()
                .find(|other| is_optional(other) && !other.has_filter && extends(other, index))
        };
        match covering.or_else(mergeable) {
            Some(survivor) if is_optional(index) => found.push(Redundancy { index, survivor }),
            _ => survivors.push(index),
        }
    }
    found
}

/// Whether `long` holds the same rows as `short`, and its keys start with those of `short`.
fn extends(long: &Index, short: &Index) -> bool {
    // A filter that is hidden from this login could be any.
    let has_same_rows = long.has_filter == short.has_filter
        && long.filter == short.filter
        && (!long.has_filter || long.filter.is_some());
    long.id != short.id && long.is_rowstore() && has_same_rows && long.keys.starts_with(&short.keys)
}

/// Whether `long` can answer every query that `short` can.
fn covers(long: &Index, short: &Index) -> bool {
    extends(long, short) && short.included.iter().all(|column| long.holds(column))
}

fn describe(
    table: &IndexedTable,
    redundancy: &Redundancy,
    merge: Option<String>,
    weight: f64,
) -> Observation<Value> {
    let (table, index, other) = (&table.name, redundancy.index, redundancy.survivor);
    let name = format!("{} on {table}", index.name);
    let evidence = json!({&index.name: columns_of(index), &other.name: columns_of(other)});
    let drop = drop_index(table, index);
    if !covers(other, index) {
        Observation {
            severity: Info,
            weight,
            finding: format!(
                "{name} overlaps {}: one index could serve both.",
                other.name
            ),
            evidence,
            fix: merge.map(|merge| format!("{merge} {drop}")),
        }
    } else if other.kind == "clustered" {
        // A narrow index can be far cheaper to scan than the table whose key it repeats.
        Observation {
            severity: Info,
            weight,
            finding: format!(
                "{name} repeats the start of the clustered key. It helps only narrow scans."
            ),
            evidence,
            fix: Some(drop),
        }
    } else {
        Observation {
            severity: Warning,
            weight,
            finding: format!(
                "{name} adds nothing to {}, and slows every write.",
                other.name
            ),
            evidence,
            fix: Some(drop),
        }
    }
}

fn columns_of(index: &Index) -> Value {
    compact(json!({"keys": index.key_list(), "include": index.included}))
}

/// The statement that rebuilds `kept` with the columns of all that give way to it. Each merge has
/// the same one, so that none undoes another.
fn widen(table: &IndexedTable, kept: &Index, all: &[Redundancy], options: &IndexOptions) -> String {
    let mut included: Vec<&String> = kept.included.iter().collect();
    let merged = all.iter().filter(|it| it.survivor.id == kept.id);
    for column in merged.flat_map(|it| &it.index.included) {
        if !kept.holds(column) && !included.contains(&column) {
            included.push(column);
        }
    }
    let included: Vec<String> = included.iter().map(|name| quote_if_needed(name)).collect();
    format!(
        "CREATE INDEX {} ON {} ({}) INCLUDE ({}) WITH ({}) ON {};",
        quote_if_needed(&kept.name),
        table.name,
        kept.key_list().join(", "),
        included.join(", "),
        options.clauses(kept).join(", "),
        quote_if_needed(&options.filegroup)
    )
}

impl IndexOptions {
    fn clauses(&self, index: &Index) -> Vec<String> {
        let clauses = [
            (true, "DROP_EXISTING = ON".to_owned()),
            (
                !index.fill_factor.is_multiple_of(100),
                format!("FILLFACTOR = {}", index.fill_factor),
            ),
            (index.is_padded, "PAD_INDEX = ON".to_owned()),
            (
                index.allow_row_locks == Some(false),
                "ALLOW_ROW_LOCKS = OFF".to_owned(),
            ),
            (
                index.allow_page_locks == Some(false),
                "ALLOW_PAGE_LOCKS = OFF".to_owned(),
            ),
            (self.no_recompute, "STATISTICS_NORECOMPUTE = ON".to_owned()),
            (
                self.compression != "NONE",
                format!("DATA_COMPRESSION = {}", self.compression),
            ),
        ];
        let needed = clauses.into_iter().filter(|(is_needed, _)| *is_needed);
        needed.map(|(_, clause)| clause).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::indexes::tests::{options_of, table_with};
    use super::super::testing::{assert_lines, evaluated};
    use super::*;

    #[test]
    fn only_an_index_that_adds_nothing_is_to_be_dropped() {
        let check = |indexes: &[&str], expected: &[&str]| {
            let [objects, rows, index_columns] = table_with(indexes);
            assert_lines(
                &evaluated(
                    CHECK,
                    json!([objects, rows, index_columns, options_of(indexes.len())]),
                ),
                expected,
            )
        };
        check(
            &["A: a b", "B: a b"],
            &["Warning: B…DROP INDEX B ON dbo.T;"],
        );
        check(&["A: a +b", "B: a b"], &["Warning: A…adds nothing to B"]);
        check(&["A: a", "B unique: a"], &["Warning: A"]);
        check(
            &["PK clustered: a b", "A: a +c"],
            &["Info: A…clustered key"],
        );
        check(
            &["A: a +b", "B: a +c"],
            &[
                "Info: B…CREATE INDEX A ON dbo.T (a) INCLUDE (b, c) WITH (DROP_EXISTING = ON, \
                 FILLFACTOR = 80, DATA_COMPRESSION = PAGE) ON Fast; DROP INDEX B",
            ],
        );
        check(&["A unique: a", "B: a b", "C: b a", "D filtered: b"], &[]);
    }
}
