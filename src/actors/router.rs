//! The actor that owns the settings, their reloading, the connections and the memory budget. Its
//! handle admits each call under the snapshot that the actor last published.

use std::sync::{Arc, Mutex};

use futures_util::{Stream, stream};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::{Semaphore, oneshot, watch};

use super::address::Address;
use super::admission::{Admission, Arrival};
use super::cache::Cache;
use super::connection::{ConnectionActor, Status};
use super::reload::{Reloader, Widen, Widening};
use super::routing::{Connection, RouteError, Snapshot, Target};
use super::supervisor::{Supervised, Tree};
use super::{ConnectionId, Tasks};
use crate::config::{ConnectionSettings, Settings};
use crate::error::Result;
use crate::identity::Caller;
use crate::memory::{Budget, Shortage};
use crate::sync::{Shares, locked};
use crate::text::same_name;

pub struct Router {
    pub budget: Budget,
    actor: Address<Message>,
    snapshot: watch::Receiver<Arc<Snapshot>>,
    reloader: Arc<Mutex<Reloader>>,
    _supervised: Supervised,
}

type Reply<T> = oneshot::Sender<T>;

/// Each is safe to handle twice, as it is if the actor dies before it answers.
pub enum Message {
    Open(
        Box<ConnectionSettings>,
        Reply<Result<Arc<Connection>, RouteError>>,
    ),
    Add(Arc<Connection>, Reply<Result<(), RouteError>>),
    Reload(Box<Result<Settings>>, Widen, Reply<()>),
    Approve(String, Reply<()>),
}

impl Router {
    pub(super) fn start(
        tree: &Tree,
        settings: Settings,
        budget: Budget,
        cache: Cache,
        tasks: Tasks,
    ) -> Self {
        let opener = Opener {
            tree: tree.clone(),
            cache,
            tasks,
        };
        let (publisher, snapshot) = watch::channel(opener.open_all(Arc::new(settings), None));
        let reloader = Arc::<Mutex<Reloader>>::default();
        let actor = RouterActor {
            opener,
            publisher,
            budget: budget.clone(),
            reloader: reloader.clone(),
        };
        let (actor, supervised) = tree.supervise("router".to_owned(), actor);
        Self {
            budget,
            reloader,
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

    /// `snapshot` is the caller's view, in which the call's tool was found.
    pub async fn admit(
        &self,
        snapshot: Arc<Snapshot>,
        arrival: Arrival,
    ) -> Result<Arc<Admission>, Shortage> {
        let mut admission = Admission::new(snapshot, &self.budget, &arrival);
        admission.wait_for_room(&arrival).await?;
        Ok(Arc::new(admission))
    }

    /// A command has the process to itself, so it has nothing to wait for.
    pub fn admit_command(&self, target: &Target) -> Arc<Admission> {
        let arrival = Arrival {
            caller: Caller::local(),
            target: target.clone(),
            timeout: None,
            joins_queue: false,
            is_job: false,
            argument_bytes: 0,
        };
        Arc::new(Admission::new(self.snapshot(), &self.budget, &arrival))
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

    /// Later calls get as much of these settings as may apply. Calls in flight keep the old ones, and
    /// a pool whose own settings are the same keeps its sockets.
    pub async fn reload(&self, loaded: Result<Settings>, widen: Widen) {
        self.actor
            .ask(|reply| Message::Reload(Box::new(loaded.clone()), widen, reply))
            .await;
    }

    /// A change that waits for the person, who is asked only once.
    pub fn take_unasked_widening(&self) -> Option<Widening> {
        locked(&self.reloader).take_unasked()
    }

    pub async fn approve_widening(&self, id: &str) {
        self.actor
            .ask(|reply| Message::Approve(id.to_owned(), reply))
            .await;
    }

    /// Why the settings in force are not those of the files, if they are not.
    pub fn reload_notice(&self) -> Option<String> {
        let has_details = self.snapshot().settings.http.is_none();
        locked(&self.reloader).notice(has_details)
    }
}

#[derive(Clone)]
struct RouterActor {
    opener: Opener,
    /// Only this actor writes to it. It outlives a restart, so the next incarnation goes on from it.
    publisher: watch::Sender<Arc<Snapshot>>,
    budget: Budget,
    reloader: Arc<Mutex<Reloader>>,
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
            Message::Open(settings, reply) => {
                let place = snapshot.place_for(&settings.name);
                let _ = reply.send(place.map(|_| self.opener.open(*settings)));
            }
            Message::Add(connection, reply) => {
                let _ = reply.send(self.add(&snapshot, connection));
            }
            Message::Reload(loaded, widen, reply) => {
                let allowed = locked(&self.reloader).offer(&snapshot.settings, *loaded, widen);
                if let Some(settings) = allowed {
                    self.apply(&snapshot, settings);
                }
                let _ = reply.send(());
            }
            Message::Approve(id, reply) => {
                let approved = locked(&self.reloader).approve(&id);
                if let Some(settings) = approved {
                    self.apply(&snapshot, settings);
                }
                let _ = reply.send(());
            }
        }
        Ok(())
    }
}

impl RouterActor {
    fn apply(&self, snapshot: &Snapshot, settings: Settings) {
        for warning in &settings.warnings {
            tracing::warn!(warning, "settings");
        }
        self.budget.set_limit(settings.max_memory);
        let next = self.opener.open_all(Arc::new(settings), Some(snapshot));
        self.publisher.send_replace(next);
        tracing::info!("reloaded the settings");
    }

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
            let has_same_pool = |it: &&Arc<Connection>| wanted.has_same_pool_as(&it.settings);
            connections.push(match running.iter().find(has_same_pool) {
                Some(same) => same.under(wanted),
                None => self.open(wanted.clone()),
            });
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
            callers_shares: Arc::new(Shares::new(settings.policy.pool_max.div_ceil(2))),
            jobs_sockets: Arc::new(Semaphore::new(settings.policy.pool_max / 2)),
            settings,
            cache: self.cache.clone(),
            actor,
            status,
            queue: Arc::new(Semaphore::new(places)),
            _supervised: Arc::new(supervised),
        })
    }
}
