//! What all of a text's conditions ask of each entry of a FROM clause.

use std::collections::{HashMap, HashSet};

use crate::analysis::{Analysis, Filter, How, Origin, SourceId, ValueId};

#[derive(Default)]
pub struct Conditions<'a> {
    plain: HashMap<SourceId, Vec<Filter<'a>>>,
    /// The columns in any other kind of condition.
    tangled: HashSet<Origin>,
}

impl<'a> Conditions<'a> {
    pub fn of(analysis: &'a Analysis) -> Self {
        let mut all = Self::default();
        let mut others = Vec::new();
        let uses = analysis.uses.iter();
        for used in uses.filter(|it| matches!(it.how, How::Filter(_))) {
            match analysis.filter(used.value) {
                Some(filter) => all
                    .plain
                    .entry(filter.column.source)
                    .or_default()
                    .push(filter),
                None => others.push(used.value),
            }
        }
        let inputs = within(others, |value| analysis.own_inputs(value));
        all.tangled = inputs
            .into_iter()
            .filter_map(|it| analysis.origin(it))
            .collect();
        all
    }

    /// Those that test one of its columns against constants.
    pub fn plain_on(&self, source: SourceId) -> &[Filter<'a>] {
        self.plain.get(&source).map_or(&[], Vec::as_slice)
    }

    pub fn is_tangled(&self, column: Origin) -> bool {
        self.tangled.contains(&column)
    }

    pub fn has_tangled_column(&self, source: SourceId) -> bool {
        self.tangled.iter().any(|column| column.source == source)
    }
}

/// These values, and all that `inputs` leads to from them, each once.
pub fn within(mut values: Vec<ValueId>, inputs: impl Fn(ValueId) -> Vec<ValueId>) -> Vec<ValueId> {
    let mut seen = HashSet::new();
    let mut all = Vec::new();
    while let Some(value) = values.pop() {
        if seen.insert(value) {
            all.push(value);
            values.extend(inputs(value));
        }
    }
    all
}
