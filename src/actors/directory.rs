//! The connections, and which one a call's `connection` and `database` arguments mean.

use std::sync::{Arc, Mutex};

use tokio_util::task::TaskTracker;

use super::connection::Connection;
use super::database::Database;
use super::locked;
use super::supervisor::Tree;
use crate::config::ConnectionSettings;
use crate::error::{Code, Error, Result};
use crate::text::{did_you_mean, same_name};

const MAX_ADDED_CONNECTIONS: usize = 32;

#[derive(Debug, Clone, Default)]
pub struct Target {
    pub connection: Option<String>,
    pub database: Option<String>,
}

pub struct Directory {
    /// The configured ones first, then those added at run time.
    connections: Mutex<Vec<Arc<Connection>>>,
    configured: usize,
    tree: Tree,
    tasks: TaskTracker,
}

impl Directory {
    pub(super) fn new(settings: &[ConnectionSettings], tree: Tree, tasks: TaskTracker) -> Self {
        let connections = settings.iter().map(|each| Connection::new(each.clone(), tree.clone(), tasks.clone()));
        Self { connections: Mutex::new(connections.collect()), configured: settings.len(), tree, tasks }
    }

    pub fn all(&self) -> Vec<Arc<Connection>> {
        locked(&self.connections).clone()
    }

    /// Adds a connection, or replaces one that was added earlier under its name.
    pub fn add(&self, settings: ConnectionSettings) -> Result<Arc<Connection>> {
        let mut connections = locked(&self.connections);
        match connections.iter().position(|other| same_name(&other.settings.name, &settings.name)) {
            Some(index) if index < self.configured => {
                return Err(Error::invalid(format!("A configured connection is named {}.", settings.name), "Choose another name."));
            }
            Some(index) => connections.remove(index).close(),
            None if connections.len() >= self.configured + MAX_ADDED_CONNECTIONS => {
                let message = format!("{MAX_ADDED_CONNECTIONS} connections have been added already.");
                return Err(Error::invalid(message, "Use the name of one of them to replace it."));
            }
            None => {}
        }
        let connection = Connection::new(settings, self.tree.clone(), self.tasks.clone());
        connections.push(connection.clone());
        Ok(connection)
    }

    pub fn remove(&self, connection: &Arc<Connection>) {
        locked(&self.connections).retain(|other| !Arc::ptr_eq(other, connection));
        connection.close();
    }

    pub fn find(&self, target: &Target) -> Result<Arc<Database>> {
        let all = self.all();
        let named = |name: &str| all.iter().find(|connection| same_name(&connection.settings.name, name));
        let names = || all.iter().map(|connection| connection.settings.name.as_str());
        let listing = || format!("The connections are: {}.", names().collect::<Vec<_>>().join(", "));
        let database = target.database.as_deref();
        if all.is_empty() {
            let hint = "Set MSSQL_CONNECTION_STRING, or MSSQL_HOST, MSSQL_USER and MSSQL_PASSWORD, in this server's environment.";
            return Err(Error::new(Code::Unavailable, "No connection is configured.", hint));
        }
        if let Some(name) = &target.connection {
            let unknown = || Error::new(Code::NotFound, format!("There is no connection {name}."), did_you_mean(name, names()) + &listing());
            return named(name).ok_or_else(unknown)?.database(database);
        }
        if let Some(connection) = database.and_then(named) {
            return connection.database(None);
        }
        let knows_database = |connection: &&Arc<Connection>| {
            let settings = &connection.settings;
            let mut known = settings.database.iter().chain(settings.policy.databases.iter().flatten());
            database.is_some_and(|database| known.any(|name| same_name(name, database)))
        };
        let chosen = match all.iter().filter(knows_database).collect::<Vec<_>>()[..] {
            [only] => Some(only),
            _ if all.len() == 1 => all.first(),
            _ => all.iter().find(|connection| connection.settings.is_default),
        };
        chosen.ok_or_else(|| Error::invalid("There are several connections, so `connection` is required.", listing()))?.database(database)
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        self.all().iter().for_each(|connection| connection.close());
    }
}
