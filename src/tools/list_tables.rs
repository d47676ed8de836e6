//! `mssql_list_tables`

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use strum::VariantNames;

use crate::call::arguments::{Kind, arguments};
use crate::call::knowledge::DatabaseText;
use crate::call::{Call, Reply, Tool};
use crate::catalog::{self, Gaps, Indexed, Object, SchemaIndex};
use crate::catalog::{Measures, OwnText, all_objects};
use crate::db::names::{self, Schema};
use crate::error::Result;
use crate::text::{fits_glob, size};
use crate::tsql::quote_if_needed;

const DESCRIPTION: &str = "List tables with approximate row counts. With `include_columns`, the whole \
    schema in one call: a line for each table, where ? marks nullable, PK the key and -> a foreign key.";
/// Checking them here would cost a query for each, and a remote one for an external table.
const MAY_HOLD_ROWS: &str =
    "A table with rows_estimate 0 may still hold rows: mssql_describe_table counts them.";

arguments! {
    schema: Schema = Kind::Text,
    /// Part of the name, or a pattern with *
    pattern: Option<String> = Kind::Text,
    include_views: bool = Kind::Flag,
    include_columns: bool = Kind::Flag,
    order_by: Option<Order> = Kind::Choice(Order::VARIANTS),
    limit: Option<usize> = Kind::Count(1_000_000),
}

#[derive(Clone, Copy, PartialEq, Deserialize, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Order {
    Name,
    Rows,
    Size,
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    own_texts: DatabaseText<'a>,
    tables: Vec<Listed<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    schemas: Vec<SchemaCount<'a>>,
    #[serde(flatten)]
    gaps: Gaps,
}

#[derive(Serialize)]
struct Listed<'a> {
    name: &'a str,
    schema: &'a str,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<catalog::Kind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rows: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rows_estimate: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    created: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    modified: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    columns: Option<String>,
}

#[derive(Serialize)]
struct SchemaCount<'a> {
    name: &'a str,
    tables: usize,
}

pub fn tool() -> Tool {
    Tool::new("mssql_list_tables", DESCRIPTION, run).with_costly_flag("include_columns")
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let database = call.database()?;
    let mut gaps = Gaps::default();
    let order = arguments.order_by.unwrap_or(Order::Name);
    let measuring = async {
        let measures = Measures::load(database, order == Order::Size, &mut gaps);
        tokio::try_join!(measures, OwnText::of_database(database))
    };
    let (mut tables, index, (measures, own_texts)) = if arguments.include_columns {
        let (index, measures) = names::fresh_index_beside(database, measuring).await?;
        let objects = index
            .value
            .objects
            .iter()
            .map(|indexed| indexed.object.clone());
        (objects.collect(), Some(index.value), measures)
    } else {
        let (objects, measures) = together!(database, all_objects(database), measuring)?;
        (objects, None, measures)
    };
    arguments
        .schema
        .require_among(tables.iter().map(|table| table.schema.as_str()))?;
    tables.retain(|table| arguments.selects(table));
    sort(&mut tables, order, &measures);
    if let Some(index) = &index {
        gaps.0.extend(index.gaps.0.clone());
    }

    let limit = arguments.limit.unwrap_or(usize::MAX);
    let lines = index.as_deref().map(Lines::of);
    let shown = tables.iter().take(limit);
    let body = Body {
        own_texts: DatabaseText::of(&own_texts, &[]),
        tables: shown
            .map(|table| describe(table, &measures, lines.as_ref()))
            .collect(),
        schemas: count_by_schema(&tables),
        gaps,
    };
    let total = tables.len();
    let has_estimates = body
        .tables
        .iter()
        .any(|table| table.rows_estimate.is_some());
    Ok(Reply::about(database, body)
        .notice_if(
            total > limit,
            format!("These are the first {limit} of {total}."),
        )
        .notice_if(has_estimates, MAY_HOLD_ROWS)
        .notice_if(!own_texts.is_empty(), DatabaseText::NOTICE))
}

impl Arguments {
    fn selects(&self, object: &Object) -> bool {
        let is_wanted_kind = match object.kind {
            catalog::Kind::Table => true,
            catalog::Kind::View => self.include_views,
            _ => false,
        };
        let fits = |pattern: &String| matches(&pattern.to_lowercase(), &object.name.to_lowercase());
        is_wanted_kind && self.schema.holds(object) && self.pattern.as_ref().is_none_or(fits)
    }
}

