//! Finding one's way in TestDB. Each test runs twice: on recorded answers, and live.

use serde_json::{Value, json};

use crate::support::client::Mcp;
use crate::support::recording::replay;
use crate::support::server::Server;
use crate::support::tokens::{Reply, error, table};
use crate::support::{assert_has, assert_mentions};

macro_rules! recorded_and_live {
    ($($test:ident),* $(,)?) => {
        mod recorded {
            $(#[tokio::test]
            async fn $test() {
                let replay = crate::support::recording::replay;
                let server = crate::support::server::Server::start(replay);
                server.with_version("12.0.2000.8", 3);
                let settings = server.settings().with("MSSQL_REQUEST_TIMEOUT", 300);
                super::$test(&settings.start().await).await;
            })*
        }
        mod live {
            $(#[tokio::test]
            #[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
            async fn $test() {
                super::$test(&crate::support::live::settings("TestDB").await.start().await).await;
            })*
        }
    };
}

recorded_and_live!(
    listing,
    describing_a_table,
    profiling,
    searching_names,
    joining,
    describing_objects,
    searching_data,
    mending,
    resources
);

/// In lower case, since Babelfish keeps names so.
async fn call(mcp: &Mcp, tool: &str, arguments: Value) -> Value {
    serde_json::from_str(&mcp.call(tool, arguments).await.to_string().to_lowercase()).unwrap()
}

fn each(list: &Value, key: &str) -> Vec<String> {
    list.as_array()
        .unwrap_or_else(|| panic!("no list in {list}"))
        .iter()
        .map(|item| item[key].as_str().unwrap().to_owned())
        .collect()
}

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
            "top": [["leeds", 2]],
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
            json!({"keyword": "1", "table_name": "Orders"})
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
