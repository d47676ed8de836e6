//! The one budget, `MSSQL_MAX_MEMORY`, for what messages, calls and kept replies hold together.
//!
//! Whoever is about to hold much memory grows a `Charge` by that much, and drops the two together.
//!
//! | More is asked for, and | `grow` | `try_grow` |
//! |---|---|---|
//! | It fits | Takes it | Takes it |
//! | It will fit once the running calls have ended | Waits, until the call's deadline | `Busy` |
//! | It will not, since messages, kept replies or waiting calls hold too much | `Busy` | `Busy` |
//! | It would not fit even alone | `TooLarge` | `TooLarge` |
//!
//! So a call waits only for calls that are not waiting for memory themselves. Those may wait for a
//! socket, and so **code that holds a socket must use `try_grow`**.

use std::sync::{Arc, Mutex};

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::error::{Code, Error};
use crate::sync::locked;

/// The last eighth of the budget is only for holders of at most this much, so that heavy calls do
/// not stop light ones.
const LIGHT_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub struct Budget(Arc<Shared>);

/// One call's use of the budget. Its clones and all its charges count as one holder.
#[derive(Clone)]
pub struct Memory(Arc<Holder>);

/// Bytes of the budget, which are given back when this is dropped.
pub struct Charge {
    holder: Arc<Holder>,
    bytes: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Shortage {
    #[error("Other calls hold the memory that this one needs.")]
    Busy,
    #[error("This call needs more than the {} MB of memory that one call may have.", .most >> 20)]
    TooLarge { most: usize },
}

struct Shared {
    ledger: Mutex<Ledger>,
    released: Notify,
}

struct Ledger {
    limit: usize,
    used: usize,
    /// The part of `used` that running calls will give back.
    returning: usize,
}

struct Holder {
    budget: Budget,
    /// Only a call has one.
    deadline: Option<Instant>,
    /// This is locked only while the ledger is.
    usage: Mutex<Usage>,
}

#[derive(Default)]
struct Usage {
    bytes: usize,
    /// How many of its charges are waiting to grow.
    waits: usize,
}

/// Counts its holder as waiting until it is dropped.
struct Wait<'a>(&'a Holder);

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Shared {
            ledger: Mutex::new(Ledger {
                limit,
                used: 0,
                returning: 0,
            }),
            released: Notify::new(),
        }))
    }

    pub fn limit(&self) -> usize {
        locked(&self.0.ledger).limit
    }

    /// What is held already stays, even if it is more.
    pub fn set_limit(&self, limit: usize) {
        locked(&self.0.ledger).limit = limit;
        self.0.released.notify_waiters();
    }

    pub fn used(&self) -> usize {
        locked(&self.0.ledger).used
    }

    pub fn for_call(&self, deadline: Instant) -> Memory {
        Memory(self.holder(Some(deadline)))
    }

    /// An empty charge for what no call owns, such as a message or a kept reply. It never waits.
    pub fn charge(&self) -> Charge {
        Charge {
            holder: self.holder(None),
            bytes: 0,
        }
    }

    fn holder(&self, deadline: Option<Instant>) -> Arc<Holder> {
        Arc::new(Holder {
            budget: self.clone(),
            deadline,
            usage: Mutex::default(),
        })
    }
}

impl Memory {
    /// An empty charge.
    pub fn charge(&self) -> Charge {
        Charge {
            holder: self.0.clone(),
            bytes: 0,
        }
    }

    /// How much more the call could have if it were alone.
    pub fn most_left(&self) -> usize {
        self.0
            .update(|ledger, usage| ledger.heavy_limit().saturating_sub(usage.bytes))
    }
}

impl Charge {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes `bytes` more, if they are free now.
    pub fn try_grow(&mut self, bytes: usize) -> Result<(), Shortage> {
        self.holder.take(bytes)?;
        self.bytes += bytes;
        Ok(())
    }

    /// Takes `bytes` more, and waits for them if that can help. Never call it while holding a socket.
    pub async fn grow(&mut self, bytes: usize) -> Result<(), Shortage> {
        match (self.try_grow(bytes), self.holder.deadline) {
            (Err(Shortage::Busy), Some(deadline)) => {
                let waiting = Box::pin(timeout_at(deadline, self.holder.wait_and_take(bytes)));
                waiting.await.map_err(|_| Shortage::Busy)??;
                self.bytes += bytes;
                Ok(())
            }
            (outcome, _) => outcome,
        }
    }

