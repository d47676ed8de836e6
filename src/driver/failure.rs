//! The one place that decides what an error means: a bad query, a passing fault, a lost link or a bad login.

use tiberius::error::Error as DriverError;

use crate::config::Address;
use crate::error::{Code, Error};

#[derive(Debug, Clone)]
pub enum Failure {
    /// The link broke; whatever was sent may or may not have run.
    Lost(Error),
    /// The server said to try again.
    Transient(Error),
    /// The credentials were refused. Trying again could lock the account.
    Rejected(Error),
    /// Trying again would give the same answer.
    Final(Error),
    /// The deadline passed while the server was at work.
    Interrupted(Error),
}

/// Deadlock victim; Azure failover, throttling and resuming; a database or replica that is not ready yet.
const TRANSIENT: [u32; 23] = [
    615, 921, 922, 926, 941, 952, 983, 988, 1205, 4221, 6005, 10928, 10929, 10936, 18401, 40143, 40197, 40501, 40540,
    40613, 49918, 49919, 49920,
];
const DATABASE_NOT_OPENED: [u32; 4] = [911, 916, 4060, 4064];
const WRONG_REPLICA: [u32; 4] = [976, 978, 979, 982];
const FIREWALL: [u32; 3] = [40615, 40914, 47073];
/// From this severity on, the server ends the session.
const FATAL_CLASS: u8 = 20;

impl Failure {
    pub const SILENCE: &str = "does not answer.";
    pub const TRY_VALIDATE: &str = "`mssql-mcp --validate` tests each step.";

    pub fn error(&self) -> &Error {
        let (Self::Lost(error)
        | Self::Transient(error)
        | Self::Rejected(error)
        | Self::Final(error)
        | Self::Interrupted(error)) = self;
        error
    }

    pub fn into_error(self) -> Error {
        self.error().clone()
    }

    pub fn lost(message: String) -> Self {
        let hint = format!("Check the host and port, the VPN and the firewall, then try again. {}", Self::TRY_VALIDATE);
        Failure::Lost(Error::new(Code::Unavailable, message, hint))
    }

    pub fn silent(address: &Address) -> Self {
        Self::lost(format!("{address} {}", Self::SILENCE))
    }

    pub(super) fn of_query(error: DriverError) -> Self {
        match error {
            DriverError::Server(error) => {
                let failure = Self::of_server(error.code(), error.message(), Some(error.line()));
                match failure {
                    Failure::Final(fatal) if error.class() >= FATAL_CLASS => Failure::Lost(fatal),
                    other => other,
                }
            }
            DriverError::Io { message, .. } => Self::lost(format!("The link to the server was lost: {message}.")),
            DriverError::Encoding(cause) => Failure::Final(Error::new(
                Code::Unsupported,
                format!("A char, varchar or text value cannot be decoded: {cause}."),
                "Select that column as CAST(column AS nvarchar(max)), so that the server decodes it.",
            )),
            other => Failure::Final(Error::new(
                Code::Unavailable,
                format!("The server's reply cannot be read: {other}."),
                "That socket was dropped. Repeat the call; if it fails again, check what stands between here and the server.",
            )),
        }
    }

    pub(super) fn of_server(number: u32, message: &str, line: Option<u32>) -> Self {
        let (code, hint) = match number {
            _ if TRANSIENT.contains(&number) => {
                (Code::Unavailable, "The server calls this temporary. Repeat the call in a moment.")
            }
            229 | 230 | 262 | 297 | 300 | 916 => {
                (Code::SqlError, "The login lacks this permission. Ask a DBA to GRANT it.")
            }
            137 => (Code::SqlError, "Pass each value in `params`, and write it as @p1, @p2, … or as ?."),
            1222 => (Code::Timeout, "Another session holds a lock. mssql_diagnose with topic activity shows which."),
            41368 => {
                (Code::SqlError, "Reads run inside a transaction. Hint the memory-optimized table WITH (SNAPSHOT).")
            }
            547 | 2601 | 2627 | 515 => {
                (Code::SqlError, "A constraint refuses these values. mssql_describe_table lists the constraints.")
            }
            245 | 241 | 8114 | 8115 => {
                (Code::SqlError, "A value does not fit the type. Check the column's type, or use TRY_CONVERT.")
            }
            8134 => (Code::SqlError, "Guard the divisor: x / NULLIF(y, 0)."),
            _ => (Code::SqlError, "Correct the T-SQL and call again. mssql_describe_table shows a table's columns."),
        };
        let error =
            Error { number: Some(number), line: line.filter(|&line| line > 0), ..Error::new(code, message, hint) };
        if TRANSIENT.contains(&number) { Failure::Transient(error) } else { Failure::Final(error) }
    }

