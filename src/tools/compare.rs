//! `mssql_compare`

use serde::Serialize;
use serde_json::{Map, Value};

use crate::call::arguments::{Kind, arguments};
use crate::call::{Call, Params, Place, Reply, Sides, Tool};
use crate::catalog::Gaps;
use crate::db::{names, schemas};
use crate::error::{Code, Error, Result};
use crate::guard::{Reach, Script};
use crate::json::rounded;
use crate::rows::compare::{self, Choice, Pair, Query, Report};
use crate::rows::{Tables, filter};
use crate::schema::{Comparison, Options, Owner};
use crate::sync::off_thread;
use crate::text::same_name;
use crate::tsql::ObjectName;

const DESCRIPTION: &str = "How this database differs from a source: its schema, with the script that \
    would make it match; its rows; or the results of two queries, which proves a rewrite. It changes nothing.";
const ROWS_NOT_COMPARED: &str = "Only the schemas were compared. `rows` compares the rows.";
const NOT_REACHED: &str =
    "The time ran out before the tables in `not_reached`. Give each as `name`, or raise `timeout`.";
const NO_EXAMPLES: &str = "For examples of a table's differences, give its `name`.";
const PARTLY_COMPARED: &str = "The columns under a table's `not_compared` may differ too.";

arguments! {
    source_connection: Option<String> = Kind::Text,
    source_database: Option<String> = Kind::Text,
    schema: Option<String> = Kind::Text,
    /// Only this object
    name: Option<String> = Kind::Text,
    /// Also script drops of tables and columns
    include_drops: bool = Kind::Flag,
    /// Compare rows, not the schema
    rows: bool = Kind::Flag,
    /// Columns to match rows on
    key: Vec<String> = Kind::Texts,
    filters: Vec<Map<String, Value>> = Kind::Objects(filter::schema),
    query: Option<String> = Kind::LongText,
    /// Runs on the source, or else here
    source_query: Option<String> = Kind::LongText,
    params: Params = Kind::Params,
}

#[derive(Serialize)]
struct OfSchemas {
    source: Place,
    #[serde(flatten)]
    gaps: Gaps,
    #[serde(flatten)]
    comparison: Comparison,
}

#[derive(Serialize)]
struct OfRows<T> {
    source: Place,
    #[serde(flatten)]
    found: T,
}

#[derive(Serialize)]
struct OfQueries {
    source: Place,
    seconds: Seconds,
    same_order: Option<bool>,
    #[serde(flatten)]
    report: Report,
}

#[derive(Serialize)]
struct Seconds {
    query: Value,
    source_query: Value,
}

#[derive(Clone, Copy, PartialEq)]
enum Subject {
    Schemas,
    AllTables,
    Table,
    Queries,
}

pub fn tool() -> Tool {
    Tool::new("mssql_compare", DESCRIPTION, run).with_long_work()
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let subject = subject_of(&arguments)?;
    if subject != Subject::Schemas {
        call.require_query_tool("Comparing rows")?;
    }
    let source = (
        arguments.source_connection.as_deref(),
        arguments.source_database.as_deref(),
    );
    let sides = match source {
        (None, None) if subject == Subject::Queries => Sides {
            here: call.database()?.clone(),
            source: call.database()?.clone(),
        },
        (connection, database) => call.sides(connection, database)?,
    };
    match subject {
        Subject::Schemas => schemas(&sides, arguments).await,
        Subject::AllTables => Box::pin(all_tables(&call, &sides, arguments)).await,
        Subject::Table => Box::pin(table(&call, &sides, arguments)).await,
        Subject::Queries => Box::pin(queries(&call, &sides, arguments)).await,
    }
}

/// Refuses an argument that would be ignored.
fn subject_of(arguments: &Arguments) -> Result<Subject> {
    let has_key_or_filters = !arguments.key.is_empty() || !arguments.filters.is_empty();
    let subject = match &arguments.name {
        _ if arguments.query.is_some() || arguments.source_query.is_some() => Subject::Queries,
        Some(_) if arguments.rows => Subject::Table,
        None if arguments.rows => Subject::AllTables,
        _ => Subject::Schemas,
    };
    let problem = match subject {
        Subject::Queries
            if arguments.name.is_some()
                || arguments.schema.is_some()
                || !arguments.filters.is_empty() =>
        {
            "`name`, `schema` and `filters` do not go with `query`."
        }
        Subject::Schemas | Subject::AllTables if has_key_or_filters => {
            "`key` and `filters` need `rows` and a table's `name`."
        }
        _ if subject != Subject::Queries && !arguments.params.typed(0)?.is_empty() => {
            "`params` needs `query`."
        }
        _ if subject != Subject::Schemas && arguments.include_drops => {
            "`include_drops` goes only with a comparison of schemas."
        }
        _ => return Ok(subject),
    };
    Err(Error::invalid(problem, "Correct it and call again."))
}

