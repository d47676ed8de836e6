//! One pass over a sheet's rows, without what only stands among them.

use std::collections::VecDeque;

use super::cell::Cell;
use super::error::{ImportError, MAX_CELLS, Result};
use super::footer::{Footer, label_of_total};
use super::header::{Header, Heading};
use super::headings::{Doubtful, Headings};
use super::line::{Line, Lines, Shape};
use super::options::{Area, Options};
use super::read_as::ReadAs;
use super::row_set::RowSet;

pub struct Row {
    /// It is counted from 1, as the user sees it.
    pub number: u32,
    /// One for each heading.
    pub cells: Vec<Cell>,
    /// Whether each cell stands in quotes, as the header does.
    pub is_all_quoted: bool,
}

/// Where the header puts a line's cells, and which lines count.
pub struct Grid {
    pub header: Header,
    /// For each position up to the last heading's, which of the headings stands there.
    slots: Vec<Option<usize>>,
    /// How many cells a line must have, unless it may leave out its last ones.
    whole_width: Option<usize>,
    shape: Shape,
    options: Options,
}

pub struct Rows<'a> {
    lines: Lines<'a>,
    grid: &'a Grid,
    headings: Headings<'a>,
    /// There is none once the file has ended, or if its last row is known.
    footer: Option<Footer>,
    /// Lines that are known to be no notes.
    ready: VecDeque<Line>,
    read_as: ReadAs,
    format_notice: Option<String>,
    blank_rows: RowSet,
    hidden_rows: RowSet,
    note_rows: RowSet,
    /// The last rows, if they have one cell each and are kept.
    lone_rows: RowSet,
    last_row: u32,
    /// If the latest row seems to be a total, its label and the row before it.
    total: Option<(String, u32)>,
    cell_count: usize,
}

impl<'a> Rows<'a> {
    pub fn new(
        lines: Lines<'a>,
        grid: &'a Grid,
        doubtful: Doubtful,
        read_as: ReadAs,
        format_notice: Option<String>,
    ) -> Self {
        let headings = &grid.header.headings;
        Self {
            lines,
            grid,
            headings: Headings::new(headings, doubtful),
            footer: grid
                .may_have_footer()
                .then(|| Footer::new(grid.whole_width, headings.len() == 1)),
            ready: VecDeque::new(),
            read_as,
            format_notice,
            blank_rows: RowSet::default(),
            hidden_rows: RowSet::default(),
            note_rows: RowSet::default(),
            lone_rows: RowSet::default(),
            last_row: grid.header.row,
            total: None,
            cell_count: 0,
        }
    }

    pub fn next_row(&mut self) -> Result<Option<Row>> {
        while let Some(line) = self.next_line()? {
            if line.is_hidden {
                self.hidden_rows.add(line.number);
            }
            let label = label_of_total(&line).map(str::to_owned);
            let row = self.grid.row_of(line)?;
            self.cell_count += row.cells.len();
            if self.cell_count > MAX_CELLS {
                return Err(ImportError::TooLarge);
            }
            if self.grid.is_exact() || self.headings.admit(row.number, &row.cells) {
                self.total = label.map(|label| (label, self.last_row));
                self.last_row = row.number;
                return Ok(Some(row));
            }
        }
        match self.total.take() {
            Some((label, before))
                if self.grid.may_have_footer() && self.grid.header.headings.len() > 1 =>
            {
                Err(ImportError::Totals {
                    row: self.last_row,
                    without: self.grid.area_up_to(before).to_string(),
                    text: Some(label),
                })
            }
            _ => Ok(None),
        }
    }

    /// How it was read, and what the user may not expect among the rows.
    pub fn finish(self) -> (ReadAs, Vec<String>) {
        let Self {
            blank_rows,
            hidden_rows,
            note_rows,
            lone_rows,
            mut read_as,
            ..
        } = self;
        let header = &self.grid.header;
        let mut notices = Vec::new();
        if self.grid.shape != Shape::Records {
            read_as.range = Some(self.grid.area_up_to(self.last_row).to_string());
        }
        if header.follows_titles {
            read_as
                .skipped
                .push(format!("titles above row {}", header.row));
            notices.push(format!(
                "Row {} is the header, and the rows above it were skipped.",
                header.row
            ));
        }
        for (kind, rows) in [
            ("blank rows", &blank_rows),
            ("repeated headings", &self.headings.skipped),
            ("notes", &note_rows),
        ] {
            if !rows.is_empty() {
                read_as.skipped.push(format!("{kind}: {rows}"));
            }
        }
        let sentences = [
            (
                &blank_rows,
                "These rows are blank, and were skipped",
                "If one stands for a row of NULLs or of empty text, insert it with `rows`, or give `unescape` for an export.",
            ),
            (
                &note_rows,
                "Notes below the table were skipped, in rows",
                "If they are data, give a `range` that has them.",
            ),
            (
                &lone_rows,
                "The last rows have only one cell, and are read as data",
                "If they are notes, give a `range` without them.",
            ),
            (
                &hidden_rows,
                "Rows that the sheet hides or filters out are imported too",
                "To leave them out, copy the visible rows to a new workbook.",
            ),
        ];
        for (rows, what, remedy) in sentences.into_iter().filter(|(rows, ..)| !rows.is_empty()) {
            notices.push(format!("{what}: {rows}. {remedy}"));
        }
        notices.extend(self.format_notice);
        notices.extend(self.headings.notices());
        (read_as, notices)
    }

