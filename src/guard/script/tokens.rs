//! The rules and edits for single tokens of a script, whatever statement they are in.

use super::parts::Reach;
use crate::guard::names;
use crate::guard::refusal::{Reason, Verdict};
use crate::tsql::{Edits, Outline, Statement, fold};

/// How many of the script's own transactions await their `COMMIT`. Whatever sends the script declares it.
pub const OWN_TRANSACTIONS: &str = "@mcp_unfinished";

/// The rules that hold even inside a module's body.
pub fn check_tokens(outline: &Outline, reach: Reach) -> Verdict {
    if let Some(placeholder) = outline
        .placeholders()
        .next()
        .filter(|_| reach == Reach::Schema)
    {
        return Err(Reason::ParameterInDdl.at(placeholder));
    }
    // This could end the mode in which a preview checks syntax.
    if let Some(option) = outline.find(outline.all(), &["PARSEONLY"]) {
        return Err(Reason::SessionOption.at(option));
    }
    if let Some(name) = names::first_of_our_reports(outline) {
        return Err(Reason::ReservedName.at(name));
    }
    let words = outline.words(outline.all()).map(|word| word.span());
    let variables = outline
        .variables(outline.all())
        .map(|variable| variable.span());
    let reserved = words
        .chain(variables)
        .filter(|&name| is_reserved(&outline.name(name)));
    reserved
        .min()
        .map_or(Ok(()), |name| Err(Reason::ReservedName.at(name)))
}

/// Whether it could reach the variables and tables in which rows are counted and captured.
fn is_reserved(name: &str) -> bool {
    let is_local = !name.starts_with(|c: char| c.is_ascii_alphanumeric());
    is_local && fold(name).starts_with("mcp_")
}

/// Has a statement see the script's own transactions, and not the one around them. What a definition says runs later.
pub fn own_transaction_count(outline: &Outline, statement: &Statement) -> Edits {
    let mut edits = Edits::default();
    // An argument takes no parentheses, without which a statement could assign to the count.
    if statement.ddl().is_some() || statement.exec().is_some() {
        return edits;
    }
    for variable in outline.variables(statement.span) {
        if variable.text().eq_ignore_ascii_case("@@TRANCOUNT") {
            edits.replace(variable.span(), format!(" ({OWN_TRANSACTIONS}) "));
        }
    }
    let mut rest = statement.span;
    while let Some(call) = outline.find(rest, &["XACT_STATE", "(", ")"]) {
        edits.replace(call, format!(" SIGN({OWN_TRANSACTIONS}) "));
        rest = rest.after(call);
    }
    edits
}