    /// Gives back the rest of an estimate, or counts memory that exists already and cannot be refused.
    pub fn set(&mut self, bytes: usize) {
        let before = std::mem::replace(&mut self.bytes, bytes);
        if bytes != before {
            self.holder
                .update(|_, usage| usage.bytes = usage.bytes - before + bytes);
        }
        if bytes < before {
            self.holder.budget.0.released.notify_waiters();
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

impl Holder {
    fn take(&self, bytes: usize) -> Result<(), Shortage> {
        self.update(|ledger, usage| {
            let total = usage.bytes.saturating_add(bytes);
            let most = ledger.limit_for(total);
            if total > most {
                return Err(Shortage::TooLarge { most });
            }
            if ledger.used + bytes > most {
                return Err(Shortage::Busy);
            }
            usage.bytes = total;
            Ok(())
        })
    }

    async fn wait_and_take(&self, bytes: usize) -> Result<(), Shortage> {
        let _wait = Wait::begin(self);
        loop {
            // This is made before the attempt, so that a release just after it is not missed.
            let released = self.budget.0.released.notified();
            match self.take(bytes) {
                Err(Shortage::Busy) if self.will_fit(bytes) => released.await,
                outcome => return outcome,
            }
        }
    }

    /// Whether there is room once the running calls have ended.
    fn will_fit(&self, bytes: usize) -> bool {
        self.update(|ledger, usage| {
            let staying = ledger.used - ledger.returning;
            staying + bytes <= ledger.limit_for(usage.bytes + bytes)
        })
    }

    /// Changes the usage, and the ledger with it.
    fn update<T>(&self, change: impl FnOnce(&Ledger, &mut Usage) -> T) -> T {
        let returning = |usage: &Usage| {
            let is_running_call = self.deadline.is_some() && usage.waits == 0;
            if is_running_call { usage.bytes } else { 0 }
        };
        let mut ledger = locked(&self.budget.0.ledger);
        let mut usage = locked(&self.usage);
        let used_by_others = ledger.used - usage.bytes;
        let returning_from_others = ledger.returning - returning(&usage);
        let outcome = change(&ledger, &mut usage);
        ledger.used = used_by_others + usage.bytes;
        ledger.returning = returning_from_others + returning(&usage);
        outcome
    }
}

impl Ledger {
    fn limit_for(&self, holder_bytes: usize) -> usize {
        if holder_bytes <= LIGHT_BYTES {
            self.limit
        } else {
            self.heavy_limit()
        }
    }

    fn heavy_limit(&self) -> usize {
        self.limit - self.limit / 8
    }
}

impl<'a> Wait<'a> {
    fn begin(holder: &'a Holder) -> Self {
        holder.update(|_, usage| usage.waits += 1);
        Self(holder)
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        self.0.update(|_, usage| usage.waits -= 1);
    }
}

impl From<Shortage> for Error {
    fn from(shortage: Shortage) -> Self {
        let (code, remedy) = match shortage {
            Shortage::Busy => (Code::Busy, "Repeat it once they have ended."),
            Shortage::TooLarge { .. } => (Code::Unsupported, "Send or ask for less at once."),
        };
        let hint = format!("{remedy} Only the user can allow more, with MSSQL_MAX_MEMORY.");
        Error::new(code, shortage.to_string(), hint)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_util::future::join_all;
    use tokio::time::sleep;

    use super::*;

    const MB: usize = 1 << 20;
    const TIMEOUT: Duration = Duration::from_secs(30);

    /// Heavy holders may have 70 MB of it.
    fn budget() -> Budget {
        Budget::new(80 * MB)
    }

    fn call(budget: &Budget) -> Charge {
        budget.for_call(Instant::now() + TIMEOUT).charge()
    }

    #[tokio::test(start_paused = true)]
    async fn calls_that_do_not_fit_together_run_one_after_another() {
        let budget = budget();
        let started = Instant::now();
        let run = async || {
            let mut charge = call(&budget);
            charge.grow(40 * MB).await.unwrap();
            sleep(Duration::from_secs(1)).await;
        };
        join_all((0..12).map(|_| run())).await;
        assert_eq!(started.elapsed().as_secs(), 12);
        assert_eq!(budget.used(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_wait_ends_at_the_deadline_and_light_calls_pass_it() {
        let budget = budget();
        let started = Instant::now();
        let mut running = call(&budget);
        running.try_grow(70 * MB).unwrap();
        assert_eq!(call(&budget).try_grow(LIGHT_BYTES), Ok(()));
        assert_eq!(call(&budget).grow(MB).await, Err(Shortage::Busy));
        assert_eq!(started.elapsed(), TIMEOUT);
    }

    #[tokio::test(start_paused = true)]
    async fn calls_that_grow_side_by_side_never_wait_for_each_other() {
        let budget = budget();
        let started = Instant::now();
        let run = async || {
            let mut charge = call(&budget);
            for _ in 0..60 {
                charge.grow(MB).await?;
                sleep(Duration::from_millis(1)).await;
            }
            Ok::<_, Shortage>(())
        };
        let outcomes = join_all((0..12).map(|_| run())).await;
        assert!(outcomes.contains(&Ok(())), "{outcomes:?}");
        assert!(started.elapsed() < TIMEOUT);
        assert_eq!(budget.used(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn nothing_waits_for_what_no_call_will_give_back() {
        let budget = budget();
        let started = Instant::now();
        let mut kept = budget.charge();
        kept.set(50 * MB);
        assert_eq!(call(&budget).grow(30 * MB).await, Err(Shortage::Busy));

        let memory = budget.for_call(started + TIMEOUT);
        let mut first = memory.charge();
        first.try_grow(10 * MB).unwrap();
        assert_eq!(memory.most_left(), 60 * MB);
        let too_large = Shortage::TooLarge { most: 70 * MB };
        assert_eq!(memory.charge().grow(61 * MB).await, Err(too_large));
        assert_eq!(started.elapsed(), Duration::ZERO);
    }
}
