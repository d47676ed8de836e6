//! What to write, and where.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rust_xlsxwriter::utility::check_sheet_name;

use crate::files::error::{FileError, Result};

#[derive(Debug, Clone)]
pub struct Options {
    pub destination: Destination,
    pub format: Format,
    /// Whether to leave text as it is, even where a spreadsheet would run it as a formula.
    pub is_raw: bool,
    pub max_bytes: u64,
    /// The names of a workbook's first sheets.
    pub sheets: Vec<String>,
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

impl Options {
    /// Refuses names that the file could not have, before any query runs.
    pub fn check_sheets(&self) -> Result<()> {
        let mut seen = HashSet::new();
        for name in &self.sheets {
            let reason = if self.format != Format::Xlsx {
                "only a workbook has sheets"
            } else if check_sheet_name(name).is_err() || name.eq_ignore_ascii_case("History") {
                "a name has 1 to 31 characters, none of [ ] : * ? / \\, and no apostrophe at its ends, and is not History"
            } else if !seen.insert(name.to_lowercase()) {
                "it is given twice"
            } else {
                continue;
            };
            return Err(FileError::BadSheetName {
                name: name.clone(),
                reason,
            });
        }
        Ok(())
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
