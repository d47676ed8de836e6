//! Writes against the scripted server: what reaches it, and what the audit log says.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::live_writing::previewed;
use crate::support::tokens::{Reply, Step, error, info, step, table};
use crate::support::writes::{
    Audited, UPDATE, commits, counted, halted, is_commit, serving, stopped_at, update,
};
use crate::support::{assert_has, assert_mentions, skip_ahead};

#[tokio::test]
async fn a_token_commits_its_own_write_once_and_each_step_is_audited() {
    let server = serving(|request| {
        if request.sql.contains("OUTPUT") {
            error(4_186, "That column cannot be in an OUTPUT clause.")
        } else {
            counted(1)
        }
    });
    let audited = Audited::of(&server);
    std::fs::write(audited.folder.path().join("audit"), "{\"half a line").unwrap();
    let (mcp, _service) = audited.settings.in_process().await;
    let (preview, commit) = previewed(
        &mcp,
        "execute_write",
        json!({"statement": UPDATE, "params": [987_654], "confirmed": true}),
    )
    .await;
    assert_has(&preview, json!({"rows_affected": 1, "before": null}));
    let mut other = commit.clone();
    other["params"] = json!([1]);
    assert_eq!(
        mcp.call("execute_write", other).await["code"],
        "PREVIEW_TOKEN_INVALID"
    );
    let mut dry = commit.clone();
    dry["dry_run"] = json!(true);
    let (preview, late) = previewed(&mcp, "execute_write", dry).await;
    assert_mentions(&preview, "without `dry_run`");
    assert_eq!(commits(&server), 0);

    let replies =
        futures_util::future::join_all((0..4).map(|_| mcp.call("execute_write", commit.clone())))
            .await;
    assert_eq!(
        replies
            .iter()
            .filter(|reply| reply["committed"] == true)
            .count(),
        1
    );
    skip_ahead(601).await;
    let mut late = late;
    late["dry_run"] = json!(false);
    assert_eq!(
        mcp.call("execute_write", late).await["code"],
        "PREVIEW_TOKEN_INVALID"
    );
    assert_eq!(commits(&server), 1);
    let sent = server
        .seen()
        .requests
        .iter()
        .find(|request| is_commit(request))
        .cloned()
        .unwrap();
    assert!(
        sent.sql
            .contains("test.Returns SET ProductID = @p1 WHERE ReturnID = 1")
            && sent.wrapper.starts_with("SET TEXTSIZE 2147483647;")
            && sent.wrapper.contains("SET XACT_ABORT ON")
            && sent.wrapper.contains("@mcp_counts = '0:1,' COMMIT")
    );

    let lines = audited.lines();
    assert_eq!(
        audited.events().replace("refusal ", ""),
        "preview preview intent commit refusal"
    );
    let line = lines.iter().find(|line| line["event"] == "commit").unwrap();
    assert_has(
        line,
        json!({"v": 1, "connection": "default", "database": "TestDB", "tool": "mssql_execute_write", "statement": UPDATE, "rows": 1, "result": "committed"}),
    );
    assert!(
        line["time"]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .is_ok()
            && !json!(lines).to_string().contains("987654")
    );
}

#[tokio::test]
async fn a_changed_count_or_the_cap_is_reported_as_rolled_back() {
    let rows = Arc::new(AtomicI64::new(2));
    let count = rows.clone();
    let server = serving(move |request| match count.load(Relaxed) {
        rows if rows <= 100 => counted(rows),
        rows => {
            let total = if request.sql.contains("COUNT_BIG(*)") {
                rows
            } else {
                101
            };
            stopped_at(total).and(halted("over_row_limit"))
        }
    });
    let (mcp, audited) = Audited::of(&server).start().await;
    let (preview, commit) = previewed(&mcp, "execute_write", update()).await;
    assert_has(&preview, json!({"rows_affected": 2}));
    rows.store(3, Relaxed);
    assert_mentions(
        &mcp.call("execute_write", commit).await,
        "3 rows, not the 2",
    );
    rows.store(2_000, Relaxed);
    let refusal = mcp.call("execute_write", update()).await;
    assert_has(
        &refusal,
        json!({"code": "ROW_LIMIT", "preview_token": null}),
    );
    assert_mentions(&refusal["error"], "touches 2000 rows");
    assert!(!refusal.to_string().contains("batch"), "{refusal}");

    let unpreviewed = audited
        .settings
        .clone()
        .with("MSSQL_REQUIRE_WRITE_PREVIEW", false)
        .with("MSSQL_AUDIT_PARAMETERS", true)
        .start()
        .await;
    let confirmed = json!({"statement": UPDATE, "params": [5], "confirmed": true});
    assert_eq!(
        unpreviewed.call("execute_write", confirmed.clone()).await["code"],
        "ROW_LIMIT"
    );
    rows.store(100, Relaxed);
    assert_has(
        &unpreviewed.call("execute_write", update()).await,
        json!({"committed": false}),
    );
    assert_has(
        &unpreviewed.call("execute_write", confirmed).await,
        json!({"committed": true, "rows_affected": 100}),
    );
    // Beside IGNORE_DUP_KEY, a TOP would drop rows in silence.
    let sent = server.seen().requests.pop().unwrap().sql;
    assert!(
        !sent.contains("TOP") && sent.contains("@mcp_total > 100"),
        "{sent}"
    );
    assert_eq!(
        audited.lines().last().unwrap()["parameters"],
        json!({"p1": 5})
    );
}

