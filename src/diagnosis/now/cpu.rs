//! How busy the processors are, or how much of an Azure tier is used, and how much work arrives.

use serde::Deserialize;
use serde_json::json;

use super::sample::{self, CLOCK, Samples, growth};
use crate::catalog::{Grant, Query, impl_row, query};
use crate::diagnosis::check::{Check, CheckRun};
use crate::diagnosis::finding::Observation;
use crate::diagnosis::finding::Severity::{self, Critical, Warning};
use crate::error::{Error, Result};
use crate::json::rounded;

const BUSY_PERCENT: f64 = 80.0;
const FULL_PERCENT: f64 = 95.0;
/// Fewer compilations than this in a second cost little, whatever their share.
const MANY_COMPILATIONS: f64 = 100.0;
const LARGE_COMPILED_SHARE: f64 = 0.25;
const FIND_THE_QUERIES: &str = "See the running requests, and the topic top_queries.";

const PROCESSORS: Query<Processors> = query!(diagnosis, "cpu").unless(|server| {
    let reason = "Azure SQL Database tells its CPU as a share of the tier.";
    server.is_azure_database().then_some(reason)
});
const TIER_USE: Query<TierUse> = query!(diagnosis, "tier_use").unless(|server| {
    let reason = "Only Azure SQL Database has a tier's limits.";
    (!server.is_azure_database()).then_some(reason)
});
const COUNTERS: Query<Counters> = query!(diagnosis, "batches");

pub const CPU: Check = Check {
    name: "cpu",
    grants: &[Grant::ServerState],
    queries: &[PROCESSORS.sql, CLOCK.sql],
    evaluate: cpu,
};
pub const TIER: Check = Check {
    name: "tier",
    queries: &[TIER_USE.sql],
    evaluate: tier,
    ..CPU
};
pub const BATCHES: Check = Check {
    name: "batches",
    queries: &[COUNTERS.sql, CLOCK.sql],
    evaluate: batches,
    ..CPU
};

#[derive(Deserialize)]
struct Processors {
    cpu_ms: f64,
    runnable: i64,
    without_thread: i64,
}

#[derive(Deserialize)]
struct TierUse {
    cpu: Option<f64>,
    data_io: Option<f64>,
    log_writes: Option<f64>,
    workers: Option<f64>,
}

#[derive(Deserialize)]
struct Counters {
    batches: Option<f64>,
    compilations: Option<f64>,
}

impl_row!(Processors, about nothing);
impl_row!(TierUse, about nothing);
impl_row!(Counters, about nothing);

fn severity_of(percent: f64) -> Option<Severity> {
    match percent {
        FULL_PERCENT.. => Some(Critical),
        BUSY_PERCENT.. => Some(Warning),
        _ => None,
    }
}

fn cpu(run: &mut CheckRun) -> Result<()> {
    let Samples {
        before,
        after,
        seconds,
    } = sample::row(run, &PROCESSORS)?;
    // A queue that is there in only one sample may have been a moment's.
    let without_thread = before.without_thread.min(after.without_thread);
    if without_thread > 0 {
        run.add(Observation {
            severity: Critical,
            weight: f64::MAX,
            finding: "The server is out of worker threads, which usually follows long blocking."
                .to_owned(),
            evidence: json!({"waiting_for_a_thread": after.without_thread}),
            fix: None,
        });
    }
    if after.cpu_ms <= 0.0 {
        return Err(Error::internal("The server does not count its CPU time."));
    }
    let cores = sample::cores(run)?;
    let busy_seconds = growth(before.cpu_ms, after.cpu_ms)? / 1e3;
    let percent = (100.0 * busy_seconds / (seconds * cores)).min(100.0);
    let figures = json!({
        "cpu_percent": rounded(percent, 0),
        "cores": rounded(cores, 0),
        "waiting_for_cpu": after.runnable,
    });
    let has_queue = before.runnable.min(after.runnable) as f64 >= cores;
    let found = match severity_of(percent) {
        Some(severity) => Some((severity, FIND_THE_QUERIES)),
        None if has_queue => Some((
            Warning,
            "Yet tasks are queuing for CPU, so a CPU limit or another program may be holding SQL Server back.",
        )),
        None => None,
    };
    if let Some((severity, advice)) = found {
        run.add(Observation {
            severity,
            weight: percent,
            finding: format!("SQL Server used {percent:.0}% of its cores. {advice}"),
            evidence: &figures,
            fix: None,
        });
    }
    run.measure(figures);
    Ok(())
}

