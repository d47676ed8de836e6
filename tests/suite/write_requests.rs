//! Each kind of write, exactly as it is sent. The scripted server takes any SQL, so a change to a snapshot must be read.
//!
//! With `MSSQL_TEST_OUTPUT` naming a folder, each text also goes to a file there, for a T-SQL parser to judge.

use serde_json::{Value, json};

use crate::live_writing::{applied, committed, previewed};
use crate::support::assert_has;
use crate::support::server::Server;
use crate::support::tokens::{Reply, table};
use crate::support::wire::Request;
use crate::support::writes::{Audited, commits, counted, is_commit, serving, serving_with, writer};

fn writes_of(server: &Server) -> Vec<Request> {
    let mut requests = server.seen().requests.clone();
    requests
        .retain(|request| request.wrapper.contains("@mcp_") || request.sql.contains("HASHBYTES"));
    requests
}

/// Each write's wrapper, statement and further batches, with a line for each statement.
fn assert_snapshot(name: &str, server: &Server) {
    let (mut shown, mut lines) = (String::new(), String::new());
    for request in writes_of(server) {
        let batches = request
            .params
            .iter()
            .filter(|(name, _)| name.contains("mcp_batch"));
        let batches = batches.filter_map(|(_, text)| text.as_str());
        shown += &format!("==== {}\n", request.declarations);
        for sql in [request.wrapper.as_str(), &request.sql]
            .into_iter()
            .chain(batches)
        {
            for line in sql
                .replace("; ", ";\n")
                .lines()
                .filter(|it| !it.trim().is_empty())
            {
                shown += &format!("{}\n", line.trim());
            }
            shown += "----\n";
            lines += &format!("{}\n", json!({"id": name, "sql": sql}));
        }
    }
    if let Some(folder) = std::env::var_os("MSSQL_TEST_OUTPUT") {
        let path = std::path::Path::new(&folder).join(format!("{name}.jsonl"));
        std::fs::write(path, lines).unwrap();
    }
    insta::assert_snapshot!(name, without_object_ids(&shown));
}

/// They change whenever the catalog is recorded anew.
fn without_object_ids(text: &str) -> String {
    let parts = text.split("object_id = ");
    let parts: Vec<&str> = parts
        .map(|part| part.trim_start_matches(char::is_numeric))
        .collect();
    parts.join("object_id = …")
}

fn with_keys(rows: i64) -> Reply {
    table(&["mcp_outcome_keys"], json!([["12345"]])).and(counted(rows))
}

#[tokio::test]
async fn every_kind_of_script_is_committed_by_one_request() {
    let server = serving(|request| {
        if request.wrapper.contains("@mcp_keys") {
            with_keys(1)
        } else {
            counted(1)
        }
    });
    let (mcp, _audited) = writer(&server).await;
    let scripts = [
        (
            "execute_write",
            "BEGIN TRY BEGIN TRAN\nINSERT test.Customers (Name) VALUES ('a')\nIF @@ROWCOUNT = 0 ROLLBACK; ELSE \
            UPDATE c SET Name = 'b' FROM test.Customers c WHERE CustomerID = SCOPE_IDENTITY();\n\
            IF 1 = 1 DELETE test.Customers WHERE CustomerID = @@ROWCOUNT; ELSE COMMIT\n\
            ;WITH c AS (SELECT 1 a) SELECT a FROM c COMMIT END TRY BEGIN CATCH ROLLBACK; THROW END CATCH -- done",
        ),
        (
            "execute_write",
            "MERGE test.Customers c USING (SELECT 1 a) s ON c.CustomerID = s.a WHEN MATCHED THEN UPDATE SET Name = 'x' \
            WHEN NOT MATCHED THEN INSERT (Name) VALUES ('y') OUTPUT $action;",
        ),
        ("execute_write", "DELETE test.AllTypes WHERE id = 1"),
        (
            "execute_ddl",
            "USE TestDB\nGO\nSET ANSI_NULLS ON\nGO\nSELECT CustomerID INTO #old FROM test.Customers\nGO\n\
            IF 1 = 1 ALTER TABLE test.Customers ADD b int ELSE EXEC sp_rename 'a', 'b'\nGO\n\
            UPDATE test.Customers SET b = 1 WHERE CustomerID IN (SELECT CustomerID FROM #old)\nGO\nALTER VIEW test.CustomerOrders AS SELECT 1 a",
        ),
    ];
    for (number, (tool, statement)) in scripts.into_iter().enumerate() {
        applied(&mcp, tool, json!({"statement": statement})).await;
        assert_eq!(commits(&server), number + 1);
    }
    assert_snapshot("scripts", &server);
}

