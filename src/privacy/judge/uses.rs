//! The ways in which a text can get at protected values without naming a masked column.

use std::collections::HashSet;
use std::ops::Range;

use super::change::{list_after, verb_of};
use super::{Judge, Reading};
use crate::driver::PARAMS_TABLE;
use crate::privacy::blocked::{Cause, Result};
use crate::privacy::facts::{Kind, Object};
use crate::privacy::known::{Resolved, Scope};
use crate::privacy::mask_sql::{KEY, KEY_PARAMETER};
use crate::privacy::masks::Masked;
use crate::privacy::names::{may_be_reserved, may_be_same};
use crate::privacy::scan::{Mention, Role, Scan};
use crate::privacy::system;
use crate::privacy::table_clauses::Clauses;
use crate::privacy::words::Words;
use crate::quirks::babelfish;
use crate::text::same_name;
use crate::tsql::{ObjectName, TokenKind, Tokens, WEAK_TABLE_HINTS, before};

/// What a text may do to an object's rows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Usage {
    Read,
    Written,
    /// The subquery could hand any column to an UPDATE under another name.
    WrittenInSubquery,
}

impl Usage {
    /// A change may reach any table in its FROM, through an alias, a CTE or a derived table.
    pub(super) fn of(reading: &Reading, mention: &Mention) -> Self {
        let is_nested = reading.scan.tokens.depth(mention.tokens.start) > 0;
        let may_reach_sources = reading.words.changes_rows || reading.words.changes_cte;
        match mention.role {
            Role::Target => Self::Written,
            Role::Source if may_reach_sources && is_nested => Self::WrittenInSubquery,
            Role::Source if may_reach_sources => Self::Written,
            _ => Self::Read,
        }
    }
}

impl Judge<'_> {
    /// The checks that every text must pass, whether it is rewritten or runs as it is.
    pub fn screen(&mut self, scan: &Scan, scope: Scope) -> Result<()> {
        if let Some(cause) = scan.offence.clone() {
            return Err(cause.into());
        }
        self.reads_history |= scan.has_word("SYSTEM_TIME");
        refuse_key_names(&scan.tokens)?;
        refuse_browse_mode(&scan.tokens)?;
        self.refuse_engines_functions(scan, scope)?;
        self.refuse_value_columns(scan, scope)
    }

    fn refuse_engines_functions(&self, scan: &Scan, scope: Scope) -> Result<()> {
        if !self.known.may_expose_postgres() {
            return Ok(());
        }
        let calls = scan
            .mentions
            .iter()
            .filter(|mention| is_call(&scan.tokens, mention));
        for call in calls.filter(|call| babelfish::runs_own_sql(call.name())) {
            // Without a schema, the engine's own function wins over the user's.
            let has_schema = matches!(&call.parts[..], [.., schema, _] if !schema.is_empty());
            let is_users = matches!(self.known.resolve(call, scope), Ok(Resolved::Object(..)));
            if !(has_schema && is_users) {
                return Err(Cause::Bypass(call.name().to_owned()).into());
            }
        }
        Ok(())
    }

    fn refuse_value_columns(&self, scan: &Scan, scope: Scope) -> Result<()> {
        let mut words = None;
        let mut checked = HashSet::new();
        for mention in scan.mentions.iter().filter(|it| it.role == Role::Source) {
            let columns = system::value_columns(mention.name());
            if columns.is_empty() {
                continue;
            }
            let Ok(Resolved::System(view)) = self.known.resolve(mention, scope) else {
                continue;
            };
            let words = words.get_or_insert_with(|| Words::of(scan));
            let reads_all = scan.reads_unnamed()
                || is_synonyms_target(&scan.tokens, mention)
                || self.reads_whole_rows(words, &[exposed_name(&scan.tokens, mention)], &[]);
            let is_first = checked.insert(columns);
            let is_read = |column: &&&str| reads_all || (is_first && scan.may_name(column));
            if let Some(column) = columns.iter().find(is_read) {
                let view = view.to_string();
                let column = column.to_string();
                return Err(Cause::SystemColumn { view, column }.into());
            }
        }
        Ok(())
    }

    /// With no `mention`, the text is that of a trigger on the table.
    pub(super) fn require_no_whole_rows(
        &self,
        reading: &Reading,
        mention: Option<&Mention>,
        table: &Object,
        masks: &[Masked],
    ) -> Result<()> {
        let Some(masked) = masks.first() else {
            return Ok(());
        };
        let words = &reading.words;
        let mut names = Vec::from_iter(mention.map(|it| exposed_name(&reading.scan.tokens, it)));
        let is_source = mention.is_some_and(|mention| mention.role == Role::Source);
        if !is_source || names.iter().any(|name| words.targets.contains(name)) {
            names.extend(words.changed_rows.iter().cloned());
        }
        let columns: Vec<&str> = table
            .columns
            .iter()
            .map(|it| it.column.name.as_str())
            .collect();
        if self.reads_whole_rows(words, &names, &columns) {
            let table = table.name.to_string();
            let rule = masked.rule.clone();
            return Err(Cause::AllColumns { table, rule }.into());
        }
        Ok(())
    }

    /// `names` are what the text calls a table with these columns, in lower case.
    fn reads_whole_rows(&self, words: &Words, names: &[String], columns: &[&str]) -> bool {
        let is_column = |name: &str| columns.iter().any(|column| same_name(column, name));
        let gives_row = |name: &String| {
            let mut members = words.members.get(name).into_iter().flatten();
            members.any(|member| babelfish::gives_whole_row(name, member.as_deref(), is_column))
        };
        self.known.may_expose_postgres() && names.iter().any(gives_row)
    }
}

