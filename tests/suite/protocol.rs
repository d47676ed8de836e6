//! MCP over stdio, with the real binary.

use rmcp::ServiceExt;
use rmcp::model::CallToolRequestParams;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::support::client::{Settings, content};
use crate::support::server::Server;
use crate::support::tokens::{Step, step};
use crate::support::{assert_has, assert_mentions, eventually};

pub fn stateless_meta(capabilities: Value) -> Value {
    json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": capabilities,
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
    })
}

#[tokio::test]
async fn the_sdks_own_client_lists_and_calls() {
    let server = Server::echoing();
    let mut child = server.settings().command().spawn().unwrap();
    let client =
        ().serve((child.stdout.take().unwrap(), child.stdin.take().unwrap()))
            .await
            .unwrap();
    assert_eq!(client.list_all_tools().await.unwrap().len(), 14);
    assert_eq!(client.list_all_prompts().await.unwrap().len(), 4);
    assert!(server.seen().logins.is_empty());
    let arguments = json!({"query": "SELECT 7"}).as_object().cloned().unwrap();
    let result = client
        .call_tool(CallToolRequestParams::new("mssql_query").with_arguments(arguments))
        .await
        .unwrap();
    assert_has(
        &content(&json!({"result": result})),
        json!({"connection": "default", "database": "TestDB", "rows": [[7]], "row_count": 1, "truncated": false}),
    );
    client.cancel().await.unwrap();
    assert!(child.wait().await.unwrap().success());
}

#[tokio::test]
async fn a_client_may_discover_and_then_stay_stateless_or_initialize() {
    let server = Server::echoing();
    let mcp = server.settings().spawn();
    let meta = stateless_meta(json!({}));
    assert_mentions(
        &mcp.request("server/discover", json!({"_meta": meta})).await["result"]["supportedVersions"],
        "2026-07-28",
    );
    let call = mcp
        .request(
            "tools/call",
            json!({"_meta": meta, "name": "mssql_query", "arguments": {"query": "SELECT 7"}}),
        )
        .await;
    assert_eq!(
        (&call["result"]["resultType"], &content(&call)["rows"]),
        (&json!("complete"), &json!([[7]]))
    );
    assert_eq!(
        mcp.initialized(json!({})).await.query("SELECT 8").await["rows"],
        json!([[8]])
    );
}

#[tokio::test]
async fn a_piped_call_needs_no_handshake_and_no_last_newline() {
    let server = Server::echoing();
    let mut child = server.settings().command().spawn().unwrap();
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "mssql_query", "arguments": {"query": "SELECT 7"}}});
    child
        .stdin
        .take()
        .unwrap()
        .write_all(format!("not json\r\n\r\n{call}").as_bytes())
        .await
        .unwrap();
    let output = child.wait_with_output().await.unwrap();
    assert!(output.status.success());
    assert_eq!(
        content(&serde_json::from_slice(&output.stdout).unwrap())["rows"],
        json!([[7]])
    );
    let log: Vec<Value> = String::from_utf8(output.stderr)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(
        log.iter()
            .any(|line| line["message"] == "query" && line["duration_ms"].is_number()),
        "{log:?}"
    );
}

#[tokio::test]
async fn a_request_that_cannot_be_parsed_is_still_answered() {
    let huge = format!("\"{}\"", "x".repeat(16 << 20));
    for value in [
        r#""half \ud83d""#,
        &("[".repeat(200) + &"]".repeat(200)),
        &huge,
    ] {
        let mut child = Settings::default().command().spawn().unwrap();
        let call = format!(
            r#"{{"method":"tools/call","params":{{"name":"x","arguments":{{"a":{value}}}}},"jsonrpc":"2.0","id":7}}"#
        );
        child
            .stdin
            .take()
            .unwrap()
            .write_all(format!("\u{feff}{call}\n").as_bytes())
            .await
            .unwrap();
        let reply =
            serde_json::from_slice(&child.wait_with_output().await.unwrap().stdout).unwrap();
        assert_has(&reply, json!({"id": 7, "error": {"code": -32_600}}));
    }
}

