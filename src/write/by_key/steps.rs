//! The statements of a write by keys, in an order that foreign keys allow.

use super::order::{Placed, nullable_part, parents_first};
use super::table_change::TableChange;
use crate::catalog::{Column, ForeignCharacters, ForeignKey};
use crate::db::Database;
use crate::driver::{ParamValue, Value};
use crate::error::{Error, Result};
use crate::rows::TableRows;
use crate::rows::supply::{Supply, equal, given};
use crate::rows::values::{Row, pick, to_param};
use crate::text::abbreviate;
use crate::write::bulk::{LOST_CHARACTERS, require_complete};
use crate::write::capture::SAMPLE_ROWS;
use crate::write::own_script::{Insert, OwnScript};
use crate::write::sample::{Cell, Sample};

const KEY_BYTES: usize = 100;

/// One statement.
pub enum Step {
    Insert {
        rows: TableRows,
        key: Vec<usize>,
    },
    Update {
        before: TableRows,
        after: Vec<Row>,
        key: Vec<usize>,
        set: Vec<usize>,
    },
    Delete {
        rows: TableRows,
        /// A row is deleted if it passes this, or has any of the picked values in those positions.
        condition: Option<String>,
        picks: Vec<(Vec<usize>, Vec<Row>)>,
    },
}

pub fn in_order(changes: &[TableChange]) -> Vec<Step> {
    let tables: Vec<_> = changes
        .iter()
        .map(|change| &*change.inserted.table)
        .collect();
    let order = parents_first(&tables);
    let (removals, additions) = (removals(changes, &order), additions(changes, &order));
    // Deleting first frees unique values for the new rows, but a row must first stop referring to one that goes.
    let repoints = |change: &TableChange| {
        let changed = change.changed();
        change
            .after
            .table
            .reactions
            .outgoing_keys
            .iter()
            .any(|key| {
                let positions = change
                    .after
                    .positions(&key.from.columns)
                    .unwrap_or_default();
                has_rows(changes, key, |parent| &parent.deleted)
                    && positions.iter().any(|at| changed.contains(at))
            })
    };
    let (first, second) = match changes.iter().any(repoints) {
        true => (additions, removals),
        false => (removals, additions),
    };
    let mut steps: Vec<Step> = first.into_iter().chain(second).collect();
    steps.retain(|step| step.row_count() > 0);
    steps
}

/// Children first. A key that leads the other way is set to NULL before them all.
fn removals(changes: &[TableChange], order: &[Placed]) -> Vec<Step> {
    let (mut unlinking, mut deletes) = (Vec::new(), Vec::new());
    for placed in order.iter().rev() {
        let change = &changes[placed.table];
        let cleared = forward_columns(changes, placed, |parent| &parent.deleted);
        let (linked, unlinked) = without(&change.deleted, &cleared);
        unlinking.push(Step::Update {
            before: linked,
            after: unlinked.rows,
            key: change.key.clone(),
            set: cleared,
        });
        let rows = &change.deleted;
        let by_key = (
            change.key.clone(),
            rows.rows.iter().map(|row| pick(row, &change.key)).collect(),
        );
        let by_link = |(names, values): &(Vec<String>, Vec<Row>)| {
            Some((rows.positions(names)?, values.clone()))
        };
        deletes.push(Step::Delete {
            rows: rows.clone(),
            condition: change
                .filter
                .as_ref()
                .map(|filter| filter.condition.clone()),
            picks: match change.key[..] {
                [] => change.picks.iter().filter_map(by_link).collect(),
                _ => vec![by_key],
            },
        });
    }
    unlinking.extend(deletes);
    unlinking
}

/// Parents first. A key that leads the other way is NULL until they are all there.
fn additions(changes: &[TableChange], order: &[Placed]) -> Vec<Step> {
    let (mut steps, mut last) = (Vec::new(), Vec::new());
    for placed in order {
        let change = &changes[placed.table];
        let held_back = forward_columns(changes, placed, |parent| &parent.inserted);
        let mut rows = change.inserted.clone();
        rows.rows.iter_mut().for_each(|row| clear(row, &held_back));
        let key = change.key.clone();
        let insert = Step::Insert {
            rows,
            key: key.clone(),
        };
        let update = Step::Update {
            before: change.before.clone(),
            after: change.after.rows.clone(),
            key: key.clone(),
            set: change.changed(),
        };
        let keys = &change.after.table.reactions.outgoing_keys;
        if !placed.forward_keys.is_empty() {
            steps.push(insert);
            last.push(update);
        } else if keys.iter().any(|key| key.to.object_id == change.table_id()) {
            steps.extend([insert, update]);
        } else {
            // An update may free a unique value that a new row takes.
            steps.extend([update, insert]);
        }
        let (linked, unlinked) = without(&change.inserted, &held_back);
        last.push(Step::Update {
            before: unlinked,
            after: linked.rows,
            key,
            set: held_back,
        });
    }
    steps.extend(last);
    steps
}

