//! A connection that another server's variables describe.

use super::variable::Variable;
use crate::config::connection_string::is_sql_server_url;
use crate::config::merged::Merged;
use crate::config::section::{Values, origin_of};
use crate::config::variables::Variables;
use crate::error::{Error, Result};

/// These count only when they hold a SQL Server URL.
pub const URL_VARIABLES: [&str; 4] = ["MSSQL_URL", "MSSQL_DSN", "DSN", "DATABASE_URL"];

const HOST: &[&str] = &["SERVER_NAME", "DB_SERVER", "DB_HOST"];
const USER: &[&str] = &["DB_USER", "DB_USERNAME"];
const PASSWORD: &[&str] = &["DB_PASSWORD"];

/// The variables that go with any of the hosts.
const DETAILS: [(&[&str], &str); 4] = [
    (&["DATABASE_NAME", "DB_DATABASE", "DB_NAME"], "database"),
    (&["ENCRYPT", "DB_ENCRYPT"], "encrypt"),
    (
        &["TRUST_SERVER_CERTIFICATE", "DB_TRUST_SERVER_CERTIFICATE"],
        "trust_server_certificate",
    ),
    (&["DB_PORT"], "port"),
];

/// The variables that go only with `SERVER_NAME`. Beside `DB_HOST`, `SERVER_PORT` would be a web
/// server's.
const SERVER_NAME_DETAILS: [(&[&str], &str); 4] = [
    (&["SERVER_PORT"], "port"),
    (&["CONNECTION_TIMEOUT"], "connection_timeout"),
    (&["MAX_WRITE_ROWS"], "max_write_rows"),
    (&["REQUIRE_WRITE_PREVIEW"], "require_write_preview"),
];

/// Our settings that say who logs in, as keys of [`Values`].
const OUR_LOGIN: [&str; 8] = [
    "user",
    "password",
    "passwordfile",
    "passwordenv",
    "passwordcommand",
    "auth",
    "windowsauth",
    "tokencommand",
];

/// Whose variables describe the top-level connection.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum DescribedBy {
    /// Ours do, or there is no such connection.
    OurSettings,
    ForeignVariables,
}

pub fn reads(name: &str) -> bool {
    let details = DETAILS
        .iter()
        .chain(&SERVER_NAME_DETAILS)
        .map(|(names, _)| *names);
    let others: [&[&str]; 5] = [&URL_VARIABLES, HOST, USER, PASSWORD, &["QUERY_TIMEOUT_MS"]];
    details.chain(others).any(|names| names.contains(&name))
}

/// Makes the foreign connection the top-level one, if our own settings describe none.
pub(super) fn adopt(merged: &mut Merged) -> Result<DescribedBy> {
    let values = &mut merged.values;
    let our_login = OUR_LOGIN
        .iter()
        .find_map(|name| values.get(*name))
        .map(|value| origin_of(value).to_owned());

    if ["host", "connectionstring", "connections"]
        .iter()
        .any(|name| values.contains_key(*name))
    {
        let lacks_login = values.contains_key("host")
            && !values.contains_key("connectionstring")
            && our_login.is_none();
        if lacks_login && let Some(user) = Variable::find(&merged.settings, USER) {
            return Err(Error::invalid(
                format!(
                    "{} and DB_PASSWORD are not sent to MSSQL_HOST: they may be another \
                     database's.",
                    user.name
                ),
                "If they are this one's, set MSSQL_USER, and MSSQL_PASSWORD_ENV=DB_PASSWORD.",
            ));
        }
        return Ok(DescribedBy::OurSettings);
    }
    for source in &merged.sources {
        let url = Variable::all(source, &URL_VARIABLES)
            .into_iter()
            .find(|url| is_sql_server_url(url.text));
        let host = Variable::find(source, HOST);
        let Some(server) = url.or(host) else { continue };
        if let Some(our_login) = &our_login {
            return Err(Error::invalid(
                format!(
                    "{our_login} is not used with {}, which may name another server.",
                    server.name
                ),
                "Name the server in MSSQL_HOST or MSSQL_CONNECTION_STRING.",
            ));
        }
        if let Some(url) = url {
            url.fill(values, "connection_string")?;
            // MSSQL_URL and MSSQL_DSN are no longer unknown.
            values.retain(|name, value| name == "connectionstring" || origin_of(value) != url.name);
            return Ok(DescribedBy::ForeignVariables);
        }
        if let Some(user) = Variable::find(source, USER) {
            adopt_parts(server, user, source, values)?;
            return Ok(DescribedBy::ForeignVariables);
        }
        merged.notes.push(format!(
            "{} is not used, since DB_USER is not set beside it. For another kind of login, set \
             MSSQL_HOST and MSSQL_AUTH.",
            server.name
        ));
    }
    if Variable::find(&merged.settings, HOST).is_none()
        && let Some(user) = Variable::find(&merged.settings, USER)
    {
        merged.notes.push(format!(
            "{} is not used without a server. For this machine, set SERVER_NAME=localhost.",
            user.name
        ));
    }
    Ok(DescribedBy::OurSettings)
}

