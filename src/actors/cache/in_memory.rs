//! Handles in this process's memory.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use super::handle::{Handle, HandleKey, HandleKind, Result, Store, require_within};
use super::lru::{self, ENTRY_OVERHEAD, Entry, Lru, Rooms};
use crate::identity::{Caller, Rights};
use crate::memory::{Budget, Charge};

type Shelf = Lru<HandleKey, Stored>;

pub struct MemoryStore {
    pages: Shelf,
    plans: Shelf,
    tokens: Shelf,
    job_replies: Shelf,
    undo_records: Shelf,
    budget: Budget,
}

#[derive(Clone)]
struct Stored {
    handle: Arc<Handle>,
    stored: Instant,
    rights: Rights,
    _charge: Arc<Charge>,
}

impl MemoryStore {
    pub fn new(rooms: Rooms, budget: &Budget) -> Self {
        Self {
            pages: lru::with_capacity(rooms.pages),
            plans: lru::with_capacity(rooms.plans),
            tokens: lru::with_capacity(rooms.tokens),
            job_replies: lru::with_capacity(rooms.results),
            undo_records: lru::with_capacity(rooms.undo_records),
            budget: budget.clone(),
        }
    }

    pub async fn sweep(&self) {
        for shelf in [
            &self.pages,
            &self.plans,
            &self.tokens,
            &self.job_replies,
            &self.undo_records,
        ] {
            shelf.run_pending_tasks().await;
        }
    }

    fn shelf(&self, kind: HandleKind) -> &Shelf {
        match kind {
            HandleKind::Pages | HandleKind::Result => &self.pages,
            HandleKind::Plan => &self.plans,
            HandleKind::Token | HandleKind::Session | HandleKind::Job => &self.tokens,
            HandleKind::JobReply => &self.job_replies,
            HandleKind::Undo => &self.undo_records,
        }
    }

    fn room(&self, kind: HandleKind) -> usize {
        self.shelf(kind).policy().max_capacity().unwrap_or(u64::MAX) as usize
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn put(&self, key: &HandleKey, handle: Handle) -> Result<()> {
        let (shelf, room) = (self.shelf(key.kind), self.room(key.kind));
        require_within(room, handle.bytes())?;
        if !key.caller.is_local() {
            let share = (room / 2).saturating_sub(handle.bytes());
            keep_within(shelf, &key.caller, share).await;
        }
        let stored = Stored {
            _charge: lru::charge(&self.budget, handle.bytes()),
            handle: Arc::new(handle),
            stored: Instant::now(),
            rights: key.rights(),
        };
        shelf.insert(key.clone(), stored).await;
        // Left to itself, moka evicts only after many inserts, and these can be megabytes each.
        shelf.run_pending_tasks().await;
        Ok(())
    }

    async fn require_room(&self, kind: HandleKind, bytes: usize) -> Result<()> {
        require_within(self.room(kind), bytes)
    }

    async fn get(&self, key: &HandleKey, part: &str) -> Result<Option<String>> {
        let stored = self.shelf(key.kind).get(key).await;
        Ok(stored.and_then(|stored| stored.part(&key.caller, part)))
    }

    async fn take(&self, key: &HandleKey, part: &str) -> Result<Option<String>> {
        let stored = self.shelf(key.kind).remove(key).await;
        Ok(stored.and_then(|stored| stored.part(&key.caller, part)))
    }

    async fn list(&self, caller: &Caller, kind: HandleKind, part: &str) -> Result<Vec<String>> {
        let own = self
            .shelf(kind)
            .iter()
            .filter(|(key, _)| key.caller == *caller);
        Ok(own
            .filter_map(|(_, stored)| stored.part(caller, part))
            .collect())
    }
}

/// Drops a caller's own oldest handles, so that they do not push out everyone else's.
async fn keep_within(shelf: &Shelf, caller: &Caller, share: usize) {
    let mut own: Vec<_> = shelf
        .iter()
        .filter(|(key, _)| key.caller == *caller)
        .collect();
    own.sort_by_key(|(_, stored)| std::cmp::Reverse(stored.stored));
    let mut bytes = 0;
    for (key, stored) in own {
        bytes += stored.bytes() + ENTRY_OVERHEAD;
        if bytes > share {
            shelf.invalidate(&*key).await;
        }
    }
}

impl Stored {
    /// moka's `remove` returns an entry that has expired, so the age is checked here.
    fn part(&self, caller: &Caller, name: &str) -> Option<String> {
        let has_expired = self.stored.elapsed() >= self.handle.lifetime;
        if has_expired || !caller.rights.include(&self.rights) {
            return None;
        }
        self.handle.parts.get(name).cloned()
    }
}

impl Entry for Stored {
    fn bytes(&self) -> usize {
        self.handle.bytes()
    }

    fn lifetime(&self) -> Duration {
        self.handle.lifetime
    }
}
