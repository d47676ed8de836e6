//! A driver's failure as the caller sees it: with a code, and with what to do next.

use crate::driver::{Failure, KerberosProblem, Meaning, TlsProblem};
use crate::error::{Code, Error};

pub const TRY_VALIDATE: &str = "`mssql-mcp --validate` tests each step.";

pub const OVERFLOW: &str = "A number is too large for its type. In a calculation, cast first, as in \
    SUM(CAST(x AS bigint)), or use COUNT_BIG. In a column, it needs a wider type.";

const NO_TLS: &str = "On a network you trust, MSSQL_ENCRYPT=none sends everything in the clear.";
const NOT_RETRIED: &str = "It is not tried again by itself, since failures can lock the account.";

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let (code, hint) = advice(&failure);
        let server_error = failure.server_error();
        let line = match &failure {
            Failure::Statement(error) => error.line,
            _ => None,
        };
        Error {
            number: server_error.map(|error| error.number),
            line,
            halt: server_error.and_then(|error| error.halt),
            ..Error::new(code, failure.to_string(), hint)
        }
    }
}

fn advice(failure: &Failure) -> (Code, String) {
    let (code, hint) = match failure {
        Failure::NameNotResolved { .. }
        | Failure::Unreachable { .. }
        | Failure::Silent { .. }
        | Failure::LinkLost { .. } => {
            let hint = format!(
                "Check the host and port, the VPN and the firewall, then try again. {TRY_VALIDATE}"
            );
            return (Code::Unavailable, hint);
        }
        Failure::BrowserSilent { .. } | Failure::InstanceWithoutTcp { .. } => (
            Code::Unavailable,
            "Check the instance's name, that TCP/IP is enabled for it, and that SQL Server Browser runs with UDP 1434 \
             open. Or give the port: host,port.",
        ),
        Failure::Proxy { .. } => (
            Code::Unavailable,
            "Check MSSQL_PROXY, its login, and that the proxy allows this host and port.",
        ),
        Failure::Ssh { .. } => (
            Code::Unavailable,
            "The user must be able to run ssh to that host in a terminal with no prompt: its host key known, and their key in \
             an agent or without a passphrase. The host must allow TCP forwarding, and reach the server by that name.",
        ),
        Failure::Pipe { .. } => (
            Code::Unavailable,
            "Check that the service runs, that Named Pipes is enabled in SQL Server Configuration Manager, and that \
             your Windows account may reach that machine.",
        ),
        Failure::LocalDb { .. } => (
            Code::Unavailable,
            "Install SQL Server Express LocalDB, with SqlLocalDB.exe on PATH. `sqllocaldb info` lists its instances.",
        ),
        Failure::HandshakeEnded { .. } => (
            Code::Unavailable,
            "If this repeats, check that the port is SQL Server's. A server that forces strict encryption needs \
             MSSQL_ENCRYPT=strict.",
        ),
        Failure::Tls { problem, .. } => return (Code::Certificate, tls_hint(*problem)),
        Failure::CaFile { .. } => (
            Code::Certificate,
            "MSSQL_CA_FILE takes X.509 certificates in PEM or DER form. Export a .p7b or .pfx file as a .cer first.",
        ),
        Failure::NoEncryption { .. } => {
            return (
                Code::Certificate,
                format!("Give the server a certificate. {NO_TLS}"),
            );
        }
        Failure::NotSqlServer { .. } => (Code::Unavailable, "Check the host and port."),
        Failure::TooManyRedirects { .. } => (
            Code::Unavailable,
            "Ask a DBA to check the read-only routing list.",
        ),
        Failure::SecretFile { .. } => (
            Code::LoginFailed,
            "Give an absolute path that this process may read.",
        ),
        Failure::NoPassword { .. } => (
            Code::LoginFailed,
            "MSSQL_PASSWORD_COMMAND must print the password on its first line, and cannot count on a terminal to ask on. Unlock \
             the vault that it reads.",
        ),
        Failure::NoCredentialStore { .. } => (
            Code::LoginFailed,
            "Unlock it. On Linux it needs a desktop session with GNOME Keyring or KWallet. Without one, use \
             MSSQL_PASSWORD_FILE, or for Entra ID MSSQL_AUTH=azure-cli.",
        ),
        Failure::PasswordNotStored { .. } | Failure::SignInNeeded { .. } => (
            Code::LoginFailed,
            "Ask the user to run `mssql-mcp login` in a terminal, with this server's settings. Then repeat the call.",
        ),
        Failure::CallerChallenged { .. } => (
            Code::LoginFailed,
            "Repeat the call. The client is then asked to sign the user in again, with what Conditional Access demands.",
        ),
        Failure::NoToken { .. } => (
            Code::LoginFailed,
            "Check the tenant, the client ID, its secret or certificate and its consent for Azure SQL, or the token command. \
             Only MSSQL_AUTH=azure-cli needs `az login`.",
        ),
        Failure::TokenServiceUnreachable { .. } => (
            Code::Unavailable,
            "Check the network and HTTPS_PROXY. A managed identity works only inside Azure.",
        ),
        Failure::WindowsAuthentication { .. } => (
            Code::LoginFailed,
            r"Check the DOMAIN\user name, and that a domain controller can be reached. NTLM must be allowed. With no user, MSSQL_AUTH=windows uses Kerberos.",
        ),
        Failure::Kerberos { problem, .. } => kerberos_advice(*problem),
        Failure::TicketRefused(_) => {
            let hint = "The server's error log has the cause, beside \"SSPI handshake failed\". 0x80090346 means that it \
                demands Extended Protection, which this program lacks: a DBA can turn that off, or give a SQL or Entra ID \
                login. Otherwise check that the server's domain trusts yours, and that it has its SPN: `setspn -L ACCOUNT`.";
            return (Code::LoginFailed, format!("{hint} {NOT_RETRIED}"));
        }
        Failure::LoginRefused(error) => return login_advice(error.meaning()),
        Failure::DatabaseRefused { .. } => (
            Code::LoginFailed,
            "Check the database's name, and that this user exists in it: a contained or Entra ID user is created in each \
             database. The connection's other databases are not affected.",
        ),
        Failure::OddPassword { refusal, oddity } => {
            let (code, hint) = advice(refusal);
            return (code, format!("{oddity} {hint}"));
        }
        Failure::CoolingDown { refusal, seconds } => {
            let (code, hint) = advice(refusal);
            return (
                code,
                format!("{hint} A call in {seconds} s or later tries again."),
            );
        }
        Failure::Statement(error) => statement_advice(error.meaning()),
        Failure::MixedDateOrders => (
            Code::InvalidArgument,
            "Write every date with its year first, as '2024-02-01', or start with SET DATEFORMAT.",
        ),
        Failure::NoSyntaxCheck => (Code::Unsupported, "Nothing was run."),
        Failure::NoPlans { .. } => (
            Code::Unsupported,
            "The query was not sent. Save its plan with another tool, and pass that as `plan_xml`.",
        ),
        Failure::TooManyPlans => (
            Code::Unsupported,
            "Explain one statement at a time, outside any loop.",
        ),
        Failure::Undecodable { .. } => (
            Code::Unsupported,
            "With mssql_query, select it as CAST(column AS nvarchar(max)), so that the server decodes it.",
        ),
        Failure::OutOfRange { .. } => (
            Code::Unsupported,
            "With mssql_query, select it as CAST(column AS nvarchar(40)).",
        ),
        Failure::OutOfMemory(shortage) => (shortage.code(), shortage.hint()),
        Failure::TemporaryFile { .. } => (
            Code::Unavailable,
            "Nothing was written. The system's temporary folder must be writable, and have room for the rows.",
        ),
        Failure::RowTooLarge { .. } => (
            Code::Unsupported,
            "With mssql_query, select its large column as DATALENGTH(column), or in parts with SUBSTRING(CAST(column AS nvarchar(max)), 1, 8000).",
        ),
        Failure::Unreadable { .. } => (
            Code::Unavailable,
            "That socket was dropped. Repeat the call; if it fails again, check what stands between here and the server.",
        ),
        Failure::TimedOut { .. } => (
            Code::Timeout,
            "Try again, or allow more time with MSSQL_REQUEST_TIMEOUT.",
        ),
        Failure::Bug { .. } => return (Code::Internal, Error::internal("").hint),
    };
    (code, hint.to_owned())
}

