//! Many calls through random faults, in three sessions at once: one whose actors are killed, one
//! whose stderr nobody reads, and one whose log file keeps being rotated. Then heavy calls
//! on a full pool and in little memory, on stdio and on HTTP.
//!
//! `MSSQL_TEST_SOAK_CALLS=10000 cargo test soak -- --nocapture` is the long run.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use mssql_mcp::call::Service;
use serde_json::{Value, json};

use crate::http::{self, ACCEPT, open_session};
use crate::importing::sharing_a_long_string;
use crate::memory::{process_on_http, stop};
use crate::support::client::{Mcp, Settings};
use crate::support::proxy::{Cut, Proxy};
use crate::support::server::{Server, echo, settings_for};
use crate::support::tokens::{Step, error, scalar, step, table};
use crate::support::wire::Request;
use crate::support::writes::{Audited, counted, serving_with};
use crate::support::{assert_has, eventually};

const BATCH: i64 = 30;
const ACTORS: usize = 6;
const EXCUSED: [&str; 4] = ["UNAVAILABLE", "TIMEOUT", "BUSY", "INTERNAL"];

/// The server misbehaves only while this holds a generator.
type Mischief = Arc<Mutex<Option<fastrand::Rng>>>;

fn server(mischief: Mischief) -> Server {
    Server::start(move |request| {
        let roll = mischief
            .lock()
            .unwrap()
            .as_mut()
            .map(|random| random.u8(..100));
        match roll {
            Some(0) => Some(scalar(-1).then(Step::Close)),
            Some(1) => Some(scalar(-1).and(error(1_205, "Deadlock victim."))),
            Some(2) => Some(step(Step::Tokens(vec![0x42; 9]))),
            _ => echo(request),
        }
    })
}

/// Sends at once, to each session in turn.
fn send(
    sessions: &[Mcp],
    numbers: Range<i64>,
    timeout: u32,
) -> impl Future<Output = Vec<Value>> + use<> {
    let calls = numbers.zip(sessions.iter().cycle()).map(|(number, mcp)| {
        mcp.call(
            "query",
            json!({"query": format!("SELECT {number}"), "timeout": timeout}),
        )
    });
    join_all(calls.collect::<Vec<_>>())
}

fn break_something(random: &mut fastrand::Rng, proxy: &Proxy, service: &Service) {
    let mut actors = service.runtime.tree.running();
    actors.sort();
    match random.u8(..14) {
        0..3 => proxy.cut_all(),
        3..6 => proxy.plan_cut(random.usize(..10), Cut::Halfway),
        6..12 => service
            .runtime
            .tree
            .kill(&actors[random.usize(..actors.len())]),
        12 => proxy.silence_open_links(),
        _ => {}
    }
}

/// As logrotate does, or by making the file so long that the server rotates it.
fn rotate(random: &mut fastrand::Rng, log: &Path) {
    if random.bool() {
        let _ = std::fs::rename(log, log.with_extension("old"));
    } else if let Ok(file) = std::fs::File::options().write(true).open(log) {
        file.set_len(10 << 20).unwrap();
    }
}

fn calls() -> i64 {
    std::env::var("MSSQL_TEST_SOAK_CALLS").map_or(600, |calls| calls.parse().unwrap())
}

#[tokio::test]
async fn soak() {
    let calls = calls();
    let mut random = fastrand::Rng::with_seed(1);
    let mischief = Mischief::default();
    let server = server(mischief.clone());
    let proxy = Proxy::to(server.port);
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("log");
    let settings = settings_for(proxy.port).with("MSSQL_POOL_MAX", 4);
    let (killed, service) = settings.in_process().await;
    let unheard = settings.spawn_unheard().initialized(json!({})).await;
    // Each of these gets a warning, and together they fill the pipe and the log's queue.
    unheard.write("not json\n".repeat(20_000));
    let rotated = settings.with("MSSQL_LOG_FILE", log.display()).start().await;
    let sessions = [killed, unheard, rotated];

    let mut excused = 0;
    for first in (0..calls).step_by(2 * BATCH as usize) {
        let calm = first..first + BATCH;
        rotate(&mut random, &log);
        for (reply, number) in send(&sessions, calm.clone(), 60).await.iter().zip(calm) {
            assert_eq!(reply["rows"], json!([[number]]), "with no fault: {reply}");
        }

        let stormy = first + BATCH..first + 2 * BATCH;
        *mischief.lock().unwrap() = Some(random.fork());
        let replies = send(&sessions, stormy.clone(), 1);
        tokio::time::sleep(Duration::from_millis(random.u64(..4))).await;
        break_something(&mut random, &proxy, &service);
        for (reply, number) in replies.await.iter().zip(stormy) {
            if reply["rows"] != json!([[number]]) {
                assert!(EXCUSED.iter().any(|code| reply["code"] == *code), "{reply}");
                excused += 1;
            }
        }

        *mischief.lock().unwrap() = None;
        proxy.cancel_cut();
        proxy.cut_silent_links();
        tokio::time::sleep(Duration::from_millis(5)).await;
        eventually("the restart", || {
            service.runtime.tree.running().len() == ACTORS
        })
        .await;
        server.seen().requests.clear();
    }
    let memory = sessions[1..].iter().map(|mcp| mcp.memory("VmRSS"));
    println!(
        "{calls} calls, {excused} failed during a fault, kB in use: {:?}",
        memory.collect::<Vec<_>>()
    );
    eventually("no socket has leaked", || server.seen().open <= 12).await;
    eventually("no task has leaked", || {
        service.runtime.tasks.tracker.is_empty()
    })
    .await;
}

