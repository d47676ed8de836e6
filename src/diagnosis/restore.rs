//! The script that restores the database to a moment, under a new name, from the backup history.

use serde::Deserialize;
use serde_json::{Value, json};

use super::backups::copy_only;
use super::check::{Check, CheckRun};
use super::disks::folder_of;
use super::finding::Observation;
use super::finding::Severity::{Critical, Info};
use super::restore_chain::{Backup, Break, Kind, latest_before, to_moment};
use crate::catalog::{Answers, Query, impl_row, query, sql_file};
use crate::driver::Server;
use crate::error::{Code, Error, Result};
use crate::tsql::{literal, quote};

const BACKUP_FILES: Query<BackupFile> = Query::new("restore", |_, _| {
    [
        sql_file!(diagnosis, "backup_family"),
        sql_file!(diagnosis, "restore"),
    ]
    .concat()
})
.unless(is_kept_by_azure);
const DATABASE_FILES: Query<DatabaseFile> = query!(diagnosis, "restore_files");
pub(super) const SETTING: Query<Setting> = query!(diagnosis, "restore_setting");

pub(super) const ON_RDS: &str = "Amazon RDS keeps the backups. Use its restore to a point in time.";

pub const CHECK: Check = Check {
    name: "restore",
    grants: &[],
    queries: &[BACKUP_FILES.sql, DATABASE_FILES.sql, SETTING.sql],
    evaluate,
};

/// One file of one backup.
#[derive(Deserialize)]
struct BackupFile {
    backup_id: i32,
    #[serde(rename = "type")]
    kind: String,
    uuid: String,
    base: Option<String>,
    first_lsn: String,
    last_lsn: String,
    first_fork: String,
    last_fork: String,
    began: String,
    finished: String,
    position: i32,
    is_damaged: Option<bool>,
    has_bulk_logged_data: Option<bool>,
    device_type: Option<u8>,
    device: Option<String>,
    is_snapshot: Option<bool>,
    taken_by: Option<String>,
    label: Option<String>,
}

impl_row!(BackupFile, about nothing);

impl BackupFile {
    /// Whether only the program that took it can read it.
    fn is_held_elsewhere(&self) -> bool {
        const VIRTUAL_DEVICE: u8 = 7;
        self.is_snapshot == Some(true)
            || self.device_type.map(|kind| kind % 100) == Some(VIRTUAL_DEVICE)
    }
}

#[derive(Deserialize)]
struct DatabaseFile {
    logical_name: String,
    physical_name: String,
    first_backup: i32,
    last_backup: i32,
    #[serde(default)]
    bytes: Option<f64>,
}

impl_row!(DatabaseFile, about nothing);

#[derive(Deserialize)]
pub(super) struct Setting {
    now: String,
    pub is_rds: u8,
}

impl_row!(Setting, about nothing);

pub(super) fn is_kept_by_azure(server: &Server) -> Option<&'static str> {
    let reason = "Azure keeps the backups. Restore to a point in time in the portal, or with `az sql db restore` or `az sql midb restore`.";
    server.is_azure().then_some(reason)
}

/// The moment as the history writes its times. One with an offset is refused, since those have none.
pub fn moment_of(typed: &str) -> Result<String> {
    let typed = typed.trim();
    let has_offset = typed
        .get(10..)
        .is_some_and(|time| time.contains(['+', '-', 'Z', 'z', '[']));
    match typed.parse::<jiff::civil::DateTime>() {
        Ok(moment) if !has_offset && moment.year() >= 1900 => {
            Ok(moment.strftime("%Y-%m-%dT%H:%M:%S").to_string())
        }
        _ => Err(Error::invalid(
            "`point_in_time` is not a date and time.",
            "Write it as 2026-03-04T13:45:00, in the server's local time and with no offset.",
        )),
    }
}

fn evaluate(run: &mut CheckRun) -> Result<()> {
    let rows = run.rows(&BACKUP_FILES)?;
    let files = run.rows(&DATABASE_FILES)?;
    let setting = run.row(&SETTING)?;
    if setting.is_rds == 1 {
        run.add_gap(ON_RDS, None);
        return Ok(());
    }
    add_findings(run, &rows, &files, &setting.now);
    run.add(Observation {
        severity: Info,
        weight: 0.0,
        finding: "Before you repair any data, take this copy-only backup. It leaves the backup chain as it is.".to_owned(),
        evidence: json!({}),
        fix: Some(copy_only(&run.database(), "N'<path>'")),
    });
    Ok(())
}

