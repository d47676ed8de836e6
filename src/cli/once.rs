//! `call`: one tool call from a shell.

use std::process::ExitCode;

use serde_json::{Map, Value};

use super::exchange::{Callee, Exchange};
use super::output::print;
use crate::call::Service;
use crate::error::{Error, Result};

#[derive(clap::Args)]
pub struct Call {
    /// Such as mssql_list_tables
    tool: String,
    /// A JSON object, or - to read one from stdin
    #[arg(default_value = "{}")]
    arguments: String,
    /// Print every page, one to a line; a cursor does not outlive this process
    #[arg(long)]
    all_pages: bool,
}

impl Call {
    /// A tool's error is its reply too, so it goes to stdout.
    pub async fn run(self, service: &Service) -> ExitCode {
        match self.reply(service).await {
            Ok((pages, code)) => {
                print(&pages);
                code
            }
            Err(error) => {
                print(&error.to_json());
                ExitCode::FAILURE
            }
        }
    }

    async fn reply(&self, service: &Service) -> Result<(String, ExitCode)> {
        let exchange = Exchange {
            service,
            callee: Callee::Named(&self.tool),
            wants_all_pages: self.all_pages,
        };
        exchange.run(self.parsed_arguments()?).await
    }

    fn parsed_arguments(&self) -> Result<Map<String, Value>> {
        let parsed = if self.arguments == "-" {
            serde_json::from_reader(std::io::stdin().lock())
        } else {
            serde_json::from_str(&self.arguments)
        };
        parsed.map_err(|error| {
            let place = format!("line {}, column {}", error.line(), error.column());
            Error::invalid(
                format!("The arguments are not a JSON object ({place})."),
                r#"Write '{"name": "value"}'."#,
            )
        })
    }
}
