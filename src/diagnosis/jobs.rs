//! SQL Server Agent's jobs that failed, that cannot run, or that take far longer than they do as a rule.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::check::{Check, CheckRun};
use super::finding::Observation;
use super::finding::Severity::{Critical, Info, Warning};
use crate::catalog::{Grant, Query, impl_row, query};
use crate::error::Result;

const FAILED: u8 = 0;
const SUCCEEDED: u8 = 1;
const LONGER: i64 = 2;
const LEAST_EXTRA_SECONDS: i64 = 300;
const LEAST_RUNS: usize = 3;
/// A step's message starts with what it printed, and ends with its error.
const MESSAGE_BYTES: usize = 800;

const JOBS: Query<Job> = query!(diagnosis, "jobs").unless(|server| {
    let reason = "This edition has no SQL Server Agent.";
    (server.is_azure_database() || server.is_express()).then_some(reason)
});
const HISTORY: Query<Entry> = query!(diagnosis, "job_history");
const AGENT: Query<Agent> = query!(diagnosis, "job_agent");
/// It gives a result only if the login may read it, and so comes last.
const LAST_RUNS: Query<Entry> = query!(diagnosis, "job_outcomes");

pub const CHECK: Check = Check {
    name: "jobs",
    grants: &[Grant::Jobs],
    queries: &[JOBS.sql, HISTORY.sql, AGENT.sql, LAST_RUNS.sql],
    evaluate,
};

#[derive(Deserialize)]
struct Job {
    job: String,
    job_name: String,
    enabled: u8,
    running_seconds: Option<i64>,
}

impl_row!(Job, about nothing);

#[derive(Deserialize)]
struct Agent {
    agent_sessions: u32,
    sees_sessions: Option<u8>,
    /// Of its history.
    oldest_date: Option<u32>,
    week_ago: u32,
}

impl_row!(Agent, about nothing);

/// A failed step, or with step 0 the outcome of a run.
#[derive(Clone, Deserialize)]
struct Entry {
    job: String,
    step_id: u32,
    step_name: String,
    run_status: u8,
    run_date: u32,
    run_time: u32,
    run_duration: i64,
    message: Option<String>,
}

impl_row!(Entry, about nothing);

impl Entry {
    fn seconds(&self) -> i64 {
        let hhmmss = self.run_duration;
        hhmmss / 10_000 * 3_600 + hhmmss / 100 % 100 * 60 + hhmmss % 100
    }

    fn began(&self) -> String {
        let time = self.run_time;
        let (hours, minutes, seconds) = (time / 10_000, time / 100 % 100, time % 100);
        format!(
            "{}T{hours:02}:{minutes:02}:{seconds:02}",
            day(self.run_date)
        )
    }

    fn is_run(&self) -> bool {
        self.step_id == 0
    }
}

fn day(yyyymmdd: u32) -> String {
    let (year, month, day) = (yyyymmdd / 10_000, yyyymmdd / 100 % 100, yyyymmdd % 100);
    format!("{year:04}-{month:02}-{day:02}")
}

fn evaluate(run: &mut CheckRun) -> Result<()> {
    let jobs = run.rows(&JOBS)?;
    let entries = run.rows(&HISTORY)?;
    let agent = run.row(&AGENT)?;
    let last_runs = last_runs(run)?;
    check_agent(run, &agent, &jobs);

    let by_job = entries.chunk_by(|a, b| a.job == b.job);
    let history: HashMap<&str, &[Entry]> = by_job.map(|own| (own[0].job.as_str(), own)).collect();
    // A message can quote any row of any database.
    let shows_messages = run.options.scrub.is_none() && run.options.databases.is_none();
    for job in &jobs {
        let mut own = history
            .get(job.job.as_str())
            .copied()
            .unwrap_or_default()
            .to_vec();
        // An old failure still matters, unless someone has turned the job off since.
        if let Some(last) = last_runs.get(&job.job)
            && !own.iter().any(Entry::is_run)
            && (job.enabled == 1 || last.run_date >= agent.week_ago)
        {
            own.push(last.clone());
        }
        let trouble =
            failure(job, &own, shows_messages).or_else(|| failed_step(job, &own, shows_messages));
        for observation in [trouble, slowness(job, &own)].into_iter().flatten() {
            run.add(observation);
        }
    }
    let mut covers = match agent.oldest_date {
        Some(oldest) => format!(
            "The runs since {} that Agent has not purged from its history, up to 100 entries for each job.",
            day(oldest.max(agent.week_ago))
        ),
        None => "Agent's history is empty.".to_owned(),
    };
    if !last_runs.is_empty() {
        covers += " Each job's last outcome was checked.";
    }
    run.covers = Some(covers);
    Ok(())
}

