//! What each format gives: its rows as the file has them, before the header says which cells count.

use super::cell::Cell;
use super::error::{ImportError, MAX_COLUMNS, Result};

pub type Lines<'a> = Box<dyn Iterator<Item = Result<Line>> + 'a>;

pub trait Format {
    /// Every line, from the first.
    fn lines(&mut self) -> Result<Lines<'_>>;

    /// Whether a line may leave out its last cells.
    fn allows_short_lines(&self) -> bool;

    fn shape(&self) -> Shape;

    /// What the user should know of how it fills in cells.
    fn notice(&self) -> Option<String>;
}

/// What a file's form says about its decimal mark.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    /// Programs part cells with commas where a point is the decimal mark.
    Commas,
    /// A `.csv` file with no separator at all, as our export of one column is.
    LoneColumn,
    Other,
}

#[derive(Default)]
pub struct Line {
    /// It is counted from 1.
    pub number: u32,
    /// Those that are not empty, each with its position. A value far to the right thus costs no more than another.
    pub cells: Vec<(usize, Cell)>,
    /// How many cells it has, with the empty ones.
    pub width: usize,
    /// Whether it has quotes around each value, in a file whose header has them too.
    pub quotes_each_value: bool,
    pub is_hidden: bool,
}

impl Line {
    pub fn numbered(number: u32) -> Self {
        Self {
            number,
            ..Self::default()
        }
    }

    pub fn put(&mut self, position: usize, cell: Cell) -> Result<()> {
        if position.max(self.cells.len()) >= MAX_COLUMNS {
            return Err(ImportError::TooWide { row: self.number });
        }
        self.width = self.width.max(position + 1);
        if cell != Cell::Empty {
            self.cells.push((position, cell));
        }
        Ok(())
    }

    pub fn is_blank(&self) -> bool {
        self.cells.iter().all(|(_, cell)| cell.is_blank())
    }
}
