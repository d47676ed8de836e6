//! For the queries of ours that read users' tables.

use std::collections::BTreeMap;

use futures_util::{FutureExt, StreamExt, stream};

use crate::driver::Meaning;
use crate::error::Result;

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

/// Runs `read` with no table hint, and again with the one that a memory-optimized table needs inside a
/// transaction.
pub async fn or_with_snapshot<T, F: Future<Output = Result<T>>>(
    read: impl Fn(&'static str) -> F,
) -> Result<T> {
    match read("").await {
        Err(error) if error.meaning() == Some(Meaning::NeedsSnapshot) => {
            read(" WITH (SNAPSHOT)").await
        }
        outcome => outcome,
    }
}
