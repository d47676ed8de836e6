//! Compares the results of two queries.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::ledger::{Entry, KeyPart, Ledger, Shape};
use super::merge::Compared;
use super::report::{ColumnDifference, EXAMPLES, Report, Skipped};
use super::side::fill;
use crate::call::{Params, Progress, Sides, check, mend};
use crate::db::Database;
use crate::driver::{Column, Param};
use crate::error::{Code, Error, Result};
use crate::guard::Read;
use crate::text::{position_among, same_name};
use crate::tsql::may_vary;

/// A caller's text that the guard has accepted.
pub struct Query<'a> {
    /// The argument that gave it.
    argument: &'static str,
    database: &'a Database,
    text: &'a str,
    read: Read,
    params: Vec<Param>,
}

pub struct Outcome {
    pub report: Report,
    /// How long each took to give its last row.
    pub times: Sides<Duration>,
    /// Whether the rows came in the same order, if they are equal.
    pub same_order: Option<bool>,
}

struct Run {
    ledger: Ledger,
    time: Duration,
    masked: Vec<String>,
}

impl<'a> Query<'a> {
    pub async fn check(
        argument: &'static str,
        database: &'a Database,
        text: &'a str,
        params: &Params,
    ) -> Result<Self> {
        let checking = async {
            let read = check::read(database, text).await?;
            Ok((params.typed(read.placeholders())?, read))
        };
        let (params, read) = checking
            .await
            .map_err(|error| in_argument(argument, error))?;
        Ok(Self {
            argument,
            database,
            text,
            read,
            params,
        })
    }

    async fn run(&self, mut ledger: Ledger) -> Result<Run> {
        // A login is no part of a query's time.
        self.database.server().await?;
        let started = Instant::now();
        match fill(&mut ledger, self.database, &self.read, &self.params).await {
            Ok(remarks) => Ok(Run {
                ledger,
                time: started.elapsed(),
                masked: remarks.masked,
            }),
            Err(error) => {
                let error = mend::read_error(self.database, error, self.text, &self.read).await;
                Err(in_argument(self.argument, error))
            }
        }
    }

    /// Whether a second run gives the same rows. `first` then keeps the wanted ones whole.
    async fn is_stable(
        &self,
        first: &mut Ledger,
        wanted: &[Entry],
        ledger: Ledger,
    ) -> Result<bool> {
        let lacking = wanted.iter().filter(|entry| first.row_of(entry).is_none());
        let lacking: HashSet<u64> = lacking.map(|entry| entry.key).collect();
        let second = self
            .run(ledger.only_for(Arc::new(lacking)).keeping_all_rows())
            .await?;
        let is_stable = second.ledger.seen.sum == first.seen.sum;
        first.keep_rows_of(second.ledger)?;
        Ok(is_stable)
    }
}

pub async fn queries(
    both: &Sides<Query<'_>>,
    key: &[String],
    progress: &Progress,
) -> Result<Outcome> {
    let Sides { here, source } = both;
    let ledger =
        |shape: &Arc<Shape>| Ledger::new(shape, &here.database.admission.memory, progress.clone());
    let mut shape = shape_of(None, key);
    let mut runs = tokio::try_join!(here.run(ledger(&shape)), source.run(ledger(&shape)))?;
    let (shared, column_differences) =
        match_columns(&runs.0.ledger.seen.columns, &runs.1.ledger.seen.columns)?;
    if shared.is_some() {
        drop(runs);
        shape = shape_of(shared, key);
        runs = tokio::try_join!(here.run(ledger(&shape)), source.run(ledger(&shape)))?;
    }
    let (own, theirs) = runs;
    let has_same_order = own.ledger.seen.order == theirs.ledger.seen.order;
    let masked: BTreeSet<String> = own.masked.into_iter().chain(theirs.masked).collect();
    let mut compared = Compared::of(Sides {
        here: own.ledger,
        source: theirs.ledger,
    })
    .await;
    if compared.has_differences() {
        require_same_tokens(both, &masked).await?;
    }

    let mut report = Report::of(&compared, true);
    if compared.has_differences() || may_vary(here.text) || may_vary(source.text) {
        let wanted = compared.first_entries(EXAMPLES, EXAMPLES);
        let ledgers = &mut compared.ledgers;
        let (is_own_stable, is_theirs_stable) = tokio::try_join!(
            here.is_stable(&mut ledgers.here, &wanted.here, ledger(&shape)),
            source.is_stable(&mut ledgers.source, &wanted.source, ledger(&shape)),
        )?;
        for (query, is_stable) in [(here, is_own_stable), (source, is_theirs_stable)] {
            if !is_stable {
                report.unstable.push(query.argument);
            }
        }
    }
    let reason = "masked, so only its masked values were compared";
    report.not_compared = masked
        .into_iter()
        .map(|column| Skipped { column, reason })
        .collect();
    let variants = compared
        .ledgers
        .here
        .seen
        .columns
        .iter()
        .filter(|it| it.type_name == "sql_variant");
    report
        .not_compared
        .extend(variants.map(|column| Skipped::variant(&column.name)));
    report.column_differences = column_differences;
    report.add_examples(&compared, compared.first_rows(EXAMPLES, EXAMPLES));
    report.judge();
    Ok(Outcome {
        same_order: report.equal.then_some(has_same_order),
        report,
        times: Sides {
            here: own.time,
            source: theirs.time,
        },
    })
}

