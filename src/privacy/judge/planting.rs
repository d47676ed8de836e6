//! Keeps values that the caller chooses out of the stored columns that a rule masks. Their tokens
//! would show which rows of any other table hold the same values.
//!
//! A write cannot name a masked column that exists. So what is left is to make one with values in it,
//! to give such a name to a column or a table that has values, or to steer a default.

use std::cell::LazyCell;
use std::ops::Range;

use super::change::{Change, verb_of};
use super::uses::{is_positional_insert, is_synonyms_target};
use super::{Judge, Reading};
use crate::config::{Mask, Rule};
use crate::privacy::blocked::{Cause, Result};
use crate::privacy::definitions::{name_changes_in, renamed_in};
use crate::privacy::facts::Object;
use crate::privacy::known::{Resolved, Scope};
use crate::privacy::masks::Masked;
use crate::privacy::module_text::items;
use crate::privacy::names::may_be_same;
use crate::privacy::scan::{Mention, Role, Scan};
use crate::tsql::{TokenKind, Tokens, before, listed};

/// None of these can be part of an `ALTER TABLE … ADD`.
const AFTER_ALTER: &str =
    "; CREATE ALTER DROP INSERT MERGE SELECT EXEC EXECUTE IF PRINT DECLARE BEGIN";
/// The caller has no say in what these give.
const UNSTEERED_CALLS: &str = "GETUTCDATE SYSDATETIME SYSUTCDATETIME SYSDATETIMEOFFSET NOW NEWID \
    NEWSEQUENTIALID SUSER_SNAME SUSER_NAME ORIGINAL_LOGIN USER_NAME";

/// A masked column that the script makes, and that the catalog does not know yet.
pub struct NewColumn {
    table: String,
    name: String,
    rule: String,
}

impl NewColumn {
    pub fn refusal(&self) -> Cause {
        planted(&format!("{}.{}", self.table, self.name), &self.rule)
    }
}

