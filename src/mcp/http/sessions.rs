//! The handshakes of the Streamable HTTP sessions. After a restart of the transport, rmcp rebuilds
//! a session from its handshake when the client next uses it. So does another replica.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::transport::streamable_http_server::session::{
    SessionState, SessionStore, SessionStoreError,
};
use tokio::time::Instant;

use super::refusal::Refusal;
use crate::call::{Handle, HandleKey, HandleKind, Service};
use crate::identity::Caller;
use crate::json;
use crate::sync::locked;

const MAX_SESSIONS: usize = 1_000;
/// IDEs sit idle over a weekend, and few reopen a session by themselves.
pub const IDLE_TIME: Duration = Duration::from_secs(7 * 86_400);

pub struct Sessions {
    service: Arc<Service>,
    known: Mutex<HashMap<String, Stored>>,
}

struct Stored {
    state: SessionState,
    /// `None` only until the reply to the handshake is ready.
    owner: Option<String>,
    last_used: Instant,
}

impl Sessions {
    pub fn new(service: &Arc<Service>) -> Arc<Self> {
        Arc::new(Self {
            service: service.clone(),
            known: Mutex::default(),
        })
    }

    /// Gives a session that has just been opened to its caller.
    pub async fn claim(&self, id: &str, caller: &Caller) {
        let state = {
            let mut known = locked(&self.known);
            let Some(stored) = known.get_mut(id) else {
                return;
            };
            stored.owner = Some(caller.name().to_owned());
            json::encode(&stored.state)
        };
        let cache = &self.service.runtime.cache;
        if cache.is_shared() {
            // Without the store, the session still works on this replica.
            let _ = cache
                .put(&key_of(id, caller), Handle::whole(state, IDLE_TIME))
                .await;
        }
    }

    /// To anyone but its caller, a session does not exist.
    pub async fn require_own(&self, id: &str, caller: &Caller) -> Result<(), Refusal> {
        if let Some(stored) = locked(&self.known).get(id) {
            let is_own = stored.owner.as_deref() == Some(caller.name());
            return is_own.then_some(()).ok_or(Refusal::UnknownSession);
        }
        let cache = &self.service.runtime.cache;
        let shared = cache.get(&key_of(id, caller), Handle::WHOLE).await;
        let shared = shared.map_err(|_| Refusal::StoreIsDown)?;
        let state = shared.and_then(|text| serde_json::from_str(&text).ok());
        let stored = Stored {
            state: state.ok_or(Refusal::UnknownSession)?,
            owner: Some(caller.name().to_owned()),
            last_used: Instant::now(),
        };
        locked(&self.known).insert(id.to_owned(), stored);
        Ok(())
    }

    /// For a session that its caller has ended.
    pub async fn release(&self, id: &str, caller: &Caller) {
        let cache = &self.service.runtime.cache;
        let _ = cache.take(&key_of(id, caller), Handle::WHOLE).await;
    }

    pub fn mark_used(&self, id: &str) {
        if let Some(session) = locked(&self.known).get_mut(id) {
            session.last_used = Instant::now();
        }
    }

    /// If there are too many, forgets the least recently used one of the caller who has most, and
    /// returns its id.
    pub fn evict(&self) -> Option<String> {
        let mut sessions = locked(&self.known);
        if sessions.len() <= MAX_SESSIONS {
            return None;
        }
        let mut counts = HashMap::<_, usize>::new();
        for stored in sessions.values() {
            *counts.entry(&stored.owner).or_default() += 1;
        }
        let rank = |stored: &Stored| (std::cmp::Reverse(counts[&stored.owner]), stored.last_used);
        let (oldest, _) = sessions.iter().min_by_key(|(_, stored)| rank(stored))?;
        let oldest = oldest.clone();
        sessions.remove(&oldest);
        Some(oldest)
    }
}

fn key_of(id: &str, caller: &Caller) -> HandleKey {
    HandleKey::of(caller, HandleKind::Session, id)
}

#[async_trait::async_trait]
impl SessionStore for Sessions {
    async fn load(&self, id: &str) -> Result<Option<SessionState>, SessionStoreError> {
        let sessions = locked(&self.known);
        let live = sessions
            .get(id)
            .filter(|it| it.last_used.elapsed() < IDLE_TIME);
        Ok(live.map(|stored| stored.state.clone()))
    }

    async fn store(&self, id: &str, state: &SessionState) -> Result<(), SessionStoreError> {
        let stored = Stored {
            state: state.clone(),
            owner: None,
            last_used: Instant::now(),
        };
        locked(&self.known).insert(id.to_owned(), stored);
        Ok(())
    }

    async fn delete(&self, id: &str) -> Result<(), SessionStoreError> {
        locked(&self.known).remove(id);
        Ok(())
    }
}
