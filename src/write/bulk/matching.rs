//! Reads what an upsert's rows find in its table, for its preview.

use serde::Deserialize;

use super::plan::{Matches, Plan};
use crate::catalog::{Column, Lock};
use crate::db::rows::{limits, read_own};
use crate::driver::{ParamValue, ResultSet, Value};
use crate::error::{Error, Result};
use crate::rows::supply::{Supply, equal, given};
use crate::tsql::quote;
use crate::write::attempt::rehearse;
use crate::write::capture::SAMPLE_ROWS;
use crate::write::key_hash;
use crate::write::target::Target;
use crate::write::transaction::Transaction;

/// The given rows, as the write's own statements read them.
pub struct Supplied {
    /// What follows `FROM`.
    pub source: String,
    /// The number by which the caller knows each row.
    pub numbers: Vec<u32>,
}

pub struct Findings {
    pub matches: Matches,
    pub unchanged: u64,
    /// How many rows of the table share a given row with another, since the key is not unique.
    pub surplus: u64,
    pub changed_columns: Vec<String>,
    /// The positions of the first given rows that would be written.
    pub first_written: Vec<usize>,
}

#[derive(Deserialize)]
struct Differing {
    found_rows: u64,
    key_sum: Option<String>,
}

#[derive(Deserialize)]
struct New {
    new_rows: u64,
    with_identity: u64,
}

/// Two rows that have the same key, by their positions from 1.
#[derive(Deserialize)]
struct Twins {
    first_row: usize,
    last_row: usize,
}

impl Supplied {
    pub async fn find(
        &self,
        target: &Target<'_>,
        plan: &Plan,
        transaction: &Transaction,
    ) -> Result<Findings> {
        let sql = self.queries(plan, transaction.key_hash(target));
        let query = transaction.query(&sql, limits(target.database.policy(), SAMPLE_ROWS));
        let written = rehearse(target, query).await.map_err(|it| it.error)?;

        let not_counted = || Error::internal("The server did not count the rows.");
        let [differing, new, twins, matched, first] = &written.output.sets[..] else {
            return Err(not_counted());
        };
        if let Some(twins) = twins.typed::<Twins>()?.pop() {
            let [first, last] = [twins.first_row, twins.last_row].map(|n| self.numbers[n - 1]);
            return Err(Error::invalid(
                format!("Rows {first} and {last} have the same key."),
                "Nothing was written. Give each key once.",
            ));
        }
        let differing: Differing = differing.typed()?.pop().ok_or_else(not_counted)?;
        let new: New = new.typed()?.pop().ok_or_else(not_counted)?;
        let matched = numbers_in(matched);
        let (&matched_rows, changes) = matched.split_first().ok_or_else(not_counted)?;
        let changed = plan
            .updated()
            .into_iter()
            .zip(changes)
            .filter(|(_, change)| **change == 1);
        Ok(Findings {
            unchanged: matched_rows.saturating_sub(differing.found_rows),
            surplus: (matched_rows + new.new_rows).saturating_sub(self.numbers.len() as u64),
            changed_columns: changed
                .map(|(at, _)| plan.columns()[at].name.clone())
                .collect(),
            first_written: numbers_in(first)
                .into_iter()
                .map(|number| number as usize - 1)
                .collect(),
            matches: Matches {
                updated: differing.found_rows,
                new_with_identity: new.with_identity,
                other_new: new.new_rows - new.with_identity,
                key_sum: differing.key_sum,
            },
        })
    }

    /// `hash` is an expression for the hash of a key, if the commit will be tied to the rows that are found.
    fn queries(&self, plan: &Plan, hash: Option<String>) -> String {
        let (source, table) = (&self.source, plan.table.hinted(Lock::Nothing));
        let (same, differs) = (plan.same_key(), plan.differs());
        let key: Vec<String> = plan.key.iter().copied().map(given).collect();
        let key_sum = hash.map_or("NULL".to_owned(), |hash| {
            key_hash::as_text(&key_hash::sum(&hash))
        });
        let identity = plan.identity.map_or("NULL".to_owned(), given);
        let change = |at: usize| {
            format!(
                ", MAX(CASE WHEN {} THEN 1 ELSE 0 END)",
                plan.would_change(at)
            )
        };
        let changes: String = plan.updated().into_iter().map(change).collect();
        let is_new = format!("NOT EXISTS (SELECT 1 FROM {table} WHERE {same})");
        format!(
            "SELECT COUNT_BIG(*) AS found_rows, {key_sum} AS key_sum FROM {table} \
             WHERE EXISTS (SELECT 1 FROM {source} WHERE {differs}); \
             SELECT COUNT_BIG(*) AS new_rows, COUNT_BIG(CAST({identity} AS bigint)) AS with_identity FROM {source} \
             WHERE {is_new}; \
             SELECT TOP (1) MIN(mcp_n) AS first_row, MAX(mcp_n) AS last_row FROM {source} WHERE {} IS NOT NULL \
             GROUP BY {} HAVING COUNT(*) > 1 ORDER BY 1; \
             SELECT COUNT_BIG(*){changes} FROM {source} JOIN {table} ON {same}; \
             SELECT TOP ({SAMPLE_ROWS}) mcp_n FROM (SELECT mcp_n FROM {source} WHERE {is_new} \
             UNION SELECT mcp_n FROM {source} JOIN {table} ON {differs}) AS written ORDER BY mcp_n;",
            key.join(" IS NOT NULL AND "),
            key.join(", "),
        )
    }
}

/// For each of these given rows, the table's rows that have its key.
pub async fn rows_matching(
    target: &Target<'_>,
    plan: &Plan,
    rows: &[&Vec<ParamValue>],
) -> Result<Vec<Vec<Vec<Value>>>> {
    let mut matches = vec![Vec::new(); rows.len()];
    if rows.is_empty() {
        return Ok(matches);
    }
    let columns = plan.columns();
    let key: Vec<&Column> = plan.key.iter().map(|&at| columns[at]).collect();
    let key_of = |row: &&Vec<ParamValue>| plan.key.iter().map(|&at| row[at].clone()).collect();
    let mut supply = Supply::inline();
    let source = supply.add(&key, rows.iter().map(key_of).collect());
    let value = |column: &&Column| column.exact(&quote(&column.name));
    let values: Vec<String> = columns.iter().map(value).collect();
    let most_rows = SAMPLE_ROWS * SAMPLE_ROWS;
    let sql = format!(
        "SELECT TOP ({most_rows}) mcp_n, {} FROM {source} JOIN {} ON {} ORDER BY mcp_n",
        values.join(", "),
        plan.table.hinted(Lock::Nothing),
        equal(&key, 0..key.len())
    );
    let output = read_own(target.database, &sql, &supply.params, most_rows).await?;
    for mut row in output.into_first().rows {
        let position = row
            .remove(0)
            .as_u64()
            .and_then(|number| number.checked_sub(1));
        if let Some(matched) = position.and_then(|at| matches.get_mut(at as usize)) {
            matched.push(row);
        }
    }
    Ok(matches)
}

fn numbers_in(set: &ResultSet) -> Vec<u64> {
    set.rows
        .iter()
        .flatten()
        .map(|value| value.as_u64().unwrap_or(0))
        .collect()
}
