//! The database's copies in an availability group, or in Azure's geo-replication.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::check::{Check, CheckRun};
use super::finding::Severity::{Critical, Info, Warning};
use super::finding::{Observation, Severity};
use crate::catalog::{Grant, Query, impl_row, sql_file};
use crate::error::Result;

const LONG_LAG_SECONDS: i64 = 60;
const LARGE_QUEUE_KILOBYTES: i64 = 1 << 20;

const REPLICAS: Query<Replica> = Query::new("replicas", |server, _| {
    if server.is_azure() {
        sql_file!(diagnosis, "geo_links").to_owned()
    } else {
        sql_file!(diagnosis, "replicas").to_owned()
    }
});

pub const CHECK: Check = Check {
    name: "replicas",
    grants: &[Grant::ServerState],
    queries: &[REPLICAS.sql],
    evaluate,
};

#[derive(Deserialize, Serialize)]
struct Replica {
    group: Option<String>,
    replica: Option<String>,
    role: Option<String>,
    mode: Option<String>,
    connection: Option<String>,
    state: Option<String>,
    is_local: Option<bool>,
    is_suspended: Option<bool>,
    suspend_reason: Option<String>,
    #[serde(rename(serialize = "send_queue_kb"))]
    send_queue: Option<i64>,
    #[serde(rename(serialize = "redo_queue_kb"))]
    redo_queue: Option<i64>,
    lag_seconds: Option<i64>,
}

impl_row!(Replica, about nothing);

fn evaluate(run: &mut CheckRun) -> Result<()> {
    let replicas = run.rows(&REPLICAS)?;
    if replicas.is_empty() {
        let kind = if run.server.is_azure() {
            "has no geo-replica"
        } else {
            "is in no availability group"
        };
        run.add(Observation {
            severity: Info,
            weight: 0.0,
            finding: format!("The database {kind}."),
            evidence: json!({}),
            fix: None,
        });
    }
    if replicas.iter().any(|it| it.replica.is_none()) {
        run.add_gap(
            "The replicas' names and modes are hidden from this login.",
            Some(Grant::AnyDefinition),
        );
    }
    // A secondary sees only itself or, on Azure, only its primary.
    let role_seen_from_secondary = if run.server.is_azure() {
        "PRIMARY"
    } else {
        "SECONDARY"
    };
    if replicas.len() == 1 && replicas[0].role.as_deref() == Some(role_seen_from_secondary) {
        run.add_gap(
            "This is a secondary. Ask the primary for the lag and the other replicas.",
            None,
        );
    }
    let knows_lag = replicas.len() > 1 || run.server.is_azure();
    for mut replica in replicas {
        if !knows_lag {
            replica.lag_seconds = None;
        }
        let (severity, verdict) = replica.verdict();
        let name = replica.replica.as_deref().unwrap_or("A replica");
        let resume = format!(
            "ALTER DATABASE {} SET HADR RESUME; -- on that replica, once the cause is mended",
            run.database()
        );
        run.add(Observation {
            severity,
            weight: replica.lag_seconds.unwrap_or(0) as f64,
            finding: format!("{name} {verdict}."),
            fix: (replica.is_suspended == Some(true)).then_some(resume),
            evidence: replica,
        });
    }
    Ok(())
}

impl Replica {
    fn verdict(&self) -> (Severity, &'static str) {
        let state = self.state.as_deref().unwrap_or_default();
        let is_large = |queue: Option<i64>| queue >= Some(LARGE_QUEUE_KILOBYTES);
        // On a database that was idle, one new commit makes the last one before it look like a lag.
        let is_idle = self.send_queue == Some(0) && self.redo_queue == Some(0);
        let is_synchronous = self.mode.as_deref() == Some("SYNCHRONOUS_COMMIT");
        if self.is_suspended == Some(true) || state == "SUSPENDED" {
            (Critical, "is suspended, so the primary's log grows")
        } else if self.connection.as_deref() == Some("DISCONNECTED") || state.starts_with("NOT") {
            (
                Critical,
                "is not receiving changes, so the primary's log grows",
            )
        } else if matches!(state, "REVERTING" | "INITIALIZING" | "SEEDING" | "PENDING") {
            (Warning, "is not ready yet, and cannot take over")
        } else if is_synchronous && state == "SYNCHRONIZING" {
            (
                Warning,
                "is synchronous but still catching up, so a failover could lose data",
            )
        } else if is_large(self.send_queue) {
            (
                Warning,
                "has much of the log still to receive, which a failover would lose",
            )
        } else if is_large(self.redo_queue) {
            (Warning, "has much log to redo, which would slow a failover")
        } else if self.lag_seconds >= Some(LONG_LAG_SECONDS) && !is_idle {
            (Warning, "is more than a minute behind")
        } else if self.role.as_deref() == Some("PRIMARY") {
            (Info, "is the primary")
        } else {
            (Info, "is keeping up")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_lines, evaluated};
    use super::*;

    #[test]
    fn synchronizing_is_healthy_only_for_an_asynchronous_replica() {
        let replica = |name, mode, state, lag: i64, is_suspended| json!({"replica": name, "mode": mode, "state": state, "lag_seconds": lag, "send_queue": 60, "is_suspended": is_suspended});
        let rows = json!([[
            replica("far", "ASYNCHRONOUS_COMMIT", "SYNCHRONIZING", 2, false),
            replica("near", "SYNCHRONOUS_COMMIT", "SYNCHRONIZING", 1, false),
            replica("slow", "ASYNCHRONOUS_COMMIT", "SYNCHRONIZING", 600, false),
            replica("off", "SYNCHRONOUS_COMMIT", "NOT SYNCHRONIZING", 0, true),
        ]]);
        assert_lines(
            &evaluated(CHECK, rows),
            &[
                "Critical: off…HADR RESUME",
                "Warning: slow…behind",
                "Warning: near…catching up",
                "Info: far…\"send_queue_kb\":60",
            ],
        );
    }
}
