//! The table in a file: its header, and the rows below it.

use std::path::Path;

use super::delimited::Delimited;
use super::error::{ImportError, Result};
use super::header::{Header, Heading, IsColumn};
use super::headings::Doubtful;
use super::json_lines::JsonLines;
use super::line::{Format, Shape, within};
use super::options::Options;
use super::read_as::ReadAs;
use super::reader::Reader;
use super::rows::{Grid, Rows};
use super::sheet_choice::Listed;
use super::source::Source;
use super::workbook::Workbook;
use crate::identity::Digest;

const EXTENSIONS: [&str; 5] = ["csv", "tsv", "txt", "jsonl", "xlsx"];

pub struct Sheet {
    pub options: Options,
    /// All those of its workbook.
    pub sheets: Vec<Listed>,
    grid: Grid,
    format: Box<dyn Format>,
    source: Source,
}

/// The extension in lower case, if it is that of a format which can be read.
pub fn known_extension(path: &Path) -> Option<&'static str> {
    let extension = path.extension()?;
    EXTENSIONS
        .into_iter()
        .find(|known| extension.eq_ignore_ascii_case(known))
}

impl Sheet {
    pub fn open(
        path: &Path,
        reader: &Reader,
        options: &Options,
        is_column: IsColumn,
    ) -> Result<Self> {
        let extension = known_extension(path).ok_or(ImportError::UnknownFormat)?;
        require_used(options, extension)?;
        let source = Source::open(path, reader)?;
        let mut sheets = Vec::new();
        let (format, header): (Box<dyn Format>, Header) = match extension {
            "xlsx" => {
                let (workbook, header, listed) = Workbook::open(&source, options, is_column)?;
                sheets = listed;
                (Box::new(workbook), header)
            }
            "jsonl" => {
                let (lines, header) = JsonLines::open(&source, options)?;
                (Box::new(lines), header)
            }
            _ => {
                let (text, header) =
                    Delimited::open(&source, extension == "csv", options, is_column)?;
                (Box::new(text), header)
            }
        };
        Ok(Self {
            options: options.clone(),
            sheets,
            grid: Grid::new(header, format.allows_short_lines(), format.shape(), options),
            format,
            source,
        })
    }

    pub fn headings(&self) -> &[Heading] {
        &self.grid.header.headings
    }

    pub fn header_row(&self) -> u32 {
        self.grid.header.row
    }

    /// Refuses a header that may as well be data.
    pub fn require_sure_header(&self) -> Result<()> {
        self.grid.header.require_sure()
    }

    /// Whether nothing but its place shows that the header is one.
    pub fn has_unknown_header(&self) -> bool {
        let is_said = self.options.has_header.is_some() || self.options.is_export == Some(true);
        self.grid.header.known_names == 0 && !is_said && self.shape() != Shape::Records
    }

    pub fn shape(&self) -> Shape {
        self.format.shape()
    }

    /// What is known before its rows are read.
    pub fn read_as(&self) -> ReadAs {
        let mut read_as = ReadAs {
            header: self.options.has_header != Some(false),
            ..ReadAs::default()
        };
        self.format.describe(&mut read_as);
        read_as
    }

    /// Reads the file again from its start.
    pub fn rows(&mut self, doubtful: Doubtful) -> Result<Rows<'_>> {
        let (read_as, notice) = (self.read_as(), self.format.notice());
        let lines = within(self.format.lines()?, self.options.area);
        Ok(Rows::new(lines, &self.grid, doubtful, read_as, notice))
    }

    /// Gives the digest of the file's bytes, and fails unless every pass has read those same bytes.
    pub fn close(self) -> Result<Digest> {
        self.source.digest()
    }
}

/// An option that did nothing would leave its caller believing that it had.
fn require_used(options: &Options, extension: &str) -> Result<()> {
    let (is_workbook, is_json) = (extension == "xlsx", extension == "jsonl");
    let unused = [
        ("sheet", options.sheet.is_some() && !is_workbook),
        ("encoding", options.encoding.is_some() && is_workbook),
        (
            "separator",
            options.separator.is_some() && (is_workbook || is_json),
        ),
        ("header", options.has_header == Some(false) && is_json),
        ("range", options.area != Default::default() && is_json),
    ];
    match unused.into_iter().find(|(_, is_unused)| *is_unused) {
        Some((name, _)) => Err(ImportError::UnusedOption(name)),
        None => Ok(()),
    }
}