/// The backups that reach the moment, or the latest ones. Those that `RESTORE` can read come first.
fn add_findings(run: &mut CheckRun, rows: &[BackupFile], files: &[DatabaseFile], now: &str) {
    let history = |counts_other_programs| -> Vec<Backup> {
        let backups = rows.chunk_by(|a, b| a.backup_id == b.backup_id);
        backups
            .map(|rows| backup_of(rows, counts_other_programs))
            .collect()
    };
    let (readable, all) = (history(false), history(true));
    let asked = run.options.point_in_time;
    let moment = asked.unwrap_or(now);
    let mut cause = None;
    if asked.is_some() {
        if let Ok(chain) = to_moment(&readable, moment) {
            run.add(script(run, &chain, asked, files));
            return;
        }
        match to_moment(&all, moment) {
            Ok(chain) => {
                run.add(held_elsewhere(&chain, moment, rows));
                return;
            }
            Err(found) => cause = Some(found),
        }
    }
    let mut scripted_until = None;
    if let Some(chain) = latest_before(&readable, moment) {
        scripted_until = Some(end_of(&chain));
        run.add(script(run, &chain, None, files));
    }
    match latest_before(&all, moment) {
        Some(chain) if Some(end_of(&chain)) > scripted_until => {
            run.add(held_elsewhere(
                &chain,
                &format!("about {}", end_of(&chain)),
                rows,
            ));
        }
        Some(_) => {}
        None => cause = cause.or(Some(Break::NoFullBackup)),
    }
    if let Some(cause) = cause {
        run.add(Observation {
            severity: Critical,
            weight: 0.0,
            finding: format!("The database cannot be restored to {moment}. {}", in_words(&cause)),
            evidence: json!({"server_time": now, "source": "msdb of this server; a backup taken on another replica is recorded there"}),
            fix: None,
        });
    }
}

fn end_of<'a>(chain: &[&'a Backup]) -> &'a str {
    &chain[chain.len() - 1].finished
}

/// The history does not name a program, but its login and its label for the backup usually do.
fn held_elsewhere(chain: &[&Backup], reached: &str, rows: &[BackupFile]) -> Observation<Value> {
    let held: Vec<_> = chain.iter().filter(|it| it.devices.is_empty()).collect();
    let latest = rows
        .iter()
        .find(|row| held.last().is_some_and(|it| it.id == row.backup_id));
    let login = latest.and_then(|row| row.taken_by.as_deref());
    Observation {
        severity: Info,
        weight: 2.0,
        finding: format!(
            "Restore it to {reached} with the backup program that logs in as {}. It holds {} of the {} backups that are needed, and RESTORE cannot read those.",
            login.unwrap_or("an unrecorded user"),
            held.len(),
            chain.len()
        ),
        evidence: json!({
            "full_backup": chain[0].finished,
            "backup_label": latest.map(|row| &row.label),
            "not_checked": "that the program still has them",
        }),
        fix: None,
    }
}

fn backup_of(rows: &[BackupFile], counts_other_programs: bool) -> Backup {
    let first = &rows[0];
    let devices: Option<Vec<String>> = rows.iter().map(device_of).collect();
    Backup {
        id: first.backup_id,
        kind: match first.kind.as_str() {
            "D" => Kind::Full,
            "I" => Kind::Differential,
            _ => Kind::Log,
        },
        uuid: first.uuid.clone(),
        base: first.base.clone(),
        first_lsn: first.first_lsn.parse().unwrap_or_default(),
        last_lsn: first.last_lsn.parse().unwrap_or_default(),
        first_fork: first.first_fork.clone(),
        last_fork: first.last_fork.clone(),
        began: first.began.clone(),
        finished: first.finished.clone(),
        position: first.position,
        has_bulk_changes: first.has_bulk_logged_data == Some(true),
        is_restorable: first.is_damaged != Some(true)
            && (devices.is_some() || (counts_other_programs && first.is_held_elsewhere())),
        devices: devices.unwrap_or_default(),
    }
}

/// A virtual device belongs to another program, and NUL keeps nothing.
fn device_of(row: &BackupFile) -> Option<String> {
    let path = row.device.as_deref()?;
    let is_discarded = ["nul", "nul:", "/dev/null"].contains(&path.to_lowercase().as_str());
    // A device that has a name has 100 added to its type.
    let kind = match row.device_type? % 100 {
        2 if !is_discarded => "DISK",
        5 => "TAPE",
        9 => "URL",
        _ => return None,
    };
    Some(format!("{kind} = {}", literal(path)))
}

