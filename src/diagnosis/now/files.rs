//! How long reads and writes of the database files took.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::sample::{self, CLOCK};
use crate::catalog::{Grant, Query, impl_row, sql_file};
use crate::diagnosis::check::{Check, CheckRun};
use crate::diagnosis::finding::Observation;
use crate::diagnosis::finding::Severity::{Critical, Warning};
use crate::error::Result;
use crate::json::{compact, rounded};

const SLOW_MS: f64 = 20.0;
const VERY_SLOW_MS: f64 = 100.0;
/// A file that kept others waiting for less than this share of the sample slowed nobody.
const LEAST_STALLED_SHARE: f64 = 0.1;
/// An average of fewer reads or writes may be chance.
const LEAST_COUNT: f64 = 5.0;
const SHOWN_FILES: usize = 8;
/// In `type`.
const LOG: u8 = 1;

const FILES: Query<File> = Query::new("file_stalls", |server, _| {
    let (database, files) = if server.is_azure_database() {
        ("DB_ID()", "sys.database_files AS f ON")
    } else {
        let files = "sys.master_files AS f ON f.database_id = v.database_id AND";
        ("NULL", files)
    };
    format!(
        sql_file!(diagnosis, "file_stalls"),
        database = database,
        files = files
    )
});

pub const CHECK: Check = Check {
    name: "file_latency",
    grants: &[Grant::ServerState],
    queries: &[FILES.sql, CLOCK.sql],
    evaluate,
};

#[derive(Deserialize)]
struct File {
    database_id: i32,
    file_id: i32,
    database: Option<String>,
    name: Option<String>,
    #[serde(rename = "type")]
    kind: Option<u8>,
    reads: f64,
    read_ms: f64,
    writes: f64,
    write_ms: f64,
}

impl_row!(File, about nothing);

#[derive(Serialize)]
struct Figures<'a> {
    database: Option<&'a str>,
    file: String,
    reads: Value,
    avg_read_ms: Option<Value>,
    writes: Value,
    avg_write_ms: Option<Value>,
}

impl File {
    /// `None` for a file that did nothing, or that was opened anew between the samples.
    fn since(self, before: &File) -> Option<File> {
        let file = File {
            reads: self.reads - before.reads,
            read_ms: self.read_ms - before.read_ms,
            writes: self.writes - before.writes,
            write_ms: self.write_ms - before.write_ms,
            ..self
        };
        let was_used = file.reads >= 0.0 && file.writes >= 0.0 && file.reads + file.writes > 0.0;
        was_used.then_some(file)
    }

    fn figures(&self, run: &CheckRun) -> Value {
        let database = self.database.as_deref();
        let may_show = run.may_show(database) || database == Some("tempdb");
        let file = match &self.name {
            _ if !may_show => "a file of a database that is not allowed".to_owned(),
            Some(name) => name.clone(),
            None => format!("file {}", self.file_id),
        };
        let average = |total: f64, count: f64| (count > 0.0).then(|| rounded(total / count, 1));
        compact(json!(Figures {
            database: database.filter(|_| may_show),
            file,
            reads: rounded(self.reads, 0),
            avg_read_ms: average(self.read_ms, self.reads),
            writes: rounded(self.writes, 0),
            avg_write_ms: average(self.write_ms, self.writes),
        }))
    }
}

fn evaluate(run: &mut CheckRun) -> Result<()> {
    let samples = sample::rows(run, &FILES)?;
    let id = |file: &File| (file.database_id, file.file_id);
    let before: HashMap<_, _> = samples.before.iter().map(|it| (id(it), it)).collect();
    let mut files = Vec::new();
    for file in samples.after {
        if let Some(earlier) = before.get(&id(&file)) {
            files.extend(file.since(earlier));
        }
    }
    files.sort_by(|a, b| (b.read_ms + b.write_ms).total_cmp(&(a.read_ms + a.write_ms)));

    for file in &files {
        // No query waits for the writes of a checkpoint.
        let (writing, worst) = match file.kind {
            Some(LOG) => (
                "Writes to a log file, which every commit waits for,",
                Critical,
            ),
            _ => ("Writes to a file", Warning),
        };
        for (work, count, stalled_ms, worst) in [
            ("Reads of a file", file.reads, file.read_ms, Critical),
            (writing, file.writes, file.write_ms, worst),
        ] {
            let each = stalled_ms / count.max(1.0);
            let is_felt = stalled_ms >= LEAST_STALLED_SHARE * samples.seconds * 1e3;
            if each < SLOW_MS || count < LEAST_COUNT || !is_felt {
                continue;
            }
            run.add(Observation {
                severity: if each >= VERY_SLOW_MS { worst } else { Warning },
                weight: stalled_ms,
                finding: format!(
                    "{work} took {each:.0} ms each. The storage is slow, or is asked for too much."
                ),
                evidence: file.figures(run),
                fix: None,
            });
        }
    }
    let figures: Vec<Value> = files
        .iter()
        .take(SHOWN_FILES)
        .map(|file| file.figures(run))
        .collect();
    run.measure(figures);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::testing::{assert_lines, sampled};

    fn file(id: i32, database: &str, count: f64, ms: f64) -> Value {
        let (reads, writes) = if id == 2 { (0.0, count) } else { (count, 0.0) };
        json!({
            "database_id": 5, "file_id": id, "database": database, "name": format!("{database}{id}"), "type": u8::from(id == 2),
            "reads": reads, "read_ms": reads.min(1.0) * ms, "writes": writes, "write_ms": writes.min(1.0) * ms,
        })
    }

    #[test]
    fn only_the_time_between_the_samples_counts() {
        let before = json!([
            file(1, "Shop", 1e6, 9e8),
            file(2, "Shop", 1e3, 1e3),
            file(3, "Payroll", 0.0, 0.0),
            file(4, "Shop", 0.0, 0.0),
            file(5, "Shop", 1e3, 1e3),
        ]);
        let after = json!([
            file(1, "Shop", 1e6 + 1e3, 9e8 + 2e3),
            file(2, "Shop", 1_020.0, 4e3),
            file(3, "Payroll", 100.0, 3e3),
            file(4, "Shop", 1.0, 900.0),
            file(5, "Shop", 1.0, 900.0),
            file(6, "Shop", 1e3, 9e8),
        ]);
        let lines = sampled(CHECK, before, after);
        assert_lines(
            &lines,
            &[
                "Critical: Writes to a log file…150 ms each…Shop2",
                "Warning: Reads of a file took 30 ms…not allowed",
                "Measured…\"avg_read_ms\":2,…Shop4",
            ],
        );
        for left_out in ["Payroll", "Shop5", "Shop6"] {
            assert!(!lines.concat().contains(left_out));
        }
    }
}
