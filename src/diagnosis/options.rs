//! The database's row in `sys.databases`: harmful options, and what keeps the log from being
//! reused.

use serde::Deserialize;
use serde_json::json;

use super::check::{Check, CheckRun};
use super::finding::Observation;
use super::finding::Severity::{Info, Warning};
use crate::catalog::{Query, impl_row, query};
use crate::error::Result;

pub(super) const DATABASE_OPTIONS: Query<DatabaseOptions> = query!(diagnosis, "options");

pub const LOG_REUSE: Check = Check {
    name: "log_reuse",
    grants: &[],
    queries: &[DATABASE_OPTIONS.sql],
    evaluate: log_reuse,
};
pub const OPTIONS: Check = Check {
    name: "options",
    evaluate: harmful_options,
    ..LOG_REUSE
};

#[derive(Deserialize)]
pub(super) struct DatabaseOptions {
    is_auto_shrink_on: bool,
    is_auto_close_on: bool,
    is_auto_create_stats_on: bool,
    is_auto_update_stats_on: bool,
    log_reuse_wait: Option<String>,
    pub recovery_model: Option<String>,
}

impl_row!(DatabaseOptions, about nothing);

/// An option that is either ON or OFF, and the harm that the wrong one does.
struct Switch {
    name: &'static str,
    is_on: bool,
    should_be_on: bool,
    harm: &'static str,
}

fn log_reuse(run: &mut CheckRun) -> Result<()> {
    let options = run.row(&DATABASE_OPTIONS)?;
    let wait = options.log_reuse_wait.unwrap_or_default();
    let waiting_for = |severity, cause: &str, fix| Observation {
        severity,
        weight: 0.0,
        finding: format!("At the last checkpoint, reuse of the log was waiting for {cause}."),
        evidence: json!({"log_reuse_wait": wait}),
        fix,
    };
    let observation = match wait.as_str() {
        "" | "NOTHING" | "CHECKPOINT" | "LOG_SCAN" | "XTP_CHECKPOINT" => return Ok(()),
        // This is the usual state between two log backups, whose age another check judges.
        "LOG_BACKUP" => return Ok(()),
        "ACTIVE_TRANSACTION" => {
            let fix = "DBCC OPENTRAN; -- names its session; topic activity shows what it runs";
            waiting_for(Warning, "an open transaction", Some(fix.to_owned()))
        }
        "REPLICATION" => {
            let cause = "replication or change data capture, whose reader is behind or stopped";
            waiting_for(Warning, cause, Some("DBCC OPENTRAN;".to_owned()))
        }
        "AVAILABILITY_REPLICA" | "DATABASE_MIRRORING" => {
            waiting_for(Warning, "a secondary replica that is behind", None)
        }
        _ => waiting_for(Info, "another operation", None),
    };
    run.add(observation);
    Ok(())
}

fn harmful_options(run: &mut CheckRun) -> Result<()> {
    let options = run.row(&DATABASE_OPTIONS)?;
    let switches = [
        Switch {
            name: "AUTO_SHRINK",
            is_on: options.is_auto_shrink_on,
            should_be_on: false,
            harm: "Shrinking fragments every index, and the files then grow again.",
        },
        Switch {
            name: "AUTO_CLOSE",
            is_on: options.is_auto_close_on,
            should_be_on: false,
            harm: "Its caches are emptied whenever the last session leaves.",
        },
        Switch {
            name: "AUTO_CREATE_STATISTICS",
            is_on: options.is_auto_create_stats_on,
            should_be_on: true,
            harm: "Plans rest on guesses for columns with no index.",
        },
        Switch {
            name: "AUTO_UPDATE_STATISTICS",
            is_on: options.is_auto_update_stats_on,
            should_be_on: true,
            harm: "Plans rest on old row counts.",
        },
    ];
    let word = |is_on| if is_on { "ON" } else { "OFF" };
    for switch in switches {
        if switch.is_on == switch.should_be_on {
            continue;
        }
        let name = switch.name;
        let wrong = word(switch.is_on);
        let right = word(switch.should_be_on);
        let fix = format!("ALTER DATABASE {} SET {name} {right};", run.database());
        run.add(Observation {
            severity: Warning,
            weight: 0.0,
            finding: format!("{name} is {wrong}. {}", switch.harm),
            evidence: json!({name: wrong}),
            fix: Some(fix),
        });
    }
    Ok(())
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::Value;

    use super::super::testing::{assert_lines, evaluated};
    use super::*;

    pub fn settings(changes: Value) -> Value {
        let mut row = json!({
            "is_auto_shrink_on": false,
            "is_auto_close_on": false,
            "is_auto_create_stats_on": true,
            "is_auto_update_stats_on": true,
            "log_reuse_wait": "NOTHING",
            "recovery_model": "FULL",
        });
        row.as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        json!([row])
    }

    #[test]
    fn options_and_the_log() {
        assert_lines(&evaluated(OPTIONS, json!([settings(json!({}))])), &[]);
        let wrong = settings(json!({
            "is_auto_shrink_on": true,
            "is_auto_close_on": true,
            "log_reuse_wait": "REPLICATION",
        }));
        assert_lines(
            &evaluated(OPTIONS, json!([wrong])),
            &["SET AUTO_SHRINK OFF", "SET AUTO_CLOSE OFF"],
        );
        assert_lines(
            &evaluated(LOG_REUSE, json!([wrong])),
            &["Warning…replication"],
        );
    }
}
