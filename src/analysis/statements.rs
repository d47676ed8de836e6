//! Whole scripts and modules, statement by statement.

use super::analyst::{Analyst, Text};
use super::catalog::{Catalog, Within};
use super::found::{Access, Analysis, Clause, How};
use super::relation::Relation;
use crate::tsql::{Flow, Outline, Query, Role, Span, Tree, Work, may_be_same};

impl Analysis {
    /// Of batches that run on one session, of which there is at least one. A module's body counts as statements.
    pub fn of(batches: &[&Outline], catalog: &dyn Catalog) -> Self {
        let mut analyst = Analyst::new(batches, catalog);
        let mut all = batches.iter().enumerate();
        let outcome = all.try_for_each(|(position, outline)| analyst.batch(position, outline));
        analyst.finish(outcome)
    }

    /// Of a view or an inline function, whose columns are not shown but handed on. They go by `names`
    /// if it lists them.
    pub fn of_view(outline: &Outline, names: &[String], catalog: &dyn Catalog) -> Self {
        let mut analyst = Analyst::new(&[outline], catalog);
        let outcome = analyst.module(names);
        analyst.finish(outcome)
    }
}

impl<'a> Analyst<'a> {
    fn finish(mut self, outcome: Option<()>) -> Analysis {
        self.found.is_cut_short = outcome.is_none();
        self.found
    }

    fn batch(&mut self, position: usize, outline: &'a Outline) -> Option<()> {
        self.text = Text::of(outline);
        self.place.text = Within::Batch(position);
        let statements = outline.statements();
        let has_loop = statements.iter().any(|it| it.is_flow(Flow::While));
        for statement in statements {
            self.deeper(|analyst| match outline.tree(statement) {
                Some(tree) => analyst.statement(&tree, has_loop),
                None => analyst.not_understood(statement.span),
            })?;
            self.place.statement += 1;
        }
        Some(())
    }

    fn module(&mut self, names: &[String]) -> Option<()> {
        let outline = self.text.outline;
        let tree = outline.module_tree();
        let Some((tree, Work::Query(query))) = tree.as_ref().map(|tree| (tree, &tree.work)) else {
            return self.not_understood(outline.all());
        };
        self.ctes(tree)?;
        let mut relation = self.rows_of(query)?;
        if outline.module().is_some_and(|(_, it)| it.lists_columns) {
            relation = self.renamed(relation, names)?;
        }
        self.found.outputs = relation.columns;
        self.found.other_outputs = relation.others;
        Some(())
    }

    fn statement(&mut self, tree: &Tree, has_loop: bool) -> Option<()> {
        self.ctes(tree)?;
        match &tree.work {
            Work::Query(query) => self.own_query(query),
            Work::Change(change) => self.change(change, has_loop),
            Work::Condition(condition) => self.filter(condition, &Clause::Other),
            Work::Values(queries) => queries.iter().try_for_each(|query| {
                let relation = self.rows_of(query)?;
                self.note_uses(&relation, &How::Passed)
            }),
        }
    }

    fn own_query(&mut self, query: &Query) -> Option<()> {
        let mut relation = self.query(query)?;
        let first = query.first_select();
        match &first.into {
            Some(table) if table.is_local() => {
                relation.block = None;
                self.keep_local(&table.last().to_lowercase(), relation)
            }
            Some(_) => self.note_uses(&relation, &How::Passed),
            None => {
                if !first.items.iter().any(|item| item.sets_variable) {
                    self.found.results.push(self.place.statement);
                }
                self.note_uses(&relation, &How::Shown)
            }
        }
    }

    /// A recursive one is read twice, so that the second time it sees its own rows.
    pub fn ctes(&mut self, tree: &Tree) -> Option<()> {
        let outline = self.text.outline;
        for (position, query) in &tree.ctes {
            let cte = &outline.ctes()[*position];
            let names = outline.names_in(cte.columns);
            let mentions = outline.mentions_in(cte.body);
            if mentions.iter().any(|it| it.cte == Some(*position)) {
                let anchor = self.deeper(|it| it.select(query.first_select(), None))?;
                self.define_cte(*position, anchor, &names)?;
                let once = self.rows_of(query)?;
                self.define_cte(*position, once, &names)?;
            }
            let relation = self.rows_of(query)?;
            self.define_cte(*position, relation, &names)?;
        }
        Some(())
    }

    fn define_cte(&mut self, position: usize, rows: Relation, names: &[String]) -> Option<()> {
        let relation = self.renamed(rows, names)?;
        self.text.ctes.insert(position, relation);
        Some(())
    }

    /// Takes each column that these tokens could mean for one that they use in any way.
    fn not_understood(&mut self, span: Span) -> Option<()> {
        let outline = self.text.outline;
        let mut relations: Vec<Relation> = self.locals.values().cloned().collect();
        for mention in outline.mentions_in(span) {
            if matches!(mention.role, Role::Source | Role::Target) && mention.cte.is_none() {
                let member = self.lone_table(&mention.name)?;
                self.found.sources[member.source].access = Access::Unsure;
                relations.push(member.relation);
            }
        }
        self.place.span = span;
        let names = outline.names_in(span);
        for relation in relations {
            self.spend(relation.values().count() * (names.len() + 1))?;
            for (column, value) in relation.columns {
                if outline.reads_unnamed() || names.iter().any(|it| may_be_same(it, &column)) {
                    self.note_reference(value, Access::Unsure)?;
                    self.note_use(value, How::Unsure)?;
                }
            }
            for value in relation.others {
                self.note_use(value, How::Unsure)?;
            }
        }
        Some(())
    }
}
