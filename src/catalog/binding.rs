//! A JSON value into a parameter of a known type. SQL Server would round or cut many a value without a word; here it
//! fits exactly, or is refused.

use jiff::civil::Time;
use jiff::fmt::temporal::Pieces;
use serde_json::Value;

use super::sql_type::SqlType;
use crate::driver::{Param, ParamValue};
use crate::error::{Error, Result};
use crate::json::exact_digits;

/// What a type takes, for the error.
type Refusal = String;

impl SqlType {
    /// `subject` names the column or parameter in an error, which never quotes the value.
    pub fn bind(&self, name: &str, subject: &str, value: &Value) -> Result<Param> {
        let value = self.convert(value).map_err(|takes| {
            Error::invalid(
                format!(
                    "The value for {subject} does not fit {}.",
                    self.declaration()
                ),
                format!("It takes {takes}."),
            )
        })?;
        let sql_type = match (self.base(), &value) {
            // The column's code page may not be the database's.
            ("char" | "varchar" | "text", ParamValue::Text(text)) if !text.is_ascii() => {
                // In a list of rows, a shorter type would cut the column's other values to its own length.
                if self.length().is_some_and(|length| length > 4_000) {
                    return Ok(Param::long_text(name, text.clone()));
                }
                return Ok(Param::text(name, text));
            }
            ("text", _) => "varchar(max)".to_owned(),
            ("ntext" | "xml" | "json" | "vector" | "geography" | "geometry", _) => {
                "nvarchar(max)".to_owned()
            }
            ("hierarchyid", _) | ("sql_variant", ParamValue::Text(_)) => {
                "nvarchar(4000)".to_owned()
            }
            ("image", _) => "varbinary(max)".to_owned(),
            ("timestamp" | "rowversion", _) => "binary(8)".to_owned(),
            _ => self.declaration(),
        };
        Ok(Param::new(name, sql_type, value))
    }

    /// An error says what the type takes.
    pub fn convert(&self, value: &Value) -> Result<ParamValue, Refusal> {
        let text = match value {
            Value::Null => return Ok(ParamValue::Null),
            Value::String(text) => text.clone(),
            Value::Bool(flag) if !self.is_text() => u8::from(*flag).to_string(),
            Value::Number(number) if matches!(self.base(), "float" | "real") => number.to_string(),
            Value::Number(number) => exact_digits(number)
                .ok_or("a number this long only as a string, since JSON rounds it")?,
            _ => return Err("text or a number".to_owned()),
        };
        if self.base() == "sql_variant" && !value.is_string() {
            let whole = text.parse().map_err(|_| "text or a whole number")?;
            return Ok(ParamValue::Integer(whole));
        }
        self.parse(text)
    }

    /// The same, for a value written as replies show it.
    pub fn parse(&self, text: String) -> Result<ParamValue, Refusal> {
        let scale = usize::from(self.scale.unwrap_or(0));
        match self.base() {
            "bit" => match text.to_ascii_lowercase().as_str() {
                "1" | "true" => Ok(ParamValue::Bit(true)),
                "0" | "false" => Ok(ParamValue::Bit(false)),
                _ => Err("true or false".to_owned()),
            },
            "tinyint" => integer(&text, 0, 255),
            "smallint" => integer(&text, i16::MIN.into(), i16::MAX.into()),
            "int" => integer(&text, i32::MIN.into(), i32::MAX.into()),
            "bigint" => integer(&text, i64::MIN, i64::MAX),
            "decimal" | "numeric" => decimal(
                &text,
                usize::from(self.precision.unwrap_or(18)).saturating_sub(scale),
                scale,
            ),
            "money" => decimal(&text, 15, 4),
            "smallmoney" => decimal(&text, 6, 4),
            "float" | "real" => text
                .trim()
                .parse()
                .ok()
                .filter(|number: &f64| number.is_finite())
                .map(ParamValue::Float)
                .ok_or("a number".into()),
            "date" | "time" | "smalldatetime" | "datetime" | "datetime2" | "datetimeoffset" => {
                moment(self.base(), text.trim(), scale as u32)
            }
            "uniqueidentifier" => uuid::Uuid::try_parse(&text)
                .map(|id| ParamValue::Text(id.to_string()))
                .map_err(|_| "a GUID".into()),
            "binary" | "varbinary" | "image" | "timestamp" | "rowversion" => self
                .within_length(hex(&text)?, "bytes", Vec::len)
                .map(ParamValue::Bytes),
            "xml" => Ok(ParamValue::Text(without_declaration(text))),
            "sql_variant" | "hierarchyid" if text.encode_utf16().count() > 4_000 => {
                Err("at most 4000 characters".to_owned())
            }
            _ => self
                .within_length(text, "characters", |text| text.encode_utf16().count())
                .map(ParamValue::Text),
        }
    }

