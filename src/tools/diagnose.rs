//! `mssql_diagnose`

use serde::Serialize;

use crate::call::arguments::{Kind, arguments};
use crate::call::{Call, Place, Reply, Tool};
use crate::catalog::Gaps;
use crate::db::{Database, sources};
use crate::diagnosis::{self, Finding, ORDERS, Options, Report, TOPICS};
use crate::error::{Error, Result};
use crate::sync::off_thread_if_large;

const DESCRIPTION: &str = "Check the database and its server: findings worst first, each with evidence \
    and the statement that would fix it (never run). A check listed under `unavailable` did not \
    run, which does not mean healthy.";
const DEFAULT_FINDINGS: usize = 20;

arguments! {
    /// Default health
    topic: Option<String> = Kind::Choice(&TOPICS),
    /// For top_queries
    order_by: Option<String> = Kind::Choice(&ORDERS),
    /// For deadlocks: a saved graph
    xml: Option<String> = Kind::LongText,
    /// For restore: server's local time
    point_in_time: Option<String> = Kind::Text,
    /// Default 20
    limit: Option<usize> = Kind::Count(500),
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    place: Option<Place>,
    topic: &'a str,
    findings: &'a [Finding],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    checked: Vec<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    covers: Option<String>,
    #[serde(flatten)]
    gaps: Gaps,
}

pub fn tool() -> Tool {
    Tool::new("mssql_diagnose", DESCRIPTION, run)
        .with_timeout()
        .when_slow(None)
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let topic = topic_of(&arguments)?;
    let limit = arguments.limit.unwrap_or(DEFAULT_FINDINGS);
    let (report, place) = match arguments.xml {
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

    let total = report.findings.len();
    let body = Body {
        place,
        topic,
        findings: &report.findings[..total.min(limit)],
        checked: report.checked,
        covers: report.covers,
        gaps: report.gaps,
    };
    let notice = format!("These are the worst {limit} of {total} findings.");
    Ok(Reply::new(body).notice_if(total > limit, notice))
}

/// `xml` and `point_in_time` each belong to one topic, and so imply it.
fn topic_of(arguments: &Arguments) -> Result<&'static str> {
    let named = TOPICS
        .into_iter()
        .find(|topic| arguments.topic.as_deref() == Some(topic));
    let by_xml = arguments.xml.as_ref().map(|_| "deadlocks");
    let by_time = arguments.point_in_time.as_ref().map(|_| "restore");
    let mut meant = [named, by_xml, by_time].into_iter().flatten();
    let topic = meant.next().unwrap_or(TOPICS[0]);
    if meant.any(|other| other != topic) {
        return Err(Error::invalid(
            "`xml` is only for the topic deadlocks, and `point_in_time` for restore.",
            "For a saved plan, call mssql_explain_query.",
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
    let rules = &database.policy().privacy;
    let hidden = sources::hidden(database).await?;
    let scrub = |text: &str| hidden.scrub(rules, text);
    let options = Options {
        order: arguments.order_by.as_deref().unwrap_or(ORDERS[0]),
        limit,
        databases: database.policy().databases.as_deref(),
        scrub: rules.has_rules().then_some(&scrub),
        point_in_time: moment.as_deref(),
    };
    diagnosis::run(database, topic, options, database.time_left()).await
}
