//! Metadata says 0 rows for tables that it keeps no count of, so that is never reported as a fact.

use serde_json::{Value, json};

use crate::support::recording::replay;
use crate::support::server::Server;
use crate::support::tokens::{Reply, error, table};
use crate::support::{assert_has, assert_mentions};

fn amounts(rows: Value) -> Reply {
    table(&["object_id", "amount"], rows)
}

fn a_text_column_in_each(tables: [i32; 3]) -> Reply {
    let names = [
        "object_id",
        "id",
        "name",
        "type_name",
        "is_nullable",
        "is_identity",
        "is_computed",
    ];
    table(
        &names,
        json!(tables.map(|id| json!([id, 1, "note", "nvarchar", true, false, false]))),
    )
}

/// Metadata shows 0 rows and 0 KB for every table. `count` answers the query that counts a table's rows.
fn without_counts(count: impl Fn(&str) -> Reply + Send + Sync + 'static) -> Server {
    let server = Server::start(move |request| {
        if request.sql.contains("COUNT_BIG(*) AS amount") {
            Some(count(&request.sql))
        } else if !request.sql.contains("sys.partitions") {
            replay(request)
        } else {
            let id = request.params.get("@id0").cloned().unwrap_or(0.into());
            Some(amounts(json!([[id, 0]])))
        }
    });
    server.with_version("12.0.2000.8", 3);
    server
}

/// What `mssql_describe_table` and the preview of a DROP say of one table, each with its unavailable sections.
async fn described_and_previewed(server: &Server) -> [Value; 2] {
    let mcp = server
        .settings()
        .with("MSSQL_ACCESS_MODE", "full")
        .start()
        .await;
    let described = mcp
        .call("describe_table", json!({"table_name": "ORDERS"}))
        .await;
    let preview = mcp
        .call(
            "execute_ddl",
            json!({"statement": "DROP TABLE test.Orders"}),
        )
        .await;
    let mut previewed = preview["objects"][0].clone();
    assert_eq!(previewed["exists"], true, "{preview}");
    previewed["unavailable"] = preview["unavailable"].clone();
    [described, previewed]
}

#[tokio::test]
async fn a_listing_marks_no_rows_as_an_estimate() {
    let server = Server::start(|request| {
        if request.sql.contains("sys.objects") {
            Some(table(
                &["id", "schema", "name", "kind"],
                json!([[1, "dbo", "Carts", "U"], [2, "dbo", "Events", "U"]]),
            ))
        } else {
            Some(amounts(json!([[1, 0], [2, 900]])))
        }
    });
    let mcp = server.settings().start().await;
    let all = mcp.call("list_tables", json!({})).await;
    assert_has(
        &all["tables"],
        json!([{"rows": null, "rows_estimate": 0}, {"rows": 900, "rows_estimate": null}]),
    );
    assert_mentions(&all["notice"], "may still hold rows");
    assert_has(
        &mcp.call("list_tables", json!({"pattern": "Events"})).await,
        json!({"notice": null, "tables": [{}]}),
    );
}

#[tokio::test]
async fn a_table_is_empty_only_once_it_has_been_counted() {
    for reply in described_and_previewed(&without_counts(|_| amounts(json!([[0, 0]])))).await {
        assert_eq!(reply["row_count"], 0, "{reply}");
    }
    for (answer, reason) in [
        (
            error(229, "The SELECT permission was denied."),
            "permission was denied",
        ),
        (
            error(1222, "Lock request time out period exceeded."),
            "Lock request",
        ),
        (amounts(json!([[0, 10_000]])), "at least 10000 rows"),
    ] {
        for reply in described_and_previewed(&without_counts(move |_| answer.clone())).await {
            assert_has(&reply, json!({"row_count": null, "size": null}));
            assert_mentions(&reply["unavailable"], reason);
        }
    }
}

#[tokio::test]
async fn a_memory_optimized_table_is_counted_with_its_hint() {
    let server = without_counts(|sql| {
        if sql.contains("WITH (SNAPSHOT)") {
            amounts(json!([[0, 42]]))
        } else {
            error(
                41_368,
                "READ COMMITTED is supported only for autocommit transactions.",
            )
        }
    });
    for reply in described_and_previewed(&server).await {
        assert_has(&reply, json!({"row_count": 42, "size": null}));
    }
}

#[tokio::test]
async fn a_search_takes_tables_of_unknown_size_last() {
    let server = Server::start(|request| {
        if request.sql.contains("sys.partitions") {
            Some(amounts(json!([[1, 0], [2, 900], [3, 5]])))
        } else if request.sql.contains("sys.objects") && !request.sql.contains("sys.columns") {
            let tables = json!([
                [1, "dbo", "Unknown", "U"],
                [2, "dbo", "Large", "U"],
                [3, "dbo", "Small", "U"]
            ]);
            Some(table(&["id", "schema", "name", "kind"], tables))
        } else if request.sql.contains("sys.columns") {
            Some(a_text_column_in_each([1, 2, 3]))
        } else {
            Some(table(&["excerpt"], json!([["wool"]])))
        }
    });
    let reply = server
        .settings()
        .start()
        .await
        .call("search_data", json!({"keyword": "wool"}))
        .await;
    assert_has(
        &reply["matches"],
        json!([{"table": "dbo.Small"}, {"table": "dbo.Large"}, {"table": "dbo.Unknown"}]),
    );
}
