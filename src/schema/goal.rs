//! The schema that a migration aims at: the source's, except where that is not wanted or not safe.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::Schema;
use super::compare::Sides;
use super::part::{Body, Column, Id, Owner, Part};
use super::statements::{create, in_words};
use crate::guard::{Reach, Script};
use crate::quirks::Ability;

const VERSIONED: &str = "The server refuses this while the table is system-versioned. Turn that off, and change the table and its history by hand.";

/// A step, and what is the matter with it.
#[derive(Serialize)]
pub struct Remark {
    object: Owner,
    step: String,
    reason: String,
}

pub struct Goal<'a> {
    sides: &'a Sides<'a>,
    pub parts: HashMap<&'a Id, &'a Part>,
    pub data_loss: Vec<Remark>,
    pub not_scripted: Vec<Remark>,
    /// The source's parts that it does without.
    skipped: HashSet<&'a Id>,
    /// The target's parts that need each part.
    dependents: HashMap<&'a Id, Vec<&'a Part>>,
    /// The target's columns that have a `sole_role`, by their table and that role.
    role_holders: HashMap<(&'a Id, &'static str), Vec<&'a Part>>,
}

impl<'a> Goal<'a> {
    pub fn of(sides: &'a Sides<'a>, includes_drops: bool) -> Self {
        let mut goal = Self {
            sides,
            parts: HashMap::new(),
            data_loss: Vec::new(),
            not_scripted: Vec::new(),
            skipped: HashSet::new(),
            dependents: super::migration::dependents_in(sides.target),
            role_holders: HashMap::new(),
        };
        for part in &sides.target.parts {
            if let Some(role) = sole_role(part) {
                let holders = goal.role_holders.entry((&part.owner.id, role));
                holders.or_default().push(part);
            }
        }
        for part in sides
            .source
            .parts
            .iter()
            .filter(|part| sides.covers(&part.owner))
        {
            goal.take(part, includes_drops);
        }
        let mut kept = Vec::new();
        for part in &sides.target.parts {
            let is_dropped = sides.covers(&part.owner) && sides.source.get(&part.id).is_none();
            // An object that the source's login cannot see is not known to be gone.
            let is_in_doubt = is_dropped
                && sides.source.gaps.has("objects")
                && sides.source.get(&part.owner.id).is_none();
            if is_in_doubt && part.is_whole_object() {
                goal.not_scripted.push(remark(
                    part,
                    "drop",
                    "It may only be hidden from the source's login.",
                ));
            }
            let is_held = is_dropped && part.is_primary_key() && goal.stays_versioned(part);
            if is_held {
                goal.not_scripted.push(remark(part, "drop", VERSIONED));
            }
            if !sides.covers(&part.owner)
                || is_in_doubt
                || is_held
                || (is_dropped && !includes_drops && goal.goes_with_data(part))
            {
                goal.parts.insert(&part.id, part);
                kept.push(part);
            }
            let is_own_loss = part.is_whole_object()
                || sides
                    .source
                    .get(&part.owner.id)
                    .is_some_and(|it| it.owner.kind == "table");
            if is_dropped && !is_in_doubt && part.holds_data() && is_own_loss {
                let reason = if includes_drops {
                    "All that it holds is lost."
                } else {
                    "All that it holds would be lost, so it is left out."
                };
                goal.data_loss.push(remark(part, "drop", reason));
            }
        }
        goal.keep_needs_of(kept);
        goal.skip_taken_names();
        goal.skip_taken_places();
        goal.skip_the_unfounded();
        goal
    }

    fn take(&mut self, part: &'a Part, includes_drops: bool) {
        let old = self.sides.target.get(&part.id);
        let obstacle = match old {
            Some(old) if old.form == part.form => None,
            Some(old) => self.obstacle_to_change(old, part, includes_drops),
            None => self.obstacle_to_adding(part),
        };
        match obstacle {
            Some(reason) => self.skip(part, &reason),
            None => {
                self.parts.insert(&part.id, part);
                if let Some(old) =
                    old.filter(|old| old.form != part.form && may_lose_values(old, part))
                {
                    let step = format!("change {} to {}", in_words(old), in_words(part));
                    let reason = "Values that do not fit are rounded or lost, or fail the script.";
                    self.data_loss.push(Remark {
                        step,
                        ..remark(part, "", reason)
                    });
                }
            }
        }
    }

