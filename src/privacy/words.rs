//! Whether a text can name a masked column, or change one that is tied to it.

use std::collections::{HashMap, HashSet};

use super::blocked::{Cause, Result};
use super::bypasses::outline_of;
use super::facts::Object;
use super::masks::Masked;
use crate::tsql::{Mention, Outline, Role, listed, may_be_same};

/// The names in a text, as far as they could be columns.
pub struct Words {
    /// Those that an UPDATE may assign.
    pub assigned: HashSet<String>,
    /// In lower case, as are the names in the next three.
    pub aliases: HashSet<String>,
    pub targets: HashSet<String>,
    /// `inserted`, `deleted` and their aliases.
    pub changed_rows: HashSet<String>,
    /// What follows each qualifier in an expression. `None` is for a name that stands alone.
    pub members: HashMap<String, HashSet<Option<String>>>,
    pub changes_rows: bool,
    pub changes_cte: bool,
    /// Whether a target may be a CTE or an alias, and so stand for the tables of a subquery.
    pub may_change_subquery: bool,
    pub updates: bool,
    pub deletes: bool,
    /// Whether it has an insert whose table is not named where its columns are, as in a `MERGE`.
    pub inserts_indirectly: bool,
    /// Whether a `MERGE` inserts without a list of columns.
    pub merges_by_position: bool,
    pub has_default: bool,
    pub enables: bool,
    /// Whether it has a foreign key whose rows follow a delete, and one whose rows follow an update.
    pub cascades_deletes: bool,
    pub cascades_updates: bool,
    /// Whether it can give a table's rows another name.
    pub moves_tables: bool,
}

impl Words {
    pub fn of(outline: &Outline) -> Self {
        let aliases = aliases_in(outline);
        let targets = || {
            outline
                .mentions()
                .iter()
                .filter(|it| it.role == Role::Target)
        };
        let is_local = |target: &Mention| {
            let mut ctes = outline.ctes().iter().map(|cte| outline.name(cte.name));
            has(&aliases, target.name.last())
                || ctes.any(|name| may_be_same(&name, target.name.last()))
        };
        let changes_cte = targets().any(|it| it.cte.is_some());
        Self {
            deletes: outline.has_word("DELETE"),
            inserts_indirectly: outline.has_word("INSERT")
                && (changes_cte || outline.has_word("MERGE")),
            merges_by_position: outline.has_phrase(&["INSERT", "VALUES"]),
            has_default: outline.has_word("DEFAULT"),
            enables: outline.has_word("ENABLE"),
            cascades_deletes: outline.has_phrase(&["ON", "DELETE", "CASCADE SET"]),
            cascades_updates: outline.has_phrase(&["ON", "UPDATE", "CASCADE SET"]),
            may_change_subquery: targets().any(is_local),
            assigned: outline.assigned_names().into_iter().collect(),
            aliases,
            targets: targets().map(|it| it.name.last().to_lowercase()).collect(),
            changed_rows: changed_rows_in(outline),
            members: members_in(outline),
            changes_rows: outline.has_word("UPDATE DELETE MERGE"),
            changes_cte,
            updates: outline.has_word("UPDATE"),
            moves_tables: outline.has_word("SWITCH SYSTEM_VERSIONING TRANSFER"),
        }
    }

    pub fn is_alias(&self, mention: &Mention) -> bool {
        let is_known = matches!(&mention.name.parts[..], [name] if self.aliases.contains(&name.to_lowercase()));
        is_known && matches!(mention.role, Role::Target)
    }

    /// With `may_be_renamed`, a subquery could hand any column to an UPDATE under another name.
    pub fn require_none_of(
        &self,
        outline: &Outline,
        table: &Object,
        masks: &[Masked],
        may_be_renamed: bool,
    ) -> Result<()> {
        let assigned = if may_be_renamed && self.updates {
            outline.names()
        } else {
            &self.assigned
        };
        for masked in masks {
            let rule = masked.rule.clone();
            if outline.may_name(&masked.column) {
                return Err(Cause::MaskedColumn {
                    column: masked.origin.clone(),
                    rule,
                }
                .into());
            }
        }
        for masked in masks {
            if outline.reads_unnamed() {
                let rule = masked.rule.clone();
                return Err(Cause::AllColumns {
                    table: table.name.to_string(),
                    rule,
                }
                .into());
            }
            if let Some(column) = tied_to(table, &masked.column).find(|name| has(assigned, name)) {
                return Err(Cause::TiedColumn {
                    column: column.to_owned(),
                    masked: masked.origin.clone(),
                }
                .into());
            }
        }
        Ok(())
    }
}

/// In lower case.
pub fn aliases_in(outline: &Outline) -> HashSet<String> {
    let aliases = outline
        .words(outline.all())
        .filter(|word| word.looks_like_alias());
    aliases.map(|alias| alias.name().to_lowercase()).collect()
}

fn changed_rows_in(outline: &Outline) -> HashSet<String> {
    let tables = outline
        .mentions()
        .iter()
        .filter(|it| listed(it.name.last(), "inserted deleted"));
    let aliases = tables.filter_map(|table| Some(outline.name(table.alias?).to_lowercase()));
    aliases
        .chain(["inserted", "deleted"].map(str::to_owned))
        .collect()
}

fn members_in(outline: &Outline) -> HashMap<String, HashSet<Option<String>>> {
    let mut members = HashMap::<_, HashSet<_>>::new();
    for column in outline.column_names() {
        let (qualifier, member) = match &column.parts[..] {
            [_] if column.follows_as => continue,
            [name] => (name, None),
            [.., qualifier, member] if !member.is_empty() => {
                (qualifier, Some(member.to_lowercase()))
            }
            _ => continue,
        };
        members
            .entry(qualifier.to_lowercase())
            .or_default()
            .insert(member);
    }
    members
}

pub fn has(words: &HashSet<String>, column: &str) -> bool {
    words.iter().any(|word| may_be_same(word, column))
}

/// The columns that share a unique key or a check with a masked one. Whether a change to one of them
/// succeeds depends on the masked value.
fn tied_to<'a>(table: &'a Object, masked: &'a str) -> impl Iterator<Item = &'a str> {
    table.constraints.iter().flat_map(move |constraint| {
        let expression = constraint
            .expression
            .as_deref()
            .and_then(|text| outline_of(text).ok());
        let may_use_any = constraint.columns.is_empty() && expression.is_none();
        let columns = table
            .columns
            .iter()
            .map(|facts| &facts.column)
            .filter(|column| {
                may_use_any
                    || constraint.columns.contains(&column.id)
                    || expression
                        .as_ref()
                        .is_some_and(|outline| outline.may_name(&column.name))
            });
        let names: Vec<&str> = columns.map(|column| column.name.as_str()).collect();
        let is_tied = names.contains(&masked);
        names.into_iter().filter(move |_| is_tied)
    })
}
