//! The actors' errors as the caller sees them: with a code, and with what to do next.

use crate::actors::{RouteError, StoreError};
use crate::db::DatabaseError;
use crate::error::{Code, Error};
use crate::text::did_you_mean;

impl From<RouteError> for Error {
    fn from(error: RouteError) -> Self {
        let listing = |known: &[String]| format!("The connections are: {}.", known.join(", "));
        let suggestion =
            |typed: &str, names: &[String]| did_you_mean(typed, names.iter().map(String::as_str));
        let (code, hint) = match &error {
            RouteError::NoConnections => (
                Code::Unavailable,
                "Set MSSQL_CONNECTION_STRING, or MSSQL_HOST, MSSQL_USER and MSSQL_PASSWORD, in this \
                 server's environment."
                    .to_owned(),
            ),
            RouteError::UnknownConnection { name, known } => (Code::NotFound, suggestion(name, known) + &listing(known)),
            RouteError::Ambiguous { known } => (Code::InvalidArgument, listing(known)),
            RouteError::NotADatabaseName => (Code::InvalidArgument, "mssql_list_databases lists them.".to_owned()),
            RouteError::DatabaseNotAllowed { database, allowed, .. } => {
                let suggestion = suggestion(database, allowed);
                let allowed = allowed.join(", ");
                (Code::QueryRefused, format!("{suggestion}MSSQL_DATABASES allows only: {allowed}."))
            }
            RouteError::QueueFull { .. } => (Code::Busy, "Wait for earlier calls to end, then repeat this one.".to_owned()),
            RouteError::ShareInUse { .. } => (Code::Busy, "Send fewer calls at once.".to_owned()),
            RouteError::NameTaken { .. } => (Code::InvalidArgument, "Choose another name.".to_owned()),
            RouteError::TooManyConnections => (Code::InvalidArgument, "Use the name of one of them to replace it.".to_owned()),
        };
        Error::new(code, error.to_string(), hint)
    }
}

impl From<DatabaseError> for Error {
    fn from(error: DatabaseError) -> Self {
        let message = error.to_string();
        match error {
            DatabaseError::Failed(failure) => failure.into(),
            DatabaseError::Outage { cause, .. } => {
                let cause = Error::from(cause);
                Error {
                    number: cause.number,
                    ..Error::new(Code::Unavailable, message, cause.hint)
                }
            }
            DatabaseError::LoggingIn {
                latest_failure: None,
                ..
            } => Error::new(
                Code::Busy,
                message,
                "The login goes on, so repeat the call.",
            ),
            DatabaseError::LoggingIn {
                latest_failure: Some(failure),
                ..
            } => Error::new(
                Code::Busy,
                format!("{message} The latest login failed: {failure}"),
                Error::from(failure).hint,
            ),
            DatabaseError::NoSocketForJobs { .. } => Error::new(
                Code::QueryRefused,
                message,
                "Leave out `background`. Only the user can raise MSSQL_POOL_MAX.",
            ),
            DatabaseError::Overload { .. } => Error::new(
                Code::Busy,
                message,
                "Wait for earlier calls to end, or raise MSSQL_POOL_MAX.",
            ),
        }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::TooLarge { .. } => Error::new(
                Code::Unsupported,
                format!("This cannot be kept: {error}."),
                "Ask for less.",
            ),
            StoreError::Full | StoreError::Unavailable { .. } => Error::new(
                Code::Unavailable,
                format!("The call did nothing, since {error}."),
                "Try again later. Reads that fit one page still work.",
            ),
        }
    }
}
