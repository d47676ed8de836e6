//! Likely links between tables that no foreign key declares.

use std::collections::{HashMap, HashSet};

use super::Kind;
use super::schema_index::{Basis, Indexed, IndexedColumn, Link, SchemaIndex};
use super::words::singular;

/// Key names that say nothing of their table, so that a column which refers to one must add it.
const GENERIC_KEYS: [&str; 8] = ["id", "key", "code", "no", "name", "guid", "uuid", "pk"];
/// How many tables with the same key name are considered for one column.
const MAX_CANDIDATES: usize = 100;

/// A table's key of one column, by positions in the index.
#[derive(Clone, Copy)]
struct Key {
    table: usize,
    column: usize,
}

/// A link for each column that has a key's type, and is named as that key or after its table. Views and backup
/// copies would crowd out the real links, so they have one only if they are among `asked`.
pub fn inferred(index: &SchemaIndex, asked: &[usize]) -> Vec<Link> {
    let keys = keys_by_referring_name(index, asked);
    let mut declared = HashSet::new();
    for link in &index.links {
        for &(column, _) in &link.columns {
            declared.insert((link.from, column));
        }
    }

    let mut links = Vec::new();
    for (from, table) in index.objects.iter().enumerate() {
        let is_real = table.object.kind == Kind::Table && !table.is_copy;
        if !is_real && !asked.contains(&from) {
            continue;
        }
        for (position, column) in table.columns.iter().enumerate() {
            let Some(candidates) = keys.get(&column.name.squashed) else {
                continue;
            };
            if declared.contains(&(from, position)) {
                continue;
            }
            let Some(key) = choose_key(index, table, column, candidates) else {
                continue;
            };
            let key_type = &index.objects[key.table].columns[key.column].sql_type;
            if key.table != from && type_family(key_type) == type_family(&column.sql_type) {
                links.push(Link {
                    basis: Basis::Inferred,
                    from,
                    to: key.table,
                    columns: vec![(position, key.column)],
                });
            }
        }
    }
    links
}

/// Adds the links that names suggest, but for those that are a part of a learned one.
pub fn with_inferred(index: &SchemaIndex, mut learned: Vec<Link>, tables: &[usize]) -> Vec<Link> {
    let mut known = HashSet::new();
    for link in &learned {
        known.extend(link.ends());
    }
    let inferred = inferred(index, tables).into_iter();
    learned.extend(inferred.filter(|link| !link.ends().iter().all(|ends| known.contains(ends))));
    learned
}

/// Every table's key, by the squashed name that a column which refers to it would have.
fn keys_by_referring_name(index: &SchemaIndex, asked: &[usize]) -> HashMap<String, Vec<Key>> {
    let mut keys: HashMap<String, Vec<Key>> = HashMap::new();
    for (position, table) in index.objects.iter().enumerate() {
        if table.object.kind != Kind::Table || (table.is_copy && !asked.contains(&position)) {
            continue;
        }
        let stem = singular(&table.name.squashed);
        let Some(column) = key_column(table, &stem) else {
            continue;
        };
        let name = referring_name(&table.name.squashed, &table.columns[column].name.squashed);
        let key = Key {
            table: position,
            column,
        };
        keys.entry(name).or_default().push(key);
    }
    keys
}

/// The name that a column which refers to a table's key would have. All three are squashed.
pub fn referring_name(table: &str, key: &str) -> String {
    if GENERIC_KEYS.contains(&key) {
        singular(table) + key
    } else {
        key.to_owned()
    }
}

/// The only column of the primary key or, in a table without one, a column named like a key.
fn key_column(table: &Indexed, stem: &str) -> Option<usize> {
    let is_named_like_key = |column: &IndexedColumn| {
        let name = &column.name.squashed;
        name == "id" || name.strip_suffix("id") == Some(stem)
    };
    match table.primary_key[..] {
        [only] => Some(only),
        [] => table.columns.iter().position(is_named_like_key),
        _ => None,
    }
}

/// Where several tables have a key of the column's name, it refers to the one that it is named
/// after, and by preference to one in its own schema.
fn choose_key(
    index: &SchemaIndex,
    table: &Indexed,
    column: &IndexedColumn,
    candidates: &[Key],
) -> Option<Key> {
    if let [only] = candidates {
        return Some(*only);
    }
    // A copy is among them only if it was asked for, and then it is the one that is meant.
    let mut considered = candidates.iter().take(MAX_CANDIDATES);
    if let Some(copy) = considered.find(|key| index.objects[key.table].is_copy) {
        return Some(*copy);
    }
    let is_namesake = |key: &Key| {
        let stem = singular(&index.objects[key.table].name.squashed);
        column.name.squashed.starts_with(&stem)
    };
    candidates
        .iter()
        .take(MAX_CANDIDATES)
        .copied()
        .filter(is_namesake)
        .max_by_key(|key| index.objects[key.table].object.schema == table.object.schema)
}

/// The same for types that differ only in length or Unicode: `nvarchar(9)` and `char(5)` give
/// `char`.
fn type_family(declaration: &str) -> String {
    let base = declaration.split('(').next().unwrap_or_default();
    base.trim_start_matches('n').replace("var", "")
}
