//! The commands that run once, and the log file.

use mssql_mcp::cli::add_command::{AddCommand, Shell};
use mssql_mcp::cli::client_config::{CLIENTS, Launch};
use serde_json::{Value, json};

use crate::support::client::Settings;
use crate::support::proxy::Proxy;
use crate::support::server::{Server, settings_for};
use crate::support::tokens::{error, table};
use crate::support::writes::{counted, serving, update};
use crate::support::{assert_mentions, repository};

#[tokio::test]
async fn help_and_version_need_no_settings_and_a_bad_setting_stops_the_start() {
    let broken = Settings::default().with("MSSQL_POOL_MAX", "many");
    assert_eq!(
        broken.run(&["--version"]).await.1.trim(),
        format!("mssql-mcp {}", env!("CARGO_PKG_VERSION"))
    );
    assert!(
        broken
            .run(&["--help"])
            .await
            .1
            .contains("MSSQL_CONNECTION_STRING")
    );
    let (succeeded, output, error) = broken.run(&[]).await;
    assert!(!succeeded && output.is_empty());
    assert_mentions(
        &serde_json::from_str::<Value>(&error).unwrap()["error"],
        "MSSQL_POOL_MAX",
    );
}

#[tokio::test]
async fn query_prints_every_page_and_call_prints_json() {
    let server = Server::start(|_| {
        Some(table(
            &["id", "name"],
            (0..900).map(|id| json!([id, "x".repeat(40)])).collect(),
        ))
    });
    let (succeeded, output, log) = server
        .settings()
        .run(&["query", "-- first\nSELECT t"])
        .await;
    assert!(
        succeeded
            && log.is_empty()
            && output.starts_with("id   name\n---  ---")
            && output.ends_with("(900 rows)\n"),
        "{log}"
    );
    let call = [
        "call",
        "mssql_query",
        r#"{"query": "SELECT t"}"#,
        "--all-pages",
    ];
    assert_eq!(
        (
            server.settings().run(&call[..3]).await.1.lines().count(),
            server.settings().run(&call).await.1.lines().count()
        ),
        (1, 2)
    );
    for arguments in [
        ["call", "mssql_query", "{"],
        ["query", "DELETE t", "--max-rows=1"],
    ] {
        let (succeeded, output, error) = server.settings().run(&arguments).await;
        assert!(
            !succeeded
                && serde_json::from_str::<Value>(&(output + &error)).unwrap()["hint"].is_string()
        );
    }
}

#[tokio::test]
async fn a_diff_that_fails_is_not_taken_for_a_difference() {
    let server = Server::start(|_| Some(crate::support::tokens::error(229, "Denied.")));
    let mut command = server.settings().command();
    let diff = command.args(["schema", "diff", "--source-database", "Dev"]);
    assert_eq!(diff.output().await.unwrap().status.code(), Some(2));
}

#[tokio::test]
async fn a_preview_from_a_script_says_that_its_token_will_not_last() {
    let server = serving(|_| counted(1));
    let settings = server.settings().with("MSSQL_ACCESS_MODE", "dml");
    let arguments = update().to_string();
    let (_, preview, _) = settings
        .run(&["call", "mssql_execute_write", &arguments])
        .await;
    assert!(preview.contains("ends with this process"), "{preview}");
}

#[tokio::test]
async fn a_write_that_was_only_previewed_exits_3_unless_it_was_a_dry_run() {
    let server = serving(|_| counted(1));
    for (flag, value, requires_preview, expected) in [
        ("confirmed", json!(false), false, 3),
        ("confirmed", json!(true), true, 3),
        ("dry_run", json!("false"), true, 3),
        ("dry_run", json!(true), true, 0),
        ("confirmed", json!(true), false, 0),
    ] {
        let mut arguments = update();
        arguments[flag] = value;
        let settings = server
            .settings()
            .with("MSSQL_ACCESS_MODE", "dml")
            .with("MSSQL_REQUIRE_WRITE_PREVIEW", requires_preview);
        let mut command = settings.command();
        let call = command.args(["call", "mssql_execute_write", &arguments.to_string()]);
        let output = call.output().await.unwrap();
        assert_eq!(
            output.status.code(),
            Some(expected),
            "{arguments} {output:?}"
        );
    }
}

#[tokio::test]
async fn client_config_refuses_a_file_that_does_not_exist() {
    for flag in ["--config", "--env-file"] {
        let (succeeded, snippet, error) = Settings::default()
            .run(&["client-config", "cursor", flag, "missing.toml"])
            .await;
        assert!(!succeeded && snippet.is_empty());
        assert!(error.contains("missing.toml cannot be read"), "{error}");
    }
}

