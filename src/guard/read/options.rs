//! The `SET` options that only shape one call. None may change how the text is lexed, end the
//! transaction or lift a limit.

use crate::guard::lock_waits::lock_wait;
use crate::guard::refusal::Reason;
use crate::tsql::{Isolation, Setting, listed};

/// These change nothing in what a query gives.
const QUIET_SWITCHES: &str = "NOCOUNT FORCEPLAN CURSOR_CLOSE_ON_COMMIT";
/// A session starts with these on.
const USUAL_SWITCHES: &str = "ANSI_NULLS ANSI_PADDING ANSI_WARNINGS ANSI_NULL_DFLT_ON ARITHABORT \
    CONCAT_NULL_YIELDS_NULL QUOTED_IDENTIFIER";
const OTHER_SWITCHES: &str = "ANSI_NULL_DFLT_OFF ARITHIGNORE NUMERIC_ROUNDABORT XACT_ABORT";
const WITH_A_VALUE: &str = "DATEFIRST DATEFORMAT LANGUAGE ROWCOUNT";

/// Whether an allowed option can change what a query gives.
pub fn shapes_results(setting: &Setting) -> Result<bool, Reason> {
    match setting {
        Setting::Value { name, .. } if listed(name, WITH_A_VALUE) => Ok(true),
        Setting::Value { name, value } if name == "DEADLOCK_PRIORITY" && value == "LOW" => {
            Ok(false)
        }
        // Only the connection's settings tell whether it is too long.
        _ if lock_wait(setting).is_some() => Ok(false),
        Setting::Isolation(
            Isolation::ReadUncommitted | Isolation::ReadCommitted | Isolation::Snapshot,
        ) => Ok(true),
        Setting::IdentityInsert { table, .. } if table.is_temporary() => Ok(false),
        Setting::Statistics { is_on: false, .. } => Ok(false),
        Setting::Statistics { names, .. } if names.iter().all(|name| listed(name, "IO TIME")) => {
            Ok(true)
        }
        Setting::Switches { names, is_on } => {
            let mut shapes_results = false;
            for name in names {
                shapes_results |= switch_shapes_results(name, *is_on)?;
            }
            Ok(shapes_results)
        }
        _ => Err(Reason::SessionOption),
    }
}

fn switch_shapes_results(name: &str, is_on: bool) -> Result<bool, Reason> {
    if name == "QUOTED_IDENTIFIER" && !is_on {
        Err(Reason::SessionOption)
    } else if listed(name, USUAL_SWITCHES) {
        Ok(!is_on)
    } else if listed(name, OTHER_SWITCHES) {
        Ok(is_on)
    } else if listed(name, QUIET_SWITCHES) {
        Ok(false)
    } else {
        Err(Reason::SessionOption)
    }
}
