//! What the body of a view, procedure, function or trigger may hold.

use super::ddl::{INDEX_ADJECTIVES, adds_to_table};
use super::refusal::{Reason, Result};
use super::statements;
use crate::guard::refusal::Refuse;
use crate::tsql::keywords::{fold, listed};
use crate::tsql::{TokenKind, Tokens};

/// Words that may start no statement in the body of a procedure, function or trigger.
const NEVER_IN_MODULE: &str = "ADD BACKUP BULK CHECKPOINT DBCC DENY GRANT KILL OPENDATASOURCE \
    OPENQUERY OPENROWSET RECONFIGURE RESTORE REVOKE SETUSER SHUTDOWN USE ENABLE DISABLE TRIGGER {";
/// The system procedures that applications' own code commonly calls.
const EVERYDAY_PROCEDURES: &str =
    "sp_executesql sp_getapplock sp_releaseapplock sp_set_session_context";

pub fn check_view(tokens: &Tokens, body: usize) -> Result<()> {
    let end = tokens.single_statement()?.end;
    statements::refuse_others(
        tokens,
        body..end,
        |index| tokens.refuse(index, Reason::NotOneSchemaChange),
        |_| false,
    )?;
    let starts_query =
        |&index: &usize| tokens.is(index, "SELECT") && !statements::continues_query(tokens, index);
    match (body..end).filter(starts_query).nth(1) {
        Some(second_query) => Err(tokens.refuse(second_query, Reason::SecondStatement)),
        None => Ok(()),
    }
}

/// A module's body runs to the end of the batch, so nothing can follow it. What it holds runs
/// later. Gives whether it runs SQL that it builds, or runs as another user.
pub fn check(tokens: &Tokens, body: usize) -> Result<bool> {
    let is_allowed = |index: usize| {
        if tokens.is(index, "EXEC EXECUTE") {
            return is_allowed_exec(tokens, index + 1);
        }
        if tokens.is(index, "CREATE ALTER DROP") {
            return tokens.is(
                tokens.skip(index + 1, INDEX_ADJECTIVES),
                "TABLE INDEX COLUMN CONSTRAINT",
            );
        }
        adds_to_table(tokens, index) || !tokens.is(index, NEVER_IN_MODULE)
    };
    statements::refuse_others(
        tokens,
        body..tokens.len(),
        |index| tokens.refuse(index, Reason::NotAllowedInModule),
        is_allowed,
    )?;
    if tokens.reads(body, &["ON", "DATABASE ALL"]) {
        return Err(tokens.refuse(body + 1, Reason::DatabaseOrServerTrigger));
    }
    if let Some(index) = tokens.find(body..tokens.len(), "EXTERNAL") {
        return Err(tokens.refuse(index, Reason::NotAllowedInModule));
    }
    Ok((body..tokens.len()).any(|index| has_unread_power(tokens, index)))
}

/// `index` is that of the token after `EXEC`.
fn is_allowed_exec(tokens: &Tokens, mut index: usize) -> bool {
    if tokens.is(index, "AS") {
        return !tokens.is(index + 1, "LOGIN");
    }
    if tokens.is(index, "(") {
        // `AT` sends the text to a linked server.
        return !tokens.is(tokens.after_group(index), "AT");
    }
    if tokens.kind(index) == Some(TokenKind::Variable) && tokens.is(index + 1, "=") {
        index += 2;
    }
    let (parts, _) = tokens.dotted_name(index);
    let name = fold(parts.last().map_or("", String::as_str)).to_ascii_lowercase();
    let is_systems = name.starts_with("sp_") || name.starts_with("xp_");
    tokens.is_name(index) && parts.len() <= 2 && (!is_systems || listed(&name, EVERYDAY_PROCEDURES))
}

fn has_unread_power(tokens: &Tokens, index: usize) -> bool {
    let impersonates =
        tokens.reads(index, &["EXEC EXECUTE", "AS"]) && !tokens.is(index + 2, "CALLER");
    impersonates
        || tokens.reads(index, &["EXEC EXECUTE", "("])
        || (tokens.is_name(index) && listed(&fold(&tokens.name(index)), "sp_executesql"))
}
