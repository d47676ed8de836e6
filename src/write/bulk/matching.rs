//! Reads what an upsert's rows find in its table, for its preview.

use serde::Deserialize;

use super::plan::{Group, Plan};
use crate::catalog::{Column, Lock};
use crate::db::rows::{limits, read_own};
use crate::driver::{Numbered, ResultSet, Value};
use crate::error::{Error, Result};
use crate::rows::supply::{Supply, equal, given};
use crate::tsql::quote;
use crate::write::attempt::rehearse;
use crate::write::capture::SAMPLE_ROWS;
use crate::write::key_hash;
use crate::write::target::Target;
use crate::write::transaction::Transaction;

/// How many rows each statement would change.
pub struct Matches {
    /// The rows of the table that have a given key, and other values than the given ones.
    pub updated: u64,
    /// For each group, its rows that match none.
    pub inserted: Vec<u64>,
    pub key_sum: Option<String>,
}

pub struct Findings {
    pub matches: Matches,
    pub unchanged: u64,
    /// How many rows of the table share a given row with another, since the key is not unique.
    pub surplus: u64,
    pub changed_columns: Vec<String>,
    /// The numbers of the first given rows that would be written.
    pub first_written: Vec<u64>,
}

#[derive(Deserialize)]
struct Differing {
    found_rows: u64,
    key_sum: Option<String>,
}

/// Two rows that have the same key, by their numbers.
#[derive(Deserialize)]
struct Twins {
    first_row: usize,
    last_row: usize,
}

/// `source` is what follows `FROM` in a query for the given rows.
pub async fn find(
    target: &Target<'_>,
    plan: &Plan,
    source: &str,
    transaction: &Transaction,
) -> Result<Findings> {
    let sql = queries(plan, source, transaction.key_hash(target));
    let query = transaction.query(&sql, limits(target.database.policy(), SAMPLE_ROWS));
    let written = rehearse(target, query).await.map_err(|it| it.error)?;

    let not_counted = || Error::internal("The server did not count the rows.");
    let [differing, new, twins, matched, first] = &written.output.sets[..] else {
        return Err(not_counted());
    };
    if let Some(Twins {
        first_row,
        last_row,
    }) = twins.typed()?.pop()
    {
        return Err(Error::invalid(
            format!("Rows {first_row} and {last_row} have the same key."),
            "Nothing was written. Give each key once.",
        ));
    }
    let differing: Differing = differing.typed()?.pop().ok_or_else(not_counted)?;
    let (inserted, matched) = (numbers_in(new), numbers_in(matched));
    let (&matched_rows, changes) = matched.split_first().ok_or_else(not_counted)?;
    let changed = plan
        .updated()
        .into_iter()
        .zip(changes)
        .filter(|(_, change)| **change == 1);
    let given_rows = plan.groups.iter().map(|group| group.rows).sum();
    Ok(Findings {
        unchanged: matched_rows.saturating_sub(differing.found_rows),
        surplus: (matched_rows + inserted.iter().sum::<u64>()).saturating_sub(given_rows),
        changed_columns: changed
            .map(|(at, _)| plan.column(at).name.clone())
            .collect(),
        first_written: numbers_in(first),
        matches: Matches {
            updated: differing.found_rows,
            inserted,
            key_sum: differing.key_sum,
        },
    })
}

/// `hash` is an expression for the hash of a key, if the commit will be tied to the rows that are found.
fn queries(plan: &Plan, source: &str, hash: Option<String>) -> String {
    let table = plan.table.hinted(Lock::Nothing);
    let (same, differs) = (plan.same_key(), plan.differs());
    let key: Vec<String> = plan.key.iter().copied().map(given).collect();
    let key_sum = hash.map_or("NULL".to_owned(), |hash| {
        key_hash::as_text(&key_hash::sum(&hash))
    });
    let count = |group: &Group| match &plan.tests_for(group)[..] {
        [] => "COUNT_BIG(*)".to_owned(),
        tests => format!("COUNT_BIG(CASE WHEN {} THEN 1 END)", tests.join(" AND ")),
    };
    let counts: Vec<String> = plan.groups.iter().map(count).collect();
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
         SELECT {} FROM {source} WHERE {is_new}; \
         SELECT TOP (1) MIN(mcp_n) AS first_row, MAX(mcp_n) AS last_row FROM {source} WHERE {} IS NOT NULL \
         GROUP BY {} HAVING COUNT(*) > 1 ORDER BY 1; \
         SELECT COUNT_BIG(*){changes} FROM {source} JOIN {table} ON {same}; \
         SELECT TOP ({SAMPLE_ROWS}) mcp_n FROM (SELECT mcp_n FROM {source} WHERE {is_new} \
         UNION SELECT mcp_n FROM {source} JOIN {table} ON {differs}) AS written ORDER BY mcp_n;",
        counts.join(", "),
        key.join(" IS NOT NULL AND "),
        key.join(", "),
    )
}

/// For each of these given rows, the table's rows that have its key.
pub async fn rows_matching(
    target: &Target<'_>,
    plan: &Plan,
    rows: &[Numbered],
) -> Result<Vec<Vec<Vec<Value>>>> {
    let mut matches = vec![Vec::new(); rows.len()];
    if rows.is_empty() {
        return Ok(matches);
    }
    let columns = plan.columns();
    let key: Vec<&Column> = plan.key.iter().map(|&at| columns[at]).collect();
    let key_of = |(_, row): &Numbered| plan.key.iter().map(|&at| row[at].clone()).collect();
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
