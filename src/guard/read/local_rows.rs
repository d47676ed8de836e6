//! Changing the rows of temporary tables and table variables.
//!
//! The word after `UPDATE` is not always a table. It may be an alias from the statement's `FROM`
//! or a CTE, and either may be named `#t`. A change passes only if every reading of it is local.

use std::collections::HashMap;

use super::local_tables::why_not_local;
use crate::guard::names::sources_in;
use crate::guard::refusal::Reason;
use crate::text::same_name;
use crate::tsql::{
    Action, Dml, Doubt, Mention, Outline, Role, Rows, Span, Statement, Word, may_be_same,
};

/// In bytes. No name is longer.
const LONGEST_NAME: usize = 512;
/// These can name a table that is not listed among a text's sources.
const HIDE_A_TABLE: &str = "nodes OPENXML";

struct Change<'a> {
    outline: &'a Outline,
    statement: &'a Statement,
    dml: &'a Dml,
    /// The last part of its target's name.
    target: &'a str,
}

/// The `EXEC` of an `INSERT … EXEC` is a statement of its own, with its own rules.
pub fn check(outline: &Outline, statement: &Statement, dml: &Dml) -> Result<(), Reason> {
    let target = dml.target.last();
    if matches!(dml.doubt, Some(Doubt::MisplacedSet(_))) || target.len() > LONGEST_NAME {
        return Err(Reason::NotAStatement);
    }
    Change {
        outline,
        statement,
        dml,
        target,
    }
    .require_local()
}

impl Change<'_> {
    fn require_local(&self) -> Result<(), Reason> {
        let target = &self.dml.target;
        let storage = self.statement.storage();
        if storage.is_some_and(|into| self.may_be_cte(into.target.last())) {
            return Err(Reason::DisguisedTarget);
        }
        if target.is_local() {
            let is_disguise = self.may_be_cte(self.target) || self.may_define_alias();
            return if is_disguise {
                Err(Reason::DisguisedTarget)
            } else {
                Ok(())
            };
        }
        let may_be_alias =
            target.alone().is_some() && matches!(self.dml.action, Action::Update | Action::Delete);
        let is_local = if !may_be_alias {
            false
        } else if self.may_be_cte(self.target) {
            self.changes_local_cte()
        } else {
            !self.names_a_real_table() && self.is_alias_of_local_rows()
        };
        if is_local {
            Ok(())
        } else {
            Err(why_not_local(target, Reason::ChangesRows))
        }
    }

    fn after_target(&self) -> Span {
        self.statement.span.after(self.dml.target.span)
    }

    fn may_be_cte(&self, name: &str) -> bool {
        let mut ctes = self.statement.ctes.iter();
        ctes.any(|cte| may_be_same(&self.outline.name(cte.name), name))
    }

    /// The words among these tokens that some collation could take for the target, but for qualifiers.
    fn namesakes_in(&self, span: Span) -> impl Iterator<Item = Word<'_>> {
        let words = self.outline.words(span);
        words.filter(|word| !word.is_qualifier() && may_be_same(&word.name(), self.target))
    }

    fn source_at(&self, word: Word) -> Option<&Mention> {
        let mention = self.outline.mention_at(word.span());
        mention.filter(|mention| mention.role == Role::Source)
    }

    /// Whether something in the statement may take the target's name for another table.
    fn may_define_alias(&self) -> bool {
        // The aliases in an INSERT's query cannot be its target.
        if self.dml.action == Action::Insert {
            return false;
        }
        // A real table can be named [@t], but none can be named [#t].
        self.namesakes_in(self.after_target()).any(|word| {
            self.dml.target.is_variable
                || !(word.is_surely_no_alias() || self.source_at(word).is_some())
        })
    }

    /// Whether a table in the statement that is not local has the target's name, or has it as an alias.
    fn names_a_real_table(&self) -> bool {
        let is_target = |name: &str| same_name(name, self.target);
        let mut real =
            sources_in(self.outline, self.after_target()).filter(|table| !table.name.is_local());
        real.any(|table| {
            is_target(table.name.last())
                || table
                    .alias
                    .is_some_and(|alias| is_target(&self.outline.name(alias)))
        })
    }

    /// Whether the statement's own `FROM` gives the target's name to a local table, or to a query over such.
    fn is_alias_of_local_rows(&self) -> bool {
        let outline = self.outline;
        let from = self.dml.from.unwrap_or_default();
        // A pivot takes the aliases before it out of scope.
        if outline.find(from, &["PIVOT UNPIVOT"]).is_some() {
            return false;
        }
        // Under a case-sensitive collation, another spelling would be a real table.
        let is_target = |alias: Span| outline.name(alias) == self.target;
        let mut sources = outline.sources_in(from).into_iter();
        let Some(source) =
            sources.find(|it| !it.is_in_parentheses && it.alias.is_some_and(is_target))
        else {
            return false;
        };
        match source.rows {
            Rows::Named(table) => table.name.is_local() && !self.may_be_cte(table.name.last()),
            Rows::Variable(variable) => !self.may_be_cte(outline.text(variable)),
            Rows::Query(query) => {
                self.statement.ctes.is_empty() && self.reads_only(query, |_| false)
            }
        }
    }

    /// Whether the target is a CTE, and all the CTEs read nothing but local tables.
    fn changes_local_cte(&self) -> bool {
        let Statement {
            ctes, span, verb, ..
        } = self.statement;
        let bodies: HashMap<String, Span> = ctes
            .iter()
            .map(|cte| (self.outline.name(cte.name), cte.body))
            .collect();
        let is_earlier_cte = |mention: &Mention| {
            let body = mention.name.alone().and_then(|name| bodies.get(name));
            !mention.has_parentheses && body.is_some_and(|body| body.is_before(mention.name.span))
        };
        // In its own FROM, the name must mean the CTE and nothing else.
        let mut namesakes = self.namesakes_in(self.dml.from.unwrap_or_default());
        self.outline
            .mention_at(self.dml.target.span)
            .is_some_and(is_earlier_cte)
            && namesakes.all(|word| self.source_at(word).is_some_and(is_earlier_cte))
            && self.reads_only(span.until(*verb), is_earlier_cte)
    }

    /// Whether each table that these tokens read is local, or is one that `is_known` accepts.
    fn reads_only(&self, span: Span, is_known: impl Fn(&Mention) -> bool) -> bool {
        self.outline.find(span, &[HIDE_A_TABLE]).is_none()
            && sources_in(self.outline, span).all(|table| table.name.is_local() || is_known(table))
    }
}
