//! Why a request to a database gave nothing.

use crate::driver::Failure;

#[derive(Debug, Clone, thiserror::Error)]
pub enum DatabaseError {
    #[error(transparent)]
    Failed(#[from] Failure),
    #[error("Connection {connection} is unavailable. {cause}")]
    Outage { connection: String, cause: Failure },
    #[error("All sockets of connection {connection} stayed in use. Its limit is {most}.")]
    Overload { connection: String, most: usize },
    #[error("Connection {connection} has only one socket, which a job may not take.")]
    NoSocketForJobs { connection: String },
    #[error(
        "The call's time ended while it waited for a new socket of connection {connection} to log in."
    )]
    LoggingIn {
        connection: String,
        latest_failure: Option<Failure>,
    },
}
