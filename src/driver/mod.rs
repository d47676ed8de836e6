//! Dial, log in, run, and decode into typed values. The only user of tiberius: none of its types
//! leaves this module.

mod column;
mod credentials;
mod dates;
mod decode;
mod dial;
mod failure;
mod hierarchyid;
mod keep_alive;
mod login;
mod metadata;
mod meter;
mod numbers;
mod on_behalf;
mod output;
mod packed;
mod param;
#[cfg(windows)]
mod pipe;
mod program;
mod read_request;
mod reader;
mod records;
mod request;
mod round_trip;
mod script;
mod sections;
mod server;
mod socket;
mod ssh;
mod staging;
mod tab;
mod tap;
mod tls;
mod tls_problem;
mod value;
#[cfg(all(windows, target_env = "gnu"))]
mod wine;
mod write_request;
mod written;

pub use self::dates::with_own_date_format;
pub use self::tab::Tab;
pub use column::Column;
pub use credentials::{Credentials, Printed};
pub use dial::{Dialed, dial, resolve};
pub use failure::{Failure, Recovery, ServerError};
pub use meter::Meter;
pub use numbers::Meaning;
pub use output::{Collector, Limits, Output, Remarks, ResultSet, Row, Sink, Warning};
pub use packed::{Numbered, PackedRows};
pub use param::{MAX_PARAMS, Param, ParamValue};
pub use read_request::ReadRequest;
pub use request::{Leftover, Scoped};
pub use round_trip::RoundTrip;
pub use script::PARAMS_TABLE;
pub use sections::Section;
pub use server::Server;
pub use socket::{Condition, Receipt, SessionMark, Socket};
pub use staging::{Carrier, Staged};
pub use tls_problem::TlsProblem;
pub use value::{Decimal, Moment, Value};
pub use write_request::WriteRequest;
pub use written::{LATER, PACKED, PackedReport, REPORT, Written};
