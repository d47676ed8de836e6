//! Reading, copying and deleting rows together with those that they are linked with, on a real engine.

use serde_json::{Value, json};

use crate::live_comparing::{Two, compare, filter};
use crate::live_writing::{committed, previewed, rows};
use crate::support::client::Mcp;
use crate::support::{assert_has, assert_mentions};

/// It has a composite key, a self-reference, a circle, a diamond, a table with no key, and a link that is not declared.
const SHOP: &str = "CREATE TABLE teams (id int IDENTITY PRIMARY KEY, lead int NULL);
    CREATE TABLE staff (id int IDENTITY PRIMARY KEY, boss int NULL, team int NOT NULL REFERENCES teams (id));
    ALTER TABLE staff ADD FOREIGN KEY (boss) REFERENCES staff (id);
    ALTER TABLE teams ADD FOREIGN KEY (lead) REFERENCES staff (id);
    CREATE TABLE customers (id int IDENTITY PRIMARY KEY, name varchar(9) NOT NULL);
    CREATE TABLE orders (id int IDENTITY PRIMARY KEY, buyer int NOT NULL REFERENCES customers (id), seller int NULL REFERENCES staff (id));
    CREATE TABLE lines (ord int NOT NULL REFERENCES orders (id), n int NOT NULL, PRIMARY KEY (ord, n));
    CREATE TABLE remarks (ord int, n int, words varchar(9), FOREIGN KEY (ord, n) REFERENCES lines (ord, n));
    CREATE TABLE payments (id int PRIMARY KEY, payer int NULL REFERENCES customers (id), ord int NULL REFERENCES orders (id));
    CREATE TABLE visits (id int PRIMARY KEY, customer_id int);
    CREATE TABLE leads (id int PRIMARY KEY, became int NULL REFERENCES customers (id) ON DELETE SET NULL)";
const ROWS: &str = "INSERT teams VALUES (NULL), (NULL); INSERT staff VALUES (NULL, 1), (1, 1), (2, 1), (3, 1), (NULL, 2);
    UPDATE teams SET lead = 1 WHERE id = 1;
    INSERT customers VALUES ('Ann'), ('Bob'); INSERT orders VALUES (1, 3), (1, NULL), (2, 5);
    INSERT lines VALUES (1, 1), (1, 2), (2, 1), (3, 1); INSERT remarks VALUES (1, 2, 'twin'), (1, 2, 'twin'), (3, 1, 'other');
    INSERT payments VALUES (1, 1, 1), (2, 1, NULL), (3, NULL, 2), (4, 2, 3); INSERT visits VALUES (1, 1), (2, 1), (3, 2);
    INSERT leads VALUES (1, 1)";

/// Each table's name, relation and count, in the order of the alphabet.
async fn related(mcp: &Mcp, arguments: Value) -> String {
    let reply = mcp.call("related_rows", arguments).await;
    let tables = reply["tables"]
        .as_array()
        .unwrap_or_else(|| panic!("{reply}"));
    let line = |table: &Value| {
        let mark = if table["inferred"] == true { "?" } else { "" };
        let relation = table["relation"].as_str().unwrap_or("picked");
        format!(
            "{}{mark} {relation} {}",
            &table["table"].as_str().unwrap()[4..],
            table["row_count"]
        )
    };
    let mut lines: Vec<String> = tables.iter().map(line).collect();
    lines.sort();
    lines.join(", ")
}

fn steps(preview: &Value) -> String {
    let line = |step: &Value| {
        let (action, table) = (
            step["action"].as_str().unwrap(),
            step["table"].as_str().unwrap(),
        );
        format!("{action} {} {}", &table[4..], step["rows_affected"])
    };
    let statements = preview["statements"]
        .as_array()
        .unwrap_or_else(|| panic!("{preview}"));
    Vec::from_iter(statements.iter().map(line)).join(", ")
}

