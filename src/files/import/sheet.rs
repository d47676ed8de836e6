//! The table in a file: its header, and the rows below it.

use std::path::Path;

use super::cell::Cell;
use super::delimited::Delimited;
use super::error::{ImportError, MAX_CELLS, Result};
use super::header::{Header, IsColumn};
use super::headings::{Doubtful, Headings};
use super::line::{Format, Line, Lines, Shape};
use super::reader::Reader;
use super::row_set::RowSet;
use super::source::Source;
use super::workbook::Workbook;
use crate::identity::Digest;

pub struct Sheet {
    /// The header's cells that are not empty.
    pub names: Vec<String>,
    grid: Grid,
    format: Box<dyn Format>,
    source: Source,
}

pub struct Row {
    /// It is counted from 1, as the user sees it.
    pub number: u32,
    /// One for each name.
    pub cells: Vec<Cell>,
    /// Whether each cell stands in quotes, as the header does.
    pub is_all_quoted: bool,
}

/// One pass over the rows.
pub struct Rows<'a> {
    lines: Lines<'a>,
    grid: &'a Grid,
    headings: Headings<'a>,
    format_notice: Option<String>,
    blank_rows: RowSet,
    hidden_rows: RowSet,
    cell_count: usize,
}

/// Where the header puts a line's cells.
struct Grid {
    header: Header,
    /// For each position up to the last name's, which of the names stands there.
    slots: Vec<Option<usize>>,
    allows_short_lines: bool,
}

impl Sheet {
    pub fn open(path: &Path, reader: &Reader, is_column: IsColumn) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if !matches!(extension.to_str(), Some("csv" | "tsv" | "txt" | "xlsx")) {
            return Err(ImportError::UnknownFormat);
        }
        let source = Source::open(path, reader)?;
        let (format, header): (Box<dyn Format>, _) = if extension == "xlsx" {
            let (workbook, header) = Workbook::open(&source, is_column)?;
            (Box::new(workbook), header)
        } else {
            let (text, header) = Delimited::open(&source, extension == "csv", is_column)?;
            (Box::new(text), header)
        };
        Ok(Self {
            names: header.names.iter().map(|(_, name)| name.clone()).collect(),
            grid: Grid::new(header, format.allows_short_lines()),
            format,
            source,
        })
    }

    pub fn shape(&self) -> Shape {
        self.format.shape()
    }

    /// Reads the file again from its start.
    pub fn rows(&mut self, doubtful: Doubtful) -> Result<Rows<'_>> {
        Ok(Rows {
            format_notice: self.format.notice(),
            lines: self.format.lines()?,
            grid: &self.grid,
            headings: Headings::new(&self.names, doubtful),
            blank_rows: RowSet::default(),
            hidden_rows: RowSet::default(),
            cell_count: 0,
        })
    }

    /// Gives the digest of the file's bytes, and fails unless every pass has read those same bytes.
    pub fn close(self) -> Result<Digest> {
        self.source.digest()
    }
}

impl Rows<'_> {
    pub fn next_row(&mut self) -> Result<Option<Row>> {
        for line in &mut self.lines {
            let line = line?;
            if line.number <= self.grid.header.row {
                continue;
            }
            if line.is_blank() {
                self.blank_rows.add(line.number);
                continue;
            }
            if line.is_hidden {
                self.hidden_rows.add(line.number);
            }
            let row = self.grid.row_of(line)?;
            self.cell_count += row.cells.len();
            if self.cell_count > MAX_CELLS {
                return Err(ImportError::TooLarge);
            }
            if self.headings.admit(row.number, &row.cells) {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    /// What was skipped or filled in, and what the user may not expect among the rows that were read.
    pub fn into_notices(self) -> Vec<String> {
        let Self {
            blank_rows,
            hidden_rows,
            ..
        } = self;
        let header = &self.grid.header;
        let mut notices = Vec::new();
        if header.follows_titles {
            notices.push(format!(
                "Row {} is the header, and the rows above it were skipped.",
                header.row
            ));
        }
        if !blank_rows.is_empty() {
            notices.push(format!(
                "Blank rows were skipped: {blank_rows}. If one stands for a row of NULLs or of empty text, \
                 insert it with `rows`."
            ));
        }
        notices.extend(self.format_notice);
        if !hidden_rows.is_empty() {
            notices.push(format!(
                "Rows that the sheet hides or filters out are imported too: {hidden_rows}. To leave them out, \
                 copy the visible rows to a new workbook."
            ));
        }
        notices.extend(self.headings.notices());
        notices
    }
}

impl Grid {
    fn new(header: Header, allows_short_lines: bool) -> Self {
        let mut slots = Vec::new();
        for (slot, (position, _)) in header.names.iter().enumerate() {
            slots.resize(*position, None);
            slots.push(Some(slot));
        }
        Self {
            header,
            slots,
            allows_short_lines,
        }
    }

    fn row_of(&self, line: Line) -> Result<Row> {
        let ragged = ImportError::Ragged {
            row: line.number,
            found: line.width,
            expected: self.slots.len(),
        };
        if !self.allows_short_lines && line.width < self.slots.len() {
            return Err(ragged);
        }
        let mut cells = vec![Cell::Empty; self.header.names.len()];
        for (position, cell) in line.cells {
            match self.slots.get(position) {
                Some(&Some(slot)) => cells[slot] = cell,
                _ if cell.is_blank() => {}
                _ if !self.allows_short_lines && position >= self.header.width => {
                    return Err(ragged);
                }
                _ => {
                    return Err(ImportError::Unnamed {
                        row: line.number,
                        column: position + 1,
                        text: Some(cell.to_text()),
                    });
                }
            }
        }
        Ok(Row {
            number: line.number,
            is_all_quoted: line.quotes_each_value && !cells.contains(&Cell::Empty),
            cells,
        })
    }
}
