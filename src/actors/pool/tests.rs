//! Drives the pool with seeded random events, against a model of the world around it.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;
use crate::driver::ServerError;

const SECOND: Duration = Duration::from_secs(1);

fn key(name: &str) -> PoolKey {
    PoolKey {
        caller: Caller::local(),
        database: Some(name.into()),
    }
}

fn unreachable() -> Failure {
    Failure::Unreachable {
        address: "db".to_owned(),
        cause: "refused".to_owned(),
    }
}

fn refused(number: u32) -> Failure {
    Failure::LoginRefused(ServerError {
        number,
        message: String::new(),
        line: None,
        ends_session: false,
        halt: None,
        transactions: Default::default(),
        printed: Vec::new(),
    })
}

/// What the actor would hold. Each action is checked as it is applied.
struct World {
    pool: Pool,
    now: Instant,
    next_waiter: u64,
    waiting: BTreeMap<WaiterId, (PoolKey, Instant)>,
    answers: BTreeMap<WaiterId, Result<SocketId, NoSocket>>,
    /// The waiters that have seen an open socket while they waited.
    queued: BTreeSet<WaiterId>,
    /// Every socket and login that exists.
    keys: BTreeMap<SocketId, PoolKey>,
    logins: BTreeSet<SocketId>,
    idle: BTreeSet<SocketId>,
    lent: BTreeSet<SocketId>,
    resetting: BTreeSet<SocketId>,
    closing: BTreeSet<SocketId>,
    /// When each login that would reach the server began.
    attempts: Vec<Instant>,
    has_had_witness: bool,
}

impl World {
    fn new(max_sockets: usize) -> Self {
        let rules = Rules {
            address: "db".to_owned(),
            own_database: Some("a".into()),
            uses_token: false,
            max_sockets,
            min_sockets: 1,
            connect_timeout: 30 * SECOND,
            idle_timeout: 20 * SECOND,
            lifetime: 40 * SECOND,
        };
        Self {
            pool: Pool::new(rules),
            now: Instant::now(),
            next_waiter: 0,
            waiting: BTreeMap::new(),
            answers: BTreeMap::new(),
            queued: BTreeSet::new(),
            keys: BTreeMap::new(),
            logins: BTreeSet::new(),
            idle: BTreeSet::new(),
            lent: BTreeSet::new(),
            resetting: BTreeSet::new(),
            closing: BTreeSet::new(),
            attempts: Vec::new(),
            has_had_witness: false,
        }
    }

    fn apply(&mut self, event: Event) {
        for action in self.pool.handle(event, self.now) {
            match action {
                Action::Lend(waiter, socket) => {
                    assert!(self.idle.remove(&socket), "a socket was lent twice");
                    assert_eq!(self.keys[&socket], self.waiting[&waiter].0);
                    self.lent.insert(socket);
                    self.answer(waiter, Ok(socket));
                }
                Action::Refuse(waiter, cause) => {
                    self.check_cause(waiter, &cause);
                    self.answer(waiter, Err(cause));
                }
                Action::ReportRetry(waiter, _) => assert!(self.waiting.contains_key(&waiter)),
                Action::LogIn(socket, key, cooldown) => {
                    self.keys.insert(socket, key);
                    self.logins.insert(socket);
                    if cooldown.is_none() {
                        self.attempts.push(self.now);
                    }
                }
                Action::Close(socket) => {
                    let was_unused = self.idle.remove(&socket) || self.logins.remove(&socket);
                    assert!(was_unused, "a socket was closed under its borrower");
                    self.keys.remove(&socket);
                }
                Action::ReportLinkLost => {}
            }
            assert!(
                self.keys.len() <= self.pool.rules.max_sockets + usize::from(self.has_had_witness),
                "past the cap"
            );
        }
        if self.keys.len() > self.logins.len() {
            self.queued.extend(self.waiting.keys());
        }
        for (key, deadline) in self.waiting.values() {
            assert!(*deadline > self.now, "a waiter outlived its deadline");
            assert!(
                self.idle.iter().all(|socket| self.keys[socket] != *key)
                    || self.lent.len() >= self.pool.rules.max_sockets,
                "a lost wake-up"
            );
        }
    }

    fn answer(&mut self, waiter: WaiterId, answer: Result<SocketId, NoSocket>) {
        assert!(self.waiting.remove(&waiter).is_some(), "answered twice");
        self.answers.insert(waiter, answer);
    }

