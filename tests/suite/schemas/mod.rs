//! Scripts and migrations from catalog rows, for the features that no engine here shows.

mod comparing;
mod holding_back;
mod migrating;

use mssql_mcp::guard::{Reach, Script};
use mssql_mcp::schema::{Comparison, Options, Schema};
use serde_json::{Value, json};

fn catalog() -> Value {
    serde_json::from_str(include_str!("../../../test-data/schema/catalog.json")).unwrap()
}

fn schema_of(rows: &Value) -> Schema {
    let rows = serde_json::from_value(with_names(rows)).unwrap();
    Schema::of(&rows, &|_| false)
}

/// The catalog's indexes and foreign keys give only ids, so that a test can rename a table or a column in one
/// place. This adds the names, as the queries' joins do.
fn with_names(rows: &Value) -> Value {
    let list = |name: &str| rows[name].as_array().into_iter().flatten();
    let column_name = |table: &Value, id: &Value| {
        let column = list("columns").find(|it| it["object_id"] == *table && it["id"] == *id);
        column.unwrap()["name"].clone()
    };
    let mut named = rows.clone();
    for (at, index) in list("indexes").enumerate() {
        let (mut keys, mut included) = (Vec::new(), Vec::new());
        let is_its =
            |it: &&Value| it["object_id"] == index["object_id"] && it["index_id"] == index["id"];
        for column in list("index_columns").filter(is_its) {
            let name = column_name(&index["object_id"], &column["column_id"]);
            if column["is_included_column"] == true {
                included.push(name);
            } else {
                keys.push(
                    json!({"name": name, "is_descending": column["is_descending_key"] == true}),
                );
            }
        }
        named["indexes"][at]["keys"] = keys.into();
        named["indexes"][at]["included"] = included.into();
    }
    for (at, key) in list("foreign_keys").enumerate() {
        for end in ["from", "to"] {
            let id = &key[format!("{end}_id")];
            let table = list("objects").find(|it| it["id"] == *id).unwrap();
            let row = &mut named["foreign_keys"][at];
            row[format!("{end}_schema")] = table["schema"].clone();
            row[format!("{end}_table")] = table["name"].clone();
            row[format!("{end}_column")] = column_name(id, &key[format!("{end}_column_id")]);
        }
    }
    named
}

/// The catalog with each `(list, name or object id, field, value)` set.
fn changed(edits: &[(&str, Value, &str, Value)]) -> Value {
    let mut rows = catalog();
    for (list, which, field, value) in edits {
        let mut candidates = rows[list].as_array_mut().unwrap().iter_mut();
        let row = candidates.find(|row| row["name"] == *which || row["object_id"] == *which);
        row.unwrap()[field] = value.clone();
    }
    rows
}

/// The catalog with each row added to its list.
fn with_rows(mut rows: Value, added: &[(&str, Value)]) -> Value {
    for (list, row) in added {
        if rows[list].is_null() {
            rows[list] = json!([]);
        }
        rows[list].as_array_mut().unwrap().push(row.clone());
    }
    rows
}

fn compared(source: &Value, target: &Value, includes_drops: bool) -> Value {
    let options = Options {
        is_wanted: &|_| true,
        includes_drops,
        allowlist: None,
    };
    let comparison = Comparison::of(&schema_of(source), &schema_of(target), &options);
    if !comparison.script.is_empty() {
        Script::check(&comparison.script, Reach::Schema, None).unwrap();
    }
    json!(comparison)
}

fn script(comparison: &Value) -> &str {
    comparison["script"].as_str().unwrap_or_default()
}

fn assert_in_order(script: &str, steps: &[&str]) {
    let places: Vec<_> = steps.iter().map(|step| script.find(step)).collect();
    assert!(places[0].is_some() && places.is_sorted(), "{script}");
}
