//! Which of a source's columns a text may use. The masking subquery names no others, since naming
//! one that is denied or encrypted fails the query. A column that is wrongly left out cannot leak.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use crate::privacy::names::may_be_same;
use crate::privacy::scan::Scan;
use crate::tsql::{Tokens, before};

pub struct Usage<'s> {
    scan: &'s Scan<'s>,
    /// The `t` of each `t.*`.
    starred_names: HashSet<String>,
    /// The index of each `*` that is an item of a select list, in order.
    stars: Vec<usize>,
    /// Whether it has another way to read unnamed columns, such as `CHECKSUM(*)` or `PIVOT`.
    may_read_anything: bool,
    named: RefCell<HashMap<String, bool>>,
}

impl<'s> Usage<'s> {
    pub fn of(scan: &'s Scan<'s>) -> Self {
        let tokens = &scan.tokens;
        let mut usage = Self {
            scan,
            starred_names: HashSet::new(),
            stars: Vec::new(),
            may_read_anything: false,
            named: RefCell::default(),
        };
        for &index in &scan.unnamed_reads {
            if !tokens.is(index, "*") || tokens.follows(index, "(") {
                usage.may_read_anything = true;
            } else if tokens.follows(index, ".") {
                usage.starred_names.insert(tokens.name(before(index, 2)));
            } else {
                usage.stars.push(index);
            }
        }
        // An UNPIVOT passes its source's other columns on under its own alias.
        usage.may_read_anything |= !usage.starred_names.is_empty() && scan.has_word("UNPIVOT");
        usage
    }

    pub fn may_name(&self, column: &str) -> bool {
        let mut named = self.named.borrow_mut();
        *named
            .entry(column.to_owned())
            .or_insert_with(|| self.scan.may_name(column))
    }

    /// For the source that starts at `start`, and goes by the name at `alias`.
    pub fn may_read_all_of(&self, start: usize, alias: usize) -> bool {
        let tokens = &self.scan.tokens;
        let alias = tokens.name(alias);
        let earlier_stars = &self.stars[..self.stars.partition_point(|&star| star < start)];
        self.may_read_anything
            || self.starred_names.iter().any(|it| may_be_same(it, &alias))
            || earlier_stars
                .last()
                .is_some_and(|&star| !has_own_select_after(tokens, star, start))
    }
}

/// Whether the `SELECT` that the source at `start` belongs to comes after the token at `index`.
fn has_own_select_after(tokens: &Tokens, index: usize, start: usize) -> bool {
    let mut depth = tokens.depth(start);
    (index..start).rev().any(|at| {
        depth = depth.min(tokens.depth(at));
        tokens.depth(at) == depth && tokens.is(at, "SELECT")
    })
}
