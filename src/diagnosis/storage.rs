//! The database's files: how full they are, and into how many pieces the log is split.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::check::{Check, CheckRun};
use super::finding::Observation;
use super::finding::Severity::{Critical, Info, Warning};
use crate::catalog::{Grant, Query, impl_row, query};
use crate::error::Result;
use crate::json::rounded;
use crate::text::size;
use crate::tsql::quote;

const KILOBYTES_PER_PAGE: i64 = 8;
const NEARLY_FULL: f64 = 0.9;
const PAGES_PER_GIGABYTE: i64 = 131_072;
/// A disk with this much free is not about to fill, however large it is.
const AMPLE_BYTES: f64 = 50e9;
const MANY_VIRTUAL_LOG_FILES: u32 = 1_000;

const FILES: Query<File> = query!(diagnosis, "files");
const VOLUMES: Query<Volume> = query!(diagnosis, "volumes").unless(|server| {
    let reason = "Azure manages the disks. See their use in the portal.";
    server.is_azure().then_some(reason)
});
const LOG_LAYOUT: Query<Count> = query!(diagnosis, "virtual_log_files").unless(|server| {
    let reason = "It needs SQL Server 2016 SP2. Count the rows of DBCC LOGINFO instead.";
    (!server.is_at_least(13, 5_026)).then_some(reason)
});

pub const SPACE: Check = Check {
    name: "space",
    grants: &[],
    queries: &[FILES.sql],
    evaluate: space,
};
pub const DISK: Check = Check {
    name: "disk",
    grants: &[Grant::ServerState],
    queries: &[VOLUMES.sql],
    evaluate: disk,
};
pub const VIRTUAL_LOG_FILES: Check = Check {
    name: "virtual_log_files",
    grants: &[Grant::LogState],
    queries: &[LOG_LAYOUT.sql, FILES.sql],
    evaluate: virtual_log_files,
};

#[derive(Deserialize)]
struct File {
    name: String,
    /// `ROWS` for a data file, and `LOG` for a log file.
    kind: String,
    filegroup: Option<String>,
    is_read_only: bool,
    pages: i64,
    used_pages: Option<i64>,
    /// This is negative if the file may grow until the disk is full.
    max_pages: i64,
    growth: i64,
    /// The most that an Azure SQL database may hold.
    quota_bytes: Option<f64>,
}

impl_row!(File, about nothing);

#[derive(Serialize)]
struct SpaceEvidence {
    files: usize,
    size: String,
    used: String,
    free: String,
    limit: Option<String>,
}

impl File {
    /// The most pages that it can have, or `None` if only the disk limits it.
    fn page_limit(&self) -> Option<i64> {
        if self.growth == 0 {
            Some(self.pages)
        } else if self.max_pages >= 0 {
            Some(self.max_pages.max(self.pages))
        } else {
            None
        }
    }
}

/// The most pages of data that the service tier or the edition allows.
fn quota_pages(run: &CheckRun, file: &File) -> Option<i64> {
    if run.server.is_express() {
        let gigabytes = if run.server.is_at_least(17, 0) {
            50
        } else {
            10
        };
        return Some(gigabytes * PAGES_PER_GIGABYTE);
    }
    let bytes = file.quota_bytes.filter(|&bytes| bytes > 0.0)?;
    Some(bytes as i64 / 1024 / KILOBYTES_PER_PAGE)
}

fn space(run: &mut CheckRun) -> Result<()> {
    let all = run.rows(&FILES)?;
    for (kind, noun) in [("ROWS", "data"), ("LOG", "log")] {
        let files: Vec<&File> = all.iter().filter(|file| file.kind == kind).collect();
        if files.is_empty() || files.iter().any(|file| file.used_pages.is_none()) {
            let reason = format!("The server does not say how full the {noun} files are.");
            run.add_gap(reason, None);
            continue;
        }
        let quota = if kind == "ROWS" {
            quota_pages(run, files[0])
        } else {
            None
        };
        let fix = quota.and_then(|quota| raise_quota(run, quota));
        let mut observations: Vec<_> = nearly_full(&format!("{noun} files"), &files, quota, fix)
            .into_iter()
            .collect();
        observations.extend(full_groups(run, noun, &files));
        if observations.is_empty() {
            let evidence = SpaceEvidence::of(&files, quota.or(limit_of(&files)));
            observations.push(Observation {
                severity: Info,
                weight: 0.0,
                finding: format!(
                    "The {noun} files take {}, of which {} is free.",
                    evidence.size, evidence.free
                ),
                evidence,
                fix: None,
            });
        }
        for observation in observations {
            run.add(observation);
        }
    }
    Ok(())
}

