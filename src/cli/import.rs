//! `import`: a file into a table, from a shell.

use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::exchange::{Callee, Exchange, shown};
use super::output::print;
use crate::call::Service;
use crate::config::MAX_TIMEOUT_SECONDS;
use crate::error::Result;
use crate::tools::modify_rows;

#[derive(clap::Args)]
pub struct Import {
    /// A CSV, JSON Lines or Excel file
    file: PathBuf,
    /// Such as sales.Orders
    table: String,
    /// Update the rows whose key is in the table, and insert the others
    #[arg(long, conflicts_with = "create_table")]
    upsert: bool,
    /// Load a heading or a position into this column, or skip it if COLUMN is empty
    #[arg(long = "column", value_name = "HEADING=COLUMN", value_parser = heading_and_column)]
    columns: Vec<(String, String)>,
    #[command(flatten)]
    passed: Passed,
}

/// Each of these is the argument of `mssql_modify_rows` that has its name.
#[derive(clap::Args, Serialize)]
struct Passed {
    #[arg(long)]
    connection: Option<String>,
    #[arg(long)]
    database: Option<String>,
    /// Make the table too, with types that fit every row
    #[arg(long)]
    create_table: bool,
    /// The columns that --upsert matches on, or the primary key of a new table
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    key: Vec<String>,
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// Where the table is, with its header, such as A5:F15
    #[arg(long, value_name = "CELLS")]
    range: Option<String>,
    /// Such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// One character, tab or none
    #[arg(long, value_name = "CHARACTER")]
    separator: Option<String>,
    #[arg(long, value_name = "MARK", value_parser = [".", ","])]
    decimal_mark: Option<String>,
    #[arg(long, value_name = "ORDER", value_parser = ["dmy", "mdy"])]
    date_order: Option<String>,
    /// The text that stands for NULL
    #[arg(long, value_name = "TEXT")]
    null_text: Option<String>,
    /// Whether the first row is a header
    #[arg(long, value_name = "BOOL")]
    header: Option<bool>,
    /// Whether the CSV is this program's export, which has an apostrophe before each formula
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    unescape: Option<bool>,
    /// Round values that do not fit their columns
    #[arg(long)]
    round: bool,
    /// Only preview
    #[arg(long)]
    dry_run: bool,
    /// Commit without asking, where previews are turned off
    #[arg(long)]
    confirmed: bool,
}

impl Import {
    pub async fn run(self, service: &Service, has_own_timeout: bool) -> Result<ExitCode> {
        let mut arguments = self.arguments();
        // A call's usual deadline is for an assistant that waits. A person can press Ctrl-C.
        if !has_own_timeout {
            arguments.insert("timeout".to_owned(), MAX_TIMEOUT_SECONDS.into());
        }
        let exchange = Exchange {
            service,
            callee: Callee::Own(&modify_rows::tool_for(Some(self.file))),
            wants_all_pages: true,
        };
        let (pages, code) = exchange.run(arguments).await?;
        for page in pages.lines() {
            let mut page: Map<String, Value> = serde_json::from_str(page).unwrap_or_default();
            page.shift_remove("preview_token");
            print(&shown(page));
        }
        Ok(code)
    }

    fn arguments(&self) -> Map<String, Value> {
        let mut arguments = json!(self.passed);
        let columns = self.columns.iter().cloned();
        arguments["columns"] = Value::from_iter(columns);
        arguments["action"] = json!(if self.upsert { "upsert" } else { "insert" });
        arguments["file"] = json!(self.file.to_string_lossy());
        arguments["table_name"] = json!(self.table);
        serde_json::from_value(arguments).expect("a struct is an object")
    }
}

fn heading_and_column(text: &str) -> Result<(String, String), &'static str> {
    let (heading, column) = text.rsplit_once('=').ok_or("it has no =")?;
    Ok((heading.to_owned(), column.to_owned()))
}
