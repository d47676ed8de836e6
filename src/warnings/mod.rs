//! The ways in which a query that runs is probably wrong. Pure: it gives suspects, and the SQL that would confirm them.
//!
//! A model obeys a false warning, so each rule stays silent wherever it is unsure.

mod conditions;
mod integers;
mod joins;
mod missing_values;
mod nulls;
mod probe;
mod repeats;
mod review;
mod screen;
mod tables;
#[cfg(test)]
mod tests;
mod times;

pub use self::probe::{Probes, Suspect};
pub use self::review::{Outcome, Ran};
pub use self::screen::may_apply;
pub use self::tables::Tables;

use self::review::Review;
use crate::analysis::Analysis;
use crate::tsql::Outline;

/// They are not all that there are while `tables` has names missing.
pub fn suspects(ran: &Ran, tables: &Tables) -> Vec<Suspect> {
    let outlines: Vec<&Outline> = ran.batches.iter().map(|batch| &**batch).collect();
    let analysis = Analysis::of(&outlines, tables);
    if analysis.is_cut_short {
        return Vec::new();
    }
    let mut review = Review::new(ran, tables, &analysis);
    // Those that explain a missing answer come first, since only so many are probed.
    nulls::not_in_null(&mut review);
    joins::unrelated_join(&mut review);
    missing_values::no_such_value(&mut review);
    repeats::repeated_rows(&mut review);
    nulls::nulls_left_out(&mut review);
    times::time_of_day(&mut review);
    joins::outer_join_undone(&mut review);
    integers::integer_math(&mut review);
    for suspect in &mut review.suspects {
        suspect.add_aliases(&analysis, tables);
    }
    review.suspects
}
