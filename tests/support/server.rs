//! A scripted TDS server. It records what it receives, and fails the test on SQL that its script does not expect.
//! It runs on threads, so a paused clock does not touch it.

use std::collections::HashSet;
use std::io;
use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::json;

use super::client::Settings;
use super::session::{Session, login_time_of};
use super::tls::{Acceptor, IDENTITY, Plain, Stream, ca_file};
use super::tokens::{self, Reply, Step};
use super::wire::{self, BulkLoad, Login, Request, read_message, write_packets};

/// How the statements that set a session up begin.
const SETUP: [&str; 8] = [
    "SET LOCK_TIMEOUT",
    "SET DEADLOCK_PRIORITY",
    "SET ARITHABORT ON;",
    "SET QUOTED_IDENTIFIER ON;",
    "SET TEXTSIZE 20971536;",
    "SELECT DB_NAME() AS [database]",
    "SELECT IS_SRVROLEMEMBER",
    "SELECT transaction_isolation_level",
];

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Tls {
    #[default]
    Offered,
    Strict,
    Absent,
    /// Answers the handshake as a server with only TLS 1.0 would.
    Ancient,
    /// Never answers the handshake.
    Silent,
    /// Hangs up on the TLS hello, as Windows does when it shares no cipher.
    HangsUp,
}

#[derive(Default)]
pub struct Seen {
    pub logins: Vec<Login>,
    /// Without the server's own routine: login setup, pings, resets and rollbacks.
    pub requests: Vec<Request>,
    pub setups: Vec<String>,
    /// Of every kind, each of which costs a round trip.
    pub messages: usize,
    /// The rows of each bulk load that was taken.
    pub loads: Vec<usize>,
    pub pings: usize,
    pub resets: usize,
    pub rollbacks: usize,
    pub attentions: usize,
    pub open: usize,
    pub closed: usize,
    pub most_open: usize,
    /// How often one session has asked about another.
    pub witnesses: usize,
    /// The sessions that are running a request.
    running: HashSet<usize>,
    unexpected: Vec<String>,
}

type Script<T> = Arc<dyn Fn(&T) -> Option<Reply> + Send + Sync>;

/// Gives the token that answers a ticket, and whether the ticket is good.
type Tickets = Arc<dyn Fn(&[u8]) -> (Vec<u8>, bool) + Send + Sync>;

#[derive(Clone)]
struct Behaviour {
    /// With none, a Windows login is NTLM.
    tickets: Option<Tickets>,
    tls: Tls,
    acceptor: Acceptor,
    /// The month that the login's language finds in '2024-02-01'.
    month: u8,
    login_name: &'static str,
    on_login: Script<Login>,
    on_request: Script<Request>,
    resets_sessions: bool,
    resets_options: bool,
    /// A plain batch with one of these in it fails.
    unsupported: &'static [&'static str],
    sends_receipts: bool,
    /// Whether the login has VIEW SERVER STATE.
    shows_sessions: bool,
    /// Its product version and engine edition.
    version: (&'static str, u32),
}

pub struct Server {
    pub port: u16,
    /// What its settings have in place of a user and a password.
    pub login: Option<Settings>,
    behaviour: Arc<Mutex<Behaviour>>,
    seen: Arc<Mutex<Seen>>,
}

impl Server {
    pub fn start(script: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) -> Self {
        Self::start_on(TcpListener::bind("127.0.0.1:0").unwrap(), script)
    }

    /// Answers `SELECT n` with n.
    pub fn echoing() -> Self {
        Self::start(echo)
    }

