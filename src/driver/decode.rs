//! The driver's cells into our values.

use jiff::SignedDuration;
use jiff::civil::{DateTime, datetime};
use tiberius::ColumnData;
use tiberius::time::{DateTime2, Time};

use super::column::{Column, Family};
use super::failure::Failure;
use super::hierarchyid;
use super::value::{Clr, Decimal, Moment, Value, hex_literal};
use crate::tsql::quote_if_needed;

/// The driver turns money into a double, which holds four decimals only below 2^39.
const INEXACT_MONEY: std::ops::RangeInclusive<f64> = 549_755_813_888.0..=922_337_203_685_478.0;
const FIRST_DAY: DateTime = datetime(1, 1, 1, 0, 0, 0, 0);
/// 1900-01-01, from which `datetime` counts, in days since the first.
const DATETIME_EPOCH: i64 = 693_595;
const MAX_SCALE: u8 = 38;

pub(super) struct Decoder {
    max_value_bytes: usize,
    pub has_rounded_money: bool,
    pub has_inexact: bool,
    pub has_cut: bool,
}

impl Decoder {
    pub fn new(max_value_bytes: usize) -> Self {
        Self {
            max_value_bytes,
            has_rounded_money: false,
            has_inexact: false,
            has_cut: false,
        }
    }

    /// Each arm pushes its own value. Gathering them in one variable first stalls the processor on
    /// every cell, and took a tenth of an export's time.
    pub fn row(&mut self, columns: &[Column], row: tiberius::Row) -> Result<Vec<Value>, Failure> {
        let mut values = Vec::with_capacity(columns.len());
        for (column, data) in columns.iter().zip(row) {
            let out_of_range = || Failure::OutOfRange {
                column: column.name.clone(),
            };
            match data {
                ColumnData::Bit(Some(flag)) => values.push(Value::Bit(flag)),
                ColumnData::U8(Some(number)) => values.push(Value::Integer(number.into())),
                ColumnData::I16(Some(number)) => values.push(Value::Integer(number.into())),
                ColumnData::I32(Some(number)) => values.push(Value::Integer(number.into())),
                ColumnData::I64(Some(number)) => values.push(Value::Integer(number)),
                ColumnData::F32(Some(number)) => values.push(Value::Real(number)),
                ColumnData::F64(Some(number)) => values.push(self.double(column.family, number)),
                ColumnData::Numeric(Some(number)) if number.scale() > MAX_SCALE => {
                    return Err(out_of_range());
                }
                ColumnData::Numeric(Some(number)) => values.push(Value::Decimal(Decimal {
                    units: number.value(),
                    scale: number.scale(),
                })),
                ColumnData::Guid(Some(id)) => values.push(Value::Guid(id)),
                ColumnData::String(Some(text)) if self.is_plain(&text) => {
                    values.push(Value::Text(text.into_owned()));
                }
                ColumnData::String(Some(text)) => values.push(self.text(text.into_owned())),
                ColumnData::Xml(Some(xml)) => {
                    values.push(self.text(xml.into_owned().into_string()))
                }
                ColumnData::Binary(Some(bytes)) => {
                    values.push(self.binary(column, bytes.into_owned()))
                }
                other => values.push(moment(&other).ok_or_else(out_of_range)?),
            }
        }
        Ok(values)
    }

    fn is_plain(&self, text: &str) -> bool {
        text.len() <= self.max_value_bytes && text.is_ascii()
    }

    fn text(&mut self, text: String) -> Value {
        self.text_within(text, self.max_value_bytes)
    }

    pub fn text_within(&mut self, mut text: String, max_bytes: usize) -> Value {
        if text.len() > max_bytes {
            text.truncate(text.floor_char_boundary(max_bytes));
            text.shrink_to_fit();
            self.cut(text)
        } else if !text.is_ascii() && text.contains(char::REPLACEMENT_CHARACTER) {
            // The driver puts this in place of half a surrogate pair, and a stored one looks the same.
            self.inexact(Value::Text(text))
        } else {
            Value::Text(text)
        }
    }

