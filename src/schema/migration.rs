//! The script that takes one list of parts to another: take down what is in the way, build what is
//! wanted, and last drop what held data.

use std::collections::{HashMap, HashSet};

use super::model::Schema;
use super::order::sorted;
use super::part::{Body, Id, Owner, Part};
use super::sides::Sides;
use super::statements::{alter, create, drop, is_alterable, is_inline, release, rename};
use crate::quirks::Engine;

/// Statements, in batches.
struct Batches {
    text: String,
    /// Statements of one group may share a batch. Each of the others must see the one before it done.
    open_group: Option<u8>,
    shares_batches: bool,
}

impl Schema {
    /// Each object with the script that makes it, sorted by kind and name.
    pub fn scripts(&self) -> Vec<(&Owner, String)> {
        let mut parts_of: HashMap<&Id, Vec<&Part>> = HashMap::new();
        for part in &self.parts {
            parts_of.entry(&part.owner.id).or_default().push(part);
        }
        let script = |parts: Vec<&'_ Part>| creation(parts, self.engine);
        let mut scripts: Vec<_> = parts_of
            .into_values()
            .map(|parts| (&*parts[0].owner, script(parts)))
            .collect();
        scripts.sort_by_key(|(owner, _)| (owner.kind, &owner.id));
        scripts
    }

    /// One script that makes every object, in an order that runs.
    pub fn script(&self) -> String {
        creation(self.parts.iter().collect(), self.engine)
    }
}

/// One statement to a batch, as database projects want it.
fn creation(parts: Vec<&Part>, engine: Engine) -> String {
    let mut batches = Batches::new(false);
    build(parts, &|_| None, engine, &mut batches);
    batches.finish()
}

pub fn script(sides: &Sides, goal: &HashMap<&Id, &Part>) -> String {
    let target = sides.target;
    let engine = target.engine;
    let wanted = |part: &Part| goal.get(&part.id).copied();
    let stays = |old: &Part| wanted(old).is_some_and(|new| is_alterable(old, new, engine));
    let disturbed = disturbed(sides, goal);
    let mut batches = Batches::new(true);

    // A table or a column goes last, so that a table is never left with no column. So do their types.
    let goes_last = |part: &&Part| {
        let is_foundation = part.holds_data()
            || matches!(part.body, Body::Type(_) | Body::Sequence(_) | Body::Schema);
        is_foundation && wanted(part).is_none()
    };
    // A name that is wanted again must be freed first, as after a table was renamed.
    let claims: HashSet<Id> = goal.values().map(|part| part.claim()).collect();
    let is_claimed = |part: &Part| part.constraint_id().is_some_and(|id| claims.contains(&id));
    let freed_keys: HashSet<&Id> = disturbed
        .iter()
        .filter(|part| is_claimed(part))
        .flat_map(|part| part.provides())
        .collect();
    let is_in_the_way =
        |part: &Part| is_claimed(part) || part.needs.iter().any(|id| freed_keys.contains(id));
    // Whatever is inside a dropped table goes with it, unless it holds something outside.
    let goes_with_table = |part: &&Part| {
        let is_dropped = target
            .get(&part.owner.id)
            .is_some_and(|table| table.holds_data() && !stays(table));
        let is_within = part.needs.iter().all(|id| id.is_within(&part.owner.id));
        let holds_outside = !is_within && !matches!(part.body, Body::Column(_));
        is_dropped
            && !part.is_whole_object()
            && !holds_outside
            && !is_in_the_way(part)
            && !matches!(part.body, Body::Versioning(_))
    };
    let removed = disturbed
        .iter()
        .copied()
        .filter(|part| !goes_with_table(part));
    let (last, first): (Vec<&Part>, Vec<&Part>) = removed.partition(goes_last);
    for part in sorted(first, &HashMap::new()).into_iter().rev() {
        if stays(part) {
            batches.add(part, release(part));
        } else {
            batches.add_drop(drop(part, engine));
        }
    }

    let disturbed_ids: HashSet<&Id> = disturbed.iter().map(|part| &part.id).collect();
    for old in target
        .parts
        .iter()
        .filter(|old| !disturbed_ids.contains(&old.id))
    {
        if let Some(new) = wanted(old)
            && old.is_named_otherwise(new)
            && let Some(statement) = rename(old, new)
        {
            batches.add(old, vec![statement]);
        }
    }
    let is_built =
        |part: &&Part| disturbed_ids.contains(&part.id) || target.get(&part.id).is_none();
    let altered = |new: &Part| target.get(&new.id).filter(|old| stays(old));
    build(
        goal.values().copied().filter(is_built).collect(),
        &altered,
        engine,
        &mut batches,
    );

    batches.close();
    for part in sorted(last, &HashMap::new()).into_iter().rev() {
        batches.add_drop(drop(part, engine));
    }
    batches.finish()
}

