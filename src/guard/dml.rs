//! Proof that a statement is exactly one INSERT, UPDATE, DELETE or MERGE, and what it targets.

use std::sync::Arc;

use super::names::{self, Allowlist, sources_in};
use super::refusal::{Reason, Verdict};
use super::strays::Strays;
use crate::text::same_name;
use crate::tsql::{
    self, Action, Cte, Doubt, Edits, Form, InsertedRows, Mention, ObjectName, Outline, Query, Rows,
    Source, Span, Statement, is_ordinary, quote,
};

/// The statement's own `OUTPUT` clause.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OwnOutput {
    Returned,
    /// With `INTO`, of which a statement can have only one.
    Stored,
}

/// One statement that changes rows, accepted by the guard. Nothing else can build one.
#[derive(Debug, Clone)]
pub struct Dml {
    pub action: Action,
    /// What it can do to a row. Only a MERGE has several.
    pub events: Vec<Action>,
    /// The table behind any alias or CTE.
    pub target: ObjectName,
    /// False where a CTE or a derived table could give the table's columns other names.
    pub is_direct: bool,
    pub has_top: bool,
    /// Whether it is an UPDATE or a DELETE with nothing that picks its rows.
    pub is_unfiltered: bool,
    /// Whether it has `NEXT VALUE FOR`, or is an `INSERT … VALUES`, whose defaults may. SQL Server
    /// allows no `TOP` beside that.
    pub may_use_sequence: bool,
    pub has_ctes: bool,
    /// Whether an UPDATE or a DELETE has a `FROM` of its own.
    pub is_joined: bool,
    /// Whether that `FROM` gives its table an alias.
    pub is_aliased: bool,
    pub output: Option<OwnOutput>,
    /// The columns that an insert lists, if it lists any.
    pub inserted: Option<Vec<String>>,
    /// Every name that may be a column which an update sets.
    pub updated: Vec<String>,
    pub selection: Option<Selection>,
    text: Text,
}

/// The parts of a query that would find the rows which a statement changes.
#[derive(Debug, Clone)]
pub struct Selection {
    pub ctes: String,
    /// What follows `FROM`.
    pub source: String,
    /// The target's name in that query, where a join may give one of its rows several times.
    pub joined_as: Option<String>,
}

/// A statement's place in its batch, and the places in it that take our clauses.
#[derive(Debug, Clone)]
struct Text {
    outline: Arc<Outline>,
    span: Span,
    verb: Span,
    output_place: Span,
    edits: Edits,
}

/// A statement while its target is worked out.
struct Reading<'a> {
    outline: &'a Outline,
    statement: &'a Statement,
    dml: &'a tsql::Dml,
    /// Its target as it is written.
    written: ObjectName,
    /// Those of its own `FROM`. The aliases in a subquery mean nothing outside it.
    sources: Vec<Source<'a>>,
}

