//! Orders tables so that each comes after those that it refers to.

use crate::catalog::{ForeignKey, Writable};

/// A table's place in the order.
pub struct Placed {
    /// Its position among those that were given.
    pub table: usize,
    /// Its keys to tables that come later, which it has only where keys run in a circle.
    pub forward_keys: Vec<ForeignKey>,
}

pub fn parents_first(tables: &[&Writable]) -> Vec<Placed> {
    let mut left: Vec<usize> = (0..tables.len()).collect();
    let mut order = Vec::new();
    while let Some(&first) = left.first() {
        let keys_of = |table: usize| keys_among(tables, table, &left);
        let is_free = |&table: &usize| keys_of(table).is_empty();
        let can_break_circle = |&table: &usize| {
            let can_be_null =
                |(key, _): &(&ForeignKey, usize)| !nullable_part(tables[table], key).is_empty();
            keys_of(table).iter().all(can_be_null) && is_on_circle(tables, table, &left)
        };
        // With no way to break a circle, the rows themselves may still not be in one, and the server will tell.
        let next = left.iter().copied().find(is_free);
        let next = next
            .or_else(|| left.iter().copied().find(can_break_circle))
            .unwrap_or(first);
        order.push(Placed {
            table: next,
            forward_keys: keys_of(next)
                .into_iter()
                .map(|(key, _)| key.clone())
                .collect(),
        });
        left.retain(|&table| table != next);
    }
    order
}

/// A key is not checked while any of its columns is NULL.
pub fn nullable_part(table: &Writable, key: &ForeignKey) -> Vec<String> {
    let is_nullable = |name: &&String| {
        table
            .position_of(name)
            .is_some_and(|at| table.columns[at].is_nullable)
    };
    key.from
        .columns
        .iter()
        .filter(is_nullable)
        .cloned()
        .collect()
}

/// A table's keys to others among `left`, each with its parent.
fn keys_among<'a>(
    tables: &[&'a Writable],
    table: usize,
    left: &[usize],
) -> Vec<(&'a ForeignKey, usize)> {
    let with_parent = |key: &'a ForeignKey| {
        let parent = left
            .iter()
            .find(|&&other| other != table && tables[other].object.id == key.to.object_id)?;
        Some((key, *parent))
    };
    tables[table]
        .reactions
        .outgoing_keys
        .iter()
        .filter_map(with_parent)
        .collect()
}

fn is_on_circle(tables: &[&Writable], start: usize, left: &[usize]) -> bool {
    let (mut reached, mut waiting) = (Vec::new(), vec![start]);
    while let Some(table) = waiting.pop() {
        for (_, parent) in keys_among(tables, table, left) {
            if !reached.contains(&parent) {
                reached.push(parent);
                waiting.push(parent);
            }
        }
    }
    reached.contains(&start)
}