    pub fn start_on(
        listener: TcpListener,
        script: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
    ) -> Self {
        let behaviour = Behaviour {
            tickets: None,
            tls: Tls::default(),
            acceptor: IDENTITY.acceptor(),
            month: 2,
            login_name: "reader",
            resets_sessions: true,
            resets_options: true,
            unsupported: &[],
            sends_receipts: true,
            shows_sessions: false,
            on_login: Arc::new(|_| None),
            on_request: Arc::new(obeying_parse_only(script)),
            version: ("16.0.1000.6", 3),
        };
        let server = Self {
            port: listener.local_addr().unwrap().port(),
            login: None,
            behaviour: Arc::new(behaviour.into()),
            seen: Arc::default(),
        };
        let (behaviour, seen) = (server.behaviour.clone(), server.seen.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (behaviour, seen) = (behaviour.lock().unwrap().clone(), seen.clone());
                std::thread::spawn(move || {
                    let mut counts = seen.lock().unwrap();
                    counts.open += 1;
                    counts.most_open = counts.most_open.max(counts.open);
                    drop(counts);
                    let _ = stream.set_nodelay(true);
                    let _ = behaviour.serve(Plain::new(stream), &seen);
                    let mut counts = seen.lock().unwrap();
                    counts.open -= 1;
                    counts.closed += 1;
                });
            }
        });
        server
    }

    pub fn with_tls(&self, tls: Tls) -> &Self {
        self.behaviour.lock().unwrap().tls = tls;
        self
    }

    pub fn with_acceptor(&self, acceptor: Acceptor) -> &Self {
        self.behaviour.lock().unwrap().acceptor = acceptor;
        self
    }

    #[cfg(target_os = "linux")]
    pub fn with_tickets(&self, accept: impl Fn(&[u8]) -> (Vec<u8>, bool) + Send + Sync + 'static) {
        self.behaviour.lock().unwrap().tickets = Some(Arc::new(accept));
    }

    #[cfg(unix)]
    pub fn naming_login(&self, name: &'static str) {
        self.behaviour.lock().unwrap().login_name = name;
    }

    /// As for a British, German or French login.
    pub fn reading_days_first(&self) -> &Self {
        self.behaviour.lock().unwrap().month = 1;
        self
    }

    /// As Babelfish, which has no `sp_reset_connection`.
    pub fn without_reset(&self) -> &Self {
        self.behaviour.lock().unwrap().resets_sessions = false;
        self
    }

    /// It answers a reset, and does nothing.
    pub fn with_faulty_reset(&self) -> &Self {
        self.behaviour.lock().unwrap().resets_options = false;
        self
    }

    /// As Synapse and Fabric, which lack some statements and views.
    pub fn lacking(&self, words: &'static [&'static str]) -> &Self {
        self.behaviour.lock().unwrap().unsupported = words;
        self
    }

    /// As Babelfish, which ignores `NOWAIT`.
    pub fn without_receipts(&self) -> &Self {
        self.behaviour.lock().unwrap().sends_receipts = false;
        self
    }

    pub fn showing_sessions(&self) -> &Self {
        self.behaviour.lock().unwrap().shows_sessions = true;
        self
    }

    pub fn with_version(&self, version: &'static str, edition: u32) -> &Self {
        self.behaviour.lock().unwrap().version = (version, edition);
        self
    }

    /// `None` accepts the login.
    pub fn on_login(
        &self,
        script: impl Fn(&Login) -> Option<Reply> + Send + Sync + 'static,
    ) -> &Self {
        self.behaviour.lock().unwrap().on_login = Arc::new(script);
        self
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap()
    }

    /// The access token of each login so far.
    pub fn tokens(&self) -> Vec<String> {
        let token = |login: &Login| login.token.clone().unwrap();
        self.seen().logins.iter().map(token).collect()
    }

    pub fn settings(&self) -> Settings {
        let mut settings = settings_for(self.port);
        if let Some(login) = self.login.clone() {
            settings = settings.without("MSSQL_USER").without("MSSQL_PASSWORD");
            settings.variables.extend(login.variables);
        }
        settings
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(
                self.seen().unexpected,
                [""; 0],
                "the script did not expect this SQL"
            );
        }
    }
}

