//! Indexes and foreign keys, gathered from one row for each of their columns.

use serde::Deserialize;

use super::Source;
use super::sections::{Gaps, Scope, fetch_each};
use crate::error::Result;
use crate::tsql::{ObjectName, quote_if_needed};

#[derive(Debug, Clone)]
pub struct Index {
    pub object_id: i32,
    pub id: i32,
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
    /// Each key column's name, with whether it is in descending order.
    pub keys: Vec<(String, bool)>,
    pub included: Vec<String>,
}

#[derive(Deserialize)]
pub(crate) struct IndexRow {
    object_id: i32,
    index_id: i32,
    name: String,
    kind: String,
    is_primary_key: bool,
    is_unique: bool,
    is_unique_constraint: bool,
    is_disabled: bool,
    has_filter: bool,
    filter: Option<String>,
    column: String,
    key_ordinal: i32,
    is_descending_key: bool,
    is_included_column: bool,
}

#[derive(Debug, Clone)]
pub struct ForeignKey {
    pub name: String,
    pub from: KeyEnd,
    pub to: KeyEnd,
    /// This is `cascade`, `set null` or `set default`, or `None` for no action.
    pub on_delete: Option<String>,
    pub on_update: Option<String>,
    pub is_disabled: bool,
    pub is_not_trusted: bool,
}

#[derive(Debug, Clone)]
pub struct KeyEnd {
    pub object_id: i32,
    pub table: ObjectName,
    pub columns: Vec<String>,
}

#[derive(Deserialize)]
pub(crate) struct ForeignKeyRow {
    id: i32,
    name: String,
    from_id: i32,
    from_schema: String,
    from_table: String,
    from_column: String,
    to_id: i32,
    to_schema: String,
    to_table: String,
    to_column: String,
    on_delete: String,
    on_update: String,
    is_disabled: bool,
    is_not_trusted: bool,
}

impl Index {
    pub(crate) fn gather(rows: &[IndexRow]) -> Vec<Self> {
        rows.chunk_by(|a, b| a.object_id == b.object_id && a.index_id == b.index_id)
            .map(Self::of)
            .collect()
    }

    fn of(rows: &[IndexRow]) -> Self {
        let mut keys = Vec::new();
        let mut included = Vec::new();
        for row in rows {
            // XML and spatial indexes have one column, with no key ordinal. In the others, a column
            // with none is only there to partition.
            if row.is_included_column {
                included.push(row.column.clone());
            } else if row.key_ordinal > 0 || rows.len() == 1 {
                keys.push((row.column.clone(), row.is_descending_key));
            }
        }
        let first = &rows[0];
        Self {
            object_id: first.object_id,
            id: first.index_id,
            name: first.name.clone(),
            kind: first.kind.to_lowercase(),
            is_primary_key: first.is_primary_key,
            is_unique: first.is_unique,
            is_unique_constraint: first.is_unique_constraint,
            is_disabled: first.is_disabled,
            has_filter: first.has_filter,
            filter: first.filter.clone(),
            keys,
            included,
        }
    }

    pub fn key_names(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().map(|(name, _)| name.as_str())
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
            .map(|(name, descends)| quote_if_needed(name) + if *descends { " DESC" } else { "" })
            .collect()
    }
}

impl ForeignKey {
    /// The keys that a table has, and those that refer to it.
    pub async fn load(source: &impl Source, table_id: i32, gaps: &mut Gaps) -> Result<Vec<Self>> {
        let params = Scope::One(table_id).params();
        let [keys] = fetch_each(source, [sql!("foreign_keys")], &params).await?;
        Ok(Self::gather(&gaps.rows("foreign keys", keys)))
    }

    pub(crate) fn gather(rows: &[ForeignKeyRow]) -> Vec<Self> {
        rows.chunk_by(|a, b| a.id == b.id).map(Self::of).collect()
    }

    fn of(rows: &[ForeignKeyRow]) -> Self {
        let first = &rows[0];
        Self {
            name: first.name.clone(),
            from: KeyEnd {
                object_id: first.from_id,
                table: ObjectName::in_schema(&first.from_schema, &first.from_table),
                columns: rows.iter().map(|row| row.from_column.clone()).collect(),
            },
            to: KeyEnd {
                object_id: first.to_id,
                table: ObjectName::in_schema(&first.to_schema, &first.to_table),
                columns: rows.iter().map(|row| row.to_column.clone()).collect(),
            },
            on_delete: referential_action(&first.on_delete),
            on_update: referential_action(&first.on_update),
            is_disabled: first.is_disabled,
            is_not_trusted: first.is_not_trusted,
        }
    }
}

fn referential_action(description: &str) -> Option<String> {
    match description {
        "NO_ACTION" => None,
        action => Some(action.to_lowercase().replace('_', " ")),
    }
}
