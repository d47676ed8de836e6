//! Other servers' variables, and names that no setting has.

use mssql_mcp::config::{Access, ConnectionSettings, Encryption, Login};
use serde_json::json;

use crate::settings::{assert_refused, load_file, minimal, summary};
use crate::support::client::Settings;

/// The least that @eamonboyle/mssql-mcp needs.
fn theirs() -> Settings {
    Settings::default()
        .with("SERVER_NAME", "theirs")
        .with("DATABASE_NAME", "App")
        .with("DB_USER", "sa")
        .with("DB_PASSWORD", "hunter2")
}

fn connection(settings: Settings) -> ConnectionSettings {
    let mut connections = settings.load().unwrap().connections;
    assert_eq!(connections.len(), 1);
    connections.remove(0)
}

#[test]
fn another_servers_variables_are_obeyed() {
    let file = "SERVER_NAME=theirs\nSERVER_PORT=1444\nDATABASE_NAME=App\nDATABASES=App,Reports\nDB_USER=sa # note\n\
        DB_PASSWORD=a #b\nENCRYPT=true\nTRUST_SERVER_CERTIFICATE=true\nREADONLY=false\nENABLE_DDL=true\n\
        MAX_WRITE_ROWS=500\nQUERY_TIMEOUT_MS=45000\nCONNECTION_TIMEOUT=7\nREQUIRE_WRITE_PREVIEW=false\n";
    let settings = load_file(Settings::default(), file).unwrap();
    assert_eq!(settings.warnings, [""; 0]);
    let connection = &settings.connections[0];
    assert_eq!(summary(connection), "sa:a #b at theirs,1444 in App");
    assert!(connection.link.trusts_any_certificate);
    let policy = &connection.policy;
    assert_eq!(policy.databases.as_deref().unwrap(), ["App", "Reports"]);
    assert_eq!(policy.access, Access::Full);
    assert_eq!(policy.max_write_rows, 500);
    assert_eq!(
        [
            policy.request_timeout.as_secs(),
            policy.connection_timeout.as_secs()
        ],
        [45, 7]
    );
    assert!(!policy.requires_preview);
}

#[test]
fn our_defaults_hold_where_another_servers_are_less_safe() {
    let plain = connection(theirs());
    assert_eq!(plain.policy.access, Access::ReadOnly);
    assert_eq!(plain.policy.databases.unwrap(), ["App"]);
    assert_eq!(plain.link.encryption, Encryption::Required);
    assert!(!plain.link.trusts_any_certificate);
    assert_eq!(
        connection(theirs().with("ENABLE_DDL", true)).policy.access,
        Access::ReadOnly
    );
    assert_eq!(
        connection(theirs().with("READONLY", false)).policy.access,
        Access::Dml
    );
    assert_eq!(
        connection(theirs().with("ENCRYPT", false)).link.encryption,
        Encryption::LoginOnly
    );

    let overridden = connection(
        theirs()
            .with("READONLY", false)
            .with("MSSQL_ACCESS_MODE", "readonly"),
    );
    assert_eq!(overridden.policy.access, Access::ReadOnly);
}

#[test]
fn an_applications_variables_describe_a_read_only_connection() {
    let by_url =
        Settings::default().with("DATABASE_URL", "sqlserver://h;database=d;user=u;password=p");
    assert_eq!(summary(&connection(by_url.clone())), "u:p at h,1433 in d");
    assert_eq!(
        connection(by_url.with("READONLY", false)).policy.access,
        Access::ReadOnly
    );
    assert!(
        Settings::default()
            .with("DATABASE_URL", "postgres://u:p@h/d")
            .load()
            .unwrap()
            .connections
            .is_empty()
    );

    let by_parts = theirs()
        .without("SERVER_NAME")
        .with("DB_HOST", "h")
        .with("SERVER_PORT", 8080)
        .with("READONLY", false);
    assert_eq!(
        summary(&connection(by_parts.clone())),
        "sa:hunter2 at h,1433 in App"
    );
    assert_eq!(connection(by_parts).policy.access, Access::ReadOnly);
}

