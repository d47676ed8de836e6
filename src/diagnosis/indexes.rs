//! Indexes that are not used, and foreign keys and tables that lack an index.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::json;

use super::check::{Check, CheckRun};
use super::duplicate_indexes::redundancies;
use super::finding::Observation;
use super::finding::Severity::{Info, Warning};
use super::indexed_tables::{IndexedTable, drop_index, is_optional, tables};
use crate::catalog::{
    ALL_OBJECTS, FOREIGN_KEYS, ForeignKey, Grant, INDEX_COLUMNS, INDEXES, Index, Query, ROW_COUNTS,
    amounts, impl_row, query,
};
use crate::error::Result;
use crate::json::rounded;
use crate::plan::MissingIndex;
use crate::tsql::{quote, quote_if_needed};

const LARGE_TABLE_ROWS: i64 = 100_000;
/// Over a shorter time, the counts of use may have missed the weekly jobs.
const SUFFICIENT_DAYS: f64 = 7.0;

const USAGE: Query<Usage> = query!(diagnosis, "index_usage");

pub const UNUSED: Check = Check {
    name: "unused_indexes",
    grants: &[Grant::ServerState, Grant::Definitions],
    queries: &[
        ALL_OBJECTS.sql,
        INDEXES.sql,
        INDEX_COLUMNS.sql,
        USAGE.sql,
        FOREIGN_KEYS.sql,
    ],
    evaluate: unused,
};
pub const UNINDEXED_KEYS: Check = Check {
    name: "unindexed_foreign_keys",
    grants: &[Grant::Definitions],
    queries: &[
        ALL_OBJECTS.sql,
        INDEXES.sql,
        INDEX_COLUMNS.sql,
        FOREIGN_KEYS.sql,
        ROW_COUNTS.sql,
    ],
    evaluate: unindexed_keys,
};
pub const HEAPS: Check = Check {
    name: "heaps",
    grants: &[Grant::Definitions],
    queries: &[
        ALL_OBJECTS.sql,
        INDEXES.sql,
        INDEX_COLUMNS.sql,
        ROW_COUNTS.sql,
    ],
    evaluate: heaps,
};

#[derive(Deserialize)]
struct Usage {
    object_id: i32,
    index_id: i32,
    reads: f64,
    writes: f64,
    unchanged_minutes: f64,
    oldest_minutes: Option<f64>,
}

impl_row!(Usage, about object_id);

fn unused(run: &mut CheckRun) -> Result<()> {
    let all = run.rows(&USAGE)?;
    let counted_minutes = all
        .iter()
        .filter_map(|it| it.oldest_minutes)
        .fold(0.0, f64::max);
    let usage_of: HashMap<_, _> = all
        .iter()
        .map(|it| ((it.object_id, it.index_id), it))
        .collect();
    let mut keys_of = HashMap::<i32, Vec<ForeignKey>>::new();
    for key in ForeignKey::read(&run.answers)? {
        keys_of.entry(key.from.object_id).or_default().push(key);
    }
    for (object_id, table) in &tables(run)? {
        // The check for duplicates drops some, and relies on others to stay.
        let redundancies = redundancies(&table.indexes);
        let mut remaining: Vec<&Index> = table.indexes.iter().collect();
        remaining.retain(|index| redundancies.iter().all(|it| it.index.id != index.id));
        for index in remaining
            .clone()
            .into_iter()
            .filter(|index| is_optional(index))
        {
            let usage = usage_of.get(&(*object_id, index.id));
            let Some(usage) = usage.filter(|it| it.reads == 0.0 && it.writes >= 1.0) else {
                continue;
            };
            let is_needed_by = |key: &ForeignKey| {
                let mut supporting = remaining.iter().filter(|it| supports(it, key));
                supports(index, key) && supporting.all(|it| it.id == index.id)
            };
            let mut keys = keys_of.get(object_id).into_iter().flatten();
            if redundancies.iter().any(|it| it.survivor.id == index.id) || keys.any(is_needed_by) {
                continue;
            }
            let days = counted_minutes.min(usage.unchanged_minutes) / (24.0 * 60.0);
            let is_proven = days >= SUFFICIENT_DAYS;
            if is_proven {
                remaining.retain(|it| it.id != index.id);
            }
            let verdict = if is_proven {
                ""
            } else {
                " That is too short a time to judge by."
            };
            run.add(Observation {
                severity: if is_proven { Warning } else { Info },
                weight: usage.writes,
                finding: format!(
                    "{} on {} was written but never read in at least {days:.1} days.{verdict}",
                    index.name, table.name
                ),
                evidence: json!({
                    "writes": rounded(usage.writes, 0),
                    "not_counted": "reads on other replicas, rarer jobs, and hints that name it",
                }),
                fix: is_proven.then(|| drop_index(&table.name, index)),
            });
        }
    }
    Ok(())
}