async fn undo(mcp: &Mcp, commit: &Value) {
    assert!(commit["undo_id"].is_string(), "{commit}");
    committed(mcp, "undo", json!({"undo_id": commit["undo_id"]})).await;
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn related_rows_have_true_counts_over_every_shape_of_link() {
    let two = Two::with("related", &format!("{SHOP}\nGO\n{ROWS}")).await;
    let mcp = two.start().await;
    let ann =
        json!({"table_name": "customers", "filters": filter("name", "=", "Ann"), "max_rows": 1});
    let with = |name: &str, value: Value| {
        let mut arguments = ann.clone();
        arguments[name] = value;
        arguments
    };
    assert_eq!(
        related(&mcp, ann.clone()).await,
        "customers picked 1, leads children 1, lines children 3, orders children 2, orders parents 1, payments children 3, \
         staff parents 1, visits? children 2"
    );
    assert_eq!(
        related(
            &mcp,
            with(
                "include",
                json!(["orders.lines.remarks", "customers.dbo.[orders].staff.teams"])
            )
        )
        .await,
        "customers picked 1, lines children 3, orders children 2, remarks children 2, staff parents 1, teams children 0, \
         teams parents 1"
    );
    let third =
        json!({"table_name": "staff", "filters": filter("id", "=", 3), "include": ["staff"]});
    assert_eq!(
        related(&mcp, third).await,
        "staff children 1, staff parents 1, staff picked 1"
    );
    let given = json!({"table_name": "lines", "filters": filter("ord", "=", 1), "include": ["payments"], "links": ["payments.(ord, id) -> lines.(ord, n)"]});
    assert_eq!(
        related(&mcp, given).await,
        "lines picked 2, payments children 1"
    );

    let reply = mcp
        .call("related_rows", with("include", json!(["orders"])))
        .await;
    assert_has(
        &reply["tables"][1],
        json!({"via": "dbo.orders.buyer -> dbo.customers.id", "row_count": 2, "truncated": true, "rows": [[1, 1, 3]]}),
    );
    for (name, value, cause) in [
        ("include", json!(["orders.line"]), "Did you mean lines?"),
        (
            "links",
            json!(["visits.customer -> customers.id"]),
            "Did you mean customer_id?",
        ),
        (
            "links",
            json!(["visits = customers"]),
            "child's columns first",
        ),
    ] {
        assert_mentions(
            &mcp.call("related_rows", with(name, value)).await["hint"],
            cause,
        );
    }
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_delete_takes_its_dependents_or_names_them() {
    let two = Two::with("deleting", &format!("{SHOP}\nGO\n{ROWS}")).await;
    let mcp = two.start().await;
    let mut ann = json!({"action": "delete", "table_name": "customers", "filters": filter("name", "=", "Ann")});
    let refusal = mcp.call("modify_rows", ann.clone()).await;
    assert_mentions(
        &refusal["error"],
        "2 by dbo.orders.buyer -> dbo.customers.id",
    );
    assert_mentions(&refusal["hint"], "`with_dependents`");

    ann["with_dependents"] = json!(true);
    let (preview, stale) = previewed(&mcp, "modify_rows", ann.clone()).await;
    assert_eq!(
        steps(&preview),
        "delete remarks 2, delete lines 3, delete payments 3, delete orders 2, delete customers 1"
    );
    assert_has(
        &preview["orphans"],
        json!([{"table": "dbo.leads", "row_count": 1}, {"table": "dbo.visits", "row_count": 2, "inferred": true}]),
    );
    two.in_dev("UPDATE payments SET id = 9 WHERE id = 2").await;
    assert_eq!(
        mcp.call("modify_rows", stale).await["code"],
        "PREVIEW_TOKEN_INVALID"
    );
    ann["links"] = json!([
        "visits.customer_id -> customers.id",
        "leads(became) -> customers(id)"
    ]);
    let (preview, commit) = committed(&mcp, "modify_rows", ann).await;
    assert_has(
        &json!([preview, commit]),
        json!([{"orphans": null}, {"rows_affected": 14}]),
    );
    assert_eq!(
        rows(&mcp, "SELECT name, words FROM customers, remarks").await,
        json!([["Bob", "other"]])
    );

    // Staff and teams refer to each other, and staff to themselves.
    let mut lead = json!({"action": "delete", "table_name": "staff", "filters": filter("id", "=", 2), "with_dependents": true});
    assert_mentions(
        &mcp.call("modify_rows", lead.clone()).await["hint"],
        "given in `links`",
    );
    lead["filters"] = filter("id", "=", 1);
    let (preview, commit) = committed(&mcp, "modify_rows", lead).await;
    assert_eq!(
        steps(&preview),
        "update teams 1, delete staff 4, delete teams 1"
    );
    undo(&mcp, &commit).await;
    let chain = json!({"action": "delete", "table_name": "staff", "filters": filter("id", "=", 2), "with_dependents": true, "links": ["staff.boss -> staff.id"]});
    let (_, commit) = committed(&mcp, "modify_rows", chain).await;
    assert_eq!(commit["rows_affected"], 3);
    undo(&mcp, &commit).await;
    for name in ["staff", "teams"] {
        assert_eq!(compare(&mcp, json!({"name": name})).await["equal"], true);
    }
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn one_customer_is_copied_with_its_dependents_and_their_parents() {
    let two = Two::with("copying", SHOP).await;
    two.in_prod(ROWS).await;
    let mcp = two.start().await;
    let orders = json!({"action": "sync", "table_name": "orders", "source_connection": "prod"});
    assert_mentions(
        &mcp.call("modify_rows", orders).await["hint"],
        "brings missing parents",
    );

    let mut ann = json!({
        "action": "sync", "table_name": "customers", "source_connection": "prod", "filters": filter("name", "=", "Ann"),
        "with_dependents": true,
    });
    let (preview, commit) = committed(&mcp, "modify_rows", ann.clone()).await;
    assert_eq!(
        steps(&preview),
        "insert customers 1, insert teams 1, insert staff 3, insert orders 2, insert payments 3, insert lines 3, update teams 1"
    );
    assert_has(&preview["unavailable"], json!([{"section": "dbo.remarks"}]));
    let copied = "SELECT (SELECT MAX(id) FROM staff), (SELECT lead FROM teams), (SELECT COUNT(*) FROM customers)";
    assert_eq!(rows(&mcp, copied).await, json!([[3, 1, 1]]));
    let again = mcp.call("modify_rows", ann.clone()).await;
    assert_has(
        &again,
        json!({"committed": false, "rows_affected": 0, "rows_unchanged": 9, "preview_token": null}),
    );
    undo(&mcp, &commit).await;
    assert_eq!(rows(&mcp, copied).await, json!([[null, null, 0]]));

    // A parent that is here already stays as it is, and so does whatever the filters do not reach.
    committed(&mcp, "modify_rows", ann.clone()).await;
    two.in_dev("UPDATE staff SET boss = NULL; INSERT lines VALUES (2, 7); INSERT payments VALUES (8, NULL, NULL)").await;
    assert_has(
        &mcp.call("modify_rows", ann.clone()).await,
        json!({"rows_affected": 0, "rows_only_here": 1}),
    );
    ann["delete_missing"] = json!(true);
    let (preview, _) = committed(&mcp, "modify_rows", ann).await;
    assert_has(
        &preview,
        json!({"rows_affected": 1, "table": "dbo.lines", "before": [[2, 7]]}),
    );
}
