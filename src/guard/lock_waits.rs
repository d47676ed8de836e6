//! A text may shorten its waits for locks, and may not lengthen them.

use std::time::Duration;

use super::refusal::{Reason, Refusal};
use crate::tsql::{Kind, Outline, Setting};

/// The time that a `SET LOCK_TIMEOUT` gives as a plain number.
pub(super) fn lock_wait(setting: &Setting) -> Option<Duration> {
    match setting {
        Setting::Value { name, value } if name == "LOCK_TIMEOUT" => {
            value.parse().ok().map(Duration::from_millis)
        }
        _ => None,
    }
}

/// The refusal of a batch that would wait longer than this. A module's body runs later, and may wait as it likes.
pub fn refusal_of_long_wait(outline: &Outline, longest: Duration) -> Option<Refusal> {
    if outline.module().is_some() {
        return None;
    }
    let too_long = outline.statements().iter().find(|statement| {
        matches!(&statement.kind, Kind::Set(setting) if lock_wait(setting) > Some(longest))
    })?;
    let most_milliseconds = longest.as_millis() as u64;
    let reason = Reason::LongLockWait { most_milliseconds };
    Some(reason.at(too_long.verb).refusal(outline))
}
