//! The one failure shape that tools, commands and settings share.

use serde::{Deserialize, Serialize};

use crate::halt::Halt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Some clients cut error text near 11,000 characters, and a message can quote the caller's input.
const MAX_TEXT_BYTES: usize = 1_900;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// The job whose error it is.
    #[serde(flatten, skip_deserializing)]
    pub job: Option<Box<OfJob>>,
    #[serde(rename = "error")]
    pub message: String,
    pub code: Code,
    pub hint: String,
    /// SQL Server's error number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// Why our own SQL raised the server's error, if it did.
    #[serde(skip)]
    pub halt: Option<Halt>,
    /// Whether a commit's outcome is unknown because the call's time ran out.
    #[serde(skip)]
    pub is_late: bool,
    /// Whether its hint says what was left behind, so that a tool's general advice must not replace it.
    #[serde(skip)]
    pub keeps_hint: bool,
}

/// What stands at the start of a job's reply or error.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct OfJob {
    pub job: String,
    pub state: &'static str,
    pub seconds: u64,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    QueryRefused,
    SqlError,
    NotFound,
    InvalidArgument,
    Timeout,
    Unavailable,
    LoginFailed,
    Certificate,
    Busy,
    Unsupported,
    PreviewTokenInvalid,
    RowLimit,
    OutcomeUnknown,
    Internal,
}

impl Code {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            message: bounded(message.into()),
            code,
            hint: bounded(hint.into()),
            number: None,
            line: None,
            halt: None,
            job: None,
            is_late: false,
            keeps_hint: false,
        }
    }

    pub fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Code::InvalidArgument, message, hint)
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(
            Code::Internal,
            message,
            "The session is still up: repeat the call. If it was a write, first read the rows to see whether it applied.",
        )
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self {
            hint: bounded(hint.into()),
            ..self
        }
    }

    /// Whether the call's own time ran out. A wait for a lock ends sooner, by the server's error, and a longer
    /// deadline would not help it.
    pub fn is_deadline(&self) -> bool {
        self.code == Code::Timeout && self.number.is_none()
    }

    /// For the audit log, which gets no message, since a server's can quote values.
    pub fn code_and_number(&self) -> String {
        match self.number {
            Some(number) => format!("{} {number}", self.code.name()),
            None => self.code.name().to_owned(),
        }
    }

    pub fn to_json(&self) -> String {
        crate::json::encode(self)
    }
}

fn bounded(text: String) -> String {
    // JSON takes up to six bytes for a character that it escapes.
    let mut bytes = 0;
    let overflows = |c: char| {
        bytes += match c {
            '"' | '\\' | '\n' => 2,
            ..' ' => 6,
            _ => c.len_utf8(),
        };
        bytes > MAX_TEXT_BYTES
    };
    match text.find(overflows) {
        Some(end) => crate::text::abbreviate(&text, end),
        None => text,
    }
}
