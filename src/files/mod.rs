//! Writing a query's rows to a file as they arrive, and reading rows from one.

pub mod cells;
mod error;
mod export;
pub mod folder;
pub mod formula;
pub mod import;

pub use self::error::FileError;
pub use self::export::{Destination, Export, Exported, Format, Options, TextColumn, save, table};
