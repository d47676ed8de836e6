//! Dates written as text. A British, German or French login reads '2024-02-01' as 2 January where it meets a
//! `datetime`, so a text with such a date runs under `SET DATEFORMAT mdy`. Any other text keeps the login's format,
//! on which its views and its own '01/02/2024' may depend.

use super::failure::Failure;
use super::param::{Param, ParamValue};
use super::server::Server;

const SEPARATORS: [char; 3] = ['-', '/', '.'];

/// The forms of date that a text and its parameters hold.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct DateForms {
    year_first: bool,
    year_last: bool,
}

impl DateForms {
    pub fn of(sql: &str, params: &[Param]) -> Self {
        if params.is_empty() && !sql.contains('\'') {
            return Self::default();
        }
        let literals = crate::tsql::literals(sql);
        if literals.sets_date_format {
            return Self::default();
        }
        let passed = params.iter().filter_map(|param| match &param.value {
            ParamValue::Text(text) if param.sql_type.contains("char") => Some(text.as_str()),
            _ => None,
        });
        let mut forms = Self::default();
        for text in literals.strings.into_iter().chain(passed) {
            forms.year_first |= has_year_first_date(text);
            forms.year_last |= is_year_last_date(text);
        }
        forms
    }

    /// Those of both texts.
    pub fn and(self, other: Self) -> Self {
        Self {
            year_first: self.year_first || other.year_first,
            year_last: self.year_last || other.year_last,
        }
    }

    /// What must run first, for a login that reads the day first.
    pub fn prelude(self) -> Result<&'static str, Failure> {
        match (self.year_first, self.year_last) {
            (true, true) => Err(Failure::MixedDateOrders),
            (true, false) => Ok("SET DATEFORMAT mdy; "),
            (false, _) => Ok(""),
        }
    }
}

/// A query that reads its dates as a read would, inside a request that keeps the login's format.
pub fn with_own_date_format(query: &str, server: &Server) -> Result<String, Failure> {
    if server.reads_month_first() {
        return Ok(query.to_owned());
    }
    Ok(format!("{}{query}", DateForms::of(query, &[]).prelude()?))
}

fn leading_digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

/// Anywhere in the text, as in a list or JSON; or as a piece from which one is joined, such as '2024-' or '-02-01'.
fn has_year_first_date(text: &str) -> bool {
    let is_tail = text
        .strip_prefix('-')
        .is_some_and(|rest| (1..=2).contains(&leading_digits(rest)));
    let follows_year = |(at, separator): (usize, &str)| {
        let digits_before = text[..at]
            .bytes()
            .rev()
            .take(5)
            .take_while(u8::is_ascii_digit)
            .count();
        let rest = &text[at + 1..];
        let digits_after = leading_digits(rest);
        // '1234.5' is a number, and '2024-02' the start of a date.
        digits_before == 4
            && digits_after <= 2
            && (separator != "." || rest[digits_after..].starts_with('.'))
    };
    is_tail || text.match_indices(SEPARATORS).any(follows_year)
}

fn is_year_last_date(text: &str) -> bool {
    let date = text.split_whitespace().next().unwrap_or_default();
    let is_number = |part: &str, widths: [usize; 2]| {
        leading_digits(part) == part.len() && widths.contains(&part.len())
    };
    match date.splitn(4, SEPARATORS).collect::<Vec<_>>()[..] {
        [first, second, year] => {
            is_number(first, [1, 2]) && is_number(second, [1, 2]) && is_number(year, [2, 4])
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_year_first_date_changes_the_format() {
        for sql in [
            "SELECT '2024-02-01'",
            "SELECT N'2024/2/1 10:00'",
            "SELECT '2024.02.01'",
            "SELECT * FROM OPENJSON('[\"2024-02-01\"]')",
            "SELECT @year + '-02-01'",
            "SELECT '2024-' + @rest",
        ] {
            assert_eq!(
                DateForms::of(sql, &[]).prelude(),
                Ok("SET DATEFORMAT mdy; "),
                "{sql}"
            );
        }
        for sql in [
            "SELECT 2024-02-01 -- '2024-02-01'",
            "SELECT '20240201', '1234.50', '555-1234-5678'",
            "SELECT '01/02/2024', '1.2.2024 10:00'",
            "SET DATEFORMAT dmy; SELECT '2024-02-01', '01/02/2024'",
        ] {
            assert_eq!(DateForms::of(sql, &[]).prelude(), Ok(""), "{sql}");
        }
        let mixed = DateForms::of("SELECT '01/02/2024'", &[Param::text("p1", "2024-02-01")]);
        assert_eq!(mixed.prelude(), Err(Failure::MixedDateOrders));
    }
}
