//! The columns that a table or a query gives.

use super::found::{BlockId, ValueId};

#[derive(Clone, Default)]
pub struct Relation {
    /// One that has no name has an empty one.
    pub columns: Vec<(String, ValueId)>,
    /// Whether it may have other columns. The positions of those that it lists are then unknown.
    pub is_open: bool,
    /// What those others may hold, beside values that were never followed.
    pub others: Vec<ValueId>,
    /// The one `SELECT` that gives it.
    pub block: Option<BlockId>,
}

impl Relation {
    pub fn open() -> Self {
        Self {
            is_open: true,
            ..Self::default()
        }
    }

    pub fn values(&self) -> impl Iterator<Item = ValueId> {
        let listed = self.columns.iter().map(|(_, value)| *value);
        listed.chain(self.others.iter().copied())
    }
}

/// An entry of a FROM clause, as names can find it.
#[derive(Clone)]
pub struct Member {
    pub source: usize,
    /// Its alias, or else its table's name.
    pub name: String,
    /// As it is written, where it has no alias.
    pub schema: Option<String>,
    pub relation: Relation,
}
