//! Every name in a database, held for search, join paths and hints. It loads in one round trip.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::Deserialize;

use super::column::{COLUMNS, Column};
use super::copies;
use super::gaps::Gaps;
use super::object::{ALL_OBJECTS, Object, Wanted, choose};
use super::query::{Query, query};
use super::request::{Answers, Request};
use super::row::{About, Row, impl_row};
use super::scope::Scope;
use super::source::Source;
use super::table_rows::{DESCRIPTIONS, DescriptionRow};
use super::words::words;
use crate::error::Result;
use crate::sync::off_thread;
use crate::text::{nearest, squash};
use crate::tsql::ObjectName;

pub(super) const PRIMARY_KEYS: Query<KeyColumn> = query!(catalog, "primary_keys");
pub(super) const LINKS: Query<LinkRow> = query!(catalog, "links");

#[derive(Default)]
pub struct SchemaIndex {
    /// These are sorted by schema, and then by name.
    pub objects: Vec<Indexed>,
    /// The declared foreign keys.
    pub links: Vec<Link>,
    pub gaps: Gaps,
    /// Each distinct name once, so that it is scored once.
    pub(super) names: Vec<Arc<Name>>,
    /// The distinct words in those names, stemmed.
    pub(super) words: Vec<String>,
    /// Each object's position in `objects`, by its id.
    positions: HashMap<i32, usize>,
}

pub struct Indexed {
    pub object: Object,
    pub(super) name: Arc<Name>,
    pub(super) description: Option<Description>,
    pub columns: Vec<IndexedColumn>,
    /// Positions in `columns`.
    pub primary_key: Vec<usize>,
    /// Whether it seems to be a backup of another table.
    pub is_copy: bool,
}

/// A search reads every column, so this is kept small.
pub struct IndexedColumn {
    pub id: i32,
    /// A copy of `name.id`, which saves a search from following the pointer.
    pub(super) name_id: u32,
    pub(super) name: Arc<Name>,
    pub sql_type: Arc<String>,
    pub is_nullable: bool,
    pub(super) description: Option<Box<Description>>,
}

pub(super) struct Description {
    text: String,
    /// The text in lower case, which is what a search reads.
    pub lowered: String,
}

pub(super) struct Name {
    /// Its position in `names`.
    pub id: u32,
    pub text: String,
    pub squashed: String,
    /// Positions in `words`.
    pub words: Vec<usize>,
}

/// Columns of one object that refer to another's. All numbers are positions.
#[derive(Debug, Clone, PartialEq)]
pub struct Link {
    pub basis: Basis,
    pub from: usize,
    pub to: usize,
    pub columns: Vec<(usize, usize)>,
}

/// How a link is known.
#[derive(Debug, Clone, PartialEq)]
pub enum Basis {
    /// With the foreign key's name.
    Declared(String),
    /// With the number of modules and recorded queries that join by it.
    Learned(usize),
    /// From names and types.
    Inferred,
}

impl Basis {
    /// The surest has the least.
    pub fn rank(&self) -> (u8, Reverse<usize>) {
        match self {
            Self::Declared(_) => (0, Reverse(0)),
            Self::Learned(count) => (1, Reverse(*count)),
            Self::Inferred => (2, Reverse(0)),
        }
    }
}

impl Link {
    /// Whether a row may refer to none.
    pub fn is_optional(&self, index: &SchemaIndex) -> bool {
        let columns = &index.objects[self.from].columns;
        self.columns.iter().any(|&(at, _)| columns[at].is_nullable)
    }

    /// Whether its columns are the whole primary key of the table that refers.
    pub fn is_one_to_one(&self, index: &SchemaIndex) -> bool {
        let key = &index.objects[self.from].primary_key;
        key.len() == self.columns.len() && self.columns.iter().all(|(at, _)| key.contains(at))
    }

    /// The pairs of columns that it joins, each with its table, whichever way it points.
    pub fn ends(&self) -> BTreeSet<[(usize, usize); 2]> {
        let pair = |&(from, to): &(usize, usize)| {
            let mut ends = [(self.from, from), (self.to, to)];
            ends.sort_unstable();
            ends
        };
        self.columns.iter().map(pair).collect()
    }
}

#[derive(Deserialize)]
pub(super) struct KeyColumn {
    object_id: i32,
    column_id: i32,
}

#[derive(Deserialize)]
pub(super) struct LinkRow {
    id: i32,
    name: String,
    from_id: i32,
    from_column: i32,
    to_id: i32,
    to_column: i32,
}

impl_row!(KeyColumn, about object_id);

impl Row for LinkRow {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        [About::Id(self.from_id), About::Id(self.to_id)]
    }
}

