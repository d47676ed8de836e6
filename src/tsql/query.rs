//! The shape of a query: its selects, and the items of each. It is read only when it is asked for.

use std::collections::HashSet;
use std::ops::Range;

use super::outline::Outline;
use super::span::Span;
use super::tokens::Tokens;

/// It has several selects where it has a `UNION` or the like.
pub struct Query {
    pub span: Span,
    /// Never empty.
    pub selects: Vec<Select>,
    /// Whether a set operator compares its rows.
    pub compares_rows: bool,
}

pub struct Select {
    /// From its keyword on.
    pub span: Span,
    pub is_distinct: bool,
    pub items: Vec<Item>,
    /// All that follows its items.
    pub clauses: Span,
}

pub struct Item {
    /// The name of its output column, which may be a string.
    pub output: Option<Span>,
    /// Its tokens without an alias.
    pub value: Span,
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

/// A query, with what is done with its rows.
pub struct Placed {
    pub query: Query,
    pub placement: Placement,
    /// The list of columns that a CTE or a derived table gives it.
    pub column_list: Span,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    Main,
    /// A CTE, a derived table or a whole item of a select, which hands its values on.
    Rows,
    Exists,
    /// In any other expression.
    Operand,
}

impl Outline {
    /// `None` if these tokens are not a query.
    pub fn query(&self, span: Span) -> Option<Query> {
        let mut query = Query {
            span,
            selects: Vec::new(),
            compares_rows: false,
        };
        query.add(&self.tokens, span.range())?;
        Some(query)
    }

    /// The query `main`, and each that `whole` has in parentheses. Each comes before those inside it.
    pub fn queries_in(&self, whole: Span, main: Span) -> Vec<Placed> {
        let tokens = &self.tokens;
        let mut queries = Vec::new();
        // The first token of each select that has been found, and of each item that is a subquery.
        let mut selects = HashSet::new();
        let mut whole_items = HashSet::new();
        let openings = whole.range().filter(|&index| tokens.is(index, "("));
        let groups = openings.map(|opening| Span::of(opening..tokens.after_group(opening)));
        for span in [main].into_iter().chain(groups) {
            if selects.contains(&tokens.skip(span.start, "(")) {
                continue;
            }
            let Some(query) = self.query(span) else {
                continue;
            };
            for select in &query.selects {
                selects.insert(select.span.start);
                let subqueries = select
                    .items
                    .iter()
                    .filter(|item| item.form == Form::Subquery);
                whole_items.extend(subqueries.map(|item| item.value.start));
            }
            let cte = self.ctes().binary_search_by_key(&span, |cte| cte.body);
            let (placement, column_list) = if span == main {
                (Placement::Main, Span::default())
            } else if let Ok(cte) = cte {
                (Placement::Rows, self.ctes()[cte].columns)
            } else if self.is_unnamed_source(span) {
                (Placement::Rows, self.naming_after(span).1)
            } else if whole_items.contains(&span.start) {
                (Placement::Rows, Span::default())
            } else if tokens.follows(span.start, "EXISTS") {
                (Placement::Exists, Span::default())
            } else {
                (Placement::Operand, Span::default())
            };
            queries.push(Placed {
                query,
                placement,
                column_list,
            });
        }
        queries
    }

    /// Whether `FOR JSON` or `FOR XML` puts its columns into one value.
    pub fn serializes(&self, query: &Query) -> bool {
        self.own_tokens(query)
            .any(|index| self.tokens.reads(index, &["FOR", "XML JSON"]))
    }

