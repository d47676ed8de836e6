//! The supervised tree. Each thing has one owner, and others reach it by message. No actor awaits
//! a database: each call's own task does the slow work.

mod address;
mod admission;
mod borrow;
mod cache;
mod connection;
mod connection_id;
mod delay;
mod jobs;
mod lease;
mod login;
mod pool;
mod progress;
mod reload;
mod router;
mod routing;
mod runtime;
mod supervisor;
mod tasks;
mod transport;

pub use self::admission::{Admission, Arrival};
pub use self::borrow::Wait;
pub use self::cache::{
    Cache, Cached, CopyKey, Handle, HandleKey, HandleKind, Loading, Lookup, Stale, StoreError,
    Subject,
};
pub use self::connection::Status;
pub use self::connection_id::ConnectionId;
pub use self::delay::Delays;
pub use self::jobs::{Ending, JobRecord, JobReply, JobState, Jobs, KEPT_FOR, TooManyJobs};
pub use self::lease::Lease;
pub use self::pool::{NoSocket, Patience, PoolKey, Purpose, State};
pub use self::progress::Progress;
pub use self::reload::{Widen, Widening};
pub use self::router::Router;
pub use self::routing::{Connection, Route, RouteError, Snapshot, Target};
pub use self::runtime::Runtime;
pub use self::supervisor::Tree;
pub use self::tasks::Tasks;
