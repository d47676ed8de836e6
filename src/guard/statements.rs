//! The rule under every mode: no word that can start a statement stands where the mode does not
//! expect it.

use crate::guard::refusal::Refuse;
use std::ops::Range;

use super::refusal::{Reason, Refusal, Result};
use crate::tsql::keywords::{self, WordClass};
use crate::tsql::{TokenKind, Tokens, before};

const BEFORE_AN_OPERAND: &str = "SELECT DISTINCT FROM JOIN AS BY WHERE HAVING AND OR NOT LIKE BETWEEN \
    CASE WHEN THEN WITH INTO SET UPDATE INSERT DELETE MERGE TABLE COLUMN ADD REFERENCES";

/// Refuses each statement starter in `range`, unless it is part of a query or `expected` accepts
/// it.
pub fn refuse_others(
    tokens: &Tokens,
    range: Range<usize>,
    refusal: impl Fn(usize) -> Refusal,
    expected: impl Fn(usize) -> bool,
) -> Result<()> {
    if let Some(index) = range
        .clone()
        .find(|&index| is_batch_separator(tokens, index))
    {
        return Err(tokens.refuse(index, Reason::BatchSeparator));
    }
    match starters(tokens, range).find(|&index| !expected(index)) {
        Some(index) => Err(refusal(index)),
        None => Ok(()),
    }
}

/// The tokens that can start a statement other than a query, store a result or reach outside.
pub fn starters(tokens: &Tokens, range: Range<usize>) -> impl Iterator<Item = usize> {
    let mut open_cases = 0usize;
    range.filter(move |&index| match tokens.kind(index) {
        Some(TokenKind::Word(WordClass::Controlled))
            if open_cases > 0 && tokens.is(index, "END") =>
        {
            open_cases -= 1;
            false
        }
        Some(TokenKind::Word(WordClass::Controlled)) => !is_part_of_query(tokens, index),
        Some(TokenKind::Word(WordClass::Reserved)) => {
            if tokens.is(index, "CASE") {
                open_cases += 1;
            }
            false
        }
        Some(TokenKind::Word(WordClass::Unreserved)) => {
            tokens.depth(index) == 0 && is_unreserved_starter(tokens, index)
        }
        Some(TokenKind::Symbol) => is_label_or_call(tokens, index),
        _ => false,
    })
}

/// Whether a statement may start or end at this token. THROW is left out, since it may be a name.
pub fn starts_statement(tokens: &Tokens, index: usize) -> bool {
    match tokens.kind(index) {
        Some(TokenKind::Word(WordClass::Controlled)) => !is_part_of_query(tokens, index),
        _ if tokens.is(index, "THROW") => false,
        _ => tokens.is(index, "; SELECT") || is_unreserved_starter(tokens, index),
    }
}

/// Whether it is a `GO` that stands alone on its line, with or without a count. Elsewhere it is a
/// name.
pub fn is_batch_separator(tokens: &Tokens, index: usize) -> bool {
    if !tokens.is(index, "GO") || !tokens.starts_line(index) || tokens.depth(index) > 0 {
        return false;
    }
    let has_count = tokens.kind(index + 1) == Some(TokenKind::Number);
    let after_count = if has_count { index + 2 } else { index + 1 };
    let alone = tokens.starts_line(index + 1)
        || tokens.starts_line(after_count)
        || tokens.is(after_count, ";");
    alone && (!must_go_on(tokens, before(index, 1)) || tokens.follows(index, "ON"))
}

/// Whether a name or a value must come after this token, so that no statement can end with it.
fn must_go_on(tokens: &Tokens, index: usize) -> bool {
    let is_operator = tokens.kind(index) == Some(TokenKind::Symbol) && !tokens.is(index, ") } * ;");
    let joins = tokens.is(index, "ON") && !tokens.follows(index, "= NOCOUNT IO TIME");
    is_operator || joins || tokens.is(index, BEFORE_AN_OPERAND)
}

fn starts_operand(tokens: &Tokens, index: usize) -> bool {
    tokens.is_name(index)
        || tokens.is_value(index)
        || tokens.is(index, "( + - ~ { CASE CONVERT TRY_CONVERT COALESCE NULLIF")
        || (tokens.is(index, keywords::ENDS_OPERAND) && !tokens.is(index, "END ASC DESC"))
        || tokens.reads(index, &["LEFT RIGHT", "("])
}

