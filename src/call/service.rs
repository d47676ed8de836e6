//! The way into the tools, for MCP and the command line alike: admit a call, check its arguments,
//! run it, and cut its reply into pages.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use serde_json::{Map, Value};

use super::arguments::{CONNECTION, Checked, DATABASE, TIMEOUT};
use super::hints::Hints;
use super::reload::Reloader;
use super::{Call, Progress, Question, Reply, Tool, Toolbox, pages};
use crate::actors::{Admission, Runtime, Snapshot, Target};
use crate::config::{NamedQuery, Settings};
use crate::db::Database;
use crate::error::{Code, Error, Result};
use crate::identity::{Caller, unguessable_id};
use crate::telemetry::audit::{Audit, Event, Subject};
use crate::telemetry::metrics::METRICS;
use crate::text::{abbreviate, did_you_mean};
use crate::tsql::without_strings;

/// How much the audit log keeps of a text that the guard has not accepted.
const REFUSED_TEXT_BYTES: usize = 2_000;

pub struct Service {
    pub runtime: Runtime,
    pub audit: Audit,
    reloader: Reloader,
    built_in: Vec<Arc<Tool>>,
    of_query: fn(&Arc<NamedQuery>) -> Result<Tool>,
}

/// Who makes a call, and what the call may ask of them.
#[derive(Clone)]
pub struct Client {
    pub caller: Caller,
    pub progress: Progress,
    pub confirmation: Confirmation,
    /// Every page at once, one to a line, for a process that ends with the call.
    pub wants_all_pages: bool,
    /// What is kept in memory is then lost.
    pub ends_with_call: bool,
}

/// A tool asks the person by ending with a question. It is then called again, with the answer.
#[derive(Debug, Clone, PartialEq)]
pub enum Confirmation {
    CannotAsk,
    NotAsked,
    Answered { state: String, response: Response },
}

/// What came back from a question. Only the first is a person's yes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    Yes,
    /// By the person, or by a client that declines every question unseen.
    Declined,
    /// The form came back with no tick, as it does when a client skips it.
    Unticked,
    Cancelled,
    /// An error, or silence.
    Failed,
}

pub enum Answer {
    /// The first page of the reply.
    Page(String),
    Question(Question),
}

impl Client {
    /// One that hears no progress, and cannot be asked anything.
    pub fn of(caller: Caller) -> Self {
        Self {
            caller,
            progress: Progress::default(),
            confirmation: Confirmation::CannotAsk,
            wants_all_pages: false,
            ends_with_call: false,
        }
    }
}

impl Answer {
    /// For a caller that cannot be asked anything.
    pub fn into_page(self) -> Result<String> {
        match self {
            Answer::Page(page) => Ok(page),
            Answer::Question(_) => Err(Error::internal(
                "The tool asked a question that nobody can answer.",
            )),
        }
    }
}

impl Service {
    pub fn start(settings: Settings, tools: Toolbox) -> Arc<Self> {
        Arc::new(Self {
            audit: Audit::new(&settings),
            runtime: Runtime::start(settings),
            reloader: Reloader::default(),
            built_in: tools.built_in.into_iter().map(Arc::new).collect(),
            of_query: tools.of_query,
        })
    }

    /// For a command, which runs as the local user.
    pub fn local_database(&self, target: &Target) -> Result<Database> {
        let snapshot = self.runtime.router.snapshot();
        Ok(Database::new(snapshot.find(&Caller::local(), target)?))
    }

    /// The settings as they are now. A call uses those of its snapshot instead.
    pub fn settings(&self) -> Arc<Settings> {
        self.runtime.router.snapshot().settings.clone()
    }

    /// The settings and connections as the caller's role leaves them.
    pub fn seen_by(&self, caller: &Caller) -> Arc<Snapshot> {
        self.runtime.router.snapshot().seen_by(caller)
    }

