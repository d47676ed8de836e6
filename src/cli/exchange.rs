//! Runs a tool once for a shell. Where a person is there, a write shows its preview and asks them.

use std::process::ExitCode;

use serde_json::{Map, Value};

use super::output::progress;
use crate::call::arguments::as_flag;
use crate::call::{Answer, Client, Confirmation, Response, Service, Tool};
use crate::error::Result;
use crate::identity::Caller;
use crate::sync::off_thread;

/// The exit code of a write that was not committed, so that a script does not go on as if it was.
const NOT_COMMITTED: u8 = 3;

pub struct Exchange<'a> {
    pub service: &'a Service,
    pub callee: Callee<'a>,
    pub wants_all_pages: bool,
}

pub enum Callee<'a> {
    /// A tool that clients are offered.
    Named(&'a str),
    /// A command's own.
    Own(&'a Tool),
}

impl Exchange<'_> {
    /// Gives the reply's pages, one to a line.
    pub async fn run(&self, arguments: Map<String, Value>) -> Result<(String, ExitCode)> {
        let has_person = super::ask::has_person();
        let is_set = |flag: &str| arguments.get(flag).cloned().and_then(as_flag) == Some(true);
        let is_confirmed = is_set("confirmed");
        // A procedure has no `dry_run`. Without `confirmed`, it is run for its rows.
        let wants_commit = (self.has_preview() || is_confirmed) && !is_set("dry_run");
        let pages = if has_person && wants_commit && !is_confirmed {
            self.preview_and_ask(arguments).await?
        } else {
            let client = self.client(Confirmation::CannotAsk);
            self.call(&arguments, client).await?.into_page()?
        };
        let code = if wants_commit && is_uncommitted(&pages) {
            ExitCode::from(NOT_COMMITTED)
        } else {
            ExitCode::SUCCESS
        };
        Ok((pages, code))
    }

    fn has_preview(&self) -> bool {
        let takes_token = |tool: &Tool| tool.takes("preview_token");
        match self.callee {
            Callee::Own(tool) => takes_token(tool),
            Callee::Named(name) => {
                let tools = self.service.listed(&self.service.settings());
                tools
                    .iter()
                    .any(|tool| tool.name == name && takes_token(tool))
            }
        }
    }

    /// A token does not outlive this process, so the whole exchange happens here.
    async fn preview_and_ask(&self, mut arguments: Map<String, Value>) -> Result<String> {
        arguments.insert("dry_run".to_owned(), true.into());
        let client = Client {
            wants_all_pages: true,
            ..self.client(Confirmation::NotAsked)
        };
        let preview = self.call(&arguments, client).await?.into_page()?;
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
            .call(&arguments, self.client(Confirmation::NotAsked))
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
        self.call(&arguments, self.client(answered))
            .await?
            .into_page()
    }

    fn client(&self, confirmation: Confirmation) -> Client {
        Client {
            wants_all_pages: self.wants_all_pages,
            confirmation,
            ends_with_call: true,
            progress: progress(),
            ..Client::of(Caller::local())
        }
    }

    async fn call(&self, arguments: &Map<String, Value>, client: Client) -> Result<Answer> {
        match self.callee {
            Callee::Named(name) => self.service.call(name, arguments.clone(), client).await,
            Callee::Own(tool) => self.service.run(tool, arguments.clone(), client).await,
        }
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
pub fn shown(page: Map<String, Value>) -> String {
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
