//! `mssql_explain_query`

use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::VariantNames;

use crate::call::arguments::{Kind, arguments};
use crate::call::{Call, Params, Place, Reply, Tool, check, mend, plans};
use crate::catalog::Grant;
use crate::db::rows;
use crate::db::rows::Want;
use crate::driver::{Collector, Limits, Meaning};
use crate::error::{Code, Error, Result};
use crate::json::rounded;
use crate::plan::{self, Summary};
use crate::sync::off_thread;

const DESCRIPTION: &str = "Why a query is slow: its plan's costliest operators, warnings with remedies, \
    and missing indexes. The query is not run unless `actual` is set.";
/// The rows of an actual run are read and dropped.
const LIMITS: Limits = Limits {
    max_rows: 0,
    max_bytes: plan::MAX_BYTES,
    max_value_bytes: Some(0),
};

arguments! {
    query: Option<String> = Kind::LongText,
    /// Instead of a query: a .sqlplan's text, or a plan resource
    plan_xml: Option<String> = Kind::LongText,
    params: Params = Kind::Params,
    /// Run it, for real row counts and times
    actual: bool = Kind::Flag,
    format: Option<Format> = Kind::Choice(Format::VARIANTS),
}

#[derive(PartialEq, Deserialize, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Summary,
    Xml,
}

#[derive(Serialize)]
struct AsXml {
    #[serde(flatten)]
    place: Option<Place>,
    xml: String,
}

#[derive(Serialize)]
struct AsSummary<'a> {
    #[serde(flatten)]
    place: Option<Place>,
    estimated_cost: Value,
    plan: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    top_operators: Vec<&'a Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    missing_indexes: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    statements: Vec<&'a Value>,
}

/// Execution plans as XML, and where they came from.
struct Plans {
    xml: Vec<String>,
    place: Option<Place>,
    ignore_values: bool,
}

pub fn tool() -> Tool {
    Tool::new("mssql_explain_query", DESCRIPTION, run)
        .with_timeout()
        .running_callers_sql()
        .with_costly_flag("actual")
}

async fn run(call: Call, mut arguments: Arguments) -> Result<Reply> {
    let Plans {
        xml,
        place,
        ignore_values,
    } = match (arguments.plan_xml.take(), &arguments.query) {
        (None, Some(text)) => fetch(&call, text, &arguments).await?,
        (Some(xml), None) => Plans {
            xml: vec![plans::xml_of(&call, xml).await?],
            place: None,
            ignore_values: false,
        },
        _ => {
            return Err(Error::invalid(
                "Give either `query` or `plan_xml`.",
                "`query` asks the server for a plan; `plan_xml` reads a saved one.",
            ));
        }
    };
    let (summary, xml) = off_thread(move || summarize(&xml)).await?;
    let reply = if arguments.format == Some(Format::Xml) {
        Reply::new(AsXml { place, xml })
    } else {
        Reply::new(AsSummary {
            place,
            estimated_cost: rounded(summary.cost(), 6),
            plan: plans::keep(&call, xml).await,
            top_operators: summary.top_operators(),
            warnings: summary.warnings().collect(),
            missing_indexes: summary.missing_indexes(),
            statements: summary
                .statements
                .iter()
                .map(|statement| &statement.described)
                .collect(),
        })
    };
    Ok(reply.notice_if(
        ignore_values,
        "An estimated plan does not see parameter values. `actual` does.",
    ))
}

fn summarize(plans: &[String]) -> Result<(Summary, String)> {
    let mut summary = Summary::default();
    for xml in plans {
        summary.read(xml)?;
    }
    Ok((summary, plans.join("\n")))
}

async fn fetch(call: &Call, text: &str, arguments: &Arguments) -> Result<Plans> {
    let database = call.database()?;
    let read = check::read(database, text).await?;
    let params = arguments.params.typed(read.placeholders())?;
    let want = if arguments.actual {
        Want::ActualPlan
    } else {
        Want::EstimatedPlan
    };
    let mut dropped = <Collector>::new(LIMITS);
    match rows::read_into(database, want, &read, &params, LIMITS, &mut dropped).await {
        Ok(remarks) if remarks.plans.is_empty() => Err(Error::new(
            Code::Unsupported,
            "The server returned no plan.",
            "A query that reads no table has no plan. On a server that gives none, save one \
             elsewhere and pass it as `plan_xml`.",
        )),
        Ok(remarks) => Ok(Plans {
            xml: remarks.plans,
            place: Some(Place::of(&rows::last_database(database, &read)?)),
            ignore_values: !arguments.actual && !params.is_empty(),
        }),
        Err(error) if error.meaning() == Some(Meaning::DatabasePermissionDenied) => {
            let grant = Grant::Showplan.statement(&*database.server().await?);
            Err(error.with_hint(format!("Ask a DBA to run: {grant}")))
        }
        Err(error) => Err(mend::read_error(call.database()?, error, text, &read).await),
    }
}
