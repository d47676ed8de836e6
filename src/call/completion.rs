//! The names that a client may offer while its user types an argument.

use std::time::Duration;

use super::Service;
use crate::actors::{Arrival, Target};
use crate::catalog::{Gaps, Wanted, databases};
use crate::config::{ConnectionSettings, Settings};
use crate::db::{Database, names};
use crate::error::Result;
use crate::identity::Caller;
use crate::text::same_name;

/// Completion runs on each keystroke, so it must not wait out an outage.
const COMPLETION_TIME: Duration = Duration::from_secs(3);

/// What may stand for `database` without asking any server.
pub fn configured_databases(settings: &Settings) -> Vec<String> {
    let own_name = |connection: &ConnectionSettings| match &connection.database {
        Some(database) if settings.connections.len() == 1 => database.clone(),
        _ => connection.name.clone(),
    };
    settings.connections.iter().map(own_name).collect()
}

/// Every value that a resource's or a prompt's `argument` could take, given those already chosen.
pub async fn candidates(
    service: &Service,
    caller: &Caller,
    argument: &str,
    database: Option<String>,
    schema: Option<&str>,
) -> Result<Vec<String>> {
    let snapshot = service.seen_by(caller);
    if !snapshot.settings.tools.has("mssql_list_tables") {
        return Ok(Vec::new());
    }
    let arrival = Arrival {
        caller: caller.clone(),
        target: Target {
            connection: None,
            database: if argument == "database" {
                None
            } else {
                database
            },
        },
        timeout: Some(COMPLETION_TIME),
        joins_queue: true,
        is_job: false,
        argument_bytes: 0,
    };
    let admission = service
        .runtime
        .router
        .admit(snapshot.clone(), arrival)
        .await?;
    let route = admission.route.clone();
    let database = route.map(|route| Database::new(admission, route).impatient());
    let wanted = match argument {
        "database" => return Ok(database_names(&snapshot.settings, database.ok()).await),
        "table" | "tables" => Wanted::TableOrView,
        "schema" | "name" => Wanted::Any,
        _ => return Ok(Vec::new()),
    };
    let index = names::index(&database?).await?.value;
    if argument == "schema" {
        return Ok(index.schemas().into_iter().map(str::to_owned).collect());
    }
    let objects = index.objects.iter().map(|indexed| &indexed.object);
    let objects = objects
        .filter(|object| wanted.takes(object.kind))
        .filter(|object| schema.is_none_or(|schema| same_name(schema, &object.schema)));
    Ok(objects.map(|object| object.name.clone()).collect())
}

async fn database_names(settings: &Settings, database: Option<Database>) -> Vec<String> {
    let mut names = configured_databases(settings);
    let Some(database) = database else {
        return names;
    };
    let configured = names.len();
    for found in databases::load(&database, &mut Gaps::default())
        .await
        .unwrap_or_default()
    {
        let is_known = names[..configured]
            .iter()
            .any(|known| same_name(known, &found.name));
        if database.policy().allows_database(&found.name) && !is_known {
            names.push(found.name);
        }
    }
    names
}
