//! Copies from the cache, within a call's deadline.

use std::any::Any;
use std::time::Duration;

use tokio::time::timeout_at;

use super::Database;
use crate::actors::{Cached, Loading, Lookup};
use crate::driver::{Output, Row};
use crate::error::Result;

/// A load of the call's own ends by itself, and with a better error, so it gets a moment more.
const GRACE: Duration = Duration::from_millis(100);

impl Database {
    /// The cache's copy, or what `load` gives, with its size. A wait for another call's load ends at this
    /// call's deadline.
    pub(super) async fn cached<T: Any + Send + Sync>(
        &self,
        lookup: Lookup,
        load: impl Future<Output = Result<(T, usize)>>,
    ) -> Result<Cached<T>> {
        let load = async {
            let (value, bytes) = load.await?;
            let age = None;
            Ok(Loading { value, bytes, age })
        };
        self.copy(lookup, load).await
    }

    /// The same for a result, which another replica may have read.
    pub(super) async fn cached_result<R: Row + Sync + 'static>(
        &self,
        lookup: Lookup,
        read: impl Future<Output = Result<Output<R>>>,
    ) -> Result<Cached<Output<R>>> {
        let load = self.connection.cache.result(&lookup, read);
        self.copy(lookup.clone(), Box::pin(load)).await
    }

    async fn copy<T: Any + Send + Sync>(
        &self,
        lookup: Lookup,
        load: impl Future<Output = Result<Loading<T>>>,
    ) -> Result<Cached<T>> {
        let wait = self.admission.memory.waiting_for_another();
        let load = async move {
            drop(wait);
            load.await
        };
        let copy = Box::pin(self.connection.cache.copy(lookup, load));
        let outcome = timeout_at(self.deadline() + GRACE, copy).await;
        outcome.unwrap_or_else(|_| Err(self.timed_out().into()))
    }
}
