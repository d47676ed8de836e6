//! The statements that take a backup, verify backups or restore a copy, once they are known to be safe to send.

use serde::{Deserialize, Serialize};

use super::backups::copy_only;
use super::check::Options;
use super::disks::{DISKS, require_room};
use super::restore::{self, Chain, ON_RDS, SETTING};
use crate::catalog::{Answers, GRANTS, Grant, Grants, Query, Source, Sql, impl_row, query};
use crate::error::{Code, Error, Result};
use crate::quirks::Ability;
use crate::text::size;
use crate::tsql::{literal, quote};

const SIZE: Query<Size> = query!(diagnosis, "backup_size").unless(restore::is_kept_by_azure);
const RIGHTS: Query<Rights> = query!(diagnosis, "backup_rights");
pub(super) const QUERIES: [Sql; 3] = [SIZE.sql, DISKS.sql, RIGHTS.sql];

/// It holds the path of a new backup once its statements have run.
pub const FILE_VARIABLE: &str = "@file";

#[derive(Serialize)]
pub struct BackupWork {
    /// Each must succeed before the next is run.
    pub statements: Vec<String>,
    /// About how much it writes.
    pub size: Option<String>,
    /// The moment that its backups bring the database to.
    pub restores_to: Option<String>,
    /// Says so if that is not the moment which was asked for.
    #[serde(skip)]
    pub shortfall: Option<String>,
}

#[derive(Deserialize)]
struct Size {
    folder: Option<String>,
    bytes: Option<f64>,
    has_other_files: Option<i32>,
}

#[derive(Deserialize)]
struct Rights {
    in_role: Option<i32>,
    on_server: Option<i32>,
    in_master: Option<i32>,
}

impl_row!(Size, about nothing);
impl_row!(Rights, about nothing);

impl BackupWork {
    pub async fn backup(source: &impl Source) -> Result<Self> {
        require_own_backups(source, true).await?;
        let answers = fetch(source, &[SIZE.sql, DISKS.sql], None).await?;
        let row = answers.rows(&SIZE)?.pop();
        let Some(Size {
            folder: Some(mut folder),
            bytes,
            has_other_files,
        }) = row
        else {
            return Err(unsupported(
                "The server does not report its backup folder. That needs SQL Server 2019 or later.",
            ));
        };
        let separator = if folder.contains('\\') { '\\' } else { '/' };
        if !folder.ends_with(separator) {
            folder.push(separator);
        }
        if has_other_files == Some(1) {
            return Err(unsupported(
                "The database has FILESTREAM or memory-optimized files, whose size is not known.",
            ));
        }
        require_room(&answers.rows(&DISKS)?, &[(folder.clone(), bytes)])?;

        let database = &source.server().await?.database;
        let stem: String = database
            .replace(|c: char| !c.is_alphanumeric(), "_")
            .chars()
            .take(60)
            .collect();
        let start = literal(&format!("{folder}{stem}_copy_"));
        let statements = vec![
            // The server names the file, so that the statements are the same at the preview and at the commit.
            format!(
                "DECLARE {FILE_VARIABLE} nvarchar(4000) = {start} + REPLACE(CONVERT(nvarchar(19), GETDATE(), 126), N':', N'') \
                 + N'_' + CAST(NEWID() AS nvarchar(36)) + N'.bak';"
            ),
            copy_only(&quote(database), FILE_VARIABLE),
            format!("RESTORE VERIFYONLY FROM DISK = {FILE_VARIABLE} WITH CHECKSUM;"),
        ];
        Ok(Self {
            statements,
            size: bytes.map(in_words),
            restores_to: None,
            shortfall: None,
        })
    }

    /// Of the backups that a restore to that moment would read.
    pub async fn verification(source: &impl Source, moment: Option<&str>) -> Result<Self> {
        require_own_backups(source, false).await?;
        let chain = Chain::read(
            &fetch(source, restore::CHECK.queries, moment).await?,
            moment,
        )?;
        let mut statements = Vec::new();
        for backup in chain.backups()? {
            let (devices, position) = (backup.devices.join(", "), backup.position);
            statements.push(format!(
                "RESTORE VERIFYONLY FROM {devices} WITH FILE = {position};"
            ));
        }
        Ok(Self {
            statements,
            size: None,
            restores_to: Some(chain.end()?),
            shortfall: shortfall(moment, &chain.end()?),
        })
    }

