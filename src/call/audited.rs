//! What the audit log says of a call from its arguments, and the line of a read.

use serde_json::{Map, Value};

use super::arguments::{CONNECTION, DATABASE};
use super::reply::Reply;
use super::tool::Tool;
use crate::error::Result;
use crate::identity::{Caller, unguessable_id};
use crate::json::encode;
use crate::telemetry::audit::{Audit, Event, Subject};
use crate::text::abbreviate;
use crate::tsql::without_strings;

/// How much the audit log keeps of a text that the guard has not accepted.
const REFUSED_TEXT_BYTES: usize = 2_000;

/// For a tool that writes, whose text has not been checked yet.
pub fn write(tool: &Tool, arguments: &Map<String, Value>, caller: &Caller) -> Subject {
    let texts = tool.audited.iter();
    let words: Vec<&str> = texts
        .filter_map(|&name| arguments.get(name)?.as_str())
        .collect();
    let statement = without_strings(&words.join(" "));
    Subject {
        statement: abbreviate(&statement, REFUSED_TEXT_BYTES),
        ..without_statement(tool, arguments, caller)
    }
}

/// For any other tool. Its statement is the caller's SQL, or else its arguments.
pub fn read(
    tool: &Tool,
    arguments: &Map<String, Value>,
    caller: &Caller,
    audit: &Audit,
) -> Subject {
    let mut own = arguments.clone();
    own.retain(|name, _| *name != CONNECTION.name && *name != DATABASE.name);
    let is_named_query = tool.target.is_some();
    let parameters = match own.remove("params") {
        _ if is_named_query => Some(std::mem::take(&mut own)),
        Some(Value::Object(named)) => Some(named),
        Some(Value::Array(values)) => Some((1..).map(|it| format!("p{it}")).zip(values).collect()),
        Some(single) => Some(Map::from_iter([("p1".to_owned(), single)])),
        None => None,
    };
    Subject {
        statement: match (own.get("query"), own.get("source_query")) {
            (Some(Value::String(sql)), None) => sql.clone(),
            (Some(_), Some(_)) => encode(&own),
            _ => abbreviate(&encode(&own), REFUSED_TEXT_BYTES),
        },
        parameters: parameters.filter(|_| audit.keeps_parameters),
        ..without_statement(tool, arguments, caller)
    }
}

/// Gives the reply only once its line is written. A read that is cancelled gets a line too.
pub async fn run_read(
    audit: &Audit,
    subject: &Subject,
    running: impl Future<Output = Result<Reply>>,
) -> Result<Reply> {
    let mut cancelled = Cancelled(Some((audit, subject)));
    let outcome = running.await;
    cancelled.0 = None;
    let (rows, result) = match &outcome {
        Ok(reply) => (reply.rows(), "ok".to_owned()),
        Err(error) => (None, error.code_and_number()),
    };
    audit.record(subject, Event::Read, rows, &result).await?;
    outcome
}

struct Cancelled<'a>(Option<(&'a Audit, &'a Subject)>);

impl Drop for Cancelled<'_> {
    fn drop(&mut self) {
        if let Some((audit, subject)) = self.0 {
            audit.report(subject, Event::Read, None, "cancelled");
        }
    }
}

fn without_statement(tool: &Tool, arguments: &Map<String, Value>, caller: &Caller) -> Subject {
    let given = |name: &str| {
        Some(abbreviate(
            arguments.get(name)?.as_str()?,
            REFUSED_TEXT_BYTES,
        ))
    };
    Subject {
        id: unguessable_id(),
        user: caller.clone(),
        connection: given(&CONNECTION.name),
        database: given(&DATABASE.name),
        tool: tool.name.clone(),
        statement: String::new(),
        parameters: None,
    }
}
