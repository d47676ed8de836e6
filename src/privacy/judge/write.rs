//! Judges the batches of a write. The catalog does not know yet what they make, so each name is
//! judged in every meaning that it could have by the time it runs.

use std::sync::Arc;

use super::change::Change;
use super::receivers::require_clean_callers;
use super::state::{Exposure, Judge, Purpose, Reading};
use super::uses::require_plain_use;
use crate::config::Privacy;
use crate::privacy::blocked::{Cause, Result};
use crate::privacy::bypasses::outline_of;
use crate::privacy::callers::Caller;
use crate::privacy::definitions::{
    Definition, changes_schema, definitions_in, new_names_in, renamed_in, renames, transferred_in,
};
use crate::privacy::facts::Kind;
use crate::privacy::freshness;
use crate::privacy::known::{Known, Resolved, Scope};
use crate::tsql::{Lead, Mention, ObjectName, Outline, Role, Subject, may_be_same};

struct Batch<'s> {
    outline: &'s Outline,
    definitions: Vec<Definition<'s>>,
    /// Where its names are looked for.
    scope: Scope<'s>,
    /// Where they could be found instead, now or once a nearer namesake has been dropped.
    fallbacks: Vec<Scope<'s>>,
}

/// The names that a write needs facts about.
pub fn names_in_write(
    outlines: &[Arc<Outline>],
    callers: &[Caller],
    database: &str,
) -> Vec<ObjectName> {
    let mut names = Vec::new();
    for batch in batches_of(outlines, database) {
        for scope in batch.fallbacks.iter().chain([&batch.scope]) {
            names.extend(scope.names_in(batch.outline));
        }
    }
    for caller in callers {
        names.extend(caller.table(database));
        if let Some(outline) = caller
            .definition
            .as_deref()
            .and_then(|text| outline_of(text).ok())
        {
            names.extend(caller.scope(database).names_in(&outline));
        }
    }
    names
}

/// The names under which a write could put something that receives values from existing code.
pub fn redefined_in(outlines: &[Arc<Outline>]) -> Vec<String> {
    let mut names = Vec::new();
    for outline in outlines {
        for Definition {
            mention, subject, ..
        } in definitions_in(outline)
        {
            // The rules hold for a table by its name, and nothing calls a trigger.
            if !matches!(subject, Subject::Table | Subject::Trigger) {
                names.push(mention.name.last().to_owned());
            }
        }
        names.extend(transferred_in(outline).map(|mention| mention.name.last().to_owned()));
        names.extend(new_names_in(outline));
    }
    names
}

/// `callers` are the modules that lead to the names which `redefined_in` gives.
pub fn judge_write(
    outlines: &[Arc<Outline>],
    callers: &[Caller],
    known: &Known,
    rules: &Privacy,
    purpose: Purpose,
) -> Result<Exposure> {
    let batches = batches_of(outlines, known.database());
    let mut judge = Judge::new(known, rules, purpose);
    judge.changes_rows = batches.iter().any(Batch::writes_now);
    let script: Vec<&Outline> = batches.iter().map(|batch| batch.outline).collect();
    for batch in &batches {
        let columns = judge.new_columns(batch.outline, batch.scope, &script)?;
        judge.made_columns.extend(columns);
    }
    let mut views_over_masks = Vec::new();
    for batch in &batches {
        judge.batch(batch, &mut views_over_masks)?;
    }
    judge.require_plain_transfers(&batches)?;
    let redefined = redefined_in(outlines);
    let is_redefining = !redefined.is_empty();
    if is_redefining {
        require_clean_callers(callers, known, rules)?;
    }
    // A name that has just been given may lead to any table's triggers.
    let writes_by_new_name = is_redefining && judge.changes_rows;
    let is_used =
        |name: &String| !callers.is_empty() || batches.iter().any(|it| it.may_write_to(name));
    if writes_by_new_name && redefined.iter().any(is_used) {
        judge.behind_new_names(&batches)?;
    }
    Ok(Exposure {
        has_unjudged_code: judge.exposure.has_unjudged_code || writes_by_new_name,
        precondition: freshness::check(known, rules),
        changes_schema: judge.exposure.changes_schema
            || outlines
                .iter()
                .any(|outline| changes_schema(outline, outline.statements())),
        ..judge.exposure
    })
}

fn batches_of<'s>(outlines: &'s [Arc<Outline>], database: &'s str) -> Vec<Batch<'s>> {
    let removes_names = outlines
        .iter()
        .any(|outline| outline.has_word("DROP TRANSFER") || renames(outline));
    let batch = |outline: &'s Arc<Outline>| {
        let definitions = definitions_in(outline);
        let mut schemas = Vec::new();
        for module in definitions.iter().filter(|it| it.subject.is_module()) {
            // A trigger lives in its table's schema.
            if module.subject == Subject::Trigger {
                let table = outline.mentions().iter().find(|it| it.lead == Lead::On);
                schemas.extend(table.map(|table| table.name.schema()));
            }
            schemas.push(module.mention.name.schema());
        }
        let has_fallbacks = removes_names || !schemas.is_empty();
        schemas.push(None);
        if has_fallbacks {
            schemas.push(Some("dbo"));
        }
        schemas.dedup();
        let mut scopes = schemas
            .into_iter()
            .map(|schema| Scope::new(database, schema));
        Batch {
            outline,
            definitions,
            scope: scopes.next().unwrap_or(Scope::new(database, None)),
            fallbacks: scopes.collect(),
        }
    };
    outlines.iter().map(batch).collect()
}