impl<'a> Judge<'a> {
    /// The masked columns that a text makes empty. `script` is all that runs with it.
    pub(super) fn new_columns(
        &self,
        scan: &Scan,
        scope: Scope,
        script: &[&Scan],
    ) -> Result<Vec<NewColumn>> {
        let tokens = &scan.tokens;
        let mut columns = Vec::new();
        if self.rules.masks.is_empty() {
            return Ok(columns);
        }
        self.require_no_masked_names(scan)?;
        // A sparse column can be filled through its table's column set.
        let may_be_sparse = LazyCell::new(|| script.iter().any(|scan| scan.has_word("SPARSE")));
        let given = LazyCell::new(|| self.columns_given_by(scan, scope, script));
        for table in scan
            .mentions
            .iter()
            .filter(|it| !it.name().starts_with('#'))
        {
            let start = table.tokens.start;
            let selects = || verb_of(tokens, start).is_some_and(|verb| tokens.is(verb, "SELECT"));
            if table.role == Role::Target && tokens.follows(start, "INTO") && selects() {
                self.require_no_masked_copy(table, given.as_deref())?;
            }
            for item in definitions_of(tokens, table) {
                // `DEFAULT 1 FOR column` names its column last.
                let after_for = item.clone().filter(|&index| tokens.follows(index, "FOR"));
                for index in after_for
                    .chain([item.start])
                    .filter(|&at| tokens.is_name(at))
                {
                    let name = tokens.name(index);
                    let Some(rule) = self.rule_on(&table.parts, &name) else {
                        continue;
                    };
                    let column = NewColumn {
                        table: table.name().to_owned(),
                        name,
                        rule: rule.to_string(),
                    };
                    if *may_be_sparse || tokens.find(item.clone(), "DEFAULT IDENTITY").is_some() {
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
        let scan = reading.scan;
        let tokens = &scan.tokens;
        let start = mention.tokens.start;
        let its = self.made_columns.iter();
        for column in its.filter(|it| may_be_same(&it.table, mention.name())) {
            let is_used = match mention.role {
                Role::Target if is_positional_insert(tokens, mention) => true,
                Role::Source if is_synonyms_target(tokens, mention) => true,
                Role::Source | Role::Target => scan.reads_unnamed() || scan.may_name(&column.name),
                _ => {
                    let is_renamed = tokens.kind(start) == Some(TokenKind::Text);
                    let is_made = tokens.reads(before(start, 2), &["CREATE", "TABLE"]);
                    is_renamed || (reading.words.moves_tables && !is_made)
                }
            };
            if is_used {
                return Err(column.refusal().into());
            }
        }
        Ok(())
    }

    /// Refuses a new name under which a rule would start to match.
    fn require_no_masked_names(&self, scan: &Scan) -> Result<()> {
        for change in name_changes_in(scan) {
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
                .find_map(|name| self.rule_on(&table.parts, name)),
            None => {
                let mut rules = self.rules.masks.iter().map(|(rule, _)| rule);
                rules.find(|rule| rule.matches_table(&table_name(&table.parts)))
            }
        };
        match rule {
            Some(rule) => Err(planted(&format!("a column of {}", table.name()), rule).into()),
            None => Ok(()),
        }
    }

    /// Every name that a column of the text's results could have, unless a `*` leaves that open.
    fn columns_given_by(&self, scan: &Scan, scope: Scope, script: &[&Scan]) -> Option<Vec<String>> {
        let mut names = Vec::from_iter(scan.names().iter().cloned());
        names.extend(possible_aliases(scan));
        if !scan.reads_unnamed() {
            return Some(names);
        }
        // These can bring a table variable.
        if scan.has_word("DECLARE READONLY") {
            return None;
        }
        let sources = scan.mentions.iter();
        for source in sources.filter(|it| it.role == Role::Source && it.cte.is_none()) {
            let Ok(Resolved::Object(object, _)) = self.known.resolve(source, scope) else {
                return None;
            };
            if object.columns.is_empty() || script.iter().any(|scan| may_redefine(scan, source)) {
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

/// The strings that could be aliases, which are all but those that are surely values.
fn possible_aliases(scan: &Scan) -> Vec<String> {
    let tokens = &scan.tokens;
    let has_pivot = scan.has_word("PIVOT UNPIVOT");
    let mut aliases = Vec::new();
    let mut is_in_list = false;
    for index in 0..tokens.len() {
        if tokens.kind(index) != Some(TokenKind::Text) {
            let opens_list = !has_pivot && tokens.reads(before(index, 1), &["IN", "("]);
            is_in_list = opens_list || (is_in_list && tokens.is(index, ","));
        } else if !is_in_list && !tokens.follows(index, "= <> != < > <= >= + LIKE WHEN THEN ELSE") {
            aliases.push(tokens.string(index));
        }
    }
    aliases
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
    let Some(Ok(scan)) = default.map(Scan::of) else {
        return true;
    };
    let tokens = &scan.tokens;
    scan.has_word("NEXT")
        || (0..tokens.len()).any(|index| tokens.kind(index) == Some(TokenKind::Variable))
        || scan
            .mentions
            .iter()
            .any(|it| it.role == Role::Function || !listed(it.name(), UNSTEERED_CALLS))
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

/// The columns and constraints that `CREATE TABLE` or `ALTER TABLE … ADD` gives this table.
fn definitions_of(tokens: &Tokens, table: &Mention) -> Vec<Range<usize>> {
    let Range { start, end } = table.tokens;
    let action = tokens.skip_sequence(end, &["WITH", "CHECK NOCHECK"]);
    if tokens.reads(before(start, 2), &["CREATE", "TABLE"]) && tokens.is(end, "(") {
        items(tokens, end + 1..tokens.after_group(end) - 1)
    } else if tokens.follows(start, "TABLE") && tokens.is(action, "ADD") {
        let next = tokens.find(action..tokens.len(), AFTER_ALTER);
        items(tokens, action + 1..next.unwrap_or(tokens.len()))
    } else {
        Vec::new()
    }
}

/// Whether a text may give other columns to what this name stands for.
fn may_redefine(scan: &Scan, source: &Mention) -> bool {
    let is_it = |name: &str| may_be_same(name, source.name());
    let renamed = renamed_in(scan).unwrap_or_default();
    let mut mentions = scan.mentions.iter().chain(&renamed);
    mentions.any(|it| it.role == Role::Other && is_it(it.name()))
        || name_changes_in(scan)
            .iter()
            .any(|it| it.new.last().is_some_and(|name| is_it(name)))
}
