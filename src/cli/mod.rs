//! The command line: serving, and the commands that run once.

pub mod add_command;
mod ask;
pub mod client_config;
mod dashboard;
mod dictionary;
mod exchange;
mod health;
mod import;
mod launch;
mod login;
mod once;
mod output;
mod privacy;
mod query;
mod replace;
mod schema;
mod selftest;
mod serve;
mod settings_file;
mod setup;
mod validate;
mod watch;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::{CommandFactory, Parser, Subcommand};
use tokio::runtime::{Builder, Runtime};
use tracing::level_filters::LevelFilter;

use crate::call::Service;
use crate::config::{LONGEST_WORK_SECONDS, MAX_TIMEOUT_SECONDS, Settings, Sources};
use crate::error::{Error, Result};
use crate::telemetry::log;
use crate::tools;

/// Windows gives the main thread 1 MB, where other systems give it this much.
const STACK_BYTES: usize = 8 << 20;
/// For the workers to drop their tasks. A thread blocked on stdin or on a name lookup never ends.
const SHUTDOWN_WAIT: Duration = Duration::from_millis(100);

const SETTINGS_HELP: &str = "`mssql-mcp setup` writes the settings for you. Or they come from the environment:

  MSSQL_CONNECTION_STRING='Server=host,1433;Database=shop;User Id=reader;Password=…'

or MSSQL_HOST, MSSQL_DATABASE, MSSQL_USER and MSSQL_PASSWORD. docs/CONFIGURATION.md lists them all.";

/// An MCP server for Microsoft SQL Server and Azure SQL. With no command, it serves.
#[derive(Parser)]
#[command(name = "mssql-mcp", version, after_help = SETTINGS_HELP)]
struct Arguments {
    /// Test each connection, step by step, and exit
    #[arg(long)]
    validate: bool,
    /// Read settings from a TOML file
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Read NAME=value settings from a file
    #[arg(long, global = true, value_name = "FILE")]
    env_file: Option<PathBuf>,
    /// readonly, dml or full; no connection gets more than this
    #[arg(long, global = true, value_name = "MODE")]
    access_mode: Option<String>,
    /// The default deadline of a call; at most 300 when serving, but a command may take more
    #[arg(long, global = true, value_name = "SECONDS")]
    query_timeout: Option<String>,
    /// off, error, warn, info, debug or trace
    #[arg(long, global = true, value_name = "LEVEL")]
    log_level: Option<String>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Start here: connect to a server, and add it to your MCP client
    Setup(Box<setup::Setup>),
    /// Sign in to Entra ID, or put a password in the credential store
    Login(login::Login),
    /// Run read-only T-SQL, and print or save its rows
    Query(query::Query),
    /// Load a file into a table, after a preview
    Import(Box<import::Import>),
    /// Run any tool once and print its reply
    Call(once::Call),
    /// Serve a live page of what the server is doing, on loopback
    Dashboard(dashboard::Dashboard),
    /// Script or document a database, or compare two
    #[command(subcommand)]
    Schema(schema::Schema),
    /// Help with the rules that hide data
    #[command(subcommand)]
    Privacy(privacy::Privacy),
    /// Check that the server behaves as this program expects; safe on production
    Selftest(selftest::Selftest),
    /// Print the snippet for an MCP client, and where it goes
    ClientConfig(client_config::Request),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Exit 0 if the HTTP server with these settings answers; for container health checks
    Health,
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    // As with diff(1), 1 means that there is a difference.
    let on_error = match arguments.command {
        Some(Command::Schema(schema::Schema::Diff(_))) => ExitCode::from(2),
        _ => ExitCode::FAILURE,
    };
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    let running = thread
        .spawn(|| run(arguments))
        .expect("a thread can be started");
    let outcome = running
        .join()
        .unwrap_or_else(|_| Err(Error::internal("The server failed on a bug.")));
    log::flush();
    match outcome {
        Ok(code) => code,
        Err(error) => {
            let text = if std::io::stderr().is_terminal() {
                format!("{}: {error}\n{}", error.code.name(), error.hint)
            } else {
                error.to_json()
            };
            let _ = writeln!(std::io::stderr(), "{text}");
            on_error
        }
    }
}

