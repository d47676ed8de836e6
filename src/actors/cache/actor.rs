//! The actor that owns the copies. Its timer also has the handles' stores swept.

use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::time::Instant;

use super::copies::{Copies, Found, Loaded, Reply, StoredCopy};
use super::key::{CopyKey, Stale};
use super::lru::Rooms;
use super::stores::Stores;

const SWEEP_EVERY: Duration = Duration::from_secs(30);

pub enum Message {
    Find(CopyKey, Option<Instant>, Reply<Found>),
    Loaded(Loaded),
    Peek(Vec<CopyKey>, Reply<Vec<Option<StoredCopy>>>),
    Keep(CopyKey, StoredCopy),
    Invalidate(Stale),
    Sweep,
}

#[derive(Clone)]
pub struct CacheActor {
    pub rooms: Rooms,
    pub stores: Arc<Stores>,
}

impl Actor for CacheActor {
    type Msg = Message;
    type State = Copies;
    type Arguments = ();

    async fn pre_start(
        &self,
        myself: ActorRef<Message>,
        (): (),
    ) -> Result<Copies, ActorProcessingErr> {
        myself.send_interval(SWEEP_EVERY, || Message::Sweep);
        let report = move |loaded| _ = myself.cast(Message::Loaded(loaded));
        Ok(Copies::new(Arc::new(report), self.rooms))
    }

    async fn handle(
        &self,
        _: ActorRef<Message>,
        message: Message,
        copies: &mut Copies,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Find(key, since, reply) => copies.find(key, since, reply).await,
            Message::Loaded(loaded) => copies.end_load(loaded).await,
            Message::Peek(keys, reply) => _ = reply.send(copies.peek(keys).await),
            Message::Keep(key, copy) => copies.keep(key, copy).await,
            Message::Invalidate(stale) => copies.invalidate(&stale).await,
            Message::Sweep => {
                copies.sweep().await;
                let stores = self.stores.clone();
                tokio::spawn(async move { stores.sweep().await });
            }
        }
        Ok(())
    }
}
