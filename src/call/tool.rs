//! A tool as a value: what a client is told about it, and the function that runs it.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::{Map, Value};

use super::arguments::{Argument, BACKGROUND, CONNECTION, Checked, DATABASE, Declared, TIMEOUT};
use super::{Call, Reply};
use crate::actors::Target;
use crate::config::{Access, NamedQuery, Policy, Settings};
use crate::error::Result;

type Run = dyn Fn(Call, Checked) -> BoxFuture<'static, Result<Reply>> + Send + Sync;

/// The tools that a service can run.
pub struct Toolbox {
    pub built_in: Vec<Tool>,
    pub of_query: fn(&Arc<NamedQuery>) -> Result<Tool>,
}

pub struct Tool {
    pub name: String,
    pub description: String,
    pub needs: Needs,
    pub(super) arguments: Vec<Argument>,
    /// The arguments whose text says, in the audit log, what a refused call asked for.
    pub(super) audited: &'static [&'static str],
    pub(super) advice: Advice,
    /// Where every call goes, for a tool that gives no choice.
    pub(super) target: Option<Target>,
    pub(super) queueing: Queueing,
    /// Whether a call is a job where jobs are on, unless it says otherwise.
    pub(super) prefers_background: bool,
    pub(super) run: Box<Run>,
}

/// When a call joins its connection's queue before the tool runs.
#[derive(Clone, Copy)]
pub enum Queueing {
    Always,
    /// For a tool that otherwise finds its own database, and moves the call there.
    IfTargeted,
    /// For a tool that uses no database.
    Never,
}

/// What the settings must allow for a tool to exist.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    Nothing,
    Access(Access),
    AllowedProcedures,
    UnlockedConnections,
    FilesFolder,
    /// That, and a connection that may write.
    Imports,
    Jobs,
    /// A connection that allows them, and has the access mode `full`.
    Backups,
}

/// What a tool's own errors advise.
pub(super) struct Advice {
    /// A flag that makes a call do much more work.
    pub costly_flag: Option<&'static str>,
    pub when_slow: Option<&'static str>,
    /// For SQL that the tool wrote, which the caller cannot correct. `None` if the caller wrote it.
    pub when_refused: Option<&'static str>,
}

impl Tool {
    pub fn new<A, F>(
        name: &str,
        description: &str,
        run: impl Fn(Call, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: Declared,
        F: Future<Output = Result<Reply>> + Send + 'static,
    {
        let mut arguments = A::declared();
        for common in [CONNECTION, DATABASE] {
            if arguments.iter().all(|own| own.name != common.name) {
                arguments.push(common);
            }
        }
        let run = move |call, mut checked| run(call, A::from_checked(&mut checked));
        Self::with_arguments(name, description, arguments, run)
    }

    pub fn with_arguments<F: Future<Output = Result<Reply>> + Send + 'static>(
        name: &str,
        description: &str,
        arguments: Vec<Argument>,
        run: impl Fn(Call, Checked) -> F + Send + Sync + 'static,
    ) -> Self {
        Self {
            target: None,
            queueing: Queueing::Always,
            prefers_background: false,
            name: name.to_owned(),
            description: description.to_owned(),
            needs: Needs::Nothing,
            arguments,
            audited: &[],
            advice: Advice {
                costly_flag: None,
                when_slow: Some(
                    "mssql_diagnose with topic activity shows whether the server is busy.",
                ),
                when_refused: Some(
                    "The server refused a query that this tool wrote. Try to read the same with mssql_query.",
                ),
            },
            run: Box::new(move |call, checked| Box::pin(run(call, checked))),
        }
    }

    pub fn needing(self, needs: Needs) -> Self {
        Self { needs, ..self }
    }

    pub fn queueing(self, queueing: Queueing) -> Self {
        Self { queueing, ..self }
    }

    pub fn bound_to(self, target: Target) -> Self {
        Self {
            target: Some(target),
            ..self
        }
    }

    /// Lets a call set its own deadline.
    pub fn with_timeout(self) -> Self {
        self.also_taking(TIMEOUT)
    }

    /// The same, and lets a call run as a job.
    pub fn with_long_work(self) -> Self {
        self.with_timeout().also_taking(BACKGROUND)
    }

    pub fn preferring_background(self) -> Self {
        Self {
            prefers_background: true,
            ..self.with_long_work()
        }
    }

    fn also_taking(mut self, argument: Argument) -> Self {
        let is_common = |argument: &Argument| argument.name == CONNECTION.name;
        let position = self.arguments.iter().position(is_common);
        self.arguments.insert(position.unwrap_or(0), argument);
        self
    }

    pub fn audited_by(mut self, arguments: &'static [&'static str]) -> Self {
        assert!(arguments.iter().all(|name| self.takes(name)));
        self.audited = arguments;
        self
    }

