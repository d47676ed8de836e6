//! The batch that is being walked, and the text that is written for it.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::parts::{Piece, ScriptBatch};
use crate::guard::strays::Strays;
use crate::tsql::{Edits, Outline, Span, Statement};

/// Keeps the syntax whole where a statement was taken out. It never runs.
const STAND_IN: &str = " PRINT '';";

/// The `EXEC` that runs a nested text.
#[derive(Clone)]
pub struct Parent {
    pub lines: RangeInclusive<u32>,
    pub is_conditional: bool,
    pub depth: usize,
    /// Where the text has a variable for a name.
    pub holes: Vec<Span>,
}

pub struct Current<'a> {
    pub outline: &'a Arc<Outline>,
    pub strays: Strays<'a>,
    pub batch: ScriptBatch,
    pub parent: Option<Parent>,
    /// They take each `EXEC` of a constant text out of the outline that the privacy rules judge.
    pub without_nested: Edits,
    /// How many `CATCH` blocks are open. Any error ends the script, so nothing in one runs.
    pub open_catches: usize,
    /// The line on which its text so far ends.
    line: u32,
}

impl<'a> Current<'a> {
    pub fn new(outline: &'a Arc<Outline>, first_change: usize, parent: Option<Parent>) -> Self {
        Self {
            outline,
            strays: Strays::of(outline),
            batch: ScriptBatch {
                outline: outline.clone(),
                outline_to_judge: outline.clone(),
                sql: String::new(),
                lines_before: outline.lines_before(),
                pieces: Vec::new(),
                first_change,
                options: Vec::new(),
                isolation: None,
                identity_insert: None,
                shares_tables: false,
                reads_row_count: false,
                reads_identity: false,
            },
            parent,
            without_nested: Edits::default(),
            open_catches: 0,
            line: outline.lines_before() + 1,
        }
    }

    /// The lines of the whole script that these tokens take, which come next.
    pub fn lines_of(&self, span: Span) -> RangeInclusive<u32> {
        match &self.parent {
            Some(parent) => parent.lines.clone(),
            None => {
                let first = self.line + self.outline.lines_just_before(span);
                first..=self.line + self.outline.line_breaks(span)
            }
        }
    }

    pub fn is_conditional(&self, statement: &Statement) -> bool {
        statement.is_conditional
            || self.open_catches > 0
            || self.parent.as_ref().is_some_and(|it| it.is_conditional)
    }

    pub fn holes_in(&self, span: Span) -> &[Span] {
        let holes = self.parent.as_ref().map_or(&[][..], |it| &it.holes);
        span.select(holes, |&hole| hole)
    }

    pub fn send(&mut self, statement: &Statement, edits: &Edits) {
        let span = statement.with_semicolons();
        self.batch.sql += &self.outline.sql(span);
        self.push_text(self.outline.edited_sql(span, edits));
        self.line += self.outline.line_breaks(span);
    }

    /// Puts a piece in a statement's place. Errors must still name the caller's own lines, so each line break is kept.
    pub fn replace(&mut self, statement: &Statement, piece: Piece, before_else: bool) {
        let outline = self.outline;
        let span = statement.with_semicolons();
        let line_breaks = outline.line_breaks(span);
        let of_piece = match &piece {
            Piece::Change(_) => outline.line_breaks(statement.span),
            Piece::Nested(nested) => nested.line_breaks,
            _ => 0,
        };
        let left = "\n".repeat((line_breaks - of_piece) as usize);
        let (before, after) = match piece {
            Piece::Change(_) => ("", left.as_str()),
            _ => (left.as_str(), ""),
        };
        match piece {
            Piece::Change(_) | Piece::Nested(_) => self.batch.sql += &outline.sql(span),
            _ => self.batch.sql += &format!("{left}{STAND_IN}"),
        }
        self.push_text(before.to_owned());
        self.batch.pieces.push(piece);
        // A block takes no semicolon before an ELSE.
        let ending = if before_else { " " } else { "; " };
        self.push_text(format!("{ending}{after}"));
        self.line += line_breaks;
    }

    fn push_text(&mut self, text: String) {
        self.batch.pieces.push(Piece::Text(text));
    }
}