#[tokio::test]
async fn validate_names_the_step_that_fails() {
    let server = Server::start(|request| {
        Some(table(
            if request.sql.contains("COUNT") {
                &["tables", "writable"]
            } else {
                &["sysadmin", "definitions"]
            },
            json!([[4, 1]]),
        ))
    });
    let (succeeded, report, _) = server.settings().run(&["--validate"]).await;
    assert!(
        succeeded
            && report.contains("certificate is verified")
            && report.contains("can write to 1 tables")
            && report.contains("VIEW SERVER STATE"),
        "{report}"
    );

    let (silent, closed) = (
        Proxy::to(server.port),
        Proxy::down(([127, 0, 0, 1], 0).into()),
    );
    silent.silence_new_links(true);
    server.on_login(|_| Some(error(18_456, "Login failed.")));
    for (settings, tag) in [
        (
            settings_for(silent.port).with("MSSQL_CONNECTION_TIMEOUT", 1),
            "[timeout]",
        ),
        (settings_for(closed.port), "[connection]"),
        (server.settings().without("MSSQL_CA_FILE"), "[certificate]"),
        (server.settings(), "[auth]"),
    ] {
        let (succeeded, report, _) = settings.run(&["--validate"]).await;
        assert!(!succeeded && report.contains(tag), "{tag}: {report}");
    }
    assert!(!Settings::default().run(&["--validate"]).await.0);
}

