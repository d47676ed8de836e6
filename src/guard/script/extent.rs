//! Where a statement ends, in a language that needs no semicolons.
//!
//! A mistake here cannot let anything through, since each statement is then proved on its own.

use crate::guard::ddl;
use crate::guard::statements::{continues_query, opens_second_query, starters, verb_of};
use crate::tsql::{Tokens, before};

/// The index after the last token of the statement at `start`. An `IF` or a `WHILE` ends with its
/// condition.
pub fn end_of(tokens: &Tokens, start: usize) -> usize {
    let verb = verb_of(tokens, start);
    if is_definition(tokens, verb) {
        let is_own = |index| ddl::is_part_of_table_clause(tokens, index);
        return next_start(tokens, ddl::after_opening(tokens, verb), is_own);
    }
    let is_merge = tokens.is(verb, "MERGE");
    let mut awaits_set = tokens.is(verb, "UPDATE");
    let mut awaits_query = tokens.is(verb, "INSERT");
    let mut seen = verb;
    next_start(tokens, verb + 1, |index| {
        let is_outermost_values = |at| tokens.depth(at) == 0 && tokens.is(at, "VALUES");
        awaits_query &= !(seen..index).any(is_outermost_values);
        seen = index;
        if tokens.is(index, "CURSOR") {
            awaits_query = true;
            true
        } else if tokens.is(index, "WITH") {
            awaits_query
        } else if tokens.is(index, "SELECT (") {
            std::mem::take(&mut awaits_query) || (is_merge && tokens.follows(index, "USING"))
        } else if tokens.is(index, "EXEC EXECUTE") {
            awaits_query
        } else if is_merge && is_merge_action(tokens, index) {
            true
        } else if tokens.is(index, "SET") {
            std::mem::take(&mut awaits_set)
        } else {
            tokens.is(index, "INTO HOLDLOCK") || tokens.follows(index, "FOR")
        }
    })
}

pub fn is_definition(tokens: &Tokens, verb: usize) -> bool {
    tokens.is(verb, "CREATE ALTER DROP TRUNCATE") || tokens.reads(verb, &["UPDATE", "STATISTICS"])
}

fn is_merge_action(tokens: &Tokens, index: usize) -> bool {
    tokens.reads(before(index, 1), &["THEN", "INSERT UPDATE DELETE"])
        || tokens.reads(before(index, 2), &["THEN", "UPDATE", "SET"])
}

/// The first token from `from` on that could start a statement, and that `is_own` does not claim.
fn next_start(tokens: &Tokens, from: usize, mut is_own: impl FnMut(usize) -> bool) -> usize {
    let mut open_cases = 0usize;
    for index in (from..tokens.len()).filter(|&index| tokens.depth(index) == 0) {
        if tokens.is(index, "CASE") {
            open_cases += 1;
        } else if open_cases > 0 && tokens.is(index, "END") {
            open_cases -= 1;
        } else if open_cases > 0 && tokens.is(index, "ELSE") {
            continue;
        } else if tokens.is(index, "; ELSE") || (may_start(tokens, index) && !is_own(index)) {
            return index;
        }
    }
    tokens.len()
}

fn may_start(tokens: &Tokens, index: usize) -> bool {
    (tokens.is(index, "SELECT") && !continues_query(tokens, index))
        || starters(tokens, index..index + 1).next().is_some()
        || opens_second_query(tokens, index)
        || starts_cte(tokens, index)
}

fn starts_cte(tokens: &Tokens, index: usize) -> bool {
    if !tokens.is(index, "WITH") || !tokens.is_name(index + 1) {
        return false;
    }
    let keyword = if tokens.is(index + 2, "(") {
        tokens.after_group(index + 2)
    } else {
        index + 2
    };
    tokens.reads(keyword, &["AS", "("])
}
