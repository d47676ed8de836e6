//! A session's options: set at login, set again after a reset, and then compared with what the login had.

use super::Socket;
use crate::config::ConnectionSettings;
use crate::driver::failure::Failure;
use crate::driver::output::ResultSet;
use crate::driver::server::{DESCRIBE_SERVER, Server};
use crate::driver::value::Value;
use crate::tsql::quote;

const IS_SYSADMIN: &str = "SELECT IS_SRVROLEMEMBER('sysadmin') AS sysadmin;";
/// What a request can change on a session. Every login may see its own row of this view.
const READ_STATE: &str = "SELECT transaction_isolation_level AS [isolation], date_format, DB_NAME(), USER_NAME(), \
    @@TRANCOUNT, @@OPTIONS, @@LOCK_TIMEOUT, @@LANGUAGE, @@DATEFIRST \
    FROM sys.dm_exec_sessions WHERE session_id = @@SPID;";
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
    options: String,
    /// As it was after the login. `None` where the server does not show it.
    state: Option<Vec<Value>>,
    /// Each statement of the login that the server refused, with the refusal.
    pub skipped: Vec<(String, Failure)>,
}

impl Session {
    pub fn can_be_checked(&self) -> bool {
        self.state.is_some()
    }

    fn isolation_level(&self) -> Option<&'static str> {
        let number = self.state.as_ref()?.first()?.as_u64()?;
        ISOLATION_LEVELS
            .get(number.checked_sub(1)? as usize)
            .copied()
    }
}

impl Socket {
    pub(super) async fn set_up(&mut self, settings: &ConnectionSettings) -> Result<(), Failure> {
        let mut options = options_of(settings);
        let language = settings.link.language.as_ref();
        let language = language.map(|name| format!("SET LANGUAGE {};", quote(name)));
        // In a batch of its own, since the next must be compiled in that language.
        if let Some(language) = &language {
            self.batch(language).await?;
        }
        let mut statements = options.clone();
        statements.extend([DESCRIBE_SERVER, IS_SYSADMIN, READ_STATE].map(str::to_owned));
        let sets = self.run_those_supported(statements).await?;

        let set_of = |first_column: &str| {
            let mut sets = sets.iter();
            sets.find(|set| {
                set.columns
                    .first()
                    .is_some_and(|it| it.name == first_column)
            })
        };
        let described =
            set_of("database").and_then(|set| set.clone().typed::<Server>().ok()?.pop());
        let mut server = described.ok_or_else(|| Failure::NotSqlServer {
            address: settings.address.to_string(),
            cause: "it does not say which database is open".to_owned(),
        })?;
        server.is_sysadmin =
            set_of("sysadmin").is_some_and(|set| set.rows == [[Value::Integer(1)]]);
        self.server = server.into();

        let skipped = &self.session.skipped;
        options.retain(|option| skipped.iter().all(|(statement, _)| statement != option));
        options.extend(language);
        self.session.options = options.join(" ");
        self.session.state = set_of("isolation").and_then(|set| set.rows.first().cloned());
        Ok(())
    }

    /// Sets our options again. It is true if the session is then as it was after the login.
    pub(super) async fn restore(&mut self) -> Result<bool, Failure> {
        // On premises, a reset keeps the isolation level.
        let Some(level) = self.session.isolation_level() else {
            return Ok(false);
        };
        let options = &self.session.options;
        let sql = format!("{options} SET TRANSACTION ISOLATION LEVEL {level}; {READ_STATE}");
        let state = self.batch(&sql).await?.into_first().rows.pop();
        Ok(state == self.session.state)
    }

    /// Runs them as one batch. Synapse and Fabric lack some, and then each runs alone.
    async fn run_those_supported(
        &mut self,
        statements: Vec<String>,
    ) -> Result<Vec<ResultSet>, Failure> {
        match self.batch(&statements.join(" ")).await {
            Err(failure) if failure.is_refusal() => {}
            outcome => return Ok(outcome?.sets),
        }
        let mut sets = Vec::new();
        for statement in statements {
            match self.batch(&statement).await {
                Err(failure) if failure.is_refusal() && statement != DESCRIBE_SERVER => {
                    self.session.skipped.push((statement, failure));
                }
                outcome => sets.extend(outcome?.sets),
            }
        }
        Ok(sets)
    }
}

fn options_of(settings: &ConnectionSettings) -> Vec<String> {
    let lock_timeout = settings.policy.lock_timeout.as_millis();
    // TEXTSIZE cuts silently, so it is set just past the point where we cut and say so. It counts
    // the bytes of UTF-16.
    let text_size = 2 * settings.policy.max_result_bytes + 16;
    vec![
        format!("SET LOCK_TIMEOUT {lock_timeout};"),
        "SET DEADLOCK_PRIORITY LOW;".to_owned(),
        "SET ARITHABORT ON;".to_owned(),
        "SET QUOTED_IDENTIFIER ON;".to_owned(),
        format!("SET TEXTSIZE {text_size};"),
    ]
}
