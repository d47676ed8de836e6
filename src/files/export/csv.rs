//! CSV as RFC 4180 gives it. NULL is an empty field, and empty text is `""`.

use super::encoder::Encoder;
use crate::driver::{Column, Value};
use crate::files::error::{FileError, Result};
use crate::files::formula::{is_formula, looks_escaped, with_inner_marks};

/// Without it, Excel reads the file in the machine's code page.
pub const BYTE_ORDER_MARK: &str = "\u{feff}";

pub struct Csv {
    /// Of the first result set. A file holds one table, so later ones may only continue it.
    names: Option<Vec<String>>,
    is_raw: bool,
    escaped_cells: u64,
}

impl Csv {
    pub fn new(is_raw: bool) -> Self {
        Self {
            names: None,
            is_raw,
            escaped_cells: 0,
        }
    }

    fn add_text(&mut self, text: &str, out: &mut Vec<u8>) {
        let is_escaped = !self.is_raw && (is_formula(text) || looks_escaped(text));
        let bytes = text.as_bytes();
        // With no early exit, many bytes are tested at once.
        let is_special = |byte: &u8| matches!(byte, b',' | b'"' | b'\r' | b'\n' | b';' | b'\t');
        let looks_null = bytes.is_empty() || text == "NULL";
        let needs_quotes = bytes
            .iter()
            .fold(looks_null, |found, byte| found | is_special(byte));
        let marked = if needs_quotes && !self.is_raw {
            with_inner_marks(text)
        } else {
            None
        };
        self.escaped_cells += u64::from(is_escaped || marked.is_some());
        let bytes = marked.as_ref().map_or(bytes, String::as_bytes);
        if needs_quotes {
            out.push(b'"');
        }
        if is_escaped {
            out.push(b'\'');
        }
        if needs_quotes {
            // `csv::Writer` cannot quote empty text without quoting NULL too, so a part of it is used.
            let start = out.len();
            out.resize(start + 2 * bytes.len(), 0);
            let (_, _, written) = csv_core::quote(bytes, &mut out[start..], b'"', b'\\', true);
            out.truncate(start + written);
            out.push(b'"');
        } else {
            out.extend_from_slice(bytes);
        }
    }
}

impl Encoder for Csv {
    fn start_set(&mut self, columns: &[Column], out: &mut Vec<u8>) -> Result<()> {
        let names: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
        match &self.names {
            Some(first) if *first == names => {}
            Some(_) => return Err(FileError::SeveralTables),
            None => {
                let heading: Vec<Value> = names.iter().cloned().map(Value::Text).collect();
                self.add_row(&heading, out);
                self.names = Some(names);
            }
        }
        Ok(())
    }

    fn add_row(&mut self, row: &[Value], out: &mut Vec<u8>) {
        for (position, value) in row.iter().enumerate() {
            if position > 0 {
                out.push(b',');
            }
            if let Value::Text(text) = value {
                self.add_text(text, out);
            } else {
                value.write_text(out);
            }
        }
        out.extend_from_slice(b"\r\n");
    }

    fn finish(&mut self, _: &mut Vec<u8>) -> u64 {
        self.escaped_cells
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::files::formula::{CELL_BREAKS, FORMULA_STARTS};
    use crate::files::import::{self, Cell};

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_part_of_a_text_is_a_formula_and_an_import_gives_it_back(
            text in "[x;=\\-'\u{2bc}\" ,\t\r\n]{1,12}",
        ) {
            let mut out = b"id,name\r\n".to_vec();
            Csv::new(false).add_row(&[Value::Integer(1), Value::Text(text.clone())], &mut out);
            for cell in str::from_utf8(&out).unwrap().split(CELL_BREAKS) {
                prop_assert!(!cell.trim_start_matches([' ', '"']).starts_with(FORMULA_STARTS));
            }
            let sheet = import::tests::read_export(&out);
            prop_assert_eq!(&sheet.rows[0][1], &Cell::Text(text));
        }
    }
}
