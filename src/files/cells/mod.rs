//! A file's cells as their columns' values, and the types that would hold them.

mod convention;
mod conversion;
mod date;
mod inference;
mod number;
mod rounding;
mod value;

pub use self::conversion::{Converted, Destination, Target, convert};
pub use self::inference::{Inferred, infer};