fn supports(index: &Index, key: &ForeignKey) -> bool {
    // The usual filter on a key that may be NULL leaves out no row that the key needs.
    let has_all_rows = !index.has_filter
        || index.filter.as_deref().is_some_and(|filter| {
            key.from
                .columns
                .iter()
                .any(|column| filter == format!("({} IS NOT NULL)", quote(column)))
        });
    has_all_rows && index.leads_with(&key.from.columns)
}

fn unindexed_keys(run: &mut CheckRun) -> Result<()> {
    let tables = tables(run)?;
    let row_counts = amounts(run.rows(&ROW_COUNTS)?);
    for key in ForeignKey::read(&run.answers)? {
        let Some(table) = tables.get(&key.from.object_id) else {
            continue;
        };
        let supports_key = |index: &Index| supports(index, &key);
        if key.is_disabled || table.indexes.iter().any(supports_key) {
            continue;
        }
        // Metadata also says 0 for the tables that it keeps no count of.
        let rows = row_counts
            .get(&key.from.object_id)
            .copied()
            .filter(|&rows| rows > 0);
        let finding = format!(
            "No index supports {} on {}, so each delete from {} scans it.",
            key.name, table.name, key.to.table
        );
        let index = MissingIndex {
            table: table.name.clone(),
            equality: key.from.columns.clone(),
            inequality: Vec::new(),
            included: Vec::new(),
        };
        run.add(Observation {
            severity: if rows >= Some(LARGE_TABLE_ROWS) {
                Warning
            } else {
                Info
            },
            weight: rows.unwrap_or(0) as f64,
            finding,
            evidence: json!({"columns": key.from.columns, "rows": rows}),
            fix: Some(index.statement()),
        });
    }
    Ok(())
}

