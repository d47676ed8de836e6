//! A query from the team's file as a tool. Its text is the team's, and every value is a parameter.

mod parameter;

use std::sync::Arc;

use serde_json::Value;

use self::parameter::Typed;
use super::query::Answered;
use crate::actors::Target;
use crate::call::arguments::Checked;
use crate::call::{Call, Reply, Tool, check};
use crate::config::{NamedQuery, Settings};
use crate::db::Database;
use crate::db::rows::{self, DEFAULT_ROWS, Want};
use crate::driver::{Collector, MAX_PARAMS, Param};
use crate::error::{Error, Result};
use crate::guard::Read;
use crate::text::same_name;
use crate::tsql::{variables_in, with_lists};

const WHEN_TRUNCATED: &str = "Narrow it with its arguments.";
const WHEN_REFUSED: &str = "The query is the team's, and cannot be changed from here. Check the \
    arguments, or tell the user.";

pub fn tool(query: &Arc<NamedQuery>) -> Result<Tool> {
    let arguments = parameters(query)?.iter().map(Typed::argument).collect();
    let running = query.clone();
    let run = move |call, checked| run(call, running.clone(), checked);
    Ok(
        Tool::with_arguments(&query.name, &query.description, arguments, run)
            .bound_to(target(query))
            .when_slow(None)
            .when_refused(WHEN_REFUSED),
    )
}

pub fn target(query: &NamedQuery) -> Target {
    Target {
        connection: Some(query.connection.clone()),
        database: query.database.clone(),
    }
}

/// All that can be known with no server.
pub(super) fn check(query: &NamedQuery, settings: &Settings) -> Result<()> {
    let used = variables_in(&query.sql);
    let (sql, _) = with_nulls(query)?;
    let mut connections = settings.connections.iter();
    let connection = connections.find(|it| same_name(&it.name, &query.connection));
    let policy = connection.map_or(&settings.policy, |it| &it.policy);
    let read = Read::check(&sql, policy.databases.as_deref())
        .map_err(|refusal| located(query, refusal.into()))?;
    if read.placeholders() > 0 {
        return Err(query.mistake(query.lines.sql, "write @name in place of each ?"));
    }
    if let Some(database) = query
        .database
        .as_ref()
        .filter(|it| !policy.allows_database(it))
    {
        let problem = format!("its connection may not open {database}");
        return Err(query.mistake(query.lines.name, &problem));
    }
    for (parameter, line) in query.parameters.iter().zip(&query.lines.parameters) {
        if !used.contains(&parameter.name.to_ascii_lowercase()) {
            let problem = format!("the SQL does not use @{}", parameter.name);
            return Err(query.mistake(*line, &problem));
        }
    }
    let is_parameter = |name: &String| {
        let mut parameters = query.parameters.iter();
        parameters.any(|parameter| parameter.name.eq_ignore_ascii_case(name))
    };
    // Any other text may declare variables of its own. A name that still starts with @ is the server's.
    let mut batches = read.parts().iter().flat_map(|part| part.batches());
    let unknown = used
        .iter()
        .filter(|name| !name.starts_with('@') && !is_parameter(name));
    if let Some(name) = unknown.min()
        && batches.all(|batch| batch.has_only_queries)
    {
        let problem = format!("the SQL uses @{name}, which is not among its parameters");
        return Err(query.mistake(query.lines.sql, &problem));
    }
    Ok(())
}

/// Has the server compile it, and runs nothing.
pub async fn validate(query: &NamedQuery, database: &Database) -> Result<()> {
    let (sql, params) = with_nulls(query)?;
    let compiling = async {
        let read = check::read(database, &sql).await?;
        let limits = rows::limits(database.policy(), 1);
        let mut dropped = <Collector>::new(limits);
        rows::read_into(
            database,
            Want::EstimatedPlan,
            &read,
            &params,
            limits,
            &mut dropped,
        )
        .await
    };
    compiling
        .await
        .map(drop)
        .map_err(|error| located(query, error))
}

async fn run(call: Call, query: Arc<NamedQuery>, checked: Checked) -> Result<Reply> {
    let (sql, params) = statement(&query, |parameter| {
        let spec = parameter.spec;
        match (checked.get(&spec.name), &spec.default) {
            (Value::Null, Some(default)) => parameter.bind(default),
            (given, _) => parameter.bind(given),
        }
    })?;
    if params.len() > MAX_PARAMS {
        return Err(Error::invalid(
            format!(
                "There are {} values; the limit is {MAX_PARAMS}.",
                params.len()
            ),
            "Send the list in parts.",
        ));
    }
    let database = call.database()?;
    let read = check::read(database, &sql).await?;
    let max_rows = query.max_rows.unwrap_or(DEFAULT_ROWS);
    let answered = Answered::of(&call, &read, &params, max_rows).await?;
    Ok(answered.reply(WHEN_TRUNCATED).await)
}

fn parameters(query: &NamedQuery) -> Result<Vec<Typed<'_>>> {
    let declared = query.parameters.iter().zip(&query.lines.parameters);
    declared
        .map(|(spec, line)| Typed::new(spec).map_err(|problem| query.mistake(*line, &problem)))
        .collect()
}

/// The text to send and its parameters. A list becomes one parameter for each item.
fn statement(
    query: &NamedQuery,
    values_of: impl Fn(&Typed) -> Result<Vec<Param>>,
) -> Result<(String, Vec<Param>)> {
    let mut params = Vec::new();
    let mut lists = Vec::new();
    for parameter in parameters(query)? {
        let name = parameter.spec.name.as_str();
        let values = values_of(&parameter)?;
        if values.is_empty() {
            // Unlike IN (NULL), this is right after NOT too.
            lists.push((name, format!("SELECT @{name} WHERE 1 = 0")));
            params.push(parameter.null(name));
        } else if parameter.spec.is_list {
            let names: Vec<String> = values.iter().map(|it| format!("@{}", it.name)).collect();
            lists.push((name, names.join(", ")));
        }
        params.extend(values);
    }
    let sql = with_lists(&query.sql, &lists).map_err(|name| {
        let problem = format!("@{name} is a list, so it can stand only in IN (@{name})");
        query.mistake(query.lines.sql, &problem)
    })?;
    Ok((sql, params))
}

fn with_nulls(query: &NamedQuery) -> Result<(String, Vec<Param>)> {
    statement(query, |parameter| {
        Ok(vec![parameter.null(&parameter.spec.name)])
    })
}

/// Counts an error's line from the top of the file.
fn located(query: &NamedQuery, error: Error) -> Error {
    let below = error.line.map_or(0, |line| line.saturating_sub(1) as usize);
    let mistake = query.mistake(query.lines.sql + below, &error.message);
    Error {
        message: mistake.message,
        line: None,
        ..error
    }
}