impl Batch<'_> {
    fn has_module(&self) -> bool {
        self.definitions.iter().any(|it| it.subject.is_module())
    }

    fn writes_now(&self) -> bool {
        !self.has_module()
            && self
                .outline
                .mentions()
                .iter()
                .any(|it| it.role == Role::Target)
    }

    fn may_write_to(&self, name: &str) -> bool {
        let mentions = self.outline.mentions();
        let is_it = |it: &Mention| {
            matches!(it.role, Role::Target | Role::Source) && may_be_same(it.name.last(), name)
        };
        mentions.iter().any(|it| it.role == Role::Target) && mentions.iter().any(is_it)
    }

    fn definition_at(&self, mention: &Mention) -> Option<&Definition<'_>> {
        let found = self
            .definitions
            .binary_search_by_key(&mention.name.span, |it| it.mention.name.span);
        found.ok().map(|position| &self.definitions[position])
    }
}

impl Judge<'_> {
    /// `views_over_masks` are the views and functions that earlier batches made over masked tables.
    fn batch(&mut self, batch: &Batch, views_over_masks: &mut Vec<String>) -> Result<()> {
        let outline = batch.outline;
        let mut reading = Reading::of(outline);
        self.screen(outline, batch.scope)?;
        let renamed = renamed_in(outline).ok_or(Cause::DynamicSql)?;
        for mention in outline.mentions().iter().chain(&renamed) {
            let definition = batch.definition_at(mention);
            if definition.is_some_and(|it| it.is_certain) {
                let readings = self.known.readings(mention, batch.scope);
                self.made.extend(readings.into_iter().next());
            }
            if definition.is_none() || self.exists(mention, batch.scope) {
                self.mention(&mut reading, mention, batch.scope)?;
            }
            for &scope in &batch.fallbacks {
                if definition.is_none() && self.exists(mention, scope) {
                    self.mention(&mut reading, mention, scope)?;
                }
            }
            if views_over_masks
                .iter()
                .any(|view| may_be_same(view, mention.name.last()))
            {
                let name = mention.name.object();
                require_plain_use(&reading, mention, &name, Kind::View, None)?;
                reading.names_masks = true;
            }
        }
        if reading.names_masks {
            let modules = batch.definitions.iter().filter(|it| it.subject.is_module());
            views_over_masks.extend(modules.map(|it| it.mention.name.last().to_owned()));
        }
        Ok(())
    }

    /// Takes each object that a new name may lead to for one that is written.
    fn behind_new_names(&mut self, batches: &[Batch]) -> Result<()> {
        for batch in batches {
            let renamed = renamed_in(batch.outline).unwrap_or_default();
            let is_alias =
                |it: &Definition| !matches!(it.subject, Subject::Table | Subject::Trigger);
            let defines_alias = batch.definitions.iter().any(is_alias);
            let sources = batch
                .outline
                .mentions()
                .iter()
                .filter(|it| defines_alias && it.role == Role::Source);
            for mention in sources.chain(&renamed).chain(transferred_in(batch.outline)) {
                for &scope in batch.fallbacks.iter().chain([&batch.scope]) {
                    if let Ok(Resolved::Object(object, facts)) = self.known.resolve(mention, scope)
                    {
                        self.written(object, facts, &Change::anything())?;
                    }
                }
            }
        }
        Ok(())
    }

    /// A name in doubt counts, so that judging it gives the reason.
    fn exists(&self, mention: &Mention, scope: Scope) -> bool {
        let resolved = self.known.resolve(mention, scope);
        !matches!(resolved, Ok(Resolved::Missing { .. } | Resolved::Harmless))
    }

    /// A module's names are looked for in its own schema, so only a table with no code may move.
    fn require_plain_transfers(&self, batches: &[Batch]) -> Result<()> {
        let may_add_code = batches
            .iter()
            .any(|batch| batch.has_module() || renames(batch.outline));
        for batch in batches {
            for mention in transferred_in(batch.outline) {
                let has_no_code = match self.resolve(mention, batch.scope)? {
                    Some((object, _)) => {
                        matches!(object.kind, Kind::Table | Kind::Other)
                            && object.triggers.is_empty()
                    }
                    None => false,
                };
                if may_add_code || !has_no_code {
                    return Err(Cause::Transfer(mention.name.last().to_owned()).into());
                }
            }
        }
        Ok(())
    }
}
