//! One sheet of an Excel workbook.

use std::io::BufReader;
use std::sync::Arc;

use calamine::{
    DataRef, ExcelDateTime, Reader as _, SheetType, SheetVisible, Style, Xlsx, XlsxCellReader,
};

use super::cell::Cell;
use super::error::{ImportError, MAX_UNPACKED_BYTES, Result, unreadable};
use super::formatted::Formatted;
use super::header::{Header, IsColumn};
use super::layout::{Archive, Layout};
use super::line::{Format, Line, Lines, Shape, within};
use super::merged::Filler;
use super::options::Options;
use super::read_as::ReadAs;
use super::reader::Reader;
use super::row_set::first_of;
use super::sheet_choice::{Listed, choose};
use super::source::Source;
use crate::memory::Charge;

/// 1 March 1900, as Excel counts days.
const FIRST_SURE_DAY: f64 = 61.0;
/// calamine keeps these parts whole. A text takes up to twice as much there as in its XML.
const KEPT_PARTS: [&str; 2] = ["sharedstrings.xml", "styles.xml"];
const KEPT_BYTES_PER_BYTE: usize = 2;

type Book = Xlsx<BufReader<Source>>;

pub struct Workbook {
    book: Book,
    sheet: String,
    layout: Layout,
    header_row: u32,
    reader: Reader,
    _memory: [Charge; 2],
}

/// Gathers a sheet's cells into lines. A row that the sheet leaves out is a blank line.
struct Parser<'a> {
    cells: XlsxCellReader<'a, BufReader<Source>>,
    layout: &'a Layout,
    filler: Filler<'a>,
    reader: &'a Reader,
    /// By style.
    formats: Vec<Option<Arc<str>>>,
    cells_read: usize,
    /// It is read ahead, since only the next cell shows where a row ends.
    next_cell: Option<PlacedCell>,
    last_row: u32,
    /// For the longest line so far. One shared string can stand in any number of cells.
    memory: Charge,
}

struct PlacedCell {
    /// It is counted from 1.
    row: u32,
    column: usize,
    value: Cell,
}

impl Workbook {
    /// Also lists all its sheets.
    pub fn open(
        source: &Source,
        options: &Options,
        is_column: IsColumn,
    ) -> Result<(Self, Header, Vec<Listed>)> {
        let reader = &source.reader;
        let mut archive = Archive::new(BufReader::new(source.clone())).map_err(unreadable)?;
        let book_memory = reader.reserve(kept_bytes(&mut archive)?)?;
        let mut book = Xlsx::new(BufReader::new(source.clone())).map_err(unreadable)?;
        let (listed, mut headers) = sheets_of(&mut book, reader, options, is_column)?;
        let chosen = choose(&listed, &headers, options)?;
        let header = headers.swap_remove(chosen).ok_or(ImportError::Empty)?;
        let sheet = listed[chosen].name.clone();
        let (mut layout, layout_memory) = Layout::of(&mut archive, &sheet, reader)?;
        layout
            .merged
            .retain(|range| range.last_row > Some(header.row));
        let workbook = Self {
            book,
            sheet,
            layout,
            header_row: header.row,
            reader: reader.clone(),
            _memory: [book_memory, layout_memory],
        };
        Ok((workbook, header, listed))
    }
}

impl Format for Workbook {
    fn lines(&mut self) -> Result<Lines<'_>> {
        let mut parser = Parser::new(&mut self.book, &self.sheet, &self.layout, &self.reader)?;
        // A heading that is merged with the cells below it is not their value.
        let merged = &self.layout.merged;
        let headings = merged.partition_point(|range| range.first_row <= Some(self.header_row));
        parser.filler = Filler::new(&merged[headings..]);
        Ok(Box::new(parser.lines()))
    }

    fn allows_short_lines(&self) -> bool {
        true
    }

    fn shape(&self) -> Shape {
        Shape::Other
    }

    fn describe(&self, read_as: &mut ReadAs) {
        read_as.sheet = Some(self.sheet.clone());
    }

    fn notice(&self) -> Option<String> {
        let merged = &self.layout.merged;
        if merged.is_empty() {
            return None;
        }
        Some(format!(
            "Merged cells give their value to each of their rows, in their first column only: {}.",
            first_of(merged.iter().map(ToString::to_string))
        ))
    }
}

/// What calamine will hold in memory. It also refuses a workbook that unpacks to too much.
fn kept_bytes(archive: &mut Archive) -> Result<usize> {
    let (mut unpacked, mut kept) = (0_u64, 0);
    for position in 0..archive.len() {
        let part = archive.by_index_raw(position).map_err(unreadable)?;
        unpacked = unpacked.saturating_add(part.size());
        if unpacked > MAX_UNPACKED_BYTES {
            return Err(ImportError::TooLarge);
        }
        let name = part.name().map_err(unreadable)?.to_ascii_lowercase();
        if KEPT_PARTS.iter().any(|kept| name.ends_with(kept)) {
            kept += KEPT_BYTES_PER_BYTE * part.size() as usize;
        }
    }
    Ok(kept)
}

