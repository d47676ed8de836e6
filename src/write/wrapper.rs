//! The T-SQL around a write: its transaction, and how it reports what it did.

use std::sync::Arc;

use super::aftermath::Failed;
use super::reports::ENDED;
use crate::driver::{Leftover, Limits, Param, REPORT, Scoped, Staged, WriteRequest};
use crate::halt::Halt;

/// The transaction is two deep, so that one unmatched COMMIT inside keeps nothing, and a new transaction cannot pass
/// for ours.
pub(super) const BEGIN_NESTED: &str =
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

impl Commit {
    /// For a statement that the server allows in no transaction.
    pub(super) fn without_transaction(sql: &str, limits: Limits) -> Self {
        let scoped = Scoped::new(sql, &[]).in_logins_date_format();
        let wrapper = scoped.call.clone();
        Self {
            request: WriteRequest::new(scoped, &wrapper, Leftover::Anything, limits),
            fallback: None,
        }
    }
}

impl Rehearsal {
    /// A query is sent as a write if it reads rows that are too many for parameters.
    pub(super) fn of_query(
        sql: &str,
        params: &[Param],
        staged: &Arc<[Staged]>,
        limits: Limits,
    ) -> Self {
        let scoped = Scoped::new(sql, params).in_logins_date_format();
        let wrapper = scoped.call.clone();
        Self(WriteRequest::new(scoped, &wrapper, Leftover::Nothing, limits).reading(staged))
    }
}

/// A statement for the `CATCH` around a transaction that was this deep.
pub(super) fn report_if_ended(depth: u8) -> String {
    format!("IF @@TRANCOUNT < {depth} SELECT 1 AS {REPORT}{ENDED};")
}

/// With implicit transactions, one stray COMMIT or ROLLBACK inside a trigger or procedure makes
/// nothing permanent. Code that goes further cannot be stopped, but it is noticed.
pub(super) fn rolled_back(call: &str) -> String {
    let stop = Halt::TransactionLost.statement("A trigger or procedure ended the transaction.");
    format!(
        "SET IMPLICIT_TRANSACTIONS ON; {BEGIN_NESTED} {call} \
         IF @@TRANCOUNT < @mcp_depth {stop} {ROLLBACK} \
         SET IMPLICIT_TRANSACTIONS OFF;"
    )
}
