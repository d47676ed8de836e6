//! A workbook's number together with the format that it is shown in.

use std::sync::Arc;

use ssfmt::{FormatOptions, NumberFormat};

/// Excel allows 255 characters, and each cell's text can be as long as its format.
const MAX_FORMAT_BYTES: usize = 1_024;
const MAX_DECIMALS: usize = 30;
const MILLISECONDS_A_DAY: f64 = 86_400_000.0;

#[derive(Debug, Clone, PartialEq)]
pub struct Formatted {
    pub number: f64,
    pub format: Arc<str>,
}

impl Formatted {
    /// What the sheet shows, unless that has other digits than `plain`, the number written out.
    pub fn shown_number(&self, plain: &str) -> Option<String> {
        // ssfmt gives a float's noise past the fifteenth digit, where Excel gives zeros.
        if let Some(zeros) = self.format.strip_prefix("0.")
            && (1..=MAX_DECIMALS).contains(&zeros.len())
            && zeros.bytes().all(|byte| byte == b'0')
        {
            let (whole, fraction) = plain.split_once('.').unwrap_or((plain, ""));
            let padding = zeros.get(fraction.len()..)?;
            return Some(format!("{whole}.{fraction}{padding}"));
        }
        let digits = |text: &str| {
            let all: String = text.chars().filter(char::is_ascii_digit).collect();
            all.trim_matches('0').to_owned()
        };
        // A format may show a minus as nothing but red.
        let keeps_sign = |shown: &str| self.number >= 0.0 || shown.contains(['-', '(', '−']);
        self.shown()
            .filter(|shown| digits(shown) == digits(plain) && keeps_sign(shown))
    }

    /// What the sheet shows, unless that leaves out a part of the duration.
    pub fn shown_duration(&self) -> Option<String> {
        let format = self.format.to_ascii_lowercase();
        let units = [
            (".000", 1),
            (".00", 10),
            (".0", 100),
            ("s", 1_000),
            ("m", 60_000),
        ];
        let finest = units.iter().find(|(code, _)| format.contains(code));
        let unit = finest.map_or(3_600_000, |&(_, milliseconds)| milliseconds);
        let is_whole = self.number >= 0.0 && self.milliseconds().is_multiple_of(unit);
        self.shown().filter(|_| is_whole)
    }

    /// Whether it pads with zeros, as for a postal code. Such a number is really text.
    pub fn is_code(&self) -> bool {
        let whole_part = self
            .format
            .split(['.', ';', 'E'])
            .next()
            .unwrap_or_default();
        // A currency's locale stands in brackets.
        let after_brackets = whole_part.rsplit(']').next().unwrap_or_default();
        after_brackets.contains("00")
    }

    /// How many decimals of the number it shows.
    pub fn shown_decimals(&self) -> usize {
        let section = self.format.split(';').next().unwrap_or_default();
        let fraction = section.split_once('.').map_or("", |(_, fraction)| fraction);
        let of_percent = if section.contains('%') { 2 } else { 0 };
        fraction
            .bytes()
            .take_while(|byte| b"0#?".contains(byte))
            .count()
            + of_percent
    }

    pub fn is_scientific(&self) -> bool {
        ["E+", "E-", "e+", "e-"]
            .iter()
            .any(|mark| self.format.contains(mark))
    }

    /// The duration as 25:30:00.
    pub fn as_clock(&self) -> String {
        let (seconds, fraction) = (self.milliseconds() / 1_000, self.milliseconds() % 1_000);
        let (hours, minutes) = (seconds / 3_600, seconds / 60 % 60);
        let sign = if self.number < 0.0 { "-" } else { "" };
        let clock = format!("{sign}{hours:02}:{minutes:02}:{:02}", seconds % 60);
        match fraction {
            0 => clock,
            _ => format!("{clock}.{fraction:03}"),
        }
    }

    fn milliseconds(&self) -> u64 {
        (self.number.abs() * MILLISECONDS_A_DAY).round() as u64
    }

    fn shown(&self) -> Option<String> {
        if self.format.len() > MAX_FORMAT_BYTES {
            return None;
        }
        let format = NumberFormat::parse(&self.format).ok()?;
        let shown = format.format(self.number, &FormatOptions::default());
        // Formats pad numbers with spaces, to line them up.
        Some(shown.trim().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn formatted(number: f64, format: &str) -> Formatted {
        let format = format.into();
        Formatted { number, format }
    }

    #[test]
    fn a_number_is_what_its_sheet_shows_unless_that_loses_digits() {
        for (number, format, expected) in [
            (2134.0, "00000", Some("02134")),
            (21340001.0, "00000\\-0000", Some("02134-0001")),
            (12345678.0, "000\\-00\\-0000", Some("012-34-5678")),
            (
                5550101234.0,
                "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####",
                Some("(555) 010-1234"),
            ),
            (7.0, "\"INV-\"0000", Some("INV-0007")),
            (0.125, "0.0%", Some("12.5%")),
            (-1234.5, "#,##0.00", Some("-1,234.50")),
            (0.0, "0.00", Some("0.00")),
            (123456789012345.0, "0", Some("123456789012345")),
            (0.1, "0.000000000000000000", Some("0.100000000000000000")),
            (
                1234567.89,
                "0.000000000000000000",
                Some("1234567.890000000000000000"),
            ),
            (
                0.123456789012345,
                "0.000000000000000",
                Some("0.123456789012345"),
            ),
            (1.25, "0.0", None),
            (-5.0, "0;[Red]0", None),
        ] {
            let shown = formatted(number, format).shown_number(&number.to_string());
            assert_eq!(shown.as_deref(), expected, "{number} as {format}");
        }
    }

    #[test]
    fn a_duration_is_what_its_sheet_shows_unless_that_loses_a_part() {
        for (seconds, format, expected) in [
            (91_800, "[h]:mm", Some("25:30")),
            (91_815, "[h]:mm:ss", Some("25:30:15")),
            (5_400, "[mm]:ss", Some("90:00")),
            (91_815, "[h]:mm", None),
        ] {
            let shown = formatted(f64::from(seconds) / 86_400.0, format).shown_duration();
            assert_eq!(shown.as_deref(), expected, "{seconds} as {format}");
        }
        for minutes in 0..3_000 {
            let shown = formatted(f64::from(minutes) / 1_440.0, "[h]:mm").shown_duration();
            assert_eq!(shown, Some(format!("{}:{:02}", minutes / 60, minutes % 60)));
        }
    }
}
