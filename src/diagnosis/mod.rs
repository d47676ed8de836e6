//! Checks on a database and its server. The SQL only fetches rows. They are evaluated here, so that
//! each check can be tested without a server.

/// The text of this folder's `sql/NAME.sql`.
macro_rules! own_sql {
    ($name:literal) => {
        crate::quirks::pysqlbridge::without_opening_comments(include_str!(concat!(
            "sql/", $name, ".sql"
        )))
    };
}

mod activity;
mod backups;
mod deadlock_graph;
mod deadlock_period;
mod deadlocks;
mod duplicate_indexes;
mod fetcher;
mod indexes;
mod jobs;
mod maintenance;
mod missing_indexes;
mod options;
mod queries;
mod query_store;
mod regressions;
mod replicas;
mod restore;
mod restore_chain;
#[cfg(test)]
mod safe_together;
mod storage;
#[cfg(test)]
mod testing;
mod waits;

use std::collections::HashSet;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::try_join_all;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::deadlocks::of_xml as of_deadlock_graph;
use self::fetcher::Fetcher;
pub use self::restore::moment_of;
#[cfg(test)]
use self::testing::{assert_lines, evaluated, findings_of};
use crate::catalog::{Gaps, Grant, Grants, OwnQuery, Scope, Source, is_local};
use crate::driver::Meaning;
use crate::driver::{Param, ParamValue, ResultSet, Server};
use crate::error::{Code, Error, Result};
use crate::tsql::quote;

pub const TOPICS: [&str; 10] = [
    "health",
    "indexes",
    "top_queries",
    "activity",
    "waits",
    "deadlocks",
    "regressions",
    "jobs",
    "replicas",
    "restore",
];
pub const ORDERS: [&str; 6] = [
    "total_cpu",
    "avg_cpu",
    "total_duration",
    "avg_duration",
    "reads",
    "executions",
];
const CHECK_TIME: Duration = Duration::from_secs(10);

const HEALTH_CHECKS: [Check; 11] = [
    storage::SPACE,
    backups::CHECK,
    options::LOG_REUSE,
    options::OPTIONS,
    storage::VIRTUAL_LOG_FILES,
    activity::BLOCKING,
    maintenance::IDENTITIES,
    maintenance::CONSTRAINTS,
    maintenance::STATISTICS,
    maintenance::FRAGMENTATION,
    storage::DISK,
];
const INDEX_CHECKS: [Check; 5] = [
    missing_indexes::CHECK,
    duplicate_indexes::CHECK,
    indexes::UNUSED,
    indexes::UNINDEXED_KEYS,
    indexes::HEAPS,
];
/// These read the pages of indexes or statistics, the event files, or the record of every query.
const COSTLY_CHECKS: [&str; 6] = [
    maintenance::STATISTICS.name,
    maintenance::FRAGMENTATION.name,
    deadlocks::CHECK.name,
    regressions::CHECK.name,
    queries::QUERY_STORE.name,
    queries::PLAN_CACHE.name,
];

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    pub order: &'a str,
    pub limit: usize,
    /// The allowlist. What runs in other databases is not shown.
    pub databases: Option<&'a [String]>,
    /// Where there are privacy rules, this takes the values and hidden names out of SQL text.
    pub scrub: Option<&'a (dyn Fn(&str) -> String + Sync)>,
    /// As `moment_of` gives it.
    pub point_in_time: Option<&'a str>,
}

#[derive(Default)]
pub struct Report {
    /// Worst first.
    pub findings: Vec<Finding>,
    /// The checks that ran and saw everything.
    pub checked: Vec<&'static str>,
    /// The period that it speaks for, where the server's record of the past is short or late.
    pub covers: Option<String>,
    pub gaps: Gaps,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub check: &'static str,
    pub finding: String,
    pub evidence: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// Ranks it among the findings of its check.
    #[serde(skip)]
    weight: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Critical,
    Warning,
    Info,
}

