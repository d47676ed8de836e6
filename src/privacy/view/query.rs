//! The shape of a query: its selects, and the items of each.

use std::ops::Range;

use crate::privacy::module_text::{items, unwrapped};
use crate::tsql::{TokenKind, Tokens};

const SET_OPERATORS: &str = "UNION EXCEPT INTERSECT";

/// It has several selects where it has a `UNION` or the like.
pub struct Query {
    pub selects: Vec<Select>,
    /// Whether a set operator compares its rows.
    pub compares_rows: bool,
}

pub struct Select {
    /// From its keyword on.
    pub tokens: Range<usize>,
    pub is_distinct: bool,
    pub items: Vec<Item>,
    /// The index after its last item.
    pub items_end: usize,
}

pub struct Item {
    /// The name of its output column.
    pub output: Option<usize>,
    /// Its tokens without an alias.
    pub value: Range<usize>,
    pub form: Form,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Column,
    Star,
    Subquery,
    Null,
    Expression,
}

impl Query {
    /// `None` if the tokens are not a query.
    pub fn read(tokens: &Tokens, range: Range<usize>) -> Option<Self> {
        let range = unwrapped(tokens, range);
        if !tokens.is(tokens.skip(range.start, "("), "SELECT") {
            return None;
        }
        let depth = tokens.depth(range.start);
        let mut query = Self {
            selects: Vec::new(),
            compares_rows: false,
        };
        let mut start = range.start;
        for index in range.clone() {
            if tokens.depth(index) == depth && tokens.is(index, SET_OPERATORS) {
                query.add(tokens, start..index)?;
                start = tokens.skip_one(index + 1, "ALL");
                query.compares_rows |= start == index + 1;
            }
        }
        query.add(tokens, start..range.end)?;
        Some(query)
    }

    fn add(&mut self, tokens: &Tokens, branch: Range<usize>) -> Option<()> {
        if tokens.is(branch.start, "SELECT") {
            self.selects.push(Select::read(tokens, branch));
            return Some(());
        }
        let end = tokens.after_group(branch.start);
        if !tokens.is(branch.start, "(") || (end < branch.end && !tokens.is(end, "ORDER FOR")) {
            return None;
        }
        let inner = Self::read(tokens, branch.start + 1..end - 1)?;
        self.selects.extend(inner.selects);
        self.compares_rows |= inner.compares_rows;
        Some(())
    }
}

impl Select {
    fn read(tokens: &Tokens, range: Range<usize>) -> Self {
        let keyword = range.start;
        let depth = tokens.depth(keyword);
        let mut start = tokens.skip_one(keyword + 1, "DISTINCT ALL");
        if tokens.is(start, "TOP") {
            let after_amount = if tokens.is(start + 1, "(") {
                tokens.after_group(start + 1)
            } else {
                start + 2
            };
            start =
                tokens.skip_sequence(tokens.skip_one(after_amount, "PERCENT"), &["WITH", "TIES"]);
        }
        let ends_list = |&index: &usize| {
            tokens.depth(index) == depth
                && tokens.is(index, "FROM WHERE GROUP HAVING ORDER FOR")
                && !tokens.follows(index, "WITHIN DISTINCT")
        };
        let items_end = (start..range.end).find(ends_list).unwrap_or(range.end);
        let items = items(tokens, start..items_end).into_iter();
        Self {
            tokens: range,
            is_distinct: tokens.is(keyword + 1, "DISTINCT"),
            items: items.map(|item| Item::read(tokens, item)).collect(),
            items_end,
        }
    }

    /// The item that gives the column at this position, unless a `*` leaves that open.
    pub fn item_at(&self, position: usize) -> Option<&Item> {
        let so_far = self.items.get(..=position)?;
        so_far
            .last()
            .filter(|_| so_far.iter().all(|item| item.form != Form::Star))
    }
}

impl Item {
    fn read(tokens: &Tokens, item: Range<usize>) -> Self {
        let last = item.end.saturating_sub(1);
        let (alias, value) = if tokens.is(item.start + 1, "=") {
            (Some(item.start), item.start + 2..item.end)
        } else if tokens.follows(last, "AS") {
            (Some(last), item.start..last - 1)
        } else if item.len() > 1 && tokens.is_name(last) && tokens.ends_operand(last - 1) {
            (Some(last), item.start..last)
        } else {
            (None, item)
        };
        let is_group = tokens.is(value.start, "(") && tokens.after_group(value.start) == value.end;
        let inner = unwrapped(tokens, value.clone());
        let form = if tokens.is(last, "*") {
            Form::Star
        } else if tokens.is_name(inner.start) && tokens.dotted_name(inner.start).1 == inner.end {
            Form::Column
        } else if is_group && tokens.is(inner.start, "SELECT") {
            Form::Subquery
        } else if inner.len() == 1 && tokens.is(inner.start, "NULL") {
            Form::Null
        } else {
            Form::Expression
        };
        Self {
            output: alias.or((form == Form::Column).then(|| inner.end - 1)),
            value: if form == Form::Column { inner } else { value },
            form,
        }
    }

    /// An alias may be a string.
    pub fn output_name(&self, tokens: &Tokens) -> Option<String> {
        let output = self.output?;
        Some(match tokens.kind(output) {
            Some(TokenKind::Text) => tokens.string(output),
            _ => tokens.name(output),
        })
    }

    /// The `t` of `t.name` or `t.*`, in lower case.
    pub fn qualifier(&self, tokens: &Tokens) -> Option<String> {
        qualifier(tokens, &self.value)
    }
}

pub fn qualifier(tokens: &Tokens, name: &Range<usize>) -> Option<String> {
    (name.len() > 2).then(|| tokens.name(name.end - 3).to_lowercase())
}

/// The alias of the derived table that ends before `index`, and the tokens of its column list.
pub fn alias_at(tokens: &Tokens, index: usize) -> Option<(usize, Range<usize>)> {
    let alias = tokens.skip_one(index, "AS");
    let end = if tokens.is(alias + 1, "(") {
        tokens.after_group(alias + 1)
    } else {
        alias + 1
    };
    tokens.is_name(alias).then_some((alias, alias + 1..end))
}

pub fn names_in(tokens: &Tokens, list: Range<usize>) -> Vec<String> {
    let names = list.filter(|&index| tokens.is_name(index));
    names.map(|index| tokens.name(index)).collect()
}
