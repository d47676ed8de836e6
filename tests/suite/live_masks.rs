//! What each mask gives on a real engine, and what a guess or a race cannot get past it.

use std::cell::Cell;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::support::assert_mentions;
use crate::support::client::Settings;
use crate::support::live;

const DATABASE: &str = "TestDB_masks";
const OTHER: &str = "TestDB_masks_other";
const STAFF: &str = "CREATE TABLE staff (id int PRIMARY KEY, salary int NULL, contact nvarchar(90) NULL, remark ntext NULL)
GO
INSERT INTO staff (id, salary) VALUES (1, 97531)";
const GUESSES: &str =
    "CREATE VIEW listed AS SELECT v, v AS salary FROM (VALUES (97530), (97531)) t (v)
GO
CREATE TABLE plain (v int NULL)
CREATE TABLE computed (v int NULL, salary AS v + 0)
GO
INSERT INTO plain VALUES (97531) INSERT INTO computed (v) VALUES (97531)
GO
CREATE VIEW renamed AS SELECT v, v AS salary FROM plain";

async fn settings() -> Settings {
    static MADE: OnceCell<()> = OnceCell::const_new();
    let settings = live::settings(DATABASE).await;
    let make = async || {
        for database in [DATABASE, OTHER] {
            live::make_empty(database).await;
            live::execute(database, STAFF).await;
        }
        live::execute(DATABASE, GUESSES).await;
    };
    MADE.get_or_init(make).await;
    settings
        .with("MSSQL_REQUEST_TIMEOUT", 120)
        .with("MSSQL_MASK_COLUMNS", "salary, contact:domain, remark:null")
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn no_token_of_a_guess_equals_a_tables() {
    let mcp = settings().await.start().await;
    for (source, matches) in [
        ("staff", true),
        (&format!("{}.dbo.staff", DATABASE.to_uppercase()), true),
        ("listed", false),
        ("renamed", false),
        ("computed", false),
    ] {
        let sql = format!(
            "SELECT COUNT(*) FROM {source} g JOIN staff s ON s.salary = g.salary OPTION (RECOMPILE)"
        );
        let reply = mcp.query(&sql).await;
        if matches {
            assert_eq!(reply["rows"], json!([[1]]), "{source}: {reply}");
        } else {
            assert_eq!(reply["code"], "QUERY_REFUSED", "{source}: {reply}");
        }
        let both =
            format!("SELECT salary FROM staff WHERE id = 1 UNION ALL SELECT salary FROM {source}");
        let reply = mcp.query(&both).await;
        let rows = reply["rows"].as_array().unwrap();
        assert_eq!(rows[1..].contains(&rows[0]), matches, "{source}: {reply}");
    }
    let here = mcp.query("SELECT salary FROM staff WHERE id = 1").await;
    let there = mcp
        .query(&format!("SELECT salary FROM {OTHER}.dbo.staff"))
        .await;
    assert_mentions(&there["rows"][0][0], "tok_");
    assert_ne!(here["rows"], there["rows"]);
    let reply = mcp.query("SELECT salary FROM renamed").await;
    assert_mentions(&reply["notice"], "equal no other column's");
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn each_connection_has_tokens_of_its_own() {
    let text = std::env::var("MSSQL_TEST_CONNECTION_STRING").unwrap();
    let second = json!([{"name": "second", "connection_string": text, "database": DATABASE}]);
    let mcp = settings()
        .await
        .with("DB_CONNECTIONS", second)
        .start()
        .await;
    let mut tokens = Vec::new();
    for connection in ["default", "second"] {
        let arguments =
            json!({"query": "SELECT salary FROM staff WHERE id = 1", "connection": connection});
        let reply = mcp.call("query", arguments).await;
        assert_mentions(&reply["rows"][0][0], "tok_");
        tokens.push(reply["rows"].clone());
    }
    assert_ne!(tokens[0], tokens[1]);
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_domain_is_a_host_name_or_stars() {
    let cases = [
        ("ann@Mail-1.b.example ", "***@Mail-1.b.example"),
        ("a@b.example (Ann, 555-0101)", "***"),
        ("a@b.example,555-0101", "***"),
        ("a@b.example.555-0101", "***"),
        ("a@b.example,ann.smith", "***"),
        ("@handle", "***"),
        ("@ann.smith", "***"),
        ("ask @ann.smith", "***"),
        ("b.example/@ann.smith", "***"),
        ("a@b.example@handle", "***"),
        ("ann", "***"),
    ];
    let mcp = settings().await.start().await;
    for ((value, _), id) in cases.iter().zip(100..) {
        let insert = format!("INSERT INTO staff (id, contact) VALUES ({id}, N'{value}')");
        live::execute(DATABASE, &insert).await;
    }
    let reply = mcp
        .query("SELECT contact FROM staff WHERE id >= 100 ORDER BY id")
        .await;
    assert_eq!(
        reply["rows"],
        json!(cases.map(|(_, shown)| [shown])),
        "{reply}"
    );
    let reply = mcp
        .query("SELECT ISNULL(contact, 'none'), remark FROM staff WHERE id = 1")
        .await;
    assert_eq!(reply["rows"], json!([["none", null]]), "{reply}");
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_read_that_waits_for_a_new_column_gets_it_masked() {
    let mcp = settings()
        .await
        .with("MSSQL_LOCK_TIMEOUT", 30)
        .start()
        .await;
    let mut other = live::connect(DATABASE).await;
    let mut run = async |sql: String| {
        let reply = other.simple_query(sql).await.unwrap();
        reply.into_results().await.unwrap();
    };
    let scripts = [
        "SELECT * FROM §",
        "SELECT 1\nGO\nSELECT * FROM §",
        "SELECT CAST(salary AS int) FROM §",
        "SELECT t.* FROM § t, sys.all_columns a, sys.types b",
    ];
    for (number, script) in scripts.iter().enumerate() {
        let table = format!("late{number}");
        let script = script.replace('§', &table);
        run(format!(
            "CREATE TABLE {table} (id int) INSERT INTO {table} VALUES (1)"
        ))
        .await;
        mcp.query(&script).await;
        run(format!(
            "BEGIN TRANSACTION ALTER TABLE {table} ADD salary varchar(9)"
        ))
        .await;
        run(format!("UPDATE {table} SET salary = 'zqx'")).await;
        let committing = async {
            tokio::time::sleep(Duration::from_secs(2)).await;
            run("COMMIT".to_owned()).await;
        };
        let (reply, ()) = tokio::join!(mcp.query(&script), committing);
        let reply = reply.to_string();
        assert!(
            reply.contains("tok_") && !reply.contains("zqx"),
            "{script}: {reply}"
        );
    }
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_table_that_keeps_changing_gives_no_internal_error() {
    let mcp = settings().await.start().await;
    let script = "CREATE TABLE churn (id int)\nGO\nINSERT INTO churn VALUES (1)\nGO\n\
        ALTER TABLE churn ADD salary varchar(9) NOT NULL DEFAULT 'zqx'\nGO\nDROP TABLE churn\nGO\n";
    let is_done = Cell::new(false);
    let changing = async {
        let mut other = live::connect(DATABASE).await;
        let mut random = fastrand::Rng::with_seed(3);
        let mut batches = script.split_terminator("\nGO\n").cycle();
        while let Some(batch) = batches.next().filter(|_| !is_done.get()) {
            let reply = other.simple_query(batch).await.unwrap();
            reply.into_results().await.unwrap();
            tokio::time::sleep(Duration::from_millis(random.u64(0..400))).await;
        }
    };
    let reading = async {
        let mut replies: Vec<Value> = Vec::new();
        for _ in 0..8 {
            replies.push(mcp.query("SELECT * FROM churn").await);
        }
        is_done.set(true);
        replies
    };
    let (replies, ()) = tokio::join!(reading, changing);
    for reply in replies {
        assert!(
            reply["code"] != "INTERNAL" && !reply.to_string().contains("zqx"),
            "{reply}"
        );
    }
}

const WRITTEN: &str = "CREATE SCHEMA hr
GO
CREATE TABLE hr.people (id int PRIMARY KEY, pay int NULL)
CREATE TABLE dbo.people (id int PRIMARY KEY)
CREATE TABLE bands (salary int PRIMARY KEY)
CREATE TABLE audit (v int NULL)
CREATE TABLE watched (id int PRIMARY KEY)
GO
INSERT INTO hr.people VALUES (1, 97531)
GO
CREATE FUNCTION dbo.top_pay () RETURNS int AS BEGIN RETURN (SELECT MAX(pay) FROM hr.people) END
GO
CREATE TABLE offers (id int PRIMARY KEY, amount int NULL DEFAULT dbo.top_pay(), made datetime NULL DEFAULT GETDATE(), note varchar(9) DEFAULT 'a' CHECK (note LIKE 'a%'))
CREATE TABLE claims (id int PRIMARY KEY, band int NULL REFERENCES bands (salary), person int NULL REFERENCES hr.people (id))
GO
CREATE TRIGGER copying ON watched AFTER INSERT AS INSERT INTO audit SELECT salary FROM staff
GO
CREATE VIEW everyone AS SELECT id FROM dbo.people";

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_write_cannot_copy_a_value_or_test_a_guess() {
    let settings = settings().await.with("MSSQL_ACCESS_MODE", "full");
    live::execute(DATABASE, WRITTEN).await;
    let mcp = settings
        .with("MSSQL_DENY_TABLES", "hr.people")
        .start()
        .await;
    for (tool, statement, reason) in [
        (
            "execute_write",
            "INSERT INTO watched VALUES (1)",
            "a trigger that names dbo.staff.salary",
        ),
        (
            "execute_write",
            "INSERT INTO offers (id) VALUES (1)",
            "a default that reaches an object",
        ),
        (
            "execute_write",
            "INSERT INTO claims (id, band) VALUES (1, 97531)",
            "dbo.claims.band",
        ),
        (
            "execute_write",
            "INSERT INTO claims (id, person) VALUES (1, 1)",
            "dbo.claims.person",
        ),
        (
            "execute_ddl",
            "ALTER TABLE audit ADD salary int NOT NULL DEFAULT 97531",
            "chosen values",
        ),
    ] {
        let reply = mcp.call(tool, json!({"statement": statement})).await;
        assert_eq!(reply["code"], "QUERY_REFUSED", "{statement}: {reply}");
        assert_mentions(&reply["error"], reason);
    }
    for statement in [
        "INSERT INTO offers (id, amount) VALUES (1, 2)",
        "INSERT INTO claims (id) VALUES (1)",
    ] {
        let reply = mcp
            .call("execute_write", json!({"statement": statement}))
            .await;
        assert_eq!(reply["rows_affected"], 1, "{statement}: {reply}");
    }
    let view = mcp
        .call("describe_object", json!({"name": "everyone"}))
        .await;
    assert_mentions(&view["definition"], "FROM dbo.people");
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_write_that_waits_for_a_new_column_does_not_show_it() {
    let settings = settings().await.with("MSSQL_ACCESS_MODE", "dml");
    let mcp = settings.with("MSSQL_LOCK_TIMEOUT", 30).start().await;
    live::execute(DATABASE, "CREATE TABLE later (id int)").await;
    let script = json!({"statement": "INSERT INTO later (id) VALUES (1); SELECT * FROM later"});
    let calm = mcp.call("execute_write", script.clone()).await;
    assert!(!calm.to_string().contains("withheld"), "{calm}");

    let mut other = live::connect(DATABASE).await;
    let mut run = async |sql: &str| {
        let reply = other.simple_query(sql).await.unwrap();
        reply.into_results().await.unwrap();
    };
    run("BEGIN TRANSACTION ALTER TABLE later ADD salary varchar(9) NOT NULL DEFAULT 'zqx'").await;
    let committing = async {
        tokio::time::sleep(Duration::from_secs(5)).await;
        run("COMMIT").await;
    };
    let (reply, ()) = tokio::join!(mcp.call("execute_write", script), committing);
    assert!(!reply.to_string().contains("zqx"), "{reply}");
}
