//! The requests that run a procedure, with a rollback or a commit.

use super::aftermath::Failed;
use super::reports::KEPT;
use super::wrapper::{
    BEGIN_NESTED, Commit, Fallback, NESTED_DEPTH, ROLLBACK, Rehearsal, report_if_ended, rolled_back,
};
use crate::driver::{LATER, Leftover, Limits, Param, REPORT, Scoped, WriteRequest};
use crate::tsql::{ObjectName, quote};

/// The report of a procedure's return value and output parameters.
pub const RETURNED: &str = "_returned";
/// It is made inside the transaction, and so outlasts it only by a commit.
const WITNESS: &str = "CREATE TABLE #mcp_open (n int);";

/// A procedure with a value for some of its parameters.
#[derive(Clone)]
pub struct ProcedureCall {
    pub name: ObjectName,
    pub arguments: Vec<Argument>,
    /// Whether it is known to set snapshot isolation.
    pub sets_snapshot: bool,
    /// A query that the guard has accepted, to run after it and before the rollback.
    pub then_query: Option<String>,
}

#[derive(Clone)]
pub struct Argument {
    /// As the procedure declares it, without the `@`.
    pub name: String,
    pub param: Param,
    pub is_output: bool,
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

    fn params(&self) -> Vec<Param> {
        self.arguments
            .iter()
            .map(|argument| argument.param.clone())
            .collect()
    }

    /// The same call, for a procedure that has turned out to set snapshot isolation, in text that could not be read.
    pub fn in_snapshot(&self) -> Self {
        Self {
            sets_snapshot: true,
            ..self.clone()
        }
    }

    pub fn rehearsal(&self, limits: Limits) -> Rehearsal {
        let wrap = |call: &str| caught(&rolled_back(&format!("{WITNESS} {call}")));
        Rehearsal(self.request(wrap, limits))
    }

    /// This is for a procedure that handles no errors itself. A TRY would stop it at its RAISERROR, before it
    /// could return. Any other error rolls back at once.
    pub fn rehearsal_to_its_end(&self, limits: Limits) -> Rehearsal {
        let wrap = |call: &str| format!("SET XACT_ABORT ON; {}", rolled_back(call));
        Rehearsal(self.request(wrap, limits))
    }

    pub fn commit(&self, limits: Limits) -> Commit {
        let wrap = |call: &str| caught(&format!("{BEGIN_NESTED} {WITNESS} {call} COMMIT; COMMIT;"));
        let in_snapshot = || Fallback {
            request: self.in_snapshot().request(wrap, limits),
            applies: Failed::needs_snapshot,
        };
        Commit {
            request: self.request(wrap, limits),
            fallback: (!self.sets_snapshot).then(in_snapshot),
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
        let mut params = self.params();
        if let Some(query) = &self.then_query {
            statement += &format!("; SELECT 1 AS {REPORT}{LATER}; EXEC sp_executesql @mcp_then");
            params.push(Param::long_text("mcp_then", query.clone()));
        }
        let scoped = Scoped::new(&(statement + ";"), &params).in_logins_date_format();
        let wrapper = wrap(&scoped.call);
        let request = WriteRequest::new(scoped, &wrapper, Leftover::Anything, limits);
        if self.sets_snapshot {
            request.in_snapshot()
        } else {
            request
        }
    }
}

/// This does not set XACT_ABORT, under which an error that a procedure handles would doom the transaction.
fn caught(work: &str) -> String {
    format!(
        "BEGIN TRY {work} END TRY BEGIN CATCH {} \
         {ROLLBACK} SELECT OBJECT_ID('tempdb..#mcp_open') AS {REPORT}{KEPT}; THROW; END CATCH;",
        report_if_ended(NESTED_DEPTH)
    )
}
