//! What runs now: blocking chains with their heads, long transactions, and the other requests.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::check::{Check, CheckRun};
use super::finding::Observation;
use super::finding::Severity::{Critical, Info, Warning};
use crate::catalog::{About, Filter, Grant, Query, Row, query};
use crate::error::Result;
use crate::json::{compact, rounded, text_or_start};

const LONG_BLOCK_MS: i64 = 30_000;
const LONG_TRANSACTION_SECONDS: i64 = 60;
const LONG_REQUEST_MS: i64 = 5_000;
const SHOWN_BLOCKED: usize = 10;
const SHOWN_REQUESTS: usize = 10;
const TEXT_CHARACTERS: usize = 300;
/// How the commands of work that reads or writes a whole database start.
const MAINTENANCE: [&str; 5] = ["BACKUP", "RESTORE", "DBCC", "Dbcc", "ALTER INDEX"];
const LISTENING: [&str; 4] = [
    "SP_SERVER_DIAGNOSTICS_SLEEP",
    "BROKER_RECEIVE_WAITFOR",
    "XE_LIVE_TARGET_TVF",
    "TRACEWRITE",
];

const SESSIONS: Query<Session> = query!(diagnosis, "sessions");

pub const BLOCKING: Check = Check {
    name: "blocking",
    grants: &[Grant::ServerState],
    queries: &[SESSIONS.sql],
    evaluate: blocking,
};
pub const ACTIVITY: Check = Check {
    name: "activity",
    evaluate: activity,
    ..BLOCKING
};
/// For the topic `now`, which lists the requests, and so has findings only on those that stand out.
pub const REQUESTS: Check = Check {
    name: "requests",
    evaluate: requests,
    ..BLOCKING
};

#[derive(Deserialize)]
struct Session {
    session_id: i32,
    is_user_process: bool,
    login: Option<String>,
    host: Option<String>,
    program: Option<String>,
    database: Option<String>,
    /// The status of its request, or `None` if it is idle.
    status: Option<String>,
    command: Option<String>,
    blocked_by: Option<i32>,
    wait_type: Option<String>,
    wait_ms: Option<i64>,
    elapsed_ms: Option<i64>,
    cpu_ms: Option<i64>,
    reads: Option<f64>,
    transaction_seconds: Option<i64>,
    text: Option<String>,
}

impl Row for Session {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        []
    }

    fn censor(&mut self, filter: &dyn Filter) {
        filter.censor_statement(&mut self.text);
    }
}

/// A session as evidence shows it.
#[derive(Serialize)]
struct SessionEvidence<'a> {
    session: i32,
    status: &'a str,
    login: Option<&'a str>,
    host: Option<&'a str>,
    program: Option<&'a str>,
    database: Option<&'a str>,
    command: Option<&'a str>,
    blocked_by: Option<i32>,
    wait: Option<&'a str>,
    wait_ms: Option<i64>,
    elapsed_ms: Option<i64>,
    cpu_ms: Option<i64>,
    pages_read: Option<Value>,
    transaction_seconds: Option<i64>,
    text: Option<Value>,
}

/// All that is shown of a session in a database that is not allowed.
#[derive(Serialize)]
struct HiddenSession {
    session: i32,
    blocked_by: Option<i32>,
    hidden: &'static str,
}

/// The blocked sessions, by the id of the session at the head of their chain.
type Chains<'a> = BTreeMap<i32, Vec<&'a Session>>;

impl Session {
    /// The session that it waits for. In `blocked_by`, 0 is nobody and -5 is an everyday latch, and
    /// a parallel query can wait on itself.
    fn blocker(&self) -> Option<i32> {
        self.blocked_by
            .filter(|&blocker| !matches!(blocker, 0 | -5) && blocker != self.session_id)
    }

    fn is_rolling_back(&self) -> bool {
        let command = self.command.as_deref().unwrap_or_default();
        self.status.as_deref() == Some("rollback") || command.contains("ROLLBACK")
    }

    fn is_maintenance(&self) -> bool {
        let command = self.command.as_deref().unwrap_or_default();
        let is_long = self.elapsed_ms >= Some(LONG_REQUEST_MS);
        is_long && MAINTENANCE.iter().any(|start| command.starts_with(start))
    }

    /// Monitors and queue readers keep a request waiting for days.
    fn only_listens(&self) -> bool {
        LISTENING.contains(&self.wait_type.as_deref().unwrap_or_default())
    }

    /// The server's own sessions cannot be ended, and ending one that is rolling back gains nothing.
    fn kill(&self) -> Option<String> {
        let statement = format!(
            "KILL {}; -- rolls back its work: ask its owner first",
            self.session_id
        );
        (self.is_user_process && !self.is_rolling_back()).then_some(statement)
    }

