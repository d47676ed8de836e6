//! An axis: where a value falls on it, and its ticks.

use jiff::civil::{DateTime, date};
use jiff::{SignedDuration, Span};

use crate::view::numbers::{grouped, unit_of};

const NUMBER_TICKS: f64 = 5.0;
pub const MOST_TICKS: usize = 8;
const MINUTE: f64 = 60.0;
const HOUR: f64 = 60.0 * MINUTE;
const DAY: f64 = 24.0 * HOUR;
const MONTH: f64 = 30.44 * DAY;
const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);
/// The first Monday after it.
const FIRST_WEEK: f64 = 4.0 * DAY;
const STEPS: [(f64, &[i64]); 5] = [
    (1.0, &[1, 2, 5, 15, 30]),
    (MINUTE, &[1, 2, 5, 15, 30]),
    (HOUR, &[1, 3, 6, 12]),
    (DAY, &[1, 2, 7, 14]),
    (
        MONTH,
        &[1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1_200, 6_000, 24_000],
    ),
];

pub struct Scale {
    low: f64,
    high: f64,
    pub ticks: Vec<Tick>,
}

pub struct Tick {
    pub at: f64,
    pub label: String,
    /// A second line, such as the year of a month.
    pub below: String,
}

/// How a scale of numbers is lettered.
#[derive(Clone, Copy, PartialEq)]
pub enum Lettering {
    /// Such as 20k.
    Amounts,
    /// Whole numbers that may be years or ids, and so are written out.
    Whole,
}

impl Scale {
    pub fn between(low: f64, high: f64, ticks: Vec<Tick>) -> Self {
        Self { low, high, ticks }
    }

    /// It reaches out to the ticks beyond both ends.
    pub fn of_numbers(low: f64, high: f64, lettering: Lettering) -> Self {
        let size = low.abs().max(high.abs());
        let (low, high) = match () {
            () if high - low > 1e-12 * size && size > 1e-300 => (low, high),
            () if size > 1e-300 => (low - size / 10.0, high + size / 10.0),
            () => (0.0, 1.0),
        };
        let rough = (high - low) / NUMBER_TICKS;
        let power = 10f64.powf(rough.log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|times| times * power);
        let mut step = steps
            .into_iter()
            .find(|step| *step >= 0.8 * rough)
            .unwrap_or(10.0 * power);
        if lettering == Lettering::Whole {
            step = step.max(1.0);
        }
        let (first, last) = ((low / step).floor() as i64, (high / step).ceil() as i64);
        let tick = |number: i64| {
            let at = number as f64 * step;
            let label = label_of(at, step, size, lettering);
            let below = String::new();
            Tick { at, label, below }
        };
        let ticks = (first..=last).map(tick).collect();
        Self::between(first as f64 * step, last as f64 * step, ticks)
    }

    /// In seconds since 1970. Ticks are never finer than `gap`, which is the least between two values.
    pub fn of_times(low: f64, high: f64, gap: f64) -> Self {
        let least = ((high - low) / MOST_TICKS as f64).max(0.9 * gap.min((high - low) / 2.0));
        let steps = STEPS
            .iter()
            .flat_map(|(unit, counts)| counts.iter().map(|&it| (*unit, it)));
        let fits = |&(unit, count): &(f64, i64)| unit * count as f64 >= least;
        let (unit, count) = steps.into_iter().find(fits).unwrap_or((MONTH, 24_000));
        let (format, below) = match unit {
            MONTH if count >= 12 => ("%Y", ""),
            MONTH => ("%b", "%Y"),
            DAY => ("%-d %b", "%Y"),
            1.0 => ("%H:%M:%S", "%-d %b"),
            _ => ("%H:%M", "%-d %b"),
        };
        let tick = |time: DateTime| Tick {
            at: time.duration_since(EPOCH).as_secs_f64(),
            label: time.strftime(format).to_string(),
            below: time.strftime(below).to_string(),
        };
        let ticks = round_times(low, unit, count).map(tick);
        let ticks = ticks
            .skip_while(|tick| tick.at < low)
            .take_while(|tick| tick.at <= high);
        let mut ticks: Vec<Tick> = ticks.collect();
        if ticks.is_empty() {
            ticks.push(tick(time_at(low)));
        }
        Self::between(low, high, ticks)
    }

    pub fn percent(&self, value: f64) -> f64 {
        let percent = (value - self.low) / (self.high - self.low) * 100.0;
        (percent * 1e3).round() / 1e3
    }
}

fn label_of(number: f64, step: f64, size: f64, lettering: Lettering) -> String {
    if number == 0.0 {
        return "0".to_owned();
    }
    let decimals = |unit: f64| (-(step / unit).log10() - 1e-9).ceil().max(0.0) as usize;
    if size >= 1e15 || step < 1e-6 {
        let digits = decimals(10f64.powf(number.abs().log10().floor()));
        return format!("{number:.digits$e}");
    }
    let (unit, suffix) = match lettering {
        Lettering::Amounts if size >= 1e4 => unit_of(size.min(100.0 * step)),
        Lettering::Amounts => (1.0, ""),
        Lettering::Whole => return format!("{number:.0}"),
    };
    grouped(&format!("{:.*}", decimals(unit), number / unit)) + suffix
}

fn time_at(seconds: f64) -> DateTime {
    EPOCH.saturating_add(SignedDuration::from_secs_f64(seconds))
}

/// Every `count` units, from one that is no later than `low`.
fn round_times(low: f64, unit: f64, count: i64) -> impl Iterator<Item = DateTime> {
    let first = if unit == MONTH {
        let start = time_at(low);
        let months = 12 * i64::from(start.year()) + i64::from(start.month()) - 1;
        let months = months - months.rem_euclid(count);
        date(
            months.div_euclid(12) as i16,
            months.rem_euclid(12) as i8 + 1,
            1,
        )
        .into()
    } else {
        time_at(low - (low - FIRST_WEEK).rem_euclid(unit * count as f64))
    };
    let step = match unit {
        MONTH => Span::new().months(count),
        _ => Span::new().seconds(unit as i64 * count),
    };
    first.series(step)
}
