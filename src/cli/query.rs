//! `query`: read-only T-SQL from a shell, to the screen or to a file.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::output::{print, progress};
use crate::call::{Call, Client, Reply, Rows, Service};
use crate::driver::Warning;
use crate::error::{Error, Result};
use crate::files::{Destination, Format, Options, table};
use crate::identity::Caller;
use crate::text;
use crate::tools::{export, query, show};
use crate::view::ChartKind;

/// A tool's deadline is for an assistant that waits. A person can press Ctrl-C.
const EXPORT_TIME: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(clap::Args)]
pub struct Query {
    /// Read-only T-SQL. With - or none, it is read from standard input
    #[arg(allow_hyphen_values = true, conflicts_with = "file")]
    sql: Option<String>,
    /// Read the T-SQL from a file
    #[arg(long, value_name = "SCRIPT")]
    file: Option<PathBuf>,
    /// Text for the next ? or for @p1, @p2, …; the server converts it
    #[arg(long = "param", value_name = "VALUE", allow_hyphen_values = true)]
    texts: Vec<String>,
    /// Typed values, as a JSON array or as an object by name
    #[arg(long, value_name = "JSON", conflicts_with = "texts")]
    params: Option<String>,
    #[arg(long)]
    connection: Option<String>,
    #[arg(long)]
    database: Option<String>,
    /// At most 10000. With --output or --format there is no cap [default: 1000]
    #[arg(long, value_name = "N", conflicts_with_all = ["output", "format"])]
    max_rows: Option<String>,
    /// Write every row to this file, in the format that its name ends with. An .html page has at most 10000
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write every row in this format
    #[arg(long, requires_if("xlsx", "output"))]
    format: Option<Format>,
    /// In CSV, put no ' before text that a spreadsheet would run as a formula
    #[arg(long)]
    raw: bool,
    /// In a workbook, a name for each result set
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "output")]
    sheets: Vec<String>,
    #[command(flatten)]
    picture: Picture,
}

#[derive(clap::Args, serde::Serialize, Default, PartialEq)]
struct Picture {
    /// In a page, what to draw [default: what suits the columns]
    #[arg(long)]
    chart: Option<ChartKind>,
    #[arg(long, value_name = "COLUMN")]
    x: Option<String>,
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    y: Vec<String>,
    /// The column whose values split the chart
    #[arg(long, value_name = "COLUMN")]
    series: Option<String>,
    #[arg(long)]
    title: Option<String>,
}

impl Query {
    pub async fn run(self, service: &Arc<Service>, has_own_timeout: bool) -> Result<()> {
        let mut arguments = Map::new();
        let page = self
            .output
            .clone()
            .filter(|it| self.format.is_none() && show::is_page(it));
        let tool = if let Some(path) = page {
            if let Value::Object(picture) = json!(self.picture) {
                arguments = picture;
            }
            show::tool_with(move |call, arguments| as_page(call, arguments, path.clone()))
        } else if self.picture != Picture::default() {
            return Err(Error::invalid(
                "--chart, --x, --y, --series and --title are only for a page.",
                "Add --output NAME.html.",
            ));
        } else if let Some(options) = self.export_options(service)? {
            query::tool_with(move |call, arguments| {
                export(call, arguments, options.clone(), has_own_timeout)
            })
        } else {
            query::tool_with(as_tables)
        };
        arguments.insert("params".to_owned(), self.params()?);
        for (name, value) in [
            ("query", Some(self.text()?)),
            ("connection", self.connection),
            ("database", self.database),
            ("max_rows", self.max_rows),
        ] {
            if let Some(value) = value {
                arguments.insert(name.to_owned(), value.into());
            }
        }
        let client = Client {
            progress: progress(),
            ..Client::of(Caller::local())
        };
        let text = service.run(&tool, arguments, client).await?.into_page()?;
        if !text.is_empty() {
            print(&text);
        }
        Ok(())
    }

