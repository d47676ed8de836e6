//! Lexed text, with the look-around that the rules are written in. Every index may be out of range.

use std::collections::HashMap;
use std::ops::Range;

use super::keywords::{self, WordClass};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TokenKind {
    Word(WordClass),
    /// `[name]` or `"name"`.
    Quoted,
    /// A string literal.
    Text,
    Number,
    Variable,
    /// `?`
    Placeholder,
    Symbol,
}

#[derive(Debug, Clone, Copy)]
pub struct Token {
    pub kind: TokenKind,
    pub start: u32,
    pub end: u32,
    /// How many parentheses are open around it.
    pub depth: u16,
}

pub struct Tokens<'a> {
    text: &'a str,
    list: Vec<Token>,
    /// Offsets of spaces on which engines may disagree.
    odd_spaces: Vec<usize>,
    /// The bytes of the text that these tokens stand for.
    bounds: Range<usize>,
}

/// Text to send in place of some tokens.
pub struct Replacement {
    pub tokens: Range<usize>,
    pub text: String,
}

/// The index `steps` tokens earlier. Before the first token it gives an index that matches nothing,
/// and that can be added to without overflow.
pub fn before(index: usize, steps: usize) -> usize {
    index.checked_sub(steps).unwrap_or(usize::MAX / 2)
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str, list: Vec<Token>, odd_spaces: Vec<usize>) -> Self {
        Self {
            text,
            list,
            odd_spaces,
            bounds: 0..text.len(),
        }
    }

    /// Some of the tokens, numbered from 0. A refusal still names its place in the whole text.
    pub fn slice(&self, range: Range<usize>) -> Self {
        let bounds = self.bytes_of(range.clone());
        let first_space = self.odd_spaces.partition_point(|&at| at < bounds.start);
        let spaces = self.odd_spaces[first_space..].iter().copied();
        Self {
            text: self.text,
            list: self.list[range].to_vec(),
            odd_spaces: spaces.take_while(|&at| at < bounds.end).collect(),
            bounds,
        }
    }

    /// The text of some of the tokens, with the spacing and comments before each.
    pub fn excerpt(&self, range: Range<usize>) -> &'a str {
        &self.text[self.bytes_of(range)]
    }

    fn bytes_of(&self, range: Range<usize>) -> Range<usize> {
        let end_before = |index: usize| match index.checked_sub(1) {
            Some(previous) => self.span(previous).end,
            None => self.bounds.start,
        };
        end_before(range.start)..end_before(range.end)
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn kind(&self, index: usize) -> Option<TokenKind> {
        self.list.get(index).map(|token| token.kind)
    }

    /// Whether spacing or a comment stands before it.
    pub fn has_gap_before(&self, index: usize) -> bool {
        index > 0 && self.list[index - 1].end < self.list[index].start
    }

    /// The spacing and comments before it.
    pub fn gap_before(&self, index: usize) -> &'a str {
        &self.text[self.bytes_of(index..index).start..self.span(index).start]
    }

    pub fn source(&self) -> &'a str {
        self.text
    }

    /// What a string literal stands for.
    pub fn string(&self, index: usize) -> String {
        let quoted = self.text(index).trim_start_matches(['N', 'n']);
        let inside = &quoted[1..quoted.len() - 1];
        inside
            .replace("''", "'")
            .replace("\\\r\n", "")
            .replace("\\\n", "")
    }

    pub fn depth(&self, index: usize) -> u16 {
        self.list.get(index).map_or(0, |token| token.depth)
    }

    pub fn text(&self, index: usize) -> &'a str {
        self.list.get(index).map_or("", |token| {
            &self.text[token.start as usize..token.end as usize]
        })
    }

    /// Where the token is in the text, in bytes.
    pub fn span(&self, index: usize) -> Range<usize> {
        let end = self.bounds.end;
        self.list
            .get(index)
            .map_or(end..end, |token| token.start as usize..token.end as usize)
    }

    /// Whether the token is one of these space-separated bare words or symbols.
    pub fn is(&self, index: usize, choices: &str) -> bool {
        matches!(
            self.kind(index),
            Some(TokenKind::Word(_) | TokenKind::Symbol)
        ) && keywords::listed(self.text(index), choices)
    }

    /// Whether the tokens from `index` on match one set of choices each.
    pub fn reads(&self, index: usize, sequence: &[&str]) -> bool {
        sequence
            .iter()
            .enumerate()
            .all(|(offset, choices)| self.is(index + offset, choices))
    }

    pub fn follows(&self, index: usize, choices: &str) -> bool {
        self.is(before(index, 1), choices)
    }

    pub fn is_name(&self, index: usize) -> bool {
        matches!(
            self.kind(index),
            Some(TokenKind::Word(WordClass::Unreserved) | TokenKind::Quoted)
        )
    }

    pub fn is_value(&self, index: usize) -> bool {
        matches!(
            self.kind(index),
            Some(
                TokenKind::Text | TokenKind::Number | TokenKind::Variable | TokenKind::Placeholder
            )
        )
    }

    /// Whether a statement could end with this token.
    pub fn ends_operand(&self, index: usize) -> bool {
        self.is_name(index)
            || self.is_value(index)
            || self.is(index, ") }")
            || self.is(index, keywords::ENDS_OPERAND)
    }

    /// The name without its quotes.
    pub fn name(&self, index: usize) -> String {
        let text = self.text(index);
        match self.kind(index) {
            Some(TokenKind::Quoted) if text.starts_with('[') => {
                text[1..text.len() - 1].replace("]]", "]")
            }
            Some(TokenKind::Quoted) => text[1..text.len() - 1].replace("\"\"", "\""),
            _ => text.to_owned(),
        }
    }

    /// The parts of the dotted name that starts here (empty where left out), and the index after
    /// it.
    pub fn dotted_name(&self, mut index: usize) -> (Vec<String>, usize) {
        let mut parts = Vec::new();
        loop {
            if self.is_name(index) {
                parts.push(self.name(index));
                index += 1;
            } else {
                parts.push(String::new());
            }
            if !self.is(index, ".") {
                return (parts, index);
            }
            index += 1;
        }
    }

    /// The index after the parenthesis that closes the one at `index`.
    pub fn after_group(&self, index: usize) -> usize {
        (index + 1..self.len())
            .find(|&at| self.depth(at) == self.depth(index))
            .map_or(self.len(), |at| at + 1)
    }

    /// The first token from `index` on that is outside all parentheses and one of `choices`.
    pub fn find_outermost(&self, index: usize, choices: &str) -> Option<usize> {
        (index..self.len()).find(|&at| self.depth(at) == 0 && self.is(at, choices))
    }

    /// The first token in `range` that is one of `choices`.
    pub fn find(&self, mut range: Range<usize>, choices: &str) -> Option<usize> {
        range.find(|&at| self.is(at, choices))
    }

    /// The index after this token if it is one of `choices`, and otherwise `index` itself.
    pub fn skip_one(&self, index: usize, choices: &str) -> usize {
        if self.is(index, choices) {
            index + 1
        } else {
            index
        }
    }

    /// The index after `sequence` if it starts here, and otherwise `index` itself.
    pub fn skip_sequence(&self, index: usize, sequence: &[&str]) -> usize {
        if self.reads(index, sequence) {
            index + sequence.len()
        } else {
            index
        }
    }
    /// The first token from `index` on that is none of `choices`.
    pub fn skip(&self, index: usize, choices: &str) -> usize {
        (index..self.len())
            .find(|&at| !self.is(at, choices))
            .unwrap_or(self.len())
    }

    pub fn starts_line(&self, index: usize) -> bool {
        match (self.list.get(before(index, 1)), self.list.get(index)) {
            (Some(previous), Some(token)) => {
                self.text[previous.end as usize..token.start as usize].contains(['\n', '\r'])
            }
            _ => true,
        }
    }

    pub fn line_breaks(&self, span: Range<usize>) -> u32 {
        self.text[span].matches('\n').count() as u32
    }

    pub fn placeholders(&self) -> usize {
        self.list
            .iter()
            .filter(|token| token.kind == TokenKind::Placeholder)
            .count()
    }

    /// The text to send: with each `?` numbered, and odd spaces made plain.
    pub fn render(&self) -> String {
        self.render_part(0, &[])
    }

    /// The same, for a part of a script that has had `placeholders` before it.
    pub fn render_part(&self, mut placeholders: usize, replacements: &[Replacement]) -> String {
        let mut replaced = HashMap::new();
        for Replacement { tokens, text } in replacements {
            replaced.extend(tokens.clone().map(|index| (index, " ".to_owned())));
            replaced.insert(tokens.start, format!(" {text} "));
        }
        let mut out = String::with_capacity(self.bounds.len() + 64);
        let mut odd_spaces = self.odd_spaces.iter().copied().peekable();
        let mut copied = self.bounds.start;
        for index in 0..=self.len() {
            let span = self.span(index);
            while let Some(at) = odd_spaces.next_if(|&at| at < span.start) {
                out.push_str(&self.text[copied..at]);
                out.push(' ');
                copied = self.text.ceil_char_boundary(at + 1);
            }
            out.push_str(&self.text[copied..span.start]);
            if let Some(text) = replaced.get(&index) {
                out.push_str(text);
                // Errors must still name the caller's own lines.
                out.extend(self.text(index).matches('\n'));
            } else if self.kind(index) == Some(TokenKind::Placeholder) {
                placeholders += 1;
                out.push_str(&format!(" @p{placeholders} "));
            } else {
                out.push_str(self.text(index));
            }
            copied = span.end;
        }
        out
    }
}
