//! What to write, and where.

use std::path::{Path, PathBuf};

use crate::files::error::{FileError, Result};

#[derive(Debug, Clone)]
pub struct Options {
    pub destination: Destination,
    pub format: Format,
    /// Whether to leave text as it is, even where a spreadsheet would run it as a formula.
    pub is_raw: bool,
    pub max_bytes: u64,
}

#[derive(Debug, Clone)]
pub enum Destination {
    File {
        path: PathBuf,
        may_overwrite: bool,
    },
    /// It gets the bytes only at the end, since a query that is tried again cannot take them back.
    Stdout,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Jsonl,
    Xlsx,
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
