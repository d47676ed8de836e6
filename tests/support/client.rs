//! A bare JSON-RPC client, for the real binary or for a server in this process. Any line that is not JSON-RPC, and
//! any second reply to one request, fails the test.

use std::collections::{BTreeMap, HashMap};
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use mssql_mcp::call::{Service, Toolbox};
use mssql_mcp::config::{self, Sources};
use mssql_mcp::tools;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::{mpsc, oneshot};

/// Only so that a broken test ends. It is real time, which a test that moves the clock does not use up.
const PATIENCE: Duration = Duration::from_secs(120);

/// The whole environment of a server under test.
#[derive(Clone, Default)]
pub struct Settings {
    pub variables: BTreeMap<String, String>,
    pub config_file: Option<std::path::PathBuf>,
}

impl Settings {
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.insert(name.to_owned(), value.to_string());
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.variables.remove(name);
        self
    }

    pub fn load(&self) -> mssql_mcp::error::Result<config::Settings> {
        config::Settings::load(&Sources {
            environment: self.variables.clone(),
            config_file: self.config_file.clone(),
            ..Sources::default()
        })
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mssql-mcp"));
        let needed = std::env::vars().filter(|(name, _)| {
            ["SYSTEMROOT", "LLVM_PROFILE_FILE"].contains(&name.to_uppercase().as_str())
        });
        command
            .env_clear()
            .envs(needed)
            .envs(&self.variables)
            .args(
                self.config_file
                    .iter()
                    .flat_map(|path| ["--config".as_ref(), path.as_os_str()]),
            )
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    /// Runs a command to its end: whether it succeeded, its stdout and its stderr.
    pub async fn run(&self, arguments: &[&str]) -> (bool, String, String) {
        let output = self.command().args(arguments).output().await.unwrap();
        (
            output.status.success(),
            String::from_utf8(output.stdout).unwrap(),
            String::from_utf8(output.stderr).unwrap(),
        )
    }

    pub fn service(&self, tools: Toolbox) -> Arc<Service> {
        Service::start(self.load().unwrap(), tools)
    }

    /// The real binary, after the usual handshake.
    pub async fn start(&self) -> Mcp {
        self.spawn().initialized(json!({})).await
    }

    /// The real binary, with a stderr that nobody reads.
    pub fn spawn_unheard(&self) -> Mcp {
        let mut child = self.command().spawn().unwrap();
        let mut mcp = Mcp::over(child.stdout.take().unwrap(), child.stdin.take().unwrap());
        mcp.child = Some(child);
        mcp
    }

    pub fn spawn(&self) -> Mcp {
        let mut mcp = self.spawn_unheard();
        let child = mcp.child.as_mut().unwrap();
        let (mut log, heard) = (
            BufReader::new(child.stderr.take().unwrap()).lines(),
            mcp.heard.clone(),
        );
        tokio::spawn(async move {
            while let Ok(Some(line)) = log.next_line().await {
                heard.lock().unwrap().log.push(line);
            }
        });
        mcp
    }

    /// A server on this test's runtime, whose actors can be killed and whose clock can be moved.
    pub async fn in_process(&self) -> (Mcp, Arc<Service>) {
        let service = self.service(tools::all());
        (Mcp::of(&service).initialized(json!({})).await, service)
    }
}

#[derive(Default)]
pub struct Heard {
    pub notifications: Vec<Value>,
    pub questions: Vec<Value>,
    /// What the person says to each question. With none, it stays open.
    pub answer: Option<Value>,
    pub log: Vec<String>,
    waiting: HashMap<u64, oneshot::Sender<Value>>,
    strays: Vec<String>,
}

/// A process's resident memory, in kilobytes.
#[derive(Clone, Copy)]
pub struct Footprint {
    peak: u64,
    of_files: u64,
}

pub struct Mcp {
    lines: mpsc::UnboundedSender<Option<String>>,
    heard: Arc<Mutex<Heard>>,
    next_id: AtomicU64,
    pub child: Option<Child>,
}

impl Mcp {
    pub fn of(service: &Arc<Service>) -> Self {
        let ((requests, input), (output, replies)) =
            (tokio::io::duplex(1 << 16), tokio::io::duplex(1 << 16));
        tokio::spawn(mssql_mcp::mcp::stdio::serve(service.clone(), input, output));
        Self::over(replies, requests)
    }

    fn over(
        output: impl AsyncRead + Send + Unpin + 'static,
        mut input: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        let ((lines, mut queued), heard) = (
            mpsc::unbounded_channel::<Option<String>>(),
            Arc::<Mutex<Heard>>::default(),
        );
        tokio::spawn(async move {
            while let Some(Some(line)) = queued.recv().await {
                let _ = input.write_all(line.as_bytes()).await;
            }
        });
        let (mut output, shared, answers) =
            (BufReader::new(output).lines(), heard.clone(), lines.clone());
        tokio::spawn(async move {
            while let Ok(Some(line)) = output.next_line().await {
                let (message, mut heard) = (
                    serde_json::from_str::<Value>(&line).unwrap_or_default(),
                    shared.lock().unwrap(),
                );
                match (message["method"].is_string(), message["id"].as_u64()) {
                    (true, None) => heard.notifications.push(message),
                    (true, Some(id)) => {
                        heard.answer.iter().for_each(|result| {
                            _ = answers.send(Some(format!(
                                "{}\n",
                                json!({"jsonrpc": "2.0", "id": id, "result": result})
                            )))
                        });
                        heard.questions.push(message);
                    }
                    (false, id) => match id.and_then(|id| heard.waiting.remove(&id)) {
                        Some(waiter) => _ = waiter.send(message),
                        None => heard.strays.push(line),
                    },
                }
            }
            shared.lock().unwrap().waiting.clear();
        });
        Self {
            lines,
            heard,
            next_id: 1.into(),
            child: None,
        }
    }

