//! Whether a text can name a masked column, or change one that is tied to it.

use std::collections::{HashMap, HashSet};

use super::blocked::{Cause, Result};
use super::facts::Object;
use super::masks::Masked;
use super::names::may_be_same;
use super::scan::{Mention, Role, Scan};
use super::table_clauses::Clauses;
use crate::tsql::{Tokens, before, listed};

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
    pub fn of(scan: &Scan) -> Self {
        let tokens = &scan.tokens;
        let mut aliases = HashSet::new();
        for index in (0..tokens.len()).filter(|&index| tokens.is_name(index)) {
            if tokens.follows(index, "AS") || tokens.ends_operand(before(index, 1)) {
                aliases.insert(tokens.name(index).to_lowercase());
            }
        }
        let targets = || scan.mentions.iter().filter(|it| it.role == Role::Target);
        let is_local = |target: &Mention| {
            let mut ctes = scan.ctes.iter().map(|cte| tokens.name(cte.name));
            has(&aliases, target.name()) || ctes.any(|name| may_be_same(&name, target.name()))
        };
        let has_sequence = |words| (0..tokens.len()).any(|index| tokens.reads(index, words));
        let changes_cte = targets().any(|it| it.cte.is_some());
        Self {
            deletes: scan.has_word("DELETE"),
            inserts_indirectly: scan.has_word("INSERT") && (changes_cte || scan.has_word("MERGE")),
            merges_by_position: has_sequence(&["INSERT", "VALUES"]),
            has_default: scan.has_word("DEFAULT"),
            enables: scan.has_word("ENABLE"),
            cascades_deletes: has_sequence(&["ON", "DELETE", "CASCADE SET"]),
            cascades_updates: has_sequence(&["ON", "UPDATE", "CASCADE SET"]),
            may_change_subquery: targets().any(is_local),
            assigned: assigned_in(tokens),
            aliases,
            targets: targets().map(|it| it.name().to_lowercase()).collect(),
            changed_rows: changed_rows_in(scan),
            members: members_in(scan),
            changes_rows: scan.has_word("UPDATE DELETE MERGE"),
            changes_cte,
            updates: scan.has_word("UPDATE"),
            moves_tables: scan.has_word("SWITCH SYSTEM_VERSIONING TRANSFER"),
        }
    }

    pub fn is_alias(&self, mention: &Mention) -> bool {
        let is_known =
            matches!(&mention.parts[..], [name] if self.aliases.contains(&name.to_lowercase()));
        is_known && matches!(mention.role, Role::Target)
    }

    /// With `may_be_renamed`, a subquery could hand any column to an UPDATE under another name.
    pub fn require_none_of(
        &self,
        scan: &Scan,
        table: &Object,
        masks: &[Masked],
        may_be_renamed: bool,
    ) -> Result<()> {
        let assigned = if may_be_renamed && self.updates {
            scan.names()
        } else {
            &self.assigned
        };
        for masked in masks {
            let rule = masked.rule.clone();
            if scan.may_name(&masked.column) {
                return Err(Cause::MaskedColumn {
                    column: masked.origin.clone(),
                    rule,
                }
                .into());
            }
        }
        for masked in masks {
            if scan.reads_unnamed() {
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

/// The names before the `=` in each item of a SET clause. `@x = column = value` and `column.WRITE(…)`
/// assign too, so the `=` counts only after a name.
fn assigned_in(tokens: &Tokens) -> HashSet<String> {
    let mut assigned = HashSet::new();
    let mut depth_of_set = None;
    let mut is_in_value = false;
    for index in 0..tokens.len() {
        let depth = tokens.depth(index);
        let sets_option = tokens.is(index + 1, "IDENTITY_INSERT") || tokens.is(index + 2, "ON OFF");
        let ends_clause = tokens.is(index, "WHERE FROM ;") && !tokens.follows(index, "DISTINCT");
        if tokens.is(index, "SET") {
            depth_of_set = (!sets_option).then_some(depth);
            is_in_value = false;
        } else if depth_of_set.is_some_and(|own| depth < own || (depth == own && ends_clause)) {
            depth_of_set = None;
        } else if depth_of_set == Some(depth) && tokens.is(index, ",") {
            is_in_value = false;
        } else if depth_of_set == Some(depth) && tokens.is(index, "=") {
            is_in_value |= tokens.is_name(before(index, 1));
        } else if depth_of_set.is_some() && !is_in_value && tokens.is_name(index) {
            assigned.insert(tokens.name(index));
        }
    }
    assigned
}

fn changed_rows_in(scan: &Scan) -> HashSet<String> {
    let mut names = HashSet::from(["inserted", "deleted"].map(str::to_owned));
    for mention in scan
        .mentions
        .iter()
        .filter(|it| listed(it.name(), "inserted deleted"))
    {
        let alias = Clauses::read(&scan.tokens, mention.tokens.end, false).alias;
        names.extend(alias.map(|alias| scan.tokens.name(alias).to_lowercase()));
    }
    names
}

fn members_in(scan: &Scan) -> HashMap<String, HashSet<Option<String>>> {
    let mut members = HashMap::<_, HashSet<_>>::new();
    for (start, parts) in scan.column_names() {
        let (qualifier, member) = match &parts[..] {
            [_] if scan.tokens.follows(start, "AS") => continue,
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
            .and_then(|text| Scan::of(text).ok());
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
                        .is_some_and(|scan| scan.may_name(&column.name))
            });
        let names: Vec<&str> = columns.map(|column| column.name.as_str()).collect();
        let is_tied = names.contains(&masked);
        names.into_iter().filter(move |_| is_tied)
    })
}
