//! How often each job waits on the network, counted as the requests that reach the server.

use std::sync::Arc;

use mssql_mcp::call::Service;
use serde_json::{Value, json};

use crate::live_writing::previewed;
use crate::support::client::{Mcp, Settings};
use crate::support::proxy::Proxy;
use crate::support::recording::replay;
use crate::support::server::{Server, echo, settings_for};
use crate::support::tokens::{Step, error, scalar, step, table};
use crate::support::writes::{Audited, counted, serving, update};
use crate::support::{Hold, assert_has, assert_mentions, eventually, skip_ahead};

/// On a second call, which finds its socket open.
async fn requests_for(server: &Server, mcp: &Mcp, tool: &str, arguments: Value) -> usize {
    mcp.call(tool, arguments.clone()).await;
    let before = server.seen().messages;
    let reply = mcp.call(tool, arguments).await;
    assert_eq!(reply["code"], Value::Null, "{reply}");
    server.seen().messages - before
}

/// Its one socket has been pinged once, and has idled since.
async fn after_a_first_ping(settings: &Settings) -> (Mcp, Arc<Service>) {
    let (mcp, service) = settings.in_process().await;
    for _ in 0..2 {
        mcp.query("SELECT 2").await;
        skip_ahead(2).await;
    }
    (mcp, service)
}

#[tokio::test]
async fn the_parts_of_a_reply_share_a_request() {
    let server = serving(|_| counted(1));
    let mcp = server.settings().with("MSSQL_POOL_MAX", 1).start().await;
    for (tool, arguments, most) in [
        ("list_tables", json!({}), 1),
        ("list_tables", json!({"include_columns": true}), 1),
        // The second counts the rows of a table that metadata shows as empty.
        ("describe_table", json!({"table_name": "test.Orders"}), 2),
        (
            "describe_table",
            json!({"table_name": "test.Orders", "profile": true}),
            3,
        ),
        ("describe_object", json!({"name": "test.Orders"}), 2),
        ("search_data", json!({"keyword": "a"}), 3),
    ] {
        let requests = requests_for(&server, &mcp, tool, arguments.clone()).await;
        assert!(requests <= most, "{tool} {arguments}: {requests}");
    }
}

#[tokio::test]
async fn a_part_that_fails_costs_only_itself_and_no_request() {
    let server = Server::start(|request| match () {
        () if request.sql.contains("sys.triggers") => Some(error(229, "Denied.")),
        () if request.sql.contains("sys.allocation_units") => Some(error(1_222, "Locked.")),
        () => replay(request),
    });
    server.with_version("12.0.2000.8", 3);
    let mcp = server.settings().start().await;
    let arguments = json!({"table_name": "test.Orders"});
    let requests = requests_for(&server, &mcp, "describe_table", arguments.clone()).await;
    assert!(requests <= 2, "{requests}");
    let table = mcp.call("describe_table", arguments).await;
    assert_has(
        &table["unavailable"],
        json!([{"section": "triggers", "reason": "Denied."}, {"section": "size", "reason": "Locked."}]),
    );
    assert_ne!(table["foreign_keys"], Value::Null, "{table}");
}

#[tokio::test]
async fn a_deadlocked_part_is_read_again() {
    let is_first = std::sync::atomic::AtomicBool::new(true);
    let server = Server::start(move |request| {
        let is_victim = request.sql.contains("sys.partitions")
            && is_first.swap(false, std::sync::atomic::Ordering::Relaxed);
        if is_victim {
            Some(error(1_205, "Deadlock victim."))
        } else {
            replay(request)
        }
    });
    let mcp = server.settings().start().await;
    let listing = mcp.call("list_tables", json!({})).await;
    assert_has(&listing, json!({"unavailable": null, "code": null}));
}

#[tokio::test]
async fn a_slow_search_of_modules_leaves_the_rest_of_a_description() {
    let server = Server::start(|request| match request.params.contains_key("@pattern") {
        true => Some(step(Step::Stall)),
        false => replay(request),
    });
    server.with_version("12.0.2000.8", 3);
    let (mcp, _service) = server.settings().in_process().await;
    let describing = mcp.call("describe_object", json!({"name": "test.Orders"}));
    let is_searching = || {
        server
            .seen()
            .requests
            .iter()
            .any(|it| it.params.contains_key("@pattern"))
    };
    eventually("the search", is_searching).await;
    skip_ahead(11).await;
    let reply = describing.await;
    assert_mentions(&reply["definition"], "CREATE TABLE");
    assert_mentions(&reply["unavailable"], "no time to search");
}

#[tokio::test]
async fn a_preview_its_commit_and_the_next_query_take_five_requests() {
    let server = serving(|_| counted(1));
    let audited = Audited::of(&server);
    let mcp = audited.settings.start().await;
    mcp.query("SELECT 2").await;
    let before = server.seen().messages;
    let without_triggers =
        json!({"statement": "UPDATE test.Products SET Stock = 1 WHERE ProductID = 1"});
    let (_, commit) = previewed(&mcp, "execute_write", without_triggers).await;
    assert_eq!(mcp.call("execute_write", commit).await["committed"], true);
    mcp.query("SELECT 2").await;
    let seen = server.seen();
    assert_eq!((seen.messages - before, seen.logins.len()), (5, 1));
}

