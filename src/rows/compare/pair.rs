//! A table and its namesake in the source: which columns they share, and how their rows differ.

use std::sync::Arc;

use futures_util::TryFutureExt;

use super::ledger::{BYTES_PER_ROW, Entry, KeyPart, Ledger, Shape, too_many_rows};
use super::merge::{Compared, Differing, entries_at};
use super::report::{ColumnDifference, EXAMPLES, Report, Skipped};
use super::side::{Side, Wanted, in_source};
use crate::call::{Progress, Sides};
use crate::catalog::{Column, ROW_COUNTS, Scope, Writable, amounts, find_column};
use crate::db::Database;
use crate::error::{Code, Error, Result};
use crate::memory::Shortage;
use crate::rows::filter::Filters;
use crate::rows::lookup::VALUES_PER_REQUEST;
use crate::rows::values::Row;
use crate::rows::{TableRows, Tables};
use crate::text::same_name;
use crate::tsql::ObjectName;

/// Past this many, keys are found by reading the whole table.
const MOST_LOOKED_UP_VALUES: usize = 50 * VALUES_PER_REQUEST;

pub struct Pair {
    sides: Sides<Side>,
    /// Positions among the compared columns. With none, the rows are compared as multisets.
    pub key: Vec<usize>,
    not_compared: Vec<Skipped>,
    column_differences: Vec<ColumnDifference>,
    progress: Progress,
}

