//! Finds the header among a file's first rows.
//!
//! It is the first row that names the most columns of the table. Where there is no table, or no row names a column, it is
//! the first row that is not a title.

use std::collections::{BTreeMap, HashSet};

use super::error::{ImportError, MAX_TITLE_ROWS, Result};
use super::line::Line;
use super::options::Options;
use crate::text::{abbreviate, one_line};

/// Those below the header show which columns have values, and whether a separator fits.
const SAMPLED_ROWS: usize = MAX_TITLE_ROWS + 20;
/// No column has a longer name.
const TEXT_BYTES: usize = 512;

/// Says whether a heading names a column of the table.
pub type IsColumn<'a> = &'a dyn Fn(&str) -> bool;

pub struct Header {
    /// It is counted from 1. With no header, this is the row before the first.
    pub row: u32,
    /// From left to right.
    pub headings: Vec<Heading>,
    /// How many cells it has, with the empty ones.
    pub width: usize,
    /// With those outside a `range`.
    pub uncut_width: usize,
    /// How many of its names are columns.
    pub known_names: usize,
    pub follows_titles: bool,
    /// Whether a title stands right above it.
    pub touches_title: bool,
    /// How many of the first rows have its width, from itself up to the first that does not.
    pub fitting_rows: usize,
    /// Whether a row has its width again after one that does not.
    pub is_irregular: bool,
    /// The position and the text of a cell that makes it look like data.
    doubt: Option<(usize, String)>,
    /// A later row that could as well be the header.
    rival: Option<u32>,
}

#[derive(Clone, PartialEq)]
pub struct Heading {
    /// It is counted from 0.
    pub position: usize,
    /// No other has the same. A third column with no name is `column3`, and one that repeats a name is `name_3`.
    pub name: String,
    pub is_in_file: bool,
}

/// What is kept of one of the first rows that are not blank.
struct Sampled {
    number: u32,
    width: usize,
    uncut_width: usize,
    /// Each one's position and text, and whether that is prose.
    cells: Vec<(usize, String, bool)>,
}

impl Header {
    /// It is `None` if there is no row.
    pub fn find(
        lines: impl Iterator<Item = Result<Line>>,
        options: &Options,
        is_column: IsColumn,
    ) -> Result<Option<Self>> {
        let (rows, fault) = sample(lines);
        let known_in = |row: &Sampled| {
            row.cells
                .iter()
                .filter(|(_, text, _)| is_column(text))
                .count()
        };
        let starts_at_once = options.area.first_row.is_some() || options.is_export == Some(true);
        let candidates = if starts_at_once {
            1
        } else {
            MAX_TITLE_ROWS + 1
        };
        let (mut best, mut known_names) = (None, 0);
        for (position, row) in rows.iter().enumerate().take(candidates) {
            let known = if options.has_header == Some(false) {
                0
            } else {
                known_in(row)
            };
            if known > known_names {
                (best, known_names) = (Some(position), known);
            }
        }
        // A fault below the header is met again, and reported, when the rows are read.
        match fault {
            Some(fault) if rows.is_empty() => return Err(fault),
            Some(fault @ (ImportError::Io(_) | ImportError::Memory(_))) => return Err(fault),
            _ if rows.is_empty() => return Ok(None),
            _ => {}
        }
        if options.has_header == Some(false) {
            return Ok(Some(Self::absent(&rows, options)));
        }
        let widest = rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        let first_of_table = (0..rows.len())
            .take(candidates)
            .find(|&at| !is_title(&rows[at..], widest));
        let position = best.or(first_of_table).unwrap_or(0);
        let mut header = Self::at(&rows, position, options);
        if known_names == 0 && !starts_at_once {
            header.rival = rival_of(&rows[position..], widest);
        }
        header.known_names = known_names;
        if known_names > 0 || options.has_header == Some(true) || options.is_export == Some(true) {
            header.doubt = None;
        }
        Ok(Some(header))
    }

    pub fn looks_like_data(&self) -> bool {
        self.doubt.is_some()
    }

    pub fn require_sure(&self) -> Result<()> {
        if let Some(rival) = self.rival {
            return Err(ImportError::TwoHeaders {
                row: self.row,
                rival,
            });
        }
        match self.doubt.clone() {
            None => Ok(()),
            Some((position, text)) => Err(ImportError::UnsureHeader {
                row: self.row,
                column: position + 1,
                text: Some(text),
            }),
        }
    }

    /// For a format that names the values of each row.
    pub fn of_names(names: Vec<String>) -> Self {
        Self {
            row: 0,
            width: names.len(),
            uncut_width: names.len(),
            headings: headings_of(names.into_iter().map(Some).enumerate().collect()),
            known_names: 0,
            follows_titles: false,
            touches_title: false,
            fitting_rows: 0,
            is_irregular: false,
            doubt: None,
            rival: None,
        }
    }

