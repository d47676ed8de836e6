//! `call`: one tool call from a shell.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::output::print;
use crate::call::arguments::as_flag;
use crate::call::{Answer, Client, Confirmation, Response, Service};
use crate::error::{Error, Result};
use crate::identity::Caller;
use crate::sync::off_thread;

/// The exit code of a write that was not committed, so that a script does not go on as if it was.
const NOT_COMMITTED: u8 = 3;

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
    pub async fn run(self, service: &Arc<Service>) -> ExitCode {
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

    async fn reply(&self, service: &Arc<Service>) -> Result<(String, ExitCode)> {
        let arguments = self.parsed_arguments()?;
        let has_person = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        let settings = service.settings();
        let mut tools = service.listed(&settings).into_iter();
        let has_preview = tools.any(|tool| tool.name == self.tool && tool.takes("preview_token"));
        let is_set = |flag: &str| arguments.get(flag).cloned().and_then(as_flag) == Some(true);
        let is_confirmed = is_set("confirmed");
        // A procedure has no `dry_run`. Without `confirmed`, it is run for its rows.
        let wants_commit = (has_preview || is_confirmed) && !is_set("dry_run");
        let pages = if has_person && wants_commit && !is_confirmed {
            self.preview_and_ask(service, arguments).await?
        } else {
            self.call(service, &arguments, Confirmation::CannotAsk)
                .await?
                .into_page()?
        };
        let code = if wants_commit && is_uncommitted(&pages) {
            ExitCode::from(NOT_COMMITTED)
        } else {
            ExitCode::SUCCESS
        };
        Ok((pages, code))
    }

    /// A token does not outlive this process, so the whole exchange happens here.
    async fn preview_and_ask(
        &self,
        service: &Arc<Service>,
        mut arguments: Map<String, Value>,
    ) -> Result<String> {
        arguments.insert("dry_run".to_owned(), true.into());
        let client = Client {
            wants_all_pages: true,
            confirmation: Confirmation::NotAsked,
            ends_with_call: true,
            ..Client::of(Caller::local())
        };
        let preview = service
            .call(&self.tool, arguments.clone(), client)
            .await?
            .into_page()?;
        let mut token = Value::Null;
        for page in preview.lines() {
            let mut page: Map<String, Value> = serde_json::from_str(page).unwrap_or_default();
            token = page.shift_remove("preview_token").unwrap_or(token);
            eprintln!("{}", shown(page));
        }
        if token.is_null() {
            return Ok(preview);
        }
        arguments.remove("dry_run");
        arguments.insert("preview_token".to_owned(), token);
        let question = match self
            .call(service, &arguments, Confirmation::NotAsked)
            .await?
        {
            Answer::Question(question) => question,
            Answer::Page(page) => return Ok(page),
        };
        let details = printable(&question.details);
        eprint!(
            "\n{}\n{details}\n\nType yes to go ahead: ",
            question.heading
        );
        let answer = off_thread(|| std::io::stdin().lines().next()).await;
        let answer = answer
            .and_then(Result::ok)
            .unwrap_or_default()
            .trim()
            .to_lowercase();
        let answered = Confirmation::Answered {
            state: question.state,
            response: match answer.as_str() {
                "y" | "yes" => Response::Yes,
                _ => Response::Declined,
            },
        };
        self.call(service, &arguments, answered).await?.into_page()
    }

    async fn call(
        &self,
        service: &Arc<Service>,
        arguments: &Map<String, Value>,
        confirmation: Confirmation,
    ) -> Result<Answer> {
        let client = Client {
            wants_all_pages: self.all_pages,
            confirmation,
            ends_with_call: true,
            ..Client::of(Caller::local())
        };
        service.call(&self.tool, arguments.clone(), client).await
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

fn is_uncommitted(pages: &str) -> bool {
    let first = pages.lines().next().unwrap_or_default();
    let page: Value = serde_json::from_str(first).unwrap_or_default();
    // A sync that finds nothing to write has no preview, and has done its job.
    let is_needless = page["rows_affected"] == 0 && page["preview_token"].is_null();
    page["committed"] == false && !is_needless
}

/// A preview for a person: a field to a line, and a list or a diff over several.
fn shown(page: Map<String, Value>) -> String {
    let field = |(name, value): (String, Value)| match value {
        Value::String(text) if text.contains('\n') => format!("{name}:\n{}", text.trim_end()),
        Value::String(text) => format!("{name}: {text}"),
        Value::Array(items) if name != "columns" => {
            let lines: String = items.iter().map(|item| format!("\n  {item}")).collect();
            format!("{name}:{lines}")
        }
        other => format!("{name}: {other}"),
    };
    printable(&page.into_iter().map(field).collect::<Vec<_>>().join("\n"))
}

/// A control character in a value could redraw the terminal, and hide what is being approved.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), " ")
}
