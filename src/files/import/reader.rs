//! The thread on which a file is read, and what bounds it: its turn, its call's memory, and its call's end.

use std::io;

use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::error::Result;
use crate::memory::{Charge, Memory, Shortage};
use crate::sync::off_thread;

/// Each file that is being read takes a thread and a descriptor.
static TURNS: Semaphore = Semaphore::const_new(8);

#[derive(Clone)]
pub struct Reader {
    memory: Memory,
    abandoned: CancellationToken,
}

impl Reader {
    /// Waits for a turn, and then runs `work` on a thread. Dropping the future makes its reading fail.
    pub async fn run<T: Send + 'static>(
        memory: &Memory,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let turn = TURNS.acquire().await;
        let reader = Self {
            memory: memory.clone(),
            abandoned: CancellationToken::new(),
        };
        let _abandons_on_drop = reader.abandoned.clone().drop_guard();
        off_thread(move || {
            let _turn = turn;
            work(&reader)
        })
        .await
    }

    /// Takes memory from the budget. It blocks while other calls hold that.
    pub fn reserve(&self, bytes: usize) -> Result<Charge> {
        let mut charge = self.memory.charge();
        self.reserve_up_to(&mut charge, bytes)?;
        Ok(charge)
    }

    /// Grows the charge to `bytes`, if it has less.
    pub fn reserve_up_to(&self, charge: &mut Charge, bytes: usize) -> Result<()> {
        let more = bytes.saturating_sub(charge.bytes());
        if more == 0 {
            return Ok(());
        }
        let outcome = match charge.try_grow(more) {
            Err(Shortage::Busy) => {
                let waiting = self.abandoned.run_until_cancelled(charge.grow(more));
                Handle::current()
                    .block_on(waiting)
                    .unwrap_or(Err(Shortage::Busy))
            }
            outcome => outcome,
        };
        Ok(outcome?)
    }

    /// Fails once nobody waits for the work.
    pub(super) fn require_wanted(&self) -> io::Result<()> {
        if self.abandoned.is_cancelled() {
            return Err(io::Error::other("its call has ended"));
        }
        Ok(())
    }

    /// One for a test that reads on its own thread.
    #[cfg(test)]
    pub fn with_limit(bytes: usize) -> Self {
        Self {
            memory: crate::memory::Budget::new(bytes).for_call(tokio::time::Instant::now(), 0),
            abandoned: CancellationToken::new(),
        }
    }
}
