//! Bodies within the memory budget: reading a request's, and counting a response's until it is sent.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::response::Response;
use futures_util::{StreamExt, TryStreamExt};

use super::refusal::Refusal;
use crate::json::{MAX_INPUT_BYTES, TooLarge};
use crate::mcp::message::{self, Checked};
use crate::memory::{Budget, Charge, Shortage};
use crate::sync::off_thread_if_large;

const BODY_WAIT: Duration = Duration::from_secs(30);
/// Until it is parsed, a text is held here and in rmcp.
const COPIES_OF_TEXT: usize = 2;
/// This much is never refused, so that a cancellation gets through. Few requests can be open at once.
const SMALL_BYTES: usize = 16 << 10;

/// A message that is within the limits, and not yet parsed.
pub struct Received {
    pub text: Vec<u8>,
    pub checked: Checked,
    /// For the text, and for the message that it will become.
    pub charge: Charge,
}

/// A piece of a response, which hyper drops once it has written it.
struct Unsent {
    bytes: Bytes,
    _charge: Charge,
}

pub async fn read(body: Body, budget: &Budget) -> Result<Received, Refusal> {
    let mut charge = budget.charge();
    let seconds = BODY_WAIT.as_secs();
    let collected = tokio::time::timeout(BODY_WAIT, collect(body, &mut charge)).await;
    let text = collected.map_err(|_| Refusal::SlowBody { seconds })??;
    let (checked, text) = off_thread_if_large(text.len(), || (message::check(&text), text)).await;
    let checked = checked?;
    let needed = charge.bytes() + checked.parsed_bytes;
    grow_to(&mut charge, needed)?;
    Ok(Received {
        text,
        checked,
        charge,
    })
}

/// A body that does not fit is still read to its end, or its client might never see the refusal.
async fn collect(body: Body, charge: &mut Charge) -> Result<Vec<u8>, Refusal> {
    let mut kept = Ok(Vec::new());
    let mut length = 0;
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Refusal::BrokenBody)?;
        length += chunk.len();
        if length > MAX_INPUT_BYTES {
            return Err(TooLarge::Bytes.into());
        }
        let Ok(text) = &mut kept else {
            continue;
        };
        match grow_to(charge, COPIES_OF_TEXT * length) {
            Ok(()) => text.extend_from_slice(&chunk),
            Err(shortage) => {
                kept = Err(shortage);
                charge.set(0);
            }
        }
    }
    Ok(kept?)
}

fn grow_to(charge: &mut Charge, bytes: usize) -> Result<(), Shortage> {
    if bytes <= SMALL_BYTES {
        charge.set(bytes);
        return Ok(());
    }
    charge.try_grow(bytes - charge.bytes())
}

/// Counts the response for as long as its client has not read it.
pub async fn charge_until_sent(response: Response, budget: &Budget) -> Response {
    let budget = budget.clone();
    let charged = move |bytes: Bytes| {
        let _charge = budget.for_reply(bytes.len());
        Bytes::from_owner(Unsent { bytes, _charge })
    };
    let (head, body) = response.into_parts();
    let body = if body.size_hint().exact().is_some() {
        let whole = axum::body::to_bytes(body, usize::MAX).await;
        Body::from(charged(whole.expect("it is in memory already")))
    } else {
        Body::from_stream(body.into_data_stream().map_ok(charged))
    };
    Response::from_parts(head, body)
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Drops `guard` when the response is complete: now, or at the end of its stream.
pub fn hold_until_complete(response: Response, guard: impl Send + 'static) -> Response {
    if response.body().size_hint().exact().is_some() {
        return response;
    }
    response.map(|body| {
        let chunks = body.into_data_stream().inspect(move |_| {
            let _lives_with_the_stream = &guard;
        });
        Body::from_stream(chunks)
    })
}
