//! Judges each mention in a text, and the modules that it leads to.

use super::change::Change;
use super::state::{Judge, MAX_DEPTH, Purpose, Reading, Usage};
use super::uses::{is_unmasked_key, require_no_table_features, require_plain_use};
use crate::privacy::blocked::{Cause, Result};
use crate::privacy::definitions::{changes_schema, renamed_in};
use crate::privacy::facts::{Facts, Kind, Object};
use crate::privacy::known::{Resolved, Scope};
use crate::privacy::masks::{self, Masked};
use crate::privacy::system;
use crate::tsql::{Lead, Mention, ObjectName, Outline, Role, Statement, Subject, listed};

impl<'a> Judge<'a> {
    /// The user's object that a mention means, once it is known to be neither hidden nor in doubt.
    pub fn resolve(
        &self,
        mention: &Mention,
        scope: Scope,
    ) -> Result<Option<(&'a Object, &'a Facts)>> {
        match self.known.resolve(mention, scope)? {
            Resolved::Harmless => Ok(None),
            Resolved::System(_) | Resolved::Object(..) if mention.role == Role::Unsure => {
                Err(Cause::Ambiguous(mention.name.last().to_owned()).into())
            }
            Resolved::System(name) => require_allowed(&name, mention.role).map(|()| None),
            Resolved::Missing { name, is_certain } => {
                self.require_absent(mention, scope, name, is_certain)?;
                Ok(None)
            }
            Resolved::Object(object, _)
                if mention.role == Role::PossibleFunction && !object.is_callable() =>
            {
                Ok(None)
            }
            Resolved::Object(object, facts) => {
                self.require_visible(object)?;
                Ok(Some((object, facts)))
            }
        }
    }

    pub(super) fn require_visible(&self, object: &Object) -> Result<()> {
        let rules = self.rules;
        let of_table = |name: &ObjectName| rules.hiding_of(name.schema.as_deref()?, &name.name);
        let of_history = |name: &ObjectName| rules.denial_of(name.schema.as_deref()?, &name.name);
        let own = match object.kind {
            Kind::Table | Kind::View => of_table(&object.name),
            _ => rules.denial_of(object.schema(), &object.name.name),
        };
        let hiding = own
            .or_else(|| of_table(object.original.as_ref()?))
            .or_else(|| of_history(object.history.as_ref().filter(|_| self.reads_history)?));
        match hiding {
            Some(hiding) => Err(Cause::Hidden {
                name: self.known.shown(&object.name),
                hiding,
            }
            .into()),
            None if object.is_copy && object.original.is_none() => {
                Err(Cause::NeedsDefinitions.into())
            }
            None => Ok(()),
        }
    }

    pub fn masks(&self, object: &Object, facts: &Facts) -> Result<Vec<Masked>> {
        if self.rules.masks_columns() || object.kind == Kind::Table {
            masks::of(self.known, self.rules, object, facts)
        } else {
            Ok(Vec::new())
        }
    }

    /// Judges what an object runs. Gives whether that names a table with masks.
    pub fn module(&mut self, object: &'a Object) -> Result<bool> {
        if matches!(object.kind, Kind::Table | Kind::Internal | Kind::Other) {
            return Ok(false);
        }
        let key = (&object.name, self.reads_history);
        if let Some(verdict) = self.verdicts.get(&key) {
            return verdict.clone();
        }
        // A module that calls itself adds nothing to what it is being judged on.
        self.verdicts.insert(key, Ok(false));
        let verdict = self.inside(object, |judge| {
            let text = object.text().ok_or(Cause::UnreadableText)?;
            let outline = judge.known.outline_of(&text)?;
            let mut reading = Reading::of(&outline);
            reading.is_one_query = object.is_one_query(&outline);
            judge.text(&mut reading, Scope::inside(object))?;
            Ok(reading.names_masks)
        });
        if verdict.is_err() {
            // A module that calls this one back has passed on that assumption.
            self.verdicts.retain(|_, verdict| verdict.is_err());
        }
        self.verdicts.insert(key, verdict.clone());
        verdict
    }

    /// Runs `work` one level down, and names `owner` in its refusal.
    pub(super) fn inside<T>(
        &mut self,
        owner: &Object,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outcome = if self.depth == MAX_DEPTH {
            Err(Cause::TooLarge.into())
        } else {
            self.depth += 1;
            let outcome = work(self);
            self.depth -= 1;
            outcome
        };
        outcome.map_err(|blocked| blocked.through(&self.known.shown(&owner.name)))
    }

