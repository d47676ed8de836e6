//! The migration that gives objects and columns their descriptions.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use serde_json::{Map, Value};

use crate::catalog::{DESCRIPTIONS, Kind, Object, Scope, Wanted, choose, columns_of, find_column};
use crate::db::{Database, names};
use crate::error::{Code, Error, Result};
use crate::tsql::{ObjectName, literal, name_parts, text_expression};

const FORM: &str = r#"Each is {"name": "table or table.column", "text": "…"}. An empty text removes the description."#;
/// An extended property holds 7,500 bytes.
const LONGEST_TEXT: usize = 3_750;

/// What a description is for.
struct Described {
    object: Object,
    /// Its id and its name.
    column: Option<(i32, String)>,
}

pub async fn describing(
    database: &Database,
    descriptions: &[Map<String, Value>],
) -> Result<String> {
    let (index, existing) =
        names::fresh_index_beside(database, DESCRIPTIONS.rows(database, Scope::All)).await?;
    let objects: Vec<Object> = index
        .value
        .objects
        .iter()
        .map(|it| it.object.clone())
        .collect();
    let mut columns = HashMap::new();
    let mut seen = HashMap::new();
    let mut script = format!("DECLARE @text nvarchar({LONGEST_TEXT});\n");
    for (description, number) in descriptions.iter().zip(1..) {
        let (name, text) = name_and_text(description, number)?;
        let (object, column) = locate(database, &objects, name).await?;
        let mut described = Described {
            object,
            column: None,
        };
        if let Some(typed) = column {
            let id = described.object.id;
            if let Entry::Vacant(place) = columns.entry(id) {
                place.insert(columns_of(database, Scope::One(id)).await?);
            }
            let column = find_column(&described.object, &columns[&id], &typed)?;
            described.column = Some((column.id, column.name.clone()));
        }
        let place = (
            described.object.id,
            described.column.as_ref().map_or(0, |it| it.0),
        );
        if let Some(earlier) = seen.insert(place, number) {
            let message = format!("Descriptions {earlier} and {number} are both for {name}.");
            return Err(Error::invalid(message, "Give it once."));
        }
        let exists = existing
            .iter()
            .any(|it| (it.object_id, it.column_id) == place);
        script += &described.statements(text, exists)?;
    }
    Ok(script)
}

fn name_and_text(description: &Map<String, Value>, number: usize) -> Result<(&str, &str)> {
    let field = |name: &str| description.get(name).and_then(Value::as_str);
    let (Some(name), Some(text), 2) = (field("name"), field("text"), description.len()) else {
        return Err(Error::invalid(
            format!("Description {number} must have just `name` and `text`, both as text."),
            FORM,
        ));
    };
    if text.encode_utf16().count() > LONGEST_TEXT {
        let message = format!("The description of {name} has over {LONGEST_TEXT} characters.");
        return Err(Error::invalid(
            message,
            "The server keeps no longer one. Shorten it.",
        ));
    }
    Ok((name, text))
}

/// Two parts are a schema's object if there is one, and otherwise a table's column.
async fn locate(
    database: &Database,
    objects: &[Object],
    typed: &str,
) -> Result<(Object, Option<String>)> {
    let unquoted = || {
        typed
            .split('.')
            .map(|part| part.trim().to_owned())
            .collect()
    };
    let mut parts: Vec<String> = name_parts(typed).unwrap_or_else(unquoted);
    let find = |parts: &[String]| {
        choose(
            &ObjectName::from_parts(parts.to_vec()),
            Wanted::Any,
            objects,
        )
    };
    if parts.len() < 3
        && let Some(object) = find(&parts)?
    {
        return Ok((object.clone(), None));
    }
    let is_schema = |name: &str| {
        objects
            .iter()
            .any(|it| it.schema.eq_ignore_ascii_case(name))
    };
    let names_column = parts.len() > 2
        || (parts.len() == 2 && (find(&parts[..1])?.is_some() || !is_schema(&parts[0])));
    let column = parts.pop_if(|_| names_column);
    let name = ObjectName::from_parts(parts);
    names::require_own_database(database, &name).await?;
    let object = match choose(&name, Wanted::Any, objects)? {
        Some(object) => object.clone(),
        None => names::find(database, &name, Wanted::Any).await?,
    };
    Ok((object, column))
}

impl Described {
    fn statements(&self, text: &str, exists: bool) -> Result<String> {
        let Object {
            schema, name, kind, ..
        } = &self.object;
        let kind = match kind {
            Kind::Table => "TABLE",
            Kind::View => "VIEW",
            Kind::Procedure => "PROCEDURE",
            Kind::Function => "FUNCTION",
            Kind::Sequence => "SEQUENCE",
            Kind::Synonym => "SYNONYM",
            other => {
                let message = format!("{} is a {}.", self.object.full_name(), other.name());
                let hint = "Describe it by sp_addextendedproperty, in a `statement`.";
                return Err(Error::new(Code::Unsupported, message, hint));
            }
        };
        let mut place = format!("'SCHEMA', {}, '{kind}', {}", literal(schema), literal(name));
        if let Some((_, column)) = &self.column {
            place += &format!(", 'COLUMN', {}", literal(column));
        }
        let verb = match (text.is_empty(), exists) {
            (true, false) => return Ok(String::new()),
            (true, true) => {
                return Ok(format!(
                    "EXEC sp_dropextendedproperty 'MS_Description', {place};\n"
                ));
            }
            (false, true) => "update",
            (false, false) => "add",
        };
        Ok(format!(
            "SET @text = {}; EXEC sp_{verb}extendedproperty 'MS_Description', @text, {place};\n",
            text_expression(text)
        ))
    }
}
