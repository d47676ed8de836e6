//! What a failed write may have left behind. A procedure or a trigger can end our transaction itself.

use super::reports::{self, ENDED, KEPT};
use crate::driver::{Failure, Meaning, ServerError, Value, Written};
use crate::error::{Code, Error};
use crate::halt::Halt;
use crate::json;
use crate::text::abbreviate;

const QUOTED_BYTES: usize = 600;
const ROLLED_BACK_INSIDE: &str = "A procedure or trigger rolled the transaction back itself. Whatever it wrote \
    after its ROLLBACK may have lasted.";
const NAMED_ROLLBACK: &str = "A procedure or trigger tried to roll back a transaction of its own, probably on an \
    error that it did not report. Everything was rolled back.";

/// A write's error, with what the wrapper had reported by then.
pub struct Failed {
    pub error: Error,
    pub written: Box<Written>,
}

impl Failed {
    /// Whether it was refused only because its transaction had not begun under snapshot isolation.
    pub fn needs_snapshot(&self) -> bool {
        self.error.code == Code::SqlError
            && self.error.meaning() == Some(Meaning::TooLateForSnapshot)
    }
}

impl<E: Into<Error>> From<E> for Failed {
    fn from(error: E) -> Self {
        Self {
            error: error.into(),
            written: Box::default(),
        }
    }
}

/// The error for a commit that failed. It means that nothing was written, unless it says otherwise.
pub(super) fn of_commit(failure: Failure, written: &Written) -> Error {
    if failure.meaning() == Some(Meaning::DeadlockVictim) && !may_have_committed(&failure, written)
    {
        Error::from(failure).with_hint("Nothing was written. Preview it again.")
    } else if failure.is_refusal() || failure == Failure::MixedDateOrders {
        of_rehearsal(failure, written)
    } else {
        outcome_unknown(failure.into())
    }
}

/// The same, for a write that was to end in a rollback.
pub(super) fn of_rehearsal(failure: Failure, written: &Written) -> Error {
    let may_have_committed = may_have_committed(&failure, written);
    let is_unexplained = failure.server_error().is_some_and(says_only_that_it_ended);
    let error = Error::from(failure);
    // For these, it is the server that rolls back.
    let is_servers_doing = matches!(
        error.meaning(),
        Some(Meaning::DeadlockVictim | Meaning::TooLateForSnapshot)
    );
    if may_have_committed {
        with_output(outcome_unknown(error), "", written)
    } else if is_unexplained {
        let hint = "Do not repeat it yet. The cause is in its output, or in a table where it logs errors: \
            mssql_describe_object shows its text.";
        let error = Error {
            code: Code::OutcomeUnknown,
            ..error.with_hint(hint)
        };
        with_output(error, ROLLED_BACK_INSIDE, written)
    } else if error.meaning() == Some(Meaning::UnknownTransactionName) {
        with_output(error, NAMED_ROLLBACK, written)
    } else if written.report(ENDED).is_some() && !is_servers_doing {
        with_output(error, ROLLED_BACK_INSIDE, written)
    } else {
        error
    }
}

pub(super) fn outcome_unknown(cause: Error) -> Error {
    let message = format!("The write was sent, but whether it was applied is unknown. {cause}");
    let hint = "Do not repeat it yet. Read the rows or the object with mssql_query to see whether it was applied.";
    Error {
        number: cause.number,
        is_late: cause.is_deadline(),
        ..Error::new(Code::OutcomeUnknown, message, hint)
    }
}

fn says_only_that_it_ended(error: &ServerError) -> bool {
    error.meaning() == Meaning::TransactionEnded || error.halt == Some(Halt::TransactionLost)
}

/// Whether a trigger or a procedure ended our transaction, and not clearly by a rollback.
fn may_have_committed(failure: &Failure, written: &Written) -> bool {
    let Some(error) = failure.server_error() else {
        return false;
    };
    let told = error.transactions;
    if let Some(witness) = reports::value_of(written, KEPT) {
        return told.committed || *witness != Value::Null;
    }
    told.committed || (says_only_that_it_ended(error) && !(told.began && told.rolled_back))
}

/// Code that handles its own error often prints or returns it, and that is then the only trace of the cause.
fn with_output(mut error: Error, explanation: &str, written: &Written) -> Error {
    let output = &written.output;
    let rows: Vec<_> = output.sets.iter().flat_map(|set| &set.rows).collect();
    if !explanation.is_empty() {
        error.message += &format!(" {explanation}");
    }
    if !output.remarks.messages.is_empty() {
        let printed = output.remarks.messages.join(" ");
        error.message += &format!(" It printed: {}", abbreviate(&printed, QUOTED_BYTES));
    }
    if !rows.is_empty() {
        let returned = json::encode(&rows);
        error.message += &format!(" It gave the rows: {}", abbreviate(&returned, QUOTED_BYTES));
    }
    error
}
