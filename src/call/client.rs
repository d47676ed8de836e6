//! Who makes a call, and how a call asks them a question.

use crate::actors::Progress;
use crate::identity::Caller;

/// Who makes a call, and what the call may ask of them.
#[derive(Clone)]
pub struct Client {
    pub caller: Caller,
    pub progress: Progress,
    pub confirmation: Confirmation,
    /// Every page at once, one to a line, for a process that ends with the call.
    pub wants_all_pages: bool,
    /// What is kept in memory is then lost.
    pub ends_with_call: bool,
}

/// A tool asks the person by ending with a question. It is then called again, with the answer.
#[derive(Debug, Clone, PartialEq)]
pub enum Confirmation {
    CannotAsk,
    NotAsked,
    Answered { state: String, response: Response },
}

/// What came back from a question. Only the first is a person's yes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    Yes,
    /// By the person, or by a client that declines every question unseen.
    Declined,
    /// The form came back with no tick, as it does when a client skips it.
    Unticked,
    Cancelled,
    /// An error, or silence.
    Failed,
}

impl Client {
    /// One that hears no progress, and cannot be asked anything.
    pub fn of(caller: Caller) -> Self {
        Self {
            caller,
            progress: Progress::default(),
            confirmation: Confirmation::CannotAsk,
            wants_all_pages: false,
            ends_with_call: false,
        }
    }
}
