//! `mssql-mcp selftest`: tries, on the user's own server and with their login, each thing that this program believes of it.
//!
//! It must be harmless on production. It makes only temporary objects, reads no row of a user's table, and only compiles
//! what could be costly.

mod bench;
mod queries;
mod sessions;
mod types;
mod values;
mod verdict;
mod writes;

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::time::timeout;

use self::bench::Bench;
pub use self::queries::all as own_queries;
use self::verdict::{Check, Flaw};
pub use self::verdict::{Line, Outcome};
use crate::call::Service;
use crate::db::Database;
use crate::error::Result;
use crate::quirks::Engine;

const LEAST_TIME: Duration = Duration::from_secs(120);
/// One check may take this part of the whole time, so that one which hangs leaves time for the rest.
const SHARES: u32 = 8;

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

/// Runs checks one after another, and keeps their lines.
struct Runner<'a> {
    bench: &'a Bench,
    time_for_each: Duration,
    lines: Vec<Line>,
    /// How many checks came after the deadline.
    not_run: usize,
    show: &'a dyn Fn(&Line),
}

/// `show` gets each line as soon as it is known. An error means that the server could not be reached.
pub async fn run(
    service: &Arc<Service>,
    database: Database,
    show: &dyn Fn(&Line),
) -> Result<Report> {
    let time = database.policy().request_timeout.max(LEAST_TIME);
    let bench = Bench::new(service, database.with_timeout(time).impatient()).await?;
    let mut runner = Runner {
        bench: &bench,
        time_for_each: time / SHARES,
        lines: Vec::new(),
        not_run: 0,
        show,
    };
    sessions::check_all(&mut runner).await;
    let samples = values::check_all(&mut runner).await;
    writes::check_all(&mut runner, &samples).await;
    queries::check_all(&mut runner).await;
    if runner.not_run > 0 {
        let reason = format!(
            "{} checks were not run in time. --query-timeout 300 allows more.",
            runner.not_run
        );
        runner.add("selftest/time", Err(Flaw::Untrue(reason)));
    }
    Ok(Report {
        mssql_mcp: env!("CARGO_PKG_VERSION"),
        system: std::env::consts::OS,
        server_version: bench.server.version.clone(),
        engine_edition: bench.server.edition,
        is_babelfish: bench.server.engine == Engine::Babelfish,
        is_sysadmin: bench.server.is_sysadmin,
        checks: runner.lines,
    })
}

impl Runner<'_> {
    /// Gives whether it passed. Dropping a check that runs out of time stops it on the server too.
    async fn check(&mut self, name: &str, work: impl Future<Output = Check>) -> bool {
        let time = self.bench.database.time_left().min(self.time_for_each);
        if time.is_zero() {
            self.not_run += 1;
            return false;
        }
        let outcome = timeout(time, Box::pin(work)).await;
        let late = || Err(Flaw::Untrue("It did not end in time.".to_owned()));
        self.add(name, outcome.unwrap_or_else(|_| late()))
    }

    fn add(&mut self, name: &str, checked: Check) -> bool {
        let line = Line::of(name, checked, &self.bench.server);
        (self.show)(&line);
        let has_passed = line.result == Outcome::Pass;
        self.lines.push(line);
        has_passed
    }
}
