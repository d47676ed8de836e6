//! Why a file cannot be named or written.

use std::io;
use std::path::PathBuf;

use crate::memory::Shortage;

pub type Result<T> = std::result::Result<T, FileError>;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("`file` must be a plain name, but {reason}.")]
    NotAPlainName { reason: &'static str },
    #[error("The file's name must end in .csv, .jsonl or .xlsx.")]
    UnknownFormat,
    #[error("{name} cannot be in `sheets`: {reason}.")]
    BadSheetName { name: String, reason: &'static str },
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
    #[error(transparent)]
    Memory(#[from] Shortage),
    #[error("The call ended before the file was whole.")]
    Abandoned,
    #[error("The query gave no result set.")]
    NoResult,
    #[error("The query gave result sets with different columns, and this format holds one table.")]
    SeveralTables,
    #[error("A value of column {column} in row {row} cannot be read exactly.")]
    Inexact { column: String, row: u64 },
    #[error("Excel cannot hold {0}.")]
    BeyondExcel(String),
}
