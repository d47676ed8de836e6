//! Writes that fail as only SQL Server makes them fail.

use serde_json::{Value, json};

use crate::live_writing::{applied, previewed};
use crate::support::server::Server;
use crate::support::tokens::{Reply, error, info, table, transaction_rolled_back};
use crate::support::writes::{
    Audited, commits, counted, is_commit, serving, serving_with, stopped_at, update, writer,
};
use crate::support::{assert_has, assert_mentions};

const MAY_HAVE_LASTED: &str = "after its ROLLBACK may have lasted";

async fn run_procedure(server: &Server, confirmed: bool) -> Value {
    let (mcp, _audited) = writer(server).await;
    let arguments =
        json!({"procedure_name": "ordersof", "parameters": {"name": "x"}, "confirmed": confirmed});
    mcp.call("execute_procedure", arguments).await
}

fn report(name: &str, value: Value) -> Reply {
    table(&[&format!("mcp_outcome_{name}")], json!([[value]]))
}

/// What is sent while code handles an error as AdventureWorks does: it prints it, rolls back and logs it.
fn handled_inside() -> Reply {
    let output = info("Error 547 in uspUpdate").and(table(&["ErrorLogID"], json!([[41]])));
    output.and(transaction_rolled_back())
}

#[tokio::test]
async fn a_procedure_that_rolls_back_gives_its_output_and_says_what_may_have_lasted() {
    for (number, code, has_ended) in [
        (266, "OUTCOME_UNKNOWN", true),
        (50_000, "SQL_ERROR", true),
        (6_401, "SQL_ERROR", false),
    ] {
        let server = serving(move |_| {
            let ended = if has_ended {
                report("ended", json!(1))
            } else {
                Reply::default()
            };
            let reply = handled_inside().and(ended).and(report("kept", Value::Null));
            reply.and(error(number, "It failed."))
        });
        let reply = run_procedure(&server, true).await;
        assert_has(&reply, json!({"code": code, "number": number}));
        assert_mentions(&reply["error"], "It printed: Error 547 in uspUpdate");
        assert_mentions(&reply["error"], "[[41]]");
        assert_eq!(
            reply["error"].as_str().unwrap().contains(MAY_HAVE_LASTED),
            has_ended
        );
        assert_eq!(commits(&server), 1);
    }
}

#[tokio::test]
async fn a_trigger_that_rolls_back_is_reported_so_and_not_run_again() {
    let server = serving(|_| {
        let ended = handled_inside().and(report("ended", json!(1)));
        ended.and(error(3_609, "The transaction ended in the trigger."))
    });
    let (mcp, audited) = Audited::of(&server).start().await;
    let reply = mcp.call("execute_write", update()).await;
    assert_mentions(&reply["error"], MAY_HAVE_LASTED);
    assert_mentions(&reply["error"], "Error 547 in uspUpdate");
    assert_eq!(audited.events(), "unknown");
    let seen = server.seen();
    let writes = seen
        .requests
        .iter()
        .filter(|it| it.wrapper.contains("@mcp_total"));
    assert_eq!(writes.count(), 1);
}

#[tokio::test]
async fn a_procedure_that_sets_snapshot_isolation_gets_it_from_the_start() {
    let on_write = |request: &crate::support::wire::Request| {
        if request.wrapper.contains("LEVEL SNAPSHOT") {
            report("returned", json!(0))
        } else {
            report("kept", Value::Null).and(error(3_951, "It did not start in snapshot isolation."))
        }
    };
    let text = "CREATE PROC p AS SET TRANSACTION ISOLATION LEVEL SNAPSHOT";
    for (definition, attempts) in [(json!(text), 1), (Value::Null, 2)] {
        let server = serving_with(vec![("definition", definition)], on_write);
        for confirmed in [false, true] {
            assert_has(
                &run_procedure(&server, confirmed).await,
                json!({"committed": confirmed}),
            );
        }
        assert_eq!(commits(&server), attempts);
    }
}

#[tokio::test]
async fn a_write_runs_without_the_clause_that_the_server_refuses() {
    let refusals = [(511, "deleted.[title]", false), (11_739, "TOP (101)", true)];
    for (number, clause, is_undoable) in refusals {
        let server = serving(move |request| {
            if !request.sql.contains(clause) {
                return report("keys", json!("7")).and(counted(1));
            }
            stopped_at(0).and(error(number, "No."))
        });
        let (mcp, _audited) = Audited::of(&server).start().await;
        let statement = json!({"statement": "UPDATE test.Products SET Stock = 1 WHERE Price > 2"});
        let preview = applied(&mcp, "execute_write", statement).await;
        assert_has(&preview, json!({"undoable": is_undoable}));
        let sent = server.seen().requests.pop().unwrap();
        assert!(is_commit(&sent) && sent.wrapper.contains("@mcp_keys = N'7'"));
    }
}

#[tokio::test]
async fn a_graph_tables_internal_column_is_not_asked_for() {
    const INTERNAL: &str = "graph_id_0123456789ABCDEF0123456789ABCDEF";
    // The column that is renamed takes no NULL, and has no default.
    let server = serving_with(vec![("name=price", json!(INTERNAL))], |_| counted(1));
    let (mcp, _audited) = Audited::of(&server).start().await;
    let insert = json!({"action": "insert", "table_name": "Products", "rows": [{"ProductID": 9, "Title": "a"}]});
    let (preview, _) = previewed(&mcp, "modify_rows", insert).await;
    assert_mentions(&preview["why_not_undoable"], "graph table");
}

#[tokio::test]
async fn an_error_in_the_catalog_is_given_as_it_is() {
    let server =
        Server::start(|_| Some(error(229, "The SELECT permission was denied on 'columns'.")));
    let (mcp, _audited) = Audited::of(&server).start().await;
    let reply = mcp.call("execute_write", update()).await;
    assert_has(&reply, json!({"code": "SQL_ERROR", "number": 229}));
    assert_eq!(server.seen().requests.len(), 1);
}

#[tokio::test]
async fn a_callers_error_does_not_pass_for_one_of_ours() {
    for message in [
        "The write passed its row limit.",
        "Capturing the rows cleared SCOPE_IDENTITY.",
        "A trigger or procedure ended the transaction.",
        "A module has changed since the preview.",
    ] {
        let server = serving(move |_| stopped_at(0).and(error(50_000, message)));
        let (mcp, _audited) = writer(&server).await;
        let statement = format!("DELETE test.AllTypes WHERE id = 1; THROW 50000, '{message}', 1");
        let arguments = json!({"statement": statement, "confirmed": true});
        let reply = mcp.call("execute_write", arguments).await;
        assert_has(&reply, json!({"code": "SQL_ERROR", "error": message}));
        assert_eq!(commits(&server), 1, "{message}");
    }
}
