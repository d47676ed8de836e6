//! Reviews a read that has run: it loads what the warnings' rules need, and sends their probes.
//!
//! Nothing here can fail the call. Whatever goes wrong or takes too long only costs a warning.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::privacy::{self, Age};
use super::{Database, rows};
use crate::actors::Subject;
use crate::catalog::{Object, Shape};
use crate::driver::{Param, ResultSet, Warning};
use crate::error::{Code, Result};
use crate::guard::Read;
use crate::sync::off_thread_if_large;
use crate::text::same_name;
use crate::tsql::ObjectName;
use crate::warnings::{self, Outcome, Probes, Ran, Suspect, Tables};

const CATALOG_TIME: Duration = Duration::from_secs(5);
const PROBE_TIME: Duration = Duration::from_secs(1);
const SHAPE_LIFETIME: Duration = Duration::from_secs(5 * 60);
/// Each is one level of views, or one step along foreign keys.
const MOST_ROUNDS: usize = 8;
const MOST_PROBE_ROWS: usize = 10_000;
const MOST_WARNINGS: usize = 6;
/// How many times longer a review takes over a byte than other work does.
const COST: usize = 8;

struct Kept {
    loaded: Instant,
    shape: Option<Arc<Shape>>,
}

/// The warnings on a read, given how each of its result sets came out.
pub async fn review(
    database: &Database,
    read: &Read,
    params: &[Param],
    outcomes: Vec<Outcome>,
) -> Vec<Warning> {
    let ([part], true) = (read.parts(), database.policy().warns) else {
        return Vec::new();
    };
    let ran = Ran {
        batches: part.batches().iter().map(|it| it.outline.clone()).collect(),
        params: params.to_vec(),
        outcomes,
    };
    match database.for_part(part) {
        Ok(database) if warnings::may_apply(&ran) => Box::pin(warn(database, ran)).await,
        _ => Vec::new(),
    }
}

async fn warn(database: Database, ran: Ran) -> Vec<Warning> {
    // The call keeps some of its time for its reply, and does not wait out an outage for this.
    let database = database.within(database.time_left() / 2).impatient();
    let catalog = database.within(CATALOG_TIME);
    let mut suspects = suspects(&catalog, ran).await;
    let may_probe = database
        .admission
        .snapshot
        .settings
        .tools
        .has("mssql_query");
    if !may_probe || leave_out_masked(&catalog, &mut suspects).await.is_err() {
        suspects.retain(|suspect| !suspect.is_probed());
    }
    let probes = Probes::of(suspects);
    let mut sets = Vec::new();
    if let Some((sql, params)) = probes.request() {
        sets = send(&database.within(PROBE_TIME), &sql, &params).await;
    }
    let mut warnings = probes.warnings(&sets);
    warnings.truncate(MOST_WARNINGS);
    warnings
}

async fn suspects(database: &Database, ran: Ran) -> Vec<Suspect> {
    let ran = Arc::new(ran);
    let mut bytes: usize = ran.batches.iter().map(|batch| batch.bytes()).sum();
    let mut tables = Tables::default();
    let mut rounds = 0;
    loop {
        let own_ran = ran.clone();
        let reviewing = move || (warnings::suspects(&own_ran, &tables), tables);
        let suspects;
        (suspects, tables) = off_thread_if_large(COST * bytes, reviewing).await;
        let names = tables.take_missed();
        rounds += 1;
        if names.is_empty() || rounds == MOST_ROUNDS {
            return suspects;
        }
        for (name, shape) in shapes(database, names).await {
            let definition = shape.as_ref().and_then(|it| it.definition.as_ref());
            bytes += definition.map_or(0, |outline| outline.bytes());
            tables.add(name, shape);
        }
    }
}

/// A name whose load fails counts as unknown for a while too, so that a slow catalog does not hold up each read.
async fn shapes(
    database: &Database,
    names: Vec<ObjectName>,
) -> Vec<(ObjectName, Option<Arc<Shape>>)> {
    let cache = &database.connection.cache;
    let key_of = |name: &ObjectName| database.copy_key(Subject::Shape(name.clone()));
    let kept = cache
        .peek::<Kept>(&names.iter().map(key_of).collect::<Vec<_>>())
        .await;
    let mut shapes = Vec::new();
    let mut wanted = Vec::new();
    for (name, kept) in names.into_iter().zip(kept) {
        match kept.filter(|kept| kept.loaded.elapsed() < SHAPE_LIFETIME) {
            Some(kept) => shapes.push((name, kept.shape.clone())),
            None => wanted.push(name),
        }
    }
    if wanted.is_empty() {
        return shapes;
    }
    let loaded = Instant::now();
    let had_its_time = database.time_left() > CATALOG_TIME / 2;
    let outcome = Shape::load(database, &wanted).await;
    let is_lasting = match &outcome {
        Err(error) if error.is_deadline() => had_its_time,
        Err(error) => error.code == Code::SqlError || error.code == Code::Unsupported,
        Ok(_) => true,
    };
    let mut found = outcome.unwrap_or_default().into_iter();
    for name in wanted {
        let shape = found.next().flatten().map(Arc::new);
        if is_lasting {
            let bytes = shape.as_ref().map_or(100, |shape| shape.bytes());
            let shape = shape.clone();
            cache.keep(key_of(&name), Arc::new(Kept { loaded, shape }), bytes);
        }
        shapes.push((name, shape));
    }
    shapes
}

/// This also loads what the privacy rules need for the probes, which would otherwise use up their time.
async fn leave_out_masked(database: &Database, suspects: &mut Vec<Suspect>) -> Result<()> {
    let columns = suspects.iter().flat_map(Suspect::reads);
    let tables: BTreeMap<i32, &Object> = columns.map(|(table, _)| (table.id, table)).collect();
    if tables.is_empty() {
        return Ok(());
    }
    let (ids, tables): (Vec<i32>, Vec<&Object>) = tables.into_iter().unzip();
    let masks = privacy::masks_on(database, &tables, Age::Cached).await?;
    let masks: BTreeMap<i32, _> = ids.into_iter().zip(masks).collect();
    let is_clear = |(table, column): (&Object, &str)| {
        let known = masks[&table.id].as_ref();
        known.is_some_and(|masked| !masked.iter().any(|(name, _)| same_name(name, column)))
    };
    suspects.retain(|suspect| suspect.reads().into_iter().all(is_clear));
    Ok(())
}

async fn send(database: &Database, sql: &str, params: &[Param]) -> Vec<ResultSet> {
    match rows::read_own(database, sql, params, MOST_PROBE_ROWS).await {
        Ok(output) if output.is_whole() => output.sets,
        Ok(_) => Vec::new(),
        Err(error) => {
            tracing::debug!(
                code = error.code.name(),
                number = error.number,
                "probes failed"
            );
            Vec::new()
        }
    }
}