fn adopt_parts(
    host: Variable,
    user: Variable,
    source: &Variables,
    values: &mut Values,
) -> Result<()> {
    if let Some(other) = Variable::all(source, HOST)
        .iter()
        .find(|other| other.text.trim() != host.text.trim())
    {
        return Err(Error::invalid(
            format!(
                "{} and {} name different servers, and DB_PASSWORD could be for either.",
                host.name, other.name
            ),
            "Set MSSQL_HOST, MSSQL_USER and MSSQL_PASSWORD_ENV=DB_PASSWORD.",
        ));
    }
    let password = Variable::find(source, PASSWORD).ok_or_else(|| {
        Error::invalid(
            format!(
                "DB_PASSWORD is not set beside {} and {}.",
                host.name, user.name
            ),
            "Set all three in the environment, or all three in the env file. Or use MSSQL_HOST, \
             MSSQL_USER and MSSQL_PASSWORD, which may come from different places.",
        )
    })?;
    host.fill(values, "host")?;
    user.fill(values, "user")?;
    password.fill(values, "password")?;
    if host.name.eq_ignore_ascii_case("SERVER_NAME") {
        fill_all(&SERVER_NAME_DETAILS, source, values)?;
        adopt_limits(source, values)?;
    }
    fill_all(&DETAILS, source, values)
}

fn fill_all(table: &[(&[&str], &str)], source: &Variables, values: &mut Values) -> Result<()> {
    for (names, setting) in table {
        if let Some(variable) = Variable::find(source, names) {
            variable.fill(values, setting)?;
        }
    }
    Ok(())
}

/// The limits and permissions that @eamonboyle/mssql-mcp reads beside `SERVER_NAME`.
fn adopt_limits(source: &Variables, values: &mut Values) -> Result<()> {
    let find = |name: &str| Variable::find(source, &[name]);
    // There, DATABASE_NAME is also the allowlist when DATABASES is unset.
    if let Some(databases) = find("DATABASES").or(find("DATABASE_NAME")) {
        databases.fill(values, "databases")?;
    }
    if let Some(timeout) = find("QUERY_TIMEOUT_MS") {
        let milliseconds = timeout
            .read(|setting| setting.parsed("whole milliseconds", |text| text.parse().ok()))?;
        let seconds = u64::div_ceil(milliseconds.unwrap_or_default(), 1_000);
        timeout.fill_with(values, "request_timeout", &seconds.to_string())?;
    }
    // There, writes are on by default. Here they take an explicit READONLY=false.
    if let Some(read_only) = find("READONLY")
        && !read_only.flag()?
        && !values.contains_key("allowwriteoperations")
    {
        let mode = match find("ENABLE_DDL") {
            Some(ddl) if ddl.flag()? => "full",
            _ => "dml",
        };
        read_only.fill_with(values, "access_mode", mode)?;
    }
    Ok(())
}