    /// The same, for a value that was read from a database, where a shape comes as its bytes.
    pub fn parse_stored(&self, text: String) -> Result<ParamValue, Refusal> {
        match self.base() {
            "geography" | "geometry" => hex(&text).map(ParamValue::Bytes),
            _ => self.parse(text),
        }
    }

    fn within_length<T>(
        &self,
        value: T,
        unit: &str,
        measure: impl Fn(&T) -> usize,
    ) -> Result<T, Refusal> {
        match self.length() {
            Some(most) if measure(&value) > most => Err(format!(
                "at most {most} {unit}, and this has {}",
                measure(&value)
            )),
            _ => Ok(value),
        }
    }
}

/// The server would drop it anyway, and refuses one that names an encoding other than UTF-16.
fn without_declaration(xml: String) -> String {
    let declaration = xml
        .strip_prefix("<?xml ")
        .and_then(|rest| rest.split_once("?>"));
    match declaration {
        Some((_, document)) => document.to_owned(),
        None => xml,
    }
}

fn integer(text: &str, least: i64, most: i64) -> Result<ParamValue, Refusal> {
    let whole = text
        .trim()
        .parse()
        .ok()
        .filter(|whole| (least..=most).contains(whole));
    whole
        .map(ParamValue::Integer)
        .ok_or_else(|| format!("a whole number from {least} to {most}"))
}

fn decimal(text: &str, whole_digits: usize, scale: usize) -> Result<ParamValue, Refusal> {
    let unsigned = text.trim().strip_prefix(['-', '+']).unwrap_or(text.trim());
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let is_number = whole.len() + fraction.len() > 0
        && whole
            .chars()
            .chain(fraction.chars())
            .all(|c| c.is_ascii_digit());
    if is_number
        && whole.trim_start_matches('0').len() <= whole_digits
        && fraction.trim_end_matches('0').len() <= scale
    {
        return Ok(ParamValue::Text(text.trim().to_owned()));
    }
    Err(format!(
        "a number with at most {whole_digits} digits before the point and {scale} after it"
    ))
}

fn hex(text: &str) -> Result<Vec<u8>, Refusal> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(pair[0])? * 16 + digit(*pair.get(1)?)?) as u8);
    let bytes = text
        .strip_prefix("0x")
        .and_then(|digits| digits.as_bytes().chunks(2).map(byte).collect());
    bytes.ok_or_else(|| "bytes as 0x and pairs of hex digits".to_owned())
}