fn kerberos_advice(problem: KerberosProblem) -> (Code, &'static str) {
    let hint = match problem {
        KerberosProblem::NoController => {
            let hint = "Connect to the VPN. Outside Windows, also check the realm in krb5.conf.";
            return (Code::Unavailable, hint);
        }
        KerberosProblem::NoLibrary => {
            "Install libgssapi-krb5-2 (Debian, Ubuntu) or krb5-libs (Red Hat). The static musl build can load no library."
        }
        KerberosProblem::NoTicket if cfg!(windows) => {
            "Sign in to Windows with a domain account, or give DOMAIN\\user and a password."
        }
        KerberosProblem::NoTicket => {
            "Ask the user to run `kinit user@REALM`, then repeat the call. If they set KRB5CCNAME, the client must pass it on."
        }
        KerberosProblem::UnknownSpn => {
            "Connect by the server's full DNS name, or set MSSQL_SERVER_SPN to one that `setspn -L ACCOUNT` lists for its \
             service account."
        }
        KerberosProblem::SpnOfAnother => {
            "That SPN is not on the account that runs SQL Server, or that account's password has changed. Ask a DBA to check \
             it with `setspn -Q`, or set MSSQL_SERVER_SPN. On Windows, MSSQL_AUTH=ntlm needs no SPN."
        }
        KerberosProblem::Clock => {
            "This machine, the server and the domain controller must agree within 5 minutes. Set the clock that is wrong."
        }
        KerberosProblem::Other => {
            "`klist` shows this user's tickets. On Windows, MSSQL_AUTH=ntlm needs none."
        }
    };
    (Code::LoginFailed, hint)
}