    fn binary(&mut self, column: &Column, bytes: Vec<u8>) -> Value {
        let most = self.max_value_bytes / 2;
        if bytes.len() > most {
            return self.cut(hex_literal(&bytes[..most]));
        }
        if column.family != Family::Clr {
            return Value::Bytes(bytes);
        }
        let method = match column.type_name.as_str() {
            "hierarchyid" => match hierarchyid::to_path(&bytes) {
                Some(path) => return Value::Text(path),
                None => "ToString",
            },
            "geography" | "geometry" => "STAsText",
            _ => "ToString",
        };
        let as_text = format!("{}.{method}()", quote_if_needed(&column.name));
        Value::Clr(Box::new(Clr { as_text, bytes }))
    }

    fn double(&mut self, family: Family, number: f64) -> Value {
        let is_too_large = INEXACT_MONEY.contains(&number.abs());
        match family {
            Family::Money if is_too_large => {
                self.has_rounded_money = true;
                self.inexact(money(number))
            }
            Family::Money => money(number),
            // Inside a sql_variant, money cannot be told from a float.
            Family::Variant if is_too_large => self.inexact(Value::Float(number)),
            _ => Value::Float(number),
        }
    }

    fn inexact(&mut self, value: Value) -> Value {
        self.has_inexact = true;
        Value::Inexact(Box::new(value))
    }

    fn cut(&mut self, start: String) -> Value {
        self.has_cut = true;
        Value::Cut(start)
    }
}

/// The two parts are scaled apart, since scaling the whole would round a second time.
fn money(number: f64) -> Value {
    let whole = number.trunc() as i64;
    let fraction = (number.fract() * 1e4).round() as i64;
    Value::Decimal(Decimal {
        units: i128::from(whole) * 10_000 + i128::from(fraction),
        scale: 4,
    })
}

/// Dates and times, and the NULL of every type. `None` for a value that its type cannot hold.
fn moment(data: &ColumnData) -> Option<Value> {
    let moment = match *data {
        ColumnData::Date(Some(date)) => Moment {
            time: None,
            ..after(date.days().into(), SignedDuration::ZERO, 0)?
        },
        ColumnData::Time(Some(time)) => Moment {
            date: None,
            ..after(0, since_midnight(time)?, time.scale())?
        },
        ColumnData::DateTime2(Some(moment)) => shifted(moment, 0)?,
        // The wire holds UTC, and the offset turns that back into what was stored.
        ColumnData::DateTimeOffset(Some(moment)) => Moment {
            offset: Some(moment.offset()),
            ..shifted(moment.datetime2(), moment.offset())?
        },
        ColumnData::DateTime(Some(moment)) => {
            // It counts 300ths of a second, which SQL Server shows as whole milliseconds.
            let time =
                SignedDuration::from_millis((i64::from(moment.seconds_fragments()) * 10 + 1) / 3);
            after(DATETIME_EPOCH + i64::from(moment.days()), time, 3)?
        }
        ColumnData::SmallDateTime(Some(moment)) => {
            let time = SignedDuration::from_mins(moment.seconds_fragments().into());
            after(DATETIME_EPOCH + i64::from(moment.days()), time, 0)?
        }
        _ => return Some(Value::Null),
    };
    Some(Value::Moment(moment))
}

#[inline(always)]
fn shifted(moment: DateTime2, minutes: i16) -> Option<Moment> {
    let time = since_midnight(moment.time())? + SignedDuration::from_mins(minutes.into());
    after(moment.date().days().into(), time, moment.time().scale())
}

fn since_midnight(time: Time) -> Option<SignedDuration> {
    let nanoseconds_a_tick = 10u64.pow(7u32.checked_sub(time.scale().into())? + 2);
    let nanoseconds = time.increments().checked_mul(nanoseconds_a_tick)?;
    let duration = SignedDuration::from_nanos(nanoseconds.try_into().ok()?);
    (duration < SignedDuration::from_hours(24)).then_some(duration)
}

#[inline(always)]
fn after(days: i64, time: SignedDuration, digits: u8) -> Option<Moment> {
    let moment = FIRST_DAY
        .checked_add(SignedDuration::from_hours(24 * days) + time)
        .ok()?;
    Some(Moment {
        date: Some(moment.date()),
        time: Some(moment.time()),
        digits,
        offset: None,
    })
}