#[tokio::test]
async fn the_log_file_rotates_and_holds_no_sql() {
    let server = Server::echoing();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    std::fs::write(&path, vec![b'\n'; (10 << 20) + 1]).unwrap();
    let settings = server
        .settings()
        .with("MSSQL_LOG_LEVEL", "trace")
        .with("MSSQL_LOG_FILE", path.display());
    assert_eq!(settings.run(&["query", "SELECT 987654321987"]).await.2, "");
    let log = std::fs::read_to_string(&path).unwrap();
    assert!(
        log.len() < 9_000
            && log.contains(r#""open":1"#)
            && !log.contains("987654321987")
            && folder.path().join("log.1").exists(),
        "{log}"
    );
    assert!(
        settings
            .with("MSSQL_LOG_FILE", path.join("x").display())
            .run(&[])
            .await
            .2
            .contains("MSSQL_LOG_FILE")
    );
}

/// Every string in a snippet, as its own format's parser reads it.
fn strings(extension: &str, text: &str) -> String {
    match extension {
        "json" => format!("{:?}", serde_json::from_str::<Value>(text).unwrap()),
        "toml" => format!("{:?}", text.parse::<toml::Table>().unwrap()),
        _ => format!("{:?}", yaml_rust2::YamlLoader::load_from_str(text).unwrap()),
    }
}

#[tokio::test]
async fn a_snippet_has_the_binarys_path_and_no_password() {
    let awkward = r#"C:\Program Files\"é": #\mssql-mcp.exe"#;
    for client in &CLIENTS {
        let (succeeded, snippet, places) = Settings::default()
            .with("MSSQL_PASSWORD", "hunter2")
            .run(&["client-config", client.name])
            .await;
        assert!(succeeded && places.contains(client.places[0]) && !snippet.contains("hunter2"));
        assert!(
            strings(client.extension(), &snippet).contains(&format!(
                "{:?}",
                std::path::absolute(env!("CARGO_BIN_EXE_mssql-mcp")).unwrap()
            )),
            "{snippet}"
        );
        assert!(
            strings(
                client.extension(),
                &client.snippet(&Launch::binary(awkward, None, None))
            )
            .contains(&format!("{awkward:?}"))
        );
    }
    let config = repository("ide-configs/connections.toml");
    assert!(
        Settings::default()
            .run(&[
                "client-config",
                "VS Code",
                "--config",
                config.to_str().unwrap()
            ])
            .await
            .1
            .contains(r#""servers""#)
    );
    assert!(
        Settings::default()
            .run(&["client-config", "claude"])
            .await
            .2
            .contains("claude-desktop")
    );
}

#[tokio::test]
async fn client_config_gives_the_trust_step_and_the_add_command() {
    let instructions = async |client| Settings::default().run(&["client-config", client]).await.2;
    for client in &CLIENTS {
        assert!(
            instructions(client.name)
                .await
                .to_lowercase()
                .contains("trust the folder"),
            "{}",
            client.name
        );
    }
    for (client, start) in [
        ("claude-code", "claude"),
        ("codex", "codex"),
        ("gemini", "gemini"),
        ("hermes", "hermes"),
    ] {
        assert!(
            instructions(client)
                .await
                .contains(&format!("\n  {start} mcp add ")),
            "{client}"
        );
    }
    assert!(!instructions("cursor").await.contains("Or run"));
}

#[test]
fn an_add_command_is_quoted_for_its_shell() {
    let binary = r"C:\Program Files\O'Neil’s $x\mssql-mcp.exe";
    let launch = Launch::binary(binary, None, Some("/a b/%c%.env".to_owned()));
    let words =
        |command: AddCommand| shlex::split(&command.line(&launch, Shell::Posix).unwrap()).unwrap();
    assert_eq!(
        words(AddCommand::Codex),
        [
            "codex",
            "mcp",
            "add",
            "mssql",
            "--",
            binary,
            "--env-file",
            "/a b/%c%.env"
        ]
    );
    assert_eq!(
        words(AddCommand::Hermes)[3..],
        [
            "mssql",
            "--command",
            binary,
            "--args",
            "--env-file",
            "/a b/%c%.env"
        ]
    );
    assert_eq!(
        serde_json::from_str::<Value>(&words(AddCommand::VsCode)[2]).unwrap(),
        json!({"name": "mssql", "command": binary, "args": ["--env-file", "/a b/%c%.env"], "env": {}})
    );

    assert_eq!(
        AddCommand::ClaudeCode
            .line(&launch, Shell::PowerShell)
            .unwrap(),
        r"claude mcp add --scope user mssql '--' 'C:\Program Files\O''Neil’’s $x\mssql-mcp.exe' --env-file '/a b/%c%.env'"
    );
    let with_variables = AddCommand::Gemini
        .line(&Launch::binary("m", None, None), Shell::PowerShell)
        .unwrap();
    assert!(
        with_variables.contains(" --env 'MSSQL_HOST=localhost,1433' "),
        "{with_variables}"
    );
    assert_eq!(AddCommand::VsCode.line(&launch, Shell::PowerShell), None);
}

/// `MSSQL_TEST_UPDATE=1 cargo test ide_configs` writes them anew.
#[test]
fn ide_configs_are_in_step_with_the_table() {
    let binary = |config: Option<&str>| {
        Launch::binary("/path/to/mssql-mcp", config.map(str::to_owned), None)
    };
    for (folder, launch) in [
        ("single", binary(None)),
        ("multi-database", binary(Some("/path/to/connections.toml"))),
        ("docker", Launch::docker(None, None)),
    ] {
        let folder = repository("ide-configs").join(folder);
        for client in &CLIENTS {
            let path = folder.join(format!("{}.{}", client.name, client.extension()));
            if std::env::var_os("MSSQL_TEST_UPDATE").is_some() {
                std::fs::create_dir_all(&folder)
                    .and_then(|()| std::fs::write(&path, client.snippet(&launch)))
                    .unwrap();
            }
            let saved = std::fs::read_to_string(&path).unwrap();
            assert_eq!(saved, client.snippet(&launch), "{path:?}");
            assert!(strings(client.extension(), &saved).contains("mssql-mcp"));
        }
        assert_eq!(std::fs::read_dir(folder).unwrap().count(), CLIENTS.len());
    }
}

#[tokio::test]
async fn query_reads_stdin_and_passes_values_as_parameters() {
    let server = Server::start(|request| {
        Some(table(
            &["got"],
            json!([[json!(request.params).to_string()]]),
        ))
    });
    let user = crate::support::keyring::User::without_store();
    for (flags, expected) in [
        (
            &["--param", "007", "--param", "-1'"][..],
            r#"{"@p1":"007","@p2":"-1'"}"#,
        ),
        (&["--params", r#"[7, "x"]"#], r#"{"@p1":7,"@p2":"x"}"#),
        (&["--param", "1"], "2 ? placeholders"),
        (&["--params", "[7,"], "is not JSON"),
    ] {
        let (_, printed) = user
            .types(
                "SELECT ?, ?",
                server.settings(),
                &[&["query"], flags].concat(),
            )
            .await;
        assert!(printed.contains(expected), "{printed}");
    }
}

#[tokio::test]
async fn each_shell_gets_completions_with_no_settings() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let (succeeded, script, _) = Settings::default().run(&["completions", shell]).await;
        assert!(
            succeeded && script.contains("client-config") && script.contains("password-stdin"),
            "{shell}"
        );
    }
}

#[cfg(unix)]
#[tokio::test]
async fn bash_completes_a_commands_flags() {
    let (_, script, _) = Settings::default().run(&["completions", "bash"]).await;
    let typing = "COMP_WORDS=(mssql-mcp client-config --d); COMP_CWORD=2
        _mssql__mcp mssql-mcp --d client-config; echo $COMPREPLY";
    let mut bash = std::process::Command::new("bash");
    let output = bash.args(["-c", &(script + typing)]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "--docker\n");
}