    pub fn with_costly_flag(mut self, flag: &'static str) -> Self {
        assert!(self.takes(flag));
        self.advice.costly_flag = Some(flag);
        self
    }

    pub fn when_slow(mut self, advice: Option<&'static str>) -> Self {
        self.advice.when_slow = advice;
        self
    }

    pub fn when_refused(mut self, advice: &'static str) -> Self {
        self.advice.when_refused = Some(advice);
        self
    }

    pub fn running_callers_sql(mut self) -> Self {
        self.advice.when_refused = None;
        self
    }

    /// With `background` only where there are jobs.
    pub fn input_schema(&self, has_jobs: bool) -> Map<String, Value> {
        let is_offered = |argument: &&Argument| {
            has_jobs || argument.name != BACKGROUND.name || self.target.is_some()
        };
        super::arguments::schema(self.arguments.iter().filter(is_offered))
    }

    pub fn takes(&self, name: &str) -> bool {
        self.arguments.iter().any(|argument| argument.name == name)
    }

    pub fn is_listed(&self, settings: &Settings) -> bool {
        settings.tools.has(&self.name) && self.has_its_needs(settings)
    }

    /// The setting that would turn it on.
    pub(super) fn missing_setting(&self, settings: &Settings) -> &'static str {
        if settings.tools.has(&self.name) {
            self.needs.setting()
        } else {
            "MSSQL_TOOLS"
        }
    }

    fn has_its_needs(&self, settings: &Settings) -> bool {
        match self.needs {
            Needs::Nothing => true,
            Needs::UnlockedConnections => {
                !settings.locks_connections && !settings.has_many_callers()
            }
            Needs::FilesFolder => settings.files_folder.is_some(),
            Needs::Jobs => settings.job_timeout.is_some(),
            Needs::Imports => {
                settings.files_folder.is_some()
                    && policies(settings).any(|it| it.access >= Access::Dml)
            }
            needs => policies(settings).any(|policy| needs.is_met_by(policy)),
        }
    }

    /// Whether it can commit a change on some connection.
    pub fn can_write(&self, settings: &Settings) -> bool {
        policies(settings)
            .any(|policy| policy.access > Access::ReadOnly && self.needs.is_met_by(policy))
    }
}

impl Needs {
    fn is_met_by(self, policy: &Policy) -> bool {
        match self {
            Needs::Access(least) => policy.access >= least,
            Needs::AllowedProcedures => !policy.allowed_procedures.is_empty(),
            Needs::Backups => policy.allows_backup && policy.access == Access::Full,
            _ => false,
        }
    }

    /// The setting that turns such a tool on.
    fn setting(self) -> &'static str {
        match self {
            Needs::Access(Access::Full) => "MSSQL_ACCESS_MODE=full",
            Needs::Access(_) | Needs::Nothing => "MSSQL_ACCESS_MODE=dml",
            Needs::FilesFolder => "MSSQL_FILES_DIR",
            Needs::Imports => "MSSQL_FILES_DIR and MSSQL_ACCESS_MODE=dml",
            Needs::Backups => "MSSQL_ALLOW_BACKUP=true and MSSQL_ACCESS_MODE=full",
            Needs::Jobs => "MSSQL_JOB_TIMEOUT",
            Needs::AllowedProcedures => "MSSQL_ALLOWED_PROCEDURES",
            Needs::UnlockedConnections => "MSSQL_LOCK_CONNECTION=false",
        }
    }
}

fn policies(settings: &Settings) -> impl Iterator<Item = &Policy> {
    settings
        .connections
        .iter()
        .map(|connection| &connection.policy)
}