    /// The position from 0 of each column that it sorts by without a name, as `ORDER BY 2` does.
    pub fn sorted_positions(&self, query: &Query) -> Vec<usize> {
        let tokens = &self.tokens;
        let mut positions = Vec::new();
        for keyword in self
            .own_tokens(query)
            .filter(|&index| tokens.reads(index, &["ORDER", "BY"]))
        {
            let list = keyword + 2..query.span.end;
            let end = tokens.find_outermost(list.clone(), ")").unwrap_or(list.end);
            for key in tokens.items(list.start..end) {
                let first = tokens.skip(key.start, "( +");
                if let Ok(number) = tokens.text(first).parse::<usize>() {
                    positions.push(number.saturating_sub(1));
                }
            }
        }
        positions
    }

    /// Those that are no deeper than one of its selects.
    fn own_tokens(&self, query: &Query) -> impl Iterator<Item = usize> {
        let depths = query.selects.iter().map(|select| self.depth(select.span));
        let depth = depths.max().unwrap_or_default();
        query
            .span
            .range()
            .filter(move |&index| self.tokens.depth(index) <= depth)
    }

    /// The `t` of `t.name` or `t.*`, in lower case.
    pub fn qualifier(&self, name: Span) -> Option<String> {
        (name.token_count() > 2).then(|| self.tokens.name(name.end - 3).to_lowercase())
    }
}

impl Query {
    fn add(&mut self, tokens: &Tokens, range: Range<usize>) -> Option<()> {
        let range = tokens.unwrapped(range);
        if !tokens.is(tokens.skip(range.start, "("), "SELECT") {
            return None;
        }
        let mut start = range.start;
        for index in tokens.outermost(range.clone()) {
            if tokens.is(index, "UNION EXCEPT INTERSECT") {
                self.add_branch(tokens, start..index)?;
                start = tokens.skip_one(index + 1, "ALL");
                self.compares_rows |= start == index + 1;
            }
        }
        self.add_branch(tokens, start..range.end)
    }

    fn add_branch(&mut self, tokens: &Tokens, branch: Range<usize>) -> Option<()> {
        if tokens.is(branch.start, "SELECT") {
            self.selects.push(Select::read(tokens, branch));
            return Some(());
        }
        let end = tokens.after_group(branch.start);
        if !tokens.is(branch.start, "(") || (end < branch.end && !tokens.is(end, "ORDER FOR")) {
            return None;
        }
        self.add(tokens, branch.start + 1..end - 1)
    }
}

impl Select {
    fn read(tokens: &Tokens, range: Range<usize>) -> Self {
        let keyword = range.start;
        let mut start = tokens.skip_one(keyword + 1, "DISTINCT ALL");
        if tokens.is(start, "TOP") {
            let after_amount = tokens.after_group(start + 1).max(start + 2);
            start =
                tokens.skip_sequence(tokens.skip_one(after_amount, "PERCENT"), &["WITH", "TIES"]);
        }
        let ends_list = |&index: &usize| {
            tokens.is(index, "FROM WHERE GROUP HAVING ORDER FOR")
                && !tokens.follows(index, "WITHIN DISTINCT")
        };
        let items_end = tokens
            .outermost(start..range.end)
            .find(ends_list)
            .unwrap_or(range.end);
        let items = tokens.items(start..items_end).into_iter();
        Self {
            is_distinct: tokens.is(keyword + 1, "DISTINCT"),
            items: items.map(|item| Item::read(tokens, item)).collect(),
            clauses: Span::of(items_end..range.end),
            span: Span::of(range),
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
        let inner = tokens.unwrapped(value.clone());
        let form = if tokens.is(last, "*") {
            Form::Star
        } else if tokens.is_name(inner.start) && tokens.dotted_name(inner.start).1 == inner.end {
            Form::Column
        } else if inner != value && tokens.is(inner.start, "SELECT") {
            Form::Subquery
        } else if inner.len() == 1 && tokens.is(inner.start, "NULL") {
            Form::Null
        } else {
            Form::Expression
        };
        let (output, value) = match form {
            Form::Column => (alias.or(Some(inner.end - 1)), inner),
            _ => (alias, value),
        };
        Self {
            output: output.map(Span::at),
            value: Span::of(value),
            form,
        }
    }
}