#[tokio::test]
async fn leaving_stops_the_queries_that_still_run() {
    for by_signal in [false, cfg!(unix)] {
        let server = Server::start(|_| Some(step(Step::Stall)));
        let mut mcp = server.settings().start().await;
        let _unanswered = mcp.query("SELECT 7");
        eventually("the query", || server.seen().requests.len() == 1).await;
        let mut child = mcp.child.take().unwrap();
        match by_signal {
            true => assert!(
                std::process::Command::new("kill")
                    .arg(child.id().unwrap().to_string())
                    .status()
                    .unwrap()
                    .success()
            ),
            false => mcp.close_input(),
        }
        assert!(child.wait().await.unwrap().success());
        assert_eq!(server.seen().attentions, 1);
    }
}

#[tokio::test]
async fn arguments_are_taken_as_models_send_them_and_mistakes_are_named() {
    let server = Server::echoing();
    let mcp = server.settings().start().await;
    let lenient = json!({"query": "SELECT 7", "max_rows": "5", "timeout": 10.0, "params": null, "database": ""});
    assert_eq!(mcp.call("query", lenient).await["rows"], json!([[7]]));
    assert_eq!(
        mcp.call("query", json!(r#"{"query": "SELECT 7"}"#)).await["rows"],
        json!([[7]])
    );
    assert_mentions(
        &content(
            &mcp.request("tools/call", json!({"name": "mssql_query"}))
                .await,
        ),
        "`query` is required",
    );
    for (tool, arguments, code, expected) in [
        (
            "query",
            json!(null),
            "INVALID_ARGUMENT",
            "`query` is required",
        ),
        (
            "query",
            json!({"query": "SELECT 7", "maxRows": 1}),
            "INVALID_ARGUMENT",
            "Did you mean max_rows",
        ),
        (
            "query",
            json!({"query": "SELECT 7", "max_rows": 10_001}),
            "INVALID_ARGUMENT",
            "1 to 10000",
        ),
        (
            "query",
            json!({"query": 7}),
            "INVALID_ARGUMENT",
            "takes text",
        ),
        (
            "query",
            json!({"query": "SELECT ?, ?", "params": [1]}),
            "INVALID_ARGUMENT",
            "2 ? placeholders",
        ),
        (
            "query",
            json!({"query": "SELECT @p1", "params": [[1]]}),
            "INVALID_ARGUMENT",
            "list or an object",
        ),
        (
            "query",
            json!({"query": "SELECT 1 DELETE FROM t"}),
            "QUERY_REFUSED",
            "DELETE",
        ),
        (
            "query",
            json!({"query": "SELECT `a` FROM t"}),
            "QUERY_REFUSED",
            "[",
        ),
        (
            "query",
            json!({"query": "SELECT 7", "connection": "defualt"}),
            "NOT_FOUND",
            "Did you mean default",
        ),
        (
            "diagnose",
            json!({"topic": "all"}),
            "INVALID_ARGUMENT",
            "top_queries",
        ),
        (
            "next_page",
            json!({"cursor": "abc.2"}),
            "NOT_FOUND",
            "expired",
        ),
        ("querry", json!({}), "NOT_FOUND", "Did you mean mssql_query"),
        (
            "execute_write",
            json!({"statement": "DELETE t WHERE a = 1"}),
            "QUERY_REFUSED",
            "MSSQL_ACCESS_MODE",
        ),
    ] {
        let error = mcp.call(tool, arguments).await;
        assert_eq!(error["code"], code, "{error}");
        assert_mentions(&error, expected);
    }
    assert_eq!(
        mcp.request(
            "tools/call",
            json!({"name": "mssql_query", "arguments": [1]})
        )
        .await["error"]["code"],
        -32_602
    );
    assert_eq!(
        mcp.request("no/such", json!({})).await["error"]["code"],
        -32_601
    );
    assert_eq!(mcp.query("SELECT 8").await["rows"], json!([[8]]));
    assert_eq!(server.seen().requests.len(), 3);
}

#[tokio::test]
async fn the_tool_list_is_small_flat_and_follows_the_access_mode() {
    fn lint(schema: &Value) {
        assert!(
            schema["type"].is_string() || schema["anyOf"].is_array(),
            "{schema}"
        );
        assert!(
            ["$ref", "$defs", "$schema", "format", "oneOf"]
                .iter()
                .all(|key| schema.get(key).is_none()),
            "{schema}"
        );
        assert_eq!(
            schema["type"] == "array",
            schema["items"].is_object(),
            "{schema}"
        );
        let properties = schema["properties"]
            .as_object()
            .into_iter()
            .flat_map(|properties| properties.values());
        properties
            .chain(schema["anyOf"].as_array().into_iter().flatten())
            .chain(schema.get("items"))
            .for_each(lint);
    }
    let listed = async |settings: Settings| {
        settings
            .start()
            .await
            .request("tools/list", json!({}))
            .await["result"]["tools"]
            .clone()
    };
    let not_read_only = |tools: &Value| {
        let tools = tools.as_array().unwrap();
        tools.iter().for_each(|tool| lint(&tool["inputSchema"]));
        let others = tools.iter().filter(|tool| {
            tool["annotations"]["readOnlyHint"] != true && tool["name"] != "mssql_show"
        });
        others
            .map(|tool| {
                format!(
                    "{} {}",
                    &tool["name"].as_str().unwrap()[6..],
                    tool["annotations"]["destructiveHint"]
                )
            })
            .collect::<Vec<_>>()
            .join(", ")
    };
    let base = Server::echoing().settings();
    let read_only = listed(base.clone()).await;
    assert!(read_only.to_string().len() < 11_000);
    assert_eq!(not_read_only(&read_only), "");
    assert_eq!(
        not_read_only(&listed(base.clone().with("MSSQL_ALLOWED_PROCEDURES", "a.*")).await),
        "execute_procedure false"
    );
    assert_eq!(
        not_read_only(&listed(base.clone().with("MSSQL_ACCESS_MODE", "dml")).await),
        "execute_write true, modify_rows true, undo true"
    );
    let all = base
        .with("MSSQL_ACCESS_MODE", "full")
        .with("MSSQL_ALLOWED_PROCEDURES", "a.*")
        .with("MSSQL_LOCK_CONNECTION", false);
    assert_eq!(
        not_read_only(&listed(all).await),
        "execute_write true, modify_rows true, undo true, execute_ddl true, execute_procedure true, connect false"
    );
}

#[tokio::test]
async fn prompts_and_the_servers_own_resources_need_no_database() {
    let server = Server::echoing();
    let mcp = server
        .settings()
        .with("MSSQL_DESCRIPTION", "The web shop")
        .spawn();
    let params = json!({"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": {"name": "old", "version": "1"}});
    let opening = mcp.request("initialize", params).await;
    assert_eq!(opening["result"]["protocolVersion"], "2024-11-05");
    assert_mentions(
        &opening["result"]["instructions"],
        "Connection default (readonly, database TestDB): The web shop",
    );

    let prompt = mcp
        .request(
            "prompts/get",
            json!({"name": "tune_query", "arguments": {"query": "SELECT slow"}}),
        )
        .await;
    assert_mentions(
        &prompt["result"]["messages"][0]["content"]["text"],
        "query: SELECT slow",
    );
    for wrong in [
        json!({"name": "tune_query"}),
        json!({"name": "other"}),
        json!({"name": "explore_schema", "arguments": {"x": "y"}}),
    ] {
        assert_eq!(
            mcp.request("prompts/get", wrong).await["error"]["code"],
            -32_602
        );
    }
    assert_mentions(
        &mcp.request("resources/list", json!({})).await,
        "mssql://database/TestDB/schema-summary",
    );
    assert_eq!(
        mcp.request("resources/templates/list", json!({})).await["result"]["resourceTemplates"]
            .as_array()
            .unwrap()
            .len(),
        11
    );
    let read = async |uri: &str| mcp.request("resources/read", json!({"uri": uri})).await;
    let settings = read("mssql://config/server").await.to_string();
    assert!(
        settings.contains("max_write_rows")
            && !settings.contains("secret")
            && !settings.contains("127.0.0.1")
    );
    assert_mentions(&read("mssql://config/prompts").await, "draft_safe_select");
    for unknown in [
        "mssql://nothing",
        "mssql://query-plan/0",
        "file:///etc/hosts",
    ] {
        assert_eq!(read(unknown).await["error"]["code"], -32_002);
    }
    assert!(server.seen().logins.is_empty());
}