/// Warnings are off, since their catalog queries would be SQL that most tests' servers do not expect.
pub fn settings_for(port: u16) -> Settings {
    let settings = Settings::default()
        .with("MSSQL_WARNINGS", false)
        .with("MSSQL_HOST", format!("127.0.0.1,{port}"))
        .with("MSSQL_CA_FILE", ca_file());
    settings
        .with("MSSQL_USER", "reader")
        .with("MSSQL_PASSWORD", "secret")
        .with("MSSQL_DATABASE", "TestDB")
}

pub fn echo(request: &Request) -> Option<Reply> {
    Some(tokens::scalar(
        request.sql.strip_prefix("SELECT ")?.parse::<i64>().ok()?,
    ))
}

impl Behaviour {
    fn serve(&self, mut tcp: Plain, seen: &Mutex<Seen>) -> io::Result<()> {
        let (mut stream, encrypts_all) = self.secure(tcp.clone())?;
        let mut login = Login {
            is_encrypted: encrypts_all,
            ..Login::parse(&read_message(&mut stream)?.1)
        };
        let stream: &mut dyn Stream = if encrypts_all { &mut stream } else { &mut tcp };
        if let Some(accept) = self.tickets.as_ref().filter(|_| !login.sspi.is_empty()) {
            let (answer, is_good) = accept(&login.sspi);
            if !answer.is_empty() {
                write_packets(stream, wire::REPLY, &tokens::sized(0xED, &answer), false)?;
            }
            if !is_good {
                return send(stream, tokens::error(18_452, "Login failed."), seen);
            }
        } else if !login.sspi.is_empty() {
            write_packets(stream, wire::REPLY, &tokens::ntlm_challenge(), true)?;
            login.sspi = read_message(stream)?.1;
        }
        let mut counts = seen.lock().unwrap();
        counts.logins.push(login.clone());
        let mut session = Session::new(50 + counts.logins.len());
        drop(counts);
        if let Some(refusal) = (self.on_login)(&login) {
            return send(stream, refusal, seen);
        }
        send(stream, tokens::login_accepted(), seen)?;
        let database = if login.database.is_empty() {
            "master"
        } else {
            &login.database
        };
        loop {
            let (kind, message) = read_message(stream)?;
            if kind == wire::ATTENTION {
                acknowledge(stream, seen)?;
            } else if kind == wire::BULK_LOAD {
                let load = BulkLoad::parse(&message);
                let reply = session.refuse_load(&load).unwrap_or_else(|| {
                    seen.lock().unwrap().loads.push(load.rows);
                    tokens::rows_done(load.rows)
                });
                send(stream, reply, seen)?;
            } else {
                let mut requests = Request::parse(kind, &message);
                for request in &mut requests {
                    request.database = database.to_owned();
                    request.isolation = session.isolation;
                }
                seen.lock().unwrap().messages += 1;
                seen.lock().unwrap().running.insert(session.id);
                if self.sends_receipts && requests[0].wrapper.starts_with("RAISERROR") {
                    let receipt = tokens::info("mssql-mcp: received");
                    send_steps(stream, receipt, seen)?;
                }
                send(stream, self.answer_all(requests, &mut session, seen), seen)?;
                seen.lock().unwrap().running.remove(&session.id);
            }
        }
    }

