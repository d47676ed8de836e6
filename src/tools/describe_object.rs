//! `mssql_describe_object`

use serde::Serialize;
use serde_json::{Value, json};

use crate::call::arguments::{Kind, arguments};
use crate::call::knowledge::Known;
use crate::call::{Call, Reply, Tool};
use crate::catalog::module::{Module, Parameter};
use crate::catalog::table::Table;
use crate::catalog::usage::{Usage, Use};
use crate::catalog::{self, ForeignKey, Gaps, Object, Scope, Wanted, find_column};
use crate::db::names::{self, Schema};
use crate::db::{Database, schemas};
use crate::error::{Code, Error, Result};
use crate::json::compact;
use crate::schema::{Owner, OwnerKind};
use crate::sync::off_thread;
use crate::tsql::ObjectName;

const DESCRIPTION: &str = "Any object's CREATE script and parameters, what it depends on and what uses \
    it. With `column`, what dropping that column would break.";

arguments! {
    name: String = Kind::Text,
    schema: Schema = Kind::Text,
    column: Option<String> = Kind::Text,
}

#[derive(Serialize)]
struct OfObject<'a> {
    name: String,
    #[serde(rename = "type")]
    kind: catalog::Kind,
    modified: Option<&'a str>,
    #[serde(flatten)]
    known: Known<'a>,
    table: Option<String>,
    sequence: Option<Value>,
    returns: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    parameters: Vec<Value>,
    depends_on: Vec<Use>,
    used_by: Vec<Use>,
    #[serde(flatten)]
    gaps: Gaps,
    definition: Option<String>,
}

#[derive(Serialize)]
struct OfType {
    name: String,
    #[serde(rename = "type")]
    kind: &'static str,
    #[serde(flatten)]
    gaps: Gaps,
    definition: Option<String>,
}

#[derive(Serialize)]
struct OfColumn<'a> {
    name: String,
    #[serde(rename = "type")]
    kind: catalog::Kind,
    column: &'a str,
    data_type: String,
    used_by: Vec<Use>,
    #[serde(flatten)]
    gaps: Gaps,
}

pub fn tool() -> Tool {
    Tool::new("mssql_describe_object", DESCRIPTION, run)
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let object = match names::resolve(
        call.database()?,
        &arguments.name,
        &arguments.schema,
        Wanted::Any,
    )
    .await
    {
        Err(missing) if missing.code == Code::NotFound => {
            let database = call.database()?;
            let name = names::parse(database, &arguments.name, &arguments.schema).await?;
            return of_type(database, &name).await.ok().flatten().ok_or(missing);
        }
        found => found?,
    };
    match &arguments.column {
        Some(column) => of_column(call.database()?, &object, column).await,
        None => of_object(&call, &object).await,
    }
}

async fn of_type(database: &Database, name: &ObjectName) -> Result<Option<Reply>> {
    let Some((schema, name)) = schemas::of_type(database, name).await? else {
        return Ok(None);
    };
    let mut gaps = Gaps::default();
    let definition = script_of(&schema, &name, true, &mut gaps);
    let body = OfType {
        name: name.to_string(),
        kind: "type",
        gaps,
        definition,
    };
    Ok(Some(Reply::about(database, body)))
}

/// What the script leaves out goes in `gaps`.
fn script_of(
    schema: &crate::schema::Schema,
    name: &ObjectName,
    is_type: bool,
    gaps: &mut Gaps,
) -> Option<String> {
    let is_it = |owner: &Owner| owner.name == *name && (owner.kind == OwnerKind::Type) == is_type;
    for item in schema.uncovered.iter().filter(|item| is_it(&item.object)) {
        gaps.add(
            "definition",
            format!("The script leaves out {}.", item.what),
            None,
        );
    }
    let mut scripts = schema.scripts().into_iter();
    scripts
        .find(|(owner, _)| is_it(owner))
        .map(|(_, script)| script)
}

async fn of_column(database: &Database, object: &Object, typed: &str) -> Result<Reply> {
    if !Wanted::TableOrView.takes(object.kind) {
        return Err(Error::invalid(
            format!("{} is a {}.", object.full_name(), object.kind.name()),
            "`column` needs a table or view.",
        ));
    }
    let mut gaps = Gaps::default();
    let (usage, table) = together!(
        database,
        Usage::load(database, object, &mut gaps),
        Table::load(database, object.clone()),
    )?;
    let column = find_column(object, &table.columns, typed)?.clone();
    gaps.0.extend(table.gaps_in_dependents());
    let own_column = column.clone();
    let used_by = off_thread(move || usage.of_column(&table, &own_column)).await;
    let body = OfColumn {
        name: object.full_name().to_string(),
        kind: object.kind,
        column: &column.name,
        data_type: column.sql_type.declaration(),
        used_by,
        gaps,
    };
    Ok(Reply::about(database, body))
}

async fn of_object(call: &Call, object: &Object) -> Result<Reply> {
    let database = call.database()?;
    let [mut gaps, mut of_module, mut of_keys, mut of_script]: [Gaps; 4] = Default::default();
    let keys = async {
        match object.kind {
            catalog::Kind::Table => ForeignKey::load(database, object.id, &mut of_keys).await,
            _ => Ok(Vec::new()),
        }
    };
    let (usage, module, keys, script) = together!(
        database,
        Usage::load(database, object, &mut gaps),
        Module::load(database, object, &mut of_module),
        keys,
        async { Ok(script(database, object, &mut of_script).await) },
    )?;
    gaps.extend([of_module.0, of_keys.0, of_script.0].concat());

    let mut depends_on = usage.depends_on(module.definition.as_deref());
    let (parents, children) = usage.by_keys(&keys);
    let mut used_by = off_thread(move || usage.used_by()).await;
    depends_on.extend(parents);
    used_by.extend(children);
    let definition = if is_scripted(object) {
        script
    } else {
        module.definition
    };
    // A function's return type is listed as its parameter 0.
    let (returned, parameters): (Vec<_>, Vec<_>) = module
        .parameters
        .iter()
        .partition(|parameter| parameter.id == 0);
    let body = OfObject {
        name: object.full_name().to_string(),
        kind: object.kind,
        modified: object.modified.as_deref(),
        known: Known::about(&call.snapshot.settings.knowledge, object),
        table: module.table.map(|table| table.to_string()),
        sequence: module.sequence,
        returns: returned
            .first()
            .map(|returned| returned.sql_type.declaration()),
        parameters: parameters.into_iter().map(parameter).collect(),
        depends_on,
        used_by,
        gaps,
        definition,
    };
    Ok(Reply::about(database, body))
}

/// Whether the server keeps no text for it.
fn is_scripted(object: &Object) -> bool {
    matches!(
        object.kind,
        catalog::Kind::Table | catalog::Kind::Sequence | catalog::Kind::Synonym
    )
}

async fn script(database: &Database, object: &Object, gaps: &mut Gaps) -> Option<String> {
    if !is_scripted(object) {
        return None;
    }
    match schemas::load(database, Scope::One(object.id)).await {
        Ok(schema) => script_of(&schema, &object.full_name(), false, gaps),
        Err(error) => {
            gaps.add("definition", error.message, None);
            None
        }
    }
}

fn parameter(parameter: &Parameter) -> Value {
    compact(json!({
        "name": parameter.name,
        "type": parameter.sql_type.declaration(),
        "output": parameter.is_output,
        "readonly": parameter.is_readonly,
    }))
}
