//! The rows that belong with some others, by the links between their tables.
//!
//! A read leaves the following to the server, so its counts are true however many rows there are. A write needs each of
//! its rows, and follows a self-reference to its end, so `Family` reads them level by level.

mod family;
pub mod links;
mod paths;
mod referrers;
mod related;

pub use self::family::{Family, Member, Reach};
pub use self::links::{Basis, Link};
pub use self::paths::Wanted;
pub use self::referrers::{Deletion, Referrers, referrers};
pub use self::related::{Related, related};
