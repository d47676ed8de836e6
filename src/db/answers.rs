//! The answer to a caller's query: its rows with their warnings, from the result cache where that is on.

use std::any::type_name;

use tokio::time::Instant;

use super::review::review;
use super::{Database, rows};
use crate::actors::{Cached, Lookup, Subject};
use crate::driver::{Output, Param, ResultSet, Row};
use crate::error::Result;
use crate::guard::Read;
use crate::identity::Digest;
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
    let asked = (query.parts(), params, max_rows, type_name::<R>(), warnings);
    let lookup = Lookup {
        key: database.copy_key(Subject::Result(Digest::of(&asked))),
        lifetime,
        loaded_since: None,
    };
    let load = async {
        let output = reading.await?;
        let bytes = output.bytes();
        Ok((output, bytes))
    };
    database.cached(lookup, load).await
}

fn outcome_of<R: Row>(set: &ResultSet<R>) -> Outcome {
    match &set.rows[..] {
        _ if set.truncated => Outcome::Rows,
        [] => Outcome::Empty,
        [only] if only.is_zero() => Outcome::Zero,
        _ => Outcome::Rows,
    }
}
