//! The settings as a whole, and the order in which they are read and checked.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tracing::level_filters::LevelFilter;

use super::connection::ConnectionSettings;
use super::foreign::Foreign;
use super::http::HttpSettings;
use super::merged::Merged;
use super::network::Network;
use super::offer::Offer;
use super::policy::LONGEST_WORK_SECONDS;
use super::policy::{Access, Policy};
use super::role::Role;
use super::section::{Section, Values};
use super::sources::{self, Sources};
use super::state::State;
use super::team::{Knowledge, NamedQuery};
use super::variables::Variables;
use super::{connection_string, memory, unknown};
use crate::error::{Error, Result};
use crate::text::same_name;

/// The name of the connection that top-level settings such as `MSSQL_HOST` describe.
const MAIN_CONNECTION: &str = "default";

#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    pub connections: Vec<ConnectionSettings>,
    /// The top-level link and limits, which a connection added at run time starts from.
    pub link: Network,
    pub policy: Policy,
    pub locks_connections: bool,
    /// False treats every MCP client as unable to ask the person.
    pub asks_before_commit: bool,
    pub tools: Offer,
    pub knowledge: Knowledge,
    pub queries: Vec<Arc<NamedQuery>>,
    pub roles: Vec<Role>,
    /// The role of HTTP callers who do not sign in.
    pub token_role: Option<String>,
    pub reload: Reload,
    pub state: State,
    pub audit_log: Option<PathBuf>,
    pub audits_parameters: bool,
    pub audits_reads: bool,
    /// The one folder that tools may write to.
    pub files_folder: Option<PathBuf>,
    pub max_export_bytes: u64,
    /// What all calls together may hold, in bytes.
    pub max_memory: usize,
    /// How long a call may run in the background. `None` turns jobs off.
    pub job_timeout: Option<Duration>,
    pub http: Option<HttpSettings>,
    pub log_level: LevelFilter,
    pub log_file: Option<PathBuf>,
    /// Logging has not started while settings are read, so these are logged afterwards.
    pub warnings: Vec<String>,
    /// Every name that a setting can have.
    pub known_names: Vec<&'static str>,
}

/// Which changes to the files of settings take effect by themselves.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reload {
    Off,
    Safe,
    All,
}

impl Settings {
    pub fn allows_lookups(&self) -> bool {
        let mut policies = self
            .connections
            .iter()
            .map(|it| &it.policy)
            .chain([&self.policy]);
        policies.any(|policy| !policy.privacy.lookups.listed.is_empty())
    }

    pub fn load(sources: &Sources) -> Result<Self> {
        let mut merged = sources.merge()?;
        let foreign = Foreign::adopt(&mut merged)?;
        let mut top = Section::new(merged.values.clone(), Values::new());
        let mut settings = Self::read_top_level(&top)?;
        settings.warnings.append(&mut merged.notes);
        settings.reload = Reload::read(&top, &sources.environment)?;
        let max_memory = memory::read(&top)?;
        let team = std::mem::take(&mut merged.team);
        settings.knowledge = Knowledge {
            instructions: top.own("instructions").text()?,
            ..team.knowledge
        };
        settings.queries = team.queries;
        settings.roles = team.roles;

        // The top-level limits are read by now, so those in the connection string apply to its
        // connection alone.
        expand_connection_string(&mut top)?;
        foreign.complete(&mut top)?;
        let main = ConnectionSettings::read(MAIN_CONNECTION, &top, &merged.variables);
        let entries = match top.own("connections").value() {
            Some(connections) => sources::connection_entries(connections)?,
            None => Vec::new(),
        };
        settings.known_names = top.known();
        let unknown = unknown::find(top.values(), &settings.known_names, &merged.variables);
        // A misspelt name explains a missing value, so it is reported first.
        if let Some(typo) = unknown.iter().find(|unknown| unknown.is_typo) {
            return Err(typo.error.clone());
        }
        if let Some(main) = main? {
            settings.connections.push(main);
        }
        settings.add_warnings(top.take_notes());
        for (name, values) in entries {
            settings.add_named_connection(&name, values, &merged)?;
        }

        // The flag is a ceiling for every connection, where the variable is only their default.
        if sources.flags.iter().any(|(name, _)| *name == "access-mode") {
            for connection in &mut settings.connections {
                connection.policy.access = connection.policy.access.min(settings.policy.access);
            }
        }
        let allows_writes = settings
            .connections
            .iter()
            .any(|connection| connection.policy.access > Access::ReadOnly);
        for name in unknown {
            if name.stops_the_start(allows_writes) {
                return Err(name.error);
            }
            settings
                .warnings
                .push(format!("{} {}", name.error.message, name.error.hint));
        }
        for connection in &settings.connections {
            foreign.restrictions.check(connection)?;
        }
        settings.max_memory =
            max_memory.unwrap_or_else(|| memory::by_default(settings.largest_result()));
        settings.check_connections()?;
        settings.link_queries()?;
        settings.check_callers()?;
        settings.warn_of_open_sign_in();
        Ok(settings)
    }

