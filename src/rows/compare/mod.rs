//! How the rows of two tables or two queries differ.
//!
//! Both sides are read at once, and each row is kept only as hashes. The hashes are sorted and merged here, so neither
//! server's order or collation counts. The few rows that a reply or a sync needs whole are read again if they were not kept.

mod all_tables;
mod ledger;
mod merge;
mod pair;
mod queries;
mod report;
mod side;

pub use self::all_tables::all_tables;
pub use self::merge::{Compared, Differing};
pub use self::pair::{Choice, Pair};
pub use self::queries::{Outcome, Query, queries};
pub use self::report::{Report, Skipped};
pub use self::side::in_source;
