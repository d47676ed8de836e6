//! Says where and why a transaction failed.

use std::time::Duration;

use super::Transaction;
use super::forms::{Top, count_of};
use super::plan::CapturePlan;
use crate::driver::{Meaning, Written};
use crate::error::{Code, Error, Result};
use crate::guard::{Script, Statement};
use crate::halt::Halt;
use crate::text::same_name;
use crate::tsql::{ObjectName, Subject, Verb, names_in};
use crate::write::aftermath::{Failed, outcome_unknown};
use crate::write::attempt::rehearse;
use crate::write::capture::Depth;
use crate::write::outcome::Tally;
use crate::write::reports::{self, Counts, ENDED, Ending, Stop};
use crate::write::target::Target;
use crate::write::wrapper::Rehearsal;

/// The write is already refused, so its count must not keep the caller waiting long.
const COUNT_TIME: Duration = Duration::from_secs(10);

impl Transaction {
    pub(super) async fn explain(
        &self,
        target: &Target<'_>,
        Failed { error, written }: Failed,
        previewed: &Tally,
    ) -> Error {
        if error.number.is_none() || error.code == Code::OutcomeUnknown {
            return error;
        }
        let stop = Stop::read(&written);
        if error.halt == Some(Halt::ModuleChanged) {
            let hint = "Nothing was written. Preview it again.";
            return Error::new(Code::PreviewTokenInvalid, error.message, hint);
        }
        if error.halt == Some(Halt::OverRowLimit) {
            let counted = stop.total.unwrap_or(0);
            let rows = self.true_count(target, stop.position(), counted).await;
            return match previewed.rows {
                Some(previewed) => data_changed(&format!(
                    "The write now touches {rows} rows, not the {previewed}"
                )),
                None => target.over_cap(&rows),
            };
        }
        if self.is_callers {
            with_advice(located(error, &self.script, &stop), &self.script)
        } else {
            Error {
                line: None,
                ..error
            }
        }
    }

    /// The refusal of a lone statement that is known to be over the limit.
    pub(in crate::write) async fn over_cap(&self, target: &Target<'_>) -> Error {
        target.over_cap(&self.true_count(target, Some(0), 0).await)
    }

    /// How many rows the script would change, in words. It had `counted` this many when the statement at `position`
    /// passed the limit.
    async fn true_count(
        &self,
        target: &Target<'_>,
        position: Option<usize>,
        counted: u64,
    ) -> String {
        if let Some(position) = position
            && let Some(rows) = self.count_up_to(target, position).await
            && rows >= counted.max(1)
        {
            let is_last = self.changes().all(|change| change.position <= position);
            if is_last && !self.script.statements()[position].is_conditional {
                return rows.to_string();
            }
            return format!("at least {rows}");
        }
        format!("at least {}", counted.max(target.row_limit() + 1))
    }

    /// Runs the script again up to this statement, and counts that one's rows without changing them.
    async fn count_up_to(&self, target: &Target<'_>, position: usize) -> Option<u64> {
        let count = count_of(self.change_at(position)?)?;
        let plan = CapturePlan::new(self, target, Depth::Nothing);
        let mut counted = plan.counted(target, target.row_limit(), Top::Added);
        counted.forms[position] = Some(count);
        // Summing the keys would lock every one of these rows.
        counted.key_sum = None;
        let counting = rehearse(target, Rehearsal(counted.rehearsal()));
        match tokio::time::timeout(COUNT_TIME, counting).await {
            Ok(Err(failed)) if failed.error.halt == Some(Halt::OverRowLimit) => {
                Stop::read(&failed.written).total
            }
            _ => None,
        }
    }
}

/// Whether the server may take the write without our `TOP` and `OUTPUT`. What is wrong with the data or the names stays
/// wrong without them, and a trigger that raised an error must not run again.
pub(super) fn should_retry_without_clauses(Failed { error, written }: &Failed) -> bool {
    let is_refusal = matches!(error.code, Code::SqlError | Code::Unsupported)
        && !crate::quirks::babelfish::is_lock_timeout(&error.message);
    let may_have_left_rows = written.report(ENDED).is_some();
    if !is_refusal || may_have_left_rows {
        return false;
    }
    if error.halt == Some(Halt::IdentityLost) {
        return true;
    }
    match error.meaning().unwrap_or(Meaning::Other) {
        // A captured row is held twice, and a default is compiled only when its statement runs.
        Meaning::RowTooWide | Meaning::RefusesTop => true,
        Meaning::UnknownColumn | Meaning::UnknownObject | Meaning::RaisedByUser => false,
        meaning => !meaning.is_found_at_run_time() && !Stop::read(written).was_running(),
    }
}

/// The counts that the wrapper reported, unless the script rolled back or skipped its `COMMIT`.
pub(super) fn counts_in(written: &Written) -> Result<Counts> {
    let Some(ending) = Ending::read(written) else {
        let cause = Error::internal("The server did not report the row count.");
        return Err(outcome_unknown(cause));
    };
    let what_it_did = if ending.rolled_back || (ending.undone && ending.counts.runs().is_empty()) {
        "reached its own ROLLBACK"
    } else if ending.unfinished > 0 {
        "ended without reaching its COMMIT"
    } else {
        return Ok(ending.counts);
    };
    let mut message = format!("The script {what_it_did}, so nothing was written.");
    for printed in &written.output.remarks.messages {
        message += &format!(" {printed}");
    }
    let hint = "Check the condition that leads there.";
    Err(Error::new(Code::SqlError, message, hint))
}

