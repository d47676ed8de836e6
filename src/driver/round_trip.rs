//! How long the network takes to carry a message to a server and back.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// As a connection's latest login measured it, and zero before the first. Clones share the measure.
#[derive(Debug, Clone, Default)]
pub struct RoundTrip {
    micros: Arc<AtomicU64>,
}

impl RoundTrip {
    /// `time` is a wait that suits a fast network. This adds twice what `trips` take on the real one.
    pub fn stretch(&self, time: Duration, trips: u32) -> Duration {
        time + 2 * trips * Duration::from_micros(self.micros.load(Relaxed))
    }

    pub(super) fn set(&self, measured: Duration) {
        self.micros.store(measured.as_micros() as u64, Relaxed);
    }
}