    fn skip(&mut self, part: &'a Part, reason: &str) {
        let old = self.sides.target.get(&part.id);
        self.skipped.insert(&part.id);
        match old {
            Some(old) => self.parts.insert(&part.id, old),
            None => self.parts.remove(&part.id),
        };
        // A whole object that is skipped takes its parts with it.
        if part.is_whole_object() || !self.skipped.contains(&part.owner.id) {
            self.not_scripted.push(remark(
                part,
                if old.is_some() { "change to" } else { "add" },
                reason,
            ));
        }
    }

    fn obstacle_to_change(&self, old: &Part, new: &Part, includes_drops: bool) -> Option<String> {
        let mut dependents = self.dependents.get(&old.id).into_iter().flatten();
        let reason = match (&old.body, &new.body) {
            (Body::Column(before), Body::Column(after)) => {
                // These would be dropped and added again around the change.
                let is_remade =
                    |part: &&Part| part.is_primary_key() || matches!(part.body, Body::Computed(_));
                if self.stays_versioned(old) && dependents.clone().any(is_remade) {
                    return Some(VERSIONED.to_owned());
                }
                if let Some(reason) = self.rival_of(new) {
                    return Some(reason);
                }
                let delicate = dependents
                    .find_map(|part| part.uncovered.as_ref().filter(|_| part.name().is_some()));
                return self
                    .obstacle_to_column(before, after)
                    .map(str::to_owned)
                    .or_else(|| {
                        let what = old
                            .uncovered
                            .as_ref()
                            .filter(|_| before.generation.is_none())
                            .or(delicate)?;
                        Some(format!(
                            "Altering it, or making its indexes anew, would lose {what}."
                        ))
                    });
            }
            (Body::Column(_), _) | (_, Body::Column(_)) => {
                "A stored column cannot become a computed one, nor the reverse, without moving its values."
            }
            (Body::Table(_), Body::Table(_)) => {
                "A period is added with its two columns and their first values, and dropped, by hand."
            }
            (Body::Table(_), _) if !includes_drops => {
                "A table with that name would have to be dropped."
            }
            (Body::Sequence(before), Body::Sequence(after))
                if before.sql_type != after.sql_type =>
            {
                "A sequence's type cannot be altered, and a new one would lose its place."
            }
            (Body::Versioning(_), _) => "Its history would stay behind in the old table.",
            (Body::Type(_), _) if dependents.next().is_some() => {
                "A type cannot be altered, and columns or modules use this one."
            }
            _ => return self.obstacle_to_adding(new),
        };
        Some(reason.to_owned())
    }

