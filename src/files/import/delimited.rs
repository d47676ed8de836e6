//! CSV, with commas, semicolons, tabs or bars.

use csv_core::{ReadFieldResult, ReaderBuilder};

use super::cell::Cell;
use super::error::{ImportError, Result};
use super::header::{Header, IsColumn};
use super::line::{Format, Line, Lines, Shape};
use super::source::Source;
use super::text::Text;
use crate::files::formula::{is_formula, without_inner_marks};

/// It parts nothing, so that a lone column may hold any of the others.
const NO_SEPARATOR: u8 = 0;
const SEPARATORS: [u8; 5] = [NO_SEPARATOR, b',', b';', b'\t', b'|'];
/// A table that was copied from Markdown keeps its fence. The opening one is skipped as a title.
const FENCE: &[u8] = b"```";
/// How far the end of the file is looked for after a fence.
const FENCE_TAIL_BYTES: usize = 1_024;

pub struct Delimited {
    source: Source,
    dialect: Dialect,
    is_named_csv: bool,
}

#[derive(Clone, Copy, Default)]
struct Dialect {
    separator: u8,
    /// Whether the spaces after a separator belong to it.
    is_spaced: bool,
    has_quoted_header: bool,
}

/// `csv::Reader` does not say which fields were quoted, so its core is used.
struct Parser {
    core: csv_core::Reader,
    dialect: Dialect,
    text: Text,
    is_fenced: bool,
    /// The line on which the rest of the text begins.
    line_number: u32,
    buffer: Vec<u8>,
}

struct Field {
    text: String,
    is_quoted: bool,
    ends_row: bool,
}

impl Delimited {
    pub fn open(
        source: &Source,
        is_named_csv: bool,
        is_column: IsColumn,
    ) -> Result<(Self, Header)> {
        let (separator, header) = best_separator(source, is_column)?;
        let mut parser = Parser::new(source, Dialect::of(separator))?;
        while parser
            .next_line()?
            .is_some_and(|line| line.number < header.row)
        {}
        let header_text = String::from_utf8_lossy(parser.text.row());
        let dialect = Dialect {
            separator,
            is_spaced: is_spaced(header_text.trim_end_matches(['\r', '\n']), separator.into()),
            has_quoted_header: header_text.starts_with('"'),
        };
        // A name in quotes is read as such only once the spaces before it are skipped.
        let header = Header::find(Parser::new(source, dialect)?.lines(), is_column)?;
        let file = Self {
            source: source.clone(),
            dialect,
            is_named_csv,
        };
        Ok((file, header.ok_or(ImportError::NoHeader)?))
    }
}

impl Format for Delimited {
    fn lines(&mut self) -> Result<Lines<'_>> {
        Ok(Box::new(Parser::new(&self.source, self.dialect)?.lines()))
    }

    fn allows_short_lines(&self) -> bool {
        false
    }

    fn shape(&self) -> Shape {
        match self.dialect.separator {
            b',' => Shape::Commas,
            NO_SEPARATOR if self.is_named_csv => Shape::LoneColumn,
            _ => Shape::Other,
        }
    }

    fn notice(&self) -> Option<String> {
        None
    }
}

/// The first of those under which a header names the most columns.
fn best_separator(source: &Source, is_column: IsColumn) -> Result<(u8, Header)> {
    let (mut found, mut faults) = (Vec::new(), Vec::new());
    for separator in SEPARATORS {
        let parser = Parser::new(source, Dialect::of(separator))?;
        match Header::find(parser.lines(), is_column) {
            Ok(Some(header)) => found.push((separator, header)),
            Ok(None) => {}
            // The wrong separator can cause these.
            Err(fault @ (ImportError::BadQuote { .. } | ImportError::TooWide { .. })) => {
                faults.push(fault)
            }
            Err(error) => return Err(error),
        }
    }
    if faults.len() == SEPARATORS.len() {
        return Err(faults.remove(0));
    }
    // A name is matched without its punctuation, so `,n` also names `n` when nothing parts it.
    let merit = |(_, header): &(u8, Header)| (header.known_names, header.width > 1);
    found
        .into_iter()
        .rev()
        .max_by_key(merit)
        .ok_or(ImportError::NoHeader)
}

/// Whether a space follows each separator.
fn is_spaced(header: &str, separator: char) -> bool {
    let header = header.trim_end_matches(separator);
    let mut later_names = header.split(separator).skip(1);
    header.contains(separator) && later_names.all(|name| name.starts_with(' '))
}

impl Dialect {
    fn of(separator: u8) -> Self {
        Self {
            separator,
            ..Self::default()
        }
    }
}

