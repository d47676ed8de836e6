//! A call's access to a database: its deadline, leases and retries, its rows under the privacy rules,
//! and its names.

mod database;
pub mod names;
pub mod privacy;
pub mod rows;
pub mod schemas;
mod sharing;
mod silence;
pub mod sources;

pub use self::database::{Database, DatabaseError};
