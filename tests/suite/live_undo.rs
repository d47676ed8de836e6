//! Undo on a real engine. The tables are read before and after.

use serde_json::{Value, json};

use crate::live_writing::{applied, committed, previewed, rows, scratch};
use crate::support::client::Mcp;
use crate::support::live::{self, SCRATCH};
use crate::support::{assert_has, assert_mentions};

async fn write(mcp: &Mcp, statement: &str) -> Value {
    committed(mcp, "execute_write", json!({"statement": statement}))
        .await
        .1
}

fn undoing(commit: &Value) -> Value {
    assert!(commit["undo_id"].is_string(), "{commit}");
    json!({"undo_id": commit["undo_id"]})
}

fn random_statement(random: &mut fastrand::Rng, serial: &mut u32) -> String {
    *serial += 1;
    let text = ["NULL", "N''", "N'a '", "N'A'", "N'é中😀'", "N'it''s'"][random.usize(..6)];
    let sum = ["NULL", "0.0001", "-922337203685477.5808", "12.5"][random.usize(..4)];
    let third = random.u8(..3);
    match random.u8(..8) {
        0 => format!(
            "INSERT un_parents (name, amount, kind) VALUES ({text}, {sum}, {third}), (N'{serial}', 1, 0)"
        ),
        1 => format!(
            "INSERT un_parents (name) VALUES ({text}) INSERT un_children VALUES (SCOPE_IDENTITY(), {serial}, {text})"
        ),
        2 => format!("UPDATE un_parents SET name = {text}, amount = {sum} WHERE kind = {third}"),
        3 => format!("UPDATE un_parents SET name = LEFT(name + N'!', 9) WHERE kind <> {third}"),
        4 => format!(
            "UPDATE un_children SET n = n + 1000 * {serial}, note = {text} WHERE parent IN (SELECT id FROM un_parents WHERE kind = {third})"
        ),
        5 => format!(
            "DELETE un_children WHERE parent IN (SELECT id FROM un_parents WHERE kind = {third}) DELETE un_parents WHERE kind = {third}"
        ),
        6 => format!(
            "INSERT un_children SELECT id, {serial}, name FROM un_parents WHERE kind = {third}"
        ),
        _ => format!(
            "DELETE c FROM un_children c JOIN un_parents p ON p.id = c.parent WHERE p.kind = {third}"
        ),
    }
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn random_changes_are_undone_to_the_byte() {
    let schema = "CREATE TABLE un_parents (id int IDENTITY PRIMARY KEY, name nvarchar(9), amount money, made datetime2 DEFAULT SYSDATETIME(), kind int DEFAULT 1, twice AS id * 2);
        CREATE TABLE un_children (parent int NOT NULL REFERENCES un_parents (id), n int NOT NULL, note nvarchar(max), PRIMARY KEY (parent, n));
        INSERT un_parents (name, kind) VALUES ('a', 0), ('b', 1), ('c', 2), ('d', 0); INSERT un_children VALUES (1, 0, 'x'), (2, 0, NULL), (3, 0, '')";
    let mcp = scratch(schema)
        .await
        .with("MSSQL_MAX_WRITE_ROWS", 1_000)
        .start()
        .await;
    let state = async || {
        let parents = rows(
            &mcp,
            "SELECT id, name, CAST(amount AS decimal(19, 4)), made FROM un_parents ORDER BY id",
        )
        .await;
        json!([
            parents,
            rows(&mcp, "SELECT * FROM un_children ORDER BY parent, n").await
        ])
    };
    let (mut random, mut serial) = (fastrand::Rng::with_seed(1433), 0);
    let mut undone = 0;
    for _ in 0..4 {
        let mut history = Vec::new();
        for _ in 0..3 {
            let before = state().await;
            let (tool, arguments) = if random.u8(..4) == 0 {
                let parent = &before[0][0][0];
                let given = json!([{"parent": parent, "n": 0, "note": "up"}, {"parent": parent, "n": -1 - serial as i64, "note": null}]);
                serial += 1;
                (
                    "modify_rows",
                    json!({"action": "upsert", "table_name": "un_children", "rows": given}),
                )
            } else {
                let mut statements: Vec<_> = (0..random.usize(1..5))
                    .map(|_| random_statement(&mut random, &mut serial))
                    .collect();
                statements.push("INSERT un_parents (name) VALUES (N'last')".to_owned());
                ("execute_write", json!({"statement": statements.join("\n")}))
            };
            let (preview, commit) = committed(&mcp, tool, arguments.clone()).await;
            assert_eq!(preview["undoable"], true, "{arguments} {preview}");
            history.push((before, commit, arguments));
        }
        // The first of each round stays, so that later rounds start from other rows.
        for (before, commit, arguments) in history.drain(1..).rev() {
            applied(&mcp, "undo", undoing(&commit)).await;
            assert_eq!(state().await, before, "{arguments}");
            undone += 1;
        }
    }
    assert_eq!(undone, 8);
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn every_type_comes_back() {
    let seed = include_str!("../../test-data/01-init-db.sql");
    let columns = seed
        .split("CREATE TABLE test.AllTypes")
        .nth(1)
        .unwrap()
        .split(';')
        .next()
        .unwrap();
    let mcp = scratch(&format!("CREATE TABLE un_types{columns}; ALTER TABLE un_types ADD PRIMARY KEY (id); ALTER TABLE un_types DROP COLUMN a_variant"))
        .await
        .start()
        .await;
    let original = mcp
        .call(
            "query",
            json!({"query": "SELECT * INTO #types FROM test.AllTypes ALTER TABLE #types DROP COLUMN a_variant SELECT * FROM #types ORDER BY id", "database": "TestDB"}),
        )
        .await;
    let names = || {
        original["columns"]
            .as_array()
            .unwrap()
            .iter()
            .map(|column| column["name"].as_str().unwrap())
    };
    let object = |row: &Value| names().zip(row.as_array().unwrap().clone()).collect();
    let given: Vec<Value> = original["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(object)
        .collect();
    let (_, inserted) = committed(
        &mcp,
        "modify_rows",
        json!({"action": "upsert", "table_name": "un_types", "rows": given}),
    )
    .await;
    let deleted = write(&mcp, "DELETE un_types WHERE id > 0").await;
    applied(&mcp, "undo", undoing(&deleted)).await;
    assert_eq!(
        rows(&mcp, "SELECT * FROM un_types ORDER BY id").await,
        original["rows"]
    );
    applied(&mcp, "undo", undoing(&inserted)).await;
    assert_eq!(rows(&mcp, "SELECT * FROM un_types").await, json!([]));
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn an_undo_is_refused_where_it_would_lose_later_work() {
    let schema = "CREATE TABLE un_notes (id int PRIMARY KEY, body nvarchar(9), other int); INSERT un_notes VALUES (1, 'secret1', 0);
        CREATE TABLE un_tags (note int PRIMARY KEY REFERENCES un_notes (id) ON DELETE CASCADE)";
    let folder = tempfile::tempdir().unwrap();
    let audit = folder.path().join("audit");
    let settings = scratch(schema)
        .await
        .with("MSSQL_AUDIT_LOG", audit.display())
        .with("MSSQL_AUDIT_PARAMETERS", true);
    let mcp = settings.start().await;
    let updated = write(&mcp, "UPDATE un_notes SET body = 'new' WHERE id = 1").await;
    for later in ["body = 'NEW'", "body = 'new '", "body = NULL", "other = 1"] {
        let (_, commit) = previewed(&mcp, "undo", undoing(&updated)).await;
        live::execute(SCRATCH, &format!("UPDATE un_notes SET {later}")).await;
        assert_mentions(
            &mcp.call("undo", commit).await,
            "Rows have changed since that write in dbo.un_notes",
        );
        live::execute(SCRATCH, "UPDATE un_notes SET body = 'new', other = 0").await;
    }
    let inserted = write(&mcp, "INSERT un_notes (id) VALUES (2)").await;
    live::execute(SCRATCH, "INSERT un_tags VALUES (2)").await;
    assert_mentions(
        &mcp.call("undo", undoing(&inserted)).await,
        "Later rows refer to",
    );
    assert_has(
        &mcp.call("undo", json!({})).await,
        json!({"writes": [{"undo_id": inserted["undo_id"]}, {"tables": ["dbo.un_notes"]}]}),
    );

    let mut elsewhere = undoing(&updated);
    elsewhere["database"] = json!("TestDB");
    assert_has(
        &mcp.call("undo", elsewhere).await,
        json!({"code": "INVALID_ARGUMENT"}),
    );
    applied(&mcp, "undo", undoing(&updated)).await;
    assert_eq!(
        rows(&mcp, "SELECT body FROM un_notes WHERE id = 1").await,
        json!([["secret1"]])
    );
    assert_has(
        &mcp.call("undo", undoing(&updated)).await,
        json!({"code": "NOT_FOUND"}),
    );
    let log = std::fs::read_to_string(audit).unwrap();
    assert!(log.contains("mssql_undo") && !log.contains("secret1"));

    let again = write(&mcp, "UPDATE un_notes SET other = 5 WHERE id = 1").await;
    live::execute(SCRATCH, "ALTER TABLE un_notes ADD extra int").await;
    assert_mentions(&mcp.call("undo", undoing(&again)).await, "has been altered");
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_preview_says_why_undo_cannot_be_whole() {
    let schema = "CREATE TABLE un_heap (a int); CREATE TABLE un_fired (id int PRIMARY KEY); CREATE TABLE un_masked (id int PRIMARY KEY, email varchar(9), a int);
        CREATE TABLE un_top (id int PRIMARY KEY); CREATE TABLE un_under (id int REFERENCES un_top (id) ON DELETE CASCADE);
        INSERT un_top VALUES (1); INSERT un_masked VALUES (1, 'planted', 0)\nGO\nCREATE TRIGGER un_fire ON un_fired AFTER DELETE AS RETURN";
    let mcp = scratch(schema)
        .await
        .with("MSSQL_MASK_COLUMNS", "email")
        .start()
        .await;
    for (statement, reason) in [
        ("INSERT un_heap VALUES (1)", "has no key"),
        ("INSERT un_fired VALUES (1)", "has triggers"),
        ("DELETE un_top WHERE id = 1", "cascades"),
        ("UPDATE un_masked SET a = 1 WHERE id = 1", "masked"),
    ] {
        let replies = committed(&mcp, "execute_write", json!({"statement": statement})).await;
        for reply in <[Value; 2]>::from(replies) {
            assert_has(&reply, json!({"undoable": false, "undo_id": null}));
            assert_mentions(&reply["why_not_undoable"], reason);
            assert!(!reply.to_string().contains("planted"), "{reply}");
        }
    }
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_row_with_long_random_text_is_changed_and_taken_back() {
    // Random text cannot be compressed, so the server stores it outside its row.
    let mut random = fastrand::Rng::with_seed(1433);
    let mut text = || String::from_iter((0..3_000).map(|_| random.alphanumeric()));
    let (old, new) = (text(), text());
    let schema = format!(
        "CREATE TABLE un_long (id int PRIMARY KEY, body nvarchar(max)); INSERT un_long VALUES (1, '{old}')"
    );
    let settings = scratch(&schema).await.with("MSSQL_POOL_MAX", 1);
    let settings = settings.with("MSSQL_REQUIRE_WRITE_PREVIEW", false);
    let mcp = settings.start().await;
    for statement in [
        format!("UPDATE un_long SET body = '{new}' WHERE id = 1"),
        format!("INSERT un_long VALUES (2, '{new}')"),
        "DELETE un_long WHERE id = 1".to_owned(),
    ] {
        // A commit that fails must leave nothing on the socket that stops the next.
        let failing = format!("{statement}; SELECT 1 / 0");
        let failing = json!({"statement": failing, "confirmed": true});
        assert_eq!(mcp.call("execute_write", failing).await["number"], 8134);

        let commit = write(&mcp, &statement).await;
        applied(&mcp, "undo", undoing(&commit)).await;
        assert_eq!(rows(&mcp, "SELECT * FROM un_long").await, json!([[1, old]]));
    }
}
