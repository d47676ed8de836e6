//! The actor that owns the settings and the connections, and admits each call to one of them.

use std::sync::Arc;

use futures_util::{Stream, stream};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch};

use super::address::Address;
use super::cache::Cache;
use super::connection::{ConnectionActor, Status};
use super::routing::{Connection, Route, RouteError, Snapshot, Target};
use super::supervisor::{Supervised, Tree};
use super::{ConnectionId, Tasks};
use crate::config::{ConnectionSettings, Settings};
use crate::identity::Caller;
use crate::memory::Budget;
use crate::sync::Shares;
use crate::text::same_name;

pub struct Router {
    pub budget: Budget,
    actor: Address<Message>,
    snapshot: watch::Receiver<Arc<Snapshot>>,
    _supervised: Supervised,
}

pub struct Admission {
    pub snapshot: Arc<Snapshot>,
    /// An error if no database could be chosen. Tools that need none ignore it.
    pub route: Result<Route, RouteError>,
    /// The call's place in its connection's queue.
    _permit: Option<OwnedSemaphorePermit>,
    _turn: Option<OwnedSemaphorePermit>,
}

type Reply<T> = oneshot::Sender<T>;

/// Each is safe to handle twice, as it is if the actor dies before it answers.
pub enum Message {
    Admit(Caller, Target, Reply<Admission>),
    Open(
        Box<ConnectionSettings>,
        Reply<Result<Arc<Connection>, RouteError>>,
    ),
    Add(Arc<Connection>, Reply<Result<(), RouteError>>),
    Reload(Arc<Settings>, Reply<()>),
}

impl Router {
    pub(super) fn start(tree: &Tree, settings: Settings, cache: Cache, tasks: Tasks) -> Self {
        let opener = Opener {
            tree: tree.clone(),
            cache,
            tasks,
        };
        let budget = Budget::new(settings.max_memory);
        let (publisher, snapshot) = watch::channel(opener.open_all(Arc::new(settings), None));
        let actor = RouterActor {
            opener,
            publisher,
            budget: budget.clone(),
        };
        let (actor, supervised) = tree.supervise("router".to_owned(), actor);
        Self {
            budget,
            actor,
            snapshot,
            _supervised: supervised,
        }
    }

    /// What the actor last published.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.borrow().clone()
    }

    /// Resolves each time that the settings are replaced.
    pub fn reloads(&self) -> impl Stream<Item = ()> + Send + use<> {
        let known = self.snapshot().settings.clone();
        stream::unfold(
            (self.snapshot.clone(), known),
            async |(mut snapshots, known)| {
                let is_new = |snapshot: &Arc<Snapshot>| !Arc::ptr_eq(&snapshot.settings, &known);
                let known = snapshots.wait_for(is_new).await.ok()?.settings.clone();
                Some(((), (snapshots, known)))
            },
        )
    }

    pub async fn admit(&self, caller: &Caller, target: &Target) -> Admission {
        let turn = self.wait_for_turn(caller, target).await;
        let mut admission = self
            .actor
            .ask(|reply| Message::Admit(caller.clone(), target.clone(), reply))
            .await;
        match turn {
            Ok(turn) => admission._turn = turn,
            Err(error) => admission.route = Err(error),
        }
        admission
    }

    /// A caller's calls queue behind their own, so that half of the pool is left for the others.
    async fn wait_for_turn(
        &self,
        caller: &Caller,
        target: &Target,
    ) -> Result<Option<OwnedSemaphorePermit>, RouteError> {
        let snapshot = self.snapshot();
        if !snapshot.settings.has_many_callers() {
            return Ok(None);
        }
        let Ok(Route { connection, .. }) = snapshot.seen_by(caller).find(caller, target) else {
            return Ok(None);
        };
        let turn = connection.turns.of(caller).acquire_owned();
        match tokio::time::timeout(connection.settings.policy.request_timeout, turn).await {
            Ok(turn) => Ok(turn.ok()),
            Err(_) => Err(RouteError::NoTurn {
                connection: connection.settings.name.clone(),
            }),
        }
    }

    /// A connection that can be tried, and that no other call can find until it is added.
    pub async fn open(&self, settings: ConnectionSettings) -> Result<Arc<Connection>, RouteError> {
        self.actor
            .ask(|reply| Message::Open(Box::new(settings.clone()), reply))
            .await
    }

    /// Replaces one that was added earlier under the same name.
    pub async fn add(&self, connection: &Arc<Connection>) -> Result<(), RouteError> {
        self.actor
            .ask(|reply| Message::Add(connection.clone(), reply))
            .await
    }

    /// Later calls get these settings. Calls in flight keep the old ones, and a pool whose own
    /// settings are the same keeps its sockets.
    pub async fn reload(&self, settings: Settings) {
        let settings = Arc::new(settings);
        self.actor
            .ask(|reply| Message::Reload(settings.clone(), reply))
            .await;
    }
}