    /// `is_trusted` says that a person asked for it, so that it may widen.
    pub async fn reload(&self, loaded: Result<Settings>, is_trusted: bool) {
        self.reloader
            .offer(&self.runtime.router, loaded, is_trusted)
            .await;
    }

    /// Why the settings in force are not those of the files, if they are not.
    pub fn reload_notice(&self) -> Option<String> {
        self.reloader.notice(self.settings().http.is_none())
    }

    pub fn listed(&self, settings: &Settings) -> Vec<Arc<Tool>> {
        // Each query was checked when it was loaded.
        let named = settings
            .queries
            .iter()
            .flat_map(self.of_query)
            .map(Arc::new);
        let all = self.built_in.iter().cloned().chain(named);
        all.filter(|tool| tool.is_listed(settings)).collect()
    }

    pub fn can_write(&self, settings: &Settings) -> bool {
        self.built_in
            .iter()
            .any(|tool| tool.is_listed(settings) && tool.can_write(settings))
    }

    /// Dropping the returned future cancels the call, on the server too.
    pub async fn call(
        self: &Arc<Self>,
        name: &str,
        arguments: Map<String, Value>,
        mut client: Client,
    ) -> Result<Answer> {
        // Over HTTP, the person who would answer is not the one who runs the server.
        if self.settings().http.is_none() {
            let consulting = self
                .reloader
                .consult(&self.runtime.router, &mut client.confirmation);
            if let Some(question) = consulting.await {
                return Ok(Answer::Question(question));
            }
        }
        let tool = self.find(name, &client.caller);
        let tool = tool.map_err(|error| self.with_reload_notice(error))?;
        let started = Instant::now();
        let outcome = self.run(&tool, arguments, client).await;
        let outcome = outcome.map_err(|error| self.with_reload_notice(error));
        let code = outcome.as_ref().err().map(|error| error.code);
        METRICS.record_call(name, started.elapsed(), code);
        tracing::debug!(
            tool = name,
            duration_ms = started.elapsed().as_micros() as f64 / 1e3,
            code = code.map(Code::name),
            "call"
        );
        outcome
    }

    /// Runs any tool that the settings allow, even one that is not in the list.
    pub async fn run(
        self: &Arc<Self>,
        tool: &Tool,
        arguments: Map<String, Value>,
        mut client: Client,
    ) -> Result<Answer> {
        let _in_flight = self.runtime.tasks.tracker.token();
        let audit_subject = audit_subject(tool, &arguments, &client.caller);
        let checked = Checked::new(&tool.name, &tool.arguments, arguments);
        let named = || checked.as_ref().map(target_of).unwrap_or_default();
        let target = tool.target.clone().unwrap_or_else(named);
        let admission = self.runtime.router.admit(&client.caller, &target).await;
        client.caller = admission.snapshot.entitle(&client.caller);
        let settings = &admission.snapshot.settings;

        let checked = match require_listed(tool, settings).and(checked) {
            Ok(checked) => checked,
            Err(error) => {
                // A write that is refused here never starts, so this is its only line.
                if let Some(subject) = &audit_subject {
                    self.audit
                        .report(subject, Event::Refusal, None, error.code.name());
                    self.audit.flush().await;
                }
                return Err(error);
            }
        };
        let hints = Hints::for_call(tool, &checked);
        let database = database_for(&admission, &checked, &client);
        let deadline = database
            .as_ref()
            .map_or_else(|_| tokio::time::Instant::now(), Database::deadline);
        let call = Call {
            service: self.clone(),
            snapshot: admission.snapshot.clone(),
            is_targeted: target.connection.is_some() || target.database.is_some(),
            audit_subject,
            database,
            memory: self.runtime.router.budget.for_call(deadline),
            client,
        };
        // A panic costs this call only. Whatever it borrowed is closed as it unwinds.
        let outcome = AssertUnwindSafe(self.answer(tool, call, checked))
            .catch_unwind()
            .await;
        let outcome = outcome
            .unwrap_or_else(|_| Err(Error::internal("The call failed on a bug in this server.")));
        outcome.map_err(|error| hints.fit(error, &self.built_in, settings))
    }

