//! What a delete would leave behind: rows that keep it from committing, and rows that would refer to nothing.

use std::sync::Arc;
use std::time::Duration;

use super::effects::Orphans;
use super::outcome::Outcome;
use super::transaction::Previewed;
use crate::catalog::{Gaps, Writable};
use crate::db::Database;
use crate::error::{Code, Error, Result};
use crate::rows::filter::Filter;
use crate::rows::follow::{Basis, Family, Link, Reach, Referrers, links, referrers};
use crate::rows::{TableRows, Tables};

/// For finding the links that are not declared, which can take long in a large schema.
const LINKS_TIME: Duration = Duration::from_secs(5);
/// Of a delete and its cascades together.
const MOST_FOLLOWED_ROWS: u64 = 20_000;
const SECTION: &str = "orphans";
const ORPHANS: &str =
    "The rows under `orphans` refer to rows that this deletes, and would be left without them.";

#[derive(Default)]
pub struct LeftBehind {
    orphans: Vec<Orphans>,
    pub gaps: Gaps,
}

/// The rows that a write deletes, with what else it does.
pub struct Deletion<'a> {
    pub deleted: Vec<&'a TableRows>,
    /// These may come to refer to other rows.
    pub updated: Vec<&'a TableRows>,
    /// The links whose rows are all among the deleted ones.
    pub followed: &'a [Link],
}

impl LeftBehind {
    /// For a delete of the rows that a filter picks, and of no others but by the server's own cascades.
    pub async fn by_filter(database: &Database, table: &Writable, filter: &Filter) -> Result<Self> {
        let mut gaps = Gaps::default();
        let known = known_links(database, table, &mut gaps).await;
        let id = table.object.id;
        if table.reactions.incoming_keys.is_empty() && !known.iter().any(|it| it.to.object_id == id)
        {
            return Ok(Self {
                gaps,
                ..Self::default()
            });
        }
        let tables = Tables::of(database);
        let reach = Reach {
            follows: Reach::cascades,
            given: &[],
            reads_whole_rows: false,
            others: &known,
            most_rows: MOST_FOLLOWED_ROWS,
        };
        let family = Family::gather(&tables, Arc::new(table.clone()), filter, &reach).await?;
        if family.is_cut {
            let reason = format!(
                "It reaches more than {MOST_FOLLOWED_ROWS} rows, so what refers to them was not checked."
            );
            gaps.add(SECTION, reason, None);
            return Ok(Self {
                gaps,
                ..Self::default()
            });
        }
        gaps.extend(family.gaps.0.clone());
        let deletion = Deletion {
            deleted: family.members.iter().map(|member| &member.rows).collect(),
            updated: Vec::new(),
            followed: &family.followed,
        };
        Self::find(&tables, &deletion, known, gaps).await
    }

    pub async fn by_rows(tables: &Tables, deletion: &Deletion<'_>) -> Result<Self> {
        let Some(first) = deletion.deleted.iter().find(|it| !it.rows.is_empty()) else {
            return Ok(Self::default());
        };
        let mut gaps = Gaps::default();
        let known = known_links(&tables.database, &first.table, &mut gaps).await;
        Self::find(tables, deletion, known, gaps).await
    }

    pub fn add_to(self, preview: &mut Outcome<Previewed>) {
        if !self.orphans.is_empty() {
            preview.notices.push(ORPHANS.to_owned());
        }
        preview.details.effects.orphans = self.orphans;
        preview.details.effects.gaps.extend(self.gaps.0);
    }

    /// Refuses a delete that a foreign key would refuse.
    async fn find(
        tables: &Tables,
        deletion: &Deletion<'_>,
        known: Vec<Link>,
        mut gaps: Gaps,
    ) -> Result<Self> {
        let keys = || {
            deletion
                .deleted
                .iter()
                .flat_map(|it| &it.table.reactions.incoming_keys)
        };
        // A trigger that runs in place of the delete may remove those rows first.
        let is_replaced = deletion.deleted.iter().any(|it| {
            it.table
                .reactions
                .triggers
                .iter()
                .any(|it| it.is_instead_of)
        });
        let refusing: Vec<Link> = keys()
            .filter(|key| key.on_delete.is_none() && !is_replaced)
            .map(Link::declared)
            .collect();
        let mut all: Vec<Link> = keys().map(Link::declared).collect();
        links::add_new(&mut all, known);
        let cascading: Vec<Link> = keys()
            .filter(|key| Reach::cascades(key))
            .map(Link::declared)
            .collect();
        all.retain(|link| {
            !deletion
                .followed
                .iter()
                .chain(&cascading)
                .any(|it| it.is_same(link))
        });

        let found = referrers(
            tables,
            &all,
            &deletion.deleted,
            &deletion.updated,
            &mut gaps,
        )
        .await?;
        let is_refusing = |found: &Referrers| refusing.iter().any(|link| link.is_same(&found.link));
        let (blocking, orphans): (Vec<_>, Vec<_>) = found.into_iter().partition(is_refusing);
        if !blocking.is_empty() {
            return Err(refusal(&blocking));
        }
        Ok(Self {
            orphans: orphans.into_iter().map(listed).collect(),
            gaps,
        })
    }
}

async fn known_links(database: &Database, table: &Writable, gaps: &mut Gaps) -> Vec<Link> {
    let hurried = database.within(LINKS_TIME.min(database.time_left() / 2));
    links::known(&hurried, table).await.unwrap_or_else(|error| {
        gaps.add(
            SECTION,
            format!("Only declared keys were checked. {error}"),
            None,
        );
        Vec::new()
    })
}

fn listed(Referrers { link, rows, is_cut }: Referrers) -> Orphans {
    Orphans {
        table: link.from.table.to_string(),
        via: link.to_string(),
        row_count: rows,
        or_more: is_cut,
        learned: link.basis == Basis::Learned,
        inferred: link.basis == Basis::Inferred,
    }
}

fn refusal(blocking: &[Referrers]) -> Error {
    let described = |Referrers { link, rows, is_cut }: &Referrers| {
        let more = if *is_cut { " or more" } else { "" };
        format!("{rows}{more} by {link}")
    };
    let mut hint = "`with_dependents` takes those rows too, in the same transaction.".to_owned();
    if blocking.iter().any(|it| it.link.is_self_reference()) {
        hint += " It follows a table's key to itself only if that is given in `links`.";
    }
    Error::new(
        Code::QueryRefused,
        format!(
            "Other rows refer to those that this would delete, so the server would refuse it: {}. Nothing was written.",
            Vec::from_iter(blocking.iter().map(described)).join("; ")
        ),
        hint,
    )
}
