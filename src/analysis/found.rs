//! What an analysis finds. Its parts refer to one another by their positions.

use std::ops::Range;

use super::catalog::Within;
use crate::tsql::{Constant, Join, Operator, Span};

pub type ValueId = usize;
pub type SourceId = usize;
pub type BlockId = usize;

#[derive(Default)]
pub struct Analysis {
    /// Each is made only from those before it, so one pass can judge them all.
    pub values: Vec<Value>,
    /// Where each value stands.
    pub places: Vec<Place>,
    pub uses: Vec<Use>,
    pub sources: Vec<Source>,
    pub blocks: Vec<Block>,
    /// Each column that a name or a `*` stands for.
    pub references: Vec<Reference>,
    /// The value of each item of a select that is computed.
    pub computed_items: Vec<ValueId>,
    /// The columns of a view or an inline function.
    pub outputs: Vec<(String, ValueId)>,
    /// What its columns may hold if they are not all known.
    pub other_outputs: Vec<ValueId>,
    /// The statements that give a result set, by their numbers.
    pub results: Vec<usize>,
    /// The columns of the views that were followed, where they pass on a table's.
    pub view_columns: Vec<ViewColumn>,
    /// Whether a query inside another has `FOR XML` or `FOR JSON`.
    pub serializes: bool,
    /// Whether it stopped at its budget. Nothing else here can then be trusted.
    pub is_cut_short: bool,
}

pub enum Value {
    Constant(Constant),
    /// A column of an entry of a FROM clause.
    Column {
        source: SourceId,
        position: usize,
        /// What the entry's own query puts there.
        from: Option<ValueId>,
        origin: Option<Origin>,
    },
    /// One of `results`, as a `CASE`, a `COALESCE` or a `UNION` chooses.
    Choice {
        conditions: Vec<ValueId>,
        results: Vec<ValueId>,
    },
    /// Also `AND`, `OR`, `NOT`, `FOR JSON` and the like, under those names.
    Call(Box<Call>),
    /// With the type's name in lower case.
    Cast(ValueId, String),
    /// With the operator before each later operand.
    Arithmetic(Vec<ValueId>, String),
    Test(Box<Test>),
    Subquery {
        /// There is none in `EXISTS`.
        output: Option<ValueId>,
        /// Those that decide its rows.
        uses: Range<usize>,
    },
    /// It may be any of these, or something else.
    Unknown(Vec<ValueId>),
}

/// The table's column whose values reach a place unchanged.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Origin {
    /// It tells apart the two sides of a self-join.
    pub source: SourceId,
    /// The catalog's id.
    pub table: usize,
    pub column: usize,
}

#[derive(Default)]
pub struct Call {
    /// In upper case.
    pub name: String,
    pub arguments: Vec<ValueId>,
    pub is_distinct: bool,
    pub has_window: bool,
    pub partition_by: Vec<ValueId>,
    pub order_by: Vec<ValueId>,
}

/// A constant on the left has changed sides.
pub struct Test {
    pub subject: ValueId,
    pub operator: Operator,
    pub is_negated: bool,
    pub operands: Vec<ValueId>,
}

#[derive(Clone, Copy)]
pub struct Place {
    pub text: Within,
    pub span: Span,
    /// It counts through all the batches.
    pub statement: usize,
    pub block: Option<BlockId>,
    /// Whether a `NOT` holds it, or the subquery of a `NOT IN`.
    pub is_under_not: bool,
    /// Whether it counts only where a subquery's value does.
    pub is_in_subquery: bool,
}

/// Something that a value decides. A value that has no use, and is part of none that has, decides nothing.
pub struct Use {
    pub value: ValueId,
    pub how: How,
    pub place: Place,
}

#[derive(Clone, PartialEq)]
pub enum How {
    Shown,
    /// It is one of the conditions that `AND` joins in this clause.
    Filter(Clause),
    /// By `GROUP BY` or `DISTINCT`.
    Grouped,
    /// By `UNION`, `EXCEPT` or `INTERSECT`.
    Matched,
    Ordered {
        /// Whether `TOP` or `OFFSET` then picks rows.
        picks_rows: bool,
    },
    /// It goes where it is not followed, such as to a variable or a table function.
    Passed,
    /// A statement that is not understood may use it in any way.
    Unsure,
}

