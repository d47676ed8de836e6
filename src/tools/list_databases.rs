//! `mssql_list_databases`

use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;

use crate::call::{Call, Place, Reply, Tool, connections};
use crate::catalog::{Gaps, databases};
use crate::db::Database;
use crate::error::Result;
use crate::text::size;

const DESCRIPTION: &str = "List the connections, with their access mode and state, and the databases \
    on each. Every tool takes `connection` and `database` to choose among them.";
/// How long a silent server may hold up the list.
const PROBE_TIME: Duration = Duration::from_secs(4);

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    place: Option<Place>,
    connections: Vec<connections::Described>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    databases: Vec<Listed<'a>>,
    #[serde(flatten)]
    gaps: Gaps,
}

#[derive(Serialize)]
struct Listed<'a> {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    connection: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    recovery_model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    compatibility_level: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<String>,
}

pub fn tool() -> Tool {
    Tool::new("mssql_list_databases", DESCRIPTION, run)
}

async fn run(call: Call, (): ()) -> Result<Reply> {
    let all = &call.snapshot.connections;
    let mut asked = Vec::new();
    if call.is_targeted || all.is_empty() {
        asked.push(call.database()?.clone());
    } else {
        for connection in all {
            let database = call.database_at(connection.route(&call.client.caller, None)?);
            asked.push(database.within(PROBE_TIME).impatient());
        }
    }

    let mut databases = Vec::new();
    let mut gaps = Gaps::default();
    let listings = asked.iter().map(|database| list(database, all.len() > 1));
    for (listed, own_gaps) in join_all(listings).await {
        databases.extend(listed);
        gaps.0.extend(own_gaps.0);
    }
    Ok(Reply::new(Body {
        place: (asked.len() == 1).then(|| Place::of(&asked[0])),
        connections: all.iter().map(|each| connections::describe(each)).collect(),
        databases,
        gaps,
    })
    .notices(call.runtime.router.reload_notice()))
}

async fn list(database: &Database, is_one_of_several: bool) -> (Vec<Listed<'_>>, Gaps) {
    let mut gaps = Gaps::default();
    let mut found = databases::load(database, &mut gaps)
        .await
        .unwrap_or_else(|error| {
            gaps.add("databases", error.message, None);
            Vec::new()
        });
    found.retain(|each| database.policy().allows_database(&each.name));

    let connection = is_one_of_several.then(|| database.connection_name());
    if let Some(name) = connection {
        for gap in &mut gaps.0 {
            gap.section += &format!(" of {name}");
        }
    }
    let listed = found.into_iter().map(|each| Listed {
        name: each.name,
        connection,
        state: each.state,
        recovery_model: each.recovery_model,
        compatibility_level: each.compatibility_level,
        size: each.kilobytes.map(size),
    });
    (listed.collect(), gaps)
}
