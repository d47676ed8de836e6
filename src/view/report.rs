//! A query's result sets, each as a chart or a grid.

use maud::{Markup, html};
use serde::Serialize;

use super::chart::{self, Kind, Picture, Wish};
use super::grid::grid;
use super::numbers::grouped;
use super::page::notice;
use super::table::Table;
use crate::driver::{Output, ResultSet};
use crate::error::Result;

/// How a result set was drawn.
#[derive(Serialize)]
pub struct Drawn {
    chart: Kind,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    of: Vec<String>,
    row_count: usize,
    truncated: bool,
}

/// Of several result sets, the wish is met in those that it suits. It must suit one.
pub fn report(output: &Output, wish: &Wish) -> Result<(Markup, Vec<Drawn>)> {
    let remarks = &output.remarks;
    let dated = output
        .sets
        .iter()
        .map(|set| chart::with_dates(set, &wish.names()));
    let dated: Vec<_> = dated.collect();
    let tables: Vec<Table> = dated
        .iter()
        .map(|it| Table::of(it, &remarks.masked))
        .collect();
    let wished: Vec<_> = tables.iter().map(|it| chart::choose(it, wish)).collect();
    let is_met =
        |(table, wished): (&Table, &Result<Picture>)| wished.is_ok() && !table.rows.is_empty();
    if !tables.iter().zip(&wished).any(is_met)
        && let Some(error) = wished.iter().find_map(|it| it.as_ref().err())
    {
        return Err(error.clone());
    }

    let mut sections = Vec::new();
    let mut drawn = Vec::new();
    for ((set, table), picture) in output.sets.iter().zip(&tables).zip(wished) {
        let picture = picture.or_else(|_| chart::choose(table, &Wish::default()))?;
        let rows = Table::of(set, &remarks.masked);
        sections.push(section(set, &rows, &picture, chart::draw(table, &picture)));
        drawn.push(Drawn {
            chart: picture.kind(),
            of: picture.captions(),
            row_count: set.rows.len(),
            truncated: set.truncated,
        });
    }
    let report = html! {
        @for warning in &remarks.warnings { (notice(&warning.message)) }
        @if !remarks.masked.is_empty() {
            (notice(&format!("Values that come from these are masked, and not the real ones: {}.", remarks.masked.join(", "))))
        }
        @for note in &remarks.mask_notes { (notice(note)) }
        @for section in &sections { (section) }
        @if sections.is_empty() { p.quiet { "The query gave no result set." } }
        @if remarks.stopped_early { (notice("Any later result sets were not read.")) }
        @if !remarks.messages.is_empty() {
            details { summary { "Messages" } pre { (remarks.messages.join("\n")) } }
        }
    };
    Ok((report, drawn))
}

fn section(set: &ResultSet, table: &Table, picture: &Picture, chart: Markup) -> Markup {
    let count = grouped(&set.rows.len().to_string());
    html! {
        section {
            @if set.truncated {
                (notice(&format!("This shows only the first {count} rows. The query has more.")))
            }
            @match picture {
                Picture::Table if set.rows.is_empty() => {
                    @let names: Vec<&str> = table.columns.iter().map(|column| column.name).collect();
                    p.quiet { "The query gave no rows of " (names.join(", ")) "." }
                }
                Picture::Table => (grid(table)),
                Picture::Numbers(_) => (chart),
                _ => {
                    (chart)
                    details { summary { "Rows (" (count) ")" } (grid(table)) }
                }
            }
        }
    }
}
