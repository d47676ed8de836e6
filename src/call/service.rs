//! The way into the tools, for MCP and the command line alike: admit a call, check its arguments,
//! run it, and cut its reply into pages.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{FutureExt, TryFutureExt};
use serde_json::{Map, Value};

use super::arguments::{BACKGROUND, CONNECTION, Checked, DATABASE, TIMEOUT};
use super::audited;
use super::background::Background;
use super::client::{Client, Confirmation, Response};
use super::context::{Call, database_for};
use super::hints::Hints;
use super::pages;
use super::reply::{Question, Reply};
use super::tool::{Queueing, Tool, Toolbox};
use crate::actors::{Admission, Arrival, Cache, Runtime, Snapshot, Target, Widening};
use crate::config::{NamedQuery, Settings};
use crate::db::{Database, Lookups, RecentLookups};
use crate::error::{Code, Error, Result};
use crate::identity::Caller;
use crate::memory::Memory;
use crate::telemetry::audit::{Audit, Event, Subject};
use crate::telemetry::metrics::METRICS;
use crate::text::{abbreviate, did_you_mean, one_line};

pub struct Service {
    pub runtime: Arc<Runtime>,
    pub audit: Audit,
    recent_lookups: Arc<RecentLookups>,
    built_in: Vec<Arc<Tool>>,
    of_query: fn(&Arc<NamedQuery>) -> Result<Tool>,
}

