//! Listings of databases and tables, as tools and as resources.

use serde_json::json;

use super::{call, each};
use crate::support::client::Mcp;
use crate::support::server::Server;
use crate::support::tokens::table;
use crate::support::{assert_has, assert_mentions};

recorded_and_live!(listing, resources);

async fn listing(mcp: &Mcp) {
    assert!(
        each(
            &call(mcp, "list_databases", json!({})).await["databases"],
            "name"
        )
        .contains(&"testdb".to_owned())
    );
    let all = call(mcp, "list_tables", json!({})).await;
    assert_eq!(
        each(&all["tables"], "name"),
        [
            "alltypes",
            "customers",
            "order lines",
            "orders",
            "products",
            "returns",
            "留言"
        ]
    );
    assert_has(&all, json!({"schemas": [{"name": "test", "tables": 7}]}));
    let found = call(
        mcp,
        "list_tables",
        json!({"pattern": "*ORDERS", "include_views": true, "schema": "TEST"}),
    )
    .await;
    assert_has(
        &found["tables"],
        json!([{"name": "customerorders", "type": "view"}, {"name": "orders"}]),
    );
    let first = call(mcp, "list_tables", json!({"limit": 1})).await;
    assert_has(&first, json!({"tables": [{}]}));
    assert_mentions(&first["notice"], "these are the first 1 of 7.");
    let lines = call(
        mcp,
        "list_tables",
        json!({"pattern": "returns", "include_columns": true}),
    )
    .await;
    assert_eq!(
        lines["tables"][0]["columns"],
        "returnid int pk, orderid int ->[order lines](orderid), productid int ->[order \
         lines](productid)"
    );
    assert_has(
        &call(mcp, "list_tables", json!({"schema": "tset"})).await,
        json!({
            "code": "not_found",
            "hint": "did you mean test? leave `schema` out to see them all.",
        }),
    );
}

async fn resources(mcp: &Mcp) {
    for (path, expected) in [
        ("schema/TestDB/test", "OrderID int PK"),
        ("sample/TestDB/test/Order%20Lines", "[11,3,6,3]"),
        ("table/default/test/%E7%95%99%E8%A8%80", "内容"),
        ("object/TestDB/test/OrdersOf", "RETURN 7"),
        (
            "database/TestDB/object/test/CustomerOrders/dependencies",
            "test.OrdersOf",
        ),
        ("database/TestDB/tables", "Products"),
        ("database/TestDB/objects", "WithTax"),
        ("database/TestDB/schema-summary", "->Customers"),
        (
            "database/TestDB/foreign-keys",
            "test.Returns(OrderID, ProductID)",
        ),
    ] {
        assert_mentions(
            &mcp.request("resources/read", json!({"uri": format!("mssql://{path}")}))
                .await["result"]["contents"][0]["text"],
            expected,
        );
    }
    for (argument, typed, expected) in [
        ("schema", "T", json!(["test"])),
        (
            "table",
            "order",
            json!(["order lines", "orders", "customerorders"]),
        ),
    ] {
        let reference =
            json!({"type": "ref/resource", "uri": "mssql://table/{database}/{schema}/{table}"});
        let params = json!({
            "ref": reference,
            "argument": {"name": argument, "value": typed},
            "context": {"arguments": {"database": "TestDB"}},
        });
        assert_eq!(
            mcp.request("completion/complete", params).await["result"]["completion"]["values"]
                .to_string()
                .to_lowercase(),
            expected.to_string()
        );
    }
}

/// Scripted, since Babelfish has no sizes, and no row counts for a new table.
#[tokio::test]
async fn tables_rank_by_rows_or_size() {
    let server = Server::start(|request| {
        let amounts = |rows| table(&["object_id", "amount"], rows);
        let rows = amounts(json!([[1, 5], [2, 900]]));
        Some(match () {
            () if request.sql.contains("sys.objects") => table(
                &["id", "schema", "name", "kind"],
                json!([[1, "dbo", "Blobs", "U"], [2, "dbo", "Events", "U"]]),
            ),
            () if request.sql.contains("total_pages") => {
                rows.and(amounts(json!([[1, 3_145_728], [2, 72]])))
            }
            () => rows,
        })
    });
    let mcp = server.settings().start().await;
    assert_has(
        &mcp.call("list_tables", json!({"order_by": "rows"})).await["tables"],
        json!([{"name": "Events", "rows": 900}, {"rows": 5}]),
    );
    assert_has(
        &mcp.call("list_tables", json!({"order_by": "size"})).await["tables"],
        json!([{"size": "3 GB"}, {"size": "72 KB"}]),
    );
}
