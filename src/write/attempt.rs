//! One call's attempt at a write. Whichever way it ends, the audit log says so.

use super::aftermath::{self, Failed};
use super::approval::Approved;
use super::reports::{self, COUNTS, ENDED};
use super::target::Target;
use super::wording::Wording;
use super::wrapper::{Commit, Rehearsal};
use crate::actors::Stale;
use crate::call::{Call, Reply};
use crate::config::Access;
use crate::driver::{Param, WriteRequest, Written};
use crate::error::{Code, Error, Result};
use crate::telemetry::audit::{Audit, Event, Subject};

pub struct Attempt<'a> {
    call: &'a Call,
    subject: Subject,
    may_change_schema: bool,
    /// Whether a commit has been sent, and not yet answered.
    is_in_doubt: bool,
    is_finished: bool,
}

impl<'a> Attempt<'a> {
    pub(super) fn new(call: &'a Call) -> Self {
        Self {
            call,
            subject: call
                .audit_subject
                .clone()
                .expect("a tool that writes is audited"),
            may_change_schema: false,
            is_in_doubt: false,
            is_finished: false,
        }
    }

    /// Fails unless the connection allows this much, and the audit log takes lines.
    pub(super) async fn admit(&self, needed: Access) -> Result<()> {
        let database = self.call.database()?;
        let access = database.policy().access;
        if access < needed {
            return Err(Error::new(
                Code::QueryRefused,
                format!(
                    "Connection {} has access mode {}.",
                    database.connection_name(),
                    access.name()
                ),
                format!(
                    "This needs access mode {}, which only the user can set.",
                    needed.name()
                ),
            ));
        }
        self.audit().check().await
    }

    /// From here on, the attempt is about this checked statement.
    pub(super) fn set_statement(&mut self, wording: &Wording, may_change_schema: bool) {
        self.may_change_schema = may_change_schema;
        self.subject.statement = wording.statement.to_owned();
        if self.audit().keeps_parameters {
            let entry = |param: &&Param| (param.name.clone(), serde_json::json!(param.value));
            self.subject.parameters = Some(wording.params.iter().map(entry).collect());
        }
    }

    /// Waits until the line is written, for what must not go on without it.
    pub(super) async fn record(
        &mut self,
        event: Event,
        rows: Option<u64>,
        result: &str,
    ) -> Result<()> {
        self.locate();
        self.audit()
            .record(&self.subject, event, rows, result)
            .await
    }

    /// Does not wait, since the event has already happened.
    pub(super) fn report(&mut self, event: Event, rows: Option<u64>, result: &str) {
        self.locate();
        self.audit().report(&self.subject, event, rows, result);
    }

    /// Sends the commit. An error means that nothing was written, unless it says otherwise.
    pub async fn send(
        &mut self,
        target: &Target<'_>,
        approved: Approved,
        commit: Commit,
    ) -> Result<Written, Failed> {
        let rows = approved.previewed().rows;
        let outcome = self.send_once(target, commit.request, rows).await;
        match (outcome, commit.fallback) {
            (Err(failed), Some(fallback)) if (fallback.applies)(&failed) => {
                self.send_once(target, fallback.request, rows).await
            }
            (outcome, _) => outcome,
        }
    }

    /// Records the error, if it is one, and waits for the audit log.
    pub(super) async fn finish(mut self, outcome: Result<Reply>) -> Result<Reply> {
        self.is_finished = true;
        if let Err(error) = &outcome {
            // Even a preview may have committed, and the caller is told to read and see.
            if error.code == Code::OutcomeUnknown {
                self.invalidate_copies();
            }
            let event = match error.code {
                Code::OutcomeUnknown => Event::Unknown,
                Code::QueryRefused
                | Code::PreviewTokenInvalid
                | Code::RowLimit
                | Code::InvalidArgument
                | Code::NotFound => Event::Refusal,
                _ => Event::Failure,
            };
            self.report(event, None, &error.code_and_number());
        }
        self.audit().flush().await;
        outcome
    }

    async fn send_once(
        &mut self,
        target: &Target<'_>,
        request: WriteRequest,
        rows: Option<u64>,
    ) -> Result<Written, Failed> {
        let database = target.database;
        let request = request.after(&target.exposure.precondition);
        let lease = database.lease_for(&request).await?;
        self.record(Event::Intent, rows, "pending").await?;
        self.is_in_doubt = true;
        self.call.note_commit_sent();
        // Both before and after, since a read that overlaps the write must not be kept either.
        self.invalidate_copies();
        let mut written = target.screen(database.write(lease, request).await).await;
        self.is_in_doubt = false;
        self.invalidate_copies();
        // The caller's next read may go to another replica.
        self.call.cache().announce(&self.stale()).await;
        match written.failure.take() {
            // The counts are sent after the commit, so only the captured rows are lost.
            Some(failure) if reports::value_of(&written, COUNTS).is_none() => Err(Failed {
                error: aftermath::of_commit(failure, &written),
                written: Box::new(written),
            }),
            _ => Ok(written),
        }
    }

    fn audit(&self) -> &'a Audit {
        &self.call.audit
    }

    /// Names where the call goes. A login's default database has no name until it has logged in.
    fn locate(&mut self) {
        if let Ok(database) = self.call.database() {
            self.subject.connection = Some(database.connection_name().to_owned());
            self.subject.database = database.name().as_deref().map(str::to_owned);
        }
    }

    fn stale(&self) -> Stale {
        match self.call.database() {
            Ok(database) if self.may_change_schema => Stale::Schema(database.name()),
            _ => Stale::Rows,
        }
    }

    fn invalidate_copies(&self) {
        self.call.cache().invalidate(self.stale());
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        if self.is_in_doubt {
            self.invalidate_copies();
            self.report(Event::Unknown, None, "cancelled");
            let (cache, stale) = (self.call.cache().clone(), self.stale());
            let announcing = async move { cache.announce(&stale).await };
            self.call.runtime.tasks.spawn(announcing);
        } else if !self.is_finished {
            // A preview may have fired triggers by now.
            self.invalidate_copies();
            self.report(Event::Failure, None, "cancelled");
        }
    }
}

/// Runs a write that ends in a rollback. It is never repeated, since its triggers may have effects
/// that outlast one.
pub async fn rehearse(target: &Target<'_>, rehearsal: Rehearsal) -> Result<Written, Failed> {
    let request = rehearsal.0.after(&target.exposure.precondition);
    let lease = target.database.lease_for(&request).await?;
    let mut written = target
        .screen(target.database.write(lease, request).await)
        .await;
    let Some(failure) = written.failure.take() else {
        return Ok(written);
    };
    if written.report(ENDED).is_some() {
        target.call.cache().invalidate(Stale::Rows);
        target.call.cache().announce(&Stale::Rows).await;
    }
    Err(Failed {
        error: aftermath::of_rehearsal(failure, &written),
        written: Box::new(written),
    })
}
