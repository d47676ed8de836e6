//! The team's notes and glossary entries for the tables and columns that a query uses.

use serde::Serialize;
use serde_json::{Map, Value};

use super::knowledge::parts;
use crate::config::Knowledge;
use crate::guard::Read;
use crate::json::encode;
use crate::text::{abbreviate, same_name};
use crate::tsql::{Name, Role};

/// As JSON.
const MAX_BYTES: usize = 600;
/// Less of an entry than this says nothing.
const LEAST_BYTES: usize = 60;
const MOST_TABLES: usize = 64;

#[derive(Default, Serialize)]
pub struct Notes {
    #[serde(skip_serializing_if = "Map::is_empty")]
    notes: Map<String, Value>,
}

/// How closely an entry bears on a query, the closest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Bearing {
    NamedColumn,
    Table,
    /// It is about a column that the query gets by `*`, or that it may have forgotten.
    OtherColumn,
}

struct Used<'a> {
    read: &'a Read,
    tables: Vec<&'a Name>,
}

impl Notes {
    /// The closest come first, and the rest are left out where there is no more room.
    pub fn on(knowledge: &Knowledge, read: &Read) -> Self {
        if knowledge.notes.is_empty() && knowledge.glossary.is_empty() {
            return Self::default();
        }
        let mentions = read.outlines().flat_map(|outline| outline.mentions());
        let tables = mentions.filter(|it| it.role == Role::Source && it.cte.is_none());
        let tables = tables
            .map(|mention| &mention.name)
            .take(MOST_TABLES)
            .collect();
        let used = Used { read, tables };

        let mut entries = Vec::new();
        for entry @ (name, _) in &knowledge.notes {
            let bearing = used.bearing_of(&parts(name));
            let is_used = |it: &Bearing| *it != Bearing::OtherColumn || used.has_star();
            entries.extend(bearing.filter(is_used).map(|bearing| (bearing, entry)));
        }
        for entry @ (_, meaning) in &knowledge.glossary {
            let bearings = names_in(meaning).filter_map(|name| used.bearing_of(&parts(name)));
            entries.extend(bearings.min().map(|bearing| (bearing, entry)));
        }
        entries.sort_by_key(|(bearing, _)| *bearing);

        let mut notes = Self::default();
        for (_, (name, text)) in entries {
            notes.add(name, text);
        }
        notes
    }

    /// Cuts the text to the room that is left.
    fn add(&mut self, name: &str, text: &str) {
        let mut length = text.len().min(MAX_BYTES);
        while length >= LEAST_BYTES.min(text.len()) {
            self.notes
                .insert(name.to_owned(), abbreviate(text, length).into());
            match encode(&self.notes).len().checked_sub(MAX_BYTES + 1) {
                None => return,
                Some(excess) if excess >= length => break,
                Some(excess) => length -= excess + 1,
            }
        }
        self.notes.remove(name);
    }
}

impl Used<'_> {
    /// The name is `object`, `object.column`, `schema.object` or `schema.object.column`.
    fn bearing_of(&self, parts: &[String]) -> Option<Bearing> {
        let column = match parts {
            [table] if self.has_table(None, table) => return Some(Bearing::Table),
            [schema, table] if self.has_table(Some(schema), table) => return Some(Bearing::Table),
            [table, column] if self.has_table(None, table) => column,
            [schema, table, column] if self.has_table(Some(schema), table) => column,
            _ => return None,
        };
        if self.read.outlines().any(|outline| outline.may_name(column)) {
            Some(Bearing::NamedColumn)
        } else {
            Some(Bearing::OtherColumn)
        }
    }

    /// A table that the query gives no schema is taken for dbo's, so that no note on a hidden namesake is shown.
    fn has_table(&self, schema: Option<&str>, table: &str) -> bool {
        self.tables.iter().any(|name| {
            same_name(name.last(), table)
                && schema.is_none_or(|schema| same_name(name.schema().unwrap_or("dbo"), schema))
        })
    }

    fn has_star(&self) -> bool {
        self.read.outlines().any(|outline| outline.reads_unnamed())
    }
}

/// The words of a sentence that look like names: each has a dot, a bracket, an underscore or a capital.
fn names_in(sentence: &str) -> impl Iterator<Item = &str> {
    let mut is_in_brackets = false;
    let ends_word = move |c: char| {
        is_in_brackets = c == '[' || (is_in_brackets && c != ']');
        !is_in_brackets && !c.is_alphanumeric() && !"._]".contains(c)
    };
    let words = sentence.split(ends_word).map(|word| word.trim_matches('.'));
    words.filter(|word| word.contains(|c: char| c.is_uppercase() || "._[".contains(c)))
}
