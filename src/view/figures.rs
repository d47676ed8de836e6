//! Parts of a tool's JSON reply, as lists of facts, tables and charts.

use maud::{Markup, html};
use serde_json::Value;

use super::chart::{self, Kind, Wish};
use super::numbers::grouped;
use super::table::Table;
use crate::driver::{self, Column, ResultSet};

/// The endings of keys, and the units that they stand for.
const UNITS: [(&str, &str); 4] = [
    ("_ms", " (ms)"),
    ("_mb", " (MB)"),
    ("_percent", " (%)"),
    ("_id", " id"),
];
/// These hold T-SQL.
const SQL_KEYS: [&str; 2] = ["text", "statement"];

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Such as `Avg CPU (ms)` for `avg_cpu_ms`.
pub fn label(key: &str) -> String {
    let unit = UNITS
        .iter()
        .find_map(|(end, unit)| Some((key.strip_suffix(end)?, *unit)));
    let (name, unit) = unit.unwrap_or((key, ""));
    let name = name
        .replace('_', " ")
        .replace("cpu", "CPU")
        .replace(" io", " I/O");
    let mut letters = name.chars();
    let first = letters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(letters).chain(unit.chars()).collect()
}

/// Any value. An object is a list of facts, and a list of objects is a table.
pub fn shown(key: &str, value: &Value) -> Markup {
    html! {
        @match value {
            Value::Null => {},
            Value::Bool(is_so) => (if *is_so { "yes" } else { "no" }),
            Value::Number(number) if key.ends_with("id") => (number),
            Value::Number(number) => (grouped(number.as_str())),
            Value::String(text) if SQL_KEYS.contains(&key) => code { (text) },
            Value::String(text) => (text),
            Value::Array(rows) if rows.iter().all(Value::is_object) => (table(&Vec::from_iter(rows), &[])),
            Value::Array(items) => { @for item in items { p { (shown(key, item)) } } },
            Value::Object(_) if value["cut"] == true => { (shown(key, &value["start"])) "…" },
            Value::Object(fields) => dl.facts {
                @for (key, field) in fields { dt { (label(key)) } dd { (shown(key, field)) } }
            },
        }
    }
}

/// With no `keys`, it has every one that a row has.
pub fn table<'a>(rows: &[&'a Value], keys: &[&'a str]) -> Markup {
    let mut keys = keys.to_vec();
    if keys.is_empty() {
        for (key, _) in rows.iter().filter_map(|row| row.as_object()).flatten() {
            if !keys.contains(&key.as_str()) {
                keys.push(key);
            }
        }
    }
    keys.retain(|key| rows.iter().any(|row| !row[key].is_null()));
    let is_numeric = |key: &str| rows.iter().any(|row| row[key].is_number());
    let columns: Vec<(&str, bool)> = keys.iter().map(|&key| (key, is_numeric(key))).collect();
    html! {
        div.scroll tabindex="0" { table.plain {
            thead { tr { @for &(key, is_numeric) in &columns { th.numeric[is_numeric] { (label(key)) } } } }
            tbody {
                @for row in rows {
                    tr { @for &(key, is_numeric) in &columns {
                        td.numeric[is_numeric].prose[SQL_KEYS.contains(&key)] { (shown(key, &row[key])) }
                    } }
                }
            }
        } }
    }
}

/// The numbers of an object, each large and under its label.
pub fn tiles<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Markup {
    let fields = objects.into_iter().filter_map(Value::as_object).flatten();
    let tile =
        |(key, value): (&String, &Value)| Some((label(key), grouped(value.as_number()?.as_str())));
    chart::tiles(fields.filter_map(tile))
}

/// `keys` are those of x, of y and, if there is a third, of the series. Where no chart can be drawn, there is none.
pub fn chart<'a>(kind: Kind, rows: impl IntoIterator<Item = &'a Value>, keys: &[&str]) -> Markup {
    let cell = |value: &Value| match value {
        Value::String(text) => driver::Value::Text(text.clone()),
        _ => {
            let whole = value.as_i64().map(driver::Value::Integer);
            let number = whole.or(value.as_f64().map(driver::Value::Float));
            number.unwrap_or(driver::Value::Null)
        }
    };
    let cells = |row: &Value| keys.iter().map(|key| cell(&row[key])).collect();
    let set = ResultSet {
        columns: keys.iter().map(|key| Column::named(&label(key))).collect(),
        rows: rows.into_iter().map(cells).collect(),
        truncated: false,
    };
    let wish = Wish {
        kind: Some(kind),
        x: Some(label(keys[0])),
        y: vec![label(keys[1])],
        series: keys.get(2).map(|key| label(key)),
    };
    let table = Table::of(&set, &[]);
    let picture = chart::choose(&table, &wish);
    picture.map_or(html! {}, |picture| chart::draw(&table, &picture))
}
