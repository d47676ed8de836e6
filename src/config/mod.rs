//! Flags, variables and files into one validated value.

mod address;
mod change;
mod connection_string;
mod env_file;
mod foreign;
mod http;
mod login;
mod memory;
mod network;
mod offer;
mod password_hint;
mod policy;
mod privacy;
mod role;
mod section;
mod sharing;
mod sources;
mod state;
mod team;
mod unknown;

use std::path::PathBuf;
use std::sync::Arc;

pub use address::{Address, Port};
pub use change::Change;
pub use http::{HttpSettings, OAuthSettings, is_loopback, is_safe_to_fetch};
pub use login::{Application, Entra, Login, Password, Secret};
pub use network::{Encryption, Link, Proxy};
pub use offer::Offer;
pub use policy::{Access, MAX_TIMEOUT_SECONDS, Policy};
pub use privacy::{Hiding, Mask, MaskKey, Privacy, Rule};
pub use role::Role;
pub use sources::{Sources, Variables};
pub use state::State;
pub use team::{DEFAULT_ROWS, Knowledge, NamedQuery, Parameter};
use tracing::level_filters::LevelFilter;

use self::foreign::Foreign;
use self::login::LoginParts;
use self::section::{Section, Values};
use self::sources::Merged;
use crate::error::{Error, Result};
use crate::identity::Digest;
use crate::text::same_name;

/// The name of the connection that top-level settings such as `MSSQL_HOST` describe.
const MAIN_CONNECTION: &str = "default";

#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    pub connections: Vec<ConnectionSettings>,
    /// The top-level link and limits, which a connection added at run time starts from.
    pub link: Link,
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
    /// The one folder that tools may write to.
    pub files_folder: Option<PathBuf>,
    pub max_export_bytes: u64,
    /// What all calls together may hold, in bytes.
    pub max_memory: usize,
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

#[derive(Debug, Clone, PartialEq)]
pub struct ConnectionSettings {
    pub name: String,
    pub description: Option<String>,
    pub is_default: bool,
    pub address: Address,
    /// `None` leaves the choice to the login's default.
    pub database: Option<String>,
    pub login: Login,
    pub link: Link,
    pub policy: Policy,
}

impl Settings {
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
            link: Link::read(top)?,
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
            audits_parameters: top.own("audit_parameters").flag()?.unwrap_or(false),
            files_folder: top.own("files_dir").text()?.map(PathBuf::from),
            max_export_bytes: top
                .own("max_export_bytes")
                .number(1..=u64::MAX)?
                .unwrap_or(2 << 30),
            max_memory: 0,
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

impl ConnectionSettings {
    /// Moves it to its first allowed database, if its own is no longer one. `None` if none is left.
    fn in_allowed_database(mut self) -> Option<Self> {
        let own = self.database.as_deref();
        if let Some(allowed) = &self.policy.databases
            && !own.is_some_and(|name| self.policy.allows_database(name))
        {
            self.database = Some(allowed.first()?.clone());
        }
        Some(self)
    }

    /// Whether the sockets that were opened under `other` may go on serving.
    pub fn has_same_pool_as(&self, other: &Self) -> bool {
        let (own, others) = (&self.policy, &other.policy);
        (&self.name, &self.address, &self.database) == (&other.name, &other.address, &other.database)
            && (&self.login, &self.link) == (&other.login, &other.link)
            && (own.pool_min, own.pool_max, own.max_queue) == (others.pool_min, others.pool_max, others.max_queue)
            && own.pool_idle_timeout == others.pool_idle_timeout
            && own.pool_lifetime == others.pool_lifetime
            && own.connection_timeout == others.connection_timeout
            // Each session is set up with these two.
            && own.lock_timeout == others.lock_timeout
            && own.max_result_bytes == others.max_result_bytes
    }

