//! Keeps values that the caller chooses out of the stored columns that a rule masks. Their tokens
//! would show which rows of any other table hold the same values.
//!
//! A write cannot name a masked column that exists. So what is left is to make one with values in it,
//! to give such a name to a column or a table that has values, or to steer a default.

use std::cell::LazyCell;

use super::change::Change;
use super::state::{Judge, NewColumn, Reading};
use crate::config::{Mask, Rule};
use crate::privacy::blocked::{Cause, Result};
use crate::privacy::bypasses::outline_of;
use crate::privacy::definitions::{name_changes_in, renamed_in};
use crate::privacy::facts::Object;
use crate::privacy::known::{Resolved, Scope};
use crate::privacy::masks::Masked;
use crate::tsql::{Detail, Lead, Mention, Outline, Role, Statement, listed, may_be_same};

/// The caller has no say in what these give.
const UNSTEERED_CALLS: &str = "GETUTCDATE SYSDATETIME SYSUTCDATETIME SYSDATETIMEOFFSET NOW NEWID \
    NEWSEQUENTIALID SUSER_SNAME SUSER_NAME ORIGINAL_LOGIN USER_NAME";

impl NewColumn {
    pub fn refusal(&self) -> Cause {
        planted(&format!("{}.{}", self.table, self.name), &self.rule)
    }
}

impl<'a> Judge<'a> {
    /// The masked columns that a text makes empty. `script` is all that runs with it.
    pub(super) fn new_columns(
        &self,
        outline: &Outline,
        scope: Scope,
        script: &[&Outline],
    ) -> Result<Vec<NewColumn>> {
        let mut columns = Vec::new();
        if self.rules.masks.is_empty() {
            return Ok(columns);
        }
        self.require_no_masked_names(outline)?;
        // A sparse column can be filled through its table's column set.
        let may_be_sparse =
            LazyCell::new(|| script.iter().any(|outline| outline.has_word("SPARSE")));
        let given = LazyCell::new(|| self.columns_given_by(outline, scope, script));
        let copies = outline
            .mentions()
            .iter()
            .filter(|it| it.lead == Lead::SelectInto);
        for copy in copies.filter(|it| !it.name.last().starts_with('#')) {
            self.require_no_masked_copy(copy, given.as_deref())?;
        }
        for ddl in outline.statements().iter().filter_map(Statement::ddl) {
            let (Detail::Defines(definitions), [table]) = (&ddl.detail, &ddl.targets[..]) else {
                continue;
            };
            for definition in definitions
                .iter()
                .filter(|_| !table.last().starts_with('#'))
            {
                for name in &definition.names {
                    let Some(rule) = self.rule_on(&table.parts, name) else {
                        continue;
                    };
                    let column = NewColumn {
                        table: table.last().to_owned(),
                        name: name.clone(),
                        rule: rule.to_string(),
                    };
                    if *may_be_sparse || definition.gives_values {
                        return Err(column.refusal().into());
                    }
                    columns.push(column);
                }
            }
        }
        Ok(columns)
    }

    /// From the start of its script, a new column is kept from writes as one that exists is.
    pub(super) fn require_new_columns_unused(
        &self,
        reading: &Reading,
        mention: &Mention,
    ) -> Result<()> {
        let outline = reading.outline;
        let its = self.made_columns.iter();
        for column in its.filter(|it| may_be_same(&it.table, mention.name.last())) {
            let is_used = match mention.role {
                Role::Target if outline.is_filled_by_position(mention) => true,
                Role::Source if mention.lead == Lead::SynonymFor => true,
                Role::Source | Role::Target => {
                    outline.reads_unnamed() || outline.may_name(&column.name)
                }
                _ => {
                    mention.lead == Lead::Rename
                        || (reading.words.moves_tables && mention.lead != Lead::CreateTable)
                }
            };
            if is_used {
                return Err(column.refusal().into());
            }
        }
        Ok(())
    }

    /// Refuses a new name under which a rule would start to match.
    fn require_no_masked_names(&self, outline: &Outline) -> Result<()> {
        for change in name_changes_in(outline) {
            let (old, new) = (table_name(&change.old), table_name(&change.new));
            let mut rules = self.rules.masks.iter().map(|(rule, _)| rule);
            let on_table = rules.find(|rule| rule.matches_table(&new) && !rule.matches_table(&old));
            let on_column = match &change.new[..] {
                [table @ .., column] if !table.is_empty() => self.rule_on(table, column),
                _ => None,
            };
            let rule = on_table.filter(|_| change.may_be_table);
            if let Some(rule) = rule.or(on_column.filter(|_| change.may_be_column)) {
                return Err(planted(&change.new.join("."), rule).into());
            }
        }
        Ok(())
    }

