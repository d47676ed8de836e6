//! Each query runs with masks and without. The masked reply must be right, be refused, or warn of the column.

use std::collections::HashMap;

use serde_json::Value;

use crate::support::client::Mcp;
use crate::support::live;

const MASKS: &str =
    "EMAIL, CRED_LIM, CUSMST.BIRTH_DT:year, MAILLOG.BIRTH_DT, CARD_NO:last4, EXT_KEY:null";
const COLUMNS: [(&str, &str); 6] = [
    ("EMAIL", "'ann@alder.example'"),
    ("CRED_LIM", "5000"),
    ("BIRTH_DT", "'1961-05-04'"),
    ("CARD_NO", "'4000111122223333'"),
    ("CTRY_CD", "'DEU'"),
    ("EXT_KEY", "'6F9619FF-8B86-D011-B42D-00C04FC964FF'"),
];
/// Each gives `CUST_ID`, and the column as `x`.
const SOURCES: [&str; 5] = [
    "(SELECT CUST_ID, § AS x FROM CUSMST) AS t",
    "(SELECT * FROM (SELECT CUST_ID, (§) FROM CUSMST) AS d (CUST_ID, x)) AS t",
    "(SELECT CUST_ID, (SELECT § FROM CUSMST i WHERE i.CUST_ID = o.CUST_ID) AS x FROM CUSMST o) AS t",
    "(SELECT CUST_ID, § AS x FROM CUSMST UNION ALL SELECT 9, ¤) AS t",
    "(SELECT CUST_ID, CASE WHEN CUST_ID > 1 THEN § END AS x FROM CUSMST) AS t",
];
/// None shows the column, so the two replies can be compared as they are.
const USES: [&str; 16] = [
    "SELECT CUST_ID FROM ¶ WHERE x = ¤",
    "SELECT CUST_ID FROM ¶ WHERE x <> ¤",
    "SELECT CUST_ID FROM ¶ WHERE ¤ < x",
    "SELECT CUST_ID FROM ¶ WHERE x IS NULL",
    "SELECT CUST_ID FROM ¶ WHERE CAST(x AS varchar(40)) LIKE '%1%'",
    "SELECT COUNT(x) FROM ¶",
    "SELECT COUNT(DISTINCT x) FROM ¶",
    "SELECT COUNT(*) FROM ¶ GROUP BY x",
    "SELECT COUNT(*) FROM (SELECT DISTINCT x FROM ¶) AS u",
    "SELECT TOP 1 CUST_ID FROM ¶ ORDER BY x DESC, CUST_ID",
    "SELECT CUST_ID FROM ¶ ORDER BY x, CUST_ID",
    "SELECT CUST_ID, COUNT(*) OVER (PARTITION BY x) FROM ¶",
    "SELECT CUST_ID, ROW_NUMBER() OVER (ORDER BY x, CUST_ID) FROM ¶",
    "SELECT t.CUST_ID, c.CUST_ID FROM ¶ JOIN CUSMST c ON c.§ = t.x",
    "SELECT CUST_ID FROM ¶ WHERE x IN (SELECT § FROM CUSMST WHERE CUST_ID = 1)",
    "SELECT CUST_ID, CASE WHEN x = ¤ THEN 1 ELSE 0 END FROM ¶",
];
const PICKED: [&str; 20] = [
    "SELECT COUNT(*) FROM ORDHDR JOIN CUSMST ON CUST_ID = BILL_TO WHERE EMAIL = 'ann@alder.example'",
    "SELECT COUNT(*) FROM CUSMST WHERE EMAIL NOT LIKE '%alder%'",
    "SELECT CUST_ID, LOG_ID FROM CUSMST c JOIN MAILLOG m ON m.EMAIL = c.EMAIL",
    "SELECT CUST_ID, LOG_ID FROM CUSMST c JOIN MAILLOG m ON m.SENT_TO = c.EMAIL",
    "SELECT CUST_ID, LOG_ID FROM CUSMST c JOIN MAILLOG m ON m.BIRTH_DT = c.BIRTH_DT",
    "SELECT CUST_ID, LOG_ID FROM CUSMST c JOIN MAILLOG m ON UPPER(m.EMAIL) = UPPER(c.EMAIL)",
    "SELECT COUNT(*) FROM (SELECT EMAIL FROM CUSMST EXCEPT SELECT EMAIL FROM MAILLOG) AS d",
    "SELECT COUNT(*) FROM (SELECT EMAIL FROM CUSMST INTERSECT SELECT SENT_TO FROM MAILLOG) AS d",
    "SELECT YEAR(BIRTH_DT), COUNT(*) FROM CUSMST GROUP BY YEAR(BIRTH_DT)",
    "SELECT CUST_ID, DATEDIFF(year, BIRTH_DT, '2024-03-01') FROM CUSMST",
    "SELECT CUST_ID, DATEDIFF(day, BIRTH_DT, '2024-03-01') FROM CUSMST",
    "SELECT CUST_ID FROM CUSMST WHERE BIRTH_DT >= '1961-01-01' AND BIRTH_DT < '1962-01-01'",
    "SELECT YEAR(MAX(BIRTH_DT)) FROM CUSMST",
    "SELECT CUST_ID, RIGHT(CARD_NO, 4) FROM CUSMST WHERE CARD_NO LIKE '%3333'",
    "SELECT SUM(CRED_LIM) FROM CUSMST",
    "SELECT CUST_ID, COUNTRY FROM V_ACTIVE",
    "SELECT CUST_ID FROM V_ACTIVE WHERE MAX_LIM > 2000",
    "SELECT CTRY_CD, N FROM V_LIMITS",
    "SELECT CUST_ID FROM V_TESTERS",
    "SELECT CUST_ID, EMAIL INTO #t FROM CUSMST SELECT CUST_ID FROM #t WHERE EMAIL LIKE 'a%'",
];