    /// The stream for the login, and whether it stays in use after that.
    fn secure(&self, mut tcp: Plain) -> io::Result<(Box<dyn Stream>, bool)> {
        let prelogin = |stream: &mut dyn Stream| {
            let asked = read_message(stream)?.1;
            let option = asked
                .chunks(5)
                .find(|option| option[0] == 1)
                .map(|option| asked[usize::from(option[2])]);
            let level = if self.tls == Tls::Absent {
                2
            } else {
                option.unwrap_or(0).min(3)
            };
            write_packets(
                stream,
                wire::REPLY,
                &[
                    0, 0, 11, 0, 6, 1, 0, 17, 0, 1, 0xFF, 16, 0, 0, 0, 0, 0, level,
                ],
                true,
            )
            .map(|()| level)
        };
        if self.tls == Tls::Strict {
            let mut stream = (self.acceptor)(tcp)?;
            prelogin(&mut stream)?;
            return Ok((stream, true));
        }
        let level = prelogin(&mut tcp)?;
        if level == 2 {
            return Ok((Box::new(tcp), false));
        }
        if self.tls == Tls::Offered {
            tcp.wrap_in_packets(true);
            let stream = (self.acceptor)(tcp.clone())?;
            tcp.wrap_in_packets(false);
            return Ok((stream, level != 0));
        }
        read_message(&mut tcp)?;
        if self.tls == Tls::Ancient {
            // A ServerHello for TLS 1.0 with RSA and AES-128-CBC.
            let hello = [
                &[22, 3, 1, 0, 42, 2, 0, 0, 38, 3, 1][..],
                &[7; 32],
                &[0, 0, 0x2F, 0],
            ]
            .concat();
            write_packets(&mut tcp, wire::PRELOGIN, &hello, true)?;
        }
        if self.tls != Tls::HangsUp {
            read_message(&mut tcp)?;
        }
        Err(io::ErrorKind::ConnectionAborted.into())
    }

    /// As in a TRY, an error becomes a row, unless it is one of Babelfish's own.
    fn answer_all(
        &self,
        mut requests: Vec<Request>,
        session: &mut Session,
        seen: &Mutex<Seen>,
    ) -> Reply {
        if !requests[0].wrapper.contains(wire::SECTION_END) {
            return self.answer(requests.remove(0), session, seen);
        }
        let mut all = Reply::default();
        for request in requests {
            let reply = self.answer(request, session, seen);
            all = match reply.error() {
                Some((16_777_216.., _)) => return all.and(reply),
                Some(caught) => all.and(tokens::table(
                    &[wire::SECTION_END, "message"],
                    json!([caught]),
                )),
                None if matches!(reply.0.last(), Some(Step::Stall)) => return all.and(reply),
                None => all
                    .and(reply)
                    .and(tokens::table(&[wire::SECTION_END], json!([[0]]))),
            };
        }
        all
    }

    fn answer(&self, request: Request, session: &mut Session, seen: &Mutex<Seen>) -> Reply {
        if self.unsupported.iter().any(|it| request.sql.contains(it)) {
            return tokens::error(104_409, "That is not supported.");
        }
        if let Some(reply) = session.follow(&request) {
            return reply;
        }
        match request.sql.as_str() {
            pause if pause.starts_with("WAITFOR DELAY") => {
                seen.lock().unwrap().pings += 1;
                // Longer than was asked, for a client that is slow to read its receipt.
                std::thread::sleep(std::time::Duration::from_millis(500));
                return Reply::default();
            }
            _ if !request.wrapper.is_empty() => {}
            "IF @@TRANCOUNT > 0 ROLLBACK" => {
                seen.lock().unwrap().rollbacks += 1;
                return Reply::default();
            }
            "sp_reset_connection" if !self.resets_sessions => {
                return tokens::error(2_812, "There is no such procedure.");
            }
            "sp_reset_connection" | "SET SHOWPLAN_XML OFF" => {
                seen.lock().unwrap().resets += 1;
                session.drop_temporary_tables();
                if self.resets_options {
                    session.date_first = None;
                }
                return Reply::default();
            }
            question if question.starts_with("SELECT COUNT(*) AS waiting") => {
                let (_, rest) = question.split_once("session_id = ").unwrap();
                let other = rest.split(' ').next().unwrap().parse().unwrap();
                let mut seen = seen.lock().unwrap();
                seen.witnesses += 1;
                let is_waiting =
                    question.contains(&login_time_of(other)) && !seen.running.contains(&other);
                return tokens::scalar(i64::from(is_waiting));
            }
            // The check that a server really returns plans looks like a ping, but follows this.
            "SELECT 1"
                if seen
                    .lock()
                    .unwrap()
                    .requests
                    .last()
                    .is_none_or(|last| last.sql != "SET SHOWPLAN_XML ON") =>
            {
                seen.lock().unwrap().pings += 1;
                return tokens::scalar(1);
            }
            language if language.starts_with("SET LANGUAGE") => {
                seen.lock().unwrap().setups.push(request.sql.clone());
                return Reply::default();
            }
            setup if SETUP.iter().any(|start| setup.starts_with(start)) => {
                seen.lock().unwrap().setups.push(request.sql.clone());
                return self.describe(&request, session);
            }
            _ => {}
        }
        seen.lock().unwrap().requests.push(request.clone());
        (self.on_request)(&request).unwrap_or_else(|| {
            seen.lock().unwrap().unexpected.push(request.sql);
            tokens::error(50_000, "The script did not expect this SQL.")
        })
    }