#[tokio::test]
async fn a_commit_is_never_sent_twice_whatever_becomes_of_it() {
    for (fault, code, event) in [
        (step(Step::Close), "OUTCOME_UNKNOWN", "unknown"),
        (
            info("Half way.").then(Step::Close),
            "OUTCOME_UNKNOWN",
            "unknown",
        ),
        (step(Step::Stall), "OUTCOME_UNKNOWN", "unknown"),
        (Reply::default(), "OUTCOME_UNKNOWN", "unknown"),
        (error(40_197, "Failing over."), "OUTCOME_UNKNOWN", "unknown"),
        (
            error(3_609, "The transaction ended in the trigger."),
            "OUTCOME_UNKNOWN",
            "unknown",
        ),
        (error(1_205, "Deadlock victim."), "UNAVAILABLE", "failure"),
        (
            error(547, "The value 987654 breaks a constraint."),
            "SQL_ERROR",
            "failure",
        ),
    ] {
        let server = serving(move |request| {
            if is_commit(request) {
                fault.clone()
            } else {
                counted(1)
            }
        });
        let (mcp, audited) = Audited::of(&server)
            .with("MSSQL_REQUEST_TIMEOUT", 3)
            .start()
            .await;
        let (_, commit) = previewed(&mcp, "execute_write", update()).await;
        assert_eq!(mcp.call("execute_write", commit).await["code"], code);
        assert_eq!(
            (commits(&server), audited.events()),
            (1, format!("preview intent {event}"))
        );
        assert!(!json!(audited.lines()).to_string().contains("987654"));
    }
}

#[tokio::test]
async fn each_connection_has_its_own_access_and_a_write_empties_the_cache() {
    let server = serving(|_| counted(1));
    let entry = |name| json!({"name": name, "host": "127.0.0.1", "port": server.port, "user": "u", "password": "p", "database": "TestDB", "access_mode": name});
    let settings = server
        .settings()
        .without("MSSQL_HOST")
        .with("MSSQL_CACHE_TTL", 600)
        .with("MSSQL_REQUEST_TIMEOUT", 300);
    let mcp = settings
        .with(
            "DB_CONNECTIONS",
            Value::from_iter(["readonly", "dml", "full"].map(entry)),
        )
        .start()
        .await;
    for (tool, connection, key, sql) in [
        ("execute_write", "readonly", "statement", UPDATE),
        ("execute_ddl", "dml", "statement", "DROP TABLE t"),
        ("query", "full", "query", UPDATE),
        ("execute_write", "full", "statement", "UPDATE t SET a = 1"),
        (
            "execute_write",
            "full",
            "statement",
            "DELETE t WHERE a = 1 DROP TABLE t",
        ),
        ("execute_ddl", "full", "statement", "DROP DATABASE TestDB"),
    ] {
        assert_eq!(
            mcp.call(tool, json!({"connection": connection, key: sql}))
                .await["code"],
            "QUERY_REFUSED",
            "{sql}"
        );
    }
    assert!(server.seen().logins.is_empty());

    let is_cached = async || {
        mcp.call(
            "query",
            json!({"query": "SELECT 2", "connection": "readonly"}),
        )
        .await["cached_seconds"]
            .is_number()
    };
    assert_eq!((is_cached().await, is_cached().await), (false, true));
    let (_, commit) = previewed(
        &mcp,
        "execute_write",
        json!({"statement": UPDATE, "params": [1], "connection": "dml"}),
    )
    .await;
    assert_eq!(mcp.call("execute_write", commit).await["committed"], true);
    assert!(!is_cached().await);
}

