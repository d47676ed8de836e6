//! What a write must know of the tables that it changes, loaded together.

use serde::Deserialize;

use super::column::{COLUMN_TRAITS, COLUMNS, Column, ColumnTraits};
use super::constraints::{ColumnDefault, DEFAULTS};
use super::foreign_keys::{FOREIGN_KEYS, ForeignKey};
use super::indexes::{INDEX_COLUMNS, INDEXES, Index};
use super::named::{NAMED_IDS, object_of_each};
use super::object::{OBJECTS_IN_SCOPE, Object};
use super::query::{Query, Sql, sql_file};
use super::reactions::Reactions;
use super::request::{Answers, Request};
use super::row::impl_row;
use super::scope::Scope;
use super::source::Source;
use super::triggers::{TRIGGERS, Trigger};
use crate::error::Result;
use crate::quirks::Engine;
use crate::text::position_among;
use crate::tsql::ObjectName;

pub(super) const WRITE_RIGHTS: Query<Rights> = Query::new("write_rights", |_, scope| {
    format!(
        sql_file!(catalog, "write_rights"),
        numbered_ids = scope.numbered_ids()
    )
});
const QUERIES: [Sql; 10] = [
    NAMED_IDS.sql,
    OBJECTS_IN_SCOPE.sql,
    COLUMNS.sql,
    COLUMN_TRAITS.sql,
    DEFAULTS.sql,
    INDEXES.sql,
    INDEX_COLUMNS.sql,
    WRITE_RIGHTS.sql,
    TRIGGERS.sql,
    FOREIGN_KEYS.sql,
];

#[derive(Clone)]
pub struct Writable {
    pub object: Object,
    pub columns: Vec<Column>,
    traits: Vec<ColumnTraits>,
    defaults: Vec<ColumnDefault>,
    /// The positions of the columns that tell its rows apart. It is empty if none do.
    pub key: Vec<usize>,
    /// False for an identity that no index keeps unique.
    pub is_key_unique: bool,
    /// The names of the columns that a foreign key could refer to.
    pub unique_columns: Vec<String>,
    pub rights: Rights,
    pub reactions: Reactions,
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

/// A permission on a table. It displays as in a `GRANT`.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Permission {
    Select,
    Insert,
    Update,
    Delete,
    Alter,
}

#[derive(Clone, Default, Deserialize)]
pub struct Rights {
    object_id: i32,
    can_select: Option<i32>,
    can_insert: Option<i32>,
    can_update: Option<i32>,
    can_delete: Option<i32>,
    can_alter: Option<i32>,
    can_unmask: Option<i32>,
    sees_definitions: Option<i32>,
    reads_all: Option<i32>,
    is_referenced: Option<i32>,
    is_memory_optimized: Option<i32>,
}

impl_row!(Rights, about object_id);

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

/// The rows about all the tables of one request.
struct Rows {
    columns: Vec<Column>,
    traits: Vec<ColumnTraits>,
    defaults: Vec<ColumnDefault>,
    indexes: Vec<Index>,
    rights: Vec<Rights>,
    triggers: Vec<Trigger>,
    foreign_keys: Vec<ForeignKey>,
}

impl Rows {
    fn read(answers: &Answers) -> Result<Self> {
        Ok(Self {
            columns: answers.rows(&COLUMNS)?,
            traits: answers.rows(&COLUMN_TRAITS)?,
            defaults: answers.rows(&DEFAULTS)?,
            indexes: Index::read(answers)?,
            rights: answers.rows(&WRITE_RIGHTS)?,
            triggers: Trigger::read(answers)?,
            foreign_keys: ForeignKey::read(answers)?,
        })
    }
}

impl Writable {
    pub const PER_REQUEST: usize = 20;

    /// `None` for a name that means nothing.
    pub async fn load(source: &impl Source, names: &[ObjectName]) -> Result<Vec<Option<Self>>> {
        let mut tables = Vec::new();
        for names in names.chunks(Self::PER_REQUEST) {
            let request = Request::new(Scope::Named(names), &QUERIES);
            let answers = request.send_as_batch(source).await?;
            let engine = source.server().await?.engine;
            let rows = Rows::read(&answers)?;
            for object in object_of_each(names, &answers)? {
                tables.push(object.map(|object| Self::of(object, &rows, engine)));
            }
        }
        Ok(tables)
    }

    fn of(object: Object, rows: &Rows, engine: Engine) -> Self {
        let id = object.id;
        let mut columns = those(&rows.columns, |it| it.object_id == id);
        let is_graph = columns.iter().any(Column::is_internal);
        columns.retain(|column| !column.is_internal());
        let mut indexes = those(&rows.indexes, |it| it.object_id == id);
        let ignores_duplicates = indexes.iter().any(|index| index.ignore_dup_key);
        indexes.retain(|index| index.is_unique && !index.is_disabled);
        let unique_columns = indexes.iter().flat_map(Index::key_names);
        let unique_key = unique_key_of(&columns, &indexes);
        let identity = columns.iter().position(|column| column.is_identity);
        let rights = rows.rights.iter().find(|it| it.object_id == id);
        Self {
            is_key_unique: unique_key.is_some(),
            key: unique_key.unwrap_or_else(|| Vec::from_iter(identity)),
            ignores_duplicates,
            is_graph,
            unique_columns: unique_columns.map(str::to_owned).collect(),
            traits: those(&rows.traits, |it| it.object_id == id),
            defaults: those(&rows.defaults, |it| it.object_id == id),
            rights: rights.cloned().unwrap_or_default(),
            reactions: Reactions::among(id, &rows.triggers, &rows.foreign_keys),
            columns,
            object,
            engine,
        }
    }

