//! The calls that run in the background. Each is a task of its own, which outlives its call and the transport, and
//! ends with the process.
//!
//! | State | Means |
//! |---|---|
//! | `running` | Its task is alive |
//! | `done`, `failed` | Its work gave a reply, or an error |
//! | `cancelled` | Its work was dropped, which stops it on the server |
//! | `lost` | The replica that ran it went silent |

mod actor;
mod client;
mod record;
mod replicas;

pub use self::client::{Jobs, TooManyJobs};
pub use self::record::{Ending, JobRecord, JobReply, JobState, KEPT_FOR};
