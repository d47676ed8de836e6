//! Why a file cannot be read, and the limits that the messages name.

use crate::memory::Shortage;
use crate::text::abbreviate;

pub const MAX_FILE_BYTES: u64 = 64 << 20;
pub const MAX_UNPACKED_BYTES: u64 = 512 << 20;
/// Of the rows as they go to the server. One shared text can stand in every cell of a small workbook.
pub const MAX_VALUE_BYTES: usize = 256 << 20;
pub const MAX_CELLS: usize = 5_000_000;
/// No table of SQL Server can have more.
pub const MAX_COLUMNS: usize = 30_000;
/// How many rows that are not blank may stand above the header.
pub const MAX_TITLE_ROWS: usize = 20;
const QUOTED_BYTES: usize = 60;

pub type Result<T> = std::result::Result<T, ImportError>;

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("The file's name must end in .csv, .tsv, .txt, .jsonl or .xlsx.")]
    UnknownFormat,
    #[error("The file cannot be read: {0}.")]
    Io(#[from] std::io::Error),
    #[error("The file is a link, a folder or a device.")]
    NotAFile,
    #[error(
        "The file is too large: the limits are 64 MB, 512 MB unpacked, 256 MB of values, and {MAX_CELLS} cells."
    )]
    TooLarge,
    #[error("Row {row} has more than {MAX_COLUMNS} cells.")]
    TooWide { row: u32 },
    #[error(transparent)]
    Memory(#[from] Shortage),
    #[error("The file changed while it was read.")]
    Changed,
    #[error("Row {row}, column {column} is not valid {encoding}{}.", aside(.text))]
    NotInEncoding {
        encoding: &'static str,
        row: u32,
        column: usize,
        text: Option<String>,
    },
    #[error("Row {row} is not a JSON object.")]
    NotJson { row: u32 },
    #[error("The rows cannot be kept in a temporary file: {0}.")]
    Spill(std::io::Error),
    #[error("The file cannot be read as a workbook: {0}.")]
    NotAWorkbook(String),
    #[error("There are no rows there.")]
    Empty,
    #[error("Row {row} may be the header or the first row of data, since column {column} has no words{}.", aside(.text))]
    UnsureHeader {
        row: u32,
        column: usize,
        text: Option<String>,
    },
    #[error(
        "Row {row} may be the header, but it has gaps, and row {rival} has words in every column."
    )]
    TwoHeaders { row: u32, rival: u32 },
    #[error("It is unclear which character separates the columns of row {row}{}.", aside(.text))]
    UnsureSeparator { row: u32, text: Option<String> },
    #[error("Row {row}, the last, may be a total or data{}. Without it the table is {without}.", aside(.text))]
    Totals {
        row: u32,
        without: String,
        text: Option<String>,
    },
    #[error("Any of the sheets {} could be meant.", .0.join(", "))]
    SeveralSheets(Vec<String>),
    #[error("There is no sheet {name}. The sheets are {}.", .known.join(", "))]
    NoSuchSheet { name: String, known: Vec<String> },
    #[error("`{0}` does not go with a file of this format.")]
    UnusedOption(&'static str),
    #[error("A quote in row {row}, column {column} is not closed, or has text after it{}.", aside(.text))]
    BadQuote {
        row: u32,
        column: usize,
        text: Option<String>,
    },
    #[error("Row {row} has {found} cells, and the header has {expected}{}.", aside(.text))]
    Ragged {
        text: Option<String>,
        row: u32,
        found: usize,
        expected: usize,
    },
    #[error("Row {row} has a value in column {column}, which has no name in the header{}.", aside(.text))]
    Unnamed {
        row: u32,
        column: usize,
        text: Option<String>,
    },
}

impl ImportError {
    pub fn without_text(mut self) -> Self {
        if let Self::BadQuote { text, .. }
        | Self::Unnamed { text, .. }
        | Self::Ragged { text, .. }
        | Self::NotInEncoding { text, .. }
        | Self::UnsureHeader { text, .. }
        | Self::UnsureSeparator { text, .. }
        | Self::Totals { text, .. } = &mut self
        {
            *text = None;
        }
        self
    }
}

/// Quotes a cell at the end of a sentence about it.
pub fn aside(text: &Option<String>) -> String {
    match text.as_deref() {
        None | Some("") => String::new(),
        Some(text) => format!(" (the file has `{}`)", abbreviate(text, QUOTED_BYTES)),
    }
}

pub fn unreadable(cause: impl std::fmt::Display) -> ImportError {
    ImportError::NotAWorkbook(cause.to_string())
}
