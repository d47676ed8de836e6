//! What the login may see, and the GRANT that would let it.

use serde::Deserialize;

use super::Source;
use super::sections::{Gaps, fetch_each, fetch_rows};
use crate::driver::{ResultSet, Server};
use crate::error::Result;
use crate::tsql::quote;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Grant {
    Definitions,
    DatabaseState,
    ServerState,
    /// What reading the log's layout takes: `ServerState` before SQL Server 2022, and
    /// `DatabaseState` since.
    LogState,
    AnyDefinition,
    Select,
    Showplan,
    /// Agent's roles give its procedures, and not the tables behind them.
    Jobs,
}

#[derive(Debug, Clone, Default, Deserialize)]
pub struct Grants {
    sysadmin: Option<i32>,
    definitions: Option<i32>,
    database_state: Option<i32>,
    database_performance: Option<i32>,
    server_state: Option<i32>,
    server_performance: Option<i32>,
}

impl Grant {
    pub fn statement(self, server: &Server) -> String {
        let named = |name: &Option<String>| quote(name.as_deref().unwrap_or("the login"));
        let login = named(&server.login);
        let user = named(&server.user);
        match self {
            Grant::Definitions => format!("GRANT VIEW DEFINITION TO {user};"),
            Grant::AnyDefinition => format!("USE master; GRANT VIEW ANY DEFINITION TO {login};"),
            Grant::Select => format!("GRANT SELECT TO {user};"),
            Grant::Showplan => format!("GRANT SHOWPLAN TO {user};"),
            Grant::Jobs => {
                let tables = [
                    "sysjobs",
                    "sysjobhistory",
                    "sysjobactivity",
                    "sysjobservers",
                ];
                let grants = tables.map(|table| format!("GRANT SELECT ON dbo.{table} TO {login};"));
                format!(
                    "USE msdb; CREATE USER {login} FOR LOGIN {login}; {}",
                    grants.join(" ")
                )
            }
            Grant::LogState if !server.is_at_least(16, 0) => Grant::ServerState.statement(server),
            Grant::DatabaseState | Grant::LogState => {
                format!("GRANT VIEW DATABASE STATE TO {user};")
            }
            // On the smallest tiers and in elastic pools, only the role works.
            Grant::ServerState if server.is_azure_database() => {
                format!(
                    "GRANT VIEW DATABASE STATE TO {user}; -- or in master: ALTER SERVER ROLE \
                     ##MS_ServerStateReader## ADD MEMBER {login};"
                )
            }
            Grant::ServerState => format!("USE master; GRANT VIEW SERVER STATE TO {login};"),
        }
    }
}

impl Grants {
    pub async fn load(source: &impl Source) -> Result<Self> {
        let [grants] = fetch_each(source, [sql!("grants")], &[]).await?;
        Ok(Self::read(grants))
    }

    /// If the server could not say what is granted, nothing is taken to be.
    pub(super) fn read(fetched: Result<ResultSet>) -> Self {
        match fetched.and_then(|set| set.typed()) {
            Ok(mut rows) => rows.pop().unwrap_or_default(),
            Err(_) => Self::default(),
        }
    }

    pub fn is_sysadmin(&self) -> bool {
        self.sysadmin == Some(1)
    }

    pub fn has(&self, grant: Grant, server: &Server) -> bool {
        let any_of = match grant {
            Grant::Definitions => [self.definitions, None],
            // The server's own error, or a missing row, shows when these are lacking.
            Grant::AnyDefinition | Grant::Select | Grant::Showplan | Grant::Jobs => return true,
            Grant::ServerState if !server.is_azure_database() => {
                [self.server_state, self.server_performance]
            }
            Grant::LogState if !server.is_at_least(16, 0) => {
                return self.has(Grant::ServerState, server);
            }
            Grant::DatabaseState | Grant::ServerState | Grant::LogState => {
                [self.database_state, self.database_performance]
            }
        };
        self.is_sysadmin() || any_of.contains(&Some(1))
    }

    /// Notes that `section` may be incomplete, unless the login can see every object and
    /// definition.
    pub(crate) fn require_definitions(&self, section: &str, server: &Server, gaps: &mut Gaps) {
        if !self.has(Grant::Definitions, server) {
            let reason =
                "Objects and definitions that are hidden from this login were not checked.";
            gaps.add(section, reason, Some(Grant::Definitions.statement(server)));
        }
    }
}

/// How many tables the login sees, and how many of those it could change.
pub async fn writable_tables(source: &impl Source) -> Result<(u32, u32)> {
    #[derive(Deserialize)]
    struct Counts {
        tables: u32,
        writable: u32,
    }
    let counts = fetch_rows::<Counts>(source, sql!("writable_tables"), &[]).await?;
    Ok(counts
        .first()
        .map_or((0, 0), |counts| (counts.tables, counts.writable)))
}
