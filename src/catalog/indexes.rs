//! The indexes of tables and views, with their columns.

use std::collections::HashMap;

use serde::Deserialize;

use super::query::{Query, query, sql_file};
use super::request::Answers;
use super::row::impl_row;
use crate::error::Result;
use crate::tsql::quote_if_needed;

pub const INDEXES: Query<Index> = Query::new("indexes", |server, scope| {
    format!(
        sql_file!(catalog, "indexes"),
        filter = server.engine.index_filter_columns(),
        in_scope = scope.condition()
    )
});
pub const INDEX_COLUMNS: Query<IndexColumn> = query!(catalog, "index_columns", in_scope);

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Index {
    pub object_id: i32,
    pub id: i32,
    /// It is empty for a heap.
    pub name: String,
    /// Its type in lower case, such as `clustered` or `nonclustered columnstore`.
    pub kind: String,
    pub is_primary_key: bool,
    pub is_unique: bool,
    pub is_unique_constraint: bool,
    pub is_disabled: bool,
    pub has_filter: bool,
    /// This is also `None` where the filter is hidden from this login.
    pub filter: Option<String>,
    pub ignore_dup_key: bool,
    pub fill_factor: u8,
    pub is_padded: bool,
    pub allow_row_locks: Option<bool>,
    pub allow_page_locks: Option<bool>,
    space_kind: Option<String>,
    is_in_default_space: Option<bool>,
    /// This and `included` are filled in from `INDEX_COLUMNS`.
    pub keys: Vec<IndexKey>,
    pub included: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct IndexKey {
    pub column_id: i32,
    pub name: String,
    pub is_descending: bool,
}

#[derive(Deserialize)]
pub struct IndexColumn {
    object_id: i32,
    index_id: i32,
    column_id: i32,
    name: String,
    key_ordinal: i32,
    is_descending_key: bool,
    is_included_column: bool,
}

impl_row!(Index, about object_id, censoring filter);
impl_row!(IndexColumn, about object_id);

impl Index {
    /// The indexes in the answers to `INDEXES` and `INDEX_COLUMNS`.
    pub fn read(answers: &Answers) -> Result<Vec<Self>> {
        let mut indexes = Self::read_with_heaps(answers)?;
        let has_columns = |index: &Self| !index.keys.is_empty() || !index.included.is_empty();
        indexes.retain(|index| !index.is_heap() && has_columns(index));
        Ok(indexes)
    }

    /// The same, and what the catalog lists in place of a clustered index for a table with none.
    pub fn read_with_heaps(answers: &Answers) -> Result<Vec<Self>> {
        let mut indexes = answers.rows(&INDEXES)?;
        let mut columns: HashMap<_, Vec<IndexColumn>> = HashMap::new();
        for column in answers.rows(&INDEX_COLUMNS)? {
            let index = (column.object_id, column.index_id);
            columns.entry(index).or_default().push(column);
        }
        for index in &mut indexes {
            let own = columns.remove(&(index.object_id, index.id));
            index.add_columns(own.unwrap_or_default());
        }
        Ok(indexes)
    }

    fn add_columns(&mut self, columns: Vec<IndexColumn>) {
        // XML and spatial indexes have one column, with no key ordinal. In the others, a column with
        // none is only there to partition.
        let has_one_column = columns.len() == 1;
        for column in columns {
            if column.is_included_column {
                self.included.push(column.name);
            } else if column.key_ordinal > 0 || has_one_column {
                self.keys.push(IndexKey {
                    column_id: column.column_id,
                    name: column.name,
                    is_descending: column.is_descending_key,
                });
            }
        }
    }

    pub fn is_heap(&self) -> bool {
        self.id == 0
    }

    pub fn is_partitioned(&self) -> bool {
        self.space_kind.as_deref().map(str::trim) == Some("PS")
    }

    /// Whether it is on a filegroup other than the default one.
    pub fn has_own_filegroup(&self) -> bool {
        self.space_kind.as_deref().map(str::trim) == Some("FG")
            && self.is_in_default_space == Some(false)
    }

    pub fn key_names(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().map(|key| key.name.as_str())
    }

    pub fn is_rowstore(&self) -> bool {
        matches!(self.kind.as_str(), "clustered" | "nonclustered")
    }

    /// Whether the column can be read from it alone.
    pub fn holds(&self, column: &str) -> bool {
        self.kind == "clustered" || self.lists(column)
    }

    /// Whether the column is one of its keys, or is included.
    pub fn lists(&self, column: &str) -> bool {
        self.key_names().any(|name| name == column)
            || self.included.iter().any(|name| name == column)
    }

    /// Whether its first keys are these columns, in any order.
    pub fn leads_with(&self, columns: &[String]) -> bool {
        columns.iter().all(|column| {
            self.key_names()
                .take(columns.len())
                .any(|name| name == column)
        })
    }

    /// The keys as CREATE INDEX would list them.
    pub fn key_list(&self) -> Vec<String> {
        self.keys
            .iter()
            .map(|key| quote_if_needed(&key.name) + if key.is_descending { " DESC" } else { "" })
            .collect()
    }
}
