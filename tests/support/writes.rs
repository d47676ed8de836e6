//! A scripted server that takes writes, and a place for their audit log.

use std::sync::{Mutex, mpsc};

use serde_json::{Value, json};

use super::client::{Mcp, Settings};
use super::recording::replay_with;
use super::server::{Server, echo};
use super::tokens::{Reply, error, table};
use super::wire::Request;

pub const UPDATE: &str = "UPDATE test.Returns SET ProductID = @p1 WHERE ReturnID = 1";

pub fn update() -> Value {
    json!({"statement": UPDATE, "params": [987_654]})
}

/// A person's answer to a question.
pub fn yes() -> Value {
    json!({"action": "accept", "content": {"confirm": true}})
}

pub fn is_commit(request: &Request) -> bool {
    request.wrapper.contains("COMMIT")
}

pub fn counted(rows: i64) -> Reply {
    table(
        &["mcp_outcome_counts", "rolled_back"],
        json!([[format!("0:{rows},"), false]]),
    )
}

/// What is sent when our own SQL stops a request.
pub fn halted(reason: &str) -> Reply {
    table(&["mcp_outcome_halt"], json!([[reason]])).and(error(50_000, "It was stopped."))
}

/// The report of an error in the first change, when this many rows had been changed.
pub fn stopped_at(rows: i64) -> Reply {
    table(
        &["mcp_outcome_failure", "line", "total"],
        json!([[1, 1, rows]]),
    )
}

/// Catalog queries get their recorded answers, and the writes whatever `on_write` says.
pub fn serving(on_write: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Server {
    serving_with(Vec::new(), on_write)
}

/// The same, with other values in these columns of the catalog.
pub fn serving_with(
    changed: Vec<(&'static str, Value)>,
    on_write: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> Server {
    let is_write = |request: &Request| {
        request.wrapper.contains("@mcp_total")
            || request.wrapper.contains("@mcp_depth")
            || request.sql.starts_with("(SELECT")
    };
    let server = Server::start(move |request| {
        if request.sql.starts_with("INSERT INTO #given") || request.sql.starts_with("TRUNCATE") {
            Some(Reply::default())
        } else if is_write(request) {
            Some(key_sum_of(request).and(on_write(request)))
        } else {
            echo(request).or_else(|| replay_with(request, &changed))
        }
    });
    server.with_version("12.0.2000.8", 3);
    server
}

/// A server whose commits wait until the sender is dropped.
pub fn holding_commits() -> (Server, mpsc::Sender<()>) {
    let (release, released) = mpsc::channel();
    let released = Mutex::new(released);
    let server = serving(move |request| {
        if is_commit(request) {
            let _ = released.lock().unwrap().recv();
        }
        counted(1)
    });
    (server, release)
}

/// A commit finds the keys that it expects.
fn key_sum_of(request: &Request) -> Reply {
    let expected = request.wrapper.split_once("@mcp_keys = N'");
    match expected.and_then(|(_, rest)| rest.split_once('\'')) {
        Some((sum, _)) => table(&["mcp_outcome_keys"], json!([[sum]])),
        None => Reply::default(),
    }
}

pub fn commits(server: &Server) -> usize {
    server
        .seen()
        .requests
        .iter()
        .filter(|request| is_commit(request))
        .count()
}

/// A server under test that may run the sample procedures, and commit without a preview.
pub async fn writer(server: &Server) -> (Mcp, Audited) {
    let audited = Audited::of(server).with("MSSQL_ALLOWED_PROCEDURES", "test.*");
    audited
        .with("MSSQL_REQUIRE_WRITE_PREVIEW", false)
        .start()
        .await
}

pub struct Audited {
    pub settings: Settings,
    pub folder: tempfile::TempDir,
}

impl Audited {
    pub fn of(server: &Server) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let settings = server
            .settings()
            .with("MSSQL_ACCESS_MODE", "full")
            .with("MSSQL_REQUEST_TIMEOUT", 300);
        Self {
            settings: settings.with("MSSQL_AUDIT_LOG", folder.path().join("audit").display()),
            folder,
        }
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.settings = self.settings.with(name, value);
        self
    }

    /// Starts a server under test. The audit log lasts for as long as the second value is kept.
    pub async fn start(self) -> (Mcp, Self) {
        (self.settings.start().await, self)
    }

    pub fn lines(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(self.folder.path().join("audit")).unwrap_or_default();
        text.lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    pub fn events(&self) -> String {
        self.lines()
            .iter()
            .map(|line| line["event"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    }
}
