//! Looking a customer up by an address that is masked.

use serde_json::{Value, json};

use crate::support::client::Settings;
use crate::support::team::TeamFile;
use crate::support::{assert_has, assert_mentions, live};

const BY_MAIL: &str = "SELECT CUST_NM, EMAIL FROM CUSMST WHERE EMAIL = 'bo@birch.example'";

async fn settings() -> Settings {
    let settings = live::legacy().await.with("MSSQL_REQUEST_TIMEOUT", 120);
    settings.with("MSSQL_MASK_COLUMNS", "EMAIL, CARD_NO")
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_lookup_is_allowed_by_the_operator_audited_and_limited() {
    let refused = settings().await.start().await.query(BY_MAIL).await;
    assert_mentions(&refused["error"], "MSSQL_MASK_COLUMNS has EMAIL");
    assert_mentions(&refused["hint"], "MSSQL_MASK_LOOKUP");

    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("audit.jsonl");
    let settings = settings().await.with("MSSQL_MASK_LOOKUP", "CUSMST.EMAIL");
    let mcp = settings
        .with("MSSQL_AUDIT_LOG", log.display())
        .start()
        .await;
    let reply = mcp.query(BY_MAIL).await;
    assert_eq!(reply["rows"][0][0], "Birch", "{reply}");
    assert_mentions(&reply["rows"][0][1], "tok_");
    let line: Value = serde_json::from_str(&std::fs::read_to_string(&log).unwrap()).unwrap();
    assert_has(&line, json!({"event": "lookup", "statement": BY_MAIL}));
    assert_mentions(&line["result"], "1 of dbo.CUSMST.EMAIL");

    let sql =
        "SELECT c.*, ORD_NO FROM CUSMST c JOIN ORDHDR ON BILL_TO = CUST_ID WHERE c.EMAIL IN (?, ?)";
    let params = ["ann@alder.example", "nobody@b.example"];
    let reply = mcp
        .call("query", json!({"query": sql, "params": params}))
        .await;
    assert_eq!(reply["row_count"], 2, "{reply}");
    assert!(!reply.to_string().contains("alder.example"), "{reply}");

    let plan = mcp.call("explain_query", json!({"query": BY_MAIL})).await;
    assert_has(&plan, json!({"code": "QUERY_REFUSED"}));

    let failed = mcp
        .query("SELECT CAST(CUST_NM AS int) FROM CUSMST WHERE EMAIL = 'bo@birch.example'")
        .await;
    assert_mentions(&failed["error"], "withheld");
    assert!(
        failed["number"].is_u64() && !failed.to_string().contains("Birch"),
        "{failed}"
    );

    let many = vec!["'a'"; 99].join(", ");
    let sql = format!("SELECT 1 FROM CUSMST WHERE EMAIL IN ({many})");
    mcp.query(&sql).await;
    assert_has(&mcp.query(&sql).await, json!({"code": "BUSY"}));
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_named_query_needs_the_setting_too() {
    let file = TeamFile::of(
        r#"
        [queries.customer]
        description = "A customer."
        sql = "SELECT CUST_NM FROM CUSMST WHERE EMAIL = @mail"
        parameters.mail = { type = "varchar(60)" }
        "#,
    );
    let settings = file.read_by(settings().await);
    let arguments = json!({"mail": "bo@birch.example"});
    let refused = settings
        .start()
        .await
        .call_named("customer", arguments.clone())
        .await;
    assert_eq!(refused["code"], "QUERY_REFUSED", "{refused}");
    let mcp = settings.with("MSSQL_MASK_LOOKUP", "EMAIL").start().await;
    assert_has(
        &mcp.call_named("customer", arguments).await,
        json!({"rows": [["Birch"]]}),
    );
}
