//! Copies of what a database holds. The actor never loads one: it gives one caller the turn to do
//! that, and has the others wait.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache as Store;
use ractor::ActorRef;
use tokio::time::Instant;

use super::{Entry, MIB, Message, Reply, store};
use crate::actors::ConnectionId;
use crate::identity::{Caller, Digest};
use crate::text::same_name;
use crate::tsql::ObjectName;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct CopyKey {
    pub connection: ConnectionId,
    /// A copy that was made under other rules is never found.
    pub(in crate::actors) rights: Digest,
    pub(in crate::actors) caller: Caller,
    pub(in crate::actors) database: Option<Arc<str>>,
    pub subject: Subject,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    SchemaIndex,
    HiddenObjects,
    /// What the privacy rules need to know of one name.
    Name(ObjectName),
    /// The error of a catalog query that names a system view which the server lacks.
    Lacking(Digest),
    /// Of the query with its parameters and limits.
    Result(Digest),
}

/// Which copies may no longer be true. Two connections may lead to one database, and a view may
/// read another, so a write does not keep to its own.
#[derive(Debug, Clone)]
pub enum Stale {
    /// Every result.
    Rows,
    /// Every result, and the indexes of databases that may have this name.
    Schema(Option<Arc<str>>),
    Connection(ConnectionId),
}

#[derive(Clone)]
pub struct StoredCopy {
    pub value: Arc<dyn Any + Send + Sync>,
    pub bytes: usize,
    pub loaded: Instant,
    pub lifetime: Duration,
}

pub enum Found {
    Copy(StoredCopy),
    Nothing(Box<Turn>),
}

/// The turn to load a copy. Dropping it passes the turn on.
pub struct Turn {
    pub started: Instant,
    key: CopyKey,
    actor: ActorRef<Message>,
    copy: Option<StoredCopy>,
}

pub struct Loaded {
    key: CopyKey,
    copy: Option<StoredCopy>,
}

pub(super) struct Copies {
    results: Store<CopyKey, StoredCopy>,
    indexes: Store<CopyKey, StoredCopy>,
    loads: HashMap<CopyKey, Load>,
    actor: ActorRef<Message>,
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
    pub fn new(actor: ActorRef<Message>, capacity: usize) -> Self {
        Self {
            results: store(capacity),
            indexes: store(256 * MIB),
            loads: HashMap::new(),
            actor,
        }
    }

    pub async fn find(&mut self, key: CopyKey, loaded_since: Option<Instant>, reply: Reply<Found>) {
        let waiter = Waiter {
            loaded_since,
            reply,
        };
        let copy = self.store_for(&key).get(&key).await;
        if let Some(copy) = copy.filter(|copy| waiter.accepts(copy)) {
            let _ = waiter.reply.send(Found::Copy(copy));
        } else if let Some(load) = self.loads.get_mut(&key) {
            load.waiting.push(waiter);
        } else {
            self.give_turn(key, waiter, Vec::new());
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
        if let Some(copy) = copy.filter(|_| !is_stale) {
            for waiter in waiting.extract_if(.., |waiter| waiter.accepts(&copy)) {
                let _ = waiter.reply.send(Found::Copy(copy.clone()));
            }
            let store = self.store_for(&key);
            store.insert(key.clone(), copy).await;
            // Left to itself, moka evicts only after many inserts, and these can be megabytes each.
            store.run_pending_tasks().await;
        }
        if !waiting.is_empty() {
            let next = waiting.remove(0);
            self.give_turn(key, next, waiting);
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

    fn give_turn(&mut self, key: CopyKey, next: Waiter, waiting: Vec<Waiter>) {
        self.loads.insert(
            key.clone(),
            Load {
                waiting,
                is_stale: false,
            },
        );
        let _ = next.reply.send(Found::Nothing(Box::new(Turn {
            started: Instant::now(),
            key,
            actor: self.actor.clone(),
            copy: None,
        })));
    }

    fn store_for(&self, key: &CopyKey) -> &Store<CopyKey, StoredCopy> {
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

impl Stale {
    fn covers(&self, key: &CopyKey) -> bool {
        let is_result = matches!(key.subject, Subject::Result(_));
        match (self, &key.database) {
            (Stale::Rows, _) => is_result,
            (Stale::Schema(Some(changed)), Some(name)) => is_result || same_name(changed, name),
            (Stale::Schema(_), _) => true,
            (Stale::Connection(id), _) => *id == key.connection,
        }
    }
}

impl Turn {
    pub fn finish(mut self, copy: StoredCopy) {
        self.copy = Some(copy);
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let loaded = Loaded {
            key: self.key.clone(),
            copy: self.copy.take(),
        };
        let _ = self.actor.cast(Message::Loaded(loaded));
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
