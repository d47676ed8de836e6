//! What only Windows has: named pipes, LocalDB, and programs that are .cmd files.

use std::path::Path;

use serde_json::json;
use tokio::net::TcpStream;
use tokio::net::windows::named_pipe::ServerOptions;

use crate::entra::{closed_port, entra};
use crate::network::{assert_works, attempt};
use crate::support::client::Settings;
use crate::support::server::{Server, Tls};
use crate::support::{assert_has, assert_mentions};

/// Serves `\\.\pipe\NAME` by passing its bytes on to the scripted server.
fn serve_pipe(name: &str, server: &Server) {
    let path = format!(r"\\.\pipe\{name}");
    let port = server.port;
    let mut waiting = ServerOptions::new().create(&path).unwrap();
    tokio::spawn(async move {
        while waiting.connect().await.is_ok() {
            let mut pipe =
                std::mem::replace(&mut waiting, ServerOptions::new().create(&path).unwrap());
            let mut tcp = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut pipe, &mut tcp).await });
        }
    });
}

/// With `folder` first on PATH, and Windows's own programs after it.
fn with_programs_in(settings: Settings, folder: &Path) -> Settings {
    let system = std::env::var("SYSTEMROOT").unwrap();
    settings.with("PATH", format!(r"{};{system}\system32", folder.display()))
}

#[tokio::test]
async fn pipes_and_shared_memory_connect_with_tls() {
    let server = Server::echoing();
    let instance = format!("T{}", std::process::id());
    serve_pipe(&format!(r"MSSQL${instance}\sql\query"), &server);
    serve_pipe(&format!(r"SQLLocal\{instance}"), &server);
    for host in [
        format!(r"np:\\.\pipe\MSSQL${instance}\sql\query"),
        format!(r"\\.\pipe\MSSQL${instance}\sql\query"),
        format!(r"np:.\{instance}"),
        format!(r"lpc:(local)\{instance}"),
        // As for SQL Server Express, whose TCP is turned off.
        format!(r".\{instance}"),
    ] {
        assert_works(server.settings().with("MSSQL_HOST", host)).await;
        assert!(server.seen().logins.pop().unwrap().is_encrypted);
    }
    let missing = server
        .settings()
        .with("MSSQL_HOST", r"np:\\.\pipe\none")
        .with("MSSQL_CONNECTION_TIMEOUT", 1);
    assert_mentions(&attempt(missing).await["hint"], "Named Pipes is enabled");
}

#[tokio::test]
async fn localdb_is_started_and_found_by_its_own_tool() {
    let server = Server::echoing();
    server.with_tls(Tls::Absent);
    let pipe = format!(r"LOCALDB#{:08X}\tsql\query", std::process::id());
    serve_pipe(&pipe, &server);
    let folder = tempfile::tempdir().unwrap();
    let script = [
        "@echo off",
        r#"if not "%~2"=="MSSQLLocalDB" goto unknown"#,
        r#"if "%~1"=="start" echo yes> "%~dp0started""#,
        "echo Name:                 MSSQLLocalDB",
        &format!(r#"if exist "%~dp0started" echo Instanz-Pipename: np:\\.\pipe\{pipe}"#),
        "exit /b 0",
        ":unknown",
        "echo The specified LocalDB instance does not exist.",
    ];
    std::fs::write(
        folder.path().join("sqllocaldb.cmd"),
        script.join("\r\n") + "\r\n",
    )
    .unwrap();
    let settings = with_programs_in(server.settings().without("MSSQL_HOST"), folder.path());

    assert_works(
        settings
            .clone()
            .with("MSSQL_CONNECTION_STRING", r"Server=(localdb)\MSSQLLocalDB"),
    )
    .await;
    assert_works(
        settings
            .clone()
            .with("MSSQL_HOST", format!(r"np:\\.\pipe\{pipe}")),
    )
    .await;
    assert_mentions(
        &attempt(settings.with("MSSQL_HOST", r"(LocalDb)\Other")).await["error"],
        "does not exist",
    );

    let unnamed = Settings::default()
        .with("MSSQL_HOST", r"(localdb)\MSSQLLocalDB")
        .load()
        .unwrap();
    assert_eq!(unnamed.connections[0].login.method(), "NTLM");
}

#[tokio::test]
async fn the_assistant_cannot_point_a_connection_at_a_pipe() {
    let mcp = Settings::default()
        .with("MSSQL_LOCK_CONNECTION", false)
        .start()
        .await;
    let arguments =
        json!({"name": "new", "host": r"np:\\.\pipe\none", "user": "u", "password": "p"});
    assert_has(
        &mcp.call("connect", arguments).await,
        json!({"code": "INVALID_ARGUMENT"}),
    );
}

#[tokio::test]
async fn cmd_programs_and_paths_with_backslashes_supply_tokens() {
    let server = Server::echoing();
    let closed = closed_port();
    let folder = tempfile::Builder::new()
        .prefix("Program Files ")
        .tempdir()
        .unwrap();
    let token = r#"{"accessToken": "from-az", "expires_on": 9999999999, "tokenType": "Bearer"}"#;
    std::fs::write(
        folder.path().join("az.cmd"),
        format!("@echo off\r\nset /p swallowed=\r\necho {token}\r\nexit /b 0\r\n"),
    )
    .unwrap();
    let settings = |method| with_programs_in(entra(server.port, method, &closed), folder.path());

    // Had it our stdin, it would wait there for a line.
    let mcp = settings("azure-cli").start().await;
    assert_has(&mcp.query("SELECT 2").await, json!({"rows": [[2]]}));
    for command in [
        "az account get-access-token".to_owned(),
        format!(r#""{}\az.cmd" x"#, folder.path().display()),
    ] {
        assert_works(settings("token-command").with("MSSQL_TOKEN_COMMAND", command)).await;
    }
    let tokens: Vec<_> = server
        .seen()
        .logins
        .iter()
        .map(|login| login.token.clone().unwrap())
        .collect();
    assert_eq!(tokens, ["from-az"; 3]);
}