    fn check_cause(&self, waiter: WaiterId, cause: &NoSocket) {
        let key = &self.waiting[&waiter].0;
        let mut in_use = self.lent.iter().chain(&self.resetting);
        match cause {
            NoSocket::Overload | NoSocket::LoggingIn(_) => {
                let has_sockets = self.keys.len() > self.logins.len();
                assert!(
                    has_sockets || self.queued.contains(&waiter),
                    "busy with no socket"
                )
            }
            _ => assert!(
                in_use.all(|socket| self.keys[socket] != *key),
                "an outage with a socket at work"
            ),
        }
    }

    fn borrow(&mut self, database: &str, time: Duration) -> WaiterId {
        self.borrow_for(Purpose::Work, key(database), time)
    }

    fn borrow_for(&mut self, purpose: Purpose, key: PoolKey, time: Duration) -> WaiterId {
        self.has_had_witness |= purpose == Purpose::Witness;
        let id = WaiterId(self.next_waiter);
        self.next_waiter += 1;
        let waiter = Waiter {
            id,
            deadline: self.now + time,
            since: self.now,
            patience: Patience::WaitsOutOutages,
            purpose,
        };
        self.waiting.insert(id, (key.clone(), waiter.deadline));
        self.apply(Event::Borrow(key, waiter));
        id
    }

    /// Ticks only when the pool has asked for it, so that a missing tick shows.
    fn pass(&mut self, time: Duration) {
        let end = self.now + time;
        while let Some(tick) = self.pool.next_tick(self.now).filter(|&tick| tick <= end) {
            self.now = tick;
            self.apply(Event::Tick);
        }
        self.now = end;
        assert!(
            self.waiting.values().all(|(_, deadline)| *deadline > end),
            "a tick is missing"
        );
    }

    fn end_login(&mut self, failure: Option<Failure>) {
        let Some(socket) = self.logins.pop_first() else {
            return;
        };
        match failure {
            Some(failure) => {
                self.keys.remove(&socket);
                self.apply(Event::LoginFailed(socket, failure, None));
            }
            None => {
                self.idle.insert(socket);
                self.apply(Event::LoginSucceeded(socket));
            }
        }
    }

    fn give_back(&mut self) {
        if let Some(socket) = self.resetting.pop_first().or_else(|| self.lent.pop_first()) {
            self.idle.insert(socket);
            self.apply(Event::Returned(socket));
        }
    }

    fn lose_link(&mut self, socket: SocketId) {
        self.lent.remove(&socket);
        self.keys.remove(&socket);
        self.apply(Event::LinkLost(socket));
    }

    fn end_closing(&mut self) {
        if let Some(socket) = self.closing.pop_first() {
            self.keys.remove(&socket);
            self.apply(Event::Closed(socket));
        }
    }

    fn do_something(&mut self, random: &mut Rng) {
        match random.u8(..21) {
            0..5 => {
                _ = self.borrow(
                    ["a", "a", "b", "c"][random.usize(..4)],
                    random.u32(1..60) * SECOND,
                )
            }
            5..8 => self.end_login(None),
            8 => self.end_login(random.choice([
                unreachable(),
                refused(40_613),
                refused(18_456),
                refused(4_060),
            ])),
            9..13 => self.give_back(),
            13 => {
                if let Some(socket) = self.lent.pop_first() {
                    self.resetting.insert(socket);
                    self.apply(Event::Resetting(socket));
                }
            }
            14 => {
                if let Some(socket) = self.resetting.pop_last().or_else(|| self.lent.pop_last()) {
                    self.closing.insert(socket);
                    self.apply(Event::Closing(socket));
                }
            }
            15 => self.end_closing(),
            16 => {
                if let Some(&socket) = self.lent.first() {
                    self.lose_link(socket);
                }
            }
            17 => {
                if let Some((waiter, (key, _))) = self.waiting.pop_last() {
                    self.apply(Event::WaiterLeft(key, waiter));
                }
            }
            18 => {
                _ = self.borrow_for(
                    Purpose::Witness,
                    key(["a", "b"][random.usize(..2)]),
                    9 * SECOND,
                )
            }
            _ => self.pass(Duration::from_millis(random.u64(..5_000))),
        }
    }

