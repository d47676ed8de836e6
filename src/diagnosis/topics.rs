//! The checks of each topic, and the running of them.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::try_join_all;

use super::check::{Check, CheckRun, Options};
use super::fetcher::{CHECK_TIME, Fetcher};
use super::report::Report;
use super::{
    activity, backups, deadlocks, duplicate_indexes, indexes, jobs, maintenance, missing_indexes,
    options, queries, query_store, regressions, replicas, restore, storage, waits,
};
use crate::catalog::{Grant, Grants, OwnQuery, Source};
use crate::driver::Server;
use crate::error::Result;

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

pub async fn run(
    source: &impl Source,
    topic: &str,
    options: Options<'_>,
    time: Duration,
) -> Result<Report> {
    let server = &*source.server().await?;
    let (grants, checks) = together!(
        source,
        Grants::load(source),
        checks_of(topic, source).map(Ok)
    )?;
    let can_run = |check: &&Check| check.obstacle(server, &grants).is_none();
    let runnable: Vec<&Check> = checks.iter().filter(can_run).collect();
    // The checks stop short of the deadline, so that those which finished can still be reported.
    let fetcher = Fetcher::new(source, options, checks.len(), &runnable, time.mul_f32(0.9));
    let mut runs = Vec::new();
    for check in &checks {
        let run = CheckRun::new(check.name, server, options);
        runs.push(run_check(check, run, &grants, &fetcher));
    }
    Ok(Report::of(try_join_all(runs).await?))
}

async fn run_check<'a>(
    check: &Check,
    mut run: CheckRun<'a>,
    grants: &Grants,
    fetcher: &Fetcher<'_, impl Source>,
) -> Result<CheckRun<'a>> {
    if let Some(obstacle) = check.obstacle(run.server, grants) {
        run.add_gap(obstacle.reason, obstacle.grant);
        return Ok(run);
    }
    if check.grants.contains(&Grant::Definitions) {
        grants.require_definitions(check.name, run.server, &mut run.gaps);
    }
    let fetched = fetcher.fetch(check).await;
    check.finish(&mut run, fetched)?;
    Ok(run)
}

async fn checks_of(topic: &str, source: &impl Source) -> Vec<Check> {
    if topic == "top_queries" {
        return vec![queries::best_source(&source.within(CHECK_TIME)).await];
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
    let mut all = Vec::new();
    for check in TOPICS.into_iter().flat_map(candidates_of) {
        all.push(OwnQuery {
            name: check.name,
            grants: check.grants,
            ..OwnQuery::of(&options.request(check.queries), server)
        });
    }
    all.push(OwnQuery {
        grants: &[Grant::DatabaseState],
        ..OwnQuery::of(&options.request(&[query_store::STATE.sql]), server)
    });
    all.push(OwnQuery {
        grants: &[Grant::ServerState],
        ..OwnQuery::of(&options.request(&super::backup_work::QUERIES), server)
    });
    all
}
