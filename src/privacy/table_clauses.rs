//! What may follow a table's name in a FROM clause.

use std::ops::Range;

use crate::tsql::{TokenKind, Tokens, WEAK_TABLE_HINTS};

const INDEX_HINTS: &str = "INDEX FORCESEEK FORCESCAN SPATIAL_WINDOW_MAX_CELLS";

#[derive(Default)]
pub struct Clauses {
    /// With their parentheses.
    pub arguments: Range<usize>,
    /// `FOR SYSTEM_TIME …`
    pub period: Range<usize>,
    pub alias: Option<usize>,
    /// The names that follow a function's alias, with their parentheses.
    pub column_list: Range<usize>,
    pub sample: Range<usize>,
    /// Those that only choose how rows are locked.
    pub hints: Vec<String>,
    pub has_index_hint: bool,
    /// The index after the last of them.
    pub end: usize,
}

impl Clauses {
    /// The period and the sample go inside the masking subquery, so each takes only plain values.
    /// Whatever is not understood stays outside, where the server refuses it.
    pub fn read(tokens: &Tokens, after_name: usize, takes_arguments: bool) -> Self {
        let mut clauses = Self {
            end: after_name,
            ..Self::default()
        };
        if takes_arguments && tokens.is(after_name, "(") {
            clauses.arguments = clauses.take(tokens.after_group(after_name));
        }
        if tokens.reads(clauses.end, &["FOR", "SYSTEM_TIME"]) {
            clauses.period =
                clauses.take(end_of_period(tokens, clauses.end + 2).unwrap_or(clauses.end));
        }
        clauses.read_hints(tokens);

        let alias = tokens.skip_one(clauses.end, "AS");
        if tokens.is_name(alias) && (alias > clauses.end || !starts_clause(tokens, alias)) {
            clauses.alias = Some(alias);
            clauses.end = alias + 1;
            if takes_arguments && tokens.is(clauses.end, "(") && tokens.is_name(clauses.end + 1) {
                clauses.column_list = clauses.take(tokens.after_group(clauses.end));
            }
        }
        if tokens.is(clauses.end, "TABLESAMPLE") {
            clauses.sample =
                clauses.take(end_of_sample(tokens, clauses.end + 1).unwrap_or(clauses.end));
        }
        clauses.read_hints(tokens);
        clauses
    }

    fn take(&mut self, end: usize) -> Range<usize> {
        std::mem::replace(&mut self.end, end)..end
    }

    fn read_hints(&mut self, tokens: &Tokens) {
        let open = tokens.skip_one(self.end, "WITH");
        if !tokens.reads(open, &["(", WEAK_TABLE_HINTS]) {
            return;
        }
        self.end = tokens.after_group(open);
        for index in open + 1..self.end - 1 {
            if tokens.is(index, INDEX_HINTS) {
                self.has_index_hint = true;
            } else if tokens.is(index, WEAK_TABLE_HINTS) && !tokens.is(index, "NOEXPAND") {
                self.hints.push(tokens.text(index).to_owned());
            }
        }
    }
}

/// For the words that look like an alias, and are not.
fn starts_clause(tokens: &Tokens, index: usize) -> bool {
    let starts_window = tokens.is(index, "WINDOW") && tokens.is_name(index + 1);
    starts_window && tokens.reads(index + 2, &["AS", "("])
}

fn end_of_period(tokens: &Tokens, start: usize) -> Option<usize> {
    let value_at = |index| tokens.is_value(index).then_some(index + 1);
    let word_at = |index, word| tokens.is(index, word).then_some(index + 1);
    if tokens.reads(start, &["AS", "OF"]) {
        value_at(start + 2)
    } else if tokens.is(start, "FROM BETWEEN") {
        value_at(word_at(value_at(start + 1)?, "TO AND")?)
    } else if tokens.reads(start, &["CONTAINED", "IN", "("]) {
        word_at(value_at(word_at(value_at(start + 3)?, ",")?)?, ")")
    } else {
        word_at(start, "ALL")
    }
}

fn end_of_sample(tokens: &Tokens, start: usize) -> Option<usize> {
    let amount_at = |open: usize| {
        let close = tokens.skip_one(open + 2, "PERCENT ROWS");
        let is_amount = tokens.is(open, "(") && tokens.kind(open + 1) == Some(TokenKind::Number);
        (is_amount && tokens.is(close, ")")).then_some(close + 1)
    };
    let end = amount_at(tokens.skip_one(start, "SYSTEM"))?;
    if tokens.is(end, "REPEATABLE") {
        amount_at(end + 1)
    } else {
        Some(end)
    }
}
