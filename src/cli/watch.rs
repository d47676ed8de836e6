//! Notices when a file of settings has changed.
//!
//! The files are read and compared, since notifications are lost when an editor renames over a file,
//! on a network share, and when Kubernetes swaps a link.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::actors::Widen;
use crate::call::Service;
use crate::config::{Reload, Sources};
use crate::sync::off_thread;
use crate::tools::load_settings;

const EVERY: Duration = Duration::from_millis(500);
/// A file must stay the same for this long, so that an editor has finished with it.
const SETTLING_TIME: Duration = Duration::from_millis(250);
/// Files that keep changing for this long are read as they are, and what narrows in them applies.
const UNSETTLED_TIME: Duration = Duration::from_secs(2);
/// An editor empties a file before it writes, so an empty one must stay so for longer.
const EMPTY_TIME: Duration = Duration::from_secs(3);

/// Each file's bytes, or `None` where it cannot be read.
pub type Contents = Vec<Option<Vec<u8>>>;

pub fn read(sources: &Sources) -> Contents {
    let files = sources.files();
    files.iter().map(|path| std::fs::read(path).ok()).collect()
}

/// `loaded` is what the files held before the running settings were loaded.
pub async fn run(service: &Service, sources: &Sources, loaded: Contents) -> ! {
    let mut hangups = Hangups::listen();
    let mode = service.settings().reload;
    if mode == Reload::Off || loaded.is_empty() {
        loop {
            hangups.next().await;
            tracing::warn!(
                "ignored SIGHUP, since reloading is off or there is no file of settings"
            );
        }
    }
    let mut watcher = Watcher {
        service,
        sources,
        mode,
        known: loaded,
        was_known_settled: true,
        empty_since: None,
        unsettled_since: None,
    };
    loop {
        let is_asked = tokio::select! {
            () = hangups.next() => true,
            () = sleep(EVERY) => false,
        };
        watcher.look(is_asked).await;
    }
}

struct Watcher<'a> {
    service: &'a Service,
    sources: &'a Sources,
    mode: Reload,
    /// What the files held at the last reload.
    known: Contents,
    /// If not, they are loaded again once they have settled, even with the same contents.
    was_known_settled: bool,
    empty_since: Option<Instant>,
    unsettled_since: Option<Instant>,
}

impl Watcher<'_> {
    /// `is_asked` says that a person sent the signal just now.
    async fn look(&mut self, is_asked: bool) {
        let seen = with(self.sources, read).await;
        if !is_asked && !self.needs_loading(&seen) {
            return;
        }
        sleep(SETTLING_TIME).await;
        let (loaded, after) = with(self.sources, |it| (load_settings(it), read(it))).await;
        let is_settled = after == seen;
        if is_settled {
            self.unsettled_since = None;
        } else {
            let since = self.unsettled_since.get_or_insert_with(Instant::now);
            if since.elapsed() < UNSETTLED_TIME || loaded.is_err() || self.has_emptied(&after) {
                return;
            }
        }
        // A person agreed to the files as they were at the signal, and to no later change.
        let widen = if is_settled && (is_asked || self.mode == Reload::All) {
            Widen::Now
        } else {
            Widen::OnApproval
        };
        self.known = after;
        self.was_known_settled = is_settled;
        self.service.runtime.router.reload(loaded, widen).await;
    }

    fn needs_loading(&mut self, seen: &Contents) -> bool {
        if self.has_emptied(seen) {
            let since = self.empty_since.get_or_insert_with(Instant::now);
            return since.elapsed() >= EMPTY_TIME;
        }
        self.empty_since = None;
        if *seen == self.known && self.was_known_settled {
            self.unsettled_since = None;
            return false;
        }
        true
    }

    fn has_emptied(&self, seen: &Contents) -> bool {
        let mut files = seen.iter().zip(&self.known);
        files.any(|(now, before)| now.as_ref().is_some_and(Vec::is_empty) && now != before)
    }
}

/// A share that hangs must not hold up the calls.
async fn with<T: Send + 'static>(sources: &Sources, work: fn(&Sources) -> T) -> T {
    let sources = sources.clone();
    off_thread(move || work(&sources)).await
}

/// SIGHUP, where it comes from a person.
#[cfg(unix)]
struct Hangups {
    signal: Option<tokio::signal::unix::Signal>,
    had_terminal: bool,
}

#[cfg(unix)]
impl Hangups {
    fn listen() -> Self {
        Self {
            signal: tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup()).ok(),
            had_terminal: Self::has_terminal(),
        }
    }

    fn has_terminal() -> bool {
        std::fs::File::open("/dev/tty").is_ok()
    }

    /// A terminal that closes sends the signal too, perhaps twice, and that approves nothing.
    async fn next(&mut self) {
        while let Some(signal) = &mut self.signal {
            signal.recv().await;
            if !self.had_terminal || Self::has_terminal() {
                return;
            }
            tracing::warn!(
                "ignored SIGHUP, since the terminal has closed; restart to apply a change that waits"
            );
        }
        std::future::pending().await
    }
}

#[cfg(not(unix))]
struct Hangups;

#[cfg(not(unix))]
impl Hangups {
    fn listen() -> Self {
        Self
    }

    async fn next(&mut self) {
        std::future::pending().await
    }
}
