//! How a target differs from a source, and the script that would make it the same.

use std::collections::BTreeMap;

use serde::Serialize;

use super::goal::{Goal, Remark};
use super::migration;
use super::model::Schema;
use super::part::{Body, Id, Owner, OwnerKind, Part};
use super::sides::Sides;
use super::statements::in_words;
use crate::guard::Allowlist;
use crate::text::Diff;
use crate::tsql::with_verb;

pub struct Options<'a> {
    /// Which objects to compare. The others stay as they are.
    pub is_wanted: &'a dyn Fn(&Owner) -> bool,
    pub includes_drops: bool,
    /// The target's, which its script must pass.
    pub allowlist: Allowlist<'a>,
}

#[derive(Serialize)]
pub struct Comparison {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub data_loss: Vec<Remark>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_scripted: Vec<Remark>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_compared: Vec<NotCompared>,
    pub differences: Vec<Difference>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub script: String,
}

#[derive(Serialize)]
pub struct NotCompared {
    object: String,
    what: String,
    found_in: FoundIn,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum FoundIn {
    Source,
    Target,
    Both,
}

/// What the script would do to an object of the target.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Add,
    Drop,
    Alter,
}

#[derive(Serialize)]
pub struct Difference {
    pub object: Owner,
    #[serde(rename = "type")]
    pub kind: OwnerKind,
    pub change: Change,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    #[serde(flatten)]
    pub diff: Option<Diff>,
}

impl Comparison {
    pub fn of(source: &Schema, target: &Schema, options: &Options) -> Self {
        let sides = Sides {
            source,
            target,
            allowlist: options.allowlist,
            is_wanted: options.is_wanted,
        };
        let goal = Goal::of(&sides, options.includes_drops);
        Self {
            differences: sides.differences(),
            script: migration::script(&sides, &goal.parts),
            not_compared: sides.not_compared(),
            data_loss: goal.data_loss,
            not_scripted: goal.not_scripted,
        }
    }
}

impl Sides<'_> {
    fn differences(&self) -> Vec<Difference> {
        let mut found: BTreeMap<&Id, Difference> = BTreeMap::new();
        let dropped = self
            .target
            .parts
            .iter()
            .filter(|old| self.source.get(&old.id).is_none());
        let others = self
            .source
            .parts
            .iter()
            .map(|new| (self.target.get(&new.id), Some(new)));
        for (old, new) in dropped.map(|old| (Some(old), None)).chain(others) {
            let Some(Part { owner, .. }) = new.or(old) else {
                continue;
            };
            let is_same = old
                .zip(new)
                .is_some_and(|(old, new)| old.form == new.form && !old.is_named_otherwise(new));
            if is_same || !self.covers(owner) {
                continue;
            }
            let change = match (self.target.get(&owner.id), self.source.get(&owner.id)) {
                (None, _) => Change::Add,
                (_, None) => Change::Drop,
                _ => Change::Alter,
            };
            let difference = found.entry(&owner.id).or_insert_with(|| Difference {
                object: Owner::clone(owner),
                kind: owner.kind,
                change,
                details: Vec::new(),
                diff: None,
            });
            if change == Change::Alter {
                difference.add(old, new);
            }
        }
        found.into_values().collect()
    }

    fn not_compared(&self) -> Vec<NotCompared> {
        let mut found = BTreeMap::new();
        for (schema, side) in [
            (self.source, FoundIn::Source),
            (self.target, FoundIn::Target),
        ] {
            for item in schema
                .uncovered
                .iter()
                .filter(|item| (self.is_wanted)(&item.object))
            {
                let entry = found
                    .entry((&item.object.id, &item.what))
                    .or_insert(NotCompared {
                        object: item.object.name.to_string(),
                        what: item.what.clone(),
                        found_in: side,
                    });
                if entry.found_in != side {
                    entry.found_in = FoundIn::Both;
                }
            }
        }
        let mut found: Vec<NotCompared> = found.into_values().collect();
        if let (Some(source), Some(target)) = (&self.source.collation, &self.target.collation)
            && source != target
        {
            found.insert(
                0,
                NotCompared {
                    object: "the database".to_owned(),
                    what: format!(
                        "its collation, which is {source} in the source and {target} in the target"
                    ),
                    found_in: FoundIn::Both,
                },
            );
        }
        found
    }
}

impl Difference {
    fn add(&mut self, old: Option<&Part>, new: Option<&Part>) {
        let text = |part: Option<&Part>| match &part?.body {
            Body::Module(module) => Some(with_verb("CREATE", &module.text, &self.object.name)),
            _ => None,
        };
        if let (Some(old), Some(new)) = (text(old), text(new)) {
            self.diff = Some(Diff::of(&old, &new));
        }
        self.details
            .push(match (old.map(in_words), new.map(in_words)) {
                (Some(old), Some(new)) if old == new => "change its text".to_owned(),
                (Some(old), Some(new)) => format!("change {old} to {new}"),
                (Some(old), None) => format!("drop {old}"),
                (None, new) => format!("add {}", new.unwrap_or_default()),
            });
    }
}