fn tls_hint(problem: TlsProblem) -> String {
    match problem {
        TlsProblem::Untrusted => "Set MSSQL_CA_FILE to the issuing CA's certificate, or to the server's own if it signed \
            that itself. For a development server, MSSQL_TRUST_SERVER_CERTIFICATE=true turns the check off."
            .to_owned(),
        TlsProblem::WrongName => {
            "Connect by a name in the certificate, or set MSSQL_HOST_NAME_IN_CERTIFICATE to one.".to_owned()
        }
        TlsProblem::Expired => "Check this machine's clock, or ask a DBA to renew the certificate.".to_owned(),
        TlsProblem::NothingInCommon | TlsProblem::Unexplained => format!(
            "The server needs TLS 1.2 (Microsoft's update KB3135244), and a certificate with a key of 2,048 bits that \
             is not signed with SHA-1. {NO_TLS}"
        ),
        TlsProblem::NoStrictMode => {
            "MSSQL_ENCRYPT=strict needs SQL Server 2022 or Azure SQL, with a certificate installed. Use MSSQL_ENCRYPT=true."
                .to_owned()
        }
    }
}

fn login_advice(meaning: Meaning) -> (Code, String) {
    let refused = |hint: &str| (Code::LoginFailed, format!("{hint} {NOT_RETRIED}"));
    let (code, hint) = match meaning {
        Meaning::Transient | Meaning::DeadlockVictim => statement_advice(meaning),
        Meaning::DatabaseNotOpened | Meaning::NoUserInDatabase => (
            Code::NotFound,
            "Check the database's name, and that the login has a user in it. mssql_list_databases lists them.",
        ),
        Meaning::WrongReplica => (
            Code::Unavailable,
            "Connect to the group's listener, and check MSSQL_APPLICATION_INTENT.",
        ),
        Meaning::Firewall => (
            Code::Unavailable,
            "Allow this address in the server's firewall rules, or join its private network.",
        ),
        Meaning::UntrustedDomain => {
            return refused(
                "The server could not verify this Windows account: its domain is untrusted or out of reach, the password \
                 is wrong, or the server demands Kerberos or Extended Protection. Connect to the VPN, give DOMAIN\\user \
                 and a password from the server's own domain, or use a SQL login.",
            );
        }
        Meaning::AccountClosed => return refused("Ask a DBA to enable or unlock the login."),
        Meaning::PasswordExpired => {
            return refused("Change the password with another client, then set the new one here.");
        }
        Meaning::LogonTrigger => {
            return refused(
                "A logon trigger refused this session. Ask a DBA which hosts and application names it allows.",
            );
        }
        _ => {
            return refused(
                "Check the user and password, and that the server allows this kind of login.",
            );
        }
    };
    (code, hint.to_owned())
}

fn statement_advice(meaning: Meaning) -> (Code, &'static str) {
    let hint = match meaning {
        Meaning::Transient | Meaning::DeadlockVictim => {
            return (
                Code::Unavailable,
                "The server calls this temporary. Repeat the call in a moment.",
            );
        }
        Meaning::LockTimeout => {
            return (
                Code::Timeout,
                "Another session holds a lock. mssql_diagnose with topic activity shows which.",
            );
        }
        _ if meaning.is_missing_permission() => {
            "The login lacks this permission. Ask a DBA to GRANT it."
        }
        Meaning::UndeclaredVariable => {
            "Pass each value in `params`, and write it as @p1, @p2, … or as ?."
        }
        Meaning::NeedsSnapshot => {
            "Reads run inside a transaction. Hint the memory-optimized table WITH (SNAPSHOT)."
        }
        Meaning::ConstraintViolated => {
            "A constraint refuses this change. mssql_describe_table lists the constraints, and the tables that refer to this one."
        }
        Meaning::DuplicateKey => {
            "A row with that key exists already, or two of these rows share it. Update that row, or give another key."
        }
        Meaning::Overflow => OVERFLOW,
        Meaning::ValueDoesNotFit => {
            "A value does not fit the type. Check the column's type, or use TRY_CONVERT."
        }
        Meaning::DivideByZero => "Guard the divisor: x / NULLIF(y, 0).",
        Meaning::NullNotAllowed => {
            "Give that column a value. mssql_describe_table shows which columns need one."
        }
        Meaning::NotGrouped => {
            "Add that column to GROUP BY, or put it in an aggregate such as MAX."
        }
        Meaning::SubqueryHasManyRows => {
            "Compare with IN or EXISTS, or make the subquery give one row."
        }
        Meaning::UnknownColumn => "Check the name. mssql_describe_table shows a table's columns.",
        _ => "Correct the T-SQL and call again.",
    };
    (Code::SqlError, hint)
}
