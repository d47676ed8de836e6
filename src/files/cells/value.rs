//! One cell as a value of its column.

use super::convention::{Convention, Family, is_float};
use super::date::{iso_date, iso_time};
use super::number::{Bare, DecimalMark, plain_number, without_exponent};
use super::rounding;
use crate::catalog::Column;
use crate::driver::ParamValue;
use crate::files::import::{Cell, Formatted};
use crate::text::abbreviate;

/// Excel shows, and so people mean, no more digits than this.
pub const EXCEL_DIGITS: usize = 15;
const FORMAT_BYTES: usize = 60;
/// A difference of two floats, such as 100.1 - 100, can be off by this much.
const NOISE: f64 = 1e-9;

/// What is wrong with a cell, to follow its column's name.
pub type Problem = String;

/// Reads the cells of one column, and remembers what it did to them.
pub struct Converter<'a> {
    pub column: &'a Column,
    pub family: Family,
    pub convention: Convention,
    may_round: bool,
    pub currency: Option<&'static str>,
    pub has_percentages: bool,
    pub rounded: usize,
}

impl<'a> Converter<'a> {
    pub fn new(column: &'a Column, convention: Convention, may_round: bool) -> Self {
        Self {
            column,
            family: Family::of(column),
            convention,
            may_round,
            currency: None,
            has_percentages: false,
            rounded: 0,
        }
    }

    pub fn value_of(&mut self, cell: &Cell) -> Result<ParamValue, Problem> {
        let sql_type = &self.column.sql_type;
        let Some(text) = self.text_of(cell)? else {
            return Ok(ParamValue::Null);
        };
        // An export gives a spatial value as its bytes.
        let parsed = match text.starts_with("0x") {
            true => sql_type.parse_stored(text),
            false => sql_type.parse(text),
        };
        parsed.or_else(|takes| self.rounded_value(cell, format!("takes {takes}")))
    }

    /// For a value that does not fit as it is.
    fn rounded_value(&mut self, cell: &Cell, problem: Problem) -> Result<ParamValue, Problem> {
        let sql_type = &self.column.sql_type;
        let text = self
            .text_of(cell)?
            .and_then(|text| rounding::rounded(&text, sql_type));
        let Some((text, Ok(value))) = text.map(|text| (text.clone(), sql_type.parse(text))) else {
            return Err(problem);
        };
        if is_only_noise(cell, &text) {
            return Ok(value);
        }
        if !self.may_round {
            return Err(problem + "; `round` would round it");
        }
        self.rounded += 1;
        Ok(value)
    }

    /// As the column's type reads it. `None` is NULL.
    fn text_of(&mut self, cell: &Cell) -> Result<Option<String>, Problem> {
        let column = self.column;
        let is_text = column.sql_type.is_text();
        Ok(Some(match cell {
            Cell::Empty | Cell::EmptyText if is_text && !column.is_nullable => String::new(),
            Cell::EmptyText if is_text && !self.convention.quotes_null => String::new(),
            Cell::NullWord if is_text && column.is_nullable => {
                return Err("is NULL with no quotes, which may be the word or no value; with `null_text` NULL it is no value, and with any other the word".to_owned());
            }
            Cell::NullWord if is_text => "NULL".to_owned(),
            Cell::Empty | Cell::EmptyText | Cell::NullWord | Cell::Null => return Ok(None),
            Cell::Error(_) => {
                return Err(
                    "holds a formula's error; `null_text` can name it as no value".to_owned(),
                );
            }
            Cell::Uncalculated => {
                return Err(
                    "holds a formula with no saved result; open the workbook in Excel and save it"
                        .to_owned(),
                );
            }
            Cell::Escaped(_) => {
                return Err("starts with an apostrophe, as mssql_export writes text that looks like a formula; `unescape` true takes it off, and false keeps it".to_owned());
            }
            Cell::Formatted(cell) if is_text => cell
                .shown_number(&digits_of(cell.number, column)?)
                .ok_or_else(|| shown_otherwise(cell))?,
            Cell::Number(number) | Cell::Formatted(Formatted { number, .. }) => {
                digits_of(*number, column)?
            }
            Cell::Duration(cell) if is_text => {
                cell.shown_duration().ok_or_else(|| shown_otherwise(cell))?
            }
            Cell::Duration(cell) => cell.as_clock(),
            Cell::Flag(_) if is_text => cell.to_text(),
            Cell::Flag(flag) => u8::from(*flag).to_string(),
            Cell::Moment(text) => text.clone(),
            Cell::Text(text) if is_text => text.clone(),
            Cell::Text(text) => match (text.trim(), self.family, column.sql_type.base()) {
                ("", ..)
                | ("NULL", Family::Number | Family::Date, _)
                | ("NULL", _, "bit" | "time" | "uniqueidentifier") => {
                    return Ok(None);
                }
                (text, Family::Number, _) => self.number_of(text)?,
                (text, Family::Date, _) => iso_date(text, self.convention.date_order)?,
                (text, _, "time") => iso_time(text),
                (text, _, "bit") => flag_of(text).map_or(text.to_owned(), |flag| flag.to_string()),
                (_, _, "sql_variant" | "xml" | "json") => text.clone(),
                (text, ..) => text.to_owned(),
            },
        }))
    }

