//! Finding names, values and joins, and the hints for a name that was mistyped.

use serde_json::json;

use super::{call, each};
use crate::support::client::Mcp;
use crate::support::{assert_has, assert_mentions};

recorded_and_live!(searching_names, joining, searching_data, mending);

async fn searching_names(mcp: &Mcp) {
    let search = async |arguments| call(mcp, "search_schema", arguments).await["matches"].clone();
    let mut spellings = each(
        &search(json!({"pattern": "customer id", "object_type": "columns"})).await,
        "name",
    );
    spellings[..3].sort();
    assert_eq!(spellings[..3], ["customer_id", "customerid", "customerid"]);
    assert_has(
        &search(json!({"pattern": "prodcuts"})).await[0],
        json!({"name": "test.products", "type": "table"}),
    );
    assert_has(
        &search(json!({"pattern": "shipping"})).await,
        json!([{"name": "freight", "table": "test.orders"}]),
    );
    assert_has(
        &search(json!({"pattern": "内容"})).await,
        json!([{"table": "test.[留言]"}]),
    );
    assert_has(
        &search(json!({"pattern": "Looking UP", "in_definitions": true})).await,
        json!([{"name": "test.ordersof", "text": "print 'looking up orders';"}]),
    );
    assert_eq!(search(json!({"pattern": "zebra"})).await, json!([]));
    assert_has(
        &call(mcp, "search_schema", json!({})).await["counts"],
        json!({"function": 1, "procedure": 1, "table": 7, "trigger": 1, "view": 1}),
    );
}

async fn joining(mcp: &Mcp) {
    for (tables, rows, is_inferred) in [
        (json!(["Customers", "Products"]), 4, false),
        (json!(["Returns", "Customers", "Products"]), 1, false),
        (json!(["Customers", "Customers"]), 2, false),
        (json!(["留言", "Customers"]), 1, true),
    ] {
        let reply = mcp.call("relationships", json!({"tables": tables})).await;
        assert_eq!(reply["inferred"] == true, is_inferred, "{reply}");
        assert_eq!(
            mcp.query(&format!(
                "SELECT COUNT(*) {}",
                reply["join"].as_str().unwrap()
            ))
            .await["rows"],
            json!([[rows]]),
            "{reply}"
        );
    }
    assert_eq!(
        call(mcp, "relationships", json!({})).await["foreign_keys"]
            .as_array()
            .unwrap()
            .len(),
        5
    );
    let orders = call(mcp, "relationships", json!({"tables": "Orders"})).await;
    assert_has(
        &orders,
        json!({
            "foreign_keys": [{"to": "test.customers(customerid)"}],
            "referenced_by": [{"from": "test.[order lines](orderid)"}],
        }),
    );
    assert_eq!(
        call(
            mcp,
            "relationships",
            json!({"tables": ["AllTypes", "Products"]})
        )
        .await["code"],
        "not_found"
    );
}

async fn searching_data(mcp: &Mcp) {
    for (keyword, expected) in [
        ("WOOL", 2),
        ("100%", 1),
        ("wool_red", 1),
        ("[red]", 1),
        ("'; --", 0),
        ("😀", 0),
    ] {
        assert_eq!(
            mcp.call(
                "search_data",
                json!({"keyword": keyword, "table_name": "Products"})
            )
            .await["row_count"],
            expected,
            "{keyword}"
        );
    }
    assert_eq!(
        mcp.call(
            "search_data",
            json!({"keyword": "CAFÉ", "table_name": "CustomerOrders", "columns": ["name"]})
        )
        .await["rows"],
        json!([["Birch Café", 12, null]])
    );
    let anywhere = call(mcp, "search_data", json!({"keyword": "发货"})).await;
    assert_has(
        &anywhere,
        json!({
            "matches": [{"table": "test.[留言]", "column": "内容", "rows": 1, "example": "请尽快发货"}],
            "tables_searched": 4,
            "unavailable": null,
        }),
    );
    assert_mentions(
        &mcp.call(
            "search_data",
            json!({"keyword": "x", "columns": ["[city]", "Titel"]}),
        )
        .await["hint"],
        "Did you mean Title",
    );
    assert_eq!(
        mcp.call(
            "search_data",
            json!({"keyword": "one", "table_name": "Orders"})
        )
        .await["code"],
        "INVALID_ARGUMENT"
    );
}

async fn mending(mcp: &Mcp) {
    for (sql, expected) in [
        ("SELECT Emial FROM test.Customers", "Did you mean Email?"),
        (
            "SELECT o.Title FROM test.Orders o",
            "column of test.Products",
        ),
        (
            "SELECT zzz FROM test.Returns",
            "The columns are: ReturnID, OrderID, ProductID.",
        ),
        ("SELECT * FROM test.Custmers", "Did you mean test.Customers"),
        ("SELECT * FROM Products", "Did you mean test.Products"),
        ("SELECT Title FROM test.Products LIMIT 5", "TOP (n)"),
        (
            "SELECT Title FROM test.Products WHERE Title ILIKE 'k%'",
            "ILIKE is LIKE",
        ),
    ] {
        assert_mentions(&mcp.query(sql).await["hint"], expected);
    }
    assert_mentions(
        &mcp.call("describe_table", json!({"table_name": "order_lines"}))
            .await["hint"],
        "test.[Order Lines]",
    );
    assert_mentions(
        &mcp.call("describe_table", json!({"table_name": "master.dbo.t"}))
            .await["hint"],
        "as `database`",
    );
}
