//! The schema that a migration aims at: the source's, except where that is not wanted or not safe.

mod choosing;
mod chosen;
mod conflicts;
mod obstacles;

pub use self::chosen::{Goal, Remark};