const BUDGET_MB: u64 = 32;
const POOL: usize = 2;
const IMPORTED_ROWS: u32 = 800;
/// A round of heavy calls stands for this many light ones.
const CALLS_IN_ROUND: i64 = 300;

/// A call, and what its reply must hold unless it is `BUSY`.
struct Work {
    tool: &'static str,
    arguments: Value,
    expected: Value,
    at_once: usize,
}

fn heavy_work() -> [Work; 4] {
    [
        Work {
            tool: "mssql_modify_rows",
            arguments: json!({"action": "insert", "table_name": "Customers", "file": "a.xlsx"}),
            expected: json!({"rows_affected": IMPORTED_ROWS}),
            at_once: 4,
        },
        Work {
            tool: "mssql_query",
            arguments: json!({"query": "(SELECT rows)"}),
            expected: json!({"row_count": 1_000}),
            at_once: 6,
        },
        Work {
            tool: "mssql_query",
            arguments: json!({"query": "(SELECT @p1)", "params": ["x".repeat(400_000)]}),
            expected: json!({"rows": [[1]]}),
            at_once: 4,
        },
        Work {
            tool: "mssql_query",
            arguments: json!({"query": "SELECT 7"}),
            expected: json!({"rows": [[7]]}),
            at_once: 20,
        },
    ]
}

/// Every text column is `max`, so that the workbook's rows fit.
fn server_of_heavy_replies() -> Server {
    let rows = table(&["text"], json!(vec![["x".repeat(2_000)]; 1_000]));
    let on_request = move |request: &Request| match request.sql.as_str() {
        "(SELECT rows)" => rows.clone(),
        "(SELECT @p1)" => scalar(1),
        "(SELECT slow)" => step(Step::Stall),
        _ => counted(1),
    };
    serving_with(vec![("max_length", json!(-1))], on_request)
}

fn in_little_memory(audited: &Audited) -> Settings {
    let folder = audited.folder.path();
    std::fs::write(folder.join("a.xlsx"), sharing_a_long_string(IMPORTED_ROWS)).unwrap();
    let settings = audited.settings.clone();
    settings
        .with("MSSQL_FILES_DIR", folder.display())
        .with("MSSQL_MAX_WRITE_ROWS", IMPORTED_ROWS)
        .with("MSSQL_POOL_MAX", POOL)
        .with("MSSQL_MAX_MEMORY", format!("{BUDGET_MB}MB"))
}

async fn weigh_down(process: &Mcp, call: impl AsyncFn(&str, &Value) -> Value) {
    let work = heavy_work();
    call("mssql_query", &json!({"query": "SELECT 7"})).await;
    let before = process.footprint();
    let slow = json!({"query": "(SELECT slow)", "timeout": 2});
    let (mut sent, mut busy) = (0, 0);
    for _ in 0..(calls() / CALLS_IN_ROUND).max(1) {
        let filling = join_all((0..POOL).map(|_| call("mssql_query", &slow)));
        let each = work.iter().flat_map(|it| vec![it; it.at_once]);
        let flood = join_all(each.map(async |it| (it, call(it.tool, &it.arguments).await)));
        let (_, replies) = tokio::join!(filling, flood);
        for (work, reply) in replies {
            sent += 1;
            if reply["code"] == "BUSY" {
                busy += 1;
            } else {
                assert_has(&reply, work.expected.clone());
            }
        }
    }
    println!("{sent} heavy and light calls, {busy} were busy");
    assert!(busy < sent / 2);
    // Each of these would fail if memory had not been given back.
    for work in &work {
        assert_has(
            &call(work.tool, &work.arguments).await,
            work.expected.clone(),
        );
    }
    // The allocator keeps what is freed for a while, which counts for much beside so small a budget.
    process.assert_grew_less_than(4 * BUDGET_MB, before);
}

#[tokio::test]
async fn soak_in_little_memory_on_stdio() {
    let server = server_of_heavy_replies();
    let audited = Audited::of(&server);
    let mcp = in_little_memory(&audited).start().await;
    let call = async |tool: &str, arguments: &Value| mcp.call_named(tool, arguments.clone()).await;
    weigh_down(&mcp, call).await;
}

#[tokio::test]
async fn soak_in_little_memory_on_http() {
    let server = server_of_heavy_replies();
    let audited = Audited::of(&server);
    let (process, port) = process_on_http(in_little_memory(&audited)).await;
    let session = open_session(port).await;
    let ids = AtomicU64::new(10);
    // Every other call is made in the session, whose replies are kept.
    let call = async |tool: &str, arguments: &Value| {
        let id = ids.fetch_add(1, Relaxed);
        let params = json!({"name": tool, "arguments": arguments});
        let body = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
        let is_in_session = id.is_multiple_of(2);
        let headers: &[&str] = if is_in_session {
            &[ACCEPT, &session]
        } else {
            &[]
        };
        let mut response = http::send(port, "POST /mcp", headers, &body.to_string()).await;
        match response.status {
            200 if is_in_session => http::reply(&response.event().await),
            200 => http::reply(&response.text().await),
            _ => serde_json::from_str(&response.text().await).unwrap(),
        }
    };
    weigh_down(&process, call).await;
    stop(process);
}
