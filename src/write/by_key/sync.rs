//! Makes a table's rows match those of its namesake in a source.

use std::sync::Arc;

use futures_util::TryFutureExt;

use super::parents::Parents;
use super::table_change::TableChange;
use super::{Draft, Prepared, require_within_cap};
use crate::call::{Call, Sides};
use crate::catalog::{ForeignKey, Gaps, Writable, few_at_a_time};
use crate::db::privacy::Age;
use crate::driver::Value;
use crate::error::{Code, Error, Result};
use crate::json;
use crate::rows::compare::{Choice, Compared, Pair, in_source};
use crate::rows::filter::{Filter, Filters};
use crate::rows::follow::{Family, Link, Reach, links};
use crate::rows::values::{Row, pick};
use crate::rows::{TableRows, Tables};
use crate::tsql::ObjectName;
use crate::write::transaction::Summary;

/// Of one side's rows with their dependents, whether they differ or not.
const MOST_RELATED_ROWS: u64 = 50_000;
/// Each takes a socket on both sides.
const TABLES_AT_ONCE: usize = 2;
const KEPT: &str = "Rows that the source lacks are kept. `delete_missing` deletes them.";

pub struct SyncRequest<'a> {
    pub sides: Sides,
    pub name: ObjectName,
    pub key: &'a [String],
    pub filters: &'a Filters,
    pub links: &'a [String],
    pub deletes_missing: bool,
    pub has_dependents: bool,
}

/// A table to compare.
struct Part {
    pair: Pair,
    /// With none, the request's filters choose its rows.
    keys: Option<Vec<Row>>,
}

struct Syncing<'a> {
    call: &'a Call,
    request: &'a SyncRequest<'a>,
    tables: Sides<Tables>,
    gaps: Gaps,
}

pub async fn sync(call: &Call, request: &SyncRequest<'_>) -> Result<Prepared> {
    call.require_query_tool("Reading the source")?;
    let mut syncing = Syncing {
        call,
        request,
        tables: request.sides.map(Tables::of),
        gaps: Gaps::default(),
    };
    let (root, rows) = Pair::find(&syncing.tables, &request.name).await?;
    let pair = syncing.pair_of(root.clone(), request.key)?;
    if pair.key.is_empty() {
        return Err(Error::invalid(
            format!(
                "{} has no key that can be read, so its rows cannot be matched.",
                pair.name()
            ),
            "Name the columns that tell its rows apart in `key`.",
        ));
    }
    if request.filters.is_empty() {
        pair.require_room(rows)?;
    }
    let given = links::given(&request.sides.here, request.links, Age::Fresh).await?;
    let parts = match request.has_dependents {
        true => syncing.with_dependents(root, &given).await?,
        false => vec![Part { pair, keys: None }],
    };
    let (mut changes, mut summary) = syncing.changes_of(&parts).await?;
    let mut notices: Vec<String> = parts
        .iter()
        .flat_map(|part| notices_on(&part.pair))
        .collect();
    if summary.rows_only_here.is_some() {
        notices.push(KEPT.to_owned());
    }

    let parents = Parents {
        call,
        sides: &request.sides,
        tables: &syncing.tables,
        given: &given,
        are_brought: request.has_dependents,
    };
    notices.extend(
        parents
            .complete(&mut changes)
            .await?
            .iter()
            .flat_map(notices_on),
    );
    let total = |part: fn(&TableChange) -> &TableRows| {
        Some(changes.iter().map(|it| part(it).rows.len() as u64).sum())
    };
    summary.rows_inserted = total(|change| &change.inserted);
    summary.rows_updated = total(|change| &change.after);
    summary.rows_deleted = total(|change| &change.deleted).filter(|_| request.deletes_missing);

    let source = &request.sides.source;
    let origin = format!(
        "Its rows come from {} (connection {})",
        source.server().await?.database,
        source.connection_name()
    );
    let draft = Draft {
        tables: syncing.tables.here,
        changes,
        followed: Vec::new(),
        summary,
        gaps: syncing.gaps,
        notices,
        origin,
    };
    draft.finish(call, "the data on both sides").await
}

