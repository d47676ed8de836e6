//! The actor of one connection. It owns the sockets of all its databases, its waiters and its
//! logins, and carries out what its `Pool` decides. An outage is a state here, never a restart.

use std::collections::HashMap;
use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::DropGuard;
use tokio_util::task::AbortOnDropHandle;

use super::cache::{Cache, Stale};
use super::lease::{Lease, Lender, Notice, PooledSocket};
use super::login::{Login, LoginOutcome};
use super::pool::{
    Action, Event, NoSocket, Pool, PoolKey, Rules, SocketId, State, Waiter, WaiterId,
};
use super::progress::Progress;
use super::{ConnectionId, Tasks};
use crate::config::ConnectionSettings;
use crate::driver::{Credentials, Failure, RoundTrip};
use crate::identity::Caller;
use crate::telemetry::metrics::METRICS;

/// What the actor publishes about its connection's own database.
#[derive(Debug, Clone, Default)]
pub struct Status {
    pub state: State,
    /// Why the latest login failed, until one succeeds.
    pub failure: Option<Failure>,
    /// Over all its databases.
    pub open_sockets: usize,
    /// What the server calls the login's default database, once that has been opened.
    pub default_database: Option<Arc<str>>,
    pub round_trip: RoundTrip,
}

pub enum Message {
    Borrow(PoolKey, Waiter, Borrower),
    LoginEnded(SocketId, LoginOutcome),
    FromLease(Notice),
    /// Any event that carries no socket and no caller.
    Event(Event),
}

pub struct Borrower {
    pub reply: oneshot::Sender<Result<Lease, NoSocket>>,
    pub progress: Progress,
}

#[derive(Clone)]
pub struct ConnectionActor {
    pub id: ConnectionId,
    pub settings: Arc<ConnectionSettings>,
    pub status: watch::Sender<Status>,
    pub cache: Cache,
    pub tasks: Tasks,
}

pub struct Owned {
    pool: Pool,
    idle: HashMap<SocketId, PooledSocket>,
    borrowers: HashMap<WaiterId, Borrower>,
    /// Dropping its guard stops a login.
    logins: HashMap<SocketId, (PoolKey, DropGuard)>,
    credentials: Arc<Credentials>,
    lender: Lender,
    timer: Option<(Instant, AbortOnDropHandle<()>)>,
}

impl Actor for ConnectionActor {
    type Msg = Message;
    type State = Owned;
    type Arguments = ();

    async fn pre_start(
        &self,
        myself: ActorRef<Message>,
        (): (),
    ) -> Result<Owned, ActorProcessingErr> {
        let policy = &self.settings.policy;
        let rules = Rules {
            address: self.settings.address.to_string(),
            own_database: self.settings.database.as_deref().map(Arc::from),
            uses_token: self.settings.login.uses_token(),
            max_sockets: policy.pool_max,
            min_sockets: policy.pool_min,
            connect_timeout: policy.connection_timeout,
            idle_timeout: policy.pool_idle_timeout,
            lifetime: policy.pool_lifetime,
        };
        let owned = Owned {
            pool: Pool::new(rules),
            idle: HashMap::new(),
            borrowers: HashMap::new(),
            logins: HashMap::new(),
            credentials: Arc::default(),
            lender: Arc::new(move |notice| _ = myself.cast(Message::FromLease(notice))),
            timer: None,
        };
        self.publish(&owned.pool);
        Ok(owned)
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        owned: &mut Owned,
    ) -> Result<(), ActorProcessingErr> {
        let event = self.receive(message, owned);
        let is_routine = matches!(event, Event::Borrow(..) | Event::Returned(_));
        let has_opened = matches!(event, Event::LoginSucceeded(_));
        let now = Instant::now();
        let actions = owned.pool.handle(event, now);
        // Before any reply, so that its caller sees the status that explains it.
        if !is_routine
            || actions
                .iter()
                .any(|action| !matches!(action, Action::Lend(..)))
        {
            self.publish(&owned.pool);
        }
        if has_opened {
            self.log("socket opened", &owned.pool);
        }
        for action in actions {
            self.carry_out(action, &myself, owned);
        }
        owned.set_timer(myself, now);
        Ok(())
    }
}

