//! A run of tokens. Only this folder can make one from numbers.

use std::ops::Range;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub(super) start: usize,
    pub(super) end: usize,
}

impl Span {
    pub(super) fn of(range: Range<usize>) -> Self {
        Self {
            start: range.start,
            end: range.end.max(range.start),
        }
    }

    /// Of one token.
    pub(super) fn at(index: usize) -> Self {
        Self::of(index..index + 1)
    }

    pub(super) fn range(self) -> Range<usize> {
        self.start..self.end
    }

    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    pub fn token_count(self) -> usize {
        self.end - self.start
    }

    /// Its first token.
    pub fn first(self) -> Self {
        Self::at(self.start)
    }

    /// Its last token.
    pub fn last(self) -> Self {
        Self::at(self.end.saturating_sub(1))
    }

    /// Whether `other` starts inside it.
    pub fn contains(self, other: Self) -> bool {
        self.range().contains(&other.start)
    }

    pub fn is_before(self, other: Self) -> bool {
        self.end <= other.start
    }

    /// From its start to the end of `last`.
    pub fn through(self, last: Self) -> Self {
        Self::of(self.start..last.end)
    }

    /// From its start to just before `next`.
    pub fn until(self, next: Self) -> Self {
        Self::of(self.start..next.start)
    }

    /// What is left of it after `first`.
    pub fn after(self, first: Self) -> Self {
        Self::of(first.end..self.end)
    }

    /// Those of `items` that start inside it. They must be in the order of the text.
    pub fn select<T>(self, items: &[T], span_of: impl Fn(&T) -> Span) -> &[T] {
        let first = items.partition_point(|item| span_of(item).start < self.start);
        let count = items[first..].partition_point(|item| span_of(item).start < self.end);
        &items[first..first + count]
    }
}