/// Keeps each distinct name, word and type once while the index is built.
#[derive(Default)]
struct Interner {
    names: HashMap<String, Arc<Name>>,
    in_order: Vec<Arc<Name>>,
    /// Each word's position in the finished list.
    words: HashMap<String, usize>,
    types: HashMap<String, Arc<String>>,
}

impl Interner {
    fn name(&mut self, text: &str) -> Arc<Name> {
        if let Some(known) = self.names.get(text) {
            return Arc::clone(known);
        }
        let mut positions = Vec::new();
        for word in words(text) {
            let next = self.words.len();
            positions.push(*self.words.entry(word).or_insert(next));
        }
        let name = Arc::new(Name {
            id: self.names.len() as u32,
            text: text.to_owned(),
            squashed: squash(text),
            words: positions,
        });
        self.names.insert(text.to_owned(), Arc::clone(&name));
        self.in_order.push(Arc::clone(&name));
        name
    }

    fn sql_type(&mut self, declaration: String) -> Arc<String> {
        let entry = self.types.entry(declaration);
        Arc::clone(entry.or_insert_with_key(|text| Arc::new(text.clone())))
    }
}

impl SchemaIndex {
    pub async fn load(source: &impl Source) -> Result<Self> {
        let queries = [
            ALL_OBJECTS.sql,
            COLUMNS.sql,
            PRIMARY_KEYS.sql,
            LINKS.sql,
            DESCRIPTIONS.sql,
        ];
        let answers = Request::new(Scope::All, &queries).send(source).await?;
        off_thread(move || Self::build(&answers)).await
    }

    fn build(answers: &Answers) -> Result<Self> {
        let mut index = Self::of(answers.rows(&ALL_OBJECTS)?, answers.rows(&COLUMNS)?);
        for key in index
            .gaps
            .or_note("primary keys", answers.rows(&PRIMARY_KEYS))
        {
            if let Some((object, column)) = index.locate(key.object_id, key.column_id) {
                index.objects[object].primary_key.push(column);
            }
        }
        let links = index.gaps.or_note("foreign keys", answers.rows(&LINKS));
        index.links = links
            .chunk_by(|a, b| a.id == b.id)
            .filter_map(|rows| index.link(rows))
            .collect();
        for row in index
            .gaps
            .or_note("descriptions", answers.rows(&DESCRIPTIONS))
        {
            index.describe(row);
        }
        Ok(index)
    }

    fn of(mut objects: Vec<Object>, columns: Vec<Column>) -> Self {
        objects.sort_by_cached_key(|object| {
            (object.schema.to_lowercase(), object.name.to_lowercase())
        });
        let mut interner = Interner::default();
        let mut index = Self::default();
        let copies = copies::find(&objects);
        for (object, is_copy) in objects.into_iter().zip(copies) {
            index.positions.insert(object.id, index.objects.len());
            index.objects.push(Indexed {
                name: interner.name(&object.name),
                object,
                description: None,
                columns: Vec::new(),
                primary_key: Vec::new(),
                is_copy,
            });
        }
        for column in columns {
            let Some(&position) = index.positions.get(&column.object_id) else {
                continue;
            };
            let name = interner.name(&column.name);
            index.objects[position].columns.push(IndexedColumn {
                id: column.id,
                name_id: name.id,
                name,
                sql_type: interner.sql_type(column.sql_type.declaration()),
                is_nullable: column.is_nullable,
                description: None,
            });
        }

        index.names = interner.in_order;
        index.words = vec![String::new(); interner.words.len()];
        for (word, position) in interner.words {
            index.words[position] = word;
        }
        index
    }

    fn describe(&mut self, row: DescriptionRow) {
        let description = row.value.0.map(Description::of);
        if let Some((object, column)) = self.locate(row.object_id, row.column_id) {
            self.objects[object].columns[column].description = description.map(Box::new);
        } else if row.column_id == 0
            && let Some(&object) = self.positions.get(&row.object_id)
        {
            self.objects[object].description = description;
        }
    }

    /// The position of an object, and of one of its columns.
    fn locate(&self, object_id: i32, column_id: i32) -> Option<(usize, usize)> {
        let object = *self.positions.get(&object_id)?;
        let columns = &self.objects[object].columns;
        let column = columns
            .binary_search_by_key(&column_id, |column| column.id)
            .ok()?;
        Some((object, column))
    }

    /// The link that the rows of one foreign key describe, unless a part of it is hidden.
    fn link(&self, rows: &[LinkRow]) -> Option<Link> {
        let mut columns = Vec::new();
        for row in rows {
            let (_, from_column) = self.locate(row.from_id, row.from_column)?;
            let (_, to_column) = self.locate(row.to_id, row.to_column)?;
            columns.push((from_column, to_column));
        }
        let first = rows.first()?;
        Some(Link {
            basis: Basis::Declared(first.name.clone()),
            from: self.positions[&first.from_id],
            to: self.positions[&first.to_id],
            columns,
        })
    }

