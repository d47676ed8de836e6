//! Tells a hint that blocks writers from a column, an index or a table of that name.

use super::collation::fold;
use super::keywords::{FUNCTIONS_WITH_COLUMNS, STRONG_LOCK_HINTS, WEAK_TABLE_HINTS, listed};
use super::name::Name;
use super::tokens::{Tokens, before};

/// What is known of hints inside one pair of parentheses.
#[derive(Clone, Copy, Default)]
pub struct HintPlace {
    /// Whether the server could read table hints here.
    holds_hints: bool,
    /// Whether these parentheses hold a derived table, or the arguments of a table function.
    makes_rows: bool,
    /// Where the latest table, derived table or table function starts.
    source_start: Option<usize>,
    /// The index after the latest derived table or table function.
    source_end: Option<usize>,
}

impl HintPlace {
    pub fn start_source(&mut self, index: usize) {
        self.source_start = Some(index);
    }

    /// The place inside the `(` at `index`. `is_among_sources` is false in a join's condition.
    pub fn open(self, tokens: &Tokens, index: usize, is_among_sources: bool) -> Self {
        let is_source = self.source_start == Some(index);
        let follows_source = is_among_sources && !is_source;
        Self {
            holds_hints: self.may_open_hints(tokens, index, follows_source),
            makes_rows: is_source || (follows_source && self.opens_arguments(tokens, index)),
            ..Self::default()
        }
    }

    /// For the `)` at `index`.
    pub fn close(&mut self, inner: Self, index: usize) {
        if inner.makes_rows {
            self.source_end = Some(index + 1);
        }
    }

    pub fn is_strong_lock(self, tokens: &Tokens, name: &Name) -> bool {
        let Some(word) = name.alone().filter(|_| self.holds_hints) else {
            return false;
        };
        let index = name.span.start;
        let names_index = tokens.reads(before(index, 2), &["INDEX", "="]);
        let names_table = tokens.reads(before(index, 3), &["TABLE", "HINT", "("]);
        !names_index && !names_table && listed(&fold(word), STRONG_LOCK_HINTS)
    }

    /// As in `FROM f(1)` or `APPLY doc.nodes('/a')`.
    fn opens_arguments(self, tokens: &Tokens, index: usize) -> bool {
        let follows_name =
            self.source_start == Some(before(index, 1)) || tokens.is(before(index, 2), ".");
        follows_name && !tokens.is(index + 1, WEAK_TABLE_HINTS)
    }

    fn may_open_hints(self, tokens: &Tokens, index: usize, follows_source: bool) -> bool {
        let previous = before(index, 1);
        if tokens.is(previous, "WITH") {
            let takes_columns = self
                .source_start
                .is_some_and(|start| tokens.is(start, FUNCTIONS_WITH_COLUMNS));
            let declares_columns = takes_columns && self.source_end == Some(previous);
            return !declares_columns;
        }
        if tokens.reads(before(index, 2), &["TABLE", "HINT"]) {
            return true;
        }
        // The old syntax, `FROM t (UPDLOCK)`, has no WITH. It looks just like a function's arguments,
        // so those count too.
        let alias_start = if tokens.follows(previous, "AS") {
            before(index, 2)
        } else {
            previous
        };
        let names_columns = tokens.is_name(previous) && self.source_end == Some(alias_start);
        follows_source && !names_columns && !tokens.is(previous, "PIVOT UNPIVOT AS")
    }
}
