//! How a column writes numbers and dates. That is learnt from those of its own cells that can be read
//! in only one way, and is never guessed.

use super::date::{DateOrder, LocalDate};
use super::number::{DecimalMark, with_mark};
use crate::catalog::Column;
use crate::files::import::{Cell, Shape, Sheet};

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
}

/// What the cells have shown. Both at once settle nothing.
#[derive(Clone, Copy, Default)]
struct Evidence {
    point: bool,
    comma: bool,
    /// A value such as `1.500`, which is not how a float is written.
    padded: bool,
    day_first: bool,
    month_first: bool,
}

/// One for each column. Columns may come from different sources, so one never decides for another.
pub fn conventions(sheet: &Sheet, columns: &[&Column]) -> Vec<Convention> {
    let mut evidence = vec![Evidence::default(); columns.len()];
    for (position, column) in columns.iter().enumerate() {
        let family = Family::of(column);
        for (_, cells) in sheet.rows.iter().filter(|_| family != Family::Other) {
            if let Cell::Text(text) = &cells[position] {
                evidence[position].note(text.trim(), family);
            }
        }
    }
    let has_decimal_comma = evidence.iter().any(|own| own.comma);
    let convention = |(own, column): (&Evidence, &&Column)| {
        let decimal_mark = match (own.point, own.comma) {
            (true, false) => DecimalMark::Point,
            (false, true) => DecimalMark::Comma,
            _ if !has_decimal_comma && own.suits_a_point(sheet.shape, column) => {
                DecimalMark::LikelyPoint
            }
            _ => DecimalMark::Unknown,
        };
        let date_order = match (own.day_first, own.month_first) {
            (true, false) => Some(DateOrder::DayFirst),
            (false, true) => Some(DateOrder::MonthFirst),
            _ => None,
        };
        Convention {
            decimal_mark,
            date_order,
        }
    };
    evidence.iter().zip(columns).map(convention).collect()
}

impl Family {
    pub fn of(column: &Column) -> Self {
        match column.sql_type.base() {
            "tinyint" | "smallint" | "int" | "bigint" | "decimal" | "numeric" | "money"
            | "smallmoney" | "real" | "float" => Self::Number,
            "date" | "smalldatetime" | "datetime" | "datetime2" | "datetimeoffset" => Self::Date,
            _ => Self::Other,
        }
    }
}

impl Evidence {
    fn note(&mut self, text: &str, family: Family) {
        if family == Family::Number && text.contains(['.', ',']) {
            let (by_point, by_comma) = (with_mark(text, '.'), with_mark(text, ','));
            self.point |= by_point.is_some() && by_comma.is_none();
            self.comma |= by_comma.is_some() && by_point.is_none();
            self.padded |= text.ends_with('0');
        } else if let Some(date) = LocalDate::read(text).filter(|_| family == Family::Date) {
            self.day_first |= date.first > 12;
            self.month_first |= date.second > 12;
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
            Shape::Other => false,
        }
    }
}

pub fn is_float(column: &Column) -> bool {
    matches!(column.sql_type.base(), "float" | "real")
}
