//! The tables, views and functions that a text reads, as the analysis gets them.

use std::collections::HashMap;

use crate::analysis::{Catalog, Described, Origin, Within};
use crate::privacy::facts::Object;
use crate::privacy::masks::Masked;
use crate::tsql::{Name, Span};

#[derive(Default)]
pub struct Sources<'a> {
    all: Vec<Source<'a>>,
    /// By the batch and the place of each one's name.
    positions: HashMap<(usize, Span), usize>,
}

struct Source<'a> {
    columns: Vec<Column<'a>>,
    /// Whether `*` may give other columns than these. Not every engine lists a function's.
    is_open: bool,
}

enum Column<'a> {
    Plain(&'a str),
    Masked(Box<Masked>),
}

impl<'a> Sources<'a> {
    /// `is_named` tells whether the text has a column's name.
    pub fn add(
        &mut self,
        batch: usize,
        name: Span,
        object: &'a Object,
        mut masks: Vec<Masked>,
        is_named: impl Fn(&str) -> bool,
    ) {
        let mut columns = Vec::new();
        let mut is_open = object.columns.is_empty();
        for facts in &object.columns {
            let name = &facts.column.name;
            // `*` leaves out a hidden column, so one that is listed makes the others' positions unsure.
            if facts.hidden == Some(1) {
                if !is_named(name) {
                    continue;
                }
                is_open = true;
            }
            columns.push(match masks.iter().position(|it| it.column == *name) {
                Some(position) => Column::Masked(masks.swap_remove(position).into()),
                None => Column::Plain(name),
            });
        }
        columns.extend(masks.into_iter().map(|it| Column::Masked(it.into())));
        self.positions.insert((batch, name), self.all.len());
        self.all.push(Source { columns, is_open });
    }

    /// Each masked column, with the id of its source.
    pub fn masks(&self) -> impl Iterator<Item = (usize, &Masked)> {
        self.all.iter().enumerate().flat_map(|(id, source)| {
            let masks = source.columns.iter().filter_map(Column::masked);
            masks.map(move |masked| (id, masked))
        })
    }

    pub(super) fn mask_at(&self, origin: Origin) -> Option<&Masked> {
        self.all[origin.table].columns[origin.column].masked()
    }
}

impl Column<'_> {
    fn masked(&self) -> Option<&Masked> {
        match self {
            Self::Plain(_) => None,
            Self::Masked(masked) => Some(masked),
        }
    }

    fn name(&self) -> &str {
        match self {
            Self::Plain(name) => name,
            Self::Masked(masked) => &masked.column,
        }
    }
}

impl Catalog for Sources<'_> {
    fn find(&self, name: &Name, within: Within) -> Option<Described<'_>> {
        let Within::Batch(batch) = within else {
            return None;
        };
        let id = *self.positions.get(&(batch, name.span))?;
        Some(Described {
            id,
            columns: self.all[id].columns.iter().map(Column::name).collect(),
            is_open: self.all[id].is_open,
            definition: None,
        })
    }
}
