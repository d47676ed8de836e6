//! `MSSQL_TOOLS`: which tools are offered.

use super::section::Section;
use crate::error::Result;

/// Stands for every named query.
const QUERIES: &str = "queries";
/// These give only the rest of what another tool began, so they are never left out.
const FOLLOWERS: [&str; 2] = ["mssql_next_page", "mssql_job"];

/// A tool must be on each of these lists.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Offer(pub(super) Vec<Vec<String>>);

impl Offer {
    pub(super) fn read(section: &Section) -> Result<Self> {
        Ok(Self(section.own("tools").list()?.into_iter().collect()))
    }

    pub fn has(&self, tool: &str) -> bool {
        self.0.iter().all(|list| holds(list, tool))
    }

    /// The tools that are listed by name.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let entries = self.0.iter().flatten().map(String::as_str);
        entries.filter(|entry| *entry != QUERIES)
    }

    /// The tools that both offer. It equals `other` if that offers nothing more.
    pub(super) fn and(&self, other: &Self) -> Self {
        let mut lists = other.0.clone();
        for own in &self.0 {
            let is_within_own = |list: &Vec<String>| list.iter().all(|tool| holds(own, tool));
            if !other.0.iter().any(is_within_own) {
                lists.push(own.clone());
            }
        }
        Self(lists)
    }
}

fn holds(list: &[String], tool: &str) -> bool {
    let is_query = !tool.starts_with("mssql_");
    let names_it = |entry: &String| entry == tool || (is_query && entry == QUERIES);
    FOLLOWERS.contains(&tool) || list.iter().any(names_it)
}
