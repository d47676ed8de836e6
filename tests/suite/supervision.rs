//! Bugs: an actor that dies, and a tool that panics.

use futures_util::future::join_all;
use mssql_mcp::call::Tool;
use mssql_mcp::tools;
use serde_json::json;

use crate::support::client::Mcp;
use crate::support::eventually;
use crate::support::server::{Server, echo};
use crate::support::tokens::{Step, step};

#[tokio::test]
async fn the_session_outlives_each_actor_and_every_request_gets_one_reply() {
    let server = Server::start(|request| echo(request).or(Some(step(Step::Stall))));
    let (mcp, service) = server.settings().in_process().await;
    let tree = &service.runtime.tree;
    mcp.query("SELECT 2").await;
    let names = tree.running();
    assert_eq!(names.len(), 6, "{names:?}");
    for name in names {
        server.seen().requests.clear();
        let slow = mcp.call("query", json!({"query": "SELECT slow", "timeout": 1}));
        eventually("the slow query", || !server.seen().requests.is_empty()).await;
        let quick: Vec<_> = (0..20)
            .map(|number| mcp.query(&format!("SELECT {number}")))
            .collect();
        tokio::task::yield_now().await;
        tree.kill(&name);

        let loses_calls = name == "transport" || name == "supervisor";
        for (reply, number) in join_all(quick).await.iter().zip(0..) {
            assert!(
                reply["rows"] == json!([[number]]) || (loses_calls && reply["code"] == "INTERNAL"),
                "{name}: {reply}"
            );
        }
        assert_eq!(
            slow.await["code"],
            if loses_calls { "INTERNAL" } else { "TIMEOUT" },
            "{name}"
        );
        assert_eq!(mcp.query("SELECT 3").await["rows"], json!([[3]]), "{name}");
        eventually("the restart", || tree.running().len() == 6).await;
    }
    eventually("every slow query is stopped", || {
        server.seen().attentions >= 6
    })
    .await;
    let metrics = mssql_mcp::telemetry::metrics::METRICS.render(&[]);
    assert!(
        metrics.lines().find_map(|line| line
            .strip_prefix("mssql_mcp_restarts_total ")?
            .parse::<u32>()
            .ok())
            >= Some(6)
    );
}

#[tokio::test]
async fn a_panic_in_a_tool_costs_one_reply() {
    let mut tools = tools::all();
    tools
        .built_in
        .push(Tool::new("mssql_panic", "", async |_, ()| {
            panic!("on purpose")
        }));
    let server = Server::echoing();
    let mcp = Mcp::of(&server.settings().service(tools));
    let (before, broken, after) = tokio::join!(
        mcp.query("SELECT 2"),
        mcp.call("panic", json!({})),
        mcp.query("SELECT 3")
    );
    assert_eq!(
        (&before["rows"], &broken["code"], &after["rows"]),
        (&json!([[2]]), &json!("INTERNAL"), &json!([[3]]))
    );
    assert_eq!(mcp.query("SELECT 4").await["rows"], json!([[4]]));
}