/// Rewrites a date or time in the one form that every language setting reads alike.
fn moment(base: &str, text: &str, scale: u32) -> Result<ParamValue, Refusal> {
    let digits = match base {
        "datetime" => 3,
        "date" | "smalldatetime" => 0,
        _ => scale.min(7),
    };
    let takes = || match base {
        "date" => "2024-01-31, with no time".to_owned(),
        "time" => format!("13:45:00, with at most {digits} decimals"),
        "smalldatetime" => "2024-01-31T13:45:00, in whole minutes and with no offset".to_owned(),
        "datetime" => {
            "2024-01-31T13:45:00.123, with no offset, and milliseconds that end in 0, 3 or 7"
                .to_owned()
        }
        "datetime2" => format!("2024-01-31T13:45:00, with at most {digits} decimals and no offset"),
        _ => format!("2024-01-31T13:45:00+01:00, with at most {digits} decimals"),
    };
    let dated = if base == "time" {
        format!("2000-01-01T{text}")
    } else {
        text.replace(" +", "+").replace(" -", "-")
    };
    let pieces = Pieces::parse(&dated).map_err(|_| takes())?;
    let (date, time, offset) = (
        pieces.date(),
        pieces.time().unwrap_or(Time::midnight()),
        pieces.to_numeric_offset(),
    );
    let tick = 10i32.pow(9 - digits);
    let fits = match base {
        "date" => time == Time::midnight(),
        "smalldatetime" => time.second() == 0,
        "datetime" => matches!(time.millisecond() % 10, 0 | 3 | 7),
        _ => true,
    };
    if !fits
        || time.subsec_nanosecond() % tick != 0
        || offset.is_some() != (base == "datetimeoffset")
    {
        return Err(takes());
    }
    let time = format!("{time:.*}", digits as usize);
    Ok(ParamValue::Text(
        match (base, offset.map(|offset| offset.seconds() / 60)) {
            ("date", _) => date.to_string(),
            ("time", _) => time,
            (_, Some(minutes)) => format!(
                "{date}T{time}{}{:02}:{:02}",
                if minutes < 0 { '-' } else { '+' },
                minutes.abs() / 60,
                minutes.abs() % 60
            ),
            (_, None) => format!("{date}T{time}"),
        },
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn bound(
        base: &str,
        (max_length, precision, scale): (i32, u8, u8),
        value: Value,
    ) -> Option<String> {
        let sql_type = SqlType {
            id: None,
            type_name: None,
            base_type: Some(base.into()),
            max_length: Some(max_length),
            precision: Some(precision),
            scale: Some(scale),
        };
        let param = sql_type.bind("p", "c", &value).ok()?;
        Some(format!("{} {}", param.sql_type, json!(param.value)))
    }

    #[test]
    fn values_that_fit_are_declared_with_the_columns_type() {
        for (base, shape, value, expected) in [
            ("int", (4, 10, 0), json!("42"), "int 42"),
            (
                "bigint",
                (8, 19, 0),
                json!("9223372036854775807"),
                "bigint 9223372036854775807",
            ),
            ("bit", (1, 1, 0), json!("true"), "bit true"),
            (
                "decimal",
                (9, 5, 2),
                json!(123.4),
                r#"decimal(5,2) "123.4""#,
            ),
            (
                "decimal",
                (9, 5, 2),
                json!("-0123.4500"),
                r#"decimal(5,2) "-0123.4500""#,
            ),
            (
                "nvarchar",
                (4, 0, 0),
                json!("中文"),
                r#"nvarchar(2) "中文""#,
            ),
            ("varchar", (5, 0, 0), json!(12345), r#"varchar(5) "12345""#),
            ("varchar", (5, 0, 0), json!("é"), r#"nvarchar(4000) "é""#),
            (
                "varbinary",
                (-1, 0, 0),
                json!("0x00fF"),
                "varbinary(max) [0,255]",
            ),
            ("date", (3, 10, 0), json!(null), "date null"),
            (
                "datetime",
                (8, 23, 3),
                json!("2024-02-01"),
                r#"datetime "2024-02-01T00:00:00.000""#,
            ),
            (
                "datetime2",
                (8, 27, 2),
                json!("2024-02-01 13:45:01.5"),
                r#"datetime2(2) "2024-02-01T13:45:01.50""#,
            ),
            ("time", (3, 8, 0), json!("13:45"), r#"time(0) "13:45:00""#),
            (
                "datetimeoffset",
                (8, 26, 0),
                json!("2024-02-01 01:00:00 -03:30"),
                r#"datetimeoffset(0) "2024-02-01T01:00:00-03:30""#,
            ),
            (
                "datetimeoffset",
                (8, 26, 0),
                json!("2024-02-01T01:00:00Z"),
                r#"datetimeoffset(0) "2024-02-01T01:00:00+00:00""#,
            ),
        ] {
            assert_eq!(bound(base, shape, value).as_deref(), Some(expected));
        }
    }

    #[test]
    fn values_that_the_server_would_round_or_cut_are_refused() {
        for (base, shape, value) in [
            ("int", (4, 10, 0), json!(1.5)),
            ("tinyint", (1, 3, 0), json!(256)),
            ("bit", (1, 1, 0), json!(2)),
            ("decimal", (9, 5, 2), json!("1.005")),
            ("decimal", (9, 5, 2), json!(1000)),
            ("decimal", (17, 38, 20), json!(0.123_456_789_012_345_68)),
            ("money", (8, 19, 4), json!("1.00001")),
            ("nvarchar", (4, 0, 0), json!("a😀")),
            ("varchar", (3, 0, 0), json!("abcd")),
            ("varchar", (30, 0, 0), json!({"a": 1})),
            ("binary", (1, 0, 0), json!("0x0102")),
            ("varbinary", (9, 0, 0), json!("0x123")),
            (
                "uniqueidentifier",
                (16, 0, 0),
                json!("6F9619FF-8B86-D011-B42D-00C04FC964FFxyz"),
            ),
            ("date", (3, 10, 0), json!("2024-02-01T10:00:00")),
            ("date", (3, 10, 0), json!("01/02/2024")),
            ("datetime", (8, 23, 3), json!("2024-02-01T23:59:59.999")),
            ("smalldatetime", (4, 16, 0), json!("2024-02-01T10:00:30")),
            ("datetime2", (8, 27, 2), json!("2024-02-01T10:00:00.123")),
            ("datetime2", (8, 27, 7), json!("2024-02-01T10:00:00+02:00")),
            ("datetimeoffset", (8, 26, 0), json!("2024-02-01T10:00:00")),
        ] {
            assert_eq!(bound(base, shape, value.clone()), None, "{base} {value}");
        }
    }
}
