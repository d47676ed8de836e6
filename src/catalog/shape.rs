//! A table's or a view's columns and keys, which is what a review of a query needs.

use super::column::{COLUMN_TRAITS, COLUMNS, Column};
use super::foreign_keys::{FOREIGN_KEYS, ForeignKey};
use super::indexes::{INDEX_COLUMNS, INDEXES, Index};
use super::module::MODULES;
use super::named::{NAMED_IDS, object_of_each};
use super::object::{Kind, OBJECTS_IN_SCOPE, Object, Wanted};
use super::query::{Sql, before_2016};
use super::request::{Answers, Request};
use super::scope::Scope;
use super::source::Source;
use crate::error::Result;
use crate::tsql::{ObjectName, Outline, quote_if_needed};

/// It ends with the scope of its batch.
pub const WITHOUT_WAITING: &str = "SET LOCK_TIMEOUT 0;\n";

const QUERIES: [Sql; 8] = [
    NAMED_IDS.sql,
    OBJECTS_IN_SCOPE.sql,
    COLUMNS.sql,
    COLUMN_TRAITS.unless(before_2016).sql,
    INDEXES.sql,
    INDEX_COLUMNS.sql,
    FOREIGN_KEYS.sql,
    MODULES.sql,
];

/// Its columns are known by their positions.
pub struct Shape {
    pub object: Object,
    pub columns: Vec<Column>,
    pub primary_key: Vec<usize>,
    /// With the primary key.
    pub unique_keys: Vec<Vec<usize>>,
    /// Those that lead an index over all the rows.
    pub indexed: Vec<usize>,
    /// Those that the server may mask or has encrypted.
    pub disguised: Vec<usize>,
    /// Those that it has, without those that refer to it.
    pub foreign_keys: Vec<ForeignKey>,
    /// A view's, if it can be read.
    pub definition: Option<Outline>,
}

impl Shape {
    /// In the order of the names, with `None` for one that is no table or view. It fails rather than wait for a lock.
    pub async fn load(source: &impl Source, names: &[ObjectName]) -> Result<Vec<Option<Self>>> {
        let server = source.server().await?;
        let request = Request::new(Scope::Named(names), &QUERIES);
        let sql = WITHOUT_WAITING.to_owned() + &request.batch(&server);
        let fetched = source.fetch(&sql, request.params()).await?;
        let answers = request.answers_to_batch(&server, fetched.into());
        let mut shapes = Vec::new();
        for object in object_of_each(names, &answers)? {
            let object = object.filter(|it| Wanted::TableOrView.takes(it.kind));
            shapes.push(object.map(|it| Self::read(it, &answers)).transpose()?);
        }
        Ok(shapes)
    }

    fn read(object: Object, answers: &Answers) -> Result<Self> {
        let id = object.id;
        let mut shape = Self {
            object,
            columns: answers.rows(&COLUMNS)?,
            primary_key: Vec::new(),
            unique_keys: Vec::new(),
            indexed: Vec::new(),
            disguised: Vec::new(),
            foreign_keys: ForeignKey::read(answers)?,
            definition: None,
        };
        shape.columns.retain(|column| column.object_id == id);
        shape.foreign_keys.retain(|key| key.from.object_id == id);
        for index in Index::read(answers)? {
            if index.object_id == id && !index.has_filter && !index.is_disabled {
                shape.add_index(&index);
            }
        }
        for traits in answers.rows(&COLUMN_TRAITS)? {
            if traits.object_id == id && (traits.is_masked || traits.is_encrypted()) {
                shape.disguised.extend(shape.position_of(traits.column_id));
            }
        }
        if shape.object.kind == Kind::View {
            let mut modules = answers.rows(&MODULES)?.into_iter();
            let text = modules
                .find(|it| it.object_id == id)
                .and_then(|it| it.definition);
            shape.definition = text.and_then(|text| Outline::of(&text).ok());
        }
        Ok(shape)
    }

    fn add_index(&mut self, index: &Index) {
        let keys = index.keys.iter();
        let keys: Vec<usize> = keys
            .filter_map(|key| self.position_of(key.column_id))
            .collect();
        if index.is_rowstore() {
            self.indexed.extend(keys.first());
        }
        if index.is_primary_key {
            self.primary_key = keys.clone();
        }
        if index.is_unique {
            self.unique_keys.push(keys);
        }
    }

    fn position_of(&self, column_id: i32) -> Option<usize> {
        self.columns
            .iter()
            .position(|column| column.id == column_id)
    }

    /// With its table, as replies name it.
    pub fn name_of(&self, column: usize) -> String {
        let name = quote_if_needed(&self.columns[column].name);
        format!("{}.{name}", self.object.full_name())
    }

    /// Roughly what it holds in memory.
    pub fn bytes(&self) -> usize {
        let of_definition = self.definition.as_ref().map_or(0, Outline::memory_bytes);
        of_definition + 300 * (self.columns.len() + self.foreign_keys.len() + 1)
    }
}
