//! `mssql_backup`

use crate::call::arguments::{Kind, arguments};
use crate::call::{Call, Needs, Reply, Tool};
use crate::catalog::{Gaps, databases};
use crate::config::Access;
use crate::db::Database;
use crate::diagnosis::{BackupWork, moment_of};
use crate::error::{Code, Error, Result};
use crate::text::same_name;
use crate::write::backup::{Action, Backup};
use crate::write::{self, Consent};

const DESCRIPTION: &str = "Take a verified copy-only backup, verify the latest backups, or restore them as a new \
    database. Overwrites nothing. The first call shows the statements. Repeat it with its `preview_token` to run them.";
/// Its files are named after it, and a path may have 260 characters.
const LONGEST_NAME: usize = 100;

arguments! {
    action: String = Kind::Choice(&["backup", "verify", "restore_copy"]),
    /// For restore_copy: a database that does not exist
    new_name: Option<String> = Kind::Text,
    /// Such as 2026-03-04T13:45:00, in the server's time. By default, the latest backup
    point_in_time: Option<String> = Kind::Text,
    /// Only preview, even with a token
    dry_run: bool = Kind::Flag,
    /// From the preview of exactly this call. Runs it
    preview_token: Option<String> = Kind::Text,
    /// Stands in for the token only where previews are turned off
    confirmed: bool = Kind::Flag,
}

pub fn tool() -> Tool {
    Tool::new("mssql_backup", DESCRIPTION, run)
        .needing(Needs::Backups)
        .audited_by(&["action", "new_name"])
        .preferring_background()
}

async fn run(call: Call, mut arguments: Arguments) -> Result<Reply> {
    let consent = Consent::Token {
        token: arguments.preview_token.take(),
        dry_run: arguments.dry_run,
        confirmed: arguments.confirmed,
    };
    write::run(&call, Access::Full, consent, check(&call, arguments)).await
}

async fn check(call: &Call, arguments: Arguments) -> Result<Backup> {
    let database = call.database()?;
    if !database.policy().allows_backup {
        return Err(Error::new(
            Code::QueryRefused,
            format!(
                "Connection {} allows no backups.",
                database.connection_name()
            ),
            "Only the user can allow them, with MSSQL_ALLOW_BACKUP=true.",
        ));
    }
    let moment = arguments
        .point_in_time
        .as_deref()
        .map(moment_of)
        .transpose()?;
    let moment = moment.as_deref();
    Ok(
        match (arguments.action.as_str(), arguments.new_name, moment) {
            ("backup", None, None) => {
                Backup::new(Action::Backup, BackupWork::backup(database).await?)
            }
            ("verify", None, _) => Backup::new(
                Action::Verify,
                BackupWork::verification(database, moment).await?,
            ),
            ("restore_copy", Some(name), _) => {
                let name = name.trim().to_owned();
                require_usable_name(database, &name).await?;
                let work = BackupWork::restore(database, &name, moment).await?;
                Backup::new(Action::RestoreAs(name), work)
            }
            _ => {
                return Err(Error::invalid(
                    "The arguments do not suit the action.",
                    "Only restore_copy takes `new_name`, which it needs, and backup takes no `point_in_time`.",
                ));
            }
        },
    )
}

async fn require_usable_name(database: &Database, name: &str) -> Result<()> {
    if database.policy().privacy.has_rules() {
        return Err(Error::new(
            Code::QueryRefused,
            "An older copy may hold hidden values under other names, which the privacy rules would miss.",
            "The user must restore it themselves: mssql_diagnose with topic restore gives the statements.",
        ));
    }
    if name.chars().count() > LONGEST_NAME || name.starts_with('[') {
        let message = format!(
            "`new_name` takes a name of at most {LONGEST_NAME} characters, without brackets."
        );
        return Err(Error::invalid(message, "Give another."));
    }
    // The copy is of no use where this connection may not open it.
    database.sibling(name)?;
    if databases::load(database, &mut Gaps::default())
        .await?
        .iter()
        .any(|it| same_name(&it.name, name))
    {
        return Err(Error::invalid(
            format!("A database {name} exists, and is never overwritten."),
            "Give another `new_name`.",
        ));
    }
    Ok(())
}
