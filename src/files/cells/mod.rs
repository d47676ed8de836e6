//! A file's cells as their columns' values.

mod convention;
mod date;
mod number;
mod survey;
mod value;

pub use self::survey::Survey;
pub use self::value::value_of;
