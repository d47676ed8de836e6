//! The joins and filters that have been learned, each with the number of texts that have it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::catalog::gaps::Gaps;
use crate::catalog::inferred_links::with_inferred;
use crate::catalog::schema_index::{Basis, Link, SchemaIndex};

/// Tables go by their ids and columns by their names, so it outlives the index that it was learned with.
#[derive(Default)]
pub struct Habits {
    pub joins: BTreeMap<LearnedJoin, usize>,
    pub filters: BTreeMap<LearnedFilter, usize>,
    /// The full names of the views that name each table or view.
    pub views: HashMap<i32, BTreeSet<String>>,
    /// The full names of the tables in `joins`.
    pub names: HashMap<i32, String>,
    pub modules_read: usize,
    /// The views, functions and procedures that the database has.
    pub modules: usize,
    pub queries_read: usize,
    pub gaps: Gaps,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct LearnedJoin {
    /// Where one side is joined by its key, that is `to`.
    pub from: i32,
    pub to: i32,
    pub columns: Vec<(String, String)>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct LearnedFilter {
    pub table: i32,
    pub column: String,
    pub sql: String,
    /// The same with `?` for each value.
    pub without_values: String,
}

impl Habits {
    /// The commonest first, without those that are declared keys.
    pub fn links(&self, index: &SchemaIndex) -> Vec<Link> {
        let mut links: Vec<Link> = self
            .joins
            .iter()
            .filter_map(|(join, &count)| join.link(count, index))
            .collect();
        let declared: BTreeSet<_> = index.links.iter().map(Link::ends).collect();
        links.retain(|link| !declared.contains(&link.ends()));
        links.sort_by_key(|link| link.basis.rank());
        links
    }

    /// The declared links and the learned ones. If the database declares none, also those that names suggest.
    pub fn all_links(&self, index: &SchemaIndex, asked: &[usize]) -> Vec<Link> {
        let learned = self.links(index);
        if index.links.is_empty() {
            return with_inferred(index, learned, asked);
        }
        [index.links.clone(), learned].concat()
    }

    /// Roughly what it holds in memory.
    pub fn bytes(&self) -> usize {
        let views: usize = self.views.values().map(BTreeSet::len).sum();
        250 * (self.joins.len() + self.filters.len() + 1) + 80 * (views + self.names.len())
    }
}

impl LearnedJoin {
    /// `None` if the index no longer has a part of it.
    fn link(&self, count: usize, index: &SchemaIndex) -> Option<Link> {
        let (from, to) = (index.position_of(self.from)?, index.position_of(self.to)?);
        let position = |table: usize, name: &str| {
            let mut columns = index.objects[table].columns.iter();
            columns.position(|column| column.name() == name)
        };
        let columns = self.columns.iter();
        let columns = columns.map(|(own, other)| position(from, own).zip(position(to, other)));
        Some(Link {
            basis: Basis::Learned(count),
            from,
            to,
            columns: columns.collect::<Option<_>>()?,
        })
    }
}
