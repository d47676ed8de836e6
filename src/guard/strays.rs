//! The check that does not trust the outline's statements: each token that could start one must be claimed
//! by exactly one of them.

use super::refusal::Reason;
use crate::tsql::{Outline, Span, Starter};

/// The starters of one batch that fail the check, in the order of the text.
pub struct Strays<'a>(Vec<Starter<'a>>);

impl<'a> Strays<'a> {
    pub fn of(outline: &'a Outline) -> Self {
        let statements = outline.statements().iter();
        let mut claims: Vec<Span> = statements.flat_map(|it| &it.claims).copied().collect();
        claims.sort_unstable();
        let is_stray =
            |starter: &Starter| starter.span().select(&claims, |&claim| claim).len() != 1;
        Self(outline.starters(outline.all()).filter(is_stray).collect())
    }

    pub fn within(&self, span: Span) -> &[Starter<'a>] {
        span.select(&self.0, |starter| starter.span())
    }
}

/// What a stray would most likely do, for where only reading is allowed.
pub fn reason_for(stray: Starter) -> Reason {
    let changes_rows = stray.is("INSERT UPDATE DELETE MERGE");
    if changes_rows && stray.follows_for() {
        Reason::CursorWrites
    } else if changes_rows && stray.is_in_parentheses() {
        Reason::NestedChange
    } else if stray.is("INTO") {
        Reason::SelectInto
    } else if stray.is("SET") {
        Reason::SessionOption
    } else if stray.is("ENABLE DISABLE TRIGGER") {
        Reason::DatabaseOrServerTrigger
    } else if stray.is("GOTO :") {
        Reason::Jump
    } else if stray.is("OPENROWSET OPENQUERY OPENDATASOURCE") {
        Reason::OutsideDataSource
    } else if changes_rows || stray.is("USE RAISERROR IF ELSE END") {
        Reason::NotAStatement
    } else {
        Reason::NoToolRunsThis
    }
}
