//! A query's results as text tables.

use unicode_width::UnicodeWidthStr;

use super::encoder::Encoder;
use crate::driver::{Column, ResultSet, Value};
use crate::files::error::Result;

/// Longer values are printed whole, but do not widen their column.
const MAX_COLUMN_WIDTH: usize = 60;
/// The first rows decide the widths, so that the rest need not be kept.
const MEASURED_BYTES: usize = 2 << 20;

#[derive(Default)]
pub(super) struct Table {
    /// The heading and the first rows, until the widths are known.
    held: Vec<Vec<String>>,
    held_bytes: usize,
    widths: Vec<usize>,
    /// In the current result set, if there is one.
    rows: Option<u64>,
}

pub fn render(sets: &[ResultSet]) -> Result<String> {
    let mut table = Table::default();
    let mut out = Vec::new();
    for set in sets {
        table.start_set(&set.columns, &mut out)?;
        for row in &set.rows {
            table.add_row(row, &mut out);
        }
    }
    table.finish(&mut out);
    Ok(String::from_utf8_lossy(&out).trim_end().to_owned())
}

impl Table {
    fn write_held(&mut self, out: &mut Vec<u8>) {
        let mut held = std::mem::take(&mut self.held);
        let Some(heading) = held.first() else { return };
        self.widths = vec![1; heading.len()];
        for row in &held {
            for (text, width) in row.iter().zip(&mut self.widths) {
                if text.width() <= MAX_COLUMN_WIDTH {
                    *width = text.width().max(*width);
                }
            }
        }
        held.insert(
            1,
            self.widths.iter().map(|&width| "-".repeat(width)).collect(),
        );
        for row in held {
            out.extend(line(&row, &self.widths).bytes());
        }
    }
}

impl Encoder for Table {
    fn start_set(&mut self, columns: &[Column], out: &mut Vec<u8>) -> Result<()> {
        if self.rows.is_some() {
            self.finish(out);
            out.push(b'\n');
        }
        self.held = vec![
            columns
                .iter()
                .map(|column| printable(&column.name))
                .collect(),
        ];
        self.held_bytes = 0;
        self.rows = Some(0);
        Ok(())
    }

    fn add_row(&mut self, row: &[Value], out: &mut Vec<u8>) {
        *self.rows.get_or_insert(0) += 1;
        let cells: Vec<String> = row.iter().map(cell).collect();
        if self.held.is_empty() {
            return out.extend(line(&cells, &self.widths).bytes());
        }
        self.held.push(cells);
        self.held_bytes += row.iter().map(Value::memory_bytes).sum::<usize>();
        if self.held_bytes > MEASURED_BYTES {
            self.write_held(out);
        }
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> u64 {
        if let Some(rows) = self.rows.take() {
            self.write_held(out);
            let noun = if rows == 1 { "row" } else { "rows" };
            out.extend(format!("({rows} {noun})\n").bytes());
        }
        0
    }
}

fn line(cells: &[String], widths: &[usize]) -> String {
    let mut line = String::new();
    for (text, width) in cells.iter().zip(widths) {
        line += text;
        line += &" ".repeat(width.saturating_sub(text.width()) + 2);
    }
    format!("{}\n", line.trim_end())
}

fn cell(value: &Value) -> String {
    match value {
        // These have marks or forms that only JSON shows.
        Value::Bit(_)
        | Value::Real(_)
        | Value::Float(_)
        | Value::Clr(_)
        | Value::Inexact(_)
        | Value::Cut(_) => printable(&crate::json::encode(value)),
        _ => value
            .to_text()
            .map_or_else(|| "NULL".to_owned(), |text| printable(&text)),
    }
}

/// Control characters are escaped: a value must not be able to drive the terminal.
pub fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() {
            printable.extend(c.escape_default());
        } else {
            printable.push(c);
        }
    }
    printable
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_result_is_an_aligned_table() {
        let text = |text: &str| Value::Text(text.to_owned());
        let first = ResultSet {
            columns: vec![Column::named("id"), Column::named("name")],
            rows: vec![
                vec![text("中文"), Value::Null],
                vec![Value::Integer(2), text("a\u{1b}\n")],
            ],
            truncated: false,
        };
        let second = ResultSet {
            columns: vec![Column::named("")],
            rows: vec![vec![Value::Bit(true)]],
            truncated: false,
        };
        assert_eq!(
            render(&[first, second]).unwrap(),
            "id    name\n----  ---------\n中文  NULL\n2     a\\u{1b}\\n\n(2 rows)\n\n\n----\ntrue\n(1 row)"
        );
    }
}
