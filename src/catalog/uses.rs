//! The lines on which a module reads and writes one table, or one column of it.

use std::collections::BTreeSet;

use serde::Serialize;

use super::object::Object;
use crate::analysis::{Access, Analysis, Catalog, Described, Place, Rows, Within};
use crate::text::same_name;
use crate::tsql::{Name, Outline};

/// Of the places of each kind in one module.
const MOST_PLACES: usize = 20;

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Lines {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub reads: BTreeSet<u32>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub writes: BTreeSet<u32>,
    /// Where it is not sure that the name means this one, or what is done with it.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub may_use: BTreeSet<u32>,
}

/// Knows one table, and of its columns only the one that is asked about.
struct OneTable<'a> {
    table: &'a Object,
    column: Option<&'a str>,
    module: &'a Object,
}

impl Lines {
    pub fn in_module(module: &Object, text: &str, table: &Object, column: Option<&str>) -> Self {
        let mut lines = Self::default();
        let Ok(outline) = Outline::of(text) else {
            return lines;
        };
        let analysis = Analysis::of(
            &[&outline],
            &OneTable {
                table,
                column,
                module,
            },
        );
        if analysis.is_cut_short {
            return lines;
        }
        let places: Vec<(Access, Place)> = if column.is_some() {
            // A name that a derived table hands on has been counted where the table was read.
            let is_direct = |value| {
                analysis
                    .source_of(value)
                    .is_some_and(|it| it.rows == Rows::Table(0))
            };
            let references = analysis.references.iter().filter(|it| is_direct(it.value));
            references.map(|it| (it.access, it.place)).collect()
        } else {
            let sources = analysis
                .sources
                .iter()
                .filter(|it| it.rows == Rows::Table(0));
            sources.map(|it| (it.access, it.place)).collect()
        };
        let kinds = [
            (Access::Read, &mut lines.reads),
            (Access::Write, &mut lines.writes),
            (Access::Unsure, &mut lines.may_use),
        ];
        for (access, numbers) in kinds {
            let own = places.iter().filter(|it| it.0 == access).take(MOST_PLACES);
            numbers.extend(own.map(|(_, place)| outline.place(place.span).line));
        }
        lines
    }
}

impl Catalog for OneTable<'_> {
    fn find(&self, name: &Name, _: Within) -> Option<Described<'_>> {
        let schemas = match name.schema() {
            Some(schema) => [schema; 2],
            None => [&self.module.schema, "dbo"],
        };
        let is_it = same_name(name.last(), &self.table.name)
            && schemas
                .iter()
                .any(|schema| same_name(schema, &self.table.schema));
        is_it.then(|| Described {
            id: 0,
            columns: Vec::from_iter(self.column),
            is_open: true,
            definition: None,
        })
    }
}
