//! sqlparser's reading of a text that the rules accepted. It can only refuse more: it fails
//! on about one real T-SQL query in seven, so a failed parse says nothing.

use std::any::TypeId;
use std::cell::Cell;
use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Query, SetExpr, Statement, Visit, Visitor};
use sqlparser::dialect::{Dialect, MsSqlDialect};
use sqlparser::parser::{Parser, ParserError};

use crate::tsql::{Action, Outline, Span, is_controlled};

/// The parser's trees are dropped recursively, so a long chain of operators could overflow the
/// stack.
const MAX_TOKENS: usize = 2_000;
/// The parser backtracks, exponentially on some texts. This caps the expressions that it may try.
const ATTEMPTS_PER_TOKEN: usize = 4;
/// Parenthesised joins backtrack without trying an expression, so their depth is capped too.
const MAX_DEPTH: u16 = 8;

/// What the rules found in a batch of a read.
#[derive(Clone, Copy)]
pub enum Expected {
    OnlyQueries,
    /// Other statements too, of which this many change the rows of local tables.
    Script {
        changes: usize,
    },
}

/// False if the parser finds a write in the batch that the rules did not.
pub fn confirms_read(sql: &str, outline: &Outline, expected: Expected) -> bool {
    // However a text is split into tokens, it cannot write without one of these words.
    if !sql
        .split(|c: char| !c.is_ascii_alphabetic())
        .any(is_controlled)
    {
        return true;
    }
    let Some(statements) = parse(sql, outline, outline.all()) else {
        return true;
    };
    let found = writes_in(&statements);
    match expected {
        Expected::OnlyQueries => found == Writes::default(),
        Expected::Script { changes } => found.changes.len() <= changes,
    }
}

/// False if the parser finds anything in the statement but the change that the rules found.
pub fn confirms_write(outline: &Outline, statement: Span, change: RowChange) -> bool {
    let Some(statements) = parse(&outline.sql(statement), outline, statement) else {
        return true;
    };
    let expected = Writes {
        changes: vec![change],
        others: 0,
    };
    statements.len() == 1 && writes_in(&statements) == expected
}

/// Returns `None` if the text does not parse, or would cost too much to parse.
fn parse(sql: &str, outline: &Outline, span: Span) -> Option<Vec<Statement>> {
    if span.token_count() > MAX_TOKENS || outline.greatest_depth(span) > MAX_DEPTH {
        return None;
    }
    let dialect = BudgetedDialect {
        attempts_left: Cell::new(span.token_count() * ATTEMPTS_PER_TOKEN),
    };
    Parser::parse_sql(&dialect, sql).ok()
}

#[derive(Debug, PartialEq)]
pub struct RowChange {
    pub action: Action,
    /// This is always false for an INSERT or a MERGE.
    pub has_where: bool,
}

#[derive(Debug, Default, PartialEq)]
struct Writes {
    changes: Vec<RowChange>,
    /// How many other statements write, or might.
    others: usize,
}

fn writes_in(statements: &[Statement]) -> Writes {
    let mut writes = Writes::default();
    for statement in statements {
        let _ = statement.visit(&mut writes);
    }
    writes
}

impl Visitor for Writes {
    type Break = ();

    fn pre_visit_statement(&mut self, statement: &Statement) -> ControlFlow<()> {
        let (action, has_where) = match statement {
            Statement::Insert(_) => (Action::Insert, false),
            Statement::Merge(_) => (Action::Merge, false),
            Statement::Update(update) => (Action::Update, update.selection.is_some()),
            Statement::Delete(delete) => (Action::Delete, delete.selection.is_some()),
            Statement::Query(_) | Statement::Declare { .. } | Statement::Set(_) => {
                return ControlFlow::Continue(());
            }
            _ => {
                self.others += 1;
                return ControlFlow::Continue(());
            }
        };
        self.changes.push(RowChange { action, has_where });
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        if matches!(&*query.body, SetExpr::Select(select) if select.into.is_some()) {
            self.others += 1;
        }
        ControlFlow::Continue(())
    }
}

/// The T-SQL dialect, with a limit on how many expressions the parser may try.
#[derive(Debug)]
struct BudgetedDialect {
    attempts_left: Cell<usize>,
}

/// Forwards each of these methods to sqlparser's own T-SQL dialect.
macro_rules! as_in_tsql {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {
        $(fn $method(&self, $($argument: $type),*) -> bool {
            MsSqlDialect {}.$method($($argument),*)
        })*
    };
}

impl Dialect for BudgetedDialect {
    fn dialect(&self) -> TypeId {
        TypeId::of::<MsSqlDialect>()
    }

    fn parse_prefix(&self, _: &mut Parser) -> Option<std::result::Result<Expr, ParserError>> {
        let Some(left) = self.attempts_left.get().checked_sub(1) else {
            return Some(Err(ParserError::RecursionLimitExceeded));
        };
        self.attempts_left.set(left);
        None
    }

    as_in_tsql! {
        is_identifier_start(c: char)
        is_identifier_part(c: char)
        is_delimited_identifier_start(c: char)
        convert_type_before_value()
        supports_boolean_literals()
        supports_dollar_as_money_prefix()
        supports_eq_alias_assignment()
        supports_nested_comments()
        supports_object_name_double_dot_notation()
        supports_set_stmt_without_operator()
        supports_table_versioning()
        supports_try_convert()
    }
}
