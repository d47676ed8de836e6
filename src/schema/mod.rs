//! A database's schema as one list of parts, which can be scripted, compared and migrated.
//!
//! A part is anything that one statement can add or remove: a table, a column, a default, an index,
//! a module. Each says which others it needs, so one ordering serves every kind of change.

mod compare;
pub mod diagram;
mod goal;
mod migration;
mod order;
mod part;
mod read;
mod relocation;
mod statements;
mod text;

use std::collections::{HashMap, HashSet};

use serde::Serialize;

pub use self::compare::{Comparison, Options};
pub use self::part::Owner;
use self::part::{Id, Part};
pub use self::relocation::relocate;
use crate::catalog::Gaps;
use crate::quirks::Engine;

#[derive(Default)]
pub struct Schema {
    parts: Vec<Part>,
    positions: HashMap<Id, usize>,
    /// The objects that exist, but of which too little is known to script or compare them.
    opaque: HashSet<Id>,
    pub uncovered: Vec<Uncovered>,
    pub gaps: Gaps,
    collation: Option<String>,
    engine: Engine,
}

/// Something that was found, and that no script or comparison covers.
#[derive(Clone, Serialize)]
pub struct Uncovered {
    pub object: Owner,
    pub what: String,
}

impl Schema {
    fn get(&self, id: &Id) -> Option<&Part> {
        self.positions.get(id).map(|&at| &self.parts[at])
    }

    pub fn has_any(&self, is_wanted: &dyn Fn(&Owner) -> bool) -> bool {
        let owners = self.parts.iter().map(|part| &*part.owner);
        owners
            .chain(self.uncovered.iter().map(|item| &item.object))
            .any(is_wanted)
    }

    /// Each object with the script that makes it, sorted by kind and name.
    pub fn scripts(&self) -> Vec<(&Owner, String)> {
        let mut parts_of: HashMap<&Id, Vec<&Part>> = HashMap::new();
        for part in &self.parts {
            parts_of.entry(&part.owner.id).or_default().push(part);
        }
        let script = |parts: Vec<&'_ Part>| migration::creation(parts, self.engine);
        let mut scripts: Vec<_> = parts_of
            .into_values()
            .map(|parts| (&*parts[0].owner, script(parts)))
            .collect();
        scripts.sort_by_key(|(owner, _)| (owner.kind, &owner.id));
        scripts
    }

    /// One script that makes every object, in an order that runs.
    pub fn script(&self) -> String {
        migration::creation(self.parts.iter().collect(), self.engine)
    }
}