/// One batch could read the key that is sent for another, so no text may name it.
fn refuse_key_names(tokens: &Tokens) -> Result<()> {
    for index in 0..tokens.len() {
        if !tokens.is_name(index) && tokens.kind(index) != Some(TokenKind::Variable) {
            continue;
        }
        let name = tokens.name(index);
        let reserved = [KEY, KEY_PARAMETER, PARAMS_TABLE];
        if reserved.iter().any(|it| may_be_reserved(&name, it)) {
            return Err(Cause::ReservedName(tokens.text(index).to_owned()).into());
        }
    }
    Ok(())
}

/// In browse mode the server adds the key of each table to the result, from behind any subquery.
fn refuse_browse_mode(tokens: &Tokens) -> Result<()> {
    for index in 0..tokens.len() {
        if tokens.is(index, "BROWSE") {
            return Err(Cause::Bypass("FOR BROWSE".to_owned()).into());
        }
        if tokens.is(index, "NO_BROWSETABLE") {
            return Err(Cause::Bypass("NO_BROWSETABLE".to_owned()).into());
        }
    }
    Ok(())
}

/// Whether arguments follow it, and not hints or a list of columns.
fn is_call(tokens: &Tokens, mention: &Mention) -> bool {
    let Range { start, end } = mention.tokens;
    let has_hints =
        tokens.reads(end, &["(", WEAK_TABLE_HINTS, ") ,"]) && mention.role == Role::Source;
    let has_columns = mention.role == Role::Target
        || tokens.follows(start, "TABLE VIEW FUNCTION PROC PROCEDURE REFERENCES")
        || tokens.reads(before(start, 3), &["INDEX STATISTICS"]);
    tokens.is(end, "(") && !has_hints && !has_columns
}

/// A foreign key that lists the columns it refers to can reach no others.
pub fn is_unmasked_key(tokens: &Tokens, mention: &Mention, masks: &[Masked]) -> bool {
    let Range { start, end } = mention.tokens;
    let is_masked = |index| {
        masks
            .iter()
            .any(|masked| may_be_same(&tokens.name(index), &masked.column))
    };
    tokens.follows(start, "REFERENCES")
        && tokens.is(end, "(")
        && !(end..tokens.after_group(end)).any(is_masked)
}

pub fn is_synonyms_target(tokens: &Tokens, mention: &Mention) -> bool {
    mention.role == Role::Source && tokens.follows(mention.tokens.start, "FOR")
}

pub fn exposed_name(tokens: &Tokens, mention: &Mention) -> String {
    let alias = Clauses::read(tokens, mention.tokens.end, true).alias;
    match alias.filter(|_| mention.role == Role::Source) {
        Some(alias) => tokens.name(alias).to_lowercase(),
        None => mention.name().to_lowercase(),
    }
}

/// Refuses what would use a masked table without naming its columns, or lift its rules.
pub(super) fn require_plain_use(
    reading: &Reading,
    mention: &Mention,
    name: &ObjectName,
    kind: Kind,
    masked: Option<&Masked>,
) -> Result<()> {
    let tokens = &reading.scan.tokens;
    let words = &reading.words;
    let Range { start, end } = mention.tokens;
    let name = name.to_string();
    let rule = masked
        .map_or("it reads a table with masked columns", |masked| {
            &masked.rule
        })
        .to_owned();
    let refers_to_primary_key = tokens.follows(start, "REFERENCES") && !tokens.is(end, "(");
    let renames_columns = masked.is_some()
        && kind == Kind::Function
        && !Clauses::read(tokens, end, true).column_list.is_empty();
    // A function that takes a table gives back its key, or all of its columns.
    if refers_to_primary_key
        || renames_columns
        || mention.role == Role::Argument
        || (mention.role == Role::Target && is_positional_insert(tokens, mention))
    {
        return Err(Cause::AllColumns { table: name, rule }.into());
    }
    let is_renamed =
        tokens.kind(start) == Some(TokenKind::Text) || is_synonyms_target(tokens, mention);
    let moves_rules = mention.role == Role::Other && words.moves_tables;
    // A view may give other names to the columns that are tied to masked ones.
    let is_written =
        mention.role == Role::Target || (mention.role == Role::Source && words.updates);
    if is_renamed || moves_rules || (is_written && kind != Kind::Table) {
        return Err(Cause::MaskedObject { name, rule }.into());
    }
    Ok(())
}

pub fn is_positional_insert(tokens: &Tokens, target: &Mention) -> bool {
    let Range { start, end: after } = target.tokens;
    let verb = verb_of(tokens, start);
    match verb {
        Some(verb) if tokens.is(verb, "MERGE") => {
            let end = tokens
                .find(after..tokens.len(), ";")
                .unwrap_or(tokens.len());
            (after..end).any(|at| tokens.reads(at, &["THEN", "INSERT", "VALUES"]))
        }
        _ => {
            list_after(tokens, after).is_none()
                && (tokens.follows(start, "INTO")
                    || verb.is_some_and(|verb| tokens.is(verb, "INSERT")))
        }
    }
}