#[derive(Clone)]
struct RouterActor {
    opener: Opener,
    /// Only this actor writes to it. It outlives a restart, so the next incarnation goes on from it.
    publisher: watch::Sender<Arc<Snapshot>>,
    budget: Budget,
}

impl Actor for RouterActor {
    type Msg = Message;
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Message>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn handle(
        &self,
        _: ActorRef<Message>,
        message: Message,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        let snapshot = self.publisher.borrow().clone();
        match message {
            Message::Admit(caller, target, reply) => {
                let _ = reply.send(admit(snapshot.seen_by(&caller), &caller, &target));
            }
            Message::Open(settings, reply) => {
                let place = snapshot.place_for(&settings.name);
                let _ = reply.send(place.map(|_| self.opener.open(*settings)));
            }
            Message::Add(connection, reply) => {
                let _ = reply.send(self.add(&snapshot, connection));
            }
            Message::Reload(settings, reply) => {
                self.budget.set_limit(settings.max_memory);
                let next = self.opener.open_all(settings, Some(&snapshot));
                self.publisher.send_replace(next);
                let _ = reply.send(());
            }
        }
        Ok(())
    }
}

impl RouterActor {
    fn add(&self, snapshot: &Snapshot, connection: Arc<Connection>) -> Result<(), RouteError> {
        let mut connections = snapshot.connections.clone();
        if let Some(position) = snapshot.place_for(&connection.settings.name)? {
            connections.remove(position);
        }
        connections.push(connection);
        let next = Snapshot::new(snapshot.settings.clone(), connections);
        self.publisher.send_replace(next);
        Ok(())
    }
}

fn admit(snapshot: Arc<Snapshot>, caller: &Caller, target: &Target) -> Admission {
    let mut permit = None;
    let route = snapshot.find(caller, target).and_then(|route| {
        permit = route.connection.admissions.clone().try_acquire_owned().ok();
        match permit {
            Some(_) => Ok(route),
            None => Err(RouteError::QueueFull {
                connection: route.connection.settings.name.clone(),
                waiting: route.connection.settings.policy.max_queue,
            }),
        }
    });
    Admission {
        snapshot,
        route,
        _permit: permit,
        _turn: None,
    }
}

/// Starts the actors of connections.
#[derive(Clone)]
struct Opener {
    tree: Tree,
    cache: Cache,
    tasks: Tasks,
}

impl Opener {
    fn open_all(&self, settings: Arc<Settings>, earlier: Option<&Snapshot>) -> Arc<Snapshot> {
        let running = earlier.map_or(&[][..], |earlier| &earlier.connections);
        let mut connections = Vec::new();
        for wanted in &settings.connections {
            connections.push(
                match running
                    .iter()
                    .find(|it| wanted.has_same_pool_as(&it.settings))
                {
                    Some(same) => same.under(wanted),
                    None => self.open(wanted.clone()),
                },
            );
        }
        // Those that a call added were made from the top-level settings.
        if let Some(earlier) = earlier
            && !settings.locks_connections
            && (&earlier.settings.policy, &earlier.settings.link)
                == (&settings.policy, &settings.link)
        {
            let is_free = |added: &&Arc<Connection>| {
                let mut names = settings.connections.iter().map(|it| &it.name);
                !names.any(|name| same_name(name, &added.settings.name))
            };
            let added = &running[earlier.settings.connections.len()..];
            connections.extend(added.iter().filter(is_free).cloned());
        }
        Snapshot::new(settings, connections)
    }

    fn open(&self, settings: ConnectionSettings) -> Arc<Connection> {
        let id = ConnectionId::next();
        let settings = Arc::new(settings);
        let (publisher, status) = watch::channel(Status::default());
        let actor = ConnectionActor {
            id,
            settings: settings.clone(),
            status: publisher,
            cache: self.cache.clone(),
            tasks: self.tasks.clone(),
        };
        let name = format!("connection {} #{}", settings.name, id.0);
        let (actor, supervised) = self.tree.supervise(name, actor);
        let places = settings.policy.pool_max + settings.policy.max_queue;
        Arc::new(Connection {
            id,
            rights: settings.rights(),
            turns: Arc::new(Shares::new(settings.policy.pool_max.div_ceil(2))),
            settings,
            cache: self.cache.clone(),
            actor,
            status,
            admissions: Arc::new(Semaphore::new(places)),
            _supervised: Arc::new(supervised),
        })
    }
}