    /// Roughly what it holds in memory.
    pub fn bytes(&self) -> usize {
        /// A guess at what each object and each link holds on the heap.
        const HEAP_BYTES: usize = 128;
        let mut bytes = self.links.len() * HEAP_BYTES;
        for object in &self.objects {
            bytes += size_of::<Indexed>() + HEAP_BYTES;
            bytes += object.description.as_ref().map_or(0, Description::bytes);
            for column in &object.columns {
                bytes += size_of::<IndexedColumn>();
                bytes += column.description.as_deref().map_or(0, Description::bytes);
            }
        }
        for name in &self.names {
            bytes += size_of::<Name>() + 2 * name.text.len() + 8 * name.words.len();
        }
        bytes
    }

    pub fn position_of(&self, id: i32) -> Option<usize> {
        self.positions.get(&id).copied()
    }

    pub fn by_id(&self, id: i32) -> Option<&Indexed> {
        self.positions
            .get(&id)
            .map(|&position| &self.objects[position])
    }

    /// The position of the object that `typed` means.
    pub fn find(&self, typed: &ObjectName, wanted: Wanted) -> Result<Option<usize>> {
        let found = choose(
            typed,
            wanted,
            self.objects.iter().map(|indexed| &indexed.object),
        )?;
        Ok(found.map(|object| self.positions[&object.id]))
    }

    /// The full names of the objects that a mistyped name most likely meant.
    pub fn nearest(&self, typed: &str, wanted: Wanted) -> Vec<String> {
        let candidates = self
            .objects
            .iter()
            .map(|indexed| &indexed.object)
            .filter(|object| wanted.takes(object.kind));
        nearest(typed, candidates, |object| &object.name)
            .iter()
            .map(|object| object.full_name().to_string())
            .collect()
    }

    pub fn schemas(&self) -> Vec<&str> {
        let mut schemas: Vec<&str> = self
            .objects
            .iter()
            .map(|indexed| indexed.object.schema.as_str())
            .collect();
        schemas.dedup();
        schemas
    }
}

impl Description {
    fn of(text: String) -> Self {
        let lowered = text.to_lowercase();
        Self { text, lowered }
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.text.len() + self.lowered.len()
    }
}

impl Indexed {
    pub fn description(&self) -> Option<&str> {
        Some(&self.description.as_ref()?.text)
    }
}

impl IndexedColumn {
    pub fn name(&self) -> &str {
        &self.name.text
    }

    pub fn description(&self) -> Option<&str> {
        Some(&self.description.as_ref()?.text)
    }
}

#[cfg(test)]
impl SchemaIndex {
    /// Tables from lines such as `Orders: *OrderID, CustomerID>Customers`, where `*` marks the key
    /// and `>` a link.
    pub(super) fn sketch(lines: &[&str]) -> Self {
        let mut tables: Vec<(&str, Vec<&str>)> = Vec::new();
        for line in lines {
            let (table, fields) = line.split_once(": ").unwrap();
            tables.push((table, fields.split(", ").collect()));
        }
        let mut objects = Vec::new();
        let mut columns = Vec::new();
        for (object_id, (table, fields)) in (0..).zip(&tables) {
            objects.push(Object {
                id: object_id,
                schema: "dbo".into(),
                name: (*table).into(),
                kind: super::Kind::Table,
                created: None,
                modified: None,
            });
            for (id, field) in (0..).zip(fields) {
                let name = field
                    .trim_start_matches('*')
                    .split('>')
                    .next()
                    .unwrap()
                    .into();
                let sql_type = super::SqlType {
                    base_type: Some("int".into()),
                    ..Default::default()
                };
                columns.push(Column {
                    object_id,
                    id,
                    name,
                    sql_type,
                    collation: None,
                    is_nullable: false,
                    is_identity: false,
                    is_computed: false,
                    mask: None,
                });
            }
        }
        let mut index = Self::of(objects, columns);
        for (id, (_, fields)) in (0..).zip(&tables) {
            index.objects[index.positions[&id]].primary_key = (0..fields.len())
                .filter(|&at| fields[at].starts_with('*'))
                .collect();
        }
        for (id, (_, fields)) in (0..).zip(&tables) {
            for (at, field) in fields.iter().enumerate() {
                let Some((_, target)) = field.split_once('>') else {
                    continue;
                };
                let to = index
                    .objects
                    .iter()
                    .position(|indexed| indexed.object.name == target)
                    .unwrap();
                let columns = (at..).zip(index.objects[to].primary_key.clone()).collect();
                index.links.push(Link {
                    basis: Basis::Declared(format!("FK{}", index.links.len())),
                    from: index.positions[&id],
                    to,
                    columns,
                });
            }
        }
        index
    }
}