/// Which rows are compared. A key that either side chooses is matched in the whole of the other.
#[derive(Clone, Copy)]
pub enum Choice<'a> {
    /// With no filters, that is all of them.
    Filters(&'a Filters),
    Keys(&'a [Row]),
}

impl Pair {
    /// The table that a caller's name means on each side, with the number of rows that their metadata shows.
    pub async fn find(
        tables: &Sides<Tables>,
        name: &ObjectName,
    ) -> Result<(Sides<Arc<Writable>>, u64)> {
        let find = async |tables: &Tables, name: &ObjectName| {
            let scope = Scope::Named(std::slice::from_ref(name));
            let counts = async { Ok(ROW_COUNTS.rows(&tables.database, scope).await) };
            let (table, counts) = together!(&tables.database, tables.find(name), counts)?;
            let rows: i64 = amounts(counts.unwrap_or_default()).values().sum();
            Ok::<_, Error>((table, rows as u64))
        };
        let ((here, own_rows), mut theirs) = tokio::try_join!(
            find(&tables.here, name),
            find(&tables.source, name).map_err(in_source)
        )?;
        // A name with no schema may have led to another table there.
        if !same_name(&here.object.schema, &theirs.0.object.schema) {
            theirs = find(&tables.source, &here.object.full_name())
                .await
                .map_err(in_source)?;
        }
        let (source, their_rows) = theirs;
        Ok((Sides { here, source }, own_rows + their_rows))
    }

    /// With no `key`, it takes a table's own.
    pub fn new(
        databases: &Sides,
        tables: Sides<Arc<Writable>>,
        key: &[String],
        progress: &Progress,
    ) -> Result<Self> {
        let side = |database: &Database, table| Side {
            database: database.clone(),
            table,
            columns: Vec::new(),
        };
        let mut pair = Self {
            sides: Sides {
                here: side(&databases.here, tables.here),
                source: side(&databases.source, tables.source),
            },
            key: Vec::new(),
            not_compared: Vec::new(),
            column_differences: Vec::new(),
            progress: progress.clone(),
        };
        pair.match_columns();
        if pair.sides.here.columns.is_empty() {
            return Err(Error::new(
                Code::QueryRefused,
                format!(
                    "The two tables {} share no column that can be compared.",
                    pair.name()
                ),
                "mssql_describe_table shows their columns and masks.",
            ));
        }
        pair.key = match key {
            [] => pair.own_key(),
            names => names
                .iter()
                .map(|name| pair.key_part(name))
                .collect::<Result<_>>()?,
        };
        Ok(pair)
    }

    pub fn name(&self) -> ObjectName {
        self.sides.here.table.object.full_name()
    }

    /// The shape of the rows that it gives, as this side's table has their columns.
    pub fn no_rows(&self) -> TableRows {
        let here = &self.sides.here;
        TableRows::empty(here.table.clone(), here.columns.clone())
    }

    /// The same columns, in the source's table.
    pub fn source_columns(&self) -> Vec<&Column> {
        self.sides.source.compared()
    }

    /// Stops comparing a column that is not part of the key.
    pub fn leave_out(&mut self, position: usize, reason: &'static str) {
        let own = self.sides.here.columns.remove(position);
        self.sides.source.columns.remove(position);
        for at in self.key.iter_mut().filter(|at| **at > position) {
            *at -= 1;
        }
        let column = self.sides.here.table.columns[own].name.clone();
        self.not_compared.push(Skipped { column, reason });
    }

    /// Refuses at once what would fill the memory budget only after a long read.
    pub fn require_room(&self, rows: u64) -> Result<()> {
        let most = self.sides.here.database.admission.memory.most_left();
        if rows.saturating_mul(BYTES_PER_ROW as u64) > most as u64 {
            return Err(too_many_rows(Shortage::TooLarge { most }));
        }
        Ok(())
    }

    pub async fn compare(&self, choice: Choice<'_>) -> Result<Compared> {
        let shape = self.shape();
        let Sides { here, source } = &self.sides;
        let ledgers = match choice {
            Choice::Filters(filters) => {
                let own = here.read(filters, self.ledger(&shape));
                let theirs = source.read(filters, self.ledger(&shape));
                let (here, source) = tokio::try_join!(own, theirs.map_err(in_source))?;
                Sides { here, source }
            }
            Choice::Keys(keys) => {
                let wanted = Wanted::of_keys(&shape, keys.to_vec());
                self.read_wanted([&wanted; 2], choice, || self.ledger(&shape))
                    .await?
            }
        };
        let compared = Compared::of(ledgers).await;
        match choice {
            Choice::Filters([_, ..]) if !self.key.is_empty() => {
                self.match_the_rest(compared, choice).await
            }
            _ => Ok(compared),
        }
    }

    /// The counts, without examples.
    pub fn report(&self, compared: &Compared) -> Report {
        let mut report = Report::of(compared, !self.is_key_unique());
        report.table = Some(self.name().to_string());
        report.column_differences = self.column_differences.clone();
        report.not_compared = self.not_compared.clone();
        let variants = self
            .sides
            .here
            .compared()
            .into_iter()
            .filter(|it| it.sql_type.base() == "sql_variant");
        report
            .not_compared
            .extend(variants.map(|column| Skipped::variant(&column.name)));
        report.judge();
        report
    }

    pub async fn report_with_examples(&self, choice: Choice<'_>) -> Result<Report> {
        let mut compared = self.compare(choice).await?;
        let differing = self
            .first_rows(&mut compared, choice, EXAMPLES, EXAMPLES)
            .await?;
        let mut report = self.report(&compared);
        report.add_examples(&compared, differing);
        Ok(report)
    }

    /// All the rows that differ. Those that only this side has are read only if they are asked for.
    pub async fn differing(
        &self,
        mut compared: Compared,
        choice: Choice<'_>,
        with_only_here: bool,
    ) -> Result<Differing> {
        let only_here = if with_only_here {
            compared.only_here()
        } else {
            0
        };
        let differing = self
            .first_rows(&mut compared, choice, usize::MAX, only_here as usize)
            .await?;
        let found =
            differing.changed.len() + differing.only.here.len() + differing.only.source.len();
        if found as u64 != compared.changed() + compared.only_in_source() + only_here {
            return Err(Error::new(
                Code::Busy,
                format!(
                    "Rows of {} changed while they were being read.",
                    self.name()
                ),
                "Nothing was written. Repeat the call.",
            ));
        }
        Ok(differing)
    }

    /// The columns that hold values of their own, and are not compared.
    pub fn uncopied(&self) -> Vec<Skipped> {
        let mut skipped = self.not_compared.clone();
        let table = &self.sides.here.table;
        skipped.retain(|it| {
            table
                .position_of(&it.column)
                .is_some_and(|at| table.is_stored(&table.columns[at]))
        });
        for difference in &self.column_differences {
            let reason = match difference {
                ColumnDifference { here: None, .. } => "only in the source",
                ColumnDifference { source: None, .. } => "not in the source",
                _ => continue,
            };
            let column = difference.column.clone();
            skipped.push(Skipped { column, reason });
        }
        skipped
    }

    /// Whether an index on each side keeps it so.
    fn is_key_unique(&self) -> bool {
        [&self.sides.here, &self.sides.source].iter().all(|side| {
            let is_in_key = |column: &usize| self.key.iter().any(|&at| side.columns[at] == *column);
            side.table.is_key_unique && side.table.key.iter().all(is_in_key)
        })
    }

    fn match_columns(&mut self) {
        let Sides { here, source } = &mut self.sides;
        let mut is_paired = vec![false; source.table.columns.len()];
        for (own_at, own) in here.table.columns.iter().enumerate() {
            let their_at = source.table.position_of(&own.name);
            // Of two names that differ only in letter case, the one that is spelled alike is the namesake.
            let is_mutual = |&at: &usize| {
                here.table.position_of(&source.table.columns[at].name) == Some(own_at)
            };
            let Some(their_at) = their_at.filter(is_mutual) else {
                self.column_differences
                    .push(ColumnDifference::of_tables(Some(own), None));
                continue;
            };
            is_paired[their_at] = true;
            let theirs = &source.table.columns[their_at];
            if !is_same_type(own, theirs) {
                self.column_differences
                    .push(ColumnDifference::of_tables(Some(own), Some(theirs)));
            }
            match obstacle(&here.table, own).or_else(|| obstacle(&source.table, theirs)) {
                Some(reason) => self.not_compared.push(Skipped {
                    column: own.name.clone(),
                    reason,
                }),
                None => {
                    here.columns.push(own_at);
                    source.columns.push(their_at);
                }
            }
        }
        for (theirs, _) in source
            .table
            .columns
            .iter()
            .zip(is_paired)
            .filter(|(_, it)| !it)
        {
            self.column_differences
                .push(ColumnDifference::of_tables(None, Some(theirs)));
        }
    }

    fn own_key(&self) -> Vec<usize> {
        let key_of = |side: &Side| {
            let position = |column: &usize| side.columns.iter().position(|at| at == column);
            let key: Vec<usize> = side.table.key.iter().map(position).collect::<Option<_>>()?;
            (!key.is_empty()).then_some(key)
        };
        let key = key_of(&self.sides.here).or_else(|| key_of(&self.sides.source));
        key.unwrap_or_default()
    }

    fn key_part(&self, typed: &str) -> Result<usize> {
        let here = &self.sides.here;
        let column = find_column(&here.table.object, &here.table.columns, typed)?;
        if let Some(position) = here.compared().iter().position(|it| it.id == column.id) {
            return Ok(position);
        }
        let skipped = self.not_compared.iter().find(|it| it.column == column.name);
        let reason = skipped.map_or("not in the source", |it| it.reason);
        Err(Error::invalid(
            format!(
                "{} is {reason}, so it cannot be part of the key.",
                column.name
            ),
            "Name other columns in `key`, or leave it out.",
        ))
    }

    fn shape(&self) -> Arc<Shape> {
        let (own, theirs) = (self.sides.here.compared(), self.sides.source.compared());
        let part = |&at: &usize| KeyPart {
            name: own[at].name.clone(),
            ignores_case: own[at].ignores_case() && theirs[at].ignores_case(),
        };
        Shape::new(None, self.key.iter().map(part).collect())
    }

    fn ledger(&self, shape: &Arc<Shape>) -> Ledger {
        let memory = &self.sides.here.database.admission.memory;
        Ledger::new(shape, memory, self.progress.clone())
    }

    /// A row that passed the filters on one side may be in the other with values that do not.
    async fn match_the_rest(&self, compared: Compared, choice: Choice<'_>) -> Result<Compared> {
        let Compared {
            mut ledgers,
            differences,
        } = compared;
        let shape = ledgers.here.shape().clone();
        if !self.is_key_unique() {
            // Even a key that was matched may have a twin outside the filters.
            let [own, theirs] = [&ledgers.here, &ledgers.source]
                .map(|side| Wanted::of_entries(side, &side.seen.entries, self.most_keys(choice)));
            drop(ledgers);
            let all = own.and(theirs);
            return Ok(Compared::of(
                self.read_wanted([&all; 2], choice, || self.ledger(&shape))
                    .await?,
            )
            .await);
        }
        let absent_from = |own: &Ledger, other: &Ledger, unmatched: &[u32]| {
            let mut entries = entries_at(other, unmatched.iter());
            entries.retain(|it| {
                own.seen
                    .entries
                    .binary_search_by_key(&it.key, |own| own.key)
                    .is_err()
            });
            Wanted::of_entries(other, &entries, self.most_keys(choice))
        };
        let here = absent_from(&ledgers.here, &ledgers.source, &differences.only.source);
        let source = absent_from(&ledgers.source, &ledgers.here, &differences.only.here);
        let found = self
            .read_wanted([&here, &source], choice, || self.ledger(&shape))
            .await?;
        ledgers.here.absorb(found.here)?;
        ledgers.source.absorb(found.source)?;
        Ok(Compared::of(ledgers).await)
    }

    /// Reads again those that were not kept.
    async fn first_rows(
        &self,
        compared: &mut Compared,
        choice: Choice<'_>,
        most: usize,
        most_only_here: usize,
    ) -> Result<Differing> {
        let entries = compared.first_entries(most, most_only_here);
        let lacking = |ledger: &Ledger, mut entries: Vec<Entry>| {
            entries.retain(|entry| ledger.row_of(entry).is_none());
            Wanted::of_entries(ledger, &entries, self.most_keys(choice))
        };
        let ledgers = &mut compared.ledgers;
        let wanted = [
            lacking(&ledgers.here, entries.here),
            lacking(&ledgers.source, entries.source),
        ];
        let shape = ledgers.here.shape().clone();
        let ledger = || self.ledger(&shape).keeping_all_rows();
        let found = self.read_wanted(wanted.each_ref(), choice, ledger).await?;
        ledgers.here.keep_rows_of(found.here)?;
        ledgers.source.keep_rows_of(found.source)?;
        Ok(compared.first_rows(most, most_only_here))
    }

    /// How many keys are worth looking up. A table that was read whole once can be read whole again.
    fn most_keys(&self, choice: Choice) -> usize {
        let values = match choice {
            Choice::Filters([]) => VALUES_PER_REQUEST,
            _ => MOST_LOOKED_UP_VALUES,
        };
        values.checked_div(self.key.len()).unwrap_or(0)
    }

    /// `wanted` is for this side, and for the source.
    async fn read_wanted(
        &self,
        wanted: [&Wanted; 2],
        choice: Choice<'_>,
        ledger: impl Fn() -> Ledger,
    ) -> Result<Sides<Ledger>> {
        let filters = match choice {
            Choice::Filters(filters) if self.key.is_empty() => filters,
            _ => &[],
        };
        let Sides { here, source } = &self.sides;
        let own = here.read_wanted(&self.key, wanted[0], filters, ledger());
        let theirs = source.read_wanted(&self.key, wanted[1], filters, ledger());
        let (here, source) = tokio::try_join!(own, theirs.map_err(in_source))?;
        Ok(Sides { here, source })
    }
}

fn obstacle(table: &Writable, column: &Column) -> Option<&'static str> {
    if column.mask.is_some() {
        Some("masked")
    } else if table.is_disguised(column) {
        Some("masked or encrypted by the server")
    } else if !table.is_stored(column) {
        Some("filled in by a server")
    } else {
        None
    }
}

fn is_same_type(own: &Column, theirs: &Column) -> bool {
    let [own_collation, their_collation] =
        [own, theirs].map(|it| it.collation.as_deref().unwrap_or_default());
    own.sql_type.declaration() == theirs.sql_type.declaration()
        && same_name(own_collation, their_collation)
        && own.is_computed == theirs.is_computed
}
