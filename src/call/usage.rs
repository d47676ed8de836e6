//! A table's `usage`: the joins and filters that other SQL has on it, and the views over it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::catalog::habits::{Habits, LearnedJoin};
use crate::catalog::table::Table;
use crate::tsql::quote_if_needed;

const MOST_OF_EACH: usize = 10;

#[derive(Serialize)]
pub struct Usage<'a> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    joins: Vec<Join<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    filters: Vec<Filter<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    views: Vec<&'a str>,
    /// How many of those three were left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    more: Option<usize>,
    learned_from: String,
}

#[derive(Serialize)]
struct Join<'a> {
    table: &'a str,
    on: String,
    count: usize,
}

#[derive(Serialize)]
struct Filter<'a> {
    filter: &'a str,
    count: usize,
}

impl<'a> Usage<'a> {
    /// `None` if every module was read, and none uses it. The table's columns must be marked with their masks,
    /// if those are known.
    pub fn of(table: &Table, knows_masks: bool, habits: &'a Habits) -> Option<Self> {
        let id = table.object.id;
        let own_joins = habits
            .joins
            .iter()
            .filter(|(join, _)| join.from == id || join.to == id);
        let mut joins: Vec<Join> = own_joins
            .map(|(join, &count)| Join::of(id, join, count, habits))
            .collect();
        joins.sort_by_key(|join| Reverse(join.count));

        let mut counts = BTreeMap::<&str, usize>::new();
        for (filter, count) in habits.filters.iter().filter(|(it, _)| it.table == id) {
            let mut columns = table.columns.iter();
            let is_clear = columns.any(|it| it.name == filter.column && it.mask.is_none());
            let sql = if knows_masks && is_clear {
                &filter.sql
            } else {
                &filter.without_values
            };
            *counts.entry(sql).or_default() += count;
        }
        let mut filters: Vec<Filter> = counts
            .into_iter()
            .map(|(filter, count)| Filter { filter, count })
            .collect();
        filters.sort_by_key(|filter| Reverse(filter.count));

        let mut views: Vec<&str> = habits
            .views
            .get(&id)
            .into_iter()
            .flatten()
            .map(String::as_str)
            .collect();
        let lengths = [joins.len(), filters.len(), views.len()];
        if lengths == [0; 3] && habits.modules_read == habits.modules {
            return None;
        }
        let more: usize = lengths
            .iter()
            .map(|it| it.saturating_sub(MOST_OF_EACH))
            .sum();
        joins.truncate(MOST_OF_EACH);
        filters.truncate(MOST_OF_EACH);
        views.truncate(MOST_OF_EACH);
        Some(Self {
            joins,
            filters,
            views,
            more: (more > 0).then_some(more),
            learned_from: learned_from(habits),
        })
    }
}

impl<'a> Join<'a> {
    /// As the table with this id sees it, whose own columns stand bare.
    fn of(id: i32, join: &LearnedJoin, count: usize, habits: &'a Habits) -> Self {
        let is_outgoing = join.from == id;
        let table = &habits.names[if is_outgoing { &join.to } else { &join.from }];
        let equation = |(from, to): &(String, String)| {
            let (own, other) = if is_outgoing { (from, to) } else { (to, from) };
            format!(
                "{} = {table}.{}",
                quote_if_needed(own),
                quote_if_needed(other)
            )
        };
        let equations: Vec<String> = join.columns.iter().map(equation).collect();
        Self {
            table,
            on: equations.join(" AND "),
            count,
        }
    }
}

fn learned_from(habits: &Habits) -> String {
    let mut text = format!("{} of {} modules", habits.modules_read, habits.modules);
    if habits.queries_read > 0 {
        text += &format!(" and {} queries in Query Store", habits.queries_read);
    }
    text
}
