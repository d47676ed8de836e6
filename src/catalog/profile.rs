//! Nulls, distinct values, range and commonest values of each column.

use std::time::Duration;

use serde::Serialize;

use super::column::Column;
use super::gaps::Gaps;
use super::request::is_local;
use super::source::RawSource;
use super::table::Table;
use super::table_reads::{few_at_a_time, or_with_snapshot};
use crate::config::Mask;
use crate::driver::{Output, ResultSet, Value};
use crate::error::{Code, Result};
use crate::tsql::quote;

const SAMPLE_ROWS: i64 = 20_000;
/// Columns that stand or fail together.
const COLUMNS_PER_GROUP: usize = 10;
const GROUPS_AT_ONCE: usize = 3;
/// A column with no more values than this has them all listed.
const FEW_VALUES: usize = 12;
const COMMONEST_VALUES: usize = 3;
const SHOWN_CHARACTERS: usize = 60;

#[derive(Default)]
pub struct Profile {
    /// How the rows were picked, unless all were read.
    pub sample: Option<String>,
    pub columns: Vec<ColumnProfile>,
}

#[derive(Serialize)]
pub struct ColumnProfile {
    column: String,
    #[serde(skip)]
    rows: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    nulls: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    distinct: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    min: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max: Option<Value>,
    /// Each is a value and its count.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    top: Vec<Vec<Value>>,
}

/// Profiles as many columns as fit in `time`.
pub async fn load(
    source: &impl RawSource,
    table: &Table,
    time: Duration,
    gaps: &mut Gaps,
) -> Result<Profile> {
    let source = &source.within(time);
    let name = table.object.full_name();
    let mut from = format!("{name}");
    // Pages from all over the table say more than its first rows, where the server can pick them.
    if let Some(rows) = table.rows.filter(|&rows| rows > SAMPLE_ROWS) {
        let spread = format!(
            "{name} TABLESAMPLE ({:.6} PERCENT) REPEATABLE (1)",
            80.0 * SAMPLE_ROWS as f64 / rows as f64
        );
        if source
            .fetch(&format!("SELECT TOP (1) 1 AS one FROM {spread};"), &[])
            .await
            .is_ok_and(|output| !output.into_first().rows.is_empty())
        {
            from = spread;
        }
    }
    let (mut columns, mut rows_read) = (Vec::new(), 0);
    let mut readable = table.columns.clone();
    readable.retain(|column| !column.is_internal());
    for column in readable.extract_if(.., |column| table.masked_by_server.contains(&column.id)) {
        let reason = "The server may mask it for this login, so its values would be false.";
        gaps.add(&format!("profile of {}", column.name), reason, None);
    }
    for column in readable.extract_if(.., |column| column.mask == Some(Mask::Null)) {
        gaps.add(
            &format!("profile of {}", column.name),
            "Its mask shows nothing of it.",
            None,
        );
    }
    let groups = readable.chunks(COLUMNS_PER_GROUP);
    let reads = groups.clone().map(|group| read(source, group, &from));
    let outputs = few_at_a_time(GROUPS_AT_ONCE, reads.collect()).await;
    for (batch, output) in groups.zip(outputs) {
        match output {
            Ok(output) => {
                for (column, sets) in batch.iter().zip(output.sets.chunks_exact(2)) {
                    let described = describe(column, &sets[0], &sets[1]);
                    rows_read = rows_read.max(described.rows);
                    columns.push(described);
                }
            }
            Err(error) if is_local(&error) || error.code == Code::Timeout => {
                let names: Vec<_> = batch.iter().map(|column| column.name.as_str()).collect();
                gaps.add(
                    &format!("profile of {}", names.join(", ")),
                    error.message,
                    None,
                );
            }
            Err(error) => return Err(error),
        }
    }
    // The sample aims below the limit. One that reaches it was cut short, or the server ignored TABLESAMPLE.
    let method = if rows_read >= SAMPLE_ROWS {
        "the first rows found"
    } else {
        "pages picked at random"
    };
    let is_sampled = rows_read >= SAMPLE_ROWS || from != name.to_string();
    Ok(Profile {
        sample: is_sampled.then(|| format!("{rows_read} rows, from {method}")),
        columns,
    })
}

