//! What Query Store knows of one query: its plans, its runs over time, and its waits.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::check::{Check, CheckRun};
use super::finding::Observation;
use super::finding::Severity::{Info, Warning};
use super::queries::milliseconds;
use super::query_store::{RECORDED, STATE, lacks_query_store, note_coverage};
use crate::catalog::{About, Filter, Grant, Query, Row, impl_row, query};
use crate::driver::Server;
use crate::error::{Code, Error, Result};
use crate::guard::PlanForcing;
use crate::json::{compact, rounded, text_or_start};
use crate::plan::each_element;
use crate::tsql::name_parts;

const TEXT_CHARACTERS: usize = 3_000;
const SLOWER: f64 = 2.0;
/// An average of fewer runs may be chance.
const LEAST_RUNS: f64 = 5.0;
const LEAST_LOST_MICROSECONDS: f64 = 5e6;

const PLAN_TOTALS: Query<Plan> = query!(diagnosis, "query_plans")
    .costly()
    .unless(lacks_query_store);
const PARTS: Query<Part> = query!(diagnosis, "query_history")
    .costly()
    .unless(lacks_query_store);
const CATEGORIES: Query<Category> = query!(diagnosis, "query_waits")
    .costly()
    .unless(lacks_waits);
const XML: Query<PlanXml> = query!(diagnosis, "query_plan_xml")
    .costly()
    .unless(lacks_query_store);

pub const CHECKS: [Check; 4] = [
    PLANS,
    Check {
        name: "history",
        queries: &[PARTS.sql],
        evaluate: history,
        ..PLANS
    },
    Check {
        name: "query_waits",
        queries: &[CATEGORIES.sql],
        evaluate: waits,
        ..PLANS
    },
    Check {
        name: "plan_xml",
        queries: &[XML.sql],
        evaluate: plan_xml,
        ..PLANS
    },
];
const PLANS: Check = Check {
    name: "plans",
    grants: &[Grant::DatabaseState],
    queries: &[PLAN_TOTALS.sql, STATE.sql, RECORDED.sql],
    evaluate: plans,
};

/// The totals are `None` for a plan that did not run in the period.
#[derive(Deserialize)]
struct Plan {
    plan_id: i64,
    is_forced_plan: bool,
    force_failure_count: i64,
    force_failure: Option<String>,
    last_run: Option<String>,
    executions: Option<f64>,
    unfinished: Option<f64>,
    duration: Option<f64>,
    longest: Option<f64>,
    cpu: Option<f64>,
    reads: Option<f64>,
    module: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize)]
struct Part {
    plan_id: i64,
    first_run: String,
    executions: f64,
    duration: f64,
    cpu: f64,
    reads: f64,
}

#[derive(Deserialize)]
struct Category {
    is_recorded: i32,
    category: Option<String>,
    wait_ms: Option<f64>,
}

#[derive(Deserialize)]
struct PlanXml {
    plan_id: i64,
    xml: Option<String>,
}

#[derive(Serialize)]
struct PlanFigures<'a> {
    plan_id: i64,
    forced: bool,
    executions: Value,
    avg_duration_ms: Option<Value>,
    max_duration_ms: Option<Value>,
    avg_cpu_ms: Option<Value>,
    avg_pages_read: Option<Value>,
    last_run: Option<&'a str>,
}

impl_row!(Part, about nothing);
impl_row!(Category, about nothing);

impl Row for Plan {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        []
    }

    fn censor(&mut self, filter: &dyn Filter) {
        filter.censor_statement(&mut self.module);
        filter.censor_statement(&mut self.text);
    }
}

impl Row for PlanXml {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        []
    }

    /// Another session's plan has its values, and may read hidden tables.
    fn censor(&mut self, _: &dyn Filter) {
        self.xml = None;
    }
}

impl Plan {
    fn runs(&self) -> f64 {
        self.executions.unwrap_or(0.0)
    }

    fn average(&self, total: Option<f64>) -> Option<f64> {
        Some(total? / self.executions?)
    }

    fn figures(&self) -> Value {
        compact(json!(PlanFigures {
            plan_id: self.plan_id,
            forced: self.is_forced_plan,
            executions: rounded(self.runs(), 0),
            avg_duration_ms: self.average(self.duration).map(milliseconds),
            max_duration_ms: self.longest.map(milliseconds),
            avg_cpu_ms: self.average(self.cpu).map(milliseconds),
            avg_pages_read: self.average(self.reads).map(|it| rounded(it, 0)),
            last_run: self.last_run.as_deref(),
        }))
    }
}

