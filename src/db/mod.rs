//! A call's access to a database: its deadline, leases and retries, its rows under the privacy rules,
//! and its names.

mod answers;
mod cached;
mod charged;
mod database;
mod error;
mod exact;
mod habits;
mod lookups;
pub mod names;
pub mod privacy;
mod query_list;
mod review;
pub mod rows;
pub mod schemas;
mod sharing;
mod silence;
pub mod sources;
mod user_rows;

pub use self::answers::answer;
pub use self::database::Database;
pub use self::error::DatabaseError;
pub use self::habits::habits;
pub use self::lookups::{Lookups, RecentLookups};
pub use self::review::review;
pub use self::user_rows::user_rows;
