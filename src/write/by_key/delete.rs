//! A delete of some rows together with all that refer to them.

use super::table_change::TableChange;
use super::{Draft, Prepared, require_within_cap};
use crate::call::Call;
use crate::db::privacy::Age;
use crate::error::Result;
use crate::rows::filter::{Filter, Filters};
use crate::rows::follow::{Family, Member, Reach, links};
use crate::rows::{TableRows, Tables};
use crate::tsql::ObjectName;
use crate::write::row_edit::require_filters;
use crate::write::transaction::Summary;

/// A refusal for the row cap gives the true count up to this many rows past it.
const COUNTED_PAST_CAP: u64 = 5_000;

pub async fn delete(
    call: &Call,
    name: &ObjectName,
    filters: &Filters,
    links: &[String],
) -> Result<Prepared> {
    require_filters(filters)?;
    let database = call.database()?;
    let tables = Tables::of(database);
    let root = tables.find(name).await?;
    let filter = Filter::of(&root, filters)?;
    let reach = Reach {
        follows: Reach::is_dependent,
        given: &links::given(database, links, Age::Fresh).await?,
        reads_whole_rows: true,
        others: &[],
        most_rows: database.policy().max_confirmed_rows + COUNTED_PAST_CAP,
    };
    let origin = format!(
        "It deletes rows of {} with their dependents",
        root.object.full_name()
    );
    let family = Family::gather(&tables, root, &filter, &reach).await?;
    require_within_cap(call, family.row_count(), family.is_cut).await?;

    let mut changes: Vec<TableChange> = family.members.into_iter().map(change_of).collect();
    if changes[0].key.is_empty() {
        changes[0].filter = Some(filter);
    }
    let draft = Draft {
        tables,
        changes,
        followed: family.followed,
        summary: Summary::default(),
        gaps: family.gaps,
        notices: Vec::new(),
        origin,
    };
    draft.finish(call, "that set of rows").await
}

fn change_of(Member { rows, picks, .. }: Member) -> TableChange {
    let shape = TableRows::empty(rows.table.clone(), rows.columns.clone());
    let none = TableChange::none(shape, rows.key().unwrap_or_default());
    TableChange {
        deleted: rows,
        picks,
        ..none
    }
}