    pub async fn initialized(self, capabilities: Value) -> Self {
        let params = json!({"protocolVersion": "2025-06-18", "capabilities": capabilities, "clientInfo": {"name": "test", "version": "1"}});
        assert_eq!(
            self.request("initialize", params).await["result"]["protocolVersion"],
            "2025-06-18"
        );
        self.notify("notifications/initialized", json!({}));
        self
    }

    pub fn heard(&self) -> MutexGuard<'_, Heard> {
        self.heard.lock().unwrap()
    }

    pub fn write(&self, text: String) {
        self.lines.send(Some(text)).unwrap();
    }

    pub fn close_input(&self) {
        self.lines.send(None).unwrap();
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.write(format!(
            "{}\n",
            json!({"jsonrpc": "2.0", "method": method, "params": params})
        ));
    }

    /// Sends at once. The reply can be awaited later.
    pub fn send(&self, method: &str, params: Value) -> (u64, impl Future<Output = Value> + use<>) {
        let (id, (waiter, reply)) = (self.next_id.fetch_add(1, Relaxed), oneshot::channel());
        self.heard().waiting.insert(id, waiter);
        self.write(format!(
            "{}\n",
            json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        ));
        let sent = std::time::Instant::now();
        (id, async move {
            let mut reply = std::pin::pin!(reply);
            loop {
                if let Ok(reply) = tokio::time::timeout(Duration::from_secs(1), &mut reply).await {
                    return reply.expect("the server left");
                }
                assert!(sent.elapsed() < PATIENCE, "no reply came");
            }
        })
    }

    /// Stops expecting a reply, so that one would fail the test.
    pub fn cancel(&self, id: u64) {
        self.heard().waiting.remove(&id);
        self.notify("notifications/cancelled", json!({"requestId": id}));
    }

    pub async fn request(&self, method: &str, params: Value) -> Value {
        self.send(method, params).1.await
    }

    /// The tool's reply or its error, parsed. The call is sent at once.
    pub fn call(&self, tool: &str, arguments: Value) -> impl Future<Output = Value> + use<> {
        self.call_named(&format!("mssql_{tool}"), arguments)
    }

    pub async fn tool_names(&self) -> Vec<String> {
        let listed = self.request("tools/list", json!({})).await;
        let tools = listed["result"]["tools"].as_array().unwrap().iter();
        tools
            .map(|tool| tool["name"].as_str().unwrap().to_owned())
            .collect()
    }

    pub fn call_named(&self, name: &str, arguments: Value) -> impl Future<Output = Value> + use<> {
        let (_, reply) = self.send("tools/call", json!({"name": name, "arguments": arguments}));
        async { content(&reply.await) }
    }

    pub fn query(&self, sql: &str) -> impl Future<Output = Value> + use<> {
        self.call("query", json!({"query": sql}))
    }

    /// Follows the cursors from a first page.
    pub async fn pages(&self, first: Value) -> Vec<Value> {
        let mut pages = vec![first];
        while let Some(cursor) = pages.last().unwrap().get("cursor").cloned() {
            pages.push(self.call("next_page", json!({"cursor": cursor})).await);
        }
        pages
    }

    /// `None` where there is no /proc.
    pub fn footprint(&self) -> Option<Footprint> {
        Some(Footprint {
            peak: self.memory("VmHWM")?,
            of_files: self.memory("RssFile")?,
        })
    }

    /// The pages of the binary that it has read since then are left out.
    #[track_caller]
    pub fn assert_grew_less_than(&self, megabytes: u64, before: Option<Footprint>) {
        if let (Some(before), Some(now)) = (before, self.footprint()) {
            let of_files = now.of_files.saturating_sub(before.of_files);
            let growth = now.peak.saturating_sub(before.peak + of_files);
            println!("its peak grew by {growth} kB");
            assert!(growth < megabytes << 10, "its peak grew by {growth} kB");
        }
    }

    /// A figure from /proc/PID/status, in kilobytes. `None` where there is no /proc.
    pub fn memory(&self, field: &str) -> Option<u64> {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.child.as_ref()?.id()?)).ok()?;
        status
            .lines()
            .find_map(|line| line.strip_prefix(field))?
            .split_whitespace()
            .nth(1)?
            .parse()
            .ok()
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        let _ = self.lines.send(None);
        // It is left to exit by itself, since a killed process writes no coverage data.
        std::mem::forget(self.child.take());
        if !std::thread::panicking() {
            assert_eq!(self.heard().strays, [""; 0], "stray output");
        }
    }
}

/// The JSON in a `tools/call` response. It is an error exactly when it has a code.
pub fn content(response: &Value) -> Value {
    let Some(text) = response["result"]["content"][0]["text"].as_str() else {
        return response["error"]["data"].clone();
    };
    let content: Value = serde_json::from_str(text).unwrap();
    assert_eq!(
        response["result"]["isError"] == true,
        content["code"].is_string() && content["hint"].is_string(),
        "{response}"
    );
    content
}