    fn params(&self) -> Result<Value> {
        match &self.params {
            None if self.texts.is_empty() => Ok(Value::Null),
            None => Ok(json!(self.texts)),
            Some(json) => serde_json::from_str(json).map_err(|cause| {
                let hint = r#"Write it as '[7, "text", null]', or pass each value with --param."#;
                Error::invalid(format!("--params is not JSON: {cause}."), hint)
            }),
        }
    }

    fn text(&self) -> Result<String> {
        let (source, text) = match (&self.file, self.sql.as_deref()) {
            (Some(path), _) => (path.display().to_string(), text::read_file(path)),
            (None, None) if std::io::stdin().is_terminal() => {
                let hint = "Give it as an argument, with --file, or on standard input.";
                return Err(Error::invalid("There is no query.", hint));
            }
            (None, None | Some("-")) => (
                "Standard input".to_owned(),
                text::read_all(std::io::stdin()),
            ),
            (None, Some(sql)) => return Ok(sql.to_owned()),
        };
        text.map_err(|cause| {
            Error::invalid(
                format!("{source} cannot be read: {cause}."),
                "Give a text that is saved as UTF-8 or UTF-16.",
            )
        })
    }

    fn export_options(&self, service: &Service) -> Result<Option<Options>> {
        let format = match (self.format, &self.output) {
            (Some(format), _) => format,
            (None, Some(path)) => Format::of(path).map_err(|error| {
                Error::from(error).with_hint("Or end it in .html, or give --format.")
            })?,
            (None, None) => return Ok(None),
        };
        let destination = match self.output.clone() {
            Some(path) => Destination::File {
                path,
                may_overwrite: true,
            },
            None => Destination::Stdout,
        };
        Ok(Some(Options {
            destination,
            format,
            is_raw: self.raw,
            max_bytes: service.settings().max_export_bytes,
            sheets: self.sheets.clone(),
        }))
    }
}

async fn as_tables(call: Call, arguments: query::Arguments) -> Result<Reply> {
    let output = query::read(&call, &arguments).await?.output.value;
    let mut blocks = vec![table::render(&output.sets)?];
    blocks.extend(
        output
            .remarks
            .messages
            .iter()
            .map(|message| table::printable(message)),
    );
    blocks.extend(Rows::notices(&output));
    blocks.extend(output.remarks.warnings.iter().map(warning_line));
    if output.sets.iter().any(|set| set.truncated) {
        blocks.push("--output and --format write every row.".to_owned());
    }
    Ok(Reply::Verbatim(
        blocks.join("\n\n").trim_start_matches('\n').to_owned(),
    ))
}

async fn as_page(call: Call, arguments: show::Arguments, path: PathBuf) -> Result<Reply> {
    let done = format!("Wrote {}.", path.display());
    let destination = Destination::File {
        path,
        may_overwrite: true,
    };
    for line in show::save(&call, arguments, destination)
        .await?
        .iter()
        .chain([&done])
    {
        let _ = writeln!(std::io::stderr(), "{}", table::printable(line));
    }
    Ok(Reply::Verbatim(String::new()))
}

fn warning_line(warning: &Warning) -> String {
    format!("Warning: {}", table::printable(&warning.message))
}

/// Everything but the rows goes to stderr, so that they can be piped.
async fn export(
    call: Call,
    arguments: query::Arguments,
    options: Options,
    has_own_timeout: bool,
) -> Result<Reply> {
    let mut database = call.database()?.clone();
    if !has_own_timeout {
        database = database.with_timeout(EXPORT_TIME);
    }
    let destination = options.destination.clone();
    let outcome = export::write(
        &call,
        &database,
        &arguments.query,
        &arguments.params,
        options,
    )
    .await?;

    let mut lines: Vec<String> = outcome
        .messages
        .iter()
        .map(|message| table::printable(message))
        .collect();
    lines.extend(outcome.notices());
    lines.extend(outcome.warnings.iter().map(warning_line));
    if let Destination::File { path, .. } = destination {
        let file = outcome.file;
        lines.push(format!(
            "Wrote {} rows to {} ({} bytes).",
            file.rows,
            path.display(),
            file.bytes
        ));
    }
    for line in lines {
        let _ = writeln!(std::io::stderr(), "{line}");
    }
    Ok(Reply::Verbatim(String::new()))
}