#[derive(Clone, Copy)]
struct Check {
    name: &'static str,
    /// Without `Definitions` a check still runs, on the objects that the login can see.
    grants: &'static [Grant],
    /// Gives the SQL for this server, or the reason why the server cannot be asked.
    sql: fn(&Server) -> Result<String, &'static str>,
    /// Turns the rows into findings.
    evaluate: fn(&mut CheckRun) -> Result<()>,
}

/// What a check has to say about one thing. `CheckRun::add` makes it a `Finding`.
struct Observation<E> {
    severity: Severity,
    /// Ranks it among the findings of its check, the heaviest first.
    weight: f64,
    finding: String,
    /// The fields that are empty are left out of the reply.
    evidence: E,
    fix: Option<String>,
}

/// One run of a check: the rows that it fetched, and what it found in them.
struct CheckRun<'a> {
    check: &'static str,
    sets: Vec<ResultSet>,
    server: &'a Server,
    options: Options<'a>,
    findings: Vec<Finding>,
    covers: Option<String>,
    gaps: Gaps,
}

pub async fn run(
    source: &impl Source,
    topic: &str,
    options: Options<'_>,
    time: Duration,
) -> Result<Report> {
    let server = source.server().await?;
    let (grants, checks) = together!(
        source,
        Grants::load(source),
        checks_of(topic, source, &server).map(Ok)
    )?;
    // The checks stop short of the deadline, so that those which finished can still be reported.
    let fetcher = Fetcher::new(source, checks.len(), time.mul_f32(0.9));
    let runs: Vec<_> = checks
        .iter()
        .map(|check| check.run(&fetcher, &server, &grants, options))
        .collect();
    Ok(Report::of(
        source.together(try_join_all(runs).boxed()).await?,
    ))
}

async fn checks_of(topic: &str, source: &impl Source, server: &Server) -> Vec<Check> {
    if topic == "top_queries" {
        return vec![queries::best_source(&source.within(CHECK_TIME), server).await];
    }
    candidates_of(topic).to_vec()
}

/// The checks that a topic may run.
fn candidates_of(topic: &str) -> &'static [Check] {
    match topic {
        "health" => &HEALTH_CHECKS,
        "indexes" => &INDEX_CHECKS,
        "top_queries" => &[queries::QUERY_STORE, queries::PLAN_CACHE],
        "activity" => &[activity::ACTIVITY],
        "deadlocks" => &[deadlocks::CHECK],
        "regressions" => &[regressions::CHECK],
        "jobs" => &[jobs::CHECK],
        "replicas" => &[replicas::CHECK],
        "restore" => &[restore::CHECK],
        _ => &[waits::CHECK],
    }
}

/// Every query that a diagnosis may send to this server.
pub fn own_queries(server: &Server) -> Vec<OwnQuery> {
    let options = Options {
        order: ORDERS[0],
        limit: 1,
        ..Options::default()
    };
    let checks = TOPICS.into_iter().flat_map(candidates_of);
    let mut all: Vec<_> = checks.map(|check| check.query(server, options)).collect();
    all.push(query_store::state_query(server));
    all
}

impl Report {
    fn of(runs: Vec<CheckRun>) -> Self {
        let mut report = Self::default();
        for mut run in runs {
            if run.gaps.0.is_empty() {
                report.checked.push(run.check);
            }
            run.findings.sort_by(|a, b| b.weight.total_cmp(&a.weight));
            report.covers = report.covers.or(run.covers);
            report.findings.append(&mut run.findings);
            report.gaps.0.append(&mut run.gaps.0);
        }
        report.findings.sort_by_key(|finding| finding.severity);
        without_repeated_fixes(&mut report.findings);
        report
    }
}

/// Two findings can call for one index, which can be made only once.
fn without_repeated_fixes(findings: &mut [Finding]) {
    let mut seen = HashSet::new();
    for finding in findings {
        if finding
            .fix
            .take_if(|fix| !seen.insert(fix.clone()))
            .is_some()
        {
            finding.finding += " An earlier finding has the fix.";
        }
    }
}

