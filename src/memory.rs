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

use std::ops::RangeInclusive;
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
pub struct Memory {
    holder: Arc<Holder>,
    until_the_end: Arc<Mutex<Charge>>,
}

/// Bytes of the budget, which are given back when this is dropped.
pub struct Charge {
    holder: Arc<Holder>,
    bytes: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Shortage {
    #[error("Too little memory is free for this call.")]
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
    /// The part of `used` that running calls and their replies will give back.
    returning: usize,
}

struct Holder {
    budget: Budget,
    kind: Kind,
    /// This is locked only while the ledger is.
    usage: Mutex<Usage>,
}

#[derive(Clone, Copy)]
enum Kind {
    Call {
        deadline: Instant,
        /// Its transport holds these for it, so it can never have them too.
        message_bytes: usize,
    },
    /// It is given back once its client has read it.
    Reply,
    /// A message, or what is kept between calls. Its end may depend on a call that waits.
    Staying,
}

#[derive(Default)]
struct Usage {
    bytes: usize,
    /// How many of its parts are waiting, for memory or for another call.
    waits: usize,
}

/// Counts a call as waiting, until this is dropped.
pub struct Wait<'a>(&'a Holder);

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

    pub fn for_call(&self, deadline: Instant, message_bytes: usize) -> Memory {
        let charge = self.charge_of(Kind::Call {
            deadline,
            message_bytes,
        });
        Memory {
            holder: charge.holder.clone(),
            until_the_end: Arc::new(Mutex::new(charge)),
        }
    }

    /// Counts a reply on its way to the client. Its call has ended, so it cannot be refused.
    pub fn for_reply(&self, bytes: usize) -> Charge {
        let mut charge = self.charge_of(Kind::Reply);
        charge.set(bytes);
        charge
    }

    /// An empty charge for a message, or for what is kept between calls. It never waits.
    pub fn charge(&self) -> Charge {
        self.charge_of(Kind::Staying)
    }

    fn charge_of(&self, kind: Kind) -> Charge {
        let holder = Arc::new(Holder {
            budget: self.clone(),
            kind,
            usage: Mutex::default(),
        });
        Charge { holder, bytes: 0 }
    }
}

impl Memory {
    /// An empty charge.
    pub fn charge(&self) -> Charge {
        Charge {
            holder: self.holder.clone(),
            bytes: 0,
        }
    }

    /// Holds one of its own charges until the call ends.
    pub fn keep(&self, mut charge: Charge) {
        assert!(Arc::ptr_eq(&charge.holder, &self.holder));
        locked(&self.until_the_end).bytes += std::mem::take(&mut charge.bytes);
    }

