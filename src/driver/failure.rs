//! Everything that can go wrong between here and a server, and what may be done about each.

use super::column::Column;
use super::kerberos_problem::KerberosProblem;
use super::numbers::Meaning;
use super::tls_problem::TlsProblem;
use crate::config::UnreadableSecret;
use crate::halt::Halt;
use crate::memory::Shortage;

/// From this severity on, the server ends the session.
const FATAL_SEVERITY: u8 = 20;

#[derive(Debug, Clone, PartialEq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Failure {
    #[error("The name {host} cannot be resolved: {cause}.")]
    NameNotResolved { host: String, cause: String },
    #[error("{address} cannot be reached: {cause}.")]
    Unreachable { address: String, cause: String },
    #[error("{address} does not answer.")]
    Silent { address: String },
    #[error("The link to the server was lost: {cause}.")]
    LinkLost { cause: String },
    #[error("SQL Browser on {host} did not answer for instance {instance}: {cause}.")]
    BrowserSilent {
        host: String,
        instance: String,
        cause: String,
    },
    #[error("{address} does not listen on TCP.")]
    InstanceWithoutTcp { address: String },
    #[error("The proxy at {proxy} did not open {address}: {cause}.")]
    Proxy {
        proxy: String,
        address: String,
        cause: String,
        is_refusal: bool,
    },
    #[error("ssh to {jump_host} did not open {address}: {cause}.")]
    Ssh {
        jump_host: String,
        address: String,
        cause: String,
        is_refusal: bool,
    },
    #[error("The pipe {path} cannot be opened: {cause}.")]
    Pipe {
        path: String,
        cause: String,
        is_refusal: bool,
    },
    #[error("LocalDB instance {instance} cannot be started: {cause}.")]
    LocalDb { instance: String, cause: String },

    #[error("{address} ended the handshake: {cause}.")]
    HandshakeEnded { address: String, cause: String },
    #[error("TLS to {address} failed, since {problem}: {cause}.")]
    Tls {
        address: String,
        problem: TlsProblem,
        cause: String,
    },
    #[error("The CA file {path} cannot be used: {cause}.")]
    CaFile { path: String, cause: String },
    #[error("{address} does not offer encryption.")]
    NoEncryption { address: String },
    #[error("{address} does not answer as SQL Server does: {cause}.")]
    NotSqlServer { address: String, cause: String },
    #[error("{address} redirected the login more than {limit} times.")]
    TooManyRedirects { address: String, limit: usize },

    #[error("The secret file {path} cannot be read: {cause}.")]
    SecretFile { path: String, cause: String },
    #[error("The password command gave no password: {cause}")]
    NoPassword { cause: String },
    #[error("The system's credential store cannot be used: {cause}.")]
    NoCredentialStore { cause: String },
    #[error("The system's credential store has no password named {name}.")]
    PasswordNotStored { name: String },
    #[error("A person must sign in to Entra ID: {cause}")]
    SignInNeeded { cause: String },
    #[error(
        "Entra ID wants more proof of the caller before it lets them use this database: {cause}"
    )]
    CallerChallenged { cause: String },
    #[error("Could not get an access token: {cause}")]
    NoToken { cause: String },
    #[error("The token service cannot be reached: {cause}")]
    TokenServiceUnreachable { cause: String },
    #[error("Windows authentication to {address} failed on this machine: {cause}.")]
    WindowsAuthentication { address: String, cause: String },
    #[error("The login as the current user to {spn} failed, since {problem}: {cause}.")]
    Kerberos {
        spn: String,
        problem: KerberosProblem,
        cause: String,
    },
    /// The server could not verify the current user.
    #[error("{0}")]
    TicketRefused(ServerError),
    #[error("{0}")]
    LoginRefused(ServerError),
    /// The credentials may well be right, but not for this database.
    #[error("{error} The login was for database {database}.")]
    DatabaseRefused {
        database: String,
        error: ServerError,
    },
    /// The password that was refused looks as if it was not copied cleanly.
    #[error("{refusal}")]
    OddPassword {
        refusal: Box<Failure>,
        oddity: &'static str,
    },
    /// An earlier refusal, repeated without asking the server.
    #[error("{refusal}")]
    CoolingDown { refusal: Box<Failure>, seconds: u64 },

    #[error("{0}")]
    Statement(ServerError),
    #[error(
        "The text has dates with the year first and with the day or month first, and this login reads the day first."
    )]
    MixedDateOrders,
    #[error("The query's plans are too large to read.")]
    TooManyPlans,
    #[error("This server does not return execution plans.{cause}")]
    NoPlans { cause: String },
    #[error("This server cannot check syntax without running it.")]
    NoSyntaxCheck,
    /// `sets` has the columns of each result set, up to the one that failed.
    #[error("A value in {} cannot be decoded: {cause}.", suspects(sets))]
    Undecodable {
        sets: Vec<Vec<Column>>,
        cause: String,
    },
    #[error("Column {column} holds a value that is out of its type's range.")]
    OutOfRange { column: String },
    #[error("One row is larger than {limit} bytes, the most that a whole result may hold.")]
    RowTooLarge { limit: usize },
    #[error(transparent)]
    OutOfMemory(Shortage),
    #[error("The temporary file that holds the rows cannot be used: {cause}.")]
    TemporaryFile { cause: String },
    #[error("The server's reply cannot be read: {cause}.")]
    Unreadable { cause: String },
    #[error("The call did not finish within {seconds} s, and was cancelled.")]
    TimedOut { seconds: u64 },
    #[error("{what} failed on a bug in this server.")]
    Bug { what: &'static str },
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ServerError {
    pub number: u32,
    pub message: String,
    pub line: Option<u32>,
    pub ends_session: bool,
    /// Why our own SQL raised it, if it did.
    pub halt: Option<Halt>,
    pub transactions: Transactions,
    /// The messages that came in the same reply.
    pub printed: Vec<String>,
}

/// What a server told of transactions in one reply. Not every engine tells.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Transactions {
    pub began: bool,
    pub committed: bool,
    pub rolled_back: bool,
}

