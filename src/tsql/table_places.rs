//! Where the words just before a name could introduce a table. This is a check on the scanner, so it is
//! as plain as it can be, and finds more than there are.

use super::tokens::{Tokens, before};

const ENDS_FROM: &str = "; SELECT WHERE HAVING BY VALUES OPTION XML JSON";

/// The index of the first token of each such name, in order.
pub fn find(tokens: &Tokens) -> Vec<usize> {
    let mut places = Vec::new();
    // Of each open parenthesis, whether it stands in a FROM clause.
    let mut outer = Vec::new();
    let mut is_in_from = false;
    let mut is_table_next = false;
    for index in 0..tokens.len() {
        let is_at_table = std::mem::take(&mut is_table_next);
        if tokens.is(index, "(") {
            outer.push(is_in_from);
            is_in_from = is_at_table;
            is_table_next = is_at_table;
        } else if tokens.is(index, ")") {
            is_in_from = outer.pop().unwrap_or_default();
        } else if introduces_table(tokens, index, is_in_from, is_at_table) {
            is_in_from = true;
            is_table_next = true;
        } else if is_at_table && (tokens.is_name(index) || tokens.is(index, ".")) {
            places.push(index);
        } else if is_in_from && ends_from(tokens, index) {
            is_in_from = false;
        }
    }
    places
}

fn introduces_table(tokens: &Tokens, index: usize, is_in_from: bool, is_at_table: bool) -> bool {
    let previous = before(index, 1);
    if tokens.is(index, "FROM") {
        return !tokens.is(previous, "DISTINCT")
            && !tokens.reads(before(index, 2), &["FOR", "SYSTEM_TIME"]);
    }
    (is_in_from && tokens.is(index, ","))
        || (is_at_table && tokens.is(index, "{ ::"))
        || (tokens.is(index, "JOIN") && !tokens.is(index + 1, ","))
        || tokens.reads(previous, &["CROSS OUTER", "APPLY"])
        || tokens.reads(previous, &["{", "oj"])
        || (tokens.is(index, "USING") && tokens.ends_operand(previous) && !is_at_table)
}

fn ends_from(tokens: &Tokens, index: usize) -> bool {
    if tokens.is_name(index) {
        tokens.is(index, ENDS_FROM) && tokens.follows(index, "FOR")
    } else {
        tokens.is(index, ENDS_FROM) || tokens.is_starter(index)
    }
}