#[test]
fn synonyms_count_where_ours_are_unset() {
    assert_eq!(
        summary(&connection(minimal().with("MSSQL_DB", "a"))),
        "u:p at db,1433 in a"
    );
    assert_eq!(
        connection(minimal().with("MSSQL_DB", "a").with("MSSQL_DATABASE", "b"))
            .database
            .unwrap(),
        "b"
    );
    let in_string = minimal()
        .with("MSSQL_DB", "a")
        .with("MSSQL_CONNECTION_STRING", "Database=c");
    assert_eq!(connection(in_string).database.unwrap(), "c");

    let as_current_user = Settings::default()
        .with("MSSQL_SERVER", "db")
        .with("MSSQL_WINDOWS_AUTH", true)
        .load();
    let login = &as_current_user.unwrap().connections[0].login;
    assert_eq!(*login, Login::Integrated { spn: None });
    assert!(matches!(
        connection(minimal().with("MSSQL_WINDOWS_AUTH", true)).login,
        Login::Sql { .. }
    ));

    let http = minimal()
        .with("MCP_TRANSPORT", "http")
        .with("HTTP_PORT", 4000);
    assert_eq!(http.load().unwrap().http.unwrap().address.port(), 4000);
    assert_eq!(
        http.with("MCP_HTTP_PORT", 5000)
            .load()
            .unwrap()
            .http
            .unwrap()
            .address
            .port(),
        5000
    );
    assert!(
        minimal()
            .with("HTTP_PORT", "${PORT}")
            .load()
            .unwrap()
            .http
            .is_none()
    );
}

#[test]
fn generic_names_neither_redirect_nor_widen_our_connection() {
    let mut shared = theirs()
        .with("SERVER_PORT", 8080)
        .with("DATABASE_URL", "sqlserver://a:b@elsewhere")
        .with("ENCRYPT", false)
        .with("TRUST_SERVER_CERTIFICATE", true)
        .with("READONLY", false)
        .with("ENABLE_DDL", true)
        .with("MAX_WRITE_ROWS", 5_000)
        .with("REQUIRE_WRITE_PREVIEW", false);
    let named = json!([{"name": "a", "host": "db", "user": "u", "password": "p"}]);
    let beside_named = shared.clone().with("DB_CONNECTIONS", named);
    shared.variables.extend(minimal().variables);
    for ours in [connection(shared), connection(beside_named)] {
        assert_eq!(summary(&ours), "u:p at db,1433");
        assert_eq!(ours.link.encryption, Encryption::Required);
        assert!(!ours.link.trusts_any_certificate);
        assert_eq!(ours.policy.access, Access::ReadOnly);
        assert_eq!(ours.policy.max_write_rows, 100);
        assert!(ours.policy.requires_preview);
    }
}

#[test]
fn a_secret_goes_only_to_the_server_that_it_was_written_beside() {
    assert_refused(
        theirs().with("MSSQL_HOST", "ours").load(),
        "MSSQL_PASSWORD_ENV=DB_PASSWORD",
    );
    assert_refused(
        theirs()
            .with("MSSQL_HOST", "ours")
            .with("MSSQL_USER", "u")
            .load(),
        "no password",
    );
    assert_refused(
        theirs().with("MSSQL_PASSWORD", "hunter2").load(),
        "Name the server in MSSQL_HOST",
    );
    assert_refused(
        theirs().with("MSSQL_AUTH", "azure-cli").load(),
        "Name the server in MSSQL_HOST",
    );
    assert_refused(
        theirs().with("DB_HOST", "postgres").load(),
        "name different servers",
    );
    assert_refused(
        load_file(theirs().without("DB_PASSWORD"), "DB_PASSWORD=hunter2"),
        "not set beside SERVER_NAME",
    );

    let web_server = Settings::default()
        .with("SERVER_NAME", "www")
        .with("SERVER_PORT", 80);
    let settings = load_file(web_server, "SERVER_NAME=db\nDB_USER=u\nDB_PASSWORD=p").unwrap();
    assert_eq!(summary(&settings.connections[0]), "u:p at db,1433");
}

#[tokio::test]
async fn validate_says_why_another_servers_variables_gave_no_connection() {
    for (missing, expected) in [
        ("SERVER_NAME", "set SERVER_NAME=localhost"),
        ("DB_USER", "DB_USER is not set beside"),
    ] {
        let (succeeded, report, _) = theirs().without(missing).run(&["--validate"]).await;
        assert!(!succeeded && report.contains(expected), "{report}");
    }
}

