//! Scripts of several changes to rows, on a real engine.

use serde_json::json;

use crate::live_writing::{applied, committed, previewed, rows, scratch};
use crate::support::live::{self, SCRATCH};
use crate::support::{assert_has, assert_mentions};

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn an_order_and_its_lines_are_written_together_or_not_at_all() {
    let schema = "CREATE TABLE tx_orders (id int IDENTITY(1001, 1) PRIMARY KEY, customer nvarchar(9) NOT NULL, lines int);
        CREATE TABLE tx_lines (order_id int NOT NULL REFERENCES tx_orders (id), n int NOT NULL, quantity int CHECK (quantity > 0), PRIMARY KEY (order_id, n))";
    let mcp = scratch(schema).await.start().await;
    let script = "BEGIN TRY
        BEGIN TRAN
        INSERT tx_orders (customer) VALUES (?)
        DECLARE @id int = SCOPE_IDENTITY()
        INSERT tx_lines VALUES (@id, 1, 5), (@id, 2, ?)
        UPDATE tx_orders SET lines = @@ROWCOUNT WHERE id = @id
        IF EXISTS (SELECT 1 FROM tx_orders WHERE lines = 2) PRINT 'two' ELSE DELETE tx_lines WHERE n > 0
        COMMIT
        END TRY BEGIN CATCH ROLLBACK END CATCH";
    let failure = mcp
        .call(
            "execute_write",
            json!({"statement": script, "params": ["Ann", 0]}),
        )
        .await;
    assert_has(&failure, json!({"number": 547, "line": 5}));
    assert_mentions(&failure["error"], "Statement 2, at line 5");
    assert_eq!(rows(&mcp, "SELECT * FROM tx_orders").await, json!([]));

    let (preview, commit) = committed(
        &mcp,
        "execute_write",
        json!({"statement": script, "params": ["Ann", 7]}),
    )
    .await;
    let generated = json!({"generated": true});
    assert_has(
        &preview,
        json!({"rows_affected": 4, "messages": ["two"], "statements": [
            {"line": 3, "rows_affected": 1, "after": [[generated, "Ann", null]]},
            {"rows_affected": 2, "after": [[generated, 1, 5], [generated, 2, 7]]},
            {"rows_affected": 1, "after": [[generated, 2]]},
            {"rows_affected": 0},
        ]}),
    );
    let id = &commit["keys"][0]["rows"][0][0];
    assert_eq!(
        rows(&mcp, "SELECT * FROM tx_orders").await,
        json!([[id, "Ann", 2]])
    );
    assert_eq!(
        rows(&mcp, "SELECT order_id, n FROM tx_lines ORDER BY n").await,
        commit["keys"][1]["rows"]
    );
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn nothing_hides_a_count_from_the_cap_or_from_the_commit() {
    let schema = "CREATE TABLE tx_counts (id int PRIMARY KEY, a int); INSERT tx_counts VALUES (1, 0), (2, 0), (3, 0), (4, 0), (5, 0), (6, 0)";
    let settings = scratch(schema).await.with("MSSQL_MAX_WRITE_ROWS", 3);
    let mcp = settings.start().await;
    let hasty = settings
        .with("MSSQL_REQUIRE_WRITE_PREVIEW", false)
        .start()
        .await;
    for (script, expected) in [
        ("UPDATE tx_counts SET a = 1 WHERE id > 0", "touches 6 rows"),
        (
            "UPDATE t SET a = 1 FROM tx_counts t JOIN tx_counts u ON u.id < t.id",
            "touches 5 rows",
        ),
        (
            "INSERT tx_counts (id) SELECT id + 10 FROM tx_counts",
            "touches 6 rows",
        ),
        (
            "UPDATE tx_counts SET a = 1 WHERE id < 3 DELETE tx_counts WHERE id > 3 RETURN",
            "touches 5 rows",
        ),
        (
            "DECLARE @n int = 0 WHILE @n < 6 BEGIN SET @n += 1 UPDATE tx_counts SET a = 1 WHERE id = @n END",
            "at least 4 rows",
        ),
        (
            "BEGIN TRY DELETE tx_counts WHERE id > 0 END TRY BEGIN CATCH RETURN END CATCH",
            "touches 6 rows",
        ),
        (
            "DELETE tx_counts WHERE id = 1 IF @@ROWCOUNT <> 2 ROLLBACK",
            "its own ROLLBACK",
        ),
    ] {
        for client in [&mcp, &hasty] {
            let refusal = client
                .call(
                    "execute_write",
                    json!({"statement": script, "confirmed": true}),
                )
                .await;
            assert_mentions(&refusal["error"], expected);
        }
    }
    // The sum stays the same, and the statements' own counts do not.
    let script =
        "UPDATE tx_counts SET a = 7 WHERE id < 3 AND a = 0\nUPDATE tx_counts SET a = 8 WHERE a = 5";
    let (_, commit) = previewed(&mcp, "execute_write", json!({"statement": script})).await;
    live::execute(SCRATCH, "UPDATE tx_counts SET a = 5 WHERE id = 1").await;
    assert_mentions(
        &mcp.call("execute_write", commit).await,
        "Statement 1, at line 1, now touches 1 rows, not the 2",
    );
    assert_eq!(
        rows(&mcp, "SELECT COUNT(*), SUM(a) FROM tx_counts").await,
        json!([[6, 5]])
    );

    let picked = "SELECT id INTO #picked FROM tx_counts WHERE id > 4\nGO\nUPDATE tx_counts SET a = a + 1 WHERE id IN (SELECT id FROM #picked)";
    for _ in 0..2 {
        assert_has(
            &applied(&mcp, "execute_write", json!({"statement": picked})).await,
            json!({"rows_affected": 2}),
        );
    }
    assert_eq!(
        rows(&mcp, "SELECT SUM(a) FROM tx_counts").await,
        json!([[9]])
    );
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn an_upsert_updates_what_exists_and_inserts_the_rest() {
    let schema = "CREATE TABLE tx_prices (id int IDENTITY PRIMARY KEY, code varchar(5) NOT NULL, price money NOT NULL); INSERT tx_prices VALUES ('a', 1), ('b', 2)";
    let mcp = scratch(schema).await.start().await;
    let upsert = |key, rows| json!({"action": "upsert", "table_name": "tx_prices", "key": key, "rows": rows});
    let by_code = upsert(
        json!(["code"]),
        json!([{"code": "b", "price": 3}, {"price": "4.5", "code": "c"}]),
    );
    let (preview, commit) = committed(&mcp, "modify_rows", by_code).await;
    assert_has(
        &preview,
        json!({"rows_updated": 1, "rows_inserted": 1, "before": [["b", "2.0000"], null]}),
    );
    assert_eq!(commit["keys"][0]["rows"], json!([[3]]));
    applied(
        &mcp,
        "modify_rows",
        upsert(json!([]), json!([{"id": 1, "price": 9}])),
    )
    .await;
    assert_eq!(
        rows(&mcp, "SELECT * FROM tx_prices ORDER BY id").await,
        json!([[1, "a", "9.0000"], [2, "b", "3.0000"], [3, "c", "4.5000"]])
    );

    for (key, given, expected) in [
        (
            json!(["code"]),
            json!([{"code": "x", "price": 1}, {"code": "X", "price": 2}]),
            "Rows 1 and 2 have the same key",
        ),
        (
            json!([]),
            json!([{"id": 7, "price": 1}]),
            "needs a value for code",
        ),
        (json!([]), json!([{"code": "x", "price": 1}]), "lack id"),
        (
            json!(["code"]),
            json!([{"code": "toolong", "price": 1}, {"code": "y", "price": "free"}]),
            "Row 2: price takes a number",
        ),
    ] {
        assert_mentions(&mcp.call("modify_rows", upsert(key, given)).await, expected);
    }
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_script_is_kept_only_if_it_reaches_its_commit() {
    let schema =
        "CREATE TABLE tx_ends (id int PRIMARY KEY, n int); INSERT tx_ends VALUES (1, 0), (2, 0)";
    let mcp = scratch(schema).await.start().await;
    let script = |ending: &str| json!({"statement": format!("BEGIN TRAN UPDATE tx_ends SET n = n + 1 WHERE id <= 2 {ending}")});
    for (ending, reason) in [
        (
            "IF @@ROWCOUNT <> 1 RETURN COMMIT",
            "without reaching its COMMIT",
        ),
        (
            "IF @@ROWCOUNT = 1 BEGIN COMMIT END",
            "without reaching its COMMIT",
        ),
        ("IF @@ROWCOUNT = 1 COMMIT ELSE ROLLBACK", "its own ROLLBACK"),
    ] {
        assert_mentions(&mcp.call("execute_write", script(ending)).await, reason);
    }
    for ending in [
        "IF @@ROWCOUNT = 2 COMMIT ELSE ROLLBACK",
        "IF @@TRANCOUNT > 0 COMMIT",
        "\nGO\nCOMMIT",
    ] {
        committed(&mcp, "execute_write", script(ending)).await;
    }
    assert_eq!(rows(&mcp, "SELECT n FROM tx_ends").await, json!([[3], [3]]));
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn returned_rows_and_a_sample_keep_their_own_columns() {
    let schema = "CREATE TABLE tx_both (id int PRIMARY KEY)";
    let mcp = scratch(schema).await.start().await;
    let script = "INSERT tx_both (id) VALUES (60); SELECT COUNT(*) n FROM tx_both";
    let (preview, _) = previewed(&mcp, "execute_write", json!({"statement": script})).await;
    assert_has(
        &preview,
        json!({"rows": [[1]], "statements": [{"after": [[60]]}]}),
    );
}
