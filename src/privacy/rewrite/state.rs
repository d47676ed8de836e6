//! What the rewrite of one part has done so far.

use std::collections::BTreeSet;

use crate::config::Privacy;
use crate::driver::Param;
use crate::privacy::judge::{Judge, Purpose};
use crate::privacy::known::Known;
use crate::privacy::masks::Masked;

/// The masked columns that a text may use, as replies name them.
#[derive(Default)]
pub struct MasksUsed {
    pub columns: BTreeSet<String>,
    /// What a reader must know about some of them.
    pub notes: BTreeSet<String>,
    /// Those whose values may be too long for a token before SQL Server 2016.
    pub long_columns: BTreeSet<String>,
    /// Where the masks make the answer differ from the real one.
    pub warnings: BTreeSet<String>,
    /// The names of the columns that lookups compare, and the values that they are compared with.
    pub looked_up: BTreeSet<String>,
    pub lookup_values: Vec<Param>,
}

impl MasksUsed {
    pub fn extend(&mut self, more: Self) {
        self.columns.extend(more.columns);
        self.notes.extend(more.notes);
        self.long_columns.extend(more.long_columns);
        self.warnings.extend(more.warnings);
        self.looked_up.extend(more.looked_up);
        self.lookup_values.extend(more.lookup_values);
    }

    pub(super) fn add(&mut self, masked: &Masked) {
        self.columns.insert(masked.origin.clone());
        self.notes.extend(masked.note());
        if masked.may_be_too_long {
            self.long_columns.insert(masked.origin.clone());
        }
    }
}

pub(super) struct Rewriter<'a> {
    pub judge: Judge<'a>,
    pub depth: usize,
    /// Over the whole part, so that views which repeat each other cannot take for ever.
    pub bytes_made: usize,
    /// Tells apart the names that one expansion makes from those of another.
    pub expansions: usize,
    /// By the caller's text or an expanded one.
    pub used: MasksUsed,
    /// Whether the current batch makes tokens.
    pub needs_key: bool,
}

/// A query in parentheses, with the masked columns that it gives.
pub(super) struct Subquery {
    pub sql: String,
    pub masks: Vec<Masked>,
}

impl Subquery {
    /// With this clause at its end.
    pub fn filtered(mut self, clause: &str) -> Self {
        self.sql.insert_str(self.sql.len() - ")".len(), clause);
        self
    }
}

impl<'a> Rewriter<'a> {
    pub fn new(known: &'a Known, rules: &'a Privacy) -> Self {
        Self {
            judge: Judge::new(known, rules, Purpose::Read),
            depth: 0,
            bytes_made: 0,
            expansions: 0,
            used: MasksUsed::default(),
            needs_key: false,
        }
    }
}
