//! A silent link is noticed, and neither a slow query nor a slow network is taken for one.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::live_writing::previewed;
use crate::support::client::Mcp;
use crate::support::proxy::Proxy;
use crate::support::server::{Server, echo, settings_for};
use crate::support::tokens::{Step, scalar, step, table};
use crate::support::writes::{Audited, commits, counted, is_commit, serving, update};
use crate::support::{Hold, assert_has, assert_mentions, eventually, skip_ahead};

/// Its deadline is well short of what a link costs that nobody notices.
fn query(mcp: &Mcp, sql: &str) -> impl Future<Output = Value> + use<> {
    mcp.call("query", json!({"query": sql, "timeout": 8}))
}

/// Answers its first `count` requests only when they are cancelled.
fn stalling_first(count: usize) -> Server {
    let requests = AtomicUsize::new(0);
    Server::start(move |request| {
        if requests.fetch_add(1, Relaxed) < count {
            Some(step(Step::Stall))
        } else {
            echo(request)
        }
    })
}

#[tokio::test]
async fn a_link_that_goes_silent_just_after_a_call_is_replaced() {
    let server = Server::echoing();
    server.showing_sessions();
    let proxy = Proxy::to(server.port);
    let mcp = settings_for(proxy.port)
        .with("MSSQL_POOL_MAX", 1)
        .start()
        .await;
    mcp.query("SELECT 2").await;
    proxy.silence_open_links();
    assert_has(&query(&mcp, "SELECT 3").await, json!({"rows": [[3]]}));
}

#[tokio::test]
async fn a_link_that_goes_silent_while_every_socket_is_busy_fails_no_call() {
    let hold = Hold::default();
    let held = hold.clone();
    let server = Server::start(move |request| {
        held.wait();
        echo(request)
    });
    server.showing_sessions();
    let proxy = Proxy::to(server.port);
    let mcp = settings_for(proxy.port).start().await;
    let calls: Vec<_> = (0..30)
        .map(|_| mcp.call("query", json!({"query": "SELECT 3", "timeout": 60})))
        .collect();
    eventually("a full pool", || server.seen().requests.len() == 10).await;
    proxy.silence_open_links();
    hold.release();
    for reply in join_all(calls).await {
        assert_has(&reply, json!({"rows": [[3]]}));
    }
}

#[tokio::test]
async fn a_link_that_freezes_in_mid_reply_is_replaced() {
    let rows: Value = (0..900)
        .map(|number| json!([format!("{number:0200}")]))
        .collect();
    let reply = table(&["text"], rows).and(scalar(7));
    let server = Server::start(move |_| Some(reply.clone()));
    server.showing_sessions();
    let proxy = Proxy::to(server.port);
    let mcp = settings_for(proxy.port).start().await;
    proxy.freeze_reply_after(150_000);
    assert_has(&query(&mcp, "SELECT text").await, json!({"code": null}));
    assert_eq!(server.seen().requests.len(), 2);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_login_with_no_grant_notices_lost_packets_before_and_during_a_query() {
    let server = stalling_first(1);
    let proxy = Proxy::to(server.port);
    let mcp = settings_for(proxy.port).start().await;
    let running = query(&mcp, "SELECT 2");
    eventually("the query", || server.seen().requests.len() == 1).await;
    proxy.drop_packets_of_open_links();
    assert_has(&running.await, json!({"rows": [[2]]}));

    proxy.drop_packets_of_open_links();
    assert_has(&query(&mcp, "SELECT 3").await, json!({"rows": [[3]]}));
    assert_eq!(server.seen().witnesses, 0);
}

#[tokio::test]
async fn a_slow_query_runs_once_however_often_it_is_asked_about() {
    let server = stalling_first(1);
    server.showing_sessions();
    let (mcp, _service) = server
        .settings()
        .with("MSSQL_POOL_MAX", 1)
        .in_process()
        .await;
    let slow = mcp.query("SELECT 2");
    eventually("a second witness", || server.seen().witnesses > 1).await;
    skip_ahead(60).await;
    assert_eq!(slow.await["code"], "TIMEOUT");
    let seen = server.seen();
    assert_eq!(seen.requests.len(), 1);
}

#[tokio::test]
async fn a_slow_network_keeps_its_one_socket() {
    let server = Server::start(|_| Some(scalar(2)));
    let proxy = Proxy::to(server.port);
    proxy.take_for_each_reply(4);
    let (mcp, _service) = settings_for(proxy.port).in_process().await;
    // A login; a ping; a receipt; a reset; and the call after that.
    for sql in [
        "SELECT 2",
        "SELECT 2",
        "SELECT 2",
        "SELECT RAND(1)",
        "SELECT 2",
    ] {
        let resets = server.seen().resets;
        assert_has(&mcp.query(sql).await, json!({"rows": [[2]]}));
        if resets == 0 && !sql.contains("RAND") {
            skip_ahead(5).await;
        }
    }
    let seen = server.seen();
    assert_eq!(
        (seen.logins.len(), seen.requests.len(), seen.resets),
        (1, 5, 1)
    );
}

#[tokio::test]
async fn a_commit_whose_counts_have_arrived_is_committed_though_the_link_then_freezes() {
    let server = serving(|request| {
        if is_commit(request) {
            counted(1).then(Step::Stall)
        } else {
            counted(1)
        }
    });
    let audited = Audited::of(&server);
    let mcp = audited
        .settings
        .clone()
        .with("MSSQL_REQUEST_TIMEOUT", 3)
        .start()
        .await;
    let (_, commit) = previewed(&mcp, "execute_write", update()).await;
    let reply = mcp.call("execute_write", commit).await;
    assert_has(&reply, json!({"committed": true, "rows_affected": 1}));
    assert_eq!(
        (commits(&server), audited.events()),
        (1, "preview intent commit".to_owned())
    );
}

#[tokio::test]
async fn a_commit_whose_reply_is_lost_ends_before_its_deadline_and_is_not_sent_again() {
    let proxy = Arc::new(OnceLock::<Proxy>::new());
    let own_proxy = proxy.clone();
    let server = serving(move |request| {
        if is_commit(request) {
            own_proxy.get().unwrap().silence_open_links();
        }
        counted(1)
    });
    server.showing_sessions();
    let port = proxy.get_or_init(|| Proxy::to(server.port)).port;
    let mcp = settings_for(port)
        .with("MSSQL_ACCESS_MODE", "dml")
        .start()
        .await;
    let (_, commit) = previewed(&mcp, "execute_write", update()).await;
    let reply = mcp.call("execute_write", commit).await;
    assert_eq!(
        (&reply["code"], commits(&server)),
        (&json!("OUTCOME_UNKNOWN"), 1)
    );
    assert_mentions(&reply["error"], "link to the server was lost");
}
