//! Merged cells. Only the first cell of such a range holds its value.

use std::collections::HashMap;
use std::fmt;

use rust_xlsxwriter::utility::{column_name_to_number, column_number_to_name};

use super::cell::Cell;
use super::error::Result;
use super::line::Line;

/// XFD is the last column.
const MAX_COLUMN_LETTERS: usize = 3;

/// Its rows are counted from 1, and its columns from 0.
#[derive(Clone, Copy)]
pub struct Range {
    pub first_row: u32,
    pub last_row: u32,
    first_column: u16,
    last_column: u16,
}

/// Gives each later row of a range its value, in the range's first column.
pub struct Filler<'a> {
    /// Those that begin further down, in their order.
    later: &'a [Range],
    /// By column, the value and the last row that gets it.
    current: HashMap<usize, (Cell, u32)>,
}

impl Range {
    /// Reads a reference such as `B3:B4`.
    pub fn parse(reference: &str) -> Option<Self> {
        let (first, last) = reference.split_once(':').unwrap_or((reference, reference));
        let (first_column, first_row) = parse_cell(first)?;
        let (last_column, last_row) = parse_cell(last)?;
        Some(Self {
            first_row: first_row.min(last_row),
            last_row: first_row.max(last_row),
            first_column: first_column.min(last_column),
            last_column: first_column.max(last_column),
        })
    }
}

fn parse_cell(name: &str) -> Option<(u16, u32)> {
    let (letters, digits) = name.split_at(name.find(|c: char| !c.is_ascii_alphabetic())?);
    if !(1..=MAX_COLUMN_LETTERS).contains(&letters.len()) {
        return None;
    }
    Some((
        column_name_to_number(&letters.to_ascii_uppercase()),
        digits.parse().ok()?,
    ))
}

impl fmt::Display for Range {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [first, last] = [self.first_column, self.last_column].map(column_number_to_name);
        write!(out, "{first}{}:{last}{}", self.first_row, self.last_row)
    }
}

impl<'a> Filler<'a> {
    /// The ranges must be in the order of their first rows.
    pub fn new(ranges: &'a [Range]) -> Self {
        Self {
            later: ranges,
            current: HashMap::new(),
        }
    }

    pub fn fill(&mut self, line: &mut Line) -> Result<()> {
        self.current
            .retain(|_, (_, last_row)| *last_row >= line.number);
        for (&column, (value, _)) in &self.current {
            line.put(column, value.clone())?;
        }

        let begun = self
            .later
            .partition_point(|range| range.first_row <= line.number);
        let (begun, later) = self.later.split_at(begun);
        self.later = later;
        let last_rows: HashMap<usize, u32> = begun
            .iter()
            .filter(|range| range.first_row == line.number)
            .map(|range| (range.first_column.into(), range.last_row))
            .collect();
        for (column, value) in &line.cells {
            if let Some(&last_row) = last_rows.get(column) {
                self.current.insert(*column, (value.clone(), last_row));
            }
        }
        Ok(())
    }
}
