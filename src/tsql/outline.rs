//! One batch of T-SQL, read once: its statements, and what each of its names stands for.

use std::collections::HashSet;
use std::sync::OnceLock;

use super::clauses::Clauses;
use super::collation::may_be_same;
use super::cte::Cte;
use super::edits::{Edits, Layout};
use super::flaw::{MAX_BYTES, Place, Unreadable};
use super::lexer::lex;
use super::mention::{Mention, Names, UnnamedRead};
use super::span::Span;
use super::statement::{self, Ddl, Module, Statement};
use super::tokens::{TokenKind, Tokens};
use super::word::{Starter, Variable, Word};
use super::{scanner, starters};

pub struct Outline {
    pub(super) tokens: Tokens,
    statements: Vec<Statement>,
    pub(super) found: Names,
    names: OnceLock<HashSet<String>>,
    is_nested: bool,
}

impl std::fmt::Debug for Outline {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Outline").finish_non_exhaustive()
    }
}

impl Outline {
    /// Takes the text for one batch, so a `GO` in it is a name.
    pub fn of(text: &str) -> Result<Self, Unreadable> {
        lex(text).map(Self::of_tokens)
    }

    pub(super) fn of_tokens(mut tokens: Tokens) -> Self {
        starters::mark(&mut tokens);
        let statements = statement::read_all(&tokens);
        Self {
            found: scanner::scan(&tokens, &statements),
            statements,
            tokens,
            names: OnceLock::new(),
            is_nested: false,
        }
    }

    /// For the text that another batch runs by `EXEC`.
    pub fn of_nested(text: &str) -> Result<Self, Unreadable> {
        Ok(Self {
            is_nested: true,
            ..Self::of(text)?
        })
    }

    /// Whether another batch decides if it runs at all.
    pub fn is_nested(&self) -> bool {
        self.is_nested
    }

    pub fn statements(&self) -> &[Statement] {
        &self.statements
    }

    /// Its first statement, unless it has nothing but semicolons.
    pub fn first_statement(&self) -> Option<&Statement> {
        let mut statements = self.statements.iter();
        statements.find(|statement| !matches!(statement.kind, statement::Kind::Empty))
    }

    /// The heading of the view, procedure, function or trigger that it defines.
    pub fn module(&self) -> Option<(&Ddl, &Module)> {
        let ddl = self.first_statement()?.ddl()?;
        Some((ddl, ddl.module()?))
    }

    pub fn mentions(&self) -> &[Mention] {
        &self.found.mentions
    }

    pub fn mentions_in(&self, span: Span) -> &[Mention] {
        span.select(self.mentions(), |mention| mention.name.span)
    }

    /// The mention that starts where this does.
    pub fn mention_at(&self, span: Span) -> Option<&Mention> {
        self.mentions_in(span.first()).first()
    }

    /// The mention that has this token in its name.
    pub fn mention_around(&self, token: Span) -> Option<&Mention> {
        let so_far = self.mentions_in(self.all().through(token));
        so_far
            .last()
            .filter(|mention| mention.name.span.contains(token))
    }

    /// What follows a source's name. Only the catalog can tell a function's arguments from a table's hints.
    pub fn clauses(&self, source: &Mention, takes_arguments: bool) -> Clauses {
        Clauses::read(&self.tokens, source.name.span, takes_arguments)
    }

    /// The token by which the rest of its query knows a source.
    pub fn exposed_name(&self, source: &Mention) -> Span {
        source.alias.unwrap_or(source.name.span.last())
    }

    pub fn ctes(&self) -> &[Cte] {
        &self.found.ctes
    }

    pub fn unnamed_reads(&self) -> &[UnnamedRead] {
        &self.found.unnamed_reads
    }

    /// Whether it can read a column without naming it, as `*` does.
    pub fn reads_unnamed(&self) -> bool {
        !self.unnamed_reads().is_empty()
    }

    pub fn strong_locks_in(&self, span: Span) -> &[Span] {
        span.select(&self.found.strong_locks, |&hint| hint)
    }
}

/// Its tokens, whatever they stand for.
impl Outline {
    pub fn all(&self) -> Span {
        self.tokens.all()
    }

