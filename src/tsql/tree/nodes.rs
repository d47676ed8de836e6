//! The parts of a tree. Each keeps only what decides how a column is used.

use crate::tsql::name::Name;
use crate::tsql::span::Span;

pub struct Tree {
    /// Each with its position among the text's CTEs.
    pub ctes: Vec<(usize, Query)>,
    pub work: Work,
}

pub enum Work {
    Query(Query),
    Change(Box<Change>),
    /// That of an `IF` or a `WHILE`.
    Condition(Expr),
    /// The queries whose values go to variables, a cursor or a message.
    Values(Vec<Query>),
}

/// An INSERT, an UPDATE, a DELETE or a MERGE.
pub struct Change {
    pub target: Name,
    /// A MERGE's first entry is its target.
    pub from: Vec<Entry>,
    /// Each column's name with its new value. A variable has no column.
    pub assignments: Vec<(Option<Expr>, Expr)>,
    /// The columns that an insert lists, and its rows.
    pub inserted: Option<(Vec<Span>, Table)>,
    pub filter: Option<Expr>,
    /// Those of a MERGE's `WHEN` clauses.
    pub conditions: Vec<Expr>,
    pub output: Vec<Item>,
}

pub struct Query {
    /// There are several where it has a `UNION` or the like.
    pub branches: Vec<Branch>,
    /// Whether a set operator compares its rows.
    pub compares_rows: bool,
    pub order_by: Vec<Expr>,
    pub has_offset: bool,
    /// Whether `FOR JSON` or `FOR XML` puts its columns into one value.
    pub serializes: bool,
}

pub enum Branch {
    Select(Box<Select>),
    /// In parentheses.
    Query(Query),
}

pub struct Select {
    pub is_distinct: bool,
    /// Whether a `TOP` may leave rows out.
    pub has_top: bool,
    pub items: Vec<Item>,
    pub into: Option<Name>,
    pub from: Vec<Entry>,
    pub filter: Option<Expr>,
    pub group_by: Vec<Expr>,
    pub having: Option<Expr>,
    /// The keys of its `WINDOW` clause, and the amount of its `TOP`.
    pub others: Vec<Expr>,
}

pub struct Item {
    pub value: Expr,
    /// An alias, or the variable that it sets.
    pub name: Option<String>,
    pub sets_variable: bool,
}

/// One entry of a FROM clause.
pub struct Entry {
    pub table: Table,
    pub alias: Option<String>,
    /// The names that its columns take by position.
    pub column_list: Vec<String>,
    pub join: Join,
    /// Whether `APPLY` lets it see the entries before it.
    pub is_applied: bool,
    pub on: Option<Expr>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Join {
    /// It is the first, or follows a comma.
    Listed,
    /// Also a cross join and `CROSS APPLY`.
    Inner,
    /// Also `OUTER APPLY`.
    Left,
    Right,
    Full,
}

pub enum Table {
    /// A table, a view, a CTE or a table variable.
    Named(Name),
    /// A table function, a method such as `nodes`, or `OPENJSON`.
    Function(Name, Vec<Expr>),
    Query(Query),
    Values(Vec<Vec<Expr>>),
    /// A join that is joined as a whole.
    Group(Vec<Entry>),
    Pivot(Box<Pivot>),
}

/// `PIVOT (value FOR key IN (names))`, or the same with `UNPIVOT`.
pub struct Pivot {
    pub input: Vec<Entry>,
    pub is_unpivot: bool,
    pub value: Expr,
    pub key: Expr,
    pub names: Vec<Span>,
}

pub struct Expr {
    pub span: Span,
    pub form: Form,
}

pub enum Form {
    /// The parts of its name.
    Column(Vec<String>),
    /// With the parts before it.
    Star(Vec<String>),
    Constant(Constant),
    Call(Box<Call>),
    /// With the type's name in lower case.
    Cast(Box<Expr>, String),
    /// Each later operand has its operator. They all bind alike.
    Arithmetic(Box<Expr>, Vec<(char, Expr)>),
    /// A `CASE`: its conditions, and its results.
    Case(Vec<Expr>, Vec<Expr>),
    Subquery(Box<Query>),
    Exists(Box<Query>),
    Test(Box<Test>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Not(Box<Expr>),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Constant {
    Null,
    Text(String),
    /// As it is written, with any minus sign.
    Number(String),
    /// Without its `@`. The third `?` is `p3`.
    Variable(String),
    /// A word of the language, such as a date part, in lower case.
    Word(String),
}

/// A function, a method, or an operator such as `COLLATE`.
pub struct Call {
    /// In upper case.
    pub name: String,
    pub arguments: Vec<Expr>,
    pub is_distinct: bool,
    pub has_window: bool,
    pub partition_by: Vec<Expr>,
    /// Those of its window, or of `WITHIN GROUP`.
    pub order_by: Vec<Expr>,
}

pub struct Test {
    pub subject: Expr,
    pub operator: Operator,
    /// Whether it has the opposite sense, as `<>`, `NOT IN` and `IS NOT NULL` do.
    pub is_negated: bool,
    pub operands: Vec<Expr>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operator {
    Equal,
    /// `IS NOT DISTINCT FROM`
    Same,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Between,
    In,
    /// Any second operand is its `ESCAPE`.
    Like,
    IsNull,
}

impl Query {
    pub fn first_select(&self) -> &Select {
        match &self.branches[0] {
            Branch::Select(select) => select,
            Branch::Query(inner) => inner.first_select(),
        }
    }
}

impl Call {
    pub(super) fn of(name: &str, arguments: Vec<Expr>) -> Self {
        Self {
            name: name.to_ascii_uppercase(),
            arguments,
            is_distinct: false,
            has_window: false,
            partition_by: Vec::new(),
            order_by: Vec::new(),
        }
    }
}

impl Entry {
    pub(super) fn of(table: Table) -> Self {
        Self {
            table,
            alias: None,
            column_list: Vec::new(),
            join: Join::Listed,
            is_applied: false,
            on: None,
        }
    }
}

impl Operator {
    /// The one that means the same with its two sides swapped.
    pub fn mirrored(self) -> Option<Self> {
        Some(match self {
            Self::Equal | Self::Same => self,
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            Self::Between | Self::In | Self::Like | Self::IsNull => return None,
        })
    }

    /// As it is written in SQL.
    pub fn sql(self, is_negated: bool) -> &'static str {
        let (plain, negated) = match self {
            Self::Equal => ("=", "<>"),
            Self::Same => ("IS NOT DISTINCT FROM", "IS DISTINCT FROM"),
            Self::Less => ("<", ">="),
            Self::LessOrEqual => ("<=", ">"),
            Self::Greater => (">", "<="),
            Self::GreaterOrEqual => (">=", "<"),
            Self::Between => ("BETWEEN", "NOT BETWEEN"),
            Self::In => ("IN", "NOT IN"),
            Self::Like => ("LIKE", "NOT LIKE"),
            Self::IsNull => ("IS NULL", "IS NOT NULL"),
        };
        if is_negated { negated } else { plain }
    }
}
