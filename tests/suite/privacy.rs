//! The privacy settings, and what the rules send to a server.

use mssql_mcp::config::{Address, ConnectionSettings};
use serde_json::json;

use crate::support::client::Settings;
use crate::support::recording::replay;
use crate::support::server::Server;
use crate::support::tokens::{error, table};
use crate::support::{assert_has, assert_mentions};

#[test]
fn a_rule_that_cannot_be_read_stops_the_start() {
    for (name, value) in [
        ("MSSQL_DENY_TABLES", "db.dbo.Payroll"),
        ("MSSQL_DENY_TABLES", "Pay%"),
        ("MSSQL_DENY_TABLES", "Payroll;Staff"),
        ("MSSQL_DENY_TABLES", "dbo."),
        ("MSSQL_DENY_TABLES", "[Payroll"),
        ("MSSQL_ALLOWED_TABLES", ","),
        ("MSSQL_MASK_COLUMNS", "Email:hash"),
        ("MSSQL_MASK_COLUMNS", ":null"),
        ("MSSQL_MASK_COLUMNS", "[\"Email\", \"Phone\"]"),
        ("MSSQL_MASK_COLUMNS", "^mail.*$"),
        ("MSSQL_MASK_CLASSIFIED", "maybe"),
    ] {
        let error = Settings::default().with(name, value).load().unwrap_err();
        assert!(error.message.contains(name), "{value}: {error}");
    }
    let error = Settings::default()
        .with("MSSQL_MASK_KEY_FILE", "no-such-file")
        .load()
        .unwrap_err();
    assert!(error.message.contains("no-such-file"), "{error}");
}

#[test]
fn a_connections_rules_add_to_the_top_levels_unless_its_list_is_empty() {
    let connection = |name, masks| json!({"name": name, "host": "h", "user": "u", "password": "p", "mask_columns": masks});
    let connections = json!([
        connection("prod", json!(["Phone"])),
        connection("dev", json!([]))
    ]);
    let settings = Settings::default()
        .with("MSSQL_MASK_COLUMNS", "Email")
        .with("DB_CONNECTIONS", connections);
    let settings = settings.load().unwrap();
    let masks = |position: usize| settings.connections[position].policy.privacy.masks.len();
    assert_eq!((masks(0), masks(1)), (2, 0));
    assert!(!format!("{settings:?}").contains(settings.policy.privacy.key.reveal()));
}

#[test]
fn a_connection_that_the_caller_adds_has_a_key_of_its_own() {
    let settings = Settings::default()
        .with("MSSQL_MASK_COLUMNS", "Email")
        .load()
        .unwrap();
    let address = Address::tcp("127.0.0.1", 1433);
    let added = ConnectionSettings::added(&settings, "mine", address, None, ("u", "p")).unwrap();
    assert_ne!(
        added.policy.privacy.key.reveal(),
        settings.policy.privacy.key.reveal()
    );
}

mod recorded {
    use super::*;

    #[tokio::test]
    async fn no_row_about_a_hidden_table_reaches_a_tool() {
        let server = Server::start(replay);
        server.with_version("12.0.2000.8", 3);
        let open = server.settings().with("MSSQL_REQUEST_TIMEOUT", 300);
        let hiding = open.clone().with("MSSQL_DENY_TABLES", "Orders");
        let (open, hiding) = (open.start().await, hiding.start().await);
        for (tool, arguments) in [
            ("list_tables", json!({"include_columns": true})),
            ("relationships", json!({})),
            ("search_schema", json!({"pattern": "shipping"})),
            ("describe_table", json!({"table_name": "test.Customers"})),
            ("describe_object", json!({"name": "CustomerOrders"})),
        ] {
            for (mcp, is_shown) in [(&open, true), (&hiding, false)] {
                let reply = mcp.call(tool, arguments.clone()).await;
                assert_has(&reply, json!({"code": null}));
                let text = reply.to_string().to_lowercase();
                let names_it = [
                    "test.orders\"",
                    "test.orders ",
                    "test.orders(",
                    "\"orders\"",
                ];
                let found = names_it.iter().any(|name| text.contains(name));
                assert_eq!(found, is_shown, "{tool}: {reply}");
            }
        }
    }

