//! The system procedures that stand for schema changes.

use super::ddl::Ddl;
use crate::tsql::{Exec, ObjectName, Subject, Value, Verb, listed};

/// A database can be renamed by the same procedure.
const RENAMED_KINDS: &str = "OBJECT COLUMN INDEX STATISTICS USERDATATYPE";

/// These alter the object that their first argument names.
const ALTERING: &str = "sp_bindefault sp_bindrule sp_recompile sp_refreshsqlmodule sp_refreshview \
    sp_settriggerorder sp_tableoption sp_unbindefault sp_unbindrule";

/// `name` is the procedure's, in lower case. `None` for any other procedure.
pub fn schema_change_of(name: &str, exec: &Exec) -> Option<Ddl> {
    match name {
        "sp_rename" => rename(exec),
        "sp_addextendedproperty" => Some(property(Verb::Create, exec)),
        "sp_updateextendedproperty" => Some(property(Verb::Alter, exec)),
        "sp_dropextendedproperty" => Some(property(Verb::Drop, exec)),
        _ if listed(name, ALTERING) => {
            let mut ddl = Ddl::new(Verb::Alter, Subject::Object);
            // The first argument of these two is what they bind.
            let position = usize::from(name.starts_with("sp_bind"));
            if let Some(Value::Text(name)) = exec.arguments.get(position).map(|it| &it.value) {
                ddl.targets.push(ObjectName::parse(name));
            }
            Some(ddl)
        }
        _ => None,
    }
}

fn rename(exec: &Exec) -> Option<Ddl> {
    const PARAMETERS: &str = "@objname @newname @objtype";
    let mut names = exec.arguments.iter().filter_map(|it| it.name.as_ref());
    // Another spelling could pass the kind unseen.
    if exec.arguments.len() > 3 || !names.all(|name| listed(name, PARAMETERS)) {
        return None;
    }
    match exec.argument(2, "@objtype").map(|it| &it.value) {
        None => {}
        Some(Value::Text(kind)) if listed(kind.trim(), RENAMED_KINDS) => {}
        Some(_) => return None,
    }
    let mut ddl = Ddl::new(Verb::Rename, Subject::Object);
    // Without plain strings, only the server will know what it renames.
    if let Some(rename) = exec.as_rename() {
        ddl.renames_column = rename.is_of("COLUMN");
        // The old name may be that of a column or an index, so it is kept as one part.
        ddl.targets = vec![ObjectName::from_parts(vec![rename.old])];
        ddl.new_name = Some(rename.new?);
    }
    Some(ddl)
}

/// Its target is known only where plain strings name an object in a schema.
fn property(verb: Verb, exec: &Exec) -> Ddl {
    let first_level = if verb == Verb::Drop { 1 } else { 2 };
    let text =
        |position: usize, parameter: String| match &exec.argument(position, &parameter)?.value {
            Value::Text(text) => Some(text.as_str()),
            _ => None,
        };
    let name_at = |level: usize, kinds: &str| {
        let position = first_level + 2 * level;
        let kind = text(position, format!("@level{level}type"))?;
        text(position + 1, format!("@level{level}name")).filter(|_| listed(kind, kinds))
    };
    let mut ddl = Ddl::new(verb, Subject::Property);
    let object = name_at(1, "TABLE VIEW PROCEDURE FUNCTION");
    if let Some((schema, object)) = name_at(0, "SCHEMA").zip(object) {
        ddl.targets.push(ObjectName::in_schema(schema, object));
        ddl.described_column = name_at(2, "COLUMN").map(str::to_owned);
    }
    ddl
}
