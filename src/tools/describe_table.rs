//! `mssql_describe_table`

use futures_util::FutureExt;
use serde::Serialize;
use serde_json::{Value, json};

use crate::call::arguments::{Kind, arguments};
use crate::call::knowledge::{DatabaseText, Known};
use crate::call::usage::Usage;
use crate::call::{Call, Reply, Tool, masked_notice, table_parts};
use crate::catalog::profile::{self, ColumnProfile, Profile};
use crate::catalog::table::{Prefetched, Table};
use crate::catalog::{self, Column, Gaps, Trigger, Wanted};
use crate::db::names::{self, Schema};
use crate::db::privacy;
use crate::db::{habits, user_rows};
use crate::error::Result;
use crate::json::compact;
use crate::text::size;
use crate::tsql::{ObjectName, quote_if_needed};

const DESCRIPTION: &str = "A table's or view's columns, keys, indexes, constraints, triggers, rows, size, and the joins and filters that other SQL uses on it.";

arguments! {
    /// Orders or sales.Orders
    table_name: String = Kind::Text,
    schema: Schema = Kind::Text,
    /// Add each column's nulls, distinct count, range and top values
    profile: bool = Kind::Flag,
}

#[derive(Serialize)]
struct Body<'a> {
    table: String,
    #[serde(rename = "type")]
    kind: catalog::Kind,
    description: Option<&'a String>,
    #[serde(flatten)]
    known: Known<'a>,
    #[serde(flatten)]
    own_texts: DatabaseText<'a>,
    row_count: Option<i64>,
    size: Option<String>,
    temporal: Option<Value>,
    cdc: Option<bool>,
    history_query: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    columns: Vec<Described<'a>>,
    primary_key: Option<Vec<&'a str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    foreign_keys: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    referenced_by: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    indexes: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    constraints: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    triggers: Vec<Value>,
    usage: Option<Usage<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    masked: Vec<String>,
    profile_sample: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    profile: Vec<ColumnProfile>,
    #[serde(flatten)]
    gaps: Gaps,
}

#[derive(Serialize)]
struct Described<'a> {
    name: &'a str,
    #[serde(rename = "type")]
    sql_type: String,
    nullable: bool,
    #[serde(flatten)]
    details: Value,
}

pub fn tool() -> Tool {
    Tool::new("mssql_describe_table", DESCRIPTION, run).with_costly_flag("profile")
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let database = call.database()?;
    let name = names::parse(database, &arguments.table_name, &arguments.schema).await?;
    let (object, early) = together!(
        database,
        names::find(database, &name, Wanted::TableOrView),
        Prefetched::by_name(database, &name).map(Ok),
    )?;
    let mut table = Table::load_unless_fetched(database, object, early.ok()).await?;
    let knows_masks = privacy::mark_masked(database, &table.object, &mut table.columns).await?;
    let mut gaps = std::mem::take(&mut table.gaps);
    let habits = habits(database).await;
    gaps.extend(habits.gaps.0.clone());
    let mut profile = Profile::default();
    if arguments.profile {
        let time = database.time_left().mul_f32(0.9);
        profile = profile::load(&user_rows(database), &table, time, &mut gaps).await?;
    }

    let is_profiled_masked = |column: &&Column| arguments.profile && column.mask.is_some();
    let masked = table.columns.iter().filter(is_profiled_masked);
    let masked: Vec<String> = masked
        .map(|column| {
            format!(
                "{}.{}",
                table.object.full_name(),
                quote_if_needed(&column.name)
            )
        })
        .collect();
    let notice = masked_notice(&masked);

    let history_query = catalog::history_query(database, &table).await;
    let primary_key = table.indexes.iter().find(|index| index.is_primary_key);
    let body = Body {
        table: table.object.full_name().to_string(),
        kind: table.object.kind,
        description: table.descriptions.get(&0),
        known: Known::about(&call.snapshot.settings.knowledge, &table.object),
        own_texts: DatabaseText::of(&table.own_texts, &table.columns),
        row_count: table.rows,
        size: table.kilobytes.map(size),
        temporal: temporal(&table),
        cdc: table.is_tracked_by_cdc.then_some(true),
        history_query,
        columns: table
            .columns
            .iter()
            .map(|each| column(&table, each))
            .collect(),
        primary_key: primary_key.map(|index| index.key_names().collect()),
        foreign_keys: table
            .outgoing_keys()
            .map(table_parts::outgoing_key)
            .collect(),
        referenced_by: table
            .incoming_keys()
            .map(table_parts::incoming_key)
            .collect(),
        indexes: table.indexes.iter().map(table_parts::index).collect(),
        constraints: constraints(&table),
        triggers: table.triggers.iter().map(trigger).collect(),
        usage: Usage::of(&table, knows_masks, &habits),
        masked,
        profile_sample: profile.sample,
        profile: profile.columns,
        gaps,
    };
    Ok(Reply::about(database, body)
        .notices(notice)
        .notice_if(!table.own_texts.is_empty(), DatabaseText::NOTICE))
}

fn column<'a>(table: &Table, column: &'a Column) -> Described<'a> {
    let default = table
        .defaults
        .iter()
        .find(|default| default.column_id == column.id);
    let computed = table
        .computed
        .iter()
        .find(|computed| computed.column_id == column.id);
    let identity = table.identity.as_ref().and_then(|identity| {
        let seed = identity.seed.0.as_ref()?;
        let increment = identity.increment.0.as_ref()?;
        Some(format!("{seed},{increment}"))
    });
    Described {
        name: &column.name,
        sql_type: column.sql_type.declaration(),
        nullable: column.is_nullable,
        details: compact(json!({
            "masked": column.mask,
            "alias_type": column.sql_type.alias(),
            "default": default.map(|default| text_or_true(default.definition.clone())),
            "identity": column.is_identity.then(|| text_or_true(identity)),
            "computed": column.is_computed.then(|| text_or_true(computed.and_then(|it| it.definition.clone()))),
            "persisted": computed.is_some_and(|computed| computed.is_persisted),
            "description": table.descriptions.get(&column.id),
        })),
    }
}

/// A login without VIEW DEFINITION sees that there is one, but not its text.
fn text_or_true(definition: Option<String>) -> Value {
    definition.map_or(true.into(), Value::from)
}

fn temporal(table: &Table) -> Option<Value> {
    let temporal = table.temporal.as_ref()?;
    let history = temporal
        .history_schema
        .as_ref()
        .zip(temporal.history_table.as_ref());
    Some(compact(json!({
        "type": temporal.kind,
        "history": history.map(|(schema, name)| ObjectName::in_schema(schema, name).to_string()),
    })))
}

fn constraints(table: &Table) -> Vec<Value> {
    let mut constraints = Vec::new();
    for check in &table.checks {
        constraints.push(compact(json!({
            "name": check.name,
            "check": check.definition,
            "disabled": check.is_disabled,
            "untrusted": check.is_not_trusted,
        })));
    }
    for index in table
        .indexes
        .iter()
        .filter(|index| index.is_unique_constraint)
    {
        let columns: Vec<_> = index.key_names().collect();
        constraints.push(json!({"name": index.name, "unique": columns}));
    }
    constraints
}

fn trigger(trigger: &Trigger) -> Value {
    compact(json!({
        "name": trigger.name,
        "on": trigger.events,
        "instead_of": trigger.is_instead_of,
        "disabled": trigger.is_disabled,
    }))
}