    fn number_of(&mut self, text: &str) -> Result<String, Problem> {
        let bare = Bare::of(text);
        if let Some(currency) = bare.currency {
            let first = *self.currency.get_or_insert(currency);
            if currency != first {
                return Err(format!(
                    "has both {first} and {currency}, which a number cannot tell apart"
                ));
            }
        }
        let mark = match self.convention.decimal_mark {
            // A price was written for people, who rarely give it three decimals.
            DecimalMark::LikelyPoint if bare.currency.is_some() => DecimalMark::Unknown,
            mark => mark,
        };
        let mut number = plain_number(&bare.number, mark)?;
        if bare.is_percentage {
            self.has_percentages = true;
            number += "E-2";
        }
        if is_float(self.column) || !number.contains(['e', 'E']) {
            return Ok(number);
        }
        Ok(without_exponent(&number)?)
    }
}

pub fn flag_of(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let (is_true, is_false) = (
        is_among(["true", "yes", "y", "t"]),
        is_among(["false", "no", "n", "f"]),
    );
    (is_true || is_false).then_some(is_true)
}

/// Whether a workbook's number differs from `rounded` only by what calculating with floats adds. A very small number
/// may be real, unless its sheet shows it as zero.
pub fn is_only_noise(cell: &Cell, rounded: &str) -> bool {
    let Ok(rounded) = rounded.parse::<f64>() else {
        return false;
    };
    match cell {
        Cell::Formatted(cell) if !cell.is_scientific() => {
            (cell.number - rounded).abs() < NOISE
                && 10f64.powi(-(cell.shown_decimals() as i32)) > NOISE
        }
        Cell::Number(number) | Cell::Formatted(Formatted { number, .. }) => {
            rounded != 0.0 && (number - rounded).abs() < NOISE * rounded.abs().min(1.0)
        }
        _ => false,
    }
}

fn shown_otherwise(cell: &Formatted) -> Problem {
    format!(
        "is text, and the cell's format `{}` does not show just what it holds; give it a format that does, \
         or type it as text",
        abbreviate(&cell.format, FORMAT_BYTES)
    )
}

fn digits_of(number: f64, column: &Column) -> Result<String, Problem> {
    if is_float(column) {
        return Ok(format!("{number:?}"));
    }
    if number.abs() >= 10f64.powi(EXCEL_DIGITS as i32) {
        return Err(format!(
            "has more than {EXCEL_DIGITS} digits, which Excel keeps only in a text cell"
        ));
    }
    Ok(as_excel_shows(number))
}

pub fn as_excel_shows(number: f64) -> String {
    let rounded = format!("{number:.*e}", EXCEL_DIGITS - 1);
    rounded.parse().unwrap_or(number).to_string()
}
