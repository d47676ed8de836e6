//! Rows as a grid. `page/grid.js` draws only those that are in sight, so they go into the page as JSON.

use std::borrow::Cow;

use maud::{Markup, PreEscaped, html};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::table::{Column, Holds, Table};
use crate::driver::Value;
use crate::files::formula;
use crate::json;

/// In characters.
const WIDTHS: (usize, usize) = (6, 44);

#[derive(Serialize)]
struct Data<'a> {
    columns: Vec<Heading<'a>>,
    rows: Vec<Vec<Cell<'a>>>,
}

#[derive(Serialize)]
struct Heading<'a> {
    name: Cell<'a>,
    holds: Holds,
    masked: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Cell<'a> {
    Null,
    Plain(Cow<'a, str>),
    Special {
        text: Cow<'a, str>,
        /// What a copy or a download has, so that no spreadsheet takes it for a formula, or for exact.
        #[serde(skip_serializing_if = "Option::is_none")]
        saved: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        mark: Option<&'static str>,
    },
}

impl<'a> Cell<'a> {
    fn of(value: &'a Value) -> Self {
        let Some(text) = value.to_text() else {
            return Self::Null;
        };
        let (is_text, mark) = match value {
            Value::Cut(_) => (true, Some("cut")),
            Value::Inexact(inner) => (inner.as_str().is_some(), Some("inexact")),
            _ => (value.as_str().is_some(), None),
        };
        Self::new(text, is_text, mark)
    }

    fn new(text: Cow<'a, str>, is_text: bool, mark: Option<&'static str>) -> Self {
        let mut saved = is_text.then(|| formula::escaped(&text)).flatten();
        if let Some(mark) = mark {
            saved = Some(format!("{} ({mark})", saved.as_deref().unwrap_or(&text)));
        }
        match (&saved, mark) {
            (None, None) => Self::Plain(text),
            _ => Self::Special { text, saved, mark },
        }
    }
}

pub fn grid(table: &Table) -> Markup {
    let headings = table.columns.iter().map(|column| Heading {
        name: Cell::new(column.name.into(), true, None),
        holds: column.holds,
        masked: column.is_masked,
    });
    let rows = table.rows.iter();
    let data = Data {
        columns: headings.collect(),
        rows: rows.map(|row| row.iter().map(Cell::of).collect()).collect(),
    };
    // With no `<`, nothing in it can end its element.
    let data = json::encode(&data).replace('<', "\\u003c");
    let widths: Vec<usize> = (0..table.columns.len())
        .map(|column| width_of(table, column))
        .collect();
    html! {
        row-grid {
            script type="application/json" { (PreEscaped(data)) }
            div.tools {
                input type="search" placeholder="Filter" aria-label="Filter the rows";
                output {}
                button type="button" name="copy" { "Copy" }
                button type="button" name="download" { "Download CSV" }
            }
            div.rows {
                table role="grid" tabindex="0" style={ "width:" (widths.iter().sum::<usize>()) "ch" } {
                    thead { tr aria-rowindex="1" {
                        @for (at, column) in table.columns.iter().enumerate() { (heading(column, widths[at], at == 0)) }
                    } }
                    tbody {}
                }
            }
            p.chosen role="status" {}
        }
    }
}

/// The headings are one stop for Tab, and the arrow keys move among them.
fn heading(column: &Column, width: usize, is_first: bool) -> Markup {
    let tip = format!("{}\n{}", column.name, column.type_name);
    html! {
        th.numeric[column.holds == Holds::Numbers] style={ "width:" (width) "ch" } {
            button type="button" tabindex=[(!is_first).then_some(-1)] data-tip=(tip) {
                (column.name)
                @if column.is_masked { " " span.badge { "masked" } }
            }
        }
    }
}

/// With room for the cell's padding, and for the heading's marks.
fn width_of(table: &Table, position: usize) -> usize {
    let (least, most) = WIDTHS;
    let column = &table.columns[position];
    let of_heading = column.name.width() + if column.is_masked { 10 } else { 2 };
    let of_value = |value: &Value| match value.to_text() {
        Some(text) => text[..text.floor_char_boundary(4 * most)].width(),
        None => 0,
    };
    let widest = table.values(position).map(of_value).max().unwrap_or(0);
    widest.max(of_heading).clamp(least, most) + 3
}
