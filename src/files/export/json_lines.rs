//! One JSON object a row, with values as replies give them.

use std::collections::HashSet;

use super::encoder::Encoder;
use crate::driver::{Column, Value};
use crate::files::error::Result;
use crate::json;

#[derive(Default)]
pub struct JsonLines {
    /// For each column, what stands before its value.
    openings: Vec<String>,
}

impl Encoder for JsonLines {
    fn start_set(&mut self, columns: &[Column], _: &mut Vec<u8>) -> Result<()> {
        self.openings.clear();
        for key in unique_keys(columns) {
            let separator = if self.openings.is_empty() { '{' } else { ',' };
            self.openings
                .push(format!("{separator}{}:", json::encode(&key)));
        }
        Ok(())
    }

    fn add_row(&mut self, row: &[Value], out: &mut Vec<u8>) {
        for (opening, value) in self.openings.iter().zip(row) {
            out.extend_from_slice(opening.as_bytes());
            value.write_json(out);
        }
        out.extend_from_slice(b"}\n");
    }
}

/// An unnamed column is `column3` and a repeated one `id_3`, by its position.
fn unique_keys(columns: &[Column]) -> Vec<String> {
    let mut taken: HashSet<String> = columns.iter().map(|column| column.name.clone()).collect();
    let mut seen = HashSet::new();
    let mut keys = Vec::new();
    for (Column { name, .. }, position) in columns.iter().zip(1..) {
        if !name.is_empty() && seen.insert(name) {
            keys.push(name.clone());
            continue;
        }
        let mut key = if name.is_empty() {
            format!("column{position}")
        } else {
            format!("{name}_{position}")
        };
        while !taken.insert(key.clone()) {
            key.push('_');
        }
        keys.push(key);
    }
    keys
}