/// A table can use only its own filegroup, so room in another is no help to it.
fn full_groups(run: &CheckRun, noun: &str, files: &[&File]) -> Vec<Observation<SpaceEvidence>> {
    let mut groups = BTreeMap::<_, Vec<&File>>::new();
    for file in files.iter().filter(|file| !file.is_read_only) {
        groups.entry(&file.filegroup).or_default().push(file);
    }
    let judge = |(name, group): (&Option<String>, Vec<&File>)| {
        let subject = match name {
            Some(name) => format!("{noun} files of filegroup {name}"),
            None => format!("{noun} files"),
        };
        let largest = group.iter().max_by_key(|file| file.pages)?;
        let fix = format!(
            "ALTER DATABASE {} MODIFY FILE (NAME = {}, MAXSIZE = UNLIMITED, FILEGROWTH = 256MB); \
             -- if its disk has room",
            run.database(),
            quote(&largest.name)
        );
        let fix = (!run.server.is_azure_database()).then_some(fix);
        nearly_full(&subject, &group, limit_of(&group), fix)
    };
    groups.into_iter().filter_map(judge).collect()
}

fn limit_of(files: &[&File]) -> Option<i64> {
    files.iter().map(|file| file.page_limit()).sum()
}

fn used_pages(files: &[&File]) -> i64 {
    files.iter().filter_map(|file| file.used_pages).sum()
}

fn nearly_full(
    subject: &str,
    files: &[&File],
    limit: Option<i64>,
    fix: Option<String>,
) -> Option<Observation<SpaceEvidence>> {
    let share = used_pages(files) as f64 / limit? as f64;
    (share >= NEARLY_FULL).then(|| Observation {
        severity: Critical,
        weight: share,
        finding: format!(
            "The {subject} are at {:.0}% of the most they may hold.",
            100.0 * share
        ),
        evidence: SpaceEvidence::of(files, limit),
        fix,
    })
}

impl SpaceEvidence {
    fn of(files: &[&File], limit: Option<i64>) -> Self {
        let shown = |pages: i64| size(pages * KILOBYTES_PER_PAGE);
        let pages = files.iter().map(|file| file.pages).sum();
        Self {
            files: files.len(),
            size: shown(pages),
            used: shown(used_pages(files)),
            free: shown(pages - used_pages(files)),
            limit: limit.map(shown),
        }
    }
}

/// No statement lifts the limit of the Express edition.
fn raise_quota(run: &CheckRun, quota: i64) -> Option<String> {
    let gigabytes = (2 * quota / PAGES_PER_GIGABYTE).max(1);
    let statement = format!(
        "ALTER DATABASE {} MODIFY (MAXSIZE = {gigabytes} GB); -- or the next size that the tier offers",
        run.database()
    );
    (!run.server.is_express()).then_some(statement)
}

#[derive(Deserialize)]
struct Volume {
    volume: Option<String>,
    total_bytes: f64,
    free_bytes: f64,
}

impl_row!(Volume, about nothing);

fn disk(run: &mut CheckRun) -> Result<()> {
    for row in run.rows(&VOLUMES)? {
        let share = 1.0 - row.free_bytes / row.total_bytes;
        if share >= NEARLY_FULL && row.free_bytes < AMPLE_BYTES {
            let free = size(row.free_bytes as i64 / 1024);
            run.add(Observation {
                severity: Critical,
                weight: share,
                finding: format!("A disk that the files grow on has only {free} free."),
                evidence: json!({"volume": row.volume, "percent_used": rounded(100.0 * share, 0)}),
                fix: None,
            });
        }
    }
    Ok(())
}

