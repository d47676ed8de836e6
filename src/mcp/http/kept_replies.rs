//! The replies that sessions keep, so that a client can resume after a dropped connection. rmcp holds
//! each for a fixed time, whatever its size. This counts them, and has it drop the oldest early.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;
use std::time::Duration;

use rmcp::transport::streamable_http_server::session::SessionId;
use rmcp::transport::streamable_http_server::session::local::LocalSessionHandle;
use tokio::time::{Instant, sleep};

use crate::memory::{Budget, Charge};
use crate::sync::locked;

pub const LIFETIME: Duration = Duration::from_secs(60);
const SWEEP_EVERY: Duration = Duration::from_secs(5);
/// rmcp goes through all of a session's replies for each message.
const MAX_OF_ONE_SESSION: usize = 128;
/// Together they may take one part of the budget in this many.
const PARTS_OF_BUDGET: usize = 16;
/// What rmcp holds for a reply beside its text.
const CHANNEL_BYTES: usize = 4 << 10;

pub struct KeptReplies {
    budget: Budget,
    kept: Mutex<Kept>,
}

struct Kept {
    by_session: HashMap<SessionId, OfSession>,
    charge: Charge,
}

struct OfSession {
    session: LocalSessionHandle,
    /// The oldest first.
    replies: VecDeque<Reply>,
    bytes: usize,
}

struct Reply {
    /// rmcp's number for the HTTP request that it answers.
    request: u64,
    bytes: usize,
    made: Instant,
}

impl KeptReplies {
    pub fn new(budget: &Budget) -> Self {
        Self {
            budget: budget.clone(),
            kept: Mutex::new(Kept {
                by_session: HashMap::new(),
                charge: budget.charge(),
            }),
        }
    }

    pub fn add(&self, session: &LocalSessionHandle, request: u64, text_bytes: usize) {
        let room = self.budget.limit() / PARTS_OF_BUDGET;
        let mut kept = locked(&self.kept);
        let reply = Reply {
            request,
            bytes: text_bytes + CHANNEL_BYTES,
            made: Instant::now(),
        };
        if kept.push(session, reply) > MAX_OF_ONE_SESSION {
            kept.drop_oldest_of(session.id());
        }
        while kept.charge.bytes() > room
            && let Some(greediest) = kept.greediest()
        {
            kept.drop_oldest_of(&greediest);
        }
    }

    /// Stops counting the replies that rmcp has dropped by itself.
    pub async fn sweep_for_ever(&self) {
        loop {
            sleep(SWEEP_EVERY).await;
            locked(&self.kept).forget_expired();
        }
    }
}

impl Kept {
    /// Gives how many replies that session now has.
    fn push(&mut self, session: &LocalSessionHandle, reply: Reply) -> usize {
        self.charge.set(self.charge.bytes() + reply.bytes);
        let own = self.by_session.entry(session.id().clone());
        let own = own.or_insert_with(|| OfSession {
            session: session.clone(),
            replies: VecDeque::new(),
            bytes: 0,
        });
        own.bytes += reply.bytes;
        own.replies.push_back(reply);
        own.replies.len()
    }

    fn greediest(&self) -> Option<SessionId> {
        let (id, _) = self.by_session.iter().max_by_key(|(_, own)| own.bytes)?;
        Some(id.clone())
    }

    fn drop_oldest_of(&mut self, id: &SessionId) {
        if let Some(own) = self.by_session.get_mut(id)
            && let Some(oldest) = own.replies.pop_front()
        {
            own.bytes -= oldest.bytes;
            self.charge.set(self.charge.bytes() - oldest.bytes);
            let session = own.session.clone();
            tokio::spawn(async move { session.close_request_wise_channel(oldest.request).await });
        }
    }

    fn forget_expired(&mut self) {
        for own in self.by_session.values_mut() {
            own.replies.retain(|reply| reply.made.elapsed() < LIFETIME);
            own.bytes = own.replies.iter().map(|reply| reply.bytes).sum();
        }
        self.by_session.retain(|_, own| !own.replies.is_empty());
        self.charge
            .set(self.by_session.values().map(|own| own.bytes).sum());
    }
}
