//! The words at which a statement can start, by the tokens beside them alone. The guard's proof rests on
//! these, so nothing here depends on how statements are read.

use super::flaw::Unreadable;
use super::keywords::{self, WordClass};
use super::lexer::lex;
use super::tokens::{TokenKind, Tokens, before};

const BEFORE_AN_OPERAND: &str = "SELECT DISTINCT FROM JOIN AS BY WHERE HAVING AND OR NOT LIKE BETWEEN \
    CASE WHEN THEN WITH INTO SET UPDATE INSERT DELETE MERGE TABLE COLUMN ADD REFERENCES";

/// Marks each token that can start a statement other than a query, store a result or reach outside.
pub fn mark(tokens: &mut Tokens) {
    let mut open_cases = 0usize;
    for index in 0..tokens.len() {
        let is_starter = match tokens.kind(index) {
            Some(TokenKind::Word(WordClass::Controlled)) => {
                if open_cases > 0 && tokens.is(index, "END") {
                    open_cases -= 1;
                    false
                } else {
                    !is_part_of_query(tokens, index)
                }
            }
            Some(TokenKind::Word(WordClass::Reserved)) => {
                if tokens.is(index, "CASE") {
                    open_cases += 1;
                }
                open_cases == 0 && tokens.is(index, "ELSE")
            }
            Some(TokenKind::Word(WordClass::Unreserved)) => {
                tokens.depth(index) == 0 && is_unreserved_starter(tokens, index)
            }
            Some(TokenKind::Symbol) => is_label_or_call(tokens, index),
            _ => false,
        };
        tokens.set_starter(index, is_starter);
    }
}

/// Whether it is a `GO` that stands alone on its line, with or without a count. Elsewhere it is a
/// name.
pub fn is_batch_separator(tokens: &Tokens, index: usize) -> bool {
    if !tokens.is(index, "GO") || !tokens.starts_line(index) || tokens.depth(index) > 0 {
        return false;
    }
    let has_count = tokens.is_number(index + 1);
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
        || tokens.is(index, "HOLDLOCK")
        || tokens.reads(index, &["MERGE", "JOIN UNION"])
        || tokens.reads(before(index, 2), &["{", "fn", "INSERT TRUNCATE", "("])
}

/// Whether an unreserved word starts a statement. Such words are also legal names, so only the
/// tokens around them can tell.
fn is_unreserved_starter(tokens: &Tokens, index: usize) -> bool {
    let next = index + 1;
    // THROW does no harm, and a name that was taken for it would cut its statement short.
    if tokens.is(index, "THROW") {
        let has_number = tokens.is_value(next) && !tokens.is_string(next);
        return has_number && tokens.is(next + 1, ",");
    }
    if tokens.is(index, "RECEIVE") {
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
        || (tokens.reads(index, &["COPY", "INTO"]) && tokens.is_string(index + 4))
}

/// Whether this symbol ends a label, or opens an ODBC escape that could call a procedure.
fn is_label_or_call(tokens: &Tokens, index: usize) -> bool {
    let is_repeat_count = tokens.is_number(index + 1);
    (tokens.depth(index) == 0 && tokens.is(index, ":"))
        || (tokens.is(index, "{")
            && !is_repeat_count
            && !tokens.is(index + 1, "fn d t ts guid oj escape interval"))
}

/// The starters of a text, as they are written.
pub fn starters_in(text: &str) -> Result<Vec<&str>, Unreadable> {
    let mut tokens = lex(text)?;
    mark(&mut tokens);
    let indexes = (0..tokens.len()).filter(|&index| tokens.is_starter(index));
    Ok(indexes.map(|index| &text[tokens.bytes(index)]).collect())
}
