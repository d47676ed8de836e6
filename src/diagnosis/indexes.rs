//! Indexes that are not used, and foreign keys and tables that lack an index.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::json;

use super::Severity::{Info, Warning};
use super::duplicate_indexes::redundancies;
use super::{Check, CheckRun, Grant, Observation};
use crate::catalog::table::amounts;
use crate::catalog::{ForeignKey, Index, Object};
use crate::error::Result;
use crate::json::rounded;
use crate::plan::MissingIndex;
use crate::tsql::{ObjectName, quote, quote_if_needed};

const LARGE_TABLE_ROWS: i64 = 100_000;
/// Over a shorter time, the counts of use may have missed the weekly jobs.
const SUFFICIENT_DAYS: f64 = 7.0;

pub const UNUSED: Check = Check {
    name: "unused_indexes",
    grants: &[Grant::ServerState, Grant::Definitions],
    sql: |_| Ok(with_tables(own_sql!("index_usage")) + sql!("foreign_keys")),
    evaluate: unused,
};
pub const UNINDEXED_KEYS: Check = Check {
    name: "unindexed_foreign_keys",
    grants: &[Grant::Definitions],
    sql: |_| Ok(with_tables(sql!("foreign_keys")) + sql!("row_counts")),
    evaluate: unindexed_keys,
};
pub const HEAPS: Check = Check {
    name: "heaps",
    grants: &[Grant::Definitions],
    sql: |_| Ok(with_tables(own_sql!("heaps")) + sql!("row_counts")),
    evaluate: heaps,
};

pub(super) struct IndexedTable {
    pub name: ObjectName,
    /// Its indexes, without those that are disabled.
    pub indexes: Vec<Index>,
}

/// A batch that gives the two result sets that `tables` reads, and then those of `sql`.
pub(super) fn with_tables(sql: &str) -> String {
    [sql!("objects"), sql!("indexes"), sql].concat()
}

/// The users' tables, by object id.
pub(super) fn tables(run: &CheckRun) -> Result<HashMap<i32, IndexedTable>> {
    let mut tables = HashMap::new();
    for object in run.rows::<Object>(0)? {
        let table = IndexedTable {
            name: object.full_name(),
            indexes: Vec::new(),
        };
        tables.insert(object.id, table);
    }
    for index in Index::gather(&run.rows(1)?) {
        if !index.is_disabled
            && let Some(table) = tables.get_mut(&index.object_id)
        {
            table.indexes.push(index);
        }
    }
    Ok(tables)
}

/// Whether it only speeds up reads: it enforces nothing, and is not the table itself.
pub(super) fn is_optional(index: &Index) -> bool {
    index.kind == "nonclustered" && !index.is_unique && !index.is_primary_key
}

pub(super) fn drop_index(table: &ObjectName, index: &Index) -> String {
    format!("DROP INDEX {} ON {table};", quote_if_needed(&index.name))
}

fn unused(run: &mut CheckRun) -> Result<()> {
    #[derive(Deserialize)]
    struct Usage {
        object_id: i32,
        index_id: i32,
        reads: f64,
        writes: f64,
        unchanged_minutes: f64,
        oldest_minutes: Option<f64>,
    }

    let all: Vec<Usage> = run.rows(2)?;
    let counted_minutes = all
        .iter()
        .filter_map(|it| it.oldest_minutes)
        .fold(0.0, f64::max);
    let usage_of: HashMap<_, _> = all
        .iter()
        .map(|it| ((it.object_id, it.index_id), it))
        .collect();
    let mut keys_of = HashMap::<i32, Vec<ForeignKey>>::new();
    for key in ForeignKey::gather(&run.rows(3)?) {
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
    let row_counts = amounts(run.rows(3)?);
    for key in ForeignKey::gather(&run.rows(2)?) {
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
    #[derive(Deserialize)]
    struct Heap {
        object_id: i32,
    }

    let tables = tables(run)?;
    let row_counts = amounts(run.rows(3)?);
    for Heap { object_id } in run.rows(2)? {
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

    use super::super::{assert_lines, evaluated};
    use super::*;

    /// The two sets for table dbo.T, from lines such as `name kind: key key +included`.
    pub fn table_with(indexes: &[&str]) -> [Value; 2] {
        let mut rows = Vec::new();
        for (line, id) in indexes.iter().zip(1..) {
            let (head, columns) = line.split_once(": ").unwrap();
            let kind = if head.ends_with(" clustered") {
                "CLUSTERED"
            } else {
                "NONCLUSTERED"
            };
            for (column, ordinal) in columns.split(' ').zip(1..) {
                rows.push(json!({
                    "object_id": 1,
                    "index_id": id,
                    "name": head.split(' ').next(),
                    "kind": kind,
                    "is_primary_key": head.starts_with("PK"),
                    "is_unique": head.contains("unique"),
                    "is_unique_constraint": false,
                    "is_disabled": false,
                    "has_filter": head.contains("filtered"),
                    "filter": head.contains("filtered").then_some("x = 1"),
                    "column": column.trim_start_matches('+'),
                    "key_ordinal": ordinal,
                    "is_descending_key": false,
                    "is_included_column": column.starts_with('+'),
                }));
            }
        }
        [
            json!([{"id": 1, "schema": "dbo", "name": "T", "kind": "U"}]),
            rows.into(),
        ]
    }

    pub fn options_of(indexes: usize) -> Value {
        let row = |id| {
            json!({
                "object_id": 1, "index_id": id, "fill_factor": 80, "is_padded": false, "allow_row_locks": true,
                "allow_page_locks": true, "no_recompute": false, "compression": "PAGE", "filegroup": "Fast",
            })
        };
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
            "on_delete": "NO_ACTION", "on_update": "NO_ACTION", "is_disabled": false, "is_not_trusted": false,
        })
    }

    #[test]
    fn an_unused_index_goes_only_after_a_week_that_was_surely_counted() {
        let [objects, indexes] = table_with(&["Idle: a", "Busy: b", "Rule unique: c", "ForKey: d"]);
        let after = |days| {
            let usage = [
                used(1, 0, days),
                used(2, 5, days),
                used(3, 0, days),
                used(4, 0, days),
            ];
            evaluated(UNUSED, json!([objects, indexes, usage, [key(1, "d")]]))
        };
        assert_lines(&after(300), &["Warning: Idle…10.0 days…DROP INDEX Idle"]);
        assert_lines(&after(2), &["Info: Idle…2.0 days"]);
        assert!(!after(2)[0].contains("DROP"));
    }

    #[test]
    fn keys_and_heaps_without_an_index() {
        let [objects, indexes] = table_with(&["PK: b a", "Late: a c"]);
        let counts = json!([{"object_id": 1, "amount": 500_000}]);
        let keys = json!([key(1, "a"), key(1, "b"), key(2, "c")]);
        assert_lines(
            &evaluated(UNINDEXED_KEYS, json!([objects, indexes, keys, counts])),
            &["Warning…FK2…CREATE INDEX IX_T_c_… ON dbo.T (c);"],
        );
        assert_lines(
            &evaluated(HEAPS, json!([objects, indexes, [{"object_id": 1}], counts])),
            &["CREATE CLUSTERED INDEX CX_T ON dbo.T (b, a);"],
        );
        assert_lines(
            &evaluated(
                HEAPS,
                json!([objects, indexes, [{"object_id": 1}], [{"object_id": 1, "amount": 9}]]),
            ),
            &[],
        );
    }
}