fn heaps(run: &mut CheckRun) -> Result<()> {
    let tables = tables(run)?;
    let row_counts = amounts(run.rows(&ROW_COUNTS)?);
    let heaps = run.rows(&INDEXES)?.into_iter().filter(Index::is_heap);
    for Index { object_id, .. } in heaps {
        let Some(IndexedTable {
            name: table,
            indexes,
        }) = tables.get(&object_id)
        else {
            continue;
        };
        let rows = row_counts.get(&object_id).copied().unwrap_or(0);
        if rows < LARGE_TABLE_ROWS {
            continue;
        }
        let key = match indexes.iter().find(|index| index.is_primary_key) {
            Some(primary_key) => primary_key.key_list().join(", "),
            None => "<a narrow, rising key>".to_owned(),
        };
        let index = quote_if_needed(&format!("CX_{}", table.name));
        let finding = format!(
            "{table} has no clustered index: updates leave forwarded rows, and deletes leave \
             empty pages."
        );
        run.add(Observation {
            severity: Warning,
            weight: rows as f64,
            finding,
            evidence: json!({"rows": rows}),
            fix: Some(format!(
                "CREATE CLUSTERED INDEX {index} ON {table} ({key});"
            )),
        });
    }
    Ok(())
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::Value;

    use super::super::testing::{assert_lines, evaluated};
    use super::*;

    /// The objects, indexes and index columns of table dbo.T, from lines such as `name kind: key key +included`.
    pub fn table_with(lines: &[&str]) -> [Value; 3] {
        let mut indexes = Vec::new();
        let mut columns = Vec::new();
        for (line, id) in lines.iter().zip(1..) {
            let (head, names) = line.split_once(": ").unwrap();
            indexes.push(json!({
                "object_id": 1,
                "id": id,
                "name": head.split(' ').next(),
                "kind": if head.ends_with(" clustered") { "clustered" } else { "nonclustered" },
                "is_primary_key": head.starts_with("PK"),
                "is_unique": head.contains("unique"),
                "has_filter": head.contains("filtered"),
                "filter": head.contains("filtered").then_some("x = 1"),
                "fill_factor": 80,
            }));
            for (name, ordinal) in names.split(' ').zip(1..) {
                columns.push(json!({
                    "object_id": 1,
                    "index_id": id,
                    "column_id": 0,
                    "name": name.trim_start_matches('+'),
                    "key_ordinal": ordinal,
                    "is_descending_key": false,
                    "is_included_column": name.starts_with('+'),
                }));
            }
        }
        let objects = json!([{"id": 1, "schema": "dbo", "name": "T", "kind": "U"}]);
        [objects, indexes.into(), columns.into()]
    }

    pub fn options_of(indexes: usize) -> Value {
        let row = |id| json!({"object_id": 1, "index_id": id, "no_recompute": false, "compression": "PAGE", "filegroup": "Fast"});
        (1..=indexes).map(row).collect()
    }

    pub fn used(id: usize, reads: u32, unchanged_days: u32) -> Value {
        json!({
            "object_id": 1, "index_id": id, "reads": reads, "writes": 900,
            "unchanged_minutes": 1_440 * unchanged_days, "oldest_minutes": 14_400,
        })
    }

    pub fn key(id: i32, column: &str) -> Value {
        json!({
            "id": id, "name": format!("FK{id}"),
            "from_id": 1, "from_schema": "dbo", "from_table": "T", "from_column": column,
            "to_id": 2, "to_schema": "dbo", "to_table": "P", "to_column": "id",
        })
    }

    #[test]
    fn an_unused_index_goes_only_after_a_week_that_was_surely_counted() {
        let [objects, indexes, index_columns] =
            table_with(&["Idle: a", "Busy: b", "Rule unique: c", "ForKey: d"]);
        let after = |days| {
            let usage = [
                used(1, 0, days),
                used(2, 5, days),
                used(3, 0, days),
                used(4, 0, days),
            ];
            evaluated(
                UNUSED,
                json!([objects, indexes, index_columns, usage, [key(1, "d")]]),
            )
        };
        assert_lines(&after(300), &["Warning: Idle…10.0 days…DROP INDEX Idle"]);
        assert_lines(&after(2), &["Info: Idle…2.0 days"]);
        assert!(!after(2)[0].contains("DROP"));
    }

    #[test]
    fn keys_and_heaps_without_an_index() {
        let [objects, indexes, index_columns] = table_with(&["PK: b a", "Late: a c"]);
        let counts = json!([{"object_id": 1, "amount": 500_000}]);
        let keys = json!([key(1, "a"), key(1, "b"), key(2, "c")]);
        assert_lines(
            &evaluated(
                UNINDEXED_KEYS,
                json!([objects, indexes, index_columns, keys, counts]),
            ),
            &["Warning…FK2…CREATE INDEX IX_T_c_… ON dbo.T (c);"],
        );
        let mut indexes = indexes;
        indexes[1]["id"] = 0.into();
        assert_lines(
            &evaluated(HEAPS, json!([objects, indexes, index_columns, counts])),
            &["CREATE CLUSTERED INDEX CX_T ON dbo.T (b, a);"],
        );
        assert_lines(
            &evaluated(
                HEAPS,
                json!([objects, indexes, index_columns, [{"object_id": 1, "amount": 9}]]),
            ),
            &[],
        );
    }
}
