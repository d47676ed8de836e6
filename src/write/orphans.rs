//! What a delete would leave behind: rows that keep it from committing, and rows that would refer to nothing.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use super::effects::Orphans;
use super::outcome::Outcome;
use super::transaction::Previewed;
use crate::catalog::{Gaps, Writable};
use crate::db::Database;
use crate::error::{Code, Error, Result};
use crate::rows::Tables;
use crate::rows::filter::Filter;
use crate::rows::follow::{Basis, Deletion, Family, Link, Reach, Referrers, links, referrers};

/// For each step that only informs, and that a large schema or a table with no index can make slow.
const ADVISORY_TIME: Duration = Duration::from_secs(5);
/// Of a delete and its cascades together.
const MOST_FOLLOWED_ROWS: u64 = 20_000;
const SECTION: &str = "orphans";
const ORPHANS: &str =
    "The rows under `orphans` refer to rows that this deletes, and would be left without them.";

/// What could not be checked is a gap, and never keeps a write from being previewed.
#[derive(Default)]
pub struct LeftBehind {
    /// By keys that would make the server refuse.
    blocking: Vec<Referrers>,
    orphans: Vec<Referrers>,
    pub gaps: Gaps,
}

impl LeftBehind {
    /// For a delete of the rows that a filter picks, and of no others but by the server's own cascades.
    pub async fn by_filter(database: &Database, table: &Writable, filter: &Filter) -> Self {
        let mut left = Self::default();
        let known = left.known_links(database, table).await;
        let is_linked = known
            .iter()
            .any(|link| link.to.object_id == table.object.id);
        if table.reactions.incoming_keys.is_empty() && !is_linked {
            return left;
        }
        let tables = Tables::of(&database.within(database.time_left() / 2));
        let reach = Reach {
            follows: Reach::cascades,
            given: &[],
            reads_whole_rows: false,
            others: &known,
            most_rows: MOST_FOLLOWED_ROWS,
        };
        match Family::gather(&tables, Arc::new(table.clone()), filter, &reach).await {
            Err(error) => left.add_gap(error),
            Ok(family) if family.is_cut => {
                left.add_gap(format!("It reaches more than {MOST_FOLLOWED_ROWS} rows."))
            }
            Ok(family) => {
                left.gaps.extend(family.gaps.0);
                let deletion = Deletion {
                    deleted: family.members.iter().map(|member| &member.rows).collect(),
                    updated: Vec::new(),
                    followed: &family.followed,
                };
                left.find(&tables, &deletion, known).await;
            }
        }
        left
    }

    pub async fn by_rows(tables: &Tables, deletion: &Deletion<'_>) -> Self {
        let mut left = Self::default();
        if let Some(first) = deletion.deleted.iter().find(|it| !it.rows.is_empty()) {
            let known = left.known_links(&tables.database, &first.table).await;
            left.find(tables, deletion, known).await;
        }
        left
    }

    /// Refuses a delete that a foreign key would refuse.
    pub fn add_to(self, preview: &mut Outcome<Previewed>) -> Result<()> {
        if !self.blocking.is_empty() {
            return Err(refusal(&self.blocking));
        }
        if !self.orphans.is_empty() {
            preview.notices.push(ORPHANS.to_owned());
        }
        preview.details.effects.orphans = self.orphans.into_iter().map(listed).collect();
        preview.details.effects.gaps.extend(self.gaps.0);
        Ok(())
    }

    async fn find(&mut self, tables: &Tables, deletion: &Deletion<'_>, known: Vec<Link>) {
        let (mut refusing, mut others, mut settled) =
            (Vec::new(), Vec::new(), deletion.followed.to_vec());
        for rows in deletion.deleted.iter().filter(|it| !it.rows.is_empty()) {
            let reactions = &rows.table.reactions;
            // A trigger that runs in place of the delete may remove the referring rows first.
            let is_replaced = reactions.triggers.iter().any(|it| it.is_instead_of);
            for key in &reactions.incoming_keys {
                let link = Link::declared(key);
                if deletion.followed.iter().any(|it| it.is_same(&link)) {
                    continue;
                }
                if Reach::cascades(key) {
                    self.add_gap("The rows that its cascades delete were not read.");
                } else if key.on_delete.is_none() && !is_replaced {
                    refusing.push(link.clone());
                } else {
                    others.push(link.clone());
                }
                settled.push(link);
            }
        }
        others.extend(
            known
                .into_iter()
                .filter(|link| !settled.iter().any(|it| it.is_same(link))),
        );

        let database = &tables.database;
        let hurried = database.within(database.time_left() / 2);
        match referrers(&hurried, tables, &refusing, deletion, &mut self.gaps).await {
            Ok(found) => self.blocking = found,
            Err(error) => self.add_gap(error),
        }
        if self.blocking.is_empty() {
            match referrers(
                &advisory(database),
                tables,
                &others,
                deletion,
                &mut self.gaps,
            )
            .await
            {
                Ok(found) => self.orphans = found,
                Err(error) => self.add_gap(error),
            }
        }
    }

    async fn known_links(&mut self, database: &Database, table: &Writable) -> Vec<Link> {
        links::known(&advisory(database), table)
            .await
            .unwrap_or_else(|error| {
                self.add_gap(error);
                Vec::new()
            })
    }

    fn add_gap(&mut self, cause: impl Display) {
        let reason = format!("Not all that refers to the deleted rows was checked. {cause}");
        self.gaps.add(SECTION, reason, None);
    }
}

fn advisory(database: &Database) -> Database {
    database.within(ADVISORY_TIME.min(database.time_left() / 2))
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