/// Says so if a migration took back a part of itself, and went on.
pub(super) fn notice_if_undone(written: &Written) -> Option<String> {
    let notice = "The script reached its own ROLLBACK, which took back all since its BEGIN TRANSACTION. \
        The rest of it stands, as it would in SSMS.";
    Ending::read(written)?.undone.then(|| notice.to_owned())
}

/// The wrapper has made the same comparison, so an error means that it rolled back.
pub(super) fn require_as_previewed(
    script: &Script,
    counts: &Counts,
    written: &Written,
    previewed: &Tally,
) -> Result<()> {
    if let Some(previewed) = &previewed.counts
        && previewed != counts
    {
        return Err(data_changed(&difference(script, counts, previewed)));
    }
    if previewed.key_sum.is_some() && previewed.key_sum != reports::key_sum(written) {
        return Err(data_changed(
            "The write now touches as many rows, but not the same ones",
        ));
    }
    Ok(())
}

fn difference(script: &Script, now: &Counts, previewed: &Counts) -> String {
    let (now, previewed) = (now.by_statement(script), previewed.by_statement(script));
    let Some(position) = (0..now.len()).find(|&at| now[at] != previewed[at]) else {
        return "Its branches and loops now do other things than those".to_owned();
    };
    let subject = match script.statements() {
        [_] => "The write".to_owned(),
        statements => {
            let line = statements[position].lines.start();
            format!("Statement {}, at line {line},", position + 1)
        }
    };
    let (now, previewed) = (now[position], previewed[position]);
    format!("{subject} now touches {now} rows, not the {previewed}")
}

fn data_changed(difference: &str) -> Error {
    Error::new(
        Code::PreviewTokenInvalid,
        format!("{difference} that were previewed. It was rolled back."),
        "The data has changed. Preview it again.",
    )
}

/// The error with its line in the caller's whole text, and with its statement if there are several.
fn located(mut error: Error, script: &Script, stop: &Stop) -> Error {
    let statements = script.statements();
    let batch = script.batches().get(stop.batch);
    let lines_before = batch.map_or(0, |batch| batch.lines_before);
    error.line = stop.line.or(error.line).map(|line| line + lines_before);
    let position = if stop.was_running() {
        stop.position()
    } else {
        error
            .line
            .and_then(|line| only_statement_on(line, stop.batch, statements))
    };
    let Some(position) = position.filter(|&at| at < statements.len()) else {
        return error;
    };
    let lines = &statements[position].lines;
    let line = match error.line {
        Some(line) if lines.contains(&line) => line,
        // The server's own line may be one of a trigger.
        _ => *lines.start(),
    };
    error.line = Some(line);
    if statements.len() > 1 {
        let number = position + 1;
        error.message = format!("Statement {number}, at line {line}: {}", error.message);
    }
    error
}

fn only_statement_on(line: u32, batch: usize, statements: &[Statement]) -> Option<usize> {
    let is_there =
        |&at: &usize| statements[at].batch == batch && statements[at].lines.contains(&line);
    let there: Vec<usize> = (0..statements.len()).filter(is_there).collect();
    match there[..] {
        [only] => Some(only),
        _ => None,
    }
}

fn with_advice(error: Error, script: &Script) -> Error {
    match error.halt {
        Some(Halt::GaveUp) => {
            return error.with_hint("Nothing was written. Check the condition that leads there.");
        }
        Some(Halt::NotOneName) => {
            return error.with_hint(
                "Nothing was written. Set it with QUOTENAME, and give a schema a variable of its own. \
                 A name may not be NULL, nor start with # or mcp_.",
            );
        }
        Some(Halt::RowCountLost) => {
            return error
                .with_hint("Nothing was written. Read @@ROWCOUNT inside the EXEC, or not at all.");
        }
        _ => {}
    }
    if error.meaning() == Some(Meaning::RefusesTransaction) {
        return error.with_hint(
            "Nothing was written. That statement cannot run in a transaction, so send it alone.",
        );
    }
    // A table variable is made outside the transaction, where it waits for the lock that the transaction holds on its
    // new type. The server reports that as a deadlock, on every try.
    if error.meaning() == Some(Meaning::DeadlockVictim)
        && let Some(name) = type_made_and_used(script)
    {
        return error.with_hint(format!(
            "Nothing was written. A table variable that uses a type made in the same transaction always deadlocks. \
             Send CREATE TYPE {name} first, in a call of its own, and then the rest."
        ));
    }
    error
}

/// A type that the script makes, and that a later batch names.
fn type_made_and_used(script: &Script) -> Option<&ObjectName> {
    script.statements().iter().find_map(|statement| {
        let ddl = statement.ddl()?;
        if (ddl.verb, ddl.subject) != (Verb::Create, Subject::Type) {
            return None;
        }
        let name = ddl.targets.first()?;
        let later = script.batches()[statement.batch + 1..].iter();
        let mut words = later.filter_map(|batch| names_in(&batch.sql));
        let is_used = words.any(|(words, _)| words.iter().any(|word| same_name(word, &name.name)));
        is_used.then_some(name)
    })
}
