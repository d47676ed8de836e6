//! The period that a Query Store topic speaks for.

use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};
use serde::Deserialize;

use crate::catalog::{Query, Scope, Source, impl_row, is_local, query};
use crate::error::{Error, Result};

pub(super) const LOCAL_TIME: Query<LocalTime> = query!(diagnosis, "local_time");

/// Two weeks before the first of these is still a time that the server has.
const YEARS: std::ops::RangeInclusive<i16> = 1900..=9000;

/// The ends of a period, as the caller wrote them.
#[derive(Clone, Copy, Default)]
pub struct Period<'a> {
    pub since: Option<&'a str>,
    pub until: Option<&'a str>,
}

/// Both ends have the server's present offset.
pub struct Window {
    pub starts: ZonedDateTime,
    pub ends: ZonedDateTime,
}

#[derive(Deserialize)]
pub(super) struct LocalTime {
    local_time: String,
}

impl_row!(LocalTime, about nothing);

impl Period<'_> {
    pub fn is_given(&self) -> bool {
        self.since.is_some() || self.until.is_some()
    }
}

impl Window {
    /// Without `since`, it is `days` long. A server that does not tell its time is taken to keep ours, in UTC.
    pub(super) async fn load(source: &impl Source, period: Period<'_>, days: i64) -> Result<Self> {
        let told = match LOCAL_TIME.rows(source, Scope::All).await {
            Ok(mut rows) => rows.pop().and_then(|row| with_offset(&row.local_time)),
            Err(error) if is_local(&error) => None,
            Err(error) => return Err(error),
        };
        let now = told.unwrap_or_else(|| Timestamp::now().to_zoned_datetime(TimeZone::UTC));
        Self::at(&now, period, days)
    }

    pub(super) fn at(now: &ZonedDateTime, period: Period, days: i64) -> Result<Self> {
        let ends = match period.until {
            Some(typed) => moment("until", typed, now)?,
            None => now.clone(),
        };
        let starts = match period.since {
            Some(typed) => moment("since", typed, now)?,
            None => ends.saturating_sub(Span::new().days(days)),
        };
        let window = Self { starts, ends };
        if window.starts >= window.ends {
            return Err(Error::invalid(
                format!("The period {} holds no time.", window.in_words()),
                "`since` must be before `until`, which is the server's present time unless it is given.",
            ));
        }
        Ok(window)
    }

    fn in_words(&self) -> String {
        format!("from {} to {}", text_of(&self.starts), text_of(&self.ends))
    }
}

/// As `datetimeoffset` reads it under any language.
pub(super) fn text_of(moment: &ZonedDateTime) -> String {
    moment.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
}

/// A time with an offset, one in the server's local time, or a length of time before now.
fn moment(name: &str, typed: &str, now: &ZonedDateTime) -> Result<ZonedDateTime> {
    let typed = typed.trim();
    let zone = now.time_zone().clone();
    let found = if let Some(moment) = with_offset(typed) {
        Some(moment.with_time_zone(zone))
    } else if let Ok(local) = typed.parse::<DateTime>() {
        local.to_zoned_datetime(zone).ok()
    } else {
        // The library would take a time of day for a length.
        let length = typed.parse::<Span>().ok().filter(|_| !typed.contains(':'));
        length.and_then(|length| now.checked_sub(length.abs()).ok())
    };
    found.filter(|it| YEARS.contains(&it.year())).ok_or_else(|| {
        Error::invalid(
            format!("`{name}` is neither a time nor a length of time."),
            "Write 2026-03-04T13:45 for the server's local time, add an offset such as Z, or go back from now with 2h or 3d.",
        )
    })
}

fn with_offset(text: &str) -> Option<ZonedDateTime> {
    let pieces = Pieces::parse(text).ok()?;
    let local = pieces.date().to_datetime(pieces.time()?);
    let zone = TimeZone::fixed(pieces.to_numeric_offset()?);
    local.to_zoned_datetime(zone).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(since: Option<&str>, until: Option<&str>) -> String {
        let now = with_offset("2026-03-10T12:00:00.1234567+02:00").unwrap();
        Window::at(&now, Period { since, until }, 7)
            .map_or_else(|error| error.message, |window| window.in_words())
    }

    #[test]
    fn each_way_to_write_a_time_gives_the_servers_own() {
        for (since, starts) in [
            (None, "2026-03-03T12:00:00"),
            (Some("90m"), "2026-03-10T10:30:00"),
            (Some("2 days ago"), "2026-03-08T12:00:00"),
            (Some("2026-03-09"), "2026-03-09T00:00:00"),
            (Some("2026-03-09 08:15"), "2026-03-09T08:15:00"),
            (Some("2026-03-09T08:15Z"), "2026-03-09T10:15:00"),
        ] {
            let expected = format!("from {starts}+02:00 to 2026-03-10T12:00:00+02:00");
            assert_eq!(window(since, None), expected);
        }
        assert!(window(None, Some("1d")).starts_with("from 2026-03-02T12:00:00"));
        assert!(window(Some("1h"), Some("2h")).ends_with("holds no time."));
        for wrong in [
            "yesterday",
            "13:45:00",
            "03/04/2026",
            "0001-01-01",
            "5000 years",
        ] {
            assert!(window(Some(wrong), None).starts_with("`since` is neither"));
        }
    }
}
