//! What each format gives: its rows as the file has them, before the header says which cells count.

use super::cell::Cell;
use super::error::{ImportError, MAX_COLUMNS, Result};
use super::options::Area;
use super::read_as::ReadAs;

pub type Lines<'a> = Box<dyn Iterator<Item = Result<Line>> + 'a>;

pub trait Format {
    /// Every line, from the first.
    fn lines(&mut self) -> Result<Lines<'_>>;

    /// Whether a line may leave out its last cells.
    fn allows_short_lines(&self) -> bool;

    fn shape(&self) -> Shape;

    /// Fills in what it knows of how the file is read.
    fn describe(&self, read_as: &mut ReadAs);

    /// What the user should know of how it fills in cells.
    fn notice(&self) -> Option<String> {
        None
    }
}

/// What a file's form says about its decimal mark.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    /// Programs part cells with commas where a point is the decimal mark.
    Commas,
    /// A `.csv` file with no separator at all, as our export of one column is.
    LoneColumn,
    /// JSON has no titles or notes, and always a decimal point.
    Records,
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
    /// The width that it had before a `range` cut it, and how many of those cells reach up to its last value.
    pub uncut: Option<(usize, usize)>,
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

    pub fn filled(&self) -> impl Iterator<Item = &(usize, Cell)> {
        self.cells.iter().filter(|(_, cell)| !cell.is_blank())
    }

    pub fn is_blank(&self) -> bool {
        self.filled().next().is_none()
    }
}

/// The lines of an area, with only its cells. Nothing is read past its last row.
pub fn within<'a>(mut lines: impl Iterator<Item = Result<Line>> + 'a, area: Area) -> Lines<'a> {
    if area == Area::default() {
        return Box::new(lines);
    }
    let (rows, columns) = (area.rows(), area.columns());
    let mut latest = 0;
    let up_to_last = std::iter::from_fn(move || {
        let line = (latest < *area.rows().end()).then(|| lines.next())??;
        latest = line.as_ref().map_or(latest, |line| line.number);
        Some(line)
    });
    let inside = up_to_last.filter(move |line| {
        line.as_ref()
            .map_or(true, |line| rows.contains(&line.number))
    });
    Box::new(inside.map(move |line| {
        let mut line = line?;
        let reach = line.filled().map(|(position, _)| position + 1).max();
        line.uncut = Some((line.width, reach.unwrap_or(0)));
        line.cells
            .retain(|(position, _)| columns.contains(position));
        line.width = line.width.min(columns.end() + 1);
        Ok(line)
    }))
}