    /// Everything goes well from here on, until nobody waits.
    fn recover(&mut self) {
        while !self.waiting.is_empty() || !self.logins.is_empty() {
            self.end_login(None);
            self.give_back();
            self.end_closing();
            self.pass(Duration::from_millis(20));
        }
    }
}

#[test]
fn whatever_happens_each_waiter_is_answered_once_and_the_pool_recovers() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let mut world = World::new(random.usize(1..6));
        for _ in 0..200 {
            world.do_something(&mut random);
        }
        let last = ["a", "b", "c", "new"].map(|database| world.borrow(database, 29 * SECOND));
        world.recover();
        assert!(
            last.iter().all(|waiter| world.answers[waiter].is_ok()),
            "seed {seed}"
        );

        while world.keys.len() > world.idle.len() {
            world.end_login(None);
            world.give_back();
            world.end_closing();
        }
        world.pass(21 * SECOND);
        assert!(
            world.keys.is_empty(),
            "seed {seed}: an unused pool must drain"
        );
    }
}

#[test]
fn an_outage_backs_off_once_for_all_databases() {
    let mut world = World::new(10);
    for number in 0..900 {
        world.borrow(&format!("db{number}"), 20 * SECOND);
    }
    while !world.waiting.is_empty() {
        world.end_login(Some(unreachable()));
        world.pass(Duration::from_millis(10));
    }
    let gaps: Vec<Duration> = world
        .attempts
        .windows(2)
        .map(|pair| pair[1] - pair[0])
        .collect();
    assert!(
        gaps[..5].is_sorted() && gaps[0] < SECOND / 5 && gaps[6] > 2 * SECOND,
        "{gaps:?}"
    );
    assert!(
        world
            .answers
            .values()
            .all(|answer| *answer == Err(NoSocket::Outage(unreachable())))
    );

    world.borrow("another", SECOND);
    assert!(world.pool.databases.len() <= KEPT_DATABASES);
}

#[test]
fn a_pool_that_is_still_growing_is_neither_full_nor_out_of_reach() {
    let mut world = World::new(10);
    let waiters: Vec<_> = (0..90).map(|_| world.borrow("a", 4 * SECOND)).collect();
    world.end_login(None);
    assert_eq!(world.logins.len(), 3);
    world.pass(4 * SECOND);
    assert!(
        waiters[1..]
            .iter()
            .all(|waiter| world.answers[waiter] == Err(NoSocket::LoggingIn(None)))
    );
}

#[test]
fn a_changed_password_leaves_healthy_sockets_to_serve_the_queue() {
    let mut world = World::new(10);
    for _ in 0..40 {
        world.borrow("a", 30 * SECOND);
    }
    for _ in 0..3 {
        world.end_login(None);
    }
    while !world.waiting.is_empty() {
        world.end_login(Some(refused(18_456)));
        world.give_back();
    }
    assert!(world.answers.values().all(Result::is_ok));
    assert_eq!(world.attempts.len(), 6);
}

#[test]
fn an_idle_socket_gives_way_to_a_database_that_waits() {
    let mut world = World::new(2);
    for database in ["a", "b"] {
        world.borrow(database, SECOND);
        world.end_login(None);
    }
    world.give_back();
    let second = world.borrow("b", 30 * SECOND);
    world.pass(5 * SECOND);
    world.end_login(None);
    assert!(world.answers[&second].is_ok());
}

#[test]
fn an_old_lease_that_fails_leaves_new_sockets_open() {
    let mut world = World::new(5);
    for _ in 0..2 {
        world.borrow("a", SECOND);
        world.end_login(None);
    }
    let old: Vec<SocketId> = world.lent.iter().copied().collect();
    world.lose_link(old[0]);
    let waiter = world.borrow("a", SECOND);
    world.end_login(None);
    let new = world.answers[&waiter].clone().unwrap();
    world.lent.remove(&new);
    world.idle.insert(new);
    world.apply(Event::Returned(new));

    world.lose_link(old[1]);
    assert_eq!(world.idle, BTreeSet::from([new]));
}

#[test]
fn a_slow_login_outlives_its_caller_and_serves_the_next() {
    let mut world = World::new(5);
    world.borrow("a", 4 * SECOND);
    world.pass(5 * SECOND);
    world.end_login(None);
    let next = world.borrow("a", 4 * SECOND);
    assert!(world.answers[&next].is_ok());
}

