//! What a login led to.

use serde::Deserialize;

use crate::quirks::Engine;

pub(super) const DESCRIBE_SERVER: &str = "\
    SELECT DB_NAME() AS [database], SUSER_SNAME() AS login, USER_NAME() AS [user],
           CAST(SERVERPROPERTY('ProductVersion') AS nvarchar(128)) AS version,
           CAST(SERVERPROPERTY('EngineEdition') AS int) AS edition,
           MONTH(CAST('2024-02-01' AS datetime)) AS [month], @@SPID AS session_id, @@VERSION AS product;";

#[derive(Debug, Clone, Default, Deserialize)]
pub struct Server {
    pub database: String,
    pub login: Option<String>,
    /// The login's user in this database.
    pub user: Option<String>,
    pub version: Option<String>,
    pub edition: Option<u32>,
    /// The month that the login's language finds in '2024-02-01'.
    pub month: Option<u8>,
    pub session_id: Option<i32>,
    #[serde(default, rename = "product")]
    pub engine: Engine,
    #[serde(skip)]
    pub is_sysadmin: bool,
    /// Whether the login may see other sessions.
    #[serde(skip)]
    pub shows_sessions: bool,
}

impl Server {
    /// Azure SQL Database and its kin in Fabric, which have no server-wide views.
    pub fn is_azure_database(&self) -> bool {
        matches!(self.edition, Some(5 | 12))
    }

    pub fn is_express(&self) -> bool {
        self.edition == Some(4)
    }

    pub fn is_azure(&self) -> bool {
        self.is_azure_database() || self.edition == Some(8)
    }

    /// Whether it has what came with that major version and build. Azure says 12.0, and is always
    /// current.
    pub fn is_at_least(&self, major: u32, build: u32) -> bool {
        let version = self.version.as_deref().unwrap_or_default();
        let part = |position| version.split('.').nth(position)?.parse::<u32>().ok();
        self.is_azure() || (part(0).unwrap_or(0), part(2).unwrap_or(0)) >= (major, build)
    }

    pub(super) fn reads_month_first(&self) -> bool {
        self.month == Some(2)
    }
}
