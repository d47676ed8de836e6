//! The entries of a FROM clause.

use super::nodes::{Entry, Expr, Form, Join, Pivot, Table};
use super::reader::Reader;
use crate::tsql::clauses::Clauses;
use crate::tsql::clues::shreds_xml;
use crate::tsql::keywords::{FUNCTIONS_WITH_COLUMNS, STRONG_LOCK_HINTS, WEAK_TABLE_HINTS, listed};
use crate::tsql::span::Span;

const JOIN_HINTS: &str = "LOOP HASH MERGE REMOTE";

impl Reader<'_> {
    pub fn entries(&mut self) -> Option<Vec<Entry>> {
        let mut entries = Vec::new();
        for mut joined in self.list(Self::joined)? {
            // An outer join reaches no further back than the comma.
            if entries.is_empty() || joined.len() == 1 {
                entries.append(&mut joined);
            } else {
                entries.push(Entry::of(Table::Group(joined)));
            }
        }
        Some(entries)
    }

    pub fn joined(&mut self) -> Option<Vec<Entry>> {
        let first = self.entry()?;
        self.joins_after(vec![first])
    }

    fn joins_after(&mut self, mut entries: Vec<Entry>) -> Option<Vec<Entry>> {
        loop {
            if self.sees("PIVOT UNPIVOT") {
                let pivot = self.pivot(entries)?;
                return self.deeper(|reader| reader.joins_after(vec![pivot]));
            }
            let Some((join, has_condition)) = self.join() else {
                return Some(entries);
            };
            let is_applied = self.tokens.follows(self.at, "APPLY");
            let mut entry = self.entry()?;
            entry.is_applied = is_applied;
            // In `a JOIN b JOIN c ON … ON …`, the later join is made first.
            if has_condition && !self.sees("ON") {
                let group = self.deeper(|reader| reader.joins_after(vec![entry]))?;
                entry = Entry::of(Table::Group(group));
            }
            entry.join = join;
            if has_condition {
                self.require("ON")?;
                entry.on = Some(self.expression()?);
            }
            entries.push(entry);
        }
    }

    /// With whether it has an `ON`.
    fn join(&mut self) -> Option<(Join, bool)> {
        if self.takes_all(&["CROSS", "JOIN APPLY"]) {
            return Some((Join::Inner, false));
        }
        if self.takes_all(&["OUTER", "APPLY"]) {
            return Some((Join::Left, false));
        }
        let kinds = [
            ("LEFT", Join::Left),
            ("RIGHT", Join::Right),
            ("FULL", Join::Full),
            ("INNER JOIN", Join::Inner),
        ];
        let (_, join) = kinds.into_iter().find(|(words, _)| self.sees(words))?;
        self.takes("LEFT RIGHT FULL INNER");
        self.takes("OUTER");
        self.takes(JOIN_HINTS);
        self.takes("JOIN");
        Some((join, true))
    }

    fn entry(&mut self) -> Option<Entry> {
        let table = if self.sees_query() {
            Table::Query(self.enclosed(Self::query)?)
        } else if self.sees_all(&["(", "VALUES"]) {
            self.enclosed(Self::values)?
        } else if self.sees("(") {
            return Some(Entry::of(Table::Group(self.enclosed(Self::joined)?)));
        } else if self.takes_all(&["{", "oj"]) {
            let group = self.deeper(Self::joined)?;
            self.require("}")?;
            return Some(Entry::of(Table::Group(group)));
        } else {
            self.named_table()?
        };
        self.naming(table)
    }

    pub fn values(&mut self) -> Option<Table> {
        self.require("VALUES")?;
        let row = |reader: &mut Self| reader.enclosed(|reader| reader.list(Self::value));
        Some(Table::Values(self.list(row)?))
    }

    fn named_table(&mut self) -> Option<Table> {
        let tokens = self.tokens;
        self.takes("::");
        if self.is_done() || !(self.sees_name() || self.sees(".") || tokens.is_variable(self.at)) {
            return None;
        }
        // It is a method of a variable, as in `@doc.nodes(…)`.
        self.at += usize::from(tokens.is_variable(self.at) && tokens.is(self.at + 1, "."));
        let name = self.name();
        if !self.sees("(") || self.sees_hints() {
            let period = Clauses::read(tokens, name.span, false).period;
            self.at = self.at.max(period.end);
            return Some(Table::Named(name));
        }
        let mut arguments = self.call(name.last())?.arguments;
        if shreds_xml(tokens, &name) && !name.parts[0].is_empty() {
            arguments.push(Expr {
                span: Span::of(name.span.start..name.span.end - 2),
                form: Form::Column(name.parts[..name.parts.len() - 1].to_vec()),
            });
        }
        if listed(name.last(), FUNCTIONS_WITH_COLUMNS) && self.takes("WITH") {
            self.skip_group();
        }
        Some(Table::Function(name, arguments))
    }

    fn sees_hints(&self) -> bool {
        self.sees_all(&["(", WEAK_TABLE_HINTS]) || self.sees_all(&["(", STRONG_LOCK_HINTS])
    }

    pub fn skip_hints(&mut self) {
        if self.sees_all(&["WITH", "("]) {
            self.at += 1;
            self.skip_group();
        } else if self.sees_hints() {
            self.skip_group();
        }
    }

    /// Reads the alias after a table, and whatever goes with it.
    pub fn naming(&mut self, table: Table) -> Option<Entry> {
        let mut entry = Entry::of(table);
        self.skip_hints();
        let starts_clause = self.sees("USING OUTPUT")
            || (self.sees("WINDOW") && self.tokens.reads(self.at + 2, &["AS", "("]));
        if self.takes("AS") || (self.sees_name() && !starts_clause) {
            entry.alias = Some(self.alias()?);
            if self.sees("(") && !self.sees_hints() {
                entry.column_list = self.enclosed(|reader| reader.list(Self::alias))?;
            }
        }
        if self.takes("TABLESAMPLE") {
            self.takes("SYSTEM");
            self.skip_group();
            if self.takes("REPEATABLE") {
                self.skip_group();
            }
        }
        self.skip_hints();
        Some(entry)
    }

    fn pivot(&mut self, input: Vec<Entry>) -> Option<Entry> {
        let is_unpivot = self.sees("UNPIVOT");
        self.at += 1;
        let pivot = self.enclosed(|reader| {
            let value = reader.value()?;
            reader.require("FOR")?;
            let key = reader.value()?;
            reader.require("IN")?;
            Some(Pivot {
                input,
                is_unpivot,
                value,
                key,
                names: reader.enclosed(|reader| reader.list(Self::word))?,
            })
        })?;
        self.naming(Table::Pivot(pivot.into()))
    }
}
