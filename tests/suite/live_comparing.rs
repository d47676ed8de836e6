//! Comparing the rows of two databases on a real engine.

use serde_json::{Value, json};

use crate::support::client::{Mcp, Settings};
use crate::support::live;
use crate::support::{assert_has, assert_mentions};

/// Two databases, each behind a connection of its own. Calls go to `dev`, and `prod` is their source.
pub struct Two {
    pub dev: String,
    pub prod: String,
    settings: Settings,
}

impl Two {
    /// The script runs in both.
    pub async fn with(name: &str, script: &str) -> Self {
        let (dev, prod) = (format!("TestDB_{name}_dev"), format!("TestDB_{name}_prod"));
        let settings = live::settings(&dev).await;
        for database in [&dev, &prod] {
            live::make_empty(database).await;
            live::execute(database, script).await;
        }
        Self {
            dev,
            prod,
            settings,
        }
    }

    /// `of_prod` has more settings for that connection.
    pub fn settings(&self, mut of_prod: Value) -> Settings {
        let text = &self.settings.variables["MSSQL_CONNECTION_STRING"];
        let ca_file = &self.settings.variables["MSSQL_CA_FILE"];
        let mut dev = json!({"default": true, "access_mode": "dml", "max_write_rows": 5_000});
        for (entry, name, database) in [
            (&mut dev, "dev", &self.dev),
            (&mut of_prod, "prod", &self.prod),
        ] {
            entry["name"] = json!(name);
            entry["connection_string"] = json!(text);
            entry["database"] = json!(database);
            entry["ca_file"] = json!(ca_file);
        }
        Settings::default()
            .with("DB_CONNECTIONS", json!([dev, of_prod]))
            .with("MSSQL_REQUEST_TIMEOUT", 120)
            .with("MSSQL_MAX_RESPONSE_BYTES", 1_000_000)
    }

    pub async fn start(&self) -> Mcp {
        self.settings(json!({})).start().await
    }

    pub async fn in_dev(&self, script: &str) {
        live::execute(&self.dev, script).await;
    }

    pub async fn in_prod(&self, script: &str) {
        live::execute(&self.prod, script).await;
    }
}

/// Compares rows with those of `prod`.
pub async fn compare(mcp: &Mcp, mut arguments: Value) -> Value {
    arguments["rows"] = json!(true);
    arguments["source_connection"] = json!("prod");
    mcp.call("compare", arguments).await
}

