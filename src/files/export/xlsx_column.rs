//! The one type that a column gets in a workbook. It is one of Excel's only if that holds every value.

use jiff::civil::{Date, DateTime, Time, date};

use crate::driver::{Decimal, Moment, Value};

const EXACT_DIGITS: u32 = 15;
/// The most that a number format may have.
const MAX_DECIMALS: u8 = 30;
/// Excel counts a 29 February in 1900, so other programs disagree with it about earlier days.
const FIRST_DATE: Date = date(1900, 3, 1);
const DAY_ZERO: Date = date(1899, 12, 30);
const MILLISECONDS_A_DAY: f64 = 86_400_000.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ColumnType {
    /// Every value so far is NULL.
    Unknown,
    Flag,
    Float,
    Decimal {
        scale: u8,
    },
    Date,
    Time {
        has_fraction: bool,
    },
    DateTime {
        has_fraction: bool,
    },
    Text,
    /// Text in place of a type that would change a value. It says why, and what would help.
    ForcedText(&'static str),
}

impl ColumnType {
    /// The type that holds the earlier values and this one.
    pub fn with(self, value: &Value) -> Self {
        use ColumnType::*;
        match (self, Self::of(value)) {
            (ForcedText(_), _) | (_, Unknown) => self,
            (Unknown, new) | (_, new @ ForcedText(_)) => new,
            (old, new) if old == new => old,
            (Decimal { scale: old }, Decimal { scale: new }) => Decimal {
                scale: old.max(new),
            },
            (Time { .. }, Time { .. }) => Time { has_fraction: true },
            (DateTime { .. }, DateTime { .. }) => DateTime { has_fraction: true },
            _ => ForcedText("its values have different types. Cast it to one."),
        }
    }

    /// `None` is Excel's general format, which would show a long whole number as 1.23457E+11.
    pub fn number_format(self) -> Option<String> {
        let pattern = match self {
            Self::Decimal { scale: 0 } => "0",
            Self::Decimal { scale } => &format!("0.{}", "0".repeat(scale.min(MAX_DECIMALS).into())),
            Self::Date => "yyyy-mm-dd",
            Self::Time {
                has_fraction: false,
            } => "hh:mm:ss",
            Self::Time { has_fraction: true } => "hh:mm:ss.000",
            Self::DateTime {
                has_fraction: false,
            } => "yyyy-mm-dd hh:mm:ss",
            Self::DateTime { has_fraction: true } => "yyyy-mm-dd hh:mm:ss.000",
            _ => return None,
        };
        Some(pattern.to_owned())
    }

    /// The number that Excel keeps for a value's text. Dates and times are counted in days.
    pub fn number(self, text: &str) -> Option<f64> {
        let moment: DateTime = match self {
            Self::Float | Self::Decimal { .. } => return text.parse().ok(),
            Self::Date | Self::DateTime { .. } => text.parse().ok()?,
            Self::Time { .. } => DAY_ZERO.to_datetime(text.parse::<Time>().ok()?),
            _ => return None,
        };
        Some(moment.duration_since(DAY_ZERO.into()).as_millis() as f64 / MILLISECONDS_A_DAY)
    }

    fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Unknown,
            Value::Bit(_) => Self::Flag,
            &Value::Integer(number) => Self::of_decimal(Decimal {
                units: number.into(),
                scale: 0,
            }),
            Value::Decimal(decimal) => Self::of_decimal(*decimal),
            Value::Real(number) => Self::of_float((*number).into()),
            Value::Float(number) => Self::of_float(*number),
            Value::Moment(moment) => Self::of_moment(moment),
            _ => Self::Text,
        }
    }

    fn of_float(number: f64) -> Self {
        if number == 0.0 || number.is_normal() {
            Self::Float
        } else {
            Self::ForcedText("a value is outside Excel's range.")
        }
    }

    fn of_decimal(Decimal { mut units, scale }: Decimal) -> Self {
        let mut decimals = scale;
        while decimals > 0 && units % 10 == 0 {
            units /= 10;
            decimals -= 1;
        }
        if units.unsigned_abs() >= 10u128.pow(EXACT_DIGITS) || decimals > MAX_DECIMALS {
            return Self::ForcedText(
                "a value has more than Excel's 15 digits. For numbers, round it or cast it to float.",
            );
        }
        Self::Decimal { scale }
    }

    fn of_moment(moment: &Moment) -> Self {
        let nanoseconds = moment.time.map_or(0, |time| time.subsec_nanosecond());
        let has_fraction = nanoseconds > 0;
        match (moment.date, moment.time) {
            _ if moment.offset.is_some() => Self::ForcedText(
                "Excel has no time zone offsets. For dates, cast it to datetime2(3).",
            ),
            _ if nanoseconds % 1_000_000 != 0 => Self::ForcedText(
                "a time is finer than Excel's milliseconds. Cast it to datetime2(3) or time(3).",
            ),
            (Some(date), _) if date < FIRST_DATE => Self::ForcedText(
                "a date is before March 1900, where Excel's begin. For dates, make that one NULL.",
            ),
            (_, None) => Self::Date,
            (None, _) => Self::Time { has_fraction },
            _ => Self::DateTime { has_fraction },
        }
    }
}
