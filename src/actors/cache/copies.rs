//! Copies of what a database holds. The actor never loads one: it makes one caller the loader, and
//! has the others wait.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::key::{CopyKey, Stale, Subject};
use super::lru::{self, Entry, Lru, Rooms};
use crate::memory::Charge;

pub type Reply<T> = oneshot::Sender<T>;
/// Tells the actor that a load has ended.
pub type ReportLoad = Arc<dyn Fn(Loaded) + Send + Sync>;

#[derive(Clone)]
pub struct StoredCopy {
    pub value: Arc<dyn Any + Send + Sync>,
    pub bytes: usize,
    pub _charge: Arc<Charge>,
    pub loaded: Instant,
    pub lifetime: Duration,
}

pub enum Found {
    Copy(StoredCopy),
    Nothing(Box<Loader>),
}

/// The task of loading a copy. Dropping it passes the task to the next caller who waits.
pub struct Loader {
    pub started: Instant,
    key: CopyKey,
    report: ReportLoad,
    copy: Option<StoredCopy>,
}

pub struct Loaded {
    key: CopyKey,
    copy: Option<StoredCopy>,
}

pub struct Copies {
    results: Lru<CopyKey, StoredCopy>,
    indexes: Lru<CopyKey, StoredCopy>,
    loads: HashMap<CopyKey, Load>,
    report: ReportLoad,
}

struct Waiter {
    loaded_since: Option<Instant>,
    reply: Reply<Found>,
}

struct Load {
    waiting: Vec<Waiter>,
    /// Something changed after it began, so what it finds must not be shared.
    is_stale: bool,
}

impl Copies {
    pub fn new(report: ReportLoad, rooms: Rooms) -> Self {
        Self {
            results: lru::with_capacity(rooms.results),
            indexes: lru::with_capacity(rooms.indexes),
            loads: HashMap::new(),
            report,
        }
    }

    pub async fn find(&mut self, key: CopyKey, loaded_since: Option<Instant>, reply: Reply<Found>) {
        let waiter = Waiter {
            loaded_since,
            reply,
        };
        if let Some(copy) = self.store_for(&key).get(&key).await
            && waiter.accepts(&copy)
        {
            let _ = waiter.reply.send(Found::Copy(copy));
        } else if let Some(load) = self.loads.get_mut(&key) {
            load.waiting.push(waiter);
        } else {
            self.start_load(key, waiter, Vec::new());
        }
    }

    pub async fn peek(&self, keys: Vec<CopyKey>) -> Vec<Option<StoredCopy>> {
        let mut copies = Vec::new();
        for key in keys {
            copies.push(self.store_for(&key).get(&key).await);
        }
        copies
    }

    pub async fn keep(&self, key: CopyKey, copy: StoredCopy) {
        self.store_for(&key).insert(key, copy).await;
    }

    pub async fn end_load(&mut self, Loaded { key, copy }: Loaded) {
        let Some(Load {
            mut waiting,
            is_stale,
        }) = self.loads.remove(&key)
        else {
            return;
        };
        waiting.retain(|waiter| !waiter.reply.is_closed());
        if let Some(copy) = copy
            && !is_stale
        {
            let (served, others): (Vec<_>, _) = waiting
                .into_iter()
                .partition(|waiter| waiter.accepts(&copy));
            waiting = others;
            for waiter in served {
                let _ = waiter.reply.send(Found::Copy(copy.clone()));
            }
            let store = self.store_for(&key);
            store.insert(key.clone(), copy).await;
            // Left to itself, moka evicts only after many inserts, and these can be megabytes each.
            store.run_pending_tasks().await;
        }
        if !waiting.is_empty() {
            let next = waiting.remove(0);
            self.start_load(key, next, waiting);
        }
    }

    pub async fn invalidate(&mut self, stale: &Stale) {
        for (key, load) in &mut self.loads {
            load.is_stale |= stale.covers(key);
        }
        for store in [&self.results, &self.indexes] {
            let keys: Vec<_> = store
                .iter()
                .map(|(key, _)| key)
                .filter(|key| stale.covers(key))
                .collect();
            for key in keys {
                store.invalidate(&*key).await;
            }
        }
    }

    pub async fn sweep(&self) {
        self.results.run_pending_tasks().await;
        self.indexes.run_pending_tasks().await;
    }

    fn start_load(&mut self, key: CopyKey, next: Waiter, waiting: Vec<Waiter>) {
        self.loads.insert(
            key.clone(),
            Load {
                waiting,
                is_stale: false,
            },
        );
        let _ = next.reply.send(Found::Nothing(Box::new(Loader {
            started: Instant::now(),
            key,
            report: self.report.clone(),
            copy: None,
        })));
    }

    fn store_for(&self, key: &CopyKey) -> &Lru<CopyKey, StoredCopy> {
        match key.subject {
            Subject::Result(_) => &self.results,
            _ => &self.indexes,
        }
    }
}

impl Waiter {
    fn accepts(&self, copy: &StoredCopy) -> bool {
        self.loaded_since.is_none_or(|since| copy.loaded >= since)
    }
}

impl Loader {
    pub fn finish(mut self, copy: StoredCopy) {
        self.copy = Some(copy);
    }
}

impl Drop for Loader {
    fn drop(&mut self) {
        let loaded = Loaded {
            key: self.key.clone(),
            copy: self.copy.take(),
        };
        (self.report)(loaded);
    }
}

impl Entry for StoredCopy {
    fn bytes(&self) -> usize {
        self.bytes
    }

    fn lifetime(&self) -> Duration {
        self.lifetime
    }
}
