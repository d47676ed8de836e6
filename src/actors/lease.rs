//! A borrowed socket. It is suspect until it comes back clean: after a timeout, a cancel or a
//! panic, its request is cancelled and it is closed.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout};

use super::Tasks;
use super::pool::{Event, SocketId};
use crate::driver::{Condition, Socket};

const RESET_TIME: Duration = Duration::from_secs(3);
/// A rollback, the reset, a look for triggers, and the options.
const RESET_TRIPS: u32 = 4;

/// Reaches the actor that lent a socket.
pub type Lender = Arc<dyn Fn(Notice) + Send + Sync>;

/// What has become of a lent socket.
pub enum Notice {
    Returned(SocketId, PooledSocket),
    Event(Event),
}

pub struct PooledSocket {
    socket: Box<Socket>,
    /// When the server last sent anything on it.
    last_heard: Instant,
    /// Whether its latest exchange was a login or a reset.
    is_fresh: bool,
}

pub struct Lease {
    id: SocketId,
    /// Taken only as the lease ends.
    pooled: Option<PooledSocket>,
    bytes_read_before: usize,
    /// The incarnation that lent it. A later one would not know its id.
    lender: Lender,
    tasks: Tasks,
    _of_jobs_share: Option<OwnedSemaphorePermit>,
}

impl PooledSocket {
    pub(super) fn just_proven(socket: Box<Socket>) -> Self {
        Self {
            socket,
            last_heard: Instant::now(),
            is_fresh: true,
        }
    }
}

impl Lease {
    pub(super) fn new(id: SocketId, socket: PooledSocket, lender: Lender, tasks: Tasks) -> Self {
        Self {
            id,
            bytes_read_before: socket.socket.bytes_read(),
            pooled: Some(socket),
            lender,
            tasks,
            _of_jobs_share: None,
        }
    }

    /// The same, which gives the permit back when it ends.
    pub fn holding(mut self, permit: Option<OwnedSemaphorePermit>) -> Self {
        self._of_jobs_share = permit;
        self
    }

    pub fn socket(&mut self) -> &mut Socket {
        &mut self.pooled().socket
    }

    pub fn last_heard(&mut self) -> Instant {
        self.pooled().last_heard
    }

    pub fn is_fresh(&mut self) -> bool {
        self.pooled().is_fresh
    }

    /// Drops the socket without a word to the server, which would not hear it.
    pub fn report_link_lost(mut self) {
        self.pooled = None;
        (self.lender)(Notice::Event(Event::LinkLost(self.id)));
    }

    fn pooled(&mut self) -> &mut PooledSocket {
        self.pooled
            .as_mut()
            .expect("a lease holds its socket until it ends")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(mut pooled) = self.pooled.take() else {
            return;
        };
        if pooled.socket.bytes_read() != self.bytes_read_before {
            pooled.last_heard = Instant::now();
            pooled.is_fresh = false;
        }
        let returner = Returner {
            id: self.id,
            lender: self.lender.clone(),
        };
        match pooled.socket.condition() {
            Condition::Clean => returner.give_back(pooled),
            Condition::Holds(_) => {
                returner.report(Event::Resetting);
                self.tasks
                    .spawn(returner.reset(pooled.socket, self.tasks.clone()));
            }
            Condition::Unusable => {
                returner.report(Event::Closing);
                self.tasks.spawn(returner.close(pooled.socket));
            }
        }
    }
}

/// Sees a socket back to the actor that lent it.
struct Returner {
    id: SocketId,
    lender: Lender,
}

impl Returner {
    fn give_back(self, pooled: PooledSocket) {
        (self.lender)(Notice::Returned(self.id, pooled));
    }

    fn report(&self, event: fn(SocketId) -> Event) {
        (self.lender)(Notice::Event(event(self.id)));
    }

    async fn reset(self, mut socket: Box<Socket>, tasks: Tasks) {
        let time = socket.meter().round_trip.stretch(RESET_TIME, RESET_TRIPS);
        let resetting = timeout(time, Box::pin(despite_panic(socket.reset())));
        tasks.stopping.run_until_cancelled(resetting).await;
        if socket.condition() == Condition::Clean {
            self.give_back(PooledSocket::just_proven(socket));
        } else {
            self.report(Event::Closing);
            drop(socket);
            self.report(Event::Closed);
        }
    }

    async fn close(self, socket: Box<Socket>) {
        despite_panic(socket.close()).await;
        self.report(Event::Closed);
    }
}

/// A slot must be freed even if the driver panics on what it reads.
async fn despite_panic(work: impl Future) {
    let _ = AssertUnwindSafe(work).catch_unwind().await;
}
