//! What the pool does after every event: lend, give up, log in and retire.

use std::time::Duration;

use tokio::time::Instant;

use super::{Action, Database, NoSocket, Pool, PoolKey, Purpose, Slot, SocketId, Stage, Waiter};
use crate::driver::Failure;

/// More would lock an account with a changed password at one blow.
const MAX_LOGINS_AT_ONCE: usize = 3;
/// A busy socket serves this long, or as long as its login took, before it gives way. Databases that share a
/// full pool would otherwise log in for each call.
const LEAST_SERVICE: Duration = Duration::from_millis(500);
const LEAST_STALL: Duration = Duration::from_millis(1_500);

const AWAITED: Stage = Stage::LoggingIn {
    is_abandoned: false,
};
const ABANDONED: Stage = Stage::LoggingIn { is_abandoned: true };

impl Pool {
    /// When the pool next needs a `Tick`.
    pub fn next_tick(&self, now: Instant) -> Option<Instant> {
        let idle = self.slots.values().filter(|slot| slot.stage == Stage::Idle);
        let retirements = idle.flat_map(|slot| {
            let last_borrowed = self.databases[&slot.key].last_borrowed;
            let Pool { rules, .. } = self;
            [
                slot.opened + rules.lifetime,
                slot.since + rules.idle_timeout,
                last_borrowed + rules.idle_timeout,
            ]
        });
        let awaited = self
            .databases
            .values()
            .filter(|database| !database.waiters.is_empty());
        let waits = awaited.flat_map(|database| {
            let deadlines = database
                .waiters
                .iter()
                .flat_map(|waiter| [waiter.deadline, self.connect_deadline(database, waiter)]);
            let retries = database
                .backoff
                .until()
                .into_iter()
                .chain(self.backoff.until());
            deadlines.chain(retries).chain([database.no_growth_until])
        });
        let logins = self
            .slots
            .values()
            .filter(|slot| slot.stage.is_logging_in());
        let stalls = logins.map(|slot| slot.since + self.stall_time());
        retirements
            .chain(waits)
            .chain(stalls)
            .filter(|&moment| moment > now)
            .min()
    }

    pub(super) fn schedule(&mut self, now: Instant) {
        let lifetime = self.rules.lifetime;
        self.close_where(|slot| slot.stage == Stage::Idle && slot.opened + lifetime <= now);

        let mut keys = self.keys_in_need();
        if keys.iter().any(|key| self.has_witness_waiting(key)) {
            self.stop_stalled_logins(now);
        }
        // A database with no socket comes first, or a busy one would never let go of its own.
        for key in &keys {
            if self.count(key, Stage::is_open) == 0 {
                self.log_in_as_needed(key, now);
            }
        }
        for key in &keys {
            self.lend(key, now);
        }
        keys.retain(|key| !self.databases[key].waiters.is_empty());
        for key in &keys {
            self.refuse_overdue(key, now);
        }
        self.note_abandoned_logins();
        for key in &keys {
            self.log_in_as_needed(key, now);
        }
        self.retire_unused(now);
        self.retire_surplus();
    }

    /// The one that has gone longest without a try comes first, and then the one that came first.
    fn keys_in_need(&self) -> Vec<PoolKey> {
        let in_need = self.databases.iter();
        let mut in_need: Vec<_> = in_need
            .filter(|(_, database)| database.wants_replacement || !database.waiters.is_empty())
            .collect();
        in_need.sort_by_key(|(_, database)| {
            (
                database.last_attempt,
                database.waiters.front().map(|first| first.id),
            )
        });
        in_need.into_iter().map(|(key, _)| key.clone()).collect()
    }

    /// The most recently used socket goes first, so that a surplus grows old and is retired.
    fn lend(&mut self, key: &PoolKey, now: Instant) {
        loop {
            let idle = self
                .slots
                .iter()
                .filter(|(_, slot)| slot.stage == Stage::Idle && slot.key == *key);
            let Some((&socket, _)) = idle.max_by_key(|(_, slot)| slot.since) else {
                return;
            };
            let is_at_cap = self.is_at_cap(key);
            let database = self.database(key);
            database.wants_replacement = false;
            if is_at_cap {
                return;
            }
            let Some(waiter) = database.waiters.pop_front() else {
                return;
            };
            self.move_to(socket, Stage::Lent, now);
            if let Some(slot) = self.slots.get_mut(&socket) {
                slot.purpose = waiter.purpose;
            }
            self.actions.push(Action::Lend(waiter.id, socket));
        }
    }

    fn has_witness_waiting(&self, key: &PoolKey) -> bool {
        let first = self.databases[key].waiters.front();
        first.is_some_and(|waiter| waiter.purpose == Purpose::Witness)
    }

