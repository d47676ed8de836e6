//! `mssql_query` against the scripted server: what is sent, the caps, and stopping.

use serde_json::{Value, json};

use crate::support::server::{Server, echo};
use crate::support::tokens::{self, Reply, Step, error, info, scalar, step, table};
use crate::support::wire::utf16;
use crate::support::{assert_has, assert_mentions, eventually};

fn serving(reply: Reply) -> Server {
    Server::start(move |request| echo(request).or_else(|| Some(reply.clone())))
}

#[tokio::test]
async fn a_read_is_one_request_in_a_transaction_with_typed_parameters() {
    let server = serving(scalar(1));
    let (mcp, _service) = server.settings().in_process().await;
    let params = json!([
        "x'; DROP TABLE t --",
        "é",
        3_000_000_000u64,
        1.25,
        true,
        null
    ]);
    mcp.call(
        "query",
        json!({"query": "SELECT ?, ?, ?, ?, ?, ?, '?'", "params": params}),
    )
    .await;
    let seen = server.seen();
    let [request] = &seen.requests[..] else {
        panic!("one request")
    };
    assert_eq!(
        request.sql.replace(' ', ""),
        "SELECT@p1,@p2,@p3,@p4,@p5,NULL,'?'"
    );
    assert_eq!(
        request.declarations,
        "@p1 varchar(8000), @p2 nvarchar(4000), @p3 bigint, @p4 decimal(18,2), @p5 bit, @p6 nvarchar(max)"
    );
    assert_eq!(
        Value::from_iter(request.params.values().cloned()),
        json!(["x'; DROP TABLE t --", "é", 3_000_000_000u64, "1.25", true])
    );
    assert!(
        request.wrapper.starts_with("BEGIN TRANSACTION;") && request.wrapper.ends_with("ROLLBACK;")
    );
    assert!(
        seen.setups[0]
            .starts_with("SET LOCK_TIMEOUT 5000; SET DEADLOCK_PRIORITY LOW; SET ARITHABORT ON;")
    );
    assert_eq!(
        (
            seen.logins[0].application.as_str(),
            seen.logins[0].is_encrypted
        ),
        ("mssql-mcp", true)
    );
}

#[tokio::test]
async fn every_result_set_and_message_comes_back() {
    let chunks = table(
        &["JSON_F52E2B61-18A1-11d1-B105-00805F49916B"],
        json!([["[{\"a\""], [":1}]"]]),
    );
    let server = serving(
        info("first")
            .and(table(&["a", "a", ""], json!([[1, 2, 3]])))
            .and(table(&["b"], json!([])))
            .and(chunks)
            .and(info("last")),
    );
    let reply = server.settings().start().await.query("SELECT a").await;
    assert_has(
        &reply,
        json!({
            "columns": [{"name": "a"}, {"name": "a"}, {"name": ""}], "rows": [[1, 2, 3]], "messages": ["first", "last"],
            "more_results": [{"columns": [{"name": "b"}], "rows": []}, {"columns": [{"name": "json"}], "rows": [["[{\"a\":1}]"]]}],
        }),
    );
    assert!(reply["execution_time"].is_number());
}

#[tokio::test]
async fn an_error_after_the_rows_is_not_lost_even_past_the_cap() {
    let server = serving(
        table(&["a"], json!([[1], [2], [3]]))
            .and(error(8134, "Divide by zero."))
            .and(error(3621, "Terminated.")),
    );
    let mcp = server.settings().start().await;
    let failure = mcp
        .call("query", json!({"query": "SELECT 1 / a", "max_rows": 2}))
        .await;
    assert_has(
        &failure,
        json!({"code": "SQL_ERROR", "number": 8134, "line": 3, "error": "Divide by zero. Terminated."}),
    );
    assert_mentions(&failure["hint"], "NULLIF");
    assert_eq!(mcp.query("SELECT 2").await["rows"], json!([[2]]));
    assert_eq!(server.seen().logins.len(), 1);
}

#[tokio::test]
async fn a_long_result_pages_from_the_cache_and_says_when_it_is_truncated() {
    let rows: Vec<Value> = (0..1_001).map(|id| json!([id, "é\"".repeat(20)])).collect();
    let server = serving(table(&["id", "text"], json!(rows)));
    let mcp = server.settings().start().await;
    let pages = mcp.pages(mcp.query("SELECT t").await).await;
    assert!(
        pages.len() > 3
            && pages.iter().all(
                |page| page.to_string().len() <= 24_000 && page["columns"][1]["name"] == "text"
            )
    );
    assert!(pages[0].to_string().starts_with("{\"notice\":\"Page 1 of"));
    assert_has(&pages[0], json!({"row_count": 1_000, "truncated": true}));
    assert_eq!(
        pages
            .iter()
            .flat_map(|page| page["rows"].as_array().unwrap().clone())
            .collect::<Vec<_>>(),
        rows[..1_000]
    );
    let uri = format!(
        "mssql://query-result/{}",
        pages[0]["cursor"].as_str().unwrap()
    );
    assert_eq!(
        mcp.request("resources/read", json!({"uri": uri})).await["result"]["contents"][0]["text"],
        pages[1].to_string()
    );
    assert_eq!(server.seen().requests.len(), 1);

    assert_has(
        &mcp.call("query", json!({"query": "SELECT t", "max_rows": 1_001}))
            .await,
        json!({"row_count": 1_001, "truncated": false}),
    );
    let small = server
        .settings()
        .with("MSSQL_MAX_RESULT_BYTES", 9_000)
        .start()
        .await
        .query("SELECT t")
        .await;
    assert!(
        small["truncated"] == true && (50..=140).contains(&small["row_count"].as_u64().unwrap()),
        "{small}"
    );
}

