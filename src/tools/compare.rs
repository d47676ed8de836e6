//! `mssql_compare`

use serde::Serialize;

use crate::actors::Target;
use crate::call::arguments::{Kind, arguments};
use crate::call::{Call, Place, Reply, Tool};
use crate::catalog::Gaps;
use crate::db::{Database, schemas};
use crate::error::{Code, Error, Result};
use crate::guard::{Reach, Script};
use crate::schema::{Comparison, Options, Owner};
use crate::sync::off_thread;
use crate::text::same_name;
use crate::tsql::ObjectName;

const DESCRIPTION: &str = "How this database's schema differs from a source's, and the script that \
    would make it match. It runs nothing.";

arguments! {
    source_connection: Option<String> = Kind::Text,
    source_database: Option<String> = Kind::Text,
    schema: Option<String> = Kind::Text,
    /// Only this object
    name: Option<String> = Kind::Text,
    /// Also script drops of tables and columns
    include_drops: bool = Kind::Flag,
}

#[derive(Serialize)]
struct Body {
    source: Place,
    #[serde(flatten)]
    gaps: Gaps,
    #[serde(flatten)]
    comparison: Comparison,
}

pub fn tool() -> Tool {
    Tool::new("mssql_compare", DESCRIPTION, run).with_timeout()
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let target = call.database()?;
    let source = source_of(&call, &arguments)?;
    let (theirs, ours) = schemas::load_pair(&source, target).await?;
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
    let body = Body {
        source: Place::of(&source),
        gaps,
        comparison,
    };
    Ok(Reply::about(target, body).notices(refusal))
}

fn source_of(call: &Call, arguments: &Arguments) -> Result<Database> {
    let target = call.database()?;
    let wanted = match (&arguments.source_connection, &arguments.source_database) {
        (None, None) => {
            return Err(Error::invalid(
                "No source is given.",
                "Give `source_connection`, `source_database` or both. mssql_list_databases lists them.",
            ));
        }
        (connection, database) => Target {
            connection: connection
                .clone()
                .or(Some(target.connection_name().to_owned())),
            database: database.clone(),
        },
    };
    let route = call.snapshot.find(&call.client.caller, &wanted)?;
    Ok(call
        .database_at(route)
        .with_timeout(target.deadline() - target.started))
}