    /// For a wait on another call, which must then not wait for this one's memory.
    pub fn waiting_for_another(&self) -> Wait<'_> {
        let wait = Wait::begin(&self.holder);
        self.holder.budget.0.released.notify_waiters();
        wait
    }

    /// How much more the call could have if it were alone.
    pub fn most_left(&self) -> usize {
        self.holder.most_left()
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
        self.grow_by(bytes..=bytes).await
    }

    /// As `grow`, for a guess that may be too high. It settles for most of what could become free.
    pub async fn reserve(&mut self, estimate: usize) -> Result<(), Shortage> {
        let most = estimate.min(self.holder.most_left());
        self.grow_by(0..=most).await
    }

    async fn grow_by(&mut self, wanted: RangeInclusive<usize>) -> Result<(), Shortage> {
        match (self.try_grow(*wanted.end()), self.holder.kind) {
            (Err(Shortage::Busy), Kind::Call { deadline, .. }) => {
                let waiting = Box::pin(timeout_at(deadline, self.holder.wait_and_take(wanted)));
                let taken = waiting.await.map_err(|_| Shortage::Busy)??;
                self.bytes += taken;
                Ok(())
            }
            (outcome, _) => outcome,
        }
    }

    /// Moves `bytes` to a charge of their own, which can be dropped at another time.
    pub fn split_off(&mut self, bytes: usize) -> Charge {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        Charge {
            holder: self.holder.clone(),
            bytes,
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
        if bytes == 0 {
            return Ok(());
        }
        self.update(|ledger, usage| {
            let total = usage.bytes.saturating_add(bytes);
            let most = ledger.limit_for(total);
            if total > most.saturating_sub(self.message_bytes()) {
                return Err(Shortage::TooLarge { most });
            }
            if ledger.used + bytes > most {
                return Err(Shortage::Busy);
            }
            usage.bytes = total;
            Ok(())
        })
    }

    async fn wait_and_take(&self, wanted: RangeInclusive<usize>) -> Result<usize, Shortage> {
        let (least, most) = wanted.into_inner();
        let _wait = Wait::begin(self);
        loop {
            // This is made before the attempt, so that a release just after it is not missed.
            let released = self.budget.0.released.notified();
            let room_to_come = self.update(|ledger, usage| {
                let staying = ledger.used - ledger.returning;
                ledger.limit_for(usage.bytes + most).saturating_sub(staying)
            });
            // A wait for all of it would never end while other calls keep coming.
            let bytes = (room_to_come / 4 * 3).clamp(least, most);
            match self.take(bytes) {
                Err(Shortage::Busy) if bytes <= room_to_come => released.await,
                outcome => return outcome.map(|()| bytes),
            }
        }
    }

    fn most_left(&self) -> usize {
        self.update(|ledger, usage| {
            let held = usage.bytes + self.message_bytes();
            ledger.heavy_limit().saturating_sub(held)
        })
    }

    fn message_bytes(&self) -> usize {
        match self.kind {
            Kind::Call { message_bytes, .. } => message_bytes,
            Kind::Reply | Kind::Staying => 0,
        }
    }

    /// Changes the usage, and the ledger with it.
    fn update<T>(&self, change: impl FnOnce(&Ledger, &mut Usage) -> T) -> T {
        let returning = |usage: &Usage| match self.kind {
            Kind::Call { .. } | Kind::Reply if usage.waits == 0 => usage.bytes,
            _ => 0,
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

impl Shortage {
    pub fn code(self) -> Code {
        match self {
            Self::Busy => Code::Busy,
            Self::TooLarge { .. } => Code::Unsupported,
        }
    }

    pub fn hint(self) -> &'static str {
        match self {
            Self::Busy => {
                "Repeat it once other calls have ended, or ask for less. Only the user can allow \
                 more, with MSSQL_MAX_MEMORY."
            }
            Self::TooLarge { .. } => {
                "Send or ask for less at once. Only the user can allow more, with MSSQL_MAX_MEMORY."
            }
        }
    }
}

impl From<Shortage> for Error {
    fn from(shortage: Shortage) -> Self {
        Error::new(shortage.code(), shortage.to_string(), shortage.hint())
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
        budget.for_call(Instant::now() + TIMEOUT, 0).charge()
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
    async fn a_call_does_not_wait_for_one_that_waits_for_it() {
        let budget = budget();
        let started = Instant::now();
        let follower = budget.for_call(started + TIMEOUT, 0);
        let mut held = follower.charge();
        held.try_grow(60 * MB).unwrap();
        let mut leader = call(&budget);
        let following = async {
            sleep(Duration::from_secs(1)).await;
            follower.waiting_for_another()
        };
        let (outcome, _wait) = tokio::join!(leader.grow(20 * MB), following);
        assert_eq!(outcome, Err(Shortage::Busy));
        assert_eq!(started.elapsed().as_secs(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn nothing_waits_for_what_no_call_will_give_back() {
        let budget = budget();
        let started = Instant::now();
        let mut kept = budget.charge();
        kept.set(50 * MB);
        assert_eq!(call(&budget).grow(30 * MB).await, Err(Shortage::Busy));

        let memory = budget.for_call(started + TIMEOUT, 4 * MB);
        let mut first = memory.charge();
        first.try_grow(6 * MB).unwrap();
        assert_eq!(memory.most_left(), 60 * MB);
        let too_large = Shortage::TooLarge { most: 70 * MB };
        assert_eq!(memory.charge().grow(61 * MB).await, Err(too_large));
        first.reserve(100 * MB).await.unwrap();
        assert_eq!(first.bytes(), 6 * MB + 14 * MB / 4 * 3);
        assert_eq!(started.elapsed(), Duration::ZERO);
    }
}
