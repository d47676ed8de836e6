//! The procedures that a migration calls, and those that its modules will. The guard alone cannot judge either.

use std::collections::HashSet;

use super::renames;
use crate::call::Call;
use crate::catalog::{Kind, objects_in_statements, system_procedures};
use crate::db::Database;
use crate::error::{Code, Error, Result};
use crate::guard::{Ddl, Script, Statement};
use crate::tsql::{ObjectName, Subject, Verb, fold, may_be_same};

/// A migration may call only what `mssql_execute_procedure` may, and only as that is now.
pub async fn require_allowed_calls(call: &Call, script: &Script) -> Result<()> {
    let database = call.database()?;
    let mut seen = HashSet::new();
    let mut calls: Vec<_> = script
        .statements()
        .iter()
        .filter_map(|it| Some((it, it.procedure()?)))
        .collect();
    calls.retain(|&(_, name)| seen.insert(name));
    let Some(&(first, name)) = calls.first() else {
        return Ok(());
    };
    let policy = database.policy();
    if policy.allowed_procedures.is_empty() {
        return Err(at(first, policy.refusal_of_procedure(name)));
    }
    call.require_tool("mssql_execute_procedure", "Calling a procedure")?;
    if policy.privacy.has_rules() {
        let hint = "Under privacy rules, call it through mssql_execute_procedure.";
        return Err(refusal(first, format!("The migration calls {name}."), hint));
    }
    let names: Vec<ObjectName> = calls.iter().map(|&(_, name)| name.clone()).collect();
    let found = objects_in_statements(database, &names).await?;
    for ((statement, name), named) in calls.into_iter().zip(found) {
        let is_allowed = named.is_some_and(|it| {
            it.object.kind == Kind::Procedure
                && policy.allows_procedure(&it.object.schema, &it.object.name)
        });
        if !is_allowed {
            return Err(at(statement, policy.refusal_of_procedure(name)));
        }
        if script
            .statements()
            .iter()
            .any(|it| may_give_name(it, &name.name))
        {
            let message =
                format!("The migration calls {name}, and may itself change what that name means.");
            let hint = "Send that change first, and the call in a second migration.";
            return Err(refusal(statement, message, hint));
        }
    }
    Ok(())
}

/// Each `sp_` name in a module must mean a user's procedure, and none of the server's.
pub async fn require_users_callees(database: &Database, script: &Script) -> Result<()> {
    let mut callees = Vec::new();
    for statement in script.statements() {
        let of_module = statement
            .ddl()
            .into_iter()
            .flat_map(|it| &it.prefixed_callees);
        callees.extend(of_module.map(|name| (statement, name)));
    }
    if callees.is_empty() {
        return Ok(());
    }
    let names: Vec<ObjectName> = callees.iter().map(|&(_, name)| name.clone()).collect();
    let (found, systems) = together!(
        database,
        objects_in_statements(database, &names),
        system_procedures(database),
    )?;
    let definitions = script.statements().iter().filter_map(Statement::ddl);
    let is_procedure = |ddl: &&Ddl| ddl.defines_module() && ddl.subject == Subject::Procedure;
    let made: Vec<&ObjectName> = definitions
        .filter(is_procedure)
        .flat_map(|it| &it.targets)
        .collect();
    for ((statement, name), named) in callees.into_iter().zip(found) {
        let exists = named.is_some() || made.iter().any(|it| may_be_same(&it.name, &name.name));
        if !exists || systems.contains(&*fold(&name.name)) {
            let message = format!("A module calls {name}, which may be a system procedure.");
            let hint = "If it is your own, make it first or in the same migration. A module that calls other \
                system procedures than sp_executesql, sp_sequence_get_range and the application locks must be made by a DBA.";
            return Err(refusal(statement, message, hint));
        }
    }
    Ok(())
}

/// Whether the statement could put other code behind this name.
fn may_give_name(statement: &Statement, name: &str) -> bool {
    let Some(ddl) = statement.ddl() else {
        return false;
    };
    let is_it = |object: &ObjectName| statement.has_unknown_name || may_be_same(&object.name, name);
    match (ddl.verb, ddl.subject) {
        (Verb::Rename, _) => {
            let takes_it_away = renames::objects_in(ddl).iter().any(is_it);
            takes_it_away
                || ddl
                    .new_name
                    .as_ref()
                    .is_none_or(|new| may_be_same(new, name))
        }
        (Verb::Alter, Subject::Schema) => ddl.transferred.as_ref().is_some_and(is_it),
        // A dropped one may uncover its namesake in dbo.
        (_, Subject::Procedure | Subject::Function | Subject::Synonym) => {
            ddl.targets.iter().any(is_it)
        }
        _ => false,
    }
}

fn refusal(statement: &Statement, message: String, hint: &str) -> Error {
    at(statement, Error::new(Code::QueryRefused, message, hint))
}

fn at(statement: &Statement, error: Error) -> Error {
    Error {
        line: Some(*statement.lines.start()),
        ..error
    }
}