#[tokio::test]
async fn a_value_too_long_for_a_page_is_marked_and_pages_to_its_end() {
    let server = serving(table(
        &["id", "text"],
        json!([[1, "x".repeat(100_000)], [2, "whole"]]),
    ));
    let mcp = server.settings().start().await;
    let pages = mcp.pages(mcp.query("SELECT t").await).await;
    assert_has(&pages[0]["rows"][0], json!([1, {"cut": true}]));
    assert_eq!(
        pages.last().unwrap()["rows"]
            .as_array()
            .unwrap()
            .last()
            .unwrap(),
        &json!([2, "whole"])
    );
    let cut = &pages[0]["rows"][0][1];
    let mut text = cut["start"].as_str().unwrap().to_owned();
    let rest = mcp
        .call("next_page", json!({"cursor": cut["cursor"]}))
        .await;
    for page in mcp.pages(rest).await {
        text += page["text"].as_str().unwrap();
    }
    assert_eq!(cut["length"], 100_000);
    assert_eq!(text, "x".repeat(100_000));
}

/// The server would go on for a billion rows, or a gigabyte; the process must stop reading, not just stop keeping.
#[tokio::test]
async fn endless_rows_and_a_gigabyte_value_end_in_bounded_memory() {
    let heading = tokens::metadata(&[("text", tokens::nvarchar_max())]);
    let row = [vec![0xD1], tokens::chunked(&utf16("a row of some length"))].concat();
    let endless =
        step(Step::Tokens(heading.clone())).then(Step::Repeat(row.repeat(1_000), 1_000_000));
    let chunk = [
        &(1u32 << 20).to_le_bytes()[..],
        &utf16(&"x".repeat(1 << 19)),
    ]
    .concat();
    let huge = step(Step::Tokens(
        [&heading[..], &[0xD1], &(1u64 << 30).to_le_bytes()].concat(),
    ))
    .then(Step::Repeat(chunk, 1_024));
    let server = Server::start(move |request| {
        echo(request).or(Some(if request.sql.ends_with("rows") {
            endless.clone()
        } else {
            huge.clone()
        }))
    });
    let mcp = server.settings().start().await;
    let before = mcp.footprint();

    let rows = mcp.query("SELECT * FROM rows").await;
    assert_has(&rows, json!({"row_count": 1_000, "truncated": true}));
    assert_mentions(&rows["notice"], "later result sets were not read");
    let value = mcp.query("SELECT * FROM huge").await;
    assert_eq!(value["code"], "UNSUPPORTED", "{value}");
    eventually("both sockets are closed", || server.seen().closed == 2).await;
    assert_eq!(mcp.query("SELECT 2").await["rows"], json!([[2]]));
    // A row may take 21 MB on the wire, and that is held once.
    mcp.assert_grew_less_than(36, before);
}

#[tokio::test]
async fn a_cancel_or_a_timeout_sends_attention_and_drops_the_socket() {
    let server = serving(scalar(1).then(Step::Stall));
    let mcp = server.settings().start().await;
    let (id, _) = mcp.send(
        "tools/call",
        json!({"name": "mssql_query", "arguments": {"query": "SELECT slow", "timeout": 300}}),
    );
    eventually("the query", || server.seen().requests.len() == 1).await;
    mcp.cancel(id);
    eventually("ATTENTION", || server.seen().attentions == 1).await;

    assert_eq!(
        mcp.call("query", json!({"query": "SELECT slow", "timeout": 1}))
            .await["code"],
        "TIMEOUT"
    );
    eventually("ATTENTION", || server.seen().attentions == 2).await;
    eventually("both sockets are closed", || server.seen().closed == 2).await;
    assert_eq!(mcp.query("SELECT 2").await["rows"], json!([[2]]));
}

#[tokio::test]
async fn results_are_cached_only_on_request_and_say_so() {
    let server = serving(scalar(1));
    let live = server.settings().start().await;
    assert!(
        live.query("SELECT 2")
            .await
            .get("cached_seconds")
            .or(live.query("SELECT 2").await.get("cached_seconds"))
            .is_none()
    );
    assert_eq!(server.seen().requests.drain(..).count(), 2);

    let mcp = server.settings().with("MSSQL_CACHE_TTL", 600).start().await;
    let replies = futures_util::future::join_all((0..10).map(|_| mcp.query("SELECT 2"))).await;
    assert_eq!(
        replies
            .iter()
            .filter(|reply| reply["cached_seconds"].is_number() && reply["rows"] == json!([[2]]))
            .count(),
        9
    );
    for differing in [
        json!({"params": [1]}),
        json!({"params": ["1"]}),
        json!({"database": "Other"}),
        json!({"max_rows": 1}),
    ] {
        let mut arguments = differing;
        arguments["query"] = json!("SELECT 2");
        assert!(
            mcp.call("query", arguments)
                .await
                .get("cached_seconds")
                .is_none()
        );
    }
    assert_eq!(server.seen().requests.len(), 5);
}
