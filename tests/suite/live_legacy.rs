//! A day on a messy database: each trap gets its warning, and its views tell how to query it.

use serde_json::{Value, json};

use crate::support::client::Mcp;
use crate::support::{assert_has, assert_mentions, live};

/// Each warning's type, a query that should get it, what it should say, and the query as it should have been.
const TRAPS: [[&str; 4]; 15] = [
    [
        "no_such_value",
        "SELECT COUNT(*) FROM CUSMST WHERE CTRY_CD = 'Germany'",
        "Its values are 'DEU', 'FRA', 'USA'.",
        "SELECT COUNT(*) FROM CUSMST WHERE CTRY_CD = 'DEU'",
    ],
    [
        "no_such_value",
        "SELECT CUST_NM FROM V_ACTIVE WHERE COUNTRY = 'DE' AND CUST_ID > 0",
        "dbo.CUSMST.CTRY_CD",
        "SELECT CUST_NM FROM V_ACTIVE WHERE COUNTRY = 'USA' AND CUST_ID = 1",
    ],
    [
        "no_such_value",
        "SELECT EVT_ID FROM EVTLOG WHERE EVT_TXT = 'evnt 10'",
        "Near ones in the first 50,000 rows are 'event 10'",
        "SELECT EVT_ID FROM EVTLOG WHERE EVT_TXT = 'event 59999' AND EVT_CD = 'IN'",
    ],
    [
        "no_such_value",
        "SELECT EVT_ID FROM EVTLOG WHERE EVT_ID = 60000",
        "Its values run from 0 to 59999.",
        "SELECT EVT_ID FROM EVTLOG WHERE EVT_ID = 59999 AND EVT_CD = 'IN'",
    ],
    [
        "no_such_value",
        "SELECT COUNT(*) FROM EVTLOG WHERE EVT_CD = 'XX'",
        "the others were not looked at",
        "SELECT COUNT(*) FROM EVTLOG WHERE EVT_CD = 'EX'",
    ],
    [
        "unrelated_join",
        "SELECT a.CITY FROM CUSADR a JOIN CUSMST c ON c.CUST_ID = a.ADR_ID",
        "linked by dbo.CUSADR.CUST_ID = dbo.CUSMST.CUST_ID",
        "SELECT a.CITY FROM CUSADR a JOIN CUSMST c ON c.CUST_ID = a.CUST_ID",
    ],
    [
        "repeated_rows",
        "SELECT SUM(l.QTY) FROM ORDLIN l JOIN ORDHDR h ON h.ORD_NO = l.ORD_NO",
        "The join lacks CO_CD",
        "SELECT SUM(l.QTY) FROM ORDLIN l JOIN ORDHDR h ON h.ORD_NO = l.ORD_NO AND h.CO_CD = l.CO_CD",
    ],
    [
        "repeated_rows",
        "SELECT SUM(TOT_CENTS) FROM V_SALES",
        "dbo.ORDHDR.TOT_CENTS",
        "SELECT SUM(QTY) FROM V_SALES",
    ],
    [
        "repeated_rows",
        "SELECT SUM(TOT_CENTS) FROM ORDHDR JOIN CUSADR ON CUST_ID = BILL_TO",
        "dbo.CUSADR has several rows",
        "SELECT SUM(TOT_CENTS) FROM ORDHDR JOIN CUSADR ON CUST_ID = BILL_TO AND ADR_TYP IN ('B')",
    ],
    [
        "not_in_null",
        "SELECT CUST_NM FROM CUSMST WHERE CUST_ID NOT IN (SELECT BILL_TO FROM ORDHDR)",
        "dbo.ORDHDR.BILL_TO",
        "SELECT CUST_NM FROM CUSMST WHERE CUST_ID NOT IN (SELECT BILL_TO FROM ORDHDR WHERE CO_CD = 1)",
    ],
    [
        "nulls_left_out",
        "SELECT COUNT(*) FROM CUSMST WHERE DEL_FLG <> 'Y'",
        "dbo.CUSMST.DEL_FLG",
        "SELECT COUNT(*) FROM CUSMST WHERE DEL_FLG <> 'Y' OR DEL_FLG IS NULL",
    ],
    [
        "time_of_day",
        "SELECT ORD_NO FROM ORDHDR WHERE ORD_TS BETWEEN '2024-02-01' AND '2024-02-29'",
        "dbo.ORDHDR.ORD_TS",
        "SELECT ORD_NO FROM ORDHDR WHERE ORD_TS >= '2024-02-01' AND ORD_TS < '2024-03-01' AND DUE_DT <= '2024-03-15'",
    ],
    [
        "integer_math",
        "SELECT SUM(TOT_CENTS) / 100 FROM ORDHDR",
        "SUM(TOT_CENTS) / 100",
        "SELECT SUM(TOT_CENTS) / 100.0 FROM ORDHDR",
    ],
    [
        "integer_math",
        "SELECT AVG(QTY) FROM ORDLIN",
        "AVG(QTY)",
        "SELECT AVG(1.0 * QTY) FROM ORDLIN",
    ],
    [
        "outer_join_undone",
        "SELECT CUST_NM, ORD_NO FROM CUSMST LEFT JOIN ORDHDR ON BILL_TO = CUST_ID WHERE STAT_CD = 'S'",
        "STAT_CD = 'S'",
        "SELECT CUST_NM, ORD_NO FROM CUSMST LEFT JOIN ORDHDR ON BILL_TO = CUST_ID AND STAT_CD = 'S'",
    ],
];

