//! A table's rows as the places along an axis, each with the values of its series.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::catalog::words;
use crate::driver::Value;
use crate::error::{Error, Result};
use crate::text::abbreviate;
use crate::view::table::{Holds, Table, exact, number_of, readable, seconds_of};

/// There are ten colours, each in three shades.
pub const MOST_SERIES: usize = 30;
/// More bars than this are stacked, and do not stand side by side.
const MOST_BESIDE: usize = 4;
/// A measure with one of these words in its name is not stacked in bars.
const AVERAGES: [&str; 10] = [
    "avg", "average", "mean", "median", "rate", "ratio", "percent", "pct", "min", "max",
];
/// On an axis of time with room for more columns than this, they would be too thin to see.
const MOST_COLUMNS: f64 = 800.0;
const LABEL_BYTES: usize = 200;

#[derive(
    Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::VariantNames, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Table,
    Bar,
    Line,
    Area,
    Scatter,
    Number,
}

/// Positions in the table. With `series` there is one `y`.
pub struct Columns {
    pub x: usize,
    pub y: Vec<usize>,
    pub series: Option<usize>,
    /// What names a point of a scatter chart.
    pub label: Option<usize>,
}

pub struct Chart<'a> {
    pub kind: Kind,
    pub caption: String,
    /// `Text` where the slots stand evenly, in the order of the rows.
    pub axis: Holds,
    pub series: Vec<String>,
    /// The columns whose values its labels and tips give.
    pub naming: Vec<usize>,
    /// Whether its measures' names leave open that they add up.
    may_add_up: bool,
    /// Whether its series are the values of a column, and not columns.
    is_split: bool,
    pub slots: Vec<Slot<'a>>,
    /// How many rows have no place, for a NULL.
    pub left_out: usize,
}

/// One place on the axis. In a scatter chart, each row has its own.
pub struct Slot<'a> {
    pub x: &'a Value,
    pub at: f64,
    /// What its tip starts with.
    pub heading: String,
    pub points: Vec<Point<'a>>,
}

pub struct Point<'a> {
    pub series: usize,
    pub value: &'a Value,
    /// Where it starts and ends on the other axis. NULL has no extent.
    pub extent: Option<(f64, f64)>,
}

impl<'a> Chart<'a> {
    /// Rows are never added up here: only the query knows whether that would be right.
    pub fn of(table: &Table<'a>, kind: Kind, columns: &Columns) -> Result<Self> {
        let label = |column: usize| table.columns[column].label();
        let measures: Vec<String> = columns.y.iter().map(|&y| label(y)).collect();
        let mut caption = format!("{} by {}", measures.join(", "), label(columns.x));
        if let Some(series) = columns.series {
            caption += &format!(" and {}", label(series));
        }
        let dots_label = columns.label.filter(|_| kind == Kind::Scatter);
        let is_average = |&y: &usize| {
            words(table.columns[y].name)
                .iter()
                .any(|it| AVERAGES.contains(&it.as_str()))
        };
        let mut chart = Self {
            kind,
            caption,
            axis: axis_of(table, kind, columns.x),
            series: if columns.series.is_some() {
                Vec::new()
            } else {
                measures
            },
            naming: [Some(columns.x), columns.series, dots_label]
                .into_iter()
                .flatten()
                .collect(),
            may_add_up: !columns.y.iter().any(is_average),
            is_split: columns.series.is_some(),
            slots: Vec::new(),
            left_out: 0,
        };
        chart.add_rows(table, columns)?;
        chart.require_few_series()?;
        if chart.slots.is_empty() {
            let hint = "Choose other columns, or set `chart` to table.";
            return Err(Error::invalid("Every row has a NULL to draw.", hint));
        }
        chart.slots.sort_by(|a, b| a.at.total_cmp(&b.at));
        if chart.is_stacked() && chart.series.len() > 1 {
            chart.require_one_sign_in_areas()?;
            chart.caption += ", stacked";
            chart.slots.iter_mut().for_each(Slot::stack);
        }
        Ok(chart)
    }

    pub fn is_stacked(&self) -> bool {
        let has_many_bars = self.kind == Kind::Bar && self.series.len() > MOST_BESIDE;
        self.kind == Kind::Area || (has_many_bars && self.may_add_up)
    }

    pub fn has_legend(&self) -> bool {
        self.is_split || self.series.len() > 1
    }

    /// The lowest and the highest that it draws.
    pub fn range(&self) -> (f64, f64) {
        let points = self.slots.iter().flat_map(|slot| &slot.points);
        let ends = points.filter_map(|point| Some(point.extent?.1));
        let widen = |(low, high): (f64, f64), end: f64| (low.min(end), high.max(end));
        let (low, high) = ends.fold((f64::MAX, f64::MIN), widen);
        if low > high { (0.0, 0.0) } else { (low, high) }
    }

    /// The exact values of these points, the highest first.
    pub fn tip(&self, slot: &Slot, points: &[Point]) -> String {
        let mut points: Vec<&Point> = points.iter().collect();
        let height = |point: &Point| point.extent.map_or(f64::MIN, |(_, end)| end);
        points.sort_by(|a, b| height(b).total_cmp(&height(a)));
        let mut tip = slot.heading.clone();
        for point in points {
            tip += &format!("\n{}: {}", self.series[point.series], readable(point.value));
        }
        tip
    }

