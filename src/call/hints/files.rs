//! A file's failure as the caller sees it: with a code, and with what to do next.

use crate::error::{Code, Error};
use crate::files::FileError;
use crate::files::import::ImportError;

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        let (code, hint) = match &error {
            FileError::NotAPlainName { .. } | FileError::UnknownFormat => {
                (Code::InvalidArgument, "Give a name such as orders.csv.")
            }
            FileError::Exists(_) => (
                Code::InvalidArgument,
                "Choose another name, or set `overwrite`.",
            ),
            FileError::NotAFile(_) | FileError::BadSheetName { .. } => {
                (Code::InvalidArgument, "Choose another name.")
            }
            FileError::Folder { .. } => (
                Code::Unavailable,
                "The folder must exist, and this process must be able to write to it.",
            ),
            FileError::Io(_) => (
                Code::Unavailable,
                "Check that the disk has room, and that no other program has the file open.",
            ),
            FileError::TooLarge { .. } => (
                Code::Unsupported,
                "Export fewer rows or columns. Only the user can raise MSSQL_MAX_EXPORT_BYTES.",
            ),
            FileError::Memory(shortage) => return (*shortage).into(),
            FileError::Abandoned => (Code::Internal, "Repeat the call."),
            FileError::NoResult => (Code::InvalidArgument, "End the text with a SELECT."),
            FileError::SeveralTables => (
                Code::Unsupported,
                "Export to .xlsx, which has a sheet for each, or to .jsonl. Or select only one.",
            ),
            FileError::Inexact { .. } => (
                Code::Unsupported,
                "Cast large money to decimal(19,4), and split a FOR JSON or FOR XML text of more than 256 MB.",
            ),
            FileError::BeyondExcel(_) => (
                Code::Unsupported,
                "Export to .csv or .jsonl, or select less.",
            ),
        };
        Error::new(code, format!("{error} No file was written."), hint)
    }
}

impl From<ImportError> for Error {
    fn from(error: ImportError) -> Self {
        let hint = match &error {
            ImportError::UnknownFormat | ImportError::NotAWorkbook(_) => {
                "Ask the user to save it as CSV UTF-8, or as .xlsx with no password."
            }
            ImportError::Io(_) | ImportError::NotAFile => {
                "The user must put the file itself in MSSQL_FILES_DIR, and close it in other programs."
            }
            ImportError::Memory(shortage) => return (*shortage).into(),
            ImportError::Changed => "Repeat the call once the user has finished saving it.",
            ImportError::TooLarge | ImportError::TooWide { .. } => {
                "The user must load it another way, such as with bcp."
            }
            ImportError::NotInEncoding { .. } => {
                "`encoding` names the one that it was saved in. For Excel's plain CSV that is windows-1252 in western \
                 languages, and a file with NULs between its letters is utf-16le."
            }
            ImportError::NotJson { .. } => {
                "Each line must hold one whole object, as mssql_export writes them."
            }
            ImportError::Spill(_) => {
                let hint = "Nothing was written. The system's temporary folder must be writable, and have room for the rows.";
                return Error::new(Code::Unavailable, error.to_string(), hint);
            }
            ImportError::Empty => "Check the file, and any `sheet` and `range`.",
            ImportError::UnsureHeader { .. } => {
                "`header` true takes it for the header, and false for data."
            }
            ImportError::TwoHeaders { .. } => {
                "Give a `range` that starts with the header's row, as A5 does for row 5."
            }
            ImportError::UnsureSeparator { .. } => {
                "`separator` says which, or is none for a file of one column."
            }
            ImportError::Totals { .. } => {
                "If it is a total, give that `range`. If it is data, give a `range` that ends with it."
            }
            ImportError::SeveralSheets(_) | ImportError::NoSuchSheet { .. } => {
                "`sheet` names the one to read."
            }
            ImportError::UnusedOption(_) => "Leave it out.",
            ImportError::BadQuote { .. } | ImportError::Ragged { .. } => {
                "If that row is not part of the table, give a `range` without it. Otherwise check the `separator`. A value \
                 that holds it, a quote or a line break must stand in quotes, with each of its own quotes doubled."
            }
            ImportError::Unnamed { .. } => {
                "Give a `range` without that column. An import can also name it by its number in `columns`."
            }
        };
        Error::invalid(error.to_string(), hint)
    }
}
