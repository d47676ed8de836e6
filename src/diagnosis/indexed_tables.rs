//! Each table with its indexes, which every check of indexes starts from.

use std::collections::HashMap;

use super::check::CheckRun;
use crate::catalog::{ALL_OBJECTS, Index};
use crate::error::Result;
use crate::tsql::{ObjectName, quote_if_needed};

pub(super) struct IndexedTable {
    pub name: ObjectName,
    /// Its indexes, without those that are disabled.
    pub indexes: Vec<Index>,
}

/// The users' tables, by object id. The check needs `ALL_OBJECTS`, `INDEXES` and `INDEX_COLUMNS`.
pub(super) fn tables(run: &CheckRun) -> Result<HashMap<i32, IndexedTable>> {
    let mut tables = HashMap::new();
    for object in run.rows(&ALL_OBJECTS)? {
        let table = IndexedTable {
            name: object.full_name(),
            indexes: Vec::new(),
        };
        tables.insert(object.id, table);
    }
    for index in Index::read(&run.answers)? {
        if !index.is_disabled
            && let Some(table) = tables.get_mut(&index.object_id)
        {
            table.indexes.push(index);
        }
    }
    Ok(tables)
}

/// Whether it only speeds up reads: it enforces nothing, and is not the table itself.
pub(super) fn is_optional(index: &Index) -> bool {
    index.kind == "nonclustered" && !index.is_unique && !index.is_primary_key
}

pub(super) fn drop_index(table: &ObjectName, index: &Index) -> String {
    format!("DROP INDEX {} ON {table};", quote_if_needed(&index.name))
}