    /// A table that no catalog describes, with no trigger and no foreign key. Its first column is its key.
    pub fn plain(object: Object, columns: Vec<Column>, engine: Engine) -> Self {
        Self {
            reactions: Reactions::among(object.id, &[], &[]),
            object,
            columns,
            traits: Vec::new(),
            defaults: Vec::new(),
            key: vec![0],
            is_key_unique: true,
            unique_columns: Vec::new(),
            rights: Rights {
                is_referenced: Some(0),
                ..Rights::default()
            },
            ignores_duplicates: false,
            is_graph: false,
            engine,
        }
    }

    /// What follows its name, or its alias, in a statement that runs inside a transaction. A memory-optimized
    /// table takes no locks and needs an isolation level, which fails the commit if another has interfered.
    pub fn hint(&self, lock: Lock) -> &'static str {
        let is_memory_optimized = self.rights.is_memory_optimized == Some(1);
        match lock {
            Lock::Nothing if is_memory_optimized => " WITH (SNAPSHOT)",
            _ if is_memory_optimized => " WITH (SERIALIZABLE)",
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
        let is_servers = self.traits_of(column).is_some_and(|traits| {
            traits.generated_always_type != ColumnTraits::NOT_GENERATED || traits.is_column_set
        });
        !is_servers && (column.is_identity || !column.is_generated())
    }

    /// Whether the server shows this login something other than its values, by Dynamic Data Masking
    /// or by Always Encrypted.
    pub fn is_disguised(&self, column: &Column) -> bool {
        self.traits_of(column).is_some_and(|traits| {
            let is_masked = traits.is_masked && self.rights.can_unmask != Some(1);
            is_masked || traits.is_encrypted()
        })
    }

    /// Whether a read gives its real values.
    pub fn is_plain(&self, column: &Column) -> bool {
        column.mask.is_none() && !self.is_disguised(column)
    }

    /// A condition that holds where setting the column to `value` would change it. Where that cannot be told, it always holds.
    pub fn would_change(&self, column: &Column, value: &str) -> String {
        let holder = column.sql_type.holder();
        let Some(holder) =
            holder.filter(|_| self.is_plain(column) && column.sql_type.can_be_copied())
        else {
            return "1 = 1".to_owned();
        };
        let same = match column.sql_type.is_text() {
            true => column.same_bytes(value),
            false => column.same_bytes(&format!("CAST({value} AS {holder})")),
        };
        format!("CASE WHEN {same} THEN 0 ELSE 1 END = 1")
    }

    /// The position of a column that another table or database names. Letter case only breaks a tie.
    pub fn position_of(&self, name: &str) -> Option<usize> {
        position_among(self.columns.iter().map(|it| it.name.as_str()), name)
    }

    pub fn columns_at(&self, positions: &[usize]) -> Vec<&Column> {
        positions.iter().map(|&at| &self.columns[at]).collect()
    }

    /// Whether an insert that leaves it out must fail.
    pub fn is_required(&self, column: &Column) -> bool {
        let has_value = column.is_nullable || column.is_identity || self.has_default(column);
        self.is_stored(column) && !has_value
    }

    /// Whether the value that it gets when left out may differ from one run to the next.
    pub fn has_changing_default(&self, column: &Column) -> bool {
        let text = self
            .default_of(column)
            .and_then(|default| default.definition.as_deref());
        column.is_identity || (self.has_default(column) && text.is_none_or(crate::tsql::may_vary))
    }

    fn has_default(&self, column: &Column) -> bool {
        self.default_of(column).is_some()
            || self
                .traits_of(column)
                .is_some_and(ColumnTraits::has_default)
    }

    fn default_of(&self, column: &Column) -> Option<&ColumnDefault> {
        self.defaults.iter().find(|it| it.column_id == column.id)
    }

    fn traits_of(&self, column: &Column) -> Option<&ColumnTraits> {
        self.traits.iter().find(|it| it.column_id == column.id)
    }
}

fn those<T: Clone>(rows: &[T], is_wanted: impl Fn(&T) -> bool) -> Vec<T> {
    rows.iter().filter(|row| is_wanted(row)).cloned().collect()
}

/// The primary key, or else a unique index with no NULL and no filter.
fn unique_key_of(columns: &[Column], unique: &[Index]) -> Option<Vec<usize>> {
    let positions = |index: &Index| -> Option<Vec<usize>> {
        let position = |name: &str| {
            let is_it =
                |column: &Column| column.name == name && !column.is_nullable && !column.is_computed;
            columns.iter().position(is_it)
        };
        index.key_names().map(position).collect()
    };
    let primary = unique.iter().filter(|index| index.is_primary_key);
    let others = unique.iter().filter(|index| !index.has_filter);
    primary.chain(others).find_map(positions)
}
