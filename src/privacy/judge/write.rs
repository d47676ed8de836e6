//! Judges the batches of a write. The catalog does not know yet what they make, so each name is
//! judged in every meaning that it could have by the time it runs.

use super::change::Change;
use super::receivers::require_clean_callers;
use super::uses::require_plain_use;
use super::{Exposure, Judge, Purpose, Reading};
use crate::config::Privacy;
use crate::privacy::blocked::{Cause, Result};
use crate::privacy::callers::Caller;
use crate::privacy::definitions::{
    Defined, Definition, changes_schema, definitions_in, new_names_in, renamed_in, renames,
    transferred_in,
};
use crate::privacy::facts::Kind;
use crate::privacy::freshness;
use crate::privacy::known::{Known, Resolved, Scope};
use crate::privacy::names::may_be_same;
use crate::privacy::scan::{Mention, Role, Scan};
use crate::tsql::ObjectName;

struct Batch<'s> {
    scan: &'s Scan<'s>,
    definitions: Vec<Definition<'s>>,
    /// Where its names are looked for.
    scope: Scope<'s>,
    /// Where they could be found instead, now or once a nearer namesake has been dropped.
    fallbacks: Vec<Scope<'s>>,
}

/// The names that a write needs facts about.
pub fn names_in_write(
    texts: &[String],
    callers: &[Caller],
    database: &str,
) -> Result<Vec<ObjectName>> {
    let scans = scans_of(texts)?;
    let mut names = Vec::new();
    for batch in batches_of(&scans, database) {
        for scope in batch.fallbacks.iter().chain([&batch.scope]) {
            names.extend(scope.names_in(batch.scan));
        }
    }
    for caller in callers {
        names.extend(caller.table(database));
        if let Some(scan) = caller
            .definition
            .as_deref()
            .and_then(|text| Scan::of(text).ok())
        {
            names.extend(caller.scope(database).names_in(&scan));
        }
    }
    Ok(names)
}

/// The names under which a write could put something that receives values from existing code.
pub fn redefined_in(texts: &[String]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for scan in &scans_of(texts)? {
        for Definition { mention, kind, .. } in definitions_in(scan) {
            // The rules hold for a table by its name, and nothing calls a trigger.
            if !matches!(kind, Defined::Table | Defined::Trigger) {
                names.push(mention.name().to_owned());
            }
        }
        names.extend(transferred_in(scan).map(|mention| mention.name().to_owned()));
        names.extend(new_names_in(scan));
    }
    Ok(names)
}

/// `callers` are the modules that lead to the names which `redefined_in` gives.
pub fn judge_write(
    texts: &[String],
    callers: &[Caller],
    known: &Known,
    rules: &Privacy,
    purpose: Purpose,
) -> Result<Exposure> {
    let scans = scans_of(texts)?;
    let batches = batches_of(&scans, known.database());
    let mut judge = Judge::new(known, rules, purpose);
    judge.changes_rows = batches.iter().any(Batch::writes_now);
    let script = Vec::from_iter(&scans);
    for batch in &batches {
        let columns = judge.new_columns(batch.scan, batch.scope, &script)?;
        judge.made_columns.extend(columns);
    }
    let mut views_over_masks = Vec::new();
    for batch in &batches {
        judge.batch(batch, &mut views_over_masks)?;
    }
    judge.require_plain_transfers(&batches)?;
    let redefined = redefined_in(texts)?;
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
            || scans.iter().any(|scan| changes_schema(scan, 0)),
        ..judge.exposure
    })
}

fn scans_of(texts: &[String]) -> Result<Vec<Scan<'_>>> {
    texts.iter().map(|text| Scan::of(text)).collect()
}

