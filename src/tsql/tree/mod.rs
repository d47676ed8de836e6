//! A statement's queries and expressions as a tree. It is read only when it is asked for.
//!
//! Neither the proof of a read nor the masking subqueries rest on it, so it may give up on a statement that it
//! does not understand.

mod calls;
mod expressions;
mod nodes;
mod queries;
mod reader;
mod statements;
mod tables;

pub use self::nodes::{
    Branch, Call, Change, Constant, Entry, Expr, Form, Item, Join, Operator, Pivot, Query, Select,
    Table, Test, Tree, Work,
};
