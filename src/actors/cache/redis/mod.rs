//! What replicas share through Redis: their handles, and word of one another's writes.

mod link;
mod marks;
mod results;
mod store;

pub use self::store::RedisStore;