#[tokio::test]
async fn only_the_identity_insert_that_is_still_on_reaches_the_next_batch() {
    let server = serving(|_| counted(1));
    let (mcp, _audited) = writer(&server).await;
    let statement = "CREATE TABLE Tmp (id int IDENTITY)\nGO\nSET IDENTITY_INSERT Tmp ON\nGO\n\
        INSERT Tmp (id) VALUES (5)\nSET IDENTITY_INSERT Tmp OFF\nEXEC sp_rename 'Tmp', 'Kept'\nGO\nPRINT 'done'";
    let arguments = json!({"statement": statement, "confirmed": true});
    assert_has(
        &mcp.call("execute_ddl", arguments).await,
        json!({"committed": true}),
    );
    let sent = writes_of(&server).remove(0);
    let sets_it = |batch: &str| {
        sent.params[batch]
            .as_str()
            .unwrap()
            .contains("IDENTITY_INSERT Tmp ON")
    };
    assert!(!sent.sql.contains("IDENTITY_INSERT"), "{}", sent.sql);
    assert_eq!(["@mcp_batch2", "@mcp_batch3"].map(sets_it), [true, false]);
    assert_snapshot("identity_insert", &server);
}

/// Updates, deletes, inserts and upserts in `test.Products`, and undoes the update.
async fn change_products(server: &Server) {
    let (mcp, _audited) = writer(server).await;
    let filters = json!([{"column": "ProductID", "operator": "=", "value": 1}]);
    let row = json!({"ProductID": 1, "Title": "a", "Price": 1});
    let update = json!({"action": "update", "table_name": "Products", "set": {"Stock": 8}, "filters": filters});
    let (_, reply) = committed(&mcp, "modify_rows", update).await;
    applied(&mcp, "undo", json!({"undo_id": reply["undo_id"]})).await;
    for mut arguments in [
        json!({"action": "delete", "filters": filters}),
        json!({"action": "insert", "rows": [row]}),
        json!({"action": "upsert", "rows": [row]}),
    ] {
        arguments["table_name"] = json!("Products");
        arguments["confirmed"] = json!(true);
        assert_has(
            &mcp.call("modify_rows", arguments).await,
            json!({"committed": true}),
        );
    }
}

pub fn one_updated_product(request: &Request) -> Reply {
    if !is_commit(request) || !request.sql.contains("SET [stock] = @p") {
        return counted(1);
    }
    let names = "mcp_outcome_packed0 position event b1 b2 b3 b4 a1 a2 a3 a4";
    let row = json!([0, 0, "UPDATE", 1, "Tea", "2.50", 7, 1, "Tea", "2.50", 8]);
    counted(1).and(table(&names.split(' ').collect::<Vec<_>>(), json!([row])))
}

#[tokio::test]
async fn rows_are_changed_and_taken_back() {
    let server = serving(one_updated_product);
    change_products(&server).await;
    assert_snapshot("rows", &server);
}

#[tokio::test]
async fn a_memory_optimized_table_gets_only_the_hints_that_it_takes() {
    let server = serving_with(vec![("is_memory_optimized", json!(1))], one_updated_product);
    change_products(&server).await;
    for Request { sql, .. } in writes_of(&server) {
        for (at, table) in sql.match_indices("test.products") {
            let is_exempt = sql[..at].ends_with("INTO ") || sql[..at].ends_with(" in ");
            let hint = &sql[at + table.len()..];
            let is_hinted =
                hint.starts_with(" WITH (SNAPSHOT)") || hint.starts_with(" WITH (SERIALIZABLE)");
            assert!(is_exempt || is_hinted, "{sql}");
        }
    }
}

#[tokio::test]
async fn a_procedure_is_tried_and_committed() {
    let server = serving(|_| table(&["mcp_outcome_returned"], json!([[0]])));
    let (mcp, _audited) = writer(&server).await;
    for confirmed in [false, true] {
        let arguments = json!({"procedure_name": "ordersof", "parameters": {"name": "x"}, "confirmed": confirmed});
        assert_has(
            &mcp.call("execute_procedure", arguments).await,
            json!({"committed": confirmed}),
        );
    }
    assert_snapshot("procedure", &server);
}

