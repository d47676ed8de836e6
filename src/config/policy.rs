//! What a connection may do, and within which limits. Top-level values are every connection's
//! defaults.

use std::fmt::Display;
use std::time::Duration;

use super::name_list::is_among;
use super::privacy::Privacy;
use super::section::Section;
use crate::error::{Code, Error, Result};
use crate::text::same_name;

pub const MAX_TIMEOUT_SECONDS: u64 = 300;
/// For a job, or a command that a person can interrupt.
pub const LONGEST_WORK_SECONDS: u64 = 7 * DAY;
const MAX_POOL_SIZE: u64 = 1_000;
const DAY: u64 = 86_400;
pub(super) const ACCESS_MODES: [(&[&str], Access); 3] = [
    (&["readonly", "restricted"], Access::ReadOnly),
    (&["dml"], Access::Dml),
    (&["full", "unrestricted"], Access::Full),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Access {
    ReadOnly,
    Dml,
    Full,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Policy {
    pub access: Access,
    /// `None` allows any database that the login can open.
    pub databases: Option<Vec<String>>,
    /// Each entry is `schema.name` or `schema.*`.
    pub allowed_procedures: Vec<String>,
    pub allows_backup: bool,
    pub privacy: Privacy,
    /// Whether a read's reply says when its query is probably wrong.
    pub warns: bool,
    pub max_write_rows: u64,
    /// The most that a person may approve. It is never below `max_write_rows`.
    pub max_confirmed_rows: u64,
    pub requires_preview: bool,
    pub preview_lifetime: Duration,
    pub connection_timeout: Duration,
    pub request_timeout: Duration,
    pub lock_timeout: Duration,
    pub pool_min: usize,
    pub pool_max: usize,
    pub pool_idle_timeout: Duration,
    pub pool_lifetime: Duration,
    pub max_queue: usize,
    pub max_response_bytes: usize,
    pub max_result_bytes: usize,
    /// Zero turns the result cache off.
    pub cache_lifetime: Duration,
}

impl Access {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Policy {
    pub(super) const DEFAULT_MAX_WRITE_ROWS: u64 = 100;

    pub(super) fn read(section: &Section) -> Result<Self> {
        let setting = |name| section.inherited(name);
        let time_limit =
            |name, range, default| section.limit(name, range, default).map(Duration::from_secs);
        let pool_max = section.limit("pool_max", 1..=MAX_POOL_SIZE, 10)?;
        let pool_min = section
            .limit("pool_min", 0..=MAX_POOL_SIZE, 2)?
            .min(pool_max);
        let procedures = setting("allowed_procedures");
        let allowed_procedures = procedures.list()?.unwrap_or_default();
        if allowed_procedures
            .iter()
            .any(|entry| entry.split('.').count() != 2 || entry.starts_with('*'))
        {
            return Err(procedures.rejected("schema.name or schema.*, with commas between"));
        }
        let databases = setting("databases").list()?;
        if databases.as_ref().is_some_and(Vec::is_empty) {
            return Err(
                setting("databases").rejected("at least one database; leave it out to allow all")
            );
        }
        let rows = |name| section.inherited(name).number(1..=1_000_000_000);
        let max_write_rows = rows("max_write_rows")?.unwrap_or(Self::DEFAULT_MAX_WRITE_ROWS);
        Ok(Self {
            access: read_access(section)?,
            databases,
            allowed_procedures,
            allows_backup: setting("allow_backup").flag()?.unwrap_or(false),
            privacy: Privacy::read(section)?,
            warns: setting("warnings").flag()?.unwrap_or(true),
            max_write_rows,
            max_confirmed_rows: rows("max_confirmed_rows")?.unwrap_or(0).max(max_write_rows),
            requires_preview: setting("require_write_preview").flag()?.unwrap_or(true),
            preview_lifetime: setting("preview_ttl").seconds(1..=3_600, 600)?,
            connection_timeout: time_limit("connection_timeout", 1..=600, 30)?,
            request_timeout: time_limit("request_timeout", 1..=MAX_TIMEOUT_SECONDS, 30)?,
            lock_timeout: time_limit("lock_timeout", 0..=MAX_TIMEOUT_SECONDS, 5)?,
            pool_min: pool_min as usize,
            pool_max: pool_max as usize,
            pool_idle_timeout: time_limit("pool_idle_timeout", 1..=DAY, 300)?,
            pool_lifetime: time_limit("pool_lifetime", 1..=DAY, 1_800)?,
            max_queue: setting("max_queue").number(0..=100_000)?.unwrap_or(1_000),
            max_response_bytes: setting("max_response_bytes")
                .number(4_000..=64 << 20)?
                .unwrap_or(24_000),
            max_result_bytes: setting("max_result_bytes")
                .number(4_000..=256 << 20)?
                .unwrap_or(10 << 20),
            cache_lifetime: setting("cache_ttl").seconds(0..=DAY, 0)?,
        })
    }

    pub fn allows_database(&self, name: &str) -> bool {
        is_among(name, &self.databases)
    }

    pub fn refusal_of_procedure(&self, name: &impl Display) -> Error {
        let allowed = self.allowed_procedures.join(", ");
        Error::new(
            Code::QueryRefused,
            format!("{name} is not an allowed procedure."),
            format!(
                "Only the user can add to MSSQL_ALLOWED_PROCEDURES, which here is: [{allowed}]."
            ),
        )
    }

    pub fn allows_procedure(&self, schema: &str, name: &str) -> bool {
        let bare = |part: &str| part.trim_matches(['[', ']']).to_owned();
        self.allowed_procedures
            .iter()
            .filter_map(|entry| entry.split_once('.'))
            .any(|(allowed_schema, allowed_name)| {
                same_name(&bare(allowed_schema), schema)
                    && (allowed_name == "*" || same_name(&bare(allowed_name), name))
            })
    }
}

fn read_access(section: &Section) -> Result<Access> {
    // A section that sets either of these inherits neither, since the two could disagree.
    let mut mode = section.own("access_mode");
    let mut allows_writes = section.own("allow_write_operations");
    if !mode.is_set() && !allows_writes.is_set() {
        mode = section.inherited("access_mode");
        allows_writes = section.inherited("allow_write_operations");
    }
    match (mode.choice(&ACCESS_MODES)?, allows_writes.flag()?) {
        (Some(access), Some(allowed)) if allowed != (access > Access::ReadOnly) => {
            Err(Error::invalid(
                format!("{} contradicts {}.", mode.origin(), allows_writes.origin()),
                "Keep only the access mode.",
            ))
        }
        (Some(access), _) => Ok(access),
        (None, Some(true)) => Ok(Access::Dml),
        (None, _) => Ok(Access::ReadOnly),
    }
}