    pub(super) fn text(&mut self, reading: &mut Reading, scope: Scope) -> Result<()> {
        let outline = reading.outline;
        self.screen(outline, scope)?;
        let renamed = renamed_in(outline).ok_or(Cause::DynamicSql)?;
        if self.purpose == Purpose::Procedure {
            let is_heading = |it: &&Statement| it.ddl().is_some_and(|ddl| ddl.module().is_some());
            let body = outline.statements().iter().filter(|it| !is_heading(it));
            self.exposure.changes_schema |= changes_schema(outline, body);
        }
        // Other code could fill such a column while this runs.
        if self.purpose != Purpose::Read
            && let Some(column) = self.new_columns(outline, scope, &[outline])?.first()
        {
            return Err(column.refusal().into());
        }
        for mention in outline.mentions().iter().chain(&renamed) {
            self.mention(reading, mention, scope)?;
        }
        Ok(())
    }

    pub(super) fn mention(
        &mut self,
        reading: &mut Reading,
        mention: &Mention,
        scope: Scope,
    ) -> Result<()> {
        let outline = reading.outline;
        self.require_new_columns_unused(reading, mention)?;
        let is_local_name = mention.cte.is_some() || reading.words.is_alias(mention);
        if (is_local_name && self.is_nothing(mention, scope))
            || is_own_name(outline, mention, self.depth)
        {
            return Ok(());
        }
        let usage = Usage::of(reading, mention);
        let Some((object, facts)) = self.resolve(mention, scope)? else {
            return self.unlisted(reading, mention, scope, usage);
        };
        let masks = self.masks(object, facts)?;
        if is_unmasked_key(outline, mention, &masks) {
            self.note(object, &masks);
            return Ok(());
        }
        let is_over_masks = self.module(object)?;
        if reading.seen.insert((object.name.clone(), usage)) {
            reading.words.require_none_of(
                outline,
                object,
                &masks,
                usage == Usage::WrittenInSubquery,
            )?;
            self.note(object, &masks);
        }
        self.require_no_whole_rows(reading, Some(mention), object, &masks)?;
        if is_over_masks || !masks.is_empty() {
            require_plain_use(reading, mention, &object.name, object.kind, masks.first())?;
            reading.names_masks = true;
            // Outside its procedure, a call names a table only in its `then_query`, which is held to a read's limits.
            if self.purpose == Purpose::Procedure && self.depth == 0 {
                require_no_table_features(outline)?;
                if outline.has_word("INDEX FORCESEEK") {
                    let table = self.known.shown(&object.name);
                    return Err(Cause::IndexHint { table }.into());
                }
            }
        }
        if let Some(change) = Change::of(reading, mention) {
            self.written(object, facts, &change)?;
        }
        let may_write = self.purpose != Purpose::Read && (self.changes_rows || self.depth > 0);
        if mention.role == Role::Other && may_write {
            self.altered(reading, mention, object, facts)?;
        }
        Ok(())
    }

    pub(super) fn note(&mut self, object: &Object, masks: &[Masked]) {
        let exposure = &mut self.exposure;
        if !masks.is_empty() {
            let columns = masks.iter().map(|masked| masked.column.clone());
            exposure.masked.insert(object.id, columns.collect());
        }
        let names = object.constraints.iter().map(|constraint| &constraint.name);
        let keys = object.key_columns.iter().map(|column| &column.key);
        exposure.constraints.extend(names.chain(keys).cloned());
    }
}

fn require_allowed(name: &ObjectName, role: Role) -> Result<()> {
    if listed(&name.name, "sp_executesql") {
        return Err(Cause::DynamicSql.into());
    }
    // The objects that it renames are judged as mentions of their own.
    let renames = listed(&name.name, "sp_rename");
    let may_be_other_word = role.may_be_no_object() && name.schema.is_none();
    if renames || may_be_other_word || system::is_allowed(name.schema.as_deref(), &name.name) {
        Ok(())
    } else {
        Err(Cause::SystemObject(name.to_string()).into())
    }
}

/// A module's text starts with its own name, which may be an old one. A trigger also reads two
/// tables that are not in the catalog.
fn is_own_name(outline: &Outline, mention: &Mention, depth: usize) -> bool {
    let Some((ddl, _)) = outline.module() else {
        return false;
    };
    let is_heading = mention.lead == Lead::Module && ddl.targets[0].span == mention.name.span;
    let is_changed_rows = mention
        .name
        .alone()
        .is_some_and(|name| listed(name, "inserted deleted"));
    (depth > 0 && is_heading) || (ddl.subject == Subject::Trigger && is_changed_rows)
}
