//! The answer to a caller's query: its rows with their warnings, from the result cache where that is on.

use std::any::type_name;

use tokio::time::Instant;

use super::review::review;
use super::{Database, rows};
use crate::actors::{Cached, Lookup, Subject};
use crate::driver::{Output, Param, ResultSet, Row};
use crate::error::Result;
use crate::guard::Read;
use crate::identity::{Digest, unguessable_id};
use crate::warnings::Outcome;

pub async fn answer<R: Row + Sync + 'static>(
    database: &Database,
    query: &Read,
    params: &[Param],
    max_rows: usize,
) -> Result<Cached<Output<R>>> {
    let reading = async {
        let limits = rows::limits(database.policy(), max_rows);
        let mut output = rows::read::<R>(database, query, params, limits).await?;
        let outcomes = output.sets.iter().map(outcome_of).collect();
        let started = Instant::now();
        let warnings = review(database, query, params, outcomes).await;
        output.remarks.warnings.extend(warnings);
        output.remarks.review_time = started.elapsed();
        Ok(output)
    };
    let lifetime = database.policy().cache_lifetime;
    if lifetime.is_zero() {
        return reading.await.map(Cached::unshared);
    }
    // Which warnings a caller may get depends on their tools.
    let settings = &database.admission.snapshot.settings;
    let warnings = (database.policy().warns, settings.tools.has("mssql_query"));
    let mut circumstances = None;
    if database.connection.cache.is_shared() {
        circumstances = Some(Box::pin(circumstances_of(database)).await?);
    }
    let asked = (
        query.parts(),
        params,
        max_rows,
        type_name::<R>(),
        warnings,
        circumstances,
    );
    let lookup = Lookup {
        key: database.copy_key(Subject::Result(Digest::of(&asked))),
        lifetime,
        loaded_since: None,
    };
    database.cached_result(lookup, reading).await
}

/// What else decides a result, and may differ between the processes that share one Redis. The same settings log in as
/// another person on another machine.
async fn circumstances_of(database: &Database) -> Result<Digest> {
    let login = database.server().await?.login.clone();
    let login = login.unwrap_or_else(unguessable_id);
    let link = &database.connection.settings.link;
    let route = (format!("{:?}", link.proxy), link.read_only_intent);
    let policy = database.policy();
    let mask_key = policy
        .privacy
        .key
        .for_connection(database.connection_name());
    let mask_key = policy.privacy.has_rules().then(|| mask_key.reveal());
    Ok(Digest::of(&(
        login,
        route,
        &link.language,
        policy.max_result_bytes,
        mask_key,
    )))
}

fn outcome_of<R: Row>(set: &ResultSet<R>) -> Outcome {
    match &set.rows[..] {
        _ if set.truncated => Outcome::Rows,
        [] => Outcome::Empty,
        [only] if only.is_zero() => Outcome::Zero,
        _ => Outcome::Rows,
    }
}
