//! The procedures that a migration may call.

use super::parts::Effect;
use crate::guard::ddl_procedures;
use crate::guard::refusal::Reason;
use crate::guard::spelling::misspelt_keyword;
use crate::tsql::{Callee, Edits, Exec, Outline, Statement, fold, listed};

/// A session's locks end when it is reset, as it is after every migration.
const LOCKING: &str = "sp_getapplock sp_releaseapplock";

pub enum Call {
    Changes(Box<Effect>),
    /// It changes nothing that lasts.
    Harmless,
    /// No rollback takes back a line in the server's log, so this is left out.
    WritesToLog,
    /// The rules of a read must pass it.
    MayOnlyRead,
}

/// A system procedure is written out in full, so that it cannot lead to a user's namesake under any collation.
pub fn judge(
    outline: &Outline,
    statement: &Statement,
    exec: &Exec,
    edits: &mut Edits,
) -> Result<Call, Reason> {
    let procedure = match &exec.callee {
        Callee::Procedure(procedure) => procedure,
        Callee::Identity { .. } => return Err(Reason::NoToolRunsThis),
        Callee::Text { .. } | Callee::Variable => return Err(Reason::UnreadText),
    };
    if let Some(name) = exec.system_name() {
        let opening = if exec.is_bare { "EXEC " } else { "" };
        let mut in_full = edits.clone();
        in_full.replace(procedure.span, format!(" {opening}sys.{name} "));
        if let Some(ddl) = ddl_procedures::schema_change_of(&name, exec) {
            let sql = outline.edited_sql(statement.span, &in_full);
            return Ok(Call::Changes(Effect::Schema { ddl, sql }.into()));
        }
        return Ok(match name.as_str() {
            "xp_logevent" => Call::WritesToLog,
            _ if listed(&name, LOCKING) => {
                *edits = in_full;
                Call::Harmless
            }
            _ => Call::MayOnlyRead,
        });
    }
    if exec.is_bare {
        return Err(misspelt_keyword(exec).unwrap_or(Reason::NotAStatement));
    }
    let is_here = procedure.parts.len() <= 2 && procedure.parts.iter().all(|it| !it.is_empty());
    let may_be_systems = procedure
        .schema()
        .is_none_or(|it| listed(&fold(it), "sys dbo"))
        && ["sp_", "xp_"]
            .iter()
            .any(|it| fold(procedure.last()).starts_with(it));
    if !is_here || may_be_systems {
        return Err(Reason::ProcedureInMigration);
    }
    Ok(Call::Changes(
        Effect::Call {
            procedure: procedure.object(),
            sql: outline.edited_sql(statement.span, edits),
        }
        .into(),
    ))
}
