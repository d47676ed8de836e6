//! A call's way to the copies and the handles.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::actor::{CacheActor, Message};
use super::copies::{Found, StoredCopy};
use super::handle::{Handle, HandleKey, HandleKind, StoreError};
use super::key::{CopyKey, Stale};
use super::lru::{self, Rooms};
use super::stores::Stores;
use crate::actors::address::Address;
use crate::actors::supervisor::{Supervised, Tree};
use crate::config::Settings;
use crate::driver::{Output, Row};
use crate::identity::Caller;
use crate::memory::Budget;
use crate::telemetry::metrics::METRICS;

const CHECKED_COPY_LIFETIME: Duration = Duration::from_secs(60 * 60);
/// A larger one would push many others out of Redis.
const LARGEST_SHARED_RESULT: usize = 2 << 20;
/// The most that a reply waits for its result to be stored.
const SHARING_TIME: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Cache {
    actor: Address<Message>,
    stores: Arc<Stores>,
    budget: Budget,
}

pub struct Cached<T> {
    pub value: Arc<T>,
    /// When its load began.
    pub loaded: Instant,
    /// Whether another call loaded it.
    pub is_shared: bool,
}

/// Which copy a call wants.
#[derive(Clone)]
pub struct Lookup {
    pub key: CopyKey,
    pub lifetime: Duration,
    /// An older copy will not do.
    pub loaded_since: Option<Instant>,
}

/// What a load has found.
pub struct Loading<T> {
    pub value: T,
    pub bytes: usize,
    /// How long ago another replica read it, if one did.
    pub age: Option<Duration>,
}

impl<T> Cached<T> {
    /// A value that its call loaded for itself.
    pub fn unshared(value: T) -> Self {
        Self {
            value: Arc::new(value),
            loaded: Instant::now(),
            is_shared: false,
        }
    }
}

impl Cache {
    pub(in crate::actors) fn start(
        tree: &Tree,
        settings: &Settings,
        budget: &Budget,
    ) -> (Self, Supervised) {
        let rooms = Rooms::within(settings.max_memory, settings.largest_result());
        let stores = Arc::new(Stores::new(&settings.state, rooms, budget));
        let actor = CacheActor {
            rooms,
            stores: stores.clone(),
        };
        let (actor, supervised) = tree.supervise("cache".to_owned(), actor);
        let cache = Self {
            actor,
            stores,
            budget: budget.clone(),
        };
        (cache, supervised)
    }

    /// Whether other replicas find its handles.
    pub fn is_shared(&self) -> bool {
        matches!(*self.stores, Stores::Redis(_))
    }

    pub fn keeps_undo_outside(&self) -> bool {
        !matches!(*self.stores, Stores::Memory(_))
    }

    /// Whether the store outside the process, if there is one, can be used.
    pub async fn check(&self) -> Result<(), StoreError> {
        self.stores.check().await
    }

    /// The copy, from the cache or else from `load`.
    ///
    /// Callers that ask for one key at once share one load. Should it fail, the next of them runs
    /// its own, so that one caller's deadline is never another's.
    pub async fn copy<T: Any + Send + Sync, E>(
        &self,
        lookup: Lookup,
        load: impl Future<Output = Result<Loading<T>, E>>,
    ) -> Result<Cached<T>, E> {
        if let Stores::Redis(redis) = &*self.stores {
            let actor = self.actor.clone();
            let forget = move |stale| actor.tell(Message::Invalidate(stale));
            Box::pin(redis.marks.catch_up(forget)).await;
        }
        let find = |reply| Message::Find(lookup.key.clone(), lookup.loaded_since, reply);
        match self.actor.ask(find).await {
            Found::Copy(copy) => {
                METRICS.cache_hits.add(1);
                Ok(Cached {
                    value: copy
                        .value
                        .downcast()
                        .expect("a key's subject decides its type"),
                    loaded: copy.loaded,
                    is_shared: true,
                })
            }
            Found::Nothing(loader) => {
                let Loading { value, bytes, age } = load.await?;
                METRICS.cache_misses.add(1);
                let is_shared = age.is_some();
                let age = age.unwrap_or_default();
                let cached = Cached {
                    value: Arc::new(value),
                    loaded: loader.started.checked_sub(age).unwrap_or(loader.started),
                    is_shared,
                };
                loader.finish(StoredCopy {
                    _charge: lru::charge(&self.budget, bytes),
                    value: cached.value.clone(),
                    bytes,
                    loaded: cached.loaded,
                    lifetime: lookup.lifetime.saturating_sub(age),
                });
                Ok(cached)
            }
        }
    }

