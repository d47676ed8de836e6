//! Between text and messages, for every transport. Limits are checked before any tree is built.

use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, JsonRpcMessage, JsonRpcRequest, ResourceContents,
    ServerJsonRpcMessage, ServerResult,
};

use super::lenient::Head;
use crate::json::{self, TooLarge, VALUE_BYTES};
use crate::memory::Budget;
use crate::sync::off_thread_if_large;

/// Roughly what a parsed message takes beside its text and its values.
const MESSAGE_BYTES: usize = 1_024;
/// Once it is parsed. A session keeps its handshake for days.
const MAX_HANDSHAKE_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error("batches are not supported, so send each message on its own")]
    Batch,
    #[error(transparent)]
    Malformed(#[from] serde_json::Error),
}

/// What is known of a text that is within the limits.
pub struct Checked {
    /// The text to parse instead, if the client's had to be repaired.
    pub repaired: Option<Vec<u8>>,
    pub is_initialize: bool,
    is_tool_call: bool,
    /// An estimate of the memory that it will take.
    pub parsed_bytes: usize,
}

pub struct Incoming {
    pub message: ClientJsonRpcMessage,
    /// An estimate of the memory that it takes.
    pub bytes: usize,
}

pub fn check(text: &[u8]) -> Result<Checked, TooLarge> {
    let mut checked = Checked {
        parsed_bytes: parsed_bytes(text)?,
        repaired: None,
        is_initialize: false,
        is_tool_call: false,
    };
    if let Ok(head) = serde_json::from_slice::<Head>(text) {
        checked.is_initialize = head.method == "initialize";
        checked.is_tool_call = head.method == "tools/call";
        checked.repaired = head.repair(text);
    }
    if let Some(repaired) = &checked.repaired {
        checked.parsed_bytes = parsed_bytes(repaired)?;
    }
    if checked.is_initialize && checked.parsed_bytes > MAX_HANDSHAKE_BYTES {
        return Err(TooLarge::Handshake);
    }
    Ok(checked)
}

fn parsed_bytes(text: &[u8]) -> Result<usize, TooLarge> {
    Ok(MESSAGE_BYTES + text.len() + json::check_size(text)? * VALUE_BYTES)
}

pub fn parse(text: &[u8]) -> Result<Incoming, Unreadable> {
    if text.trim_ascii_start().starts_with(b"[") {
        return Err(Unreadable::Batch);
    }
    check(text)?.parse(text)
}

impl Checked {
    /// `text` is what was checked.
    pub fn parse(&self, text: &[u8]) -> Result<Incoming, Unreadable> {
        let text = self.repaired.as_deref().unwrap_or(text);
        let message = if self.is_tool_call
            && let Some(call) = tool_call(text)
        {
            call
        } else {
            serde_json::from_slice(text)?
        };
        Ok(Incoming {
            message,
            bytes: self.parsed_bytes,
        })
    }
}

/// rmcp would try each other kind of request first.
fn tool_call(text: &[u8]) -> Option<ClientJsonRpcMessage> {
    let call: JsonRpcRequest<CallToolRequest> = serde_json::from_slice(text).ok()?;
    Some(JsonRpcMessage::request(call.request.into(), call.id))
}

pub async fn encode(message: ServerJsonRpcMessage, budget: &Budget) -> String {
    let bytes = content_bytes(&message);
    let _message_and_text = budget.for_reply(2 * bytes);
    off_thread_if_large(bytes, move || json::encode(&message)).await
}

/// Only a tool's reply or a resource can be large.
fn content_bytes(message: &ServerJsonRpcMessage) -> usize {
    let JsonRpcMessage::Response(response) = message else {
        return 0;
    };
    match &response.result {
        ServerResult::CallToolResult(result) => {
            let texts = result.content.iter().filter_map(|block| block.as_text());
            texts.map(|block| block.text.len()).sum()
        }
        ServerResult::ReadResourceResult(result) => {
            let sizes = result.contents.iter().map(|contents| match contents {
                ResourceContents::TextResourceContents { text, .. } => text.len(),
                _ => 0,
            });
            sizes.sum()
        }
        _ => 0,
    }
}
