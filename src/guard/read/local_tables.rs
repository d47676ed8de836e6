//! Making, indexing, altering and dropping temporary tables.

use crate::guard::refusal::Reason;
use crate::tsql::{Ddl, Detail, Name, Subject, Verb, is_temporary};

/// Why a table may not be written.
pub fn why_not_local(table: &Name, otherwise: Reason) -> Reason {
    let is_in_tempdb =
        matches!(&table.parts[..], [database, _, _] if database.eq_ignore_ascii_case("tempdb"));
    if is_in_tempdb || table.parts.iter().any(|part| part.starts_with('#')) {
        Reason::SharedTable
    } else {
        otherwise
    }
}

pub fn check(ddl: &Ddl) -> Result<(), Reason> {
    let is_local: fn(&Name) -> bool = match (ddl.verb, ddl.subject) {
        (Verb::Update, Subject::Statistics) => Name::is_local,
        (Verb::Alter, Subject::Table)
        | (Verb::Create, Subject::Statistics)
        | (_, Subject::Index) => Name::is_temporary,
        (_, Subject::Table) => is_temporary_despite_qualifier,
        _ => return Err(Reason::ChangesSchema),
    };
    if let Some(table) = ddl.targets.iter().find(|table| !is_local(table)) {
        return Err(why_not_local(table, Reason::ChangesSchema));
    }
    // What has not been read could name more objects.
    if ddl.part_without_table.is_some() || (ddl.verb == Verb::Drop && !ddl.rest.is_empty()) {
        return Err(Reason::ChangesSchema);
    }
    let may_leave_table = ddl.verb == Verb::Alter
        && ddl.subject == Subject::Table
        && matches!(ddl.detail, Detail::Other);
    if may_leave_table {
        return Err(Reason::ReachesFurther);
    }
    Ok(())
}

/// The server ignores `tempdb..` and `dbo.` before a temporary table's name.
fn is_temporary_despite_qualifier(table: &Name) -> bool {
    let qualifiers = &table.parts[..table.parts.len() - 1];
    let qualifier = qualifiers.join(".").to_ascii_lowercase();
    let is_ignored =
        qualifiers.is_empty() || matches!(qualifier.as_str(), "dbo" | "tempdb." | "tempdb.dbo");
    is_ignored && is_temporary(table.last())
}
