//! Any MCP server, as `servers.json` describes it. Memory and CPU are read from Linux's /proc.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::engine::Engine;
use crate::transport::{Http, Pipes, Transport};

const MS_PER_CLOCK_TICK: f64 = 10.0;
const CONNECTION_STRING: &str = "Server={host},{port};Database={database};User Id={user};\
    Password={password};TrustServerCertificate=true";

#[derive(Deserialize)]
pub struct Server {
    pub name: String,
    command: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// The text of a config file, whose path is `{file}`.
    #[serde(default)]
    file: String,
    tool: String,
    argument: String,
    /// What it needs for each way of running.
    modes: BTreeMap<Mode, Extras>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Stdio,
    /// On port `{listen}`.
    Http,
    /// With no handshake, and so no session.
    Stateless,
    /// A large result comes without paging.
    OneReply,
    /// Every tool is turned on.
    AllTools,
    /// A write may change a million rows.
    Importing,
    /// Some columns are masked, and one may be looked up.
    Masked,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Extras {
    flags: Vec<String>,
    env: BTreeMap<String, String>,
    arguments: Map<String, Value>,
}

pub struct Running<'a> {
    server: &'a Server,
    extra_arguments: Map<String, Value>,
    child: Child,
    transport: Box<dyn Transport>,
    sent: u64,
}

impl Server {
    pub fn has(&self, mode: Mode) -> bool {
        self.modes.contains_key(&mode)
    }

    pub fn command(&self, engine: &Engine, modes: &[Mode], listen: u16) -> Command {
        let peers = concat!(env!("CARGO_MANIFEST_DIR"), "/target/peers");
        let file = format!("{}/peer.toml", env!("CARGO_TARGET_TMPDIR"));
        let platform = if cfg!(target_arch = "aarch64") {
            "linux-arm64"
        } else {
            "linux-x64"
        };
        let values = [
            ("{connection_string}", CONNECTION_STRING),
            ("{peers}", peers),
            ("{platform}", platform),
            ("{file}", &file),
            ("{folder}", env!("CARGO_TARGET_TMPDIR")),
            ("{listen}", &listen.to_string()),
            ("{host}", &engine.host),
            ("{port}", &engine.port.to_string()),
            ("{database}", &engine.database),
            ("{user}", &engine.user),
            ("{password}", &engine.password),
        ];
        let filled = |text: &String| {
            let fill = |text: String, (name, value): &(&str, &str)| text.replace(name, value);
            values.iter().fold(text.clone(), fill)
        };
        std::fs::write(&file, filled(&self.file)).unwrap();

        let mut command = Command::new(filled(&self.command[0]));
        command.args(self.command[1..].iter().map(filled));
        command.envs(self.env.iter().map(|(name, value)| (name, filled(value))));
        for extras in self.extras(modes) {
            command.args(extras.flags.iter().map(filled));
            command.envs(extras.env.iter().map(|(name, value)| (name, filled(value))));
        }
        command
    }

    /// Returns once it has listed its tools.
    pub fn start(&self, engine: &Engine, modes: &[Mode]) -> Running<'_> {
        let is_http = modes.contains(&Mode::Http);
        let free = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = free.local_addr().unwrap().port();
        drop(free);
        let mut child = self
            .command(engine, modes, port)
            .stdin(Stdio::piped())
            .stdout(if is_http {
                Stdio::null()
            } else {
                Stdio::piped()
            })
            .stderr(Stdio::null())
            .spawn()
            .expect(&self.name);
        let arguments = self
            .extras(modes)
            .flat_map(|extras| extras.arguments.clone());
        let mut running = Running {
            server: self,
            extra_arguments: arguments.collect(),
            transport: match is_http {
                true => Box::new(Http::to(port)),
                false => Box::new(Pipes::of(&mut child)),
            },
            child,
            sent: 0,
        };
        if !modes.contains(&Mode::Stateless) {
            running.shake_hands();
        }
        running
    }

    fn extras(&self, modes: &[Mode]) -> impl Iterator<Item = &Extras> {
        modes.iter().filter_map(|mode| self.modes.get(mode))
    }
}

impl Running<'_> {
    fn shake_hands(&mut self) {
        let client = json!({"name": "bench", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        self.send("initialize", hello);
        self.receive();
        self.transport
            .notify(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
        self.send("tools/list", json!({}));
        let Server { name, tool, .. } = self.server;
        assert!(self.receive().contains(tool), "{name} has no tool {tool}");
    }

    fn send(&mut self, method: &str, params: Value) {
        self.sent += 1;
        let message =
            json!({"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params});
        self.transport.send(&message.to_string());
    }

    pub fn ask(&mut self, sql: &str) {
        let mut arguments = self.extra_arguments.clone();
        arguments.insert(self.server.argument.clone(), sql.into());
        self.send(
            "tools/call",
            json!({"name": self.server.tool, "arguments": arguments}),
        );
    }

    /// The next response, unparsed, so that parsing is not counted against the server.
    pub fn receive(&mut self) -> String {
        self.transport.receive()
    }

    /// `expected` proves that the answer is there.
    pub fn query(&mut self, sql: &str, expected: &str) -> String {
        self.ask(sql);
        let reply = self.receive();
        let start = &reply[..reply.floor_char_boundary(300)];
        assert!(reply.contains(expected), "{}: {start}", self.server.name);
        reply
    }

    /// What one of our own tools answers, which must not be an error.
    pub fn call(&mut self, tool: &str, arguments: &Value) -> Value {
        let reply = self.try_call(tool, arguments);
        reply.unwrap_or_else(|error| panic!("{tool}: {error}"))
    }

    pub fn try_call(&mut self, tool: &str, arguments: &Value) -> Result<Value, Value> {
        self.send("tools/call", json!({"name": tool, "arguments": arguments}));
        let response: Value = serde_json::from_str(&self.receive()).unwrap();
        let result = &response["result"];
        let reply = serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap();
        if result["isError"] == true {
            Err(reply)
        } else {
            Ok(reply)
        }
    }

    pub fn megabytes(&self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        let kilobytes: f64 = line.split_whitespace().nth(1).unwrap().parse().unwrap();
        kilobytes / 1024.0
    }

    pub fn cpu_ms(&self) -> f64 {
        cpu_ms(self.child.id())
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// User and system time together.
pub fn cpu_ms(process: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let (_, after_name) = stat.rsplit_once(')').unwrap();
    let ticks = after_name.split_whitespace().skip(11).take(2);
    ticks
        .map(|ticks| ticks.parse::<f64>().unwrap() * MS_PER_CLOCK_TICK)
        .sum()
}
