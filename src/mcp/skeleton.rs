//! Finds the ids in a line that will not be parsed, so that its requests can still be answered.
//!
//! An id may come last, after any amount of text. The skeleton keeps only each message's top level:
//! `{"params":{"a":[1,2]},"id":7}` becomes `{"params":{},"id":7}`.

use rmcp::model::RequestId;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// A skeleton that is cut off here does not parse, and so gives no ids.
const MAX_OUTLINE_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Skeleton {
    kept: Vec<u8>,
    depth: usize,
    is_batch: bool,
    is_in_string: bool,
    is_escaped: bool,
}

#[derive(Deserialize)]
struct Envelope {
    id: Option<RequestId>,
    method: Option<IgnoredAny>,
}

impl Envelope {
    /// A message with an id and no method is an answer, which gets no reply.
    fn request_id(self) -> Option<RequestId> {
        self.method.and(self.id)
    }
}

impl Skeleton {
    /// Takes the next piece of the line.
    pub fn extend(&mut self, piece: &[u8]) {
        for &byte in piece {
            let depth_before = self.depth;
            self.advance(byte);
            let top_level = if self.is_batch { 2 } else { 1 };
            let is_top_level = depth_before.min(self.depth) <= top_level;
            if is_top_level && self.kept.len() < MAX_OUTLINE_BYTES {
                self.kept.push(byte);
            }
        }
    }

    fn advance(&mut self, byte: u8) {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' if self.is_in_string => self.is_escaped = true,
            b'"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => {}
            b'[' if self.depth == 0 => {
                self.is_batch = true;
                self.depth = 1;
            }
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }

    /// The id, if the line is one request.
    pub fn request_id(&self) -> Option<RequestId> {
        let envelope: Envelope = serde_json::from_slice(&self.kept).ok()?;
        envelope.request_id()
    }

    /// The ids of the requests, if the line is a batch.
    pub fn batch_ids(&self) -> Vec<RequestId> {
        let batch: Vec<Envelope> = serde_json::from_slice(&self.kept).unwrap_or_default();
        batch.into_iter().filter_map(Envelope::request_id).collect()
    }
}