    fn add_rows(&mut self, table: &Table<'a>, columns: &Columns) -> Result<()> {
        let mut slots_by_x = HashMap::new();
        let mut series_by_value = HashMap::new();
        for row in table.rows {
            let x = &row[columns.x];
            let at = match self.axis {
                Holds::Numbers => number_of(x),
                Holds::Times => seconds_of(x),
                _ => Some(self.slots.len() as f64),
            };
            let has_no_y = columns.y.iter().all(|&y| row[y] == Value::Null);
            let Some(at) = at.filter(|_| !(self.kind == Kind::Scatter && has_no_y)) else {
                self.left_out += 1;
                continue;
            };
            let slot = match self.kind {
                Kind::Scatter => self.slots.len(),
                _ => *slots_by_x.entry(x.to_text()).or_insert(self.slots.len()),
            };
            if slot == self.slots.len() {
                self.slots.push(Slot {
                    x,
                    at,
                    heading: heading_of(table, row, self.kind, columns),
                    points: Vec::new(),
                });
            }
            for (mut series, &y) in columns.y.iter().enumerate() {
                if let Some(name) = columns.series.map(|column| &row[column]) {
                    series = *series_by_value
                        .entry(name.to_text())
                        .or_insert(self.series.len());
                    if series == self.series.len() {
                        self.series.push(abbreviate(&exact(name), LABEL_BYTES));
                        self.require_few_series()?;
                    }
                }
                self.slots[slot].add(series, &row[y])?;
            }
        }
        Ok(())
    }

    /// An area that changed sides would be drawn across the others.
    fn require_one_sign_in_areas(&self) -> Result<()> {
        for (series, name) in self.series.iter().enumerate() {
            let numbers = || {
                self.slots
                    .iter()
                    .filter_map(|it| it.point_of(series)?.extent)
            };
            if self.kind == Kind::Area
                && numbers().any(|it| it.1 < 0.0)
                && numbers().any(|it| it.1 > 0.0)
            {
                let message =
                    format!("{name} is both above and below zero, so its area cannot be stacked.");
                return Err(Error::invalid(message, "Set `chart` to bar or line."));
            }
        }
        Ok(())
    }

    fn require_few_series(&self) -> Result<()> {
        if self.series.len() > MOST_SERIES {
            return Err(Error::invalid(
                format!("A chart has at most {MOST_SERIES} series."),
                "Keep the largest in the query, and group the others as one.",
            ));
        }
        Ok(())
    }
}

impl<'a> Slot<'a> {
    pub fn point_of(&self, series: usize) -> Option<&Point<'a>> {
        self.points.iter().find(|point| point.series == series)
    }

    fn add(&mut self, series: usize, value: &'a Value) -> Result<()> {
        if self.point_of(series).is_some() {
            return Err(Error::invalid(
                format!("Several rows have {} as their `x`.", self.heading),
                "Add them up with GROUP BY, tell them apart with `series`, or set `chart` to scatter.",
            ));
        }
        self.points.push(Point {
            series,
            value,
            extent: number_of(value).map(|end| (0.0, end)),
        });
        Ok(())
    }

    /// Gains go up from zero, and losses down.
    fn stack(&mut self) {
        self.points.sort_by_key(|point| point.series);
        let (mut above, mut below) = (0.0, 0.0);
        for (start, end) in self.points.iter_mut().filter_map(|it| it.extent.as_mut()) {
            let reached = if *end < 0.0 { &mut below } else { &mut above };
            *start = *reached;
            *end += *reached;
            *reached = *end;
        }
    }
}

/// The classes that give a series its colour.
pub fn colour_of(series: usize) -> String {
    format!("colour{} shade{}", series % 10, series / 10)
}

/// Bars keep the order of their rows, unless that is the order of time.
fn axis_of(table: &Table, kind: Kind, x: usize) -> Holds {
    let is_in_order = || {
        let times: Option<Vec<f64>> = table.values(x).map(seconds_of).collect();
        times.is_some_and(|times| {
            let span = times[times.len() - 1] - times[0];
            let has_room = |gap: f64| gap == 0.0 || gap * MOST_COLUMNS >= span;
            times.is_sorted() && times.windows(2).all(|pair| has_room(pair[1] - pair[0]))
        })
    };
    match (kind, table.columns[x].holds) {
        (Kind::Bar, Holds::Times) if is_in_order() => Holds::Times,
        (Kind::Bar, _) | (_, Holds::OnlyNulls) => Holds::Text,
        (_, holds) => holds,
    }
}

fn heading_of(table: &Table, row: &[Value], kind: Kind, columns: &Columns) -> String {
    let text = |column: usize| abbreviate(&exact(&row[column]), LABEL_BYTES);
    if kind != Kind::Scatter {
        return text(columns.x);
    }
    let label = columns.label.map(|column| text(column) + "\n");
    let name = table.columns[columns.x].name;
    format!("{}{name}: {}", label.unwrap_or_default(), text(columns.x))
}
