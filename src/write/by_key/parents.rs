//! The rows that a sync's new values refer to, and that its database lacks.

use std::collections::HashSet;
use std::sync::Arc;

use super::require_within_cap;
use super::table_change::TableChange;
use crate::call::{Call, Sides};
use crate::catalog::{Column, KeyEnd, Writable};
use crate::error::{Code, Error, Result};
use crate::json;
use crate::rows::compare::{Pair, in_source};
use crate::rows::follow::{Basis, Link, links};
use crate::rows::lookup::{Lookup, look_up};
use crate::rows::values::{Row, differ_at, fingerprint, loose_fingerprint};
use crate::rows::{Tables, distinct_values};
use crate::text::abbreviate;

const EXAMPLE_BYTES: usize = 100;

pub struct Parents<'a> {
    pub call: &'a Call,
    pub sides: &'a Sides,
    pub tables: &'a Sides<Tables>,
    pub given: &'a [Link],
    /// Otherwise one that is missing refuses the write.
    pub are_brought: bool,
}

/// The values that some rows have in a link's columns.
struct Need {
    link: Link,
    values: Vec<Row>,
}

impl Parents<'_> {
    /// Adds the missing parents to the inserts, and theirs in turn. Gives the tables that were added to `changes`.
    pub async fn complete(&self, changes: &mut Vec<TableChange>) -> Result<Vec<Pair>> {
        let mut added = Vec::new();
        let mut needs: Vec<Need> = changes
            .iter()
            .flat_map(|change| self.needs_of(change, 0, true))
            .collect();
        loop {
            let missing = self.missing(needs, changes).await?;
            if missing.is_empty() {
                return Ok(added);
            }
            if !self.are_brought {
                return Err(refusal(
                    &missing[0],
                    "`with_dependents` also brings missing parents.",
                ));
            }
            let known: Vec<usize> = changes
                .iter()
                .map(|change| change.inserted.rows.len())
                .collect();
            self.bring(&missing, changes, &mut added).await?;
            require_within_cap(
                self.call,
                changes.iter().map(TableChange::row_count).sum(),
                true,
            )
            .await?;
            let of_new_rows =
                |(at, change)| self.needs_of(change, known.get(at).copied().unwrap_or(0), false);
            needs = changes.iter().enumerate().flat_map(of_new_rows).collect();
        }
    }

    /// Those of the inserted rows from `first` on, and optionally of the updated ones.
    fn needs_of(&self, change: &TableChange, first: usize, with_updates: bool) -> Vec<Need> {
        let table = &change.inserted.table;
        let mut all: Vec<Link> = table
            .reactions
            .outgoing_keys
            .iter()
            .map(Link::declared)
            .collect();
        let given = self
            .given
            .iter()
            .filter(|link| link.from.object_id == table.object.id);
        links::add_new(&mut all, given.cloned());
        let need = |link: Link| {
            let positions = change.inserted.positions(&link.from.columns)?;
            let updates = change.before.rows.iter().zip(&change.after.rows);
            let repointed = updates.filter(|(old, new)| {
                with_updates && positions.iter().any(|&at| differ_at(old, new, at))
            });
            let rows = change.inserted.rows[first..]
                .iter()
                .chain(repointed.map(|(_, new)| new));
            let values = distinct_values(rows, &positions);
            (!values.is_empty()).then_some(Need { link, values })
        };
        all.into_iter().filter_map(need).collect()
    }

    /// Keeps the values that no row has, or will have. What cannot be read is left for the server to judge.
    async fn missing(&self, mut needs: Vec<Need>, changes: &[TableChange]) -> Result<Vec<Need>> {
        for need in &mut needs {
            let all: Vec<usize> = (0..need.link.to.columns.len()).collect();
            let coming = coming_values(changes, &need.link.to);
            need.values
                .retain(|value| !coming.contains(&loose_fingerprint(value, &all)));
        }
        needs.retain(|need| !need.values.is_empty());
        let here = &self.tables.here;
        let (needs, parents) = readable(here, needs).await?;
        let lookups = needs
            .iter()
            .zip(&parents)
            .map(|(need, parent)| need.lookup(parent, Vec::new()));
        let found = look_up(&here.database, &Vec::from_iter(lookups)).await?;
        let mut missing = Vec::new();
        for (Need { link, values }, matches) in needs.into_iter().zip(found) {
            let present: HashSet<usize> = matches.iter().map(|it| it.position).collect();
            let absent = values
                .into_iter()
                .enumerate()
                .filter(|(at, _)| !present.contains(at));
            let values: Vec<Row> = absent.map(|(_, value)| value).collect();
            if !values.is_empty() {
                missing.push(Need { link, values });
            }
        }
        Ok(missing)
    }

    async fn bring(
        &self,
        missing: &[Need],
        changes: &mut Vec<TableChange>,
        added: &mut Vec<Pair>,
    ) -> Result<()> {
        let Sides { here, source } = self.tables;
        source
            .load(
                missing
                    .iter()
                    .map(|need| need.link.to.table.clone())
                    .collect(),
            )
            .await
            .map_err(in_source)?;
        let mut pairs = Vec::new();
        for need in missing {
            let name = &need.link.to.table;
            let theirs = source
                .get(name)
                .filter(|table| links::obstacle(table, &need.link.to).is_none());
            let Some((here, source)) = here.get(name).zip(theirs) else {
                return Err(refusal(
                    need,
                    "That table cannot be read in the source, so add those rows first.",
                ));
            };
            let tables = Sides {
                here,
                source: source.clone(),
            };
            pairs.push((
                source,
                Pair::new(self.sides, tables, &[], &self.call.client.progress)?,
            ));
        }
        let lookups = missing
            .iter()
            .zip(&pairs)
            .map(|(need, (table, pair))| need.lookup(table, pair.source_columns()));
        let found = look_up(&source.database, &Vec::from_iter(lookups))
            .await
            .map_err(in_source)?;

        for ((need, (_, pair)), matches) in missing.iter().zip(pairs).zip(found) {
            if need.link.basis == Basis::Declared && matches.len() < need.values.len() {
                return Err(refusal(
                    need,
                    "The source lacks some of them too, so add those rows first.",
                ));
            }
            let known = changes
                .iter()
                .position(|change| change.table_id() == need.link.to.object_id);
            let position = known.unwrap_or(changes.len());
            if known.is_none() {
                changes.push(TableChange::none(pair.no_rows(), pair.key.clone()));
                added.push(pair);
            }
            let inserted = &mut changes[position].inserted;
            let identity = inserted.identity();
            let mut seen = inserted.fingerprints(&identity);
            let new_rows = matches.into_iter().map(|it| it.row);
            inserted
                .rows
                .extend(new_rows.filter(|row| seen.insert(fingerprint(row, &identity))));
        }
        Ok(())
    }
}

