//! What wears out in tables: identity ranges, trust in constraints, statistics and page order.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::check::{Check, CheckRun};
use super::finding::Observation;
use super::finding::Severity::{Critical, Info, Warning};
use crate::catalog::{About, Grant, Query, Row, Variant, impl_row, query};
use crate::error::Result;
use crate::json::rounded;
use crate::tsql::{ObjectName, quote_if_needed};

/// The shares of an identity column's range at which it becomes a warning, and critical.
const IDENTITY_WARNING_SHARE: f64 = 0.7;
const IDENTITY_CRITICAL_SHARE: f64 = 0.9;
/// Statistics are stale once this share of their table's rows has changed.
const STALE_SHARE: f64 = 0.2;
const FRAGMENTED_PERCENT: f64 = 30.0;
/// Below this, about 80 MB, an index's page order seldom matters.
const LARGE_INDEX_PAGES: i64 = 10_000;

const IDENTITY_USE: Query<IdentityUse> = query!(diagnosis, "identities");
const UNTRUSTED: Query<Untrusted> = query!(diagnosis, "untrusted_constraints");
const STATISTICS_AGES: Query<Statistic> =
    query!(diagnosis, "statistics").costly().unless(|server| {
        let reason = "It needs SQL Server 2012 SP1.";
        (!server.is_at_least(11, 3_000)).then_some(reason)
    });
const PARTITIONS: Query<Partition> = query!(diagnosis, "fragmentation").costly();
const CANDIDATES: Query<Count> = query!(diagnosis, "fragmentation_candidates");

pub const IDENTITIES: Check = Check {
    name: "identity_columns",
    grants: &[Grant::Definitions],
    queries: &[IDENTITY_USE.sql],
    evaluate: identities,
};
pub const CONSTRAINTS: Check = Check {
    name: "constraints",
    grants: &[Grant::Definitions],
    queries: &[UNTRUSTED.sql],
    evaluate: constraints,
};
pub const STATISTICS: Check = Check {
    name: "statistics",
    grants: &[Grant::Definitions],
    queries: &[STATISTICS_AGES.sql],
    evaluate: statistics,
};
pub const FRAGMENTATION: Check = Check {
    name: "fragmentation",
    grants: &[Grant::DatabaseState, Grant::Definitions],
    queries: &[PARTITIONS.sql, CANDIDATES.sql],
    evaluate: fragmentation,
};

#[derive(Deserialize)]
struct IdentityUse {
    schema: String,
    table: String,
    column: String,
    type_name: String,
    precision: i32,
    last_value: Variant,
    increment: Variant,
}

impl Row for IdentityUse {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        let Self {
            schema,
            table,
            column,
            ..
        } = self;
        [
            About::TableOrView {
                schema,
                name: table,
            },
            About::Value {
                schema,
                table,
                column,
            },
        ]
    }
}

fn identities(run: &mut CheckRun) -> Result<()> {
    for row in run.rows(&IDENTITY_USE)? {
        let number = |Variant(text): &Variant| text.as_ref()?.parse::<f64>().ok();
        let last = number(&row.last_value).unwrap_or(0.0);
        let step = number(&row.increment).unwrap_or(1.0);
        let (highest, wider_type) = match row.type_name.as_str() {
            "tinyint" => (255.0, "int"),
            "smallint" => (f64::from(i16::MAX), "int"),
            "int" => (f64::from(i32::MAX), "bigint"),
            "bigint" => (i64::MAX as f64, "decimal(38,0)"),
            _ => (10f64.powi(row.precision) - 1.0, "decimal(38,0)"),
        };
        // A tinyint has no negative values, so one that counts down ends at zero.
        let share = if row.type_name == "tinyint" && step < 0.0 {
            1.0 - last / highest
        } else {
            last * step.signum() / highest
        };
        if share >= IDENTITY_WARNING_SHARE {
            let table = ObjectName::in_schema(&row.schema, &row.table);
            let column = quote_if_needed(&row.column);
            let finding = format!(
                "{table}.{column} has used {:.0}% of its type's range. Inserts fail at the end of \
                 it.",
                (100.0 * share).floor()
            );
            let fix = format!(
                "ALTER TABLE {table} ALTER COLUMN {column} {wider_type} NOT NULL; -- its keys and \
                 indexes must be dropped first"
            );
            run.add(Observation {
                severity: if share >= IDENTITY_CRITICAL_SHARE {
                    Critical
                } else {
                    Warning
                },
                weight: share,
                finding,
                evidence: json!({"type": row.type_name, "last_value": row.last_value.0}),
                fix: Some(fix),
            });
        }
    }
    Ok(())
}