/// Each job's last outcome.
fn last_runs(run: &mut CheckRun) -> Result<HashMap<String, Entry>> {
    if !run.answers.has(&LAST_RUNS) {
        run.add_gap(
            "The login cannot read sysjobservers, so a failure that Agent has purged from its history is not seen.",
            Some(Grant::Jobs),
        );
        return Ok(HashMap::new());
    }
    let rows = run.rows(&LAST_RUNS)?;
    Ok(rows.into_iter().map(|it| (it.job.clone(), it)).collect())
}

fn check_agent(run: &mut CheckRun, agent: &Agent, jobs: &[Job]) {
    let enabled = jobs.iter().filter(|job| job.enabled == 1).count();
    // A managed instance cannot stop its Agent.
    if enabled == 0 || agent.agent_sessions > 0 || run.server.is_azure() {
        return;
    }
    if agent.sees_sessions != Some(1) {
        let reason = "Whether Agent is running was not checked.";
        run.add_gap(reason, Some(Grant::ServerState));
        return;
    }
    run.add(Observation {
        severity: Critical,
        weight: f64::MAX,
        finding: "SQL Server Agent is stopped, so no job runs. Start its service.".to_owned(),
        evidence: json!({"enabled_jobs": enabled, "agent_sessions": 0}),
        fix: None,
    });
}

fn failure(job: &Job, history: &[Entry], shows_messages: bool) -> Option<Observation<Value>> {
    let is_failed_run = |entry: &Entry| entry.is_run() && entry.run_status == FAILED;
    let position = history.iter().position(is_failed_run)?;
    let runs = history.iter().filter(|entry| entry.is_run()).count();
    let failures = history.iter().filter(|entry| is_failed_run(entry)).count();
    let has_recovered = history[..position]
        .iter()
        .any(|it| it.is_run() && it.run_status == SUCCEEDED);
    let step = history.get(position + 1).filter(|entry| !entry.is_run());
    let since = if !has_recovered {
        "It has not succeeded since."
    } else if history[..position].iter().all(Entry::is_run) {
        "It has succeeded since."
    } else {
        "It has succeeded since, but a step has failed again."
    };
    Some(Observation {
        severity: if has_recovered { Warning } else { Critical },
        weight: failures as f64,
        finding: format!(
            "Job {} failed {failures} of its last {runs} runs. {since}",
            job.job_name
        ),
        evidence: evidence(&history[position], step, shows_messages),
        fix: None,
    })
}

/// A job may be set to go on after a step fails, and then its own outcome hides that.
fn failed_step(job: &Job, history: &[Entry], shows_messages: bool) -> Option<Observation<Value>> {
    let step = history.iter().find(|entry| !entry.is_run())?;
    let failures = history.iter().filter(|entry| !entry.is_run()).count();
    Some(Observation {
        severity: Warning,
        weight: failures as f64,
        finding: format!(
            "Job {} reports no failure, but its steps do: {failures} in all.",
            job.job_name
        ),
        evidence: evidence(step, Some(step), shows_messages),
        fix: None,
    })
}

fn evidence(failure: &Entry, step: Option<&Entry>, shows_messages: bool) -> Value {
    let message = step.and_then(|step| step.message.as_deref()).map(|text| {
        if shows_messages {
            &text[text.ceil_char_boundary(text.len().saturating_sub(MESSAGE_BYTES))..]
        } else {
            "Withheld, since it may quote hidden data."
        }
    });
    json!({
        "last_failure": failure.began(),
        "step": step.map(|step| step.step_id),
        "step_name": step.map(|step| &step.step_name),
        "message": message,
    })
}

