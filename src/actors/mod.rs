//! The supervised tree. Each thing has one owner, and others reach it by message. No actor awaits
//! a database: each call's own task does the slow work.

mod address;
mod borrow;
mod cache;
mod connection;
mod delay;
mod lease;
mod login;
mod pool;
mod progress;
mod router;
mod routing;
mod supervisor;
mod transport;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

pub use self::borrow::Wait;
pub use self::cache::{
    Cache, Cached, CopyKey, Handle, HandleKey, HandleKind, Lookup, Stale, StoreError, Subject,
};
pub use self::connection::Status;
pub use self::delay::Delays;
pub use self::lease::Lease;
pub use self::pool::{NoSocket, Patience, PoolKey, State};
pub use self::progress::Progress;
pub use self::router::{Admission, Router};
pub use self::routing::{Connection, Route, RouteError, Snapshot, Target};
use self::supervisor::Supervised;
pub use self::supervisor::Tree;
use crate::config::Settings;
use crate::sync::locked;

/// How long cancelled calls get, at exit, to tell their servers.
const EXIT_WAIT: Duration = Duration::from_millis(1_500);

/// Tells a connection from an earlier one of the same name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ConnectionId(u64);

/// The work that runs beside the actors, and that is awaited at exit.
#[derive(Clone, Default)]
pub struct Tasks {
    pub tracker: TaskTracker,
    /// Ends what is only done for later calls: logins and resets.
    stopping: CancellationToken,
}

pub struct Runtime {
    pub tree: Tree,
    pub router: Router,
    pub cache: Cache,
    pub tasks: Tasks,
    transport: Mutex<Option<Supervised>>,
    _cache: Supervised,
    _running: DropGuard,
}

impl Runtime {
    pub fn start(settings: Settings) -> Self {
        let tasks = Tasks::default();
        let (tree, running) = Tree::start();
        let (cache, supervised_cache) =
            Cache::start(&tree, settings.largest_result(), &settings.state);
        Self {
            router: Router::start(&tree, settings, cache.clone(), tasks.clone()),
            tree,
            cache,
            tasks,
            transport: Mutex::default(),
            _cache: supervised_cache,
            _running: running,
        }
    }

    /// Runs `serve` under the supervisor, and again whenever it ends or is killed.
    pub fn start_transport(
        &self,
        serve: impl Fn() -> BoxFuture<'static, ()> + Send + Sync + 'static,
    ) {
        let actor = transport::Transport(Arc::new(serve));
        let (_, supervised) = self.tree.supervise("transport".to_owned(), actor);
        *locked(&self.transport) = Some(supervised);
    }

    /// Whether the actors that every call needs are running.
    pub fn is_whole(&self) -> bool {
        let running = self.tree.running();
        ["router", "cache"]
            .iter()
            .all(|needed| running.iter().any(|name| name == needed))
    }

    /// Stops the transport, which cancels its calls, and gives them a moment to end.
    pub async fn shut_down(&self) {
        let transport = locked(&self.transport).take();
        drop(transport);
        self.tasks.stopping.cancel();
        self.tasks.tracker.close();
        let _ = tokio::time::timeout(EXIT_WAIT, self.tasks.tracker.wait()).await;
    }
}

impl ConnectionId {
    fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

impl Tasks {
    /// Does nothing once the runtime is gone, as when a lease is dropped at exit.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.tracker.spawn_on(task, &runtime);
        }
    }
}