async fn table(call: &Call, sides: &Sides, arguments: Arguments) -> Result<Reply> {
    let typed = arguments.name.unwrap_or_default();
    let name = names::parse(&sides.here, &typed, &arguments.schema.into()).await?;
    let (tables, rows) = Pair::find(&sides.map(Tables::of), &name).await?;
    let pair = Pair::new(sides, tables, &arguments.key, &call.client.progress)?;
    if arguments.filters.is_empty() {
        pair.require_room(rows)?;
    }
    let report = pair
        .report_with_examples(Choice::Filters(&arguments.filters))
        .await?;
    let notices = report.notices();
    let body = OfRows {
        source: Place::of(&sides.source),
        found: report,
    };
    Ok(Reply::about(&sides.here, body).notices(notices))
}

async fn all_tables(call: &Call, sides: &Sides, arguments: Arguments) -> Result<Reply> {
    let all = compare::all_tables(sides, &arguments.schema.into(), &call.client.progress).await?;
    let body = OfRows {
        source: Place::of(&sides.source),
        found: &all,
    };
    Ok(Reply::about(&sides.here, body)
        .notice_if(!all.not_reached.is_empty(), NOT_REACHED)
        .notice_if(all.tables.iter().any(|it| !it.equal), NO_EXAMPLES)
        .notice_if(
            all.tables.iter().any(|it| !it.not_compared.is_empty()),
            PARTLY_COMPARED,
        ))
}

async fn queries(call: &Call, sides: &Sides, arguments: Arguments) -> Result<Reply> {
    let has_source = arguments.source_connection.is_some() || arguments.source_database.is_some();
    let (query, source_query) = match (&arguments.query, &arguments.source_query) {
        (Some(query), Some(source_query)) => (query, source_query),
        (Some(query), None) if has_source => (query, query),
        _ => {
            return Err(Error::invalid(
                "There is only one query to compare.",
                "Give both `query` and `source_query`, or `query` and a source to run it on too.",
            ));
        }
    };
    let both = Sides {
        here: Query::check("query", &sides.here, query, &arguments.params).await?,
        source: Query::check(
            "source_query",
            &sides.source,
            source_query,
            &arguments.params,
        )
        .await?,
    };
    let outcome = compare::queries(&both, &arguments.key, &call.client.progress).await?;
    let notices = outcome.report.notices();
    let body = OfQueries {
        source: Place::of(&sides.source),
        seconds: Seconds {
            query: rounded(outcome.times.here.as_secs_f64(), 3),
            source_query: rounded(outcome.times.source.as_secs_f64(), 3),
        },
        same_order: outcome.same_order,
        report: outcome.report,
    };
    Ok(Reply::about(&sides.here, body).notices(notices))
}

async fn schemas(sides: &Sides, arguments: Arguments) -> Result<Reply> {
    let (target, source) = (&sides.here, &sides.source);
    let (theirs, ours) = schemas::load_pair(source, target).await?;
    let mut gaps = Gaps::default();
    for (side, schema) in [("source", &theirs), ("target", &ours)] {
        for gap in &schema.gaps.0 {
            gaps.add(
                &format!("{} in the {side}", gap.section),
                &gap.reason,
                gap.grant.clone(),
            );
        }
    }
    let allowlist = target.policy().databases.clone();
    let comparing = move || {
        let name = arguments.name.as_deref().map(ObjectName::parse);
        let schema = name
            .as_ref()
            .and_then(|name| name.schema.clone())
            .or(arguments.schema);
        let is_wanted = |owner: &Owner| {
            schema
                .as_ref()
                .is_none_or(|schema| same_name(schema.trim_matches(['[', ']']), owner.schema()))
                && name
                    .as_ref()
                    .is_none_or(|name| same_name(&name.name, &owner.name.name))
        };
        if (name.is_some() || schema.is_some())
            && !theirs.has_any(&is_wanted)
            && !ours.has_any(&is_wanted)
        {
            return Err(Error::new(
                Code::NotFound,
                "Neither database has anything with that `schema` and `name`.",
                "mssql_search_schema finds names.",
            ));
        }
        let options = Options {
            is_wanted: &is_wanted,
            includes_drops: arguments.include_drops,
            allowlist: allowlist.as_deref(),
        };
        let comparison = Comparison::of(&theirs, &ours, &options);
        let checked = Script::check(&comparison.script, Reach::Schema, options.allowlist);
        let refusal = checked.err().filter(|_| !comparison.script.is_empty());
        Ok((comparison, refusal))
    };
    let (comparison, refusal) = off_thread(comparing).await?;
    let refusal = refusal.map(|refusal| format!("mssql_execute_ddl will not take this script whole. {refusal} Compare one `schema` or `name` at a time."));
    let body = OfSchemas {
        source: Place::of(source),
        gaps,
        comparison,
    };
    Ok(Reply::about(target, body)
        .notice(ROWS_NOT_COMPARED)
        .notices(refusal))
}
