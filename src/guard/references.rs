//! What a text names: its tables, and whether any name leaves the server or the allowed databases.

use super::refusal::{Reason, Result};
use crate::guard::refusal::Refuse;
use crate::text::same_name;
use crate::tsql::ObjectName;
use crate::tsql::keywords::{self, WordClass};
use crate::tsql::{TokenKind, Tokens, before};

/// Words that start a statement, and that no FROM clause holds.
const NEXT_STATEMENT: &str = "IF WHILE BEGIN PRINT RAISERROR RETURN CREATE ALTER DROP TRUNCATE INSERT \
    UPDATE DELETE INTO EXEC EXECUTE OPEN CLOSE DEALLOCATE";

/// The databases that three-part names may use; `None` allows all.
pub type Allowlist<'a> = Option<&'a [String]>;

#[derive(Debug, Clone)]
pub struct TableReference {
    pub name: ObjectName,
    pub alias: Option<String>,
    /// The index of its first token.
    pub(super) index: usize,
}

#[derive(Default)]
pub struct References {
    pub tables: Vec<TableReference>,
    /// The hints that would block writers.
    pub strong_locks: Vec<usize>,
    /// The names that are not allowed, each with the index of its token.
    pub offences: Vec<(usize, Reason)>,
}

/// What is known inside one pair of parentheses.
#[derive(Default, Clone, Copy)]
struct Frame {
    /// Whether the scan is in a FROM clause.
    in_from: bool,
    /// Whether the scan is in the condition of a join.
    in_on: bool,
    /// Whether the next token stands where a table belongs.
    table_next: bool,
    /// Whether the server could read table hints in these parentheses.
    holds_hints: bool,
    /// Whether these are the arguments of a function that takes tables, such as CONTAINSTABLE.
    holds_tables: bool,
    /// Whether these parentheses hold a derived table, or the arguments of a table function.
    makes_rows: bool,
    /// Where the latest table, derived table or table function starts.
    source_start: Option<usize>,
    /// The index after the latest derived table or table function.
    source_end: Option<usize>,
}

/// Refuses the first name that is not allowed.
pub fn scan(tokens: &Tokens, allowlist: Allowlist) -> Result<References> {
    let found = survey(tokens, allowlist);
    match found.offences.first() {
        Some((index, reason)) => Err(tokens.refuse(*index, reason.clone())),
        None => Ok(found),
    }
}

pub fn survey(tokens: &Tokens, allowlist: Allowlist) -> References {
    let mut found = References::default();
    let mut outer: Vec<Frame> = Vec::new();
    let mut frame = Frame::default();
    let mut index = 0;
    while index < tokens.len() {
        let at_table = std::mem::take(&mut frame.table_next);
        if at_table {
            frame.source_start = Some(index);
        }
        let mut next = index + 1;
        if tokens.is(index, "(") {
            let inner = open(tokens, index, frame, at_table);
            outer.push(std::mem::replace(&mut frame, inner));
        } else if tokens.is(index, ")") {
            let closed = std::mem::replace(&mut frame, outer.pop().unwrap_or_default());
            if closed.makes_rows {
                frame.source_end = Some(next);
            }
        } else if introduces_table(tokens, index, frame, at_table) {
            frame.in_from = true;
            frame.in_on = false;
            frame.table_next = true;
        } else if tokens.is_name(index) || (at_table && tokens.is(index, ".")) {
            let (parts, end) = tokens.dotted_name(index);
            next = end;
            if frame.holds_hints && is_strong_lock(tokens, index, &parts) {
                found.strong_locks.push(index);
            }
            let shreds_xml =
                tokens.reads(before(end, 1), &["nodes", "("]) && tokens.is_value(end + 1);
            let is_table = at_table && !shreds_xml;
            let role = if is_table || frame.holds_tables {
                NameRole::Table
            } else {
                NameRole::Other
            };
            found
                .offences
                .extend(check_name(tokens, index..end, &parts, role, allowlist).err());
            if is_table {
                let alias_at = tokens.skip(end, "AS");
                let alias = tokens.is_name(alias_at).then(|| tokens.name(alias_at));
                found.tables.push(TableReference {
                    name: ObjectName::from_parts(parts),
                    alias,
                    index,
                });
            }
        } else if ends_from_clause(tokens, index) {
            frame.in_from = false;
        } else if tokens.is(index, "ON") {
            frame.in_on = true;
        }
        index = next;
    }
    found
}

/// The frame inside the `(` at `index`.
fn open(tokens: &Tokens, index: usize, frame: Frame, at_table: bool) -> Frame {
    let after_table = frame.in_from && !frame.in_on && !at_table;
    Frame {
        in_from: at_table,
        table_next: at_table,
        holds_hints: may_hold_hints(tokens, index, frame, after_table),
        holds_tables: tokens.follows(index, keywords::TABLE_ARGUMENT_FUNCTIONS),
        makes_rows: at_table || (after_table && holds_arguments(tokens, index, frame)),
        ..Frame::default()
    }
}

/// Whether the `(` at `index` follows a table function's name, as in `FROM f(1)` or `APPLY
/// doc.nodes('/a')`.
fn holds_arguments(tokens: &Tokens, index: usize, frame: Frame) -> bool {
    let follows_name =
        frame.source_start == Some(before(index, 1)) || tokens.is(before(index, 2), ".");
    follows_name && !tokens.is(index + 1, keywords::WEAK_TABLE_HINTS)
}

