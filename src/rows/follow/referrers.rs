//! The rows that would still refer to deleted ones.

use super::links::{self, Link};
use crate::catalog::Gaps;
use crate::db::Database;
use crate::error::Result;
use crate::rows::lookup::{Lookup, look_up};
use crate::rows::values::{Row, differ_at, fingerprint};
use crate::rows::{TableRows, Tables, distinct_values};

/// For each link.
const MOST_COUNTED: usize = 1_000;

pub struct Referrers {
    pub link: Link,
    pub rows: usize,
    /// Whether there may be more.
    pub is_cut: bool,
}

/// The rows that a write deletes, and those that it updates, before and after.
pub struct Deletion<'a> {
    pub deleted: Vec<&'a TableRows>,
    pub updated: Vec<(&'a TableRows, &'a TableRows)>,
    /// The links whose rows are all among the deleted ones.
    pub followed: &'a [Link],
}

/// For each of the links by which any do. `database` says how long that may take.
pub async fn referrers(
    database: &Database,
    tables: &Tables,
    links: &[Link],
    deletion: &Deletion<'_>,
    gaps: &mut Gaps,
) -> Result<Vec<Referrers>> {
    let with_parents = links
        .iter()
        .filter_map(|link| Some((link, deletion.rows_of(link.to.object_id)?)));
    let links: Vec<(&Link, &TableRows)> = with_parents.collect();
    tables
        .load(
            links
                .iter()
                .map(|(link, _)| link.from.table.clone())
                .collect(),
        )
        .await?;

    let mut searches = Vec::new();
    for (link, parent) in links {
        let Some(child) = tables.get(&link.from.table) else {
            continue;
        };
        let obstacle = links::obstacle(&child, &link.from)
            .or_else(|| links::obstacle(&parent.table, &link.to));
        let (None, Some(positions)) = (&obstacle, parent.positions(&link.to.columns)) else {
            let reason = obstacle.unwrap_or_else(|| "its columns were not read".to_owned());
            gaps.add(
                &link.to_string(),
                format!("It was not checked, since {reason}."),
                None,
            );
            continue;
        };
        let leaving = deletion
            .leaving(link)
            .unwrap_or_else(|| TableRows::empty(child.clone(), Vec::new()));
        searches.push((
            link,
            child,
            distinct_values(&parent.rows, &positions),
            leaving,
        ));
    }

    let mut lookups = Vec::new();
    for (link, child, values, leaving) in &searches {
        let by: Vec<usize> = link
            .from
            .columns
            .iter()
            .flat_map(|name| child.position_of(name))
            .collect();
        lookups.push(Lookup {
            table: child,
            by: child.columns_at(&by),
            values: values.clone(),
            shown: leaving.columns_at(&leaving.identity()),
            most_rows: (leaving.rows.len() + MOST_COUNTED) as u64,
        });
    }
    let found = look_up(database, &lookups).await?;

    let mut all = Vec::new();
    for ((link, _, _, leaving), matches) in searches.iter().zip(found) {
        let identity = leaving.identity();
        let (leaving, shown) = (
            leaving.fingerprints(&identity),
            Vec::from_iter(0..identity.len()),
        );
        let rows = matches
            .iter()
            .filter(|it| !leaving.contains(&fingerprint(&it.row, &shown)))
            .count();
        if rows > 0 {
            all.push(Referrers {
                link: (*link).clone(),
                rows: rows.min(MOST_COUNTED),
                is_cut: rows > MOST_COUNTED,
            });
        }
    }
    Ok(all)
}

impl Deletion<'_> {
    /// The deleted rows of a table, if it has any.
    pub fn rows_of(&self, table_id: i32) -> Option<&TableRows> {
        let mut all = self.deleted.iter().copied();
        all.find(|it| it.table.object.id == table_id && !it.rows.is_empty())
    }

    /// The rows of a link's child that are deleted, or get other values in its columns.
    fn leaving(&self, link: &Link) -> Option<TableRows> {
        let is_child = |rows: &TableRows| rows.table.object.id == link.from.object_id;
        let mut leaving = (*self.deleted.iter().find(|rows| is_child(rows))?).clone();
        for (before, after) in self.updated.iter().filter(|(before, _)| is_child(before)) {
            let positions = before.positions(&link.from.columns).unwrap_or_default();
            let is_repointed =
                |(old, new): &(&Row, &Row)| positions.iter().any(|&at| differ_at(old, new, at));
            let repointed = before.rows.iter().zip(&after.rows).filter(is_repointed);
            leaving.rows.extend(repointed.map(|(old, _)| old.clone()));
        }
        Some(leaving)
    }
}
