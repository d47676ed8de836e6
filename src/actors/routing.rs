//! The connections, and which one a call's `connection` and `database` arguments mean.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::{Semaphore, watch};

use super::ConnectionId;
use super::address::Address;
use super::cache::{Cache, CopyKey, Subject};
use super::connection::{Message, Status};
use super::pool::PoolKey;
use super::supervisor::Supervised;
use crate::config::{ConnectionSettings, Settings, rights};
use crate::identity::{Caller, Digest, Rights};
use crate::sync::Shares;
use crate::text::same_name;

const MAX_ADDED_CONNECTIONS: usize = 32;
const MAX_NAME_LENGTH: usize = 128;

#[derive(Debug, Clone, Default)]
pub struct Target {
    pub connection: Option<String>,
    pub database: Option<String>,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum RouteError {
    #[error("No connection is configured.")]
    NoConnections,
    #[error("There is no connection {name}.")]
    UnknownConnection { name: String, known: Vec<String> },
    #[error("There are several connections, so `connection` is required.")]
    Ambiguous { known: Vec<String> },
    #[error("That is not a database's name.")]
    NotADatabaseName,
    #[error("Connection {connection} may not open {database}.")]
    DatabaseNotAllowed {
        connection: String,
        database: String,
        allowed: Vec<String>,
    },
    #[error("Connection {connection} already has {waiting} calls waiting.")]
    QueueFull { connection: String, waiting: usize },
    #[error("Your own earlier calls kept your share of connection {connection} busy.")]
    ShareInUse { connection: String },
    #[error("A configured connection is named {name}.")]
    NameTaken { name: String },
    #[error("{MAX_ADDED_CONNECTIONS} connections have been added already.")]
    TooManyConnections,
}

/// The way to one connection's actor, which stops when the last of these is dropped. Each role has
/// its own, with narrower settings.
#[derive(Clone)]
pub struct Connection {
    pub id: ConnectionId,
    pub settings: Arc<ConnectionSettings>,
    /// Of those settings.
    pub(super) rights: Digest,
    pub cache: Cache,
    pub(super) actor: Address<Message>,
    pub(super) status: watch::Receiver<Status>,
    /// A permit for each call that may run or wait.
    pub(super) queue: Arc<Semaphore>,
    /// Where callers sign in, a permit for each call that one of them may have in the pool.
    pub(super) callers_shares: Arc<Shares<Caller>>,
    /// A permit for each socket that jobs may hold, which leaves the others to calls.
    pub jobs_sockets: Arc<Semaphore>,
    pub(super) _supervised: Arc<Supervised>,
}

/// Where a call goes: one database of one connection, for one caller.
#[derive(Clone)]
pub struct Route {
    pub connection: Arc<Connection>,
    pub caller: Caller,
    pub key: PoolKey,
}

/// The settings and connections at one moment. A call keeps the one that it began with.
pub struct Snapshot {
    pub settings: Arc<Settings>,
    /// The configured ones first, then those added at run time.
    pub connections: Vec<Arc<Connection>>,
    rights: Rights,
    by_role: HashMap<String, Arc<Snapshot>>,
}

impl Target {
    pub fn is_named(&self) -> bool {
        self.connection.is_some() || self.database.is_some()
    }
}

impl Connection {
    /// The same pool, under other settings.
    pub fn under(&self, settings: &ConnectionSettings) -> Arc<Self> {
        Arc::new(Self {
            rights: settings.rights(),
            settings: Arc::new(settings.clone()),
            ..self.clone()
        })
    }

    /// Without touching the network.
    pub fn status(&self) -> Status {
        self.status.borrow().clone()
    }

    /// The named database, or else the connection's own.
    pub fn route(
        self: &Arc<Self>,
        caller: &Caller,
        name: Option<&str>,
    ) -> Result<Route, RouteError> {
        let name = match name {
            Some(typed) => Some(self.allowed_name(typed)?),
            None => self.settings.database.as_deref(),
        };
        // Nothing of one call reaches the next, so callers who share a login share its sockets.
        let key = PoolKey {
            caller: match self.settings.login.is_personal() {
                true => caller.clone(),
                false => Caller::local(),
            },
            database: name.map(Arc::from),
        };
        Ok(Route {
            connection: self.clone(),
            caller: caller.clone(),
            key,
        })
    }

    pub fn copy_key(&self, caller: &Caller, key: &PoolKey, subject: Subject) -> CopyKey {
        CopyKey {
            connection: self.id,
            rights: self.rights,
            caller: caller.clone(),
            database: key.database.clone(),
            subject,
        }
    }

