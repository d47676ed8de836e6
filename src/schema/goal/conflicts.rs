//! Makes the chosen parts fit together: each has what it needs, and no two take one name or place.

use std::collections::{HashMap, HashSet};

use super::chosen::{Goal, Remark};
use crate::schema::part::{Body, Id, Part};
use crate::schema::sides::Sides;
use crate::schema::statements::in_words;

impl<'a> Goal<'a> {
    /// What stays in the target keeps whatever it needs.
    pub(super) fn keep_needs_of(&mut self, mut kept: Vec<&'a Part>) {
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
                if provided.contains(id) {
                    continue;
                }
                let Some(&needed) = providers.get(id) else {
                    continue;
                };
                provided.extend(needed.provides());
                self.parts.insert(&needed.id, needed);
                self.not_scripted.push(Remark::on(
                    needed,
                    "drop",
                    &format!("{} stays, and needs it.", part.owner.name),
                ));
                kept.push(needed);
            }
        }
    }

    /// Leaves out each of the source's parts whose name belongs to a constraint that stays.
    pub(super) fn skip_taken_names(&mut self) {
        let Sides { source, target, .. } = *self.sides;
        let staying = target.parts.iter().filter(|part| self.has(part));
        let holders: HashMap<Id, &Part> = staying
            .filter_map(|part| Some((part.constraint_id()?, part)))
            .collect();
        for part in &source.parts {
            let claim = part.claim();
            let is_new = target.get(&part.id).is_none_or(|old| old.claim() != claim);
            if let Some(holder) = holders.get(&claim)
                && is_new
                && self.has(part)
            {
                let table = &holder.owner.name;
                self.skip(
                    part,
                    &format!("A constraint that stays on {table} has that name."),
                );
                let versioning = source.get(&part.owner.id.child("versioning", ""));
                let lacks_key = part.is_primary_key() && !self.parts.contains_key(&part.id);
                if let Some(versioning) = versioning
                    && lacks_key
                {
                    self.skip(versioning, "It needs the table's primary key.");
                }
            }
        }
    }

    /// Leaves out each of the source's indexes that its table cannot have beside one that stays.
    pub(super) fn skip_taken_places(&mut self) {
        let Sides { source, target, .. } = *self.sides;
        let mut holders: HashMap<Id, &Part> = HashMap::new();
        for part in target.parts.iter().filter(|part| self.has(part)) {
            holders.extend(part.sole_places().into_iter().map(|place| (place, part)));
        }
        for part in &source.parts {
            let places = part.sole_places();
            let holder = places.iter().find_map(|place| holders.get(place));
            if let Some(holder) = holder
                && self.has(part)
            {
                let reason = format!(
                    "The {} stays, and the table cannot have both.",
                    in_words(holder)
                );
                self.skip(part, &reason);
            }
        }
    }

    /// Leaves out each of the source's parts whose needs will not be there.
    pub(super) fn skip_the_unfounded(&mut self) {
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
                if let Some(id) = missing {
                    unfounded.push((part, source.get(id)));
                }
            }
            if unfounded.is_empty() {
                return;
            }
            for (part, needed) in unfounded {
                match needed {
                    Some(schema) if matches!(schema.body, Body::Schema) => {
                        self.parts.insert(&schema.id, schema);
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
