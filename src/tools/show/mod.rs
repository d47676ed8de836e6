//! `mssql_show`

mod delivery;
mod tables;

use serde::Serialize;
use serde_json::{Value, json};
use strum::VariantNames;

pub use self::delivery::is_page;
use self::delivery::{Shown, destination_of};
use super::diagnose::{self, LARGEST_QUERY_ID};
use super::query;
use crate::call::arguments::{Kind, arguments};
use crate::call::{Call, Params, Place, Reply, Rows, Tool, plans};
use crate::diagnosis::TOPICS;
use crate::driver::{self, Column, Warning};
use crate::error::{Error, Result};
use crate::files::Destination;
use crate::json::rounded;
use crate::plan::Summary;
use crate::sync::off_thread;
use crate::view::{self, ChartKind, Drawn, Wish};

pub const NAME: &str = "mssql_show";
pub const MOST_ROWS: usize = 10_000;
const DESCRIPTION: &str = "Show the user a picture: a chart or grid of read-only T-SQL, \
    a plan, a diagram of tables, or a diagnosis. You get only the first rows.";
const FIRST_ROWS: usize = 5;
const FIRST_CHARACTERS: usize = 200;
/// How many times the memory of its source a view takes, until it has been packed.
const DRAWING_COST: usize = 4;

arguments! {
    query: Option<String> = Kind::LongText,
    params: Params = Kind::Params,
    chart: Option<ChartKind> = Kind::Choice(ChartKind::VARIANTS),
    x: Option<String> = Kind::Text,
    y: Vec<String> = Kind::Texts,
    /// The column that splits y
    series: Option<String> = Kind::Text,
    title: Option<String> = Kind::Text,
    /// A plan resource
    plan: Option<String> = Kind::LongText,
    /// Names, or *
    tables: Vec<String> = Kind::Texts,
    /// Of mssql_diagnose
    topic: Option<String> = Kind::Text,
    query_id: Option<i64> = Kind::Count(LARGEST_QUERY_ID),
    /// Also save it, as NAME.html
    file: Option<String> = Kind::Text,
    overwrite: bool = Kind::Flag,
}

#[derive(Serialize)]
struct OfQuery<'a> {
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [Warning],
    drawn: Vec<Drawn>,
    columns: &'a [Column],
    first_rows: Vec<Vec<driver::Value>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    masked: &'a [String],
}

pub fn tool() -> Tool {
    tool_with(run)
}

/// The same arguments and hints, for a caller that puts the view somewhere of its own.
pub fn tool_with<F: Future<Output = Result<Reply>> + Send + 'static>(
    run: impl Fn(Call, Arguments) -> F + Send + Sync + 'static,
) -> Tool {
    Tool::new(NAME, DESCRIPTION, run)
        .with_timeout()
        .running_callers_sql()
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let destination = match &arguments.file {
        Some(name) => Some(destination_of(&call, name, arguments.overwrite).await?),
        None => None,
    };
    let shown = draw(&call, arguments).await?;
    shown.deliver(&call, destination).await
}

/// For a command, which writes to any path. Gives what its reader must know.
pub async fn save(
    call: &Call,
    arguments: Arguments,
    destination: Destination,
) -> Result<Vec<String>> {
    let shown = draw(call, arguments).await?;
    shown.save(call, destination).await?;
    let warnings = shown.facts["warnings"].as_array().into_iter().flatten();
    let warnings = warnings.filter_map(|it| Some(format!("Warning: {}", it["message"].as_str()?)));
    Ok(shown.notices.iter().cloned().chain(warnings).collect())
}

/// Each subject needs the tool that would give the model the same.
async fn draw(call: &Call, mut arguments: Arguments) -> Result<Shown> {
    let title = arguments.title.take();
    let wish = Wish {
        kind: arguments.chart,
        x: arguments.x,
        y: arguments.y,
        series: arguments.series,
    };
    let is_diagnosis = arguments.topic.is_some() || arguments.query_id.is_some();
    let mut shown = match (
        arguments.query,
        arguments.plan,
        &arguments.tables[..],
        is_diagnosis,
    ) {
        (Some(query), None, [], false) => of_query(call, query, arguments.params, wish).await?,
        (None, ..) if wish.is_given() => {
            let message = "`chart`, `x`, `y` and `series` are only for a `query`.";
            return Err(Error::invalid(message, "Leave them out, or give a query."));
        }
        (None, Some(plan), [], false) => of_plan(call, plan).await?,
        (None, None, names @ [_, ..], false) => tables::draw(call, names).await?,
        (None, None, [], true) => of_topic(call, arguments.topic, arguments.query_id).await?,
        _ => {
            return Err(Error::invalid(
                "This takes one of `query`, `plan`, `tables` and `topic`.",
                "For a query's plan, call mssql_explain_query, and give its `plan` here.",
            ));
        }
    };
    if let Some(title) = title {
        shown.title = title;
    }
    Ok(shown)
}

