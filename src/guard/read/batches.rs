//! Where a batch must be cut: before a `USE` that follows other work, since each database has its own login.

use crate::guard::refusal::{Reason, Verdict};
use crate::tsql::{Flow, Kind, Outline, Span};

/// Gives each such `USE`.
pub fn cuts_in(outline: &Outline) -> Verdict<Vec<Span>> {
    let mut cuts = Vec::new();
    // What is left of the batch since its latest cut, and since its latest `USE`.
    let mut since_cut = outline.all();
    let mut since_use = outline.all();
    let mut may_have_returned = false;
    let last_variable = outline
        .variables(outline.all())
        .filter(|it| !it.is_global())
        .last();
    for statement in outline.statements() {
        may_have_returned |= statement.is_flow(Flow::Return);
        if !matches!(statement.kind, Kind::Use(_)) {
            continue;
        }
        let keyword = statement.verb;
        // A RETURN would not keep the next batch from running.
        if statement.is_in_block || statement.is_branch || may_have_returned {
            return Err(Reason::ConditionalUse.at(keyword));
        }
        let rest = outline.all().after(keyword);
        if outline.may_depend_on_database(since_use.until(keyword)) {
            let has_variables_later = last_variable.is_some_and(|it| rest.contains(it.span()));
            if has_variables_later && sets_variables(outline, since_cut.until(keyword)) {
                return Err(Reason::UseInsideBatch.at(keyword));
            }
            cuts.push(keyword);
            since_cut = rest;
        }
        since_use = rest;
    }
    Ok(cuts)
}

fn sets_variables(outline: &Outline, span: Span) -> bool {
    outline.find(span, &["DECLARE"]).is_some()
        || outline
            .variables(span)
            .any(|it| !it.is_global() && it.is_assigned())
}
