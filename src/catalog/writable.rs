//! What a write must know of the tables that it changes, loaded together.

use serde::Deserialize;

use super::Reactions;
use super::keys::Index;
use super::{Column, Object, Source};
use crate::driver::{Param, ResultSet};
use crate::error::{Error, Result};
use crate::quirks::Engine;
use crate::tsql::ObjectName;

const TABLES_PER_REQUEST: usize = 20;
const QUERY_COUNT: usize = 7;

#[derive(Clone)]
pub struct Writable {
    pub object: Object,
    pub columns: Vec<Column>,
    sources: Vec<ColumnSource>,
    /// The positions of the columns that tell its rows apart. It is empty if none do.
    pub key: Vec<usize>,
    /// False for an identity that no index keeps unique.
    pub is_key_unique: bool,
    /// The names of the columns that a foreign key could refer to.
    pub unique_columns: Vec<String>,
    pub rights: Rights,
    pub reactions: Reactions,
    is_memory_optimized: bool,
    /// Whether an insert drops a row whose key is taken, with no error.
    pub ignores_duplicates: bool,
    /// Whether it is a node or an edge table. Its internal columns are not among `columns`.
    pub is_graph: bool,
    pub engine: Engine,
}

/// What a statement keeps others from doing until its transaction ends.
#[derive(Clone, Copy)]
pub enum Lock {
    Nothing,
    /// Changing the rows that it found.
    Rows,
    /// That, and adding a row that it would have found.
    RowsAndGaps,
}

#[derive(Deserialize)]
struct Storage {
    is_memory_optimized: Option<i32>,
}

#[derive(Deserialize)]
struct IndexOptions {
    ignore_dup_key: Option<bool>,
}

#[derive(Clone, Deserialize)]
struct ColumnSource {
    column_id: i32,
    default_object_id: Option<i32>,
    default_text: Option<String>,
    is_column_set: Option<bool>,
    generated_always_type: Option<i32>,
    is_masked: Option<bool>,
    encryption_type: Option<i32>,
}

#[derive(Clone, Default, Deserialize)]
pub struct Rights {
    can_select: Option<i32>,
    can_insert: Option<i32>,
    can_update: Option<i32>,
    can_delete: Option<i32>,
    can_alter: Option<i32>,
    can_unmask: Option<i32>,
    sees_definitions: Option<i32>,
    reads_all: Option<i32>,
    is_referenced: Option<i32>,
}

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Permission {
    Select,
    Insert,
    Update,
    Delete,
    Alter,
}

impl Rights {
    /// One that is not known is left for the server to refuse.
    pub fn has(&self, permission: Permission) -> bool {
        let answer = match permission {
            Permission::Select => self.can_select,
            Permission::Insert => self.can_insert,
            Permission::Update => self.can_update,
            Permission::Delete => self.can_delete,
            Permission::Alter => self.can_alter,
        };
        answer != Some(0)
    }

    /// Whether a table that this login cannot see may have a foreign key to this one.
    pub fn may_miss_keys(&self) -> bool {
        self.is_referenced != Some(0)
            && self.sees_definitions != Some(1)
            && self.reads_all != Some(1)
    }
}

impl Writable {
    /// `None` for a name that means nothing.
    pub async fn load(source: &impl Source, names: &[ObjectName]) -> Result<Vec<Option<Self>>> {
        let mut tables = Vec::new();
        for names in names.chunks(TABLES_PER_REQUEST) {
            tables.extend(Self::load_together(source, names).await?);
        }
        Ok(tables)
    }

    async fn load_together(
        source: &impl Source,
        names: &[ObjectName],
    ) -> Result<Vec<Option<Self>>> {
        let mut params = vec![
            Param::text("name", ""),
            Param::int("first", 0),
            Param::int("last", 0),
        ];
        let queries: [&str; QUERY_COUNT] = [
            sql!("object_in_statement"),
            sql!("columns"),
            sql!("column_sources"),
            sql!("indexes"),
            sql!("write_rights"),
            sql!("triggers"),
            sql!("foreign_keys"),
        ];
        let mut sql = String::new();
        for (position, name) in names.iter().enumerate() {
            params.push(Param::text(&format!("name{position}"), &name.to_string()));
            sql += &format!(
                "SELECT @name = @name{position}, @first = OBJECT_ID(@name{position}), \
                 @last = OBJECT_ID(@name{position});\n"
            );
            sql += &queries.concat();
        }
        let sets = source.fetch(&sql, &params).await?.sets;
        if sets.len() != names.len() * QUERY_COUNT {
            return Err(Error::internal(
                "The server left out a part of its catalog.",
            ));
        }
        let engine = source.server().await?.engine;
        let mut sets = sets.into_iter();
        let mut next_table = || std::array::from_fn(|_| sets.next().unwrap_or_default());
        names
            .iter()
            .map(|_| Self::of(next_table(), engine))
            .collect()
    }

