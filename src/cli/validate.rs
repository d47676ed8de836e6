//! `--validate`: each connection step by step, stopping at the first that fails.

use std::collections::HashSet;
use std::fmt::Display;

use futures_util::future::join_all;

use super::output::print;
use super::privacy::{self, Matched};
use crate::actors::{Connection, RouteError, Target};
use crate::call::Service;
use crate::call::hints::TRY_VALIDATE;
use crate::catalog::{Grant, Grants, TableCounts, writable_tables};
use crate::config::{Access, ConnectionSettings, Encryption, Proxy};
use crate::db::Database;
use crate::db::privacy::masked_for_want_of_grant;
use crate::driver::{self, Failure, Meaning};
use crate::error::{Code, Error, Result};
use crate::mcp::http::count_keys;
use crate::text::same_name;
use crate::tools::named_query;

const PRIVACY: &str = "privacy";
const SHOWN_MATCHES: usize = 20;

/// One connection's part of the output.
struct Report {
    lines: Vec<String>,
    has_failed: bool,
    rules: Vec<Matched>,
}

pub async fn run(service: &Service) -> Result<bool> {
    let snapshot = service.runtime.router.snapshot();
    // These come first, since they may say why there is no connection.
    for warning in &snapshot.settings.warnings {
        print(&format!("warning: {warning}"));
    }
    if snapshot.connections.is_empty() {
        return Err(RouteError::NoConnections.into());
    }
    let mut reports = join_all(snapshot.connections.iter().map(|it| check(service, it))).await;
    // A rule at the top level is every connection's, and need not match on each.
    let rules = reports.iter().flat_map(|report| &report.rules);
    let matching: HashSet<String> = rules
        .filter(|it| !it.names.is_empty())
        .map(|it| it.rule.clone())
        .collect();
    for report in &mut reports {
        report.show_rules(&matching);
        print(&report.lines.join("\n"));
    }
    if let Some(oauth) = snapshot
        .settings
        .http
        .as_ref()
        .and_then(|it| it.oauth.as_ref())
    {
        reports.push(check_issuer(&oauth.issuer).await);
    }
    service.runtime.cache.check().await?;
    if service.can_write(&snapshot.settings) {
        service.audit.check().await?;
    }
    Ok(!reports.iter().any(|report| report.has_failed))
}

async fn check_issuer(issuer: &str) -> Report {
    let mut report = Report::about(format!("OAuth ({issuer})"));
    match count_keys(issuer).await {
        Ok(count) => report.ok("keys", format!("{count} for signatures")),
        Err(cause) => {
            let message = format!("The issuer cannot be used: {cause}.");
            let hint = "Check MCP_OAUTH_ISSUER, the network and HTTPS_PROXY.";
            report.fail("issuer", &Error::new(Code::Unavailable, message, hint));
        }
    }
    print(&report.lines.join("\n"));
    report
}

async fn check(service: &Service, connection: &Connection) -> Report {
    let settings = &connection.settings;
    let access = settings.policy.access.name();
    let mut report = Report::about(format!(
        "{} ({}, {access})",
        settings.name, settings.address
    ));
    let silence = Failure::Silent {
        address: settings.address.to_string(),
    };
    let steps = async {
        check_network(settings, &mut report).await?;
        if settings.login.is_personal() {
            report.warn("login", "not tried: it needs a caller who has signed in");
            return Ok(());
        }
        let database = check_login(service, settings, &mut report).await?;
        check_grants(&database, &mut report).await?;
        check_privacy(&database, &mut report).await
    };
    match tokio::time::timeout(settings.policy.connection_timeout, steps).await {
        Ok(Ok(())) if settings.login.is_personal() => {}
        Ok(Ok(())) => check_queries(service, settings, &mut report).await,
        Ok(Err(error)) => {
            let is_silence = connection.status().failure.as_ref() == Some(&silence);
            let tag = match error.code {
                Code::Certificate => "certificate",
                Code::InvalidArgument if settings.policy.privacy.has_rules() => PRIVACY,
                Code::LoginFailed | Code::NotFound => "auth",
                _ if error.code == Code::Timeout || is_silence => "timeout",
                _ => "connection",
            };
            report.fail(tag, &error);
        }
        Err(_) => report.fail("timeout", &silence.into()),
    }
    report
}

