//! T-SQL text as tokens, names and structure. Pure: it records what a text says, and judges nothing.
//!
//! No parser at hand reads all of the language, so an [`Outline`] records only what the rules need. Its
//! expressions stay runs of tokens until a statement's [`Tree`] is asked for. Nothing outside this folder sees a token or its index.

mod batches;
mod canonical;
mod clauses;
mod clues;
mod collation;
mod cte;
mod definition;
mod dialect;
mod edits;
mod expressions;
mod flaw;
mod keywords;
mod lexer;
mod lexical;
mod locks;
mod mention;
mod name;
mod outline;
mod scanner;
mod sources;
mod span;
mod sqlcmd;
mod starters;
mod statement;
mod table_places;
#[cfg(test)]
mod tests;
mod tokens;
mod tree;
mod values;
mod word;

pub use batches::Batches;
pub use canonical::{canonical_expression, canonical_module};
pub use clauses::Clauses;
pub use collation::{fold, is_ordinary, may_be_reserved, may_be_same};
pub use cte::Cte;
pub use definition::{unbound, with_verb};
pub use dialect::advice as dialect_advice;
pub use edits::Edits;
pub use expressions::is_aggregate;
pub use flaw::{Flaw, MAX_BYTES, Place, Unreadable};
pub use keywords::{TYPE_METHODS, is_controlled, listed};
pub use lexer::MAX_NESTING;
pub use lexical::{
    depends_on_quoted_identifier, is_enclosed, names_in, redacted, without_comments,
    without_strings,
};
pub use mention::{Lead, Mention, Role, UnnamedRead};
pub use name::{
    Name, ObjectName, contains_pattern, is_system_schema, is_temporary, literal, longest_plain_run,
    name_parts, quote, quote_if_needed, text_expression,
};
pub use outline::Outline;
pub use sources::{Rows, Source};
pub use span::Span;
pub use sqlcmd::without_sqlcmd;
pub use starters::starters_in;
pub use statement::{
    Action, Argument, Callee, Ddl, Definition, Detail, Dml, Doubt, Exec, Flow, Fragment,
    InsertedRows, IntoClause, Isolation, Kind, Module, Parameter, Rename, Setting, Statement, Step,
    Subject, Value, Verb,
};
pub use tree::{
    Branch, Call, Change, Constant, Entry, Expr, Form, Item, Join, Operator, Pivot, Query, Select,
    Table, Test, Tree, Work,
};
pub use values::{
    literals, may_vary, sets_snapshot, variables_in, with_col_length_as_query, with_lists,
    with_nulls,
};
pub use word::{Starter, Word};
