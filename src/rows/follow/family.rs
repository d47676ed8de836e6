//! Some rows and all that refer to them, read one level of links at a time.

use std::collections::HashSet;
use std::sync::Arc;

use super::links::{self, Link};
use crate::catalog::{ForeignKey, Gaps, Lock, Writable};
use crate::db::sources::hidden;
use crate::error::Result;
use crate::rows::filter::Filter;
use crate::rows::lookup::{Lookup, look_up, read_whole};
use crate::rows::values::{Row, fingerprint, select_list};
use crate::rows::{TableRows, Tables, distinct_values};
use crate::tsql::ObjectName;

/// How far a family reaches, and what is read of it.
pub struct Reach<'a> {
    /// Whether a declared key is followed.
    pub follows: fn(&ForeignKey) -> bool,
    pub given: &'a [Link],
    /// Otherwise, of a table with a key, it reads only that and the columns of its links.
    pub reads_whole_rows: bool,
    /// More links whose columns are to be read.
    pub others: &'a [Link],
    pub most_rows: u64,
}

pub struct Family {
    /// The first is the table that the filter is on. The others have rows.
    pub members: Vec<Member>,
    pub followed: Vec<Link>,
    /// The links that could not be followed. Those of hidden tables are not among them.
    pub gaps: Gaps,
    /// Whether it has more rows than were read.
    pub is_cut: bool,
}

pub struct Member {
    pub rows: TableRows,
    /// For a table with no key, the columns and the values by which its rows were found.
    pub picks: Vec<(Vec<String>, Vec<Row>)>,
    seen: HashSet<Vec<u8>>,
    /// How many of the rows have been followed.
    done: usize,
}

/// A link to follow from new rows of its parent.
struct Search {
    link: Link,
    child: TableRows,
    values: Vec<Row>,
}

impl Reach<'_> {
    /// A self-reference could reach a whole table, and a key that sets NULL says that its rows can stand alone.
    pub fn is_dependent(key: &ForeignKey) -> bool {
        key.from.object_id != key.to.object_id && (key.on_delete.is_none() || Self::cascades(key))
    }

    pub fn cascades(key: &ForeignKey) -> bool {
        key.on_delete.as_deref() == Some("cascade")
    }

    fn links_to(&self, parent: &Writable) -> Vec<Link> {
        let given = self
            .given
            .iter()
            .filter(|link| link.to.object_id == parent.object.id);
        let mut links: Vec<Link> = given.cloned().collect();
        let declared = parent
            .reactions
            .incoming_keys
            .iter()
            .filter(|key| (self.follows)(key));
        links::add_new(&mut links, declared.map(Link::declared));
        links
    }

    fn children_of(&self, parent: &Writable) -> Vec<ObjectName> {
        self.links_to(parent)
            .into_iter()
            .map(|link| link.from.table)
            .collect()
    }

    fn no_rows_of(&self, table: Arc<Writable>) -> TableRows {
        let name = table.object.full_name();
        let declared = table
            .reactions
            .incoming_keys
            .iter()
            .chain(&table.reactions.outgoing_keys);
        let ends = declared.flat_map(|key| [&key.from, &key.to]);
        let ends = ends.chain(
            self.given
                .iter()
                .chain(self.others)
                .flat_map(|link| [&link.from, &link.to]),
        );
        let linked: Vec<&String> = ends
            .filter(|end| end.table == name)
            .flat_map(|end| &end.columns)
            .collect();
        let is_whole = self.reads_whole_rows || table.key.is_empty();
        let is_read = |&at: &usize| {
            let column = &table.columns[at];
            let is_needed = table.key.contains(&at) || linked.contains(&&column.name);
            table.is_plain(column) && (is_needed || (is_whole && table.is_stored(column)))
        };
        let columns = (0..table.columns.len()).filter(is_read).collect();
        TableRows::empty(table, columns)
    }
}

impl Family {
    pub async fn gather(
        tables: &Tables,
        root: Arc<Writable>,
        filter: &Filter,
        reach: &Reach<'_>,
    ) -> Result<Self> {
        let mut first = Member::of(reach.no_rows_of(root.clone()));
        let columns = match first.rows.columns.is_empty() {
            true => "1".to_owned(),
            false => select_list(&first.rows.held_columns()),
        };
        let (most, from) = (reach.most_rows + 1, root.hinted(Lock::Nothing));
        let sql = format!(
            "SELECT TOP ({most}) {columns} FROM {from} WHERE {}",
            filter.condition
        );
        let reading = read_whole(&tables.database, &sql, &filter.params.0);
        let (mut sets, ()) = tokio::try_join!(reading, tables.load(reach.children_of(&root)))?;
        first.add(sets.pop().unwrap_or_default());

        let mut family = Self {
            members: vec![first],
            followed: Vec::new(),
            gaps: Gaps::default(),
            is_cut: false,
        };
        loop {
            family.is_cut = family.row_count() > reach.most_rows;
            let searches = family.next_searches(tables, reach).await?;
            if family.is_cut || searches.is_empty() {
                return Ok(family);
            }
            family.search(tables, reach, searches).await?;
        }
    }