fn has_rows(
    changes: &[TableChange],
    key: &ForeignKey,
    part: fn(&TableChange) -> &TableRows,
) -> bool {
    changes
        .iter()
        .any(|it| it.table_id() == key.to.object_id && !part(it).rows.is_empty())
}

/// The positions that must be NULL for a while, since they refer to later tables that have such rows.
fn forward_columns(
    changes: &[TableChange],
    placed: &Placed,
    part: fn(&TableChange) -> &TableRows,
) -> Vec<usize> {
    let change = &changes[placed.table];
    let rows = &change.inserted;
    let keys = placed
        .forward_keys
        .iter()
        .filter(|key| has_rows(changes, key, part));
    let mut positions: Vec<usize> = keys
        .flat_map(|key| rows.positions(&nullable_part(&rows.table, key)))
        .flatten()
        .collect();
    positions.retain(|at| !change.key.is_empty() && !change.key.contains(at));
    positions.sort_unstable();
    positions.dedup();
    positions
}

/// The rows that have a value at any of these positions, and the same rows with NULL there.
fn without(rows: &TableRows, positions: &[usize]) -> (TableRows, TableRows) {
    let mut linked = TableRows::empty(rows.table.clone(), rows.columns.clone());
    let has_value = |row: &&Row| positions.iter().any(|&at| row[at] != Value::Null);
    linked
        .rows
        .extend(rows.rows.iter().filter(has_value).cloned());
    let mut unlinked = linked.clone();
    unlinked
        .rows
        .iter_mut()
        .for_each(|row| clear(row, positions));
    (linked, unlinked)
}

fn clear(row: &mut Row, positions: &[usize]) {
    for &at in positions {
        row[at] = Value::Null;
    }
}

impl Step {
    pub fn row_count(&self) -> u64 {
        self.rows().rows.len() as u64
    }

    /// How many values it supplies.
    pub fn value_count(&self) -> usize {
        match self {
            Self::Insert { rows, .. } => rows.rows.len() * rows.columns.len(),
            Self::Update {
                after, key, set, ..
            } => after.len() * (key.len() + set.len()),
            Self::Delete { picks, .. } => picks
                .iter()
                .map(|(by, values)| by.len() * values.len())
                .sum(),
        }
    }

    pub async fn add_to(
        &self,
        script: &mut OwnScript,
        supply: &mut Supply,
        database: &Database,
    ) -> Result<()> {
        let table = &self.rows().table;
        match self {
            Self::Insert { rows, key } => {
                require_complete(table, |column| {
                    rows.held_columns().iter().any(|it| it.id == column.id)
                })?;
                let values = stored(database, rows, &rows.rows, &rows.all(), key).await?;
                let source = supply.add(&rows.held_columns(), values);
                script.insert(Insert::of_given(
                    table,
                    &rows.held_columns(),
                    &rows.all(),
                    &source,
                ));
            }
            Self::Update {
                before,
                after,
                key,
                set,
            } => {
                let mut values = params(before, &before.rows, key, key)?;
                for (row, new) in values
                    .iter_mut()
                    .zip(stored(database, before, after, set, key).await?)
                {
                    row.extend(new);
                }
                let columns = before.columns_at(&[&key[..], set].concat());
                if let Some(identity) = columns[key.len()..]
                    .iter()
                    .find(|column| column.is_identity)
                {
                    return Err(Error::invalid(
                        format!(
                            "Rows of {} differ in {}, and an identity cannot be updated.",
                            table.object.full_name(),
                            identity.name
                        ),
                        "Nothing was written. With `key` naming the columns to match on, the identity is left as it is.",
                    ));
                }
                let source = supply.add(&columns, values);
                let assignments: Vec<_> = (key.len()..columns.len())
                    .map(|at| (columns[at], given(at)))
                    .collect();
                script.update(
                    table,
                    &assignments,
                    Some(&source),
                    &equal(&columns[..key.len()], 0..key.len()),
                );
            }
            Self::Delete {
                rows,
                condition,
                picks,
            } => {
                let mut conditions = Vec::from_iter(condition.clone());
                for (by, values) in picks {
                    let columns = rows.columns_at(by);
                    let params = values
                        .iter()
                        .map(|row| row_params(rows, &columns, row, row));
                    let source = supply.add(&columns, params.collect::<Result<_>>()?);
                    conditions.push(format!(
                        "EXISTS (SELECT 1 FROM {source} WHERE {})",
                        equal(&columns, 0..by.len())
                    ));
                }
                script.delete(table, &conditions.join(" OR "));
            }
        }
        Ok(())
    }