fn lacks_waits(server: &Server) -> Option<&'static str> {
    let reason = "Query Store records waits from SQL Server 2017 on.";
    (!server.is_at_least(14, 0)).then_some(reason)
}

fn plans(run: &mut CheckRun) -> Result<()> {
    let id = run.options.query_id.unwrap_or_default();
    let is_recording = note_coverage(run)?;
    let plans = run.rows(&PLAN_TOTALS)?;
    let Some(first) = plans.first() else {
        if !is_recording {
            return Ok(());
        }
        return Err(Error::new(
            Code::NotFound,
            format!("This database's Query Store has no plan of a query {id}."),
            "The topics top_queries and regressions give each query's `query_id`.",
        ));
    };
    let runs: f64 = plans.iter().map(Plan::runs).sum();
    let unfinished: f64 = plans.iter().filter_map(|plan| plan.unfinished).sum();
    let mut finding = format!("The plans listed ran {runs} times in this period.");
    if unfinished > 0.0 {
        finding += &format!(" Of those runs, {unfinished} were cancelled or failed.");
    }
    let text = first.text.as_deref().map(str::trim);
    run.add(Observation {
        severity: Info,
        weight: 0.0,
        finding,
        evidence: json!({
            "query_id": id,
            "module": first.module,
            "text": text.map(|text| text_or_start(text, TEXT_CHARACTERS)),
        }),
        fix: None,
    });
    if let Some(observation) = failing_force(id, &plans) {
        run.add(observation);
    }
    if let Some(observation) = faster_plan(id, &plans) {
        run.add(observation);
    }
    run.measure(plans.iter().map(Plan::figures).collect::<Vec<_>>());
    Ok(())
}

fn latest(plans: &[Plan]) -> Option<&Plan> {
    plans.iter().max_by_key(|plan| &plan.last_run)
}

/// The count of failures lasts for as long as the plan is forced, so it matters only while another plan is in use.
fn failing_force(id: i64, plans: &[Plan]) -> Option<Observation<Value>> {
    let is_failing = |plan: &&Plan| plan.is_forced_plan && plan.force_failure_count > 0;
    let plan = plans.iter().find(is_failing)?;
    if latest(plans)?.last_run <= plan.last_run {
        return None;
    }
    Some(Observation {
        severity: Warning,
        weight: 2.0,
        finding: format!(
            "Plan {} is forced, but another ran last. Forcing it has failed {} times.",
            plan.plan_id, plan.force_failure_count
        ),
        evidence: json!({"reason": plan.force_failure}),
        fix: Some(
            PlanForcing {
                forces: false,
                query_id: id,
                plan_id: plan.plan_id,
            }
            .sql(),
        ),
    })
}

/// Plans are compared by CPU, since a plan is not to blame for the time that it was blocked.
fn faster_plan(id: i64, plans: &[Plan]) -> Option<Observation<Value>> {
    let cpu = |plan: &Plan| plan.average(plan.cpu).unwrap_or(0.0);
    let tried = || plans.iter().filter(|plan| plan.runs() >= LEAST_RUNS);
    let latest = latest(plans).filter(|plan| plan.runs() >= LEAST_RUNS)?;
    // A run that was cancelled early would make its plan look cheap.
    let finished = tried().filter(|plan| plan.unfinished == Some(0.0));
    let best = finished.min_by(|a, b| cpu(a).total_cmp(&cpu(b)))?;
    let times = cpu(latest) / cpu(best).max(1.0);
    let lost = (cpu(latest) - cpu(best)) * latest.runs();
    if times < SLOWER || lost < LEAST_LOST_MICROSECONDS || best.is_forced_plan {
        return None;
    }
    Some(Observation {
        severity: Warning,
        weight: 1.0,
        finding: format!(
            "Its latest plan, {}, takes {times:.1} times the CPU of plan {}. The two may have run with different values.",
            latest.plan_id, best.plan_id
        ),
        evidence: json!({"latest": latest.figures(), "cheapest": best.figures()}),
        fix: Some(
            PlanForcing {
                forces: true,
                query_id: id,
                plan_id: best.plan_id,
            }
            .sql()
                + " -- test it with rare and common values first",
        ),
    })
}

fn history(run: &mut CheckRun) -> Result<()> {
    let figures = |part: &Part| {
        json!({
            "from": part.first_run,
            "plan_id": part.plan_id,
            "executions": rounded(part.executions, 0),
            "avg_duration_ms": milliseconds(part.duration / part.executions),
            "avg_cpu_ms": milliseconds(part.cpu / part.executions),
            "avg_pages_read": rounded(part.reads / part.executions, 0),
        })
    };
    let parts = run.rows(&PARTS)?;
    run.measure(parts.iter().map(figures).collect::<Vec<_>>());
    Ok(())
}

