//! A busy server is not an outage, and a socket is kept wherever it can be made clean.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::live_writing::previewed;
use crate::support::server::{Server, echo};
use crate::support::tokens::{Step, error, scalar, step, table};
use crate::support::writes::{Audited, commits, counted, serving, update};
use crate::support::{Hold, assert_has, assert_mentions, eventually, skip_ahead};

fn with_slow_logins(server: &Server, milliseconds: u64) {
    server.on_login(move |_| {
        std::thread::sleep(Duration::from_millis(milliseconds));
        None
    });
}

fn assert_all_answered(replies: &[Value]) {
    for reply in replies {
        assert!(reply["rows"].is_array(), "{reply}");
    }
}

#[tokio::test]
async fn ninety_calls_that_set_an_option_share_a_few_logins() {
    let server = Server::start(|_| Some(scalar(1)));
    with_slow_logins(&server, 200);
    let mcp = server.settings().start().await;
    let call = json!({"query": "SET NOCOUNT ON; SELECT 1", "timeout": 4});
    assert_all_answered(&join_all((0..90).map(|_| mcp.call("query", call.clone()))).await);
    assert!(server.seen().logins.len() <= 10);
}

#[tokio::test]
async fn healthy_sockets_go_on_serving_after_the_password_changes() {
    let server = Server::start(|request| {
        std::thread::sleep(Duration::from_millis(10));
        echo(request)
    });
    let mcp = server.settings().start().await;
    while server.seen().open < 3 {
        join_all((0..3).map(|_| mcp.query("SELECT 2"))).await;
    }
    // A login that is still on its way would meet the new password, beside those that the calls start.
    tokio::time::sleep(Duration::from_millis(300)).await;
    let has_settled = || {
        let seen = server.seen();
        seen.setups.len() == seen.open
    };
    eventually("every login", has_settled).await;
    let refusals = Arc::new(AtomicUsize::new(0));
    let counted = refusals.clone();
    server.on_login(move |_| {
        counted.fetch_add(1, Relaxed);
        Some(error(18_456, "Login failed."))
    });
    assert_all_answered(&join_all((0..40).map(|_| mcp.query("SELECT 2"))).await);
    eventually("a refusal", || refusals.load(Relaxed) > 0).await;
    assert!(refusals.load(Relaxed) <= 4, "{refusals:?}");
}

#[tokio::test]
async fn a_login_slower_than_a_listing_goes_on_and_serves_the_next() {
    let server = Server::start(|_| Some(table(&["name"], json!([["TestDB"]]))));
    with_slow_logins(&server, 5_000);
    let mcp = server.settings().start().await;
    let first = mcp.call("list_databases", json!({})).await;
    assert_mentions(&first["unavailable"], "does not answer");
    eventually("the login", || !server.seen().setups.is_empty()).await;
    let second = mcp.call("list_databases", json!({})).await;
    assert_has(&second, json!({"databases": [{"name": "TestDB"}]}));
    assert_eq!(second["connections"][0]["state"], "ready");
}

#[tokio::test]
async fn a_call_whose_time_ends_during_its_login_is_told_so() {
    let server = Server::start(|_| Some(step(Step::Stall)));
    let (mcp, _service) = server.settings().in_process().await;
    let _running = mcp.call("query", json!({"query": "SELECT slow", "timeout": 60}));
    eventually("the first query", || server.seen().requests.len() == 1).await;
    server.on_login(|_| Some(step(Step::Stall)));
    let second = mcp.call("query", json!({"query": "SELECT 2", "timeout": 10}));
    eventually("the second login", || server.seen().logins.len() == 2).await;
    skip_ahead(11).await;
    let reply = second.await;
    assert_eq!(reply["code"], "BUSY");
    assert_mentions(&reply["error"], "to log in");
}

