//! Queries, their selects, and the clauses of those.

use super::nodes::{Branch, Call, Expr, Form, Item, Query, Select};
use super::reader::Reader;
use crate::tsql::name::Name;

impl Reader<'_> {
    pub fn query(&mut self) -> Option<Query> {
        let mut branches = vec![self.branch()?];
        let mut compares_rows = false;
        while self.takes("UNION EXCEPT INTERSECT") {
            compares_rows |= !self.takes("ALL");
            branches.push(self.branch()?);
        }
        let order_by = self.order_by()?;
        let has_offset = self.sees("OFFSET");
        let serializes = self.skip_ending()?;
        Some(Query {
            branches,
            compares_rows,
            order_by,
            has_offset,
            serializes,
        })
    }

    /// Steps over `OFFSET`, `FOR` and `OPTION`, and gives whether it met `FOR JSON` or `FOR XML`.
    pub fn skip_ending(&mut self) -> Option<bool> {
        if !self.sees("OFFSET FOR OPTION") {
            return Some(false);
        }
        let tokens = self.tokens;
        let end = tokens.find_outermost(self.at..self.end, ")");
        let ending = self.at..end.unwrap_or(self.end);
        self.at = ending.end;
        // A subquery here could read a table.
        if tokens.find(ending.clone(), "SELECT").is_some() {
            return None;
        }
        let mut own = tokens.outermost(ending);
        Some(own.any(|index| tokens.reads(index, &["FOR", "XML JSON"])))
    }

    fn branch(&mut self) -> Option<Branch> {
        if self.takes("SELECT") {
            Some(Branch::Select(self.select()?.into()))
        } else {
            Some(Branch::Query(self.enclosed(Self::query)?))
        }
    }

    fn select(&mut self) -> Option<Select> {
        let is_distinct = self.takes("DISTINCT");
        self.takes("ALL");
        let mut others = Vec::new();
        let has_top = self.top(&mut others)?;
        let items = self.list(Self::item)?;
        let into = self.after(&["INTO"], |reader| Some(reader.name()))?;
        let from = self.after(&["FROM"], Self::entries)?.unwrap_or_default();
        let filter = self.after(&["WHERE"], Self::expression)?;
        let mut group_by = Vec::new();
        if self.takes_all(&["GROUP", "BY"]) {
            self.takes("ALL");
            self.list(|reader| reader.grouping(&mut group_by))?;
            self.takes_all(&["WITH", "ROLLUP CUBE"]);
        }
        let having = self.after(&["HAVING"], Self::expression)?;
        if self.takes("WINDOW") {
            others.extend(self.list(Self::named_window)?);
        }
        Some(Select {
            is_distinct,
            has_top,
            items,
            into,
            from,
            filter,
            group_by,
            having,
            others,
        })
    }

    /// Whether there is one that may leave rows out. Its amount goes to `others`.
    pub fn top(&mut self, others: &mut Vec<Expr>) -> Option<bool> {
        if !self.takes("TOP") {
            return Some(false);
        }
        let is_hundred = |at| self.tokens.text(at) == "100";
        let has_all =
            is_hundred(self.at) || (is_hundred(self.at + 1) && self.tokens.is(self.at + 2, ")"));
        if self.sees_query() {
            let start = self.at;
            let query = self.enclosed(Self::query)?;
            others.push(self.since(start, Form::Subquery(query.into())));
        } else if self.sees("(") {
            others.push(self.enclosed(Self::value)?);
        } else {
            self.at += 1;
        }
        let is_percent = self.takes("PERCENT");
        self.takes_all(&["WITH", "TIES"]);
        Some(!(is_percent && has_all))
    }

    pub fn name(&mut self) -> Name {
        let name = Name::read(self.tokens, self.at);
        self.at = name.span.end;
        name
    }

    pub fn item(&mut self) -> Option<Item> {
        let tokens = self.tokens;
        let sets_variable = tokens.is_variable(self.at) && self.sees_assignment(self.at + 1);
        let mut name = None;
        if sets_variable {
            name = Some(tokens.text(self.at).to_owned());
            self.at += 1;
            self.assignment_sign()?;
        } else if tokens.is(self.at + 1, "=") {
            name = Some(self.alias()?);
            self.at += 1;
        }
        // A `*` is followed by no operator.
        let value = if self.takes("*") {
            self.since(self.at - 1, Form::Star(Vec::new()))
        } else {
            self.value()?
        };
        if self.takes("AS") {
            name = Some(self.alias()?);
        } else if name.is_none() {
            name = self.alias();
        }
        Some(Item {
            value,
            name,
            sets_variable,
        })
    }

    pub fn sees_assignment(&self, at: usize) -> bool {
        self.tokens
            .is(self.tokens.skip_one(at, "+ - * / % & | ^"), "=")
    }

    /// `=`, or one such as `+=`.
    pub fn assignment_sign(&mut self) -> Option<()> {
        self.takes("+ - * / % & | ^");
        self.require("=")
    }

    /// Adds the keys of one item of a `GROUP BY`, however `ROLLUP` and its kind combine them.
    fn grouping(&mut self, keys: &mut Vec<Expr>) -> Option<()> {
        if self.sees_all(&["ROLLUP CUBE", "("]) {
            self.at += 1;
        } else if !self.takes_all(&["GROUPING", "SETS"]) {
            let after_group = self.tokens.after_group(self.at);
            let is_list = self.sees("(") && !self.tokens.is(after_group, "+ - * / % & | ^ COLLATE");
            if !is_list {
                keys.push(self.value()?);
                return Some(());
            }
        }
        if !self.takes_all(&["(", ")"]) {
            self.enclosed(|reader| reader.list(|reader| reader.grouping(keys)))?;
        }
        Some(())
    }

    fn named_window(&mut self) -> Option<Expr> {
        let start = self.at;
        self.word()?;
        self.require("AS")?;
        let mut call = Call::of("WINDOW", Vec::new());
        call.has_window = true;
        self.enclosed(|reader| reader.window(&mut call))?;
        Some(self.since(start, Form::Call(call.into())))
    }
}