    fn at(rows: &[Sampled], position: usize, options: &Options) -> Self {
        let (own, below) = (&rows[position], &rows[position + 1..]);
        let mut names = positions_with_values(below);
        // A heading such as 2024 is named by its text.
        let is_heading = |position: usize| {
            own.cells
                .iter()
                .any(|(_, text, _)| *text == (position + 1).to_string())
        };
        let numbered = options
            .positions
            .iter()
            .copied()
            .filter(|&at| !is_heading(at));
        names.extend(numbered.map(|position| (position, None)));
        names.extend(
            own.cells
                .iter()
                .map(|(position, text, _)| (*position, Some(text.clone()))),
        );
        let fitting_rows = rows[position..]
            .iter()
            .take_while(|row| row.width == own.width)
            .count();
        let has_no_words = own.cells.iter().find(|(_, _, is_prose)| !is_prose);
        Self {
            row: own.number,
            headings: headings_of(names),
            width: own.width,
            uncut_width: own.uncut_width,
            known_names: 0,
            follows_titles: position > 0,
            touches_title: position > 0 && rows[position - 1].number + 1 == own.number,
            fitting_rows,
            is_irregular: rows[position + fitting_rows..]
                .iter()
                .any(|row| row.width == own.width),
            doubt: has_no_words.map(|(position, text, _)| (*position, text.clone())),
            rival: None,
        }
    }

    fn absent(rows: &[Sampled], options: &Options) -> Self {
        let filled = rows
            .iter()
            .flat_map(|row| &row.cells)
            .map(|(position, ..)| *position);
        let first = options
            .area
            .first_column
            .map_or(filled.clone().min().unwrap_or(0), usize::from);
        let end = filled
            .max()
            .unwrap_or(0)
            .max(rows[0].width.saturating_sub(1));
        let positions = (first..=end).chain(options.positions.iter().copied());
        let names = positions.map(|position| (position, None)).collect();
        Self {
            row: rows[0].number - 1,
            headings: headings_of(names),
            doubt: None,
            ..Self::at(rows, 0, options)
        }
    }
}

/// Also gives the fault that ended them, if one did.
fn sample(lines: impl Iterator<Item = Result<Line>>) -> (Vec<Sampled>, Option<ImportError>) {
    let mut rows = Vec::new();
    for line in lines
        .filter(|line| !line.as_ref().is_ok_and(Line::is_blank))
        .take(SAMPLED_ROWS)
    {
        let line = match line {
            Ok(line) => line,
            Err(fault) => return (rows, Some(fault)),
        };
        let mut cells = Vec::new();
        for (position, cell) in line.cells.iter().filter(|(_, cell)| !cell.is_blank()) {
            cells.push((
                *position,
                abbreviate(&cell.to_text(), TEXT_BYTES),
                cell.is_prose(),
            ));
        }
        cells.sort();
        rows.push(Sampled {
            number: line.number,
            width: line.width,
            uncut_width: line.uncut.map_or(line.width, |(width, _)| width),
            cells,
        });
    }
    (rows, None)
}

fn is_prose(row: &Sampled) -> bool {
    row.cells.iter().all(|(_, _, is_prose)| *is_prose)
}

/// If the first of these rows has gaps, the last row of words before the first values may be the real header.
fn rival_of(rows: &[Sampled], widest: usize) -> Option<u32> {
    let first_values = rows.iter().position(|row| !is_prose(row))?;
    let [own, .., last] = &rows[..first_values] else {
        return None;
    };
    (own.cells.len() < widest && last.cells.len() == widest).then_some(last.number)
}

/// Whether the first of these rows stands above the table. `widest` is the most cells that any row fills.
fn is_title(rows: &[Sampled], widest: usize) -> bool {
    let [own, next, ..] = rows else {
        return false;
    };
    let filled = own.cells.len();
    // pandas gives its index no name.
    let lacks_only_first = filled + 1 == widest
        && own.cells[0].0 == 1
        && next.cells.len() == widest
        && !is_prose(next);
    if filled == widest || lacks_only_first {
        return false;
    }
    let is_followed_by_fuller = next.cells.len() > filled;
    let stands_apart = next.number > own.number + 1;
    filled == 1
        || (is_followed_by_fuller
            && is_prose(next)
            && (stands_apart || !is_prose(own) || 2 * filled <= widest))
        || (2 * filled <= widest && !is_followed_by_fuller)
}

/// A row of one cell may be a note, and so makes no column.
fn positions_with_values(rows: &[Sampled]) -> BTreeMap<usize, Option<String>> {
    let cells = rows
        .iter()
        .filter(|row| row.cells.len() > 1)
        .flat_map(|row| &row.cells);
    cells.map(|(position, ..)| (*position, None)).collect()
}

fn headings_of(names: BTreeMap<usize, Option<String>>) -> Vec<Heading> {
    let mut taken = HashSet::new();
    let heading = |(position, name): (usize, Option<String>)| {
        let given = name
            .map(|name| one_line(&name))
            .filter(|name| !name.is_empty());
        let mut name = given
            .clone()
            .unwrap_or_else(|| format!("column{}", position + 1));
        while !taken.insert(name.to_lowercase()) {
            name += &format!("_{}", position + 1);
        }
        Heading {
            position,
            name,
            is_in_file: given.is_some(),
        }
    };
    names.into_iter().map(heading).collect()
}
