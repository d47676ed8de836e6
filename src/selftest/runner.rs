//! Runs checks one after another, and keeps their lines.

use std::time::Duration;

use tokio::time::timeout;

use super::bench::Bench;
use super::verdict::{Check, Flaw, Line, Outcome};

/// One check may take this part of the whole time, so that one which hangs leaves time for the rest.
const SHARES: u32 = 8;

pub(super) struct Runner<'a> {
    pub bench: &'a Bench,
    time_for_each: Duration,
    lines: Vec<Line>,
    /// How many checks came after the deadline.
    not_run: usize,
    show: &'a dyn Fn(&Line),
}

impl<'a> Runner<'a> {
    pub fn new(bench: &'a Bench, time: Duration, show: &'a dyn Fn(&Line)) -> Self {
        Self {
            bench,
            time_for_each: time / SHARES,
            lines: Vec::new(),
            not_run: 0,
            show,
        }
    }

    pub fn finish(mut self) -> Vec<Line> {
        if self.not_run > 0 {
            let reason = format!(
                "{} checks were not run in time. --query-timeout 300 allows more.",
                self.not_run
            );
            self.add("selftest/time", Err(Flaw::Untrue(reason)));
        }
        self.lines
    }

    /// Gives whether it passed. Dropping a check that runs out of time stops it on the server too.
    pub async fn check(&mut self, name: &str, work: impl Future<Output = Check>) -> bool {
        let time = self.bench.database.time_left().min(self.time_for_each);
        if time.is_zero() {
            self.not_run += 1;
            return false;
        }
        let outcome = timeout(time, Box::pin(work)).await;
        let late = || Err(Flaw::Untrue("It did not end in time.".to_owned()));
        self.add(name, outcome.unwrap_or_else(|_| late()))
    }

    pub fn add(&mut self, name: &str, checked: Check) -> bool {
        let line = Line::of(name, checked, &self.bench.server);
        (self.show)(&line);
        let has_passed = line.result == Outcome::Pass;
        self.lines.push(line);
        has_passed
    }
}