async fn read(source: &impl RawSource, columns: &[Column], from: &str) -> Result<Output> {
    let with_hint = |hint| {
        let from = format!("{from}{hint}");
        let sql: String = columns
            .iter()
            .map(|column| queries(column, &from))
            .collect();
        async move { source.fetch(&sql, &[]).await }
    };
    or_with_snapshot(with_hint).await
}

/// Two result sets: the totals, and the commonest values.
fn queries(column: &Column, from: &str) -> String {
    if let Some(mask) = column.mask {
        return masked_queries(column, mask, from);
    }
    let base = column.sql_type.base();
    let has_order = column.sql_type.is_text()
        || [
            "int", "decimal", "numeric", "money", "float", "real", "date", "time",
        ]
        .iter()
        .any(|family| base.contains(family) && base != "timestamp");
    let is_comparable = has_order || matches!(base, "bit" | "uniqueidentifier");
    let name = quote(&column.name);
    let value = match base {
        "text" | "ntext" => format!("CAST({name} AS nvarchar(max))"),
        _ if is_comparable => column.exact(&name),
        _ => format!("CASE WHEN {name} IS NOT NULL THEN 1 END"),
    };
    let rows = format!("(SELECT TOP ({SAMPLE_ROWS}) {value} AS v FROM {from}) AS s");
    // More than is shown, even if every character takes two units, so that a cut can be seen and marked.
    let shown = |value: &str| {
        if column.sql_type.is_text() {
            format!(
                "CAST(LEFT({value}, {}) AS nvarchar(4000))",
                2 * SHOWN_CHARACTERS + 2
            )
        } else {
            value.to_owned()
        }
    };
    let distinct = if is_comparable {
        ", COUNT(DISTINCT v) AS [distinct]"
    } else {
        ""
    };
    let range = if has_order {
        format!(
            ", {} AS [min], {} AS [max]",
            shown("MIN(v)"),
            shown("MAX(v)")
        )
    } else {
        String::new()
    };
    format!(
        "SELECT COUNT(*) AS [rows], COUNT(*) - COUNT(v) AS nulls{distinct}{range} FROM {rows};
         SELECT TOP ({}) {} AS value, COUNT(*) AS [count] FROM {rows} WHERE v IS NOT NULL GROUP BY v ORDER BY 2 DESC, 1;",
        if is_comparable { FEW_VALUES + 1 } else { 0 },
        shown("v"),
    )
}

/// The same, with only what is still true of masked values.
fn masked_queries(column: &Column, mask: Mask, from: &str) -> String {
    let rows = format!(
        "(SELECT TOP ({SAMPLE_ROWS}) {} AS v FROM {from}) AS s",
        quote(&column.name)
    );
    let kept = match mask {
        Mask::Token => ", COUNT(DISTINCT v) AS [distinct]",
        Mask::Year => ", MIN(v) AS [min], MAX(v) AS [max]",
        Mask::Null | Mask::Last4 | Mask::Domain => "",
    };
    format!(
        "SELECT COUNT(*) AS [rows], COUNT(*) - COUNT(v) AS nulls{kept} FROM {rows};
         SELECT TOP ({}) v AS value, COUNT(*) AS [count] FROM {rows} WHERE v IS NOT NULL GROUP BY v ORDER BY 2 DESC;",
        FEW_VALUES + 1
    )
}

fn describe(column: &Column, totals: &ResultSet, commonest: &ResultSet) -> ColumnProfile {
    let shown = |value: &Value| value.clone().shortened(SHOWN_CHARACTERS);
    let total = |name: &str| {
        let position = totals
            .columns
            .iter()
            .position(|column| column.name == name)?;
        let value = totals.rows.first()?.get(position)?;
        (*value != Value::Null).then(|| shown(value))
    };
    let mut top = &commonest.rows[..];
    if top.len() > FEW_VALUES {
        let is_repeated = |row: &&Vec<Value>| row.last().and_then(Value::as_u64) > Some(1);
        top = &top[..top
            .iter()
            .take(COMMONEST_VALUES)
            .take_while(is_repeated)
            .count()];
    }
    ColumnProfile {
        column: column.name.clone(),
        rows: total("rows").and_then(|rows| rows.as_u64()).unwrap_or(0) as i64,
        nulls: total("nulls"),
        distinct: total("distinct"),
        min: total("min"),
        max: total("max"),
        top: top
            .iter()
            .map(|row| row.iter().map(shown).collect())
            .collect(),
    }
}
