//! The protocol: tool list, resources, prompts, and the stdio and HTTP transports. It knows nothing of SQL.

mod confirmation;
mod handler;
pub mod http;
mod lenient;
mod pipe;
mod prompts;
mod resources;
pub mod stdio;

/// On any transport; enough for a large plan.
const MAX_REQUEST_BYTES: usize = 16 << 20;
