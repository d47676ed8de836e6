//! Reading a table from a file as people save it.
//!
//! A `Sheet` finds its header when it is opened. It then gives its rows one at a time, as often as it is
//! asked, and keeps none. A `Reader` runs that work within a call's deadline and memory.

mod cell;
mod delimited;
mod error;
mod formatted;
mod header;
mod headings;
mod layout;
mod line;
mod merged;
mod reader;
mod row_set;
mod sheet;
mod source;
#[cfg(test)]
pub(super) mod tests;
mod text;
mod workbook;

pub use self::cell::Cell;
pub use self::error::{ImportError, aside};
pub use self::formatted::Formatted;
pub use self::headings::Doubtful;
pub use self::line::Shape;
pub use self::reader::Reader;
pub use self::sheet::Sheet;