    fn of(sets: [ResultSet; QUERY_COUNT], engine: Engine) -> Result<Option<Self>> {
        let [object, columns, sources, indexes, rights, triggers, keys] = sets;
        let Some(object) = object.typed::<Object>()?.pop() else {
            return Ok(None);
        };
        let mut columns: Vec<Column> = columns.typed()?;
        let is_graph = columns.iter().any(Column::is_internal);
        columns.retain(|column| !column.is_internal());
        let storage: Vec<Storage> = rights.clone().typed()?;
        let options: Vec<IndexOptions> = indexes.clone().typed()?;
        let mut indexes = Index::gather(&indexes.typed()?);
        indexes.retain(|index| index.is_unique && !index.is_disabled);
        let unique_columns = indexes.iter().flat_map(|index| &index.keys);
        let unique_key = unique_key_of(&columns, &indexes);
        let identity = columns.iter().position(|column| column.is_identity);
        Ok(Some(Self {
            is_key_unique: unique_key.is_some(),
            key: unique_key.unwrap_or_else(|| Vec::from_iter(identity)),
            is_memory_optimized: storage.iter().any(|it| it.is_memory_optimized == Some(1)),
            ignores_duplicates: options.iter().any(|it| it.ignore_dup_key == Some(true)),
            is_graph,
            unique_columns: unique_columns.map(|(name, _)| name.clone()).collect(),
            sources: sources.typed()?,
            rights: rights.typed()?.pop().unwrap_or_default(),
            reactions: Reactions::of(object.id, &triggers.typed()?, &keys.typed()?),
            columns,
            object,
            engine,
        }))
    }

    /// A table that no catalog describes, with no trigger and no foreign key. Its first column is its key.
    pub fn plain(object: Object, columns: Vec<Column>, engine: Engine) -> Self {
        Self {
            reactions: Reactions::of(object.id, &[], &[]),
            object,
            columns,
            sources: Vec::new(),
            key: vec![0],
            is_key_unique: true,
            unique_columns: Vec::new(),
            rights: Rights {
                is_referenced: Some(0),
                ..Rights::default()
            },
            is_memory_optimized: false,
            ignores_duplicates: false,
            is_graph: false,
            engine,
        }
    }

    /// What follows its name, or its alias, in a statement that runs inside a transaction. A memory-optimized
    /// table takes no locks and needs an isolation level, which fails the commit if another has interfered.
    pub fn hint(&self, lock: Lock) -> &'static str {
        match lock {
            Lock::Nothing if self.is_memory_optimized => " WITH (SNAPSHOT)",
            _ if self.is_memory_optimized => " WITH (SERIALIZABLE)",
            Lock::Nothing => "",
            Lock::Rows => " WITH (UPDLOCK)",
            Lock::RowsAndGaps => " WITH (UPDLOCK, HOLDLOCK)",
        }
    }

    /// Its full name, with that hint.
    pub fn hinted(&self, lock: Lock) -> String {
        format!("{}{}", self.object.full_name(), self.hint(lock))
    }

    /// Whether it holds a value of its own that an insert can give, as an identity does.
    pub fn is_stored(&self, column: &Column) -> bool {
        let is_servers = self.source_of(column).is_some_and(|source| {
            source.generated_always_type.unwrap_or(0) != 0 || source.is_column_set == Some(true)
        });
        !is_servers && (column.is_identity || !column.is_generated())
    }

    /// Whether the server shows this login something other than its values, by Dynamic Data Masking
    /// or by Always Encrypted.
    pub fn is_disguised(&self, column: &Column) -> bool {
        self.source_of(column).is_some_and(|source| {
            let is_masked = source.is_masked == Some(true) && self.rights.can_unmask != Some(1);
            is_masked || source.encryption_type.is_some()
        })
    }

    /// Whether an insert that leaves it out must fail.
    pub fn is_required(&self, column: &Column) -> bool {
        let has_value = column.is_nullable || column.is_identity || self.has_default(column);
        self.is_stored(column) && !has_value
    }

    /// Whether the value that it gets when left out may differ from one run to the next.
    pub fn has_changing_default(&self, column: &Column) -> bool {
        let text = self
            .source_of(column)
            .and_then(|source| source.default_text.as_deref());
        column.is_identity || (self.has_default(column) && text.is_none_or(crate::tsql::may_vary))
    }

    fn has_default(&self, column: &Column) -> bool {
        self.source_of(column).is_some_and(|source| {
            source.default_text.is_some() || source.default_object_id.unwrap_or(0) != 0
        })
    }

    fn source_of(&self, column: &Column) -> Option<&ColumnSource> {
        self.sources
            .iter()
            .find(|source| source.column_id == column.id)
    }
}

/// The primary key, or else a unique index with no NULL and no filter.
fn unique_key_of(columns: &[Column], unique: &[Index]) -> Option<Vec<usize>> {
    let positions = |index: &Index| -> Option<Vec<usize>> {
        let position = |(name, _): &(String, bool)| {
            let is_it = |column: &Column| {
                column.name == *name && !column.is_nullable && !column.is_computed
            };
            columns.iter().position(is_it)
        };
        index.keys.iter().map(position).collect()
    };
    let primary = unique.iter().filter(|index| index.is_primary_key);
    let others = unique.iter().filter(|index| !index.has_filter);
    primary.chain(others).find_map(positions)
}