async fn of_query(call: &Call, query: String, params: Params, wish: Wish) -> Result<Shown> {
    call.require_query_tool("Showing a query")?;
    let arguments = query::Arguments {
        query,
        params,
        max_rows: Some(MOST_ROWS),
    };
    let answered = query::read::<Vec<driver::Value>>(call, &arguments).await?;
    let output = answered.output.value;
    charge_for_drawing(call, output.bytes()).await?;
    let drawing = output.clone();
    let (content, drawn) = off_thread(move || view::report(&drawing, &wish)).await?;

    let first = output.sets.first();
    let shortened = |row: &Vec<driver::Value>| {
        let values = row.iter().cloned();
        values.map(|it| it.shortened(FIRST_CHARACTERS)).collect()
    };
    let rows = first.iter().flat_map(|set| &set.rows).take(FIRST_ROWS);
    let facts = OfQuery {
        warnings: &output.remarks.warnings,
        drawn,
        columns: first.map_or(&[], |set| &set.columns),
        first_rows: rows.map(shortened).collect(),
        masked: &output.remarks.masked,
    };
    let mut shown = Shown::new(
        "Query result",
        Some(Place::of(&answered.database)),
        content,
        json!(facts),
    );
    shown.notices = Rows::notices(&output);
    shown.rows = Some(Rows::count(&output));
    // A cached result is as old as its reading.
    shown.age = answered.output.loaded.elapsed();
    Ok(shown)
}

async fn of_plan(call: &Call, plan: String) -> Result<Shown> {
    call.require_tool("mssql_explain_query", "Showing a plan")?;
    let xml = plans::xml_of(call, plan).await?;
    charge_for_drawing(call, xml.len()).await?;
    off_thread(move || {
        let mut summary = Summary::with_trees();
        summary.read(&xml)?;
        let warnings: Vec<Value> = summary.warnings().map(|it| it["type"].clone()).collect();
        let facts = json!({
            "statements": summary.statements.len(),
            "estimated_cost": rounded(summary.cost(), 6),
            "warnings": warnings,
        });
        Ok(Shown::new(
            "Execution plan",
            None,
            view::plan(&summary),
            facts,
        ))
    })
    .await
}

async fn of_topic(call: &Call, topic: Option<String>, query_id: Option<i64>) -> Result<Shown> {
    call.require_tool("mssql_diagnose", "Showing a diagnosis")?;
    let topic = topic.map(|typed| typed.trim().to_lowercase());
    if topic
        .as_ref()
        .is_some_and(|topic| !TOPICS.contains(&topic.as_str()))
    {
        let message = format!("`topic` takes one of {}.", TOPICS.join(", "));
        return Err(Error::invalid(message, "Correct it and call again."));
    }
    let arguments = diagnose::Arguments {
        topic,
        order_by: None,
        seconds: None,
        query_id,
        since: None,
        until: None,
        xml: None,
        point_in_time: None,
        limit: None,
    };
    let diagnosed = diagnose::diagnose(call, arguments).await?;
    let facts = json!(diagnosed);
    let content = view::diagnosis(&facts, diagnosed.notice.as_deref());
    let title = format!(
        "Diagnosis: {}",
        facts["topic"]
            .as_str()
            .unwrap_or_default()
            .replace('_', " ")
    );
    let mut shown = Shown::new(&title, Some(Place::of(call.database()?)), content, facts);
    shown.notices.extend(diagnosed.notice);
    Ok(shown)
}

async fn charge_for_drawing(call: &Call, source_bytes: usize) -> Result<()> {
    let mut charge = call.memory().charge();
    charge.reserve(DRAWING_COST * source_bytes).await?;
    call.memory().keep(charge);
    Ok(())
}