impl Report {
    fn about(heading: String) -> Self {
        Self {
            lines: vec![heading],
            has_failed: false,
            rules: Vec::new(),
        }
    }

    fn ok(&mut self, step: &str, detail: impl Display) {
        self.lines.push(format!("  ok    {step:<12}{detail}"));
    }

    fn warn(&mut self, step: &str, detail: impl Display) {
        self.lines.push(format!("  warn  {step:<12}{detail}"));
    }

    fn fail(&mut self, tag: &str, error: &Error) {
        let hint = error.hint.replace(TRY_VALIDATE, "");
        self.lines.push(format!("  FAIL  [{tag}] {error}"));
        self.lines.push(format!("        {}", hint.trim_end()));
        self.has_failed = true;
    }

    /// `matching` are the rules that match something on some connection.
    fn show_rules(&mut self, matching: &HashSet<String>) {
        for Matched { rule, names } in std::mem::take(&mut self.rules) {
            match names.len() {
                0 if matching.contains(&rule) => {
                    self.ok(PRIVACY, format!("{rule}: nothing on this connection"))
                }
                0 => {
                    let hint = "It protects nothing. Check its spelling, and that this login can see the object.";
                    self.fail(
                        PRIVACY,
                        &Error::invalid(format!("{rule} matches nothing."), hint),
                    );
                }
                _ => self.ok(PRIVACY, format!("{rule}: {}", listing(&names))),
            }
        }
    }
}

