//! The audit log has a line for every write, however it ends.

use serde_json::{Value, json};

use crate::live_writing::previewed;
use crate::support::server::{Server, echo};
use crate::support::tokens::{Step, scalar, step};
use crate::support::writes::{Audited, commits, counted, is_commit, serving, update};
use crate::support::{assert_has, assert_mentions, eventually};

#[tokio::test]
async fn a_cancelled_commit_is_audited_as_unknown() {
    let server = serving(|request| {
        if is_commit(request) {
            step(Step::Stall)
        } else {
            counted(1)
        }
    });
    let (mcp, audited) = Audited::of(&server).start().await;
    let (_, commit) = previewed(&mcp, "execute_write", update()).await;
    let (id, _) = mcp.send(
        "tools/call",
        json!({"name": "mssql_execute_write", "arguments": commit}),
    );
    eventually("the commit", || commits(&server) == 1).await;
    assert_eq!(audited.events(), "preview intent");
    mcp.cancel(id);
    eventually("the last line", || {
        audited.events() == "preview intent unknown"
    })
    .await;
}

#[tokio::test]
async fn nothing_runs_without_its_audit_line_and_no_log_level_silences_one() {
    let server = serving(|_| counted(1));
    let (mcp, audited) = Audited::of(&server).start().await;
    let (_, commit) = previewed(&mcp, "execute_write", update()).await;
    std::fs::remove_dir_all(audited.folder.path()).unwrap();
    server.seen().requests.clear();
    for arguments in [commit, update()] {
        assert_mentions(
            &mcp.call("execute_write", arguments).await,
            "audit log cannot be written",
        );
    }
    assert!(server.seen().requests.is_empty());

    let silent = audited
        .settings
        .clone()
        .without("MSSQL_AUDIT_LOG")
        .with("MSSQL_LOG_LEVEL", "off")
        .start()
        .await;
    silent
        .call(
            "execute_ddl",
            json!({"statement": "CREATE LOGIN x WITH PASSWORD = 'hunter2'"}),
        )
        .await;
    eventually("the refusal", || silent.heard().log.len() == 1).await;
    let line = silent.heard().log[0].clone();
    assert!(
        line.contains("refusal") && line.contains("CREATE LOGIN") && !line.contains("hunter2"),
        "{line}"
    );
}

#[tokio::test]
async fn a_write_that_never_starts_is_audited_too() {
    let server = serving(|_| counted(1));
    let (mcp, audited) = Audited::of(&server)
        .with("MSSQL_ACCESS_MODE", "dml")
        .start()
        .await;
    assert_mentions(
        &mcp.call("execute_ddl", json!({"statement": "DROP TABLE t"}))
            .await,
        "turned off",
    );
    mcp.call(
        "execute_write",
        json!({"statement": "DELETE t WHERE a = 'hunter2'", "force": true}),
    )
    .await;
    mcp.call(
        "modify_rows",
        json!({"action": "delete", "table_name": "t", "connection": "nowhere"}),
    )
    .await;
    mcp.call("query", json!({"force": true})).await;
    assert_eq!(audited.events(), "refusal refusal refusal");
    let lines = json!(audited.lines());
    assert_has(
        &lines,
        json!([
            {"tool": "mssql_execute_ddl", "statement": "DROP TABLE t", "result": "QUERY_REFUSED"},
            {"tool": "mssql_execute_write", "result": "INVALID_ARGUMENT"},
            {"connection": "nowhere", "statement": "delete t"},
        ]),
    );
    assert!(!lines.to_string().contains("hunter2") && server.seen().requests.is_empty());
}

#[tokio::test]
async fn reads_are_audited_on_request_and_return_nothing_without_their_line() {
    let server = Server::start(|request| match request.sql.as_str() {
        "SELECT 0" => Some(step(Step::Stall)),
        "SELECT @p1" => Some(scalar(7)),
        _ => echo(request),
    });
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("audit.jsonl");
    let lines = || -> Vec<Value> {
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        text.lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    };
    let settings = server.settings().with("MSSQL_AUDIT_LOG", path.display());
    settings.start().await.query("SELECT 2").await;
    assert_eq!(lines().len(), 0);

    let mcp = settings.with("MSSQL_AUDIT_READS", true).start().await;
    mcp.call("query", json!({"query": "SELECT @p1", "params": [7]}))
        .await;
    mcp.query("DROP TABLE t").await;
    mcp.call("describe_table", json!({"table": 1})).await;
    let stalled = json!({"name": "mssql_query", "arguments": {"query": "SELECT 0"}});
    let (id, _) = mcp.send("tools/call", stalled);
    eventually("the read", || {
        server.seen().requests.iter().any(|it| it.sql == "SELECT 0")
    })
    .await;
    mcp.cancel(id);
    eventually("its line", || lines().len() == 4).await;
    assert_has(
        &lines().into(),
        json!([
            {"v": 1, "event": "read", "tool": "mssql_query", "database": "TestDB", "statement": "SELECT @p1",
             "parameters": null, "rows": 1, "result": "ok"},
            {"event": "read", "statement": "DROP TABLE t", "result": "QUERY_REFUSED"},
            {"event": "refusal", "tool": "mssql_describe_table", "statement": r#"{"table":1}"#},
            {"event": "read", "result": "cancelled"},
        ]),
    );

    folder.close().unwrap();
    let reply = mcp.query("SELECT 2").await;
    assert_mentions(&reply["error"], "audit log cannot be written");
    assert_eq!(reply["rows"], Value::Null);
}
