//! The code that a change to rows sets off: triggers, defaults, checks and cascades. It is judged as a
//! procedure is, since what it copies or refuses would show in the rest of the script.

use std::sync::Arc;

use super::change::{Change, Columns};
use super::keys::inputs_of;
use super::planting::require_no_steered_default;
use super::state::{Judge, Judged, Purpose, Reading};
use crate::privacy::blocked::{Cause, Result, SetOff};
use crate::privacy::facts::{Facts, Kind, Object};
use crate::privacy::known::{Known, Scope};
use crate::tsql::{Lead, Mention, Outline, Role};

impl<'a> Judge<'a> {
    pub(super) fn written(
        &mut self,
        object: &'a Object,
        facts: &Facts,
        change: &Change,
    ) -> Result<()> {
        let has_triggers = !object.triggers.is_empty();
        let reaches_others =
            object.kind != Kind::Table || !object.cascades.is_empty() || !facts.sees_all;
        self.exposure.has_unjudged_code |= has_triggers || reaches_others;
        if self.purpose == Purpose::Read {
            return Ok(());
        }
        let masks = self.masks(object, facts)?;
        self.require_no_tied_key(object, &masks, change)?;
        self.inside(object, |judge| {
            if judge.is_new(object, Judged::Triggers(change.actions())) {
                let known = judge.known;
                let fired = object
                    .triggers
                    .iter()
                    .filter(|text| may_fire(known, text.as_deref(), change));
                judge.triggers(fired, object, facts)?;
            }
            if object.kind != Kind::Table {
                return judge.sources_written(object, change);
            }
            judge.defaults_and_checks(object, change)?;
            judge.cascades(object, facts, change)
        })?;
        require_no_steered_default(object, &masks, change)
    }

    /// For a table that a text alters, beside changes to rows. The catalog does not show yet what those
    /// will set off.
    pub(super) fn altered(
        &mut self,
        reading: &Reading,
        mention: &Mention,
        table: &'a Object,
        facts: &Facts,
    ) -> Result<()> {
        let Reading { outline, words, .. } = reading;
        if words.enables {
            self.inside(table, |judge| {
                judge.triggers(table.disabled_triggers.iter(), table, facts)
            })?;
        }
        if mention.lead != Lead::AlterTable {
            return Ok(());
        }
        let change = Change {
            assigned: Some(Columns::within(outline)),
            deletes: words.cascades_deletes,
            ..Change::default()
        };
        if words.cascades_deletes || words.cascades_updates {
            self.written(table, facts, &change)
        } else if words.has_default
            && outline.starts_with(outline.all().after(mention.name.span), &["ADD WITH"])
            && outline.has_word("FOR")
        {
            self.require_no_tied_key(table, &self.masks(table, facts)?, &change)
        } else {
            Ok(())
        }
    }

    fn is_new(&mut self, object: &'a Object, part: Judged) -> bool {
        self.judged.insert((&object.name, part))
    }

