//! The decisions of one connection's pool, as a pure function from an event to actions. It holds
//! no socket, task or clock, so it is tested without any.
//!
//! Each socket has a slot, and the slots never number more than the cap. A witness may have one more,
//! since it is needed most when every socket is taken.
//!
//! | A slot that is | Becomes | When |
//! |---|---|---|
//! | `LoggingIn` | `Idle` | The login succeeds. It goes on even if its caller has left |
//! | | free | The login fails; or its place is needed, and it was abandoned or holds up a witness |
//! | `Idle` | `Lent` | A caller of its database waits |
//! | | free | It is too old, another database needs its place, or a sibling lost its link |
//! | `Lent` | `Idle` | It comes back clean |
//! | | `Resetting` | It comes back with something left on its session |
//! | | `Closing` | It comes back unusable. A replacement then logs in |
//! | | free | Its link is lost |
//! | `Resetting` | `Idle`, `Closing` | The reset succeeds, or fails |
//! | `Closing` | free | Its request has been cancelled |

mod gate;
mod rules;
mod schedule;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

pub use self::gate::Cooldown;
use self::gate::Gate;
pub use self::rules::{PoolKey, Rules};
use super::delay::Backoff;
use crate::driver::{Failure, Recovery};
use crate::identity::Caller;

/// After a refused login, a database that still has sockets makes do with them for this long.
const NO_GROWTH: Duration = Duration::from_secs(4);
/// Past this many databases, those with no socket and no caller are forgotten.
const KEPT_DATABASES: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SocketId(u64);

/// Counts up in order of arrival.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WaiterId(pub u64);

#[derive(Debug, Clone, Copy)]
pub struct Waiter {
    pub id: WaiterId,
    pub since: Instant,
    pub deadline: Instant,
    pub patience: Patience,
    pub purpose: Purpose,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Work,
    /// To ask the server about another socket that is silent. It goes before all work.
    Witness,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    WaitsOutOutages,
    StopsAtFirstFailure,
}

#[derive(Debug)]
pub enum Event {
    Borrow(PoolKey, Waiter),
    WaiterLeft(PoolKey, WaiterId),
    LoginSucceeded(SocketId),
    /// With the fingerprint of the password that was tried.
    LoginFailed(SocketId, Failure, Option<u64>),
    Returned(SocketId),
    Resetting(SocketId),
    Closing(SocketId),
    Closed(SocketId),
    LinkLost(SocketId),
    Tick,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Lend(WaiterId, SocketId),
    Refuse(WaiterId, NoSocket),
    /// A login failed, and the waiter goes on waiting.
    ReportRetry(WaiterId, Failure),
    /// With a cooldown, the server is asked only if the password has changed.
    LogIn(SocketId, PoolKey, Option<Cooldown>),
    /// Closes an idle socket, or stops a login.
    Close(SocketId),
    /// The next link may lead to another replica.
    ReportLinkLost,
}

/// Why a waiter got no socket.
#[derive(Debug, Clone, PartialEq)]
pub enum NoSocket {
    /// The server works, and every socket stayed in use.
    Overload,
    /// The server works, and a new socket was not ready in time. With why the latest login failed, if it did.
    LoggingIn(Option<Failure>),
    /// No login succeeded in time, for this reason.
    Outage(Failure),
    Failed(Failure),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// No socket is open, and none is wanted.
    #[default]
    Idle,
    Ready,
    BackingOff,
    Rejected,
}

pub struct Pool {
    rules: Rules,
    slots: BTreeMap<SocketId, Slot>,
    next_socket: u64,
    databases: HashMap<PoolKey, Database>,
    /// By the caller of a key.
    gates: HashMap<Caller, Gate>,
    /// For failures of the link, which all databases share.
    backoff: Backoff,
    outage: Option<Failure>,
    /// How long the latest login took.
    login_time: Duration,
    /// Counts lost links. A socket from before the latest says nothing about those opened since.
    generation: u64,
    actions: Vec<Action>,
}

struct Slot {
    key: PoolKey,
    stage: Stage,
    /// When it entered that stage.
    since: Instant,
    opened: Instant,
    /// What it was last lent for.
    purpose: Purpose,
    generation: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// An abandoned login has outlived its waiters. It may be stuck, so new ones do not count on it.
    LoggingIn {
        is_abandoned: bool,
    },
    Idle,
    Lent,
    Resetting,
    Closing,
}

