//! CSV, with commas, semicolons, tabs or bars.

use csv_core::{ReadFieldResult, ReaderBuilder};

use super::cell::Cell;
use super::error::{ImportError, Result};
use super::header::{Header, IsColumn};
use super::line::{Format, Line, Lines, Shape, within};
use super::options::{NO_SEPARATOR, Options};
use super::read_as::ReadAs;
use super::source::Source;
use super::text::Text;
use crate::files::formula::{looks_escaped, without_inner_marks};

const SEPARATORS: [u8; 5] = [NO_SEPARATOR, b',', b';', b'\t', b'|'];
/// A table that was copied from Markdown keeps its fence. The opening one is skipped as a title.
const FENCE: &[u8] = b"```";
/// How far the end of the file is looked for after a fence.
const FENCE_TAIL_BYTES: usize = 1_024;

pub struct Delimited {
    source: Source,
    dialect: Dialect,
    options: Options,
    encoding: &'static str,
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
    /// Whether an apostrophe before a formula is an export's, if the caller has said.
    is_export: Option<bool>,
    rows_read: u32,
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
        options: &Options,
        is_column: IsColumn,
    ) -> Result<(Self, Header)> {
        let (separator, header) = best_separator(source, options, is_column)?;
        let mut parser = Parser::new(source, Dialect::of(separator), options)?;
        let has_header = options.has_header != Some(false);
        let first_row = header.row + u32::from(!has_header);
        while parser
            .next_line()?
            .is_some_and(|line| line.number < first_row)
        {}
        let header_text = String::from_utf8_lossy(parser.text.row());
        let is_export = options.is_export == Some(true);
        let dialect = Dialect {
            separator,
            is_spaced: !is_export
                && is_spaced(header_text.trim_end_matches(['\r', '\n']), separator.into()),
            has_quoted_header: !is_export && header_text.starts_with('"'),
        };
        // One column of names such as `Smith, Ann` has the same form as a table under a title.
        let may_be_one_column = header.is_irregular
            || header.fitting_rows < 2
            || (header.touches_title && (dialect.is_spaced || header.looks_like_data()));
        let is_guess = options.separator.is_none() && header.known_names == 0;
        if is_guess && header.follows_titles && may_be_one_column {
            return Err(unsure_separator(&header));
        }
        let file = Self {
            source: source.clone(),
            dialect,
            options: options.clone(),
            encoding: parser.text.encoding(),
            is_named_csv,
        };
        // A name in quotes is read as such only once the spaces before it are skipped.
        let header = header_under(source, dialect, options, is_column)?;
        Ok((file, header.ok_or(ImportError::Empty)?))
    }
}

impl Format for Delimited {
    fn lines(&mut self) -> Result<Lines<'_>> {
        Ok(Box::new(
            Parser::new(&self.source, self.dialect, &self.options)?.lines(),
        ))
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

    fn describe(&self, read_as: &mut ReadAs) {
        read_as.encoding = Some(self.encoding);
        read_as.separator = Some(match self.dialect.separator {
            NO_SEPARATOR => "none".to_owned(),
            b'\t' => "tab".to_owned(),
            other => char::from(other).to_string(),
        });
    }
}

fn header_under(
    source: &Source,
    dialect: Dialect,
    options: &Options,
    is_column: IsColumn,
) -> Result<Option<Header>> {
    let lines = Parser::new(source, dialect, options)?.lines();
    Header::find(within(lines, options.area), options, is_column)
}

