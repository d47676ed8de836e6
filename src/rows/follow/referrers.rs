//! The rows that would still refer to deleted ones.

use super::links::{self, Link};
use crate::catalog::Gaps;
use crate::error::Result;
use crate::rows::lookup::{Lookup, look_up};
use crate::rows::values::fingerprint;
use crate::rows::{TableRows, Tables, distinct_values};

/// For each link.
const MOST_COUNTED: usize = 1_000;

pub struct Referrers {
    pub link: Link,
    pub rows: usize,
    /// Whether there may be more.
    pub is_cut: bool,
}

/// For each of the links by which any do. The rows in `deleted` and in `updated` are not counted.
pub async fn referrers(
    tables: &Tables,
    links: &[Link],
    deleted: &[&TableRows],
    updated: &[&TableRows],
    gaps: &mut Gaps,
) -> Result<Vec<Referrers>> {
    let parent_of = |link: &Link| {
        let mut with_rows = deleted.iter().filter(|it| !it.rows.is_empty());
        with_rows.find(|it| it.table.object.id == link.to.object_id)
    };
    let links: Vec<(&Link, &&TableRows)> = links
        .iter()
        .filter_map(|link| Some((link, parent_of(link)?)))
        .collect();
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
        let spared = deleted
            .iter()
            .chain(updated)
            .filter(|it| it.table.object.id == child.object.id);
        searches.push((
            link,
            child.clone(),
            distinct_values(&parent.rows, &positions),
            Vec::from_iter(spared),
        ));
    }

    let mut lookups = Vec::new();
    for (link, child, values, spared) in &searches {
        let by: Vec<usize> = link
            .from
            .columns
            .iter()
            .flat_map(|name| child.position_of(name))
            .collect();
        let spared_rows: usize = spared.iter().map(|it| it.rows.len()).sum();
        lookups.push(Lookup {
            table: child,
            by: child.columns_at(&by),
            values: values.clone(),
            shown: spared
                .first()
                .map(|it| it.columns_at(&it.identity()))
                .unwrap_or_default(),
            most_rows: (spared_rows + MOST_COUNTED) as u64,
        });
    }
    let found = look_up(&tables.database, &lookups).await?;

    let mut all = Vec::new();
    for ((link, _, _, spared), matches) in searches.iter().zip(found) {
        let spared: Vec<_> = spared
            .iter()
            .map(|it| it.fingerprints(&it.identity()))
            .collect();
        let stays = |row: &[_]| {
            let fingerprint = fingerprint(row, &Vec::from_iter(0..row.len()));
            !spared.iter().any(|rows| rows.contains(&fingerprint))
        };
        let rows = matches.iter().filter(|it| stays(&it.row)).count();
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
