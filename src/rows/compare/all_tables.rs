//! Compares the rows of every table, for as long as the call has time.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::pair::{Choice, Pair};
use super::report::Report;
use super::side::in_source;
use crate::call::{Progress, Sides};
use crate::catalog::{Gaps, Kind, Measures, Object, Writable, all_objects, few_at_a_time};
use crate::db::Database;
use crate::db::names::Schema;
use crate::error::{Code, Error, Result};
use crate::rows::Tables;
use crate::tsql::ObjectName;

/// Each takes a socket on both sides.
const TABLES_AT_ONCE: usize = 2;
/// For the reply, once the time for comparing has ended.
const RESERVE: Duration = Duration::from_millis(500);

#[derive(Default, Serialize)]
pub struct AllTables {
    /// It is true only if every table was compared.
    equal: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tables_only_here: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tables_only_in_source: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_reached: Vec<String>,
    #[serde(flatten)]
    gaps: Gaps,
    pub tables: Vec<Report>,
}

/// A table that both sides have.
struct Shared {
    names: Sides<ObjectName>,
    /// Of both sides, by their metadata.
    rows: u64,
}

pub async fn all_tables(
    databases: &Sides,
    schema: &Schema,
    progress: &Progress,
) -> Result<AllTables> {
    let source = async { listing(&databases.source).await.map_err(in_source) };
    let (mut own, mut theirs) = tokio::try_join!(listing(&databases.here), source)?;
    schema.require_among(
        own.iter()
            .chain(&theirs)
            .map(|(table, _)| table.schema.as_str()),
    )?;
    own.retain(|(table, _)| schema.holds(table));
    theirs.retain(|(table, _)| schema.holds(table));

    let mut all = AllTables::default();
    let mut shared = all.pair_by_name(own, theirs);
    // One large table must not keep all the others from being reached.
    shared.sort_by_key(|table| table.rows);
    let hurried =
        |database: &Database| database.within(database.time_left().saturating_sub(RESERVE));
    let databases = Sides {
        here: hurried(&databases.here),
        source: hurried(&databases.source),
    };
    for part in shared.chunks(Writable::PER_REQUEST) {
        for (table, outcome) in part
            .iter()
            .zip(compare_each(&databases, part, progress).await)
        {
            all.add(&table.names.here, outcome)?;
        }
        progress.report(format!(
            "{} of {} tables so far.",
            all.tables.len(),
            shared.len()
        ));
    }
    all.tables
        .sort_by_key(|report| (report.equal, report.table.clone()));
    all.equal = all.tables.iter().filter(|report| report.equal).count() == shared.len()
        && all.tables_only_here.is_empty()
        && all.tables_only_in_source.is_empty();
    Ok(all)
}

/// Each table, with its rows.
async fn listing(database: &Database) -> Result<Vec<(Object, u64)>> {
    let mut gaps = Gaps::default();
    let (objects, measures) = together!(
        database,
        all_objects(database),
        Measures::load(database, false, &mut gaps)
    )?;
    let with_rows = |table: Object| {
        let rows = measures.rows.get(&table.id).copied().unwrap_or(0);
        (table, rows as u64)
    };
    Ok(objects
        .into_iter()
        .filter(|it| it.kind == Kind::Table)
        .map(with_rows)
        .collect())
}

async fn compare_each(
    databases: &Sides,
    part: &[Shared],
    progress: &Progress,
) -> Vec<Result<Report>> {
    let (own, theirs) = (Tables::of(&databases.here), Tables::of(&databases.source));
    let loading = tokio::try_join!(
        own.load(part.iter().map(|it| it.names.here.clone()).collect()),
        theirs.load(part.iter().map(|it| it.names.source.clone()).collect()),
    );
    if let Err(error) = loading {
        return part.iter().map(|_| Err(error.clone())).collect();
    }
    let mut comparisons = Vec::new();
    for table in part {
        let found = own
            .get(&table.names.here)
            .zip(theirs.get(&table.names.source));
        comparisons.push(async move {
            let (here, source) =
                found.ok_or_else(|| Error::new(Code::NotFound, "It cannot be read.", ""))?;
            let pair = Pair::new(databases, Sides { here, source }, &[], progress)?;
            pair.require_room(table.rows)?;
            Ok(pair.report(&pair.compare(Choice::Filters(&[])).await?))
        });
    }
    few_at_a_time(TABLES_AT_ONCE, comparisons).await
}

impl AllTables {
    fn pair_by_name(&mut self, own: Vec<(Object, u64)>, theirs: Vec<(Object, u64)>) -> Vec<Shared> {
        let folded = |name: &ObjectName| name.to_string().to_lowercase();
        let mut unpaired: BTreeMap<String, Vec<(ObjectName, u64)>> = BTreeMap::new();
        for (table, rows) in theirs {
            let name = table.full_name();
            unpaired
                .entry(folded(&name))
                .or_default()
                .push((name, rows));
        }
        let mut shared = Vec::new();
        for (table, own_rows) in own {
            let here = table.full_name();
            let namesakes = unpaired.entry(folded(&here)).or_default();
            if namesakes.is_empty() {
                self.tables_only_here.push(here.to_string());
                continue;
            }
            let exact = namesakes.iter().position(|(name, _)| *name == here);
            let (source, their_rows) = namesakes.remove(exact.unwrap_or(0));
            shared.push(Shared {
                names: Sides { here, source },
                rows: own_rows + their_rows,
            });
        }
        let rest = unpaired.into_values().flatten();
        self.tables_only_in_source = rest.map(|(name, _)| name.to_string()).collect();
        shared
    }

    /// A fault of a connection fails the call, and any other only its table.
    fn add(&mut self, name: &ObjectName, outcome: Result<Report>) -> Result<()> {
        match outcome {
            Ok(report) => self.tables.push(report),
            Err(error) if error.is_deadline() => self.not_reached.push(name.to_string()),
            Err(error)
                if matches!(
                    error.code,
                    Code::Unavailable | Code::LoginFailed | Code::Certificate
                ) =>
            {
                return Err(error);
            }
            Err(error) => self.gaps.add(&name.to_string(), error.message, None),
        }
        Ok(())
    }
}
