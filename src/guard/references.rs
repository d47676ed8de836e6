//! What a text names: its tables, and whether any name leaves the server or the allowed databases.

use super::keywords::{self, Class};
use super::name::ObjectName;
use super::tokens::{Kind, Tokens, before};
use crate::error::Result;
use crate::text::same_name;

/// The databases that three-part names may use; `None` allows all.
pub type Allowlist<'a> = Option<&'a [String]>;

#[derive(Debug, Clone)]
pub struct TableReference {
    pub name: ObjectName,
    pub alias: Option<String>,
    pub(super) index: usize,
}

#[derive(Default)]
pub struct References {
    pub tables: Vec<TableReference>,
    /// The first hint that would block writers.
    pub strong_lock: Option<usize>,
}

/// What is known inside one pair of parentheses.
#[derive(Default, Clone, Copy)]
struct Frame {
    in_from: bool,
    in_on: bool,
    table_next: bool,
    holds_hints: bool,
    holds_tables: bool,
}

pub fn scan(tokens: &Tokens, allowlist: Allowlist) -> Result<References> {
    let mut found = References::default();
    let mut outer: Vec<Frame> = Vec::new();
    let mut frame = Frame::default();
    let mut index = 0;
    while index < tokens.len() {
        let at_table = std::mem::take(&mut frame.table_next);
        let mut next = index + 1;
        if tokens.is(index, "(") {
            let inner = open(tokens, index, frame, at_table);
            outer.push(std::mem::replace(&mut frame, inner));
        } else if tokens.is(index, ")") {
            frame = outer.pop().unwrap_or_default();
        } else if introduces_table(tokens, index, frame, at_table) {
            (frame.in_from, frame.in_on, frame.table_next) = (true, false, true);
        } else if tokens.is_name(index) || (at_table && tokens.is(index, ".")) {
            let (parts, end) = tokens.dotted_name(index);
            next = end;
            if frame.holds_hints && keywords::listed(&keywords::fold(&parts[0]), keywords::STRONG_LOCK_HINTS) {
                found.strong_lock.get_or_insert(index);
            }
            let is_table = at_table && !(tokens.reads(before(end, 1), &["nodes", "("]) && tokens.is_value(end + 1));
            check_name(tokens, index..end, &parts, is_table || frame.holds_tables, allowlist)?;
            if is_table {
                let alias_at = tokens.skip(end, "AS");
                let alias = tokens.is_name(alias_at).then(|| tokens.name(alias_at));
                found.tables.push(TableReference { name: ObjectName::from_parts(parts), alias, index });
            }
        } else if ends_from_clause(tokens, index) {
            frame.in_from = false;
        } else if tokens.is(index, "ON") {
            frame.in_on = true;
        }
        index = next;
    }
    Ok(found)
}

fn open(tokens: &Tokens, index: usize, frame: Frame, at_table: bool) -> Frame {
    // The old hint syntax, `FROM t (UPDLOCK)`, has no WITH.
    let after_table = frame.in_from && !frame.in_on && !at_table;
    Frame {
        in_from: at_table,
        in_on: false,
        table_next: at_table,
        holds_hints: after_table || tokens.follows(index, "WITH") || tokens.reads(before(index, 2), &["TABLE", "HINT"]),
        holds_tables: tokens.follows(index, keywords::TABLE_ARGUMENT_FUNCTIONS),
    }
}

fn introduces_table(tokens: &Tokens, index: usize, frame: Frame, at_table: bool) -> bool {
    match tokens.kind(index) {
        Some(Kind::Symbol) => (frame.in_from && tokens.is(index, ",")) || (at_table && tokens.is(index, "{ ::")),
        Some(Kind::Word(Class::Unreserved)) => {
            (tokens.is(index, "APPLY") && tokens.follows(index, "CROSS OUTER"))
                || (tokens.is(index, "oj") && tokens.follows(index, "{"))
                || (tokens.is(index, "USING") && tokens.ends_operand(before(index, 1)))
        }
        Some(Kind::Word(_)) => {
            tokens.is(index, "JOIN") || (tokens.is(index, "FROM") && !tokens.follows(index, "DISTINCT SYSTEM_TIME"))
        }
        _ => false,
    }
}

fn ends_from_clause(tokens: &Tokens, index: usize) -> bool {
    tokens.is(index, "; SELECT WHERE HAVING UNION EXCEPT INTERSECT OPTION SET DECLARE VALUES")
        || tokens.reads(index, &["GROUP ORDER", "BY"])
        || tokens.reads(index, &["FOR", "XML JSON BROWSE"])
}

/// Checks the name of a table that stands outside any FROM clause, such as the target of a write.
pub fn object_name(tokens: &Tokens, index: usize, allowlist: Allowlist) -> Result<(ObjectName, usize)> {
    let (parts, end) = tokens.dotted_name(index);
    if parts.last().is_none_or(String::is_empty) {
        return Err(tokens.refuse(index, "An object's name belongs here. Put a reserved word in brackets."));
    }
    check_name(tokens, index..end, &parts, true, allowlist)?;
    Ok((ObjectName::from_parts(parts), end))
}

fn check_name(
    tokens: &Tokens,
    span: std::ops::Range<usize>,
    parts: &[String],
    is_table: bool,
    allowlist: Allowlist,
) -> Result<()> {
    let last = parts.last().map_or("", String::as_str);
    let is_call = tokens.is(span.end, "(");
    if is_call && keywords::listed(&keywords::fold(last), keywords::OUTSIDE_FUNCTIONS) {
        let hint = "This function reads the server's files or calls another service. Query tables and views instead.";
        return Err(tokens.refuse(span.end - 1, hint));
    }
    if is_table && parts.len() > 3 {
        return Err(tokens.refuse(span.start, "Linked servers are off limits. Add that server as a connection."));
    }
    let is_method =
        || keywords::listed(last, keywords::TYPE_METHODS) && !matches!(&*parts[1].to_lowercase(), "" | "dbo" | "sys");
    let is_sequence = tokens.reads(before(span.start, 2), &["VALUE", "FOR"]);
    let names_database =
        parts.len() == 3 && !parts[0].is_empty() && (is_table || is_sequence || (is_call && !is_method()));
    match allowlist {
        Some(allowed) if names_database && !allowed.iter().any(|name| same_name(name, &parts[0])) => {
            Err(tokens.refuse(span.start, &format!("MSSQL_DATABASES allows only: {}.", allowed.join(", "))))
        }
        _ => Ok(()),
    }
}