fn waits(run: &mut CheckRun) -> Result<()> {
    let rows = run.rows(&CATEGORIES)?;
    if rows.iter().all(|row| row.is_recorded == 0) {
        run.add_gap("Query Store is not recording waits.", None);
    }
    let figures = |row: &Category| {
        let seconds = rounded(row.wait_ms? / 1e3, 3);
        Some(json!({"category": row.category, "seconds": seconds}))
    };
    run.measure(rows.iter().filter_map(figures).collect::<Vec<_>>());
    Ok(())
}

fn plan_xml(run: &mut CheckRun) -> Result<()> {
    if run.options.scrub.is_some() {
        let reason = "Under privacy rules, other sessions' plans are withheld.";
        run.add_gap(reason, None);
        return Ok(());
    }
    for PlanXml { plan_id, xml } in run.rows(&XML)? {
        match xml {
            Some(xml) if reads_only_allowed_databases(run, &xml) => run.plans.push((plan_id, xml)),
            _ => run.add_gap(
                format!("Plan {plan_id} reads a database that is not allowed."),
                None,
            ),
        }
    }
    Ok(())
}

fn reads_only_allowed_databases(run: &CheckRun, xml: &str) -> bool {
    if run.options.databases.is_none() {
        return true;
    }
    let mut is_allowed = true;
    let read = each_element(xml, |element| {
        if let Some(quoted) = element.attribute("Database") {
            let name = name_parts(quoted).and_then(|mut parts| parts.pop());
            is_allowed &= run.may_show(name.as_deref()) || quoted == "[tempdb]";
        }
    });
    read.is_ok() && is_allowed
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_lines, evaluated};
    use super::*;

    /// 100 runs, with their average milliseconds of CPU.
    fn plan(id: i64, day: u8, cpu: f64) -> Value {
        json!({
            "plan_id": id, "is_forced_plan": false, "force_failure_count": 0, "last_run": format!("2026-03-0{day}"),
            "executions": 100, "unfinished": 0, "duration": 9e7, "cpu": cpu * 1e5, "reads": 100, "text": "SELECT 1",
        })
    }

    fn lines(plans: Value) -> Vec<String> {
        let recorded = json!([{"starts": "Monday", "ends": "Friday"}]);
        let mut lines = evaluated(PLANS, json!([plans, [{"actual_state": 2}], recorded]));
        assert!(
            lines
                .pop()
                .unwrap()
                .starts_with("Covers: From Monday to Friday")
        );
        lines
    }

    #[test]
    fn only_a_plan_that_finished_its_runs_for_far_less_cpu_is_offered() {
        assert_lines(
            &lines(json!([plan(1, 1, 10.0), plan(2, 2, 80.0)])),
            &["plan, 2, takes 8.0 times…@plan_id = 1;", "ran 200 times"],
        );
        let mut cancelled = plan(1, 1, 10.0);
        cancelled["unfinished"] = json!(90);
        let mut untried = plan(3, 4, 1.0);
        untried["executions"] = json!(2);
        let plans = json!([plan(1, 1, 10.0), plan(2, 2, 80.0), untried]);
        assert_lines(&lines(plans), &["Info"]);
        assert_lines(
            &lines(json!([plan(1, 1, 0.02), plan(2, 2, 0.09)])),
            &["Info"],
        );
        for earlier in [plan(1, 1, 50.0), plan(1, 3, 10.0), cancelled] {
            assert_lines(&lines(json!([earlier, plan(2, 2, 80.0)])), &["Info"]);
        }
    }

    #[test]
    fn a_plan_that_reads_another_database_is_withheld() {
        let of = |id: i64, database: &str| json!({"plan_id": id, "xml": format!(r#"<a><Object Database="[{database}]"/></a>"#)});
        let plans = json!([[of(1, "shop"), of(2, "Payroll"), of(3, "tempdb")]]);
        assert_lines(&evaluated(CHECKS[3], plans), &["Gap: Plan 2 reads"]);
    }

    #[test]
    fn a_forced_plan_that_cannot_be_used_is_to_be_released() {
        let forced = json!({"plan_id": 4, "is_forced_plan": true, "force_failure_count": 3, "force_failure": "NO_INDEX"});
        assert_lines(&lines(json!([forced])), &["ran 0 times"]);
        assert_lines(
            &lines(json!([forced, plan(5, 1, 1.0)])),
            &["failed 3 times…NO_INDEX…unforce_plan", "ran 100 times"],
        );
    }
}
