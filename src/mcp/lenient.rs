//! Repairs a message's text before rmcp parses it.
//!
//! Some clients send a tool's `arguments` as null or as JSON text, and rmcp would refuse the whole
//! request. A client's description of itself may hold pictures, and its session would keep them.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

const MAX_CLIENT_INFO_BYTES: usize = 2 << 10;
/// Nothing here reads it.
const NO_CLIENT_INFO: &str = r#"{"name":"","version":""}"#;

/// The parts of a message that are needed before it is parsed. Reading them builds no tree.
#[derive(Deserialize)]
pub struct Head<'a> {
    #[serde(borrow)]
    pub method: Cow<'a, str>,
    #[serde(borrow)]
    params: Option<Params<'a>>,
}

#[derive(Deserialize)]
struct Params<'a> {
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    arguments: Option<&'a RawValue>,
    #[serde(borrow, rename = "clientInfo")]
    client_info: Option<&'a RawValue>,
}

fn even_if_null<'a, D: Deserializer<'a>>(field: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(field).map(Some)
}

impl Head<'_> {
    /// The repaired message, if it needs that and allows it. `text` is what this head was read from.
    pub fn repair(&self, text: &[u8]) -> Option<Vec<u8>> {
        let params = self.params.as_ref()?;
        match &*self.method {
            "tools/call" => {
                let given = params.arguments?.get();
                match given.as_bytes() {
                    b"null" => Some(replaced(text, given, "{}")),
                    [b'"', ..] => Some(replaced(text, given, &object_in_string(given)?)),
                    _ => None,
                }
            }
            "initialize" => {
                let given = params.client_info?.get();
                (given.len() > MAX_CLIENT_INFO_BYTES).then(|| replaced(text, given, NO_CLIENT_INFO))
            }
            _ => None,
        }
    }
}

/// `part` is a slice of `text`.
fn replaced(text: &[u8], part: &str, replacement: &str) -> Vec<u8> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    let end = start + part.len();
    [&text[..start], replacement.as_bytes(), &text[end..]].concat()
}

/// The string's content, if that is exactly one JSON object.
fn object_in_string(string: &str) -> Option<String> {
    let content: String = serde_json::from_str(string).ok()?;
    let value: &RawValue = serde_json::from_str(&content).ok()?;
    let is_object = value.get().starts_with('{');
    is_object.then_some(content)
}