    fn describe(&self, run: &CheckRun) -> Value {
        if !run.may_show(self.database.as_deref()) {
            let hidden = HiddenSession {
                session: self.session_id,
                blocked_by: self.blocker(),
                hidden: "Its database is not allowed.",
            };
            return compact(json!(hidden));
        }
        let text = self.text.as_deref().map(str::trim);
        let evidence = SessionEvidence {
            session: self.session_id,
            status: self.status.as_deref().unwrap_or("idle"),
            login: self.login.as_deref(),
            host: self.host.as_deref(),
            program: self.program.as_deref(),
            database: self.database.as_deref(),
            command: self.command.as_deref(),
            blocked_by: self.blocker(),
            wait: self.wait_type.as_deref(),
            wait_ms: self.wait_ms.filter(|&waited| waited > 0),
            elapsed_ms: self.elapsed_ms,
            cpu_ms: self.cpu_ms,
            pages_read: self.reads.map(|reads| rounded(reads, 0)),
            transaction_seconds: self.transaction_seconds,
            text: text.map(|text| text_or_start(text, TEXT_CHARACTERS)),
        };
        compact(json!(evidence))
    }
}

fn blocking(run: &mut CheckRun) -> Result<()> {
    let sessions = run.rows(&SESSIONS)?;
    report_chains(run, &sessions, &chains(&sessions));
    Ok(())
}

fn activity(run: &mut CheckRun) -> Result<()> {
    let sessions = run.rows(&SESSIONS)?;
    report_all(run, &sessions, 0);
    Ok(())
}

fn requests(run: &mut CheckRun) -> Result<()> {
    let mut sessions = run.rows(&SESSIONS)?;
    let heads: Vec<i32> = chains(&sessions).into_keys().collect();
    sessions.retain(|session| !session.only_listens() || heads.contains(&session.session_id));
    report_all(run, &sessions, LONG_REQUEST_MS);
    sessions.retain(|session| session.status.is_some() && session.is_user_process);
    sessions.sort_by_key(|session| Reverse(session.elapsed_ms));
    let longest = sessions.iter().take(SHOWN_REQUESTS);
    let longest: Vec<Value> = longest.map(|session| session.describe(run)).collect();
    run.measure(json!({
        "running": sessions.len(),
        "blocked": sessions.iter().filter_map(Session::blocker).count(),
        "longest": longest,
    }));
    Ok(())
}

/// A request that has run for less than `least_ms` is not reported for that alone.
fn report_all(run: &mut CheckRun, sessions: &[Session], least_ms: i64) {
    let chains = chains(sessions);
    report_chains(run, sessions, &chains);
    for session in sessions {
        let is_in_chain = session.blocker().is_some() || chains.contains_key(&session.session_id);
        if !is_in_chain {
            report_session(run, session, least_ms);
        }
    }
}

fn chains(sessions: &[Session]) -> Chains<'_> {
    let blockers: BTreeMap<i32, i32> = sessions
        .iter()
        .filter_map(|session| Some((session.session_id, session.blocker()?)))
        .collect();
    let mut chains = Chains::new();
    for session in sessions {
        if session.blocker().is_some() {
            let head = head_of_chain(session.session_id, &blockers);
            chains.entry(head).or_default().push(session);
        }
    }
    chains
}

/// Follows `blockers`, which maps each blocked session to the one that it waits for.
fn head_of_chain(session: i32, blockers: &BTreeMap<i32, i32>) -> i32 {
    let path: Vec<i32> = std::iter::successors(Some(session), |id| blockers.get(id).copied())
        .take(2 * blockers.len() + 1)
        .collect();
    // A path that never ends is a deadlock about to be broken. Its second half has gone round the
    // whole cycle, whose lowest number stands for the head.
    let head = if path.len() > 2 * blockers.len() {
        path[blockers.len()..].iter().min()
    } else {
        path.last()
    };
    head.copied().unwrap_or(session)
}

fn report_chains(run: &mut CheckRun, sessions: &[Session], chains: &Chains) {
    for (&head, blocked) in chains {
        let waits = blocked.iter().filter_map(|session| session.wait_ms);
        let longest_ms = waits.max().unwrap_or(0);
        let holder = sessions.iter().find(|session| session.session_id == head);
        let who = match holder {
            Some(Session { status: None, .. }) => {
                format!("Session {head}, idle with a transaction open,")
            }
            _ if head < 0 => format!("An orphaned transaction or a latch ({head})"),
            _ => format!("Session {head}"),
        };
        let count = blocked.len();
        let seconds = longest_ms as f64 / 1e3;
        let fix = holder.and_then(Session::kill);
        let holder = holder.map(|holder| holder.describe(run));
        let shown: Vec<_> = blocked
            .iter()
            .take(SHOWN_BLOCKED)
            .map(|session| session.describe(run))
            .collect();
        run.add(Observation {
            severity: if longest_ms >= LONG_BLOCK_MS {
                Critical
            } else {
                Warning
            },
            weight: longest_ms as f64,
            finding: format!("{who} blocks {count} requests, for up to {seconds:.1} s."),
            evidence: json!({"head": holder, "blocked": shown}),
            fix,
        });
    }
}

