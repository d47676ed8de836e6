//! The first pass over a file. It keeps no row, and learns what the second needs to know beforehand.

use super::convention::{Convention, Evidence, Family, FileEvidence};
use crate::catalog::Column;
use crate::files::import::{Cell, Doubtful, ImportError, Sheet};

pub struct Survey {
    pub rows: usize,
    /// Of all their cells together.
    pub text_bytes: usize,
    /// One for each column.
    pub conventions: Vec<Convention>,
    /// A later pass gets the same rows only with this.
    pub doubtful: Doubtful,
    pub notices: Vec<String>,
}

impl Survey {
    /// `columns` has one for each of the sheet's names.
    pub fn of(sheet: &mut Sheet, columns: &[&Column]) -> Result<Self, ImportError> {
        let is_all_text = columns.iter().all(|column| column.sql_type.is_text());
        let doubtful = if is_all_text {
            Doubtful::Keep
        } else {
            Doubtful::Skip
        };
        let families: Vec<Family> = columns.iter().map(|column| Family::of(column)).collect();
        let mut evidence = vec![Evidence::default(); columns.len()];
        let (mut rows, mut text_bytes, mut is_all_quoted) = (0, 0, true);

        let shape = sheet.shape();
        let mut pass = sheet.rows(doubtful)?;
        while let Some(row) = pass.next_row()? {
            rows += 1;
            is_all_quoted &= row.is_all_quoted;
            for (position, cell) in row.cells.iter().enumerate() {
                text_bytes += cell.text_bytes();
                if let Cell::Text(text) = cell {
                    evidence[position].note(text.trim(), families[position]);
                }
            }
        }

        let file = FileEvidence {
            shape,
            has_decimal_comma: evidence.iter().any(Evidence::has_decimal_comma),
            is_all_quoted,
        };
        let conventions = evidence
            .iter()
            .zip(columns)
            .map(|(own, column)| own.convention(column, file));
        Ok(Self {
            rows,
            text_bytes,
            conventions: conventions.collect(),
            doubtful,
            notices: pass.into_notices(),
        })
    }
}
