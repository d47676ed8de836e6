//! What other servers' variables forbid. Each binds every connection, and a setting that allows
//! more stops the start.

use super::connection::{self, DescribedBy};
use super::variable::Variable;
use crate::config::merged::Merged;
use crate::config::section::origin_of;
use crate::config::unknown::Restricts;
use crate::config::variables::{Variables, setting_for};
use crate::config::{Access, ConnectionSettings, Policy};
use crate::error::{Error, Result};
use crate::text::same_name;

const READ_ONLY: &[&str] = &[
    "READONLY",
    "READ_ONLY",
    "MSSQL_READONLY",
    "MSSQL_READ_ONLY",
    "DB_READONLY",
    "DB_READ_ONLY",
    "MCP_READ_ONLY",
];
const OTHERS: [&str; 4] = [
    "ENABLE_DDL",
    "DATABASES",
    "MAX_WRITE_ROWS",
    "REQUIRE_WRITE_PREVIEW",
];

/// A generic name restricts SQL only if it has one of these words. `ALLOWED_HOSTS` is some other
/// program's.
const SQL_WORDS: [&str; 7] = [
    "TABLES",
    "SCHEMAS",
    "COLUMNS",
    "DATABASES",
    "PROCEDURES",
    "ROWS",
    "DDL",
];

#[derive(Default)]
pub struct Restrictions(Vec<Restriction>);

struct Restriction {
    variable: String,
    limit: Limit,
}

enum Limit {
    Access(Access),
    Databases(Vec<String>),
    WriteRows(u64),
    Preview,
    /// One that this server has no way to enforce.
    Unknown(Restricts),
}

pub fn reads(name: &str) -> bool {
    READ_ONLY.contains(&name) || OTHERS.contains(&name)
}

impl Restrictions {
    /// Reads them, and gives their values to those settings of ours that are unset and would allow
    /// more.
    pub(super) fn adopt(merged: &mut Merged, described_by: DescribedBy) -> Result<Self> {
        let mut restrictions = Self::default();
        let find = |name: &str| Variable::find(&merged.settings, &[name]);
        let values = &mut merged.values;

        // MSSQL_READONLY is read below. The same name in a TOML file stays unknown, and is refused.
        if values
            .get("readonly")
            .is_some_and(|value| merged.settings.contains_key(origin_of(value)))
        {
            values.shift_remove("readonly");
        }
        let mut permission = None;
        for read_only in Variable::all(&merged.settings, READ_ONLY) {
            if read_only.flag()? {
                restrictions.add(read_only.name, Limit::Access(Access::ReadOnly));
            } else {
                permission = Some(read_only.name);
            }
        }
        if let Some(ddl) = find("ENABLE_DDL") {
            if ddl.flag()? {
                permission = Some(ddl.name);
            } else {
                restrictions.add(ddl.name, Limit::Access(Access::Dml));
            }
        }
        let has_mode =
            values.contains_key("accessmode") || values.contains_key("allowwriteoperations");
        if !has_mode && let Some(name) = permission {
            merged.notes.push(format!(
                "{name} does not turn writes on here. MSSQL_ACCESS_MODE does."
            ));
        }

        if let Some(databases) = find("DATABASES") {
            databases.fill(values, "databases")?;
            let names = databases
                .read(|setting| setting.list())?
                .unwrap_or_default();
            restrictions.add(databases.name, Limit::Databases(names));
        }
        if let Some(rows) = find("MAX_WRITE_ROWS")
            && let Some(most) = rows.read(|setting| setting.number(1..=u64::MAX))?
        {
            if most < Policy::DEFAULT_MAX_WRITE_ROWS {
                rows.fill(values, "max_write_rows")?;
            }
            restrictions.add(rows.name, Limit::WriteRows(most));
        }
        if let Some(preview) = find("REQUIRE_WRITE_PREVIEW")
            && preview.flag()?
        {
            restrictions.add(preview.name, Limit::Preview);
        }

        for (name, restricts) in unknown_restrictions(&merged.settings) {
            // Beside our own connection, a generic name is more likely some other program's.
            if described_by == DescribedBy::ForeignVariables {
                restrictions.add(name, Limit::Unknown(restricts));
            } else {
                merged.notes.push(format!(
                    "{name} is not a setting, and restricts nothing here."
                ));
            }
        }
        Ok(restrictions)
    }

    fn add(&mut self, variable: &str, limit: Limit) {
        self.0.push(Restriction {
            variable: variable.to_owned(),
            limit,
        });
    }

    pub fn check(&self, connection: &ConnectionSettings) -> Result<()> {
        let policy = &connection.policy;
        let allows_writes = policy.access > Access::ReadOnly;
        for Restriction { variable, limit } in &self.0 {
            let ours = match limit {
                Limit::Access(most) if policy.access > *most => "MSSQL_ACCESS_MODE",
                Limit::Databases(allowed) if !stays_within(policy, allowed) => "MSSQL_DATABASES",
                Limit::WriteRows(most) if allows_writes && policy.max_write_rows > *most => {
                    "MSSQL_MAX_WRITE_ROWS"
                }
                Limit::WriteRows(most) if allows_writes && policy.max_confirmed_rows > *most => {
                    "MSSQL_MAX_CONFIRMED_ROWS"
                }
                Limit::Preview if allows_writes && !policy.requires_preview => {
                    "MSSQL_REQUIRE_WRITE_PREVIEW"
                }
                Limit::Unknown(restricts) if restricts.is_unmet(allows_writes) => {
                    return Err(Error::invalid(
                        format!("{variable} is not a setting."),
                        restricts.hint(),
                    ));
                }
                _ => continue,
            };
            return Err(Error::invalid(
                format!(
                    "{variable} contradicts {ours}, which allows connection {} more.",
                    connection.name
                ),
                format!("Say what you mean in {ours}, and remove {variable}."),
            ));
        }
        Ok(())
    }
}

fn stays_within(policy: &Policy, allowed: &[String]) -> bool {
    let is_allowed = |database: &String| allowed.iter().any(|name| same_name(name, database));
    policy
        .databases
        .as_ref()
        .is_some_and(|databases| databases.iter().all(is_allowed))
}

/// The variables without our prefix that read as a restriction on SQL, such as `BLOCKED_TABLES`.
fn unknown_restrictions(variables: &Variables) -> Vec<(&str, Restricts)> {
    let mut found = Vec::new();
    for (name, text) in variables {
        let upper = name.to_ascii_uppercase();
        let is_about_sql = upper.split('_').any(|word| SQL_WORDS.contains(&word));
        let is_unknown = setting_for(&upper).is_none()
            && !upper.starts_with("MSSQL_")
            && !reads(&upper)
            && !connection::reads(&upper);
        if is_about_sql
            && is_unknown
            && !text.trim().is_empty()
            && let Some(restricts) = Restricts::of(name)
        {
            found.push((name.as_str(), restricts));
        }
    }
    found
}
