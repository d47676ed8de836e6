//! The checks of each topic, and the running of them.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::try_join_all;
use tokio::time::Instant;

use super::check::{Check, CheckRun, Options};
use super::fetcher::{CHECK_TIME, Fetcher, quick_queries};
use super::plan_choices::CHOICES;
use super::report::Report;
use super::window::{LOCAL_TIME, Window};
use super::{
    activity, backups, deadlocks, duplicate_indexes, indexes, jobs, maintenance, missing_indexes,
    now, one_query, options, queries, query_store, regressions, replicas, restore, storage, waits,
};
use crate::catalog::{Answers, Grant, Grants, OwnQuery, Source};
use crate::driver::Server;
use crate::error::Result;

pub const TOPICS: [&str; 12] = [
    "health",
    "now",
    "indexes",
    "top_queries",
    "query",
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

/// How long a topic's period is by default. `None` for a topic that has no period.
pub fn usual_days(topic: &str) -> Option<i64> {
    match topic {
        "top_queries" | "query" => Some(7),
        "regressions" => Some(1),
        _ => None,
    }
}

pub async fn run(
    source: &impl Source,
    topic: &str,
    options: Options<'_>,
    time: Duration,
) -> Result<Report> {
    let started = Instant::now();
    let server = &*source.server().await?;
    let (grants, checks, window) = together!(
        source,
        Grants::load(source),
        checks_of(topic, source, server, options).map(Ok),
        window_of(topic, source, options),
    )?;
    let options = Options {
        window: window.as_ref(),
        ..options
    };
    let can_run = |check: &&Check| check.obstacle(server, &grants).is_none();
    let runnable: Vec<&Check> = checks.iter().filter(can_run).collect();
    let earlier = first_sample(source, &runnable, options).await?;
    // The checks stop short of the deadline, so that those which finished can still be reported.
    let time = time.saturating_sub(started.elapsed()).mul_f32(0.9);
    let fetcher = Fetcher::new(source, options, checks.len(), &runnable, time);
    let mut runs = Vec::new();
    for check in &checks {
        let mut run = CheckRun::new(check.name, server, options);
        run.earlier = earlier.clone();
        runs.push(run_check(check, run, &grants, &fetcher));
    }
    Ok(Report::of(try_join_all(runs).await?))
}

async fn window_of(
    topic: &str,
    source: &impl Source,
    options: Options<'_>,
) -> Result<Option<Window>> {
    match usual_days(topic) {
        Some(days) => Window::load(source, options.period, days).await.map(Some),
        None => Ok(None),
    }
}

/// Takes the first sample of the checks that need one, and waits until the second is due. It holds no socket meanwhile.
async fn first_sample(
    source: &impl Source,
    checks: &[&Check],
    options: Options<'_>,
) -> Result<Arc<Answers>> {
    let mut sampling = checks.to_vec();
    sampling.retain(|check| now::compares_samples(check));
    if sampling.is_empty() {
        return Ok(Arc::default());
    }
    // A query that stalls costs those after it, and the later checks read only counters in memory.
    sampling.reverse();
    let request = options.request(&quick_queries(&sampling));
    let answers = request
        .send_keeping_errors(&source.within(CHECK_TIME))
        .await?;
    tokio::time::sleep(options.pause).await;
    Ok(Arc::new(answers))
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

async fn checks_of(
    topic: &str,
    source: &impl Source,
    server: &Server,
    options: Options<'_>,
) -> Vec<Check> {
    match topic {
        // The plan cache knows nothing of when its totals were run up.
        "top_queries" if options.period.is_given() => vec![queries::QUERY_STORE],
        "top_queries" => vec![queries::best_source(&source.within(CHECK_TIME)).await],
        _ => candidates_of(topic, server).to_vec(),
    }
}

/// The checks that a topic may run.
fn candidates_of(topic: &str, server: &Server) -> &'static [Check] {
    match topic {
        "health" => &HEALTH_CHECKS,
        "now" if server.is_azure_database() => &now::ON_AZURE,
        "now" => &now::CHECKS,
        "query" => &one_query::CHECKS,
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
    let checks = TOPICS.map(|topic| candidates_of(topic, server));
    for check in checks.into_iter().flatten() {
        all.push(OwnQuery {
            name: check.name,
            grants: check.grants,
            ..OwnQuery::of(&options.request(check.queries), server)
        });
    }
    all.push(OwnQuery::of(&options.request(&[LOCAL_TIME.sql]), server));
    for sql in [query_store::STATE.sql, CHOICES.sql] {
        all.push(OwnQuery {
            grants: &[Grant::DatabaseState],
            ..OwnQuery::of(&options.request(&[sql]), server)
        });
    }
    all.push(OwnQuery {
        grants: &[Grant::ServerState],
        ..OwnQuery::of(&options.request(&super::backup_work::QUERIES), server)
    });
    all
}
