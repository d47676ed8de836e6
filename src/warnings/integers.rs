//! `integer_math`: T-SQL drops the fraction when it divides or averages integers.

use super::probe::Suspect;
use super::review::Review;
use crate::analysis::{Call, How, Value, ValueId};
use crate::tsql::{Constant, is_aggregate, listed};

const INTEGER_TYPES: &str = "tinyint smallint int integer bigint";
const GIVE_INTEGERS: &str = "COUNT COUNT_BIG DATEDIFF DATEDIFF_BIG DATEPART YEAR MONTH DAY LEN \
    ROW_NUMBER RANK DENSE_RANK";
/// These give the type of their first argument.
const KEEP_THE_TYPE: &str = "SUM AVG MIN MAX ABS ROUND LAG LEAD FIRST_VALUE LAST_VALUE -";
/// What these give still looks like the exact answer.
const PASS_THE_LOSS_ON: &str = "SUM AVG MIN MAX ABS ROUND FORMAT STR CONCAT -";

/// What is known of one value.
#[derive(Clone, Copy, Default)]
struct Number {
    is_integer: bool,
    is_constant: bool,
    has_aggregate: bool,
    /// The division or the average whose fraction it lacks.
    loss: Option<ValueId>,
}

pub fn integer_math(review: &mut Review) {
    let analysis = review.analysis;
    let mut numbers: Vec<Number> = Vec::with_capacity(analysis.values.len());
    for value in 0..analysis.values.len() {
        let number = number_of(review, &numbers, value);
        numbers.push(number);
    }
    let shown = analysis.uses.iter().filter(|it| it.how == How::Shown);
    for loss in shown.filter_map(|it| numbers[it.value].loss).take(3) {
        let written = review.written(analysis.places[loss]);
        let message = match analysis.values[loss] {
            Value::Call(_) => format!(
                "{written} averages integers, so it drops any fraction. Write AVG(1.0 * …) to keep it."
            ),
            _ => format!(
                "{written} divides integers, so it drops any fraction. Multiply by 1.0 first to keep it."
            ),
        };
        review
            .suspects
            .push(Suspect::known("integer_math", message));
    }
}

fn number_of(review: &Review, numbers: &[Number], id: ValueId) -> Number {
    let analysis = review.analysis;
    let inputs: Vec<Number> = analysis
        .own_inputs(id)
        .iter()
        .map(|&it| numbers[it])
        .collect();
    let mut number = Number {
        has_aggregate: inputs.iter().any(|it| it.has_aggregate),
        ..Number::default()
    };
    match &analysis.values[id] {
        Value::Constant(constant) => {
            let param = review.param_for(constant);
            let is_whole = param.is_some_and(|it| listed(&it.sql_type, INTEGER_TYPES));
            number.is_integer = is_whole || *constant == Constant::Null;
            number.is_constant = true;
        }
        Value::Column {
            from: Some(from), ..
        }
        | Value::Subquery {
            output: Some(from), ..
        } => {
            number = numbers[*from];
        }
        Value::Column {
            origin: Some(origin),
            ..
        } => {
            number.is_integer =
                listed(review.tables.column(*origin).sql_type.base(), INTEGER_TYPES);
        }
        Value::Choice { results, .. } => {
            number.is_integer = results.iter().all(|&it| numbers[it].is_integer);
            number.loss = results.iter().find_map(|&it| numbers[it].loss);
        }
        Value::Cast(input, sql_type) => {
            number.is_integer = listed(sql_type, INTEGER_TYPES);
            number.loss = numbers[*input].loss.filter(|_| !number.is_integer);
        }
        Value::Call(call) => return of_call(review, numbers, id, call, number),
        Value::Arithmetic(operands, operators) => {
            number.is_integer = inputs.iter().all(|it| it.is_integer);
            number.is_constant = inputs.iter().all(|it| it.is_constant);
            number.loss = loss_in(review, numbers, id, operands, operators);
        }
        _ => {}
    }
    number
}

fn of_call(
    review: &Review,
    numbers: &[Number],
    id: ValueId,
    call: &Call,
    so_far: Number,
) -> Number {
    let name = call.name.as_str();
    let first = call
        .arguments
        .first()
        .map(|&it| numbers[it])
        .unwrap_or_default();
    let is_own_average = name == "AVG" && first.is_integer && review.analysis.places[id].is_own();
    let passed = call.arguments.iter().find_map(|&it| numbers[it].loss);
    Number {
        is_integer: listed(name, GIVE_INTEGERS)
            || (listed(name, KEEP_THE_TYPE) && first.is_integer),
        is_constant: false,
        has_aggregate: so_far.has_aggregate || is_aggregate(name),
        loss: if is_own_average {
            Some(id)
        } else {
            passed.filter(|_| listed(name, PASS_THE_LOSS_ON))
        },
    }
}

/// A division by a constant that is then multiplied, added to or grouped by makes buckets, as in `age / 10 * 10`.
fn loss_in(
    review: &Review,
    numbers: &[Number],
    id: ValueId,
    operands: &[ValueId],
    operators: &str,
) -> Option<ValueId> {
    let analysis = review.analysis;
    let is_by_constant = |loss: ValueId| match &analysis.values[loss] {
        Value::Arithmetic(operands, operators) => {
            let mut later = operators.chars().zip(&operands[1..]);
            later.all(|(operator, &it)| operator != '/' || numbers[it].is_constant)
        }
        _ => false,
    };
    if operators.contains('%') {
        return None;
    }
    if let Some(loss) = operands.iter().find_map(|&it| numbers[it].loss) {
        let stays_whole = operands.iter().all(|&it| numbers[it].is_integer);
        return (!(stays_whole && is_by_constant(loss))).then_some(loss);
    }
    let division = operators.find('/')? + 1;
    let divided = &operands[..=division];
    let place = analysis.places[id];
    let has_aggregate = divided.iter().any(|&it| numbers[it].has_aggregate);
    let is_group_key = !has_aggregate
        && place.block.is_some_and(|block| {
            analysis.uses_of(block).any(|it| {
                it.how == How::Grouped && matches!(analysis.values[it.value], Value::Arithmetic(..))
            })
        });
    let makes_buckets = is_by_constant(id) && (operators[division..].contains('*') || is_group_key);
    let is_lossy = divided.iter().all(|&it| numbers[it].is_integer)
        && !divided.iter().all(|&it| numbers[it].is_constant);
    (is_lossy && !makes_buckets && place.is_own()).then_some(id)
}
