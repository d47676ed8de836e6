//! Whether tempdb is filling, and whether sessions queue for its pages.

use serde::Deserialize;
use serde_json::json;

use super::sample::{self, CLOCK, Samples};
use crate::catalog::{Grant, Query, impl_row, sql_file};
use crate::diagnosis::check::{Check, CheckRun};
use crate::diagnosis::finding::Observation;
use crate::diagnosis::finding::Severity::{Critical, Warning};
use crate::error::Result;
use crate::json::rounded;

const PAGES_PER_MB: f64 = 128.0;
const NEARLY_FULL: f64 = 0.9;
const FAST_MB_PER_SECOND: f64 = 50.0;
const MANY_WAITERS: i64 = 5;

/// On the roomiest disk that has a file with no limit.
const FREE_ON_DISK: &str = "(SELECT MAX(CAST(v.available_bytes AS float)) / 8192 FROM tempdb.sys.database_files AS d \
    CROSS APPLY sys.dm_os_volume_stats(2, d.file_id) AS v WHERE d.type = 0 AND d.growth > 0 AND d.max_size = -1)";

const USE: Query<Use> = Query::new("tempdb", |server, _| {
    let free_on_disk = if server.is_azure_database() {
        "CAST(NULL AS float)"
    } else {
        FREE_ON_DISK
    };
    format!(sql_file!(diagnosis, "tempdb"), free_on_disk = free_on_disk)
});

pub const CHECK: Check = Check {
    name: "tempdb",
    grants: &[Grant::ServerState],
    queries: &[USE.sql, CLOCK.sql],
    evaluate,
};

/// In pages.
#[derive(Deserialize)]
struct Use {
    temporary_tables: f64,
    work_space: f64,
    row_versions: f64,
    most_pages: Option<f64>,
    unlimited_files: Option<i64>,
    free_on_disk: Option<f64>,
    latch_waiters: i64,
}

impl_row!(Use, about nothing);

impl Use {
    fn limit(&self) -> Option<f64> {
        match self.unlimited_files? {
            0 => self.most_pages,
            _ => Some(self.most_pages? + self.free_on_disk?),
        }
    }

    fn total(&self) -> f64 {
        self.temporary_tables + self.work_space + self.row_versions
    }
}

fn evaluate(run: &mut CheckRun) -> Result<()> {
    let Samples {
        before,
        after,
        seconds,
    } = sample::row(run, &USE)?;
    let megabytes = |pages: f64| rounded(pages / PAGES_PER_MB, 0);
    let mut findings = Vec::new();
    if let Some(limit) = after.limit()
        && after.total() >= NEARLY_FULL * limit
    {
        let percent = 100.0 * after.total() / limit;
        let finding =
            format!("tempdb is at {percent:.0}% of the most that its data files can hold.");
        findings.push((Critical, finding));
    }
    let speed = (after.total() - before.total()) / PAGES_PER_MB / seconds;
    if speed >= FAST_MB_PER_SECOND {
        let finding = format!("tempdb is filling at {speed:.0} MB a second.");
        findings.push((Warning, finding));
    }
    if before.latch_waiters.min(after.latch_waiters) >= MANY_WAITERS {
        let finding = format!(
            "{} requests queue for pages of tempdb. More data files of one size, or fewer temporary tables, relieve that.",
            after.latch_waiters
        );
        findings.push((Warning, finding));
    }
    for (severity, finding) in findings {
        run.add(Observation {
            severity,
            weight: 0.0,
            finding,
            evidence: json!({
                "temporary_tables_mb": megabytes(after.temporary_tables),
                "sorts_and_spills_mb": megabytes(after.work_space),
                "row_versions_mb": megabytes(after.row_versions),
            }),
            fix: None,
        });
    }
    run.measure(json!({"tempdb_used_mb": megabytes(after.total())}));
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::diagnosis::testing::{assert_lines, sampled};

    fn using(megabytes: f64, unlimited_files: i64, latch_waiters: i64) -> Value {
        json!([{
            "temporary_tables": 0, "work_space": megabytes * 128.0, "row_versions": 0, "most_pages": 128_000,
            "unlimited_files": unlimited_files, "latch_waiters": latch_waiters, "free_on_disk": 128_000,
        }])
    }

    #[test]
    fn files_that_can_grow_are_full_only_with_their_disk() {
        let filled = || using(1_900.0, 1, 0);
        assert_lines(
            &sampled(CHECK, filled(), filled()),
            &["Critical…95%", "Measured"],
        );
        assert_lines(
            &sampled(CHECK, using(950.0, 1, 0), using(950.0, 1, 9)),
            &["Measured…950"],
        );
        assert_lines(
            &sampled(CHECK, using(450.0, 0, 6), using(950.0, 0, 9)),
            &["Critical…95%", "100 MB a second", "9 requests", "Measured"],
        );
    }
}
