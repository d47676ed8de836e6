//! Cuts a script into batches: at each `GO`, and before a `USE` that follows other work.

use crate::guard::refusal::Refuse;
use std::ops::Range;

use crate::guard::refusal::{Reason, Result};
use crate::guard::statements::{is_batch_separator, starts_statement};
use crate::tsql::is_assigned;
use crate::tsql::{TokenKind, Tokens, before};

const MAX_BATCHES: usize = 1_000;
/// The types and functions that often come before a `(` in a script's opening declarations.
const SAME_IN_EVERY_DATABASE: &str = "TABLE char varchar nchar nvarchar binary varbinary decimal \
    numeric datetime2 datetimeoffset time CAST CONVERT GETDATE GETUTCDATE SYSDATETIME SYSUTCDATETIME \
    DATEADD DATEFROMPARTS EOMONTH YEAR MONTH DAY";

pub struct Piece {
    /// In bytes.
    pub span: Range<usize>,
    pub lines_before: u32,
}

/// Where the batch that is being read began.
#[derive(Default)]
struct Start {
    byte: usize,
    token: usize,
    lines_before: u32,
}

pub fn split(tokens: &Tokens) -> Result<Vec<Piece>> {
    let mut pieces = Vec::new();
    let mut start = Start::default();
    let mut open_blocks = 0usize;
    // The tokens before this one have been found to do no work.
    let mut idle_until = 0;
    // A USE that has cut off variables from the rest of their batch.
    let mut cut_off_at = None;
    for index in 0..tokens.len() {
        let span = tokens.span(index);
        if is_batch_separator(tokens, index) {
            refuse_count(tokens, index)?;
            pieces.push(start.end_at(tokens, span, index + 1));
            open_blocks = 0;
            cut_off_at = None;
        } else if let Some(use_index) = cut_off_at
            && is_variable(tokens, index)
        {
            return Err(tokens.refuse(use_index, Reason::UseInsideBatch));
        } else if tokens.is(index, "BEGIN CASE") {
            open_blocks += 1;
        } else if tokens.is(index, "END") {
            open_blocks = open_blocks.saturating_sub(1);
        } else if tokens.depth(index) == 0 && tokens.is(index, "USE") {
            if open_blocks > 0 || is_branch(tokens, index) {
                return Err(tokens.refuse(index, Reason::ConditionalUse));
            }
            if does_work(tokens, idle_until.max(start.token)..index) {
                // A RETURN would not keep the next batch from running.
                if tokens.find(start.token..index, "RETURN").is_some() {
                    return Err(tokens.refuse(index, Reason::ConditionalUse));
                }
                let sets_variable = |at| {
                    tokens.is(at, "DECLARE") || (is_variable(tokens, at) && is_assigned(tokens, at))
                };
                if (start.token..index).any(sets_variable) {
                    cut_off_at = Some(index);
                }
                pieces.push(start.end_at(tokens, span.start..span.start, index));
            }
            idle_until = index;
        }
        if pieces.len() > MAX_BATCHES {
            return Err(tokens.refuse(index, Reason::TooManyBatches { most: MAX_BATCHES }));
        }
    }
    pieces.push(start.end_at(tokens, tokens.span(tokens.len()), 0));
    Ok(pieces)
}

/// Cuts at each `GO` alone, for a script that stays in one database.
pub fn split_at_go(tokens: &Tokens) -> Result<Vec<Piece>> {
    let mut pieces = Vec::new();
    let mut start = Start::default();
    for index in (0..tokens.len()).filter(|&index| is_batch_separator(tokens, index)) {
        refuse_count(tokens, index)?;
        pieces.push(start.end_at(tokens, tokens.span(index), index + 1));
        if pieces.len() > MAX_BATCHES {
            return Err(tokens.refuse(index, Reason::TooManyBatches { most: MAX_BATCHES }));
        }
    }
    pieces.push(start.end_at(tokens, tokens.span(tokens.len()), 0));
    Ok(pieces)
}

fn refuse_count(tokens: &Tokens, separator: usize) -> Result<()> {
    let next = separator + 1;
    if tokens.kind(next) == Some(TokenKind::Number) && !tokens.starts_line(next) {
        return Err(tokens.refuse(separator, Reason::RepeatedBatch));
    }
    Ok(())
}

impl Start {
    /// Ends this batch at `separator`, and moves on to the next.
    fn end_at(&mut self, tokens: &Tokens, separator: Range<usize>, next_token: usize) -> Piece {
        let piece = Piece {
            span: self.byte..separator.start,
            lines_before: self.lines_before,
        };
        self.lines_before += tokens.line_breaks(piece.span.clone());
        self.byte = separator.end;
        self.token = next_token;
        piece
    }
}

/// Whether these tokens could depend on which database is open.
pub fn does_work(tokens: &Tokens, mut range: Range<usize>) -> bool {
    range.any(|index| {
        let is_procedure = index == 0 && tokens.is_name(index);
        let is_built_in =
            tokens.follows(index, SAME_IN_EVERY_DATABASE) && !tokens.is(before(index, 2), ".");
        let may_call_function = tokens.is(index, "(") && !is_built_in;
        is_procedure
            || may_call_function
            || tokens.is(
                index,
                "SELECT EXEC EXECUTE RETURN USER CURRENT_USER SESSION_USER",
            )
    })
}

/// Whether the statement at `index` is the body of an `IF`, an `ELSE` or a `WHILE`.
fn is_branch(tokens: &Tokens, index: usize) -> bool {
    let is_boundary = |&at: &usize| {
        let is_drop_option = tokens.reads(before(at, 1), &["TABLE INDEX", "IF"]);
        tokens.depth(at) == 0
            && (starts_statement(tokens, at) || tokens.is(at, "ELSE"))
            && !is_drop_option
    };
    // The END of a CASE in the condition is no boundary, and nor is its ELSE.
    let mut open_ends = 0usize;
    for at in (0..index).rev() {
        if tokens.is(at, "END") {
            open_ends += 1;
        } else if tokens.is(at, "CASE") && open_ends > 0 {
            open_ends -= 1;
        } else if is_boundary(&at) && !(open_ends > 0 && tokens.is(at, "ELSE")) {
            return open_ends == 0 && tokens.is(at, "IF ELSE WHILE");
        }
    }
    false
}

fn is_variable(tokens: &Tokens, index: usize) -> bool {
    tokens.kind(index) == Some(TokenKind::Variable) && !tokens.text(index).starts_with("@@")
}