pub enum Answer {
    /// The first page of the reply.
    Page(String),
    Question(Question),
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
            runtime: Arc::new(Runtime::start(settings)),
            recent_lookups: Arc::default(),
            built_in: tools.built_in.into_iter().map(Arc::new).collect(),
            of_query: tools.of_query,
        })
    }

    /// For a command, which runs as the local user.
    pub fn local_database(&self, target: &Target) -> Result<Database> {
        let admission = self.runtime.router.admit_command(target);
        let route = admission.route.clone()?;
        Ok(Database::new(admission, route))
    }

    /// For a command that uses the tools' parts.
    pub fn local_call(&self, database: Database) -> Call {
        Call {
            runtime: self.runtime.clone(),
            audit: self.audit.clone(),
            snapshot: database.admission.snapshot.clone(),
            client: Client::of(database.admission.caller.clone()),
            is_targeted: true,
            audit_subject: None,
            job: None,
            admission: database.admission.clone(),
            database: Ok(database),
        }
    }

    /// The settings as they are now. A call uses those of its snapshot instead.
    pub fn settings(&self) -> Arc<Settings> {
        self.runtime.router.snapshot().settings.clone()
    }

    /// The settings and connections as the caller's role leaves them.
    pub fn seen_by(&self, caller: &Caller) -> Arc<Snapshot> {
        self.runtime.router.snapshot().seen_by(caller)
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
        &self,
        name: &str,
        arguments: Map<String, Value>,
        mut client: Client,
    ) -> Result<Answer> {
        if let Some(question) = self.ask_about_settings(&mut client.confirmation).await {
            return Ok(Answer::Question(question));
        }
        let snapshot = self.seen_by(&client.caller);
        let tool = self.find(name, &snapshot.settings);
        let tool = tool.map_err(|error| self.with_reload_notice(error))?;
        let started = Instant::now();
        let outcome = self.run_under(snapshot, &tool, arguments, client).await;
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
        &self,
        tool: &Tool,
        arguments: Map<String, Value>,
        client: Client,
    ) -> Result<Answer> {
        let snapshot = self.seen_by(&client.caller);
        self.run_under(snapshot, tool, arguments, client).await
    }

    /// Asks the person about a waiting change, once, or takes their answer out of `confirmation`.
    async fn ask_about_settings(&self, confirmation: &mut Confirmation) -> Option<Question> {
        // Over HTTP, the person who would answer is not the one who runs the server.
        if self.settings().http.is_some() {
            return None;
        }
        let router = &self.runtime.router;
        match confirmation {
            Confirmation::NotAsked => router.take_unasked_widening().map(question_about),
            Confirmation::Answered { state, response } if Widening::is_id(state) => {
                if *response == Response::Yes {
                    Box::pin(router.approve_widening(state)).await;
                }
                *confirmation = Confirmation::NotAsked;
                None
            }
            _ => None,
        }
    }

    async fn run_under(
        &self,
        snapshot: Arc<Snapshot>,
        tool: &Tool,
        arguments: Map<String, Value>,
        mut client: Client,
    ) -> Result<Answer> {
        let _in_flight = self.runtime.tasks.tracker.token();
        let settings = &snapshot.settings;
        let writes = !tool.audited.is_empty();
        let audit_subject = writes.then(|| audited::write(tool, &arguments, &client.caller));
        let reads = !writes && !matches!(tool.queueing, Queueing::Never);
        let mut read_subject = (reads && (settings.audits_reads || settings.allows_lookups()))
            .then(|| audited::read(tool, &arguments, &client.caller, &self.audit));
        let admitting = self.admit(&snapshot, tool, arguments, &client);
        let (admission, checked) = match admitting.await {
            Ok(admitted) => admitted,
            Err(error) => {
                // A call that is refused here never starts, so this is its only line.
                if let Some(subject) =
                    audit_subject.or(read_subject.filter(|_| settings.audits_reads))
                {
                    self.audit
                        .report(&subject, Event::Refusal, None, error.code.name());
                    self.audit.flush().await;
                }
                return Err(error);
            }
        };
        client.caller = admission.caller.clone();
        let hints = Hints::for_call(tool, &checked, &client, admission.is_job);
        let mut database = database_for(&admission, admission.route.clone(), &client);
        if let (Some(subject), Ok(own)) = (&mut read_subject, &mut database) {
            subject.connection = Some(own.connection_name().to_owned());
            subject.database = own.name().as_deref().map(str::to_owned);
            *own = own.clone().with_lookups(Some(Lookups {
                recent: self.recent_lookups.clone(),
                audit: self.audit.clone(),
                subject: subject.clone(),
            }));
        }
        let mut call = Call {
            runtime: self.runtime.clone(),
            audit: self.audit.clone(),
            snapshot: snapshot.clone(),
            is_targeted: target_of(tool, &checked).is_named(),
            audit_subject,
            job: None,
            database,
            admission,
            client,
        };
        let is_job = call.admission.is_job;
        let background = is_job.then(|| Background::of(&mut call, &tool.name, writes));
        let paging = Paging::for_call(&call);
        let read_subject = read_subject.filter(|_| settings.audits_reads);
        let work = self.work(tool, call, checked, read_subject);
        let outcome = match background {
            Some(background) => {
                // A job has no call left to fit its hint to.
                let tools = self.built_in.clone();
                let own = self.find(&tool.name, settings)?;
                let settings = settings.clone();
                let work = work.map_err(move |error| hints.fit(error, &own, &tools, &settings));
                Box::pin(background.run(work.boxed())).await
            }
            None => work
                .await
                .map_err(|error| hints.fit(error, tool, &self.built_in, settings)),
        };
        despite_panic(paging.answer(outcome?, &self.runtime.cache).map(Ok)).await
    }

    async fn admit(
        &self,
        snapshot: &Arc<Snapshot>,
        tool: &Tool,
        arguments: Map<String, Value>,
        client: &Client,
    ) -> Result<(Arc<Admission>, Checked)> {
        require_listed(tool, &snapshot.settings)?;
        let checked = Checked::new(&tool.name, &tool.arguments, arguments)?;
        let target = target_of(tool, &checked);
        let job_timeout = job_timeout(tool, &checked, client, &snapshot.settings)?;
        let own_timeout = checked.get(&TIMEOUT.name).as_u64().map(Duration::from_secs);
        let arrival = Arrival {
            caller: client.caller.clone(),
            timeout: own_timeout.or(job_timeout),
            is_job: job_timeout.is_some(),
            joins_queue: match tool.queueing {
                Queueing::Always => true,
                Queueing::IfTargeted => target.is_named(),
                Queueing::Never => false,
            },
            target,
            argument_bytes: checked.bytes(),
        };
        let admission = self.runtime.router.admit(snapshot.clone(), arrival).await?;
        Ok((admission, checked))
    }

    /// With `audited_read`, nothing is returned before its line is written.
    fn work(
        &self,
        tool: &Tool,
        call: Call,
        checked: Checked,
        audited_read: Option<Subject>,
    ) -> impl Future<Output = Result<Reply>> + Send + use<> {
        let mut running = (tool.run)(call, checked);
        if let Some(subject) = audited_read {
            let audit = self.audit.clone();
            running = async move { audited::run_read(&audit, &subject, running).await }.boxed();
        }
        despite_panic(running)
    }

    fn find(&self, name: &str, settings: &Settings) -> Result<Arc<Tool>> {
        if let Some(tool) = self.built_in.iter().find(|tool| tool.name == name) {
            return Ok(tool.clone());
        }
        match settings.queries.iter().find(|query| query.name == name) {
            Some(query) if settings.tools.has(name) => (self.of_query)(query).map(Arc::new),
            _ => Err(self.no_such_tool(name, settings)),
        }
    }

    /// A change that has not applied may be why the call failed.
    fn with_reload_notice(&self, error: Error) -> Error {
        match self.runtime.router.reload_notice() {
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

/// How a call's reply is cut into pages.
struct Paging {
    page_bytes: usize,
    client: Client,
    /// What the tool was charged is held until the pages are made.
    memory: Memory,
}

impl Paging {
    fn for_call(call: &Call) -> Self {
        let of_settings = &call.snapshot.settings.policy;
        let policy = call.database().map_or(of_settings, Database::policy);
        Self {
            page_bytes: policy.max_response_bytes,
            client: call.client.clone(),
            memory: call.memory().clone(),
        }
    }

    async fn answer(self, reply: Reply, cache: &Cache) -> Answer {
        match reply {
            Reply::Question(question) => Answer::Question(question),
            Reply::Verbatim(page) => Answer::Page(page),
            Reply::Document(document) if self.client.wants_all_pages => {
                Answer::Page(pages::all(&document, self.page_bytes))
            }
            Reply::Document(document) => {
                // A write has been made by now, so this cannot be refused.
                let mut of_pages = self.memory.charge();
                of_pages.set(document.body.len());
                Answer::Page(
                    pages::first(document, self.page_bytes, &self.client.caller, cache).await,
                )
            }
        }
    }
}

/// A panic costs this call only. Whatever it borrowed is closed as it unwinds.
async fn despite_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.unwrap_or_else(|_| Err(Error::internal("The call failed on a bug in this server.")))
}

/// How long the call may run as a job, if it is to be one.
fn job_timeout(
    tool: &Tool,
    checked: &Checked,
    client: &Client,
    settings: &Settings,
) -> Result<Option<Duration>> {
    // A named query may have a parameter of that name.
    let asked = checked
        .get(&BACKGROUND.name)
        .as_bool()
        .filter(|_| tool.target.is_none());
    match asked {
        Some(true) if client.ends_with_call => Err(Error::invalid(
            "A job would end with this command.",
            "Leave out `background`, and give the command --query-timeout, which may pass 300 s.",
        )),
        Some(true) if settings.job_timeout.is_none() => Err(Error::new(
            Code::QueryRefused,
            "Jobs are turned off.",
            "Only the user can turn them on, by setting MSSQL_JOB_TIMEOUT for this server.",
        )),
        Some(true) => Ok(settings.job_timeout),
        None if tool.prefers_background && !client.ends_with_call => Ok(settings.job_timeout),
        _ => Ok(None),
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

fn target_of(tool: &Tool, checked: &Checked) -> Target {
    if let Some(target) = &tool.target {
        return target.clone();
    }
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

fn question_about(widening: Widening) -> Question {
    let lines: Vec<String> = widening.changes.iter().map(|it| one_line(it)).collect();
    Question {
        heading: "The settings of mssql-mcp were edited to allow more. Did you mean this?",
        details: lines.join("\n"),
        state: widening.id,
    }
}
