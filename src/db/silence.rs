//! Tells a link that has gone silent from a slow query, without a round trip before each read.
//!
//! A link can be asked for an answer that takes no work, before a request runs:
//!
//! | The socket | A read on it |
//! |---|---|
//! | Answered in the last second | Is sent as it is |
//! | Has been idle, and sends receipts | Asks for a receipt, and is given up if that takes two seconds |
//! | Has been idle, and its login sees other sessions | Is sent as it is |
//! | Any other | Follows a ping, which gets two seconds, and finds out whether the server sends receipts |
//!
//! A write is never sent again, so it follows a ping unless its socket has just answered this call.
//!
//! After that, only someone else can say why a request is silent. From its first silent second:
//! - The system probes the link of a read. That misses a proxy which answers for a server that it has lost.
//! - Where the login sees other sessions, a second socket asks the server about this one. If the server waits for
//!   us while we wait for it, the link is dead.
//!
//! Each of these times grows with the measured round trip.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use crate::actors::{Connection, Lease, Patience, PoolKey, Progress, Purpose, Wait};
use crate::driver::{Failure, Meter, ReadRequest, Receipt, SessionMark, Socket};

const IDLE_AFTER: Duration = Duration::from_secs(1);
/// How long a working link may take to bring a ping's reply or a receipt.
pub(super) const ANSWER_TIME: Duration = Duration::from_secs(2);
const SUSPECT_AFTER: Duration = Duration::from_secs(1);
/// A witness that has been idle may be dead too, and costs little to replace.
const WITNESS_TIME: Duration = Duration::from_secs(1);
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(1_500);
/// For a reply that was on its way while the witness asked.
const LAST_CHANCE: Duration = Duration::from_millis(500);

/// How a request can be sent on this socket, or `None` if a ping must come first. With no `read`, it is a write.
pub(super) fn without_ping(
    lease: &mut Lease,
    read: Option<&ReadRequest>,
    call_started: Instant,
) -> Option<Receipt> {
    let is_recent = lease.last_heard().elapsed() <= IDLE_AFTER;
    let is_proven = is_recent && (lease.is_fresh() || lease.last_heard() > call_started);
    let socket = lease.socket();
    match read {
        None if is_proven => Some(Receipt::NotWanted),
        Some(_) if is_recent => Some(Receipt::NotWanted),
        Some(read) if socket.acknowledges(read) => Some(Receipt::Wanted),
        Some(_) if socket.server.shows_sessions => Some(Receipt::NotWanted),
        _ => None,
    }
}

/// Watches one request, from just before it is sent.
pub(super) struct Watch<'a> {
    connection: &'a Connection,
    key: &'a PoolKey,
    deadline: Instant,
    meter: Arc<Meter>,
    bytes_before: usize,
    session: Option<SessionMark>,
    pub receipt: Receipt,
    pub probes: bool,
}

impl<'a> Watch<'a> {
    pub fn new(
        connection: &'a Connection,
        key: &'a PoolKey,
        deadline: Instant,
        socket: &Socket,
    ) -> Self {
        Self {
            connection,
            key,
            deadline,
            meter: socket.meter(),
            bytes_before: socket.bytes_read(),
            session: socket.mark(),
            receipt: Receipt::NotWanted,
            probes: false,
        }
    }

    /// Ends only if the link is surely dead. Where the system finds that, the request itself fails.
    pub async fn until_lost(self) -> Failure {
        self.silence_of(SUSPECT_AFTER).await;
        let _probing = if self.probes {
            self.meter.probe_closely()
        } else {
            None
        };
        tokio::select! {
            () = self.receipt_is_missing() => {}
            () = Box::pin(self.server_waits_too()) => {}
        }
        Failure::LinkLost {
            cause: "the server did not get the request, or its reply did not arrive".to_owned(),
        }
    }

    async fn silence_of(&self, time: Duration) {
        while let Some(left) = self.stretch(time).checked_sub(self.meter.silence())
            && !left.is_zero()
        {
            sleep(left).await;
        }
    }

    async fn receipt_is_missing(&self) {
        self.silence_of(ANSWER_TIME).await;
        if self.receipt == Receipt::NotWanted || self.meter.bytes_read() != self.bytes_before {
            pending().await
        }
    }

    async fn server_waits_too(&self) {
        let Some(session) = &self.session else {
            return pending().await;
        };
        let mut witness_time = self.stretch(WITNESS_TIME);
        loop {
            self.silence_of(SUSPECT_AFTER).await;
            let asked = Instant::now();
            match self.ask_witness(session, witness_time).await {
                Testimony::ServerWaits => {
                    sleep(self.stretch(LAST_CHANCE)).await;
                    if asked.elapsed() <= self.meter.silence() {
                        return;
                    }
                }
                Testimony::Inconclusive => sleep(ASK_AGAIN_AFTER).await,
                // The server may only be overloaded, and logins would add to that.
                Testimony::WitnessIsSilent => witness_time *= 2,
            }
        }
    }

    async fn ask_witness(&self, session: &SessionMark, time: Duration) -> Testimony {
        let wait = Wait {
            since: Instant::now(),
            deadline: self.deadline,
            patience: Patience::WaitsOutOutages,
            purpose: Purpose::Witness,
            progress: Progress::default(),
        };
        let Ok(mut witness) = self.connection.borrow(self.key, wait).await else {
            return Testimony::Inconclusive;
        };
        match timeout(time, witness.socket().sees_waiting(session)).await {
            Ok(true) => Testimony::ServerWaits,
            Ok(false) => Testimony::Inconclusive,
            Err(_) => {
                witness.report_link_lost();
                Testimony::WitnessIsSilent
            }
        }
    }

    fn stretch(&self, time: Duration) -> Duration {
        self.meter.round_trip.stretch(time, 1)
    }
}

enum Testimony {
    ServerWaits,
    /// The request is running, or its session cannot be seen.
    Inconclusive,
    WitnessIsSilent,
}
