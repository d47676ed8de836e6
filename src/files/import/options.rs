//! What a caller says of a file, where the file does not show it.

use std::fmt;
use std::ops::RangeInclusive;

use encoding_rs::Encoding;
use rust_xlsxwriter::utility::{column_name_to_number, column_number_to_name};

use super::error::MAX_COLUMNS;

/// It parts nothing, so that a lone column may hold any of the others.
pub const NO_SEPARATOR: u8 = 0;
/// XFD is the last column.
const MAX_COLUMN_LETTERS: usize = 3;

#[derive(Clone, Default)]
pub struct Options {
    pub sheet: Option<String>,
    /// Whether the first of several sheets will do, as for a look at the file.
    pub takes_first_sheet: bool,
    pub area: Area,
    /// With none, a file is UTF-8, or what its byte order mark says.
    pub encoding: Option<&'static Encoding>,
    pub separator: Option<u8>,
    pub decimal_mark: Option<char>,
    pub date_order: Option<DateOrder>,
    pub null_text: Option<String>,
    pub has_header: Option<bool>,
    /// Whether it is our own export. Then every line is a row, and an apostrophe before a formula comes off.
    pub is_export: Option<bool>,
    pub rounds: bool,
    /// Positions that are columns even if they have no heading.
    pub positions: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// A part of a sheet, of which any side may be open. Rows are counted from 1, and columns from 0.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Area {
    pub first_row: Option<u32>,
    pub last_row: Option<u32>,
    pub first_column: Option<u16>,
    pub last_column: Option<u16>,
}

impl Area {
    /// Reads `A5:F15`, `A5`, `A5:F`, `A:F` or `5:15`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.replace(['$', ' '], "");
        let (first, last) = text.split_once(':').unwrap_or((&text, ""));
        let ((first_column, first_row), (last_column, last_row)) = (corner(first)?, corner(last)?);
        let area = Self {
            first_row,
            last_row,
            first_column,
            last_column,
        };
        (!area.rows().is_empty() && !area.columns().is_empty() && area != Self::default())
            .then_some(area)
    }

    pub fn rows(&self) -> RangeInclusive<u32> {
        self.first_row.unwrap_or(1)..=self.last_row.unwrap_or(u32::MAX)
    }

    pub fn columns(&self) -> RangeInclusive<usize> {
        self.first_column.map_or(0, usize::from)..=self.last_column.map_or(MAX_COLUMNS, usize::from)
    }
}

/// The column and the row of `B3`, either of which may be left out.
fn corner(name: &str) -> Option<(Option<u16>, Option<u32>)> {
    let end = name.find(|c: char| !c.is_ascii_alphabetic());
    let (letters, digits) = name.split_at(end.unwrap_or(name.len()));
    let column = match letters.len() {
        0 => None,
        1..=MAX_COLUMN_LETTERS => Some(column_name_to_number(&letters.to_ascii_uppercase())),
        _ => return None,
    };
    let row = match digits {
        "" => None,
        _ => Some(digits.parse().ok().filter(|&row| row > 0)?),
    };
    Some((column, row))
}

impl fmt::Display for Area {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let corner = |column: Option<u16>, row: Option<u32>| {
            column.map(column_number_to_name).unwrap_or_default()
                + &row.map(|it| it.to_string()).unwrap_or_default()
        };
        write!(
            out,
            "{}:{}",
            corner(self.first_column, self.first_row),
            corner(self.last_column, self.last_row)
        )
    }
}
