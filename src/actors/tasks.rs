//! The work that runs beside the actors, and that is awaited at exit.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Clone, Default)]
pub struct Tasks {
    pub tracker: TaskTracker,
    /// Ends the jobs, and what is only done for later calls: logins and resets.
    pub(super) stopping: CancellationToken,
}

impl Tasks {
    /// Does nothing once the runtime is gone, as when a lease is dropped at exit.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            self.tracker.spawn_on(task, &runtime);
        }
    }
}
