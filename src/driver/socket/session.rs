//! What is known of a session from its login, for comparing it with after a reset.

use crate::driver::failure::Failure;
use crate::driver::value::Value;

pub(super) const LOGIN_TIME: &str = "CONVERT(varchar(30), login_time, 126)";
/// As that view numbers them, from 1.
const ISOLATION_LEVELS: [&str; 5] = [
    "READ UNCOMMITTED",
    "READ COMMITTED",
    "REPEATABLE READ",
    "SERIALIZABLE",
    "SNAPSHOT",
];

#[derive(Default)]
pub(super) struct Session {
    /// The statements that give it our options.
    pub options: String,
    /// As it was after the login. `None` where the server does not show it.
    pub state: Option<Vec<Value>>,
    /// As the server last showed it. A reset may change it.
    pub login_time: Option<String>,
    /// Each statement of the login that the server refused, with the refusal.
    pub skipped: Vec<(String, Failure)>,
}

impl Session {
    pub fn can_be_checked(&self) -> bool {
        self.state.is_some()
    }

    /// Takes it off the end of a row of `read_state`, and gives the rest.
    pub fn note_login_time(&mut self, row: Option<Vec<Value>>) -> Option<Vec<Value>> {
        let mut state = row?;
        self.login_time = state.pop()?.as_str().map(str::to_owned);
        Some(state)
    }

    pub fn isolation_level(&self) -> Option<&'static str> {
        let number = self.state.as_ref()?.first()?.as_u64()?;
        ISOLATION_LEVELS
            .get(number.checked_sub(1)? as usize)
            .copied()
    }
}

/// What a request can change on a session, and when it logged in. Every login may see its own row of this view.
pub(super) fn read_state() -> String {
    format!(
        "SELECT transaction_isolation_level AS [isolation], date_format, DB_NAME(), USER_NAME(), \
         @@TRANCOUNT, @@OPTIONS, @@LOCK_TIMEOUT, @@LANGUAGE, @@DATEFIRST, {LOGIN_TIME} \
         FROM sys.dm_exec_sessions WHERE session_id = @@SPID;"
    )
}