impl Dml {
    pub(super) fn check(
        outline: &Arc<Outline>,
        statement: &Statement,
        dml: &tsql::Dml,
        strays: &Strays,
        allowlist: Allowlist,
    ) -> Verdict<Self> {
        let reading = Reading {
            outline,
            statement,
            dml,
            written: names::target(&dml.target, allowlist)?,
            sources: outline.sources_in(dml.from.unwrap_or_default()),
        };
        reading.require_one_change(strays)?;
        names::require_all_allowed(outline, statement.span, allowlist)?;

        let named = reading.behind_alias();
        let cte = reading.cte_called(&named);
        let has_filter = dml.filter.is_some()
            || dml.has_join_condition
            || cte.is_some_and(|cte| outline.find(cte.body, &["WHERE ON"]).is_some());

        let (target, is_direct) = match cte.and_then(|cte| table_behind(outline, cte)) {
            Some((table, is_direct)) => (table.name.object(), is_direct),
            None => (named, cte.is_none() && !reading.is_derived_table()),
        };
        let has_alias =
            |table: &Mention| table.alias.is_some() && same_name(table.name.last(), &target.name);
        Ok(Self {
            action: dml.action,
            events: dml.events.clone(),
            is_direct,
            has_top: dml.has_top,
            is_unfiltered: matches!(dml.action, Action::Update | Action::Delete) && !has_filter,
            may_use_sequence: matches!(dml.rows, Some(InsertedRows::Values(_)))
                || outline
                    .find(statement.span, &["NEXT", "VALUE", "FOR"])
                    .is_some(),
            has_ctes: statement.span.first() != statement.verb,
            is_joined: dml.from.is_some(),
            is_aliased: reading.own_tables().any(has_alias),
            target,
            output: dml.output.as_ref().map(|output| match output.into {
                Some(_) => OwnOutput::Stored,
                None => OwnOutput::Returned,
            }),
            inserted: dml.inserted.clone(),
            updated: dml.assigned.clone(),
            selection: reading.selection(),
            text: Text {
                outline: outline.clone(),
                span: statement.span,
                verb: statement.verb,
                output_place: dml.output_place,
                edits: Edits::default(),
            },
        })
    }

    /// The same statement, which is sent with these edits.
    pub(super) fn edited(mut self, edits: Edits) -> Self {
        self.text.edits = edits;
        self
    }

    pub fn inserts(&self) -> bool {
        self.events.contains(&Action::Insert)
    }

    /// The same statement, with the table's name before each of its `columns` in the values of a `SET`.
    pub fn with_qualified(&self, columns: &[&str]) -> Self {
        let mut dml = self.clone();
        if self.action != Action::Update || self.is_joined {
            return dml;
        }
        let Text {
            outline,
            verb,
            output_place,
            edits,
            ..
        } = &mut dml.text;
        for name in outline.bare_names_in_values(verb.through(*output_place)) {
            if columns
                .iter()
                .any(|column| same_name(column, &outline.name(name)))
            {
                edits.replace(
                    name,
                    format!(" {}.{} ", quote(&self.target.name), outline.text(name)),
                );
            }
        }
        dml
    }

    /// Its text, with a `TOP` and an `OUTPUT … INTO` clause of ours. Either may be empty.
    pub fn with(&self, top: &str, output: &str) -> String {
        let text = &self.text;
        let mut edits = text.edits.clone();
        for (place, clause) in [(text.verb, top), (text.output_place, output)] {
            if !clause.is_empty() {
                edits.insert_after(place, &format!(" {clause} "));
            }
        }
        text.outline.edited_sql(text.span, &edits)
    }
}

impl<'a> Reading<'a> {
    fn require_one_change(&self, strays: &Strays) -> Verdict {
        if let Some(stray) = strays.within(self.statement.span).first() {
            return Err(Reason::NotOneWrite.at(stray.span()));
        }
        if let Some(InsertedRows::Procedure(keyword)) = self.dml.rows {
            return Err(Reason::NotOneWrite.at(keyword));
        }
        // A CTE could take a local table's name, and lead to a real one.
        let may_hide_table = |cte: &Cte| !self.outline.name(cte.name).starts_with(is_ordinary);
        if let Some(into) = self.statement.storage()
            && (!into.target.is_local() || self.statement.ctes.iter().any(may_hide_table))
        {
            return Err(Reason::NotOneWrite.at(into.keyword));
        }
        match self.dml.doubt {
            Some(Doubt::MisplacedSet(keyword)) => Err(Reason::NotOneWrite.at(keyword)),
            Some(Doubt::SecondQuery(start)) => Err(Reason::SecondStatement.at(start)),
            None => Ok(()),
        }
    }

