//! The `SET` options that only shape one call. None may change how the text is lexed, end the
//! transaction or lift a limit.

use super::local_tables::is_temporary;
use super::proof::{Proof, Verdict};
use crate::guard::refusal::Reason;
use crate::tsql::Tokens;

/// These change nothing in what a query gives.
const QUIET_SWITCHES: &str = "NOCOUNT FORCEPLAN CURSOR_CLOSE_ON_COMMIT";
/// A session starts with these on.
const USUAL_SWITCHES: &str = "ANSI_NULLS ANSI_PADDING ANSI_WARNINGS ANSI_NULL_DFLT_ON ARITHABORT \
    CONCAT_NULL_YIELDS_NULL QUOTED_IDENTIFIER";
const OTHER_SWITCHES: &str = "ANSI_NULL_DFLT_OFF ARITHIGNORE NUMERIC_ROUNDABORT XACT_ABORT";
const WITH_A_VALUE: &str = "DATEFIRST DATEFORMAT LANGUAGE ROWCOUNT";

struct Setting {
    /// The index after it.
    end: usize,
    shapes_results: bool,
}

pub fn check(proof: &mut Proof, index: usize) -> Verdict {
    let tokens = proof.tokens;
    let setting = read(tokens, index + 1).ok_or(Reason::SessionOption)?;
    // Elsewhere, RECEIVE after ON is taken for a column.
    if tokens.is(setting.end, ", RECEIVE") {
        return Err(Reason::SessionOption);
    }
    proof.shapes_results |= setting.shapes_results;
    Ok(())
}

fn read(tokens: &Tokens, option: usize) -> Option<Setting> {
    let next = option + 1;
    let (end, shapes_results) = if tokens.is(option, WITH_A_VALUE) {
        (tokens.is_name(next) || tokens.is_value(next)).then_some((next + 1, true))?
    } else if tokens.reads(option, &["TRAN TRANSACTION", "ISOLATION", "LEVEL"]) {
        (after_weak_isolation(tokens, option + 3)?, true)
    } else if tokens.is(option, "IDENTITY_INSERT") && is_temporary(tokens, next) {
        tokens.is(next + 1, "ON OFF").then_some((next + 2, false))?
    } else if tokens.reads(option, &["DEADLOCK_PRIORITY", "LOW"]) {
        (next + 1, false)
    } else if tokens.reads(option, &["STATISTICS", "IO TIME"]) {
        let state = tokens.skip_sequence(next + 1, &[",", "IO TIME"]);
        tokens.is(state, "ON OFF").then_some((state + 1, true))?
    } else {
        return read_switches(tokens, option);
    };
    Some(Setting {
        end,
        shapes_results,
    })
}

fn after_weak_isolation(tokens: &Tokens, level: usize) -> Option<usize> {
    if tokens.is(level, "SNAPSHOT") {
        Some(level + 1)
    } else {
        tokens
            .reads(level, &["READ", "COMMITTED UNCOMMITTED"])
            .then_some(level + 2)
    }
}

/// `a, b, c ON`
fn read_switches(tokens: &Tokens, first: usize) -> Option<Setting> {
    let mut last = first;
    while tokens.is(last + 1, ",") {
        last += 2;
    }
    let state = last + 1;
    let is_on = tokens.is(state, "ON");
    if !is_on && !tokens.is(state, "OFF") {
        return None;
    }
    let mut shapes_results = false;
    for switch in (first..=last).step_by(2) {
        if tokens.is(switch, "QUOTED_IDENTIFIER") && !is_on {
            return None;
        } else if tokens.is(switch, USUAL_SWITCHES) {
            shapes_results |= !is_on;
        } else if tokens.is(switch, OTHER_SWITCHES) {
            shapes_results |= is_on;
        } else if !tokens.is(switch, QUIET_SWITCHES) {
            return None;
        }
    }
    Some(Setting {
        end: state + 1,
        shapes_results,
    })
}