impl Syncing<'_> {
    fn pair_of(&self, tables: Sides<Arc<Writable>>, key: &[String]) -> Result<Pair> {
        let mut pair = Pair::new(&self.request.sides, tables, key, &self.call.client.progress)?;
        // Rows that are matched by other columns may well have drawn other identities.
        let identity = pair
            .no_rows()
            .held_columns()
            .iter()
            .position(|column| column.is_identity);
        if let Some(at) = identity.filter(|at| !key.is_empty() && !pair.key.contains(at)) {
            require_no_self_reference(&pair, at)?;
            pair.leave_out(at, "an identity outside the key");
        }
        Ok(pair)
    }

    /// The first table, and those that its chosen rows lead to on either side, each with the keys that are reached.
    async fn with_dependents(
        &mut self,
        root: Sides<Arc<Writable>>,
        given: &[Link],
    ) -> Result<Vec<Part>> {
        let given_there = links::given(&self.request.sides.source, self.request.links, Age::Fresh)
            .await
            .map_err(in_source)?;
        let Sides { here, source } = &self.tables;
        let families = tokio::try_join!(
            self.family(here, root.here, given),
            self.family(source, root.source, &given_there)
                .map_err(in_source),
        )?;
        let mut reached = Vec::new();
        for family in [families.0, families.1] {
            self.gaps.extend(family.gaps.0);
            reached.extend(family.members.into_iter().map(|member| member.rows));
        }
        let names: Vec<ObjectName> = reached
            .iter()
            .map(|it| it.table.object.full_name())
            .collect();
        tokio::try_join!(
            here.load(names.clone()),
            source.load(names.clone()).map_err(in_source)
        )?;

        let (mut parts, mut unmatched) = (Vec::<Part>::new(), Vec::new());
        for (rows, name) in reached.iter().zip(&names) {
            let Some((here, source)) = here.get(name).zip(source.get(name)) else {
                self.gaps.add(
                    &name.to_string(),
                    "It was not synced, since only one side has it.",
                    None,
                );
                continue;
            };
            let pair = self.pair_of(Sides { here, source }, &[])?;
            let key: Vec<String> = pair
                .no_rows()
                .columns_at(&pair.key)
                .iter()
                .map(|it| it.name.clone())
                .collect();
            let Some(positions) = rows.positions(&key).filter(|_| !key.is_empty()) else {
                self.gaps.add(
                    &name.to_string(),
                    "It was not synced, since the two sides share no key that can be read.",
                    None,
                );
                unmatched.push(pair.name());
                continue;
            };
            let keys = rows.rows.iter().map(|row| pick(row, &positions));
            match parts
                .iter_mut()
                .find(|part| part.pair.name() == pair.name())
            {
                Some(part) => part.keys.get_or_insert_default().extend(keys),
                None => parts.push(Part {
                    pair,
                    keys: Some(keys.collect()),
                }),
            }
        }
        // A table is synced whole or not at all.
        parts.retain(|part| !unmatched.contains(&part.pair.name()));
        Ok(parts)
    }

    async fn family(&self, tables: &Tables, root: Arc<Writable>, given: &[Link]) -> Result<Family> {
        let filter = Filter::of(&root, self.request.filters)?;
        let reach = Reach {
            follows: Reach::is_dependent,
            given,
            reads_whole_rows: false,
            others: &[],
            most_rows: MOST_RELATED_ROWS,
        };
        let family = Family::gather(tables, root, &filter, &reach).await?;
        if family.is_cut {
            return Err(Error::new(
                Code::RowLimit,
                format!(
                    "These rows and their dependents are more than {MOST_RELATED_ROWS}. Nothing was written."
                ),
                "Pick fewer with `filters`, or sync one table at a time, parents first.",
            ));
        }
        Ok(family)
    }

    /// The summary has only the rows that stay as they are.
    async fn changes_of(&self, parts: &[Part]) -> Result<(Vec<TableChange>, Summary)> {
        let comparisons = parts.iter().map(|part| part.compare(self.request.filters));
        let outcomes = few_at_a_time(TABLES_AT_ONCE, comparisons.collect()).await;
        let all: Vec<Compared> = outcomes.into_iter().collect::<Result<_>>()?;
        let total = |count: fn(&Compared) -> u64| all.iter().map(count).sum::<u64>();
        let (only_here, deletes) = (total(Compared::only_here), self.request.deletes_missing);
        let summary = Summary {
            rows_unchanged: Some(total(Compared::same)),
            rows_only_here: (!deletes && only_here > 0).then_some(only_here),
            ..Summary::default()
        };
        let written = total(Compared::changed)
            + total(Compared::only_in_source)
            + if deletes { only_here } else { 0 };
        require_within_cap(self.call, written, false).await?;

        let mut changes = Vec::new();
        for (part, compared) in parts.iter().zip(all) {
            let differing = part
                .pair
                .differing(compared, part.choice(self.request.filters), deletes)
                .await?;
            let mut change = TableChange::none(part.pair.no_rows(), part.pair.key.clone());
            (change.before.rows, change.after.rows) = differing.changed.into_iter().unzip();
            change.inserted.rows = differing.only.source;
            change.deleted.rows = differing.only.here;
            require_whole_keys(&change)?;
            changes.push(change);
        }
        Ok((changes, summary))
    }
}