    /// A result that another replica has read, or else that of `read`, which they then get.
    pub async fn result<R: Row, E>(
        &self,
        lookup: &Lookup,
        read: impl Future<Output = Result<Output<R>, E>>,
    ) -> Result<Loading<Output<R>>, E> {
        let loading = |value: Output<R>, age| Loading {
            bytes: value.bytes(),
            value,
            age,
        };
        let (Stores::Redis(redis), Some(codec)) = (&*self.stores, R::CODEC) else {
            return Ok(loading(read.await?, None));
        };
        let (place, found) = Box::pin(redis.find_result(&lookup.key)).await.unzip();
        if let Some(found) = found.flatten().filter(|it| it.age < lookup.lifetime)
            && let Some(output) = (codec.decode)(&found.text)
        {
            return Ok(loading(output, Some(found.age)));
        }
        let output = read.await?;
        if let Some(place) = place.filter(|_| output.bytes() <= LARGEST_SHARED_RESULT) {
            let text = (codec.encode)(&output);
            let sharing = redis.share_result(place, &text, lookup.lifetime);
            let _ = timeout(SHARING_TIME, Box::pin(sharing)).await;
        }
        Ok(loading(output, None))
    }

    /// The copies that are at hand. This and `keep` are for copies that are checked against the server
    /// at each use, so that it does no harm if one is stale.
    pub async fn peek<T: Any + Send + Sync>(&self, keys: &[CopyKey]) -> Vec<Option<Arc<T>>> {
        let copies = self
            .actor
            .ask(|reply| Message::Peek(keys.to_vec(), reply))
            .await;
        let value = |copy: Option<StoredCopy>| copy?.value.downcast().ok();
        copies.into_iter().map(value).collect()
    }

    pub fn keep<T: Any + Send + Sync>(&self, key: CopyKey, value: Arc<T>, bytes: usize) {
        let copy = StoredCopy {
            _charge: lru::charge(&self.budget, bytes),
            value,
            bytes,
            loaded: Instant::now(),
            lifetime: CHECKED_COPY_LIFETIME,
        };
        self.actor.tell(Message::Keep(key, copy));
    }

    /// Any lookup that this process makes after this sees it.
    pub fn invalidate(&self, stale: Stale) {
        self.actor.tell(Message::Invalidate(stale));
    }

    /// Tells the other replicas, whose next lookup then sees it.
    pub async fn announce(&self, stale: &Stale) {
        if let Stores::Redis(redis) = &*self.stores {
            Box::pin(redis.marks.announce(stale)).await;
        }
    }

    pub async fn put(&self, key: &HandleKey, handle: Handle) -> Result<(), StoreError> {
        self.stores.of(key.kind).put(key, handle).await
    }

    /// Fails if it is known now that a handle of this kind and size could not be kept.
    pub async fn require_room(&self, kind: HandleKind, bytes: usize) -> Result<(), StoreError> {
        self.stores.of(kind).require_room(kind, bytes).await
    }

    pub async fn get(&self, key: &HandleKey, part: &str) -> Result<Option<String>, StoreError> {
        self.stores.of(key.kind).get(key, part).await
    }

    /// Also removes the handle. Of any number of callers that race for a token, one gets it.
    pub async fn take(&self, key: &HandleKey, part: &str) -> Result<Option<String>, StoreError> {
        self.stores.of(key.kind).take(key, part).await
    }

    /// That part of each of the caller's handles of one kind, in no order.
    pub async fn list(
        &self,
        caller: &Caller,
        kind: HandleKind,
        part: &str,
    ) -> Result<Vec<String>, StoreError> {
        self.stores.of(kind).list(caller, kind, part).await
    }
}
