//! SIGTERM, with the real binary.

use std::time::Duration;

use serde_json::json;
use tokio::net::TcpStream;
use tokio::process::Child;

use crate::http::{ACCEPT, open_session, open_sse, patiently, reply, send, start, tool_call};
use crate::logging::{fill_log, writing_at_once};
use crate::overload::Process;
use crate::support::client::content;
use crate::support::eventually;
use crate::support::server::Server;
use crate::support::tokens::{Step, step};
use crate::support::writes::{commits, holding_commits};
use crate::support::writes::{counted, serving};

fn terminate(child: &Child) {
    let mut kill = std::process::Command::new("kill");
    assert!(
        kill.arg(child.id().unwrap().to_string())
            .status()
            .unwrap()
            .success()
    );
}

async fn expect_clean_exit(child: &mut Child) {
    assert!(patiently(child.wait()).await.unwrap().success());
}

#[tokio::test]
async fn http_stops_accepting_and_answers_the_commits_in_flight() {
    let (server, release) = holding_commits();
    let (settings, write) = writing_at_once(&server);
    let write = tool_call("mssql_execute_write", write);
    let (mut child, process, port) = start(settings).await;
    let session = open_session(port).await;
    let _idle_connection = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let _idle_sse = open_sse(port).await;
    let idle_stream = send(port, "GET /mcp", &[ACCEPT, &session], "").await;
    assert_eq!(idle_stream.status, 200);

    let (mut events, post) = open_sse(port).await;
    send(port, &post, &[], &write).await;
    let mut in_session = send(port, "POST /mcp", &[ACCEPT, &session], &write).await;
    let alone =
        tokio::spawn(async move { send(port, "POST /mcp", &[], &write).await.text().await });
    eventually("three commits", || commits(&server) == 3).await;

    terminate(&child);
    patiently(idle_stream.text()).await;
    let is_refused = || std::net::TcpStream::connect(("127.0.0.1", port)).is_err();
    eventually("the port closes", is_refused).await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    drop(release);

    for text in [
        alone.await.unwrap(),
        in_session.event().await,
        events.event().await,
    ] {
        assert_eq!(reply(&text)["committed"], true, "{text}");
    }
    expect_clean_exit(&mut child).await;
    // This line is not logged if the wait for the idle clients runs out.
    let has_drained = || {
        process
            .heard()
            .log
            .concat()
            .contains("answered the requests")
    };
    eventually("the drain's last line", has_drained).await;
}

#[tokio::test]
async fn http_gives_up_on_a_commit_that_never_ends_and_audits_it_as_unknown() {
    let server = serving(|request| match request.wrapper.contains("COMMIT") {
        true => step(Step::Stall),
        false => counted(1),
    });
    let folder = tempfile::tempdir().unwrap();
    let audit = folder.path().join("audit");
    let (settings, write) = writing_at_once(&server);
    let (mut child, _process, port) =
        start(settings.with("MSSQL_AUDIT_LOG", audit.display())).await;
    let (_events, post) = open_sse(port).await;
    send(port, &post, &[], &tool_call("mssql_execute_write", write)).await;
    eventually("the commit", || commits(&server) == 1).await;

    terminate(&child);
    expect_clean_exit(&mut child).await;
    let lines = std::fs::read_to_string(audit).unwrap();
    let last: serde_json::Value = serde_json::from_str(lines.lines().last().unwrap()).unwrap();
    assert_eq!(last["event"], json!("unknown"), "{lines}");
}

#[tokio::test]
async fn stdio_answers_the_commit_in_flight() {
    let (server, release) = holding_commits();
    let (settings, write) = writing_at_once(&server);
    let mut process = Process::start(&settings);
    process.write(tool_call("mssql_execute_write", write)).await;
    eventually("the commit", || commits(&server) == 1).await;

    terminate(&process.child);
    tokio::time::sleep(Duration::from_secs(2)).await;
    drop(release);
    assert_eq!(content(&process.read().await)["committed"], true);
    expect_clean_exit(&mut process.child).await;
}

#[tokio::test]
async fn an_unread_stderr_does_not_hold_up_sigterm() {
    let server = Server::echoing();
    let mut process = Process::start(&server.settings());
    fill_log(&mut process).await;
    terminate(&process.child);
    expect_clean_exit(&mut process.child).await;
}
