//! A session's options: set at login, set again after a reset, and then compared with what the login had.

use serde::Deserialize;

use super::Socket;
use super::session::read_state;
use crate::config::ConnectionSettings;
use crate::driver::failure::Failure;
use crate::driver::output::ResultSet;
use crate::driver::server::{DESCRIBE_SERVER, Server};
use crate::driver::value::Value;
use crate::tsql::quote;

const READ_RIGHTS: &str = "SELECT IS_SRVROLEMEMBER('sysadmin') AS sysadmin; \
    IF ISNULL(IS_SRVROLEMEMBER('sysadmin'), 0) = 0 SELECT \
    HAS_PERMS_BY_NAME(NULL, NULL, 'VIEW SERVER STATE') AS server_state, \
    HAS_PERMS_BY_NAME(NULL, NULL, 'VIEW SERVER PERFORMANCE STATE') AS server_performance, \
    HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'VIEW DATABASE STATE') AS database_state;";

#[derive(Deserialize)]
struct Rights {
    server_state: Option<u8>,
    server_performance: Option<u8>,
    database_state: Option<u8>,
}

impl Rights {
    fn show_sessions(&self, server: &Server) -> bool {
        if server.is_azure_database() {
            self.database_state == Some(1)
        } else {
            self.server_state == Some(1) || self.server_performance == Some(1)
        }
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
        statements.extend([DESCRIBE_SERVER, READ_RIGHTS, &read_state()].map(str::to_owned));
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
        let rights =
            set_of("server_state").and_then(|set| set.clone().typed::<Rights>().ok()?.pop());
        server.shows_sessions =
            server.is_sysadmin || rights.is_some_and(|it| it.show_sessions(&server));
        self.server = server.into();

        let skipped = &self.session.skipped;
        options.retain(|option| skipped.iter().all(|(statement, _)| statement != option));
        options.extend(language);
        self.session.options = options.join(" ");
        let row = set_of("isolation").and_then(|set| set.rows.first().cloned());
        self.session.state = self.session.note_login_time(row);
        Ok(())
    }

    /// Sets our options again. It is true if the session is then as it was after the login.
    pub(super) async fn restore(&mut self) -> Result<bool, Failure> {
        // On premises, a reset keeps the isolation level.
        let Some(level) = self.session.isolation_level() else {
            return Ok(false);
        };
        let options = &self.session.options;
        let sql = format!(
            "{options} SET TRANSACTION ISOLATION LEVEL {level}; {}",
            read_state()
        );
        let row = self.batch(&sql).await?.into_first().rows.pop();
        Ok(self.session.note_login_time(row) == self.session.state)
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
