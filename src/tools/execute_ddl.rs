//! `mssql_execute_ddl`

use serde_json::{Map, Value, json};

use crate::call::arguments::{Kind, arguments};
use crate::call::{Call, Needs, Reply, Tool, check};
use crate::catalog::Wanted;
use crate::config::Access;
use crate::db::names::{self, Schema};
use crate::error::{Error, Result};
use crate::guard::{PlanForcing, Reach};
use crate::write::forced_plan::ForcedPlan;
use crate::write::migration::{self, Migration};
use crate::write::{self, Consent, Preview, Write};

const DESCRIPTION: &str = "Run CREATE, ALTER, DROP, TRUNCATE or sp_rename, alone or as a migration \
    with DML and GO, in one transaction. Or edit a module in place, or force a plan. The first call shows what would \
    be lost, and runs nothing unless you `rehearse`. Repeat it with its `preview_token` to commit.";

arguments! {
    statement: Option<String> = Kind::LongText,
    /// In place of a statement: the view, procedure, function or trigger to edit
    name: Option<String> = Kind::Text,
    /// Each find must match its text once
    edits: Vec<Map<String, Value>> = Kind::Objects(edit_schema),
    /// In place of a statement: adds or updates the description of each table or table.column
    descriptions: Vec<Map<String, Value>> = Kind::Objects(description_schema),
    /// Have the preview run it and roll back, which takes its locks
    rehearse: bool = Kind::Flag,
    /// Only preview, even with a token
    dry_run: bool = Kind::Flag,
    /// From the preview of exactly this call. Commits it
    preview_token: Option<String> = Kind::Text,
    /// Stands in for the token only where previews are turned off
    confirmed: bool = Kind::Flag,
}

pub fn tool() -> Tool {
    Tool::new("mssql_execute_ddl", DESCRIPTION, run)
        .needing(Needs::Access(Access::Full))
        .audited_by(&["statement", "name"])
        .with_long_work()
        .running_callers_sql()
}

fn edit_schema() -> Value {
    json!({
        "type": "object",
        "properties": {"find": {"type": "string"}, "replace": {"type": "string"}},
        "required": ["find", "replace"],
    })
}

fn description_schema() -> Value {
    json!({
        "type": "object",
        "properties": {"name": {"type": "string"}, "text": {"type": "string"}},
        "required": ["name", "text"],
    })
}

async fn run(call: Call, mut arguments: Arguments) -> Result<Reply> {
    let consent = Consent::Token {
        token: arguments.preview_token.take(),
        dry_run: arguments.dry_run,
        confirmed: arguments.confirmed,
    };
    let is_only_statement =
        arguments.name.is_none() && arguments.edits.is_empty() && arguments.descriptions.is_empty();
    let forcing = arguments.statement.as_deref().and_then(PlanForcing::of);
    if let Some(forcing) = forcing.filter(|_| is_only_statement) {
        let prepare = async { ForcedPlan::prepare(call.database()?, forcing).await };
        return write::run(&call, Access::Full, consent, prepare).await;
    }
    write::run(&call, Access::Full, consent, check(&call, arguments)).await
}

async fn check(call: &Call, arguments: Arguments) -> Result<Write> {
    let database = call.database()?;
    let Arguments {
        statement,
        name,
        edits,
        descriptions,
        ..
    } = arguments;
    let text = match (statement, name, &edits[..], &descriptions[..]) {
        (Some(statement), None, [], []) => statement,
        (None, None, [], [_, ..]) => migration::describing(database, &descriptions).await?,
        (None, Some(name), edits @ [_, ..], []) => {
            let module =
                names::resolve(call.database()?, &name, &Schema::default(), Wanted::Any).await?;
            migration::edit(database, &module, edits).await?
        }
        _ => {
            return Err(Error::invalid(
                "This takes `statement`, or `name` with `edits`, or `descriptions`.",
                "Give just one of the three.",
            ));
        }
    };
    let script = check::script(database, &text, Reach::Schema).await?;
    let (transaction, migration) = Migration::prepare(call, script, arguments.rehearse).await?;
    Ok(Write {
        transaction,
        preview: Preview::Migration(migration),
    })
}