/// What trying again would take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Recovery {
    /// The link is down. Whatever was sent may or may not have run.
    NewLink,
    /// The server said to try again.
    Wait,
    /// The credentials were refused, and trying again could lock the account.
    Cooldown,
    /// The answer would be the same.
    None,
}

impl Failure {
    /// For a failure of a batch that has this many lines of its script before it.
    pub(super) fn after_lines(mut self, lines: u32) -> Self {
        if let Self::Statement(ServerError {
            line: Some(line), ..
        }) = &mut self
        {
            *line += lines;
        }
        self
    }

    /// Whether the login's password or client secret was refused, and not a person, a token or a jump host.
    pub fn refuses_secret_of(&self, login: &crate::config::Login) -> bool {
        use crate::config::Login::{Sql, Windows};
        /// Entra ID's codes for a wrong client secret and an expired one.
        const BAD_CLIENT_SECRET: [&str; 2] = ["AADSTS7000215", "AADSTS7000222"];
        match self {
            Self::LoginRefused(_) | Self::WindowsAuthentication { .. } => {
                matches!(login, Sql { .. } | Windows { .. })
                    && self.recovery() == Recovery::Cooldown
            }
            Self::NoToken { cause } => BAD_CLIENT_SECRET.iter().any(|code| cause.contains(code)),
            _ => false,
        }
    }

    pub fn recovery(&self) -> Recovery {
        match self {
            Self::NameNotResolved { .. }
            | Self::Unreachable { .. }
            | Self::Silent { .. }
            | Self::LinkLost { .. }
            | Self::BrowserSilent { .. }
            | Self::HandshakeEnded { .. }
            | Self::TokenServiceUnreachable { .. }
            | Self::Kerberos {
                problem: KerberosProblem::NoController,
                ..
            }
            | Self::Proxy {
                is_refusal: false, ..
            }
            | Self::Ssh {
                is_refusal: false, ..
            }
            | Self::Pipe {
                is_refusal: false, ..
            } => Recovery::NewLink,
            Self::NoToken { .. }
            | Self::NoPassword { .. }
            | Self::Ssh {
                is_refusal: true, ..
            }
            | Self::OddPassword { .. }
            | Self::TicketRefused(_)
            | Self::WindowsAuthentication { .. } => Recovery::Cooldown,
            Self::LoginRefused(error) => match error.meaning() {
                Meaning::Transient | Meaning::DeadlockVictim => Recovery::Wait,
                Meaning::DatabaseNotOpened
                | Meaning::NoUserInDatabase
                | Meaning::WrongReplica
                | Meaning::Firewall => Recovery::None,
                _ => Recovery::Cooldown,
            },
            Self::Statement(error) => match error.meaning() {
                Meaning::Transient | Meaning::DeadlockVictim => Recovery::Wait,
                _ if error.ends_session => Recovery::NewLink,
                _ => Recovery::None,
            },
            _ => Recovery::None,
        }
    }

    /// Whether the server ran into an error that it would meet again.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Statement(_)) && self.recovery() == Recovery::None
    }

    pub fn server_error(&self) -> Option<&ServerError> {
        match self {
            Self::Statement(error)
            | Self::LoginRefused(error)
            | Self::TicketRefused(error)
            | Self::DatabaseRefused { error, .. } => Some(error),
            Self::CoolingDown { refusal, .. } | Self::OddPassword { refusal, .. } => {
                refusal.server_error()
            }
            _ => None,
        }
    }

    pub fn meaning(&self) -> Option<Meaning> {
        self.server_error().map(ServerError::meaning)
    }
}

impl ServerError {
    pub fn meaning(&self) -> Meaning {
        Meaning::of(self.number)
    }
}

impl From<UnreadableSecret> for Failure {
    fn from(UnreadableSecret { path, cause }: UnreadableSecret) -> Self {
        Self::SecretFile { path, cause }
    }
}

impl From<tiberius::error::TokenError> for ServerError {
    fn from(error: tiberius::error::TokenError) -> Self {
        Self {
            number: error.code(),
            message: error.message().to_owned(),
            line: Some(error.line()).filter(|&line| line > 0),
            ends_session: error.class() >= FATAL_SEVERITY,
            halt: None,
            transactions: Transactions::default(),
            printed: Vec::new(),
        }
    }
}

/// The driver does not say which value it could not decode, so this names each column that could hold one.
fn suspects(sets: &[Vec<Column>]) -> String {
    let columns = sets.last().into_iter().flatten().zip(1..);
    let names: Vec<String> = columns
        .filter(|(column, _)| column.may_be_undecodable())
        .map(|(column, position)| {
            if column.name.is_empty() {
                format!("number {position}")
            } else {
                column.name.clone()
            }
        })
        .collect();
    format!("column {}", names.join(" or "))
}