#[derive(Deserialize)]
struct Count {
    files: u32,
}

impl_row!(Count, about nothing);

fn virtual_log_files(run: &mut CheckRun) -> Result<()> {
    let count = run.row(&LOG_LAYOUT)?.files;
    let files = run.rows(&FILES)?;
    let log = match files.iter().find(|file| file.kind == "LOG") {
        Some(log) if count >= MANY_VIRTUAL_LOG_FILES => log,
        _ => {
            run.add(Observation {
                severity: Info,
                weight: 0.0,
                finding: format!("The log has {count} virtual log files."),
                evidence: json!({"count": count}),
                fix: None,
            });
            return Ok(());
        }
    };
    let name = quote(&log.name);
    let megabytes = log.pages * KILOBYTES_PER_PAGE / 1024;
    let average_mb = rounded(megabytes as f64 / f64::from(count), 1);
    let regrow = format!(
        "DBCC SHRINKFILE ({name}, 1); ALTER DATABASE {} MODIFY FILE (NAME = {name}, SIZE = {}MB, \
         FILEGROWTH = 512MB);",
        run.database(),
        megabytes + 1
    );
    let finding =
        format!("The log has {count} virtual log files, which slows recovery and log backups.");
    run.add(Observation {
        severity: Warning,
        weight: 0.0,
        finding,
        evidence: json!({"count": count, "average_mb": average_mb}),
        fix: (!run.server.is_azure_database()).then_some(regrow),
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::super::testing::{assert_lines, evaluated};
    use super::*;

    fn file(kind: &str, used: Option<i64>, max_pages: i64, growth: i64) -> Value {
        json!({
            "name": kind,
            "kind": kind,
            "is_read_only": false,
            "pages": 131_072,
            "used_pages": used,
            "max_pages": max_pages,
            "growth": growth,
        })
    }

    #[test]
    fn a_full_file_matters_only_if_it_cannot_grow() {
        let check = |files: Value, expected: &[&str]| {
            assert_lines(&evaluated(SPACE, json!([files])), expected)
        };
        check(
            json!([
                file("ROWS", Some(130_944), -1, 128),
                file("LOG", Some(124_600), -1, 0)
            ]),
            &[
                "Critical: The log files are at 95%…NAME = [LOG]",
                "Info: The data files take 1 GB, of which 1 MB is free",
            ],
        );
        let mut azure = file("ROWS", Some(130_000), -1, 128);
        azure["quota_bytes"] = json!(1u64 << 30);
        check(
            json!([azure, file("LOG", None, -1, 1)]),
            &["Critical…at 99%…MAXSIZE = 2 GB", "Gap…log files"],
        );
    }

    #[test]
    fn a_full_filegroup_is_found_beside_an_unlimited_one() {
        let mut capped = file("ROWS", Some(131_000), 131_072, 128);
        (capped["name"], capped["filegroup"]) = (json!("archive_1"), json!("Archive"));
        let files = json!([[
            file("ROWS", Some(1), -1, 128),
            capped,
            file("LOG", Some(1), -1, 1)
        ]]);
        assert_lines(
            &evaluated(SPACE, files),
            &[
                "Critical…filegroup Archive…NAME = [archive_1]",
                "Info: The log",
            ],
        );
        let volume = |free: f64| json!({"total_bytes": 1e12, "free_bytes": free});
        assert_lines(
            &evaluated(DISK, json!([[volume(9e10), volume(1e9)]])),
            &["Critical"],
        );
    }

    #[test]
    fn only_very_many_virtual_log_files_earn_a_warning() {
        let log = json!([file("LOG", None, -1, 1)]);
        assert_lines(
            &evaluated(VIRTUAL_LOG_FILES, json!([[{"files": 2_048}], log])),
            &["Warning…\"average_mb\":0.5…SIZE = 1025MB"],
        );
        assert_lines(
            &evaluated(VIRTUAL_LOG_FILES, json!([[{"files": 16}], log])),
            &["Info…16"],
        );
    }
}