    pub fn row_count(&self) -> u64 {
        self.members
            .iter()
            .map(|it| it.rows.rows.len() as u64)
            .sum()
    }

    async fn next_searches(&mut self, tables: &Tables, reach: &Reach<'_>) -> Result<Vec<Search>> {
        let hidden = hidden(&tables.database).await?;
        let mut searches = Vec::new();
        for member in &mut self.members {
            let parent = &member.rows;
            let new_rows = &parent.rows[member.done..];
            member.done = parent.rows.len();
            if new_rows.is_empty() {
                continue;
            }
            for link in reach.links_to(&parent.table) {
                let Some(child) = tables
                    .get(&link.from.table)
                    .filter(|_| !hidden.has(&link.from.table))
                else {
                    continue;
                };
                let obstacle = links::obstacle(&child, &link.from)
                    .or_else(|| links::obstacle(&parent.table, &link.to));
                if let Some(reason) = obstacle {
                    self.gaps.add(
                        &link.to_string(),
                        format!("It was not followed, since {reason}."),
                        None,
                    );
                    continue;
                }
                let positions = parent
                    .positions(&link.to.columns)
                    .expect("a link's columns are read");
                links::add_new(&mut self.followed, [link.clone()]);
                searches.push(Search {
                    values: distinct_values(new_rows, &positions),
                    child: reach.no_rows_of(child),
                    link,
                });
            }
        }
        Ok(searches)
    }

    /// The tables of the level after this one are loaded meanwhile.
    async fn search(
        &mut self,
        tables: &Tables,
        reach: &Reach<'_>,
        searches: Vec<Search>,
    ) -> Result<()> {
        let lookups: Vec<Lookup> = searches
            .iter()
            .map(|it| it.lookup(reach.most_rows))
            .collect();
        let next_tables = searches
            .iter()
            .flat_map(|it| reach.children_of(&it.child.table));
        let (found, ()) = tokio::try_join!(
            look_up(&tables.database, &lookups),
            tables.load(next_tables.collect())
        )?;
        for (
            Search {
                link,
                child,
                values,
            },
            matches,
        ) in searches.into_iter().zip(found)
        {
            if matches.is_empty() {
                continue;
            }
            let known = self
                .members
                .iter()
                .position(|it| it.rows.table.object.id == child.table.object.id);
            let position = known.unwrap_or(self.members.len());
            if known.is_none() {
                self.members.push(Member::of(child));
            }
            let member = &mut self.members[position];
            if member.rows.key().is_none() {
                let mut used: Vec<usize> = matches.iter().map(|it| it.position).collect();
                used.sort_unstable();
                used.dedup();
                let values = used.into_iter().map(|at| values[at].clone());
                member.picks.push((link.from.columns, values.collect()));
            }
            member.add(matches.into_iter().map(|it| it.row).collect());
        }
        Ok(())
    }
}

impl Search {
    fn lookup(&self, most_rows: u64) -> Lookup<'_> {
        let by = self
            .child
            .positions(&self.link.from.columns)
            .expect("a link's columns are read");
        Lookup {
            table: &self.child.table,
            by: self.child.columns_at(&by),
            values: self.values.clone(),
            shown: self.child.held_columns(),
            most_rows,
        }
    }
}

impl Member {
    fn of(rows: TableRows) -> Self {
        Self {
            rows,
            picks: Vec::new(),
            seen: HashSet::new(),
            done: 0,
        }
    }

    /// Adds the rows of one search that no earlier one found. Twins in a table with no key always come together.
    fn add(&mut self, mut rows: Vec<Row>) {
        let (identity, has_key) = (self.rows.identity(), self.rows.key().is_some());
        let mut new = HashSet::new();
        rows.retain(|row| {
            let fingerprint = fingerprint(row, &identity);
            !self.seen.contains(&fingerprint) && (new.insert(fingerprint) || !has_key)
        });
        self.seen.extend(new);
        self.rows.rows.append(&mut rows);
    }
}