    /// An update shows only its key and the columns that it changes.
    pub fn sample(&self) -> Sample {
        let rows = self.rows();
        let shown = match self {
            Self::Update { key, set, .. } => rows
                .all()
                .into_iter()
                .filter(|at| key.contains(at) || set.contains(at))
                .collect(),
            _ => rows.all(),
        };
        let first = |all: &[Row]| {
            let cells = |row: &Row| Some(pick(row, &shown).into_iter().map(Cell::stored).collect());
            all.iter().take(SAMPLE_ROWS).map(cells).collect()
        };
        let mut sample = Sample::of_columns(rows.columns_at(&shown));
        match self {
            Self::Insert { .. } => sample.after = first(&rows.rows),
            Self::Delete { .. } => sample.before = first(&rows.rows),
            Self::Update { after, set, .. } => {
                (sample.before, sample.after) = (first(&rows.rows), first(after));
                sample.changed_columns = Some(
                    rows.columns_at(set)
                        .iter()
                        .map(|it| it.name.clone())
                        .collect(),
                );
            }
        }
        sample
    }

    fn rows(&self) -> &TableRows {
        match self {
            Self::Insert { rows, .. }
            | Self::Delete { rows, .. }
            | Self::Update { before: rows, .. } => rows,
        }
    }
}

/// The values at `positions`, which must all be stored unchanged.
async fn stored(
    database: &Database,
    shape: &TableRows,
    rows: &[Row],
    positions: &[usize],
    key: &[usize],
) -> Result<Vec<Vec<ParamValue>>> {
    for row in rows {
        for (&at, column) in positions.iter().zip(shape.columns_at(positions)) {
            let problem = match row[at] {
                Value::Null if !column.is_nullable => "does not take null".to_owned(),
                Value::Null => continue,
                _ if column.sql_type.can_be_copied() => continue,
                _ => format!(
                    "is a {}, whose values cannot be copied exactly",
                    column.sql_type.base()
                ),
            };
            return Err(does_not_fit(shape, &pick(row, key), column, &problem));
        }
    }
    let (columns, values) = (
        shape.columns_at(positions),
        params(shape, rows, positions, key)?,
    );
    let mut used = ForeignCharacters::of(&columns);
    values.iter().for_each(|row| used.note(row));
    let lost = used.lost(database).await?;
    for (row, params) in rows.iter().zip(&values) {
        if let Some(at) = lost.first_in(params) {
            return Err(does_not_fit(
                shape,
                &pick(row, key),
                columns[at],
                LOST_CHARACTERS,
            ));
        }
    }
    Ok(values)
}

pub fn params(
    shape: &TableRows,
    rows: &[Row],
    positions: &[usize],
    key: &[usize],
) -> Result<Vec<Vec<ParamValue>>> {
    let columns = shape.columns_at(positions);
    rows.iter()
        .map(|row| row_params(shape, &columns, &pick(row, positions), &pick(row, key)))
        .collect()
}

fn row_params(
    shape: &TableRows,
    columns: &[&Column],
    values: &[Value],
    key: &[Value],
) -> Result<Vec<ParamValue>> {
    let param = |(value, column): (&Value, &&Column)| {
        to_param(value, column).map_err(|problem| does_not_fit(shape, key, column, &problem))
    };
    values.iter().zip(columns).map(param).collect()
}

fn does_not_fit(shape: &TableRows, key: &[Value], column: &Column, problem: &str) -> Error {
    let (table, key) = (
        shape.table.object.full_name(),
        abbreviate(&crate::json::encode(key), KEY_BYTES),
    );
    Error::invalid(
        format!(
            "In the row of {table} with the key {key}, {} {problem}.",
            column.name
        ),
        "Nothing was written. mssql_compare shows how the two tables' columns differ.",
    )
}
