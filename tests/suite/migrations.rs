//! Migrations against the scripted server, for what no engine here shows.

use serde_json::json;

use crate::support::tokens::error;
use crate::support::writes::{Audited, commits, counted, serving, writer};
use crate::support::{assert_has, assert_mentions};

#[tokio::test]
async fn a_deadlock_on_a_new_type_says_to_send_the_type_first() {
    let server = serving(|_| error(1_205, "Transaction was deadlocked. Rerun the transaction."));
    let (mcp, _audited) = writer(&server).await;
    for (rest, is_to_blame) in [("DECLARE @ids dbo.[Ids]", true), ("DECLARE @id int", false)] {
        let statement = format!("CREATE TYPE dbo.Ids AS TABLE (id int)\nGO\n{rest}");
        for way in ["confirmed", "rehearse"] {
            let reply = mcp
                .call("execute_ddl", json!({"statement": statement, way: true}))
                .await;
            assert_has(&reply, json!({"number": 1_205}));
            let hint = reply["hint"].as_str().unwrap();
            assert_eq!(
                hint.contains("CREATE TYPE dbo.Ids first"),
                is_to_blame,
                "{hint}"
            );
        }
    }
}

#[tokio::test]
async fn a_text_may_wait_for_a_lock_no_longer_than_the_setting_allows() {
    let server = serving(|_| counted(0));
    let (mcp, _audited) = writer(&server).await;
    let statement = "EXEC('SET LOCK_TIMEOUT 5001 DROP TABLE t')";
    for reply in [
        mcp.query("SET LOCK_TIMEOUT 5001 SELECT 1").await,
        mcp.call("execute_ddl", json!({"statement": statement}))
            .await,
    ] {
        assert_has(&reply, json!({"code": "QUERY_REFUSED"}));
        assert_mentions(&reply["hint"], "5000 ms");
    }
}

#[tokio::test]
async fn a_migration_calls_no_procedure_past_the_settings() {
    let server = serving(|_| counted(0));
    let allowed = || Audited::of(&server).with("MSSQL_ALLOWED_PROCEDURES", "test.*");
    for (settings, reason) in [
        (Audited::of(&server), "not an allowed procedure"),
        (
            allowed().with("MSSQL_TOOLS", "mssql_execute_ddl"),
            "needs mssql_execute_procedure",
        ),
        (allowed().with("MSSQL_DENY_TABLES", "hr.*"), "calls test.p"),
    ] {
        let (mcp, _audited) = settings.start().await;
        let arguments = json!({"statement": "PRINT 1\nEXEC test.p", "confirmed": true});
        let reply = mcp.call("execute_ddl", arguments).await;
        assert_has(&reply, json!({"code": "QUERY_REFUSED"}));
        assert_mentions(&reply["error"], reason);
    }
    assert_eq!(commits(&server), 0);
}
