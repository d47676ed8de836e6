//! Numbers as people write them, with either decimal mark and with their digits in groups.

use std::borrow::Cow;

const MINUSES: [char; 2] = ['-', '−'];
const CURRENCIES: [&str; 18] = [
    "US$", "R$", "$", "€", "£", "¥", "₹", "₩", "₽", "zł", "kr", "USD", "EUR", "GBP", "CHF", "CAD",
    "AUD", "JPY",
];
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
    if is_plain(text) && !matches!(mark, DecimalMark::Comma) {
        return Ok(without_last_zeros(text).to_owned());
    }
    let (by_point, by_comma) = match (with_mark(text, '.'), with_mark(text, ','), mark) {
        (Some(by_point), Some(by_comma), _) if by_point != by_comma => (by_point, by_comma),
        (Some(_), None, DecimalMark::Comma) | (None, Some(_), DecimalMark::Point) => {
            return Err("has another decimal mark than `decimal_mark` says");
        }
        (Some(plain), ..) | (None, Some(plain), _) => return Ok(plain),
        (None, None, _) => return Ok(text.to_owned()),
    };
    match mark {
        DecimalMark::Point => Ok(by_point),
        DecimalMark::Comma => Ok(by_comma),
        DecimalMark::LikelyPoint if !text.contains(',') => Ok(by_point),
        DecimalMark::LikelyPoint | DecimalMark::Unknown => Err(
            "has a point or comma that may separate thousands or decimals, and its other values do not settle \
             which; give `decimal_mark`",
        ),
    }
}

/// Whether it is digits with at most a minus and a point that cannot part thousands, as most numbers in a large file are.
pub fn is_plain(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    !whole.is_empty()
        && fraction.len() != 3
        && whole
            .bytes()
            .chain(fraction.bytes())
            .all(|byte| byte.is_ascii_digit())
}

fn without_last_zeros(number: &str) -> &str {
    match number.contains('.') {
        true => number.trim_end_matches('0').trim_end_matches('.'),
        false => number,
    }
}

/// A number without what accounts and reports write around it.
pub struct Bare<'a> {
    /// With a minus, if it had one or stood in parentheses.
    pub number: Cow<'a, str>,
    pub currency: Option<&'static str>,
    pub is_percentage: bool,
}

impl<'a> Bare<'a> {
    /// A text that is no such number stays as it is.
    pub fn of(text: &'a str) -> Self {
        let is_digit = |c: char| c.is_ascii_digit();
        let is_bare =
            text.trim_start_matches('-').starts_with(is_digit) && text.ends_with(is_digit);
        let stripped = if is_bare { None } else { Self::stripped(text) };
        stripped.unwrap_or(Self {
            number: text.into(),
            currency: None,
            is_percentage: false,
        })
    }

    fn stripped(text: &'a str) -> Option<Self> {
        let (mut rest, mut currency, mut minuses) = (text, None, 0);
        // A sign may stand on either side of a currency.
        for _ in 0..2 {
            let in_parentheses = rest
                .strip_prefix('(')
                .and_then(|rest| rest.strip_suffix(')'));
            if let Some(unsigned) = in_parentheses
                .or(rest.strip_prefix(MINUSES))
                .or(rest.strip_suffix(MINUSES))
            {
                (rest, minuses) = (unsigned.trim(), minuses + 1);
            }
            let without = |name: &&'static str| {
                Some((
                    rest.strip_prefix(name).or(rest.strip_suffix(name))?.trim(),
                    Some(*name),
                ))
            };
            if currency.is_none() {
                (rest, currency) = CURRENCIES.iter().find_map(without).unwrap_or((rest, None));
            }
        }
        let percentage = rest.strip_suffix('%').filter(|_| currency.is_none());
        let digits = percentage.unwrap_or(rest).trim_end();
        let is_number = digits
            .trim_start_matches(['.', ','])
            .starts_with(|c: char| c.is_ascii_digit());
        (is_number && minuses <= 1).then(|| Self {
            number: if minuses == 1 {
                format!("-{digits}").into()
            } else {
                digits.into()
            },
            currency,
            is_percentage: percentage.is_some(),
        })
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
    fn a_sign_a_currency_and_a_percent_come_off() {
        for (text, expected) in [
            ("$1,234.50", ("1,234.50", Some("$"), false)),
            ("(12.50)", ("-12.50", None, false)),
            ("($12.50)", ("-12.50", Some("$"), false)),
            ("$ (12.50)", ("-12.50", Some("$"), false)),
            ("-€5", ("-5", Some("€"), false)),
            ("1.234,50 €", ("1.234,50", Some("€"), false)),
            ("12.50-", ("-12.50", None, false)),
            ("-12,5 %", ("-12,5", None, true)),
            ("(-5)", ("(-5)", None, false)),
            ("$", ("$", None, false)),
        ] {
            let bare = Bare::of(text);
            assert_eq!((&*bare.number, bare.currency, bare.is_percentage), expected);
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