    /// The name as the settings spell it, so that letter case does not split a pool.
    fn allowed_name<'a>(&'a self, typed: &'a str) -> Result<&'a str, RouteError> {
        let unbracketed = typed
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'));
        let typed = unbracketed.unwrap_or(typed);
        if typed.encode_utf16().count() > MAX_NAME_LENGTH || typed.contains(char::is_control) {
            return Err(RouteError::NotADatabaseName);
        }
        if !self.settings.policy.allows_database(typed) {
            return Err(RouteError::DatabaseNotAllowed {
                connection: self.settings.name.clone(),
                database: typed.to_owned(),
                allowed: self.settings.policy.databases.clone().unwrap_or_default(),
            });
        }
        Ok(self.configured_name(typed).unwrap_or(typed))
    }

    fn configured_name(&self, database: &str) -> Option<&str> {
        let allowed = self.settings.policy.databases.iter().flatten();
        let mut configured = self.settings.database.iter().chain(allowed);
        configured
            .find(|name| same_name(name, database))
            .map(String::as_str)
    }
}

impl Snapshot {
    pub(super) fn new(settings: Arc<Settings>, connections: Vec<Arc<Connection>>) -> Arc<Self> {
        let mut by_role = HashMap::new();
        for role in &settings.roles {
            let narrowed = settings.for_role(Some(role));
            let view = |own: &ConnectionSettings| {
                let pool = connections.iter().find(|it| it.settings.name == own.name)?;
                Some(pool.under(own))
            };
            let views = narrowed.connections.iter().filter_map(view).collect();
            by_role.insert(role.name.clone(), Self::new(Arc::new(narrowed), views));
        }
        let tools = rights::of_tools(&settings.tools);
        let queries = settings
            .queries
            .iter()
            .map(|it| Digest::of(&(&it.name, &it.sql)));
        let of_connections = connections.iter().map(|connection| connection.rights);
        Arc::new(Self {
            rights: Rights::of(of_connections.chain(queries).chain([tools])),
            settings,
            connections,
            by_role,
        })
    }

    /// What the caller's role leaves of it. Where there are roles, only the local user needs none.
    pub fn seen_by(self: Arc<Self>, caller: &Caller) -> Arc<Self> {
        let view = match &caller.role {
            None if self.by_role.is_empty() || caller.is_local() => return self,
            None => None,
            Some(role) => self.by_role.get(&**role).cloned(),
        };
        view.unwrap_or_else(|| Self::new(Arc::new(self.settings.for_role(None)), Vec::new()))
    }

    /// The caller, with the rights that this snapshot gives.
    pub fn entitle(&self, caller: &Caller) -> Caller {
        let mut entitled = caller.clone();
        entitled.rights = self.rights.clone();
        entitled
    }

    pub fn find(&self, caller: &Caller, target: &Target) -> Result<Route, RouteError> {
        if self.connections.is_empty() {
            return Err(RouteError::NoConnections);
        }
        let database = target.database.as_deref();
        if let Some(name) = &target.connection {
            let unknown = || RouteError::UnknownConnection {
                name: name.clone(),
                known: self.names(),
            };
            return self
                .named(name)
                .ok_or_else(unknown)?
                .route(caller, database);
        }
        if let Some(connection) = database.and_then(|name| self.named(name)) {
            return connection.route(caller, None);
        }
        let chosen = database
            .and_then(|name| self.only_one_with(name))
            .or_else(|| self.by_default());
        let ambiguous = || RouteError::Ambiguous {
            known: self.names(),
        };
        chosen.ok_or_else(ambiguous)?.route(caller, database)
    }

    /// The position of the connection that a new one of this name would replace.
    pub(super) fn place_for(&self, name: &str) -> Result<Option<usize>, RouteError> {
        let configured = self.settings.connections.len();
        let is_namesake = |other: &Arc<Connection>| same_name(&other.settings.name, name);
        match self.connections.iter().position(is_namesake) {
            Some(position) if position < configured => Err(RouteError::NameTaken {
                name: name.to_owned(),
            }),
            None if self.connections.len() >= configured + MAX_ADDED_CONNECTIONS => {
                Err(RouteError::TooManyConnections)
            }
            place => Ok(place),
        }
    }

    fn named(&self, name: &str) -> Option<&Arc<Connection>> {
        self.connections
            .iter()
            .find(|connection| same_name(&connection.settings.name, name))
    }

    fn names(&self) -> Vec<String> {
        self.connections
            .iter()
            .map(|connection| connection.settings.name.clone())
            .collect()
    }

    fn only_one_with(&self, database: &str) -> Option<&Arc<Connection>> {
        let connections = self.connections.iter();
        let having = connections.filter(|each| each.configured_name(database).is_some());
        match having.collect::<Vec<_>>()[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    /// Adding a connection does not change where calls go that name none.
    fn by_default(&self) -> Option<&Arc<Connection>> {
        if self.connections.len() == 1 || self.settings.connections.len() == 1 {
            return self.connections.first();
        }
        self.connections
            .iter()
            .find(|connection| connection.settings.is_default)
    }
}
