//! Reads one side's rows into a ledger.

use std::collections::HashSet;
use std::sync::Arc;

use super::ledger::{Entry, Ledger, Shape};
use crate::catalog::{Column, Lock, Writable};
use crate::db::Database;
use crate::db::rows::{Want, read_into};
use crate::driver::Limits;
use crate::driver::{self, Param, Remarks, Value};
use crate::error::{Code, Error, Result};
use crate::guard::Read;
use crate::rows::filter::{Filter, Filters};
use crate::rows::lookup::{Lookup, look_up};
use crate::rows::values::{Row, select_list};

/// One of two tables that are compared.
pub struct Side {
    pub database: Database,
    pub table: Arc<Writable>,
    /// The positions of the columns that are compared, in the same order on both sides.
    pub columns: Vec<usize>,
}

/// Some keys whose rows are to be read.
pub struct Wanted {
    hashes: Arc<HashSet<u64>>,
    /// Each key with its hash. There are none if the whole table must be read to find them.
    keys: Option<Vec<(u64, Row)>>,
}

impl Wanted {
    pub fn of_keys(shape: &Shape, keys: Vec<Row>) -> Self {
        let (mut hashes, mut hashed) = (HashSet::new(), Vec::new());
        let mut buffer = Vec::new();
        for key in keys {
            let hash = shape.hash_of_key(key.iter(), &mut buffer);
            if hashes.insert(hash) {
                hashed.push((hash, key));
            }
        }
        // No lookup finds a NULL, nor a row that has no key.
        let is_findable = |(_, key): &(u64, Row)| !key.is_empty() && !key.contains(&Value::Null);
        Self {
            hashes: Arc::new(hashes),
            keys: hashed.iter().all(is_findable).then_some(hashed),
        }
    }

    /// The keys of these entries. More than `most_keys` are not looked up one by one.
    pub fn of_entries(ledger: &Ledger, entries: &[Entry], most_keys: usize) -> Self {
        if entries.len() <= most_keys {
            let keys = entries.iter().map(|entry| ledger.key_of(entry));
            return Self::of_keys(ledger.shape(), keys.collect());
        }
        Self {
            hashes: Arc::new(entries.iter().map(|entry| entry.key).collect()),
            keys: None,
        }
    }

    pub fn and(self, other: Self) -> Self {
        let keys = self.keys.zip(other.keys).map(|(mut own, mut others)| {
            others.retain(|(hash, _)| !self.hashes.contains(hash));
            own.extend(others);
            own
        });
        Self {
            hashes: Arc::new(self.hashes.union(&other.hashes).copied().collect()),
            keys,
        }
    }
}

impl Side {
    pub fn compared(&self) -> Vec<&Column> {
        self.table.columns_at(&self.columns)
    }

    pub async fn read(&self, filters: &Filters, mut ledger: Ledger) -> Result<Ledger> {
        let filter = Filter::of(&self.table, filters)?;
        let sql = format!(
            "SELECT {} FROM {} WHERE {}",
            select_list(&self.compared()),
            self.table.hinted(Lock::Nothing),
            filter.condition,
        );
        fill(
            &mut ledger,
            &self.database,
            &Read::check_own(&sql)?,
            &filter.params.0,
        )
        .await?;
        Ok(ledger)
    }

    /// `key` has positions among the compared columns. Where the wanted rows cannot be looked up, all that pass
    /// `filters` are read.
    pub async fn read_wanted(
        &self,
        key: &[usize],
        wanted: &Wanted,
        filters: &Filters,
        ledger: Ledger,
    ) -> Result<Ledger> {
        let mut ledger = ledger.only_for(wanted.hashes.clone());
        let keys = match &wanted.keys {
            Some(keys) => &keys[..],
            None if wanted.hashes.is_empty() => &[],
            None => return self.read(filters, ledger).await,
        };
        let shown = self.compared();
        ledger.start(
            shown
                .iter()
                .map(|it| driver::Column::named(&it.name))
                .collect(),
        );
        if keys.is_empty() {
            return Ok(ledger);
        }
        let lookup = Lookup {
            table: &self.table,
            by: key.iter().map(|&at| shown[at]).collect(),
            values: keys.iter().map(|(_, key)| key.clone()).collect(),
            shown,
            most_rows: u64::MAX,
        };
        for found in look_up(&self.database, &[lookup]).await?.remove(0) {
            // A collation may take two of the keys for the same, and give a row for each.
            ledger.add(found.row, Some(keys[found.position].0));
        }
        ledger.require_whole()?;
        Ok(ledger)
    }
}

/// Gives the ledger all the rows of a text, or fails.
pub async fn fill(
    ledger: &mut Ledger,
    database: &Database,
    read: &Read,
    params: &[Param],
) -> Result<Remarks> {
    let remarks = read_into(database, Want::Rows, read, params, Limits::WHOLE, ledger).await?;
    ledger.require_whole()?;
    if ledger.seen.result_sets != 1 {
        return Err(Error::invalid(
            "Only a text that gives exactly one result set can be compared.",
            "Compare one SELECT at a time.",
        ));
    }
    if remarks.stopped_early {
        return Err(Error::new(
            Code::Unsupported,
            "Only a part of the rows could be read exactly.",
            "Compare queries that cast text to nvarchar(max), and money to decimal(19,4).",
        ));
    }
    Ok(remarks)
}

/// Says which side an error came from.
pub fn in_source(error: Error) -> Error {
    Error {
        message: format!("In the source: {}", error.message),
        ..error
    }
}
