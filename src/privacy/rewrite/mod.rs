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
use super::mask_sql;
use crate::config::{Mask, Privacy};
use crate::guard::{Conditions, Part, Refusal, Rewrite};
use crate::tsql::Outline;

pub struct Protected {
    pub part: Part,
    pub used: MasksUsed,
    pub needs_key: bool,
}

pub fn protect(part: &Part, known: &Known, rules: &Privacy) -> Result<Protected> {
    let mut rewriter = Rewriter::new(known, rules);
    let mut rewrites = Vec::new();
    let mut needs_key = false;
    for batch in part.batches() {
        let mut draft = Draft::new(&batch.outline, known.callers_scope());
        rewriter.callers_text(&mut draft)?;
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
        used: rewriter.used,
        needs_key,
    })
}

/// The masked columns of what `SELECT * FROM name` gives.
pub fn masks_on(
    select_all: &Outline,
    known: &Known,
    rules: &Privacy,
) -> Result<Vec<(String, Mask)>> {
    let mut draft = Draft::new(select_all, known.callers_scope());
    Rewriter::new(known, rules).callers_text(&mut draft)?;
    let masks = draft.sources.into_values().flatten();
    Ok(masks.map(|masked| (masked.column, masked.mask)).collect())
}
