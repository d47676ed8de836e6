//! Everything that is remembered between calls.
//!
//! Copies (results and schema indexes) may be lost at any time, and are then loaded again. An actor owns
//! them. Handles (pages, plans, tokens and undo records) were promised to a caller. Each call's own task
//! goes to their `Store`, whether that is in memory, in a folder or in Redis.

mod actor;
mod client;
mod copies;
mod folder;
mod handle;
mod in_memory;
mod key;
mod lru;
mod redis;
mod stores;

pub use self::client::{Cache, Cached, Loading, Lookup};
pub use self::handle::{Handle, HandleKey, HandleKind, StoreError};
pub use self::key::{CopyKey, Stale, Subject};
