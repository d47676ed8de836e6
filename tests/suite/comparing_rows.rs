//! Comparing the results of two queries, on a scripted server.

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::client::Mcp;
use crate::support::server::Server;
use crate::support::tokens::{Reply, Step, done, metadata, scalar, step, table};
use crate::support::{assert_has, assert_mentions, eventually};

/// What the queries on the tables `here` and `there` give.
#[derive(Clone, Default)]
struct Results(Arc<Mutex<[Reply; 2]>>);

impl Results {
    fn server(&self) -> Server {
        let results = self.clone();
        Server::start(move |request| {
            let side = ["FROM here", "FROM there"]
                .iter()
                .position(|it| request.sql.contains(it))?;
            Some(results.0.lock().unwrap()[side].clone())
        })
    }

    async fn compare(&self, mcp: &Mcp, replies: [Reply; 2], key: &[&str]) -> Value {
        *self.0.lock().unwrap() = replies;
        mcp.call("compare", both(key)).await
    }
}

fn both(key: &[&str]) -> Value {
    json!({"query": "SELECT * FROM here", "source_query": "SELECT * FROM there", "key": key})
}

fn pairs(rows: Value) -> Reply {
    table(&["id", "name"], rows)
}

fn ones(count: usize) -> Reply {
    let row = [&[0xD1, 8][..], &1i64.to_le_bytes()].concat();
    let start = step(Step::Tokens(metadata(&[("n", vec![0x26, 8])])));
    start
        // A packet for each row would take minutes under Wine.
        .then(Step::Repeat(row.repeat(100), count / 100))
        .then(Step::Repeat(row, count % 100))
        .then(Step::Tokens(done(1)))
}

#[tokio::test]
async fn random_results_differ_as_counting_their_rows_says() {
    let results = Results::default();
    let server = results.server();
    let mcp = server.settings().start().await;
    let mut random = fastrand::Rng::with_seed(26);
    let names = [
        json!("a"),
        json!("A"),
        json!("a "),
        json!(""),
        json!("é"),
        Value::Null,
    ];
    for _ in 0..60 {
        let mut rows = || {
            let mut rows = vec![json!([9, "on both sides"])];
            rows.extend(
                (0..random.usize(..8)).map(|_| json!([random.u8(..2), names[random.usize(..6)]])),
            );
            random.shuffle(&mut rows);
            rows
        };
        let (here, there) = (rows(), rows());
        let mut surplus: HashMap<String, i64> = HashMap::new();
        for (rows, sign) in [(&here, 1), (&there, -1)] {
            for row in rows {
                *surplus.entry(row.to_string()).or_default() += sign;
            }
        }
        let only_here: i64 = surplus.values().filter(|&&count| count > 0).sum();
        let only_there: i64 = surplus.values().filter(|&&count| count < 0).sum();
        let reply = results
            .compare(&mcp, [pairs(json!(here)), pairs(json!(there))], &[])
            .await;
        assert_has(
            &reply,
            json!({
                "equal": only_here == 0 && only_there == 0,
                "same": here.len() as i64 - only_here,
                "changed": 0,
                "only_here": only_here,
                "only_in_source": -only_there,
            }),
        );
    }
}

#[tokio::test]
async fn a_key_pairs_rows_and_shows_only_what_differs() {
    let results = Results::default();
    let server = results.server();
    let mcp = server.settings().start().await;
    let here = pairs(json!([[1, "a"], [2, "b"], [3, "c"]]));
    let there = pairs(json!([[4, "d"], [2, "b "], [1, "a"]]));
    let reply = results.compare(&mcp, [here.clone(), there], &["ID"]).await;
    assert_has(
        &reply,
        json!({"equal": false, "same": 1, "changed": 1, "only_here": 1, "only_in_source": 1}),
    );
    assert_eq!(
        reply["examples"],
        json!([
            {"difference": "changed", "key": {"id": 2}, "here": {"name": "b"}, "source": {"name": "b "}},
            {"difference": "only_here", "key": {"id": 3}},
            {"difference": "only_in_source", "key": {"id": 4}},
        ])
    );

    let reordered = pairs(json!([[3, "c"], [2, "b"], [1, "a"]]));
    for (there, same_order) in [(here.clone(), true), (reordered, false)] {
        let reply = results.compare(&mcp, [here.clone(), there], &[]).await;
        assert_has(&reply, json!({"equal": true, "same_order": same_order}));
        assert!(
            reply["seconds"]["query"].is_number() && reply["seconds"]["source_query"].is_number()
        );
    }
    let reply = results.compare(&mcp, [here.clone(), here], &["nmae"]).await;
    assert_mentions(&reply["hint"], "Did you mean name?");
}

