//! A look at a text's words, which spares most queries an analysis and its catalog.

use super::review::{Outcome, Ran};
use super::times::is_bare_date;
use crate::driver::ParamValue;
use crate::tsql::is_system_schema;
use crate::tsql::{Mention, Outline, Role};

/// A longer text is a script or a list of values, and is not worth the time.
const MAX_BYTES: usize = 64 << 10;

/// False only if no rule could find anything.
pub fn may_apply(ran: &Ran) -> bool {
    let has_no_answer = ran.outcomes.iter().any(|it| *it != Outcome::Rows);
    let is_given_date = ran.params.iter().any(|param| match &param.value {
        ParamValue::Text(text) => is_bare_date(text),
        _ => false,
    });
    let may_apply_to = |batch: &Outline| {
        let tables = batch.mentions().iter().filter(|it| is_users_table(it));
        match tables.take(2).count() {
            0 => false,
            1 => {
                is_given_date
                    || (has_no_answer && batch.has_word("WHERE ON CASE IIF"))
                    || batch.has_word("NOT AVG SUM JOIN APPLY / !")
                    || batch.has_phrase(&["<", ">"])
                    || batch.strings().any(|it| is_bare_date(&batch.name(it)))
            }
            _ => true,
        }
    };
    let bytes: usize = ran.batches.iter().map(|batch| batch.bytes()).sum();
    bytes <= MAX_BYTES && ran.batches.iter().any(|batch| may_apply_to(batch))
}

fn is_users_table(mention: &Mention) -> bool {
    mention.role == Role::Source
        && mention.cte.is_none()
        && !mention.name.is_local()
        && !mention.name.schema().is_some_and(is_system_schema)
}
