//! The memory budget, on each transport.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::http::{ACCEPT, initialize, open_session, patiently, reply, send, start, tool_call};
use crate::support::client::{Mcp, Settings};
use crate::support::server::{Server, echo};
use crate::support::tokens::{Step, step, table};
use crate::support::{assert_has, assert_mentions, eventually};

const MB: usize = 1 << 20;

fn within(megabytes: usize, server: &Server) -> Settings {
    let settings = server.settings().with("MSSQL_REQUEST_TIMEOUT", 300);
    settings.with("MSSQL_MAX_MEMORY", megabytes * MB)
}

/// `SELECT rows` gives 1 MB in a thousand rows, and any other text that is not a number stalls.
fn server_of_rows() -> Server {
    let rows = table(&["text"], json!(vec![["x".repeat(1_000)]; 1_000]));
    Server::start(move |request| match request.sql.as_str() {
        "SELECT rows" => Some(rows.clone()),
        _ => echo(request).or(Some(step(Step::Stall))),
    })
}

fn in_process_http(settings: Settings) -> (mssql_mcp::memory::Budget, u16) {
    let settings = settings.with("MCP_TRANSPORT", "http");
    let service = settings
        .with("MCP_HTTP_PORT", 0)
        .service(mssql_mcp::tools::all());
    let http = service.settings().http.clone().unwrap();
    let port = mssql_mcp::mcp::http::start(&service, &http).unwrap().port();
    (service.runtime.router.budget.clone(), port)
}

/// The real binary on HTTP, as something whose memory can be read.
pub async fn process_on_http(settings: Settings) -> (Mcp, u16) {
    // Each worker has a heap of its own, and the bounds must hold on any machine.
    let settings = settings.with("TOKIO_WORKER_THREADS", 2);
    let (child, mut process, port) = start(settings).await;
    process.child = Some(child);
    (process, port)
}

pub fn stop(mut process: Mcp) {
    drop(process.child.take());
}

#[tokio::test]
async fn a_result_that_finds_no_room_waits_for_it_and_small_ones_pass() {
    let server = server_of_rows();
    let (mcp, service) = within(32, &server).in_process().await;
    let budget = &service.runtime.router.budget;
    let of_another_call = budget.for_reply(27 * MB);
    let large = mcp.query("SELECT rows");
    eventually("it has let go of its socket", || server.seen().closed == 1).await;
    assert_eq!(mcp.query("SELECT 2").await["rows"], json!([[2]]));
    let hasty = json!({"query": "SELECT rows", "timeout": 5});
    let refused = mcp.call("query", hasty).await;
    assert_has(&refused, json!({"code": "BUSY"}));
    assert_mentions(&refused["hint"], "MSSQL_MAX_MEMORY");

    drop(of_another_call);
    assert_has(&large.await, json!({"row_count": 1_000}));
    let of_pages = 1_000_000..2 * MB;
    eventually("only its pages are left", || {
        of_pages.contains(&budget.used())
    })
    .await;
}

#[tokio::test]
async fn a_call_that_can_never_fit_is_told_so_at_once() {
    let huge = table(&["text"], json!(vec![["x".repeat(4_000)]; 2_600]));
    let server = Server::start(move |_| Some(huge.clone()));
    let mcp = within(32, &server).start().await;
    for arguments in [
        json!({"query": format!("SELECT '{}'", "x".repeat(6 * MB))}),
        json!({"query": "SELECT huge", "max_rows": 10_000}),
    ] {
        let refused = mcp.call("query", arguments).await;
        assert_has(&refused, json!({"code": "UNSUPPORTED"}));
        assert_mentions(&refused["error"], "28 MB of memory");
    }
    // A read that finds its last bytes held by something else runs once more before it is refused.
    let sent = server.seen().requests.clone();
    assert!(sent.iter().all(|request| request.sql == "SELECT huge"));
    assert!((1..=2).contains(&sent.len()), "{}", sent.len());
}

