//! The steps that every write follows: check, preview, approve, record the intent, send once.

use std::ops::ControlFlow;
use std::sync::Arc;

use futures_util::TryFutureExt;
use serde::Serialize;

use super::approval::{self, Approved, Consent, Decision};
use super::attempt::Attempt;
use super::outcome::Outcome;
use super::question;
use super::target::Target;
use super::wording::Wording;
use crate::call::{Call, Reply, Stage};
use crate::config::Access;
use crate::error::Result;
use crate::privacy::Purpose;
use crate::telemetry::audit::Event;
use crate::tsql::Outline;

const OVER_CAP: &str = "This is over the row cap, so it commits only if the user says yes.";

/// A write that the guard has accepted: a `Write`, or the call of a procedure.
pub trait Change: Send + Sync {
    const PURPOSE: Purpose;

    fn wording(&self) -> Wording<'_>;

    /// The texts that the privacy rules must judge.
    fn batches(&self) -> Result<Vec<Arc<Outline>>>;

    /// Whether it can change more than rows.
    fn may_change_schema(&self) -> bool;

    /// Refuses what can be judged only once the privacy rules have been.
    fn check(&self, _: &Target) -> Result<()> {
        Ok(())
    }

    /// What the person who is asked should know beside its wording.
    fn in_words(&self, _: &Target) -> impl Future<Output = Result<String>> + Send {
        async { Ok(String::new()) }
    }

    /// Shows what it would do, and keeps nothing.
    fn preview(
        &self,
        target: &Target,
    ) -> impl Future<Output = Result<Outcome<impl Serialize + Send>>> + Send;

    /// Sends its commit by `Attempt::send`, and reads the reply. An error means that nothing was written, unless it
    /// says otherwise.
    fn commit(
        &self,
        target: &Target,
        attempt: &mut Attempt,
        approved: Approved,
    ) -> impl Future<Output = Result<Outcome<impl Serialize + Send>>> + Send;
}

/// `prepare` checks the call's arguments. It runs only on a connection that allows `needed`.
pub async fn run<C: Change>(
    call: &Call,
    needed: Access,
    consent: Consent,
    prepare: impl Future<Output = Result<C>>,
) -> Result<Reply> {
    run_if_needed(call, needed, consent, prepare.map_ok(ControlFlow::Continue)).await
}

/// The same, where `prepare` may find that there is nothing to write, and give the reply itself.
pub async fn run_if_needed<C: Change>(
    call: &Call,
    needed: Access,
    consent: Consent,
    prepare: impl Future<Output = Result<ControlFlow<Reply, C>>>,
) -> Result<Reply> {
    let mut attempt = Attempt::new(call);
    let outcome = async {
        attempt.admit(needed).await?;
        let change = match prepare.await? {
            ControlFlow::Continue(change) => change,
            ControlFlow::Break(reply) => return Ok(reply),
        };
        attempt.set_statement(&change.wording(), change.may_change_schema());
        let target = Target::of(call, &change.batches()?, C::PURPOSE).await?;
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
    let database = target.database;
    let wording = change.wording();
    match approval::decide(target, &wording, consent).await? {
        Decision::Preview => {
            target.call.reach(Stage::Previewing);
            let mut preview = change.preview(target).await?;
            let rows = preview.tally.rows;
            attempt.record(Event::Preview, rows, "previewed").await?;
            let token = approval::issue_token(target, &wording, &preview.tally).await?;
            preview.notices.insert(0, consent.how_to_commit(target));
            if rows > Some(database.policy().max_write_rows) {
                preview.notices.push(OVER_CAP.to_owned());
            }
            Ok(preview.into_reply(database, Some(token)).committed(false))
        }
        Decision::TrialRun => {
            target.call.become_job(Stage::Reading).await;
            attempt
                .record(Event::Preview, None, "to be rolled back")
                .await?;
            let mut trial = change.preview(target).await?;
            trial.notices.insert(0, consent.how_to_commit(target));
            Ok(trial.into_reply(database, None).committed(false))
        }
        Decision::Ask { rows, state } => {
            let words = change.in_words(target).await?;
            let question = question::about(database, &wording, &words, rows, state);
            Ok(Reply::Question(question))
        }
        Decision::Declined { rows, response } => {
            attempt.report(Event::Declined, rows, "declined");
            let body = serde_json::json!({"declined": true, "response": response});
            Ok(Reply::about(database, body)
                .committed(false)
                .notice(question::why_declined(response)))
        }
        Decision::Commit(approved) => {
            target.call.become_job(Stage::Committing).await;
            let commit = change.commit(target, attempt, approved).await?;
            let rows = commit.tally.rows;
            let reply = commit.into_reply(database, None).committed(true);
            attempt.report(Event::Commit, rows, "committed");
            Ok(reply)
        }
    }
}