#[tokio::test]
async fn two_databases_share_a_pool_of_two_while_logins_are_slow() {
    let server = Server::echoing();
    with_slow_logins(&server, 300);
    let mcp = server.settings().with("MSSQL_POOL_MAX", 2).start().await;
    let call = |database: &str| {
        mcp.call(
            "query",
            json!({"query": "SELECT 2", "database": database, "timeout": 5}),
        )
    };
    assert_all_answered(&join_all(["a"; 8].map(call)).await);
    assert_all_answered(&join_all(["b", "a", "b", "a", "b", "a"].map(call)).await);
    assert!(server.seen().logins.len() <= 5);
}

#[tokio::test]
async fn an_old_socket_that_fails_after_an_outage_does_not_close_the_new_ones() {
    let hold = Hold::default();
    let held = hold.clone();
    let is_first = [AtomicBool::new(true), AtomicBool::new(true)];
    let server = Server::start(move |request| {
        if request.sql == "SELECT 10" && is_first[0].swap(false, Relaxed) {
            held.wait();
            return Some(step(Step::Close));
        }
        if request.sql == "SELECT 20" && is_first[1].swap(false, Relaxed) {
            return Some(step(Step::Close));
        }
        echo(request)
    });
    let mcp = server.settings().start().await;
    let old = mcp.query("SELECT 10");
    eventually("the old query", || server.seen().requests.len() == 1).await;
    assert_eq!(mcp.query("SELECT 20").await["rows"], json!([[20]]));
    let logins = server.seen().logins.len();
    hold.release();
    assert_eq!(old.await["rows"], json!([[10]]));
    assert_eq!(server.seen().logins.len(), logins);
}

#[tokio::test]
async fn calls_to_unknown_databases_share_one_backoff() {
    let server = Server::echoing();
    server.on_login(|_| Some(step(Step::Close)));
    let mcp = server
        .settings()
        .with("MSSQL_MAX_QUEUE", 1_000)
        .start()
        .await;
    let call = |number| {
        mcp.call(
            "query",
            json!({"query": "SELECT 2", "database": format!("db{number}"), "timeout": 2}),
        )
    };
    for reply in join_all((0..900).map(call)).await {
        assert_eq!(reply["code"], "UNAVAILABLE", "{reply}");
    }
    let attempts = server.seen().logins.len();
    assert!(attempts <= 12, "{attempts}");
}

#[tokio::test]
async fn a_preview_and_a_commit_cost_a_reset_and_no_login() {
    let server = serving(|_| counted(1));
    let audited = Audited::of(&server);
    let mcp = audited
        .settings
        .clone()
        .with("MSSQL_POOL_MAX", 1)
        .start()
        .await;
    let (_, commit) = previewed(&mcp, "execute_write", update()).await;
    assert_eq!(mcp.call("execute_write", commit).await["committed"], true);
    mcp.query("SELECT 2").await;
    let seen = server.seen();
    // Each reset takes our options off the session too, so they are set again.
    assert_eq!(
        (seen.logins.len(), seen.resets, seen.setups.len()),
        (1, 2, 3)
    );
}

#[tokio::test]
async fn a_socket_that_cannot_be_reset_is_replaced_before_the_next_call() {
    let server = serving(|_| counted(1));
    server.without_reset();
    let audited = Audited::of(&server);
    let mcp = audited
        .settings
        .clone()
        .with("MSSQL_REQUIRE_WRITE_PREVIEW", false)
        .start()
        .await;
    let ddl = json!({"statement": "CREATE TABLE t (a int)", "confirmed": true});
    assert_eq!(mcp.call("execute_ddl", ddl).await["committed"], true);
    assert_eq!(commits(&server), 1);
    eventually("the replacement", || server.seen().setups.len() == 2).await;
    eventually("the old socket closes", || server.seen().open == 1).await;
    mcp.query("SELECT 2").await;
    assert_eq!(server.seen().logins.len(), 2);
}

#[tokio::test]
async fn a_seed_for_rand_does_not_reach_the_next_call() {
    let server = Server::start(|_| Some(scalar(1)));
    let mcp = server.settings().with("MSSQL_POOL_MAX", 1).start().await;
    for sql in ["SELECT RAND()", "SELECT RAND(42)", "SELECT RAND()"] {
        mcp.query(sql).await;
    }
    assert_eq!(server.seen().resets, 1);
}
