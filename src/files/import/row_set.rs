//! Numbers of rows, for a notice to name. Only as many are kept as it lists.

use std::fmt;
use std::ops::RangeInclusive;

const LISTED_RUNS: usize = 10;

#[derive(Default)]
pub struct RowSet(Vec<RangeInclusive<u32>>);

impl RowSet {
    /// Rows must come in their order.
    pub fn add(&mut self, row: u32) {
        if let Some(last) = self.0.last_mut()
            && *last.end() + 1 == row
        {
            *last = *last.start()..=row;
        } else if self.0.len() <= LISTED_RUNS {
            self.0.push(row..=row);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for RowSet {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let runs = self.0.iter().map(|run| match (run.start(), run.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first} to {last}"),
        });
        out.write_str(&first_of(runs))
    }
}

/// The start of a list that may be long.
pub fn first_of(mut items: impl Iterator<Item = String>) -> String {
    let listed: Vec<String> = items.by_ref().take(LISTED_RUNS).collect();
    let rest = if items.next().is_some() {
        " and more"
    } else {
        ""
    };
    listed.join(", ") + rest
}
