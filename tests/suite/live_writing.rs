//! Writes on a real engine. Each claim is checked by reading the table afterwards.

use serde_json::{Value, json};

use crate::support::client::{Mcp, Settings};
use crate::support::live::{self, SCRATCH};
use crate::support::proxy::{Cut, Proxy};
use crate::support::{assert_has, assert_mentions};

/// With a table of that name: ids 1 to 5, each with a balance of 10.
async fn with_accounts(table: &str) -> Settings {
    let settings = live::settings(SCRATCH)
        .await
        .with("MSSQL_ACCESS_MODE", "full")
        .with("MSSQL_MAX_WRITE_ROWS", 3);
    let columns = "id int PRIMARY KEY, balance int NOT NULL CHECK (balance >= 0), note varchar(5) NULL DEFAULT 'new'";
    live::execute(SCRATCH, &format!("CREATE TABLE {table} ({columns}); INSERT INTO {table} (id, balance) VALUES (1, 10), (2, 10), (3, 10), (4, 10), (5, 10)")).await;
    settings
}

async fn total(mcp: &Mcp, table: &str) -> i64 {
    let reply = mcp
        .query(&format!("SELECT SUM(balance) FROM {table}"))
        .await;
    reply["rows"][0][0]
        .as_i64()
        .unwrap_or_else(|| panic!("{reply}"))
}

