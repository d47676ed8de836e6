//! What a schema change would drop or alter, and what depends on that.

use serde_json::{Value, json};

use super::renames::Renamed;
use crate::call::table_parts;
use crate::catalog::module::Module;
use crate::catalog::table::Table;
use crate::catalog::usage::Usage;
use crate::catalog::{Gaps, Kind, Object, Source, all_objects, find_column};
use crate::error::Result;
use crate::guard::Ddl;
use crate::json::compact;
use crate::text::{same_name, size};
use crate::tsql::{ObjectName, Subject, Verb};

pub async fn in_target(
    source: &impl Source,
    ddl: &Ddl,
    target: &ObjectName,
    found: Option<&Object>,
    gaps: &mut Gaps,
) -> Result<Value> {
    if ddl.subject == Subject::Schema {
        let mut objects = all_objects(source).await?;
        objects.retain(|object| same_name(&object.schema, &target.name));
        let names: Vec<String> = objects.into_iter().map(|object| object.name).collect();
        return Ok(compact(
            json!({"name": target.to_string(), "contains": names}),
        ));
    }
    let Some(object) = found else {
        return Ok(json!({"name": target.to_string(), "exists": false}));
    };
    let usage = Usage::load(source, object, gaps);
    if object.kind == Kind::Table || ddl.subject == Subject::Index {
        let (usage, table) = together!(source, usage, Table::load(source, object.clone()))?;
        let uncounted = table.gaps.0.iter().filter(|gap| gap.section == "row_count");
        gaps.0.extend(uncounted.cloned());
        gaps.0.extend(table.gaps_in_dependents());
        return Ok(in_table(ddl, &table, &usage));
    }
    let mut of_module = Gaps::default();
    let (usage, module) = together!(source, usage, Module::load(source, object, &mut of_module))?;
    gaps.extend(of_module.0);
    Ok(compact(json!({
        "name": object.full_name().to_string(),
        "exists": true,
        "loses": (ddl.verb != Verb::Create).then_some("its current definition"),
        // A change to its text is shown as a diff.
        "definition": module.definition.filter(|_| !ddl.defines_module()),
        "used_by": usage.used_by(),
    })))
}

/// Adds to `reply` what uses a name that is about to change. `sp_rename` mends none of that.
pub async fn add_users(
    source: &impl Source,
    renamed: &Renamed,
    reply: &mut Value,
    gaps: &mut Gaps,
) -> Result<()> {
    let object = &renamed.object;
    let usage = Usage::load(source, object, gaps);
    let users = match &renamed.part {
        None => usage.await?.used_by(),
        Some(part) => {
            let (usage, table) = together!(source, usage, Table::load(source, object.clone()))?;
            match find_column(object, &table.columns, part) {
                Ok(column) => usage.of_column(&table, column),
                // It is an index, or an earlier statement makes it.
                Err(_) => return Ok(()),
            }
        }
    };
    reply["used_by"] = json!(users);
    Ok(())
}

fn in_table(ddl: &Ddl, table: &Table, usage: &Usage) -> Value {
    let loses_all =
        ddl.subject == Subject::Table && matches!(ddl.verb, Verb::Drop | Verb::Truncate);
    let loses = match ddl.verb {
        Verb::Drop if loses_all => {
            Some("the table with all its rows, indexes, constraints and triggers")
        }
        Verb::Truncate => Some("all its rows (or all in the named partitions); no trigger fires"),
        _ if !ddl.dropped_columns.is_empty() => Some("every value in the dropped columns"),
        _ if ddl.altered_column.is_some() => {
            Some("any precision or characters that the new type cannot hold")
        }
        _ => None,
    };
    let dropped_columns: Vec<Value> = ddl
        .dropped_columns
        .iter()
        .map(|name| column(table, usage, name))
        .collect();
    let dropped: Vec<Value> = ddl
        .dropped_parts
        .iter()
        .map(|name| part(table, name))
        .collect();
    let referenced_by: Vec<Value> = table
        .incoming_keys()
        .map(table_parts::incoming_key)
        .collect();
    compact(json!({
        "name": table.object.full_name().to_string(),
        "exists": true,
        "loses": loses,
        "row_count": table.rows,
        "size": table.kilobytes.map(size),
        "dropped_columns": dropped_columns,
        "altered_column": ddl.altered_column.as_ref().map(|name| column(table, usage, name)),
        "dropped": dropped,
        "referenced_by": loses_all.then_some(referenced_by),
        "used_by": loses_all.then(|| usage.used_by()),
    }))
}

fn column(table: &Table, usage: &Usage, typed: &str) -> Value {
    match find_column(&table.object, &table.columns, typed) {
        Ok(column) => json!({
            "name": column.name,
            "type": column.sql_type.declaration(),
            "used_by": usage.of_column(table, column),
        }),
        Err(_) => json!({"name": typed, "exists": false}),
    }
}

/// An index or a constraint.
fn part(table: &Table, name: &str) -> Value {
    if let Some(index) = table
        .indexes
        .iter()
        .find(|index| same_name(&index.name, name))
    {
        return table_parts::index(index);
    }
    if let Some(key) = table.outgoing_keys().find(|key| same_name(&key.name, name)) {
        return table_parts::outgoing_key(key);
    }
    match table
        .checks
        .iter()
        .find(|check| same_name(&check.name, name))
    {
        Some(check) => json!({"name": check.name, "check": check.definition}),
        None => json!({"name": name}),
    }
}