    fn own_tables(&self) -> impl Iterator<Item = &'a Mention> {
        self.sources.iter().filter_map(|source| match source.rows {
            Rows::Named(table) => Some(table),
            Rows::Query(_) | Rows::Variable(_) => None,
        })
    }

    fn is_targets_name(&self, alias: Span) -> bool {
        same_name(&self.outline.name(alias), &self.written.name)
    }

    /// The target, or the table that it is an alias of: `UPDATE o SET … FROM Orders o` writes to Orders.
    fn behind_alias(&self) -> ObjectName {
        let has_it =
            |table: &&Mention| table.alias.is_some_and(|alias| self.is_targets_name(alias));
        match self.own_tables().find(has_it) {
            Some(table) if self.written.schema.is_none() => table.name.object(),
            _ => self.written.clone(),
        }
    }

    fn cte_called(&self, name: &ObjectName) -> Option<&'a Cte> {
        let is_it = |cte: &&Cte| {
            name.schema.is_none() && same_name(&self.outline.name(cte.name), &name.name)
        };
        self.statement.ctes.iter().find(is_it)
    }

    /// Whether the target is the alias of a derived table.
    fn is_derived_table(&self) -> bool {
        let mut derived = self
            .sources
            .iter()
            .filter(|source| matches!(source.rows, Rows::Query(_)));
        derived.any(|source| {
            source
                .alias
                .is_some_and(|alias| self.is_targets_name(alias))
        })
    }

    fn selection(&self) -> Option<Selection> {
        let Self {
            outline,
            statement,
            dml,
            ..
        } = self;
        if dml.has_top || dml.action == Action::Merge {
            return None;
        }
        let target = outline.sql(dml.target.span.through(dml.hints));
        let mut joined_as = None;
        let source = if dml.action == Action::Insert {
            let (InsertedRows::Values(rows) | InsertedRows::Query(rows)) = dml.rows? else {
                return None;
            };
            format!(
                "({}) AS mcp_source {}",
                outline.sql(rows),
                outline.sql(dml.column_list)
            )
        } else if let Some(from) = dml.from {
            let is_target = |table: &&Mention| {
                self.is_targets_name(table.name.span.last())
                    || table.alias.is_some_and(|alias| self.is_targets_name(alias))
            };
            let listed = self.own_tables().find(is_target);
            let alias = listed
                .and_then(|table| table.alias)
                .map(|alias| outline.name(alias));
            joined_as = Some(quote(alias.as_ref().unwrap_or(&self.written.name)));
            match listed {
                Some(_) => outline.sql(from),
                None => format!("{target}, {}", outline.sql(from)),
            }
        } else {
            format!("{target} {}", outline.sql(dml.filter.unwrap_or_default()))
        };
        Some(Selection {
            ctes: outline.sql(statement.span.until(statement.verb)),
            source,
            joined_as,
        })
    }
}

/// The table that a change to a CTE reaches, through any earlier ones. It is direct if its columns keep their
/// names on the way.
fn table_behind<'a>(outline: &'a Outline, mut cte: &'a Cte) -> Option<(&'a Mention, bool)> {
    let mut is_direct = true;
    loop {
        is_direct &= sources_in(outline, cte.body).count() == 1 && keeps_column_names(outline, cte);
        // A subquery in the CTE's list of columns comes before its own FROM.
        let table =
            sources_in(outline, cte.body).min_by_key(|table| outline.depth(table.name.span))?;
        match table.cte.map(|position| &outline.ctes()[position]) {
            Some(earlier) if earlier.body.is_before(cte.body) => cte = earlier,
            _ => return Some((table, is_direct)),
        }
    }
}

/// Whether a CTE is one query that starts with `SELECT *`, and has no list of names before its `AS`.
fn keeps_column_names(outline: &Outline, cte: &Cte) -> bool {
    let find_select = |span| outline.find(span, &["SELECT"]);
    let has_one_query =
        find_select(cte.body).is_some_and(|first| find_select(cte.body.after(first)).is_none());
    let starts_with_star = |query: Query| {
        let first = query.first_select().items.first();
        first.is_some_and(|item| matches!(item.value.form, Form::Star(_)))
    };
    has_one_query && cte.columns.is_empty() && outline.query(cte.body).is_some_and(starts_with_star)
}
