//! A result set, with what each of its columns holds.

use std::borrow::Cow;

use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::numbers::grouped;
use crate::driver::{ResultSet, Value};
use crate::error::{Error, Result};
use crate::text::{did_you_mean, position_among, same_name};
use crate::tsql::name_parts;

/// A sum of such numbers is still finite.
const LARGEST: f64 = 1e300;
/// How the masks `token`, `last4` and `domain` start.
const MASK_STARTS: [&str; 2] = ["tok_", "***"];

pub struct Table<'a> {
    pub columns: Vec<Column<'a>>,
    pub rows: &'a [Vec<Value>],
}

pub struct Column<'a> {
    pub name: &'a str,
    pub type_name: &'a str,
    pub holds: Holds,
    pub is_masked: bool,
}

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Holds {
    Numbers,
    Times,
    Text,
    OnlyNulls,
}

impl<'a> Table<'a> {
    /// `masked` names the stored columns that the query used. The server does not say which results come from them,
    /// so a column counts as masked if it has such a name, or a value of a mask's form.
    pub fn of(set: &'a ResultSet, masked: &[String]) -> Self {
        let masked_names: Vec<_> = masked
            .iter()
            .filter_map(|it| name_parts(it)?.pop())
            .collect();
        let mut columns = Vec::new();
        for (position, column) in set.columns.iter().enumerate() {
            let values = set.rows.iter().map(|row| &row[position]);
            let values = values.filter(|value| **value != Value::Null);
            let has_masked_name = masked_names.iter().any(|it| same_name(it, &column.name));
            let has_masked_form = !masked.is_empty() && values.clone().any(looks_masked);
            columns.push(Column {
                name: match column.name.as_str() {
                    "" => "(no name)",
                    name => name,
                },
                type_name: &column.type_name,
                holds: Holds::of(values),
                is_masked: has_masked_name || has_masked_form,
            });
        }
        Self {
            columns,
            rows: &set.rows,
        }
    }

    pub fn values(&self, column: usize) -> impl Iterator<Item = &'a Value> + Clone + use<'a> {
        self.rows.iter().map(move |row| &row[column])
    }

    /// `argument` is the one that gave the name.
    pub fn position_of(&self, argument: &str, name: &str) -> Result<usize> {
        let names = || self.columns.iter().map(|column| column.name);
        position_among(names(), name.trim()).ok_or_else(|| {
            Error::invalid(
                format!("`{argument}` names {name}, which is no column of the result."),
                did_you_mean(name, names()) + "Give a column's name as the query returns it.",
            )
        })
    }
}

impl Column<'_> {
    pub fn label(&self) -> String {
        let mark = if self.is_masked { " (masked)" } else { "" };
        format!("{}{mark}", self.name)
    }
}

impl Holds {
    fn of<'a>(values: impl Iterator<Item = &'a Value> + Clone) -> Self {
        if values.clone().next().is_none() {
            Self::OnlyNulls
        } else if values.clone().all(|value| number_of(value).is_some()) {
            Self::Numbers
        } else if values.clone().all(|value| seconds_of(value).is_some()) {
            Self::Times
        } else {
            Self::Text
        }
    }
}

fn looks_masked(value: &Value) -> bool {
    let text = value.as_str().unwrap_or_default();
    MASK_STARTS.iter().any(|start| text.starts_with(start))
}

/// Near enough to place it on an axis.
pub fn number_of(value: &Value) -> Option<f64> {
    let number = match value {
        Value::Integer(number) => *number as f64,
        Value::Real(number) => f64::from(*number),
        Value::Float(number) => *number,
        Value::Decimal(decimal) => decimal.units as f64 / 10f64.powi(decimal.scale.into()),
        Value::Inexact(value) => number_of(value)?,
        _ => return None,
    };
    number.is_finite().then(|| number.clamp(-LARGEST, LARGEST))
}

/// A date's seconds since 1970, in UTC if it has an offset. Queries often write dates and months as text.
pub fn seconds_of(value: &Value) -> Option<f64> {
    let (local, offset_minutes): (DateTime, _) = match value {
        Value::Moment(moment) => {
            let local = moment.date?.to_datetime(moment.time.unwrap_or_default());
            (local, moment.offset.unwrap_or(0))
        }
        Value::Text(text) if text.get(4..5) != Some("-") => return None,
        Value::Text(period) if period.len() == 7 => {
            let (year, part) = period.split_at(5);
            let quarter = ["Q1", "Q2", "Q3", "Q4"].iter().position(|it| *it == part);
            let month = quarter.map_or(part, |it| ["01", "04", "07", "10"][it]);
            (format!("{year}{month}-01").parse().ok()?, 0)
        }
        Value::Text(text) => match text.parse() {
            Ok(instant) => (Offset::UTC.to_datetime(instant), 0),
            Err(_) => (text.parse().ok()?, 0),
        },
        _ => return None,
    };
    let epoch = Offset::UTC.to_datetime(jiff::Timestamp::UNIX_EPOCH);
    Some(local.duration_since(epoch).as_secs_f64() - 60.0 * f64::from(offset_minutes))
}

/// Every digit and character, or a mark where the value is not whole.
pub fn exact(value: &Value) -> Cow<'_, str> {
    let text = value.to_text().unwrap_or("NULL".into());
    match value {
        Value::Cut(_) => format!("{text}… (cut)").into(),
        Value::Inexact(_) => format!("{text} (inexact)").into(),
        _ => text,
    }
}

/// The same, with a number's thousands set apart, and without the zeros that pad it beyond two decimals.
pub fn readable(value: &Value) -> String {
    let text = exact(value);
    match value {
        Value::Decimal(decimal) if decimal.scale > 2 => {
            let padding = text.len() - text.trim_end_matches('0').len();
            grouped(&text[..text.len() - padding.min(usize::from(decimal.scale) - 2)])
        }
        _ if number_of(value).is_some() => grouped(&text),
        _ => text.into_owned(),
    }
}
