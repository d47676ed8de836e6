//! Rows across tables and databases: comparing them, and following the links between them. Nothing here writes.
//!
//! | Files | Their job |
//! |---|---|
//! | `compare/` | How the rows of two tables or two queries differ |
//! | `follow/` | The rows that belong with some others |
//! | `tables`, `table_rows` | What is known of a table, and some of its rows in memory |
//! | `filter`, `lookup`, `supply` | Rows that are picked by a caller's filters, or by a list of values |
//! | `values` | When two values are the same, and how one is sent back to a server |

pub mod compare;
pub mod filter;
pub mod follow;
pub mod lookup;
pub mod supply;
mod table_rows;
pub mod tables;
pub mod values;

pub use self::table_rows::{TableRows, distinct_values, sort_key};
pub use self::tables::Tables;
