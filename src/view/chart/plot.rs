//! Lines, areas, columns and dots between two axes.

use std::fmt::Write;

use maud::{Markup, html};

use super::data::{Chart, Kind, Slot, colour_of};
use super::scale::{Lettering, MOST_TICKS, Scale, Tick};
use crate::driver::{Moment, Value};
use crate::view::table::{Holds, exact};

/// With more places than this, a line has dots only where a value stands alone.
const MOST_DOTTED: usize = 40;
const TICK_CHARACTERS: usize = 11;
/// Of the room between two places, this much is filled by columns.
const FILLED: f64 = 0.8;

struct Plot<'a> {
    chart: &'a Chart<'a>,
    across: Scale,
    up: Scale,
    /// The least distance between two places.
    gap: f64,
}

pub fn draw(chart: &Chart) -> Markup {
    let plot = Plot::of(chart);
    let margin = plot.up.ticks.iter().map(|it| it.label.len()).max();
    let has_offsets = |slot: &Slot| {
        matches!(
            slot.x,
            Value::Moment(Moment {
                offset: Some(_),
                ..
            })
        )
    };
    html! {
        div.plot tabindex="0" role="group" aria-label=(chart.caption) data-marks
            style={ "padding-left:" (margin.unwrap_or(0) + 2) "ch" } {
            svg {
                (plot.axes())
                @if chart.kind == Kind::Scatter {
                    (plot.dots())
                } @else {
                    svg viewBox="0 0 100 100" preserveAspectRatio="none" {
                        @for series in 0..chart.series.len() {
                            g class=(colour_of(series)) data-lit=(series) { (plot.series(series)) }
                        }
                        (plot.targets())
                    }
                }
            }
        }
        @if chart.axis == Holds::Times && chart.slots.iter().any(has_offsets) {
            p.quiet { "The axis is in UTC." }
        }
    }
}

impl<'a> Plot<'a> {
    fn of(chart: &'a Chart) -> Self {
        let gaps = chart.slots.windows(2).map(|pair| pair[1].at - pair[0].at);
        let gap = gaps.filter(|gap| *gap > 0.0).reduce(f64::min);
        let gap = gap.unwrap_or(if chart.axis == Holds::Times {
            86_400.0
        } else {
            1.0
        });
        let (mut low, mut high) = chart.range();
        // A line may leave zero out where that would flatten it. A length or an area may not.
        let is_near_zero = low.abs().min(high.abs()) < 0.5 * low.abs().max(high.abs());
        if matches!(chart.kind, Kind::Bar | Kind::Area) || is_near_zero || low == high {
            (low, high) = (low.min(0.0), high.max(0.0));
        }
        Self {
            chart,
            across: across(chart, gap),
            up: Scale::of_numbers(low, high, Lettering::Amounts),
            gap,
        }
    }

    fn x(&self, at: f64) -> f64 {
        self.across.percent(at)
    }

    fn y(&self, value: f64) -> f64 {
        ((100.0 - self.up.percent(value)) * 100.0).round() / 100.0
    }

    /// At the width of a chat, every other label across is left out.
    fn axes(&self) -> Markup {
        let has_many = self.across.ticks.len() > MOST_TICKS / 2;
        html! {
            @for tick in &self.up.ticks {
                @let y = format!("{}%", self.y(tick.at));
                line.rule.zero[tick.at == 0.0] x1="0" x2="100%" y1=(y) y2=(y) {}
                text.up x="-6" y=(y) { (tick.label) }
            }
            @for (number, tick) in self.across.ticks.iter().enumerate() {
                @let x = format!("{}%", self.x(tick.at));
                g.across.spare[has_many && number % 2 == 1] {
                    line.rule x1=(x) x2=(x) y1="100%" y2="102%" {}
                    text x=(x) y="100%" dy="1.6em" { (tick.label) }
                    text x=(x) y="100%" dy="2.8em" { (tick.below) }
                }
            }
        }
    }

    fn dots(&self) -> Markup {
        html! {
            @for slot in &self.chart.slots {
                @for point in &slot.points {
                    @if let Some((_, end)) = point.extent {
                        circle class=(colour_of(point.series)) data-lit=(point.series) r="4"
                            cx={ (self.x(slot.at)) "%" } cy={ (self.y(end)) "%" }
                            data-tip=(self.chart.tip(slot, std::slice::from_ref(point))) {}
                    }
                }
            }
        }
    }

    fn series(&self, series: usize) -> Markup {
        match self.chart.kind {
            Kind::Bar => html! { path.columns d=(self.columns(series)) {} },
            Kind::Area if self.chart.slots.len() > 1 => {
                html! { path.area d=(self.area(series)) {} }
            }
            _ => {
                let (line, dots) = self.line(series);
                html! { path.line d=(line) {} path.dots d=(dots) {} }
            }
        }
    }

