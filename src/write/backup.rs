//! A backup, its verification or a restore, as a write. None can run in a transaction, or be tried and taken back.

use std::sync::Arc;

use serde::Serialize;

use super::approval::Approved;
use super::attempt::Attempt;
use super::outcome::Outcome;
use super::protocol::Change;
use super::reports::value_of;
use super::target::Target;
use super::wording::Wording;
use super::wrapper::Commit;
use crate::db::rows::limits;
use crate::diagnosis::{BackupWork, FILE_VARIABLE};
use crate::driver::{REPORT, Value};
use crate::error::{Code, Error, Result};
use crate::privacy::Purpose;
use crate::tsql::{Outline, literal, quote};

/// The report with which the statements end. It gives a new backup's path.
const DONE: &str = "_done";
const WHAT_IS_VERIFIED: &str = "Verifying shows that a backup is whole and readable. Only a restore shows that its data is sound.";

pub struct Backup {
    action: Action,
    work: BackupWork,
    /// The statements, as the person and the audit log see them.
    text: String,
}

pub enum Action {
    Backup,
    Verify,
    RestoreAs(String),
}

#[derive(Serialize)]
struct Done<'a> {
    file: Option<Value>,
    verified: Option<bool>,
    new_database: Option<&'a str>,
    restores_to: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    messages: Vec<String>,
}

impl Backup {
    pub fn new(action: Action, work: BackupWork) -> Self {
        let text = work.statements.join("\n");
        Self { action, work, text }
    }

    /// A CATCH would see only the last of a statement's errors, which names no cause.
    fn sql(&self) -> String {
        let mut sql = String::new();
        if let Action::RestoreAs(name) = &self.action {
            sql += &format!(
                "IF DB_ID({}) IS NOT NULL THROW 50000, N'A database of that name exists.', 1;\n",
                literal(name)
            );
        }
        for statement in &self.work.statements {
            sql += &format!("{statement} IF @@ERROR <> 0 RETURN;\n");
        }
        let file = match self.action {
            Action::Backup => FILE_VARIABLE,
            _ => "N''",
        };
        sql + &format!("SELECT {file} AS {REPORT}{DONE};")
    }

    fn with_what_is_left(&self, error: Error) -> Error {
        let hint = match &self.action {
            Action::Backup => {
                "No backup is known to be good. A file may be left in the server's backup folder."
                    .to_owned()
            }
            Action::Verify => {
                "Nothing was changed. Do not rely on these backups until they pass.".to_owned()
            }
            Action::RestoreAs(name) => format!(
                "The original is as it was. If {} is left in the state RESTORING, the user must drop it.",
                quote(name)
            ),
        };
        Error {
            hint,
            keeps_hint: true,
            ..error
        }
    }
}

impl Change for Backup {
    const PURPOSE: Purpose = Purpose::Change;

    fn wording(&self) -> Wording<'_> {
        Wording {
            statement: &self.text,
            params: Vec::new(),
            basis: None,
        }
    }

    /// It gives no row, so the privacy rules have nothing to judge.
    fn batches(&self) -> Result<Vec<Arc<Outline>>> {
        Ok(Vec::new())
    }

    fn may_change_schema(&self) -> bool {
        false
    }

    async fn in_words(&self, _: &Target<'_>) -> Result<String> {
        let size = self.work.size.as_ref();
        Ok(size
            .map(|size| format!(" It writes about {size} to the server's disks."))
            .unwrap_or_default())
    }

    async fn preview(&self, _: &Target<'_>) -> Result<Outcome<impl Serialize + Send>> {
        let mut outcome = Outcome::of(&self.work);
        outcome.notices.extend(self.work.shortfall.clone());
        Ok(outcome)
    }

    async fn commit(
        &self,
        target: &Target<'_>,
        attempt: &mut Attempt<'_>,
        approved: Approved,
    ) -> Result<Outcome<impl Serialize + Send>> {
        let limits = limits(target.database.policy(), 1);
        let commit = Commit::without_transaction(&self.sql(), limits);
        let sent = attempt.send(target, approved, commit).await;
        let written = sent.map_err(|failed| self.with_what_is_left(failed.error))?;
        let Some(file) = value_of(&written, DONE).cloned() else {
            let error = Error::new(
                Code::OutcomeUnknown,
                "The server did not report the end of its work.",
                "",
            );
            return Err(self.with_what_is_left(error));
        };
        let new_database = match &self.action {
            Action::RestoreAs(name) => Some(name.as_str()),
            _ => None,
        };
        let mut outcome = Outcome::of(Done {
            file: matches!(self.action, Action::Backup).then_some(file),
            verified: new_database.is_none().then_some(true),
            new_database,
            restores_to: self.work.restores_to.as_deref(),
            messages: written.output.remarks.messages,
        });
        outcome.notices.extend(self.work.shortfall.clone());
        if new_database.is_none() {
            outcome.notices.push(WHAT_IS_VERIFIED.to_owned());
        }
        Ok(outcome)
    }
}