impl Parser {
    fn new(source: &Source, dialect: Dialect) -> Result<Self> {
        let mut text = Text::new(source)?;
        Ok(Self {
            core: ReaderBuilder::new().delimiter(dialect.separator).build(),
            dialect,
            is_fenced: text.peek(FENCE.len())?.starts_with(FENCE),
            text,
            line_number: 1,
            buffer: vec![0; 1024],
        })
    }

    fn lines(mut self) -> impl Iterator<Item = Result<Line>> {
        std::iter::from_fn(move || self.next_line().transpose())
    }

    /// A row that spans lines has the number of its first.
    fn next_line(&mut self) -> Result<Option<Line>> {
        if self.is_at_end()? {
            return Ok(None);
        }
        self.text.start_row();
        let mut line = Line::numbered(self.line_number);
        // The core would pass over an empty line, which in a file of one column may be a NULL.
        let has_return = self.text.skip(b'\r')?;
        let has_feed = self.text.skip(b'\n')?;
        if has_return || has_feed {
            self.line_number += 1;
            return Ok(Some(line));
        }
        line.quotes_each_value = self.dialect.has_quoted_header;
        loop {
            let field = self.next_field(&line)?;
            if !field.is_quoted && !field.text.is_empty() {
                line.quotes_each_value = false;
            }
            line.put(line.width, cell_of(field.text, field.is_quoted))?;
            if field.ends_row {
                return Ok(Some(line));
            }
            while self.dialect.is_spaced && self.text.skip(b' ')? {}
        }
    }

    fn is_at_end(&mut self) -> Result<bool> {
        let rest = self.text.peek(FENCE_TAIL_BYTES)?;
        let is_closing_fence =
            self.is_fenced && rest.len() < FENCE_TAIL_BYTES && rest.trim_ascii_end() == FENCE;
        Ok(rest.is_empty() || is_closing_fence)
    }

    fn next_field(&mut self, line: &Line) -> Result<Field> {
        let start = self.text.row().len();
        let mut length = 0;
        let ends_row = loop {
            let (result, read, written) = self
                .core
                .read_field(self.text.peek(1)?, &mut self.buffer[length..]);
            self.text.advance(read);
            length += written;
            match result {
                ReadFieldResult::Field { record_end } => break record_end,
                ReadFieldResult::End => break true,
                ReadFieldResult::OutputFull => self.buffer.resize(2 * self.buffer.len(), 0),
                ReadFieldResult::InputEmpty => {}
            }
        };
        let raw = &self.text.row()[start..];
        let is_quoted = raw.starts_with(b"\"");
        if is_quoted && !self.is_closed(raw) {
            let start = raw.split(|byte| self.is_ending(byte)).next();
            return Err(ImportError::BadQuote {
                row: line.number,
                column: line.width + 1,
                text: start.map(|start| String::from_utf8_lossy(start).into_owned()),
            });
        }
        self.line_number += line_breaks(raw);
        if raw.ends_with(b"\r") {
            self.text.skip(b'\n')?;
        }
        Ok(Field {
            text: String::from_utf8_lossy(&self.buffer[..length]).into_owned(),
            is_quoted,
            ends_row,
        })
    }

    /// Without a word, the core takes an open quote to run to the end of the file, and drops the
    /// quotes of `"A" sings "B"`.
    fn is_closed(&self, raw: &[u8]) -> bool {
        let has_ending = raw.last().is_some_and(|byte| self.is_ending(byte));
        let [b'"', inside @ .., b'"'] = &raw[..raw.len() - usize::from(has_ending)] else {
            return false;
        };
        let mut runs_of_quotes = inside.split(|&byte| byte != b'"');
        runs_of_quotes.all(|run| run.len() % 2 == 0)
    }

    fn is_ending(&self, byte: &u8) -> bool {
        [self.dialect.separator, b'\r', b'\n'].contains(byte)
    }
}

fn cell_of(text: String, is_quoted: bool) -> Cell {
    match text.as_str() {
        "" if is_quoted => Cell::EmptyText,
        "" => Cell::Empty,
        "NULL" if !is_quoted => Cell::NullWord,
        _ if text.strip_prefix('\'').is_some_and(is_formula) => Cell::Escaped(text),
        _ => Cell::Text(without_inner_marks(text)),
    }
}

/// A carriage return and a line feed count once together, and once each alone.
fn line_breaks(bytes: &[u8]) -> u32 {
    let is_break = |&at: &usize| match bytes[at] {
        b'\r' => bytes.get(at + 1) != Some(&b'\n'),
        byte => byte == b'\n',
    };
    (0..bytes.len()).filter(is_break).count() as u32
}