#[tokio::test]
async fn an_insert_that_may_drop_duplicates_is_counted_whole() {
    for (ignores, has_top) in [(false, true), (true, false)] {
        let server = serving_with(vec![("ignore_dup_key", json!(ignores))], |_| counted(1));
        let (mcp, _audited) = writer(&server).await;
        let statement = "INSERT test.Products (ProductID, Title, Price) SELECT OrderID, 'a', 1 FROM test.Orders";
        previewed(&mcp, "execute_write", json!({"statement": statement})).await;
        assert_eq!(writes_of(&server)[0].sql.contains("TOP (101)"), has_top);
    }
}

#[tokio::test]
async fn rows_that_may_be_dropped_as_duplicates_are_previewed_by_running() {
    let server = serving_with(vec![("ignore_dup_key", json!(true))], |_| counted(1));
    let (mcp, _audited) = writer(&server).await;
    let rows = [1, 2].map(|id| json!({"ProductID": id, "Title": "a", "Price": 1}));
    let insert = json!({"action": "insert", "table_name": "Products", "rows": rows});
    assert_eq!(
        applied(&mcp, "modify_rows", insert).await["rows_affected"],
        1
    );
}

#[tokio::test]
async fn no_value_takes_the_type_of_another_in_its_column() {
    let server = serving(|_| counted(2));
    let (mcp, _audited) = writer(&server).await;
    let rows = json!([{"id": 1, "a_variant": 5}, {"id": 2, "a_variant": "007"}]);
    let upsert = json!({"action": "upsert", "table_name": "AllTypes", "key": ["id"], "rows": rows});
    assert_has(
        &mcp.call("modify_rows", upsert).await,
        json!({"code": "INVALID_ARGUMENT"}),
    );

    let long = mssql_mcp::catalog::SqlType::of_declaration("varchar(8000)").unwrap();
    assert_eq!(
        long.bind("p1", "c", &json!("é")).unwrap().sql_type,
        "nvarchar(max)"
    );
}

#[tokio::test]
async fn counting_a_write_that_is_over_the_cap_locks_nothing() {
    let server = serving(|_| counted(1));
    let (mcp, _audited) = Audited::of(&server)
        .with("MSSQL_MAX_WRITE_ROWS", 1)
        .start()
        .await;
    let filters = json!([{"column": "ProductID", "operator": ">", "value": 0}]);
    let delete = json!({"action": "delete", "table_name": "Products", "filters": filters});
    assert_has(
        &mcp.call("modify_rows", delete).await,
        json!({"code": "ROW_LIMIT"}),
    );
    let count = writes_of(&server).pop().unwrap().sql;
    assert!(
        count.contains("COUNT_BIG(*)") && !count.contains("UPDLOCK"),
        "{count}"
    );
}

#[tokio::test]
async fn altering_a_view_that_may_have_indexes_says_that_they_go() {
    for (text, is_told) in [
        ("CREATE VIEW v WITH SCHEMABINDING AS SELECT 2 a", true),
        ("CREATE VIEW v AS SELECT 2 a", false),
    ] {
        let server = serving_with(vec![("definition", json!(text))], |_| counted(1));
        let (mcp, _audited) = writer(&server).await;
        let alter = json!({"statement": "ALTER VIEW test.CustomerOrders AS SELECT 1 a"});
        let (preview, _) = previewed(&mcp, "execute_ddl", alter).await;
        assert_eq!(
            preview.to_string().contains("drops every index"),
            is_told,
            "{preview}"
        );
    }
}

#[tokio::test]
async fn a_callers_parameter_is_read_as_a_date_whatever_its_name() {
    let server = serving(|_| counted(1));
    let (mcp, _audited) = writer(server.reading_days_first()).await;
    let statement = "DELETE test.AllTypes WHERE a_datetime = @given_on";
    let params: Value = json!({"given_on": "2024-02-01"});
    previewed(
        &mcp,
        "execute_write",
        json!({"statement": statement, "params": params}),
    )
    .await;
    assert!(
        writes_of(&server)[0]
            .wrapper
            .starts_with("SET DATEFORMAT mdy;")
    );
}
