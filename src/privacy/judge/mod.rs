//! Judges a text that runs as it is: a write, or the body of a module. It passes only if it names
//! nothing hidden, and has no way to name a masked column.

mod change;
mod keys;
mod missing;
mod planting;
mod receivers;
mod state;
mod text;
mod triggers;
mod uses;
mod write;

pub use self::state::{Exposure, Purpose};
pub(super) use self::state::{Judge, MAX_DEPTH};
pub use self::uses::require_no_table_features;
pub use self::write::{judge_write, names_in_write, redefined_in};