#[tokio::test]
async fn a_slow_query_after_idling_runs_once_and_needs_a_ping_only_without_receipts() {
    for (sends_receipts, requests) in [(true, 1), (false, 2)] {
        let hold = Hold::default();
        let held = hold.clone();
        let server = Server::start(move |request| {
            if request.sql == "SELECT 3" {
                held.wait();
            }
            echo(request)
        });
        if !sends_receipts {
            server.without_receipts();
        }
        let (mcp, _service) = after_a_first_ping(&server.settings()).await;
        let before = server.seen().messages;
        let slow = mcp.query("SELECT 3");
        hold.for_seconds(3).await;
        assert_has(&slow.await, json!({"rows": [[3]], "messages": null}));
        let seen = server.seen();
        assert_eq!((seen.messages - before, seen.logins.len()), (requests, 1));
        // Compiling a plain batch would hold the receipt up.
        assert_eq!(seen.requests.last().unwrap().is_inline, !sends_receipts);
    }
}

#[tokio::test]
async fn a_missing_receipt_shows_a_silent_link() {
    let server = Server::echoing();
    let proxy = Proxy::to(server.port);
    let (mcp, _service) = after_a_first_ping(&settings_for(proxy.port)).await;
    proxy.silence_open_links();
    let reply = mcp
        .call("query", json!({"query": "SELECT 3", "timeout": 4}))
        .await;
    assert_eq!(reply["rows"], json!([[3]]), "{reply}");
}

#[tokio::test]
async fn checks_that_find_no_socket_at_first_still_run() {
    let hold = Hold::default();
    let held = hold.clone();
    let server = Server::start(move |request| {
        if request.sql.contains("dm_db_stats_properties") {
            held.wait();
        }
        Some(table(&["sysadmin"], json!([[1]])))
    });
    let (mcp, _service) = server
        .settings()
        .with("MSSQL_POOL_MAX", 1)
        .in_process()
        .await;
    let health = mcp.call("diagnose", json!({"timeout": 60}));
    hold.for_seconds(4).await;
    assert_has(&health.await, json!({"topic": "health", "code": null}));
}

#[tokio::test]
async fn a_write_after_idling_is_not_sent_down_a_silent_link() {
    let server = serving(|_| counted(1));
    let proxy = Proxy::to(server.port);
    let settings = settings_for(proxy.port)
        .with("MSSQL_ACCESS_MODE", "dml")
        .with("MSSQL_POOL_MAX", 1);
    let (mcp, _service) = settings.in_process().await;
    let (_, commit) = previewed(&mcp, "execute_write", update()).await;
    // The preview's socket is reset after its reply. A read waits for that to end, since a reset that
    // ended after the clock has jumped would make the link look fresh.
    mcp.query("SELECT 1").await;
    proxy.silence_open_links();
    skip_ahead(60).await;
    let reply = mcp.call("execute_write", commit).await;
    assert_has(&reply, json!({"committed": true}));
}

#[tokio::test]
async fn only_a_text_of_queries_alone_goes_inline() {
    let server = Server::start(|_| Some(table(&["n"], json!([])).and(scalar(1))));
    let mcp = server.settings().start().await;
    for (sql, is_inline) in [
        ("SELECT 1; WITH a AS (SELECT 2 AS n) SELECT n FROM a", true),
        ("SELECT CASE WHEN 1 = 1 THEN 'RETURN' END", true),
        ("SELECT 1 -- ROLLBACK;", true),
        ("SELECT 1 RETURN", false),
        ("SELECT 1 SET NOCOUNT ON", false),
        ("SELECT 1 AS n INTO #t", false),
        ("SELECT 1 IF 1 = 0", false),
        ("DECLARE @n int SELECT @n", false),
    ] {
        mcp.query(sql).await;
        let sent = server.seen().requests.pop().expect(sql);
        assert_eq!((sent.sql.trim_end(), sent.is_inline), (sql, is_inline));
        let last_line = sent.wrapper.lines().last().unwrap();
        assert!(
            last_line.ends_with("ROLLBACK;") && !last_line.contains("--"),
            "{sql}"
        );
    }
}

#[tokio::test]
async fn a_query_that_fails_is_rolled_back_before_its_socket_is_used_again() {
    let server = Server::start(|request| echo(request).or(Some(error(245, "Conversion failed."))));
    let mcp = server.settings().with("MSSQL_POOL_MAX", 1).start().await;
    assert_eq!(mcp.query("SELECT 1 + 'x'").await["number"], 245);
    mcp.query("SELECT 2").await;
    let seen = server.seen();
    assert_eq!((seen.rollbacks, seen.logins.len()), (1, 1));
}
