//! Merged cells. Only the first cell of such a range holds its value.

use std::collections::HashMap;

use super::cell::Cell;
use super::error::Result;
use super::line::Line;
use super::options::Area;

/// Gives each later row of a range its value, in the range's first column.
pub struct Filler<'a> {
    /// Those that begin further down, in their order.
    later: &'a [Area],
    /// By column, the value and the last row that gets it.
    current: HashMap<usize, (Cell, u32)>,
}

impl<'a> Filler<'a> {
    /// The ranges must be in the order of their first rows.
    pub fn new(ranges: &'a [Area]) -> Self {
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
            .partition_point(|range| range.first_row <= Some(line.number));
        let (begun, later) = self.later.split_at(begun);
        self.later = later;
        let last_rows: HashMap<usize, u32> = begun
            .iter()
            .filter(|range| range.first_row == Some(line.number))
            .map(|range| (*range.columns().start(), *range.rows().end()))
            .collect();
        for (column, value) in &line.cells {
            if let Some(&last_row) = last_rows.get(column) {
                self.current.insert(*column, (value.clone(), last_row));
            }
        }
        Ok(())
    }
}
