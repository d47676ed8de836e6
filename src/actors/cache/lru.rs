//! A map in memory that is bounded in bytes, and whose entries each have a lifetime of their own.

use std::sync::Arc;
use std::time::Duration;

pub use moka::future::Cache as Lru;

use crate::memory::{Budget, Charge};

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

/// The room of each map in a budget of this size. Its entries are charged to that budget too.
#[derive(Clone, Copy)]
pub struct Rooms {
    pub pages: usize,
    pub results: usize,
    pub indexes: usize,
    pub plans: usize,
    pub tokens: usize,
    pub undo_records: usize,
}

impl Rooms {
    pub fn within(budget: usize, largest_result: usize) -> Self {
        let for_results = (3 * largest_result).max(32 * MIB);
        Self {
            pages: for_results.min(budget / 4),
            results: for_results.min(budget / 8),
            indexes: (256 * MIB).min(budget / 2),
            plans: (32 * MIB).min(budget / 8),
            tokens: (32 * MIB).min(budget / 16),
            undo_records: (256 * MIB).min(budget / 2),
        }
    }
}

/// For an entry of this size. Whoever made it has been charged for it, so it is never refused.
pub fn charge(budget: &Budget, bytes: usize) -> Arc<Charge> {
    let mut charge = budget.charge();
    charge.set(bytes + ENTRY_OVERHEAD);
    Arc::new(charge)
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
