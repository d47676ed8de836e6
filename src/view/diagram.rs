//! An entity-relationship diagram. A table stands to the right of those that it refers to.

use std::collections::{BTreeSet, HashMap};

use maud::{Markup, html};

use super::canvas::{canvas, style_at};
use super::layout::layout;
use crate::catalog::{Basis, Indexed, Link, SchemaIndex};
use crate::text::abbreviate;

/// More could not be read, and take long to place.
pub const MOST_TABLES: usize = 200;
const MOST_LINKS_IN_TIP: usize = 12;
/// In pixels, as `page.css` has them.
const WIDTH: f64 = 230.0;
const HEADING: f64 = 28.0;
const ROW: f64 = 20.0;
/// How far a line may swing out beside a box.
const SWING: f64 = 45.0;

/// A table's box.
struct Entity<'a> {
    table: &'a Indexed,
    /// The positions of the columns that are drawn.
    shown: Vec<usize>,
    referring: BTreeSet<usize>,
    links: Vec<&'a Link>,
}

/// `tables` are positions in the index. Only the links between two of them are drawn.
pub fn diagram(index: &SchemaIndex, tables: &[usize], links: &[&Link]) -> Markup {
    let other_columns = match tables.len() {
        ..=8 => 24,
        9..=25 => 3,
        _ => 0,
    };
    drawn(index, tables, links, other_columns)
}

/// A box has the columns of its keys, and at most this many others.
pub(super) fn drawn(
    index: &SchemaIndex,
    tables: &[usize],
    links: &[&Link],
    other_columns: usize,
) -> Markup {
    let numbers: HashMap<usize, usize> = tables.iter().copied().zip(0..).collect();
    let is_drawn =
        |link: &&Link| numbers.contains_key(&link.from) && numbers.contains_key(&link.to);
    let links: Vec<&Link> = links.iter().copied().filter(is_drawn).collect();
    let entity = |&table: &usize| Entity::of(index, table, &links, other_columns);
    let entities: Vec<Entity> = tables.iter().map(entity).collect();
    let heights: Vec<f64> = entities.iter().map(Entity::height).collect();
    let pairs: Vec<_> = links
        .iter()
        .map(|it| (numbers[&it.to], numbers[&it.from]))
        .collect();
    let layout = layout(WIDTH, &heights, &pairs);

    let end = |number: usize, column: usize| {
        let (x, y) = layout.places[number];
        let row = entities[number].shown.iter().position(|&it| it == column);
        (x, y + HEADING + ROW * (row.unwrap_or(0) as f64 + 0.5))
    };
    let lines = html! {
        @for (link, &(parent, child)) in links.iter().zip(&pairs) {
            @let (from, to) = link.columns[0];
            (line(index, link, end(child, from), end(parent, to)))
        }
    };
    let boxes = html! {
        @for ((entity, &table), &(x, y)) in entities.iter().zip(tables).zip(&layout.places) {
            (entity.draw(index, table, x, y))
        }
    };
    let (width, height) = layout.size;
    let has_undeclared = links
        .iter()
        .any(|it| !matches!(it.basis, Basis::Declared(_)));
    html! {
        (canvas("Tables and their links", (width + SWING, height), &lines, &boxes))
        @if has_undeclared {
            p.quiet { "A dashed line is no declared key. The database's own SQL joins by it, or the names and types match." }
        }
    }
}

