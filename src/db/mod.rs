//! A call's access to a database: its deadline, leases and retries, its rows under the privacy rules,
//! and its names.

mod cached;
mod charged;
mod database;
mod error;
mod exact;
pub mod names;
pub mod privacy;
mod query_list;
pub mod rows;
pub mod schemas;
mod sharing;
mod silence;
pub mod sources;
mod user_rows;

pub use self::database::Database;
pub use self::error::DatabaseError;
pub use self::user_rows::user_rows;
