//! Descriptions of tables and other objects.

use serde_json::json;

use super::{call, each};
use crate::support::client::Mcp;
use crate::support::recording::replay;
use crate::support::server::Server;
use crate::support::tokens::{Reply, error, table};
use crate::support::{assert_has, assert_mentions};

recorded_and_live!(describing_a_table, profiling, describing_objects);

async fn describing_a_table(mcp: &Mcp) {
    let orders = call(mcp, "describe_table", json!({"table_name": "ORDERS"})).await;
    assert_has(
        &orders,
        json!({
            "table": "test.orders",
            "row_count": 3,
            "primary_key": ["orderid"],
            "columns": [
                {"name": "orderid", "type": "int", "nullable": false},
                {},
                {"type": "date"},
                {"type": "money", "nullable": true, "description": "shipping charge"},
            ],
            "foreign_keys": [{"columns": ["customerid"], "references": "test.customers"}],
            "referenced_by": [{"table": "test.[order lines]", "on_delete": "cascade"}],
        }),
    );
    assert_mentions(
        &orders["indexes"],
        r#""columns":["orderdate"],"include":["freight"]"#,
    );
    assert!(
        orders["size"].is_string() != orders["unavailable"].to_string().contains("size"),
        "{orders}"
    );
    let customers = call(
        mcp,
        "describe_table",
        json!({"table_name": "test.Customers"}),
    )
    .await;
    assert_has(
        &customers,
        json!({
            "description": "people who buy from the shop",
            "columns": [{}, {"type": "nvarchar(40)"}, {"type": "varchar(60)"}, {}, {}],
        }),
    );
    assert!([json!("1,1"), json!(true)].contains(&customers["columns"][0]["identity"]));
    let products = call(
        mcp,
        "describe_table",
        json!({"table_name": "Products", "schema": "test"}),
    )
    .await;
    assert_eq!(products["columns"][2]["type"], "decimal(9,2)");
    assert_mentions(&products["columns"][3]["default"], "0");
    assert_mentions(&products["constraints"][0]["check"], "price");
    assert!(
        call(mcp, "describe_table", json!({"table_name": "Order Lines"})).await["columns"][3]
            .get("computed")
            .is_some()
    );
    assert_has(
        &call(mcp, "describe_table", json!({"table_name": "Returns"})).await["triggers"],
        json!([{"name": "keepstock"}]),
    );
}

async fn profiling(mcp: &Mcp) {
    let customers = call(
        mcp,
        "describe_table",
        json!({"table_name": "Customers", "profile": true}),
    )
    .await;
    assert_has(
        &customers["profile"][3],
        json!({
            "column": "city",
            "nulls": 0,
            "distinct": 2,
            "min": "leeds",
            "max": "lyon",
            "top": [["leeds", 2], ["lyon", 1]],
        }),
    );
    assert_has(&customers, json!({"profile_sample": null}));
    assert_eq!(customers["profile"][1]["max"], "雪松商店");
    let types = call(
        mcp,
        "describe_table",
        json!({"table_name": "AllTypes", "profile": true}),
    )
    .await;
    assert_eq!(
        types["profile"].as_array().map(Vec::len),
        Some(28),
        "{}",
        types["unavailable"]
    );
    assert!(
        types["profile"].as_array().unwrap()[1..]
            .iter()
            .all(|column| column["nulls"] == 1)
    );
}

async fn describing_objects(mcp: &Mcp) {
    let describe = async |arguments| call(mcp, "describe_object", arguments).await;
    let procedure = describe(json!({"name": "OrdersOf"})).await;
    assert_has(
        &procedure,
        json!({
            "parameters": [
                {"name": "@name", "type": "nvarchar(40)"},
                {},
                {"type": "money", "output": true},
            ],
            "depends_on": [{"name": "test.customerorders"}],
            "used_by": [],
        }),
    );
    assert_mentions(&procedure["definition"], "RETURN 7");
    assert_has(
        &describe(json!({"name": "CustomerOrders"})).await,
        json!({"type": "view", "used_by": [{"name": "test.ordersof"}]}),
    );
    assert_has(
        &describe(json!({"name": "KeepStock"})).await,
        json!({"table": "test.returns"}),
    );
    assert_has(
        &describe(json!({"name": "WithTax"})).await,
        json!({"type": "function", "parameters": [{"type": "decimal(9,2)"}]}),
    );
    let users = json!([
        {"name": "test.customerorders"},
        {"name": "test.ordersof", "found_in": "a string or comment"},
        {"name": "test.[order lines]"},
    ]);
    assert_has(
        &describe(json!({"name": "Orders"})).await,
        json!({"used_by": users, "depends_on": [{"name": "test.customers"}]}),
    );
    let mut broken = each(
        &describe(json!({"name": "Orders", "column": "Freight"})).await["used_by"],
        "type",
    );
    broken.sort();
    assert_eq!(broken, ["index", "procedure", "view"]);
    assert_eq!(
        describe(json!({"name": "Customers", "column": "Email"})).await["used_by"],
        json!([])
    );
    assert_mentions(
        &describe(json!({"name": "Orders", "column": "Frieght"})).await["hint"],
        "did you mean freight",
    );
}