fn tier(run: &mut CheckRun) -> Result<()> {
    let used = run.row(&TIER_USE)?;
    for (limit, percent) in [
        ("CPU", used.cpu),
        ("reading and writing data", used.data_io),
        ("writing the log", used.log_writes),
        ("workers", used.workers),
    ] {
        let percent = percent.unwrap_or(0.0);
        if let Some(severity) = severity_of(percent) {
            run.add(Observation {
                severity,
                weight: percent,
                finding: format!(
                    "In Azure's latest 15 s, the database used {percent:.0}% of its tier's limit on {limit}. {FIND_THE_QUERIES}"
                ),
                evidence: json!({"percent": rounded(percent, 1)}),
                fix: None,
            });
        }
    }
    let whole = |percent: Option<f64>| percent.map(|it| rounded(it, 0));
    run.measure(json!({
        "cpu_percent": whole(used.cpu),
        "data_io_percent": whole(used.data_io),
        "log_write_percent": whole(used.log_writes),
        "workers_percent": whole(used.workers),
    }));
    Ok(())
}

fn batches(run: &mut CheckRun) -> Result<()> {
    let samples = sample::row(run, &COUNTERS)?;
    let rate = |total: fn(&Counters) -> Option<f64>| -> Result<f64> {
        let both = total(&samples.before).zip(total(&samples.after));
        let (before, after) =
            both.ok_or_else(|| Error::internal("The server has no performance counters."))?;
        Ok(growth(before, after)? / samples.seconds)
    };
    let batches = rate(|it| it.batches)?;
    let compilations = rate(|it| it.compilations)?;
    let figures = json!({
        "batches_per_second": rounded(batches, 0),
        "compilations_per_second": rounded(compilations, 0),
    });
    if compilations >= MANY_COMPILATIONS && compilations >= LARGE_COMPILED_SHARE * batches {
        run.add(Observation {
            severity: Warning,
            weight: compilations,
            finding: "Many statements are compiled afresh, which costs CPU. Look for values that are written into the text, and for RECOMPILE."
                .to_owned(),
            evidence: &figures,
            fix: None,
        });
    }
    run.measure(figures);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::testing::{assert_lines, report_on, sampled};
    use crate::driver::Server;

    #[test]
    fn cpu_is_a_share_of_all_cores_over_the_servers_own_seconds() {
        let of = |cpu_ms: f64, runnable: i64, without_thread: i64| json!([{"cpu_ms": cpu_ms, "runnable": runnable, "without_thread": without_thread}]);
        let lines = |before, after| sampled(CPU, before, after);
        let calm = lines(of(1e6, 9, 3), of(1e6 + 5e3, 0, 0));
        assert_lines(&calm, &["Measured…\"cpu_percent\":25"]);
        let full = lines(of(1e6, 0, 2), of(1e6 + 19.5e3, 9, 7));
        assert_lines(&full, &["worker threads", "Critical…98%", "Measured"]);
        let starved = lines(of(1e6, 5, 0), of(1e6 + 2e3, 6, 0));
        assert_lines(&starved, &["Warning…another program", "Measured"]);
        assert_lines(&lines(of(1e6, 0, 0), of(9.0, 0, 0)), &["Gap…reset"]);
        assert_lines(&lines(of(0.0, 0, 0), of(0.0, 0, 0)), &["Gap…not count"]);
    }

    #[test]
    fn compiling_matters_only_by_number_and_share() {
        let of =
            |batches: f64, compiled: f64| json!([{"batches": batches, "compilations": compiled}]);
        let lines = |after| sampled(BATCHES, of(0.0, 0.0), after);
        assert_lines(&lines(of(5e3, 2e3)), &["afresh", "Measured…:1000,…:400"]);
        assert_lines(&lines(of(5e4, 2e3)), &["Measured"]);
        assert_lines(&lines(of(50.0, 50.0)), &["Measured"]);
    }

    #[test]
    fn azure_names_the_limit_that_is_reached() {
        let azure = Server {
            edition: Some(5),
            ..Server::default()
        };
        let used = json!([[{"cpu": 12.0, "data_io": 81.0, "log_writes": 99.9}]]);
        let findings = report_on(&azure, TIER, used).findings;
        let lines: Vec<String> = findings.into_iter().map(|it| it.finding).collect();
        assert_lines(&lines, &["100%…the log", "81%…data"]);
    }
}
