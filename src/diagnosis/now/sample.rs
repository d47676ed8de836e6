//! A query's rows in both samples, and the time between them.

use jiff::civil::DateTime;
use serde::Deserialize;

use crate::catalog::{Answers, Query, Row, impl_row, query};
use crate::diagnosis::check::CheckRun;
use crate::error::{Error, Result};

pub const CLOCK: Query<Clock> = query!(diagnosis, "clock");

#[derive(Deserialize)]
pub struct Clock {
    utc: String,
    cores: f64,
}

impl_row!(Clock, about nothing);

pub struct Samples<T> {
    pub before: T,
    pub after: T,
    pub seconds: f64,
}

pub fn rows<T: Row>(run: &mut CheckRun, query: &Query<T>) -> Result<Samples<Vec<T>>> {
    // The checks that need no first sample stand, whatever became of it.
    let first = run
        .earlier
        .rows(query)
        .and_then(|rows| Ok((rows, time_of(&run.earlier)?)));
    let (before, start) = first
        .map_err(|error| Error::internal(format!("The first sample failed: {}", error.message)))?;
    let (after, end) = (run.rows(query)?, time_of(&run.answers)?);
    let seconds = end.duration_since(start).as_secs_f64();
    if seconds <= 0.0 {
        return Err(Error::internal("The server's clock went back."));
    }
    let end = end.strftime("%Y-%m-%dT%H:%M:%SZ");
    run.covers = Some(format!("The {seconds:.1} s up to {end}."));
    Ok(Samples {
        before,
        after,
        seconds,
    })
}

/// For a query that gives one row.
pub fn row<T: Row>(run: &mut CheckRun, query: &Query<T>) -> Result<Samples<T>> {
    let mut samples = rows(run, query)?;
    let both = samples.before.pop().zip(samples.after.pop());
    let (before, after) = both.ok_or_else(|| Error::internal("The server returned no row."))?;
    Ok(Samples {
        before,
        after,
        seconds: samples.seconds,
    })
}

pub fn cores(run: &CheckRun) -> Result<f64> {
    Ok(run.row(&CLOCK)?.cores.max(1.0))
}

/// How much a total has grown. One that has shrunk was cleared, or is another server's after a failover.
pub fn growth(before: f64, after: f64) -> Result<f64> {
    if after < before {
        return Err(Error::internal(
            "The server's counters were reset between the samples. Ask again.",
        ));
    }
    Ok(after - before)
}

fn time_of(answers: &Answers) -> Result<DateTime> {
    let clock = answers.rows(&CLOCK)?.pop();
    let time = clock.and_then(|clock| clock.utc.parse().ok());
    time.ok_or_else(|| Error::internal("The server did not tell its time."))
}
