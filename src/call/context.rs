//! What a tool is given to work with.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::watch;
use tokio::time::Instant;

use super::client::Client;
use crate::actors::{
    Admission, Cache, JobRecord, Progress, Route, RouteError, Runtime, Snapshot, Target,
};
use crate::db::Database;
use crate::error::{Code, Error, Result};
use crate::files::FileError;
use crate::memory::Memory;
use crate::telemetry::audit::{Audit, Subject};

/// One call of one tool.
pub struct Call {
    pub runtime: Arc<Runtime>,
    pub audit: Audit,
    /// The settings and connections as they were when the call began.
    pub snapshot: Arc<Snapshot>,
    pub client: Client,
    /// Whether the caller named a connection or a database.
    pub is_targeted: bool,
    /// What the audit log may say of the call before anything has checked it. Only a tool that
    /// writes has one.
    pub audit_subject: Option<Subject>,
    /// Only a call that is to become a job has one.
    pub(super) job: Option<JobLink>,
    pub(super) admission: Arc<Admission>,
    /// An error if no database could be chosen. Tools that need none ignore it.
    pub(super) database: Result<Database>,
}

pub(super) struct JobLink {
    pub stage: watch::Sender<Stage>,
    pub record: Arc<watch::Sender<JobRecord>>,
}

/// How far a call has come that is to become a job. It becomes one only when it has nothing left to ask.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Preparing,
    /// It becomes a job only if it is slow, since its caller needs the token to go on.
    Previewing,
    /// It keeps nothing that it changes.
    Reading,
    Committing,
}

/// Two of a kind: one for the call's own database, and one for the source that it is compared with.
#[derive(Clone, Default)]
pub struct Sides<T = Database> {
    pub here: T,
    pub source: T,
}

impl<T> Sides<T> {
    pub fn map<U>(&self, change: impl Fn(&T) -> U) -> Sides<U> {
        Sides {
            here: change(&self.here),
            source: change(&self.source),
        }
    }
}

impl Call {
    pub fn database(&self) -> Result<&Database> {
        self.database.as_ref().map_err(Clone::clone)
    }

    /// A database beside the call's own.
    pub fn database_at(&self, route: Route) -> Database {
        Database::new(self.admission.clone(), route)
    }

    /// The source that these arguments name, and the call's own database. Each is under the privacy rules of both.
    pub fn sides(&self, connection: Option<&str>, database: Option<&str>) -> Result<Sides> {
        let here = self.database()?;
        if connection.is_none() && database.is_none() {
            return Err(Error::invalid(
                "No source is given.",
                "Give `source_connection`, `source_database` or both. mssql_list_databases lists them.",
            ));
        }
        let wanted = Target {
            connection: Some(connection.unwrap_or(here.connection_name()).to_owned()),
            database: database.map(str::to_owned),
        };
        let route = self.snapshot.find(&self.client.caller, &wanted)?;
        let source = self
            .database_at(route)
            .with_timeout(here.deadline() - here.started)
            .with_progress(self.client.progress.clone());
        Ok(Sides {
            here: here.also_under(&source),
            source: source.also_under(here),
        })
    }

    /// For a tool that is about to give away what only `mssql_query` could otherwise read.
    pub fn require_query_tool(&self, work: &str) -> Result<()> {
        self.require_tool("mssql_query", work)
    }

    /// For a tool that is about to do another's work.
    pub fn require_tool(&self, tool: &str, work: &str) -> Result<()> {
        if self.snapshot.settings.tools.has(tool) {
            return Ok(());
        }
        Err(Error::new(
            Code::QueryRefused,
            format!("{work} needs {tool}, which is turned off."),
            "Only the user can turn it on, with MSSQL_TOOLS or in the caller's role.",
        ))
    }

    /// For a tool that may have no database.
    pub fn deadline(&self) -> Instant {
        let of_settings = || {
            self.admission
                .deadline_under(&self.snapshot.settings.policy)
        };
        self.database
            .as_ref()
            .map_or_else(|_| of_settings(), Database::deadline)
    }

    pub(super) fn report_progress_to(&mut self, progress: Progress) {
        if let Ok(database) = &mut self.database {
            *database = database.clone().with_progress(progress.clone());
        }
        self.client.progress = progress;
    }

    pub fn reach(&self, stage: Stage) {
        if let Some(job) = &self.job {
            job.stage.send_replace(stage);
        }
    }

    /// From here on, a job that is stopped may have written.
    pub fn note_commit_sent(&self) {
        if let Some(job) = &self.job {
            job.record.send_modify(|record| record.is_sent = true);
        }
    }

    /// For a call that is to become a job, waits until it is one. Nothing is sent for a job that is then refused.
    pub async fn become_job(&self, stage: Stage) {
        self.reach(stage);
        if let Some(job) = &self.job {
            job.stage.closed().await;
        }
    }

    pub fn memory(&self) -> &Memory {
        &self.admission.memory
    }

    pub fn cache(&self) -> &Cache {
        &self.runtime.cache
    }

    /// The same call, on another database. It leaves its queue before it joins the other.
    pub async fn moved_to(self, connection: &str, database: &str) -> Self {
        let target = Target {
            connection: Some(connection.to_owned()),
            database: Some(database.to_owned()),
        };
        let route = self.admission.move_to(&target).await;
        Self {
            database: database_for(&self.admission, route, &self.client),
            ..self
        }
    }

    /// The folder for this caller's files, if files are turned on.
    pub async fn files_folder(&self) -> Result<Option<PathBuf>> {
        let Some(shared) = &self.snapshot.settings.files_folder else {
            return Ok(None);
        };
        if self.client.caller.is_local() {
            return Ok(Some(shared.clone()));
        }
        let own = shared.join(self.client.caller.safe_name());
        match tokio::fs::create_dir(&own).await {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                Err(FileError::from(error).into())
            }
            _ => Ok(Some(own)),
        }
    }
}

pub(super) fn database_for(
    admission: &Arc<Admission>,
    route: Result<Route, RouteError>,
    client: &Client,
) -> Result<Database> {
    Ok(Database::new(admission.clone(), route?).with_progress(client.progress.clone()))
}
