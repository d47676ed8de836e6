//! Dial, log in, run, decode. The only user of tiberius: none of its types leaves this module.

mod credentials;
mod dial;
mod failure;
mod hierarchyid;
mod meter;
mod output;
mod param;
mod reader;
mod request;
mod socket;
pub mod tap;
mod value;

pub use credentials::Credentials;
pub use dial::{dial, resolve};
pub use failure::Failure;
pub use output::{Limits, Output, ResultSet};
pub use param::{MAX_PARAMS, Param, ParamValue, exact_digits};
pub use request::{Argument, Ending, Request, TRANSACTION_LOST, procedure_call};
pub use socket::{Server, Socket};
pub use value::Column;
