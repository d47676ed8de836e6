//! The reasons for which our own SQL stops a request.
//!
//! A caller's `THROW` can give any message and almost any number, so an error alone proves nothing. Our SQL names its
//! reason in a result set, just before it throws. The driver keeps that row from the caller, and puts it on the error.

/// The one column of that result set.
pub const COLUMN: &str = "mcp_outcome_halt";

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Halt {
    /// The facts that the privacy rules used are no longer true.
    SchemaChanged,
    OverRowLimit,
    /// Capturing a statement's rows cleared the `SCOPE_IDENTITY()` that its script reads.
    IdentityLost,
    /// A trigger or a procedure ended our transaction.
    TransactionLost,
    /// A module that a migration replaces is not as it was previewed.
    ModuleChanged,
    /// A script reached its `SET NOEXEC ON`.
    GaveUp,
    /// A variable in a built text holds something other than one name.
    NotOneName,
    /// A script reads `@@ROWCOUNT` after an `EXEC` that gave too many rows for it to be set again.
    RowCountLost,
}

impl Halt {
    /// One statement, on one line if the message is. Its number is the first that `THROW` takes, since Babelfish would
    /// replace any other with an earlier error's.
    pub fn statement(self, message: &str) -> String {
        // THROW takes % for a format.
        let message = message.replace('%', "%%").replace('\'', "''");
        format!("BEGIN SELECT N'{self}' AS {COLUMN}; THROW 50000, N'{message}', 1; END;")
    }
}
