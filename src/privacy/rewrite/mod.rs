//! Puts a masking subquery in place of each protected table in a read, and each protected view's
//! own query, rewritten in the same way, in place of the view.

mod draft;
mod expand;
mod qualifiers;
mod state;
mod tables;
mod usage;

use self::draft::Draft;
pub use self::state::MasksUsed;
use self::state::Rewriter;
use super::blocked::{Cause, Result};
use super::freshness::checks_around;
use super::known::Known;
use super::logic::{self, Lookup, Sources};
use super::mask_sql;
use super::masks::{Holding, Masked};
use crate::config::{Mask, Privacy};
use crate::driver::Param;
use crate::guard::{Conditions, Part, Refusal, Rewrite};
use crate::tsql::Outline;

pub struct Protected {
    pub part: Part,
    pub used: MasksUsed,
    pub needs_key: bool,
}

/// `params` are the caller's. Lookups are made only with `may_look_up`.
pub fn protect(
    part: &Part,
    params: &[Param],
    may_look_up: bool,
    known: &Known,
    rules: &Privacy,
) -> Result<Protected> {
    let mut rewriter = Rewriter::new(known, rules);
    let mut sources = Sources::default();
    let mut rewritten = rewrite(part, &mut rewriter, &[], &mut sources)?;
    let outlines: Vec<&Outline> = part.batches().iter().map(|it| &*it.outline).collect();
    let verdict = logic::of_callers_text(&outlines, &sources, params, may_look_up)?;
    // Only a text with its masks on shows its lookups, and those change its subqueries.
    if !verdict.lookups.is_empty() {
        rewritten = rewrite(part, &mut rewriter, &verdict.lookups, &mut sources)?;
    }
    let (rewrites, needs_key) = rewritten;
    let mut used = rewriter.used;
    used.warnings = verdict.warnings;
    used.notes.extend(verdict.notes);
    for lookup in verdict.lookups {
        used.looked_up.insert(lookup.origin);
        used.lookup_values.extend(lookup.values);
    }

    let [before, after] = checks_around(known, rules);
    let part = part
        .rewritten(rewrites, Conditions { before, after })
        .map_err(|refusal| match refusal {
            Refusal::Ambiguous => {
                Cause::CannotExpand("its query holds a word that could start a statement")
            }
            _ => Cause::TooLarge,
        })?;
    Ok(Protected {
        part,
        used,
        needs_key,
    })
}

/// One rewrite for each batch, and whether any makes tokens. What they read is added to `sources`.
fn rewrite<'a>(
    part: &Part,
    rewriter: &mut Rewriter<'a>,
    lookups: &[Lookup],
    sources: &mut Sources<'a>,
) -> Result<(Vec<Rewrite>, bool)> {
    let mut rewrites = Vec::new();
    let mut needs_key = false;
    for (position, batch) in part.batches().iter().enumerate() {
        let mut draft = Draft::new(&batch.outline, rewriter.judge.known.callers_scope());
        draft.lookups = lookups;
        rewriter.callers_text(&mut draft)?;
        draft.describe(position, sources);
        let mut declarations = String::new();
        if rewriter.needs_key {
            draft.drop_recompile_hints()?;
            declarations = mask_sql::key_declaration();
            needs_key = true;
        }
        rewrites.push(Rewrite {
            declarations,
            edits: draft.edits,
        });
    }
    Ok((rewrites, needs_key))
}

/// The masked columns of what `SELECT * FROM name` gives. One that cannot be used counts as NULL.
pub fn masks_on(
    select_all: &Outline,
    known: &Known,
    rules: &Privacy,
) -> Result<Vec<(String, Mask)>> {
    let mut draft = Draft::new(select_all, known.callers_scope());
    Rewriter::new(known, rules).callers_text(&mut draft)?;
    let named = |masked: Masked| match masked.holding {
        Holding::Computed => (masked.column, Mask::Null),
        _ => (masked.column, masked.mask),
    };
    Ok(draft.masks.into_values().flatten().map(named).collect())
}