#[tokio::test]
async fn what_makes_a_comparison_doubtful_is_named_and_never_equal() {
    let results = Results::default();
    let server = results.server();
    let mcp = server.settings().start().await;
    let one = || pairs(json!([[1, "a"]]));
    let twins = || pairs(json!([[1, "a"], [1, "b"]]));
    let broken = || pairs(json!([[1, "\u{FFFD}"]]));
    for (replies, key, expected) in [
        (
            [one(), table(&["id"], json!([[1]]))],
            &[][..],
            json!({"same": 1, "column_differences": [{"column": "name", "here": "nvarchar", "source": null}]}),
        ),
        (
            [one(), table(&["name", "id"], json!([["a", 1]]))],
            &[],
            json!({"same": 1, "column_differences": [{"here": "id, name", "source": "name, id"}]}),
        ),
        (
            [one(), table(&["id", "title"], json!([[1, "a"]]))],
            &[],
            json!({"same": 1, "column_differences": [{"source": "nvarchar, named title"}]}),
        ),
        (
            [scalar(1), scalar(true)],
            &[],
            json!({"column_differences": [{"here": "bigint", "source": "bit"}]}),
        ),
        (
            [twins(), twins()],
            &["id"],
            json!({"same": 2, "repeated_keys": [{"side": "here", "count": 1, "example": {"id": 1}}, {"side": "source"}]}),
        ),
        (
            [broken(), broken()],
            &[],
            json!({"same": 1, "inexact": ["name"]}),
        ),
    ] {
        let reply = results.compare(&mcp, replies, key).await;
        assert_has(&reply, expected);
        assert_eq!(reply["equal"], false, "{reply}");
    }
    let reply = results.compare(&mcp, [one(), one().and(one())], &[]).await;
    assert_mentions(
        &reply["error"],
        "In `source_query`: Only a text that gives exactly one result set",
    );
}

#[tokio::test]
async fn a_query_that_varies_is_named_even_if_the_first_runs_agree() {
    let runs = AtomicI64::new(0);
    let server = Server::start(move |request| match () {
        () if request.sql.contains("RAND") => Some(scalar(runs.fetch_add(1, Relaxed))),
        () => request.sql.contains("FROM there").then(|| scalar(0)),
    });
    let mcp = server.settings().start().await;
    let arguments = json!({"query": "SELECT RAND() AS n", "source_query": "SELECT n FROM there"});
    for same in [1, 0] {
        let reply = mcp.call("compare", arguments.clone()).await;
        assert_has(
            &reply,
            json!({"equal": false, "same": same, "unstable": ["query"]}),
        );
    }
}

#[tokio::test]
async fn rows_that_were_not_kept_are_read_again_for_the_examples() {
    let results = Results::default();
    let server = results.server();
    let mcp = server.settings().start().await;
    let rows = |last: &str| {
        let mut rows: Vec<Value> = (0..50).map(|id| json!([id, "x".repeat(100_000)])).collect();
        rows.push(json!([50, last]));
        pairs(rows.into())
    };
    let reply = results
        .compare(&mcp, [rows("old"), rows("new")], &["id"])
        .await;
    assert_has(
        &reply,
        json!({"same": 50, "examples": [{"here": {"name": "old"}, "source": {"name": "new"}}]}),
    );
}

#[tokio::test]
async fn too_many_rows_are_refused_and_their_memory_comes_back() {
    let results = Results::default();
    let server = results.server();
    let mcp = server
        .settings()
        .with("MSSQL_MAX_MEMORY", "32MB")
        .with("MSSQL_REQUEST_TIMEOUT", 120)
        .start()
        .await;
    let reply = results
        .compare(&mcp, [ones(usize::MAX), ones(1)], &[])
        .await;
    assert_mentions(&reply["hint"], "too many rows to compare at once");
    let reply = results
        .compare(&mcp, [ones(30_000), ones(30_000)], &[])
        .await;
    assert_has(&reply, json!({"equal": true, "same": 30_000}));
}

#[tokio::test]
async fn a_long_comparison_reports_progress_and_can_be_cancelled() {
    let results = Results::default();
    let server = results.server();
    *results.0.lock().unwrap() = [ones(usize::MAX), ones(usize::MAX)];
    let mcp = server
        .settings()
        .with("MSSQL_MAX_MEMORY", "2GB")
        .start()
        .await;
    let call =
        json!({"name": "mssql_compare", "arguments": both(&[]), "_meta": {"progressToken": 1}});
    let (id, _reply) = mcp.send("tools/call", call);
    let has_reported = || {
        mcp.heard()
            .notifications
            .iter()
            .any(|it| it.to_string().contains("rows of one side"))
    };
    eventually("progress", has_reported).await;
    mcp.cancel(id);
    let reply = results.compare(&mcp, [scalar(1), scalar(1)], &[]).await;
    assert_eq!(reply["equal"], true, "{reply}");
}

#[tokio::test]
async fn nothing_is_read_without_the_query_tool_or_past_the_guard() {
    let server = Server::echoing();
    let settings = server.settings().with("MSSQL_ACCESS_MODE", "dml");
    let mcp = settings
        .clone()
        .with("MSSQL_TOOLS", "mssql_compare, mssql_modify_rows")
        .start()
        .await;
    for (tool, arguments) in [
        ("compare", both(&[])),
        ("compare", json!({"rows": true, "source_database": "Other"})),
        (
            "modify_rows",
            json!({"action": "sync", "table_name": "t", "source_database": "Other"}),
        ),
    ] {
        assert_mentions(
            &mcp.call(tool, arguments).await["error"],
            "needs mssql_query",
        );
    }
    let mcp = settings.start().await;
    for (arguments, cause) in [
        (
            json!({"query": "SELECT 1", "source_query": "DELETE t"}),
            "In `source_query`: `DELETE`",
        ),
        (json!({"query": "SELECT 1"}), "only one query"),
        (json!({"rows": true}), "No source"),
        (
            json!({"source_database": "Other", "key": ["id"]}),
            "need `rows`",
        ),
        (
            json!({"source_database": "Other", "rows": true, "include_drops": true}),
            "`include_drops`",
        ),
    ] {
        assert_mentions(&mcp.call("compare", arguments).await["error"], cause);
    }
    assert_eq!(server.seen().requests.len(), 0);
}