#[tokio::test]
async fn large_calls_that_wait_for_a_socket_stay_within_the_budget() {
    const CALLS: usize = 20;
    let server = server_of_rows();
    let (process, port) = process_on_http(within(64, &server).with("MSSQL_POOL_MAX", 1)).await;
    let post = async |body: &str| patiently(send(port, "POST /mcp", &[], body)).await;
    let slow = tool_call("mssql_query", json!({"query": "SELECT slow"}));
    let text = json!({"query": "SELECT @p1", "params": ["x".repeat(4 * MB)], "timeout": 5});
    let large = tool_call("mssql_query", text);

    let flood = async {
        eventually("the socket is taken", || server.seen().requests.len() == 1).await;
        let before = process.footprint();
        let mut replies = Vec::new();
        for response in join_all((0..CALLS).map(|_| post(&large))).await {
            replies.push(response.text().await);
        }
        for reply in &replies {
            assert!(
                reply.contains("BUSY") || reply.contains("TIMEOUT"),
                "{reply}"
            );
        }
        assert_mentions(&json!(replies), "MSSQL_MAX_MEMORY");
        // Unbounded, they would take over 240 MB.
        process.assert_grew_less_than(120, before);
    };
    tokio::select! {
        _ = post(&slow) => panic!("it should have stalled"),
        () = flood => {}
    }
    stop(process);
}

#[tokio::test]
async fn a_session_keeps_no_large_handshake() {
    let (process, port) = process_on_http(Settings::default()).await;
    let named = |name: &str| initialize().replace("\"test\"", &format!("\"{name}\""));
    let open = async |body: &str| send(port, "POST /mcp", &[ACCEPT], body).await;
    let long = named(&"n".repeat(MB));
    open(&long).await.event().await;
    let before = process.footprint();
    for _ in 0..50 {
        assert_mentions(&json!(open(&long).await.event().await), "serverInfo");
    }
    // With the names, they would take 100 MB.
    process.assert_grew_less_than(40, before);

    let mut capable: Value = serde_json::from_str(&initialize()).unwrap();
    capable["params"]["capabilities"] = json!({"experimental": {"a": {"b": "n".repeat(MB)}}});
    assert_eq!(open(&capable.to_string()).await.status, 413);
    stop(process);
}

/// Whether the reply to the session's request with this number can still be had.
async fn can_resume(port: u16, session: &str, number: usize) -> bool {
    let from = format!("Last-Event-ID: 0/{number}");
    let resumed = send(port, "GET /mcp", &[ACCEPT, session, &from], "").await;
    patiently(resumed.text()).await.contains("\"result\"")
}

#[tokio::test]
async fn a_session_keeps_only_as_many_replies_as_there_is_room_for() {
    let server = server_of_rows();
    let settings = within(64, &server).with("MSSQL_MAX_RESPONSE_BYTES", 2 * MB);
    let (budget, port) = in_process_http(settings);
    let session = open_session(port).await;
    let post = async |body: &str| send(port, "POST /mcp", &[ACCEPT, &session], body).await;
    let rows = tool_call("mssql_query", json!({"query": "SELECT rows"}));
    for _ in 0..6 {
        let page = reply(&post(&rows).await.event().await);
        assert_has(&page, json!({"row_count": 1_000, "cursor": null}));
    }
    assert!(!can_resume(port, &session, 0).await);
    eventually("only four are kept", || budget.used() / MB == 3).await;

    // This client leaves before its reply, which counts all the same.
    drop(post(&rows).await);
    eventually("the query", || server.seen().requests.len() == 7).await;
    assert!(can_resume(port, &session, 6).await);
    assert!(!can_resume(port, &session, 2).await);

    let ping = json!({"jsonrpc": "2.0", "id": 3, "method": "ping"}).to_string();
    for _ in 0..140 {
        post(&ping).await.event().await;
    }
    assert!(!can_resume(port, &session, 10).await);
    assert!(can_resume(port, &session, 140).await);
}