struct Database {
    waiters: VecDeque<Waiter>,
    /// For failures of this database alone, as while it resumes.
    backoff: Backoff,
    /// Why the latest login failed, until one succeeds.
    failure: Option<Failure>,
    no_growth_until: Instant,
    wants_replacement: bool,
    last_borrowed: Instant,
    /// The latest moment at which it waited behind working sockets.
    last_overloaded: Instant,
    /// The latest socket that was tried for it, so that every database gets a try.
    last_attempt: Option<SocketId>,
}

impl Stage {
    fn is_open(self) -> bool {
        matches!(self, Stage::Idle | Stage::Lent | Stage::Resetting)
    }

    fn is_logging_in(self) -> bool {
        matches!(self, Stage::LoggingIn { .. })
    }
}

impl Pool {
    pub fn new(rules: Rules) -> Self {
        Self {
            gates: HashMap::new(),
            rules,
            slots: BTreeMap::new(),
            next_socket: 0,
            databases: HashMap::new(),
            backoff: Backoff::default(),
            outage: None,
            login_time: Duration::ZERO,
            generation: 0,
            actions: Vec::new(),
        }
    }

    pub fn handle(&mut self, event: Event, now: Instant) -> Vec<Action> {
        self.note_overload(now);
        match event {
            Event::Borrow(key, waiter) => self.enqueue(key, waiter, now),
            Event::WaiterLeft(key, id) => {
                if let Some(database) = self.databases.get_mut(&key) {
                    database.waiters.retain(|waiter| waiter.id != id);
                }
            }
            Event::LoginSucceeded(socket) => self.note_success(socket, now),
            Event::LoginFailed(socket, failure, password) => {
                self.note_failure(socket, failure, password, now)
            }
            Event::Returned(socket) => self.move_to(socket, Stage::Idle, now),
            Event::Resetting(socket) => self.move_to(socket, Stage::Resetting, now),
            Event::Closing(socket) => self.replace(socket, now),
            Event::Closed(socket) => _ = self.slots.remove(&socket),
            Event::LinkLost(socket) => self.note_lost_link(socket),
            Event::Tick => {}
        }
        self.schedule(now);
        std::mem::take(&mut self.actions)
    }

    pub fn open_sockets(&self) -> usize {
        self.slots
            .values()
            .filter(|slot| slot.stage.is_open())
            .count()
    }

    pub fn idle_sockets(&self) -> usize {
        self.slots
            .values()
            .filter(|slot| slot.stage == Stage::Idle)
            .count()
    }

    pub fn waiting(&self) -> usize {
        self.databases
            .values()
            .map(|database| database.waiters.len())
            .sum()
    }

    /// The state of one database, and why its latest login failed.
    pub fn status(&self, key: &PoolKey) -> (State, Option<Failure>) {
        let failure = self
            .databases
            .get(key)
            .and_then(|database| database.failure.clone());
        let state = match failure.as_ref().map(Failure::recovery) {
            Some(Recovery::NewLink | Recovery::Wait) => State::BackingOff,
            Some(Recovery::Cooldown | Recovery::None) => State::Rejected,
            None if self.count(key, Stage::is_open) > 0 => State::Ready,
            None => State::Idle,
        };
        (state, failure)
    }

    fn count(&self, key: &PoolKey, is_counted: impl Fn(Stage) -> bool) -> usize {
        let slots = self.slots.values();
        slots
            .filter(|slot| is_counted(slot.stage) && slot.key == *key)
            .count()
    }

    fn database(&mut self, key: &PoolKey) -> &mut Database {
        self.databases
            .get_mut(key)
            .expect("a database is kept while it has a slot or a waiter")
    }

    fn gate(&mut self, key: &PoolKey) -> &mut Gate {
        self.gates
            .get_mut(&key.caller)
            .expect("a gate is kept while its caller has a database")
    }

    fn enqueue(&mut self, key: PoolKey, waiter: Waiter, now: Instant) {
        if self.databases.len() >= KEPT_DATABASES && !self.databases.contains_key(&key) {
            self.databases.retain(|key, database| {
                key.database == self.rules.own_database
                    || !database.waiters.is_empty()
                    || self.slots.values().any(|slot| slot.key == *key)
            });
            let has_database =
                |caller: &Caller| self.databases.keys().any(|key| key.caller == *caller);
            self.gates
                .retain(|caller, _| caller.is_local() || has_database(caller));
        }
        if !self.gates.contains_key(&key.caller) {
            self.gates
                .insert(key.caller.clone(), Gate::new(&self.rules));
        }
        let database = self.databases.entry(key).or_insert_with(|| Database {
            waiters: VecDeque::new(),
            backoff: Backoff::default(),
            failure: None,
            no_growth_until: now,
            wants_replacement: false,
            last_borrowed: now,
            last_overloaded: waiter.since,
            last_attempt: None,
        });
        database.last_borrowed = now;
        let place = match waiter.purpose {
            Purpose::Work => database.waiters.len(),
            Purpose::Witness => database
                .waiters
                .partition_point(|other| other.purpose == Purpose::Witness),
        };
        database.waiters.insert(place, waiter);
    }

