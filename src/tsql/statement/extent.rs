//! Where a statement ends, in a language that needs no semicolons.

use crate::tsql::cte::CteList;
use crate::tsql::span::Span;
use crate::tsql::tokens::{Tokens, before};

/// After these unreserved words a query in parentheses is an operand.
const BEFORE_A_SUBQUERY: &str = "USING OUTPUT OFFSET NEXT FIRST ZONE TIES";

/// Gathers a statement's tokens, and the starters among them that its grammar accounts for.
pub struct Extent<'a> {
    pub tokens: &'a Tokens,
    pub claims: Vec<Span>,
    /// The index after its last token.
    pub end: usize,
}

impl<'a> Extent<'a> {
    /// The statement so far ends with its verb.
    pub fn new(tokens: &'a Tokens, verb: usize) -> Self {
        Self {
            tokens,
            claims: Vec::new(),
            end: tokens.after_group(verb).max(verb + 1),
        }
    }

    pub fn claim(&mut self, index: usize) {
        if self.tokens.is_starter(index) {
            self.claims.push(Span::at(index));
        }
    }

    /// Takes the tokens up to `end` without a look at them, and claims none.
    pub fn take_until(&mut self, end: usize) {
        self.end = self.end.max(end.min(self.tokens.len()));
    }

    /// Takes tokens up to the next that could start a statement, unless `is_own` says that it does not.
    /// A starter after `FOR`, as in `FOR UPDATE`, is taken but not claimed.
    pub fn take_rest(&mut self, mut is_own: impl FnMut(usize) -> bool) {
        let tokens = self.tokens;
        for index in tokens.outermost(self.end..tokens.len()) {
            if may_start_statement(tokens, index) {
                if is_own(index) {
                    self.claim(index);
                } else if !(tokens.is_starter(index) && tokens.follows(index, "FOR")) {
                    self.end = index;
                    return;
                }
            }
        }
        self.end = tokens.len();
    }

    /// Claims the starters inside its parentheses that `is_own` accepts.
    pub fn claim_nested(&mut self, from: usize, is_own: impl Fn(usize) -> bool) {
        for index in from..self.end {
            if self.tokens.is_starter(index) && self.tokens.depth(index) > 0 && is_own(index) {
                self.claim(index);
            }
        }
    }
}

pub fn may_start_statement(tokens: &Tokens, index: usize) -> bool {
    if tokens.is_starter(index) {
        // A name that only looks like RECEIVE and its kind must not cut its statement short.
        return !tokens.is_name(index) || tokens.is(index, "THROW ENABLE DISABLE");
    }
    if !tokens.is(index, "; SELECT ( WITH") {
        return false;
    }
    tokens.is(index, ";")
        || (tokens.is(index, "SELECT") && !continues_query(tokens, index))
        || surely_opens_statement(tokens, index)
        || CteList::read(tokens, index).is_some()
}

/// Whether the `SELECT` at `index` goes on with the query before it.
fn continues_query(tokens: &Tokens, index: usize) -> bool {
    tokens.follows(index, "UNION EXCEPT INTERSECT")
        || tokens.reads(before(index, 2), &["UNION", "ALL"])
}

pub fn opens_query(tokens: &Tokens, index: usize) -> bool {
    tokens.is(index, "(") && tokens.is(tokens.skip(index, "("), "SELECT WITH")
}

/// Whether the `(` at `opening` could open a query of its own, placed after a finished statement.
pub fn may_open_statement(tokens: &Tokens, opening: usize) -> bool {
    if !opens_query(tokens, opening) {
        return false;
    }
    let previous = before(opening, 1);
    let earlier = before(opening, 2);
    if tokens.reads(earlier, &[".", "*"]) || tokens.reads(earlier, &["DEFAULT", "VALUES"]) {
        return true;
    }
    // `ISNULL((SELECT …), 0)`: a name that follows no operand, and is no alias, is a function.
    let is_argument = tokens.is(opening + 1, "(")
        && tokens.is_name(previous)
        && (!tokens.ends_operand(earlier) || follows_top_clause(tokens, previous))
        && !tokens.is(earlier, "AS COLLATE");
    tokens.ends_operand(previous)
        && !is_argument
        && !tokens.reads(earlier, &["CROSS OUTER", "APPLY"])
        && !follows_top_clause(tokens, opening)
}

/// For a token outside all parentheses.
fn follows_top_clause(tokens: &Tokens, index: usize) -> bool {
    let amount = (0..index).rfind(|&at| tokens.depth(at) == 0 && !tokens.is(at, ")"));
    amount.is_some_and(|amount| tokens.follows(amount, "TOP"))
}

/// Whether it must, since it is no operand and nothing after it could belong to the statement before.
fn surely_opens_statement(tokens: &Tokens, opening: usize) -> bool {
    let next = tokens.after_group(opening);
    let is_finished = || {
        next == tokens.len()
            || tokens.is(
                next,
                "; ( SELECT WITH UNION EXCEPT INTERSECT ORDER FOR OPTION",
            )
            || (tokens.is_starter(next) && !tokens.is(next, "INTO"))
    };
    may_open_statement(tokens, opening)
        && is_finished()
        && !tokens.follows(opening, BEFORE_A_SUBQUERY)
}
