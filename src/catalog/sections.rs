//! Parts of a reply that stand alone: one that cannot be read is reported as such, never as empty.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use futures_util::{FutureExt, StreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Source;
use crate::driver::{Meaning, Output, Param, ResultSet};
use crate::error::{Code, Error, Result};
use crate::text::abbreviate;

const REASON_BYTES: usize = 300;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Unavailable {
    pub section: String,
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<String>,
}

/// The sections of a reply that are missing or incomplete, each with the reason.
#[derive(Debug, Clone, Default)]
pub struct Gaps(pub Vec<Unavailable>);

/// Which objects a query covers. A range serves one and all alike, and can still seek.
#[derive(Debug, Clone, Copy)]
pub enum Scope {
    One(i32),
    All,
}

impl Scope {
    pub(crate) fn params(self) -> Vec<Param> {
        let (first, last) = match self {
            Scope::One(id) => (id, id),
            Scope::All => (i32::MIN, i32::MAX),
        };
        vec![Param::int("first", first), Param::int("last", last)]
    }
}

impl Gaps {
    pub fn add(&mut self, section: &str, reason: impl Into<String>, grant: Option<String>) {
        self.extend([Unavailable {
            section: section.to_owned(),
            reason: abbreviate(&reason.into(), REASON_BYTES),
            grant,
        }]);
    }

    /// Adds those that it does not have yet.
    pub fn extend(&mut self, gaps: impl IntoIterator<Item = Unavailable>) {
        for gap in gaps {
            if !self.0.contains(&gap) {
                self.0.push(gap);
            }
        }
    }

    pub fn has(&self, section: &str) -> bool {
        self.0.iter().any(|gap| gap.section == section)
    }

    /// A section's rows. If they could not be read, it returns none and records why.
    pub(super) fn rows<T: DeserializeOwned>(
        &mut self,
        section: &str,
        fetched: Result<ResultSet>,
    ) -> Vec<T> {
        match fetched.and_then(|set| set.typed()) {
            Ok(rows) => rows,
            Err(error) => {
                self.add(section, error.message, None);
                Vec::new()
            }
        }
    }
}

/// Runs a few at a time, and gives their outcomes in order. A slow one takes up only its own place.
pub async fn few_at_a_time<T>(at_once: usize, work: Vec<impl Future<Output = T>>) -> Vec<T> {
    let numbered: Vec<_> = work
        .into_iter()
        .enumerate()
        .map(|(number, each)| each.map(move |outcome| (number, outcome)))
        .collect();
    stream::iter(numbered)
        .buffer_unordered(at_once)
        .collect::<BTreeMap<_, _>>()
        .await
        .into_values()
        .collect()
}

/// Whether an error is one query's own, so that others may still succeed.
pub(crate) fn is_local(error: &Error) -> bool {
    matches!(error.code, Code::SqlError | Code::Unsupported)
        || error.meaning() == Some(Meaning::LockTimeout)
}

/// Runs the queries together. An empty query stands for one that does not apply, and has no rows.
pub(super) async fn fetch_each<const N: usize>(
    source: &impl Source,
    queries: [&str; N],
    params: &[Param],
) -> Result<[Result<ResultSet>; N]> {
    let mut fetches = Vec::new();
    for sql in queries {
        fetches.push(fetch_one(source, sql, params));
    }
    let mut results = source
        .together(try_join_all(fetches).boxed())
        .await?
        .into_iter();
    Ok(std::array::from_fn(|_| {
        results.next().expect("one for each query")
    }))
}

/// The inner error is the query's own.
async fn fetch_one(source: &impl Source, sql: &str, params: &[Param]) -> Result<Result<ResultSet>> {
    if sql.is_empty() {
        return Ok(Ok(ResultSet::default()));
    }
    match source.fetch(sql, params).await {
        Err(error) if !is_local(&error) => Err(error),
        own => Ok(own.and_then(only_set)),
    }
}

pub(super) async fn fetch_rows<T: DeserializeOwned>(
    source: &impl Source,
    sql: &str,
    params: &[Param],
) -> Result<Vec<T>> {
    only_set(source.fetch(sql, params).await?)?.typed()
}

/// The query's result set. If it has none, that is an error: it is not the same as no rows.
fn only_set(mut output: Output) -> Result<ResultSet> {
    output.sets.pop().ok_or_else(|| {
        Error::new(
            Code::Unsupported,
            "The server gave no result for a catalog query.",
            "Query the sys views with mssql_query.",
        )
    })
}

/// Runs `read` with no table hint, and again with the one that a memory-optimized table needs inside a
/// transaction.
pub async fn or_with_snapshot<T, F: Future<Output = Result<T>>>(
    read: impl Fn(&'static str) -> F,
) -> Result<T> {
    match read("").await {
        Err(error) if error.meaning() == Some(crate::driver::Meaning::NeedsSnapshot) => {
            read(" WITH (SNAPSHOT)").await
        }
        outcome => outcome,
    }
}