#[derive(Deserialize)]
struct Untrusted {
    schema: String,
    table: String,
    name: String,
    is_disabled: bool,
}

impl Row for Untrusted {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        let (schema, name) = (&self.schema, &self.table);
        [About::TableOrView { schema, name }]
    }
}

fn constraints(run: &mut CheckRun) -> Result<()> {
    for row in run.rows(&UNTRUSTED)? {
        let table = ObjectName::in_schema(&row.schema, &row.table);
        let name = quote_if_needed(&row.name);
        let state = if row.is_disabled {
            "disabled"
        } else {
            "untrusted"
        };
        let harm = if row.is_disabled {
            "new rows are not checked"
        } else {
            "old rows may break it, and plans cannot rely on it"
        };
        let fix = format!("ALTER TABLE {table} WITH CHECK CHECK CONSTRAINT {name};");
        run.add(Observation {
            severity: Warning,
            weight: if row.is_disabled { 1.0 } else { 0.0 },
            finding: format!("{name} on {table} is {state}: {harm}."),
            evidence: json!({"state": state}),
            fix: Some(fix),
        });
    }
    Ok(())
}

#[derive(Deserialize)]
struct Statistic {
    schema: String,
    table: String,
    name: String,
    readable_id: Option<i32>,
    last_updated: Option<String>,
    rows: Option<f64>,
    modifications: Option<f64>,
}

impl Row for Statistic {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        let (schema, name) = (&self.schema, &self.table);
        [About::TableOrView { schema, name }]
    }
}

fn statistics(run: &mut CheckRun) -> Result<()> {
    #[derive(Serialize)]
    struct Evidence<'a> {
        worst: &'a str,
        last_updated: Option<&'a str>,
        rows: Value,
        modifications: Value,
    }
    fn table_of(row: &Statistic) -> (&str, &str) {
        (&row.schema, &row.table)
    }
    fn changed_share(row: &Statistic) -> f64 {
        row.modifications.unwrap_or(0.0) / row.rows.unwrap_or(0.0).max(1.0)
    }

    let mut stale = Vec::new();
    let mut unreadable = 0;
    for row in run.rows(&STATISTICS_AGES)? {
        if row.readable_id.is_none() {
            unreadable += 1;
        } else if changed_share(&row) >= STALE_SHARE {
            stale.push(row);
        }
    }
    if unreadable > 0 {
        let reason = format!("{unreadable} statistics could not be read.");
        run.add_gap(reason, Some(Grant::Select));
    }

    stale.sort_by(|a, b| {
        let worst_first = changed_share(b).total_cmp(&changed_share(a));
        table_of(a).cmp(&table_of(b)).then(worst_first)
    });
    for of_table in stale.chunk_by(|a, b| table_of(a) == table_of(b)) {
        let worst = &of_table[0];
        let table = ObjectName::in_schema(&worst.schema, &worst.table);
        let modifications = worst.modifications.unwrap_or(0.0);
        let finding = format!(
            "{table} has {} stale statistics: a fifth or more of its rows have changed since.",
            of_table.len()
        );
        run.add(Observation {
            severity: Warning,
            weight: modifications,
            finding,
            evidence: Evidence {
                worst: &worst.name,
                last_updated: worst.last_updated.as_deref(),
                rows: rounded(worst.rows.unwrap_or(0.0), 0),
                modifications: rounded(modifications, 0),
            },
            fix: Some(format!("UPDATE STATISTICS {table};")),
        });
    }
    Ok(())
}

#[derive(Deserialize)]
struct Partition {
    schema: String,
    table: String,
    index: String,
    partition_number: i32,
    partitions: i32,
    pages: i64,
    fragmentation: Option<f64>,
}

impl Row for Partition {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        let (schema, name) = (&self.schema, &self.table);
        [About::TableOrView { schema, name }]
    }
}

#[derive(Deserialize)]
struct Count {
    candidates: usize,
}