#[test]
fn a_socket_that_must_close_is_replaced_before_the_next_call() {
    let mut world = World::new(5);
    world.borrow("a", SECOND);
    world.end_login(None);
    let socket = world.lent.pop_first().unwrap();
    world.closing.insert(socket);
    world.apply(Event::Closing(socket));
    world.end_login(None);
    let next = world.borrow("a", SECOND);
    assert!(world.answers[&next].is_ok());
    assert_eq!(world.attempts.len(), 2);
}

#[test]
fn time_in_the_queue_is_not_time_spent_connecting() {
    let mut world = World::new(1);
    world.borrow("a", SECOND);
    world.end_login(None);
    let hurried = world.borrow("a", 41 * SECOND);
    let patient = world.borrow("a", 120 * SECOND);
    world.pass(40 * SECOND);
    let socket = world.lent.pop_first().unwrap();
    world.closing.insert(socket);
    world.apply(Event::Closing(socket));
    world.end_closing();
    world.pass(2 * SECOND);
    world.end_login(None);
    assert_eq!(world.answers[&hurried], Err(NoSocket::LoggingIn(None)));
    assert!(world.answers[&patient].is_ok());
}

#[test]
fn a_witness_passes_the_queue_of_a_full_pool_and_work_stays_within_the_cap() {
    let mut world = World::new(1);
    world.borrow("a", SECOND);
    world.end_login(None);
    let queued = world.borrow("a", 30 * SECOND);
    for _ in 0..2 {
        let witness = world.borrow_for(Purpose::Witness, key("a"), 30 * SECOND);
        world.end_login(None);
        let socket = world.answers[&witness].clone().unwrap();
        world.lent.remove(&socket);
        world.idle.insert(socket);
        world.apply(Event::Returned(socket));
        assert!(!world.answers.contains_key(&queued));
    }
    assert_eq!(world.attempts.len(), 2);
    world.give_back();
    assert!(world.answers[&queued].is_ok());
    world.give_back();
    assert_eq!(world.keys.len(), 1);
}

#[test]
fn one_persons_failed_exchange_reaches_nobody_else() {
    let of = |name: &str| PoolKey {
        caller: Caller::named(name),
        ..key("other")
    };
    let cause = "AADSTS50076".to_owned();
    for failure in [
        Failure::NoToken {
            cause: cause.clone(),
        },
        Failure::TokenServiceUnreachable { cause },
    ] {
        let mut world = World::new(5);
        world.borrow_for(Purpose::Work, of("mallory"), 9 * SECOND);
        world.end_login(Some(failure));
        let ann = world.borrow_for(Purpose::Work, of("ann"), 9 * SECOND);
        assert_eq!(world.attempts.len(), 2, "her login asks the server at once");
        world.end_login(None);
        assert!(world.answers[&ann].is_ok());
    }
}

#[test]
fn in_a_full_pool_only_the_waiter_with_a_login_of_its_own_is_told_of_it() {
    let mut world = World::new(2);
    let [_, second, third] = [(); 3].map(|()| world.borrow("a", SECOND));
    world.end_login(None);
    world.pass(SECOND);
    assert_eq!(world.answers[&second], Err(NoSocket::LoggingIn(None)));
    assert_eq!(world.answers[&third], Err(NoSocket::Overload));
}

#[test]
fn a_witness_does_not_wait_for_a_login_that_has_stalled() {
    let mut world = World::new(1);
    world.borrow("a", SECOND);
    world.end_login(None);
    world.borrow_for(Purpose::Witness, key("a"), 30 * SECOND);
    world.pass(2 * SECOND);
    assert_eq!((world.attempts.len(), world.logins.len()), (3, 1));
    world.pass(3 * SECOND);
    assert_eq!(world.attempts.len(), 3, "the next one gets longer");
}

#[test]
fn the_witness_of_a_lost_link_serves_the_next_try() {
    let mut world = World::new(5);
    let first = world.borrow("a", SECOND);
    world.end_login(None);
    world.pass(SECOND);
    world.borrow_for(Purpose::Witness, key("a"), SECOND);
    world.end_login(None);
    let witness = world.lent.pop_last().unwrap();
    world.idle.insert(witness);
    world.apply(Event::Returned(witness));
    world.lose_link(world.answers[&first].clone().unwrap());
    let again = world.borrow("a", SECOND);
    assert_eq!(world.answers[&again], Ok(witness));
}