/// The recording, but for what Babelfish cannot show. A whole batch fails, so that its queries come
/// one by one.
fn with_answers(answers: Vec<(&'static str, Reply)>) -> Server {
    Server::start(move |request| {
        match answers.iter().find(|(sign, _)| request.sql.contains(sign)) {
            Some(_) if request.sql.matches(';').count() > 1 => {
                Some(error(208, "One by one, please."))
            }
            Some((_, reply)) => Some(reply.clone()),
            None => replay(request),
        }
    })
}

#[tokio::test]
async fn history_and_change_capture_are_shown() {
    let server = with_answers(vec![
        (
            "temporal_type",
            table(
                &[
                    "object_id",
                    "is_tracked_by_cdc",
                    "temporal_type",
                    "history_schema",
                    "history_table",
                ],
                json!([[1, true, 2, "old", "Orders"]]),
            ),
        ),
        (
            "is_masked",
            table(
                &["column_id", "generated_always_type"],
                json!([[3, 1], [4, 2]]),
            ),
        ),
        ("query_store_query", table(&["text"], json!([]))),
    ]);
    let orders = server
        .settings()
        .start()
        .await
        .call("describe_table", json!({"table_name": "ORDERS"}))
        .await;
    assert_has(
        &orders,
        json!({
            "cdc": true,
            "temporal": {"type": "system_versioned_temporal_table", "history": "old.Orders"},
        }),
    );
    assert_mentions(&orders["history_query"], "OrderDate AS from_utc");
    assert_mentions(
        &orders["history_query"],
        "FOR SYSTEM_TIME ALL WHERE OrderID = @p1",
    );
}

#[tokio::test]
async fn query_store_teaches_filters_but_not_their_values() {
    let recorded = "(@1 int)SELECT 1 FROM test.Orders WHERE OrderID = 4711 AND CustomerID > @1";
    let server = with_answers(vec![
        ("temporal_type", table(&["object_id"], json!([]))),
        ("is_masked", table(&["column_id"], json!([]))),
        ("query_store_query", table(&["text"], json!([[recorded]]))),
    ]);
    let mcp = server.settings().start().await;
    let orders = mcp
        .call("describe_table", json!({"table_name": "ORDERS"}))
        .await;
    assert_mentions(&orders["usage"]["filters"], "OrderID = ?");
    assert_mentions(&orders["usage"]["learned_from"], "in Query Store");
    assert!(!orders.to_string().contains("4711"), "{orders}");
}

#[tokio::test]
async fn what_cannot_be_seen_is_not_reported_as_absent() {
    for (is_encrypted, reason) in [
        (1, "WITH ENCRYPTION"),
        (
            0,
            "hidden from this login.\",\"grant\":\"GRANT VIEW DEFINITION TO [reader];",
        ),
    ] {
        let server = with_answers(vec![
            (
                "IsEncrypted",
                table(
                    &["object_id", "definition", "is_encrypted"],
                    json!([[1, null, is_encrypted]]),
                ),
            ),
            ("HAS_PERMS", table(&["definitions"], json!([[0]]))),
            (
                "definition IS NULL",
                table(&["id", "definition"], json!([])),
            ),
            ("sys.all_parameters", table(&["id"], json!([]))),
        ]);
        let procedure = server
            .settings()
            .start()
            .await
            .call("describe_object", json!({"name": "OrdersOf"}))
            .await;
        assert_has(
            &procedure,
            json!({
                "definition": null,
                "unavailable": [{"section": "used_by"}, {"section": "definition"}],
            }),
        );
        assert_mentions(&procedure["unavailable"][1], reason);
    }
}
