//! Growing, jittered delays.

use std::time::Duration;

use tokio::time::Instant;

pub struct Delays {
    first: Duration,
    longest: Duration,
    next: Duration,
}

impl Delays {
    /// Doubles from `first` up to `longest`, each within 25% either way, and never gives up.
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self {
            first,
            longest,
            next: first,
        }
    }

    pub fn for_outage() -> Self {
        Self::new(Duration::from_millis(100), Duration::from_secs(4))
    }

    pub fn advance(&mut self) -> Duration {
        let delay = self.next.mul_f64(0.75 + fastrand::f64() / 2.0);
        self.next = self.longest.min(self.next * 2);
        delay
    }

    pub fn reset(&mut self) {
        self.next = self.first;
    }
}

/// When logins may be tried again during an outage.
pub struct Backoff {
    delays: Delays,
    until: Option<Instant>,
}

impl Default for Backoff {
    fn default() -> Self {
        Self {
            delays: Delays::for_outage(),
            until: None,
        }
    }
}

impl Backoff {
    pub fn note_failure(&mut self, now: Instant) {
        self.until = Some(now + self.delays.advance());
    }

    pub fn reset(&mut self) {
        self.delays.reset();
        self.until = None;
    }

    /// `None` unless the latest attempt failed.
    pub fn until(&self) -> Option<Instant> {
        self.until
    }

    pub fn is_waiting(&self, now: Instant) -> bool {
        self.until.is_some_and(|until| now < until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_to_a_ceiling_with_jitter_and_start_over() {
        let mut delays = Delays::for_outage();
        let mut check = |centres: &[f64]| {
            let drawn: Vec<f64> = centres
                .iter()
                .map(|_| delays.advance().as_secs_f64())
                .collect();
            assert!(
                drawn
                    .iter()
                    .zip(centres)
                    .all(|(delay, centre)| (delay / centre - 1.0).abs() <= 0.2501),
                "{drawn:?}"
            );
            assert_ne!(drawn, centres);
            delays.reset();
        };
        check(&[0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 4.0, 4.0]);
        check(&[0.1, 0.2]);
    }
}