    /// For `SELECT … INTO table`.
    fn require_no_masked_copy(&self, table: &Mention, columns: Option<&[String]>) -> Result<()> {
        let rule = match columns {
            Some(columns) => columns
                .iter()
                .find_map(|name| self.rule_on(&table.name.parts, name)),
            None => {
                let mut rules = self.rules.masks.iter().map(|(rule, _)| rule);
                rules.find(|rule| rule.matches_table(&table_name(&table.name.parts)))
            }
        };
        match rule {
            Some(rule) => Err(planted(&format!("a column of {}", table.name.last()), rule).into()),
            None => Ok(()),
        }
    }

    /// Every name that a column of the text's results could have, unless a `*` leaves that open.
    fn columns_given_by(
        &self,
        outline: &Outline,
        scope: Scope,
        script: &[&Outline],
    ) -> Option<Vec<String>> {
        let mut names = Vec::from_iter(outline.names().iter().cloned());
        names.extend(outline.strings_that_may_be_aliases());
        if !outline.reads_unnamed() {
            return Some(names);
        }
        // These can bring a table variable.
        if outline.has_word("DECLARE READONLY") {
            return None;
        }
        let sources = outline.mentions().iter();
        for source in sources.filter(|it| it.role == Role::Source && it.cte.is_none()) {
            let Ok(Resolved::Object(object, _)) = self.known.resolve(source, scope) else {
                return None;
            };
            if object.columns.is_empty()
                || script.iter().any(|outline| may_redefine(outline, source))
            {
                return None;
            }
            names.extend(object.columns.iter().map(|it| it.column.name.clone()));
        }
        Some(names)
    }

    fn rule_on(&self, table: &[String], column: &str) -> Option<&'a Rule> {
        let mut name = table_name(table);
        name.push(column);
        let mut rules = self.rules.masks.iter().map(|(rule, _)| rule);
        rules.find(|rule| rule.matches(&name))
    }
}

/// An insert must not fill a masked column with a value that the caller has set up before it.
pub fn require_no_steered_default(table: &Object, masks: &[Masked], change: &Change) -> Result<()> {
    if change.inserted.is_none() {
        return Ok(());
    }
    for masked in masks.iter().filter(|it| it.mask == Mask::Token) {
        // Inserts that are rolled back move an identity on to any value.
        let is_identity = table
            .column(&masked.column)
            .is_some_and(|it| it.column.is_identity);
        let default = table
            .defaults
            .iter()
            .find(|(name, _)| *name == masked.column);
        if is_identity || default.is_some_and(|(_, text)| can_be_steered(text.as_deref())) {
            let (column, rule) = (masked.origin.clone(), masked.rule.clone());
            return Err(Cause::SteeredDefault { column, rule }.into());
        }
    }
    Ok(())
}

fn can_be_steered(default: Option<&str>) -> bool {
    let Some(Ok(outline)) = default.map(outline_of) else {
        return true;
    };
    outline.has_word("NEXT")
        || outline.variables(outline.all()).next().is_some()
        || outline
            .mentions()
            .iter()
            .any(|it| it.role == Role::Function || !listed(it.name.last(), UNSTEERED_CALLS))
}

fn planted(what: &str, rule: &impl ToString) -> Cause {
    Cause::Planted {
        column: what.to_owned(),
        rule: format!("MSSQL_MASK_COLUMNS has {}", rule.to_string()),
    }
}

/// Its name, after its schema if that is written.
fn table_name(parts: &[String]) -> Vec<&str> {
    match parts {
        [.., schema, name] if !schema.is_empty() => vec![schema, name],
        _ => Vec::from_iter(parts.last().map(String::as_str)),
    }
}

/// Whether a text may give other columns to what this name stands for.
fn may_redefine(outline: &Outline, source: &Mention) -> bool {
    let is_it = |name: &str| may_be_same(name, source.name.last());
    let renamed = renamed_in(outline).unwrap_or_default();
    let mut mentions = outline.mentions().iter().chain(&renamed);
    mentions.any(|it| it.role == Role::Other && is_it(it.name.last()))
        || name_changes_in(outline)
            .iter()
            .any(|it| it.new.last().is_some_and(|name| is_it(name)))
}
