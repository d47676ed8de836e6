//! The verdicts on a caller's text and on a view's.

use std::collections::{BTreeSet, HashSet};

use super::lookups::{self, Lookup};
use super::sources::Sources;
use super::state::{Fault, State};
use super::walk::Walk;
use crate::analysis::{Analysis, Rows};
use crate::driver::Param;
use crate::privacy::blocked::{Cause, Need, Result};
use crate::privacy::masks::{Holding, Masked};
use crate::text::same_name;
use crate::tsql::{Kind, Outline, Span};

#[derive(Default)]
pub struct OfCallersText {
    pub lookups: Vec<Lookup>,
    pub warnings: BTreeSet<String>,
    pub notes: BTreeSet<String>,
}

#[derive(Default)]
pub struct OfView {
    /// Its columns that hold masked values, or are made from them.
    pub masks: Vec<Masked>,
    /// The items that compute with a masked value, which might not compile. Each has what can stand in for it.
    pub idle_items: Vec<(Span, &'static str)>,
    pub notes: BTreeSet<String>,
}

/// Refuses a text that would give a wrong answer.
pub fn of_callers_text(
    batches: &[&Outline],
    sources: &Sources,
    params: &[Param],
    may_look_up: bool,
) -> Result<OfCallersText> {
    if sources.masks().next().is_none() {
        return Ok(OfCallersText::default());
    }
    let analysis = Analysis::of(batches, sources);
    require_whole(&analysis, sources)?;
    let mut lookups = Vec::new();
    let mut walk = Walk::new(&analysis, sources);
    walk.params = params;
    if may_look_up && is_one_select(batches) {
        for (condition, lookup) in lookups::find(&analysis, sources, params)? {
            walk.lookups.insert(condition);
            if !lookup.values.is_empty() {
                lookups.push(lookup);
            }
        }
    }
    walk.run()?;
    Ok(OfCallersText {
        lookups,
        warnings: walk.warnings,
        notes: walk.notes,
    })
}

/// Refuses a view whose rows would be wrong. `columns` are its own, if the engine lists them.
pub fn of_view(outline: &Outline, columns: &[String], sources: &Sources) -> Result<OfView> {
    if sources.masks().next().is_none() {
        return Ok(OfView::default());
    }
    let analysis = Analysis::of_view(outline, columns, sources);
    require_whole(&analysis, sources)?;
    let mut walk = Walk::new(&analysis, sources);
    walk.is_view = true;
    walk.run()?;

    let of_others = walk.any_of(&analysis.other_outputs).or(State::Real);
    let own_names = analysis.outputs.iter().map(|(name, _)| name);
    let names: Vec<&String> = match columns {
        [] => own_names.collect(),
        listed => listed.iter().collect(),
    };
    if columns.is_empty() {
        of_others.require_real(Need::Unsure)?;
    }
    let mut masks = Vec::new();
    for name in names {
        let outputs = analysis.outputs.iter();
        let namesakes = outputs.filter(|(own, _)| same_name(own, name));
        let state = match &namesakes.map(|(_, value)| *value).collect::<Vec<_>>()[..] {
            [] => of_others,
            values => walk.any_of(values),
        };
        masks.extend(as_column(name, state));
    }
    Ok(OfView {
        masks,
        idle_items: idle_items(&walk),
        notes: walk.notes,
    })
}

fn as_column(name: &str, state: State) -> Option<Masked> {
    let (masked, holding) = match state {
        State::Real | State::Null => return None,
        State::Masked(masked) => (masked, Holding::Masked),
        State::Unlike(masked) => (masked, Holding::Unlike),
        State::Mixed(masked) => (masked, Holding::Mixed),
        State::Wrong(fault) => (fault.masked, Holding::Computed),
    };
    Some(Masked {
        column: name.to_owned(),
        holding,
        lookup_type: None,
        ..masked.clone()
    })
}

fn idle_items(walk: &Walk) -> Vec<(Span, &'static str)> {
    let analysis = walk.analysis;
    let items = analysis.computed_items.iter();
    let wrong = items.filter(|&&item| matches!(walk.states[item], State::Wrong(_)));
    let stand_in = |&item: &usize| {
        let place = analysis.places[item];
        // Without its aggregate, a query would give other rows.
        let is_aggregated = place
            .block
            .is_some_and(|it| analysis.blocks[it].is_aggregated);
        (place.span, if is_aggregated { "COUNT(*)" } else { "NULL" })
    };
    wrong.map(stand_in).collect()
}

/// The analysis must have met every table that has got a mask.
fn require_whole(analysis: &Analysis, sources: &Sources) -> Result<()> {
    if analysis.is_cut_short {
        return Err(Cause::TooLarge.into());
    }
    let mut met = HashSet::new();
    for source in &analysis.sources {
        if let Rows::Table(id) = source.rows {
            met.insert(id);
        }
    }
    match sources.masks().find(|(id, _)| !met.contains(id)) {
        Some((_, masked)) => Err(Fault {
            masked,
            need: Need::Unsure,
        }
        .into()),
        None => Ok(()),
    }
}

fn is_one_select(batches: &[&Outline]) -> bool {
    let statements = batches.iter().flat_map(|batch| batch.statements());
    let mut kinds = statements
        .map(|statement| &statement.kind)
        .filter(|kind| !matches!(kind, Kind::Empty));
    batches.len() == 1
        && matches!(kinds.next(), Some(Kind::Query { into: None }))
        && kinds.next().is_none()
}
