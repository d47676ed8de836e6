//! The limits on a script's `GO` lines.

use super::refusal::{Reason, Refusal, Result};
use crate::tsql::Batches;

pub const MAX_BATCHES: usize = 1_000;

pub fn checked_batches(text: &str) -> Result<Batches> {
    let batches = Batches::of(text)?;
    for (earlier, separator) in batches.separators().enumerate() {
        let reason = if separator.repeats {
            Reason::RepeatedBatch
        } else if earlier == MAX_BATCHES {
            Reason::TooManyBatches { most: MAX_BATCHES }
        } else {
            continue;
        };
        return Err(Refusal::At {
            found: "`GO`".to_owned(),
            place: batches.place(separator),
            reason,
        });
    }
    Ok(batches)
}