#[tokio::test]
async fn structured_writes_preview_by_reading() {
    let server = serving(|_| counted(1));
    let (mcp, _audited) = Audited::of(&server).start().await;
    let filters = json!([{"column": "orderid", "operator": "IN", "value": [10, "11"]}, {"column": "Quantity", "operator": "!=", "value": 1}, {"column": "ProductID", "operator": "<=", "value": 1}]);
    let (preview, commit) = previewed(
        &mcp,
        "modify_rows",
        json!({"action": "update", "table_name": "Order Lines", "set": {"Quantity": 8}, "filters": filters}),
    )
    .await;
    assert_has(
        &preview,
        json!({"rows_affected": 1, "before": [[10, 1, 2, 1]], "after": [[10, 1, 8, {"generated": true}]]}),
    );
    let (preview, _) = previewed(
        &mcp,
        "modify_rows",
        json!({"action": "delete", "table_name": "Orders", "filters": {"column": "Freight", "operator": "is null"}}),
    )
    .await;
    assert_has(
        &preview,
        json!({"rows_affected": 1, "cascades": [{"table": "test.[order lines]", "effect": "cascade"}]}),
    );
    let (preview, _) = previewed(
        &mcp,
        "modify_rows",
        json!({"action": "insert", "table_name": "Returns", "rows": [{"ReturnID": 2, "OrderID": 10, "ProductID": 1}]}),
    )
    .await;
    assert_has(
        &preview,
        json!({"after": [[2, 10, 1]], "triggers": [{"name": "keepstock"}]}),
    );
    assert!(server.seen().requests.iter().all(
        |request| request.sql.starts_with("SELECT") || request.sql.starts_with("DECLARE @id0")
    ));

    assert_eq!(mcp.call("modify_rows", commit).await["committed"], true);
    let sent = server.seen().requests.last().cloned().unwrap();
    assert!(
        sent.sql.contains("test.[order lines] SET [quantity] = @p5")
            && sent.sql.contains(
                "WHERE [orderid] IN (@p1, @p2) AND [quantity] != @p3 AND [productid] <= @p4"
            ),
        "{}",
        sent.sql
    );

    let filter =
        |operator, value| json!([{"column": "City", "operator": operator, "value": value}]);
    for (mut arguments, expected) in [
        (
            json!({"action": "delete", "filters": []}),
            "needs `filters`",
        ),
        (
            json!({"action": "delete", "filters": filter("= 1 OR 1 =", json!("x"))}),
            "not an operator",
        ),
        (
            json!({"action": "delete", "filters": filter("=", json!(null))}),
            "use IS NULL",
        ),
        (
            json!({"action": "delete", "filters": filter("IN", json!([]))}),
            "list of values",
        ),
        (
            json!({"action": "delete", "filters": filter("IN", json!(vec!["x"; 2_100]))}),
            "more than 2090 values",
        ),
        (
            json!({"action": "delete", "filters": filter("=", json!("x")), "set": {"City": "y"}}),
            "does not go with",
        ),
        (
            json!({"action": "update", "filters": filter("=", json!("x"))}),
            "No values",
        ),
        (
            json!({"action": "insert", "rows": [{"CustomerID": 1}]}),
            "server fills in",
        ),
        (
            json!({"action": "insert", "rows": [{"Name": null}]}),
            "does not take null",
        ),
        (
            json!({"action": "insert", "rows": [{"Name": "x".repeat(41)}]}),
            "at most 40",
        ),
        (
            json!({"action": "insert", "rows": [{"Nmae": "x"}]}),
            "Did you mean name",
        ),
    ] {
        arguments["table_name"] = json!("Customers");
        assert_mentions(&mcp.call("modify_rows", arguments).await, expected);
    }
    assert_eq!(commits(&server), 1);
}

#[tokio::test]
async fn ddl_is_not_sent_for_a_preview_and_runs_bare_if_it_refuses_a_transaction() {
    let server = serving(|request| {
        if is_commit(request) {
            error(574, "Not inside a transaction.")
        } else {
            info("Done.").and(table(&["mcp_outcome_counts"], json!([[""]])))
        }
    });
    let (mcp, _audited) = Audited::of(&server).start().await;
    let preview = async |statement: &str| {
        previewed(&mcp, "execute_ddl", json!({"statement": statement})).await
    };
    assert_has(
        &preview("ALTER TABLE test.Products DROP CONSTRAINT CK_Products_Price")
            .await
            .0["objects"][0],
        json!({"dropped": [{}]}),
    );
    assert_mentions(
        &preview("ALTER TABLE test.Orders DROP COLUMN Freight")
            .await
            .0["objects"][0]["dropped_columns"],
        "test.CustomerOrders",
    );
    assert_mentions(
        &preview("DROP VIEW test.CustomerOrders").await.0["objects"][0]["used_by"],
        "test.OrdersOf",
    );
    assert_mentions(
        &preview("DROP SCHEMA test").await.0["objects"][0]["contains"],
        "Products",
    );
    let (dropping, commit) = preview("DROP TABLE test.Orders").await;
    assert_has(
        &dropping["objects"],
        json!([{"row_count": 3, "referenced_by": [{"table": "test.[order lines]"}]}]),
    );
    assert!(
        server
            .seen()
            .requests
            .iter()
            .all(|request| !request.wrapper.contains("@mcp_"))
    );

    assert_has(
        &mcp.call("execute_ddl", commit).await,
        json!({"committed": true, "messages": ["Done."]}),
    );
    assert!(
        !server
            .seen()
            .requests
            .last()
            .unwrap()
            .wrapper
            .contains("TRANSACTION")
    );
}

