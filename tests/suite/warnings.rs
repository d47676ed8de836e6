//! What a warning may cost a read, and who may get one. The answers are those of a live engine about TestDB.

use serde_json::{Value, json};

use crate::support::client::Mcp;
use crate::support::recording::replay;
use crate::support::server::Server;
use crate::support::team::TeamFile;
use crate::support::tokens::{Reply, Step, error, step};
use crate::support::wire::Request;
use crate::support::{assert_has, assert_mentions};

const MISSPELT: &str = "SELECT Name FROM test.Customers WHERE City = 'Leads'";

fn is_probe(request: &Request) -> bool {
    request.sql.contains("mcp_probe")
}

fn serving(script: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) -> Server {
    let server = Server::start(move |request| script(request).or_else(|| replay(request)));
    server.with_version("12.0.2000.8", 3);
    server
}

/// The reply, and how many requests it took.
async fn counted(server: &Server, mcp: &Mcp, sql: &str) -> (Value, usize) {
    let before = server.seen().requests.len();
    let reply = mcp.query(sql).await;
    (reply, server.seen().requests.len() - before)
}

#[tokio::test]
async fn only_a_probe_or_an_unknown_table_costs_a_request() {
    let server = serving(|_| None);
    let mcp = server.settings().with("MSSQL_WARNINGS", true).start().await;
    let point = "SELECT Name FROM test.Customers WHERE CustomerID = 1";
    assert_eq!(counted(&server, &mcp, point).await.1, 1);

    let (reply, requests) = counted(&server, &mcp, MISSPELT).await;
    assert_has(
        &reply,
        json!({"rows": [], "warnings": [{"type": "no_such_value"}]}),
    );
    assert_mentions(&reply["warnings"], "Its values are 'Leeds', 'Lyon'.");
    assert_eq!(requests, 3);
    assert_eq!(counted(&server, &mcp, MISSPELT).await.1, 2);

    let (reply, requests) =
        counted(&server, &mcp, "SELECT AVG(CustomerID) FROM test.Customers").await;
    assert_has(&reply, json!({"warnings": [{"type": "integer_math"}]}));
    assert_eq!(requests, 1);

    let silent = server
        .settings()
        .with("MSSQL_WARNINGS", false)
        .start()
        .await;
    let (reply, requests) = counted(&server, &silent, MISSPELT).await;
    assert_eq!((&reply["warnings"], requests), (&Value::Null, 1));
}

#[tokio::test]
async fn a_probe_or_a_catalog_that_fails_or_stalls_costs_only_the_warning() {
    let faults: [fn() -> Reply; 3] = [
        || error(1_222, "Locked."),
        || step(Step::Stall),
        || step(Step::Close),
    ];
    let targets: [fn(&Request) -> bool; 2] =
        [is_probe, |request| request.sql.contains("sys.columns")];
    for (fault, is_target) in faults
        .into_iter()
        .flat_map(|fault| targets.map(|it| (fault, it)))
    {
        let server = serving(move |request| is_target(request).then(fault));
        let settings = server.settings().with("MSSQL_WARNINGS", true);
        let mcp = settings.with("MSSQL_REQUEST_TIMEOUT", 4).start().await;
        let reply = mcp.query(MISSPELT).await;
        assert_has(&reply, json!({"code": null, "rows": [], "warnings": null}));
        let seen = server.seen();
        let sent = seen.requests.iter().find(|it| is_target(it)).unwrap();
        assert!(sent.sql.starts_with("SET LOCK_TIMEOUT 0;"), "{}", sent.sql);
    }
}

#[tokio::test]
async fn a_caller_with_only_named_queries_gets_no_probe() {
    let server = serving(|_| None);
    let file = TeamFile::of(&format!(
        "[queries.leads]\ndescription = \"Leads.\"\nsql = \"{MISSPELT}\""
    ));
    let settings = file.read_by(server.settings().with("MSSQL_WARNINGS", true));
    let limited = settings
        .clone()
        .with("MSSQL_TOOLS", "queries")
        .start()
        .await;
    let reply = limited.call_named("leads", json!({})).await;
    assert_has(&reply, json!({"rows": [], "warnings": null}));
    assert!(!server.seen().requests.iter().any(is_probe));

    let reply = settings.start().await.call_named("leads", json!({})).await;
    assert_mentions(&reply["warnings"], "'Leeds'");
}

#[tokio::test]
async fn a_reply_has_the_teams_notes_on_what_it_used_in_600_bytes() {
    let server = serving(|_| None);
    let long = "é".repeat(900);
    let file = TeamFile::of(&format!(
        r#"
        [glossary]
        "local" = "City = 'Leeds', in test.Customers.City."
        "late" = "See test.Orders."
        [notes]
        "test.Customers" = "{long}"
        "Customers.City" = "As typed by the customer."
        "test.Customers.Email" = "Often stale."
        "test.Orders" = "Cancelled ones too."
        "#
    ));
    let reply = file
        .read_by(server.settings())
        .start()
        .await
        .query(MISSPELT)
        .await;
    let notes = reply["notes"].as_object().unwrap();
    let mut names: Vec<&String> = notes.keys().collect();
    names.sort();
    assert_eq!(names, ["Customers.City", "local", "test.Customers"]);
    assert!(
        (590..=600).contains(&reply["notes"].to_string().len()),
        "{reply}"
    );
}
