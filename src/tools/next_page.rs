//! `mssql_next_page`

use crate::call::arguments::{Kind, arguments};
use crate::call::{Call, Queueing, Reply, Tool, pages};
use crate::error::Result;

const DESCRIPTION: &str =
    "The next page of a reply or long value that had a `cursor`. Runs nothing again.";

arguments! {
    cursor: String = Kind::Text,
}

pub fn tool() -> Tool {
    Tool::new("mssql_next_page", DESCRIPTION, run).queueing(Queueing::Never)
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    // The page is copied out of the store, and again as it is encoded.
    let page_bytes = call.snapshot.settings.policy.max_response_bytes;
    let mut charge = call.memory().charge();
    charge.reserve(2 * page_bytes).await?;
    let page = pages::at_cursor(arguments.cursor.trim(), &call.client.caller, call.cache());
    Ok(Reply::Verbatim(page.await?))
}
