//! What each mask keeps of a value, so that a query gets the same from both.

use crate::config::Mask;
use crate::privacy::mask_sql::is_token;
use crate::privacy::masks::Masked;
use crate::tsql::{Operator, listed};

/// How well a mask serves a use.
#[derive(PartialEq)]
pub enum Kept {
    Wholly,
    /// But for the values that it shows as nothing but stars.
    WhereShown,
    No,
}

/// For a masked column that is tested against a text.
pub fn by_test(masked: &Masked, operator: Operator, text: &str) -> Kept {
    let is_equality = matches!(operator, Operator::Equal | Operator::Same | Operator::In);
    let ending = text
        .strip_prefix('%')
        .filter(|_| operator == Operator::Like);
    let ending = ending.filter(|it| !it.contains(['%', '_', '[', '*', ' ']));
    match masked.mask {
        Mask::Token if is_equality && is_token(text) => Kept::Wholly,
        // Such a text can only mean the value as it is shown.
        Mask::Last4 if is_equality && text.starts_with("****") => Kept::Wholly,
        Mask::Domain if is_equality && text.starts_with("***") => Kept::Wholly,
        Mask::Last4 if ending.is_some_and(|it| it.chars().count() <= 4) => Kept::WhereShown,
        Mask::Domain if ending.is_some_and(is_end_of_host) => Kept::WhereShown,
        Mask::Year if keeps_years(masked) && starts_year(text) => match operator {
            Operator::Less | Operator::GreaterOrEqual => Kept::Wholly,
            _ => Kept::No,
        },
        _ => Kept::No,
    }
}

/// For a function of a masked column. `word` is its date part, and `number` its other argument.
pub fn by_function(masked: &Masked, name: &str, word: Option<&str>, number: Option<&str>) -> Kept {
    let is_in_years = word.is_some_and(|word| listed(word, "year yy yyyy"));
    let is_short = number.is_some_and(|number| listed(number, "1 2 3 4"));
    match (masked.mask, name) {
        (Mask::Year, "YEAR") => Kept::Wholly,
        (Mask::Year, "DATEPART" | "DATENAME") if is_in_years => Kept::Wholly,
        (Mask::Year, "DATEDIFF" | "DATEDIFF_BIG") if is_in_years && keeps_years(masked) => {
            Kept::Wholly
        }
        (Mask::Last4, "RIGHT") if is_short => Kept::WhereShown,
        _ => Kept::No,
    }
}

pub fn exception_for(masked: &Masked) -> String {
    let values = match masked.mask {
        Mask::Last4 => "of four characters or fewer",
        _ => "that is not a plain email address",
    };
    format!(
        "In {}, a value {values} is masked entirely, so the query sees only asterisks for it.",
        masked.origin
    )
}

/// A `datetimeoffset` is compared in UTC, and its mask keeps the local year.
fn keeps_years(masked: &Masked) -> bool {
    !masked.has_offset
}

fn is_end_of_host(ending: &str) -> bool {
    let host = ending.strip_prefix('@').unwrap_or(ending);
    !host.contains('@')
}

fn starts_year(text: &str) -> bool {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    match text.len() - rest.len() {
        4 => matches!(rest, "" | "-01-01"),
        8 => rest.is_empty() && text.ends_with("0101"),
        _ => false,
    }
}