/// Reports a session that is in no chain, if it has a long transaction or is running.
fn report_session(run: &mut CheckRun, session: &Session, least_ms: i64) {
    let elapsed_ms = session.elapsed_ms.filter(|&elapsed| elapsed >= least_ms);
    let elapsed = elapsed_ms.map(|elapsed| elapsed as f64 / 1e3);
    let mut fix = None;
    let (severity, seconds, doing) = match (elapsed, session.transaction_seconds) {
        (Some(seconds), _) if session.is_rolling_back() => {
            let doing = "is rolling back, and holds its locks until that ends".to_owned();
            (Warning, seconds, doing)
        }
        (Some(seconds), _) if session.is_maintenance() => {
            let doing = format!("has run maintenance for {seconds:.1} s, which loads the disks");
            (Warning, seconds, doing)
        }
        (_, Some(seconds @ LONG_TRANSACTION_SECONDS..)) => {
            fix = session.kill();
            let doing = format!(
                "has had a transaction open for {seconds} s, which holds its locks and the log"
            );
            (Warning, seconds as f64, doing)
        }
        (Some(seconds), _) => (
            Info,
            seconds,
            format!("has been running for {seconds:.1} s"),
        ),
        (None, _) => return,
    };
    run.add(Observation {
        severity,
        weight: seconds,
        finding: format!("Session {} {doing}.", session.session_id),
        evidence: session.describe(run),
        fix,
    });
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_lines, evaluated};
    use super::*;

    fn waiting(id: i32, blocked_by: i32, wait_ms: i64) -> Value {
        json!({
            "session_id": id,
            "is_user_process": id >= 50,
            "database": "Shop",
            "status": "suspended",
            "blocked_by": blocked_by,
            "wait_ms": wait_ms,
            "elapsed_ms": wait_ms,
        })
    }

    #[test]
    fn a_chain_is_reported_once_under_its_head() {
        let sessions = json!([
            {"session_id": 51, "is_user_process": true, "database": "Shop", "transaction_seconds": 900, "text": "UPDATE t"},
            waiting(52, 51, 45_000), waiting(53, 52, 2_000), waiting(60, 60, 10),
            {"session_id": 70, "is_user_process": true, "database": "Payroll", "transaction_seconds": 120, "text": "secret"},
            {"session_id": 71, "is_user_process": true, "database": "Shop", "transaction_seconds": 1},
        ]);
        let lines = evaluated(ACTIVITY, json!([sessions]));
        assert_lines(
            &lines,
            &[
                "Critical: Session 51, idle…blocks 2 requests, for up to 45.0 s…UPDATE t…KILL 51;",
                "Warning: Session 70…120 s…hidden",
                "Info: Session 60",
            ],
        );
        assert!(!lines.concat().contains("secret") && !lines.concat().contains("Payroll"));
        assert_lines(&evaluated(BLOCKING, json!([sessions])), &["Session 51"]);
    }

    #[test]
    fn the_present_load_has_findings_only_for_requests_that_stand_out() {
        let running = |id: i32, command: &str, elapsed_ms: i64| {
            let mut session = waiting(id, 0, elapsed_ms);
            session["command"] = command.into();
            session
        };
        let mut listener = running(50, "EXECUTE", 9_000_000);
        listener["wait_type"] = "SP_SERVER_DIAGNOSTICS_SLEEP".into();
        let sessions = json!([
            listener,
            running(51, "SELECT", 40),
            running(52, "SELECT", 9_000),
            running(53, "BACKUP DATABASE", 70_000),
            running(54, "KILLED/ROLLBACK", 80_000),
        ]);
        assert_lines(
            &evaluated(REQUESTS, json!([sessions])),
            &[
                "Warning: Session 54 is rolling back",
                "Warning: Session 53…maintenance",
                "Info: Session 52",
            ],
        );
    }

    #[test]
    fn a_system_session_is_never_to_be_killed() {
        let lines = evaluated(BLOCKING, json!([[waiting(12, 0, 0), waiting(55, 12, 1)]]));
        assert!(lines[0].contains("Session 12") && !lines[0].contains("KILL"));
    }

    #[test]
    fn a_cycle_or_an_orphan_still_has_a_head() {
        let sessions = json!([
            waiting(50, 56, 1),
            waiting(56, 55, 900),
            waiting(55, 56, 1),
            waiting(60, -2, 5),
            waiting(61, -5, 5)
        ]);
        assert_lines(
            &evaluated(BLOCKING, json!([sessions])),
            &["Session 55 blocks 3", "An orphaned"],
        );
    }
}
