//! Queries that Query Store shows to be slower in a period than in the two weeks before.

use serde::Deserialize;
use serde_json::{Value, json};

use super::check::{Check, CheckRun};
use super::finding::Observation;
use super::finding::Severity::Warning;
use super::queries::milliseconds;
use super::query_store::{RECORDED, STATE, lacks_query_store, note_coverage};
use crate::catalog::{About, Filter, Grant, Query, Row, impl_row, query};
use crate::error::Result;
use crate::guard::PlanForcing;
use crate::json::{rounded, text_or_start};

const TEXT_CHARACTERS: usize = 600;
const SLOWER: f64 = 2.0;
/// An average of fewer runs may be chance.
const LEAST_RUNS: f64 = 5.0;
const LEAST_LOST_MICROSECONDS: f64 = 5e6;
/// One plan whose runs differ this much in pages read was made for only some of its values.
const UNEVEN: f64 = 100.0;
const MANY_PAGES: f64 = 10_000.0;

const RUNS: Query<PlanRuns> = query!(diagnosis, "regressions")
    .costly()
    .unless(lacks_query_store);
const BASELINE: Query<Baseline> = query!(diagnosis, "regressions_baseline");

pub const CHECK: Check = Check {
    name: "regressions",
    grants: &[Grant::DatabaseState],
    queries: &[RUNS.sql, BASELINE.sql, STATE.sql, RECORDED.sql],
    evaluate,
};

/// One plan in one period.
#[derive(Deserialize)]
struct PlanRuns {
    query_id: i64,
    plan_id: i64,
    is_recent: u8,
    executions: f64,
    duration: f64,
    cpu: f64,
    rows: f64,
    least_reads: f64,
    most_reads: f64,
    is_forced_plan: bool,
    force_failure_count: i64,
    module: Option<String>,
    text: Option<String>,
}

impl Row for PlanRuns {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        []
    }

    fn censor(&mut self, filter: &dyn Filter) {
        filter.censor_statement(&mut self.module);
        filter.censor_statement(&mut self.text);
    }
}

/// Averages for one run.
struct Average {
    runs: f64,
    duration: f64,
    cpu: f64,
    rows: f64,
}

impl Average {
    fn of(rows: &[&PlanRuns]) -> Self {
        let runs: f64 = rows.iter().map(|row| row.executions).sum();
        let each = |total: fn(&PlanRuns) -> f64| {
            rows.iter().map(|row| total(row)).sum::<f64>() / runs.max(1.0)
        };
        Self {
            runs,
            duration: each(|row| row.duration),
            cpu: each(|row| row.cpu),
            rows: each(|row| row.rows),
        }
    }

    fn shown(&self, plans: &[&PlanRuns]) -> Value {
        json!({
            "executions": rounded(self.runs, 0),
            "avg_duration_ms": milliseconds(self.duration),
            "avg_cpu_ms": milliseconds(self.cpu),
            "avg_rows": rounded(self.rows, 1),
            "plan_ids": plans.iter().map(|row| row.plan_id).collect::<Vec<_>>(),
        })
    }
}

#[derive(Deserialize)]
struct Baseline {
    earlier_runs: u32,
}

impl_row!(Baseline, about nothing);

fn evaluate(run: &mut CheckRun) -> Result<()> {
    if note_coverage(run)? && run.row(&BASELINE)?.earlier_runs == 0 {
        let reason = "Query Store has nothing from before this period to compare with.";
        run.add_gap(reason, None);
    }
    for query in run.rows(&RUNS)?.chunk_by(|a, b| a.query_id == b.query_id) {
        if let Some(observation) = judge(query) {
            run.add(observation);
        }
    }
    Ok(())
}