    fn obstacle_to_column(&self, before: &Column, after: &Column) -> Option<&'static str> {
        let is_row_version = |column: &Column| column.type_name == "rowversion";
        if before.generation != after.generation || is_row_version(before) || is_row_version(after)
        {
            Some("How the server fills in a column can be changed only by making its table anew.")
        } else if self.sides.target.engine.lacks(Ability::AlterNullability)
            && before.is_nullable != after.is_nullable
        {
            Some("This server cannot alter whether a column takes NULL.")
        } else {
            None
        }
    }

    fn obstacle_to_adding(&self, part: &Part) -> Option<String> {
        let is_new_table = self
            .sides
            .target
            .get(&part.owner.id)
            .is_none_or(|it| it.owner.kind != "table");
        if self.stays_versioned(part) && is_barred_by_versioning(part) {
            return Some(VERSIONED.to_owned());
        }
        match &part.body {
            Body::Column(column) if !is_new_table => {
                if let Some(reason) = self.rival_of(part) {
                    return Some(reason);
                }
                let is_period = column
                    .generation
                    .as_ref()
                    .is_some_and(|clause| clause.starts_with("GENERATED"));
                let has_value = column.is_nullable
                    || column.generation.is_some()
                    || column.type_name == "rowversion"
                    || self
                        .sides
                        .source
                        .get(&part.id.child("default", ""))
                        .is_some();
                let reason = "It takes no NULL and has no default, so existing rows need a value first. Add it as NULL, fill it, and compare again.";
                if is_period {
                    return Some("It belongs to a period, which is added by hand.".to_owned());
                }
                (!has_value).then(|| reason.to_owned())
            }
            Body::Versioning(_) if self.skipped.contains(&part.owner.id) => {
                Some("It needs the table's period.".to_owned())
            }
            Body::Module(_) | Body::Synonym(_) => self.sides.refusal_of(&create(part, &[])),
            _ => None,
        }
    }

    /// Whether the part's table is system-versioned throughout the script.
    fn stays_versioned(&self, part: &Part) -> bool {
        let id = part.owner.id.child("versioning", "");
        self.sides.target.get(&id).is_some() && self.sides.source.get(&id).is_some()
    }

    /// Names the target's column that has this one's role. Columns are dropped last, so it would
    /// still be there.
    fn rival_of(&self, column: &Part) -> Option<String> {
        let role = sole_role(column)?;
        let holders = self.role_holders.get(&(&column.owner.id, role))?;
        let rival = holders.iter().find(|other| other.id != column.id)?;
        Some(format!(
            "A table takes one {role} column, and it has the {}. Once that is gone, compare again.",
            in_words(rival)
        ))
    }

    /// Whether it is a table or a column, or something that goes only when one does.
    fn goes_with_data(&self, part: &Part) -> bool {
        let is_gone = |id: &Id| {
            self.sides.target.get(id).is_some_and(Part::holds_data)
                && self.sides.source.get(id).is_none()
        };
        let is_replaced = self
            .parts
            .get(&part.owner.id)
            .is_some_and(|new| new.owner.kind != part.owner.kind);
        let is_table = |schema: &Schema| schema.get(&part.owner.id).is_some_and(Part::holds_data);
        let is_of_gone_table = is_table(self.sides.target) && !is_table(self.sides.source);
        // An index or a check may reach the column through a computed one that goes with it.
        let is_gone_column = |id: &Id| {
            let Some(column) = self.sides.target.get(id) else {
                return false;
            };
            let is_computed_from_gone = matches!(column.body, Body::Computed(_))
                && self.sides.source.get(id).is_none()
                && column.needs.iter().any(is_gone);
            id.is_within(&part.owner.id) && (is_gone(id) || is_computed_from_gone)
        };
        let is_own_detail = part.needs.iter().any(is_gone_column);
        let is_trigger_of_gone =
            part.owner.kind == "trigger" && part.after.last().is_some_and(is_gone);
        !is_replaced
            && (part.holds_data() || is_of_gone_table || is_own_detail || is_trigger_of_gone)
    }

    /// What stays in the target keeps whatever it needs.
    fn keep_needs_of(&mut self, mut kept: Vec<&'a Part>) {
        let mut provided: HashSet<&Id> = self
            .parts
            .values()
            .flat_map(|part| part.provides())
            .collect();
        let providers: HashMap<&Id, &Part> = self
            .sides
            .target
            .parts
            .iter()
            .flat_map(|part| part.provides().map(move |id| (id, part)))
            .collect();
        while let Some(part) = kept.pop() {
            for id in requirements(part) {
                let Some(&needed) = providers.get(id).filter(|_| !provided.contains(id)) else {
                    continue;
                };
                provided.extend(needed.provides());
                self.parts.insert(&needed.id, needed);
                self.not_scripted.push(remark(
                    needed,
                    "drop",
                    &format!("{} stays, and needs it.", part.owner.name),
                ));
                kept.push(needed);
            }
        }
    }

    /// Whether the goal has this very part, and not the other side's.
    fn has(&self, part: &Part) -> bool {
        self.parts
            .get(&part.id)
            .is_some_and(|taken| std::ptr::eq(*taken, part))
    }

    /// Leaves out each of the source's parts whose name belongs to a constraint that stays.
    fn skip_taken_names(&mut self) {
        let Sides { source, target, .. } = *self.sides;
        let staying = target.parts.iter().filter(|part| self.has(part));
        let holders: HashMap<Id, &Part> = staying
            .filter_map(|part| Some((part.constraint_id()?, part)))
            .collect();
        for part in &source.parts {
            let claim = part.claim();
            let is_new = target.get(&part.id).is_none_or(|old| old.claim() != claim);
            if let Some(holder) = holders.get(&claim).filter(|_| is_new && self.has(part)) {
                let table = &holder.owner.name;
                self.skip(
                    part,
                    &format!("A constraint that stays on {table} has that name."),
                );
                let versioning = source.get(&part.owner.id.child("versioning", ""));
                let lacks_key = part.is_primary_key() && !self.parts.contains_key(&part.id);
                if let Some(versioning) = versioning.filter(|_| lacks_key) {
                    self.skip(versioning, "It needs the table's primary key.");
                }
            }
        }
    }

    /// Leaves out each of the source's indexes that its table cannot have beside one that stays.
    fn skip_taken_places(&mut self) {
        let Sides { source, target, .. } = *self.sides;
        let mut holders: HashMap<Id, &Part> = HashMap::new();
        for part in target.parts.iter().filter(|part| self.has(part)) {
            holders.extend(part.sole_places().into_iter().map(|place| (place, part)));
        }
        for part in &source.parts {
            let places = part.sole_places();
            let holder = places.iter().find_map(|place| holders.get(place));
            if let Some(holder) = holder.filter(|_| self.has(part)) {
                let reason = format!(
                    "The {} stays, and the table cannot have both.",
                    in_words(holder)
                );
                self.skip(part, &reason);
            }
        }
    }

    /// Leaves out each of the source's parts whose needs will not be there.
    fn skip_the_unfounded(&mut self) {
        let source = self.sides.source;
        loop {
            let provided: HashSet<&Id> = self
                .parts
                .values()
                .flat_map(|part| part.provides())
                .collect();
            let opaque = &self.sides.target.opaque;
            let is_missing = |id: &Id| !provided.contains(id) && !opaque.contains(&id.object());
            let mut unfounded = Vec::new();
            for part in &source.parts {
                if !self.has(part)
                    || self
                        .sides
                        .target
                        .get(&part.id)
                        .is_some_and(|old| old.form == part.form)
                {
                    continue;
                }
                let is_required =
                    |id: &&Id| self.skipped.contains(id) || requirements(part).any(|it| it == *id);
                let missing = part
                    .needs
                    .iter()
                    .chain(&part.after)
                    .filter(|id| is_missing(id))
                    .find(is_required);
                unfounded.extend(missing.map(|id| (part, source.get(id))));
            }
            if unfounded.is_empty() {
                return;
            }
            for (part, needed) in unfounded {
                match needed {
                    Some(schema) if matches!(schema.body, Body::Schema) => {
                        _ = self.parts.insert(&schema.id, schema)
                    }
                    Some(needed) => self.skip(
                        part,
                        &format!(
                            "It needs the {} of {}, which the script does not make.",
                            in_words(needed),
                            needed.owner.name
                        ),
                    ),
                    None => self.skip(part, "It needs something that the script does not make."),
                }
            }
        }
    }
}