    /// The next one below the header that is not blank, and no note.
    fn next_line(&mut self) -> Result<Option<Line>> {
        loop {
            if let Some(line) = self.ready.pop_front() {
                return Ok(Some(line));
            }
            let Some(line) = self.lines.next().transpose()? else {
                let Some(mut footer) = self.footer.take() else {
                    return Ok(None);
                };
                let (data, notes) = footer.finish();
                data.iter().for_each(|line| self.lone_rows.add(line.number));
                notes
                    .iter()
                    .for_each(|line| self.note_rows.add(line.number));
                self.ready.extend(data);
                continue;
            };
            if line.number <= self.grid.header.row {
                continue;
            }
            let is_skipped = line.is_blank() && !self.grid.is_row_of_nulls(&line);
            match &mut self.footer {
                footer if is_skipped => {
                    self.blank_rows.add(line.number);
                    footer.iter_mut().for_each(Footer::pass_blank);
                }
                Some(footer) => footer.offer(line, &mut self.ready),
                None => return Ok(Some(line)),
            }
        }
    }
}

impl Grid {
    pub fn new(
        mut header: Header,
        allows_short_lines: bool,
        shape: Shape,
        options: &Options,
    ) -> Self {
        if !allows_short_lines {
            // A value past the end of the header shows a fault in its row, and is no column.
            let width = header.width;
            header
                .headings
                .retain(|it| it.position < width || options.positions.contains(&it.position));
        }
        let mut slots = Vec::new();
        for (slot, heading) in header.headings.iter().enumerate() {
            slots.resize(heading.position, None);
            slots.push(Some(slot));
        }
        Self {
            whole_width: (!allows_short_lines).then_some(slots.len().min(header.width)),
            header,
            slots,
            shape,
            options: options.clone(),
        }
    }

    /// Whether a program wrote it with nothing but rows.
    fn is_exact(&self) -> bool {
        self.shape == Shape::Records || self.options.is_export == Some(true)
    }

    fn may_have_footer(&self) -> bool {
        !self.is_exact() && self.options.area.last_row.is_none()
    }

    /// An export writes one as separators alone, which for one column is an empty line.
    fn is_row_of_nulls(&self, line: &Line) -> bool {
        self.is_exact()
            && self
                .whole_width
                .is_none_or(|width| line.width.max(1) >= width)
    }

    fn area_up_to(&self, last_row: u32) -> Area {
        let position = |heading: Option<&Heading>| heading.map(|it| it.position as u16);
        Area {
            first_row: Some(self.header.row + u32::from(self.options.has_header == Some(false))),
            last_row: Some(last_row),
            first_column: position(self.header.headings.first()),
            last_column: position(self.header.headings.last()),
        }
    }

    fn row_of(&self, line: Line) -> Result<Row> {
        let ragged = |text: Option<String>| ImportError::Ragged {
            row: line.number,
            found: line.width,
            expected: self.slots.len(),
            text,
        };
        if self
            .whole_width
            .is_some_and(|width| line.width.max(1) < width)
        {
            return Err(ragged(line.cells.last().map(|(_, cell)| cell.to_text())));
        }
        // A stray separator shifts the values, even if the last of them then lies outside the `range`.
        let is_overlong =
            |&(_, reach): &(usize, usize)| reach > self.header.uncut_width.max(self.slots.len());
        if let Some((found, _)) = line
            .uncut
            .filter(is_overlong)
            .filter(|_| self.whole_width.is_some())
        {
            return Err(ImportError::Ragged {
                row: line.number,
                found,
                expected: self.header.uncut_width,
                text: line.cells.last().map(|(_, cell)| cell.to_text()),
            });
        }
        let mut cells = vec![Cell::Empty; self.header.headings.len()];
        for (position, cell) in line.cells {
            match self.slots.get(position) {
                Some(&Some(slot)) => {
                    cells[slot] = self.with_null_text(cell, line.quotes_each_value)
                }
                _ if cell.is_blank() => {}
                _ if self.whole_width.is_some() && position >= self.header.width => {
                    return Err(ragged(Some(cell.to_text())));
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

    fn with_null_text(&self, cell: Cell, is_all_quoted: bool) -> Cell {
        let Some(null_text) = &self.options.null_text else {
            return cell;
        };
        match &cell {
            Cell::NullWord if null_text == "NULL" => Cell::Null,
            Cell::NullWord => Cell::Text("NULL".to_owned()),
            // In CSV, this one stood in quotes.
            Cell::Text(text) if text == "NULL" && self.whole_width.is_some() && !is_all_quoted => {
                cell
            }
            Cell::Text(text) if text.trim() == null_text => Cell::Null,
            Cell::Error(_) | Cell::Number(_) | Cell::Formatted(_) | Cell::Moment(_)
                if cell.to_text() == *null_text =>
            {
                Cell::Null
            }
            _ => cell,
        }
    }
}
