//! The memory that running queries have reserved, and those that wait for some.

use std::cmp::Reverse;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::catalog::{Grant, Query, impl_row, query};
use crate::diagnosis::check::{Check, CheckRun};
use crate::diagnosis::finding::Observation;
use crate::diagnosis::finding::Severity::{Critical, Warning};
use crate::error::Result;
use crate::json::rounded;

const LONG_WAIT_MS: i64 = 5_000;
const SHOWN_HOLDERS: usize = 3;

const GRANTS: Query<MemoryGrant> = query!(diagnosis, "memory_grants");

pub const CHECK: Check = Check {
    name: "memory_grants",
    grants: &[Grant::ServerState],
    queries: &[GRANTS.sql],
    evaluate,
};

#[derive(Deserialize)]
struct MemoryGrant {
    session_id: i32,
    requested: i64,
    granted: Option<i64>,
    used: Option<i64>,
    wait_ms: Option<i64>,
}

impl_row!(MemoryGrant, about nothing);

fn megabytes(kilobytes: i64) -> Value {
    rounded(kilobytes as f64 / 1024.0, 0)
}

fn evaluate(run: &mut CheckRun) -> Result<()> {
    let (mut holders, waiters): (Vec<_>, Vec<_>) = run
        .rows(&GRANTS)?
        .into_iter()
        .partition(|it| it.granted.is_some());
    holders.sort_by_key(|it| Reverse(it.granted));
    run.measure(json!({
        "waiting_for_memory": waiters.len(),
        "memory_granted_mb": megabytes(holders.iter().filter_map(|it| it.granted).sum()),
    }));
    let Some(longest_ms) = waiters.iter().filter_map(|it| it.wait_ms).max() else {
        return Ok(());
    };
    let shown = |holder: &MemoryGrant| {
        json!({
            "session": holder.session_id,
            "granted_mb": holder.granted.map(megabytes),
            "used_mb": holder.used.map(megabytes),
        })
    };
    let largest: Vec<Value> = holders.iter().take(SHOWN_HOLDERS).map(shown).collect();
    let wanted = megabytes(waiters.iter().map(|it| it.requested).sum());
    run.add(Observation {
        severity: if longest_ms >= LONG_WAIT_MS {
            Critical
        } else {
            Warning
        },
        weight: longest_ms as f64,
        finding: format!(
            "{} queries cannot start until they get memory, and have waited up to {:.1} s. The plans of those that hold it show why they reserve so much.",
            waiters.len(),
            longest_ms as f64 / 1e3
        ),
        evidence: json!({"wanted_mb": wanted, "largest_holders": largest}),
        fix: None,
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::testing::{assert_lines, evaluated};

    #[test]
    fn a_wait_for_memory_names_those_that_hold_it() {
        let holder = |id: i32, granted: i64| json!({"session_id": id, "requested": granted, "granted": granted, "used": 2_048});
        let waiter = json!({"session_id": 70, "requested": 10_240, "wait_ms": 9_000});
        assert_lines(&evaluated(CHECK, json!([[holder(51, 1_024)]])), &[]);
        assert_lines(
            &evaluated(
                CHECK,
                json!([[holder(51, 1_024), holder(52, 4 << 20), waiter]]),
            ),
            &["Critical: 1 queries…9.0 s…[{\"session\":52,\"granted_mb\":4096,\"used_mb\":2}"],
        );
    }
}
