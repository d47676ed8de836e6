//! Execution plans: showplan XML into operators, and operators into findings. Pure: no I/O.

mod error;
mod estimates;
mod findings;
mod limits;
mod missing_index;
mod names;
mod operator;
mod patterns;
mod problem;
mod screen;
mod summary;
mod tree;
mod xml;

pub use error::{PlanError, XmlError};
pub use findings::Finding;
pub use limits::MAX_BYTES;
pub use missing_index::MissingIndex;
pub use summary::{Statement, Summary};
pub use tree::{Node, Tree};
pub use xml::{Element, each_element};
