//! Migrations as tools write them, on a real engine.

use serde_json::{Value, json};

use crate::live_writing::{committed, previewed, rows, scratch};
use crate::support::client::Mcp;
use crate::support::live;
use crate::support::{assert_has, assert_mentions};

const BOOKS: &str = "CREATE TABLE Books (Id int PRIMARY KEY, Pages int NULL CHECK (Pages > 0)); \
    INSERT Books VALUES (1, 100), (2, 250)";

async fn migrate(mcp: &Mcp, statement: &str) -> Value {
    let (_, commit) = previewed(mcp, "execute_ddl", json!({"statement": statement})).await;
    mcp.call("execute_ddl", commit).await
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_tools_script_commits_what_it_would_if_it_were_sent_directly() {
    let settings = scratch("PRINT 1").await;
    let (ours, direct) = ("TestDB_deployed", "TestDB_direct");
    for database in [ours, direct] {
        live::make_empty(database).await;
        live::execute(database, BOOKS).await;
    }
    let mcp = settings.with("MSSQL_DATABASE", ours).start().await;
    let ef_core = include_str!("../../test-data/deployments/ef-core.sql");
    let redgate = include_str!("../../test-data/deployments/redgate.sql");
    for (script, changed_rows) in [(ef_core, 4), (redgate, 2), (ef_core, 0)] {
        live::execute(direct, script).await;
        let reply = migrate(&mcp, script).await;
        assert_has(
            &reply,
            json!({"committed": true, "rows_affected": changed_rows}),
        );
        // A second run passes everything by, and says so.
        assert_eq!(
            reply["statements"][1]["skipped"] == true,
            changed_rows == 0,
            "{reply}"
        );
    }
    let of_schemas = mcp
        .call("compare", json!({"source_database": direct}))
        .await;
    assert_has(&of_schemas, json!({"differences": []}));
    let arguments = json!({"source_database": direct, "rows": true});
    assert_has(
        &mcp.call("compare", arguments).await,
        json!({"equal": true}),
    );
    let query = "SELECT Shelf, Currency, (SELECT Id FROM stock.Shelves), (SELECT COUNT(*) FROM sys.check_constraints) \
        FROM Books b JOIN Prices p ON p.Id = b.Id WHERE p.Price = 25";
    assert_eq!(rows(&mcp, query).await, json!([["Kid's", "EUR", 7, 0]]));
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_script_sees_and_ends_only_its_own_transactions() {
    let mcp = scratch("CREATE TABLE own_steps (n int)")
        .await
        .start()
        .await;
    let add = |n: u8| format!("INSERT own_steps VALUES ({n})");
    let mut kept = Vec::new();
    for (statement, lasting) in [
        (
            format!("BEGIN TRAN {} COMMIT IF @@TRANCOUNT > 0 ROLLBACK", add(1)),
            vec![1],
        ),
        (
            format!(
                "BEGIN TRAN {} IF @@TRANCOUNT = 1 COMMIT ELSE ROLLBACK",
                add(2)
            ),
            vec![2],
        ),
        (
            format!(
                "BEGIN TRAN BEGIN TRAN {} WHILE @@TRANCOUNT > 0 COMMIT",
                add(3)
            ),
            vec![3],
        ),
        (
            format!(
                "BEGIN TRAN {} IF XACT_STATE() = 1 BEGIN IF @@TRANCOUNT > 0 COMMIT END",
                add(4)
            ),
            vec![4],
        ),
        (
            format!(
                "{} BEGIN TRAN\nGO\n{}\nGO\nROLLBACK {}",
                add(5),
                add(6),
                add(7)
            ),
            vec![5, 7],
        ),
        (format!("BEGIN TRAN {} ROLLBACK", add(8)), vec![]),
        (
            format!("BEGIN TRAN {} COMMIT IF 1 = 1 SET NOEXEC ON", add(9)),
            vec![],
        ),
        (
            format!("BEGIN TRAN {} COMMIT EXEC('SELECT 1 / 0')", add(10)),
            vec![],
        ),
    ] {
        let reply = migrate(&mcp, &statement).await;
        if lasting.is_empty() {
            assert_has(&reply, json!({"code": "SQL_ERROR"}));
        } else {
            assert_has(
                &reply,
                json!({"committed": true, "rows_affected": lasting.len()}),
            );
        }
        kept.extend(lasting.into_iter().map(|n| [n]));
        let found = rows(&mcp, "SELECT n FROM own_steps ORDER BY n").await;
        assert_eq!(found, json!(kept), "{statement}");
    }
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_nested_text_is_counted_and_its_variables_hold_one_name() {
    let schema = "CREATE TABLE nested_rows (id int PRIMARY KEY, a int, b varchar(9)); INSERT nested_rows (id) VALUES (1), (2), (3)";
    let settings = scratch(schema).await.with("MSSQL_MAX_WRITE_ROWS", 4);
    let mcp = settings.start().await;
    let dropping = |value: &str| {
        format!("DECLARE @v sysname = {value}\nEXEC('ALTER TABLE nested_rows DROP COLUMN ' + @v)")
    };
    for value in [
        "'a; DROP TABLE nested_rows'",
        "'[a]; DROP TABLE [nested_rows]'",
        "'a, b'",
        "'#a'",
        "''",
        "NULL",
    ] {
        let reply = migrate(&mcp, &dropping(value)).await;
        assert_has(
            &reply,
            json!({"error": "@v does not hold exactly one name.", "line": 2}),
        );
    }
    let arguments = json!({"statement": dropping("'[a]'")});
    let (preview, _) = committed(&mcp, "execute_ddl", arguments).await;
    assert_mentions(&preview["unchecked"][0]["statement"], "DROP COLUMN [@v]");

    let twice = "EXEC('UPDATE nested_rows SET b = ''x''') EXEC('EXEC(''DELETE nested_rows'')')";
    assert_has(&migrate(&mcp, twice).await, json!({"code": "ROW_LIMIT"}));
    let failing = "EXEC('PRINT 1\n-- a\\' + '\n')\nEXEC('\nINSERT nested_rows (id) VALUES (1)')";
    assert_has(
        &migrate(&mcp, failing).await,
        json!({"number": 2627, "line": 5}),
    );
    let looping = "SELECT 1 WHILE @@ROWCOUNT > 0 EXEC sp_executesql \
        N'UPDATE nested_rows SET b = @b WHERE id = (SELECT MIN(id) FROM nested_rows WHERE b IS NULL)', N'@b char(1)', 'y'";
    assert_has(&migrate(&mcp, looping).await, json!({"rows_affected": 3}));
    let found = rows(&mcp, "SELECT * FROM nested_rows ORDER BY id").await;
    assert_eq!(found, json!([[1, "y"], [2, "y"], [3, "y"]]));
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_migration_calls_only_allowed_procedures_as_they_are() {
    let schema = "CREATE TABLE called (n int)\nGO\nCREATE PROC called_add @n int AS INSERT called VALUES (@n)\nGO\n\
        CREATE PROC called_other AS DELETE called";
    let settings = scratch(schema).await;
    let mcp = settings
        .with("MSSQL_ALLOWED_PROCEDURES", "dbo.called_add")
        .start()
        .await;
    let reply = migrate(&mcp, "EXEC called_add 1 ALTER TABLE called ADD m int").await;
    assert_mentions(&reply["unchecked"][0]["reason"], "not counted");
    for statement in [
        "EXEC called_other",
        "DROP PROC called_add\nGO\nCREATE PROC called_add @n int AS COMMIT\nGO\nEXEC called_add 1",
        "CREATE PROC called_system AS EXEC sp_addrolemember 'db_owner', 'guest'",
        "CREATE PROC sp_addrolemember AS RETURN\nGO\nCREATE PROC called_system AS EXEC dbo.sp_addrolemember 'a', 'b'",
    ] {
        let reply = mcp
            .call("execute_ddl", json!({"statement": statement}))
            .await;
        assert_has(&reply, json!({"code": "QUERY_REFUSED"}));
    }
    let own = "CREATE PROC sp_called AS RETURN\nGO\nCREATE PROC called_own AS EXEC dbo.sp_called";
    assert_has(&migrate(&mcp, own).await, json!({"committed": true}));
    assert_eq!(rows(&mcp, "SELECT * FROM called").await, json!([[1, null]]));
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_rename_shows_what_uses_the_name_and_a_description_needs_its_column() {
    let schema = "CREATE TABLE described (id int, note int)\nGO\nCREATE PROC described_reader AS SELECT note FROM described";
    let mcp = scratch(schema).await.start().await;
    let arguments = json!({"statement": "EXEC sp_rename 'described.note', 'remark', 'COLUMN'"});
    let (preview, _) = previewed(&mcp, "execute_ddl", arguments).await;
    assert_mentions(
        &preview["objects"][0]["used_by"][0]["name"],
        "described_reader",
    );
    for arguments in [
        json!({"statement": "EXEC sp_rename 'described.nope', 'remark', 'COLUMN'"}),
        json!({"statement": "EXEC sp_addextendedproperty 'a', 'b', 'SCHEMA', 'dbo', 'TABLE', 'described', 'COLUMN', 'nope'"}),
        json!({"descriptions": [{"name": "described.nope", "text": "a"}]}),
        json!({"descriptions": [{"name": "dbo.nope", "text": "a"}]}),
    ] {
        assert_has(
            &mcp.call("execute_ddl", arguments).await,
            json!({"code": "NOT_FOUND"}),
        );
    }
    for text in ["It's in C:\\\nor not", "Größe", ""] {
        let descriptions = json!([{"name": "described", "text": text}, {"name": "dbo.described.note", "text": "Any"}]);
        committed(&mcp, "execute_ddl", json!({"descriptions": descriptions})).await;
        let table = mcp
            .call("describe_table", json!({"table_name": "described"}))
            .await;
        assert_eq!(table["description"].as_str().unwrap_or_default(), text);
    }
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn the_privacy_rules_judge_a_constant_text_and_refuse_a_built_one() {
    let settings = scratch("CREATE TABLE nested_secrets (id int, pin int)").await;
    let settings = settings.with("MSSQL_MASK_COLUMNS", "nested_secrets.pin");
    let mcp = settings.start().await;
    for statement in [
        "EXEC('SELECT pin INTO nested_copy FROM nested_secrets')",
        "EXEC sp_executesql N'EXEC(''CREATE VIEW nested_view AS SELECT pin FROM nested_secrets'')'",
        "DECLARE @t sysname = 'a' EXEC('DROP TABLE ' + @t)",
        "DECLARE @c sysname = 'nested_secrets.pin' EXEC sp_rename @c, 'open', 'COLUMN'",
    ] {
        let reply = mcp
            .call("execute_ddl", json!({"statement": statement}))
            .await;
        assert_has(&reply, json!({"code": "QUERY_REFUSED"}));
    }
    let reply = migrate(&mcp, "IF 1 = 1 EXEC('CREATE TABLE nested_plain (a int)')").await;
    assert_has(&reply, json!({"committed": true}));
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_script_keeps_an_indexs_filter_or_names_the_table_that_it_leaves_out() {
    let (source, target) = ("TestDB_expressions", "TestDB_no_expressions");
    let mcp = scratch("PRINT 1").await.start().await;
    for database in [source, target] {
        live::make_empty(database).await;
    }
    let schema = "CREATE TABLE filtered (a int); CREATE INDEX ix ON filtered (a) WHERE a > 3; \
        CREATE TABLE matched (a varchar(9) CHECK (a LIKE 'x%')); CREATE TABLE replaced (a int CHECK (ISNULL(a, 0) > 0))";
    live::execute(source, schema).await;
    let arguments = json!({"database": target, "source_database": source});
    let reply = mcp.call("compare", arguments).await;
    let script = reply["script"]
        .as_str()
        .unwrap_or_else(|| panic!("{reply}"));
    assert!(
        script.contains("WHERE") && !script.contains("~~"),
        "{script}"
    );
    for table in ["matched", "replaced"] {
        assert!(reply.to_string().contains(table), "{reply}");
    }
    live::execute(target, script).await;
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn then_query_reads_what_a_procedure_wrote_before_that_is_gone() {
    let schema = "CREATE TABLE tried (n int, pin int)\nGO\n\
        CREATE PROC tried_add @n int AS BEGIN INSERT tried (n) VALUES (@n); SELECT 'own' AS a; END";
    let settings = scratch(schema)
        .await
        .with("MSSQL_ALLOWED_PROCEDURES", "dbo.tried_add");
    let with = |query: &str| json!({"procedure_name": "tried_add", "parameters": {"n": 4}, "then_query": query});
    let mcp = settings.start().await;
    let reply = mcp
        .call("execute_procedure", with("SELECT n FROM tried"))
        .await;
    assert_has(&reply, json!({"committed": false, "rows": [["own"]]}));
    assert_eq!(reply["then_query"]["rows"], json!([[4]]));
    assert_eq!(rows(&mcp, "SELECT n FROM tried").await, json!([]));

    let failed = mcp
        .call("execute_procedure", with("SELECT n / 0 FROM tried"))
        .await;
    assert_mentions(&failed["error"], "`then_query` failed");
    let mut confirmed = with("SELECT 1");
    confirmed["confirmed"] = json!(true);
    assert_has(
        &mcp.call("execute_procedure", confirmed).await,
        json!({"code": "INVALID_ARGUMENT"}),
    );
    let masked = settings
        .clone()
        .with("MSSQL_MASK_COLUMNS", "tried.pin")
        .start()
        .await;
    let narrowed = settings
        .with("MSSQL_TOOLS", "mssql_execute_procedure")
        .start()
        .await;
    for (mcp, query) in [
        (&mcp, "COMMIT"),
        (&mcp, "SELECT 1 DELETE tried"),
        (&mcp, "SELECT 1 SELECT 2"),
        (&masked, "SELECT pin FROM tried"),
        (&masked, "SELECT * FROM tried"),
        (&masked, "SELECT n FROM tried WITH (INDEX(0))"),
        (&narrowed, "SELECT 1"),
    ] {
        assert_has(
            &mcp.call("execute_procedure", with(query)).await,
            json!({"code": "QUERY_REFUSED"}),
        );
    }
    assert_eq!(rows(&mcp, "SELECT n FROM tried").await, json!([]));
}
