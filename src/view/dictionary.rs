//! A data dictionary: each object with its columns, what people have written about it, and diagrams.

use std::collections::{BTreeSet, HashMap};

use maud::{Markup, html};

use super::diagram::{MOST_TABLES, diagram, drawn};
use super::numbers::grouped;
use super::page::notice;
use crate::catalog::{Basis, Details, Index, Indexed, Kind, Link, SchemaIndex};

const MOST_NEIGHBOURS: usize = 24;

pub struct Dictionary<'a> {
    pub index: &'a SchemaIndex,
    pub links: &'a [Link],
    pub details: &'a Details,
    /// The names of the masked columns, by an object's id.
    pub masked: HashMap<i32, Vec<String>>,
    pub glossary: &'a [(String, String)],
    /// The team's, by an object's position and the position of its column.
    pub notes: HashMap<(usize, Option<usize>), Vec<&'a str>>,
}

impl Dictionary<'_> {
    pub fn draw(&self) -> Markup {
        let objects = &self.index.objects;
        let mut links_of: Vec<Vec<&Link>> = vec![Vec::new(); objects.len()];
        for link in self.links {
            links_of[link.from].push(link);
            if link.from != link.to {
                links_of[link.to].push(link);
            }
        }
        let mut order: Vec<usize> = (0..objects.len()).collect();
        order.sort_by_key(|&position| objects[position].object.kind);
        let kind_of = |position: usize| objects[position].object.kind;
        html! {
            @for gap in self.index.gaps.0.iter().chain(&self.details.gaps.0) {
                (notice(&format!("Not covered: {}: {}", gap.section, gap.reason)))
            }
            @if objects.is_empty() { p.quiet { "This login sees no object in the database." } }
            div.dictionary {
                nav aria-label="Objects" {
                    input type="search" placeholder="Find a name or a word" aria-label="Find a name or a word" data-finder;
                    @for group in order.chunk_by(|&a, &b| kind_of(a) == kind_of(b)) {
                        h3 { (<&str>::from(kind_of(group[0]))) "s" }
                        @for &position in group { (self.link_to(position)) }
                    }
                }
                div {
                    p.quiet data-none-found hidden { "Nothing has those words." }
                    (self.overview())
                    @for &position in &order { (self.entry(position, &links_of[position])) }
                }
            }
        }
    }

    /// One diagram of all the tables, or else one of each schema that is small enough.
    fn overview(&self) -> Markup {
        let objects = &self.index.objects;
        let is_table = |position: &usize| objects[*position].object.kind == Kind::Table;
        let tables: Vec<usize> = (0..objects.len()).filter(is_table).collect();
        let is_whole = tables.len() <= MOST_TABLES;
        let schema_of = |position: usize| &objects[position].object.schema;
        let links: Vec<&Link> = self.links.iter().collect();
        html! {
            @for group in tables.chunk_by(|&a, &b| is_whole || schema_of(a) == schema_of(b)) {
                section data-findable {
                    h2 { "Tables" @if !is_whole { " of " (schema_of(group[0])) } }
                    @if group.len() <= MOST_TABLES {
                        (diagram(self.index, group, &links))
                    } @else {
                        p.quiet { (group.len()) " tables are too many for one diagram. Each has its own, below." }
                    }
                }
            }
            @if !self.glossary.is_empty() {
                section data-findable {
                    h2 { "Glossary" }
                    dl.facts { @for (term, meaning) in self.glossary { dt { (term) } dd { (meaning) } } }
                }
            }
        }
    }

    fn link_to(&self, position: usize) -> Markup {
        let object = &self.index.objects[position].object;
        html! { a href={ "#o" (position) } { (object.schema) "." (object.name) } }
    }

    fn written(&self, description: Option<&str>, about: (usize, Option<usize>)) -> Markup {
        html! {
            @if let Some(description) = description { p { (description) } }
            @for note in self.notes.get(&about).into_iter().flatten() {
                p { span.badge { "note" } " " (note) }
            }
        }
    }

    fn entry(&self, position: usize, links: &[&Link]) -> Markup {
        let entry = &self.index.objects[position];
        let object = &entry.object;
        let referrers = links.iter().filter(|link| link.to == position);
        let referrers: BTreeSet<usize> = referrers.map(|link| link.from).collect();
        let indexes = self.details.indexes.get(&object.id).into_iter().flatten();
        let checks = self.details.checks.get(&object.id).into_iter().flatten();
        html! {
            section.entry #{ "o" (position) } data-findable {
                h2 {
                    (object.schema) "." (object.name)
                    small {
                        (<&str>::from(object.kind))
                        @if let Some(rows @ 1..) = self.details.rows.get(&object.id) {
                            " · about " (grouped(&rows.to_string())) " rows"
                        }
                    }
                }
                (self.written(entry.description(), (position, None)))
                @if !entry.columns.is_empty() { (self.columns(position, entry, links)) }
                dl.facts {
                    @if !referrers.is_empty() {
                        dt { "Referred to by" }
                        dd { @for &referrer in &referrers { (self.link_to(referrer)) " " } }
                    }
                    @for index in indexes { dt { "Index" } dd { (index_in_words(index)) } }
                    @for check in checks { dt { "Check" } dd { code { (check) } } }
                }
                @if !links.is_empty() { (self.neighbours(position, links)) }
            }
        }
    }

    fn columns(&self, position: usize, entry: &Indexed, links: &[&Link]) -> Markup {
        let masked = self
            .masked
            .get(&entry.object.id)
            .map_or(&[][..], Vec::as_slice);
        html! {
            div.scroll { table.plain {
                thead { tr { th { "Column" } th { "Type" } th { "Null" } th { "Key" } th { "Filled by" } th { "Description" } } }
                tbody {
                    @for (at, column) in entry.columns.iter().enumerate() {
                        @let refers = |link: &&&Link| link.from == position && link.columns.iter().any(|it| it.0 == at);
                        tr {
                            th scope="row" {
                                (column.name())
                                @if masked.iter().any(|it| it == column.name()) { " " span.badge { "masked" } }
                            }
                            td { (column.sql_type) }
                            td { @if column.is_nullable { "yes" } }
                            td {
                                @if entry.primary_key.contains(&at) { p { "primary" } }
                                @for link in links.iter().filter(refers) {
                                    p { "→ " (self.link_to(link.to)) (doubt_about(link)) }
                                }
                            }
                            td { @if let Some(text) = self.details.fillings.get(&(entry.object.id, column.id)) { code { (text) } } }
                            td.prose { (self.written(column.description(), (position, Some(at)))) }
                        }
                    }
                }
            } }
        }
    }

    fn neighbours(&self, position: usize, links: &[&Link]) -> Markup {
        let mut others: BTreeSet<usize> = links.iter().flat_map(|it| [it.from, it.to]).collect();
        others.remove(&position);
        let shown = others.iter().copied().take(MOST_NEIGHBOURS);
        let tables: Vec<usize> = shown.chain([position]).collect();
        html! {
            details {
                summary {
                    "Diagram"
                    @if others.len() > MOST_NEIGHBOURS { " of " (MOST_NEIGHBOURS) " of its " (others.len()) " neighbours" }
                }
                (drawn(self.index, &tables, links, 0))
            }
        }
    }
}

fn doubt_about(link: &Link) -> &'static str {
    match link.basis {
        Basis::Declared(_) => "",
        Basis::Learned(_) => " (learned)",
        Basis::Inferred => " (inferred)",
    }
}

fn index_in_words(index: &Index) -> String {
    let unique = if index.is_unique { "unique " } else { "" };
    let keys = index.key_list().join(", ");
    let mut words = format!("{}: {unique}{} ({keys})", index.name, index.kind);
    if !index.included.is_empty() {
        words += &format!(" including {}", index.included.join(", "));
    }
    if index.has_filter {
        words += &format!(" where {}", index.filter.as_deref().unwrap_or("…"));
    }
    words
}