#[test]
fn a_restriction_is_obeyed_or_stops_the_start() {
    let narrowed = connection(
        minimal()
            .with("DATABASES", "a,b")
            .with("MAX_WRITE_ROWS", 5)
            .with("MSSQL_READONLY", true),
    );
    assert_eq!(narrowed.policy.databases.unwrap(), ["a", "b"]);
    assert_eq!(narrowed.policy.max_write_rows, 5);

    let writing = || minimal().with("MSSQL_ACCESS_MODE", "dml");
    let named = json!([{"name": "a", "host": "h", "user": "u", "password": "hunter2", "access_mode": "full"}]);
    let named = || Settings::default().with("DB_CONNECTIONS", &named);
    for (settings, expected) in [
        (
            writing().with("READONLY", true),
            "READONLY contradicts MSSQL_ACCESS_MODE",
        ),
        (
            writing().with("MSSQL_READ_ONLY", 1),
            "MSSQL_READ_ONLY contradicts MSSQL_ACCESS_MODE",
        ),
        (
            writing().with("READONLY", "perhaps"),
            "READONLY has a value",
        ),
        (named().with("READONLY", true), "allows connection a more"),
        (
            named().with("ENABLE_DDL", false),
            "ENABLE_DDL contradicts MSSQL_ACCESS_MODE",
        ),
        (
            writing()
                .with("MAX_WRITE_ROWS", 5)
                .with("MSSQL_MAX_WRITE_ROWS", 6),
            "contradicts MSSQL_MAX_WRITE_ROWS",
        ),
        (
            minimal()
                .with("DATABASES", "a")
                .with("MSSQL_DATABASES", "a,b"),
            "contradicts MSSQL_DATABASES",
        ),
        (
            writing()
                .with("REQUIRE_WRITE_PREVIEW", true)
                .with("MSSQL_REQUIRE_WRITE_PREVIEW", false),
            "contradicts MSSQL_REQUIRE_WRITE_PREVIEW",
        ),
        (
            minimal().with("MSSQL_BLOCK_TABLES", "Salaries"),
            "MSSQL_DATABASES",
        ),
        (
            minimal().with("MSSQL_ALLOWED_SCHEMAS", "dbo"),
            "reads as a restriction",
        ),
        (
            minimal().with("MSSQL_MAX_ROWS", 50),
            "MSSQL_MAX_RESULT_BYTES",
        ),
        (
            writing().with("MSSQL_ALLOW_DELETE", false),
            "MSSQL_ACCESS_MODE",
        ),
        (theirs().with("MAX_ROWS", 50), "MSSQL_MAX_RESULT_BYTES"),
        (
            theirs().with("BLOCKED_TABLES", "Salaries"),
            "reads as a restriction",
        ),
    ] {
        assert_refused(settings.load(), expected);
    }
}

#[test]
fn an_unknown_name_that_restricts_nothing_more_is_only_logged() {
    for name in [
        "MSSQL_SA_PASSWORD",
        "MSSQL_MEMORY_LIMIT_MB",
        "MSSQL_PID",
        "MSSQL_ALLOW_DELETE",
        "BLOCKED_TABLES",
    ] {
        let warnings = minimal()
            .with(name, "hunter2")
            .with("ALLOWED_HOSTS", "www")
            .load()
            .unwrap()
            .warnings;
        assert_eq!(warnings.len(), 1, "{warnings:?}");
        assert!(
            warnings[0].starts_with(&format!("{name} is not a setting"))
                && !warnings[0].contains("hunter2")
        );
    }
}

#[test]
fn a_misspelt_name_gets_the_right_one_in_the_same_spelling() {
    assert_refused(
        minimal().with("MSSQL_ACCES_MODE", "dml").load(),
        "Did you mean MSSQL_ACCESS_MODE? ",
    );
    assert_refused(
        minimal().with("MCP_HTTP_TOKN", "hunter2").load(),
        "Did you mean MCP_HTTP_TOKEN? ",
    );
    let no_password = minimal().without("MSSQL_PASSWORD");
    assert_refused(
        no_password.with("MSSQL_PASWORD", "hunter2").load(),
        "Did you mean MSSQL_PASSWORD? ",
    );
    let named = json!([{"name": "a", "host": "h", "user": "u", "password": "hunter2", "acces_mode": "dml"}]);
    assert_refused(
        Settings::default().with("DB_CONNECTIONS", named).load(),
        "Did you mean access_mode? ",
    );
}
