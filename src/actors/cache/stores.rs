//! Which store keeps each kind of handle.

use super::folder::FolderStore;
use super::handle::{HandleKind, Store, StoreError};
use super::in_memory::MemoryStore;
use super::lru::Rooms;
use super::redis::RedisStore;
use crate::config::State;
use crate::memory::Budget;

pub enum Stores {
    Memory(MemoryStore),
    /// The folder takes only undo records.
    Folder(FolderStore, MemoryStore),
    Redis(RedisStore),
}

impl Stores {
    pub fn new(state: &State, rooms: Rooms, budget: &Budget) -> Self {
        let memory = MemoryStore::new(rooms, budget);
        match state {
            State::Memory => Self::Memory(memory),
            State::Folder(path) => Self::Folder(FolderStore::new(path), memory),
            State::Redis(url) => Self::Redis(RedisStore::new(url)),
        }
    }

    pub fn of(&self, kind: HandleKind) -> &dyn Store {
        match self {
            Self::Folder(folder, _) if kind == HandleKind::Undo => folder,
            Self::Memory(memory) | Self::Folder(_, memory) => memory,
            Self::Redis(redis) => redis,
        }
    }

    pub async fn check(&self) -> Result<(), StoreError> {
        match self {
            Self::Memory(_) => Ok(()),
            Self::Folder(folder, _) => folder.check().await,
            Self::Redis(redis) => redis.check().await,
        }
    }

    /// Removes what has expired. Redis does that itself.
    pub async fn sweep(&self) {
        match self {
            Self::Memory(memory) => memory.sweep().await,
            Self::Folder(folder, memory) => {
                memory.sweep().await;
                folder.sweep().await;
            }
            Self::Redis(_) => {}
        }
    }
}
