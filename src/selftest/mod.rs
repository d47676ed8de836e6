//! `mssql-mcp selftest`: tries, on the user's own server and with their login, each thing that this program believes of it.
//!
//! It must be harmless on production. It makes only temporary objects, reads no row of a user's table, and only compiles
//! what could be costly.

mod bench;
mod queries;
mod runner;
mod sessions;
mod types;
mod values;
mod verdict;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use self::bench::Bench;
pub use self::queries::all as own_queries;
use self::runner::Runner;
pub use self::verdict::{Line, Outcome};
use crate::call::Service;
use crate::db::Database;
use crate::error::Result;
use crate::quirks::Engine;

const LEAST_TIME: Duration = Duration::from_secs(120);

/// For a bug report. It holds no name and no value of the user's.
#[derive(Serialize)]
pub struct Report {
    mssql_mcp: &'static str,
    system: &'static str,
    server_version: Option<String>,
    engine_edition: Option<u32>,
    is_babelfish: bool,
    is_sysadmin: bool,
    pub checks: Vec<Line>,
}

/// `show` gets each line as soon as it is known. An error means that the server could not be reached.
pub async fn run(
    service: &Arc<Service>,
    database: Database,
    show: &dyn Fn(&Line),
) -> Result<Report> {
    let time = database.policy().request_timeout.max(LEAST_TIME);
    let bench = Bench::new(service, database.with_timeout(time).impatient()).await?;
    let mut runner = Runner::new(&bench, time, show);
    sessions::check_all(&mut runner).await;
    let samples = values::check_all(&mut runner).await;
    writes::check_all(&mut runner, &samples).await;
    queries::check_all(&mut runner).await;
    Ok(Report {
        mssql_mcp: env!("CARGO_PKG_VERSION"),
        system: std::env::consts::OS,
        server_version: bench.server.version.clone(),
        engine_edition: bench.server.edition,
        is_babelfish: bench.server.engine == Engine::Babelfish,
        is_sysadmin: bench.server.is_sysadmin,
        checks: runner.finish(),
    })
}