fn in_words(cause: &Break) -> String {
    match cause {
        Break::NoFullBackup => "No full backup that can be restored had finished by then.".to_owned(),
        Break::NotBackedUpYet => "No log backup has been taken since. Under the full recovery model, run the usual log backup job and ask again.".to_owned(),
        Break::GapBefore(log) => format!(
            "The log backup before that of {} is missing: it would end at LSN {}.",
            log.began, log.first_lsn
        ),
        Break::Unreadable(log) => format!(
            "The log backup of {} is damaged, or was discarded or overwritten.",
            log.began
        ),
        Break::BulkLogged(log) => format!(
            "The log backup of {} holds bulk-logged changes, so a restore cannot stop within it.",
            log.began
        ),
    }
}

fn script(
    run: &CheckRun,
    chain: &[&Backup],
    stop: Option<&str>,
    files: &[DatabaseFile],
) -> Observation<Value> {
    let reached = stop.unwrap_or(end_of(chain));
    let stem: String = run.server.database.chars().take(100).collect();
    let name = format!("{stem}_{}", reached.replace(['-', ':'], ""));
    let database = quote(&name);
    let lines = Steps::of(chain, stop, files, &name).statements;
    let about = if stop.is_some() { "" } else { "about " };
    Observation {
        severity: Info,
        weight: 1.0,
        finding: format!(
            "These {} backups restore it to {about}{reached} as {database}, and leave the original alone.",
            chain.len()
        ),
        evidence: json!({
            "full_backup": chain[0].finished,
            "not_checked": "that the files still exist, and that the disks have room for a second copy",
        }),
        fix: Some(lines.join("\n")),
    }
}

/// The statements that restore a chain under a new name, and the files that they make.
pub(super) struct Steps {
    pub statements: Vec<String>,
    /// Each path, with its size in bytes if the history has that.
    pub new_files: Vec<(String, Option<f64>)>,
}

impl Steps {
    fn of(chain: &[&Backup], stop: Option<&str>, files: &[DatabaseFile], name: &str) -> Self {
        let database = quote(name);
        let mut unmoved: Vec<&DatabaseFile> = files.iter().collect();
        let (mut statements, mut new_files) = (Vec::new(), Vec::new());
        for backup in chain {
            let mut options = vec![format!("FILE = {}", backup.position)];
            // A file that was added later is made by the step that first holds it.
            let is_in_it = |file: &mut &DatabaseFile| {
                (file.first_backup..=file.last_backup).contains(&backup.id)
            };
            for file in unmoved.extract_if(.., is_in_it) {
                let path = beside(&file.physical_name, name);
                options.push(format!(
                    "MOVE {} TO {}",
                    literal(&file.logical_name),
                    literal(&path)
                ));
                new_files.push((path, file.bytes));
            }
            let is_log = backup.kind == Kind::Log;
            if is_log && let Some(stop) = stop {
                options.push(format!("STOPAT = '{stop}'"));
            }
            let what = if is_log { "LOG" } else { "DATABASE" };
            let devices = backup.devices.join(", ");
            statements.push(format!(
                "RESTORE {what} {database} FROM {devices} WITH {}, NORECOVERY;",
                options.join(", ")
            ));
        }
        statements.push(format!("RESTORE DATABASE {database} WITH RECOVERY;"));
        Self {
            statements,
            new_files,
        }
    }
}

/// The backups that `RESTORE` can read, and that reach a moment or else get furthest.
pub(super) struct Chain {
    history: Vec<Backup>,
    files: Vec<DatabaseFile>,
    /// No backup that ended after this is used, unless a log can stop at it.
    until: String,
    stop: Option<String>,
}

impl Chain {
    /// From the answers to this check's queries.
    pub fn read(answers: &Answers, moment: Option<&str>) -> Result<Self> {
        let rows = answers.rows(&BACKUP_FILES)?;
        let backups = rows.chunk_by(|a, b| a.backup_id == b.backup_id);
        let history: Vec<Backup> = backups.map(|rows| backup_of(rows, false)).collect();
        let now = answers.rows(&SETTING)?.pop().map(|it| it.now);
        // Without a later log backup, as under simple recovery, the moment only picks the latest backups before it.
        let has_log = |it: &&str| !matches!(to_moment(&history, it), Err(Break::NotBackedUpYet));
        Ok(Self {
            files: answers.rows(&DATABASE_FILES)?,
            until: moment.map(str::to_owned).or(now).unwrap_or_default(),
            stop: moment.filter(has_log).map(str::to_owned),
            history,
        })
    }

