//! The entries of a FROM clause, and what a change does to its target.

use super::keywords::WEAK_TABLE_HINTS;
use super::mention::{Lead, Mention, Role};
use super::name::Name;
use super::outline::Outline;
use super::span::Span;
use super::statement::{after_target, assigned_in, listed_columns};
use super::table_places;

pub struct Source<'a> {
    pub rows: Rows<'a>,
    pub alias: Option<Span>,
    /// The names that its columns take by position, with their parentheses.
    pub column_list: Span,
    /// Whether parentheses that group a join hold it.
    pub is_in_parentheses: bool,
}

#[derive(Clone, Copy)]
pub enum Rows<'a> {
    /// A table, a view, a function or a CTE.
    Named(&'a Mention),
    /// A derived table, with its parentheses.
    Query(Span),
    Variable(Span),
}

impl Outline {
    /// The sources of the query or the change whose clauses these are, without those of its subqueries.
    pub fn sources_in(&self, clauses: Span) -> Vec<Source<'_>> {
        let tokens = &self.tokens;
        let mut sources = Vec::new();
        let mut index = clauses.start;
        while index < clauses.end {
            let mut next = tokens.after_group(index).max(index + 1);
            let mut add = |rows, (alias, column_list)| {
                sources.push(Source {
                    rows,
                    alias,
                    column_list,
                    is_in_parentheses: tokens.depth(index) > self.depth(clauses),
                });
            };
            let span = Span::of(index..next);
            if let Some(mention) = self.mention_at(span).filter(|it| it.role == Role::Source) {
                add(
                    Rows::Named(mention),
                    (mention.alias, self.clauses(mention, true).column_list),
                );
            } else if self.is_unnamed_source(span) {
                let naming = self.naming_after(span);
                if tokens.is_variable(index) {
                    add(Rows::Variable(span), naming);
                } else if naming.0.is_some() || tokens.is(index + 1, "SELECT") {
                    add(Rows::Query(span), naming);
                } else {
                    // These parentheses only group a join.
                    next = index + 1;
                }
            }
            index = next;
        }
        sources
    }

    /// Whether a derived table or a table variable starts where this does.
    pub(super) fn is_unnamed_source(&self, span: Span) -> bool {
        self.found
            .unnamed_sources
            .binary_search(&span.first())
            .is_ok()
    }

    /// The alias that follows a derived table, and its list of columns.
    pub(super) fn naming_after(&self, source: Span) -> (Option<Span>, Span) {
        let alias = self.tokens.skip_one(source.end, "AS");
        if !self.tokens.is_name(alias) {
            return (None, Span::default());
        }
        let list = Span::of(alias + 1..self.tokens.after_group(alias + 1));
        (Some(Span::at(alias)), list)
    }

    /// Whether the parentheses after a table's name hold hints without a `WITH`, as in `t (NOLOCK)`.
    pub fn has_bare_hints(&self, source: &Mention) -> bool {
        self.tokens
            .reads(source.name.span.end, &["(", WEAK_TABLE_HINTS, ") ,"])
    }

    /// The names that the words just before them could make tables. They are found from the tokens alone, so
    /// they can check what has been done with the sources.
    pub fn possible_tables_in(&self, span: Span) -> impl Iterator<Item = Name> {
        let starts = table_places::find(&self.tokens).into_iter();
        starts
            .filter(move |start| span.range().contains(start))
            .map(|start| Name::read(&self.tokens, start))
    }

    /// Whether a derived table or a CTE's body holds it. No other subquery can be written to.
    pub fn is_in_table_expression(&self, span: Span) -> bool {
        let tokens = &self.tokens;
        let mut depth = self.depth(span);
        let mut earlier = (0..span.start).rev();
        while depth > 0 {
            let Some(opening) = earlier.find(|&at| tokens.depth(at) < depth) else {
                return true;
            };
            if self.is_unnamed_source(Span::at(opening)) || tokens.follows(opening, "AS") {
                return true;
            }
            depth -= 1;
        }
        false
    }

    /// The columns that are listed after a table's name. `None` if it has no list, so that values go by position.
    pub fn listed_columns(&self, table: &Mention) -> Option<Vec<String>> {
        let (hints, _) = after_target(&self.tokens, table.name.span);
        listed_columns(&self.tokens, hints.end)
    }

    /// Whether a target may get values for columns that the text does not name.
    pub fn is_filled_by_position(&self, target: &Mention) -> bool {
        let tokens = &self.tokens;
        match target.lead {
            Lead::Merge => {
                let rest = target.name.span.end..tokens.len();
                let mut own = rest.take_while(|&index| !tokens.is(index, ";"));
                own.any(|index| tokens.reads(index, &["THEN", "INSERT", "VALUES"]))
            }
            Lead::Insert | Lead::SelectInto | Lead::OutputInto => self
                .listed_columns(target)
                .is_none_or(|columns| columns.is_empty()),
            _ => false,
        }
    }

    /// Every name that may be a column which it sets.
    pub fn assigned_names(&self) -> Vec<String> {
        assigned_in(&self.tokens, self.all().range())
    }
}
