//! How long ago the data and the log were last backed up.

use serde::{Deserialize, Serialize};

use super::check::{Check, CheckRun};
use super::finding::Observation;
use super::finding::Severity::{Critical, Info, Warning};
use super::options::DATABASE_OPTIONS;
use crate::catalog::{Query, impl_row, sql_file};
use crate::error::Result;

// Ages are in minutes.
const HOUR: i64 = 60;
const DAY: i64 = 24 * HOUR;
const WEEK: i64 = 7 * DAY;

const BACKUPS: Query<Backup> = Query::new("backups", |_, _| {
    [
        sql_file!(diagnosis, "backup_family"),
        sql_file!(diagnosis, "backups"),
    ]
    .concat()
})
.unless(|server| {
    let reason = "Azure takes the backups. See them in the portal.";
    server.is_azure().then_some(reason)
});

pub const CHECK: Check = Check {
    name: "backups",
    grants: &[],
    queries: &[BACKUPS.sql, DATABASE_OPTIONS.sql],
    evaluate,
};

/// The latest backup of one kind.
#[derive(Deserialize)]
struct Backup {
    /// `D` for a full backup, `I` for a differential one, and `L` for the log.
    kind: String,
    finished: String,
    minutes_ago: i64,
}

impl_row!(Backup, about nothing);

#[derive(Serialize)]
struct Evidence<'a> {
    full: Option<&'a String>,
    differential: Option<&'a String>,
    log: Option<&'a String>,
    recovery_model: Option<&'a str>,
    source: &'static str,
}

/// It changes neither the base of differential backups nor the log chain.
pub(super) fn copy_only(database: &str, file: &str) -> String {
    format!("BACKUP DATABASE {database} TO DISK = {file} WITH COPY_ONLY, CHECKSUM;")
}

fn evaluate(run: &mut CheckRun) -> Result<()> {
    let backups = run.rows(&BACKUPS)?;
    let options = run.row(&DATABASE_OPTIONS)?;
    if run.server.database == "tempdb" {
        return Ok(());
    }
    let latest = |kind: &str| backups.iter().find(|backup| backup.kind == kind);
    let full = latest("D");
    let differential = latest("I");
    let log = latest("L");
    let evidence = &Evidence {
        full: full.map(|backup| &backup.finished),
        differential: differential.map(|backup| &backup.finished),
        log: log.map(|backup| &backup.finished),
        recovery_model: options.recovery_model.as_deref(),
        source: "msdb of this server; a backup taken on another replica is recorded there",
    };
    let database = run.database();
    let back_up = || copy_only(&database, "N'<path>'");

    let Some(full) = full else {
        run.add(Observation {
            severity: Critical,
            weight: 2.0,
            finding: "No full backup is recorded.".to_owned(),
            evidence,
            fix: Some(back_up()),
        });
        return Ok(());
    };
    let data_age = match differential {
        Some(differential) => differential.minutes_ago.min(full.minutes_ago),
        None => full.minutes_ago,
    };
    if data_age > WEEK {
        run.add(Observation {
            severity: Critical,
            weight: 2.0,
            finding: format!("The last data backup is {} days old.", data_age / DAY),
            evidence,
            fix: Some(back_up()),
        });
    } else {
        run.add(Observation {
            severity: Info,
            weight: 0.0,
            finding: format!("The last data backup is {} hours old.", data_age / HOUR),
            evidence,
            fix: None,
        });
    }

    let needs_log_backups = evidence.recovery_model != Some("SIMPLE");
    if needs_log_backups && log.is_none_or(|backup| backup.minutes_ago > DAY) {
        let finding = "The log has not been backed up in a day, and it grows until it is. \
            Mend the job that backs it up: a log backup taken by hand becomes part of the restore chain.";
        run.add(Observation {
            severity: Warning,
            weight: 1.0,
            finding: finding.to_owned(),
            evidence,
            fix: None,
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::options::tests::settings;
    use super::super::testing::{assert_lines, evaluated};
    use super::*;

    #[test]
    fn backups_are_judged_by_age_and_recovery_model() {
        let backup = |kind, hours: i64| {
            json!({
                "kind": kind,
                "finished": "2024-01-01T00:00:00",
                "minutes_ago": hours * 60,
            })
        };
        let check = |backups: Value, model, expected: &[&str]| {
            assert_lines(
                &evaluated(
                    CHECK,
                    json!([backups, settings(json!({"recovery_model": model}))]),
                ),
                expected,
            );
        };
        check(
            json!([]),
            "FULL",
            &["Critical: No full backup…BACKUP DATABASE [Shop]…COPY_ONLY"],
        );
        check(
            json!([backup("D", 240)]),
            "SIMPLE",
            &["Critical…10 days old"],
        );
        check(
            json!([backup("D", 240), backup("I", 3), backup("L", 1)]),
            "FULL",
            &["Info…3 hours old"],
        );
        check(
            json!([backup("D", 5), backup("L", 30)]),
            "FULL",
            &["Warning: The log…Mend the job", "Info"],
        );
    }
}
