//! A hint fits its cause, and names only what the caller can use.

use std::sync::LazyLock;

use mssql_mcp::call::Tool;
use serde_json::{Value, json};

use crate::support::client::{Mcp, Settings};
use crate::support::recording::replay;
use crate::support::server::Server;
use crate::support::tokens::{Reply, Step, error, step};
use crate::support::{assert_has, assert_mentions, eventually, skip_ahead};

const LOCK_MESSAGE: &str = "Lock request time out period exceeded.";

/// Arguments with which a tool gets as far as the database. `None` for one that sends no query.
fn arguments_for(tool: &Tool) -> Option<Value> {
    Some(match tool.name.as_str() {
        "mssql_next_page" | "mssql_connect" | "mssql_undo" | "mssql_read_file" | "mssql_job" => {
            return None;
        }
        "mssql_backup" => json!({"action": "verify"}),
        "mssql_list_databases" => json!({"database": "TestDB"}),
        "mssql_list_tables" | "mssql_search_schema" | "mssql_relationships" | "mssql_diagnose" => {
            json!({})
        }
        "mssql_describe_table" | "mssql_related_rows" => json!({"table_name": "t"}),
        "mssql_describe_object" => json!({"name": "t"}),
        "mssql_compare" => json!({"source_database": "TestDB"}),
        "mssql_export" => json!({"query": "SELECT a", "file": "never.csv"}),
        "mssql_query" | "mssql_show" => json!({"query": "SELECT a FROM t"}),
        "mssql_explain_query" => json!({"query": "SELECT a FROM t", "actual": true}),
        "mssql_search_data" => json!({"keyword": "a"}),
        "mssql_execute_write" => json!({"statement": "DELETE t WHERE a = 1"}),
        "mssql_modify_rows" => json!({"action": "insert", "table_name": "t", "rows": [{"a": 1}]}),
        "mssql_execute_ddl" => json!({"statement": "DROP TABLE t"}),
        "mssql_execute_procedure" => json!({"procedure_name": "p"}),
        other => panic!("add arguments for {other}"),
    })
}

static ALL: LazyLock<Vec<Tool>> = LazyLock::new(|| mssql_mcp::tools::all().built_in);

fn takes(tool: &Tool, argument: &str) -> bool {
    tool.input_schema(true)["properties"]
        .get(argument)
        .is_some()
}

fn with_every_tool(server: &Server) -> Settings {
    server
        .settings()
        .with("MSSQL_ACCESS_MODE", "full")
        .with("MSSQL_ALLOWED_PROCEDURES", "dbo.*")
        .with("MSSQL_ALLOW_BACKUP", true)
        .with("MSSQL_FILES_DIR", std::env::temp_dir().display())
}

fn tools_that_query() -> impl Iterator<Item = (&'static Tool, Value)> {
    ALL.iter()
        .filter_map(|tool| Some((tool, arguments_for(tool)?)))
}

fn short_name(tool: &Tool) -> &str {
    tool.name.trim_start_matches("mssql_")
}

/// What each tool replies when the server answers every query in the same way.
async fn replies_to(answer: Reply) -> Vec<(&'static Tool, Value)> {
    let server = Server::start(move |_| Some(answer.clone()));
    let mcp = with_every_tool(&server).start().await;
    let mut replies = Vec::new();
    for (tool, arguments) in tools_that_query() {
        replies.push((tool, mcp.call(short_name(tool), arguments).await));
    }
    replies
}

/// What a tool replies when its deadline passes while the server is at work.
async fn reply_after_deadline(tool: &Tool, arguments: Value) -> Value {
    let server = Server::start(|_| Some(step(Step::Stall)));
    let (mcp, _service) = with_every_tool(&server).in_process().await;
    let reply = mcp.call(short_name(tool), arguments);
    // A comparison reads both sides at once. A side that is still logging in would run out of time in the pool.
    let queries = if tool.name == "mssql_compare" { 2 } else { 1 };
    eventually("the queries have arrived", || {
        server.seen().requests.len() >= queries
    })
    .await;
    skip_ahead(301).await;
    reply.await
}

/// Every word in backticks is one of the tool's own arguments, and only a tool that takes SQL is told to change it.
#[track_caller]
fn assert_fits(tool: &Tool, reply: &Value) {
    let text = reply.to_string();
    for argument in text.split('`').skip(1).step_by(2) {
        assert!(
            takes(tool, argument),
            "{} has no {argument}: {reply}",
            tool.name
        );
    }
    if !takes(tool, "query") && !takes(tool, "statement") {
        for advice in [
            "Narrow the query",
            "Correct the T-SQL",
            "TRY_CONVERT",
            "NULLIF",
            "WITH (SNAPSHOT)",
        ] {
            assert!(!text.contains(advice), "{}: {reply}", tool.name);
        }
    }
    assert_ne!(reply["hint"], "", "{}", tool.name);
}

#[tokio::test]
async fn every_tool_that_runs_out_of_time_names_its_own_way_to_get_more() {
    for (tool, arguments) in tools_that_query() {
        let reply = reply_after_deadline(tool, arguments).await;
        assert_fits(tool, &reply);
        // This one reports a failure as an unavailable section.
        if tool.name == "mssql_list_databases" {
            assert_mentions(&reply["unavailable"], "did not finish");
            continue;
        }
        assert_eq!(reply["code"], "TIMEOUT", "{}: {reply}", tool.name);
        let remedy = if takes(tool, "timeout") {
            "raise `timeout`"
        } else {
            "MSSQL_REQUEST_TIMEOUT"
        };
        assert_mentions(&reply["hint"], remedy);
    }
}

