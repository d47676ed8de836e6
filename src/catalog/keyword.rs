//! What a search of the data looks for, and the condition that finds it in each type of column.

use jiff::ToSpan;
use jiff::civil::{Date, DateTime};

use super::column::Column;
use crate::config::Mask;
use crate::driver::{Param, ParamValue};
use crate::tsql::{contains_pattern, quote};

pub struct Keyword {
    text: String,
    reading: Reading,
}

/// What it is beside a text.
enum Reading {
    Text,
    Token,
    /// With the type that holds it.
    Number(String),
    /// From the start of a day or a second to its end.
    Period(DateTime, DateTime),
    Guid(uuid::Uuid),
}

impl Keyword {
    /// `is_token` tells whether it has the form of a mask's token.
    pub fn new(text: &str, is_token: bool) -> Self {
        let trimmed = text.trim();
        let reading = number_type(trimmed)
            .map(Reading::Number)
            .or_else(|| period(trimmed))
            .or_else(|| uuid::Uuid::try_parse(trimmed).ok().map(Reading::Guid));
        Self {
            text: text.to_owned(),
            reading: reading.unwrap_or(if is_token {
                Reading::Token
            } else {
                Reading::Text
            }),
        }
    }

    /// The kinds of column that can hold it, for people.
    pub fn kinds(&self) -> &'static str {
        match self.reading {
            Reading::Text | Reading::Token => "text",
            Reading::Number(_) => "text or number",
            Reading::Period(..) => "text or date",
            Reading::Guid(_) => "text or GUID",
        }
    }

    /// Whether a column of this type can hold it, if no mask is in the way.
    pub fn suits(&self, column: &Column) -> bool {
        let sql_type = &column.sql_type;
        sql_type.is_searchable()
            || match self.reading {
                Reading::Text => false,
                // Any column may have been masked with it.
                Reading::Token => true,
                Reading::Number(_) => sql_type.is_number(),
                Reading::Period(..) => sql_type.base().contains("date"),
                Reading::Guid(_) => sql_type.base() == "uniqueidentifier",
            }
    }

    /// For a column that it suits. `None` where a mask hides whether it is there, or it is no token's column.
    pub fn condition(&self, column: &Column) -> Option<String> {
        let name = quote(&column.name);
        Some(match (&self.reading, column.mask) {
            (Reading::Token, Some(Mask::Token)) => format!("{name} = @value"),
            (_, Some(_)) => return None,
            _ if column.sql_type.is_searchable() => column.matches(&self.text),
            (Reading::Text | Reading::Token, _) => return None,
            (Reading::Number(_) | Reading::Guid(_), _) => format!("{name} = @value"),
            (Reading::Period(..), _) => {
                // It is the local time that people see.
                let is_offset = column.sql_type.base() == "datetimeoffset";
                let local = if is_offset {
                    format!("CAST({name} AS datetime2)")
                } else {
                    name
                };
                format!("({local} >= @value AND {local} < @until)")
            }
        })
    }

    pub fn params(&self) -> Vec<Param> {
        let typed =
            |name, sql_type: &str, text: String| Param::new(name, sql_type, ParamValue::Text(text));
        let mut params = match &self.reading {
            Reading::Text => Vec::new(),
            Reading::Token => vec![Param::text("value", &self.text)],
            Reading::Number(sql_type) => {
                vec![typed("value", sql_type, self.text.trim().to_owned())]
            }
            Reading::Period(start, end) => vec![
                typed("value", "datetime2", start.to_string()),
                typed("until", "datetime2", end.to_string()),
            ],
            Reading::Guid(id) => vec![typed("value", "uniqueidentifier", id.to_string())],
        };
        params.push(Param::text("pattern", &contains_pattern(&self.text)));
        params
    }
}

fn number_type(text: &str) -> Option<String> {
    const MOST_DIGITS: usize = 28;
    if text.parse::<i64>().is_ok() {
        return Some("bigint".to_owned());
    }
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = whole.len() + fraction.len();
    let is_plain = whole
        .bytes()
        .chain(fraction.bytes())
        .all(|byte| byte.is_ascii_digit());
    (is_plain && (1..=MOST_DIGITS).contains(&digits))
        .then(|| format!("decimal({digits},{})", fraction.len()))
}

/// Only a date with its year first reads the same everywhere.
fn period(text: &str) -> Option<Reading> {
    const DAY: usize = "2024-01-31".len();
    const MINUTE: usize = "2024-01-31 09:30".len();
    let start = match text.len() {
        DAY => text.parse::<Date>().ok()?.into(),
        _ => text
            .parse::<DateTime>()
            .ok()
            .filter(|_| text.get(4..5) == Some("-"))?,
    };
    let start = start.with().subsec_nanosecond(0).build().ok()?;
    let length = match text.len() {
        DAY => 1.day(),
        MINUTE => 1.minute(),
        _ => 1.second(),
    };
    let end = start.checked_add(length).ok()?;
    (start.year() > 0).then_some(Reading::Period(start, end))
}
