//! Waiting for one of a connection's sockets.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::time::Instant;

use super::connection::{Borrower, Message};
use super::lease::Lease;
use super::pool::{Event, NoSocket, Patience, PoolKey, Purpose, Waiter, WaiterId};
use super::progress::Progress;
use super::routing::Connection;

/// How a call waits for a socket.
pub struct Wait {
    pub since: Instant,
    pub deadline: Instant,
    pub patience: Patience,
    pub purpose: Purpose,
    pub progress: Progress,
}

impl Connection {
    pub async fn borrow(&self, key: &PoolKey, wait: Wait) -> Result<Lease, NoSocket> {
        static NEXT_WAITER: AtomicU64 = AtomicU64::new(0);
        let waiter = Waiter {
            id: WaiterId(NEXT_WAITER.fetch_add(1, Relaxed)),
            since: wait.since,
            deadline: wait.deadline,
            patience: wait.patience,
            purpose: wait.purpose,
        };
        let borrow = |reply| {
            let progress = wait.progress.clone();
            Message::Borrow(key.clone(), waiter, Borrower { reply, progress })
        };
        let mut waiting = Waiting {
            connection: self,
            key,
            id: Some(waiter.id),
        };
        let answer = self.actor.ask(borrow).await;
        waiting.id = None;
        answer
    }
}

/// Tells the actor when a call is cancelled, so that it does not go on logging in for nobody.
struct Waiting<'a> {
    connection: &'a Connection,
    key: &'a PoolKey,
    id: Option<WaiterId>,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            let left = Event::WaiterLeft(self.key.clone(), id);
            self.connection.actor.tell(Message::Event(left));
        }
    }
}
