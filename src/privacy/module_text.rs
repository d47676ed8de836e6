//! The parts of a view's or an inline function's text.

use std::ops::Range;

use crate::tsql::Tokens;

pub struct Inline {
    /// Its query, with any CTEs.
    pub query: Range<usize>,
    /// Whether a view names its columns before its query.
    pub lists_columns: bool,
    pub parameters: Vec<Parameter>,
}

pub struct Parameter {
    pub name: usize,
    /// Empty for a table.
    pub sql_type: Range<usize>,
    pub default: Range<usize>,
}

impl Inline {
    /// `None` for any other kind of module.
    pub fn read(tokens: &Tokens) -> Option<Self> {
        let kind = tokens.find(0..4, "VIEW FUNCTION")?;
        let (_, after_name) = tokens.dotted_name(kind + 1);
        let has_list = tokens.is(after_name, "(");
        let mut end = tokens.len();
        while tokens.is(end - 1, ";") {
            end -= 1;
        }
        if tokens.is(kind, "VIEW") {
            if tokens.reads(end.saturating_sub(3), &["WITH", "CHECK", "OPTION"]) {
                end -= 3;
            }
            return Some(Self {
                query: unwrapped(tokens, tokens.find_outermost(after_name, "AS")? + 1..end),
                lists_columns: has_list,
                parameters: Vec::new(),
            });
        }
        let returns = tokens.after_group(after_name);
        if !has_list || !tokens.reads(returns, &["RETURNS", "TABLE", "WITH AS RETURN"]) {
            return None;
        }
        let declared = items(tokens, after_name + 1..returns - 1);
        Some(Self {
            query: unwrapped(tokens, tokens.find_outermost(returns, "RETURN")? + 1..end),
            lists_columns: false,
            parameters: declared
                .into_iter()
                .map(|item| parameter(tokens, item))
                .collect(),
        })
    }
}

fn parameter(tokens: &Tokens, item: Range<usize>) -> Parameter {
    let type_start = tokens.skip_one(item.start + 1, "AS");
    let equals = tokens.find(item.clone(), "=");
    let is_table = tokens.is(item.end - 1, "READONLY");
    Parameter {
        name: item.start,
        sql_type: type_start..if is_table {
            type_start
        } else {
            equals.unwrap_or(item.end)
        },
        default: equals.map_or(0..0, |equals| equals + 1..item.end),
    }
}

/// Without the parentheses around all of it.
pub fn unwrapped(tokens: &Tokens, mut range: Range<usize>) -> Range<usize> {
    while tokens.is(range.start, "(") && tokens.after_group(range.start) == range.end {
        range = range.start + 1..range.end - 1;
    }
    range
}

/// The items of a list with commas between.
pub fn items(tokens: &Tokens, list: Range<usize>) -> Vec<Range<usize>> {
    let depth = tokens.depth(list.start);
    let mut items = Vec::new();
    let mut start = list.start;
    for index in list.clone() {
        if tokens.depth(index) == depth && tokens.is(index, ",") {
            items.push(start..index);
            start = index + 1;
        }
    }
    if start < list.end {
        items.push(start..list.end);
    }
    items
}
