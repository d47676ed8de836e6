//! `not_in_null` and `nulls_left_out`: a comparison with NULL is never true.

use super::probe::Suspect;
use super::review::{Outcome, Review};
use crate::analysis::{Clause, Filter, Origin, Value, ValueId};
use crate::tsql::{Constant, Operator};

pub fn not_in_null(review: &mut Review) {
    let analysis = review.analysis;
    for (value, test) in review.own_tests() {
        if test.operator != Operator::In || !test.is_negated {
            continue;
        }
        let is_null = |&operand: &ValueId| analysis.constant(operand) == Some(&Constant::Null);
        if test.operands.iter().any(is_null) {
            let written = review.written(analysis.places[value]);
            let message =
                format!("{written} is never true, since its list has a NULL. Leave the NULL out.");
            review.suspects.push(Suspect::known("not_in_null", message));
        } else if let Some(suspect) = over_a_null(review, value, test.operands[0]) {
            review.suspects.push(suspect);
        }
    }
}

fn over_a_null(review: &mut Review, condition: ValueId, list: ValueId) -> Option<Suspect> {
    let analysis = review.analysis;
    let Value::Subquery { output, uses } = &analysis.values[list] else {
        return None;
    };
    let column = analysis.origin((*output)?)?;
    let conditions = &review.conditions;
    let mut plain = conditions.plain_on(column.source).iter();
    if conditions.is_tangled(column) || plain.any(|it| it.column == column) {
        return None;
    }
    // A probe cannot repeat every condition, but a NULL that passed them would have left no answer.
    let may_hide_null = conditions.has_tangled_column(column.source)
        || analysis.uses[uses.clone()]
            .iter()
            .any(|it| analysis.filter(it.value).is_none());
    if may_hide_null && review.outcome_at(analysis.places[condition]) == Outcome::Rows {
        return None;
    }
    let name = review.tables.name_of(column);
    let message = format!(
        "{name} has a NULL, so NOT IN over it is never true. Use NOT EXISTS, or add IS NOT NULL to the subquery."
    );
    if_it_has_nulls(review, "not_in_null", column, message)
}

pub fn nulls_left_out(review: &mut Review) {
    for (used, clause) in review.own_conditions() {
        let filter = review.analysis.filter(used.value);
        let Some(filter) = filter.filter(|_| *clause == Clause::Where && !used.place.is_under_not)
        else {
            continue;
        };
        if !leaves_out_nulls(review, &filter) || handles_nulls(review, filter.column) {
            continue;
        }
        let name = review.tables.name_of(filter.column);
        let message = format!(
            "{} also leaves out the rows where {name} is NULL, and there are some. If they should count, add OR … IS NULL.",
            review.written(used.place)
        );
        let suspect = if_it_has_nulls(review, "nulls_left_out", filter.column, message);
        review.suspects.extend(suspect);
    }
}

/// Whoever writes `<> ''` means to leave out NULL too.
fn leaves_out_nulls(review: &Review, filter: &Filter) -> bool {
    let is_a_value = |operand: &&Constant| {
        let param = review.param_for(operand);
        param.is_some_and(|it| {
            it.value
                .as_text()
                .is_none_or(|text| !text.trim().is_empty())
        })
    };
    filter.is_negated
        && matches!(
            filter.operator,
            Operator::Equal | Operator::In | Operator::Like
        )
        && filter.operands.iter().all(is_a_value)
}

/// Whether the text says anything else of the column that would settle what becomes of its NULLs.
fn handles_nulls(review: &Review, column: Origin) -> bool {
    let mut plain = review.conditions.plain_on(column.source).iter();
    let is_settling = |it: &Filter| !it.is_negated || it.operator == Operator::IsNull;
    review.conditions.is_tangled(column) || plain.any(|it| it.column == column && is_settling(it))
}

fn if_it_has_nulls(
    review: &mut Review,
    kind: &'static str,
    column: Origin,
    message: String,
) -> Option<Suspect> {
    if !review.tables.column(column).is_nullable {
        return None;
    }
    let mut probe = review.probe(column);
    let name = probe.column(column.column)?;
    let others = review.other_conditions(&mut probe, column)?;
    let probe = probe.counting(&format!("{name} IS NULL{others}"));
    Some(Suspect::if_found(kind, probe, message))
}
