//! What a call holds from its start to its end: its snapshot, its deadline, its memory and its place
//! in a connection's queue.
//!
//! A call takes these in one order, and each wait ends at its deadline:
//!
//! 1. Where callers sign in, one of its caller's share of the pool.
//! 2. A place in the connection's queue, for which it does not wait.
//! 3. Memory for its own work on its arguments.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout_at};

use super::routing::{Route, RouteError, Snapshot, Target};
use crate::config::Policy;
use crate::identity::Caller;
use crate::memory::{Budget, Memory, Shortage};
use crate::sync::locked;

/// For a call's futures, and a reply of one page.
const CALL_BYTES: usize = 64 << 10;
/// An argument is copied for the guard and for the request, and takes twice its size on the wire.
const COPIES_OF_ARGUMENTS: usize = 4;
/// The tokens of a text take this many times its size, and the guard reads no longer text than this.
const TOKEN_FACTOR: usize = 16;
const LONGEST_SQL_BYTES: usize = 1 << 20;

/// A call that is not yet admitted.
pub struct Arrival {
    pub caller: Caller,
    pub target: Target,
    /// In place of the connection's own.
    pub timeout: Option<Duration>,
    /// False for a call that will use no socket where its target leads.
    pub joins_queue: bool,
    pub is_job: bool,
    pub argument_bytes: usize,
}

/// Only the router makes one, and no database can be reached without one.
pub struct Admission {
    pub snapshot: Arc<Snapshot>,
    /// With the rights that the snapshot gives.
    pub caller: Caller,
    pub started: Instant,
    /// The call's own, if it gave one.
    pub timeout: Option<Duration>,
    /// A job takes no seat, since it would keep it from calls for long. Its sockets have a limit of their own.
    pub is_job: bool,
    pub memory: Memory,
    /// Where its target leads.
    pub route: Result<Route, RouteError>,
    seat: Mutex<Option<Seat>>,
}

/// A call's right to wait for a connection's sockets.
struct Seat {
    _of_callers_share: Option<OwnedSemaphorePermit>,
    _in_queue: OwnedSemaphorePermit,
}

impl Admission {
    /// It has no seat and no memory yet.
    pub(super) fn new(snapshot: Arc<Snapshot>, budget: &Budget, arrival: &Arrival) -> Self {
        let started = Instant::now();
        let caller = snapshot.entitle(&arrival.caller);
        let route = snapshot.find(&caller, &arrival.target);
        let policy = match &route {
            Ok(route) => &route.connection.settings.policy,
            Err(_) => &snapshot.settings.policy,
        };
        let deadline = started + arrival.timeout.unwrap_or(policy.request_timeout);
        Self {
            memory: budget.for_call(deadline, arrival.argument_bytes),
            snapshot,
            caller,
            started,
            timeout: arrival.timeout,
            is_job: arrival.is_job,
            route,
            seat: Mutex::default(),
        }
    }

    /// A full queue spoils only the route, since some tools can do without one.
    pub(super) async fn wait_for_room(&mut self, arrival: &Arrival) -> Result<(), Shortage> {
        if arrival.joins_queue
            && let Ok(route) = &self.route
            && let Err(error) = self.take_seat(route).await
        {
            self.route = Err(error);
        }
        let of_copies = COPIES_OF_ARGUMENTS * arrival.argument_bytes;
        let of_tokens = TOKEN_FACTOR * arrival.argument_bytes.min(LONGEST_SQL_BYTES);
        let mut charge = self.memory.charge();
        charge.grow(CALL_BYTES + of_copies + of_tokens).await?;
        self.memory.keep(charge);
        Ok(())
    }

    pub fn deadline_under(&self, policy: &Policy) -> Instant {
        self.started + self.timeout.unwrap_or(policy.request_timeout)
    }

    /// Gives up the call's seat first, so that it never waits behind itself.
    pub async fn move_to(&self, target: &Target) -> Result<Route, RouteError> {
        *locked(&self.seat) = None;
        let route = self.snapshot.find(&self.caller, target)?;
        let _wait = self.memory.waiting_for_another();
        self.take_seat(&route).await?;
        Ok(route)
    }

    async fn take_seat(&self, route: &Route) -> Result<(), RouteError> {
        if self.is_job {
            return Ok(());
        }
        let connection = &route.connection;
        let settings = &connection.settings;
        let mut of_callers_share = None;
        // A caller's calls queue behind their own, so that half of the pool is left for the others.
        if self.snapshot.settings.has_many_callers() {
            let share = connection.callers_shares.of(&self.caller);
            let deadline = self.deadline_under(&settings.policy);
            let Ok(Ok(permit)) = timeout_at(deadline, share.acquire_owned()).await else {
                return Err(RouteError::ShareInUse {
                    connection: settings.name.clone(),
                });
            };
            of_callers_share = Some(permit);
        }
        let Ok(in_queue) = connection.queue.clone().try_acquire_owned() else {
            return Err(RouteError::QueueFull {
                connection: settings.name.clone(),
                waiting: settings.policy.max_queue,
            });
        };
        *locked(&self.seat) = Some(Seat {
            _of_callers_share: of_callers_share,
            _in_queue: in_queue,
        });
        Ok(())
    }
}