impl Sides<'_> {
    /// Why `mssql_execute_ddl` would not take these batches.
    pub fn refusal_of(&self, batches: &[String]) -> Option<String> {
        let refusal =
            Script::check(&batches.join("\nGO\n"), Reach::Schema, self.allowlist).err()?;
        Some(format!("mssql_execute_ddl would not take it. {refusal}"))
    }
}

/// The server makes a procedure, a trigger, a synonym or most functions without the objects that they name.
fn requirements(part: &Part) -> impl Iterator<Item = &Id> {
    let is_deferred = match &part.body {
        Body::Module(module) => !matches!(module.code.as_str(), "V" | "IF"),
        body => matches!(body, Body::Synonym(_)),
    };
    let schema = Id::of_schema(part.owner.schema());
    part.needs.iter().chain(
        part.after
            .iter()
            .filter(move |id| !is_deferred || **id == schema),
    )
}

/// What a column is that only one in a table can be.
fn sole_role(part: &Part) -> Option<&'static str> {
    match &part.body {
        Body::Column(column) if is_identity(column) => Some("identity"),
        Body::Column(column) if column.type_name == "rowversion" => Some("rowversion"),
        Body::Column(column) if column.is_row_guid => Some("ROWGUIDCOL"),
        _ => None,
    }
}

fn is_identity(column: &Column) -> bool {
    column
        .generation
        .as_ref()
        .is_some_and(|clause| clause.starts_with("IDENTITY"))
}

/// Whether a system-versioned table refuses to have it added. It has a primary key already.
fn is_barred_by_versioning(part: &Part) -> bool {
    match &part.body {
        Body::Column(column) => is_identity(column) || column.is_sparse || column.is_row_guid,
        Body::Computed(_) => true,
        _ => part.is_primary_key(),
    }
}

fn may_lose_values(old: &Part, new: &Part) -> bool {
    match (&old.body, &new.body) {
        (Body::Column(before), Body::Column(after)) => {
            let is_narrow = matches!(after.sql_type.base(), "char" | "varchar");
            let is_same_type = before.sql_type.declaration() == after.sql_type.declaration();
            !(is_same_type || after.sql_type.holds_all_of(&before.sql_type))
                || (is_narrow && before.collation != after.collation)
        }
        _ => old.holds_data(),
    }
}

fn remark(part: &Part, verb: &str, reason: &str) -> Remark {
    Remark {
        object: Owner::clone(&part.owner),
        step: format!("{verb} {}", in_words(part)),
        reason: reason.to_owned(),
    }
}
