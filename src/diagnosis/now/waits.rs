//! The waits that ended between the samples.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::sample::{self, CLOCK, growth};
use crate::catalog::Grant;
use crate::diagnosis::check::{Check, CheckRun};
use crate::diagnosis::finding::Observation;
use crate::diagnosis::finding::Severity::{Critical, Info, Warning};
use crate::diagnosis::waits::{LARGE_SHARE, WAITS, Wait, is_idle, meaning_of};
use crate::error::Result;
use crate::json::rounded;

const SHOWN_WAITS: usize = 8;
/// In seconds of waiting for each second of the sample.
const NOTABLE: f64 = 0.1;
/// The same, for each core. A large server that is healthy has many tasks waiting.
const HEAVY: f64 = 0.5;

pub const CHECK: Check = Check {
    name: "recent_waits",
    grants: &[Grant::ServerState],
    queries: &[WAITS.sql, CLOCK.sql],
    evaluate,
};

fn evaluate(run: &mut CheckRun) -> Result<()> {
    let samples = sample::rows(run, &WAITS)?;
    let sum = |waits: &[Wait]| waits.iter().map(|wait| wait.wait_ms).sum();
    growth(sum(&samples.before), sum(&samples.after))?;
    let before = samples.before.iter();
    let before: HashMap<&str, &Wait> = before.map(|it| (it.wait_type.as_str(), it)).collect();
    let mut waits = samples.after;
    for wait in &mut waits {
        if let Some(earlier) = before.get(wait.wait_type.as_str()) {
            wait.waits -= earlier.waits;
            wait.wait_ms -= earlier.wait_ms;
        }
    }
    waits.retain(|wait| wait.wait_ms > 0.0 && !is_idle(&wait.wait_type));
    waits.sort_by(|a, b| b.wait_ms.total_cmp(&a.wait_ms));

    let heavy = (HEAVY * sample::cores(run)?).max(1.0);
    let total_ms: f64 = sum(&waits);
    for wait in &waits {
        let load = wait.wait_ms / 1e3 / samples.seconds;
        let is_heavy = load >= heavy && wait.wait_ms >= LARGE_SHARE * total_ms;
        let severity = match () {
            () if load < NOTABLE => continue,
            () if wait.is_starvation() => Critical,
            () if is_heavy => Warning,
            () => Info,
        };
        run.add(Observation {
            severity,
            weight: load,
            finding: format!(
                "Tasks waited {:.1} s in all for {}.",
                wait.wait_ms / 1e3,
                meaning_of(&wait.wait_type)
            ),
            evidence: figures(wait),
            fix: None,
        });
    }
    let longest: Vec<Value> = waits.iter().take(SHOWN_WAITS).map(figures).collect();
    run.measure(longest);
    Ok(())
}

fn figures(wait: &Wait) -> Value {
    json!({
        "wait_type": wait.wait_type,
        "seconds": rounded(wait.wait_ms / 1e3, 3),
        "waits": rounded(wait.waits, 0),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnosis::testing::{assert_lines, sampled};

    fn waits(totals: &[(&str, f64)]) -> Value {
        let row = |&(name, ms): &(&str, f64)| json!({"wait_type": name, "waits": ms / 10.0, "wait_ms": ms, "signal_ms": 0});
        totals.iter().map(row).collect()
    }

    #[test]
    fn what_was_waited_for_long_ago_does_not_count() {
        let before = waits(&[
            ("PAGEIOLATCH_SH", 9e9),
            ("WRITELOG", 1e3),
            ("SLEEP_TASK", 0.0),
        ]);
        let after = waits(&[
            ("PAGEIOLATCH_SH", 9e9 + 20.0),
            ("WRITELOG", 31e3),
            ("SLEEP_TASK", 5e4),
            ("THREADPOOL", 600.0),
            ("OLEDB", 1e3),
        ]);
        assert_lines(
            &sampled(CHECK, before.clone(), after),
            &[
                "Critical…0.6 s…worker thread",
                "Warning…30.0 s…the log…\"waits\":3000",
                "Info…linked servers",
                "Measured: [{\"wait_type\":\"WRITELOG\"…\"seconds\":0.02,",
            ],
        );
        let cleared = waits(&[("WRITELOG", 31e3)]);
        assert_lines(&sampled(CHECK, before, cleared), &["Gap…reset"]);
    }
}