    /// The highest `max_result_bytes` of any connection, or of one that may be added.
    pub fn largest_result(&self) -> usize {
        let of_connections = self.connections.iter().map(|it| it.policy.max_result_bytes);
        of_connections.fold(self.policy.max_result_bytes, usize::max)
    }

    fn add_named_connection(&mut self, name: &str, values: Values, merged: &Merged) -> Result<()> {
        let mut section = Section::new(values, merged.values.clone());
        expand_connection_string(&mut section)?;
        let connection = ConnectionSettings::read(name, &section, &merged.variables);
        // A misspelt name explains a missing value, so it is reported first.
        for unknown in unknown::find(section.values(), &section.known(), &merged.variables) {
            if connection.is_ok() || unknown.is_typo {
                return Err(unknown.error);
            }
        }
        let Some(connection) = connection? else {
            return Err(Error::invalid(
                format!("Connection {name} has no host."),
                "Set host or connection_string.",
            ));
        };
        self.connections.push(connection);
        self.add_warnings(section.take_notes());
        Ok(())
    }

    /// Each connection reads the top-level values again, so a note about one of them can come
    /// several times.
    fn add_warnings(&mut self, notes: Vec<String>) {
        for note in notes {
            if !self.warnings.contains(&note) {
                self.warnings.push(note);
            }
        }
    }

    fn read_top_level(top: &Section) -> Result<Self> {
        let log_level = top.own("log_level").choice(&[
            (&["off", "silent"], LevelFilter::OFF),
            (&["error", "critical", "fatal"], LevelFilter::ERROR),
            (&["warn", "warning"], LevelFilter::WARN),
            (&["info", "information"], LevelFilter::INFO),
            (&["debug", "verbose"], LevelFilter::DEBUG),
            (&["trace"], LevelFilter::TRACE),
        ])?;
        Ok(Self {
            connections: Vec::new(),
            link: Network::read(top)?,
            policy: Policy::read(top)?,
            locks_connections: top.own("lock_connection").flag()?.unwrap_or(true),
            asks_before_commit: top.own("ask_before_commit").flag()?.unwrap_or(true),
            tools: Offer::read(top)?,
            knowledge: Knowledge::default(),
            queries: Vec::new(),
            roles: Vec::new(),
            token_role: top.own("http_token_role").text()?,
            reload: Reload::Off,
            state: State::read(top)?,
            audit_log: top.own("audit_log").text()?.map(PathBuf::from),
            audits_reads: top.own("audit_reads").flag()?.unwrap_or(false),
            audits_parameters: top.own("audit_parameters").flag()?.unwrap_or(false),
            files_folder: top.own("files_dir").text()?.map(PathBuf::from),
            max_export_bytes: top
                .own("max_export_bytes")
                .number(1..=u64::MAX)?
                .unwrap_or(2 << 30),
            max_memory: 0,
            job_timeout: Some(
                top.own("job_timeout")
                    .seconds(0..=LONGEST_WORK_SECONDS, 0)?,
            )
            .filter(|time| !time.is_zero()),
            http: HttpSettings::read(top)?,
            log_level: log_level.unwrap_or(LevelFilter::INFO),
            log_file: top.own("log_file").text()?.map(PathBuf::from),
            warnings: Vec::new(),
            known_names: Vec::new(),
        })
    }

    fn check_connections(&self) -> Result<()> {
        for (index, connection) in self.connections.iter().enumerate() {
            let earlier = &self.connections[..index];
            if earlier
                .iter()
                .any(|other| same_name(&other.name, &connection.name))
            {
                return Err(Error::invalid(
                    format!("Two connections are named {}.", connection.name),
                    "Rename one.",
                ));
            }
            if connection.is_default
                && let Some(other) = earlier.iter().find(|other| other.is_default)
            {
                let message = format!(
                    "Connections {} and {} are both marked default.",
                    other.name, connection.name
                );
                return Err(Error::invalid(message, "Mark one at most."));
            }
        }
        Ok(())
    }
}

impl Reload {
    /// A file must not be able to say that it is trusted.
    fn read(top: &Section, environment: &Variables) -> Result<Self> {
        let setting = top.own("reload");
        let given = environment.get(setting.origin());
        if setting.is_set() && given.is_none_or(|value| value.trim().is_empty()) {
            return Err(Error::invalid(
                format!("{} cannot be set in a file.", setting.origin()),
                "Set MSSQL_RELOAD in the environment of the process.",
            ));
        }
        let choice = setting.choice(&[
            (&["safe"], Self::Safe),
            (&["all"], Self::All),
            (&["off"], Self::Off),
        ])?;
        Ok(choice.unwrap_or(Self::Safe))
    }
}

/// Gives the section those values of its connection string that it does not set itself.
fn expand_connection_string(section: &mut Section) -> Result<()> {
    let string = section.own("connection_string");
    let Some(text) = string.verbatim()? else {
        return Ok(());
    };
    let values = connection_string::parse(&text, string.origin())?;
    if !values.contains_key("host") && !section.own("host").is_set() {
        return Err(string.rejected("a connection string with Server=…, or a URL with a host"));
    }
    section.fill_from(values);
    Ok(())
}