impl ConnectionActor {
    /// Keeps what the message carries, and returns what the pool is to know of it.
    fn receive(&self, message: Message, owned: &mut Owned) -> Event {
        match message {
            Message::Borrow(key, waiter, borrower) => {
                owned.borrowers.insert(waiter.id, borrower);
                Event::Borrow(key, waiter)
            }
            Message::FromLease(Notice::Event(event)) => event,
            Message::FromLease(Notice::Returned(id, socket)) => {
                owned.idle.insert(id, socket);
                Event::Returned(id)
            }
            Message::LoginEnded(id, outcome) => self.end_login(id, outcome, owned),
            Message::Event(event) => {
                if let Event::WaiterLeft(_, waiter) = &event {
                    owned.borrowers.remove(waiter);
                }
                event
            }
        }
    }

    fn end_login(&self, id: SocketId, outcome: LoginOutcome, owned: &mut Owned) -> Event {
        let key = owned.logins.remove(&id).map(|(key, _)| key);
        match outcome.socket {
            Ok(socket) => {
                METRICS.logins.add(1);
                if key.is_some_and(|key| key.database.is_none()) {
                    let name = socket.server.database.as_str().into();
                    self.status
                        .send_modify(|status| status.default_database = Some(name));
                }
                owned.idle.insert(id, PooledSocket::just_proven(socket));
                Event::LoginSucceeded(id)
            }
            Err(failure) => {
                tracing::warn!(
                    connection = self.settings.name,
                    database = key.as_ref().and_then(|key| key.database.as_deref()),
                    cause = failure.to_string(),
                    "login failed"
                );
                Event::LoginFailed(id, failure, outcome.password)
            }
        }
    }

    fn carry_out(&self, action: Action, myself: &ActorRef<Message>, owned: &mut Owned) {
        match action {
            Action::Lend(waiter, id) => {
                let socket = owned
                    .idle
                    .remove(&id)
                    .expect("the pool lends only idle sockets");
                // A lease that nobody takes is dropped, and so comes back.
                owned.answer(
                    waiter,
                    Ok(Lease::new(
                        id,
                        socket,
                        owned.lender.clone(),
                        self.tasks.clone(),
                    )),
                );
            }
            Action::Refuse(waiter, cause) => owned.answer(waiter, Err(cause)),
            Action::ReportRetry(waiter, failure) => {
                if let Some(borrower) = owned.borrowers.get(&waiter) {
                    borrower.progress.report_retry(&failure);
                }
            }
            Action::LogIn(id, key, cooldown) => {
                let login = Login {
                    settings: self.settings.clone(),
                    credentials: owned.credentials.clone(),
                    round_trip: self.status.borrow().round_trip.clone(),
                    key: key.clone(),
                    cooldown,
                };
                let actor = myself.clone();
                let guard = login.start(&self.tasks, move |outcome| {
                    _ = actor.cast(Message::LoginEnded(id, outcome))
                });
                owned.logins.insert(id, (key, guard));
            }
            Action::Close(id) => {
                owned.logins.remove(&id);
                if owned.idle.remove(&id).is_some() {
                    self.log("idle socket closed", &owned.pool);
                }
            }
            Action::ReportLinkLost => {
                METRICS.lost_links.add(1);
                self.cache.invalidate(Stale::Connection(self.id));
                self.log("link lost", &owned.pool);
            }
        }
    }

    fn publish(&self, pool: &Pool) {
        let own = PoolKey {
            caller: Caller::local(),
            database: self.settings.database.as_deref().map(Arc::from),
        };
        self.status.send_modify(|status| {
            (status.state, status.failure) = pool.status(&own);
            status.open_sockets = pool.open_sockets();
        });
    }

    fn log(&self, event: &str, pool: &Pool) {
        tracing::info!(
            connection = self.settings.name,
            event,
            open = pool.open_sockets(),
            idle = pool.idle_sockets(),
            waiting = pool.waiting(),
            "pool"
        );
    }
}

impl Owned {
    fn answer(&mut self, waiter: WaiterId, answer: Result<Lease, NoSocket>) {
        if let Some(borrower) = self.borrowers.remove(&waiter) {
            let _ = borrower.reply.send(answer);
        }
    }

    /// A timer that comes too early is left alone, since a spare tick costs less than a new timer.
    fn set_timer(&mut self, myself: ActorRef<Message>, now: Instant) {
        let Some(next) = self.pool.next_tick(now) else {
            return;
        };
        if self
            .timer
            .as_ref()
            .is_some_and(|(due, _)| now < *due && *due <= next)
        {
            return;
        }
        let ticking = tokio::spawn(async move {
            tokio::time::sleep_until(next).await;
            let _ = myself.cast(Message::Event(Event::Tick));
        });
        self.timer = Some((next, AbortOnDropHandle::new(ticking)));
    }
}
