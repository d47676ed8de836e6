//! Hiding tables and masking columns.
//!
//! The server says what each name in a text stands for, and a name that it does not know is refused.
//! A read then gets a masking subquery in place of each protected table. Any other text, such as a
//! write or a function's body, passes only if it cannot name a masked column.

mod blocked;
mod bypasses;
mod callers;
mod definitions;
mod facts;
mod freshness;
mod hidden;
mod judge;
mod known;
mod logic;
mod mask_sql;
mod masks;
mod queries;
mod rewrite;
mod scrub;
pub mod suggest;
mod system;
#[cfg(test)]
mod tests;
mod words;

pub use blocked::{Blocked, Cause, Need, SetOff};
pub use bypasses::outline_of;
pub use callers::Caller;
pub use facts::{Facts, STALE, tables_with_unread_formulas};
pub use hidden::{CatalogFilter, Hidden};
pub use judge::{Exposure, Purpose, judge_write, names_in_write, redefined_in};
pub use known::{Known, names_in};
pub use mask_sql::{MOST_HASHED_CHARACTERS, Masking, is_token, key_param};
pub use masks::masked_for_want_of_grant;
pub use queries::own_queries;
pub use rewrite::{MasksUsed, Protected, masks_on, protect};
pub use scrub::{HIDDEN_NAME, plan_without_values};
