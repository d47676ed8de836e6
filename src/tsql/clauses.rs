//! What may follow a table's name in a FROM clause.

use super::keywords::WEAK_TABLE_HINTS;
use super::span::Span;
use super::tokens::Tokens;

const INDEX_HINTS: &str = "INDEX FORCESEEK FORCESCAN SPATIAL_WINDOW_MAX_CELLS";

#[derive(Default)]
pub struct Clauses {
    /// With their parentheses.
    pub arguments: Span,
    /// `FOR SYSTEM_TIME …`
    pub period: Span,
    pub alias: Option<Span>,
    /// The names that follow a function's alias, with their parentheses.
    pub column_list: Span,
    pub sample: Span,
    /// Those that only choose how rows are locked.
    pub hints: Vec<String>,
    pub has_index_hint: bool,
    /// The table's name with all of them.
    pub whole: Span,
}

impl Clauses {
    /// A period or a sample is read only if its values are plain, so that it can be moved into a subquery.
    /// The clauses end before whatever is not understood.
    pub(super) fn read(tokens: &Tokens, name: Span, takes_arguments: bool) -> Self {
        let mut clauses = Self {
            whole: name,
            ..Self::default()
        };
        if takes_arguments && tokens.is(name.end, "(") {
            clauses.arguments = clauses.take(tokens.after_group(name.end));
        }
        if tokens.reads(clauses.whole.end, &["FOR", "SYSTEM_TIME"]) {
            clauses.period = clauses
                .take(end_of_period(tokens, clauses.whole.end + 2).unwrap_or(clauses.whole.end));
        }
        clauses.read_hints(tokens);

        let alias = tokens.skip_one(clauses.whole.end, "AS");
        if tokens.is_name(alias) && (alias > clauses.whole.end || !starts_clause(tokens, alias)) {
            clauses.alias = Some(Span::at(alias));
            clauses.whole.end = alias + 1;
            if takes_arguments
                && tokens.is(clauses.whole.end, "(")
                && tokens.is_name(clauses.whole.end + 1)
            {
                clauses.column_list = clauses.take(tokens.after_group(clauses.whole.end));
            }
        }
        if tokens.is(clauses.whole.end, "TABLESAMPLE") {
            clauses.sample = clauses
                .take(end_of_sample(tokens, clauses.whole.end + 1).unwrap_or(clauses.whole.end));
        }
        clauses.read_hints(tokens);
        clauses
    }

    fn take(&mut self, end: usize) -> Span {
        let start = std::mem::replace(&mut self.whole.end, end);
        Span::of(start..end)
    }

    fn read_hints(&mut self, tokens: &Tokens) {
        let open = tokens.skip_one(self.whole.end, "WITH");
        if !tokens.reads(open, &["(", WEAK_TABLE_HINTS]) {
            return;
        }
        self.whole.end = tokens.after_group(open);
        for index in open + 1..self.whole.end - 1 {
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
        let is_amount = tokens.is(open, "(") && tokens.is_number(open + 1);
        (is_amount && tokens.is(close, ")")).then_some(close + 1)
    };
    let end = amount_at(tokens.skip_one(start, "SYSTEM"))?;
    if tokens.is(end, "REPEATABLE") {
        amount_at(end + 1)
    } else {
        Some(end)
    }
}