fn batches_of<'s>(scans: &'s [Scan<'s>], database: &'s str) -> Vec<Batch<'s>> {
    let removes_names = scans
        .iter()
        .any(|scan| scan.has_word("DROP TRANSFER") || renames(scan));
    let batch = |scan| {
        let definitions = definitions_in(scan);
        let mut schemas = Vec::new();
        for module in definitions.iter().filter(|it| it.kind.is_module()) {
            let table = scan.mention_at(module.mention.tokens.end + 1);
            // A trigger lives in its table's schema.
            schemas.extend(
                table
                    .filter(|_| module.kind == Defined::Trigger)
                    .map(schema_of),
            );
            schemas.push(schema_of(module.mention));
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
            scan,
            definitions,
            scope: scopes.next().unwrap_or(Scope::new(database, None)),
            fallbacks: scopes.collect(),
        }
    };
    scans.iter().map(batch).collect()
}

fn schema_of(mention: &Mention) -> Option<&str> {
    match &mention.parts[..] {
        [.., schema, _] if !schema.is_empty() => Some(schema),
        _ => None,
    }
}

impl Batch<'_> {
    fn has_module(&self) -> bool {
        self.definitions.iter().any(|it| it.kind.is_module())
    }

    fn writes_now(&self) -> bool {
        !self.has_module() && self.scan.mentions.iter().any(|it| it.role == Role::Target)
    }

    fn may_write_to(&self, name: &str) -> bool {
        let mentions = &self.scan.mentions;
        let is_it = |it: &Mention| {
            matches!(it.role, Role::Target | Role::Source) && may_be_same(it.name(), name)
        };
        mentions.iter().any(|it| it.role == Role::Target) && mentions.iter().any(is_it)
    }

    fn definition_at(&self, mention: &Mention) -> Option<&Definition<'_>> {
        let start = mention.tokens.start;
        let found = self
            .definitions
            .binary_search_by_key(&start, |it| it.mention.tokens.start);
        found.ok().map(|position| &self.definitions[position])
    }
}

impl Judge<'_> {
    /// `views_over_masks` are the views and functions that earlier batches made over masked tables.
    fn batch(&mut self, batch: &Batch, views_over_masks: &mut Vec<String>) -> Result<()> {
        let scan = batch.scan;
        let mut reading = Reading::of(scan);
        self.screen(scan, batch.scope)?;
        let renamed = renamed_in(scan).ok_or(Cause::DynamicSql)?;
        for mention in scan.mentions.iter().chain(&renamed) {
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
                .any(|view| may_be_same(view, mention.name()))
            {
                let name = ObjectName::from_parts(mention.parts.clone());
                require_plain_use(&reading, mention, &name, Kind::View, None)?;
                reading.names_masks = true;
            }
        }
        if reading.names_masks {
            let modules = batch.definitions.iter().filter(|it| it.kind.is_module());
            views_over_masks.extend(modules.map(|it| it.mention.name().to_owned()));
        }
        Ok(())
    }

    /// Takes each object that a new name may lead to for one that is written.
    fn behind_new_names(&mut self, batches: &[Batch]) -> Result<()> {
        for batch in batches {
            let renamed = renamed_in(batch.scan).unwrap_or_default();
            let is_alias = |it: &Definition| {
                matches!(it.kind, Defined::View | Defined::Synonym | Defined::Routine)
            };
            let defines_alias = batch.definitions.iter().any(is_alias);
            let sources = batch
                .scan
                .mentions
                .iter()
                .filter(|it| defines_alias && it.role == Role::Source);
            for mention in sources.chain(&renamed).chain(transferred_in(batch.scan)) {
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
            .any(|batch| batch.has_module() || renames(batch.scan));
        for batch in batches {
            for mention in transferred_in(batch.scan) {
                let has_no_code = match self.resolve(mention, batch.scope)? {
                    Some((object, _)) => {
                        matches!(object.kind, Kind::Table | Kind::Other)
                            && object.triggers.is_empty()
                    }
                    None => false,
                };
                if may_add_code || !has_no_code {
                    return Err(Cause::Transfer(mention.name().to_owned()).into());
                }
            }
        }
        Ok(())
    }
}
