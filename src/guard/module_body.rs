//! What the body of a procedure, function or trigger may hold. It runs to the end of the batch, so nothing
//! can follow it, and what it holds runs later.

use super::refusal::{Reason, Verdict};
use super::strays::Strays;
use crate::tsql::{
    Callee, Ddl, Kind, Name, ObjectName, Outline, Starter, Statement, Subject, Verb, fold, listed,
};

/// These are refused wherever they stand.
const NEVER_IN_MODULE: &str = "BACKUP BULK CHECKPOINT DBCC DENY GRANT KILL OPENDATASOURCE \
    OPENQUERY OPENROWSET RECONFIGURE RESTORE REVOKE SETUSER SHUTDOWN USE ENABLE DISABLE TRIGGER {";
/// These pass only as a part of a statement that does.
const NEVER_STRAY: &str = "ADD ALTER CREATE DROP EXEC EXECUTE";
/// The system procedures that applications' own code commonly calls.
const EVERYDAY_PROCEDURES: &str =
    "sp_executesql sp_getapplock sp_releaseapplock sp_sequence_get_range sp_set_session_context";

pub fn check(outline: &Outline, strays: &Strays, heading: &Ddl, body: &[Statement]) -> Verdict {
    let span = heading.rest.through(outline.all());
    let is_forbidden = |word: &Starter| {
        word.is(NEVER_IN_MODULE) && !(word.is("DBCC") && word.is_before("CHECKIDENT"))
    };
    let forbidden = outline.starters(span).find(is_forbidden);
    let stray = strays.within(span).iter().find(|word| word.is(NEVER_STRAY));
    let refused = body.iter().find(|statement| !is_allowed(statement));
    let places = [
        forbidden.map(|it| it.span()),
        stray.map(|it| it.span()),
        refused.map(|it| it.verb),
    ];
    if let Some(first) = places.into_iter().flatten().min() {
        return Err(Reason::NotAllowedInModule.at(first));
    }
    if let Some(place) = outline.find(heading.rest.first(), &["ON", "DATABASE ALL"]) {
        return Err(Reason::DatabaseOrServerTrigger.at(place.last()));
    }
    match outline.find(span, &["EXTERNAL"]) {
        Some(word) => Err(Reason::NotAllowedInModule.at(word)),
        None => Ok(()),
    }
}

fn is_allowed(statement: &Statement) -> bool {
    match &statement.kind {
        Kind::Exec(exec) => is_allowed_callee(&exec.callee),
        Kind::Ddl(ddl) => {
            matches!(ddl.subject, Subject::Table | Subject::Index) || ddl.verb == Verb::Update
        }
        Kind::OtherDefinition(_) => false,
        _ => true,
    }
}

fn is_allowed_callee(callee: &Callee) -> bool {
    match callee {
        Callee::Identity { is_login, .. } => !is_login,
        Callee::Text { is_remote, .. } => !is_remote,
        Callee::Variable => true,
        Callee::Procedure(procedure) => {
            let name = fold(procedure.last());
            let is_here = procedure.parts.len() <= 2 && !procedure.parts[0].is_empty();
            let is_in_sys = procedure.schema().is_some_and(|it| fold(it) == "sys");
            let is_systems = is_in_sys || name.starts_with("xp_");
            is_here && (!is_systems || listed(&name, EVERYDAY_PROCEDURES))
        }
    }
}

pub fn prefixed_callees(body: &[Statement]) -> Vec<ObjectName> {
    let may_be_systems = |procedure: &&Name| {
        let name = fold(procedure.last());
        name.starts_with("sp_") && !listed(&name, EVERYDAY_PROCEDURES)
    };
    let procedures = body.iter().filter_map(|it| it.exec()?.procedure());
    procedures
        .filter(may_be_systems)
        .map(Name::object)
        .collect()
}

/// Whether it runs SQL that it builds, or runs as another user.
pub fn has_unread_powers(outline: &Outline) -> bool {
    let mut calls = outline.statements().iter().filter_map(Statement::exec);
    calls.any(|exec| {
        matches!(
            exec.callee,
            Callee::Text { .. }
                | Callee::Variable
                | Callee::Identity {
                    is_caller: false,
                    ..
                }
        )
    }) || outline
        .names()
        .iter()
        .any(|name| fold(name) == "sp_executesql")
}