pub fn filter(column: &str, operator: &str, value: impl Into<Value>) -> Value {
    json!([{"column": column, "operator": operator, "value": value.into()}])
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn each_kind_of_difference_is_found_and_named() {
    let two = Two::with(
        "differing",
        "CREATE TABLE same (id int PRIMARY KEY, twice AS id * 2); INSERT same (id) VALUES (1);
        CREATE TABLE codes (code varchar(5) PRIMARY KEY, state int); INSERT codes VALUES ('a', 1), ('b', 1), ('c', 2), ('d', 1);
        CREATE TABLE heap (n int, note varchar(5)); INSERT heap VALUES (1, 'x'), (1, 'x'), (2, NULL)",
    )
    .await;
    two.in_dev(
        "UPDATE codes SET code = 'A' WHERE code = 'a'; UPDATE codes SET state = 2 WHERE code = 'b';
        UPDATE codes SET state = 1 WHERE code = 'c'; DELETE codes WHERE code = 'd'; INSERT codes VALUES ('e', 2);
        INSERT heap VALUES (1, 'x'); CREATE TABLE spare (n int);
        CREATE TABLE typed (id int PRIMARY KEY, price decimal(9, 2), name varchar(5) COLLATE Latin1_General_CS_AS, extra int);
        INSERT typed VALUES (1, 1.5, 'a', 7)",
    )
    .await;
    two.in_prod("CREATE TABLE typed (id int PRIMARY KEY, price decimal(9, 4), name varchar(5)); INSERT typed VALUES (1, 1.5, 'a')").await;
    let mcp = two.start().await;

    assert_has(
        &compare(&mcp, json!({})).await,
        json!({"equal": false, "tables_only_here": ["dbo.spare"], "tables": [
            {"table": "dbo.codes", "same": 0, "changed": 3, "only_here": 1, "only_in_source": 1, "examples": null},
            {"table": "dbo.heap", "equal": false, "same": 3, "only_here": 1},
            {"table": "dbo.typed", "equal": false, "same": 1, "column_differences": [
                {"column": "price", "here": "decimal(9,2)", "source": "decimal(9,4)"},
                {"column": "name"},
                {"column": "extra", "source": null},
            ]},
            {"table": "dbo.same", "equal": true, "not_compared": [{"column": "twice"}]},
        ]}),
    );
    // Both b and c pass the filter on one side only, and are matched on the other all the same.
    let filtered = compare(
        &mcp,
        json!({"name": "codes", "filters": filter("state", "=", 1)}),
    )
    .await;
    assert_has(
        &filtered,
        json!({"changed": 3, "only_here": 0, "only_in_source": 1}),
    );
    let respelled = json!({"difference": "changed", "key": {"code": "A"}, "here": {"code": "A"}, "source": {"code": "a"}});
    assert!(
        filtered["examples"]
            .as_array()
            .unwrap()
            .contains(&respelled),
        "{filtered}"
    );
    assert_has(
        &compare(&mcp, json!({"name": "heap"})).await["examples"],
        json!([{"difference": "only_here", "here": {"n": 1, "note": "x"}}]),
    );
    assert_has(
        &compare(&mcp, json!({"name": "heap", "key": ["n"]})).await["repeated_keys"],
        json!([{"side": "here"}, {"side": "source"}]),
    );
    assert_mentions(
        &compare(&mcp, json!({"name": "spare"})).await["error"],
        "In the source: There is no table",
    );
    let schemas = mcp
        .call(
            "compare",
            json!({"source_connection": "prod", "name": "codes"}),
        )
        .await;
    assert_eq!(schemas["differences"], json!([]));
    assert_mentions(&schemas["notice"], "Only the schemas were compared");
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn the_rules_of_either_connection_hold_on_both_sides() {
    let two = Two::with(
        "guarded",
        "CREATE TABLE people (id int PRIMARY KEY, name varchar(9), email varchar(20));
        INSERT people VALUES (1, 'Ann', 'ann@secret'), (2, 'Bob', 'bob@secret');
        CREATE TABLE salaries (person int PRIMARY KEY REFERENCES people (id), pay int); INSERT salaries VALUES (1, 1)",
    )
    .await;
    two.in_dev("UPDATE people SET email = 'dev@secret', name = 'Anne' WHERE id = 1; DELETE people WHERE id = 2; UPDATE salaries SET pay = 2").await;
    let rules = json!({"mask_columns": ["email"], "deny_tables": ["salaries"]});
    let mcp = two.settings(rules).start().await;

    let mut replies = vec![compare(&mcp, json!({})).await];
    assert_has(
        &replies[0]["tables"],
        json!([{"table": "dbo.people", "not_compared": [{"column": "email", "reason": "masked"}]}]),
    );
    replies.push(compare(&mcp, json!({"name": "people"})).await);
    assert_eq!(replies[1]["examples"][0]["here"], json!({"name": "Anne"}));
    for refused in [
        json!({"name": "people", "key": ["email"]}),
        json!({"name": "people", "filters": filter("email", "=", "x")}),
        json!({"name": "salaries"}),
        json!({"query": "SELECT id, email FROM people"}),
        json!({"query": "SELECT pay FROM salaries", "source_query": "SELECT 1 AS pay"}),
    ] {
        let reply = compare(&mcp, refused.clone()).await;
        assert!(
            ["QUERY_REFUSED", "INVALID_ARGUMENT"].contains(&reply["code"].as_str().unwrap_or("")),
            "{refused}: {reply}"
        );
    }
    let related =
        json!({"connection": "prod", "table_name": "people", "filters": filter("id", "=", 1)});
    replies.push(mcp.call("related_rows", related).await);
    assert_has(
        &replies[2],
        json!({"masked": ["dbo.people.email"], "tables": [{"row_count": 1}]}),
    );

    let sync = json!({"action": "sync", "table_name": "people", "source_connection": "prod", "with_dependents": true});
    let (preview, commit) = crate::live_writing::committed(&mcp, "modify_rows", sync).await;
    assert_mentions(
        &preview["notice"],
        "email is not synced, since it is masked",
    );
    replies.extend([preview, commit]);
    assert_eq!(
        mcp.query(
            "SELECT name, email, pay FROM people LEFT JOIN salaries ON person = id ORDER BY id"
        )
        .await["rows"],
        json!([["Ann", "dev@secret", 2], ["Bob", null, null]])
    );
    let told = json!(replies).to_string();
    assert!(
        !told.contains("secret") && !told.contains("salaries"),
        "{told}"
    );
}
