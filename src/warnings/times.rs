//! `time_of_day`: a date with no time means its midnight.

use super::probe::Suspect;
use super::review::Review;
use crate::analysis::ValueId;
use crate::tsql::Operator;

pub fn time_of_day(review: &mut Review) {
    for (condition, _) in review.own_tests() {
        let suspect = with_bare_date(review, condition);
        review.suspects.extend(suspect);
    }
}

fn with_bare_date(review: &Review, condition: ValueId) -> Option<Suspect> {
    let filter = review
        .analysis
        .filter(condition)
        .filter(|it| !it.is_negated)?;
    let (effect, remedy) = match filter.operator {
        Operator::Equal | Operator::In => {
            ("matches only midnight", ">= that day AND < the next day")
        }
        Operator::LessOrEqual | Operator::Between => (
            "leaves out all of its last day but midnight",
            "< the next day",
        ),
        _ => return None,
    };
    let date = review.param_for(filter.operands.last()?)?;
    // The last day of all stands for "no end".
    let is_a_day = |text: &str| is_bare_date(text) && !text.contains("9999");
    let has_times = review
        .tables
        .column(filter.column)
        .sql_type
        .base()
        .contains("datetime");
    if !has_times || !date.value.as_text().is_some_and(is_a_day) {
        return None;
    }
    let message = format!(
        "{} holds times of day, so {} {effect}. Use {remedy}.",
        review.tables.name_of(filter.column),
        review.written(review.analysis.places[condition])
    );
    let mut probe = review.probe(filter.column);
    let name = probe.column(filter.column.column)?;
    let probe = probe.counting(&format!("CAST({name} AS time) > CAST('00:00:00' AS time)"));
    Some(Suspect::if_found("time_of_day", probe, message))
}

/// Such as `20240131`, `2024-01-31` or `31.1.2024`.
pub fn is_bare_date(text: &str) -> bool {
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let parts = text.trim().splitn(4, ['-', '/', '.']);
    let widths = parts.map(|part| if is_digits(part) { part.len() } else { 0 });
    text.len() <= 12
        && matches!(
            widths.collect::<Vec<_>>()[..],
            [8] | [4, 1..=2, 1..=2] | [1..=2, 1..=2, 4]
        )
}