impl Check {
    fn query(self, server: &Server, options: Options) -> OwnQuery {
        let mut params = Scope::All.params();
        params.push(Param::text("order", options.order));
        params.push(Param::int("limit", options.limit as i32));
        let until = options
            .point_in_time
            .map_or(ParamValue::Null, |it| ParamValue::Text(it.to_owned()));
        params.push(Param::new("until", "varchar(19)", until));
        OwnQuery {
            name: self.name,
            sql: (self.sql)(server),
            params,
            grants: self.grants,
            is_costly: COSTLY_CHECKS.contains(&self.name),
        }
    }

    async fn run<'a>(
        self,
        fetcher: &Fetcher<impl Source>,
        server: &'a Server,
        grants: &Grants,
        options: Options<'a>,
    ) -> Result<CheckRun<'a>> {
        let mut run = CheckRun::new(self.name, server, options);
        let OwnQuery { sql, params, .. } = self.query(server, options);
        let sql = match sql {
            Ok(sql) => sql,
            Err(reason) => return Ok(run.unavailable(reason, None)),
        };
        for &needed in self.grants {
            if grants.has(needed, server) {
                continue;
            }
            if needed != Grant::Definitions {
                // Several of these views would not fail, but show only this session.
                let grant = needed.statement(server);
                return Ok(run.unavailable("The login lacks a permission.", Some(grant)));
            }
            grants.require_definitions(self.name, server, &mut run.gaps);
        }

        let evaluated = match fetcher.fetch(self.name, &sql, &params).await {
            Ok(output) => {
                run.sets = output.sets;
                (self.evaluate)(&mut run)
            }
            Err(error) => Err(error),
        };
        match evaluated {
            Ok(()) => Ok(run),
            Err(error) if error.is_deadline() => {
                Ok(run.unavailable("It ran out of time. Raise `timeout`.", None))
            }
            Err(error) if is_local(&error) || error.code == Code::Internal => {
                let lacks_grant = error.meaning().is_some_and(Meaning::is_missing_permission);
                let grant = match self.grants.first() {
                    Some(grant) if lacks_grant => Some(grant.statement(server)),
                    _ => None,
                };
                Ok(run.unavailable(&error.message, grant))
            }
            Err(error) => Err(error),
        }
    }
}

impl<'a> CheckRun<'a> {
    fn new(check: &'static str, server: &'a Server, options: Options<'a>) -> Self {
        Self {
            check,
            sets: Vec::new(),
            server,
            options,
            findings: Vec::new(),
            covers: None,
            gaps: Gaps::default(),
        }
    }

    fn rows<T: DeserializeOwned>(&self, set: usize) -> Result<Vec<T>> {
        self.sets
            .get(set)
            .ok_or_else(|| Error::internal("The server left out a result."))?
            .typed()
    }

    fn row<T: DeserializeOwned>(&self, set: usize) -> Result<T> {
        self.rows(set)?
            .pop()
            .ok_or_else(|| Error::internal("The server returned no row."))
    }

    fn add(&mut self, observation: Observation<impl Serialize>) {
        self.findings.push(Finding {
            severity: observation.severity,
            check: self.check,
            finding: observation.finding,
            evidence: crate::json::compact(serde_json::json!(observation.evidence)),
            fix: observation.fix,
            weight: observation.weight,
        });
    }

    /// Records that the check could not see everything.
    fn add_gap(&mut self, reason: impl Into<String>, grant: Option<Grant>) {
        let grant = grant.map(|grant| grant.statement(self.server));
        self.gaps.add(self.check, reason, grant);
    }

    fn unavailable(mut self, reason: &str, grant: Option<String>) -> Self {
        self.gaps.add(self.check, reason, grant);
        self
    }

    /// The database's name, quoted for use in a fix.
    fn database(&self) -> String {
        quote(&self.server.database)
    }
}