impl Need {
    fn lookup<'a>(&self, parent: &'a Writable, shown: Vec<&'a Column>) -> Lookup<'a> {
        let by: Vec<usize> = self
            .link
            .to
            .columns
            .iter()
            .flat_map(|name| parent.position_of(name))
            .collect();
        Lookup {
            table: parent,
            by: parent.columns_at(&by),
            values: self.values.clone(),
            shown,
            most_rows: u64::MAX,
        }
    }
}

/// The needs whose parents can be looked up, and those parents.
async fn readable(tables: &Tables, needs: Vec<Need>) -> Result<(Vec<Need>, Vec<Arc<Writable>>)> {
    tables
        .load(
            needs
                .iter()
                .map(|need| need.link.to.table.clone())
                .collect(),
        )
        .await?;
    let with_parent = |need: Need| {
        let parent = tables.get(&need.link.to.table)?;
        links::obstacle(&parent, &need.link.to)
            .is_none()
            .then_some((need, parent))
    };
    Ok(needs.into_iter().filter_map(with_parent).unzip())
}

/// What the write itself puts into these columns.
fn coming_values(changes: &[TableChange], end: &KeyEnd) -> HashSet<Vec<u8>> {
    let mut values = HashSet::new();
    for change in changes
        .iter()
        .filter(|change| change.table_id() == end.object_id)
    {
        if let Some(positions) = change.inserted.positions(&end.columns) {
            let rows = change.inserted.rows.iter().chain(&change.after.rows);
            values.extend(rows.map(|row| loose_fingerprint(row, &positions)));
        }
    }
    values
}

fn refusal(Need { link, values }: &Need, hint: &str) -> Error {
    let example = abbreviate(&json::encode(&values[0]), EXAMPLE_BYTES);
    Error::new(
        Code::QueryRefused,
        format!(
            "The source's rows refer, by {link}, to rows that are not here, so the server would refuse them. Missing: {}, \
             such as {example}. Nothing was written.",
            values.len()
        ),
        hint,
    )
}
