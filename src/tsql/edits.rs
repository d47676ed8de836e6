//! Changes to a text, and the one way in which a text is printed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::lexer::is_space;
use super::span::Span;
use super::tokens::{TokenKind, Tokens};

/// An edit inside a span that another replaces is left out. Of two that start together, the later counts.
#[derive(Debug, Clone, Default)]
pub struct Edits {
    /// By the index of the first token that each replaces.
    replacements: BTreeMap<usize, Replacement>,
    /// By the index of the token that each comes before.
    insertions: BTreeMap<usize, String>,
}

#[derive(Debug, Clone)]
struct Replacement {
    end: usize,
    text: Arc<str>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// For a text that is stored or shown. Nothing changes but the edits.
    AsWritten,
    /// For a text that is sent. Each `?` is numbered, and each space is one that all engines know.
    Sent,
    /// The same, without comments and line breaks, to stand inside another text.
    OneLine,
}

impl Edits {
    pub fn replace(&mut self, span: Span, text: impl Into<Arc<str>>) {
        let replacement = Replacement {
            end: span.end,
            text: text.into(),
        };
        self.replacements.insert(span.start, replacement);
    }

    pub fn insert_after(&mut self, span: Span, text: &str) {
        *self.insertions.entry(span.end).or_default() += text;
    }

    pub fn is_empty(&self) -> bool {
        self.replacements.is_empty() && self.insertions.is_empty()
    }

    /// Whether an edit replaces the token at which this starts.
    pub fn replaces(&self, span: Span) -> bool {
        self.replacements.contains_key(&span.start)
    }

    /// All of a text, with what follows its last token.
    pub(super) fn print_all(&self, tokens: &Tokens, layout: Layout) -> String {
        let mut out = self.print(tokens, 0..tokens.len(), layout, usize::MAX);
        push_gap(&mut out, tokens.gap_before(tokens.len()), layout);
        out
    }

    /// Some tokens, with the gap before the first unless they go on one line. It stops once it has
    /// passed `most_bytes`.
    pub(super) fn print(
        &self,
        tokens: &Tokens,
        range: Range<usize>,
        layout: Layout,
        most_bytes: usize,
    ) -> String {
        let mut out = String::new();
        let mut index = range.start;
        while index < range.end.min(tokens.len()) && out.len() <= most_bytes {
            if index > range.start || layout != Layout::OneLine {
                push_gap(&mut out, tokens.gap_before(index), layout);
            }
            if let Some(Replacement { end, text }) = self.replacements.get(&index) {
                out += text;
                if layout == Layout::Sent {
                    // Errors must still name the caller's own lines.
                    let bytes = tokens.bytes(index).start..tokens.bytes(end - 1).end;
                    let lost = tokens.line_breaks(bytes) as usize;
                    out += &"\n".repeat(lost.saturating_sub(text.matches('\n').count()));
                }
                index = *end;
            } else {
                push_token(&mut out, tokens, index, layout);
                index += 1;
            }
            if let Some(text) = self.insertions.get(&index) {
                out += text;
            }
        }
        out
    }
}

fn push_token(out: &mut String, tokens: &Tokens, index: usize, layout: Layout) {
    if tokens.kind(index) == Some(TokenKind::Placeholder) && layout != Layout::AsWritten {
        *out += &format!(" @p{} ", tokens.placeholder_number(index));
    } else {
        *out += tokens.text(index);
    }
}

fn push_gap(out: &mut String, gap: &str, layout: Layout) {
    let plain = |c: char| match c {
        '\t' | '\n' | '\r' => c,
        _ if is_space(c) => ' ',
        _ => c,
    };
    match layout {
        Layout::AsWritten => *out += gap,
        Layout::Sent => out.extend(gap.chars().map(plain)),
        Layout::OneLine if gap.is_empty() => {}
        Layout::OneLine => out.push(' '),
    }
}
