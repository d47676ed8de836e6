//! Traces one of a view's columns back to its tables. A view's own mask is left out on the word of
//! this, so it says `Masked` only of what it has followed in every branch.

use super::text::View;
use crate::config::Mask;
use crate::privacy::mask_sql::TokenSpace;
use crate::privacy::masks::Masked;
use crate::text::same_name;
use crate::tsql::{Form, Item, Query, Rows, Select, Source, Span};

/// The most subqueries and CTEs that one column is followed through.
const MAX_DEPTH: usize = 32;

pub enum Origin {
    Masked(Masked),
    /// No mask has been put on it, or there is no such column.
    Real,
    Unknown,
}

pub struct Lineage<'s> {
    view: &'s View<'s>,
    /// A pivot makes columns that no item names.
    has_pivot: bool,
}

impl<'s> Lineage<'s> {
    pub fn of(view: &'s View<'s>) -> Self {
        Self {
            view,
            has_pivot: view.outline.has_word("PIVOT UNPIVOT"),
        }
    }

    pub fn of_column(&self, column: &str) -> Origin {
        let view = self.view;
        if self.has_pivot {
            return Origin::Unknown;
        }
        let list = if view.lists_columns {
            &view.columns[..]
        } else {
            &[]
        };
        self.in_query(view.main, list, column, 0)
    }

    /// `selects` are those around the name, from the innermost.
    pub fn of_name<'q>(&self, name: Span, mut selects: impl Iterator<Item = &'q Select>) -> Origin {
        let outline = self.view.outline;
        let qualifier = outline.qualifier(name);
        match selects.find(|select| !self.sources_of(select, qualifier.as_deref()).is_empty()) {
            Some(select) => self.in_sources(select, qualifier, &outline.name(name.last()), 0),
            None => Origin::Unknown,
        }
    }

    /// `None` if it cannot be followed.
    fn query(&self, span: Span, depth: usize) -> Option<Query> {
        let outline = self.view.outline;
        outline
            .query(span)
            .filter(|query| depth < MAX_DEPTH && !outline.serializes(query))
    }

    fn in_query(&self, span: Span, list: &[String], column: &str, depth: usize) -> Origin {
        let outline = self.view.outline;
        let Some(query) = self.query(span, depth) else {
            return Origin::Unknown;
        };
        let first = &query.selects[0];
        let is_named = |item: &Item| {
            item.output
                .is_some_and(|name| same_name(&outline.name(name), column))
        };
        let position = match list {
            [] => first.items.iter().position(is_named),
            _ => list.iter().position(|name| same_name(name, column)),
        };
        let has_star = first.items.iter().any(|item| item.form == Form::Star);
        let is_alone = query.selects.len() == 1;
        match position {
            Some(position) if list.is_empty() && is_alone => {
                self.in_item(first, &first.items[position], depth)
            }
            Some(position) if first.item_at(position).is_some() => {
                self.at_position(&query, position, depth)
            }
            None if !list.is_empty() || !has_star => Origin::Real,
            None if is_alone => {
                let stars = first.items.iter().filter(|item| item.form == Form::Star);
                of_any(stars.map(|star| {
                    self.in_sources(first, outline.qualifier(star.value), column, depth)
                }))
            }
            _ => Origin::Unknown,
        }
    }

    pub fn at_position(&self, query: &Query, position: usize, depth: usize) -> Origin {
        let mut found = None;
        for select in &query.selects {
            let origin = match select.item_at(position) {
                Some(item) if item.form == Form::Null => continue,
                Some(item) => self.in_item(select, item, depth),
                None => return Origin::Unknown,
            };
            found = match (found, origin) {
                (None, origin) | (Some(Origin::Real), origin @ Origin::Real) => Some(origin),
                (Some(Origin::Masked(mut first)), Origin::Masked(other))
                    if first.mask == other.mask =>
                {
                    if first.mask == Mask::Token && first.space != other.space {
                        first.space = TokenSpace::Mixed;
                    }
                    Some(Origin::Masked(first))
                }
                _ => return Origin::Unknown,
            };
        }
        found.unwrap_or(Origin::Real)
    }

    fn in_item(&self, select: &Select, item: &Item, depth: usize) -> Origin {
        let outline = self.view.outline;
        match item.form {
            Form::Column => {
                let column = outline.name(item.value.last());
                self.in_sources(select, outline.qualifier(item.value), &column, depth)
            }
            Form::Subquery => match self.query(item.value, depth) {
                Some(query) => self.at_position(&query, 0, depth + 1),
                None => Origin::Unknown,
            },
            Form::Star | Form::Null | Form::Expression => Origin::Real,
        }
    }

    fn in_sources(
        &self,
        select: &Select,
        qualifier: Option<String>,
        column: &str,
        depth: usize,
    ) -> Origin {
        let sources = self.sources_of(select, qualifier.as_deref());
        // With no source here, it belongs to an outer query.
        if sources.is_empty() || (qualifier.is_some() && sources.len() > 1) {
            return Origin::Unknown;
        }
        of_any(
            sources
                .iter()
                .map(|source| self.in_source(source, column, depth)),
        )
    }

    fn in_source(&self, source: &Source, column: &str, depth: usize) -> Origin {
        let outline = self.view.outline;
        let in_query =
            |query, list| self.in_query(query, &outline.names_in(list), column, depth + 1);
        let table = match source.rows {
            Rows::Query(query) => return in_query(query, source.column_list),
            Rows::Named(table) if source.column_list.is_empty() => table,
            Rows::Named(_) => return Origin::Unknown,
            Rows::Variable(_) => return Origin::Real,
        };
        if let Some(cte) = table.cte.map(|cte| &outline.ctes()[cte]) {
            return in_query(cte.body, cte.columns);
        }
        let mut masks = self
            .view
            .sources
            .get(&table.name.span)
            .into_iter()
            .flatten();
        match masks.find(|masked| same_name(&masked.column, column)) {
            Some(masked) if masked.is_certain => Origin::Masked(masked.clone()),
            Some(_) => Origin::Unknown,
            None => Origin::Real,
        }
    }

    /// Those that a name with this qualifier could belong to.
    fn sources_of(&self, select: &Select, qualifier: Option<&str>) -> Vec<Source<'s>> {
        let outline = self.view.outline;
        let name_of = |source: &Source| match source.rows {
            Rows::Named(table) => Some(outline.exposed_name(table)),
            Rows::Query(_) | Rows::Variable(_) => source.alias,
        };
        let mut sources = outline.sources_in(select.clauses);
        if let Some(qualifier) = qualifier {
            sources.retain(|source| {
                name_of(source).is_some_and(|name| same_name(&outline.name(name), qualifier))
            });
        }
        sources
    }
}

/// Of a name that is looked for in several places. The server refuses one that is found in two.
fn of_any(origins: impl Iterator<Item = Origin>) -> Origin {
    let mut found = Origin::Real;
    for origin in origins {
        match origin {
            Origin::Masked(_) => return origin,
            Origin::Unknown => found = origin,
            Origin::Real => {}
        }
    }
    found
}
