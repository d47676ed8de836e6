//! Sorts the names in a text. Each is taken for an object, unless it is surely a column or an alias.

mod clues;
mod scanner;

use std::cell::OnceCell;
use std::collections::HashSet;
use std::ops::Range;

use super::blocked::{Cause, Result};
use super::names::may_be_same;
use crate::tsql::{Tokens, lex};

pub struct Scan<'a> {
    pub tokens: Tokens<'a>,
    /// In the order of the text.
    pub mentions: Vec<Mention>,
    pub columns: Vec<ColumnUse>,
    pub ctes: Vec<Cte>,
    /// Each `(` that stands where a table belongs.
    pub derived_tables: HashSet<usize>,
    /// Each token that can read a column without naming it, as `*` does.
    pub unnamed_reads: Vec<usize>,
    /// What it holds that no rule can be checked against.
    pub offence: Option<Cause>,
    names: OnceCell<HashSet<String>>,
}

pub struct Mention {
    pub role: Role,
    pub tokens: Range<usize>,
    pub parts: Vec<String>,
    /// The position in `ctes` of the one that it means.
    pub cte: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// In a FROM clause.
    Source,
    /// Of a change to rows. It may be an alias.
    Target,
    Function,
    /// A built-in function or a method, unless a user's function has that name.
    PossibleFunction,
    Procedure,
    /// Among the arguments of a function that takes a table, such as CONTAINSTABLE.
    Argument,
    /// The guard takes it for a table and the scan does not, so no object may have that name.
    Disputed,
    /// It may be an object or some other word.
    Other,
}

/// A dotted name in an expression.
pub struct ColumnUse {
    pub tokens: Range<usize>,
    /// Whether it stands in a `GROUP BY` or a `PARTITION BY`.
    pub groups: bool,
}

pub struct Cte {
    pub name: usize,
    /// With their parentheses. The columns are empty if it has no list of them.
    pub columns: Range<usize>,
    pub body: Range<usize>,
}

impl<'a> Scan<'a> {
    pub fn of(text: &'a str) -> Result<Self> {
        let tokens = lex(text).map_err(|_| Cause::UnreadableText)?;
        Ok(scanner::run(Self {
            tokens,
            mentions: Vec::new(),
            columns: Vec::new(),
            ctes: Vec::new(),
            derived_tables: HashSet::new(),
            unnamed_reads: Vec::new(),
            offence: None,
            names: OnceCell::new(),
        }))
    }

    pub fn reads_unnamed(&self) -> bool {
        !self.unnamed_reads.is_empty()
    }

    pub fn has_word(&self, words: &str) -> bool {
        self.tokens.find(0..self.tokens.len(), words).is_some()
    }

    /// Every name in the text, whatever it stands for.
    pub fn names(&self) -> &HashSet<String> {
        self.names.get_or_init(|| {
            let names = (0..self.tokens.len()).filter(|&index| self.tokens.is_name(index));
            names.map(|index| self.tokens.name(index)).collect()
        })
    }

    /// Whether some collation could take one of its names for this one.
    pub fn may_name(&self, name: &str) -> bool {
        self.names().iter().any(|own| may_be_same(own, name))
    }

    /// The mention that starts at this token.
    pub fn mention_at(&self, index: usize) -> Option<&Mention> {
        let found = self
            .mentions
            .binary_search_by_key(&index, |mention| mention.tokens.start);
        found.ok().map(|position| &self.mentions[position])
    }

    /// The parts of each column's name, with the index of its first token. That includes the
    /// `t.doc` of `t.doc.value(…)`.
    pub fn column_names(&self) -> impl Iterator<Item = (usize, Vec<String>)> {
        let plain = self.columns.iter().map(|used| {
            let start = used.tokens.start;
            (start, self.tokens.dotted_name(start).0)
        });
        let methods = self
            .mentions
            .iter()
            .filter(|it| it.role == Role::PossibleFunction);
        let with_methods = methods.filter_map(|mention| {
            let (_, column) = mention.parts.split_last()?;
            (!column.is_empty()).then(|| (mention.tokens.start, column.to_vec()))
        });
        plain.chain(with_methods)
    }
}

impl Mention {
    /// Its last part.
    pub fn name(&self) -> &str {
        self.parts.last().map_or("", String::as_str)
    }
}

impl Role {
    pub fn may_be_no_object(self) -> bool {
        matches!(
            self,
            Self::PossibleFunction | Self::Argument | Self::Disputed | Self::Other
        )
    }
}
