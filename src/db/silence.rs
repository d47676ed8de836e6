//! Tells a link that has gone silent from a slow query, without a round trip before each read.
//!
//! | The socket | A read on it | It is given up |
//! |---|---|---|
//! | Has answered during this call, or has just logged in | Is sent as it is | Never |
//! | Answered in the last second | Is sent as it is | If another socket finds its session idle |
//! | Has been idle for longer, and sends receipts | Asks the server for a receipt | If that takes two seconds |
//! | Has been idle, and its login sees other sessions | Is sent as it is | If another socket finds its session idle |
//! | Any other | Follows a ping, which also finds out whether it sends receipts | If the ping takes two seconds |
//!
//! A write is never sent again, so it goes only on a socket of the first kind, or after a ping.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::database::Database;
use crate::actors::{Lease, Progress};
use crate::driver::{Failure, ReadRequest, Receipt, Socket};

const IDLE_AFTER: Duration = Duration::from_secs(1);
/// How long a working link may take to bring a ping's reply or a receipt.
pub(super) const PING_TIME: Duration = Duration::from_secs(2);
/// For a reply that was on its way while we asked.
const LAST_CHANCE: Duration = Duration::from_millis(250);

/// How a read will find out whether its link works.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Link {
    Proven,
    ByReceipt,
    /// After this much silence, another socket asks the server whether the read is running.
    ByWitness(Duration),
}

impl Link {
    pub fn receipt(self) -> Receipt {
        match self {
            Link::ByReceipt => Receipt::Wanted,
            _ => Receipt::NotWanted,
        }
    }
}

impl Database {
    /// `None` if only a ping can tell.
    pub(super) fn link_without_ping(
        &self,
        lease: &mut Lease,
        read: Option<&ReadRequest>,
    ) -> Option<Link> {
        let is_recent = lease.last_heard().elapsed() <= IDLE_AFTER;
        if is_recent && (lease.is_fresh() || lease.last_heard() > self.started) {
            return Some(Link::Proven);
        }
        let socket = lease.socket();
        let can_have_witness = socket.server.shows_sessions() && self.policy().pool_max > 1;
        match read? {
            _ if is_recent => Some(Link::ByWitness(PING_TIME)),
            read if socket.acknowledges(read) => Some(Link::ByReceipt),
            _ => can_have_witness.then_some(Link::ByWitness(IDLE_AFTER)),
        }
    }

    /// Resolves to a failure only if the request that is about to be sent has surely been lost.
    pub(super) fn watch_for_silence<'a>(
        &'a self,
        link: Link,
        socket: &Socket,
    ) -> impl Future<Output = Option<Failure>> + use<'a> {
        let meter = socket.meter();
        let bytes_before = meter.bytes_read();
        let session_id = socket.server.session_id;
        async move {
            let is_silent = || meter.bytes_read() == bytes_before;
            match link {
                Link::Proven => return None,
                Link::ByReceipt => sleep(PING_TIME).await,
                Link::ByWitness(patience) => {
                    sleep(patience).await;
                    if !is_silent() || !Box::pin(self.is_not_running(session_id?)).await {
                        return None;
                    }
                    sleep(LAST_CHANCE).await;
                }
            }
            is_silent().then(|| Failure::LinkLost {
                cause: "the server did not get the query, or its reply did not arrive".to_owned(),
            })
        }
    }

    async fn is_not_running(&self, session_id: i32) -> bool {
        let quiet = self
            .within(self.time_left())
            .with_progress(Progress::default());
        let Ok((mut witness, _)) = quiet.borrow(None).await else {
            return false;
        };
        timeout(PING_TIME, witness.socket().sees_idle(session_id)).await == Ok(true)
    }
}
