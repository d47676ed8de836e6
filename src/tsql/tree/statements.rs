//! What each kind of statement has of queries and expressions.

use super::nodes::{Change, Entry, Expr, Form, Join, Query, Table, Tree, Work};
use super::reader::Reader;
use crate::tsql::outline::Outline;
use crate::tsql::span::Span;
use crate::tsql::statement::{Action, Dml, Flow, InsertedRows, Kind, Statement};

impl Outline {
    /// `None` if any part of the statement is not understood.
    pub fn tree(&self, statement: &Statement) -> Option<Tree> {
        let own = statement.verb.through(statement.span);
        let work = match &statement.kind {
            Kind::Query { .. } => Work::Query(self.query(own)?),
            Kind::Dml(dml) => {
                let rest = own.after(dml.target.span);
                Work::Change(self.read_all(rest, |reader| reader.change(dml))?.into())
            }
            Kind::Flow(Flow::If | Flow::While) => {
                Work::Condition(self.read_all(own.after(statement.verb), Reader::expression)?)
            }
            _ => Work::Values(self.read_all(own, Reader::subqueries)?),
        };
        self.with_ctes(statement.span, work)
    }

    /// That of the view or the inline function which it defines.
    pub fn module_tree(&self) -> Option<Tree> {
        let whole = self.module()?.1.query?;
        let main = self
            .ctes()
            .last()
            .map_or(whole, |cte| whole.after(cte.body));
        self.with_ctes(whole, Work::Query(self.query(main)?))
    }

    /// `None` unless these tokens are a query that is understood.
    pub fn query(&self, span: Span) -> Option<Query> {
        self.read_all(span, Reader::query)
    }

    fn with_ctes(&self, span: Span, work: Work) -> Option<Tree> {
        let first = self.ctes().partition_point(|cte| cte.name.is_before(span));
        let own = span.select(self.ctes(), |cte| cte.name);
        let mut ctes = Vec::new();
        for (position, cte) in (first..).zip(own) {
            ctes.push((position, self.query(cte.body)?));
        }
        Some(Tree { ctes, work })
    }

    fn read_all<'a, T>(
        &'a self,
        span: Span,
        read: impl FnOnce(&mut Reader<'a>) -> Option<T>,
    ) -> Option<T> {
        let mut reader = Reader::new(&self.tokens, span);
        let all = read(&mut reader)?;
        reader.is_done().then_some(all)
    }
}

impl Reader<'_> {
    /// Each query that no other holds, but for the bodies of CTEs.
    fn subqueries(&mut self) -> Option<Vec<Query>> {
        let mut queries = Vec::new();
        while !self.is_done() {
            if self.sees_query() && self.tokens.follows(self.at, "AS") {
                self.skip_group();
            } else if self.sees("SELECT") {
                queries.push(self.query()?);
            } else if self.sees_query() {
                queries.push(self.enclosed(Self::query)?);
            } else {
                self.at += 1;
            }
        }
        Some(queries)
    }

    /// Reads on from the end of its target's name.
    fn change(&mut self, dml: &Dml) -> Option<Change> {
        let mut change = Change {
            target: dml.target.clone(),
            from: Vec::new(),
            assignments: Vec::new(),
            inserted: None,
            filter: None,
            conditions: Vec::new(),
            output: Vec::new(),
        };
        self.skip_hints();
        match dml.action {
            Action::Insert => {
                let columns = self.listed_columns()?;
                self.output(&mut change)?;
                let rows = match dml.rows? {
                    InsertedRows::Query(_) => Table::Query(self.query()?),
                    InsertedRows::Values(_) => self.inserted_values()?,
                    InsertedRows::Procedure(_) => Table::Values(Vec::new()),
                };
                change.inserted = Some((columns, rows));
            }
            Action::Merge => {
                self.merge(&mut change)?;
                self.output(&mut change)?;
            }
            Action::Update | Action::Delete => {
                self.assignments(&mut change)?;
                self.output(&mut change)?;
                change.from = self.after(&["FROM"], Self::entries)?.unwrap_or_default();
                change.filter = self.after(&["WHERE"], Self::expression)?;
            }
        }
        self.skip_ending()?;
        Some(change)
    }

    fn listed_columns(&mut self) -> Option<Vec<Span>> {
        if !self.sees("(") || self.sees_query() {
            return Some(Vec::new());
        }
        self.enclosed(|reader| reader.list(|reader| Some(reader.name().span.last())))
    }

    fn inserted_values(&mut self) -> Option<Table> {
        if self.takes_all(&["DEFAULT", "VALUES"]) {
            return Some(Table::Values(Vec::new()));
        }
        self.values()
    }

    fn assignments(&mut self, change: &mut Change) -> Option<()> {
        let assignments = self.after(&["SET"], |reader| reader.list(Self::assignment))?;
        change.assignments.extend(assignments.unwrap_or_default());
        Some(())
    }

    fn assignment(&mut self) -> Option<(Option<Expr>, Expr)> {
        let tokens = self.tokens;
        if tokens.is_variable(self.at) {
            self.at += 1;
            self.assignment_sign()?;
            // `SET @variable = column = value` sets the column too.
            if !self.sees_name() || !self.sees_assignment(tokens.dotted_name(self.at).1) {
                return Some((None, self.value()?));
            }
        }
        let name = self.name();
        let column = Expr {
            span: name.span,
            form: Form::Column(name.parts),
        };
        self.assignment_sign()?;
        Some((Some(column), self.value()?))
    }

    fn output(&mut self, change: &mut Change) -> Option<()> {
        while self.takes("OUTPUT") {
            change.output.extend(self.list(Self::item)?);
            if self.takes("INTO") {
                self.name();
                self.listed_columns()?;
            }
        }
        Some(())
    }

    fn merge(&mut self, change: &mut Change) -> Option<()> {
        let target = self.naming(Table::Named(change.target.clone()))?;
        self.require("USING")?;
        let mut source = Entry::of(Table::Group(self.joined()?));
        self.require("ON")?;
        source.join = Join::Full;
        source.on = Some(self.expression()?);
        change.from = vec![target, source];
        while self.takes("WHEN") {
            self.takes("NOT");
            self.require("MATCHED")?;
            self.takes_all(&["BY", "TARGET SOURCE"]);
            change
                .conditions
                .extend(self.after(&["AND"], Self::expression)?);
            self.require("THEN")?;
            if self.takes("INSERT") {
                change.inserted = Some((self.listed_columns()?, self.inserted_values()?));
            } else {
                self.require("UPDATE DELETE")?;
                self.assignments(change)?;
            }
        }
        Some(())
    }
}