impl Part {
    fn choice<'a>(&'a self, filters: &'a Filters) -> Choice<'a> {
        self.keys
            .as_deref()
            .map_or(Choice::Filters(filters), Choice::Keys)
    }

    /// Refuses rows that could not be told apart, or read exactly.
    async fn compare(&self, filters: &Filters) -> Result<Compared> {
        let compared = self.pair.compare(self.choice(filters)).await?;
        let (name, report) = (self.pair.name(), self.pair.report(&compared));
        if let Some(repeated) = report.repeated_keys.first() {
            let place = if repeated.side == "here" {
                "here"
            } else {
                "in the source"
            };
            return Err(Error::invalid(
                format!(
                    "Several rows of {name} {place} have the key {}.",
                    json::encode(&repeated.example)
                ),
                "Nothing was written. Name columns that tell its rows apart in `key`.",
            ));
        }
        if !report.inexact.is_empty() {
            return Err(Error::new(
                Code::Unsupported,
                format!(
                    "{name} has values in {} that cannot be read exactly.",
                    report.inexact.join(", ")
                ),
                "Nothing was written. Leave those rows out with `filters`.",
            ));
        }
        Ok(compared)
    }
}

/// The source's identities mean other rows here, so a column that refers to them could not be copied.
fn require_no_self_reference(pair: &Pair, identity: usize) -> Result<()> {
    let shape = pair.no_rows();
    let name = &shape.columns_at(&[identity])[0].name;
    let keys = &shape.table.reactions.outgoing_keys;
    let refers = |key: &&ForeignKey| {
        key.to.object_id == shape.table.object.id && key.to.columns.contains(name)
    };
    match keys.iter().find(refers) {
        None => Ok(()),
        Some(key) => Err(Error::invalid(
            format!(
                "{} refers to the identity {name}, which `key` leaves out.",
                key.from.columns.join(", ")
            ),
            "Leave out `key`, so that the identities are copied too.",
        )),
    }
}

fn require_whole_keys(change: &TableChange) -> Result<()> {
    let mut rows = change.before.rows.iter().chain(&change.deleted.rows);
    if rows.any(|row| change.key.iter().any(|&at| row[at] == Value::Null)) {
        return Err(Error::invalid(
            format!(
                "A row of {} that differs has NULL in its key.",
                change.before.table.object.full_name()
            ),
            "Nothing was written. Name other columns in `key`, or leave such rows out with `filters`.",
        ));
    }
    Ok(())
}

/// Says which columns are not copied, apart from those that the server fills in.
fn notices_on(pair: &Pair) -> Vec<String> {
    let name = pair.name();
    let skipped = pair.uncopied().into_iter();
    skipped
        .map(|it| {
            format!(
                "{name}.{} is not synced, since it is {}.",
                it.column, it.reason
            )
        })
        .collect()
}
