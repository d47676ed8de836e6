//! A place among a statement's tokens. Each method that reads on gives `None` where it cannot.

use super::nodes::{Expr, Form};
use crate::tsql::span::Span;
use crate::tsql::tokens::Tokens;

/// Every walk of a tree recurses, so its depth is bounded.
const MAX_DEPTH: usize = 48;

pub struct Reader<'a> {
    pub tokens: &'a Tokens,
    pub at: usize,
    pub end: usize,
    depth: usize,
}

impl<'a> Reader<'a> {
    pub fn new(tokens: &'a Tokens, span: Span) -> Self {
        Self {
            tokens,
            at: span.start,
            end: span.end,
            depth: 0,
        }
    }

    pub fn is_done(&self) -> bool {
        self.at >= self.end
    }

    #[inline(always)]
    pub fn sees(&self, choices: &str) -> bool {
        !self.is_done() && self.tokens.is(self.at, choices)
    }

    #[inline(always)]
    pub fn sees_all(&self, sequence: &[&str]) -> bool {
        !self.is_done() && self.tokens.reads(self.at, sequence)
    }

    pub fn sees_name(&self) -> bool {
        !self.is_done() && self.tokens.is_name(self.at)
    }

    /// Steps over the next token if it is one of these.
    #[inline(always)]
    pub fn takes(&mut self, choices: &str) -> bool {
        let is_there = self.sees(choices);
        self.at += usize::from(is_there);
        is_there
    }

    pub fn takes_all(&mut self, sequence: &[&str]) -> bool {
        let is_there = self.sees_all(sequence);
        if is_there {
            self.at += sequence.len();
        }
        is_there
    }

    pub fn require(&mut self, choices: &str) -> Option<()> {
        self.takes(choices).then_some(())
    }

    /// Steps over a pair of parentheses, if one opens here.
    pub fn skip_group(&mut self) {
        if !self.is_done() {
            self.at = self.tokens.after_group(self.at);
        }
    }

    /// The place of a name that has one part.
    pub fn word(&mut self) -> Option<Span> {
        let span = self.sees_name().then_some(Span::at(self.at))?;
        self.at += 1;
        Some(span)
    }

    /// A name, or a string that stands for one.
    pub fn alias(&mut self) -> Option<String> {
        if !self.is_done() && self.tokens.is_string(self.at) {
            self.at += 1;
            return Some(self.tokens.string(self.at - 1));
        }
        self.word().map(|word| self.tokens.name(word.start))
    }

    /// One or more, with commas between.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.takes(",") {
            items.push(item(self)?);
        }
        Some(items)
    }

    /// What `read` gives, if these words come next. The outer `None` is its failure.
    pub fn after<T>(
        &mut self,
        words: &[&str],
        read: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<Option<T>> {
        if self.takes_all(words) {
            read(self).map(Some)
        } else {
            Some(None)
        }
    }

    pub fn enclosed<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.require("(")?;
        let inside = self.deeper(read)?;
        self.require(")")?;
        Some(inside)
    }

    pub fn deeper<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.depth == MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        let inside = read(self);
        self.depth -= 1;
        inside
    }

    /// An expression that runs from `start` to here.
    pub fn since(&self, start: usize, form: Form) -> Expr {
        Expr {
            span: Span::of(start..self.at),
            form,
        }
    }

    /// Whether the parentheses that open here hold a query, and not an expression that starts with one.
    pub fn sees_query(&self) -> bool {
        let tokens = self.tokens;
        if self.is_done() || !tokens.is(self.at, "(") {
            return false;
        }
        let mut inner = self.at + 1;
        while tokens.is(inner, "(") {
            if !tokens.is(
                tokens.after_group(inner),
                ") UNION EXCEPT INTERSECT ORDER FOR",
            ) {
                return false;
            }
            inner += 1;
        }
        tokens.is(inner, "SELECT")
    }
}
