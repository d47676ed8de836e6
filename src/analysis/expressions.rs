//! An expression as values.

use super::analyst::Analyst;
use super::found::{Access, Call, Clause, How, Test, Value, ValueId};
use crate::tsql::{self, Expr, Form, Operator, Query, is_aggregate};

impl Analyst<'_> {
    /// Notes each of the conditions that `AND` joins.
    pub fn filter(&mut self, condition: &Expr, clause: &Clause) -> Option<()> {
        if let Form::And(terms) = &condition.form {
            return terms.iter().try_for_each(|term| self.filter(term, clause));
        }
        self.used(condition, How::Filter(clause.clone()))
    }

    pub fn used(&mut self, expression: &Expr, how: How) -> Option<()> {
        let value = self.value(expression)?;
        self.place.span = expression.span;
        self.note_use(value, how)
    }

    pub fn value(&mut self, expression: &Expr) -> Option<ValueId> {
        self.deeper(|analyst| {
            analyst.place.span = expression.span;
            match &expression.form {
                Form::Column(parts) => analyst.column(parts, Access::Read),
                form => {
                    let value = analyst.computed(form)?;
                    analyst.add(value)
                }
            }
        })
    }

    pub fn values(&mut self, expressions: &[Expr]) -> Option<Vec<ValueId>> {
        expressions.iter().map(|it| self.value(it)).collect()
    }

    fn computed(&mut self, form: &Form) -> Option<Value> {
        Some(match form {
            Form::Column(_) => unreachable!("a column has a value already"),
            Form::Star(qualifier) => Value::Unknown(self.star(qualifier)?.values().collect()),
            Form::Constant(constant) => Value::Constant(constant.clone()),
            Form::Call(call) => self.call(call)?,
            Form::Cast(input, sql_type) => Value::Cast(self.value(input)?, sql_type.clone()),
            Form::Arithmetic(first, rest) => {
                let mut inputs = vec![self.value(first)?];
                for (_, operand) in rest {
                    inputs.push(self.value(operand)?);
                }
                Value::Arithmetic(inputs, rest.iter().map(|(operator, _)| operator).collect())
            }
            Form::Case(conditions, results) => Value::Choice {
                conditions: self.values(conditions)?,
                results: self.values(results)?,
            },
            Form::Subquery(query) => self.subquery(query, true)?,
            Form::Exists(query) => self.subquery(query, false)?,
            Form::Test(test) => self.test(test)?,
            Form::And(terms) => call_of("AND", self.values(terms)?),
            Form::Or(terms) => call_of("OR", self.values(terms)?),
            Form::Not(term) => call_of("NOT", self.under_not(std::slice::from_ref(term))?),
        })
    }

    fn under_not(&mut self, expressions: &[Expr]) -> Option<Vec<ValueId>> {
        self.deeper(|analyst| {
            analyst.place.is_under_not = true;
            analyst.values(expressions)
        })
    }

    fn test(&mut self, test: &tsql::Test) -> Option<Value> {
        let mut operator = test.operator;
        let mut subject = self.value(&test.subject)?;
        let mut operands = if test.is_negated {
            self.under_not(&test.operands)?
        } else {
            self.values(&test.operands)?
        };
        if let Some(mirrored) = operator.mirrored()
            && self.found.constant(subject).is_some()
        {
            operator = mirrored;
            std::mem::swap(&mut subject, &mut operands[0]);
        }
        let test = Test {
            subject,
            operator,
            is_negated: test.is_negated,
            operands,
        };
        Some(Value::Test(test.into()))
    }

    fn call(&mut self, call: &tsql::Call) -> Option<Value> {
        let name = call.name.as_str();
        let arguments = match &call.arguments[..] {
            [only] if name.starts_with("COUNT") && matches!(only.form, Form::Star(_)) => Vec::new(),
            all => self.values(all)?,
        };
        if let Some(block) = self.place.block
            && is_aggregate(name)
            && !call.has_window
        {
            self.found.blocks[block].is_aggregated = true;
        }
        Some(match (name, &arguments[..]) {
            ("ISNULL" | "COALESCE", [tested @ .., _]) => {
                let is_null = |&subject| self.add_test(subject, Operator::IsNull, Vec::new());
                Value::Choice {
                    conditions: tested.iter().map(is_null).collect::<Option<_>>()?,
                    results: arguments,
                }
            }
            ("NULLIF", &[subject, other]) => Value::Choice {
                conditions: vec![self.add_test(subject, Operator::Same, vec![other])?],
                results: vec![subject],
            },
            _ => Value::Call(Box::new(Call {
                name: name.to_owned(),
                arguments,
                is_distinct: call.is_distinct,
                has_window: call.has_window,
                partition_by: self.values(&call.partition_by)?,
                order_by: self.values(&call.order_by)?,
            })),
        })
    }

    fn add_test(
        &mut self,
        subject: ValueId,
        operator: Operator,
        operands: Vec<ValueId>,
    ) -> Option<ValueId> {
        let test = Test {
            subject,
            operator,
            is_negated: false,
            operands,
        };
        self.add(Value::Test(test.into()))
    }

    fn subquery(&mut self, query: &Query, has_output: bool) -> Option<Value> {
        let first_use = self.found.uses.len();
        let relation = self.deeper(|analyst| {
            analyst.place.is_in_subquery = true;
            analyst.rows_of(query)
        })?;
        let output = match &relation.columns[..] {
            _ if !has_output => None,
            [(_, only)] if !relation.is_open => Some(*only),
            _ => Some(self.add(Value::Unknown(relation.values().collect()))?),
        };
        Some(Value::Subquery {
            output,
            uses: first_use..self.found.uses.len(),
        })
    }
}

pub fn call_of(name: &str, arguments: Vec<ValueId>) -> Value {
    Value::Call(Box::new(Call {
        name: name.to_owned(),
        arguments,
        ..Call::default()
    }))
}
