//! Changing the text of a view, procedure, function or trigger.

use serde_json::{Map, Value};

use crate::catalog::{Kind, Named, Object, Wanted, objects_in_statements};
use crate::db::{Database, names};
use crate::driver::Param;
use crate::error::{Code, Error, Result};
use crate::halt::Halt;
use crate::privacy::HIDDEN_NAME;
use crate::sync::off_thread_if_large;
use crate::text::Diff;
use crate::tsql::with_verb;

const EDIT_FORM: &str = r#"Each edit is {"find": "…", "replace": "…"}."#;

/// The statement that makes each edit in the module's text, in turn.
pub async fn edit(
    database: &Database,
    module: &Object,
    edits: &[Map<String, Value>],
) -> Result<String> {
    let name = module.full_name();
    let mut found = objects_in_statements(database, std::slice::from_ref(&name)).await?;
    let Some(module) = found.pop().flatten() else {
        return Err(names::not_found(&Default::default(), &name, Wanted::Any));
    };
    let Some(definition) = whole_text(&module) else {
        return Err(Error::new(
            Code::Unsupported,
            format!("{name} has no text that can be read whole."),
            "`edits` take a view, procedure, function or trigger. Otherwise send a `statement`.",
        ));
    };
    let mut text = definition.clone();
    for (edit, number) in edits.iter().zip(1..) {
        let Some(parts) = find_and_replacement(edit) else {
            return Err(Error::invalid(
                format!(
                    "Edit {number} must have just `find` and `replace` as text, and something to find."
                ),
                EDIT_FORM,
            ));
        };
        let [find, replacement] = parts.map(|part| with_line_ends_of(definition, part));
        let (Some(start), Some(last)) = (text.find(&find), text.rfind(&find)) else {
            return Err(Error::invalid(
                format!("The `find` of edit {number} is not in {name}."),
                "Copy it from mssql_describe_object, with its spacing and letter case.",
            ));
        };
        if start != last {
            return Err(Error::invalid(
                format!("The `find` of edit {number} is in {name} more than once."),
                "Add some of the text around it.",
            ));
        }
        text.replace_range(start..start + find.len(), &replacement);
    }
    Ok(with_verb("ALTER", &text, &name))
}

fn find_and_replacement(edit: &Map<String, Value>) -> Option<[&str; 2]> {
    let (find, replacement) = (edit.get("find")?.as_str()?, edit.get("replace")?.as_str()?);
    (edit.len() == 2 && !find.is_empty()).then_some([find, replacement])
}

/// `None` if the login may not read the text, or if a hidden name was taken out of it.
fn whole_text(module: &Named) -> Option<&String> {
    let text = module.definition.as_ref();
    text.filter(|text| !text.contains(HIDDEN_NAME))
}

fn with_line_ends_of(model: &str, text: &str) -> String {
    let line_feeds = model.matches('\n').count();
    match model.matches("\r\n").count() {
        0 => text.replace("\r\n", "\n"),
        all if all == line_feeds => text.replace("\r\n", "\n").replace('\n', "\r\n"),
        _ => text.to_owned(),
    }
}

/// How `statement` would change the module, apart from its first words.
pub async fn diff(module: &Named, statement: &str) -> Option<Diff> {
    let name = module.object.full_name();
    let texts = [module.definition.clone()?, statement.to_owned()];
    let bytes = texts.iter().map(String::len).sum();
    let comparing = move || {
        let [old, new] = texts.map(|text| with_verb("ALTER", &text, &name));
        Diff::of(&old, &new)
    };
    Some(off_thread_if_large(bytes, comparing).await)
}

/// A statement that fails unless the module still has this text, and the parameter that it reads.
pub fn check(module: &Named, number: usize) -> Option<(String, Param)> {
    let definition = whole_text(module)?;
    let name = format!("mcp_module{number}");
    let stop = Halt::ModuleChanged.statement("A module has changed since the preview.");
    let sql = format!(
        "IF NOT EXISTS (SELECT 1 FROM sys.sql_modules WHERE object_id = {} \
         AND definition COLLATE Latin1_General_BIN2 = @{name} COLLATE Latin1_General_BIN2) \
         {stop} ",
        module.object.id
    );
    Some((sql, Param::long_text(&name, definition.clone())))
}

/// What altering the module changes beside its text.
pub(super) fn side_effects(module: &Named) -> Vec<String> {
    let name = module.object.full_name();
    let mut effects = Vec::new();
    if module.has_old_options() {
        effects.push(format!(
            "{name} was made with ANSI_NULLS or QUOTED_IDENTIFIER off. Altering it turns them on, unless the script sets them."
        ));
    }
    let is_bound = |text: &str| text.to_ascii_uppercase().contains("SCHEMABINDING");
    match module.object.kind {
        // Only a view that is bound to its schema can have an index.
        Kind::View if module.definition.as_deref().is_none_or(is_bound) => {
            effects.push(format!(
                "Altering {name} drops every index on it, if it has any."
            ));
        }
        Kind::Trigger => effects.push(format!(
            "Altering {name} drops any order that sp_settriggerorder gave it."
        )),
        _ => {}
    }
    effects
}