    pub(super) fn of_login(error: DriverError, server: &str) -> Self {
        match error {
            DriverError::Server(error) => Self::of_refused_login(error.code(), error.message()),
            DriverError::Tls(cause) => Failure::Final(certificate(server, &cause)),
            DriverError::Io { message, .. } if is_old_tls(&message) => Failure::Final(Error::new(
                Code::Certificate,
                format!("{server} offers no TLS version or cipher that is still safe: {message}."),
                OLD_TLS,
            )),
            DriverError::Io { message, .. } if message.contains("certificate") => {
                Failure::Final(certificate(server, &message))
            }
            DriverError::Io { message, .. } => {
                let hint = format!(
                    "If this repeats, check that the port is SQL Server's and that MSSQL_ENCRYPT suits it. {OLD_TLS}"
                );
                Failure::Lost(Error::new(Code::Unavailable, format!("{server} ended the handshake: {message}."), hint))
            }
            DriverError::Protocol(cause) if cause.contains("encryption level") => Failure::Final(Error::new(
                Code::Certificate,
                format!("{server} does not offer encryption."),
                "Give the server a certificate. On a network you trust, MSSQL_ENCRYPT=none sends everything in the clear.",
            )),
            DriverError::Protocol(cause) => Failure::Final(Error::new(
                Code::Unavailable,
                format!("{server} does not answer as SQL Server does: {cause}."),
                "Check the host and port.",
            )),
            // What remains comes from NTLM or Kerberos.
            other => Failure::Rejected(Error::new(
                Code::LoginFailed,
                format!("The login to {server} failed: {other}."),
                r"Check the DOMAIN\user name. For Kerberos run kinit, and use the server's full DNS name.",
            )),
        }
    }

    fn of_refused_login(number: u32, message: &str) -> Self {
        let error = |code, hint| Error { number: Some(number), ..Error::new(code, message, hint) };
        if TRANSIENT.contains(&number) {
            Self::of_server(number, message, None)
        } else if DATABASE_NOT_OPENED.contains(&number) {
            let hint =
                "Check the database's name, and that the login has a user in it. mssql_list_databases lists them.";
            Failure::Final(error(Code::NotFound, hint))
        } else if WRONG_REPLICA.contains(&number) {
            Failure::Final(error(
                Code::Unavailable,
                "Connect to the group's listener, and check MSSQL_APPLICATION_INTENT.",
            ))
        } else if FIREWALL.contains(&number) {
            Failure::Final(error(
                Code::Unavailable,
                "Allow this address in the server's firewall rules, or join its private network.",
            ))
        } else {
            let hint = "Check the user and password, and that the server allows this kind of login. It is not tried again \
                by itself, since failures can lock the account.";
            Failure::Rejected(error(Code::LoginFailed, hint))
        }
    }
}

const OLD_TLS: &str = "A server that offers only TLS 1.0 or 1.1 needs Microsoft's TLS 1.2 update (KB3135244). Until \
    then, on a network you trust, MSSQL_ENCRYPT=none sends everything in the clear.";

fn is_old_tls(message: &str) -> bool {
    ["peer is incompatible", "ProtocolVersion", "HandshakeFailure"].iter().any(|sign| message.contains(sign))
}

fn certificate(server: &str, cause: &str) -> Error {
    // The driver goes on to advise its own API.
    let cause = cause.split(" To connect anyway").next().unwrap_or(cause).trim_end_matches('.');
    let hint = if cause.contains("not valid for name") {
        "Connect by a name in the certificate, or set MSSQL_HOST_NAME_IN_CERTIFICATE to one."
    } else {
        "Set MSSQL_CA_FILE to the issuing CA's certificate. For a development server with a self-signed one, set \
         MSSQL_TRUST_SERVER_CERTIFICATE=true."
    };
    Error::new(Code::Certificate, format!("TLS to {server} failed: {cause}."), hint)
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Failure::Final(error)
    }
}
