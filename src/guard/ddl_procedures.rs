//! The system procedures that stand for schema changes: renames and extended properties.

use super::ddl::{Ddl, Subject, Verb};
use super::refusal::{Reason, Result};
use crate::guard::refusal::Refuse;
use crate::tsql::ObjectName;
use crate::tsql::keywords::listed;
use crate::tsql::{TokenKind, Tokens};

const RENAME_PARAMETERS: [&str; 3] = ["@objname", "@newname", "@objtype"];
/// A database can be renamed by the same procedure.
const RENAMED_KINDS: &str = "OBJECT COLUMN INDEX STATISTICS USERDATATYPE";

struct Argument {
    name: Option<String>,
    /// `None` unless it is a string.
    text: Option<String>,
}

/// `tokens` are those of one statement that starts with `EXEC`.
pub fn check(tokens: &Tokens) -> Result<Ddl> {
    let refusal = || tokens.refuse(0, Reason::ProcedureInScript);
    let (parts, end) = tokens.dotted_name(1);
    let procedure = match &parts[..] {
        [name] => name,
        [schema, name] if schema.eq_ignore_ascii_case("sys") => name,
        _ => return Err(refusal()),
    };
    let arguments = arguments(tokens, end).ok_or_else(refusal)?;
    match procedure.to_ascii_lowercase().as_str() {
        "sp_rename" => rename(&arguments).ok_or_else(refusal),
        "sp_addextendedproperty" => Ok(Ddl::new(Verb::Create, Subject::Property)),
        "sp_updateextendedproperty" => Ok(Ddl::new(Verb::Alter, Subject::Property)),
        "sp_dropextendedproperty" => Ok(Ddl::new(Verb::Drop, Subject::Property)),
        _ => Err(refusal()),
    }
}

/// `None` unless each is a literal or a single word.
fn arguments(tokens: &Tokens, mut index: usize) -> Option<Vec<Argument>> {
    let mut arguments = Vec::new();
    loop {
        let mut name = None;
        if tokens.kind(index) == Some(TokenKind::Variable) && tokens.is(index + 1, "=") {
            name = Some(tokens.text(index).to_ascii_lowercase());
            index += 2;
        }
        let text = match tokens.kind(index)? {
            TokenKind::Text => Some(tokens.string(index)),
            TokenKind::Number => None,
            _ if tokens.is_name(index) || tokens.is(index, "NULL DEFAULT") => None,
            _ => return None,
        };
        arguments.push(Argument { name, text });
        if !tokens.is(index + 1, ",") {
            return (index + 1 == tokens.len()).then_some(arguments);
        }
        index += 2;
    }
}

fn rename(arguments: &[Argument]) -> Option<Ddl> {
    let mut values = [None; 3];
    for (position, argument) in arguments.iter().enumerate() {
        let position = match &argument.name {
            Some(name) => RENAME_PARAMETERS.iter().position(|known| known == name)?,
            None => position,
        };
        *values.get_mut(position)? = Some(argument.text.as_deref()?);
    }
    let [old, new, kind] = values;
    if kind.is_some_and(|kind| !listed(kind, RENAMED_KINDS)) {
        return None;
    }
    let mut ddl = Ddl::new(Verb::Rename, Subject::Object);
    // The old name may be that of a column or an index, so it is kept as one part.
    ddl.targets = vec![ObjectName::from_parts(vec![old?.to_owned()])];
    ddl.new_name = Some(new?.to_owned());
    Some(ddl)
}
