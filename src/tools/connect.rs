//! `mssql_connect`

use serde::Serialize;

use crate::call::arguments::{Kind, arguments};
use crate::call::{Call, Needs, Reply, Tool, connections};
use crate::config::{Address, ConnectionSettings};
use crate::error::Result;

const DESCRIPTION: &str = "Add a read-only connection to another server, with a SQL login, until this \
    server stops. Other tools then take its name as `connection`.";

arguments! {
    name: String = Kind::Text,
    /// host, host,port or host\INSTANCE
    host: String = Kind::Text,
    port: Option<u16> = Kind::Count(65_535),
    database: Option<String> = Kind::Text,
    user: String = Kind::Text,
    password: String = Kind::Text,
}

#[derive(Serialize)]
struct Body {
    version: Option<String>,
    connections: [connections::Described; 1],
}

pub fn tool() -> Tool {
    Tool::new("mssql_connect", DESCRIPTION, run).needing(Needs::UnlockedConnections)
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let router = &call.runtime.router;
    let settings = ConnectionSettings::added(
        &call.snapshot.settings,
        arguments.name.trim(),
        Address::parse(arguments.host.trim(), arguments.port, "`host`")?,
        arguments.database.as_deref(),
        (&arguments.user, &arguments.password),
    )?;
    // It is tried before it is added, so that a failure does not cost the one that it would replace.
    let connection = router.open(settings).await?;
    let database = call
        .database_at(connection.route(&call.client.caller, None)?)
        .impatient();
    let version = database.server().await?.version.clone();
    router.add(&connection).await?;

    let connections = [connections::describe(&connection)];
    Ok(Reply::about(
        &database,
        Body {
            version,
            connections,
        },
    ))
}
