//! `selftest`: a line for each check as it ends, and a report to send in.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::output::print;
use crate::actors::Target;
use crate::call::Service;
use crate::error::{Error, Result};
use crate::selftest::{self, Line, Outcome};
use crate::text::one_line;

#[derive(clap::Args)]
pub struct Selftest {
    #[arg(long)]
    connection: Option<String>,
    #[arg(long)]
    database: Option<String>,
    /// Write the results as JSON for a bug report, with no name or value of yours
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl Selftest {
    /// Gives whether nothing failed.
    pub async fn run(self, service: &Arc<Service>) -> Result<bool> {
        let target = Target {
            connection: self.connection,
            database: self.database,
        };
        let database = service.local_database(&target)?;
        let report = Box::pin(selftest::run(service, database, &|line| {
            print(&shown(line))
        }))
        .await?;
        let count = |outcome| {
            report
                .checks
                .iter()
                .filter(|it| it.result == outcome)
                .count()
        };
        let failed = count(Outcome::Fail);
        print(&format!(
            "{} passed, {failed} failed, {} skipped",
            count(Outcome::Pass),
            count(Outcome::Skipped)
        ));
        if let Some(path) = &self.report {
            save(path, &report)?;
        }
        Ok(failed == 0)
    }
}

fn shown(line: &Line) -> String {
    let result: &str = line.result.into();
    let number = line.number.map(|number| format!("Error {number}."));
    let words = format!(
        "{} {} {}",
        line.reason,
        number.unwrap_or_default(),
        line.detail
    );
    let text = format!("{result:<9}{:<36} {}", line.name, one_line(&words));
    text.trim_end().to_owned()
}

fn save(path: &Path, report: &selftest::Report) -> Result<()> {
    let text = serde_json::to_string_pretty(report).expect("a report is plain data");
    std::fs::write(path, text + "\n").map_err(|cause| {
        Error::invalid(
            format!("{} cannot be written: {cause}.", path.display()),
            "Give --report a file in a folder that exists.",
        )
    })
}