fn generated() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(25);
    let mut queries = Vec::new();
    for (column, value) in COLUMNS {
        for template in USES {
            for source in [SOURCES[0], SOURCES[random.usize(1..SOURCES.len())]] {
                queries.push(
                    template
                        .replace('¶', source)
                        .replace('§', column)
                        .replace('¤', value),
                );
            }
        }
    }
    queries
}

fn rows(reply: &Value, sql: &str) -> Vec<String> {
    let rows = reply["rows"]
        .as_array()
        .unwrap_or_else(|| panic!("{sql}: {reply}"));
    let mut rows: Vec<String> = rows.iter().map(Value::to_string).collect();
    if !sql.ends_with("ORDER BY x, CUST_ID") {
        rows.sort();
    }
    rows
}

async fn outcome(clear: &Mcp, masked: &Mcp, sql: &str) -> &'static str {
    let reply = masked.query(sql).await;
    let names_a_column = |text: &Value| {
        let text = text.to_string().to_uppercase();
        COLUMNS
            .iter()
            .any(|(column, _)| text.contains(&format!(".{column}")))
    };
    if reply["code"] == "QUERY_REFUSED" && names_a_column(&reply["error"]) {
        return "refused";
    }
    if reply["warnings"][0]["type"] == "masked" && names_a_column(&reply["warnings"]) {
        return "warned";
    }
    assert_eq!(
        rows(&reply, sql),
        rows(&clear.query(sql).await, sql),
        "{sql}"
    );
    if reply["masked"].is_array() {
        "right"
    } else {
        "unmasked"
    }
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_masked_reply_is_right_or_refused_or_warns() {
    let settings = live::legacy().await.with("MSSQL_WARNINGS", false);
    let settings = settings.with("MSSQL_REQUEST_TIMEOUT", 120);
    let clear = settings.start().await;
    let masked = settings.with("MSSQL_MASK_COLUMNS", MASKS).start().await;
    let mut counts = HashMap::<_, usize>::new();
    for sql in generated().iter().map(String::as_str).chain(PICKED) {
        let outcome = outcome(&clear, &masked, sql).await;
        if sql.contains("CTRY_CD") {
            assert!(matches!(outcome, "right" | "unmasked"), "{outcome}: {sql}");
        }
        *counts.entry(outcome).or_default() += 1;
    }
    println!("{counts:?}");
    // Refusing everything would pass too.
    assert!(
        counts["right"] >= 40 && counts["warned"] >= 10,
        "{counts:?}"
    );
}
