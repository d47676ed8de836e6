//! When two values that were read are the same, and how one is sent back to a server.

use crate::catalog::Column;
use crate::driver::{ParamValue, Value};
use crate::tsql::quote;

pub type Row = Vec<Value>;

// Each value ends in one of these, which UTF-8 never has.
const END_OF_NULL: u8 = 0xFF;
const END_OF_TEXT: u8 = 0xFE;
const END_OF_OTHER: u8 = 0xFD;

/// Adds bytes that are the same only for the same value. Zeros at the end of a fraction do not count, since they belong
/// to the type.
pub fn encode(value: &Value, out: &mut Vec<u8>) {
    write_trimmed(value, out);
    out.push(match value {
        Value::Null => END_OF_NULL,
        _ if value.as_str().is_some() => END_OF_TEXT,
        _ => END_OF_OTHER,
    });
}

/// The same for a part of a key, which a server matches without its trailing spaces, and often in any letter case.
pub fn encode_as_key(value: &Value, ignores_case: bool, out: &mut Vec<u8>) {
    match value.as_str().map(|text| text.trim_end_matches(' ')) {
        Some(text) if ignores_case => out.extend(text.to_lowercase().as_bytes()),
        Some(text) => out.extend(text.as_bytes()),
        None => write_trimmed(value, out),
    }
    let is_null = *value == Value::Null;
    out.push(if is_null { END_OF_NULL } else { END_OF_OTHER });
}

/// The first `count` values that `encode` wrote. All but NULL and whole numbers come back as text.
pub fn decode(bytes: &[u8], count: usize) -> Row {
    let value = |part: &[u8]| {
        let (&end, text) = part.split_last().expect("a part is not empty");
        let text = String::from_utf8_lossy(text);
        match (end, text.parse()) {
            (END_OF_NULL, _) => Value::Null,
            (END_OF_OTHER, Ok(number)) => Value::Integer(number),
            _ => Value::Text(text.into_owned()),
        }
    };
    let parts = bytes.split_inclusive(|&byte| byte >= END_OF_OTHER);
    parts.take(count).map(value).collect()
}

/// Stands for the values at these positions.
pub fn fingerprint(row: &[Value], positions: &[usize]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for &at in positions {
        encode(&row[at], &mut bytes);
    }
    bytes
}

/// The same, where letter case and trailing spaces do not count.
pub fn loose_fingerprint(row: &[Value], positions: &[usize]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for &at in positions {
        encode_as_key(&row[at], true, &mut bytes);
    }
    bytes
}

pub fn differ_at(left: &[Value], right: &[Value], at: usize) -> bool {
    fingerprint(left, &[at]) != fingerprint(right, &[at])
}

pub fn pick(row: &[Value], positions: &[usize]) -> Row {
    positions.iter().map(|&at| row[at].clone()).collect()
}

pub fn is_exact(value: &Value) -> bool {
    !matches!(value, Value::Inexact(_) | Value::Cut(_))
}

/// The value as that column would store it. An error says why it would not be stored unchanged.
pub fn to_param(value: &Value, column: &Column) -> Result<ParamValue, String> {
    let sql_type = &column.sql_type;
    let mut text = Vec::new();
    match value {
        Value::Null => return Ok(ParamValue::Null),
        _ if !is_exact(value) => return Err("has a value that cannot be read exactly".to_owned()),
        Value::Float(number) if sql_type.base() == "real" && !fits_real(*number) => {
            return Err("is a real, which would round its value".to_owned());
        }
        _ if sql_type.is_number() => write_trimmed(value, &mut text),
        _ => value.write_text(&mut text),
    }
    let text = String::from_utf8(text).expect("a value's text is UTF-8");
    let param = sql_type.parse_stored(text);
    param.map_err(|takes| format!("takes {takes}"))
}

/// A list that reads each column exactly, and in the form in which a write captures it.
pub fn select_list(columns: &[&Column]) -> String {
    let item = |column: &&Column| {
        let name = quote(&column.name);
        match column.sql_type.base() {
            "xml" | "json" => format!("CAST({name} AS nvarchar(max)) AS {name}"),
            _ => format!("{} AS {name}", column.exact(&name)),
        }
    };
    Vec::from_iter(columns.iter().map(item)).join(", ")
}

fn fits_real(number: f64) -> bool {
    (number as f32).to_string().parse() == Ok(number)
}

fn write_trimmed(value: &Value, out: &mut Vec<u8>) {
    const OFFSET_BYTES: usize = "+01:00".len();
    value.write_text(out);
    let suffix = match value {
        Value::Decimal(decimal) if decimal.scale > 0 => 0,
        Value::Moment(moment) if moment.time.is_some() && moment.digits > 0 => {
            moment.offset.map_or(0, |_| OFFSET_BYTES)
        }
        _ => return,
    };
    let end = out.len() - suffix;
    let mut kept = end;
    while out[kept - 1] == b'0' {
        kept -= 1;
    }
    if out[kept - 1] == b'.' {
        kept -= 1;
    }
    out.drain(kept..end);
}

#[cfg(test)]
mod tests {
    use jiff::civil::{date, time};

    use super::*;
    use crate::driver::{Decimal, Moment};

    fn text(text: &str) -> Value {
        Value::Text(text.to_owned())
    }

    fn decimal(units: i128, scale: u8) -> Value {
        Value::Decimal(Decimal { units, scale })
    }

    fn moment(nanoseconds: i32, digits: u8, offset: Option<i16>) -> Value {
        Value::Moment(Moment {
            date: Some(date(2024, 1, 10)),
            time: Some(time(10, 0, 0, nanoseconds)),
            digits,
            offset,
        })
    }

    #[test]
    fn only_zeros_that_belong_to_the_type_are_overlooked() {
        for (left, right, is_same) in [
            (decimal(150, 2), decimal(15_000, 4), true),
            (decimal(1_000, 2), Value::Integer(10), true),
            (decimal(0, 3), Value::Integer(0), true),
            (decimal(100, 0), Value::Integer(1), false),
            (moment(0, 7, Some(60)), moment(0, 0, Some(60)), true),
            (moment(0, 7, Some(60)), moment(0, 7, Some(600)), false),
            (moment(100, 7, None), moment(0, 7, None), false),
            (text("1"), Value::Integer(1), false),
            (text("a"), text("A"), false),
            (text("a"), text("a "), false),
            (text(""), Value::Null, false),
        ] {
            let (left, right) = ([left], [right]);
            assert_eq!(!differ_at(&left, &right, 0), is_same, "{left:?} {right:?}");
        }
    }

    #[test]
    fn values_do_not_run_into_each_other() {
        let of = |row: [Value; 2]| fingerprint(&row, &[0, 1]);
        assert_ne!(of([text("ab"), text("c")]), of([text("a"), text("bc")]));
        let bytes = fingerprint(&[text("é "), Value::Null, decimal(150, 2)], &[0, 1, 2, 0]);
        assert_eq!(decode(&bytes, 3), [text("é "), Value::Null, text("1.5")]);
    }
}
