//! Settings by every route, as people really write them.

use std::time::Duration;

use mssql_mcp::config::{self, Access, Encryption, Login, Sources};
use mssql_mcp::error::Result;
use secrecy::ExposeSecret;
use serde_json::json;

use crate::support::client::Settings;
use crate::support::server::Server;

pub fn minimal() -> Settings {
    Settings::default()
        .with("MSSQL_HOST", "db")
        .with("MSSQL_USER", "u")
        .with("MSSQL_PASSWORD", "p")
}

pub fn from_string(text: &str) -> config::ConnectionSettings {
    let settings = Settings::default()
        .with("MSSQL_CONNECTION_STRING", text)
        .load();
    settings
        .unwrap_or_else(|error| panic!("{text}: {error}"))
        .connections
        .remove(0)
}

fn password_of(connection: &config::ConnectionSettings) -> String {
    let (Login::Sql { password, .. } | Login::Windows { password, .. }) = &connection.login else {
        panic!("no password")
    };
    match password {
        config::Password::Given(password) => password.reveal().to_owned(),
        config::Password::File(path) => config::read_secret(path)
            .unwrap()
            .expose_secret()
            .to_owned(),
        other => panic!("it is fetched: {other:?}"),
    }
}

/// `user:password at address in database`
pub fn summary(connection: &config::ConnectionSettings) -> String {
    let (Login::Sql { user, .. } | Login::Windows { user, .. }) = &connection.login else {
        panic!("no user")
    };
    let database = connection
        .database
        .as_ref()
        .map(|name| format!(" in {name}"))
        .unwrap_or_default();
    format!(
        "{user}:{} at {}{database}",
        password_of(connection),
        connection.address
    )
}

pub fn load_file(environment: Settings, env_file: &str) -> Result<config::Settings> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("env");
    std::fs::write(&path, env_file).unwrap();
    environment.with("ENV_FILE", path.display()).load()
}

/// Asserts that the error has `expected`, and not the secret, which in these tests is hunter2.
#[track_caller]
pub fn assert_refused(outcome: Result<config::Settings>, expected: &str) {
    let error = outcome.expect_err(expected);
    let text = format!("{} {}", error.message, error.hint);
    assert!(
        text.contains(expected) && !text.contains("hunter2"),
        "expected {expected}\nin {text}"
    );
}

fn with_files(environment: Settings, env_file: &[u8], toml: &[u8]) -> config::Settings {
    let folder = tempfile::tempdir().unwrap();
    let saved = |name: &str, bytes| {
        Some(folder.path().join(name)).inspect(|path| std::fs::write(path, bytes).unwrap())
    };
    let flags = vec![("log-level", "error".to_owned())];
    config::Settings::load(&Sources {
        flags,
        environment: environment.variables,
        env_file: saved("env", env_file),
        config_file: saved("toml", toml),
    })
    .unwrap()
}

#[test]
fn the_defaults_are_safe() {
    let settings = minimal().with("MSSQL_ACCESS_MODE", " ").load().unwrap();
    let config::ConnectionSettings {
        link,
        policy,
        address,
        ..
    } = &settings.connections[0];
    assert_eq!(
        (
            link.encryption,
            link.trusts_any_certificate,
            address.to_string().as_str()
        ),
        (Encryption::Required, false, "db,1433")
    );
    assert_eq!(
        (
            policy.access,
            policy.requires_preview,
            policy.max_write_rows,
            policy.cache_lifetime
        ),
        (Access::ReadOnly, true, 100, Duration::ZERO)
    );
    assert!(settings.locks_connections && settings.http.is_none() && !settings.audits_parameters);
}