impl<'a> Entity<'a> {
    fn of(index: &'a SchemaIndex, position: usize, links: &[&'a Link], most_others: usize) -> Self {
        let table = &index.objects[position];
        let mut entity = Self {
            table,
            shown: Vec::new(),
            referring: BTreeSet::new(),
            links: Vec::new(),
        };
        let mut shown = BTreeSet::from_iter(table.primary_key.iter().copied());
        for &link in links
            .iter()
            .filter(|it| it.from == position || it.to == position)
        {
            entity.links.push(link);
            if link.from == position {
                entity
                    .referring
                    .extend(link.columns.iter().map(|(from, _)| from));
            }
            if link.to == position {
                shown.extend(link.columns.iter().map(|(_, to)| to));
            }
        }
        shown.extend(&entity.referring);
        let others = (0..table.columns.len()).filter(|it| !shown.contains(it));
        let others: Vec<usize> = others.take(most_others).collect();
        shown.extend(others);
        entity.shown = shown.into_iter().collect();
        entity
    }

    fn left_out(&self) -> usize {
        self.table.columns.len() - self.shown.len()
    }

    fn height(&self) -> f64 {
        HEADING + ROW * (self.shown.len() + usize::from(self.left_out() > 0)) as f64 + 4.0
    }

    fn draw(&self, index: &SchemaIndex, position: usize, x: f64, y: f64) -> Markup {
        let object = &self.table.object;
        let mut tip = vec![object.full_name().to_string()];
        tip.extend(self.table.description().map(|it| abbreviate(it, 500)));
        tip.extend(
            self.links
                .iter()
                .take(MOST_LINKS_IN_TIP)
                .map(|it| in_words(index, it)),
        );
        let mut lit_by = BTreeSet::from([position]);
        lit_by.extend(self.links.iter().flat_map(|link| [link.from, link.to]));
        let lit_by: Vec<String> = lit_by.iter().map(usize::to_string).collect();
        html! {
            div.entity tabindex="0" style=(style_at(x, y)) data-lights=(position) data-lit=(lit_by.join(" "))
                data-tip=(tip.join("\n")) {
                strong { span.quiet { (object.schema) "." } (object.name) }
                @for &at in &self.shown {
                    @let column = &self.table.columns[at];
                    @let keys = match (self.table.primary_key.contains(&at), self.referring.contains(&at)) {
                        (true, true) => "PK FK",
                        (true, false) => "PK",
                        (false, true) => "FK",
                        (false, false) => "",
                    };
                    div {
                        span { (column.name()) } b { (keys) }
                        small { (column.sql_type) @if column.is_nullable { "?" } }
                    }
                }
                @if self.left_out() > 0 { div.quiet { "and " (self.left_out()) " more" } }
            }
        }
    }
}

fn in_words(index: &SchemaIndex, link: &Link) -> String {
    let (child, parent) = (&index.objects[link.from], &index.objects[link.to]);
    let pair =
        |&(from, to): &(usize, usize)| (child.columns[from].name(), parent.columns[to].name());
    let (from, to): (Vec<&str>, Vec<&str>) = link.columns.iter().map(pair).unzip();
    let (child, parent) = (&child.object.name, &parent.object.name);
    format!("{child}({}) → {parent}({})", from.join(", "), to.join(", "))
}

/// Each end is the left edge of a box, level with its column. A fork marks many rows, and a ring a link that may be NULL.
fn line(index: &SchemaIndex, link: &Link, child: (f64, f64), parent: (f64, f64)) -> Markup {
    // Each end leaves by the side that faces the other. In one column, both leave by the right.
    let side = |(x, y): (f64, f64), other: f64| {
        if other < x {
            (x, y, -1.0)
        } else {
            (x + WIDTH, y, 1.0)
        }
    };
    let (x, y, out) = side(child, parent.0);
    let (to_x, to_y, to_out) = side(parent, child.0);
    let (fork, bar) = (x + 10.0 * out, to_x + 7.0 * to_out);
    let (swing, to_swing) = (x + (SWING + 8.0) * out, to_x + (SWING + 8.0) * to_out);
    let curve = format!(
        "M{x} {y}H{fork}C{swing} {y} {to_swing} {to_y} {} {to_y}H{to_x}",
        bar + 9.0 * to_out
    );
    let mut marks = format!("M{bar} {}v10", to_y - 5.0);
    marks += &match link.is_one_to_one(index) {
        true => format!("M{fork} {}v10", y - 5.0),
        false => format!("M{x} {}L{fork} {y}L{x} {}", y - 5.0, y + 5.0),
    };
    let basis = match &link.basis {
        Basis::Declared(name) => name,
        Basis::Learned(_) => "Learned from the database's own SQL",
        Basis::Inferred => "Inferred from names and types",
    };
    html! {
        g.link data-lit={ (link.from) " " (link.to) } data-tip={ (basis) "\n" (in_words(index, link)) } {
            path.undeclared[!matches!(link.basis, Basis::Declared(_))] d=(curve) {}
            path d=(marks) {}
            @if link.is_optional(index) { circle cx=(bar + 7.0 * to_out) cy=(to_y) r="3.5" {} }
        }
    }
}