    /// No statement has `REPLACE`, so the server refuses a file that exists.
    pub async fn restore(source: &impl Source, name: &str, moment: Option<&str>) -> Result<Self> {
        require_own_backups(source, true).await?;
        let queries = [restore::CHECK.queries, &[DISKS.sql]].concat();
        let answers = fetch(source, &queries, moment).await?;
        let chain = Chain::read(&answers, moment)?;
        let steps = chain.steps(name)?;
        if steps.new_files.is_empty() {
            return Err(unsupported(
                "The backup history does not list the database's files.",
            ));
        }
        require_room(&answers.rows(&DISKS)?, &steps.new_files)?;
        let sizes = steps.new_files.iter().filter_map(|&(_, bytes)| bytes);
        Ok(Self {
            size: Some(in_words(sizes.sum())),
            statements: steps.statements,
            restores_to: Some(chain.end()?),
            shortfall: shortfall(moment, &chain.end()?),
        })
    }
}

/// Refuses a service that keeps the backups itself, and a login that could not finish the work, or see the disks that it would write to.
async fn require_own_backups(source: &impl Source, writes: bool) -> Result<()> {
    let server = source.server().await?;
    if let Some(reason) = restore::is_kept_by_azure(&server) {
        return Err(Error::new(
            Code::Unsupported,
            "This server takes no BACKUP or RESTORE on a disk.",
            reason,
        ));
    }
    let answers = Options::default()
        .request(&[SETTING.sql, GRANTS.sql, RIGHTS.sql])
        .send(source)
        .await?;
    if answers.rows(&SETTING)?.iter().any(|it| it.is_rds == 1) {
        return Err(Error::new(
            Code::Unsupported,
            "This server takes no BACKUP or RESTORE on a disk.",
            ON_RDS,
        ));
    }
    if server.engine.lacks(Ability::BackUp) {
        return Err(Error::new(
            Code::Unsupported,
            "This server has no BACKUP or RESTORE.",
            "Use PostgreSQL's own backups.",
        ));
    }
    let may_create = |it: &Rights| [it.in_role, it.on_server, it.in_master].contains(&Some(1));
    if !answers.rows(&RIGHTS)?.iter().any(may_create) {
        let login = quote(server.login.as_deref().unwrap_or("the login"));
        return Err(Error::new(
            Code::QueryRefused,
            "The login may not create databases, which verifying or restoring a backup needs.",
            format!("A DBA can allow that: USE master; GRANT CREATE ANY DATABASE TO {login};"),
        ));
    }
    if writes && !Grants::read(&answers).has(Grant::ServerState, &server) {
        let grant = Grant::ServerState.statement(&server);
        let message = "The login cannot see whether the server's disks have room.";
        return Err(Error::new(
            Code::QueryRefused,
            message,
            format!("A DBA can allow that: {grant}"),
        ));
    }
    Ok(())
}

async fn fetch(
    source: &impl Source,
    queries: &[Sql],
    point_in_time: Option<&str>,
) -> Result<Answers> {
    let options = Options {
        point_in_time,
        ..Options::default()
    };
    options.request(queries).send_as_batch(source).await
}

fn shortfall(moment: Option<&str>, end: &str) -> Option<String> {
    let missed = moment.filter(|&moment| moment != end)?;
    Some(format!(
        "No log backup reaches {missed}. These backups end at about {end}, and lack every later change."
    ))
}

fn in_words(bytes: f64) -> String {
    size((bytes / 1024.0) as i64)
}

fn unsupported(message: &str) -> Error {
    let hint =
        "The user must run it themselves: mssql_diagnose with topic restore gives the statements.";
    Error::new(Code::Unsupported, message, hint)
}
