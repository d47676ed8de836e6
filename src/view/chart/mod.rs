//! Charts. They are placed in percentages and lettered in the page's own type, so that one drawing is legible at any
//! width and in either theme.

mod bars;
mod calendar;
mod choice;
mod data;
mod plot;
mod scale;
#[cfg(test)]
mod tests;

use maud::{Markup, html};

pub use self::calendar::with_dates;
pub use self::choice::{Picture, Wish, choose};
pub use self::data::Kind;
use self::data::{Chart, colour_of};
use super::page::notice;
use super::table::{Holds, Table, readable};

pub fn draw(table: &Table, picture: &Picture) -> Markup {
    match picture {
        Picture::Table => html! {},
        Picture::Numbers(columns) => {
            let tile = |&at: &usize| (table.columns[at].label(), readable(&table.rows[0][at]));
            tiles(columns.iter().map(tile))
        }
        Picture::Charts(charts) => html! { @for chart in charts { (figure(chart)) } },
    }
}

/// Each is a label and a value.
pub fn tiles(tiles: impl IntoIterator<Item = (String, String)>) -> Markup {
    html! {
        dl.tiles { @for (label, value) in tiles { div { dt { (label) } dd { (value) } } } }
    }
}

fn figure(chart: &Chart) -> Markup {
    html! {
        figure data-scope {
            figcaption { (chart.caption) }
            @if chart.has_legend() {
                ul.legend {
                    @for (number, name) in chart.series.iter().enumerate() {
                        li class=(colour_of(number)) tabindex="0" data-lights=(number) data-lit=(number) { (name) }
                    }
                }
            }
            @if chart.kind == Kind::Bar && chart.axis == Holds::Text {
                (bars::draw(chart))
            } @else {
                (plot::draw(chart))
            }
            @if chart.left_out > 0 {
                (notice(&format!("Rows not drawn because of a NULL: {}.", chart.left_out)))
            }
        }
    }
}
