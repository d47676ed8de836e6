//! A schema: its parts, and what it has that they do not cover.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::part::{Id, Owner, Part};
use crate::catalog::Gaps;
use crate::quirks::Engine;

#[derive(Default)]
pub struct Schema {
    pub(super) parts: Vec<Part>,
    pub(super) positions: HashMap<Id, usize>,
    /// The objects that exist, but of which too little is known to script or compare them.
    pub(super) opaque: HashSet<Id>,
    pub uncovered: Vec<Uncovered>,
    pub gaps: Gaps,
    pub(super) collation: Option<String>,
    pub(super) engine: Engine,
}

/// Something that was found, and that no script or comparison covers.
#[derive(Clone, Serialize)]
pub struct Uncovered {
    pub object: Owner,
    pub what: String,
}

impl Schema {
    pub(super) fn get(&self, id: &Id) -> Option<&Part> {
        self.positions.get(id).map(|&at| &self.parts[at])
    }

    pub fn has_any(&self, is_wanted: &dyn Fn(&Owner) -> bool) -> bool {
        let owners = self.parts.iter().map(|part| &*part.owner);
        owners
            .chain(self.uncovered.iter().map(|item| &item.object))
            .any(is_wanted)
    }

    /// The parts that need each part.
    pub(super) fn dependents(&self) -> HashMap<&Id, Vec<&Part>> {
        let mut dependents: HashMap<&Id, Vec<&Part>> = HashMap::new();
        for part in &self.parts {
            for id in &part.needs {
                dependents.entry(id).or_default().push(part);
            }
        }
        dependents
    }
}
