//! Numbers as people read them.

const UNITS: [(f64, &str); 4] = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")];

/// An exact number's text, with its thousands set apart. One of four digits may be a year, and stays as it is.
pub fn grouped(text: &str) -> String {
    let (sign, unsigned) = text.split_at(usize::from(text.starts_with('-')));
    let digits = unsigned.bytes().take_while(u8::is_ascii_digit).count();
    if digits <= 4 {
        return text.to_owned();
    }
    let mut grouped = sign.to_owned();
    for (position, digit) in unsigned[..digits].chars().enumerate() {
        if position > 0 && (digits - position) % 3 == 0 {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped + &unsigned[digits..]
}

/// Rounded, for a label that has little room.
pub fn short(number: f64) -> String {
    let trimmed = |text: String| text.trim_end_matches('0').trim_end_matches('.').to_owned();
    match number.abs() {
        0.0 => "0".to_owned(),
        1e15.. | ..1e-4 => format!("{number:.2e}"),
        size @ 1e7.. => {
            let (unit, suffix) = unit_of(size);
            trimmed(format!("{:.2}", number / unit)) + suffix
        }
        1e3.. => grouped(&format!("{number:.0}")),
        1.0.. => trimmed(format!("{number:.2}")),
        _ => trimmed(format!("{number:.5}")),
    }
}

/// The largest unit in a number of this size, and its letter.
pub fn unit_of(size: f64) -> (f64, &'static str) {
    let fitting = UNITS.into_iter().find(|(unit, _)| size >= *unit);
    fitting.unwrap_or((1.0, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grouping_keeps_every_digit_and_shortening_keeps_the_size() {
        let texts = ["2024", "-123456.7890", "9007199254740993", "1e21"];
        let expected = ["2024", "-123,456.7890", "9,007,199,254,740,993", "1e21"];
        assert_eq!(texts.map(grouped), expected);
        let numbers = [-0.0, 100.0, 0.00123, 12.506, -110_277.3, 2.5e7, 3e-9];
        let expected = ["0", "100", "0.00123", "12.51", "-110,277", "25M", "3.00e-9"];
        assert_eq!(numbers.map(short), expected);
    }
}