/// The first of those under which a header names the most columns, or else the one that the most rows fit.
fn best_separator(source: &Source, options: &Options, is_column: IsColumn) -> Result<(u8, Header)> {
    let candidates = match options.separator {
        Some(separator) => vec![separator],
        None if options.is_export == Some(true) => vec![b','],
        None => SEPARATORS.into(),
    };
    let (mut found, mut faults) = (Vec::new(), Vec::new());
    for separator in candidates {
        match header_under(source, Dialect::of(separator), options, is_column) {
            Ok(header) => found.extend(header.map(|header| (separator, header))),
            // The wrong separator can cause these.
            Err(
                fault @ (ImportError::BadQuote { .. }
                | ImportError::TooWide { .. }
                | ImportError::NotInEncoding { .. }),
            ) => {
                faults.push(fault);
            }
            Err(error) => return Err(error),
        }
    }
    // A name is matched without its punctuation, so `,n` also names `n` when nothing parts it.
    let merit = |header: &Header| {
        let is_guess = header.known_names == 0 && header.width > 1;
        let fit = is_guess.then_some((header.fitting_rows, !header.looks_like_data()));
        (header.known_names, header.width > 1, fit)
    };
    found.sort_by_key(|(_, header)| std::cmp::Reverse(merit(header)));
    match &found[..] {
        [] => Err(faults.into_iter().next().unwrap_or(ImportError::Empty)),
        [(_, best), (_, next), ..] if merit(best) == merit(next) && merit(best).2.is_some() => {
            Err(unsure_separator(best))
        }
        _ => Ok(found.swap_remove(0)),
    }
}

fn unsure_separator(header: &Header) -> ImportError {
    let named = header.headings.iter().find(|heading| heading.is_in_file);
    ImportError::UnsureSeparator {
        row: header.row.max(1),
        text: named.map(|heading| heading.name.clone()),
    }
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
    fn new(source: &Source, dialect: Dialect, options: &Options) -> Result<Self> {
        let mut text = Text::new(source, options)?;
        Ok(Self {
            core: ReaderBuilder::new().delimiter(dialect.separator).build(),
            dialect,
            is_fenced: text.peek(FENCE.len())?.starts_with(FENCE),
            is_export: options.is_export,
            text,
            rows_read: 0,
            buffer: vec![0; 1024],
        })
    }

    fn lines(mut self) -> impl Iterator<Item = Result<Line>> {
        std::iter::from_fn(move || self.next_line().transpose())
    }

    /// Rows are numbered as a spreadsheet shows them, so one that spans lines counts once.
    fn next_line(&mut self) -> Result<Option<Line>> {
        if self.is_at_end()? {
            return Ok(None);
        }
        self.text.start_row();
        self.rows_read += 1;
        let mut line = Line::numbered(self.rows_read);
        // The core would pass over an empty line, which in a file of one column may be a NULL.
        let has_return = self.text.skip(b'\r')?;
        let has_feed = self.text.skip(b'\n')?;
        if has_return || has_feed {
            return Ok(Some(line));
        }
        line.quotes_each_value = self.dialect.has_quoted_header;
        loop {
            let field = self.next_field(&line)?;
            if !field.is_quoted && !field.text.is_empty() {
                line.quotes_each_value = false;
            }
            line.put(
                line.width,
                cell_of(field.text, field.is_quoted, self.is_export),
            )?;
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
        if self.text.has_reached_fault() {
            return Err(self.text.fault_at(line.number, line.width + 1, raw));
        }
        let is_quoted = raw.starts_with(b"\"");
        if is_quoted && !self.is_closed(raw) {
            let start = raw.split(|byte| self.is_ending(byte)).next();
            return Err(ImportError::BadQuote {
                row: line.number,
                column: line.width + 1,
                text: start.map(|start| String::from_utf8_lossy(start).into_owned()),
            });
        }
        if raw.ends_with(b"\r") {
            self.text.skip(b'\n')?;
        }
        Ok(Field {
            text: String::from_utf8_lossy(&self.buffer[..length]).into_owned(),
            is_quoted,
            ends_row,
        })
    }

    /// The core silently takes an open quote to run to the end of the file, and drops the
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

fn cell_of(text: String, is_quoted: bool, is_export: Option<bool>) -> Cell {
    let text = without_inner_marks(text);
    match (text.as_str(), is_export) {
        ("", _) if is_quoted => Cell::EmptyText,
        ("", _) => Cell::Empty,
        ("NULL", _) if !is_quoted => Cell::NullWord,
        (_, None) if looks_escaped(&text) => Cell::Escaped(text),
        (_, Some(true)) if looks_escaped(&text) => Cell::Text(text[1..].to_owned()),
        _ => Cell::Text(text),
    }
}