/// The arguments that commit what these preview.
pub async fn previewed(mcp: &Mcp, tool: &str, mut arguments: Value) -> (Value, Value) {
    let preview = mcp.call(tool, arguments.clone()).await;
    assert!(
        preview.to_string().starts_with(r#"{"committed":false"#),
        "{preview}"
    );
    arguments["preview_token"] = preview["preview_token"].clone();
    (preview, arguments)
}

/// The preview, after the commit has succeeded.
pub async fn applied(mcp: &Mcp, tool: &str, arguments: Value) -> Value {
    committed(mcp, tool, arguments).await.0
}

/// The replies to the preview and to the commit.
pub async fn committed(mcp: &Mcp, tool: &str, arguments: Value) -> (Value, Value) {
    let (preview, commit) = previewed(mcp, tool, arguments).await;
    let reply = mcp.call(tool, commit).await;
    assert_has(&reply, json!({"committed": true}));
    if preview["rows_affected"].is_number() {
        assert_eq!(reply["rows_affected"], preview["rows_affected"]);
    }
    (preview, reply)
}

pub async fn rows(mcp: &Mcp, query: &str) -> Value {
    let reply = mcp.query(query).await;
    assert!(reply["rows"].is_array(), "{reply}");
    reply["rows"].clone()
}

pub async fn scratch(schema: &str) -> Settings {
    let settings = live::settings(SCRATCH).await;
    live::execute(SCRATCH, schema).await;
    settings
        .with("MSSQL_ACCESS_MODE", "full")
        .with("MSSQL_REQUEST_TIMEOUT", 120)
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn only_a_fresh_matching_token_commits_and_only_once() {
    let settings = with_accounts("tokens").await;
    let mcp = settings.start().await;
    let write = json!({"statement": "UPDATE tokens SET balance = balance + ? WHERE id <= 2", "params": [1]});
    let (preview, commit) = previewed(&mcp, "execute_write", write.clone()).await;
    assert_has(&preview, json!({"rows_affected": 2}));
    for (key, value) in [
        ("params", json!([100])),
        (
            "statement",
            json!("UPDATE tokens SET balance = balance + ? WHERE id >= 4"),
        ),
        ("database", json!("TestDB")),
    ] {
        let mut other = commit.clone();
        other[key] = value;
        assert_eq!(
            mcp.call("execute_write", other).await["code"],
            "PREVIEW_TOKEN_INVALID"
        );
    }
    assert_eq!(total(&mcp, "tokens").await, 50);

    let (first, second) = tokio::join!(
        mcp.call("execute_write", commit.clone()),
        mcp.call("execute_write", commit.clone())
    );
    assert_eq!(
        [&first, &second]
            .iter()
            .filter(|reply| reply["committed"] == true)
            .count(),
        1,
        "{first} {second}"
    );
    assert_eq!(
        mcp.call("execute_write", commit).await["code"],
        "PREVIEW_TOKEN_INVALID"
    );
    assert_eq!(total(&mcp, "tokens").await, 52);

    let hasty = settings.with("MSSQL_PREVIEW_TTL", 1).start().await;
    let (_, commit) = previewed(&hasty, "execute_write", write).await;
    tokio::time::sleep(std::time::Duration::from_millis(1_100)).await;
    assert_eq!(
        hasty.call("execute_write", commit).await["code"],
        "PREVIEW_TOKEN_INVALID"
    );
    assert_eq!(total(&mcp, "tokens").await, 52);
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_changed_count_the_cap_or_an_error_writes_nothing() {
    let settings = with_accounts("limits").await;
    let (mcp, unpreviewed) = (
        settings.start().await,
        settings
            .with("MSSQL_REQUIRE_WRITE_PREVIEW", false)
            .start()
            .await,
    );
    let (_, grown) = previewed(
        &mcp,
        "execute_write",
        json!({"statement": "UPDATE limits SET balance = 1 WHERE id > 4"}),
    )
    .await;
    let (_, failing) = previewed(
        &mcp,
        "execute_write",
        json!({"statement": "UPDATE limits SET balance = balance - 10 WHERE id <= 3"}),
    )
    .await;
    live::execute(
        SCRATCH,
        "INSERT INTO limits (id, balance) VALUES (6, 1); UPDATE limits SET balance = 9 WHERE id = 3",
    )
    .await;
    assert_mentions(&mcp.call("execute_write", grown).await, "2 rows, not the 1");
    assert_has(
        &mcp.call("execute_write", failing).await,
        json!({"code": "SQL_ERROR", "number": 547}),
    );
    for client in [&mcp, &unpreviewed] {
        assert_eq!(
            client
                .call(
                    "execute_write",
                    json!({"statement": "DELETE FROM limits WHERE id > 0", "confirmed": true})
                )
                .await["code"],
            "ROW_LIMIT"
        );
        let filters = json!([{"column": "id", "operator": "IS NOT NULL"}]);
        assert_eq!(
            client
                .call(
                    "modify_rows",
                    json!({"action": "delete", "table_name": "limits", "filters": filters, "confirmed": true})
                )
                .await["code"],
            "ROW_LIMIT"
        );
    }
    let returning = json!({"statement": "UPDATE limits SET balance = 0 OUTPUT inserted.id WHERE id > 0", "confirmed": true});
    assert!(unpreviewed.call("execute_write", returning).await["code"].is_string());
    assert_eq!(
        mcp.query("UPDATE limits SET balance = 0 WHERE id = 1")
            .await["code"],
        "QUERY_REFUSED"
    );
    assert_eq!(total(&mcp, "limits").await, 50);
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_link_cut_around_the_commit_gives_the_truth_or_says_that_it_is_unknown() {
    let (settings, (host, port)) = (
        live::settings(SCRATCH)
            .await
            .with("MSSQL_ACCESS_MODE", "dml"),
        live::address(),
    );
    live::execute(SCRATCH, "CREATE TABLE cuts (attempt int)").await;
    let proxy = Proxy::down(
        tokio::net::lookup_host((host.as_str(), port))
            .await
            .unwrap()
            .find(|address| address.is_ipv4())
            .unwrap(),
    );
    proxy.bring_up();
    let (direct, mcp) = (
        settings.start().await,
        settings
            .with("MSSQL_HOST", format!("127.0.0.1,{}", proxy.port))
            .with("MSSQL_HOST_NAME_IN_CERTIFICATE", host)
            .start()
            .await,
    );
    let mut outcomes = Vec::new();
    for cut in [Cut::Before, Cut::Halfway, Cut::After] {
        for writes in 0.. {
            let script =
                "INSERT cuts VALUES (?)\nGO\nINSERT cuts VALUES (@p1) INSERT cuts VALUES (@p1)";
            let insert = json!({"statement": script, "params": [outcomes.len()]});
            let (_, commit) = previewed(&mcp, "execute_write", insert).await;
            proxy.plan_cut(writes, cut);
            outcomes.push(
                mcp.call("execute_write", commit.clone()).await["code"]
                    .as_str()
                    .unwrap_or("committed")
                    .to_owned(),
            );
            assert_eq!(
                mcp.call("execute_write", commit).await["code"],
                "PREVIEW_TOKEN_INVALID"
            );
            if proxy.cancel_cut() {
                break;
            }
        }
    }
    // Read last, since a write whose link was cut may still have been running.
    let mut seen = std::collections::BTreeSet::new();
    for (attempt, outcome) in outcomes.iter().enumerate() {
        let rows = direct
            .call("query", json!({"query": "SELECT COUNT(*) FROM cuts WHERE attempt = ?", "params": [attempt]}))
            .await;
        seen.insert(format!("{outcome} {}", rows["rows"][0][0]));
    }
    assert_eq!(
        Vec::from_iter(seen),
        ["OUTCOME_UNKNOWN 0", "OUTCOME_UNKNOWN 3", "committed 3"],
        "{outcomes:?}"
    );
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn everyday_statements_preview_and_commit() {
    let mcp = with_accounts("forms").await.start().await;
    let write = async |statement: &str| {
        applied(&mcp, "execute_write", json!({"statement": statement})).await
    };
    assert_has(
        &write("INSERT INTO forms (id, balance) VALUES (6, 1);").await,
        json!({"rows_affected": 1, "after": [[6, 1, "new"]]}),
    );
    assert_has(
        &write("DELETE FROM forms WHERE id = 5 -- the last").await,
        json!({"before": [[5, 10, "new"]]}),
    );
    assert_has(
        &write("UPDATE forms SET balance = 11 WHERE id = 1").await,
        json!({"before": [[1, 10]], "after": [[1, 11]]}),
    );
    write("UPDATE f SET balance = g.balance FROM forms AS f JOIN forms AS g ON g.id = f.id - 1 WHERE f.id = 2").await;
    write("WITH picked AS (SELECT 3 AS id) DELETE FROM forms WHERE id IN (SELECT id FROM picked)")
        .await;
    let returning = "DELETE TOP (1) FROM forms OUTPUT deleted.id WHERE id = 4";
    if live::is_babelfish(&mcp).await {
        assert_eq!(
            mcp.call("execute_write", json!({"statement": returning}))
                .await["code"],
            "UNSUPPORTED"
        );
        write("DELETE TOP (1) FROM forms WHERE id = 4").await;
    } else {
        assert_has(&write(returning).await, json!({"rows": [[4]]}));
        let merge = "MERGE forms AS f USING (VALUES (6)) AS s(id) ON f.id = s.id WHEN MATCHED THEN UPDATE SET note = 'seen';";
        assert_has(
            &write(merge).await,
            json!({"before": [[6, "new"]], "after": [[6, "seen"]]}),
        );
    }
    assert_eq!(
        mcp.query("SELECT id, balance FROM forms ORDER BY id").await["rows"],
        json!([[1, 11], [2, 11], [6, 1]])
    );
    assert_mentions(
        &mcp.call(
            "execute_write",
            json!({"statement": "UPDATE forms SET balance = 1 WHERE blance = 2"}),
        )
        .await["hint"],
        "Did you mean balance",
    );
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_preview_names_triggers_and_cascades_and_undoes_them() {
    let mcp = with_accounts("parents").await.start().await;
    let script =
        "CREATE TABLE children (id int PRIMARY KEY, parent int REFERENCES parents (id) ON DELETE CASCADE, balance int);
        CREATE TABLE grandchildren (child int REFERENCES children (id) ON DELETE SET NULL);
        INSERT INTO children VALUES (1, 1, 7), (2, 2, 7)\nGO
        CREATE TRIGGER on_parents ON parents AFTER DELETE AS UPDATE children SET balance = balance + 1";
    live::execute(SCRATCH, script).await;
    let (preview, commit) = previewed(
        &mcp,
        "execute_write",
        json!({"statement": "DELETE FROM parents WHERE id = 1"}),
    )
    .await;
    assert_has(
        &preview,
        json!({"rows_affected": 1, "triggers": [{"name": "on_parents"}], "cascades": [{"table": "dbo.children"}, {"effect": "set null"}]}),
    );
    assert_eq!(total(&mcp, "children").await, 14);
    assert_has(
        &mcp.call("execute_write", commit).await,
        json!({"committed": true, "rows_affected": 1}),
    );
    assert_eq!(total(&mcp, "children").await, 8);
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn structured_rows_are_typed_from_the_catalog() {
    let mcp = with_accounts("structured").await.start().await;
    let modify = async |mut arguments: Value| {
        arguments["table_name"] = json!("STRUCTURED");
        applied(&mcp, "modify_rows", arguments).await
    };
    let inserted = modify(json!({"action": "insert", "rows": [{"id": 6, "balance": "1", "note": "é'--"}, {"ID": 7, "balance": 2}, {"id": 8, "balance": 3, "note": null}]})).await;
    assert_eq!(inserted["after"][1], json!([7, 2, {"default": true}]));
    let filters = json!([{"column": "id", "operator": "in", "value": [1, 6]}, {"column": "note", "operator": "LIKE", "value": "n%"}]);
    assert_has(
        &modify(json!({"action": "update", "set": {"balance": 0}, "filters": filters})).await,
        json!({"before": [[1, 10]], "after": [[1, 0]]}),
    );
    modify(json!({"action": "delete", "filters": [{"column": "id", "operator": ">=", "value": 2}, {"column": "id", "operator": "<", "value": 5}]})).await;
    for note in ["too long", "中"] {
        let row = json!({"action": "insert", "table_name": "structured", "rows": [{"id": 9, "balance": 1, "note": note}]});
        // Babelfish stores a varchar as UTF-8, whatever its collation.
        if note.is_ascii() || !live::is_babelfish(&mcp).await {
            assert_eq!(
                mcp.call("modify_rows", row).await["code"],
                "INVALID_ARGUMENT"
            );
        }
    }
    assert_eq!(
        mcp.query("SELECT * FROM structured ORDER BY id").await["rows"],
        json!([
            [1, 0, "new"],
            [5, 10, "new"],
            [6, 1, "é'--"],
            [7, 2, "new"],
            [8, 3, null]
        ])
    );
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_value_that_was_read_can_be_written_back_unchanged() {
    let mcp = live::settings(SCRATCH)
        .await
        .with("MSSQL_ACCESS_MODE", "dml")
        .start()
        .await;
    let seed = include_str!("../../test-data/01-init-db.sql");
    live::execute(
        SCRATCH,
        &format!(
            "CREATE TABLE copies{}",
            seed.split("CREATE TABLE test.AllTypes")
                .nth(1)
                .unwrap()
                .split(';')
                .next()
                .unwrap()
        ),
    )
    .await;
    let original = mcp
        .call(
            "query",
            json!({"query": "SELECT * FROM test.AllTypes ORDER BY id", "database": "TestDB"}),
        )
        .await;
    let names = || {
        original["columns"]
            .as_array()
            .unwrap()
            .iter()
            .map(|column| column["name"].as_str().unwrap())
    };
    let rows: Vec<Value> = original["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| names().zip(row.as_array().unwrap().clone()).collect())
        .collect();
    applied(
        &mcp,
        "modify_rows",
        json!({"action": "insert", "table_name": "copies", "rows": rows}),
    )
    .await;
    assert_eq!(
        mcp.query("SELECT * FROM copies ORDER BY id").await["rows"],
        original["rows"]
    );
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn ddl_is_previewed_without_running_and_says_what_is_lost() {
    let mcp = with_accounts("shapes").await.start().await;
    let change = async |statement: &str| {
        applied(&mcp, "execute_ddl", json!({"statement": statement})).await["objects"][0].clone()
    };
    assert_has(
        &change("CREATE VIEW shape_notes AS SELECT note FROM shapes").await,
        json!({"exists": false}),
    );
    change(
        "CREATE PROCEDURE shape_total AS BEGIN DECLARE @n int; SELECT @n = SUM(balance) FROM shapes; SELECT @n; END",
    )
    .await;
    change("CREATE INDEX by_balance ON shapes (balance)").await;
    change("CREATE SCHEMA extra").await;
    let (column, _) = previewed(
        &mcp,
        "execute_ddl",
        json!({"statement": "ALTER TABLE shapes DROP COLUMN note"}),
    )
    .await;
    assert_mentions(
        &column["objects"][0]["dropped_columns"][0]["used_by"],
        "dbo.shape_notes",
    );
    let (table, _) = previewed(
        &mcp,
        "execute_ddl",
        json!({"statement": "DROP TABLE shapes"}),
    )
    .await;
    assert_has(
        &table["objects"],
        json!([{"row_count": 5, "used_by": [{"type": "view"}, {"type": "procedure"}]}]),
    );
    let (_, failing) = previewed(
        &mcp,
        "execute_ddl",
        json!({"statement": "CREATE UNIQUE INDEX once ON shapes (balance)"}),
    )
    .await;
    assert_eq!(mcp.call("execute_ddl", failing).await["code"], "SQL_ERROR");
    assert_eq!(total(&mcp, "shapes").await, 50);

    assert_mentions(
        &change("DROP VIEW shape_notes").await["definition"],
        "SELECT note",
    );
    assert_mentions(
        &change("TRUNCATE TABLE shapes").await["loses"],
        "all its rows",
    );
    assert_eq!(
        mcp.query("SELECT COUNT(*) FROM shapes").await["rows"],
        json!([[0]])
    );
    change("DROP TABLE shapes").await;
    assert_eq!(
        mcp.call("describe_table", json!({"table_name": "shapes"}))
            .await["code"],
        "NOT_FOUND"
    );
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_procedure_returns_everything_and_commits_only_when_confirmed() {
    let settings = with_accounts("payouts")
        .await
        .with("MSSQL_ALLOWED_PROCEDURES", "test.*, dbo.pay");
    let script = "CREATE PROCEDURE pay @amount int = 1 AS BEGIN BEGIN TRANSACTION; UPDATE payouts SET balance = balance + @amount WHERE id = 1; COMMIT;
        IF @amount > 99 RAISERROR ('Too much.', 16, 1); END\nGO\nCREATE PROCEDURE pay_all AS UPDATE payouts SET balance = 0";
    live::execute(SCRATCH, script).await;
    let (mcp, reader) = (
        settings.start().await,
        settings.with("MSSQL_ACCESS_MODE", "readonly").start().await,
    );
    let lookup = |name: &str| json!({"procedure_name": "ordersof", "database": "TestDB", "parameters": {"@name": name}});
    assert_has(
        &reader
            .call("execute_procedure", lookup("Alder Books"))
            .await,
        json!({"committed": false, "rows": [[10], [11]], "return_value": 7, "messages": ["Looking up orders"]}),
    );
    assert_mentions(
        &reader
            .call("execute_procedure", lookup("Alder Books"))
            .await["output_parameters"],
        r#"{"Total":"5.7500"}"#,
    );
    assert_mentions(
        &reader
            .call("execute_procedure", lookup(&"x".repeat(41)))
            .await,
        "at most 40 characters",
    );

    assert_has(
        &reader
            .call(
                "execute_procedure",
                json!({"procedure_name": "pay", "confirmed": true}),
            )
            .await,
        json!({"committed": false}),
    );
    assert_has(
        &mcp.call("execute_procedure", json!({"procedure_name": "pay"}))
            .await,
        json!({"committed": false}),
    );
    assert_has(
        &mcp.call(
            "execute_procedure",
            json!({"procedure_name": "pay", "parameters": {"amount": 100}, "confirmed": true}),
        )
        .await,
        json!({"code": "SQL_ERROR", "error": "Too much."}),
    );
    assert_eq!(
        mcp.call(
            "execute_procedure",
            json!({"procedure_name": "pay_all", "confirmed": true})
        )
        .await["code"],
        "QUERY_REFUSED"
    );
    assert_eq!(total(&mcp, "payouts").await, 50);
    assert_has(
        &mcp.call(
            "execute_procedure",
            json!({"procedure_name": "pay", "confirmed": true}),
        )
        .await,
        json!({"committed": true}),
    );
    assert_eq!(total(&mcp, "payouts").await, 51);

    let tidy = "CREATE PROCEDURE pay AS BEGIN TRY BEGIN TRANSACTION; UPDATE payouts SET balance = -1 WHERE id = 1; \
        COMMIT; END TRY BEGIN CATCH ROLLBACK; THROW; END CATCH";
    live::execute(SCRATCH, &format!("DROP PROCEDURE pay\nGO\n{tidy}")).await;
    for client in [&reader, &mcp] {
        assert_has(
            &client
                .call(
                    "execute_procedure",
                    json!({"procedure_name": "pay", "confirmed": true}),
                )
                .await,
            json!({"code": "SQL_ERROR", "number": 547}),
        );
    }
    let old = "CREATE PROCEDURE pay @left int = 0 OUTPUT AS BEGIN UPDATE payouts SET balance = 0 WHERE id = 1; \
        SET @left = 3; RAISERROR ('No funds.', 16, 1); RETURN 7; END";
    live::execute(SCRATCH, &format!("DROP PROCEDURE pay\nGO\n{old}")).await;
    assert_mentions(
        &reader
            .call("execute_procedure", json!({"procedure_name": "pay"}))
            .await["error"],
        r#"No funds. It then returned 7, with the outputs {"left":3}"#,
    );
    assert_eq!(total(&mcp, "payouts").await, 51);

    // Babelfish reports no commit, and drops the temporary table that would show one.
    if live::is_babelfish(&mcp).await {
        return;
    }
    let escaping = "CREATE PROCEDURE pay AS BEGIN WHILE @@TRANCOUNT > 0 COMMIT; RAISERROR ('Too late.', 16, 1); END";
    live::execute(SCRATCH, &format!("DROP PROCEDURE pay\nGO\n{escaping}")).await;
    for client in [&reader, &mcp] {
        let failure = client
            .call(
                "execute_procedure",
                json!({"procedure_name": "pay", "confirmed": true}),
            )
            .await;
        assert!(
            failure["code"] == "OUTCOME_UNKNOWN" && failure.to_string().contains("Too late"),
            "{failure}"
        );
    }
}