    /// Stands for what it lets a caller read and change. Replicas agree on it.
    pub fn rights(&self) -> Digest {
        let policy = &self.policy;
        let place = (&self.name, &self.address, &self.login);
        let reads = (
            &policy.databases,
            &policy.allowed_procedures,
            &policy.privacy,
        );
        let writes = (
            policy.access,
            policy.max_write_rows,
            policy.max_confirmed_rows,
            policy.max_result_bytes,
            policy.preview_lifetime,
        );
        Digest::of_bytes(format!("{place:?}{reads:?}{writes:?}").as_bytes())
    }

    /// A connection that a tool call adds: read-only, and with no secret but the one given.
    pub fn added(
        settings: &Settings,
        name: &str,
        address: Address,
        database: Option<&str>,
        (user, password): (&str, &str),
    ) -> Result<Self> {
        // Windows would log in to a pipe's machine as the user who runs this server.
        if !address.is_tcp() {
            return Err(Error::invalid(
                "Only the user can add a named pipe or LocalDB.",
                "Give host or host,port.",
            ));
        }
        let mut policy = Policy {
            access: Access::ReadOnly,
            allowed_procedures: Vec::new(),
            ..settings.policy.clone()
        };
        // The key is sent with each masked read, and the caller has chosen this server.
        policy.privacy.key = privacy::MaskKey::random();
        let mut link = Link {
            host_name_in_certificate: None,
            ..settings.link.clone()
        };
        if let Some(proxy) = &mut link.proxy {
            proxy.login = None;
        }
        let user = user.to_owned();
        let password = Password::Given(password.into());
        let login = if user.contains('\\') {
            Login::Windows { user, password }
        } else {
            Login::Sql { user, password }
        };
        let database = database.map(str::to_owned);
        Self {
            name: name.to_owned(),
            description: None,
            is_default: false,
            address,
            database,
            login,
            link,
            policy,
        }
        .checked()
    }

    /// The encryption to use. LocalDB has no TLS, and Microsoft's drivers leave it out there too.
    pub fn encryption(&self) -> Encryption {
        if self.address.is_localdb() {
            Encryption::None
        } else {
            self.link.encryption
        }
    }

    fn checked(mut self) -> Result<Self> {
        if self.login.uses_token() {
            self.link.withdraw_implied_trust();
        }
        if self.link.proxy.is_some() && matches!(self.address.port, Port::OfInstance(_)) {
            let message = format!(
                "Connection {} names an instance, and SQL Browser cannot be asked through a proxy.",
                self.name
            );
            return Err(Error::invalid(
                message,
                "Give the instance's port: host,port.",
            ));
        }
        if let Some(database) = &self.database
            && !self.policy.allows_database(database)
        {
            let message = format!(
                "Connection {} opens {database}, which is not among its allowed databases.",
                self.name
            );
            return Err(Error::invalid(
                message,
                "Add it to MSSQL_DATABASES (or DATABASES), or open another one.",
            ));
        }
        // The login's default database might not be on the allowlist.
        if self.database.is_none()
            && let Some(allowed) = &self.policy.databases
        {
            self.database = allowed.first().cloned();
        }
        Ok(self)
    }

    /// Returns `None` if the section names no server. Every setting is read even then, since
    /// reading one is what makes its name known.
    fn read(name: &str, section: &Section, variables: &Variables) -> Result<Option<Self>> {
        let host = section.own("host");
        let port = section.own("port").number(1..=u16::MAX)?;
        let description = section.own("description").text()?;
        let is_default = section.own("default").flag()?.unwrap_or(false);
        let database = section.own("database").text()?;
        let login = LoginParts::read(section, variables)?;
        let link = Link::read(section)?;
        let policy = Policy::read(section)?;
        let Some(server) = host.text()? else {
            return Ok(None);
        };

        let address = Address::parse(&server, port, host.origin())?;
        if login.falls_back_to_ntlm() {
            section.note(format!(
                "Connection {name} asks for Kerberos, but logs in by NTLM. Kerberos needs Linux \
                 or macOS, a build with `--features kerberos`, and no user."
            ));
        }
        let login = login.into_login(name, &address, variables)?;
        Self {
            name: name.to_owned(),
            description,
            is_default,
            address,
            database,
            login,
            link,
            policy,
        }
        .checked()
        .map(Some)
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