/// The target's parts that change or go, and all that stand in their way.
fn disturbed<'a>(sides: &Sides<'a>, goal: &HashMap<&Id, &Part>) -> Vec<&'a Part> {
    let target = sides.target;
    let differs = |old: &&Part| goal.get(&old.id).is_none_or(|new| new.form != old.form);
    let mut found: Vec<&Part> = target.parts.iter().filter(differs).collect();
    let mut seen: HashSet<&Id> = found.iter().map(|part| &part.id).collect();
    let dependents = target.dependents();
    let mut next = 0;
    while let Some(&part) = found.get(next) {
        next += 1;
        // A sequence is altered under those that use it.
        if matches!(part.body, Body::Sequence(_)) && goal.contains_key(&part.id) {
            continue;
        }
        for &dependent in part
            .provides()
            .filter_map(|id| dependents.get(id))
            .flatten()
        {
            // A view that is not bound is only refreshed, which is not worth a refusal of the whole script.
            let is_optional =
                matches!(&dependent.body, Body::Module(module) if !module.is_schema_bound);
            let is_left_out = is_optional && sides.refusal_of(&create(dependent, &[])).is_some();
            if !is_left_out && seen.insert(&dependent.id) {
                found.push(dependent);
            }
        }
    }
    found
}

/// `altered` gives the part that is there already, if it is changed in place.
fn build<'a>(
    parts: Vec<&'a Part>,
    altered: &dyn Fn(&Part) -> Option<&'a Part>,
    engine: Engine,
    batches: &mut Batches,
) {
    let is_made = |part: &&&Part| part.holds_data() && altered(part).is_none();
    let made: HashSet<&Id> = parts.iter().filter(is_made).map(|part| &part.id).collect();
    let host_of = |part: &'a Part| {
        if is_inline(part) && made.contains(&part.owner.id) {
            return Some(&part.owner.id);
        }
        match (&part.body, part.needs.last()) {
            (Body::Default(_), Some(column)) if made.contains(column) => Some(column),
            _ => None,
        }
    };
    let mut hosts = HashMap::new();
    let mut inline: HashMap<&Id, Vec<&Part>> = HashMap::new();
    let mut own_statements = Vec::new();
    for part in parts.iter().copied() {
        match host_of(part) {
            Some(host) => {
                hosts.insert(&part.id, host);
                inline.entry(host).or_default().push(part);
            }
            None => own_statements.push(part),
        }
    }
    for part in sorted(own_statements, &hosts) {
        let statements = match altered(part) {
            Some(old) => alter(old, part, engine),
            None => create(part, inline.get(&part.id).map_or(&[], Vec::as_slice)),
        };
        batches.add(part, statements);
    }
}

impl Batches {
    const DROPS: u8 = u8::MAX;

    fn new(shares_batches: bool) -> Self {
        Self {
            text: String::new(),
            open_group: None,
            shares_batches,
        }
    }

    fn add(&mut self, part: &Part, statements: Vec<String>) {
        // A type must be made before the batch that uses it is compiled.
        let stands_alone = matches!(part.body, Body::Module(_) | Body::Schema | Body::Type(_));
        for statement in statements {
            self.push(statement, (!stands_alone).then(|| part.rank().0));
        }
    }

    fn add_drop(&mut self, statement: String) {
        self.push(statement, Some(Self::DROPS));
    }

    fn push(&mut self, statement: String, group: Option<u8>) {
        if group != self.open_group {
            self.close();
        }
        self.text += &statement;
        self.text.push('\n');
        self.open_group = if self.shares_batches { group } else { None };
        if self.open_group.is_none() {
            self.text += "GO\n";
        }
    }

    fn close(&mut self) {
        if self.open_group.is_some() {
            self.open_group = None;
            self.text += "GO\n";
        }
    }

    fn finish(mut self) -> String {
        self.close();
        self.text
    }
}
