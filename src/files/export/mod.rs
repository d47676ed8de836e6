//! The sink that writes a query's rows to a file, and each format.

mod csv;
mod draft;
mod encoder;
mod json_lines;
mod options;
mod part;
mod sink;
mod spool;
pub mod table;
mod writer;
mod xlsx;
mod xlsx_column;

pub use self::draft::save;
pub use self::options::{Destination, Format, Options};
pub use self::sink::{Export, Exported};
pub use self::xlsx::TextColumn;
