//! `unrelated_join` and `outer_join_undone`.

use super::probe::Suspect;
use super::review::Review;
use super::tables::Tables;
use crate::analysis::{Clause, Equality, Origin};
use crate::catalog::{Shape, referring_name};
use crate::text::squash;
use crate::tsql::{Operator, quote_if_needed};

/// How many foreign keys are followed from a column to the table whose key it holds.
const MOST_STEPS: usize = 4;

/// The key whose values a column holds.
struct Key<'a> {
    table: &'a Shape,
    column: usize,
    /// Whether its values are surely its own: it is an identity, or foreign keys end there.
    is_own: bool,
}

pub fn unrelated_join(review: &mut Review) {
    for (used, _) in review.own_conditions() {
        let equality = review.analysis.equality(used.value);
        let message = equality.and_then(|it| between_entities(review.tables, &it));
        let suspect = message.map(|message| Suspect::known("unrelated_join", message));
        review.suspects.extend(suspect);
    }
}

fn between_entities(tables: &Tables, &Equality { left, right }: &Equality) -> Option<String> {
    let [left_table, right_table] = [left, right].map(|it| &**tables.of(it));
    let link =
        link_between(left_table, right_table).or_else(|| link_between(right_table, left_table));
    let are_namesakes = name_for_key(left_table, left.column) == squash(&tables.column(right).name)
        || name_for_key(right_table, right.column) == squash(&tables.column(left).name);
    if are_namesakes || is_declared(tables, left, right) || is_declared(tables, right, left) {
        return None;
    }
    let (left_key, right_key) = (key_of(tables, left), key_of(tables, right));
    let (left_key, right_key) = (left_key?, right_key?);
    let is_sure = link.is_some() || (left_key.is_own && right_key.is_own);
    if !is_sure || left_key.may_share_with(&right_key) || right_key.may_share_with(&left_key) {
        return None;
    }
    let remedy = match link {
        Some(link) => format!("These tables are linked by {link}."),
        None => "mssql_relationships gives the path between these tables.".to_owned(),
    };
    Some(format!(
        "{} identifies a row of {}, and {} one of {}, so they are equal only by chance. {remedy}",
        tables.name_of(left),
        left_key.table.object.full_name(),
        tables.name_of(right),
        right_key.table.object.full_name(),
    ))
}

/// The squashed name that a column which refers to this one would have.
fn name_for_key(table: &Shape, column: usize) -> String {
    referring_name(
        &squash(&table.object.name),
        &squash(&table.columns[column].name),
    )
}

fn is_declared(tables: &Tables, from: Origin, to: Origin) -> bool {
    let target = (tables.of(to).object.id, &tables.column(to).name);
    tables.of(from).foreign_keys.iter().any(|key| {
        let mut pairs = key.from.columns.iter().zip(&key.to.columns);
        pairs.any(|(own, other)| {
            *own == tables.column(from).name && (key.to.object_id, other) == target
        })
    })
}

/// A foreign key from one table to the other, or else a column that is named after the other's key.
fn link_between(from: &Shape, to: &Shape) -> Option<String> {
    let equation = |own: &str, other: &str| {
        let [own, other] = [own, other].map(quote_if_needed);
        format!(
            "{}.{own} = {}.{other}",
            from.object.full_name(),
            to.object.full_name()
        )
    };
    if let Some(key) = from
        .foreign_keys
        .iter()
        .find(|key| key.to.object_id == to.object.id)
    {
        let pairs = key.from.columns.iter().zip(&key.to.columns);
        let equations: Vec<String> = pairs.map(|(own, other)| equation(own, other)).collect();
        return Some(equations.join(" AND "));
    }
    let &[key] = &to.primary_key[..] else {
        return None;
    };
    let wanted = name_for_key(to, key);
    let own = from.columns.iter().find(|it| squash(&it.name) == wanted)?;
    (from.object.id != to.object.id).then(|| equation(&own.name, &to.columns[key].name))
}

fn key_of(tables: &Tables, origin: Origin) -> Option<Key<'_>> {
    let mut key = Key {
        table: tables.of(origin),
        column: origin.column,
        is_own: false,
    };
    for _ in 0..MOST_STEPS {
        let own = &key.table.columns[key.column];
        let target = key.table.foreign_keys.iter().find_map(|it| {
            let position = it.from.columns.iter().position(|name| *name == own.name)?;
            Some((&it.to.table, &it.to.columns[position]))
        });
        let Some((table, column)) = target else {
            if key.is_own || key.table.primary_key == [key.column] {
                key.is_own |= own.is_identity;
                return Some(key);
            }
            return named_after(tables, &own.name);
        };
        let table = tables.at(tables.position_of(table)??);
        key = Key {
            table,
            column: table.columns.iter().position(|it| it.name == *column)?,
            is_own: true,
        };
    }
    None
}

/// The key of another of the query's tables, whose name a column has.
fn named_after<'a>(tables: &'a Tables, name: &str) -> Option<Key<'a>> {
    tables.all().find_map(|table| match table.primary_key[..] {
        [column] if name_for_key(table, column) == squash(name) => Some(Key {
            table,
            column,
            is_own: table.columns[column].is_identity,
        }),
        _ => None,
    })
}

impl Key<'_> {
    /// Whether the other may be the same key, or that of a table which extends or copies this one's.
    fn may_share_with(&self, other: &Self) -> bool {
        let [own_table, other_table] = [self, other].map(|it| squash(&it.table.object.name));
        let other_column = squash(&other.table.columns[other.column].name);
        let [own_names, other_names] =
            [self, other].map(|it| it.table.columns.iter().map(|it| &it.name));
        // Small lookup tables have the same columns by chance.
        let is_copy = self.table.columns.len() > 3 && own_names.eq(other_names);
        self.table.object.id == other.table.object.id
            || is_copy
            || other_column.ends_with(&name_for_key(self.table, self.column))
            || (other_table.contains(&own_table) && link_between(other.table, self.table).is_none())
    }
}

pub fn outer_join_undone(review: &mut Review) {
    let analysis = review.analysis;
    for (used, clause) in review.own_conditions() {
        let Some(test) = analysis
            .test(used.value)
            .filter(|_| *clause == Clause::Where)
        else {
            continue;
        };
        let compared = match test.operator {
            Operator::IsNull | Operator::Same => continue,
            // A row passes `NOT IN` over no rows, whatever it holds.
            Operator::In if test.is_negated && analysis.constant(test.operands[0]).is_none() => {
                continue;
            }
            Operator::In | Operator::Between => &[][..],
            _ => &test.operands[..],
        };
        let mut sources = [test.subject]
            .into_iter()
            .chain(compared.iter().copied())
            .filter_map(|it| analysis.source_of(it));
        if let Some(source) =
            sources.find(|it| it.is_optional && it.place.block == used.place.block)
        {
            let message = format!(
                "{} in WHERE drops the rows that have no match in {}, so the outer join acts as an inner one. \
                 To keep those rows, move the condition to that join's ON.",
                review.written(used.place),
                source.name
            );
            review
                .suspects
                .push(Suspect::known("outer_join_undone", message));
        }
    }
}