fn shape_of(columns: Option<Vec<String>>, key: &[String]) -> Arc<Shape> {
    let part = |name: &String| KeyPart {
        name: name.trim().trim_matches(['[', ']']).to_owned(),
        ignores_case: false,
    };
    Shape::new(columns, key.iter().map(part).collect())
}

/// Columns are paired by their positions, unless their number differs or a name has moved. Then this also gives the
/// names that both results have.
fn match_columns(
    here: &[Column],
    source: &[Column],
) -> Result<(Option<Vec<String>>, Vec<ColumnDifference>)> {
    let position_in = |columns: &[Column], column: &Column| {
        let names = columns.iter().map(|it| it.name.as_str());
        position_among(names, &column.name).filter(|_| !column.name.is_empty())
    };
    let has_moved = |(own, theirs): (&Column, &Column)| {
        !same_name(&own.name, &theirs.name) && position_in(source, own).is_some()
    };
    if here.len() == source.len() && !here.iter().zip(source).any(has_moved) {
        let pairs = here.iter().zip(source);
        let differences = pairs.filter_map(|(own, theirs)| difference(Some(own), Some(theirs)));
        return Ok((None, differences.collect()));
    }
    let (mut shared, mut differences) = (Vec::new(), Vec::new());
    let mut is_paired = vec![false; source.len()];
    for own in here {
        let their_at = position_in(source, own).filter(|&at| !is_paired[at]);
        differences.extend(difference(Some(own), their_at.map(|at| &source[at])));
        if let Some(at) = their_at {
            is_paired[at] = true;
            shared.push(own.name.clone());
        }
    }
    for (theirs, _) in source.iter().zip(is_paired).filter(|(_, it)| !it) {
        differences.extend(difference(None, Some(theirs)));
    }
    if shared.is_empty() {
        return Err(Error::invalid(
            format!(
                "One result has {} columns and the other {}, and they share no name.",
                here.len(),
                source.len()
            ),
            "Select the same columns in both.",
        ));
    }
    if differences.is_empty() {
        let names = |columns: &[Column]| {
            Vec::from_iter(columns.iter().map(|it| it.name.as_str())).join(", ")
        };
        differences.push(ColumnDifference {
            column: "their order".to_owned(),
            here: Some(names(here)),
            source: Some(names(source)),
        });
    }
    Ok((Some(shared), differences))
}

fn difference(here: Option<&Column>, source: Option<&Column>) -> Option<ColumnDifference> {
    let name = &here.or(source)?.name;
    let described = |column: &Column| match column.name.as_str() {
        other if same_name(other, name) => column.type_name.clone(),
        "" => format!("{}, with no name", column.type_name),
        other => format!("{}, named {other}", column.type_name),
    };
    let (here, source) = (here.map(described), source.map(described));
    (here != source).then(|| ColumnDifference {
        column: name.clone(),
        here,
        source,
    })
}

/// Each database has tokens of its own, so rows that show one would all seem to differ.
async fn require_same_tokens(both: &Sides<Query<'_>>, masked: &BTreeSet<String>) -> Result<()> {
    let (here, source) = (both.here.database, both.source.database);
    let is_one_database = here.connection_name() == source.connection_name()
        && here.server().await?.database == source.server().await?.database;
    if masked.is_empty() || is_one_database {
        return Ok(());
    }
    let names = Vec::from_iter(masked.iter().map(String::as_str)).join(", ");
    Err(Error::new(
        Code::QueryRefused,
        format!(
            "Masked values cannot be compared between two databases, and these queries use {names}."
        ),
        "Leave those columns out of both, or compare the tables with `rows`, which skips masked columns.",
    ))
}

fn in_argument(argument: &str, error: Error) -> Error {
    Error {
        message: format!("In `{argument}`: {}", error.message),
        ..error
    }
}
