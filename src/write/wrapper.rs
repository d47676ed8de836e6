//! The T-SQL around a write: its transaction, and how it reports what it did.

use std::sync::Arc;

use super::Failed;
use crate::driver::{Limits, Param, REPORT, Residue, Scoped, Staged, WriteRequest};
use crate::tsql::{ObjectName, quote};

/// The report that ends a script. On a commit it is sent once the transaction has ended.
pub(super) const COUNTS: &str = "_counts";
/// The report of a procedure's return value and output parameters.
pub const RETURNED: &str = "_returned";
/// The report of whether a procedure that failed had committed our transaction.
pub(super) const KEPT: &str = "_kept";
/// The report that our transaction was gone when an error was caught.
pub(super) const ENDED: &str = "_ended";
/// It is made inside the transaction, and so outlasts it only by a commit.
const WITNESS: &str = "CREATE TABLE #mcp_open (n int);";
/// Starts a wrapper's own error. It has no number of its own, which Babelfish would replace with an
/// earlier one.
pub const TRANSACTION_LOST: &str = "A trigger or procedure ended the transaction.";
/// Two deep, so that one unmatched COMMIT inside keeps nothing, and a new transaction cannot pass
/// for ours.
const BEGIN_NESTED: &str =
    "BEGIN TRANSACTION; BEGIN TRANSACTION; DECLARE @mcp_depth int = @@TRANCOUNT;";
/// What `@@TRANCOUNT` is at least, inside that.
pub(super) const NESTED_DEPTH: u8 = 2;
pub(super) const ROLLBACK: &str = "IF @@TRANCOUNT > 0 ROLLBACK;";

/// A write that ends in a rollback.
pub struct Rehearsal(pub(super) WriteRequest);

/// A write that lasts. Only the protocol can send one, and only with an approval.
pub struct Commit {
    pub(super) request: WriteRequest,
    pub(super) fallback: Option<Fallback>,
}

/// Another form of a commit, for when the server has refused the first and kept none of it.
pub(super) struct Fallback {
    pub request: WriteRequest,
    pub applies: fn(&Failed) -> bool,
}

/// A procedure with a value for some of its parameters.
#[derive(Clone)]
pub struct ProcedureCall {
    pub name: ObjectName,
    pub arguments: Vec<Argument>,
    /// Whether it is known to set snapshot isolation.
    pub sets_snapshot: bool,
}

#[derive(Clone)]
pub struct Argument {
    /// As the procedure declares it, without the `@`.
    pub name: String,
    pub param: Param,
    pub is_output: bool,
}

impl Rehearsal {
    /// For a query that reads rows which are too many for parameters.
    pub(super) fn of_query(
        sql: &str,
        params: &[Param],
        staged: &Arc<[Staged]>,
        limits: Limits,
    ) -> Self {
        let scoped = Scoped::new(sql, params).in_logins_date_format();
        let wrapper = scoped.call.clone();
        Self(WriteRequest::new(scoped, &wrapper, Residue::Nothing, limits).reading(staged))
    }

    pub fn of_procedure(procedure: &ProcedureCall, limits: Limits) -> Self {
        Self(procedure.request(
            |call| caught(&rolled_back(&format!("{WITNESS} {call}"))),
            limits,
        ))
    }

    /// For a procedure that handles no errors itself. A TRY would stop it at its RAISERROR, before it
    /// could return. Any other error rolls back at once.
    pub fn of_procedure_to_its_end(procedure: &ProcedureCall, limits: Limits) -> Self {
        Self(procedure.request(
            |call| format!("SET XACT_ABORT ON; {}", rolled_back(call)),
            limits,
        ))
    }
}

impl Commit {
    pub fn of_procedure(procedure: &ProcedureCall, limits: Limits) -> Self {
        let wrap = |call: &str| caught(&format!("{BEGIN_NESTED} {WITNESS} {call} COMMIT; COMMIT;"));
        let in_snapshot = || Fallback {
            request: procedure.in_snapshot().request(wrap, limits),
            applies: Failed::needs_snapshot,
        };
        Self {
            request: procedure.request(wrap, limits),
            fallback: (!procedure.sets_snapshot).then(in_snapshot),
        }
    }
}

impl ProcedureCall {
    /// What follows EXEC.
    pub fn text(&self) -> String {
        let pass = |argument: &Argument| {
            let output = if argument.is_output { " OUTPUT" } else { "" };
            format!(" @{} = @{}{output}", argument.name, argument.param.name)
        };
        let passed: Vec<String> = self.arguments.iter().map(pass).collect();
        format!("{}{}", self.name, passed.join(","))
    }

    pub fn params(&self) -> Vec<Param> {
        self.arguments
            .iter()
            .map(|argument| argument.param.clone())
            .collect()
    }

    /// For one that has turned out to set snapshot isolation, in text that could not be read.
    pub fn in_snapshot(&self) -> Self {
        Self {
            sets_snapshot: true,
            ..self.clone()
        }
    }

    /// It reports the return value, then each output parameter.
    fn request(&self, wrap: fn(&str) -> String, limits: Limits) -> WriteRequest {
        let mut statement = format!(
            "DECLARE @mcp_return int; EXEC @mcp_return = {}; SELECT @mcp_return AS {REPORT}{RETURNED}",
            self.text()
        );
        for argument in self.arguments.iter().filter(|argument| argument.is_output) {
            statement += &format!(", @{} AS {}", argument.param.name, quote(&argument.name));
        }
        let scoped = Scoped::new(&(statement + ";"), &self.params()).in_logins_date_format();
        let wrapper = wrap(&scoped.call);
        let request = WriteRequest::new(scoped, &wrapper, Residue::Anything, limits);
        if self.sets_snapshot {
            request.in_snapshot()
        } else {
            request
        }
    }
}

/// With no XACT_ABORT, under which an error that a procedure handles would doom the transaction.
fn caught(work: &str) -> String {
    format!(
        "BEGIN TRY {work} END TRY BEGIN CATCH {} \
         {ROLLBACK} SELECT OBJECT_ID('tempdb..#mcp_open') AS {REPORT}{KEPT}; THROW; END CATCH;",
        report_if_ended(NESTED_DEPTH)
    )
}

/// For a `CATCH` around a transaction that was this deep.
pub(super) fn report_if_ended(depth: u8) -> String {
    format!("IF @@TRANCOUNT < {depth} SELECT 1 AS {REPORT}{ENDED};")
}

/// With implicit transactions, one stray COMMIT or ROLLBACK inside a trigger or procedure makes
/// nothing permanent. Code that goes further cannot be stopped, but it is noticed.
pub(super) fn rolled_back(call: &str) -> String {
    format!(
        "SET IMPLICIT_TRANSACTIONS ON; {BEGIN_NESTED} {call} \
         IF @@TRANCOUNT < @mcp_depth THROW 50000, N'{TRANSACTION_LOST}', 1; {ROLLBACK} \
         SET IMPLICIT_TRANSACTIONS OFF;"
    )
}
