//! Reads which of an upsert's keys are in its table, for its preview.

use std::sync::Arc;

use serde::Deserialize;

use super::plan::{Matches, Plan};
use crate::catalog::{Column, Lock};
use crate::db::rows::{limits, read_own};
use crate::driver::{ParamValue, Value};
use crate::error::{Error, Result};
use crate::tsql::quote;
use crate::write::attempt::rehearse;
use crate::write::capture::SAMPLE_ROWS;
use crate::write::key_hash;
use crate::write::supply::{Supply, equal, given};
use crate::write::target::Target;
use crate::write::wrapper::Rehearsal;

/// The keys of the given rows.
pub struct GivenKeys {
    /// Each row's key, and then its identity if one is given.
    pub rows: Vec<Vec<ParamValue>>,
    /// The number by which the caller knows each row.
    pub numbers: Vec<u32>,
}

#[derive(Deserialize)]
struct Found {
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

impl GivenKeys {
    /// `hash` is an expression for the hash of a key, if the commit will be tied to the rows that are found.
    pub async fn matches(
        &self,
        target: &Target<'_>,
        plan: &Plan,
        hash: Option<String>,
    ) -> Result<Matches> {
        let all = plan.columns();
        let columns: Vec<&Column> = plan
            .key
            .iter()
            .chain(&plan.identity)
            .map(|&at| all[at])
            .collect();
        let mut supply = Supply::for_values(self.rows.len() * columns.len());
        let source = supply.add(&columns, self.rows.clone());
        let key: Vec<String> = (0..plan.key.len()).map(given).collect();
        let same = equal(&columns[..key.len()], 0..key.len());
        let table = plan.table.hinted(Lock::Nothing);
        let key_sum = match hash {
            Some(hash) => key_hash::as_text(&key_hash::sum(&hash)),
            None => "NULL".to_owned(),
        };
        let identity = match plan.identity {
            Some(_) => given(key.len()),
            None => "NULL".to_owned(),
        };
        let sql = format!(
            "SELECT COUNT_BIG(*) AS found_rows, {key_sum} AS key_sum FROM {table} \
             WHERE EXISTS (SELECT 1 FROM {source} WHERE {same}); \
             SELECT COUNT_BIG(*) AS new_rows, COUNT_BIG(CAST({identity} AS bigint)) AS with_identity FROM {source} \
             WHERE NOT EXISTS (SELECT 1 FROM {table} WHERE {same}); \
             SELECT TOP (1) MIN(mcp_n) AS first_row, MAX(mcp_n) AS last_row FROM {source} WHERE {} IS NOT NULL \
             GROUP BY {} HAVING COUNT(*) > 1 ORDER BY 1;",
            key.join(" IS NOT NULL AND "),
            key.join(", "),
        );
        let staged: Arc<[_]> = supply.staged.into();
        let limits = limits(target.database.policy(), 1);
        let query = Rehearsal::of_query(&sql, &supply.params, &staged, limits);
        let written = rehearse(target, query).await.map_err(|it| it.error)?;

        let not_counted = || Error::internal("The server did not count the rows.");
        let [found, new, twins] = &written.output.sets[..] else {
            return Err(not_counted());
        };
        if let Some(twins) = twins.typed::<Twins>()?.pop() {
            let [first, last] = [twins.first_row, twins.last_row].map(|n| self.numbers[n - 1]);
            return Err(Error::invalid(
                format!("Rows {first} and {last} have the same key."),
                "Nothing was written. Give each key once.",
            ));
        }
        let found: Found = found.typed()?.pop().ok_or_else(not_counted)?;
        let new: New = new.typed()?.pop().ok_or_else(not_counted)?;
        Ok(Matches {
            updated: found.found_rows,
            new_with_identity: new.with_identity,
            other_new: new.new_rows - new.with_identity,
            key_sum: found.key_sum,
        })
    }

    /// For each of the first keys, the table's row that has it, if one does.
    pub async fn first_matches(
        &self,
        target: &Target<'_>,
        plan: &Plan,
    ) -> Result<Vec<Option<Vec<Value>>>> {
        let columns = plan.columns();
        let key: Vec<&Column> = plan.key.iter().map(|&at| columns[at]).collect();
        let first_keys = self.rows.iter().take(SAMPLE_ROWS);
        let mut matches = vec![None; first_keys.len()];
        let mut supply = Supply::for_values(0);
        let source = supply.add(
            &key,
            first_keys.map(|row| row[..key.len()].to_vec()).collect(),
        );
        let value = |column: &&Column| column.exact(&quote(&column.name));
        let values: Vec<String> = columns.iter().map(value).collect();
        let sql = format!(
            "SELECT mcp_n, {} FROM {source} JOIN {} ON {}",
            values.join(", "),
            plan.table.hinted(Lock::Nothing),
            equal(&key, 0..key.len())
        );
        let output = read_own(target.database, &sql, &supply.params, SAMPLE_ROWS).await?;
        for mut row in output.into_first().rows {
            let number = row.remove(0).as_u64();
            let position = number.and_then(|number| number.checked_sub(1));
            if let Some(matched) = position.and_then(|at| matches.get_mut(at as usize)) {
                *matched = Some(row);
            }
        }
        Ok(matches)
    }
}
