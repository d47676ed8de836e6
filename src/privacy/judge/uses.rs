//! The ways in which a text can get at protected values without naming a masked column.

use std::collections::HashSet;

use super::state::{Judge, Reading};
use crate::driver::PARAMS_TABLE;
use crate::privacy::blocked::{Cause, Result};
use crate::privacy::facts::{Kind, Object};
use crate::privacy::known::{Resolved, Scope};
use crate::privacy::mask_sql::{KEY, KEY_PARAMETER};
use crate::privacy::masks::Masked;
use crate::privacy::words::Words;
use crate::privacy::{bypasses, system};
use crate::quirks::babelfish;
use crate::text::same_name;
use crate::tsql::{Lead, Mention, ObjectName, Outline, Role, may_be_reserved, may_be_same};

impl Judge<'_> {
    /// The checks that every text must pass, whether it is rewritten or runs as it is.
    pub fn screen(&mut self, outline: &Outline, scope: Scope) -> Result<()> {
        bypasses::require_none(outline)?;
        self.reads_history |= outline.has_word("SYSTEM_TIME");
        refuse_key_names(outline)?;
        self.refuse_engines_functions(outline, scope)?;
        self.refuse_value_columns(outline, scope)
    }

    fn refuse_engines_functions(&self, outline: &Outline, scope: Scope) -> Result<()> {
        if !self.known.may_expose_postgres() {
            return Ok(());
        }
        let calls = outline
            .mentions()
            .iter()
            .filter(|mention| is_call(outline, mention));
        for call in calls.filter(|call| babelfish::runs_own_sql(call.name.last())) {
            // Without a schema, the engine's own function wins over the user's.
            let has_schema = matches!(&call.name.parts[..], [.., schema, _] if !schema.is_empty());
            let is_users = matches!(self.known.resolve(call, scope), Ok(Resolved::Object(..)));
            if !(has_schema && is_users) {
                return Err(Cause::Bypass(call.name.last().to_owned()).into());
            }
        }
        Ok(())
    }

    fn refuse_value_columns(&self, outline: &Outline, scope: Scope) -> Result<()> {
        let mut words = None;
        let mut checked = HashSet::new();
        for mention in outline
            .mentions()
            .iter()
            .filter(|it| it.role == Role::Source)
        {
            let columns = system::value_columns(mention.name.last());
            if columns.is_empty() {
                continue;
            }
            let Ok(Resolved::System(view)) = self.known.resolve(mention, scope) else {
                continue;
            };
            let words = words.get_or_insert_with(|| Words::of(outline));
            let reads_all = outline.reads_unnamed()
                || mention.lead == Lead::SynonymFor
                || self.reads_whole_rows(words, &[exposed_name(outline, mention)], &[]);
            let is_first = checked.insert(columns);
            let is_read = |column: &&&str| reads_all || (is_first && outline.may_name(column));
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
        let mut names = Vec::from_iter(mention.map(|it| exposed_name(reading.outline, it)));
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
fn refuse_key_names(outline: &Outline) -> Result<()> {
    let words = outline.words(outline.all()).map(|word| word.span());
    let variables = outline
        .variables(outline.all())
        .map(|variable| variable.span());
    for token in variables.chain(words) {
        let name = outline.name(token);
        if [KEY, KEY_PARAMETER, PARAMS_TABLE]
            .iter()
            .any(|it| may_be_reserved(&name, it))
        {
            return Err(Cause::ReservedName(outline.text(token).to_owned()).into());
        }
    }
    Ok(())
}

/// Whether arguments follow it, and not hints or a list of columns.
fn is_call(outline: &Outline, mention: &Mention) -> bool {
    let has_hints = || mention.role == Role::Source && outline.has_bare_hints(mention);
    let has_columns = !matches!(
        mention.lead,
        Lead::None | Lead::DoubleColon | Lead::SynonymFor
    );
    mention.has_parentheses && !has_columns && !has_hints()
}

/// A foreign key that lists the columns it refers to can reach no others.
pub fn is_unmasked_key(outline: &Outline, mention: &Mention, masks: &[Masked]) -> bool {
    let is_masked = |column: &String| {
        masks
            .iter()
            .any(|masked| may_be_same(column, &masked.column))
    };
    mention.lead == Lead::References
        && outline
            .listed_columns(mention)
            .is_some_and(|columns| !columns.iter().any(is_masked))
}

pub fn exposed_name(outline: &Outline, mention: &Mention) -> String {
    mention
        .alias
        .map_or(mention.name.last().to_owned(), |alias| outline.name(alias))
        .to_lowercase()
}

/// Refuses what would use a masked table without naming its columns, or lift its rules.
pub(super) fn require_plain_use(
    reading: &Reading,
    mention: &Mention,
    name: &ObjectName,
    kind: Kind,
    masked: Option<&Masked>,
) -> Result<()> {
    let Reading { outline, words, .. } = reading;
    let name = name.to_string();
    let rule = masked
        .map_or("it reads a table with masked columns", |masked| {
            &masked.rule
        })
        .to_owned();
    let refers_to_primary_key = mention.lead == Lead::References && !mention.has_parentheses;
    let renames_columns = masked.is_some()
        && kind == Kind::Function
        && !outline.clauses(mention, true).column_list.is_empty();
    // A function that takes a table gives back its key, or all of its columns.
    if refers_to_primary_key
        || renames_columns
        || mention.role == Role::Argument
        || outline.is_filled_by_position(mention)
    {
        return Err(Cause::AllColumns { table: name, rule }.into());
    }
    let is_renamed = matches!(mention.lead, Lead::Rename | Lead::SynonymFor);
    let moves_rules = mention.role == Role::Other && words.moves_tables;
    // A view may give other names to the columns that are tied to masked ones.
    let is_written =
        mention.role == Role::Target || (mention.role == Role::Source && words.updates);
    if is_renamed || moves_rules || (is_written && kind != Kind::Table) {
        return Err(Cause::MaskedObject { name, rule }.into());
    }
    Ok(())
}

/// Refuses what works only on a table itself, and not on a subquery in its place.
pub fn require_no_table_features(outline: &Outline) -> Result<()> {
    if outline.has_word("CONTAINS FREETEXT") {
        return Err(Cause::FullText.into());
    }
    if outline.has_phrase(&["TABLE", "HINT"]) {
        let table = "a masked table".to_owned();
        return Err(Cause::IndexHint { table }.into());
    }
    if outline.has_phrase(&["WHERE AND ON (", "MATCH", "("]) || outline.has_phrase(&["FOR", "PATH"])
    {
        return Err(Cause::GraphPattern.into());
    }
    Ok(())
}