fn slowness(job: &Job, history: &[Entry]) -> Option<Observation<Value>> {
    let successes = history
        .iter()
        .filter(|it| it.is_run() && it.run_status == SUCCEEDED);
    let mut durations: Vec<i64> = successes.map(Entry::seconds).collect();
    let (seconds, severity, verb) = match job.running_seconds {
        Some(seconds) => (seconds, Warning, "has been running for"),
        None if durations.is_empty() => return None,
        None => (durations.remove(0), Info, "last took"),
    };
    if durations.len() < LEAST_RUNS {
        return None;
    }
    durations.sort_unstable();
    let usual = durations[durations.len() / 2];
    let is_long = seconds >= LONGER * usual && seconds - usual >= LEAST_EXTRA_SECONDS;
    is_long.then(|| Observation {
        severity,
        weight: (seconds - usual) as f64,
        finding: format!("Job {} {verb} {} minutes, against {} as a rule.", job.job_name, seconds / 60, usual / 60),
        evidence: json!({"seconds": seconds, "median_seconds": usual, "runs_compared": durations.len()}),
        fix: None,
    })
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_lines, evaluated};
    use super::*;

    fn entry(job: &str, step: u32, status: u8, duration: i64) -> Value {
        json!({
            "job": job, "step_id": step, "step_name": format!("Step{step}"), "run_status": status,
            "run_date": 20_260_304, "run_time": 507, "run_duration": duration, "message": "Key (ada) exists.",
        })
    }

    #[test]
    fn a_failure_names_its_step_and_durations_read_as_clock_times() {
        let jobs = json!([
            {"job": "a", "job_name": "Load", "enabled": 1}, {"job": "b", "job_name": "Purge", "enabled": 1, "running_seconds": 9_000},
            {"job": "c", "job_name": "Listen", "enabled": 1, "running_seconds": 900_000},
        ]);
        let mut history = vec![
            entry("a", 0, FAILED, 1),
            entry("a", 2, FAILED, 1),
            entry("a", 0, SUCCEEDED, 1),
        ];
        history.extend([10_130, 10_130, 5_900].map(|hhmmss| entry("b", 0, SUCCEEDED, hhmmss)));
        assert_lines(
            &evaluated(CHECK, json!([jobs, history, agent(2, 1), []])),
            &[
                "Critical: Job Load failed 1 of its last 2…2026-03-04T00:05:07…Step2…Withheld",
                "Warning: Job Purge has been running for 150 minutes, against 61",
                "Covers: The runs since 2026-03-03",
            ],
        );
    }

    fn agent(sessions: u32, sees_sessions: u8) -> Value {
        json!([{"agent_sessions": sessions, "sees_sessions": sees_sessions, "oldest_date": 20_260_303, "week_ago": 20_260_301}])
    }

    fn load(enabled: u8) -> Value {
        json!([{"job": "a", "job_name": "Load", "enabled": enabled}])
    }

    #[test]
    fn a_failure_is_found_once_the_history_is_purged() {
        let mut last = entry("a", 0, FAILED, 1);
        last["run_date"] = json!(20_260_201);
        assert_lines(
            &evaluated(CHECK, json!([load(1), [], agent(2, 1), [last]])),
            &[
                "Critical: Job Load failed…2026-02-01",
                "Covers…last outcome",
            ],
        );
        assert_lines(
            &evaluated(CHECK, json!([load(0), [], agent(2, 1), [last]])),
            &["Covers"],
        );
        assert_lines(
            &evaluated(CHECK, json!([load(1), [], agent(2, 1)])),
            &["Gap…sysjobservers", "Covers"],
        );
    }

    #[test]
    fn a_step_that_failed_in_a_job_that_went_on_is_found() {
        let history = [entry("a", 0, SUCCEEDED, 1), entry("a", 2, FAILED, 1)];
        assert_lines(
            &evaluated(CHECK, json!([load(1), history, agent(2, 1), []])),
            &["Warning: Job Load reports no failure…Step2", "Covers"],
        );
    }

    #[test]
    fn agent_is_called_stopped_only_where_its_sessions_would_show() {
        for (sees_sessions, expected) in
            [(1, "Critical…Agent is stopped"), (0, "Gap: Whether Agent")]
        {
            let lines = evaluated(CHECK, json!([load(1), [], agent(0, sees_sessions), []]));
            assert_lines(&lines, &[expected, "Covers"]);
        }
    }
}
