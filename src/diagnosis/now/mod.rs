//! What is slow at this moment. Most of the server's counters are totals, so two samples are taken, and compared.

mod cpu;
mod files;
mod memory;
mod sample;
mod tempdb;
mod waits;

use super::activity;
use super::check::Check;
use crate::catalog::Sql;

/// Within a severity, findings come in this order: first what stops others, and last what only describes the load.
pub(super) const CHECKS: [Check; 7] = [
    activity::REQUESTS,
    memory::CHECK,
    tempdb::CHECK,
    cpu::CPU,
    files::CHECK,
    cpu::BATCHES,
    waits::CHECK,
];
pub(super) const ON_AZURE: [Check; 7] = [
    activity::REQUESTS,
    memory::CHECK,
    tempdb::CHECK,
    cpu::TIER,
    files::CHECK,
    cpu::BATCHES,
    waits::CHECK,
];

/// A check that reads the clock compares two samples.
pub(super) fn compares_samples(check: &Check) -> bool {
    let is_clock = |sql: &Sql| sql.name == sample::CLOCK.sql.name;
    check.queries.iter().any(is_clock)
}