#[tokio::test]
async fn a_timeouts_hint_follows_what_the_call_asked_for() {
    let tool = |name| ALL.iter().find(|tool| tool.name == name).unwrap();
    let listing =
        reply_after_deadline(tool("mssql_list_tables"), json!({"include_columns": true})).await;
    assert_mentions(&listing["hint"], "quicker without `include_columns`");
    let query = reply_after_deadline(
        tool("mssql_query"),
        json!({"query": "SELECT a FROM t", "timeout": 300}),
    )
    .await;
    assert_mentions(&query["hint"], "Narrow the query");
    assert_mentions(&query["hint"], "only the user can allow jobs");
}

#[tokio::test]
async fn every_tool_blames_a_lock_timeout_on_the_lock() {
    let on_babelfish = (33_557_097, "canceling statement due to lock timeout");
    for (number, message) in [(1222, LOCK_MESSAGE), on_babelfish] {
        for (tool, reply) in replies_to(error(number, message)).await {
            assert_mentions(&reply, message);
            assert!(
                !reply.to_string().contains("`timeout`"),
                "{}: {reply}",
                tool.name
            );
            if reply["hint"].is_string() {
                assert_mentions(&reply["hint"], "holds a lock");
            }
        }
    }
}

#[tokio::test]
async fn every_tool_gets_a_hint_that_it_can_follow_for_a_servers_error() {
    for number in [102, 137, 229, 245, 547, 8134, 41368] {
        for (tool, reply) in replies_to(error(number, "The server refuses.")).await {
            assert_mentions(&reply, "The server refuses.");
            assert_fits(tool, &reply);
        }
    }
}

#[tokio::test]
async fn a_locked_table_is_not_reported_as_one_that_the_search_had_no_time_for() {
    let server = Server::start(|request| {
        if request.params.contains_key("@pattern") {
            Some(error(1222, LOCK_MESSAGE))
        } else {
            replay(request)
        }
    });
    let reply = server
        .settings()
        .start()
        .await
        .call("search_data", json!({"keyword": "a"}))
        .await;
    assert_has(
        &reply,
        json!({"tables_searched": 0, "not_reached": null, "notice": null}),
    );
    assert_eq!(reply["unavailable"][0]["reason"], LOCK_MESSAGE);
}

#[tokio::test]
async fn a_refusal_offers_only_arguments_that_the_tool_takes() {
    let server = Server::echoing();
    let mcp = with_every_tool(&server).start().await;
    let statement = json!({"statement": "DROP TABLE t\0"});
    assert_eq!(
        mcp.call("execute_ddl", statement.clone()).await["hint"],
        "Remove it."
    );
    assert_mentions(
        &mcp.call("execute_write", statement).await["hint"],
        "`params`",
    );
}

#[tokio::test]
async fn a_refusal_names_the_setting_for_a_tool_that_is_not_listed() {
    async fn hints(mcp: Mcp) -> String {
        let procedure = mcp.query("EXEC p").await;
        let schema_change = mcp
            .call("execute_write", json!({"statement": "DROP TABLE t"}))
            .await;
        format!("{} {}", procedure["hint"], schema_change["hint"])
    }
    let server = Server::echoing();
    let listed = hints(with_every_tool(&server).start().await).await;
    assert!(
        listed.contains("mssql_execute_procedure") && listed.contains("mssql_execute_ddl"),
        "{listed}"
    );
    let unlisted = hints(
        server
            .settings()
            .with("MSSQL_ACCESS_MODE", "dml")
            .start()
            .await,
    )
    .await;
    assert!(!unlisted.contains("mssql_execute_"), "{unlisted}");
    assert!(
        unlisted.contains("MSSQL_ALLOWED_PROCEDURES")
            && unlisted.contains("MSSQL_ACCESS_MODE=full"),
        "{unlisted}"
    );
}

#[tokio::test]
async fn a_query_that_ran_gets_no_advice_on_its_dialect() {
    let server = Server::start(|_| Some(error(8134, "Divide by zero error encountered.")));
    let reply = server
        .settings()
        .start()
        .await
        .query("SELECT 1 / true FROM t")
        .await;
    assert_eq!(reply["hint"], "Guard the divisor: x / NULLIF(y, 0).");
}

#[tokio::test]
async fn a_misspelt_keyword_is_not_taken_for_a_procedure() {
    let server = Server::echoing();
    let mcp = with_every_tool(&server).start().await;
    assert_eq!(mcp.query("SELCT 1").await["hint"], "Did you mean SELECT?");
    for (tool, statement, keyword) in [
        ("execute_write", "UPDTE t SET a = 1 WHERE b = 2", "UPDATE"),
        ("execute_ddl", "CRAETE TABLE t (a int)", "CREATE"),
    ] {
        let reply = mcp.call(tool, json!({"statement": statement})).await;
        assert_eq!(reply["hint"], format!("Did you mean {keyword}?"), "{reply}");
    }
}

#[tokio::test]
async fn an_overflow_and_a_repeated_key_get_their_own_remedies() {
    for (number, remedy) in [(8115, "AS bigint"), (2627, "Update that row")] {
        let server = Server::start(move |_| Some(error(number, "The server refuses.")));
        let reply = server.settings().start().await.query("SELECT a").await;
        assert_mentions(&reply["hint"], remedy);
    }
}

#[tokio::test]
async fn a_hint_leaves_out_advice_that_needs_a_tool_which_is_not_on_offer() {
    let server = Server::start(|_| Some(error(547, "The server refuses.")));
    let settings = server.settings().with("MSSQL_TOOLS", "mssql_query");
    let reply = settings.start().await.query("SELECT a").await;
    assert_eq!(reply["hint"], "A constraint refuses this change.");
}
