//! Execution plans: showplan XML into operators, and operators into findings. Pure: no I/O.

mod findings;
mod missing_index;
mod operator;
mod summary;
mod xml;

pub use missing_index::MissingIndex;
pub use summary::{Statement, Summary};
pub use xml::MAX_BYTES;
