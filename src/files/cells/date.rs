//! Dates and times as people write them.

use crate::files::import::DateOrder;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// A date with its year last, and whatever follows it.
pub struct LocalDate<'a> {
    pub first: u32,
    pub second: u32,
    year: &'a str,
    time: &'a str,
}

/// The date in ISO 8601. A text that is no date stays as it is.
pub fn iso_date(text: &str, order: Option<DateOrder>) -> Result<String, &'static str> {
    if is_iso(text) {
        return Ok(text.to_owned());
    }
    if let Some(date) = LocalDate::read(text) {
        let (month, day) = match order {
            Some(DateOrder::DayFirst) => (date.second, date.first),
            Some(DateOrder::MonthFirst) => (date.first, date.second),
            None if date.first == date.second => (date.first, date.second),
            None => {
                return Err(
                    "has a date whose day may come before or after its month, and its other dates do not settle which; give `date_order`",
                );
            }
        };
        return Ok(joined(date.year, month, day, date.time));
    }
    Ok(match date_parts(text) {
        Some(([year, month, day], time)) if year.len() == 4 => joined(
            year,
            month.parse().unwrap_or(0),
            day.parse().unwrap_or(0),
            time,
        ),
        _ => with_month_name(text).unwrap_or_else(|| text.to_owned()),
    })
}

/// Reads `Jan 1 2000`, `January 1, 2000` and `31-Jan-2024`, and any time after them.
fn with_month_name(text: &str) -> Option<String> {
    let is_gap = |c: char| matches!(c, ' ' | '-' | '/' | ',' | '.');
    let (mut rest, mut parts) = (text, [""; 3]);
    for part in &mut parts {
        rest = rest.trim_start_matches(is_gap);
        (*part, rest) = rest.split_at(rest.find(is_gap).unwrap_or(rest.len()));
    }
    let month_of = |name: &str| {
        let name = name.to_ascii_lowercase();
        MONTHS
            .iter()
            .position(|month| name.len() >= 3 && month.starts_with(&name))
    };
    let [first, second, year] = parts;
    let (month, day) = month_of(first)
        .map(|month| (month, second))
        .or_else(|| Some((month_of(second)?, first)))?;
    let is_year = year.len() == 4 && year.bytes().all(|byte| byte.is_ascii_digit());
    let day = day.parse().ok().filter(|_| is_year)?;
    Some(joined(
        year,
        month as u32 + 1,
        day,
        rest.trim_start_matches([' ', ',']),
    ))
}

/// Whether it has just the form of `2024-01-31` or `2024-01-31 13:45:00`, as most dates in a large file do.
fn is_iso(text: &str) -> bool {
    let has_form = |form: &str| {
        let fits =
            |(byte, wanted): (u8, u8)| byte == wanted || (wanted == b'0' && byte.is_ascii_digit());
        text.len() == form.len() && text.bytes().zip(form.bytes()).all(fits)
    };
    has_form("0000-00-00") || has_form("0000-00-00 00:00:00") || has_form("0000-00-00T00:00:00")
}

fn joined(year: &str, month: u32, day: u32, time: &str) -> String {
    let date = format!("{year}-{month:02}-{day:02}");
    if time.is_empty() {
        date
    } else {
        format!("{date}T{}", with_whole_offset(iso_time(time)))
    }
}

/// Gives the hours of an offset such as `-5:00` two digits.
fn with_whole_offset(mut time: String) -> String {
    if let Some(sign) = time.rfind(['+', '-'])
        && time[sign + 1..].find(':') == Some(1)
    {
        time.insert(sign + 1, '0');
    }
    time
}

/// With two digits for the hour, on a 24-hour clock.
pub fn iso_time(text: &str) -> String {
    let upper = text.to_ascii_uppercase();
    let Some((Ok(hour), rest)) = upper
        .split_once(':')
        .map(|(hour, rest)| (hour.parse::<u32>(), rest))
    else {
        return text.to_owned();
    };
    match (rest.strip_suffix("AM"), rest.strip_suffix("PM")) {
        (Some(rest), _) if hour <= 12 => format!("{:02}:{}", hour % 12, rest.trim_end()),
        (_, Some(rest)) if hour <= 12 => format!("{:02}:{}", hour % 12 + 12, rest.trim_end()),
        _ => format!("{hour:02}:{rest}"),
    }
}

/// Three numbers parted by `/`, `.` or `-`, and what follows them.
fn date_parts(text: &str) -> Option<([&str; 3], &str)> {
    let (date, time) = text.split_once([' ', 'T']).unwrap_or((text, ""));
    let parts: [&str; 3] = date
        .split(['/', '.', '-'])
        .collect::<Vec<_>>()
        .try_into()
        .ok()?;
    let is_number = |part: &&str| {
        (1..=4).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit())
    };
    parts.iter().all(is_number).then_some((parts, time.trim()))
}

impl<'a> LocalDate<'a> {
    /// A year of two digits is not taken, since its century would be a guess.
    pub fn read(text: &'a str) -> Option<Self> {
        if text
            .as_bytes()
            .get(..4)
            .is_none_or(|start| start.iter().all(u8::is_ascii_digit))
        {
            return None;
        }
        let ([first, second, year], time) = date_parts(text)?;
        let date = Self {
            first: first.parse().ok()?,
            second: second.parse().ok()?,
            year,
            time,
        };
        (year.len() == 4 && date.first.max(date.second) <= 31).then_some(date)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::import::DateOrder::*;

    #[test]
    fn a_date_is_never_guessed() {
        for (text, order, expected) in [
            ("2024/2/1", None, Some("2024-02-01")),
            (
                "2024-02-01 9:05:00.123",
                None,
                Some("2024-02-01T09:05:00.123"),
            ),
            ("1.2.2024", Some(DayFirst), Some("2024-02-01")),
            (
                "1/2/2024 12:30 AM",
                Some(MonthFirst),
                Some("2024-01-02T00:30"),
            ),
            (
                "1/2/2024 1:30:10 pm",
                Some(MonthFirst),
                Some("2024-01-02T13:30:10"),
            ),
            ("03/03/2024", None, Some("2024-03-03")),
            ("01/02/24", Some(DayFirst), Some("01/02/24")),
            ("01/02/2024", None, None),
            ("Jan 1 2000", None, Some("2000-01-01")),
            ("Jan  1 2000 12:05AM", None, Some("2000-01-01T00:05")),
            ("September 3, 2021", None, Some("2021-09-03")),
            ("31-Jan-2024", None, Some("2024-01-31")),
            ("31-Jan-24", None, Some("31-Jan-24")),
            (
                "2024-01-31T09:00:00-5:00",
                None,
                Some("2024-01-31T09:00:00-05:00"),
            ),
        ] {
            assert_eq!(iso_date(text, order).ok().as_deref(), expected, "{text}");
        }
    }
}
