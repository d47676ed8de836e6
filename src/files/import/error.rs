//! Why a file cannot be read, and the limits that the messages name.

use crate::memory::Shortage;
use crate::text::abbreviate;

pub const MAX_FILE_BYTES: u64 = 64 << 20;
pub const MAX_UNPACKED_BYTES: u64 = 512 << 20;
pub const MAX_CELLS: usize = 5_000_000;
/// No table of SQL Server can have more.
pub const MAX_COLUMNS: usize = 30_000;
/// How many rows that are not blank may stand above the header.
pub const MAX_TITLE_ROWS: usize = 20;
const QUOTED_BYTES: usize = 60;

pub type Result<T> = std::result::Result<T, ImportError>;

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("The file's name must end in .csv, .tsv, .txt or .xlsx.")]
    UnknownFormat,
    #[error("The file cannot be read: {0}.")]
    Io(#[from] std::io::Error),
    #[error("The file is a link, a folder or a device.")]
    NotAFile,
    #[error("The file is too large: the limits are 64 MB, 512 MB unpacked, and {MAX_CELLS} cells.")]
    TooLarge,
    #[error("Row {row} has more than {MAX_COLUMNS} cells.")]
    TooWide { row: u32 },
    #[error(transparent)]
    Memory(#[from] Shortage),
    #[error("The file changed while it was read.")]
    Changed,
    #[error("The file is not saved as UTF-8 or as Unicode text.")]
    NotUnicode,
    #[error("The file cannot be read as a workbook: {0}.")]
    NotAWorkbook(String),
    #[error("None of the file's first {MAX_TITLE_ROWS} rows names a column of the table.")]
    NoHeader,
    #[error("The sheets {} each name columns of the table.", .0.join(", "))]
    SeveralSheets(Vec<String>),
    #[error("A quote in row {row}, column {column} is not closed, or has text after it{}.", aside(.text))]
    BadQuote {
        row: u32,
        column: usize,
        text: Option<String>,
    },
    #[error("Row {row} has {found} cells, and the header has {expected}.")]
    Ragged {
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
        if let Self::BadQuote { text, .. } | Self::Unnamed { text, .. } = &mut self {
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
