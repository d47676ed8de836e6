//! Why a request is turned away before MCP sees it, and the response that says so.

use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::error::{Code, Error};
use crate::json::TooLarge;
use crate::mcp::message::Unreadable;
use crate::memory::Shortage;

pub const JSON: (HeaderName, &str) = (header::CONTENT_TYPE, "application/json");

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("This Host is not allowed.")]
    Host,
    #[error("This Origin is not allowed.")]
    Origin,
    #[error("The bearer token is missing or wrong.")]
    Token,
    #[error("This server needs an access token.")]
    NotSignedIn,
    #[error("The access token cannot be used: {0}.")]
    BadToken(&'static str),
    #[error("The access token lacks a scope that this server needs.")]
    Scope,
    #[error("Conditional Access demands more than the access token shows.")]
    Claims(String),
    #[error("You have no role on this server.")]
    NoRole,
    #[error(
        "Your token leaves out your groups, since you are in too many, so your role is not known."
    )]
    TooManyGroups,
    #[error("The keys of the token's issuer cannot be fetched.")]
    IssuerIsDown,
    #[error("The store that holds the sessions cannot be reached.")]
    StoreIsDown,
    #[error("You already have {0} requests open.")]
    OverShare(usize),
    #[error("{0} requests are already open.")]
    TooManyRequests(usize),
    #[error("{0} event streams are already open.")]
    TooManyStreams(usize),
    #[error("The request's body cannot be read: {0}.")]
    TooLarge(#[from] TooLarge),
    #[error(transparent)]
    Memory(#[from] Shortage),
    #[error("The request's body did not arrive within {seconds} s.")]
    SlowBody { seconds: u64 },
    #[error("The request's body ended early.")]
    BrokenBody,
    #[error("The body is not a JSON-RPC message.")]
    NotAMessage,
    #[error("This session is unknown or closed.")]
    UnknownSession,
}

impl From<Unreadable> for Refusal {
    fn from(cause: Unreadable) -> Self {
        match cause {
            Unreadable::TooLarge(limit) => Self::TooLarge(limit),
            Unreadable::Batch | Unreadable::Malformed(_) => Self::NotAMessage,
        }
    }
}

impl Refusal {
    fn status(&self) -> StatusCode {
        match self {
            Self::Host | Self::Origin | Self::Scope | Self::NoRole | Self::TooManyGroups => {
                StatusCode::FORBIDDEN
            }
            Self::IssuerIsDown | Self::StoreIsDown => StatusCode::SERVICE_UNAVAILABLE,
            Self::OverShare(_) => StatusCode::TOO_MANY_REQUESTS,
            Self::Token | Self::NotSignedIn | Self::BadToken(_) | Self::Claims(_) => {
                StatusCode::UNAUTHORIZED
            }
            Self::TooManyRequests(_) | Self::TooManyStreams(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Memory(Shortage::Busy) => StatusCode::SERVICE_UNAVAILABLE,
            Self::TooLarge(_) | Self::Memory(Shortage::TooLarge { .. }) => {
                StatusCode::PAYLOAD_TOO_LARGE
            }
            Self::SlowBody { .. } => StatusCode::REQUEST_TIMEOUT,
            Self::BrokenBody | Self::NotAMessage => StatusCode::BAD_REQUEST,
            Self::UnknownSession => StatusCode::NOT_FOUND,
        }
    }

    fn code(&self) -> Code {
        match self {
            Self::Token
            | Self::NotSignedIn
            | Self::BadToken(_)
            | Self::Scope
            | Self::Claims(_)
            | Self::NoRole
            | Self::TooManyGroups => Code::LoginFailed,
            Self::IssuerIsDown | Self::StoreIsDown => Code::Unavailable,
            Self::OverShare(_) | Self::TooManyRequests(_) | Self::TooManyStreams(_) => Code::Busy,
            Self::UnknownSession => Code::NotFound,
            Self::Memory(shortage) => shortage.code(),
            _ => Code::InvalidArgument,
        }
    }

    fn hint(&self) -> &'static str {
        match self {
            Self::Host => "Name it in MCP_BASE_URL or MCP_HTTP_ALLOWED_HOSTS.",
            Self::Origin => "Name it in MCP_HTTP_ALLOWED_ORIGINS.",
            Self::Token => "Send the header Authorization: Bearer and MCP_HTTP_TOKEN.",
            Self::NotSignedIn | Self::BadToken(_) | Self::Scope | Self::Claims(_) => {
                "Sign in as the WWW-Authenticate header says."
            }
            Self::NoRole => "Ask whoever runs this server for one.",
            Self::TooManyGroups => {
                "Whoever runs this server can use app roles, or have Entra ID send only the groups that are assigned to the application."
            }
            Self::OverShare(_) => "Send fewer at once.",
            Self::TooManyRequests(_) | Self::IssuerIsDown | Self::StoreIsDown => {
                "Try again in a moment."
            }
            Self::TooManyStreams(_) => "Try again later, or use POST /mcp, which needs no stream.",
            Self::TooLarge(_) | Self::SlowBody { .. } => "Send a smaller one.",
            Self::Memory(shortage) => shortage.hint(),
            Self::BrokenBody => "Send the request again.",
            Self::NotAMessage => "Send one message in each request.",
            Self::UnknownSession => "Open a new one, with initialize or GET /sse.",
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let error = Error::new(self.code(), self.to_string(), self.hint());
        (self.status(), [JSON], error.to_json()).into_response()
    }
}