fn listing(names: &[String]) -> String {
    match names.split_at_checked(SHOWN_MATCHES) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

async fn check_network(settings: &ConnectionSettings, report: &mut Report) -> Result<()> {
    let proxy = match &settings.link.proxy {
        // Only ssh knows what its names stand for, and only a login shows that its tunnel is open.
        Some(Proxy::Ssh(_)) => return Ok(()),
        Some(Proxy::Relay(relay)) => Some(relay),
        None => None,
    };
    if settings.address.is_tcp() {
        let host = proxy.map_or(&settings.address.host, |proxy| &proxy.host);
        let found = driver::resolve(host, 0).await?;
        let addresses: Vec<String> = found
            .iter()
            .map(|address| address.ip().to_string())
            .collect();
        report.ok("name lookup", addresses.join(", "));
    }
    match driver::dial(
        &settings.address,
        &settings.link,
        &driver::RoundTrip::default(),
    )
    .await?
    .port
    {
        Some(port) if proxy.is_some() => {
            report.ok("TCP", format!("port {port}, through the proxy"))
        }
        Some(port) => report.ok("TCP", format!("port {port}")),
        None => report.ok("pipe", "open"),
    }
    Ok(())
}

async fn check_login(
    service: &Service,
    settings: &ConnectionSettings,
    report: &mut Report,
) -> Result<Database> {
    let database = service.local_database(&Target {
        connection: Some(settings.name.clone()),
        database: None,
    })?;
    let database = database
        .with_timeout(settings.policy.connection_timeout)
        .impatient();
    let server = database.server().await.map_err(Error::from);
    // An error with a number came from the server, so the handshake had succeeded.
    if server
        .as_ref()
        .err()
        .is_none_or(|error| error.number.is_some())
    {
        match protection(settings) {
            (true, detail) => report.ok("TLS", detail),
            (false, detail) => report.warn("TLS", detail),
        }
    }
    let server = server?;
    let login = server.login.as_deref().unwrap_or("?");
    let version = server.version.as_deref().unwrap_or("?");
    let method = settings.login.method();
    report.ok(
        "login",
        format!("{login} by {method}, on version {version}"),
    );
    report.ok("database", &server.database);
    Ok(database)
}

async fn check_grants(database: &Database, report: &mut Report) -> Result<()> {
    const STEP: &str = "grants";
    const SAFER: &str = "docs/SECURITY.md has a login with only what is needed";
    let server = database.server().await?;
    let grants = Grants::load(database).await?;
    let is_read_only = database.policy().access == Access::ReadOnly;
    match writable_tables(database).await {
        _ if grants.is_sysadmin() => {
            report.warn(
                STEP,
                format!("this login is a sysadmin and can write anything; {SAFER}"),
            );
        }
        Ok(TableCounts {
            writable: writable @ 1..,
            ..
        }) if is_read_only => {
            report.warn(
                STEP,
                format!("this login can write to {writable} tables; {SAFER}"),
            );
        }
        Ok(TableCounts { tables: 0, .. }) => {
            let grant = Grant::Select.statement(&server);
            report.warn(STEP, format!("this login sees no tables here. {grant}"));
        }
        Ok(TableCounts { tables, writable }) => report.ok(
            STEP,
            format!("sees {tables} tables, and can write to {writable}"),
        ),
        Err(error) => report.warn(
            STEP,
            format!("could not check whether this login can write: {error}"),
        ),
    }
    for (grant, purpose) in [
        (Grant::Definitions, "definitions"),
        (Grant::ServerState, "diagnosis"),
    ] {
        if !grants.has(grant, &server) {
            report.ok(
                "optional",
                format!("for {purpose}: {}", grant.statement(&server)),
            );
        }
    }
    Ok(())
}

async fn check_privacy(database: &Database, report: &mut Report) -> Result<()> {
    if !database.policy().privacy.has_rules() {
        return Ok(());
    }
    if let Some(grant) = privacy::missing_grant(database).await? {
        report.warn(
            PRIVACY,
            format!("views, functions and most writes are refused without: {grant}"),
        );
        let columns = masked_for_want_of_grant(database).await?;
        if !columns.is_empty() {
            let columns = listing(&columns);
            report.warn(
                PRIVACY,
                format!("these computed columns are given as NULL, since their formulas cannot be read without that grant: {columns}"),
            );
        }
    }
    report.rules = privacy::matches(database).await?;
    Ok(())
}

async fn check_queries(service: &Service, settings: &ConnectionSettings, report: &mut Report) {
    const STEP: &str = "query";
    let all = service.settings();
    let queries = all.queries.iter();
    for query in queries.filter(|query| same_name(&query.connection, &settings.name)) {
        let checking = async {
            let database = service.local_database(&named_query::target(query))?;
            named_query::validate(query, &database.impatient()).await
        };
        match checking.await {
            Ok(()) => report.ok(STEP, &query.name),
            Err(error)
                if error.code == Code::Unsupported
                    || error.meaning() == Some(Meaning::DatabasePermissionDenied) =>
            {
                report.warn(
                    STEP,
                    format!(
                        "{} was not checked, which needs execution plans and SHOWPLAN",
                        query.name
                    ),
                );
            }
            Err(error) => report.fail(STEP, &error),
        }
    }
}

/// Whether the link is safe, and why.
fn protection(settings: &ConnectionSettings) -> (bool, &'static str) {
    match settings.encryption() {
        _ if settings.address.is_localdb() => (
            true,
            "not needed: LocalDB is reached only from this machine",
        ),
        Encryption::None => (false, "off: the login and all data travel in the clear"),
        Encryption::LoginOnly => (
            false,
            "only the login is encrypted, unless the server asks for more",
        ),
        _ if settings.link.trusts_any_certificate => {
            (false, "encrypted, but the certificate is not verified")
        }
        _ => (true, "encrypted, and the certificate is verified"),
    }
}