/// A failure that it returns as an exit code has been printed.
fn run(arguments: Arguments) -> Result<ExitCode> {
    if let Some(Command::ClientConfig(request)) = &arguments.command {
        request.run(&arguments.sources())?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(Command::Completions { shell }) = arguments.command {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Arguments::command(), "mssql-mcp", &mut script);
        // For bash, the library spells the dash in our name in two ways, so that no command's flags would be found.
        let script = String::from_utf8_lossy(&script).replace("mssql__subcmd__mcp", "mssql__mcp");
        output::print(&script);
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(Command::Setup(setup)) = &arguments.command {
        return run_alone(setup.run(arguments.config.clone())).map(exit_code);
    }
    if let Some(Command::Dashboard(dashboard)) = &arguments.command
        && let Some(path) = &dashboard.sample
    {
        run_alone(dashboard.run_on_sample(path))?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut sources = arguments.sources();
    let files = watch::read(&sources);
    let mut settings = tools::load_settings(&sources)?;
    // A client's server reads only what the client names, but a person should not have to name what `setup` wrote.
    let has_no_settings = settings.connections.is_empty() && sources.files().is_empty();
    if has_no_settings
        && !arguments.is_serving()
        && let Some(path) = settings_file::existing()
    {
        sources.config_file = Some(path);
        settings = tools::load_settings(&sources)?;
    }
    if let Some(time) = arguments.long_timeout() {
        let policies = settings.connections.iter_mut().map(|it| &mut it.policy);
        for policy in policies.chain([&mut settings.policy]) {
            policy.request_timeout = time;
        }
    }
    if let Some(Command::Health) = arguments.command {
        health::check(settings.http.as_ref())?;
        return Ok(ExitCode::SUCCESS);
    }
    start_log(&settings, &arguments)?;
    if let Some(Command::Login(login)) = &arguments.command {
        run_alone(login.run(&settings))?;
        return Ok(ExitCode::SUCCESS);
    }

    // One client's work is mostly waiting on sockets, and one thread keeps the process small.
    let runtime = if arguments.is_serving() && settings.http.is_some() {
        build_runtime(Builder::new_multi_thread().thread_stack_size(STACK_BYTES))?
    } else {
        build_runtime(&mut Builder::new_current_thread())?
    };
    let (outcome, audit) = runtime.block_on(async {
        let service = Service::start(settings, tools::all());
        let outcome = if arguments.is_serving() {
            tokio::select! {
                biased;
                never = watch::run(&service, &sources, files) => never,
                served = serve::run(&service) => served.map(|()| ExitCode::SUCCESS),
            }
        } else {
            run_command(arguments, &service).await
        };
        service.runtime.shut_down().await;
        (outcome, service.audit.clone())
    });
    runtime.shutdown_timeout(SHUTDOWN_WAIT);
    // A write that was dropped with the runtime has only now reported how it ended.
    if let Ok(runtime) = Builder::new_current_thread().enable_time().build() {
        runtime.block_on(audit.flush());
    }
    outcome
}

async fn run_command(arguments: Arguments, service: &Arc<Service>) -> Result<ExitCode> {
    let work = async {
        let has_succeeded = match arguments.command {
            Some(Command::Query(query)) if !arguments.validate => query
                .run(service, arguments.query_timeout.is_some())
                .await
                .map(|()| true),
            Some(Command::Import(import)) if !arguments.validate => {
                return import.run(service, arguments.query_timeout.is_some()).await;
            }
            Some(Command::Call(call)) if !arguments.validate => return Ok(call.run(service).await),
            Some(Command::Schema(schema)) if !arguments.validate => schema.run(service).await,
            Some(Command::Dashboard(dashboard)) if !arguments.validate => {
                dashboard.run(service).await.map(|()| true)
            }
            Some(Command::Privacy(privacy)) if !arguments.validate => {
                privacy.run(service).await.map(|()| true)
            }
            Some(Command::Selftest(selftest)) if !arguments.validate => selftest.run(service).await,
            _ => validate::run(service).await,
        }?;
        Ok(exit_code(has_succeeded))
    };
    serve::until_signal(work)
        .await
        .unwrap_or(Ok(ExitCode::FAILURE))
}

/// For a command that needs no service of all the settings.
fn run_alone<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = build_runtime(&mut Builder::new_current_thread())?;
    let outcome = runtime.block_on(Box::pin(work));
    runtime.shutdown_timeout(SHUTDOWN_WAIT);
    outcome
}

fn exit_code(has_succeeded: bool) -> ExitCode {
    if has_succeeded {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

impl Arguments {
    fn is_serving(&self) -> bool {
        !self.validate && self.command.is_none()
    }

    /// A deadline past the most that a client's call may have. A person can interrupt a command.
    fn long_timeout(&self) -> Option<Duration> {
        let seconds: u64 = self.query_timeout.as_ref()?.trim().parse().ok()?;
        let is_long = !self.is_serving() && seconds > MAX_TIMEOUT_SECONDS;
        is_long.then(|| Duration::from_secs(seconds.min(LONGEST_WORK_SECONDS)))
    }

    fn sources(&self) -> Sources {
        let usual_timeout = self
            .query_timeout
            .clone()
            .filter(|_| self.long_timeout().is_none());
        let flags = [
            ("access-mode", &self.access_mode),
            ("query-timeout", &usual_timeout),
            ("log-level", &self.log_level),
        ];
        let flags = flags
            .into_iter()
            .filter_map(|(name, value)| Some((name, value.clone()?)));
        let environment = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Sources {
            flags: flags.collect(),
            environment: environment.collect(),
            env_file: self.env_file.clone(),
            config_file: self.config.clone(),
        }
    }
}

fn start_log(settings: &Settings, arguments: &Arguments) -> Result<()> {
    let mut level = settings.log_level;
    // A command's own output says what the routine lines would.
    if !arguments.is_serving() && level == LevelFilter::INFO && settings.log_file.is_none() {
        level = LevelFilter::ERROR;
    }
    log::start(level, settings.log_file.as_deref())?;
    // The panic's message is left out, because it could quote a row.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(place = panic.location().map(ToString::to_string), "panic")
    }));
    for warning in &settings.warnings {
        tracing::warn!(warning, "settings");
    }
    Ok(())
}

fn build_runtime(builder: &mut Builder) -> Result<Runtime> {
    let built = builder.enable_all().build();
    built.map_err(|error| Error::internal(error.to_string()))
}
