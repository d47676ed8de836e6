//! ADO.NET and ODBC connection strings into settings. A key that matters is obeyed or refused, never ignored.

use super::section::{Values, insert};
use crate::error::{Error, Result};
use crate::text::squash;

const OBEYED: [(&str, &str); 15] = [
    ("server datasource address addr networkaddress", "host"),
    ("database initialcatalog", "database"),
    ("userid uid user username", "user"),
    ("password pwd", "password"),
    ("encrypt", "encrypt"),
    ("trustservercertificate", "trust_server_certificate"),
    ("hostnameincertificate", "host_name_in_certificate"),
    ("applicationintent", "application_intent"),
    ("multisubnetfailover", "multi_subnet_failover"),
    ("applicationname app", "application_name"),
    ("connecttimeout connectiontimeout timeout logintimeout", "connection_timeout"),
    ("commandtimeout", "request_timeout"),
    ("minpoolsize", "pool_min"),
    ("maxpoolsize", "pool_max"),
    ("connectionlifetime loadbalancetimeout", "pool_lifetime"),
];

/// These tune Microsoft's drivers. None changes where a login goes, who it is, or what a query returns.
const WITHOUT_EFFECT: &str = "driver provider multipleactiveresultsets marsconnection persistsecurityinfo pooling \
    poolblockingperiod connectretrycount connectretryinterval enlist packetsize workstationid wsid typesystemversion \
    transactionbinding transparentnetworkipresolution ipaddresspreference asynchronousprocessing connectionreset";

pub fn parse(text: &str, source: &str) -> Result<Values> {
    let mut values = Values::new();
    let mut after_password = false;
    // A later key replaces an earlier one, as in ADO.NET.
    let mut set = |name: &str, origin: String, value: &str| {
        values.shift_remove(&squash(name));
        insert(&mut values, name, origin, value)
    };
    for (key, value) in pairs(text).ok_or_else(|| malformed(source))? {
        let (name, origin) = (squash(&key), format!("{key} in {source}"));
        let is = |names: &str| names.split(' ').any(|candidate| candidate == name);
        let refuse = |hint: &str| Err(Error::invalid(format!("{origin} is not supported."), hint));
        let is_off = matches!(squash(&value).as_str(), "" | "false" | "no" | "disabled");
        match OBEYED.iter().find(|(names, _)| is(names)) {
            Some(_) if value.starts_with("{your_") => {
                return Err(Error::invalid(
                    format!("{origin} is still the Azure portal's placeholder."),
                    "Fill it in.",
                ));
            }
            // Zero asks for no limit. Every call has a deadline here, so the default applies.
            Some((_, setting)) if value == "0" && (setting.ends_with("timeout") || *setting == "pool_lifetime") => {}
            Some((_, setting)) => set(setting, origin, &value)?,
            None if is(WITHOUT_EFFECT) => {}
            None if is("integratedsecurity trustedconnection userinstance columnencryptionsetting replication")
                && is_off => {}
            None if is("integratedsecurity trustedconnection") => set("auth", origin, "windows")?,
            None if is("authentication") => match login_method(&value) {
                Some(method) => set("auth", origin, method)?,
                None => return refuse("Sign in with `az login`, then use Authentication=Active Directory Default."),
            },
            None if is("networklibrary network net") && value.eq_ignore_ascii_case("dbmssocn") => {}
            None if is("servercertificate") => return refuse("Name the issuing certificate in MSSQL_CA_FILE instead."),
            None if is("failoverpartner") => {
                return refuse("Use the listener's name, or add the partner as a connection.");
            }
            None if is("attachdbfilename userinstance") => {
                return refuse("Attach the database to a server that listens on TCP.");
            }
            None if is("columnencryptionsetting") => return refuse("Remove it; encrypted columns then read as bytes."),
            // What follows an unquoted `;` in a password looks like a key, and must not be shown.
            None if after_password => return Err(malformed(source)),
            None => return refuse("Check its spelling or remove it. docs/CONFIGURATION.md lists the keys."),
        }
        after_password = is("password pwd");
    }
    Ok(values)
}

fn malformed(source: &str) -> Error {
    Error::invalid(
        format!("{source} is not a list of known Key=value pairs."),
        "Write Server=host,1433;Database=…;User Id=…;Password=… (not a URL). Put a value that holds a ; in quotes.",
    )
}

fn login_method(authentication: &str) -> Option<&'static str> {
    match squash(authentication).as_str() {
        "sqlpassword" => Some("sql"),
        "activedirectorydefault" => Some("azure-cli"),
        "activedirectorymanagedidentity" | "activedirectorymsi" => Some("managed-identity"),
        "activedirectoryserviceprincipal" => Some("service-principal"),
        _ => None,
    }
}

fn pairs(text: &str) -> Option<Vec<(String, String)>> {
    // Braces quote only in ODBC strings, which name their driver. In ADO.NET they are part of a password.
    let is_odbc = text.split(';').any(|pair| pair.split('=').next().is_some_and(|key| squash(key) == "driver"));
    let mut pairs = Vec::new();
    let mut rest = text;
    loop {
        rest = rest.trim_start_matches(|c: char| c == ';' || c.is_whitespace());
        if rest.is_empty() {
            return Some(pairs);
        }
        let (key, after_key) = rest.split_once('=').filter(|(key, _)| !key.contains([';', ':']))?;
        let after_key = after_key.trim_start();
        let (value, after_value) = match after_key.chars().next() {
            Some(quote @ ('"' | '\'')) => quoted(&after_key[1..], quote)?,
            Some('{') if is_odbc => quoted(&after_key[1..], '}')?,
            _ => {
                let (value, after_value) = after_key.split_once(';').unwrap_or((after_key, ""));
                (value.trim_end().to_owned(), after_value)
            }
        };
        pairs.push((key.trim().to_owned(), value));
        rest = after_value;
    }
}

/// The value up to its closing quote, where a doubled quote stands for one, and what follows it.
fn quoted(mut rest: &str, closer: char) -> Option<(String, &str)> {
    let mut value = String::new();
    loop {
        let (part, after) = rest.split_once(closer)?;
        value.push_str(part);
        match after.strip_prefix(closer) {
            Some(more) => (value, rest) = (value + closer.encode_utf8(&mut [0; 4]), more),
            None => return (after.trim_start().chars().next().unwrap_or(';') == ';').then_some((value, after)),
        }
    }
}
