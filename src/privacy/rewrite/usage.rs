//! Which of a source's columns a text may use. The masking subquery names no others, since naming
//! one that is denied or encrypted fails the query. A column that is wrongly left out cannot leak.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use crate::tsql::{Mention, Outline, UnnamedRead, may_be_same};

pub struct Usage<'s> {
    outline: &'s Outline,
    /// The `t` of each `t.*`.
    starred_names: HashSet<&'s str>,
    /// Whether it has another way to read unnamed columns, such as `CHECKSUM(*)` or `PIVOT`.
    may_read_anything: bool,
    named: RefCell<HashMap<String, bool>>,
}

impl<'s> Usage<'s> {
    pub fn of(outline: &'s Outline) -> Self {
        let mut starred_names = HashSet::new();
        let mut may_read_anything = false;
        for read in outline.unnamed_reads() {
            match read {
                UnnamedRead::Star => {}
                UnnamedRead::StarOf(name) => {
                    starred_names.insert(name.as_str());
                }
                UnnamedRead::Other => may_read_anything = true,
            }
        }
        // An UNPIVOT passes its source's other columns on under its own alias.
        may_read_anything |= !starred_names.is_empty() && outline.has_word("UNPIVOT");
        Self {
            outline,
            starred_names,
            may_read_anything,
            named: RefCell::default(),
        }
    }

    pub fn may_name(&self, column: &str) -> bool {
        let mut named = self.named.borrow_mut();
        *named
            .entry(column.to_owned())
            .or_insert_with(|| self.outline.may_name(column))
    }

    /// For a source that goes by this alias.
    pub fn may_read_all_of(&self, source: &Mention, alias: &str) -> bool {
        self.may_read_anything
            || source.follows_star
            || self.starred_names.iter().any(|it| may_be_same(it, alias))
    }
}
