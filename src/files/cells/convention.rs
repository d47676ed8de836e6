//! How a column writes numbers and dates. That is learnt from those of its own cells that can be read
//! in only one way, and is never guessed.

use super::date::LocalDate;
use super::number::{Bare, DecimalMark, is_plain, with_mark};
use crate::catalog::Column;
use crate::files::import::{DateOrder, Options, Shape};

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Number,
    Date,
    Other,
}

/// How one column is written, where that is known.
#[derive(Clone, Copy, Default)]
pub struct Convention {
    pub(super) decimal_mark: DecimalMark,
    pub(super) date_order: Option<DateOrder>,
    /// A program that quotes every field has no other way to write a NULL than `""`.
    pub(super) quotes_null: bool,
}

/// What one column's cells have shown. Both at once settle nothing.
#[derive(Clone, Copy, Default)]
pub struct Evidence {
    point: bool,
    comma: bool,
    /// A value such as `1.500`, which is not how a float is written.
    padded: bool,
    has_local_dates: bool,
    day_first: bool,
    month_first: bool,
}

/// What the file as a whole has shown.
#[derive(Clone, Copy)]
pub struct FileEvidence {
    pub shape: Shape,
    pub has_decimal_comma: bool,
    pub is_all_quoted: bool,
}

impl Family {
    pub fn of(column: &Column) -> Self {
        match column.sql_type.base() {
            _ if column.sql_type.is_number() => Self::Number,
            "date" | "smalldatetime" | "datetime" | "datetime2" | "datetimeoffset" => Self::Date,
            _ => Self::Other,
        }
    }
}

impl Convention {
    /// What is known before any cell has been read.
    pub fn given(options: &Options, shape: Shape) -> Self {
        let is_exact = shape == Shape::Records || options.is_export == Some(true);
        Self {
            decimal_mark: match options.decimal_mark {
                Some(',') => DecimalMark::Comma,
                Some(_) => DecimalMark::Point,
                None if is_exact => DecimalMark::LikelyPoint,
                None => DecimalMark::Unknown,
            },
            date_order: options.date_order,
            quotes_null: false,
        }
    }

    /// What the cells have shown fills in what was not given.
    pub fn or(self, learnt: Self) -> Self {
        Self {
            decimal_mark: match (self.decimal_mark, learnt.decimal_mark) {
                (DecimalMark::Unknown, mark)
                | (DecimalMark::LikelyPoint, mark @ DecimalMark::Point) => mark,
                (given, _) => given,
            },
            date_order: self.date_order.or(learnt.date_order),
            quotes_null: learnt.quotes_null,
        }
    }
}

impl Evidence {
    pub fn note(&mut self, text: &str, family: Family) {
        if family == Family::Number && text.contains(['.', ',']) {
            let text = &Bare::of(text).number;
            self.padded |= text.ends_with('0');
            if is_plain(text) {
                self.point = true;
                return;
            }
            let (by_point, by_comma) = (with_mark(text, '.'), with_mark(text, ','));
            self.point |= by_point.is_some() && by_comma.is_none();
            self.comma |= by_comma.is_some() && by_point.is_none();
        } else if family == Family::Date
            && let Some(date) = LocalDate::read(text)
        {
            self.has_local_dates = true;
            self.day_first |= date.first > 12;
            self.month_first |= date.second > 12;
        }
    }

    pub fn has_local_dates(&self) -> bool {
        self.has_local_dates
    }

    pub fn has_decimal_comma(&self) -> bool {
        self.comma
    }

    /// Columns may come from different sources, so one never decides for another. It can only cast doubt.
    pub fn convention(&self, column: &Column, file: FileEvidence) -> Convention {
        let decimal_mark = match (self.point, self.comma) {
            (true, false) => DecimalMark::Point,
            (false, true) => DecimalMark::Comma,
            _ if !file.has_decimal_comma && self.suits_a_point(file.shape, column) => {
                DecimalMark::LikelyPoint
            }
            _ => DecimalMark::Unknown,
        };
        let date_order = match (self.day_first, self.month_first) {
            (true, false) => Some(DateOrder::DayFirst),
            (false, true) => Some(DateOrder::MonthFirst),
            _ => None,
        };
        Convention {
            decimal_mark,
            date_order,
            quotes_null: file.is_all_quoted,
        }
    }

    /// Whether the file's form shows that the point in `1.234` is a decimal mark.
    fn suits_a_point(&self, shape: Shape, column: &Column) -> bool {
        let takes = |number: &str| column.sql_type.parse(number.to_owned()).is_ok();
        match shape {
            Shape::Commas => takes("0.001"),
            // Nothing speaks for the point here, unless it is just what we export for this type.
            Shape::LoneColumn if is_float(column) => !self.padded,
            Shape::LoneColumn => takes("0.001") && !takes("0.0001"),
            Shape::Records | Shape::Other => false,
        }
    }
}

pub fn is_float(column: &Column) -> bool {
    matches!(column.sql_type.base(), "float" | "real")
}
