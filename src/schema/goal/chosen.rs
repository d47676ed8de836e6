//! The parts that have been chosen so far, and the remarks on those that were not.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use crate::schema::part::{Id, Owner, Part};
use crate::schema::sides::Sides;
use crate::schema::statements::in_words;

pub struct Goal<'a> {
    pub(super) sides: &'a Sides<'a>,
    pub parts: HashMap<&'a Id, &'a Part>,
    pub data_loss: Vec<Remark>,
    pub not_scripted: Vec<Remark>,
    /// The source's parts that it does without.
    pub(super) skipped: HashSet<&'a Id>,
}

/// A step, and what is the matter with it.
#[derive(Serialize)]
pub struct Remark {
    object: Owner,
    step: String,
    reason: String,
}

impl<'a> Goal<'a> {
    pub(super) fn empty(sides: &'a Sides<'a>) -> Self {
        Self {
            sides,
            parts: HashMap::new(),
            data_loss: Vec::new(),
            not_scripted: Vec::new(),
            skipped: HashSet::new(),
        }
    }

    /// Whether the goal has this very part, and not the other side's.
    pub(super) fn has(&self, part: &Part) -> bool {
        self.parts
            .get(&part.id)
            .is_some_and(|taken| std::ptr::eq(*taken, part))
    }

    /// Does without one of the source's parts, and keeps the target's in its place.
    pub(super) fn skip(&mut self, part: &'a Part, reason: &str) {
        self.skipped.insert(&part.id);
        let verb = if let Some(old) = self.sides.target.get(&part.id) {
            self.parts.insert(&part.id, old);
            "change to"
        } else {
            self.parts.remove(&part.id);
            "add"
        };
        // A whole object that is skipped takes its parts with it.
        if part.is_whole_object() || !self.skipped.contains(&part.owner.id) {
            self.not_scripted.push(Remark::on(part, verb, reason));
        }
    }
}

impl Remark {
    /// The step is the verb, followed by the part.
    pub(super) fn on(part: &Part, verb: &str, reason: &str) -> Self {
        Self {
            object: Owner::clone(&part.owner),
            step: format!("{verb} {}", in_words(part)),
            reason: reason.to_owned(),
        }
    }
}