    pub fn words(&self, span: Span) -> impl Iterator<Item = Word<'_>> {
        self.tokens.words(span)
    }

    pub fn variables(&self, span: Span) -> impl Iterator<Item = Variable<'_>> {
        self.tokens.variables(span)
    }

    /// They are found from the tokens alone, so they can check what the statements claim.
    pub fn starters(&self, span: Span) -> impl Iterator<Item = Starter<'_>> {
        self.tokens.starters(span)
    }

    pub fn strings(&self) -> impl Iterator<Item = Span> {
        self.of_kind(TokenKind::Text)
    }

    pub fn placeholders(&self) -> impl Iterator<Item = Span> {
        self.of_kind(TokenKind::Placeholder)
    }

    fn of_kind(&self, kind: TokenKind) -> impl Iterator<Item = Span> {
        let indexes = self.all().range();
        indexes
            .filter(move |&index| self.tokens.kind(index) == Some(kind))
            .map(Span::at)
    }

    pub fn names(&self) -> &HashSet<String> {
        self.names
            .get_or_init(|| self.words(self.all()).map(Word::name).collect())
    }

    /// Whether some collation could take one of its names for this one.
    pub fn may_name(&self, name: &str) -> bool {
        self.names().iter().any(|own| may_be_same(own, name))
    }

    /// Where these tokens first read as one set of space-separated choices each.
    pub fn find(&self, span: Span, phrase: &[&str]) -> Option<Span> {
        let start = span
            .range()
            .find(|&index| self.tokens.reads(index, phrase))?;
        Some(Span::of(start..start + phrase.len()))
    }

    pub fn has_phrase(&self, phrase: &[&str]) -> bool {
        self.find(self.all(), phrase).is_some()
    }

    pub fn has_word(&self, choices: &str) -> bool {
        self.has_phrase(&[choices])
    }

    pub fn starts_with(&self, span: Span, phrase: &[&str]) -> bool {
        !span.is_empty() && self.tokens.reads(span.start, phrase)
    }

    /// Its first token, as it is written. Past the end of the text it is empty.
    pub fn text(&self, span: Span) -> &str {
        self.tokens.text(span.start)
    }

    /// Its first token, without the quotes of a name or a string.
    pub fn name(&self, span: Span) -> String {
        if self.is_string(span) {
            self.tokens.string(span.start)
        } else {
            self.tokens.name(span.start)
        }
    }

    pub fn names_in(&self, span: Span) -> Vec<String> {
        self.tokens.names_in(span.range())
    }

    pub fn is_string(&self, span: Span) -> bool {
        self.tokens.is_string(span.start)
    }

    /// How many parentheses are open where it starts.
    pub fn depth(&self, span: Span) -> u16 {
        self.tokens.depth(span.start)
    }

    pub fn greatest_depth(&self, span: Span) -> u16 {
        let depths = span.range().map(|index| self.tokens.depth(index));
        depths.max().unwrap_or_default()
    }

    /// Where it starts in the whole script.
    pub fn place(&self, span: Span) -> Place {
        self.tokens.place(span.start)
    }

    /// The length of its text.
    pub fn bytes(&self) -> usize {
        self.tokens.bounds().len()
    }

    /// Roughly what it holds in memory.
    pub fn memory_bytes(&self) -> usize {
        self.bytes() + 64 * self.all().token_count()
    }

    /// How many lines of the script come before its first.
    pub fn lines_before(&self) -> u32 {
        self.tokens.lines_before()
    }

    /// How many lines start in it, and in the spacing and comments before it.
    pub fn line_breaks(&self, span: Span) -> u32 {
        let start = self.tokens.bytes(span.start).start;
        let end = self.tokens.bytes(span.last().start).end.max(start);
        self.lines_just_before(span) + self.tokens.line_breaks(start..end)
    }

    /// How many lines start in the spacing and comments before it.
    pub fn lines_just_before(&self, span: Span) -> u32 {
        self.tokens.gap_before(span.start).matches('\n').count() as u32
    }
}

/// Its text, to be sent: with each `?` numbered, and with plain spaces.
impl Outline {
    pub fn whole_sql(&self, edits: &Edits) -> String {
        edits.print_all(&self.tokens, Layout::Sent)
    }

    /// With the spacing and comments before it.
    pub fn sql(&self, span: Span) -> String {
        self.edited_sql(span, &Edits::default())
    }

    pub fn edited_sql(&self, span: Span, edits: &Edits) -> String {
        edits.print(&self.tokens, span.range(), Layout::Sent, usize::MAX)
    }

    /// Without comments and line breaks, to stand inside another text. `None` if no text could hold it.
    pub fn inline_sql(&self, span: Span, edits: &Edits) -> Option<String> {
        let sql = edits.print(&self.tokens, span.range(), Layout::OneLine, MAX_BYTES);
        (sql.len() <= MAX_BYTES).then_some(sql)
    }

    /// For a text that is shown or stored, in which nothing may change but the edits.
    pub fn as_written(&self, edits: &Edits) -> String {
        edits.print_all(&self.tokens, Layout::AsWritten)
    }
}
