//! Writing a query's rows to a file as they arrive, and reading rows from one.

pub mod cells;
mod csv;
mod draft;
mod export;
pub mod folder;
mod formula;
pub mod import;
mod json_lines;
mod spool;
pub mod table;
mod writer;
mod xlsx;
mod xlsx_column;

use std::io;
use std::path::{Path, PathBuf};

pub use self::draft::Destination;
pub use self::export::{Export, Exported, Options};
pub use self::xlsx::TextColumn;
use crate::driver::{Column, Value};

type Result<T> = std::result::Result<T, FileError>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Jsonl,
    Xlsx,
}

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("`file` must be a plain name, but {reason}.")]
    NotAPlainName { reason: &'static str },
    #[error("The file's name must end in .csv, .jsonl or .xlsx.")]
    UnknownFormat,
    #[error("{} exists already.", .0.display())]
    Exists(PathBuf),
    #[error("{} is a link, a folder or a device.", .0.display())]
    NotAFile(PathBuf),
    #[error("No file can be made in {}: {cause}.", folder.display())]
    Folder { folder: PathBuf, cause: io::Error },
    #[error("The file cannot be written: {0}.")]
    Io(#[from] io::Error),
    #[error("The file would be larger than {limit} bytes.")]
    TooLarge { limit: u64 },
    #[error("The query gave no result set.")]
    NoResult,
    #[error("The query gave result sets with different columns, and this format holds one table.")]
    SeveralTables,
    #[error("A value of column {column} in row {row} cannot be read exactly.")]
    Inexact { column: String, row: u64 },
    #[error("Excel cannot hold {0}.")]
    BeyondExcel(String),
}

/// Turns result sets into text, at the end of `out`.
trait Encoder: Send {
    fn start_set(&mut self, columns: &[Column], out: &mut Vec<u8>) -> Result<()>;

    fn add_row(&mut self, row: &[Value], out: &mut Vec<u8>);

    /// Gives the number of cells that were marked as text, so as not to be run as formulas.
    fn finish(&mut self, _out: &mut Vec<u8>) -> u64 {
        0
    }
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        match extension.to_str() {
            Some("csv") => Ok(Self::Csv),
            Some("jsonl") => Ok(Self::Jsonl),
            Some("xlsx") => Ok(Self::Xlsx),
            _ => Err(FileError::UnknownFormat),
        }
    }
}

/// The column names of a format that holds one table. Later result sets may only continue it.
#[derive(Default)]
struct OneTable(Option<Vec<String>>);

impl OneTable {
    /// Whether these columns start the table.
    fn starts_with(&mut self, columns: &[Column]) -> Result<bool> {
        let names: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
        match &self.0 {
            Some(first) if *first == names => Ok(false),
            Some(_) => Err(FileError::SeveralTables),
            None => {
                self.0 = Some(names);
                Ok(true)
            }
        }
    }
}