#[derive(Clone, PartialEq)]
pub enum Clause {
    Where,
    /// With the sources that the join brings in.
    On(Join, Range<SourceId>),
    Other,
}

/// One `SELECT`, or one change to rows.
#[derive(Default)]
pub struct Block {
    pub sources: Vec<SourceId>,
    /// Its own uses, without those of the queries inside it.
    pub uses: Vec<usize>,
    /// Whether it has `GROUP BY` or an aggregate.
    pub is_aggregated: bool,
    /// Whether `DISTINCT`, `TOP` or `OFFSET` may leave rows out.
    pub drops_rows: bool,
}

/// One entry of a FROM clause, or the target of a change.
pub struct Source {
    pub rows: Rows,
    /// Its alias, or else its name.
    pub name: String,
    /// The span is of its table's name, if it has one.
    pub place: Place,
    /// Whether an outer join may give NULLs in its place.
    pub is_optional: bool,
    pub access: Access,
}

#[derive(Clone, PartialEq)]
pub enum Rows {
    /// With the catalog's id.
    Table(usize),
    /// A derived table, a CTE or a view that is one `SELECT`.
    Block(BlockId),
    /// A temporary table or a table variable, by its name in lower case.
    Local(String),
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
    Unsure,
}

pub struct Reference {
    pub value: ValueId,
    pub place: Place,
    pub access: Access,
}

impl Analysis {
    pub fn origin(&self, value: ValueId) -> Option<Origin> {
        match self.values[value] {
            Value::Column { origin, .. } => origin,
            _ => None,
        }
    }

    pub fn constant(&self, value: ValueId) -> Option<&Constant> {
        match &self.values[value] {
            Value::Constant(constant) => Some(constant),
            _ => None,
        }
    }

    pub fn test(&self, value: ValueId) -> Option<&Test> {
        match &self.values[value] {
            Value::Test(test) => Some(test),
            _ => None,
        }
    }

    /// The entry of its own query's FROM clause that a bare column belongs to.
    pub fn source_of(&self, value: ValueId) -> Option<&Source> {
        match self.values[value] {
            Value::Column { source, .. } => Some(&self.sources[source]),
            _ => None,
        }
    }

    pub fn uses_of(&self, block: BlockId) -> impl Iterator<Item = &Use> {
        let positions = self.blocks[block].uses.iter();
        positions.map(|&position| &self.uses[position])
    }

    /// The same as `inputs`, but a subquery has none: its conditions are uses of their own.
    pub fn own_inputs(&self, value: ValueId) -> Vec<ValueId> {
        match self.values[value] {
            Value::Subquery { .. } => Vec::new(),
            _ => self.inputs(value),
        }
    }

    /// The values that it is made from directly.
    pub fn inputs(&self, value: ValueId) -> Vec<ValueId> {
        match &self.values[value] {
            Value::Constant(_) => Vec::new(),
            Value::Column { from, .. } => Vec::from_iter(*from),
            Value::Choice {
                conditions,
                results,
            } => [&conditions[..], results].concat(),
            Value::Call(call) => [&call.arguments[..], &call.partition_by, &call.order_by].concat(),
            Value::Cast(input, _) => vec![*input],
            Value::Arithmetic(inputs, _) | Value::Unknown(inputs) => inputs.clone(),
            Value::Test(test) => [&[test.subject][..], &test.operands].concat(),
            Value::Subquery { output, uses } => {
                let deciding = self.uses[uses.clone()].iter().map(|it| it.value);
                deciding.chain(*output).collect()
            }
        }
    }
}

impl Place {
    /// Whether it is in a text that was analysed, and not in a view that one reads.
    pub fn is_own(&self) -> bool {
        matches!(self.text, Within::Batch(_))
    }
}

pub struct ViewColumn {
    /// The catalog's id.
    pub view: usize,
    pub name: String,
    pub origin: Origin,
}
