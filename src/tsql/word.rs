//! Single tokens, with what their neighbours say of them.

use super::span::Span;
use super::tokens::{Tokens, before};

/// After these a name is a table's or a column's, and never a new alias.
const BEFORE_A_REFERENCE: &str =
    "FROM JOIN INTO SELECT SET WHERE ON AND OR WHEN THEN ELSE , ( . = < > + - /";

/// A name, or one part of a dotted name.
#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub(super) tokens: &'a Tokens,
    pub(super) index: usize,
}

/// An `@name`.
#[derive(Clone, Copy)]
pub struct Variable<'a> {
    pub(super) tokens: &'a Tokens,
    pub(super) index: usize,
}

/// A token that can start a statement other than a query, store a result or reach outside the server.
#[derive(Clone, Copy)]
pub struct Starter<'a> {
    pub(super) tokens: &'a Tokens,
    pub(super) index: usize,
}

impl Word<'_> {
    pub fn span(self) -> Span {
        Span::at(self.index)
    }

    pub fn name(self) -> String {
        self.tokens.name(self.index)
    }

    pub fn follows_dot(self) -> bool {
        self.tokens.follows(self.index, ".")
    }

    /// The part before it, if one is written.
    pub fn qualifier(self) -> Option<String> {
        let previous = before(self.index, 2);
        // PostgreSQL's default schema is a reserved word here.
        let is_written = self.tokens.is_name(previous) || self.tokens.is(previous, "PUBLIC");
        (self.follows_dot() && is_written).then(|| self.tokens.name(previous))
    }

    /// Whether another part follows it.
    pub fn is_qualifier(self) -> bool {
        self.tokens.is(self.index + 1, ".")
    }

    /// It and the parts after it.
    pub fn with_later_parts(self) -> Vec<String> {
        self.tokens.dotted_name(self.index).0
    }

    pub fn has_parentheses(self) -> bool {
        self.tokens.is(self.index + 1, "(")
    }

    /// Whether it stands where an alias usually does.
    pub fn looks_like_alias(self) -> bool {
        self.tokens.follows(self.index, "AS") || self.tokens.ends_operand(before(self.index, 1))
    }

    /// Whether it stands where no alias can.
    pub fn is_surely_no_alias(self) -> bool {
        self.is_qualifier() || self.tokens.follows(self.index, BEFORE_A_REFERENCE)
    }
}

impl<'a> Variable<'a> {
    pub fn span(self) -> Span {
        Span::at(self.index)
    }

    /// With its `@`.
    pub fn text(self) -> &'a str {
        self.tokens.text(self.index)
    }

    /// Whether it is one of the server's, such as `@@ROWCOUNT`.
    pub fn is_global(self) -> bool {
        self.text().starts_with("@@")
    }

    pub fn is_assigned(self) -> bool {
        let Self { tokens, index } = self;
        let operator = tokens.skip_one(index + 1, "+ - * / % & | ^");
        let follows_top = tokens.ends_operand(before(index, 1));
        let starts_item =
            tokens.follows(index, "SET SELECT DISTINCT ALL PERCENT TIES ,") || follows_top;
        (starts_item && tokens.is(operator, "=")) || tokens.follows(index, "INTO")
    }
}

impl Starter<'_> {
    pub fn span(self) -> Span {
        Span::at(self.index)
    }

    /// Whether it is one of these space-separated words or symbols.
    pub fn is(self, choices: &str) -> bool {
        self.tokens.is(self.index, choices)
    }

    pub fn is_in_parentheses(self) -> bool {
        self.tokens.depth(self.index) > 0
    }

    /// Whether one of these words comes next.
    pub fn is_before(self, choices: &str) -> bool {
        self.tokens.is(self.index + 1, choices)
    }

    /// As in a cursor's `FOR UPDATE`.
    pub fn follows_for(self) -> bool {
        self.tokens.follows(self.index, "FOR")
    }
}

impl Tokens {
    pub fn words(&self, span: Span) -> impl Iterator<Item = Word<'_>> {
        let indexes = span.range().filter(|&index| self.is_name(index));
        indexes.map(|index| Word {
            tokens: self,
            index,
        })
    }

    pub fn variables(&self, span: Span) -> impl Iterator<Item = Variable<'_>> {
        let indexes = span.range().filter(|&index| self.is_variable(index));
        indexes.map(|index| Variable {
            tokens: self,
            index,
        })
    }

    pub fn starters(&self, span: Span) -> impl Iterator<Item = Starter<'_>> {
        let indexes = span.range().filter(|&index| self.is_starter(index));
        indexes.map(|index| Starter {
            tokens: self,
            index,
        })
    }

    pub fn all(&self) -> Span {
        Span::of(0..self.len())
    }
}
