//! The header is the first of a file's first rows that names the most columns.

use super::error::{MAX_TITLE_ROWS, Result};
use super::line::Line;

/// Says whether a heading names a column of the table.
pub type IsColumn<'a> = &'a dyn Fn(&str) -> bool;

pub struct Header {
    /// It is counted from 1.
    pub row: u32,
    /// Each with its position, from left to right.
    pub names: Vec<(usize, String)>,
    /// How many cells it has, with the empty ones.
    pub width: usize,
    /// How many of its names are columns.
    pub known_names: usize,
    pub follows_titles: bool,
}

impl Header {
    pub fn find(
        lines: impl Iterator<Item = Result<Line>>,
        is_column: IsColumn,
    ) -> Result<Option<Self>> {
        let mut best: Option<Self> = None;
        let lines = lines.filter(|line| !line.as_ref().is_ok_and(Line::is_blank));
        for (position, line) in lines.take(MAX_TITLE_ROWS + 1).enumerate() {
            let line = match line {
                Ok(line) => line,
                // The fault is met again, and reported, when the rows are read.
                Err(_) if best.is_some() => break,
                Err(error) => return Err(error),
            };
            let names = names_in(&line);
            let known_names = names.iter().filter(|(_, name)| is_column(name)).count();
            if known_names > best.as_ref().map_or(0, |best| best.known_names) {
                best = Some(Self {
                    row: line.number,
                    names,
                    width: line.width,
                    known_names,
                    follows_titles: position > 0,
                });
            }
        }
        Ok(best)
    }
}

fn names_in(line: &Line) -> Vec<(usize, String)> {
    let texts = line
        .cells
        .iter()
        .map(|(position, cell)| (*position, cell.to_text()));
    let mut names: Vec<_> = texts.filter(|(_, text)| !text.is_empty()).collect();
    names.sort();
    names
}
