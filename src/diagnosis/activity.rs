//! What runs now: blocking chains with their heads, long transactions, and the other requests.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::check::{Check, CheckRun};
use super::finding::Observation;
use super::finding::Severity::{Critical, Info, Warning};
use crate::catalog::{About, Filter, Grant, Query, Row, query};
use crate::error::Result;
use crate::json::{compact, rounded, text_or_start};
use crate::text::same_name;

const LONG_BLOCK_MS: i64 = 30_000;
const LONG_TRANSACTION_SECONDS: i64 = 60;
const SHOWN_BLOCKED: usize = 10;
const TEXT_CHARACTERS: usize = 300;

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

    /// The server's own sessions cannot be ended, and ending one that is rolling back gains nothing.
    fn kill(&self) -> Option<String> {
        let is_rolling_back = self.status.as_deref() == Some("rollback")
            || self
                .command
                .as_deref()
                .is_some_and(|it| it.contains("ROLLBACK"));
        let statement = format!(
            "KILL {}; -- rolls back its work: ask its owner first",
            self.session_id
        );
        (self.is_user_process && !is_rolling_back).then_some(statement)
    }

    fn is_in_any(&self, databases: &[String]) -> bool {
        let Some(own) = &self.database else {
            return false;
        };
        databases.iter().any(|name| same_name(own, name))
    }

    fn describe(&self, run: &CheckRun) -> Value {
        if let Some(allowed) = run.options.databases
            && !self.is_in_any(allowed)
        {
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
    let chains = chains(&sessions);
    report_chains(run, &sessions, &chains);
    for session in &sessions {
        let is_in_chain = session.blocker().is_some() || chains.contains_key(&session.session_id);
        if !is_in_chain {
            report_session(run, session);
        }
    }
    Ok(())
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
fn report_session(run: &mut CheckRun, session: &Session) {
    let id = session.session_id;
    let evidence = session.describe(run);
    if let Some(seconds @ LONG_TRANSACTION_SECONDS..) = session.transaction_seconds {
        let finding = format!(
            "Session {id} has had a transaction open for {seconds} s, which holds its locks and \
             the log."
        );
        run.add(Observation {
            severity: Warning,
            weight: seconds as f64,
            finding,
            evidence,
            fix: session.kill(),
        });
    } else if let Some(elapsed_ms) = session.elapsed_ms {
        let seconds = elapsed_ms as f64 / 1e3;
        run.add(Observation {
            severity: Info,
            weight: elapsed_ms as f64,
            finding: format!("Session {id} has been running for {seconds:.1} s."),
            evidence,
            fix: None,
        });
    }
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
