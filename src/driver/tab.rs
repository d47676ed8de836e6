//! The memory that a reply takes while it is read: what is kept of it, and the row that is arriving.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::memory::{Charge, Shortage};
use crate::sync::locked;

/// The driver holds a value's bytes whole while it decodes them.
const COPIES_OF_ARRIVING: usize = 2;

pub struct Tab {
    charge: Mutex<Charge>,
    kept_bytes: AtomicUsize,
    shortage: Mutex<Option<Shortage>>,
}

impl Tab {
    /// `charge` may hold a reservation already.
    pub fn new(charge: Charge) -> Self {
        Self {
            charge: Mutex::new(charge),
            kept_bytes: AtomicUsize::new(0),
            shortage: Mutex::default(),
        }
    }

    pub(super) fn note_kept(&self, bytes: usize) {
        self.kept_bytes.store(bytes, Relaxed);
    }

    /// It never waits, since the call holds a socket.
    pub(super) fn cover(&self, arriving_bytes: usize) -> Result<(), Shortage> {
        let needed = self.kept_bytes.load(Relaxed) + COPIES_OF_ARRIVING * arriving_bytes;
        let mut charge = locked(&self.charge);
        let missing = needed.saturating_sub(charge.bytes());
        let outcome = charge.try_grow(missing);
        if let Err(shortage) = outcome {
            *locked(&self.shortage) = Some(shortage);
        }
        outcome
    }

    /// Why the reply was stopped, if it was.
    pub(super) fn shortage(&self) -> Option<Shortage> {
        *locked(&self.shortage)
    }

    /// The charge for what is kept of the reply, now that it has ended.
    pub fn close(&self) -> Charge {
        let bytes = self.kept_bytes.load(Relaxed);
        let mut charge = locked(&self.charge);
        charge.set(bytes);
        charge.split_off(bytes)
    }
}
