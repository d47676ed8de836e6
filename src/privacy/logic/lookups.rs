//! The conditions that may run on a masked column's real value.
//!
//! Each moves whole into the masking subquery, so the rest of the query still never sees that value.

use std::collections::HashSet;

use serde_json::Value as Json;

use super::sources::Sources;
use crate::analysis::{Analysis, Clause, How, Rows, Use, Value, ValueId};
use crate::driver::{Param, ParamValue};
use crate::privacy::blocked::{Cause, Result};
use crate::privacy::mask_sql::is_token;
use crate::privacy::masks::Masked;
use crate::text::same_name;
use crate::tsql::{Constant, Join, Operator, Span};

pub struct Lookup {
    pub condition: Span,
    /// The place of its table's name.
    pub table: Span,
    pub column: String,
    /// The same with its table, as replies name it.
    pub origin: String,
    /// Each has the column's type.
    pub values: Vec<Param>,
}

/// Each with its condition's value. One that repeats an earlier one has no values of its own.
pub fn find(
    analysis: &Analysis,
    sources: &Sources,
    params: &[Param],
) -> Result<Vec<(ValueId, Lookup)>> {
    let mut lookups = Vec::new();
    let mut count = 0;
    let mut met = HashSet::new();
    for used in &analysis.uses {
        let Some((table, masked, given)) = candidate(analysis, sources, used, params) else {
            continue;
        };
        let Some(sql_type) = &masked.lookup_type else {
            continue;
        };
        let mut values = Vec::new();
        // The analysis reads a recursive CTE several times.
        let is_new = met.insert(used.place.span);
        for value in given.into_iter().filter(|_| is_new) {
            let name = format!("mcp_lookup{count}");
            count += 1;
            let misfit = |error: crate::error::Error| Cause::LookupMisfit {
                message: error.message,
                hint: error.hint,
            };
            values.push(
                sql_type
                    .bind(&name, &masked.origin, &value)
                    .map_err(misfit)?,
            );
        }
        let lookup = Lookup {
            condition: used.place.span,
            table,
            column: masked.column.clone(),
            origin: masked.origin.clone(),
            values,
        };
        lookups.push((used.value, lookup));
    }
    Ok(lookups)
}

/// A condition that compares a masked column with real values, and that its table's own rows could take.
fn candidate<'s>(
    analysis: &Analysis,
    sources: &'s Sources,
    used: &Use,
    params: &[Param],
) -> Option<(Span, &'s Masked, Vec<Json>)> {
    let How::Filter(clause) = &used.how else {
        return None;
    };
    let filter = analysis.filter(used.value)?;
    let masked = sources.mask_at(filter.column)?;
    let Value::Column { source: id, .. } = analysis.values[analysis.test(used.value)?.subject]
    else {
        return None;
    };
    let source = &analysis.sources[id];
    let can_move = match clause {
        Clause::Where | Clause::On(Join::Inner, _) => !source.is_optional,
        Clause::On(Join::Left, brought) => *brought == (id..id + 1),
        Clause::On(..) | Clause::Other => false,
    };
    let is_own_table =
        matches!(source.rows, Rows::Table(_)) && source.place.block == used.place.block;
    let is_equality =
        matches!(filter.operator, Operator::Equal | Operator::In) && !filter.is_negated;
    if !(can_move && is_own_table && is_equality) {
        return None;
    }
    let given = filter.operands.iter().map(|it| value_of(it, params));
    let given: Vec<Json> = given.collect::<Option<_>>()?;
    let is_masked_form = |value: &Json| {
        let text = value.as_str().unwrap_or_default();
        is_token(text) || text.starts_with("***")
    };
    (!given.iter().any(is_masked_form)).then_some((source.place.span, masked, given))
}

/// That of a literal, or of one of the caller's parameters.
pub fn value_of(constant: &Constant, params: &[Param]) -> Option<Json> {
    match constant {
        Constant::Null => Some(Json::Null),
        Constant::Text(text) | Constant::Number(text) => Some(text.as_str().into()),
        Constant::Variable(name) => {
            let param = params.iter().find(|param| same_name(&param.name, name))?;
            match &param.value {
                ParamValue::Bytes(bytes) => Some(format!("0x{}", hex::encode(bytes)).into()),
                value => serde_json::to_value(value).ok(),
            }
        }
        Constant::Word(_) => None,
    }
}
