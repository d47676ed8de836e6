//! What the person is asked before a commit, and what the caller is told if they give no yes.

use super::wording::Wording;
use crate::call::{Question, Response};
use crate::db::Database;
use crate::driver::Param;
use crate::json;
use crate::text::abbreviate;
use crate::tsql::without_comments;

const SHOWN_BYTES: usize = 4_000;
const VALUE_BYTES: usize = 200;

/// `words` say what the write does. Neither padding nor one long value may push the rest out of sight.
pub(super) fn about(
    database: &Database,
    wording: &Wording,
    words: &str,
    rows: Option<u64>,
    state: String,
) -> Question {
    let name = database.name().unwrap_or_default();
    let connection = database.connection_name();
    let mut details = format!("In {name} (connection {connection}).{words}");
    if let Some(rows) = rows {
        details += &format!(" Rows changed: {rows}.");
    }
    let cap = database.policy().max_write_rows;
    if rows > Some(cap) {
        details += &format!(" That is over the cap of {cap}.");
    }
    details += "\n\n";
    details += &shown(&without_comments(wording.statement), SHOWN_BYTES);

    let mut values = String::new();
    for Param { name, value, .. } in &wording.params {
        values += &format!("\n@{name} = {}", shown(&json::encode(value), VALUE_BYTES));
    }
    details += &shown(&values, SHOWN_BYTES);
    Question {
        heading: "Commit this write?",
        details,
        state,
    }
}

/// The notice on a write that got no yes. It does not assume that a person saw the question.
pub(super) fn why_declined(response: Response) -> String {
    let what_happened = match response {
        Response::Yes | Response::Declined => "The client declined the confirmation",
        Response::Unticked => "The confirmation came back without its box ticked",
        Response::Cancelled => "The confirmation was closed with no answer",
        Response::Failed => "The client failed to answer the confirmation",
    };
    format!(
        "{what_happened}, so nothing was written. Do not try again unless the user asks. If they saw no \
         question, this client cannot ask: only they can then set MSSQL_ASK_BEFORE_COMMIT=false."
    )
}

fn shown(text: &str, bytes: usize) -> String {
    match text.len().saturating_sub(bytes) {
        0 => text.to_owned(),
        more => format!(
            "{} [{more} more bytes are not shown]",
            abbreviate(text, bytes)
        ),
    }
}