    /// Answers each query in a batch that sets a session up.
    fn describe(&self, request: &Request, session: &Session) -> Reply {
        let mut reply = Reply::default();
        if request.sql.contains("AS product") {
            let (version, edition) = self.version;
            let names = [
                "database",
                "login",
                "user",
                "version",
                "edition",
                "month",
                "session_id",
            ];
            let row = json!([
                request.database,
                self.login_name,
                "reader",
                version,
                edition,
                self.month,
                session.id
            ]);
            reply = tokens::table(&names, json!([row]));
        }
        if request.sql.contains("AS sysadmin") {
            let rights = json!([[u8::from(self.shows_sessions)]]);
            reply = reply.and(tokens::table(&["server_state"], rights));
        }
        if request.sql.contains("transaction_isolation_level") {
            reply = reply.and(session.state());
        }
        reply
    }
}

fn send(stream: &mut dyn Stream, reply: Reply, seen: &Mutex<Seen>) -> io::Result<()> {
    if send_steps(stream, reply, seen)? {
        write_packets(stream, wire::REPLY, &tokens::done(0), true)?;
    }
    Ok(())
}

/// False if the reply was cancelled.
fn send_steps(stream: &mut dyn Stream, reply: Reply, seen: &Mutex<Seen>) -> io::Result<bool> {
    for step in reply.0 {
        match step {
            Step::Tokens(bytes) => write_packets(stream, wire::REPLY, &bytes, false)?,
            Step::Repeat(bytes, count) => {
                (0..count).try_for_each(|_| write_packets(stream, wire::REPLY, &bytes, false))?
            }
            Step::Raw(bytes) => stream.write_all(&bytes).and_then(|()| stream.flush())?,
            Step::Stall => {
                assert_eq!(read_message(stream)?.0, wire::ATTENTION);
                return acknowledge(stream, seen).map(|()| false);
            }
            Step::Close => return Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }
    Ok(true)
}

fn acknowledge(stream: &mut dyn Stream, seen: &Mutex<Seen>) -> io::Result<()> {
    seen.lock().unwrap().attentions += 1;
    write_packets(stream, wire::REPLY, &tokens::done(0x20), true)
}

/// Under `SET PARSEONLY ON` a batch gets an empty reply, whatever the script says.
fn obeying_parse_only(
    script: impl Fn(&Request) -> Option<Reply>,
) -> impl Fn(&Request) -> Option<Reply> {
    let is_parsing = std::sync::Mutex::new(false);
    move |request| {
        let is_switch = request.sql.starts_with("SET PARSEONLY");
        if is_switch {
            *is_parsing.lock().unwrap() = request.sql.ends_with("ON");
        }
        if is_switch || (request.wrapper.is_empty() && *is_parsing.lock().unwrap()) {
            return Some(Reply::default());
        }
        script(request)
    }
}
