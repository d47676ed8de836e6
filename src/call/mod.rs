//! What every tool shares: its spec, its arguments, its reply and the hints on its errors.

pub mod arguments;
pub mod connections;
pub mod driver_hints;
mod file_hints;
mod guard_hints;
mod hints;
mod json_row;
pub mod knowledge;
pub mod mend;
mod outline;
pub mod overview;
pub mod pages;
mod params;
mod privacy_hints;
mod reload;
mod reply;
mod routing_hints;
mod service;
pub mod table_parts;
mod tool;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

pub use self::json_row::JsonRow;
pub use self::params::Params;
pub use self::reply::{INEXACT_VALUES, Place, Question, Reply, Rows, masked_notice};
pub use self::service::{Answer, Client, Confirmation, Response, Service};
pub use self::tool::{Needs, Tool, Toolbox};
use crate::actors::{Cache, Snapshot, Target};
pub use crate::actors::{Handle, HandleKey, HandleKind, Progress};
use crate::db::Database;
use crate::error::Result;
use crate::files::FileError;
use crate::memory::Memory;
use crate::telemetry::audit::Subject;
pub use crate::tsql::quote as quote_name;

/// One call of one tool.
pub struct Call {
    pub service: Arc<Service>,
    /// The settings and connections as they were when the call began.
    pub snapshot: Arc<Snapshot>,
    pub client: Client,
    /// Whether the caller named a connection or a database.
    pub is_targeted: bool,
    /// What the audit log may say of the call before anything has checked it. Only a tool that
    /// writes has one.
    pub audit_subject: Option<Subject>,
    /// An error if no database could be chosen. Tools that need none ignore it.
    database: Result<Database>,
    memory: Memory,
}

impl Call {
    /// One that no tool makes, for a command that uses the tools' parts.
    pub fn local(service: &Arc<Service>, database: Database) -> Self {
        Self {
            service: service.clone(),
            snapshot: service.runtime.router.snapshot(),
            client: Client::of(database.caller().clone()),
            is_targeted: true,
            audit_subject: None,
            memory: service.runtime.router.budget.for_call(database.deadline()),
            database: Ok(database),
        }
    }

    pub fn database(&self) -> Result<&Database> {
        self.database.as_ref().map_err(Clone::clone)
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// The same call, on another database.
    pub async fn moved_to(self, connection: &str, database: &str) -> Self {
        let target = Target {
            connection: Some(connection.to_owned()),
            database: Some(database.to_owned()),
        };
        let admission = self
            .service
            .runtime
            .router
            .admit(&self.client.caller, &target)
            .await;
        let timeout = self
            .database
            .as_ref()
            .ok()
            .filter(|own| own.has_own_timeout());
        let timeout = timeout.map(Database::time_left);
        let database = admission
            .route
            .map(Database::new)
            .map(|database| match timeout {
                Some(timeout) => database.with_timeout(timeout),
                None => database,
            });
        Self {
            snapshot: admission.snapshot,
            database: database.map_err(Into::into),
            ..self
        }
    }

    /// The folder for this caller's files, if files are turned on.
    pub async fn files_folder(&self) -> Result<Option<PathBuf>> {
        let (folder, caller) = (&self.snapshot.settings.files_folder, &self.client.caller);
        let Some(shared) = folder.as_ref().filter(|_| !caller.is_local()) else {
            return Ok(folder.clone());
        };
        let own = shared.join(caller.safe_name());
        match tokio::fs::create_dir(&own).await {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                Err(FileError::from(error).into())
            }
            _ => Ok(Some(own)),
        }
    }

    pub fn cache(&self) -> &Cache {
        &self.service.runtime.cache
    }
}
