//! What every tool shares: its spec, its arguments, its reply and the hints on its errors.

pub mod arguments;
mod audited;
pub mod background;
pub mod check;
mod client;
pub mod completion;
pub mod connections;
mod context;
pub mod file_arguments;
pub mod hints;
mod json_row;
pub mod knowledge;
pub mod mend;
pub mod notes;
pub mod open_file;
pub mod overview;
pub mod pages;
mod params;
pub mod plans;
mod reply;
mod service;
pub mod table_parts;
mod tool;
pub mod usage;

pub use self::client::{Client, Confirmation, Response};
pub use self::context::{Call, Sides, Stage};
pub use self::json_row::JsonRow;
pub use self::params::Params;
pub use self::reply::{INEXACT_VALUES, Place, Question, Reply, Rows, masked_notice};
pub use self::service::{Answer, Service};
pub use self::tool::{Needs, Queueing, Tool, Toolbox};
pub use crate::actors::{Handle, HandleKey, HandleKind, Progress};
pub use crate::tsql::quote as quote_name;