/// Whether the server could read table hints inside the `(` at `index`.
fn may_hold_hints(tokens: &Tokens, index: usize, frame: Frame, after_table: bool) -> bool {
    let previous = before(index, 1);
    if tokens.is(previous, "WITH") {
        let takes_columns = frame
            .source_start
            .is_some_and(|start| tokens.is(start, keywords::FUNCTIONS_WITH_COLUMNS));
        let declares_columns = takes_columns && frame.source_end == Some(previous);
        return !declares_columns;
    }
    if tokens.reads(before(index, 2), &["TABLE", "HINT"]) {
        return true;
    }
    // The old syntax, `FROM t (UPDLOCK)`, has no WITH. It looks just like a function's arguments,
    // so those count too.
    let alias_start = if tokens.follows(previous, "AS") {
        before(index, 2)
    } else {
        previous
    };
    let names_columns = tokens.is_name(previous) && frame.source_end == Some(alias_start);
    after_table && !names_columns && !tokens.is(previous, "PIVOT UNPIVOT AS")
}

/// Whether a name in a list of hints is a hint that blocks writers, rather than a column, an index
/// or a table.
fn is_strong_lock(tokens: &Tokens, index: usize, parts: &[String]) -> bool {
    let [word] = parts else { return false };
    let names_index = tokens.reads(before(index, 2), &["INDEX", "="]);
    let names_table = tokens.reads(before(index, 3), &["TABLE", "HINT", "("]);
    !names_index
        && !names_table
        && keywords::listed(&keywords::fold(word), keywords::STRONG_LOCK_HINTS)
}

fn introduces_table(tokens: &Tokens, index: usize, frame: Frame, at_table: bool) -> bool {
    match tokens.kind(index) {
        Some(TokenKind::Symbol) => {
            (frame.in_from && tokens.is(index, ",")) || (at_table && tokens.is(index, "{ ::"))
        }
        Some(TokenKind::Word(WordClass::Unreserved)) => {
            (tokens.is(index, "APPLY") && tokens.follows(index, "CROSS OUTER"))
                || (tokens.is(index, "oj") && tokens.follows(index, "{"))
                || (tokens.is(index, "USING") && tokens.ends_operand(before(index, 1)) && !at_table)
        }
        Some(TokenKind::Word(_)) => {
            let starts_period = tokens.reads(before(index, 2), &["FOR", "SYSTEM_TIME"]);
            tokens.is(index, "JOIN")
                || (tokens.is(index, "FROM")
                    && !tokens.follows(index, "DISTINCT")
                    && !starts_period)
        }
        _ => false,
    }
}

fn ends_from_clause(tokens: &Tokens, index: usize) -> bool {
    tokens.is(
        index,
        "; SELECT WHERE HAVING UNION EXCEPT INTERSECT OPTION SET DECLARE VALUES",
    ) || tokens.reads(index, &["GROUP ORDER", "BY"])
        || tokens.reads(index, &["FOR", "XML JSON BROWSE"])
        || (tokens.is(index, NEXT_STATEMENT) && !tokens.follows(index, "fn"))
}

/// Checks the name of a table that stands outside any FROM clause, such as the target of a write.
pub fn object_name(
    tokens: &Tokens,
    index: usize,
    allowlist: Allowlist,
) -> Result<(ObjectName, usize)> {
    let (parts, end) = tokens.dotted_name(index);
    if parts.last().is_none_or(String::is_empty) {
        return Err(tokens.refuse(index, Reason::MissingObjectName));
    }
    check_name(tokens, index..end, &parts, NameRole::Table, allowlist)
        .map_err(|(index, reason)| tokens.refuse(index, reason))?;
    Ok((ObjectName::from_parts(parts), end))
}

/// What a dotted name stands for, which decides what its first parts mean.
#[derive(Clone, Copy, PartialEq)]
enum NameRole {
    Table,
    /// A column, a function or a sequence.
    Other,
}

/// Refuses a name that reaches outside the server, or into a database that is not allowed.
fn check_name(
    tokens: &Tokens,
    span: std::ops::Range<usize>,
    parts: &[String],
    role: NameRole,
    allowlist: Allowlist,
) -> std::result::Result<(), (usize, Reason)> {
    let last = parts.last().map_or("", String::as_str);
    let is_table = role == NameRole::Table;
    let is_call = tokens.is(span.end, "(");
    if is_call && keywords::listed(&keywords::fold(last), keywords::OUTSIDE_FUNCTIONS) {
        return Err((span.end - 1, Reason::OutsideFunction));
    }
    if is_table && parts.len() > 3 {
        return Err((span.start, Reason::LinkedServer));
    }

    let Some(allowed) = allowlist else {
        return Ok(());
    };
    let [database, schema, _] = parts else {
        return Ok(());
    };
    // `t.doc.value(…)` has three parts too, but calls a method of a column.
    let is_method = keywords::listed(last, keywords::TYPE_METHODS)
        && !matches!(&*schema.to_lowercase(), "" | "dbo" | "sys");
    let is_sequence = tokens.reads(before(span.start, 2), &["VALUE", "FOR"]);
    let names_database =
        !database.is_empty() && (is_table || is_sequence || (is_call && !is_method));
    if names_database && !allowed.iter().any(|name| same_name(name, database)) {
        let allowed = allowed.to_vec();
        return Err((span.start, Reason::DatabaseNotAllowed { allowed }));
    }
    Ok(())
}

/// The index of the first token of each name that stands where a table belongs.
pub fn table_starts(tokens: &Tokens) -> Vec<usize> {
    let tables = survey(tokens, None).tables;
    tables.iter().map(|table| table.index).collect()
}
