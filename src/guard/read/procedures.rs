//! The system procedures that only read.

use crate::guard::names::{Allowlist, require_database};
use crate::guard::refusal::Reason;
use crate::guard::spelling::misspelt_keyword;
use crate::tsql::{Argument, Callee, Edits, Exec, Value, listed, quote};

const READERS: &str = "sp_column_privileges sp_columns sp_databases sp_datatype_info sp_depends \
    sp_fkeys sp_help sp_helpconstraint sp_helpdb sp_helpfile sp_helpfilegroup sp_helpindex \
    sp_helplanguage sp_helprole sp_helprolemember sp_helprotect sp_helpsort sp_helpsrvrolemember \
    sp_helpstats sp_helptext sp_helptrigger sp_helpuser sp_lock sp_pkeys sp_server_info \
    sp_spaceused sp_special_columns sp_sproc_columns sp_statistics sp_stored_procedures \
    sp_table_privileges sp_tables sp_who sp_who2";
/// All of sp_spaceused's parameters but `@updateusage`.
const SPACE_PARAMETERS: &str = "@objname @mode @oneresultset @include_total_xtp_storage";

pub fn check(exec: &Exec, allowlist: Allowlist, edits: &mut Edits) -> Result<(), Reason> {
    let procedure = match &exec.callee {
        Callee::Procedure(procedure) => procedure,
        Callee::Identity { .. } => return Err(Reason::NoToolRunsThis),
        Callee::Text { .. } | Callee::Variable => return Err(Reason::DynamicSql),
    };
    if let Some(reason) = misspelt_keyword(exec) {
        return Err(reason);
    }
    let (database, schema, name) = match &procedure.parts[..] {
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
    if name == "sp_spaceused" && may_update_usage(&exec.arguments) {
        return Err(Reason::UpdatesUsage);
    }
    let mut place = String::new();
    if !database.is_empty() {
        require_database(database, allowlist)?;
        place = quote(database) + ".";
    }
    let opening = if exec.is_bare { "EXEC " } else { "" };
    // Written out in full, it cannot lead to a user's namesake under any collation.
    edits.replace(procedure.span, format!(" {opening}{place}sys.{name} "));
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
fn may_update_usage(arguments: &[Argument]) -> bool {
    arguments.iter().enumerate().any(|(position, argument)| {
        let is_other_parameter = match &argument.name {
            Some(name) => listed(name, SPACE_PARAMETERS),
            None => position == 0,
        };
        !is_other_parameter || matches!(argument.value, Value::Other)
    })
}
