//! The system procedures that only read.

use super::proof::{Proof, Verdict};
use crate::guard::refusal::Reason;
use crate::tsql::keywords::listed;
use crate::tsql::quote;
use crate::tsql::{Replacement, TokenKind, Tokens};

const READERS: &str = "sp_column_privileges sp_columns sp_databases sp_datatype_info sp_depends \
    sp_fkeys sp_help sp_helpconstraint sp_helpdb sp_helpfile sp_helpfilegroup sp_helpindex \
    sp_helplanguage sp_helprole sp_helprolemember sp_helprotect sp_helpsort sp_helpsrvrolemember \
    sp_helpstats sp_helptext sp_helptrigger sp_helpuser sp_lock sp_pkeys sp_server_info \
    sp_spaceused sp_special_columns sp_sproc_columns sp_statistics sp_stored_procedures \
    sp_table_privileges sp_tables sp_who sp_who2";
/// All of sp_spaceused's parameters but `@updateusage`.
const SPACE_PARAMETERS: &str = "@objname @mode @oneresultset @include_total_xtp_storage";

pub fn check_exec(proof: &mut Proof, index: usize) -> Verdict {
    let tokens = proof.tokens;
    let keeps_status =
        tokens.kind(index + 1) == Some(TokenKind::Variable) && tokens.is(index + 2, "=");
    let name = if keeps_status { index + 3 } else { index + 1 };
    if tokens.is(name, "AS") {
        return Err(Reason::NoToolRunsThis);
    }
    if !tokens.is_name(name) {
        return Err(Reason::DynamicSql);
    }
    check_call(proof, name, "")
}

/// A batch's first statement may leave out the `EXEC`.
pub fn check_bare(proof: &mut Proof) -> Verdict {
    if !proof.tokens.is_name(0) {
        return Err(Reason::NotAStatement);
    }
    proof.expected.allow_any_statement();
    check_call(proof, 0, "EXEC ")
}

fn check_call(proof: &mut Proof, start: usize, opening: &str) -> Verdict {
    let tokens = proof.tokens;
    let (parts, end) = tokens.dotted_name(start);
    let (database, schema, name) = match &parts[..] {
        [name] => ("", "", name),
        [schema, name] => ("", schema.as_str(), name),
        [database, schema, name] => (database.as_str(), schema.as_str(), name),
        _ => return Err(Reason::LinkedServer),
    };
    let name = name.to_ascii_lowercase();
    let is_in_master =
        database.eq_ignore_ascii_case("master") && schema.eq_ignore_ascii_case("dbo");
    let is_systems = schema.is_empty() || schema.eq_ignore_ascii_case("sys") || is_in_master;
    if !is_systems || !listed(&name, READERS) {
        return Err(why_refused(&name, is_systems));
    }
    if name == "sp_spaceused" && may_update_usage(tokens, end) {
        return Err(Reason::UpdatesUsage);
    }
    let mut place = String::new();
    if !database.is_empty() {
        proof.require_allowed(database)?;
        place = quote(database) + ".";
    }
    // Written out in full, it cannot lead to a user's namesake under any collation.
    proof.replacements.push(Replacement {
        tokens: start..end,
        text: format!("{opening}{place}sys.{name}"),
    });
    Ok(())
}

fn why_refused(name: &str, may_be_systems: bool) -> Reason {
    if name == "sp_executesql" {
        Reason::DynamicSql
    } else if listed(name, READERS) {
        Reason::Namesake
    } else if may_be_systems && (name.starts_with("sp_") || name.starts_with("xp_")) {
        Reason::SystemProcedure
    } else {
        Reason::ProcedureCall
    }
}

/// `@updateusage` is the second parameter, so only the first may be passed without its name.
fn may_update_usage(tokens: &Tokens, first: usize) -> bool {
    let mut at = first;
    loop {
        let is_named = tokens.kind(at) == Some(TokenKind::Variable) && tokens.is(at + 1, "=");
        if is_named && listed(tokens.text(at), SPACE_PARAMETERS) {
            at += 2;
        } else if is_named || at != first {
            return true;
        }
        if !tokens.is_value(at) && !tokens.is_name(at) && !tokens.is(at, "NULL DEFAULT") {
            return !is_end_of_call(tokens, at) || tokens.is(at + 1, ",");
        }
        at = tokens.skip(at + 1, "OUT OUTPUT");
        if !tokens.is(at, ",") {
            return !is_end_of_call(tokens, at);
        }
        at += 1;
    }
}

fn is_end_of_call(tokens: &Tokens, index: usize) -> bool {
    matches!(tokens.kind(index), None | Some(TokenKind::Word(_))) || tokens.is(index, ";")
}