    /// Whatever silenced a socket may have caught a login too.
    fn stop_stalled_logins(&mut self, now: Instant) {
        let time = self.stall_time();
        let is_stalled = |slot: &Slot| slot.stage.is_logging_in() && slot.since + time <= now;
        if self.slots.values().any(is_stalled) {
            self.close_where(is_stalled);
            // If logins have only become slow, the next gets longer.
            self.login_time = time;
        }
    }

    fn stall_time(&self) -> Duration {
        LEAST_STALL.max(3 * self.login_time)
    }

    /// How many sockets there may be, for the sake of the first waiter of this database.
    fn cap_for(&self, key: &PoolKey) -> usize {
        self.rules.max_sockets + usize::from(self.has_witness_waiting(key))
    }

    /// Work cannot have the socket that was opened for a witness, while all the others are lent.
    fn is_at_cap(&self, key: &PoolKey) -> bool {
        self.lent_sockets() >= self.cap_for(key)
    }

    fn lent_sockets(&self) -> usize {
        self.slots
            .values()
            .filter(|slot| slot.stage == Stage::Lent)
            .count()
    }

    pub(super) fn note_overload(&mut self, now: Instant) {
        let awaited = self
            .databases
            .iter()
            .filter(|(_, database)| !database.waiters.is_empty());
        let overloaded = awaited.filter(|(key, _)| self.is_overloaded(key));
        for key in overloaded.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.database(&key).last_overloaded = now;
        }
    }

    /// Time spent in the queue does not count as time spent connecting.
    fn connect_deadline(&self, database: &Database, waiter: &Waiter) -> Instant {
        waiter.since.max(database.last_overloaded) + self.rules.connect_timeout
    }

    fn refuse_overdue(&mut self, key: &PoolKey, now: Instant) {
        let database = &self.databases[key];
        let mut due = Vec::new();
        for (place, waiter) in database.waiters.iter().enumerate() {
            if waiter.deadline.min(self.connect_deadline(database, waiter)) <= now {
                due.push((*waiter, self.why_it_waits(key, waiter, place, now)));
            }
        }
        for (waiter, cause) in due {
            let database = self.database(key);
            match &cause {
                NoSocket::Outage(failure) => database.failure = Some(failure.clone()),
                _ if now < waiter.deadline => continue,
                _ => {}
            }
            database.waiters.retain(|other| other.id != waiter.id);
            self.actions.push(Action::Refuse(waiter.id, cause));
        }
    }

    fn is_overloaded(&self, key: &PoolKey) -> bool {
        let has_sockets = self.count(key, |stage| !stage.is_logging_in()) > 0;
        let is_connecting = self.count(key, Stage::is_logging_in) > 0
            || self.databases[key].backoff.until().is_some()
            || self.outage.is_some();
        let others_have_sockets = self.slots.values().any(|slot| !slot.stage.is_logging_in());
        has_sockets || (others_have_sockets && !is_connecting)
    }

    /// `place` is the waiter's place in its queue, from 0.
    fn why_it_waits(&self, key: &PoolKey, waiter: &Waiter, place: usize, now: Instant) -> NoSocket {
        let database = &self.databases[key];
        let has_room = self.slots.len() < self.rules.max_sockets;
        let while_server_works = if has_room || place < self.count(key, Stage::is_logging_in) {
            NoSocket::LoggingIn(database.failure.clone())
        } else {
            NoSocket::Overload
        };
        if self.is_overloaded(key) {
            return while_server_works;
        }
        let own_failure = database.backoff.until().and(database.failure.as_ref());
        if let Some(failure) = own_failure.or(self.outage.as_ref()) {
            return NoSocket::Outage(failure.clone());
        }
        // A login that has only just begun is no sign of an outage.
        let queued = database
            .last_overloaded
            .saturating_duration_since(waiter.since);
        let connecting = now - database.last_overloaded.max(waiter.since);
        if queued > connecting && connecting < self.rules.connect_timeout {
            return while_server_works;
        }
        NoSocket::Outage(Failure::Silent {
            address: self.rules.address.clone(),
        })
    }

    /// A login that replaces a socket has no waiter from the start, and is not abandoned by that.
    fn note_abandoned_logins(&mut self) {
        for slot in self.slots.values_mut().filter(|slot| slot.stage == AWAITED) {
            let database = &self.databases[&slot.key];
            if database.waiters.is_empty() && !database.wants_replacement {
                slot.stage = ABANDONED;
            }
        }
    }

    fn log_in_as_needed(&mut self, key: &PoolKey, now: Instant) {
        while self.needs_login(key) && self.may_log_in(key, now) && self.make_room(key, now) {
            let socket = SocketId(self.next_socket);
            self.next_socket += 1;
            let slot = Slot {
                key: key.clone(),
                stage: AWAITED,
                since: now,
                opened: now,
                purpose: Purpose::Work,
                generation: self.generation,
            };
            self.slots.insert(socket, slot);
            self.database(key).last_attempt = Some(socket);
            self.actions.push(Action::LogIn(
                socket,
                key.clone(),
                self.gates[&key.caller].cooldown(key, now),
            ));
        }
    }

    fn needs_login(&mut self, key: &PoolKey) -> bool {
        let coming = self.count(key, |stage| stage == AWAITED || stage == Stage::Resetting);
        let has_sockets = self.count(key, Stage::is_open) > 0;
        let database = self.database(key);
        // A replacement is tried once, and only for a database that would have no socket.
        if has_sockets || database.failure.is_some() {
            database.wants_replacement = false;
        }
        database
            .waiters
            .len()
            .max(database.wants_replacement.into())
            > coming
    }

    fn may_log_in(&self, key: &PoolKey, now: Instant) -> bool {
        let database = &self.databases[key];
        let is_backing_off = self.backoff.is_waiting(now) || database.backoff.is_waiting(now);
        let makes_do = now < database.no_growth_until && self.count(key, Stage::is_open) > 0;
        let awaited = || self.slots.values().filter(|slot| slot.stage == AWAITED);
        // While anything is in doubt a failure costs one attempt, however many wait.
        let must_wait = if self.outage.is_some() {
            awaited().next().is_some()
        } else if !self.gates[&key.caller].is_proven() {
            awaited().any(|slot| slot.key.caller == key.caller)
        } else {
            self.count(key, Stage::is_open) == 0 && awaited().any(|slot| slot.key == *key)
        };
        !must_wait && awaited().count() < MAX_LOGINS_AT_ONCE && !is_backing_off && !makes_do
    }

    /// Whether there is now a free slot.
    fn make_room(&mut self, key: &PoolKey, now: Instant) -> bool {
        let abandoned = || {
            self.slots
                .iter()
                .filter(|(_, slot)| slot.stage == ABANDONED)
        };
        let is_full = self.slots.len() >= self.cap_for(key);
        let has_sockets = self.count(key, Stage::is_open) > 0;
        // The oldest is the likeliest to be stuck. One that only enlarges a pool is left to finish.
        let oldest = abandoned().next().map(|(&socket, _)| socket);
        if let Some(socket) = oldest
            && !has_sockets
            && (is_full || abandoned().count() > 1)
        {
            self.close(socket);
            return true;
        }
        if !is_full {
            return self.count(key, |stage| stage == ABANDONED) < MAX_LOGINS_AT_ONCE;
        }
        let can_be_spared = |slot: &Slot| {
            let is_wanted = !self.databases[&slot.key].waiters.is_empty();
            !is_wanted || (!has_sockets && slot.opened + LEAST_SERVICE.max(self.login_time) <= now)
        };
        let others = self
            .slots
            .iter()
            .filter(|(_, slot)| slot.stage == Stage::Idle && slot.key != *key);
        let spare = others
            .filter(|(_, slot)| can_be_spared(slot))
            .min_by_key(|(_, slot)| slot.since);
        let is_awaited = !self.databases[key].waiters.is_empty() && !self.is_at_cap(key);
        match spare {
            Some((&socket, _)) if is_awaited => {
                self.close(socket);
                true
            }
            _ => false,
        }
    }

    /// The socket past the cap is kept while any other is lent, and so might need a witness again.
    fn retire_surplus(&mut self) {
        if self.slots.len() > self.rules.max_sockets && self.lent_sockets() == 0 {
            let mut idle = self
                .slots
                .iter()
                .filter(|(_, slot)| slot.stage == Stage::Idle);
            if let (Some((&oldest, _)), Some(_)) = (idle.next(), idle.next()) {
                self.close(oldest);
            }
        }
    }

    /// An unused pool drains to zero, so that a serverless database can pause.
    fn retire_unused(&mut self, now: Instant) {
        let timeout = self.rules.idle_timeout;
        let is_stale = |slot: &Slot| slot.stage == Stage::Idle && slot.since + timeout <= now;
        let stale = self.slots.iter().filter(|(_, slot)| is_stale(slot));
        let stale: Vec<(SocketId, PoolKey)> = stale
            .map(|(&socket, slot)| (socket, slot.key.clone()))
            .collect();
        for (socket, key) in stale {
            let is_in_use = now < self.databases[&key].last_borrowed + timeout;
            let kept = if is_in_use { self.rules.min_sockets } else { 0 };
            if self.count(&key, Stage::is_open) > kept {
                self.close(socket);
            }
        }
    }
}
