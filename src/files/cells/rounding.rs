//! Rounding a value so that its column takes it. Halves go away from zero, as on the server.

use jiff::civil::DateTime;
use jiff::{SignedDuration, Unit};

use crate::catalog::SqlType;

/// `text` is a plain number, or a moment in ISO 8601.
pub fn rounded(text: &str, sql_type: &SqlType) -> Option<String> {
    let scale = sql_type.scale.unwrap_or(0).into();
    match sql_type.base() {
        "money" | "smallmoney" => number(text, 4),
        _ if sql_type.is_number() => number(text, scale),
        "time" => Some(
            moment(&format!("2000-01-01T{text}"), sql_type)?
                .strip_prefix("2000-01-01T")?
                .to_owned(),
        ),
        "smalldatetime" | "datetime" | "datetime2" | "datetimeoffset" => moment(text, sql_type),
        _ => None,
    }
}

pub fn number(text: &str, places: usize) -> Option<String> {
    let unsigned = text.strip_prefix('-');
    let (whole, fraction) = unsigned.unwrap_or(text).split_once('.')?;
    let (kept, dropped) = fraction.split_at_checked(places)?;
    if !dropped.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let units = format!("{whole}{kept}").parse::<u128>().ok()? + u128::from(dropped >= "5");
    let digits = format!("{units:0width$}", width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    let sign = if unsigned.is_some() && units > 0 {
        "-"
    } else {
        ""
    };
    let point = if places > 0 { "." } else { "" };
    Some(format!("{sign}{whole}{point}{fraction}"))
}

fn moment(text: &str, sql_type: &SqlType) -> Option<String> {
    const DATE_BYTES: usize = "2024-01-31".len();
    let offset_at = text
        .get(DATE_BYTES..)?
        .find(['+', '-', 'Z'])
        .map_or(text.len(), |at| DATE_BYTES + at);
    let (local, offset) = text.split_at(offset_at);
    let moment: DateTime = local.trim_end().parse().ok()?;
    let nanoseconds = i64::from(moment.subsec_nanosecond());
    let wanted = match sql_type.base() {
        "smalldatetime" => return Some(format!("{}{offset}", moment.round(Unit::Minute).ok()?)),
        // It counts in three-hundredths of a second, and shows those in whole milliseconds.
        "datetime" => ((nanoseconds * 3 + 5_000_000) / 10_000_000 * 10 + 1) / 3 * 1_000_000,
        _ => {
            let tick = 10_i64.pow(9 - u32::from(sql_type.scale.unwrap_or(7).min(7)));
            (nanoseconds + tick / 2) / tick * tick
        }
    };
    let moment = moment
        .checked_add(SignedDuration::from_nanos(wanted - nanoseconds))
        .ok()?;
    Some(format!("{moment}{offset}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_goes_to_the_nearest_that_its_type_has() {
        for (text, declaration, expected) in [
            ("1.005", "decimal(9,2)", Some("1.01")),
            ("-9.995", "decimal(9,2)", Some("-10.00")),
            ("-0.004", "decimal(9,2)", Some("0.00")),
            ("2.5", "int", Some("3")),
            ("0.00005", "money", Some("0.0001")),
            ("1.5x", "int", None),
            (
                "2024-01-31T23:59:59.999",
                "datetime",
                Some("2024-02-01T00:00:00"),
            ),
            (
                "2024-01-31T10:00:00.005",
                "datetime",
                Some("2024-01-31T10:00:00.007"),
            ),
            (
                "2024-01-31T10:00:30",
                "smalldatetime",
                Some("2024-01-31T10:01:00"),
            ),
            (
                "2024-01-31T10:00:00.5-05:00",
                "datetimeoffset(0)",
                Some("2024-01-31T10:00:01-05:00"),
            ),
            ("10:00:00.1234", "time(3)", Some("10:00:00.123")),
            ("23:59:59.9", "time(0)", None),
            ("2024-01-31T10:00:00", "date", None),
        ] {
            let sql_type = SqlType::of_declaration(declaration).unwrap();
            assert_eq!(rounded(text, &sql_type).as_deref(), expected, "{text}");
        }
    }
}
