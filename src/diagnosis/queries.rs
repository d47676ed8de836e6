//! The costliest queries, from Query Store where it is recording, and else from the plan cache.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::check::{Check, CheckRun};
use super::finding::Observation;
use super::finding::Severity::Info;
use super::query_store::{RECORDED, STATE, State, lacks_query_store, note_coverage};
use crate::catalog::{About, Filter, Grant, Query, Row, Scope, Source, query};
use crate::error::Result;
use crate::json::{rounded, text_or_start};

const TEXT_CHARACTERS: usize = 600;
const MICROSECONDS_PER_MS: f64 = 1_000.0;

const STORED: Query<Totals> = query!(diagnosis, "query_store")
    .costly()
    .unless(lacks_query_store);
const CACHED: Query<Totals> = query!(diagnosis, "plan_cache").costly();

pub const QUERY_STORE: Check = Check {
    name: "query_store",
    grants: &[Grant::DatabaseState],
    queries: &[STORED.sql, STATE.sql, RECORDED.sql],
    evaluate,
};
pub const PLAN_CACHE: Check = Check {
    name: "plan_cache",
    grants: &[Grant::ServerState],
    queries: &[CACHED.sql],
    evaluate,
};

#[derive(Deserialize)]
struct Totals {
    query_id: Option<i64>,
    plans: u32,
    executions: f64,
    cpu: f64,
    duration: f64,
    reads: f64,
    all_cpu: f64,
    module: Option<String>,
    text: Option<String>,
}

impl Row for Totals {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        []
    }

    fn censor(&mut self, filter: &dyn Filter) {
        filter.censor_statement(&mut self.module);
        filter.censor_statement(&mut self.text);
    }
}

#[derive(Serialize)]
struct Evidence {
    text: Option<Value>,
    module: Option<String>,
    query_id: Option<i64>,
    executions: Value,
    total_cpu_ms: Value,
    avg_cpu_ms: Value,
    total_duration_ms: Value,
    avg_duration_ms: Value,
    avg_pages_read: Value,
    plans: u32,
}

pub async fn best_source(source: &impl Source) -> Check {
    match STATE.rows(source, Scope::All).await {
        Ok(states) if states.iter().any(State::is_recording) => QUERY_STORE,
        _ => PLAN_CACHE,
    }
}

fn evaluate(run: &mut CheckRun) -> Result<()> {
    let (query, period) = if run.check == QUERY_STORE.name {
        note_coverage(run)?;
        (&STORED, "in this period")
    } else {
        (&CACHED, "while its plans have been cached")
    };
    for row in run.rows(query)? {
        let average = |total: f64| total / row.executions;
        let weight = match run.options.order {
            "total_cpu" => row.cpu,
            "avg_cpu" => average(row.cpu),
            "total_duration" => row.duration,
            "avg_duration" => average(row.duration),
            "reads" => row.reads,
            _ => row.executions,
        };
        let share = 100.0 * row.cpu / row.all_cpu.max(1.0);
        let finding = format!(
            "It ran {} times {period}, for {share:.0}% of the CPU.",
            row.executions
        );
        let evidence = Evidence {
            text: row
                .text
                .map(|text| text_or_start(text.trim(), TEXT_CHARACTERS)),
            module: row.module,
            query_id: row.query_id,
            executions: rounded(row.executions, 0),
            total_cpu_ms: milliseconds(row.cpu),
            avg_cpu_ms: milliseconds(average(row.cpu)),
            total_duration_ms: milliseconds(row.duration),
            avg_duration_ms: milliseconds(average(row.duration)),
            avg_pages_read: rounded(average(row.reads), 0),
            plans: row.plans,
        };
        run.add(Observation {
            severity: Info,
            weight,
            finding,
            evidence,
            fix: None,
        });
    }
    Ok(())
}

pub(super) fn milliseconds(microseconds: f64) -> Value {
    rounded(microseconds / MICROSECONDS_PER_MS, 2)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::testing::{assert_lines, evaluated};
    use super::*;

    #[test]
    fn microseconds_become_milliseconds() {
        let row = |text, cpu| {
            json!({
                "plans": 1,
                "executions": 4.0,
                "cpu": cpu,
                "duration": 2e7,
                "reads": 100.0,
                "all_cpu": 1e7,
                "text": text,
            })
        };
        assert_lines(
            &evaluated(PLAN_CACHE, json!([[row("light", 1e3), row("heavy", 6e6)]])),
            &[
                "60% of the CPU…heavy…\"total_cpu_ms\":6000,\"avg_cpu_ms\":1500…\
                 \"avg_duration_ms\":5000,\"avg_pages_read\":25",
                "light…\"avg_cpu_ms\":0.25",
            ],
        );
    }
}