fn judge(query: &[PlanRuns]) -> Option<Observation<Value>> {
    let (recent, earlier): (Vec<&PlanRuns>, Vec<&PlanRuns>) =
        query.iter().partition(|row| row.is_recent == 1);
    let (now, before) = (Average::of(&recent), Average::of(&earlier));
    let lost = (now.duration - before.duration) * now.runs;
    let has_enough_runs = now.runs >= LEAST_RUNS && before.runs >= LEAST_RUNS;
    if !has_enough_runs || now.duration < SLOWER * before.duration || lost < LEAST_LOST_MICROSECONDS
    {
        return None;
    }
    let slow = recent
        .iter()
        .max_by(|a, b| a.duration.total_cmp(&b.duration))?;
    let usual = earlier
        .iter()
        .max_by(|a, b| a.executions.total_cmp(&b.executions))?;
    let has_new_plan = slow.plan_id != usual.plan_id;
    let has_parameters = slow.text.as_deref().is_some_and(|text| text.contains('@'));
    let is_uneven =
        |row: &PlanRuns| row.most_reads >= MANY_PAGES && row.most_reads >= UNEVEN * row.least_reads;
    let may_be_sniffed = has_parameters && query.iter().any(is_uneven);

    let mut fix = None;
    let cause = if now.cpu < 1.5 * before.cpu {
        "Its CPU time has hardly changed, so it is waiting: see the topics activity and waits."
    } else if now.rows >= SLOWER * before.rows.max(1.0) {
        "It also returns far more rows."
    } else if !has_new_plan {
        "Its plan is the same, so look at the data and the values that it gets."
    } else if slow.is_forced_plan {
        "Its plan has changed, and someone has forced the slow one."
    } else if usual.is_forced_plan || usual.force_failure_count > 0 {
        "Its plan has changed, although the earlier one is or was forced."
    } else {
        let caution = if may_be_sniffed {
            "test it with rare and common values first"
        } else {
            "sp_query_store_unforce_plan takes it back"
        };
        let forcing = PlanForcing {
            forces: true,
            query_id: usual.query_id,
            plan_id: usual.plan_id,
        };
        fix = Some(format!("{} -- {caution}", forcing.sql()));
        "Its plan has changed."
    };
    let sniffing = if may_be_sniffed {
        " Its reads vary a hundredfold under one plan, a sign of parameter sniffing."
    } else {
        ""
    };
    let times = now.duration / before.duration.max(1.0);
    Some(Observation {
        severity: Warning,
        weight: lost,
        finding: format!(
            "It takes {times:.1} times as long as in the two weeks before. {cause}{sniffing}"
        ),
        evidence: json!({
            "query_id": slow.query_id,
            "module": slow.module,
            "text": slow.text.as_deref().map(|text| text_or_start(text.trim(), TEXT_CHARACTERS)),
            "recent": now.shown(&recent),
            "before": before.shown(&earlier),
        }),
        fix,
    })
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_lines, evaluated};
    use super::*;

    /// 100 runs, with their average milliseconds.
    fn runs(plan: i64, is_recent: u8, duration: f64, cpu: f64) -> Value {
        json!({
            "query_id": 7, "plan_id": plan, "is_recent": is_recent, "executions": 100, "duration": duration * 1e5,
            "cpu": cpu * 1e5, "rows": 100, "least_reads": 50, "most_reads": 60, "is_forced_plan": false,
            "force_failure_count": 0, "text": "SELECT @a",
        })
    }

    fn after(recent: Value) -> Vec<String> {
        let rows = json!([runs(1, 0, 10.0, 10.0), recent]);
        let sets = json!([rows, [{"earlier_runs": 1}], [{"actual_state": 2}], [{"starts": "a", "ends": "b"}]]);
        let mut lines = evaluated(CHECK, sets);
        assert!(lines.pop().unwrap().starts_with("Covers"));
        lines
    }

    #[test]
    fn a_plan_is_forced_only_where_the_plan_is_to_blame() {
        assert_lines(
            &after(runs(2, 1, 500.0, 400.0)),
            &["50.0 times…@query_id = 7, @plan_id = 1;"],
        );
        assert_lines(&after(runs(2, 1, 15.0, 15.0)), &[]);
        let mut larger = runs(2, 1, 500.0, 400.0);
        larger["rows"] = json!(9_000);
        for (recent, cause) in [
            (runs(2, 1, 500.0, 11.0), "it is waiting"),
            (runs(1, 1, 500.0, 400.0), "plan is the same"),
            (larger, "more rows"),
        ] {
            let line = after(recent).concat();
            assert!(
                line.contains(cause) && !line.contains("force_plan"),
                "{line}"
            );
        }
        let mut uneven = runs(2, 1, 500.0, 400.0);
        uneven["most_reads"] = json!(90_000);
        assert_lines(&after(uneven), &["parameter sniffing…test it"]);
    }

    #[test]
    fn the_remedy_fits_the_reason_why_query_store_is_not_recording() {
        let gaps = |states: Value| evaluated(CHECK, json!([[], [{"earlier_runs": 1}], states, []]));
        for (state, reason, expected) in [
            (2, 0, "no record of this period"),
            (0, 0, "SET QUERY_STORE = ON"),
            (1, 0, "SET QUERY_STORE = ON"),
            (1, 1, "database is read-only"),
            (1, 2, "single-user"),
            (1, 8 + 1, "Ask on the primary"),
            (4, 8, "Ask on the primary"),
            (1, 65_536, "MAX_STORAGE_SIZE_MB = 260,"),
            (1, 131_072, "sp_query_store_remove_query"),
            (1, 262_144, "by itself"),
            (1, 524_288, "size limit"),
            (3, 0, "sp_query_store_consistency_check"),
        ] {
            let row = json!({"actual_state": state, "readonly_reason": reason, "used_mb": 130, "most_mb": 100});
            assert_lines(&gaps(json!([row])), &[expected]);
        }
        assert_lines(&gaps(json!([])), &["cannot have a Query Store"]);
    }
}
