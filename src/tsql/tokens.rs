//! Lexed text, with the look-around that the readers are written in. Every index may be out of range.

use std::ops::Range;
use std::sync::Arc;

use super::flaw::Place;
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
    /// For a `(`, how many tokens later it is closed. For a `?`, its number. Otherwise 0.
    pub number: u32,
    /// Whether it can start a statement other than a query. `starters::mark` sets this.
    pub is_starter: bool,
}

#[derive(Debug)]
pub struct Tokens {
    source: Arc<str>,
    list: Vec<Token>,
    /// The bytes of the source that these tokens stand for.
    bounds: Range<usize>,
    /// How many lines of the source come before those bytes.
    lines_before: u32,
}

/// The index `steps` tokens earlier. Before the first token it gives an index that matches nothing,
/// and that can be added to without overflow.
pub fn before(index: usize, steps: usize) -> usize {
    index.checked_sub(steps).unwrap_or(usize::MAX / 2)
}

impl Tokens {
    pub fn new(text: &str, list: Vec<Token>) -> Self {
        Self {
            source: text.into(),
            list,
            bounds: 0..text.len(),
            lines_before: 0,
        }
    }

    /// Some of the tokens, numbered from 0. They keep their places in the whole text.
    pub fn slice(&self, range: Range<usize>, bounds: Range<usize>, lines_before: u32) -> Self {
        Self {
            source: self.source.clone(),
            list: self.list[range].to_vec(),
            bounds,
            lines_before,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.list.len()
    }

    pub fn lines_before(&self) -> u32 {
        self.lines_before
    }

    pub fn kind(&self, index: usize) -> Option<TokenKind> {
        self.list.get(index).map(|token| token.kind)
    }

    pub fn depth(&self, index: usize) -> u16 {
        self.list.get(index).map_or(0, |token| token.depth)
    }

    pub fn is_starter(&self, index: usize) -> bool {
        self.list.get(index).is_some_and(|token| token.is_starter)
    }

    pub fn set_starter(&mut self, index: usize, is_starter: bool) {
        self.list[index].is_starter = is_starter;
    }

    /// Which `?` of the whole text it is, from 1.
    pub fn placeholder_number(&self, index: usize) -> u32 {
        self.list[index].number
    }

    pub fn text(&self, index: usize) -> &str {
        &self.source[self.bytes(index)]
    }

    /// Where the token is in the source.
    pub fn bytes(&self, index: usize) -> Range<usize> {
        let end = self.bounds.end;
        self.list
            .get(index)
            .map_or(end..end, |token| token.start as usize..token.end as usize)
    }

    pub fn bounds(&self) -> Range<usize> {
        self.bounds.clone()
    }

    /// The spacing and comments before it.
    pub fn gap_before(&self, index: usize) -> &str {
        let start = match index.checked_sub(1) {
            Some(previous) => self.bytes(previous).end,
            None => self.bounds.start,
        };
        &self.source[start..self.bytes(index).start]
    }

    /// Whether spacing or a comment parts it from the token before it.
    pub fn has_gap_before(&self, index: usize) -> bool {
        index > 0 && !self.gap_before(index).is_empty()
    }

    pub fn starts_line(&self, index: usize) -> bool {
        index == 0 || index >= self.len() || self.gap_before(index).contains(['\n', '\r'])
    }

    pub fn line_breaks(&self, bytes: Range<usize>) -> u32 {
        self.source[bytes].matches('\n').count() as u32
    }

    pub fn place(&self, index: usize) -> Place {
        Place::of(&self.source, self.bytes(index).start)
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

    /// Whether the token is one of these space-separated bare words or symbols.
    #[inline(always)]
    pub fn is(&self, index: usize, choices: &str) -> bool {
        match self.list.get(index) {
            Some(token) if matches!(token.kind, TokenKind::Word(_) | TokenKind::Symbol) => {
                let word = &self.source.as_bytes()[token.start as usize..token.end as usize];
                keywords::lists(choices, word)
            }
            _ => false,
        }
    }

    /// Whether the tokens from `index` on match one set of choices each.
    #[inline(always)]
    pub fn reads(&self, index: usize, sequence: &[&str]) -> bool {
        sequence
            .iter()
            .enumerate()
            .all(|(offset, choices)| self.is(index + offset, choices))
    }

    #[inline(always)]
    pub fn follows(&self, index: usize, choices: &str) -> bool {
        self.is(before(index, 1), choices)
    }

    pub fn is_name(&self, index: usize) -> bool {
        matches!(
            self.kind(index),
            Some(TokenKind::Word(WordClass::Unreserved) | TokenKind::Quoted)
        )
    }

    pub fn is_variable(&self, index: usize) -> bool {
        self.kind(index) == Some(TokenKind::Variable)
    }

    pub fn is_string(&self, index: usize) -> bool {
        self.kind(index) == Some(TokenKind::Text)
    }

    pub fn is_number(&self, index: usize) -> bool {
        self.kind(index) == Some(TokenKind::Number)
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

    /// The index after the parenthesis that closes the one at `index`. Where none opens there, it is
    /// `index` itself.
    pub fn after_group(&self, index: usize) -> usize {
        if !self.is(index, "(") {
            return index;
        }
        match self.list[index].number {
            0 => self.len(),
            length => index + length as usize + 1,
        }
    }

    /// The tokens in `range` that no parenthesis inside it holds. A `(` stands for its whole group.
    pub fn outermost(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let next = |&index: &usize| Some(self.after_group(index).max(index + 1));
        let end = range.end.min(self.len());
        std::iter::successors(Some(range.start), next).take_while(move |&index| index < end)
    }

    pub fn find_outermost(&self, range: Range<usize>, choices: &str) -> Option<usize> {
        self.outermost(range).find(|&at| self.is(at, choices))
    }

    /// The first token in `range` that is one of `choices`.
    pub fn find(&self, mut range: Range<usize>, choices: &str) -> Option<usize> {
        range.find(|&at| self.is(at, choices))
    }

    /// The index after this token if it is one of `choices`, and otherwise `index` itself.
    pub fn skip_one(&self, index: usize, choices: &str) -> usize {
        self.skip_sequence(index, &[choices])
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

    /// The items of a list with commas between.
    pub fn items(&self, list: Range<usize>) -> Vec<Range<usize>> {
        let mut items = Vec::new();
        let mut start = list.start;
        for index in self.outermost(list.clone()) {
            if self.is(index, ",") {
                items.push(start..index);
                start = index + 1;
            }
        }
        if start < list.end {
            items.push(start..list.end);
        }
        items
    }

    /// The items in the parentheses that open at `index`.
    pub fn items_in_group(&self, index: usize) -> Vec<Range<usize>> {
        self.items(index + 1..self.after_group(index).saturating_sub(1))
    }

    /// Without the parentheses around all of it.
    pub fn unwrapped(&self, mut range: Range<usize>) -> Range<usize> {
        while self.is(range.start, "(") && self.after_group(range.start) == range.end {
            range = range.start + 1..range.end - 1;
        }
        range
    }

    pub fn names_in(&self, range: Range<usize>) -> Vec<String> {
        let names = range.filter(|&index| self.is_name(index));
        names.map(|index| self.name(index)).collect()
    }
}
