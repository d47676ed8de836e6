//! A lookup confirms a guess at a masked value, so each is counted and audited before it is sent.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use crate::error::{Code, Error, Result};
use crate::identity::Caller;
use crate::sync::locked;
use crate::telemetry::audit::{Audit, Event, Subject};

const MOST_VALUES: usize = 100;
const PERIOD: Duration = Duration::from_secs(60);

/// When each caller looked up each of their values in the latest period.
#[derive(Default)]
pub struct RecentLookups(Mutex<HashMap<Caller, VecDeque<Instant>>>);

/// What one call needs to make lookups.
pub struct Lookups {
    pub recent: Arc<RecentLookups>,
    pub audit: Audit,
    pub subject: Subject,
}

impl Lookups {
    pub(super) async fn admit(&self, values: usize, columns: &str) -> Result<()> {
        let Self { audit, subject, .. } = self;
        if let Err(error) = self.recent.add(&subject.user, values) {
            audit.report(subject, Event::Refusal, None, error.code.name());
            return Err(error);
        }
        let result = format!("{values} of {columns}");
        audit.record(subject, Event::Lookup, None, &result).await
    }
}

impl RecentLookups {
    fn add(&self, caller: &Caller, values: usize) -> Result<()> {
        let limit = format!("A caller may look up {MOST_VALUES} masked values a minute");
        if values > MOST_VALUES {
            return Err(Error::new(
                Code::QueryRefused,
                format!("{limit}, and this query has {values}."),
                "Look up only those that are needed.",
            ));
        }
        let now = Instant::now();
        let mut all = locked(&self.0);
        all.retain(|_, times| {
            times.retain(|&time| now - time < PERIOD);
            !times.is_empty()
        });
        let times = all.entry(caller.clone()).or_default();
        if let Some(last_to_go) = (times.len() + values).checked_sub(MOST_VALUES + 1) {
            let seconds = (PERIOD - (now - times[last_to_go])).as_secs() + 1;
            return Err(Error::new(
                Code::Busy,
                format!("{limit}."),
                format!("Nothing was run. Try again in {seconds} s."),
            ));
        }
        times.extend(std::iter::repeat_n(now, values));
        Ok(())
    }
}

/// A plan's estimates come from the histogram, whose steps are real values.
pub(super) fn has_no_plan() -> Error {
    Error::new(
        Code::QueryRefused,
        "A query that looks up a masked value gets no plan, whose estimates would tell of other values.",
        "Leave out that condition, or filter by an unmasked key.",
    )
}

/// An error's text could quote the real value that was compared.
pub(super) fn withheld(error: Error) -> Error {
    let Some(number) = error.number else {
        return error;
    };
    Error {
        message: format!(
            "The server gave error {number}. Its text is withheld, since the query looks up a masked value."
        ),
        hint: "Run it without that condition to see the error.".to_owned(),
        ..error
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_caller_gets_a_hundred_values_in_any_minute() {
        let recent = RecentLookups::default();
        let add = |values| {
            recent
                .add(&Caller::local(), values)
                .map_err(|it| (it.code, it.hint))
        };
        assert_eq!(add(101).unwrap_err().0, Code::QueryRefused);
        assert_eq!(add(60), Ok(()));
        tokio::time::advance(Duration::from_secs(40)).await;
        assert_eq!(add(40), Ok(()));
        let hint = "Nothing was run. Try again in 21 s.".to_owned();
        assert_eq!(add(1), Err((Code::Busy, hint)));
        tokio::time::advance(Duration::from_secs(21)).await;
        assert_eq!(add(61).unwrap_err().0, Code::Busy);
        assert_eq!(add(60), Ok(()));
    }
}
