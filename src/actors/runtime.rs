//! Starts and stops the tree.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio_util::sync::DropGuard;

use super::cache::Cache;
use super::jobs::Jobs;
use super::router::Router;
use super::supervisor::{Supervised, Tree};
use super::tasks::Tasks;
use super::transport::Transport;
use crate::config::Settings;
use crate::memory::Budget;
use crate::sync::locked;

/// How long cancelled calls get, at exit, to tell their servers.
const EXIT_WAIT: Duration = Duration::from_millis(1_500);

pub struct Runtime {
    pub tree: Tree,
    pub router: Router,
    pub cache: Cache,
    pub jobs: Jobs,
    pub tasks: Tasks,
    transport: Mutex<Option<Supervised>>,
    _cache: Supervised,
    _running: DropGuard,
}

impl Runtime {
    pub fn start(settings: Settings) -> Self {
        let tasks = Tasks::default();
        let (tree, running) = Tree::start();
        let budget = Budget::new(settings.max_memory);
        let (cache, supervised_cache) = Cache::start(&tree, &settings, &budget);
        Self {
            router: Router::start(&tree, settings, budget, cache.clone(), tasks.clone()),
            jobs: Jobs::start(&tree, cache.clone(), tasks.clone()),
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
        let actor = Transport(Arc::new(serve));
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

    /// Stops the transport, which cancels its calls, and the jobs, and gives them a moment to end.
    pub async fn shut_down(&self) {
        let transport = locked(&self.transport).take();
        drop(transport);
        self.tasks.stopping.cancel();
        self.tasks.tracker.close();
        let _ = tokio::time::timeout(EXIT_WAIT, self.tasks.tracker.wait()).await;
    }
}
