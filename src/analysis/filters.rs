//! The two plain forms of a condition: a column against constants, and a column equal to another.

use super::found::{Analysis, Origin, Test, ValueId};
use crate::tsql::{Constant, Operator};

/// A table's column, tested against nothing but constants.
#[derive(Clone)]
pub struct Filter<'a> {
    pub column: Origin,
    pub operator: Operator,
    pub is_negated: bool,
    pub operands: Vec<&'a Constant>,
}

pub struct Equality {
    pub left: Origin,
    pub right: Origin,
}

impl Analysis {
    pub fn filter(&self, condition: ValueId) -> Option<Filter<'_>> {
        let test = self.test(condition)?;
        self.filter_on(test.subject, test)
    }

    /// The same, for a column that stands inside the test's subject.
    pub fn filter_on(&self, column: ValueId, test: &Test) -> Option<Filter<'_>> {
        let operands = test.operands.iter().map(|&operand| self.constant(operand));
        Some(Filter {
            column: self.origin(column)?,
            operator: test.operator,
            is_negated: test.is_negated,
            operands: operands.collect::<Option<_>>()?,
        })
    }

    /// Only one between the columns of two entries counts.
    pub fn equality(&self, condition: ValueId) -> Option<Equality> {
        let test = self.test(condition)?;
        if test.operator != Operator::Equal || test.is_negated {
            return None;
        }
        let left = self.origin(test.subject)?;
        let right = self.origin(test.operands[0])?;
        (left.source != right.source).then_some(Equality { left, right })
    }
}
