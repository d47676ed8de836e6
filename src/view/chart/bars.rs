//! Bars that lie on their sides, so that a long label has room at any width.

use maud::{Markup, html};

use super::data::{Chart, Point, Slot, colour_of};
use super::scale::{Lettering, Scale};
use crate::driver::Value;
use crate::view::numbers::short;
use crate::view::table::number_of;

pub fn draw(chart: &Chart) -> Markup {
    let (low, high) = chart.range();
    let scale = Scale::of_numbers(low.min(0.0), high.max(0.0), Lettering::Amounts);
    let has_many = scale.ticks.len() > 3;
    html! {
        div.bars tabindex="0" role="group" aria-label=(chart.caption) data-marks {
            @for slot in &chart.slots {
                span.name.null[*slot.x == Value::Null] { (slot.heading) }
                div.lanes {
                    @if chart.is_stacked() {
                        (lane(chart, &scale, slot, &slot.points))
                    } @else {
                        @for series in 0..chart.series.len() {
                            @let own = slot.point_of(series);
                            (lane(chart, &scale, slot, own.map_or(&[], std::slice::from_ref)))
                        }
                    }
                }
            }
            span {}
            div.lanes { div.ticks {
                @for (number, tick) in scale.ticks.iter().enumerate() {
                    span.spare[has_many && number % 2 == 1] style={ "left:" (scale.percent(tick.at)) "%" } { (tick.label) }
                }
            } }
        }
    }
}

/// One bar, or a stack with its total.
fn lane(chart: &Chart, scale: &Scale, slot: &Slot, points: &[Point]) -> Markup {
    let numbers = points.iter().filter_map(|point| number_of(point.value));
    let total = numbers.reduce(|sum, number| sum + number);
    let tip = (points.len() == 1).then(|| chart.tip(slot, points));
    html! {
        div.track data-tip=[&tip] {
            b style={ "left:" (scale.percent(0.0)) "%" } {}
            @for point in points {
                @if let Some((start, end)) = point.extent {
                    @let (left, right) = (scale.percent(start.min(end)), scale.percent(start.max(end)));
                    @let own_tip = tip.is_none().then(|| chart.tip(slot, std::slice::from_ref(point)));
                    i class=(colour_of(point.series)) data-lit=(point.series) data-tip=[own_tip]
                        style=(format!("left:{left}%;width:{:.3}%", right - left)) {}
                }
            }
        }
        @match total {
            Some(total) => span.amount { (short(total)) },
            None => span.amount.null { @if !points.is_empty() { "NULL" } },
        }
    }
}