    #[tokio::test]
    async fn a_warm_query_is_one_request_that_checks_the_schema_first() {
        let server = Server::start(|request| match request.sql.contains("mcp_source") {
            true => Some(table(&["Email"], json!([["tok_1"]]))),
            false => replay(request),
        });
        server.with_version("12.0.2000.8", 3);
        let mcp = server
            .settings()
            .with("MSSQL_MASK_COLUMNS", "Email")
            .start()
            .await;
        let reply = mcp.query("SELECT Email FROM test.Customers").await;
        assert_has(
            &reply,
            json!({"rows": [["tok_1"]], "masked": ["test.customers.email"]}),
        );

        let before = server.seen().requests.len();
        mcp.query("SELECT COUNT(*) FROM test.Customers WHERE Email IS NULL")
            .await;
        let seen = server.seen();
        let sent: Vec<_> = seen.requests[before..]
            .iter()
            .filter(|it| it.sql != "SELECT 1")
            .collect();
        assert_eq!(sent.len(), 1);
        assert!(
            sent[0].wrapper.contains("FROM sys.objects"),
            "{}",
            sent[0].wrapper
        );
        let key = sent[0].params["@mcp_key_sent"].as_str().unwrap();
        assert!(!sent[0].sql.contains(key) && !sent[0].wrapper.contains(key));
        let (_, ending) = sent[0].wrapper.split_once("ROLLBACK;").unwrap();
        assert!(ending.contains("FROM sys.objects"), "{ending}");
    }

    #[tokio::test]
    async fn only_our_own_check_says_that_the_schema_has_changed() {
        const STALE: &str = "The schema changed while this call was being checked.";
        for (answer, code, sent) in [
            (crate::support::writes::halted("schema_changed"), "BUSY", 3),
            (error(50_000, STALE), "SQL_ERROR", 1),
        ] {
            let server = Server::start(move |request| match request.sql.contains("mcp_source") {
                true => Some(answer.clone()),
                false if request.sql.contains("THROW 50000") => Some(table(&["a"], json!([]))),
                false => replay(request),
            });
            server.with_version("12.0.2000.8", 3);
            let settings = server.settings().with("MSSQL_MASK_COLUMNS", "a_ntext");
            let mcp = settings.start().await;
            let reply = mcp.query("SELECT a_ntext FROM test.AllTypes").await;
            let seen = server.seen();
            let reads = seen
                .requests
                .iter()
                .filter(|it| it.sql.contains("mcp_source"));
            assert_eq!((&reply["code"], reads.count()), (&json!(code), sent));
        }
    }

    #[tokio::test]
    async fn a_value_too_long_for_an_old_servers_hash_is_refused_by_name() {
        let server = Server::start(|request| match request.sql.contains("mcp_source") {
            true => Some(error(8152, "String or binary data would be truncated.")),
            false if request.sql.contains("THROW 50000") => Some(table(&["a"], json!([]))),
            false => replay(request),
        });
        server.with_version("12.0.2000.8", 3);
        let settings = server.settings().with("MSSQL_MASK_COLUMNS", "a_ntext");
        let reply = settings
            .start()
            .await
            .query("SELECT a_ntext FROM test.AllTypes")
            .await;
        assert_eq!(reply["code"], "UNSUPPORTED", "{reply}");
        assert_mentions(&reply["error"], "a_ntext");
        assert_mentions(&reply["hint"], ":null");
    }
}

#[tokio::test]
async fn if_the_catalog_cannot_be_read_the_query_is_not_sent() {
    let server = Server::start(|_| Some(error(229, "The SELECT permission was denied.")));
    let mcp = server
        .settings()
        .with("MSSQL_DENY_TABLES", "Payroll")
        .start()
        .await;
    let reply = mcp.query("SELECT secret FROM Orders").await;
    assert_eq!(reply["code"], "QUERY_REFUSED");
    assert_mentions(&reply["error"], "catalog cannot be read");
    assert!(
        server
            .seen()
            .requests
            .iter()
            .all(|request| !request.sql.contains("secret"))
    );
}