    pub fn backups(&self) -> Result<Vec<&Backup>> {
        let found = match &self.stop {
            Some(moment) => to_moment(&self.history, moment),
            None => latest_before(&self.history, &self.until).ok_or(Break::NoFullBackup),
        };
        found.map_err(|cause| {
            let hint = "mssql_diagnose with topic restore shows how far the backups reach, and who holds them.";
            Error::new(Code::NotFound, in_words(&cause), hint)
        })
    }

    /// The moment that it restores to.
    pub fn end(&self) -> Result<String> {
        let backups = self.backups()?;
        Ok(self.stop.as_deref().unwrap_or(end_of(&backups)).to_owned())
    }

    pub fn steps(&self, name: &str) -> Result<Steps> {
        Ok(Steps::of(
            &self.backups()?,
            self.stop.as_deref(),
            &self.files,
            name,
        ))
    }
}

/// A new path in the same folder, so that no file of the original is replaced.
fn beside(path: &str, database: &str) -> String {
    let (folder, file) = path.split_at(folder_of(path).len());
    let prefix = database.replace(|c: char| !c.is_alphanumeric(), "_");
    format!("{folder}{prefix}_{file}")
}

#[cfg(test)]
mod tests {
    use super::super::testing::assert_lines;
    use super::*;

    /// Each backup is its type, its LSNs and its device's type, and was taken at the hour of its position.
    fn findings(backups: &[(&str, u32, u32, u8)], moment: Option<&str>) -> Vec<String> {
        let row = |(&(kind, first, last, device), hour): (&(&str, u32, u32, u8), u32)| {
            let time = format!("2026-03-04T0{hour}:00:00");
            let row = json!({
                "backup_id": hour, "type": kind, "uuid": "", "first_lsn": first.to_string(), "last_lsn": last.to_string(),
                "first_fork": "a", "last_fork": "a", "began": time, "finished": time, "position": 1,
                "device_type": device, "device": "x", "taken_by": "NT SERVICE\\Vault",
            });
            serde_json::from_value(row).unwrap()
        };
        let rows: Vec<BackupFile> = backups.iter().zip(1..).map(row).collect();
        let server = crate::driver::Server::default();
        let mut run = CheckRun::new(CHECK.name, &server, Default::default());
        run.options.point_in_time = moment;
        add_findings(&mut run, &rows, &[], "2026-03-04T09:00:00");
        let lines = run.findings.iter();
        lines
            .map(|it| format!("{:?}: {}", it.severity, it.finding))
            .collect()
    }

    #[test]
    fn backups_that_another_program_holds_are_named_and_not_called_missing() {
        let moment = Some("2026-03-04T01:30:00");
        let held = [("D", 8, 10, 7), ("L", 5, 20, 7)];
        assert_lines(
            &findings(&held, moment),
            &["Info…to 2026-03-04T01:30:00…Vault…2 of the 2"],
        );
        assert_lines(
            &findings(&held, None),
            &["Info…about 2026-03-04T02:00:00…Vault"],
        );
        let mixed = [("D", 8, 10, 2), ("L", 5, 20, 7)];
        assert_lines(&findings(&mixed, None), &["These 1 backups", "1 of the 2"]);
        let beside = [("D", 8, 10, 2), ("D", 12, 14, 7), ("L", 5, 20, 2)];
        assert_lines(&findings(&beside, None), &["These 2 backups"]);
        let broken = [("D", 8, 10, 7), ("L", 15, 20, 7)];
        assert_lines(
            &findings(&broken, moment),
            &["about…Vault", "Critical…is missing"],
        );
        assert_lines(&findings(&[], None), &["Critical…No full backup"]);
    }

    #[test]
    fn a_moment_has_no_offset() {
        assert_eq!(
            moment_of(" 2026-03-04 13:45 ").unwrap(),
            "2026-03-04T13:45:00"
        );
        for wrong in [
            "2026-03-04T13:45:00Z",
            "2026-03-04T13:45:00+02:00",
            "03/04/2026",
            "yesterday",
        ] {
            assert!(moment_of(wrong).is_err(), "{wrong}");
        }
    }
}