#[tokio::test]
async fn a_procedure_needs_the_allowlist_and_is_never_retried() {
    let server = serving(
        |request| match request.params.get("@p1").and_then(Value::as_str) {
            Some("cut") => step(Step::Close),
            Some("escape") => halted("transaction_lost"),
            _ => table(&["id"], json!([[10]])).and(info("Hello")).and(table(
                &["mcp_outcome_returned", "Total"],
                json!([[7, "5.75"]]),
            )),
        },
    );
    let settings = server
        .settings()
        .with("MSSQL_REQUEST_TIMEOUT", 300)
        .with("MSSQL_ALLOWED_PROCEDURES", "TEST.*");
    let call = |parameters: Value| json!({"procedure_name": "ordersof", "parameters": parameters, "confirmed": true});
    let elsewhere = settings
        .clone()
        .with("MSSQL_ALLOWED_PROCEDURES", "dbo.OrdersOf")
        .start()
        .await;
    assert_eq!(
        elsewhere.call("execute_procedure", call(json!({}))).await["code"],
        "QUERY_REFUSED"
    );

    let reader = settings.start().await;
    let reply = reader
        .call("execute_procedure", call(json!({"@NAME": "x"})))
        .await;
    assert_has(
        &reply,
        json!({"committed": false, "rows": [[10]], "return_value": 7, "output_parameters": {"Total": "5.75"}, "messages": ["Hello"]}),
    );
    assert_mentions(&reply["notice"], "rolled back");
    assert_mentions(
        &reader
            .call("execute_procedure", call(json!({"nam": "x"})))
            .await["hint"],
        "Did you mean name",
    );
    assert_mentions(
        &reader
            .call("execute_procedure", json!({"procedure_name": "OrderOf"}))
            .await["hint"],
        "Did you mean test.OrdersOf",
    );
    assert_eq!(
        reader
            .call("execute_procedure", call(json!({"name": "escape"})))
            .await["code"],
        "OUTCOME_UNKNOWN"
    );
    assert_eq!(commits(&server), 0);

    let writer = settings.with("MSSQL_ACCESS_MODE", "dml").start().await;
    assert_eq!(
        writer
            .call("execute_procedure", call(json!({"name": "x"})))
            .await["committed"],
        true
    );
    assert_eq!(
        writer
            .call("execute_procedure", call(json!({"name": "cut"})))
            .await["code"],
        "OUTCOME_UNKNOWN"
    );
    assert_eq!(commits(&server), 2);

    // The session's TEXTSIZE would cut what the procedure stores, and it keeps the login's date format.
    server.reading_days_first();
    writer
        .call("execute_procedure", call(json!({"name": "2024-02-01"})))
        .await;
    let wrapper = server.seen().requests.pop().unwrap().wrapper;
    assert!(
        wrapper.starts_with("SET TEXTSIZE 2147483647;") && !wrapper.contains("DATEFORMAT"),
        "{wrapper}"
    );
}

#[tokio::test]
async fn a_commit_that_was_reported_stands_even_if_its_rows_are_lost() {
    let server = serving(|request| match is_commit(request) {
        true => counted(1).then(Step::Close),
        false => counted(1),
    });
    let (mcp, _audited) = Audited::of(&server).start().await;
    let delete = json!({"statement": "DELETE test.AllTypes WHERE id = 1"});
    let (_, commit) = previewed(&mcp, "execute_write", delete).await;
    assert_has(
        &mcp.call("execute_write", commit).await,
        json!({"committed": true, "undoable": false, "undo_id": null}),
    );
}

#[tokio::test]
async fn a_preview_that_fails_on_its_data_runs_once() {
    let server = serving(|_| stopped_at(0).and(error(9_999, "No.")));
    let (mcp, _audited) = Audited::of(&server).start().await;
    assert_has(
        &mcp.call("execute_write", update()).await,
        json!({"number": 9_999}),
    );
    let seen = server.seen();
    assert_eq!(
        seen.requests
            .iter()
            .filter(|request| request.sql.contains("UPDATE TOP"))
            .count(),
        1
    );
}