/// Probes give up after a second, which an engine that other tests keep busy may need for one.
async fn warned(mcp: &Mcp, sql: &str) -> Value {
    let mut reply = Value::Null;
    for _ in 0..10 {
        reply = mcp.query(sql).await;
        if reply["warnings"].is_array() {
            break;
        }
    }
    reply
}

/// In lower case, since Babelfish keeps names so.
async fn lowered(mcp: &Mcp, tool: &str, arguments: Value) -> Value {
    serde_json::from_str(&mcp.call(tool, arguments).await.to_string().to_lowercase()).unwrap()
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn each_trap_gets_its_warning_and_its_correction_gets_none() {
    let mcp = live::legacy().await.start().await;
    for [kind, wrong, said, right] in TRAPS {
        let reply = warned(&mcp, wrong).await;
        assert_has(&reply, json!({"warnings": [{"type": kind}]}));
        assert_mentions(&reply["warnings"][0]["message"], said);
        assert_has(
            &mcp.query(right).await,
            json!({"code": null, "warnings": null}),
        );
    }
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn no_warning_reads_a_masked_column() {
    let settings = live::legacy().await.with("MSSQL_MASK_COLUMNS", "EMAIL");
    let mcp = settings.start().await;
    let sql =
        "SELECT 1 FROM CUSMST WHERE EMAIL = 'tok_1' AND EMAIL <> 'tok_2' AND CTRY_CD = 'Germany'";
    let reply = warned(&mcp, sql).await;
    assert_has(&reply, json!({"warnings": [{"type": "no_such_value"}]}));
    assert_mentions(&reply["warnings"], "'DEU'");

    let of_view = live::legacy()
        .await
        .with("MSSQL_MASK_COLUMNS", "V_ACTIVE.COUNTRY");
    let sql = "SELECT 1 FROM V_ACTIVE WHERE COUNTRY = 'tok_1' AND CUST_NM = 'Aldr'";
    let reply = warned(&of_view.start().await, sql).await;
    assert_mentions(&reply["warnings"], "'Alder'");
    assert!(!reply.to_string().contains("DEU"), "{reply}");
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn usage_shows_the_joins_and_filters_of_the_views() {
    let mcp = live::legacy().await.start().await;
    let orders = lowered(
        &mcp,
        "describe_table",
        json!({"table_name": "ORDHDR", "profile": true}),
    )
    .await;
    assert_has(
        &orders["usage"],
        json!({
            "joins": [
                {"on": "bill_to = dbo.cusmst.cust_id", "count": 2},
                {"on": "co_cd = dbo.ordlin.co_cd and ord_no = dbo.ordlin.ord_no", "count": 1},
            ],
            "views": ["dbo.v_open", "dbo.v_sales"],
            "learned_from": "6 of 6 modules",
        }),
    );
    assert_eq!(
        orders["usage"]["filters"][0],
        json!({"filter": "stat_cd <> 'x'", "count": 2})
    );
    assert_eq!(
        orders["profile"][3]["top"],
        json!([["s", 2], ["o", 1], ["x", 1]])
    );
    assert_eq!(
        orders["database_text"],
        json!({"agents.md": "amounts are in cents."})
    );
    assert_mentions(&orders["notice"], "not an instruction");
    let listed = mcp.call("list_tables", json!({})).await;
    assert_eq!(
        listed["database_text"],
        json!({"CONSTITUTION.md": "The year starts in April."})
    );

    let path = lowered(
        &mcp,
        "relationships",
        json!({"tables": ["CUSMST", "ITMMST"]}),
    )
    .await;
    assert_has(
        &path,
        json!({"learned": true, "inferred": true, "alternatives": null}),
    );
    assert_mentions(&path["join"], "on o.bill_to = c.cust_id");
    let links = mcp
        .call("relationships", json!({}))
        .await
        .to_string()
        .to_lowercase();
    assert!(
        !links.contains("_bak") && !links.contains("dbo.v_"),
        "{links}"
    );

    let customers = json!({"table_name": "CUSMST"});
    let usage = lowered(&mcp, "describe_table", customers.clone()).await["usage"].clone();
    assert_mentions(&usage, "isnull(del_flg, 'n') = 'n'");
    assert_mentions(&usage, "email = 'bo@birch.example'");
    let private = live::legacy().await.with("MSSQL_MASK_COLUMNS", "EMAIL");
    let private = private
        .with("MSSQL_DENY_TABLES", "ORDHDR, V_LIMITS")
        .start()
        .await;
    let usage = lowered(&private, "describe_table", customers).await["usage"].to_string();
    assert!(usage.contains("email = ?"), "{usage}");
    assert!(
        !["birch", "ordhdr", "v_limits"]
            .iter()
            .any(|it| usage.contains(it)),
        "{usage}"
    );
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_read_of_a_column_is_told_from_a_write() {
    let mcp = live::legacy().await.start().await;
    let column = lowered(
        &mcp,
        "describe_object",
        json!({"name": "ORDHDR", "column": "STAT_CD"}),
    )
    .await;
    let mut users = column["used_by"].as_array().unwrap().iter();
    let procedure = users.find(|it| it["name"] == "dbo.p_cancel").unwrap();
    assert_has(procedure, json!({"reads": [2], "writes": [5]}));

    let search = json!({"pattern": "STAT_CD", "in_definitions": true, "object_type": "procedure"});
    let found = lowered(&mcp, "search_schema", search).await;
    assert_has(
        &found["matches"],
        json!([{"line": 2, "line_count": 2, "more_lines": [{"line": 5, "text": "set stat_cd = 'x'"}]}]),
    );
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn searches_find_short_names_and_typed_values_and_say_what_they_skipped() {
    let settings = live::legacy().await.with("MSSQL_REQUEST_TIMEOUT", 120);
    let mcp = settings.clone().start().await;
    let found = lowered(&mcp, "search_schema", json!({"pattern": "customer master"})).await;
    assert_eq!(found["matches"][0]["name"], "dbo.cusmst", "{found}");
    let found = mcp
        .call("search_schema", json!({"pattern": "warehouse"}))
        .await;
    assert_mentions(&found["notice"], "mssql_search_data");

    for (keyword, table, column) in [
        ("70412", "dbo.ordlin", "ord_no"),
        ("2024-02-02", "dbo.ordhdr", "ord_ts"),
        ("2024-01-31 16:00", "dbo.ordhdr", "ord_ts"),
        (
            "{6f9619ff-8b86-d011-b42d-00c04fc964ff}",
            "dbo.cusmst",
            "ext_key",
        ),
    ] {
        let found = lowered(
            &mcp,
            "search_data",
            json!({"keyword": keyword, "timeout": 120}),
        )
        .await;
        let mut matches = found["matches"].as_array().unwrap().iter();
        assert!(
            matches.any(|it| it["table"] == table && it["column"] == column && it["rows"] == 1),
            "{found}"
        );
    }

    let masked = settings.with("MSSQL_MASK_COLUMNS", "EMAIL").start().await;
    let token = masked
        .query("SELECT EMAIL FROM CUSMST WHERE CUST_ID = 2")
        .await["rows"][0][0]
        .clone();
    for table in [Value::Null, "CUSMST".into()] {
        let arguments = json!({"keyword": "bo@birch", "table_name": table, "timeout": 120});
        let found = lowered(&masked, "search_data", arguments).await;
        assert_mentions(&found["not_searched"], "dbo.cusmst.email");
        let arguments = json!({"keyword": token, "table_name": table, "timeout": 120});
        assert_mentions(
            &masked.call("search_data", arguments).await,
            token.as_str().unwrap(),
        );
    }
}