/// Each sheet of cells, and its header if it has any row.
fn sheets_of(
    book: &mut Book,
    reader: &Reader,
    options: &Options,
    is_column: IsColumn,
) -> Result<(Vec<Listed>, Vec<Option<Header>>)> {
    let no_layout = Layout::default();
    let (mut listed, mut headers) = (Vec::new(), Vec::new());
    for sheet in book.sheets_metadata().to_vec() {
        if sheet.typ != SheetType::WorkSheet {
            continue;
        }
        let lines = Parser::new(book, &sheet.name, &no_layout, reader)?.lines();
        let header = Header::find(within(lines, options.area), options, is_column)?;
        listed.push(Listed::of(
            sheet.name,
            sheet.visible != SheetVisible::Visible,
            header.as_ref(),
        ));
        headers.push(header);
    }
    Ok((listed, headers))
}

impl<'a> Parser<'a> {
    fn new(
        book: &'a mut Book,
        sheet: &str,
        layout: &'a Layout,
        reader: &'a Reader,
    ) -> Result<Self> {
        let cells = book.worksheet_cells_reader(sheet).map_err(unreadable)?;
        let mut parser = Self {
            formats: cells.styles().iter().map(format_of).collect(),
            cells,
            layout,
            filler: Filler::new(&[]),
            reader,
            cells_read: 0,
            next_cell: None,
            last_row: 0,
            memory: reader.reserve(0)?,
        };
        parser.next_cell = parser.read_cell()?;
        Ok(parser)
    }

    fn lines(mut self) -> impl Iterator<Item = Result<Line>> {
        std::iter::from_fn(move || self.next_line().transpose())
    }

    fn next_line(&mut self) -> Result<Option<Line>> {
        // A few bytes of the file can unpack to many rows.
        self.reader.require_wanted()?;
        let Some(next) = &self.next_cell else {
            return Ok(None);
        };
        let mut line = Line::numbered(next.row.min(self.last_row + 1));
        self.last_row = line.number;
        let mut text_bytes = 0;
        while self
            .next_cell
            .as_ref()
            .is_some_and(|next| next.row == line.number)
        {
            let following = self.read_cell()?;
            let cell =
                std::mem::replace(&mut self.next_cell, following).expect("it is in this row");
            text_bytes += cell.value.text_bytes();
            self.reader.reserve_up_to(&mut self.memory, text_bytes)?;
            line.put(cell.column, cell.value)?;
        }
        if !line.is_blank() {
            self.filler.fill(&mut line)?;
        }
        line.is_hidden = self.layout.hidden_rows.binary_search(&line.number).is_ok();
        Ok(Some(line))
    }

    fn read_cell(&mut self) -> Result<Option<PlacedCell>> {
        let Some((cell, style)) = self.cells.next_cell_with_style_id().map_err(unreadable)? else {
            return Ok(None);
        };
        let has_formula = || self.layout.formulas.binary_search(&self.cells_read).is_ok();
        let value = match cell.get_value() {
            DataRef::Empty if has_formula() => Cell::Uncalculated,
            value => cell_of(value, self.formats.get(style).and_then(Option::as_ref)),
        };
        self.cells_read += 1;
        let (row, column) = cell.get_position();
        Ok(Some(PlacedCell {
            row: row + 1,
            column: column as usize,
            value,
        }))
    }
}

/// `None` if it shows a number as it is.
fn format_of(style: &Style) -> Option<Arc<str>> {
    let code = &style.number_format.as_ref()?.format_code;
    let is_plain = code.eq_ignore_ascii_case("General") || code == "@";
    (!is_plain).then(|| code.as_str().into())
}

fn cell_of(value: &DataRef, format: Option<&Arc<str>>) -> Cell {
    match value {
        DataRef::Empty | DataRef::SharedString("") => Cell::Empty,
        DataRef::String(text) if text.is_empty() => Cell::Empty,
        DataRef::String(text) | DataRef::DurationIso(text) => Cell::Text(text.clone()),
        DataRef::SharedString(text) => Cell::Text((*text).to_owned()),
        DataRef::Int(number) => Cell::Text(number.to_string()),
        &DataRef::Float(number) => match format.cloned() {
            Some(format) => Cell::Formatted(Formatted { number, format }),
            None => Cell::Number(number),
        },
        DataRef::Bool(flag) => Cell::Flag(*flag),
        DataRef::DateTime(moment) => moment_cell(moment, format),
        DataRef::DateTimeIso(text) => Cell::Moment(text.clone()),
        DataRef::Error(error) => Cell::Error(error.to_string()),
    }
}

fn moment_cell(moment: &ExcelDateTime, format: Option<&Arc<str>>) -> Cell {
    let number = moment.as_f64();
    let shows_no_day = format.is_some_and(|format| !format.contains(['d', 'D', 'y', 'Y']));
    // A sum of times that passes midnight is not a day in January 1900.
    let overflows_clock = number < 0.0 || (shows_no_day && (1.0..FIRST_SURE_DAY).contains(&number));
    let format = match format {
        Some(format) if moment.is_duration() => format.clone(),
        _ if overflows_clock => "[h]:mm:ss".into(),
        _ => return Cell::Moment(iso(moment)),
    };
    Cell::Duration(Formatted { number, format })
}

/// Excel counts in days, so a value below one is only a time.
fn iso(moment: &ExcelDateTime) -> String {
    let (year, month, day, hour, minute, second, millisecond) = moment.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    let mut time = format!("{hour:02}:{minute:02}:{second:02}");
    if millisecond > 0 {
        time += &format!(".{millisecond:03}");
    }
    match (moment.as_f64() < 1.0, time.as_str()) {
        (true, _) => time,
        (false, "00:00:00") => date,
        (false, _) => format!("{date}T{time}"),
    }
}