impl_row!(Count, about nothing);

fn fragmentation(run: &mut CheckRun) -> Result<()> {
    #[derive(Serialize)]
    struct Evidence {
        percent: Value,
        pages: i64,
        partition: i32,
    }

    let rows = run.rows(&PARTITIONS)?;
    let measured = rows.len();
    let candidates = run.row(&CANDIDATES)?.candidates;
    if candidates > measured {
        let reason = format!(
            "Only {measured} of {candidates} index partitions were measured: the largest, leaving out any over 4 GB."
        );
        run.add_gap(reason, None);
    }
    for row in rows {
        let percent = row.fragmentation.unwrap_or(0.0);
        if percent < FRAGMENTED_PERCENT {
            continue;
        }
        let table = ObjectName::in_schema(&row.schema, &row.table);
        let index = quote_if_needed(&row.index);
        let partition = if row.partitions > 1 {
            format!(" PARTITION = {}", row.partition_number)
        } else {
            String::new()
        };
        let finding = format!(
            "{index} on {table} is {percent:.0}% fragmented, which slows large scans from disk."
        );
        run.add(Observation {
            severity: if row.pages >= LARGE_INDEX_PAGES {
                Warning
            } else {
                Info
            },
            weight: percent * row.pages as f64,
            finding,
            evidence: Evidence {
                percent: rounded(percent, 1),
                pages: row.pages,
                partition: row.partition_number,
            },
            fix: Some(format!(
                "ALTER INDEX {index} ON {table} REORGANIZE{partition};"
            )),
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_lines, evaluated};
    use super::*;

    #[test]
    fn an_identity_is_measured_in_the_direction_that_it_counts() {
        let row = |column, type_name, last: &str, increment: &str| {
            json!({
                "schema": "dbo",
                "table": "T",
                "column": column,
                "type_name": type_name,
                "precision": 3,
                "last_value": last,
                "increment": increment,
            })
        };
        let rows = json!([
            row("up", "int", "2000000000", "1"),
            row("down", "smallint", "-25000", "-1"),
            row("digits", "numeric", "990", "1"),
            row("fresh", "int", "-2147483000", "1"),
            row("roomy", "bigint", "2000000000", "1"),
        ]);
        assert_lines(
            &evaluated(IDENTITIES, json!([rows])),
            &[
                "Critical: dbo.T.digits has used 99%",
                "Critical…93%…up bigint NOT NULL",
                "Warning…down…76%",
            ],
        );
    }

    #[test]
    fn constraints_statistics_and_fragmentation() {
        let rows = json!([
            {"schema": "dbo", "table": "Order Lines", "name": "FK_1", "is_disabled": false},
        ]);
        assert_lines(
            &evaluated(CONSTRAINTS, json!([rows])),
            &["untrusted…ALTER TABLE dbo.[Order Lines] WITH CHECK CHECK CONSTRAINT FK_1;"],
        );

        let row = |table, name, modifications| {
            json!({
                "schema": "dbo",
                "table": table,
                "name": name,
                "readable_id": 1,
                "rows": 100_000.0,
                "modifications": modifications,
            })
        };
        let rows = json!([
            row("A", "a1", 30_000.0),
            row("B", "b", 1_000.0),
            row("A", "a2", 90_000.0),
            {"schema": "dbo", "table": "C", "name": "c"},
        ]);
        assert_lines(
            &evaluated(STATISTICS, json!([rows])),
            &[
                "dbo.A has 2 stale…\"worst\":\"a2\"…UPDATE STATISTICS dbo.A;",
                "Gap: 1 statistics",
            ],
        );

        let row = |index, pages, percent| {
            json!({
                "schema": "dbo",
                "table": "T",
                "index": index,
                "partition_number": 1,
                "partitions": 2,
                "pages": pages,
                "fragmentation": percent,
            })
        };
        let rows = json!([
            row("small", 1_500, 99.0),
            row("large", 50_000, 45.0),
            row("tidy", 90_000, 4.0)
        ]);
        assert_lines(
            &evaluated(FRAGMENTATION, json!([rows, [{"candidates": 70}]])),
            &[
                "Warning: large…REORGANIZE PARTITION = 1;",
                "Info: small",
                "Gap…3 of 70",
            ],
        );
    }
}
