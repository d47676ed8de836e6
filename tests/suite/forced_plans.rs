//! Forcing a plan, against the scripted server. No engine that the tests can reach has a Query Store.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::client::Mcp;
use crate::support::server::Server;
use crate::support::tokens::table;
use crate::support::writes::Audited;
use crate::support::{assert_has, assert_mentions};

const FORCE: &str = "EXEC sp_query_store_force_plan 7, 31; -- test it first";

/// Query 7 has the plans 31 and 32. With `obeys`, a call forces the first.
fn serving(forced: &Arc<AtomicI64>, obeys: bool) -> Server {
    let forced = forced.clone();
    let server = Server::start(move |request| {
        if request.sql.contains("sp_query_store_force_plan") {
            return Some(table(&["mcp_outcome_forced"], json!([[obeys]])));
        }
        let plan = |id: i64| json!([id, forced.load(SeqCst) == id, "SELECT slow"]);
        let plans = table(
            &["plan_id", "is_forced_plan", "text"],
            json!([plan(31), plan(32)]),
        );
        request.sql.contains("query_store_plan").then_some(plans)
    });
    server.with_version("16.0.1000.6", 3);
    server
}

async fn send(mcp: &Mcp, statement: &str, preview: &Value) -> Value {
    let arguments = json!({"statement": statement, "preview_token": preview["preview_token"]});
    mcp.call("execute_ddl", arguments).await
}

fn calls(server: &Server) -> Vec<String> {
    let seen = server.seen();
    let texts = seen
        .requests
        .iter()
        .map(|it| format!("{}{}", it.wrapper, it.sql));
    texts.filter(|it| it.contains("force_plan")).collect()
}

#[tokio::test]
async fn it_is_previewed_and_then_sent_once_outside_a_transaction() {
    let server = serving(&Arc::new(32.into()), true);
    let (mcp, _audited) = Audited::of(&server).start().await;
    let preview = send(&mcp, FORCE, &Value::Null).await;
    let way_back = "EXEC sys.sp_query_store_force_plan @query_id = 7, @plan_id = 32;";
    assert_has(
        &preview,
        json!({"committed": false, "text": "SELECT slow", "replaces_plan_id": 32, "to_take_back": way_back}),
    );
    assert!(calls(&server).is_empty());
    assert_has(
        &send(&mcp, FORCE, &preview).await,
        json!({"committed": true}),
    );
    let [call] = &calls(&server)[..] else {
        panic!();
    };
    assert!(
        call.contains("@query_id = 7, @plan_id = 31;") && !call.contains("TRAN"),
        "{call}"
    );
}

#[tokio::test]
async fn it_claims_only_what_query_store_shows() {
    let forced = Arc::new(AtomicI64::new(0));
    let server = serving(&forced, false);
    let (mcp, _audited) = Audited::of(&server).start().await;
    let preview = send(&mcp, FORCE, &Value::Null).await;
    assert_mentions(
        &preview["to_take_back"],
        "unforce_plan @query_id = 7, @plan_id = 31;",
    );
    forced.store(32, SeqCst);
    assert_has(
        &send(&mcp, FORCE, &preview).await,
        json!({"code": "PREVIEW_TOKEN_INVALID"}),
    );
    for (statement, expected) in [
        ("EXEC sp_query_store_force_plan 7, 32", "already forced"),
        ("EXEC sp_query_store_unforce_plan 7, 31", "not forced"),
        ("EXEC sp_query_store_force_plan 7, 33", "no plan 33"),
        (
            "DROP TABLE t; EXEC sp_query_store_force_plan 7, 31",
            "a call of its own",
        ),
    ] {
        assert_mentions(&send(&mcp, statement, &Value::Null).await, expected);
    }
    assert!(calls(&server).is_empty());

    let preview = send(&mcp, FORCE, &Value::Null).await;
    assert_has(
        &send(&mcp, FORCE, &preview).await,
        json!({"code": "OUTCOME_UNKNOWN"}),
    );
}
