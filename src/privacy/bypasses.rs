//! What a text may hold that no rule can be checked against.

use super::blocked::{Cause, Result};
use crate::tsql::{Callee, Outline, Statement, listed};

pub fn outline_of(text: &str) -> Result<Outline> {
    Outline::of(text).map_err(|_| Cause::UnreadableText.into())
}

pub fn require_none(outline: &Outline) -> Result<()> {
    if runs_built_sql(outline) {
        return Err(Cause::DynamicSql.into());
    }
    for starter in outline.starters(outline.all()) {
        if starter.is("OPENQUERY OPENROWSET OPENDATASOURCE") {
            return Err(Cause::OtherServer.into());
        }
        if starter.is("READTEXT WRITETEXT UPDATETEXT DBCC BULK BACKUP {") {
            return Err(Cause::Bypass(outline.text(starter.span()).to_ascii_uppercase()).into());
        }
    }
    let calls = outline
        .words(outline.all())
        .filter(|word| word.has_parentheses());
    if let Some(name) = calls
        .map(|call| call.name())
        .find(|name| listed(name, "IDENT_CURRENT"))
    {
        return Err(Cause::Bypass(name).into());
    }
    // Either word could be the keyword, and the other an alias or a table.
    if let Some(words) = outline.find(outline.all(), &["USING", "USING"]) {
        return Err(Cause::Ambiguous(outline.name(words)).into());
    }
    // In browse mode the server adds the key of each table to the result, from behind any subquery.
    for (word, feature) in [
        ("BROWSE", "FOR BROWSE"),
        ("NO_BROWSETABLE", "NO_BROWSETABLE"),
    ] {
        if outline.has_word(word) {
            return Err(Cause::Bypass(feature.to_owned()).into());
        }
    }
    Ok(())
}

/// Whether an `EXEC` runs a string, or the procedure that a variable names.
pub fn runs_built_sql(outline: &Outline) -> bool {
    let mut calls = outline.statements().iter().filter_map(Statement::exec);
    calls.any(|exec| matches!(exec.callee, Callee::Text { .. } | Callee::Variable))
}
