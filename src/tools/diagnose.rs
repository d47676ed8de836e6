//! `mssql_diagnose`

use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::call::arguments::{Kind, arguments};
use crate::call::{Call, Place, Reply, Tool, plans};
use crate::catalog::Gaps;
use crate::db::{Database, sources};
use crate::diagnosis::{self, Finding, ORDERS, Options, Period, Report, TOPICS};
use crate::error::{Error, Result};
use crate::sync::off_thread_if_large;

const DESCRIPTION: &str = "Check the database and its server: findings worst first, with evidence \
    and a fix (never run). Topic now says why it is slow at this moment. A check under `unavailable` did not \
    run, which does not mean healthy.";
const DEFAULT_FINDINGS: usize = 20;
const DEFAULT_PAUSE: Duration = Duration::from_secs(5);
/// Every id that a JSON number holds exactly.
pub const LARGEST_QUERY_ID: u64 = (1 << 53) - 1;

arguments! {
    /// Default health
    topic: Option<String> = Kind::Choice(&TOPICS),
    /// For top_queries
    order_by: Option<String> = Kind::Choice(&ORDERS),
    /// For now: how long to watch
    seconds: Option<u64> = Kind::Count(60),
    query_id: Option<i64> = Kind::Count(LARGEST_QUERY_ID),
    /// For Query Store: a time, or 2h ago
    since: Option<String> = Kind::Text,
    until: Option<String> = Kind::Text,
    /// For deadlocks: a saved graph
    xml: Option<String> = Kind::LongText,
    /// For restore: server's local time
    point_in_time: Option<String> = Kind::Text,
    limit: Option<usize> = Kind::Count(500),
}

#[derive(Serialize)]
pub struct Diagnosed {
    #[serde(flatten)]
    place: Option<Place>,
    topic: &'static str,
    findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    checked: Vec<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    covers: Option<String>,
    #[serde(flatten)]
    gaps: Gaps,
    /// The resource of each plan, by its id.
    #[serde(skip_serializing_if = "Map::is_empty")]
    plan_resources: Map<String, Value>,
    /// Each check's figures, under its name.
    #[serde(flatten)]
    measured: Map<String, Value>,
    #[serde(skip)]
    pub notice: Option<String>,
}

pub fn tool() -> Tool {
    tool_with(run)
}

/// The same arguments and hints, for a caller that shows the findings in its own way.
pub fn tool_with<F: Future<Output = Result<Reply>> + Send + 'static>(
    run: impl Fn(Call, Arguments) -> F + Send + Sync + 'static,
) -> Tool {
    Tool::new("mssql_diagnose", DESCRIPTION, run)
        .with_timeout()
        .when_slow(None)
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let diagnosed = diagnose(&call, arguments).await?;
    Ok(Reply::new(&diagnosed).notices(diagnosed.notice))
}

pub async fn diagnose(call: &Call, arguments: Arguments) -> Result<Diagnosed> {
    let topic = topic_of(&arguments)?;
    let limit = arguments.limit.unwrap_or(DEFAULT_FINDINGS);
    let (mut report, place) = match arguments.xml {
        Some(xml) => {
            let reading =
                off_thread_if_large(xml.len(), move || diagnosis::of_deadlock_graph(&xml));
            (reading.await?, None)
        }
        None => {
            let database = call.database()?;
            (
                of_server(database, topic, limit, &arguments).await?,
                Some(Place::of(database)),
            )
        }
    };

    let mut plan_resources = Map::new();
    for (id, xml) in report.plans {
        match plans::keep(call, xml).await {
            Some(resource) => _ = plan_resources.insert(id.to_string(), resource.into()),
            None => {
                let reason = format!("There was no room to keep plan {id}.");
                report.gaps.add("plan_resources", reason, None);
            }
        }
    }
    let total = report.findings.len();
    report.findings.truncate(limit);
    let notice = if total > limit {
        Some(format!("These are the worst {limit} of {total} findings."))
    } else if total == 0 && report.checked.is_empty() && !report.gaps.0.is_empty() {
        Some("No check could run, so nothing is known.".to_owned())
    } else {
        None
    };
    Ok(Diagnosed {
        place,
        topic,
        findings: report.findings,
        checked: report.checked,
        covers: report.covers,
        gaps: report.gaps,
        plan_resources,
        measured: report.measured,
        notice,
    })
}

impl Arguments {
    fn period(&self) -> Period<'_> {
        Period {
            since: self.since.as_deref(),
            until: self.until.as_deref(),
        }
    }
}

/// An argument that belongs to one topic implies it.
fn topic_of(arguments: &Arguments) -> Result<&'static str> {
    let mut meant = TOPICS
        .into_iter()
        .find(|topic| arguments.topic.as_deref() == Some(topic));
    for (name, is_given, topic) in [
        ("xml", arguments.xml.is_some(), "deadlocks"),
        (
            "point_in_time",
            arguments.point_in_time.is_some(),
            "restore",
        ),
        ("seconds", arguments.seconds.is_some(), "now"),
        ("query_id", arguments.query_id.is_some(), "query"),
    ] {
        if is_given && *meant.get_or_insert(topic) != topic {
            let hint = match name {
                "xml" => "For a saved plan, call mssql_explain_query.",
                _ => "Leave it out, or ask for that topic.",
            };
            let message = format!("`{name}` is only for the topic {topic}.");
            return Err(Error::invalid(message, hint));
        }
    }
    let topic = meant.unwrap_or(TOPICS[0]);
    if arguments.period().is_given() && diagnosis::usual_days(topic).is_none() {
        return Err(Error::invalid(
            format!("The topic {topic} takes no `since` or `until`."),
            "They are for top_queries, query and regressions, which read Query Store.",
        ));
    }
    if topic == "query" && arguments.query_id.is_none() {
        return Err(Error::invalid(
            "The topic query needs a `query_id`.",
            "The topics top_queries and regressions give each query's `query_id`.",
        ));
    }
    Ok(topic)
}

async fn of_server(
    database: &Database,
    topic: &str,
    limit: usize,
    arguments: &Arguments,
) -> Result<Report> {
    let moment = arguments
        .point_in_time
        .as_deref()
        .map(diagnosis::moment_of)
        .transpose()?;
    let pause = pause_of(arguments.seconds, database)?;
    let rules = &database.policy().privacy;
    let hidden = sources::hidden(database).await?;
    let scrub = |text: &str| hidden.scrub(rules, text);
    let options = Options {
        order: arguments.order_by.as_deref().unwrap_or(ORDERS[0]),
        limit,
        databases: database.policy().databases.as_deref(),
        scrub: rules.has_rules().then_some(&scrub),
        point_in_time: moment.as_deref(),
        period: arguments.period(),
        window: None,
        query_id: arguments.query_id,
        pause,
    };
    diagnosis::run(database, topic, options, database.time_left()).await
}

/// It leaves the samples themselves a third of the call's time.
fn pause_of(seconds: Option<u64>, database: &Database) -> Result<Duration> {
    let longest = (database.deadline() - database.started) * 2 / 3;
    match seconds.map(Duration::from_secs) {
        None => Ok(DEFAULT_PAUSE.min(longest)),
        Some(pause) if pause <= longest => Ok(pause),
        Some(pause) => Err(Error::invalid(
            "`seconds` leaves the call too little time.",
            format!("Give a `timeout` of {} or more.", 2 * pause.as_secs()),
        )),
    }
}
