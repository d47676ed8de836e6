//! `no_such_value`: there is no answer, and a filter asks for what its column does not hold.

use super::probe::{Found, Probe, SAMPLE, Suspect};
use super::review::{Outcome, Review};
use crate::analysis::{Filter, How, Rows, Test, Value, ValueId};
use crate::catalog::Column;
use crate::driver;
use crate::text::{abbreviate, nearest};
use crate::tsql::{Operator, listed};

const KIND: &str = "no_such_value";
const MOST_LISTED: usize = 25;
/// Of a text column's values, among which the nearest are looked for.
const MOST_COMPARED: usize = 2_000;
const EXAMPLES: usize = 5;
const SHOWN_BYTES: usize = 40;
/// A filter is often on one of these, and not on the bare column.
const WRAPPERS: &str = "YEAR LOWER UPPER LTRIM RTRIM TRIM";

/// What the message is made from, beside the probe's rows.
struct Missing {
    column: String,
    condition: String,
    sought: String,
    /// Whether no row of the whole table can match, once none of the probe's does.
    is_certain: bool,
    is_indexed: bool,
}

pub fn no_such_value(review: &mut Review) {
    for (condition, test) in review.own_tests() {
        let place = review.analysis.places[condition];
        let can_empty =
            !test.is_negated && !place.is_under_not && test.operator != Operator::IsNull;
        if can_empty && review.outcome_at(place) != Outcome::Rows {
            let suspect = suspect(review, condition, test);
            review.suspects.extend(suspect);
        }
    }
}

fn suspect(review: &mut Review, condition: ValueId, test: &Test) -> Option<Suspect> {
    let analysis = review.analysis;
    let (subject, wrapper) = match &analysis.values[test.subject] {
        Value::Call(call) if listed(&call.name, WRAPPERS) && call.arguments.len() == 1 => {
            (call.arguments[0], Some(call.name.as_str()))
        }
        _ => (test.subject, None),
    };
    let filter = analysis.filter_on(subject, test)?;
    let column = review.tables.column(filter.column);
    let mut probe = review.probe(filter.column);
    let name = probe.column(filter.column.column)?;
    let tested = wrapper.map_or(name.clone(), |function| format!("{function}({name})"));
    let sql = review.condition(&mut probe, &tested, &filter)?;

    let is_indexed = probe.table.indexed.contains(&filter.column.column);
    let can_seek = is_indexed && wrapper.is_none() && seeks(&probe, column, &filter);
    let mut probe = probe.counting(&sql);
    if can_seek {
        let table = probe.table.object.full_name();
        probe.counting += &format!(
            " IF @found = 0 SELECT @found = COUNT(*) FROM (SELECT TOP (1) 1 AS one FROM {table} WHERE {sql}) AS s;"
        );
    }
    probe.if_none = what_it_holds(&probe, column, &name, is_indexed)?;
    let sought = probe.params.first().and_then(|it| it.value.as_text());
    let missing = Missing {
        column: review.tables.name_of(filter.column),
        condition: review.written(analysis.places[condition]),
        sought: sought.unwrap_or_default().to_owned(),
        is_certain: can_seek || is_proved_by_outcome(review, condition),
        is_indexed,
    };
    Some(Suspect::probed(KIND, probe, move |found| {
        missing.message(found)
    }))
}

/// A pattern may scan, and so may a Unicode value against a column that is not.
fn seeks(probe: &Probe, column: &Column, filter: &Filter) -> bool {
    let is_converted = matches!(column.sql_type.base(), "char" | "varchar")
        && probe.params.iter().any(|it| it.sql_type.starts_with('n'));
    filter.operator != Operator::Like && !is_converted
}

/// With one table and one condition, the query itself has looked at every row.
fn is_proved_by_outcome(review: &Review, condition: ValueId) -> bool {
    let analysis = review.analysis;
    let mut filters = analysis
        .uses
        .iter()
        .filter(|it| matches!(it.how, How::Filter(_)));
    review.outcome_at(analysis.places[condition]) == Outcome::Empty
        && matches!(&analysis.sources[..], [only] if matches!(only.rows, Rows::Table(_)))
        && filters.clone().count() == 1
        && filters.all(|it| it.value == condition)
}

/// One query for its values, and one for its range if that says anything. `None` if it cannot be grouped.
fn what_it_holds(probe: &Probe, column: &Column, name: &str, is_indexed: bool) -> Option<String> {
    let sample = probe.sample();
    let values = |shown: &str, most: usize| {
        format!(
            "SELECT TOP ({most}) {shown} FROM {sample} WHERE {name} IS NOT NULL GROUP BY {name} ORDER BY {name};"
        )
    };
    let sql_type = &column.sql_type;
    Some(match sql_type.base() {
        "char" | "varchar" | "nchar" | "nvarchar" => {
            values(&format!("CAST({name} AS nvarchar(100))"), MOST_COMPARED)
        }
        "bit" | "uniqueidentifier" => values(name, MOST_LISTED + 1),
        _ if sql_type.is_number() || sql_type.is_moment() => {
            let exact = column.exact(name);
            let table = probe.table.object.full_name().to_string();
            let rows = if is_indexed { &table } else { &sample };
            let [least, most] = ["MIN", "MAX"].map(|end| column.exact(&format!("{end}({name})")));
            format!(
                "{} SELECT (SELECT {least} FROM {rows}), (SELECT {most} FROM {rows});",
                values(&exact, MOST_LISTED + 1)
            )
        }
        _ => return None,
    })
}

impl Missing {
    fn message(&self, found: &Found) -> Option<String> {
        let Self {
            column, condition, ..
        } = self;
        let values = found.sets.first().filter(|_| found.count == 0)?;
        let values: Vec<&driver::Value> =
            values.rows.iter().filter_map(|row| row.first()).collect();
        let has_few = values.len() <= MOST_LISTED;
        let is_certain = self.is_certain || !found.is_sample;
        // Among many values, one is likely to be missing from a sample.
        if !is_certain && !has_few {
            return None;
        }
        let finding = if is_certain {
            format!("No value of {column} meets {condition}.")
        } else {
            format!(
                "No value of {column} in its {SAMPLE} meets {condition}; the others were not looked at."
            )
        };
        let among = if found.is_sample {
            format!(" in the {SAMPLE}")
        } else {
            String::new()
        };
        let range = found.sets.get(1).and_then(|set| set.rows.first());
        let advice = match range.map(Vec::as_slice) {
            _ if values.is_empty() => format!("It has no value at all{among}."),
            _ if has_few => format!("Its values{among} are {}.", listing(&values)),
            Some([least, most]) => {
                let among = if self.is_indexed { "" } else { &among };
                format!(
                    "Its values{among} run from {} to {}.",
                    shown(least),
                    shown(most)
                )
            }
            _ => match &nearest(&self.sought, values.clone(), |it| {
                it.as_str().unwrap_or_default()
            })[..]
            {
                [] => format!("Its values look like {}.", listing(&values[..EXAMPLES])),
                near => format!("Near ones{among} are {}.", listing(near)),
            },
        };
        Some(format!("{finding} {advice}"))
    }
}

fn listing(values: &[&driver::Value]) -> String {
    let shown: Vec<String> = values.iter().map(|value| shown(value)).collect();
    shown.join(", ")
}

fn shown(value: &driver::Value) -> String {
    match value.as_str() {
        Some(text) => format!(
            "'{}'",
            abbreviate(text.trim_end(), SHOWN_BYTES).replace('\'', "''")
        ),
        None => value.to_text().unwrap_or_default().into_owned(),
    }
}