/// Whether a word that can start a statement is used here in its other sense, inside a query.
fn is_part_of_query(tokens: &Tokens, index: usize) -> bool {
    let is_hint = tokens.depth(index) > 0 && tokens.reads(index, &["USE", "HINT PLAN"]);
    let is_paging = tokens.reads(before(index, 1), &["ROW ROWS", "FETCH", "NEXT FIRST"])
        && (tokens.is_value(index + 2)
            || tokens.is(index + 2, "( + -")
            || tokens.is_name(index + 2));
    is_hint
        || is_paging
        || tokens.reads(index, &["MERGE", "JOIN UNION"])
        || tokens.reads(before(index, 2), &["{", "fn", "INSERT TRUNCATE", "("])
}

/// Whether an unreserved word starts a statement. Such words are also legal names, so only the
/// tokens around them can tell.
fn is_unreserved_starter(tokens: &Tokens, index: usize) -> bool {
    let next = index + 1;
    if tokens.is(index, "RECEIVE THROW") {
        let takes_operand = starts_operand(tokens, next) || tokens.is(next, "* . TOP IDENTITY");
        let is_first = index == 0 || tokens.follows(index, "; BEGIN");
        return is_first || (takes_operand && !must_go_on(tokens, before(index, 1)));
    }
    let is_handle = |at| starts_operand(tokens, at);
    (tokens.reads(index, &["SEND", "ON", "CONVERSATION"]) && is_handle(index + 3))
        || (tokens.reads(index, &["MOVE", "CONVERSATION"]) && is_handle(index + 2))
        || (tokens.reads(index, &["GET", "CONVERSATION", "GROUP"]) && is_handle(index + 3))
        || tokens.reads(index, &["ENABLE DISABLE", "TRIGGER"])
        || tokens.reads(index, &["DUMP LOAD RENAME", "DATABASE TRAN TRANSACTION"])
        || (tokens.reads(index, &["RENAME", "OBJECT"]) && !must_go_on(tokens, before(index, 1)))
        || (tokens.reads(index, &["COPY", "INTO"])
            && tokens.kind(index + 4) == Some(TokenKind::Text))
}

/// Whether this symbol ends a label, or opens an ODBC escape that could call a procedure.
fn is_label_or_call(tokens: &Tokens, index: usize) -> bool {
    let is_repeat_count = tokens.kind(index + 1) == Some(TokenKind::Number);
    (tokens.depth(index) == 0 && tokens.is(index, ":"))
        || (tokens.is(index, "{")
            && !is_repeat_count
            && !tokens.is(index + 1, "fn d t ts guid oj escape interval"))
}

/// Whether the `(` at `index` opens a query of its own, placed after a finished statement.
pub fn opens_second_query(tokens: &Tokens, index: usize) -> bool {
    let previous = before(index, 1);
    let earlier = before(index, 2);
    if tokens.depth(index) > 0 || !tokens.is(index, "(") || !tokens.ends_operand(previous) {
        return false;
    }
    let first = tokens.skip(index, "(");
    // `ISNULL((SELECT …), 0)`: a name that follows no operand, and is no alias, is a function.
    let is_argument = first > index + 1
        && tokens.is_name(previous)
        && !tokens.ends_operand(earlier)
        && !tokens.is(earlier, "AS COLLATE");
    tokens.is(first, "SELECT WITH")
        && !is_argument
        && !tokens.reads(earlier, &["CROSS OUTER", "APPLY"])
}

/// Whether the `SELECT` at `index` goes on with the query before it.
pub fn continues_query(tokens: &Tokens, index: usize) -> bool {
    tokens.depth(index) > 0
        || tokens.follows(index, "UNION EXCEPT INTERSECT")
        || tokens.reads(before(index, 2), &["UNION", "ALL"])
}

/// The word that says what the statement at `start` does, which comes after any CTEs.
pub fn verb_of(tokens: &Tokens, start: usize) -> usize {
    if !tokens.is(start, "WITH") {
        return start;
    }
    let verb = tokens.find_outermost(start, "INSERT UPDATE DELETE MERGE SELECT");
    verb.unwrap_or(start)
}
