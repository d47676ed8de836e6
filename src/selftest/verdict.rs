//! How a check ended, and the line that says so.

use serde::Serialize;

use crate::driver::{Failure, Server};
use crate::error::Error;

pub(super) type Check = Result<(), Flaw>;

/// Why a check did not pass. Its sentences go into the report, so they hold no name or value of the user's.
pub(super) enum Flaw {
    Error(Error),
    /// The server did something else than this program believes.
    Untrue(String),
    LacksFeature(String),
    /// With the statement that would grant it, if that is known.
    LacksGrant(Option<String>),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Pass,
    Fail,
    Skipped,
}

#[derive(Serialize)]
pub struct Line {
    pub name: String,
    pub result: Outcome,
    /// The server's error number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<u32>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// A server's message or a `GRANT`. It may hold the user's names, so it is shown and never reported.
    #[serde(skip)]
    pub detail: String,
}

impl From<Error> for Flaw {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<Failure> for Flaw {
    fn from(failure: Failure) -> Self {
        Self::Error(failure.into())
    }
}

/// `otherwise` says what happened if the belief does not hold.
pub(super) fn require(holds: bool, otherwise: &str) -> Check {
    if holds {
        Ok(())
    } else {
        Err(Flaw::Untrue(otherwise.to_owned()))
    }
}

impl Line {
    pub(super) fn of(name: &str, checked: Check, server: &Server) -> Self {
        let line = |result, reason: String| Self {
            name: name.to_owned(),
            result,
            number: None,
            reason,
            detail: String::new(),
        };
        let lacks_grant = || line(Outcome::Skipped, "The login lacks a grant.".to_owned());
        let Err(flaw) = checked else {
            return line(Outcome::Pass, String::new());
        };
        let excuse = match &flaw {
            Flaw::Error(error) => server.engine.excuse_for(name, Some(&error.message)),
            Flaw::Untrue(_) => server.engine.excuse_for(name, None),
            Flaw::LacksFeature(_) | Flaw::LacksGrant(_) => None,
        };
        if let Some(excuse) = excuse {
            return line(Outcome::Skipped, excuse);
        }
        match flaw {
            Flaw::Untrue(reason) => line(Outcome::Fail, reason),
            Flaw::LacksFeature(reason) => line(Outcome::Skipped, reason),
            Flaw::LacksGrant(statement) => Self {
                detail: statement.unwrap_or_default(),
                ..lacks_grant()
            },
            Flaw::Error(error) => {
                let is_denied = error.meaning().is_some_and(|it| it.is_missing_permission());
                let outcome = match error.number {
                    _ if is_denied => lacks_grant(),
                    Some(_) => line(Outcome::Fail, String::new()),
                    None => line(Outcome::Fail, format!("{}.", error.code.name())),
                };
                Self {
                    number: error.number,
                    detail: error.message,
                    ..outcome
                }
            }
        }
    }
}
