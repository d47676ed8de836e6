//! Reading a table from a file as people save it.
//!
//! A `Sheet` finds its header when it is opened. It then gives its rows one at a time, as often as it is
//! asked, and keeps none. A `Reader` runs that work within a call's deadline and memory.

mod cell;
mod delimited;
mod error;
mod footer;
mod formatted;
mod header;
mod headings;
mod json_lines;
mod layout;
mod line;
mod merged;
mod options;
mod read_as;
mod reader;
mod row_set;
mod rows;
mod sheet;
mod sheet_choice;
mod source;
#[cfg(test)]
pub(super) mod tests;
mod text;
mod workbook;

pub use self::cell::Cell;
pub use self::error::{ImportError, MAX_COLUMNS, MAX_VALUE_BYTES, aside};
pub use self::formatted::Formatted;
pub use self::header::Heading;
pub use self::headings::Doubtful;
pub use self::line::Shape;
pub use self::options::{Area, DateOrder, NO_SEPARATOR, Options};
pub use self::read_as::ReadAs;
pub use self::reader::Reader;
pub use self::rows::Row;
pub use self::sheet::{Sheet, known_extension};
pub use self::sheet_choice::Listed;
