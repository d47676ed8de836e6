//! Cuts a script into the batches that are sent one by one.

use super::edits::{Edits, Layout};
use super::flaw::{Place, Unreadable};
use super::lexer::lex;
use super::outline::Outline;
use super::span::Span;
use super::starters::is_batch_separator;
use super::tokens::Tokens;

/// A script, which gives the outline of each batch as it is asked for.
pub struct Batches {
    tokens: Tokens,
    next: Option<Start>,
}

/// A `GO`.
#[derive(Clone, Copy)]
pub struct Separator {
    index: usize,
    /// Whether a number after it has its batch run more or less often than once.
    pub repeats: bool,
}

/// Where a batch begins.
#[derive(Clone, Copy)]
struct Start {
    token: usize,
    byte: usize,
    lines_before: u32,
}

impl Batches {
    pub fn of(text: &str) -> Result<Self, Unreadable> {
        let tokens = lex(text)?;
        Ok(Self {
            next: Some(Start::of(&tokens)),
            tokens,
        })
    }

    pub fn separators(&self) -> impl Iterator<Item = Separator> {
        let tokens = &self.tokens;
        let indexes = (0..tokens.len()).filter(|&index| is_batch_separator(tokens, index));
        indexes.map(|index| Separator {
            index,
            repeats: has_count(tokens, index) && tokens.text(index + 1) != "1",
        })
    }

    pub fn place(&self, separator: Separator) -> Place {
        self.tokens.place(separator.index)
    }

    /// The whole script, with each `?` numbered.
    pub fn sql(&self) -> String {
        Edits::default().print_all(&self.tokens, Layout::Sent)
    }
}

impl Iterator for Batches {
    type Item = Outline;

    fn next(&mut self) -> Option<Outline> {
        let tokens = &self.tokens;
        let start = self.next?;
        let separator =
            (start.token..tokens.len()).find(|&index| is_batch_separator(tokens, index));
        let (outline, end) = start.cut_at(tokens, separator.unwrap_or(tokens.len()));
        let last = separator.map(|index| index + usize::from(has_count(tokens, index)));
        self.next = last.map(|index| Start {
            token: index + 1,
            byte: tokens.bytes(index).end,
            ..end
        });
        Some(outline)
    }
}

impl Outline {
    /// The batches that it would be with a `GO` before each of these statements.
    pub fn cut_before(self, statements: &[Span]) -> Vec<Self> {
        if statements.is_empty() {
            return vec![self];
        }
        let tokens = &self.tokens;
        let mut start = Start::of(tokens);
        let mut pieces = Vec::new();
        for end in statements
            .iter()
            .map(|span| span.start)
            .chain([tokens.len()])
        {
            let (piece, next) = start.cut_at(tokens, end);
            pieces.push(piece);
            start = next;
        }
        pieces
    }
}

impl Start {
    fn of(tokens: &Tokens) -> Self {
        Self {
            token: 0,
            byte: tokens.bounds().start,
            lines_before: tokens.lines_before(),
        }
    }

    /// Gives the batch from here to just before the token `end`, and the start of what is left.
    fn cut_at(self, tokens: &Tokens, end: usize) -> (Outline, Self) {
        let bytes = self.byte..tokens.bytes(end).start;
        let rest = Self {
            token: end,
            byte: bytes.end,
            lines_before: self.lines_before + tokens.line_breaks(bytes.clone()),
        };
        let batch = tokens.slice(self.token..end, bytes, self.lines_before);
        (Outline::of_tokens(batch), rest)
    }
}

fn has_count(tokens: &Tokens, separator: usize) -> bool {
    tokens.is_number(separator + 1) && !tokens.starts_line(separator + 1)
}
