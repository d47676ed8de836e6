//! The protocol that every write follows: check, preview, approve, record the intent, send once.
//!
//! A tool describes its write as a `Change`, and `run` does the rest.

mod aftermath;
mod approval;
mod at_stake;
mod attempt;
pub mod bulk;
mod capture;
mod counting;
mod effects;
mod key_hash;
pub mod migration;
mod module_change;
mod renames;
pub mod row_edit;
pub mod row_statement;
mod sample;
mod screen;
mod supply;
pub mod transaction;
pub mod undo;
pub mod wrapper;

use serde::{Deserialize, Serialize};

pub use self::approval::Consent;
use self::approval::Decision;
use self::attempt::Attempt;
pub use self::attempt::{Failed, rehearse};
use self::capture::Depth;
pub use self::screen::Target;
use self::wrapper::Commit;
use crate::call::{Call, Reply};
use crate::config::Access;
use crate::db::Database;
use crate::driver::{Param, Written};
use crate::error::{Error, Result};
use crate::identity::Digest;
use crate::privacy::Purpose;
use crate::telemetry::audit::Event;

/// A write that the guard has accepted.
pub trait Change: Send + Sync {
    /// Whether it can change more than rows.
    const MAY_CHANGE_SCHEMA: bool;
    const PURPOSE: Purpose = Purpose::Change;

    fn text(&self) -> Text<'_>;

    fn basis(&self) -> Option<Basis> {
        None
    }

    /// Refuses what can be judged only once the privacy rules have been.
    fn check(&self, _: &Target) -> Result<()> {
        Ok(())
    }

    /// What the person should know beside its text.
    fn in_words(&self, _: &Target) -> impl Future<Output = Result<String>> + Send {
        async { Ok(String::new()) }
    }

    /// Shows what it would do, and keeps nothing.
    fn preview(
        &self,
        target: &Target,
    ) -> impl Future<Output = Result<Outcome<impl Serialize + Send>>> + Send;

    fn commit(&self, target: &Target, previewed: &Tally) -> Commit;

    /// Reads the server's reply to the commit. An error means that it was rolled back.
    fn committed(
        &self,
        target: &Target,
        written: Written,
        previewed: &Tally,
    ) -> impl Future<Output = Result<Outcome<impl Serialize + Send>>> + Send;

    /// Says where a commit failed.
    fn failed(
        &self,
        _: &Target,
        failed: Failed,
        _previewed: &Tally,
    ) -> impl Future<Output = Error> + Send {
        async { failed.error }
    }
}

/// What a write says.
pub struct Text<'a> {
    /// An approval is bound to this and the values, and the audit log records it.
    pub statement: &'a str,
    pub params: &'a [Param],
    /// What the privacy rules must judge.
    pub batches: Vec<&'a str>,
}

/// Something outside the call that a write is made from, and that may change after its preview.
#[derive(Clone, Copy)]
pub struct Basis {
    pub noun: &'static str,
    pub digest: Digest,
}

/// What a run of a write changed. A commit must match that of its preview.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub rows: Option<u64>,
    /// The rows of each statement, in the order in which they ran.
    counts: Option<String>,
    /// How much of those rows the commit should capture.
    depth: Option<Depth>,
    /// Stands for the keys of the rows that were updated or deleted.
    key_sum: Option<String>,
}

/// What a preview or a commit has to show.
pub struct Outcome<T> {
    pub tally: Tally,
    pub notices: Vec<String>,
    pub details: T,
}

#[derive(Serialize)]
struct Body<T> {
    rows_affected: Option<u64>,
    preview_token: Option<String>,
    #[serde(flatten)]
    details: T,
}

impl<T: Serialize> Outcome<T> {
    /// With no row count and no notice.
    pub fn of(details: T) -> Self {
        Self {
            tally: Tally::default(),
            notices: Vec::new(),
            details,
        }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Outcome<U> {
        Outcome {
            tally: self.tally,
            notices: self.notices,
            details: change(self.details),
        }
    }

    fn into_reply(
        self,
        database: &Database,
        preview_token: Option<String>,
        notice: Option<String>,
    ) -> Reply {
        let body = Body {
            rows_affected: self.tally.rows,
            preview_token,
            details: self.details,
        };
        Reply::about(database, body)
            .notices(notice)
            .notices(self.notices)
    }
}

/// `prepare` checks the call's arguments. It runs only on a connection that allows `needed`.
pub async fn run<C: Change>(
    call: &Call,
    needed: Access,
    consent: Consent,
    prepare: impl Future<Output = Result<C>>,
) -> Result<Reply> {
    let mut attempt = Attempt::new(call, C::MAY_CHANGE_SCHEMA);
    let outcome = async {
        attempt.admit(needed).await?;
        let change = prepare.await?;
        let text = change.text();
        attempt.concerns(text.statement, text.params);
        let target = Target::of(call, &text.batches, C::PURPOSE).await?;
        change.check(&target)?;
        match carry_out(&mut attempt, &target, &change, &consent).await {
            Err(error) => Err(target.screen_error(error).await),
            reply => reply,
        }
    };
    let outcome = Box::pin(outcome).await;
    attempt.finish(outcome).await
}

async fn carry_out(
    attempt: &mut Attempt<'_>,
    target: &Target<'_>,
    change: &impl Change,
    consent: &Consent,
) -> Result<Reply> {
    let call = attempt.call;
    let database = target.database;
    match approval::decide(target, change, consent).await? {
        Decision::Preview => {
            let preview = change.preview(target).await?;
            attempt
                .record(Event::Preview, preview.tally.rows, "previewed")
                .await?;
            let token = approval::issue_token(call, change, &preview.tally).await?;
            let notice = consent.how_to_commit(target);
            let is_over_cap = preview.tally.rows > Some(database.policy().max_write_rows);
            Ok(preview
                .into_reply(database, Some(token), Some(notice))
                .notice_if(
                    is_over_cap,
                    "This is over the row cap, so it commits only if the user says yes.",
                )
                .committed(false))
        }
        Decision::TrialRun => {
            attempt
                .record(Event::Preview, None, "to be rolled back")
                .await?;
            let trial = change.preview(target).await?;
            let notice = consent.how_to_commit(target);
            Ok(trial
                .into_reply(database, None, Some(notice))
                .committed(false))
        }
        Decision::Ask(question) => Ok(Reply::Question(question)),
        Decision::Declined { rows, response } => {
            attempt.report(Event::Declined, rows, "declined");
            let body = serde_json::json!({"declined": true, "response": response});
            Ok(Reply::about(database, body)
                .committed(false)
                .notice(approval::why_declined(response)))
        }
        Decision::Commit(approved) => {
            let previewed = approved.previewed().clone();
            let commit = change.commit(target, &previewed);
            let written = match attempt.send(target, approved, commit).await {
                Ok(written) => written,
                Err(failed) => return Err(change.failed(target, failed, &previewed).await),
            };
            let commit = change.committed(target, written, &previewed).await?;
            attempt.report(Event::Commit, commit.tally.rows, "committed");
            Ok(commit.into_reply(database, None, None).committed(true))
        }
    }
}