#[test]
fn a_stronger_source_wins() {
    let toml = b"host = 'db'\nuser = 'u'\npassword = 'p'\npool_max = 3\nmax_write_rows = \
        3\nrequest_timeout = 3\nlog_level = 'trace'";
    let environment = Settings::default()
        .with("MSSQL_QUERY_TIMEOUT", 5)
        .with("LOG_LEVEL", "debug");
    let settings = with_files(
        environment,
        b"MSSQL_MAX_WRITE_ROWS=4\nMSSQL_REQUEST_TIMEOUT=4",
        toml,
    );
    let policy = &settings.connections[0].policy;
    assert_eq!(
        (
            policy.pool_max,
            policy.max_write_rows,
            policy.request_timeout.as_secs()
        ),
        (3, 4, 5)
    );
    assert_eq!(settings.log_level.to_string(), "error");
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let env = "# a comment\nMSSQL_HOST=db\\ONE\nexport MSSQL_USER=u\nMSSQL_PASSWORD=Pa$$ \
        #1\nMSSQL_ACCESS_MODE=dml\n";
    let toml = "[connections.two]\nhost = 'other'\nuser = 'u'\npassword = 'é'\n";
    let described = |save: &dyn Fn(&str) -> Vec<u8>| {
        let settings = with_files(Settings::default(), &save(env), &save(toml));
        settings
            .connections
            .iter()
            .map(|it| format!("{} {} {:?}", it.address, password_of(it), it.policy.access))
            .collect::<Vec<_>>()
    };
    type Saver<'a> = &'a dyn Fn(&str) -> Vec<u8>;
    let savers: [Saver; 4] = [
        &|text| text.into(),
        &|text| format!("\u{feff}\r\n{}", text.replace('\n', "\r\n\r\n")).into(),
        &|text| {
            format!("\u{feff}{text}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        },
        &|text| {
            text.replace("MSSQL_HOST", "mssql_host")
                .replace("dml", "DML")
                .replace("host =", "Host =")
                .trim_end()
                .into()
        },
    ];
    for save in savers {
        assert_eq!(described(save), ["db\\ONE Pa$$ #1 Dml", "other,1433 é Dml"]);
    }
}

#[test]
fn connection_strings_are_read_as_their_writers_mean_them() {
    let ssms = from_string(concat!(
        r"Data Source=HOST\SQLEXPRESS;Persist Security Info=True;User ID=sa;",
        r#"Password="a;""b";Pooling=False;MultipleActiveResultSets=False;"#,
        "Encrypt=True;Trust Server Certificate=True;",
        r#"Application Name="SQL Server Management Studio";Command Timeout=0"#,
    ));
    assert_eq!(
        (
            ssms.address.to_string(),
            password_of(&ssms),
            ssms.link.trusts_any_certificate
        ),
        (r"HOST\SQLEXPRESS".into(), "a;\"b".into(), true)
    );
    let portal = from_string(concat!(
        "Server=tcp:x.database.windows.net,1433;Initial Catalog=shop;",
        "Encrypt=True;TrustServerCertificate=False;Connection Timeout=45;",
        r#"Authentication="Active Directory Default";"#,
    ));
    assert!(matches!(
        portal.login,
        Login::Entra(mssql_mcp::config::Entra::AzureCli { .. })
    ));
    assert_eq!(
        (
            portal.database.as_deref(),
            portal.policy.connection_timeout.as_secs()
        ),
        (Some("shop"), 45)
    );
    let odbc = from_string(
        "Driver={ODBC Driver 18 for SQL \
         Server};Server=[::1],14;Uid=u;Pwd={a}};b};Encrypt=Strict;Application \
         Intent=ReadOnly;Multi Subnet Failover=yes",
    );
    assert_eq!(
        (
            odbc.address.host.as_str(),
            password_of(&odbc),
            odbc.link.encryption
        ),
        ("::1", "a};b".into(), Encryption::Strict)
    );
    assert!(odbc.link.read_only_intent && odbc.link.multi_subnet_failover);
}

#[test]
fn a_bad_setting_is_named_with_its_remedy_and_without_its_secret() {
    let string = |text| Settings::default().with("MSSQL_CONNECTION_STRING", text);
    for (settings, expected) in [
        (minimal().with("MSSQL_PORT", "70000"), "MSSQL_PORT"),
        (minimal().with("MSSQL_ACCESS_MODE", "admin"), "readonly"),
        (
            minimal()
                .with("MSSQL_ACCESS_MODE", "readonly")
                .with("MSSQL_ALLOW_WRITE_OPERATIONS", true),
            "contradicts",
        ),
        (minimal().with("MSSQL_ENCRYPTT", "true"), "encrypt"),
        #[cfg(not(windows))]
        (
            minimal().with("MSSQL_HOST", r"(localdb)\MSSQLLocalDB"),
            "TCP",
        ),
        #[cfg(not(windows))]
        (
            minimal().with("MSSQL_HOST", r"np:\\.\pipe\sql\query"),
            "named pipe",
        ),
        (
            minimal().with("MSSQL_PASSWORD", "${DB_PASSWORD}"),
            "MSSQL_PASSWORD",
        ),
        (minimal().without("MSSQL_PASSWORD"), "no password"),
        (
            minimal()
                .with("MSSQL_DATABASE", "a")
                .with("MSSQL_DATABASES", "b,c"),
            "MSSQL_DATABASES",
        ),
        (
            minimal().with("MSSQL_PROXY", "ftp://u:hunter2@proxy"),
            "socks5://",
        ),
        (
            minimal().with("MSSQL_CA_FILE", "/no/such/file"),
            "MSSQL_CA_FILE",
        ),
        (
            minimal()
                .with("MCP_TRANSPORT", "http")
                .with("MCP_HTTP_HOST", "0.0.0.0"),
            "MCP_HTTP_TOKEN",
        ),
        (string("Server=a;Uid=u;Password=x;hunter2=y"), "quotes"),
        (
            string("Server=a;Uid=u;Failover Partner=b;Pwd=hunter2"),
            "Failover Partner",
        ),
        (
            string("Server=a;Authentication=Active Directory Password"),
            "az login",
        ),
        (
            Settings::default().with("DB_CONNECTIONS", r#"[{"name": "a", "password": "hunter2"#),
            "DB_CONNECTIONS",
        ),
        (
            minimal().with(
                "DB_CONNECTIONS",
                r#"[{"name": "a", "host": "h", "user": "u"}]"#,
            ),
            "no password",
        ),
        (
            Settings::default().with(
                "DB_CONNECTIONS",
                r#"[{"name": "a", "host": "h", "user": "u", "pasword": "hunter2"}]"#,
            ),
            "pasword",
        ),
    ] {
        let error = settings.load().unwrap_err().to_json();
        assert!(
            error.to_lowercase().contains(&expected.to_lowercase()) && !error.contains("hunter2"),
            "{expected}: {error}"
        );
    }
}

#[test]
fn a_bad_toml_file_or_json_value_gets_the_hint_that_fits() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("toml");
    for (text, expected) in [
        (r#"password = "hunter2\SALES""#, "single quotes"),
        ("MSSQL_PASSWORD=hunter2", "--env-file"),
        (
            "[[sources]]\ndsn = 'sqlserver://u:hunter2@h/d'",
            "[connections.NAME]",
        ),
        ("readonly = true", "MSSQL_ACCESS_MODE"),
    ] {
        std::fs::write(&path, text).unwrap();
        let sources = Sources {
            config_file: Some(path.clone()),
            ..Sources::default()
        };
        assert_refused(config::Settings::load(&sources), expected);
    }
    let listed_port = json!([{"name": "a", "host": "h", "port": [1433]}]);
    assert_refused(
        Settings::default()
            .with("DB_CONNECTIONS", listed_port)
            .load(),
        "a whole number",
    );
}

#[test]
fn a_whole_number_in_json_may_have_a_point() {
    let entries = r#"[{"name": "a", "host": "h", "port": 1444.0, "user": "u", "password": "p"}]"#;
    let settings = Settings::default()
        .with("DB_CONNECTIONS", entries)
        .load()
        .unwrap();
    assert_eq!(summary(&settings.connections[0]), "u:p at h,1444");
}

#[test]
fn the_access_mode_flag_is_a_ceiling() {
    let environment = Settings::default()
        .with(
            "DB_CONNECTIONS",
            json!([
                {"name": "a", "host": "h", "user": "u", "password": "p", "access_mode": "full"},
            ]),
        )
        .variables;
    let sources = Sources {
        flags: vec![("access-mode", "restricted".into())],
        environment,
        ..Sources::default()
    };
    assert_eq!(
        config::Settings::load(&sources).unwrap().connections[0]
            .policy
            .access,
        Access::ReadOnly
    );
}

#[tokio::test]
async fn an_awkward_password_arrives_unchanged_by_every_route_and_is_never_logged() {
    const PASSWORD: &str = r#"Zq$$w #;'"\n ü中=x"#;
    let (server, folder) = (Server::echoing(), tempfile::tempdir().unwrap());
    let saved = |name: &str, text: String| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    };
    let base = server
        .settings()
        .without("MSSQL_PASSWORD")
        .with("MSSQL_LOG_LEVEL", "trace");
    let entry = json!([
        {
            "name": "a",
            "host": "127.0.0.1",
            "port": server.port,
            "user": "reader",
            "password": PASSWORD,
        },
    ]);
    let toml = saved("toml", format!("password = {}", json!(PASSWORD)));
    let routes = [
        (base.clone().with("MSSQL_PASSWORD", PASSWORD), vec![]),
        (
            base.clone().with(
                "MSSQL_PASSWORD_FILE",
                saved("secret", format!("{PASSWORD}\r\n")),
            ),
            vec![],
        ),
        (
            base.clone()
                .with("MSSQL_PASSWORD_ENV", "OTHER")
                .with("OTHER", PASSWORD),
            vec![],
        ),
        (
            base.clone().with(
                "MSSQL_CONNECTION_STRING",
                format!("Password='{}'", PASSWORD.replace('\'', "''")),
            ),
            vec![],
        ),
        (
            base.clone()
                .without("MSSQL_HOST")
                .with("DB_CONNECTIONS", &entry),
            vec![],
        ),
        (
            base.clone().with(
                "ENV_FILE",
                saved("env", format!("MSSQL_PASSWORD={PASSWORD}\r\n")),
            ),
            vec![],
        ),
        (
            base.clone().without("MSSQL_HOST").with(
                "ENV_FILE",
                saved("json", format!("DB_CONNECTIONS='{entry}'")),
            ),
            vec![],
        ),
        (base.clone(), vec!["--config", &toml]),
    ];
    for (settings, flags) in routes {
        let (succeeded, output, log) = settings
            .run(&[&["query", "SELECT 5"], &flags[..]].concat())
            .await;
        assert!(
            succeeded && log.contains("duration_ms") && !(output + &log).contains("Zq$"),
            "{log}"
        );
        assert_eq!(server.seen().logins.pop().unwrap().password, PASSWORD);
    }
}

#[test]
fn the_memory_budget_is_a_size_and_by_default_has_room_for_the_largest_result() {
    let megabytes = |name: &str, value: &str| {
        let settings = minimal().with(name, value).load();
        settings.map(|settings| settings.max_memory >> 20).ok()
    };
    assert_eq!(megabytes("MSSQL_MAX_MEMORY", ""), Some(512));
    assert_eq!(megabytes("MSSQL_MAX_MEMORY", "64 mb"), Some(64));
    assert_eq!(megabytes("MSSQL_MAX_MEMORY", "2GB"), Some(2_048));
    assert_eq!(megabytes("MSSQL_MAX_MEMORY", "134217728"), Some(128));
    assert_eq!(megabytes("MSSQL_MAX_MEMORY", "512"), None);
    assert_eq!(megabytes("MSSQL_MAX_MEMORY", "1 lot"), None);
    assert_eq!(
        megabytes("MSSQL_MAX_RESULT_BYTES", "104857600"),
        Some(1_200)
    );
}
