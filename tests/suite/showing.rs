//! `mssql_show`: what the model, the view and a file get. `scripts/test-views` looks at the pages themselves.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::support::client::Mcp;
use crate::support::server::Server;
use crate::support::tokens::table;
use crate::support::{assert_has, assert_mentions, repository};

fn serving() -> Server {
    let mut random = fastrand::Rng::with_seed(1);
    let row = |number: i64| json!([format!("<b>{:x}", random.u64(..)), number]);
    let rows: Value = (0..2_000).map(row).collect();
    Server::start(move |_| Some(table(&["name", "n"], rows.clone())))
}

/// The markup, as the App fetches it, and the number of its parts.
async fn view_of(mcp: &Mcp, reply: &Value) -> (String, u64) {
    let handle = reply["view"].as_str().unwrap_or_else(|| panic!("{reply}"));
    let part = |number| mcp.call("next_page", json!({"cursor": format!("{handle}.{number}")}));
    let parts = part(1).await["parts"].as_u64().unwrap();
    let mut packed = String::new();
    for number in 1..=parts {
        let page = part(number).await;
        assert!(page.to_string().len() <= 24_000);
        packed += page["view_part"].as_str().unwrap();
    }
    let mut view = String::new();
    let packed = BASE64_STANDARD.decode(packed).unwrap();
    flate2::read::GzDecoder::new(&packed[..])
        .read_to_string(&mut view)
        .unwrap();
    (view, parts)
}

#[tokio::test]
async fn the_model_gets_a_few_rows_and_the_view_gets_them_all_by_its_handle() {
    let server = serving();
    let mcp = server.settings().start().await;
    let reply = mcp.call("show", json!({"query": "SELECT name, n"})).await;
    assert_has(
        &reply,
        json!({"drawn": [{"chart": "table", "row_count": 2_000, "truncated": false}]}),
    );
    assert_eq!(reply["first_rows"].as_array().unwrap().len(), 5);
    assert_mentions(&reply["notice"], "MSSQL_FILES_DIR");
    let (view, parts) = view_of(&mcp, &reply).await;
    assert!(parts > 1 && view.contains(r#""1999"]]"#) && !view.contains("<b>"));
    assert_eq!(server.seen().requests.len(), 1);
}

#[tokio::test]
async fn only_this_tool_has_a_page_and_the_page_asks_the_network_for_nothing() {
    let mcp = Server::echoing().settings().start().await;
    let tools = mcp.request("tools/list", json!({})).await["result"]["tools"].clone();
    let with_page = tools
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| !it["_meta"].is_null());
    let [tool] = with_page.collect::<Vec<_>>()[..] else {
        panic!("{tools}");
    };
    assert_has(tool, json!({"name": "mssql_show", "annotations": null}));
    let uri = &tool["_meta"]["ui"]["resourceUri"];
    let page = &mcp.request("resources/read", json!({"uri": uri})).await["result"]["contents"][0];
    assert_has(
        page,
        json!({"uri": uri, "mimeType": "text/html;profile=mcp-app"}),
    );
    assert_mentions(&page["text"], "connect-src 'none'");
}

#[tokio::test]
async fn each_subject_needs_the_tool_that_would_give_the_same() {
    let server = serving();
    let folder = tempfile::tempdir().unwrap();
    let settings = server
        .settings()
        .with("MSSQL_FILES_DIR", folder.path().display());
    let mcp = settings.with("MSSQL_TOOLS", "mssql_show").start().await;
    for (arguments, tool) in [
        (json!({"query": "SELECT 1"}), "mssql_query"),
        (json!({"plan": "<a/>"}), "mssql_explain_query"),
        (json!({"tables": ["t"]}), "mssql_relationships"),
        (json!({"topic": "now"}), "mssql_diagnose"),
        (
            json!({"query": "SELECT 1", "file": "a.html"}),
            "mssql_export",
        ),
    ] {
        let reply = mcp.call("show", arguments).await;
        assert_has(&reply, json!({"code": "QUERY_REFUSED"}));
        assert_mentions(&reply["error"], tool);
    }
    assert!(server.seen().requests.is_empty());
}

#[tokio::test]
async fn a_file_is_written_under_the_rules_of_an_export() {
    let server = serving();
    let folder = tempfile::tempdir().unwrap();
    let settings = server
        .settings()
        .with("MSSQL_FILES_DIR", folder.path().display());
    let mcp = settings.start().await;
    let show = |file: &str, overwrite: bool| {
        let arguments = json!({"query": "SELECT name, n", "file": file, "overwrite": overwrite});
        mcp.call("show", arguments)
    };
    assert_mentions(&show("a.html", false).await["path"], "a.html");
    assert_mentions(&show("a.html", false).await["error"], "exists already");
    assert_mentions(&show("a.html", true).await["path"], "a.html");
    assert_mentions(&show("../b.html", true).await["error"], "plain name");
    assert_mentions(&show("b.bat", true).await["error"], "must end in .html");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
    let page = std::fs::read_to_string(folder.path().join("a.html")).unwrap();
    assert!(page.starts_with("<!DOCTYPE html>") && page.contains(r#""1999"]]"#));
}

#[tokio::test]
async fn a_plan_that_was_explained_is_drawn_by_its_resource() {
    let mcp = Server::echoing().settings().start().await;
    let xml = std::fs::read_to_string(repository("test-data/plans/troubled.sqlplan")).unwrap();
    let explained = mcp.call("explain_query", json!({"plan_xml": xml})).await;
    let again = mcp
        .call("explain_query", json!({"plan_xml": explained["plan"]}))
        .await;
    assert_eq!(again["warnings"], explained["warnings"]);
    let reply = mcp.call("show", json!({"plan": explained["plan"]})).await;
    assert_has(&reply, json!({"statements": 3, "estimated_cost": 101}));
    assert!(view_of(&mcp, &reply).await.0.contains("Key Lookup"));

    for (arguments, expected) in [
        (json!({"plan": "mssql://query-plan/gone"}), "has expired"),
        (
            json!({"plan": explained["plan"], "query": "SELECT 1"}),
            "takes one of",
        ),
        (
            json!({"plan": explained["plan"], "chart": "bar"}),
            "only for a `query`",
        ),
        (json!({"topic": "later"}), "one of health, now"),
        (json!({"query": "DELETE t"}), "is refused"),
    ] {
        assert_mentions(&mcp.call("show", arguments).await["error"], expected);
    }
}
