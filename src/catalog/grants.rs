//! What the login may see, and the GRANT that would let it.

use serde::Deserialize;

use super::gaps::Gaps;
use super::query::{Query, query};
use super::request::{Answers, Request};
use super::row::impl_row;
use super::scope::Scope;
use super::source::Source;
use crate::driver::Server;
use crate::error::Result;
use crate::tsql::quote;

pub const GRANTS: Query<Grants> = query!(catalog, "grants");
pub(super) const WRITABLE_TABLES: Query<TableCounts> = query!(catalog, "writable_tables");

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
    unmask: Option<i32>,
}

/// How many tables the login sees, and how many of those it could change.
#[derive(Default, Deserialize)]
pub struct TableCounts {
    pub tables: u32,
    pub writable: u32,
}

impl_row!(Grants, about nothing);
impl_row!(TableCounts, about nothing);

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
        let answers = Request::new(Scope::All, &[GRANTS.sql]).send(source).await?;
        Ok(Self::read(&answers))
    }

    /// If the server could not say what is granted, nothing is taken to be.
    pub fn read(answers: &Answers) -> Self {
        let mut rows = answers.rows(&GRANTS).unwrap_or_default();
        rows.pop().unwrap_or_default()
    }

    /// Whether no column's dynamic mask applies to the login. Since SQL Server 2022 it may also have
    /// been granted that for only some.
    pub(super) fn unmasks_all(&self) -> bool {
        self.unmask == Some(1)
    }

    /// A query still runs without `Definitions`, on the objects that the login can see.
    pub fn first_lacking(&self, needed: &[Grant], server: &Server) -> Option<Grant> {
        let is_lacking = |&grant: &Grant| grant != Grant::Definitions && !self.has(grant, server);
        needed.iter().copied().find(is_lacking)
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

pub async fn writable_tables(source: &impl Source) -> Result<TableCounts> {
    let mut rows = WRITABLE_TABLES.rows(source, Scope::All).await?;
    Ok(rows.pop().unwrap_or_default())
}
