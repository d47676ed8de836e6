//! Which picture suits a table: the one that is wished for, or else one that its columns suggest.

use std::collections::HashSet;

use super::calendar::{Period, period_of};
use super::data::{Chart, Columns, Kind, MOST_SERIES};
use crate::catalog::words;
use crate::error::{Error, Result};
use crate::view::table::{Holds, Table, number_of};

/// A number whose name ends with one of these names a thing, and measures nothing.
const NAMING: [&str; 7] = ["id", "key", "code", "no", "number", "zip", "version"];
/// Past these, a grid says more than a chart that nobody asked for.
const MOST_BARS: usize = 50;
const MOST_MEASURES: usize = 4;
const MOST_TILES: usize = 8;
const LEAST_DOTS: usize = 10;
/// Measures that differ more in size get a chart each, since the smaller would lie flat.
const UNLIKE: f64 = 10.0;

#[derive(Default)]
pub struct Wish {
    pub kind: Option<Kind>,
    pub x: Option<String>,
    pub y: Vec<String>,
    pub series: Option<String>,
}

pub enum Picture<'a> {
    Table,
    /// These columns of the only row.
    Numbers(Vec<usize>),
    Charts(Vec<Chart<'a>>),
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Measure,
    Time,
    Label,
    Id,
}

impl Wish {
    pub fn names(&self) -> Vec<&str> {
        let names = self.x.iter().chain(&self.y).chain(&self.series);
        names.map(String::as_str).collect()
    }

    pub fn is_given(&self) -> bool {
        self.kind.is_some() || !self.names().is_empty()
    }
}

impl Picture<'_> {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Table => Kind::Table,
            Self::Numbers(_) => Kind::Number,
            Self::Charts(charts) => charts[0].kind,
        }
    }

    pub fn captions(&self) -> Vec<String> {
        match self {
            Self::Charts(charts) => charts.iter().map(|it| it.caption.clone()).collect(),
            _ => Vec::new(),
        }
    }
}

pub fn choose<'a>(table: &Table<'a>, wish: &Wish) -> Result<Picture<'a>> {
    let named = |argument, name: &Option<String>| {
        let position = name.as_ref().map(|name| table.position_of(argument, name));
        position.transpose()
    };
    let (x, series) = (named("x", &wish.x)?, named("series", &wish.series)?);
    let y = wish.y.iter().map(|name| table.position_of("y", name));
    let y = y.collect::<Result<Vec<usize>>>()?;
    match wish.kind {
        _ if table.rows.is_empty() => Ok(Picture::Table),
        _ if !wish.is_given() => Ok(suggested(table)),
        Some(Kind::Table) => Ok(Picture::Table),
        Some(Kind::Number) => numbers(table, y),
        kind => charts(table, kind, x, y, series).map(Picture::Charts),
    }
}

fn suggested<'a>(table: &Table<'a>) -> Picture<'a> {
    let all = 0..table.columns.len();
    let measures = with_role(table, Role::Measure).len();
    if table.rows.len() == 1 {
        let is_figure = measures == all.len() && measures <= MOST_TILES;
        return if is_figure {
            Picture::Numbers(all.collect())
        } else {
            Picture::Table
        };
    }
    if measures > MOST_MEASURES || all.len() - measures > 2 {
        return Picture::Table;
    }
    // Only the caller knows whether its numbers add up, and a chart must not lose what names its rows.
    let names = with_role(table, Role::Label);
    let is_telling = |chart: &Chart| match chart.kind {
        _ if chart.is_stacked() || !names.iter().all(|it| chart.naming.contains(it)) => false,
        Kind::Bar => (2..=MOST_BARS).contains(&chart.slots.len()),
        Kind::Scatter => chart.slots.len() >= LEAST_DOTS && measures == 2,
        _ => chart.slots.len() > 1,
    };
    match charts(table, None, None, Vec::new(), None) {
        Ok(charts) if measures > 0 && charts.iter().all(is_telling) => Picture::Charts(charts),
        _ => Picture::Table,
    }
}

fn numbers<'a>(table: &Table, y: Vec<usize>) -> Result<Picture<'a>> {
    if table.rows.len() > 1 {
        return Err(Error::invalid(
            format!(
                "A `number` chart takes one row, and there are {}.",
                table.rows.len()
            ),
            "Add them up in the query, or choose another chart.",
        ));
    }
    let all = (0..table.columns.len()).collect();
    Ok(Picture::Numbers(if y.is_empty() { all } else { y }))
}

