//! The system procedures that stand for schema changes: renames and extended properties.

use super::ddl::Ddl;
use crate::tsql::{Argument, Exec, ObjectName, Subject, Value, Verb};

/// A database can be renamed by the same procedure.
const RENAMED_KINDS: &str = "OBJECT COLUMN INDEX STATISTICS USERDATATYPE";

/// `None` for any other procedure, and for a call with more than literals and single words.
pub fn schema_change_of(exec: &Exec) -> Option<Ddl> {
    let procedure = match &exec.procedure()?.parts[..] {
        [name] => name,
        [schema, name] if schema.eq_ignore_ascii_case("sys") => name,
        _ => return None,
    };
    let is_plain = |argument: &Argument| matches!(argument.value, Value::Text(_) | Value::Constant);
    if exec.keeps_status || exec.has_options || !exec.arguments.iter().all(is_plain) {
        return None;
    }
    match procedure.to_ascii_lowercase().as_str() {
        "sp_rename" => rename(exec),
        "sp_addextendedproperty" => Some(Ddl::new(Verb::Create, Subject::Property)),
        "sp_updateextendedproperty" => Some(Ddl::new(Verb::Alter, Subject::Property)),
        "sp_dropextendedproperty" => Some(Ddl::new(Verb::Drop, Subject::Property)),
        _ => None,
    }
}

fn rename(exec: &Exec) -> Option<Ddl> {
    let rename = exec.as_rename()?;
    if rename.kind.is_some() && !rename.is_of(RENAMED_KINDS) {
        return None;
    }
    let mut ddl = Ddl::new(Verb::Rename, Subject::Object);
    // The old name may be that of a column or an index, so it is kept as one part.
    ddl.targets = vec![ObjectName::from_parts(vec![rename.old])];
    ddl.new_name = Some(rename.new?);
    Some(ddl)
}