    /// A NULL breaks the line. So does a missing row, unless each series has places of its own.
    fn line(&self, series: usize) -> (String, String) {
        let slots = &self.chart.slots;
        let shared = slots.iter().filter(|slot| slot.points.len() > 1).count();
        let mut places = Vec::new();
        for slot in slots {
            let own = slot.point_of(series);
            if own.is_some() || 2 * shared > slots.len() {
                let extent = own.and_then(|point| point.extent);
                places.push(extent.map(|(_, end)| (self.x(slot.at), self.y(end))));
            }
        }
        let (mut line, mut dots) = (String::new(), String::new());
        for stretch in places.split(Option::is_none) {
            for (number, (x, y)) in stretch.iter().flatten().enumerate() {
                let _ = write!(line, "{}{x} {y}", if number == 0 { 'M' } else { 'L' });
                if stretch.len() == 1
                    || (places.len() <= MOST_DOTTED && self.chart.series.len() <= 10)
                {
                    let _ = write!(dots, "M{x} {y}h0");
                }
            }
        }
        (line, dots)
    }

    /// Where the series has no value, it lies flat on those below it.
    fn area(&self, series: usize) -> String {
        let extent = |slot: &Slot| {
            let own = slot.point_of(series);
            own.and_then(|point| point.extent).unwrap_or_else(|| {
                let earlier = slot.points.iter().filter(|point| point.series < series);
                let top = earlier
                    .filter_map(|it| it.extent)
                    .fold(0.0, |top, it| it.1.max(top));
                (top, top)
            })
        };
        let slots = &self.chart.slots;
        let top = slots.iter().map(|slot| (slot.at, extent(slot).1));
        let bottom = slots.iter().rev().map(|slot| (slot.at, extent(slot).0));
        let mut path = "M".to_owned();
        for (at, value) in top.chain(bottom) {
            let _ = write!(path, "{} {} ", self.x(at), self.y(value));
        }
        path + "Z"
    }

    fn columns(&self, series: usize) -> String {
        let (lane, lanes) = match self.chart.is_stacked() {
            true => (0, 1),
            false => (series, self.chart.series.len()),
        };
        let width = FILLED * self.gap / lanes as f64;
        let mut path = String::new();
        for slot in &self.chart.slots {
            if let Some((start, end)) = slot.point_of(series).and_then(|point| point.extent) {
                let left = slot.at + width * (lane as f64 - lanes as f64 / 2.0);
                let (x, right) = (self.x(left), self.x(left + width));
                let _ = write!(path, "M{x} {}V{}H{right}V{0}Z", self.y(start), self.y(end));
            }
        }
        path
    }

    /// A strip for each place, which reaches halfway to its neighbours, and gives its values.
    fn targets(&self) -> Markup {
        let slots = &self.chart.slots;
        let edge = |number: usize| match number {
            0 => 0.0,
            _ if number == slots.len() => 100.0,
            _ => self.x(slots[number - 1].at.midpoint(slots[number].at)),
        };
        html! {
            @for (number, slot) in slots.iter().enumerate() {
                path.strip d={ "M" (edge(number)) " 0H" (edge(number + 1)) "V100H" (edge(number)) "Z" }
                    data-tip=(self.chart.tip(slot, &slot.points)) {}
            }
        }
    }
}

fn across(chart: &Chart, gap: f64) -> Scale {
    let (first, last) = (chart.slots[0].at, chart.slots[chart.slots.len() - 1].at);
    match chart.axis {
        Holds::Numbers => {
            let is_whole = |slot: &Slot| matches!(slot.x, Value::Integer(-99_999_999..=99_999_999));
            let lettering = match chart.kind != Kind::Scatter && chart.slots.iter().all(is_whole) {
                true => Lettering::Whole,
                false => Lettering::Amounts,
            };
            let scale = Scale::of_numbers(first, last, lettering);
            if lettering == Lettering::Amounts || first == last {
                return scale;
            }
            // There is no month 0.
            let mut ticks = scale.ticks;
            ticks.retain(|tick| (first..=last).contains(&tick.at));
            Scale::between(first, last, ticks)
        }
        Holds::Times if chart.kind == Kind::Bar || first == last => {
            Scale::of_times(first - gap / 2.0, last + gap / 2.0, gap)
        }
        Holds::Times => Scale::of_times(first, last, gap),
        Holds::Text | Holds::OnlyNulls => {
            let tick = |slot: &Slot| Tick {
                at: slot.at,
                label: start_of(&exact(slot.x)),
                below: String::new(),
            };
            let shown = chart
                .slots
                .iter()
                .step_by(chart.slots.len().div_ceil(MOST_TICKS));
            Scale::between(first - 0.5, last + 0.5, shown.map(tick).collect())
        }
    }
}

fn start_of(label: &str) -> String {
    match label.char_indices().nth(TICK_CHARACTERS) {
        Some((end, _)) => format!("{}…", &label[..end]),
        None => label.to_owned(),
    }
}