    /// A socket that comes back has just been used, so its link is a current one.
    fn move_to(&mut self, socket: SocketId, stage: Stage, now: Instant) {
        if let Some(slot) = self.slots.get_mut(&socket) {
            slot.stage = stage;
            slot.since = now;
            slot.generation = self.generation;
        }
    }

    fn replace(&mut self, socket: SocketId, now: Instant) {
        let Some(key) = self.slots.get(&socket).map(|slot| slot.key.clone()) else {
            return;
        };
        self.move_to(socket, Stage::Closing, now);
        self.database(&key).wants_replacement = true;
    }

    fn note_success(&mut self, socket: SocketId, now: Instant) {
        let Some(slot) = self.slots.get_mut(&socket) else {
            // The login was stopped just as it ended.
            return self.actions.push(Action::Close(socket));
        };
        slot.opened = now;
        self.login_time = now - slot.since;
        let key = slot.key.clone();
        self.move_to(socket, Stage::Idle, now);
        self.gate(&key).note_success(&key);
        self.backoff.reset();
        self.outage = None;
        let database = self.database(&key);
        database.backoff.reset();
        database.failure = None;
    }

    fn note_failure(
        &mut self,
        socket: SocketId,
        mut failure: Failure,
        password: Option<u64>,
        now: Instant,
    ) {
        let Some(Slot { key, .. }) = self.slots.remove(&socket) else {
            return;
        };
        let recovery = failure.recovery();
        // The token service may fail for one person, and work for the next.
        let is_personal =
            !key.caller.is_local() && matches!(failure, Failure::TokenServiceUnreachable { .. });
        match recovery {
            Recovery::NewLink if !is_personal => {
                self.backoff.note_failure(now);
                self.outage = Some(failure.clone());
            }
            Recovery::NewLink | Recovery::Wait => self.database(&key).backoff.note_failure(now),
            Recovery::Cooldown => {
                failure = self.gate(&key).note_refusal(&key, failure, password, now)
            }
            Recovery::None => {}
        }
        let is_outage = matches!(recovery, Recovery::NewLink | Recovery::Wait);
        let has_sockets = self.count(&key, Stage::is_open) > 0;
        let database = self.database(&key);
        database.failure = Some(failure.clone());
        if !is_outage {
            database.no_growth_until = now + NO_GROWTH;
        }
        // Its waiters can still be served, as after a change of password.
        if has_sockets {
            return;
        }
        for waiter in std::mem::take(&mut database.waiters) {
            if is_outage && waiter.patience == Patience::WaitsOutOutages {
                self.actions
                    .push(Action::ReportRetry(waiter.id, failure.clone()));
                self.database(&key).waiters.push_back(waiter);
            } else {
                self.actions
                    .push(Action::Refuse(waiter.id, NoSocket::Failed(failure.clone())));
            }
        }
    }

    /// The idle sockets went through the same network, so they are probably dead too. A witness has just
    /// shown that it is not.
    fn note_lost_link(&mut self, socket: SocketId) {
        let Some(lost) = self.slots.remove(&socket) else {
            return;
        };
        if lost.generation != self.generation {
            return;
        }
        self.generation += 1;
        let has_testified =
            |slot: &Slot| slot.purpose == Purpose::Witness && slot.since > lost.since;
        self.close_where(|slot| slot.stage == Stage::Idle && !has_testified(slot));
        self.actions.push(Action::ReportLinkLost);
    }

    fn close(&mut self, socket: SocketId) {
        self.slots.remove(&socket);
        self.actions.push(Action::Close(socket));
    }

    fn close_where(&mut self, should_close: impl Fn(&Slot) -> bool) {
        for (socket, _) in self.slots.extract_if(.., |_, slot| should_close(slot)) {
            self.actions.push(Action::Close(socket));
        }
    }
}