    async fn answer(&self, tool: &Tool, call: Call, checked: Checked) -> Result<Answer> {
        let policy = call
            .database()
            .map_or(&call.snapshot.settings.policy, |database| database.policy());
        let page_bytes = policy.max_response_bytes;
        let client = call.client.clone();
        Ok(match (tool.run)(call, checked).await? {
            Reply::Question(question) => Answer::Question(question),
            Reply::Verbatim(page) => Answer::Page(page),
            Reply::Document(document) if client.wants_all_pages => {
                Answer::Page(pages::all(&document, page_bytes))
            }
            Reply::Document(document) => Answer::Page(
                pages::first(document, page_bytes, &client.caller, &self.runtime.cache).await,
            ),
        })
    }

    fn find(&self, name: &str, caller: &Caller) -> Result<Arc<Tool>> {
        if let Some(tool) = self.built_in.iter().find(|tool| tool.name == name) {
            return Ok(tool.clone());
        }
        let settings = self.seen_by(caller).settings.clone();
        match settings.queries.iter().find(|query| query.name == name) {
            Some(query) if settings.tools.has(name) => (self.of_query)(query).map(Arc::new),
            _ => Err(self.no_such_tool(name, &settings)),
        }
    }

    /// A change that has not applied may be why the call failed.
    fn with_reload_notice(&self, error: Error) -> Error {
        match self.reload_notice() {
            Some(notice) => {
                let hint = format!("{} {notice}", error.hint);
                error.with_hint(hint)
            }
            None => error,
        }
    }

    fn no_such_tool(&self, name: &str, settings: &Settings) -> Error {
        let listed = self.listed(settings);
        let names: Vec<&str> = listed.iter().map(|tool| tool.name.as_str()).collect();
        let suggestion = did_you_mean(name, names.iter().copied());
        Error::new(
            Code::NotFound,
            format!("There is no tool {}.", abbreviate(name, 100)),
            format!("{suggestion}The tools are: {}.", names.join(", ")),
        )
    }
}

fn require_listed(tool: &Tool, settings: &Settings) -> Result<()> {
    if tool.is_listed(settings) {
        return Ok(());
    }
    let setting = tool.missing_setting(settings);
    Err(Error::new(
        Code::QueryRefused,
        format!("{} is turned off.", tool.name),
        format!("Only the user can turn it on, by setting {setting} for this server."),
    ))
}

fn target_of(checked: &Checked) -> Target {
    let trimmed = |name: &str| {
        checked
            .get(name)
            .as_str()
            .map(|text| text.trim().to_owned())
    };
    Target {
        connection: trimmed(&CONNECTION.name),
        database: trimmed(&DATABASE.name),
    }
}

fn database_for(admission: &Admission, checked: &Checked, client: &Client) -> Result<Database> {
    let database = Database::new(admission.route.clone()?).with_progress(client.progress.clone());
    Ok(match checked.get(&TIMEOUT.name).as_u64() {
        Some(seconds) => database.with_timeout(Duration::from_secs(seconds)),
        None => database,
    })
}

fn audit_subject(tool: &Tool, arguments: &Map<String, Value>, caller: &Caller) -> Option<Subject> {
    if tool.audited.is_empty() {
        return None;
    }
    let text_of = |name: &str| arguments.get(name)?.as_str();
    let shortened = |text: &str| abbreviate(text, REFUSED_TEXT_BYTES);
    let words: Vec<&str> = tool
        .audited
        .iter()
        .filter_map(|name| text_of(name))
        .collect();
    Some(Subject {
        id: unguessable_id(),
        user: caller.clone(),
        connection: text_of(&CONNECTION.name).map(shortened),
        database: text_of(&DATABASE.name).map(shortened),
        tool: tool.name.clone(),
        statement: shortened(&without_strings(&words.join(" "))),
        parameters: None,
    })
}
