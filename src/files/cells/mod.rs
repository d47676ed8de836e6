//! A file's cells as their columns' values.

mod convention;
mod date;
mod number;
mod value;

pub use self::convention::conventions;
pub use self::value::value_of;