/// Whatever is not given is taken from the columns that are left.
fn charts<'a>(
    table: &Table<'a>,
    kind: Option<Kind>,
    x: Option<usize>,
    y: Vec<usize>,
    series: Option<usize>,
) -> Result<Vec<Chart<'a>>> {
    let free = |roles: &[Role], x: Option<usize>| -> Vec<usize> {
        let columns = roles.iter().flat_map(|&role| with_role(table, role));
        let is_free = |column: &usize| ![x, series].contains(&Some(*column)) && !y.contains(column);
        columns.filter(is_free).collect()
    };
    let x = x.or_else(|| match kind {
        Some(Kind::Scatter) => free(&[Role::Measure, Role::Time, Role::Id], None)
            .first()
            .copied(),
        // Of a year and a week, the week goes along the axis. A date comes before either.
        _ => free(&[Role::Time], None)
            .into_iter()
            .min_by_key(|&it| period(table, it))
            .or_else(|| {
                free(&[Role::Label, Role::Id, Role::Measure], None)
                    .first()
                    .copied()
            }),
    });
    let x = x.ok_or_else(|| lacks("`x`"))?;
    let kind = kind.unwrap_or(match role_of(table, x) {
        Role::Time => Kind::Line,
        Role::Label | Role::Id => Kind::Bar,
        Role::Measure => Kind::Scatter,
    });
    let others = free(&[Role::Label, Role::Time, Role::Id], Some(x));
    let series = series.or(match others[..] {
        [only] if splits(table, kind, x, only) => Some(only),
        _ => None,
    });

    let is_y_given = !y.is_empty();
    let mut measures = if is_y_given {
        y.clone()
    } else {
        free(&[Role::Measure], Some(x))
    };
    if measures.is_empty() {
        let is_number = |column: &usize| table.columns[*column].holds == Holds::Numbers;
        let unused = others.iter().copied().filter(|&it| Some(it) != series);
        measures.push(unused.rev().find(is_number).ok_or_else(|| lacks("`y`"))?);
    }
    require_numbers(table, &measures)?;
    let share_one = series.is_none() && (is_y_given || are_alike(table, &measures));
    let groups = measures.chunks(if share_one { measures.len() } else { 1 });
    let label = others.into_iter().find(|&it| Some(it) != series);
    let chart = |y: &[usize]| {
        let y = y.to_vec();
        Chart::of(
            table,
            kind,
            &Columns {
                x,
                y,
                series,
                label,
            },
        )
    };
    groups.map(chart).collect()
}

/// Whether a column that nobody named should split the rows into series.
fn splits(table: &Table, kind: Kind, x: usize, column: usize) -> bool {
    let values = distinct(table, column);
    // The weeks of two years would otherwise be drawn as one year's, and out of order.
    let holds_x =
        period(table, x).is_some() && period(table, column) > period(table, x) && values > 1;
    let is_needed = kind == Kind::Scatter || holds_x || distinct(table, x) < table.rows.len();
    is_needed && values <= MOST_SERIES && (holds_x || values < table.rows.len())
}

fn distinct(table: &Table, column: usize) -> usize {
    let texts: HashSet<_> = table.values(column).map(|value| value.to_text()).collect();
    texts.len()
}

fn with_role(table: &Table, role: Role) -> Vec<usize> {
    let columns = 0..table.columns.len();
    columns.filter(|&it| role_of(table, it) == role).collect()
}

fn period(table: &Table, column: usize) -> Option<Period> {
    period_of(table.columns[column].name, table.values(column))
}

fn role_of(table: &Table, position: usize) -> Role {
    let column = &table.columns[position];
    let name = column.name.to_lowercase();
    let last_word = words(column.name).into_iter().last().unwrap_or_default();
    // Some engines lower the case that tells words apart.
    let is_id =
        NAMING.contains(&last_word.as_str()) || (name.ends_with("id") && !name.ends_with("paid"));
    match column.holds {
        Holds::Times => Role::Time,
        Holds::Numbers if period(table, position).is_some() => Role::Time,
        Holds::Numbers if is_id => Role::Id,
        Holds::Numbers => Role::Measure,
        Holds::Text | Holds::OnlyNulls => Role::Label,
    }
}

fn are_alike(table: &Table, columns: &[usize]) -> bool {
    let size = |&column: &usize| {
        let numbers = table.values(column).filter_map(number_of);
        numbers.map(f64::abs).fold(0.0, f64::max)
    };
    let sizes: Vec<f64> = columns.iter().map(size).collect();
    let largest = sizes.iter().copied().fold(0.0, f64::max);
    sizes.iter().all(|size| size * UNLIKE >= largest)
}

fn require_numbers(table: &Table, columns: &[usize]) -> Result<()> {
    if columns.len() > MOST_SERIES {
        let message = format!("A chart has at most {MOST_SERIES} series.");
        return Err(Error::invalid(message, "Choose fewer columns with `y`."));
    }
    for column in columns.iter().map(|&it| &table.columns[it]) {
        if !matches!(column.holds, Holds::Numbers | Holds::OnlyNulls) {
            return Err(Error::invalid(
                format!(
                    "`y` takes numbers, and {} holds something else.",
                    column.label()
                ),
                "Cast it in the query, or choose another column.",
            ));
        }
    }
    Ok(())
}

fn lacks(argument: &str) -> Error {
    Error::invalid(
        format!("No column of the result can be the chart's {argument}."),
        "A chart needs one column for `x`, and another of numbers for `y`.",
    )
}
