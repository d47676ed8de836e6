//! Numbers as people write them, with either decimal mark and with their digits in groups.

/// From this many digits on, Excel saves a whole number to CSV rounded, with an exponent.
const EXCEL_ROUNDED_DIGITS: usize = 12;
const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// What a column's own values, and the file's form, say about its decimal mark.
#[derive(Clone, Copy, Default)]
pub enum DecimalMark {
    #[default]
    Unknown,
    Point,
    Comma,
    /// Only the file's form speaks for the point. That settles `1.234`, but not `1,234`.
    LikelyPoint,
}

/// The number with a point and no groups. A text that is no number stays as it is.
pub fn plain_number(text: &str, mark: DecimalMark) -> Result<String, &'static str> {
    let (by_point, by_comma) = match (with_mark(text, '.'), with_mark(text, ',')) {
        (Some(by_point), Some(by_comma)) if by_point != by_comma => (by_point, by_comma),
        (Some(plain), _) | (None, Some(plain)) => return Ok(plain),
        (None, None) => return Ok(text.to_owned()),
    };
    match mark {
        DecimalMark::Point => Ok(by_point),
        DecimalMark::Comma => Ok(by_comma),
        DecimalMark::LikelyPoint if !text.contains(',') => Ok(by_point),
        DecimalMark::LikelyPoint | DecimalMark::Unknown => Err(
            "has a mark that may part thousands or decimals, and its other values do not settle which; \
             leave out a thousands mark, or add a 0 to the decimals",
        ),
    }
}

/// Moves the point in the text, since a float would lose digits. Any other text stays as it is.
pub fn without_exponent(number: &str) -> Result<String, &'static str> {
    let Some((mantissa, Ok(exponent))) = number
        .split_once(['e', 'E'])
        .map(|(mantissa, exponent)| (mantissa, exponent.parse::<i8>()))
    else {
        return Ok(number.to_owned());
    };
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let sign = &mantissa[..mantissa.len() - unsigned.len()];
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = format!("{whole}{fraction}");
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(number.to_owned());
    }
    let point = whole.len() as isize + isize::from(exponent);
    let leading_zeros = "0".repeat((1 - point).max(0) as usize);
    let point = point.max(1) as usize;
    let digits = leading_zeros + &digits;
    if point > digits.len() && point >= EXCEL_ROUNDED_DIGITS {
        return Err(
            "has an exponent in place of its last digits, which Excel may have rounded away; write them all",
        );
    }
    let digits = format!("{digits:0<point$}");
    let (whole, fraction) = digits.split_at(point);
    let fraction = fraction.trim_end_matches('0');
    let mark = if fraction.is_empty() { "" } else { "." };
    Ok(format!("{sign}{whole}{mark}{fraction}"))
}

/// The number with a point and no groups, if it is well formed with `mark` as its decimal mark.
pub fn with_mark(text: &str, mark: char) -> Option<String> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let sign = &text[..text.len() - unsigned.len()];
    let (digits, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
    let other = if mark == '.' { ',' } else { '.' };
    let mut groups = whole.split(|c| c == other || GROUP_MARKS.contains(&c));
    let mut plain = groups.next()?.to_owned();
    let may_lead = (1..=3).contains(&plain.len()) && !plain.starts_with('0');
    for group in groups {
        if !may_lead || group.len() != 3 {
            return None;
        }
        plain += group;
    }
    if !plain
        .bytes()
        .chain(fraction.bytes())
        .all(|byte| byte.is_ascii_digit())
    {
        return None;
    }
    // A whole number may be saved as 5.0.
    let fraction = fraction.trim_end_matches('0');
    let point = if fraction.is_empty() { "" } else { "." };
    let zero = if plain.is_empty() && digits.len() > 1 {
        "0"
    } else {
        ""
    };
    Some(format!("{sign}{zero}{plain}{point}{fraction}{exponent}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_read_by_its_convention_or_refused() {
        use DecimalMark::*;
        for (text, mark, expected) in [
            ("1234.5", Unknown, Some("1234.5")),
            ("-1234,50", LikelyPoint, Some("-1234.5")),
            ("1.234.567,8", Unknown, Some("1234567.8")),
            ("1,234,567", LikelyPoint, Some("1234567")),
            ("1 234,5", Unknown, Some("1234.5")),
            ("0,125", Unknown, Some("0.125")),
            ("1,5E+03", Unknown, Some("1.5E+03")),
            ("5.0", LikelyPoint, Some("5")),
            (".5", LikelyPoint, Some("0.5")),
            ("1.234", LikelyPoint, Some("1.234")),
            ("1.234", Comma, Some("1234")),
            ("1,234", Comma, Some("1.234")),
            ("1,234", Point, Some("1234")),
            ("1.234", Unknown, None),
            ("1,234", LikelyPoint, None),
        ] {
            assert_eq!(plain_number(text, mark).ok().as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn an_exponent_is_written_out_unless_it_hides_digits() {
        for (text, expected) in [
            ("1.2345E+03", Some("1234.5")),
            ("-1.5e3", Some("-1500")),
            ("1.25E-02", Some("0.0125")),
            ("10E-1", Some("1")),
            ("1.23456789012E+11", Some("123456789012")),
            ("1.23457E+11", None),
            ("1E999", Some("1E999")),
            ("E5", Some("E5")),
        ] {
            assert_eq!(without_exponent(text).ok().as_deref(), expected, "{text}");
        }
    }
}
