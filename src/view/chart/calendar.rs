//! Numbers that stand for time, such as a year and a month in two columns, or 202403 in one.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use crate::driver::{ResultSet, Value};
use crate::text::same_name;

/// The finest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Period {
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
}

const YEARS: RangeInclusive<i64> = 1900..=2200;
const PERIODS: [(Period, &str, RangeInclusive<i64>); 6] = [
    (Period::Hour, "hour", 0..=23),
    (Period::Day, "day", 0..=366),
    (Period::Week, "week", 0..=54),
    (Period::Month, "month", 1..=12),
    (Period::Quarter, "quarter", 1..=4),
    (Period::Year, "year", YEARS),
];
/// A column of numbers such as 202403 has one of these in its name.
const PACKED: [&str; 5] = ["month", "period", "date", "day", "ym"];

/// A name alone would make a period of `SalesLastYear`, so its values must suit it too.
pub fn period_of<'a>(
    name: &str,
    values: impl Iterator<Item = &'a Value> + Clone,
) -> Option<Period> {
    let name = name.to_lowercase();
    let is_rate = name.contains("per") || name.contains("this") || name.contains("last");
    let suits = |(_, word, range): &&(Period, &str, RangeInclusive<i64>)| {
        let fits = |value: &Value| matches!(value, Value::Integer(it) if range.contains(it));
        let mut known = values.clone().filter(|value| **value != Value::Null);
        !is_rate && name.ends_with(word) && known.all(fits)
    };
    PERIODS.iter().find(suits).map(|(period, ..)| *period)
}

/// The rows with such numbers written as dates, so that they fall in order and evenly. A year that the caller has
/// `named` stays a column of its own.
pub fn with_dates<'a>(set: &'a ResultSet, named: &[&str]) -> Cow<'a, ResultSet> {
    let values = |column: usize| set.rows.iter().map(move |row| &row[column]);
    let columns = 0..set.columns.len();
    let with_period = |period| {
        let has_it = |&it: &usize| period_of(&set.columns[it].name, values(it)) == Some(period);
        columns.clone().find(has_it)
    };
    let mut dated = Cow::Borrowed(set);
    for column in columns.clone() {
        let name = set.columns[column].name.to_lowercase();
        if PACKED.iter().any(|word| name.contains(word))
            && let Some(dates) = values(column).map(unpacked).collect::<Option<Vec<_>>>()
        {
            for (row, date) in dated.to_mut().rows.iter_mut().zip(dates) {
                row[column] = date;
            }
        }
    }
    let is_named = |year: &usize| {
        named
            .iter()
            .any(|it| same_name(it.trim(), &set.columns[*year].name))
    };
    let year = with_period(Period::Year).filter(|year| !is_named(year));
    let month = with_period(Period::Month);
    if let Some((year, part)) = year.zip(month.or(with_period(Period::Quarter))) {
        let dated = dated.to_mut();
        for row in &mut dated.rows {
            row[part] = match (&row[year], &row[part]) {
                (Value::Integer(year), Value::Integer(part)) if month.is_some() => {
                    Value::Text(format!("{year}-{part:02}"))
                }
                (Value::Integer(year), Value::Integer(part)) => {
                    Value::Text(format!("{year}-Q{part}"))
                }
                _ => Value::Null,
            };
            row.remove(year);
        }
        dated.columns.remove(year);
    }
    dated
}

/// `None` unless it is written as yyyymm or yyyymmdd.
fn unpacked(value: &Value) -> Option<Value> {
    let Value::Integer(number) = *value else {
        return None;
    };
    let (months, day) = if number > 999_999 {
        (number / 100, Some(number % 100))
    } else {
        (number, None)
    };
    let (year, month) = (months / 100, months % 100);
    let is_date = YEARS.contains(&year)
        && (1..=12).contains(&month)
        && day.is_none_or(|it| (1..=31).contains(&it));
    let day = day.map(|day| format!("-{day:02}")).unwrap_or_default();
    is_date.then(|| Value::Text(format!("{year}-{month:02}{day}")))
}
