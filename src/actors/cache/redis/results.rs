//! Cached results that replicas share. A result's name holds the marks from before it was read, so after any write
//! nobody finds it again.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::timeout;

use super::marks::PATIENCE;
use super::store::RedisStore;
use crate::actors::cache::handle::{Handle, HandleKey, HandleKind, Store};
use crate::actors::cache::key::{CopyKey, Subject};
use crate::identity::Digest;

/// Where a result is kept, or is to be.
pub struct Place {
    key: HandleKey,
    asked: Timestamp,
}

pub struct SharedResult {
    pub text: String,
    pub age: Duration,
}

impl RedisStore {
    /// `None` if Redis cannot say in time.
    pub async fn find_result(&self, copy: &CopyKey) -> Option<(Place, Option<SharedResult>)> {
        let Subject::Result(query) = &copy.subject else {
            return None;
        };
        let finding = async {
            let asked = Timestamp::now();
            let marks = self.marks.current().await?;
            // Another version may write its replies differently.
            let version = env!("CARGO_PKG_VERSION");
            let id = Digest::of(&(version, marks, copy.rights, &copy.database, query));
            let key = HandleKey::of(&copy.caller, HandleKind::Result, &id.hex());
            let stored = self.get(&key, Handle::WHOLE).await.ok()?;
            Some((Place { key, asked }, stored.and_then(SharedResult::parse)))
        };
        timeout(PATIENCE, finding).await.ok()?
    }

    /// A result that cannot be stored is only read again.
    pub async fn share_result(&self, place: Place, text: &str, lifetime: Duration) {
        let stored = format!("{} {text}", place.asked.as_millisecond());
        let left = lifetime.saturating_sub(since(place.asked));
        let _ = self.put(&place.key, Handle::whole(stored, left)).await;
    }
}

impl SharedResult {
    fn parse(stored: String) -> Option<Self> {
        let (read_at, text) = stored.split_once(' ')?;
        Some(Self {
            age: since(Timestamp::from_millisecond(read_at.parse().ok()?).ok()?),
            text: text.to_owned(),
        })
    }
}

/// Another replica's clock may be ahead of ours.
fn since(then: Timestamp) -> Duration {
    Duration::try_from(Timestamp::now().duration_since(then)).unwrap_or_default()
}