fn sort(tables: &mut [Object], order: Order, measures: &Measures) {
    tables.sort_by_cached_key(|table| {
        let measure = match order {
            Order::Name => None,
            Order::Rows => measures.rows.get(&table.id),
            Order::Size => measures.kilobytes.get(&table.id),
        };
        (
            Reverse(measure),
            table.schema.to_lowercase(),
            table.name.to_lowercase(),
        )
    });
}

fn describe<'a>(table: &'a Object, measures: &Measures, lines: Option<&Lines>) -> Listed<'a> {
    let rows = measures.rows.get(&table.id).copied();
    let kilobytes = measures.kilobytes.get(&table.id).copied();
    // A listing with columns is long enough without dates.
    let date = |moment: &'a Option<String>| moment.as_ref()?.get(..10).filter(|_| lines.is_none());
    Listed {
        name: &table.name,
        schema: &table.schema,
        kind: (table.kind != catalog::Kind::Table).then_some(table.kind),
        rows: rows.filter(|&rows| rows != 0),
        rows_estimate: rows.filter(|&rows| rows == 0),
        size: kilobytes.filter(|&kilobytes| kilobytes > 0).map(size),
        created: date(&table.created),
        modified: date(&table.modified),
        columns: lines.and_then(|lines| lines.of_table(table)),
    }
}

fn count_by_schema(tables: &[Object]) -> Vec<SchemaCount<'_>> {
    let mut counts = BTreeMap::<&str, usize>::new();
    for table in tables {
        *counts.entry(&table.schema).or_default() += 1;
    }
    counts
        .into_iter()
        .map(|(name, tables)| SchemaCount { name, tables })
        .collect()
}

/// With `*` or `%` the pattern must cover the whole name; without, any part of it. `_` is plain text.
fn matches(pattern: &str, name: &str) -> bool {
    if pattern.contains(['*', '%']) {
        fits_glob(&pattern.replace('%', "*"), name)
    } else {
        name.contains(pattern)
    }
}

/// Writes a table's columns as one line.
struct Lines<'a> {
    index: &'a SchemaIndex,
    /// What each column refers to, by object id and column position.
    targets: HashMap<(i32, usize), String>,
}

impl<'a> Lines<'a> {
    fn of(index: &'a SchemaIndex) -> Self {
        let mut targets = HashMap::<_, String>::new();
        for link in &index.links {
            let (from, to) = (&index.objects[link.from], &index.objects[link.to]);
            let table = if from.object.schema == to.object.schema {
                quote_if_needed(&to.object.name)
            } else {
                to.object.full_name().to_string()
            };
            for &(own, other) in &link.columns {
                let column = if to.primary_key == [other] {
                    String::new()
                } else {
                    format!("({})", quote_if_needed(to.columns[other].name()))
                };
                *targets.entry((from.object.id, own)).or_default() +=
                    &format!(" ->{table}{column}");
            }
        }
        Self { index, targets }
    }

    fn of_table(&self, table: &Object) -> Option<String> {
        let Indexed {
            columns,
            primary_key,
            ..
        } = self.index.by_id(table.id)?;
        let described = columns.iter().enumerate().map(|(position, column)| {
            let nullable = if column.is_nullable { "?" } else { "" };
            let key = if primary_key.contains(&position) {
                " PK"
            } else {
                ""
            };
            let target = self
                .targets
                .get(&(table.id, position))
                .map_or("", String::as_str);
            format!(
                "{} {}{nullable}{key}{target}",
                quote_if_needed(column.name()),
                column.sql_type
            )
        });
        Some(described.collect::<Vec<_>>().join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_pattern_is_a_fragment_or_a_glob() {
        for (pattern, expected) in [
            ("der_", true),
            ("order*", true),
            ("%lines", true),
            ("o*_*s", true),
            ("*", true),
            ("o_der", false),
            ("der*", false),
            ("order_lines*s", false),
        ] {
            assert_eq!(matches(pattern, "order_lines"), expected, "{pattern}");
        }
    }
}