    fn triggers<'t>(
        &mut self,
        texts: impl Iterator<Item = &'t Option<String>>,
        table: &Object,
        facts: &Facts,
    ) -> Result<()> {
        for text in texts {
            let verdict = self.trigger(text.as_deref(), table, facts);
            verdict.map_err(|blocked| blocked.set_off(SetOff::Trigger))?;
        }
        Ok(())
    }

    /// `inserted` and `deleted` stand for the table, so its rules hold throughout the text.
    pub(super) fn trigger(
        &mut self,
        text: Option<&str>,
        table: &Object,
        facts: &Facts,
    ) -> Result<()> {
        self.require_visible(table)?;
        let masks = self.masks(table, facts)?;
        let outline = self.known.outline_of(text.ok_or(Cause::UnreadableText)?)?;
        let mut reading = Reading::of(&outline);
        reading
            .words
            .require_none_of(&outline, table, &masks, false)?;
        self.require_no_whole_rows(&reading, None, table, &masks)?;
        self.text(&mut reading, Scope::inside(table))
    }

    /// Either may call a function. A default would store what that read, and a check would test a guess.
    fn defaults_and_checks(&mut self, table: &Object, change: &Change) -> Result<()> {
        for (column, text) in &table.defaults {
            if change.may_use_default_of(column) {
                let verdict = self.expression(text.as_deref(), table);
                verdict.map_err(|blocked| blocked.set_off(SetOff::Default))?;
            }
        }
        for text in &table.checks {
            let outline = text
                .as_deref()
                .and_then(|text| self.known.outline_of(text).ok());
            let is_assigned =
                |outline: Arc<Outline>| outline.names().iter().any(|name| change.may_assign(name));
            let is_tested = change.inserted.is_some()
                || (change.assigned.is_some() && outline.is_none_or(is_assigned));
            if is_tested {
                let verdict = self.expression(text.as_deref(), table);
                verdict.map_err(|blocked| blocked.set_off(SetOff::Check))?;
            }
        }
        Ok(())
    }

    fn expression(&mut self, text: Option<&str>, table: &Object) -> Result<()> {
        let outline = self.known.outline_of(text.ok_or(Cause::UnreadableText)?)?;
        self.text(&mut Reading::of(&outline), Scope::inside(table))
    }

    fn cascades(&mut self, table: &'a Object, facts: &Facts, change: &Change) -> Result<()> {
        let unique_keys = || table.constraints.iter().filter(|it| it.is_unique);
        let is_in_key = |id| unique_keys().any(|it| it.columns.contains(&id));
        let may_change = |column: &str| {
            inputs_of(table, column)
                .iter()
                .any(|it| change.may_assign(it))
        };
        let columns = table.columns.iter().map(|it| &it.column);
        let changed_keys: Vec<String> = columns
            .filter(|column| is_in_key(column.id) && may_change(&column.name))
            .map(|column| column.name.clone())
            .collect();
        if (changed_keys.is_empty() && !change.deletes)
            || !self.is_new(table, Judged::Cascades(changed_keys, change.deletes))
        {
            return Ok(());
        }
        // A foreign key is listed only for a login that can see its table.
        if !facts.sees_all {
            return Err(Cause::NeedsDefinitions.into());
        }
        let known = self.known;
        for name in &table.cascades {
            let found = name.as_ref().and_then(|name| known.object(name));
            let (child, facts) = found.ok_or(Cause::NeedsDefinitions)?;
            let keys = table.key_columns.iter();
            let following = keys
                .filter(|it| !it.is_outgoing && it.other_table == *name)
                .filter(|it| may_change(&it.column))
                .map(|it| it.other_column.clone());
            let cascaded = Change {
                // A delete can update the child too, with SET NULL or SET DEFAULT.
                assigned: Some(Columns::Exactly(following.collect())),
                deletes: change.deletes,
                ..Change::default()
            };
            self.written(child, facts, &cascaded)?;
        }
        Ok(())
    }

    /// A change to a view, an inline function or a synonym may go to any of its sources.
    fn sources_written(&mut self, module: &'a Object, change: &Change) -> Result<()> {
        let text = module.text().ok_or(Cause::UnreadableText)?;
        let outline = self.known.outline_of(&text)?;
        if !module.is_one_query(&outline) {
            return Ok(());
        }
        let change = match module.kind {
            Kind::Synonym => change.clone(),
            _ if self.is_new(module, Judged::Sources(change.actions())) => change.through(&outline),
            _ => return Ok(()),
        };
        let sources = outline
            .mentions()
            .iter()
            .filter(|it| it.role == Role::Source && it.cte.is_none());
        for mention in sources {
            if let Some((source, facts)) = self.resolve(mention, Scope::inside(module))? {
                self.written(source, facts, &change)?;
            }
        }
        Ok(())
    }
}

fn may_fire(known: &Known, trigger: Option<&str>, change: &Change) -> bool {
    let outline = trigger.and_then(|text| known.outline_of(text).ok());
    let events = outline
        .as_ref()
        .and_then(|outline| outline.module()?.1.events.as_ref());
    events.is_none_or(|events| {
        change
            .actions()
            .iter()
            .any(|action| events.contains(action))
    })
}
