//! A script's own `BEGIN TRANSACTION`, `COMMIT` and `ROLLBACK`. The script is one transaction already, so they only
//! keep a count, and in a migration a savepoint.

use crate::guard::{OWN_TRANSACTIONS as OPEN, Script};

pub const COUNT: (&str, &str) = (OPEN, "int");
/// The rows of each statement, as they stood at the savepoint.
pub const SAVED_COUNTS: (&str, &str) = ("@mcp_saved", "varchar(max)");
/// Whether the script has gone back to its savepoint.
pub const UNDONE: (&str, &str) = ("@mcp_undone", "bit");

pub fn begin(script: &Script) -> String {
    let count = format!("SET {OPEN} = {OPEN} + 1");
    if !script.may_roll_back_a_part() {
        return count;
    }
    format!(
        "BEGIN IF {OPEN} = 0 BEGIN SAVE TRANSACTION mcp_own; SET @mcp_saved = @mcp_counts; END; {count}; END"
    )
}

/// One that had no `BEGIN` does nothing.
pub fn commit() -> String {
    format!("SET {OPEN} = {OPEN} - SIGN({OPEN})")
}

pub fn rollback(script: &Script) -> String {
    const OF_ALL: &str = "SET @mcp_rolled_back = 1";
    if script.may_roll_back_a_part() {
        format!(
            "BEGIN IF {OPEN} = 0 {OF_ALL} ELSE BEGIN ROLLBACK TRANSACTION mcp_own; \
             SELECT @mcp_counts = @mcp_saved, @mcp_undone = 1, {OPEN} = 0; END END"
        )
    } else if script.has_transaction() {
        format!("SELECT @mcp_rolled_back = 1, {OPEN} = 0")
    } else {
        OF_ALL.to_owned()
    }
}
