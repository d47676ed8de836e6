//! A map in memory that is bounded in bytes, and whose entries each have a lifetime of their own.

use std::time::Duration;

pub use moka::future::Cache as Lru;

pub const MIB: usize = 1 << 20;
pub const ENTRY_OVERHEAD: usize = 512;

/// What moka must know of an entry.
pub trait Entry: Send + Sync + 'static {
    fn bytes(&self) -> usize;
    fn lifetime(&self) -> Duration;
}

struct OwnLifetime;

impl<K, V: Entry> moka::Expiry<K, V> for OwnLifetime {
    fn expire_after_create(&self, _: &K, entry: &V, _: std::time::Instant) -> Option<Duration> {
        Some(entry.lifetime())
    }

    fn expire_after_update(
        &self,
        _: &K,
        entry: &V,
        _: std::time::Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        Some(entry.lifetime())
    }
}

pub fn with_capacity<K, V>(capacity: usize) -> Lru<K, V>
where
    K: std::hash::Hash + Eq + Send + Sync + 'static,
    V: Entry + Clone,
{
    Lru::builder()
        .max_capacity(capacity as u64)
        // The default policy may turn a new entry away, and its cursor or token has been promised.
        .eviction_policy(moka::policy::EvictionPolicy::lru())
        .weigher(|_, entry: &V| u32::try_from(entry.bytes() + ENTRY_OVERHEAD).unwrap_or(u32::MAX))
        .expire_after(OwnLifetime)
        .build()
}
