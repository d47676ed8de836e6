//! What the rules share while they look at one text.

use std::sync::Arc;

use super::conditions::Conditions;
use super::probe::{Probe, Suspect};
use super::tables::Tables;
use crate::analysis::{Analysis, Clause, Filter, How, Origin, Place, Test, Use, ValueId, Within};
use crate::driver::{Param, ParamValue};
use crate::text::{abbreviate, same_name};
use crate::tsql::{Constant, Edits, Operator, Outline};

/// Each rule looks at no more than this many places, so its work is linear in the text.
const MOST_PLACES: usize = 200;
const SHOWN_SQL_BYTES: usize = 80;

/// A read that has run.
pub struct Ran {
    pub batches: Vec<Arc<Outline>>,
    pub params: Vec<Param>,
    /// One for each result set.
    pub outcomes: Vec<Outcome>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outcome {
    Empty,
    /// One row of nothing but zeros and NULLs.
    Zero,
    Rows,
}

pub struct Review<'a> {
    pub ran: &'a Ran,
    pub tables: &'a Tables,
    pub analysis: &'a Analysis,
    pub conditions: Conditions<'a>,
    pub suspects: Vec<Suspect>,
    /// How many parameters the probes have so far.
    params: usize,
}

impl<'a> Review<'a> {
    pub fn new(ran: &'a Ran, tables: &'a Tables, analysis: &'a Analysis) -> Self {
        Self {
            ran,
            tables,
            analysis,
            conditions: Conditions::of(analysis),
            suspects: Vec::new(),
            params: 0,
        }
    }

    /// Each test that the caller wrote, wherever it stands.
    pub fn own_tests(&self) -> Vec<(ValueId, &'a Test)> {
        let analysis = self.analysis;
        let own = (0..analysis.values.len()).filter(|&it| analysis.places[it].is_own());
        let tests = own.filter_map(|value| Some((value, analysis.test(value)?)));
        tests.take(MOST_PLACES).collect()
    }

    /// Each condition that the caller wrote, and that a row must meet.
    pub fn own_conditions(&self) -> Vec<(&'a Use, &'a Clause)> {
        let own = self.analysis.uses.iter().filter(|it| it.place.is_own());
        let conditions = own.filter_map(|used| match &used.how {
            How::Filter(clause) => Some((used, clause)),
            _ => None,
        });
        conditions.take(MOST_PLACES).collect()
    }

    /// That of the statement at this place. Where branches or loops leave it open, it counts as having rows.
    pub fn outcome_at(&self, place: Place) -> Outcome {
        let results = &self.analysis.results;
        let has_flow = |batch: &Arc<Outline>| batch.statements().iter().any(|it| it.is_conditional);
        if results.len() != self.ran.outcomes.len() || self.ran.batches.iter().any(has_flow) {
            return Outcome::Rows;
        }
        let position = results.binary_search(&place.statement);
        position.map_or(Outcome::Rows, |position| self.ran.outcomes[position])
    }

    /// A value as the caller wrote it.
    pub fn written(&self, place: Place) -> String {
        let sql = match place.text {
            Within::Batch(batch) => {
                self.ran.batches[batch].inline_sql(place.span, &Edits::default())
            }
            Within::View(_) => None,
        };
        abbreviate(sql.unwrap_or_default().trim(), SHOWN_SQL_BYTES)
    }

    /// A literal or one of the caller's parameters, as a parameter with no name yet.
    pub fn param_for(&self, constant: &Constant) -> Option<Param> {
        match constant {
            Constant::Text(text) => Some(Param::seekable_text("", text)),
            Constant::Number(digits) => number(digits),
            Constant::Variable(name) => {
                // A script may have given it another value.
                let is_assigned = |batch: &Arc<Outline>| {
                    let mut variables = batch.variables(batch.all());
                    batch.statements().len() > 1 && variables.any(|it| it.is_assigned())
                };
                let mut params = self.ran.params.iter();
                let param = params.find(|param| same_name(&param.name, name))?;
                let is_null = matches!(param.value, ParamValue::Null | ParamValue::UntypedNull);
                (!is_null && !self.ran.batches.iter().any(is_assigned)).then(|| param.clone())
            }
            Constant::Null | Constant::Word(_) => None,
        }
    }

    pub fn probe(&self, column: Origin) -> Probe {
        Probe::of(self.tables.of(column).clone())
    }

    /// A filter as SQL for this probe, on `subject`. `None` if the column would be converted for it.
    pub fn condition(
        &mut self,
        probe: &mut Probe,
        subject: &str,
        filter: &Filter,
    ) -> Option<String> {
        const MOST_OPERANDS: usize = 50;
        let is_text = self.tables.column(filter.column).sql_type.is_text();
        let mut names = Vec::new();
        for operand in &filter.operands {
            let param = self.param_for(operand)?;
            if (is_text && !param.sql_type.contains("char")) || names.len() == MOST_OPERANDS {
                return None;
            }
            let name = format!("value{}", self.params);
            self.params += 1;
            names.push(format!("@{name}"));
            probe.params.push(Param { name, ..param });
        }
        let operands = match filter.operator {
            Operator::In => format!("({})", names.join(", ")),
            Operator::Between => names.join(" AND "),
            Operator::Like if names.len() == 1 => names.concat(),
            // Some engines take only a literal after ESCAPE, and only later ones know the other.
            Operator::Like | Operator::Same => return None,
            _ => names.concat(),
        };
        let operator = filter.operator.sql(filter.is_negated);
        Some(format!("{subject} {operator} {operands}"))
    }

    /// The plain conditions on a column's source but those on the column itself, each after an `AND`.
    pub fn other_conditions(&mut self, probe: &mut Probe, column: Origin) -> Option<String> {
        const MOST_CONDITIONS: usize = 10;
        let mut filters = self.conditions.plain_on(column.source).to_vec();
        filters.retain(|filter| filter.column != column);
        if filters.len() > MOST_CONDITIONS {
            return None;
        }
        let mut sql = String::new();
        for filter in filters {
            let subject = probe.column(filter.column.column)?;
            sql += &format!(" AND {}", self.condition(probe, &subject, &filter)?);
        }
        Some(sql)
    }
}

fn number(digits: &str) -> Option<Param> {
    if let Ok(whole) = digits.parse() {
        return Some(Param::new("", "bigint", ParamValue::Integer(whole)));
    }
    let (whole, fraction) = digits.trim_start_matches('-').split_once('.')?;
    let is_plain = whole
        .bytes()
        .chain(fraction.bytes())
        .all(|it| it.is_ascii_digit());
    let sql_type = format!("decimal(38,{})", fraction.len());
    (is_plain && digits.len() < 38)
        .then(|| Param::new("", sql_type, ParamValue::Text(digits.into())))
}
