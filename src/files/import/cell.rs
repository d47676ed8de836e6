//! A cell as its file has it, before any column gives it a type.

use super::formatted::Formatted;

#[derive(Debug, Clone, PartialEq)]
pub enum Cell {
    Empty,
    /// As it was typed. It may be a number or a date in any convention.
    Text(String),
    /// `""`, in a file that also leaves fields out.
    EmptyText,
    /// The caller's text for NULL, or JSON's own.
    Null,
    /// The word NULL with no quotes, as SSMS saves a NULL.
    NullWord,
    /// Text with the apostrophe that an export puts before what looks like a formula.
    Escaped(String),
    Number(f64),
    /// A number that a workbook shows in a format of its own, such as `00000`.
    Formatted(Formatted),
    /// A number of days that a workbook shows as hours, such as 25:30.
    Duration(Formatted),
    Flag(bool),
    /// A date or a time that a workbook marks as one, in ISO 8601.
    Moment(String),
    /// Such as `#N/A`.
    Error(String),
    /// A formula that was saved without its result.
    Uncalculated,
}

impl Cell {
    pub(super) fn is_blank(&self) -> bool {
        match self {
            Cell::Empty | Cell::EmptyText => true,
            Cell::Text(text) => text.trim().is_empty(),
            _ => false,
        }
    }

    /// Whether it has words, as a heading or a note does, and is no number or date.
    pub(super) fn is_prose(&self) -> bool {
        let (Cell::Text(text) | Cell::Escaped(text)) = self else {
            return false;
        };
        let has_digits = text.contains(|c: char| c.is_ascii_digit());
        // A date has at most a T and a Z, or AM or PM.
        let letters = text.chars().filter(|c| c.is_alphabetic()).take(3).count();
        let is_date = letters < 3
            && text.trim_start().starts_with(|c: char| c.is_ascii_digit())
            && text.contains(':');
        !has_digits || (letters > 0 && !is_date)
    }

    /// The length of the text that it holds, if any.
    pub fn text_bytes(&self) -> usize {
        match self {
            Cell::Text(text) | Cell::Escaped(text) | Cell::Moment(text) => text.len(),
            _ => 0,
        }
    }

    /// As a header or an error gives it.
    pub fn to_text(&self) -> String {
        match self {
            Cell::Text(text) | Cell::Escaped(text) | Cell::Moment(text) => text.trim().to_owned(),
            Cell::Number(number) => number.to_string(),
            Cell::Formatted(formatted) => formatted.number.to_string(),
            Cell::Duration(formatted) => formatted.as_clock(),
            Cell::Flag(flag) => flag.to_string().to_uppercase(),
            Cell::Error(text) => text.clone(),
            Cell::NullWord => "NULL".to_owned(),
            Cell::Empty | Cell::EmptyText | Cell::Null | Cell::Uncalculated => String::new(),
        }
    }
}
