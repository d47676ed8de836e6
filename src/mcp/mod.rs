//! The protocol: tool list, resources, prompts, and the stdio and HTTP transports. It knows nothing
//! of SQL.

mod app;
mod confirmation;
mod handler;
pub mod http;
mod lenient;
mod message;
mod pipe;
mod progress;
mod prompts;
mod resources;
mod run;
mod skeleton;
pub mod stdio;
