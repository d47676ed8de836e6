//! T-SQL text as tokens, names and structure. Pure: it records what a text says, and judges nothing.

mod dialect;
mod flaw;
pub mod keywords;
mod lexer;
mod name;
mod tokens;
mod values;
mod words;

pub use dialect::advice as dialect_advice;
pub use flaw::{Flaw, MAX_BYTES, Place, Unreadable};
pub use keywords::{
    TABLE_ARGUMENT_FUNCTIONS, TYPE_METHODS, WEAK_TABLE_HINTS, WordClass, fold, listed,
};
pub use lexer::{MAX_NESTING, lex};
pub use name::{ObjectName, contains_pattern, literal, name_parts, quote, quote_if_needed};
pub use tokens::{Replacement, TokenKind, Tokens, before};
pub use values::{
    is_assigned, literals, may_vary, qualified, sets_snapshot, variables_in, with_lists, with_nulls,
};
pub use words::{
    depends_on_quoted_identifier, is_enclosed, names_in, without_comments, without_strings,
};
