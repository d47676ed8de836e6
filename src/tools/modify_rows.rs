//! `mssql_modify_rows`

use futures_util::FutureExt;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use strum::{Display, VariantNames};

use crate::call::arguments::{Field, Kind, arguments, scalars};
use crate::call::{Call, Needs, Reply, Tool};
use crate::catalog::{self, Writable};
use crate::config::Access;
use crate::db::names::{self, Schema};
use crate::db::privacy;
use crate::db::sources::unfiltered;
use crate::error::{Code, Error, Result};
use crate::files::folder;
use crate::write::bulk::{self, Bulk, GivenRows};
use crate::write::row_edit::{RowEdit, Wanted};
use crate::write::row_statement::OPERATORS;
use crate::write::transaction::Transaction;
use crate::write::{self, Consent, Preview, Write};

const DESCRIPTION: &str = "Insert, upsert, update or delete rows without writing SQL, or import a \
    file. The first call only reads, and shows rows before and after. Repeat the call with its \
    `preview_token` to commit.";

arguments! {
    action: Action = Kind::Choice(Action::VARIANTS),
    table_name: String = Kind::Text,
    schema: Schema = Kind::Text,
    /// To insert or upsert: each maps column names to values
    rows: Vec<Map<String, Value>> = Kind::Objects(|| json!({"type": "object"})),
    /// In place of rows: a .csv or .xlsx file in the user's folder, with a header row
    file: Option<String> = Kind::Text,
    /// To upsert: the columns to match on. Default: the primary key
    key: Vec<String> = Kind::Texts,
    /// To update: column names and their new values
    set: Map<String, Value> = Kind::Object,
    /// To update or delete: all must hold
    filters: Vec<Map<String, Value>> = Kind::Objects(filter_schema),
    /// Only preview, even with a token
    dry_run: bool = Kind::Flag,
    /// From the preview of exactly this call. Commits it
    preview_token: Option<String> = Kind::Text,
    /// Stands in for the token only where previews are turned off
    confirmed: bool = Kind::Flag,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Display, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Insert,
    Upsert,
    Update,
    Delete,
}

impl Field for Action {}

pub fn tool() -> Tool {
    Tool::new("mssql_modify_rows", DESCRIPTION, run)
        .needing(Needs::Access(Access::Dml))
        .audited_by(&["action", "table_name", "file"])
        .with_timeout()
        .when_refused(
            "Check the values. mssql_describe_table shows the columns, constraints and triggers.",
        )
}

fn filter_schema() -> Value {
    let mut value = scalars();
    value.push(json!({"type": "array", "items": {"anyOf": scalars()}}));
    json!({
        "type": "object",
        "properties": {
            "column": {"type": "string"},
            "operator": {"type": "string", "enum": OPERATORS},
            "value": {"anyOf": value},
        },
        "required": ["column", "operator"],
    })
}

async fn run(call: Call, mut arguments: Arguments) -> Result<Reply> {
    let consent = Consent::Token {
        token: arguments.preview_token.take(),
        dry_run: arguments.dry_run,
        confirmed: arguments.confirmed,
    };
    write::run(&call, Access::Dml, consent, check(&call, &arguments)).await
}

async fn check(call: &Call, arguments: &Arguments) -> Result<Write> {
    if arguments.action == Action::Upsert || arguments.file.is_some() {
        let (transaction, bulk) = bulk(call, arguments).await?;
        let preview = Preview::Bulk(Box::new(bulk));
        Ok(Write {
            transaction,
            preview,
        })
    } else {
        let (transaction, edit) = edit(call, arguments).await?;
        let preview = Preview::Edit(edit);
        Ok(Write {
            transaction,
            preview,
        })
    }
}

async fn edit(call: &Call, arguments: &Arguments) -> Result<(Transaction, RowEdit)> {
    let Arguments {
        rows, set, filters, ..
    } = arguments;
    let wanted = match arguments.action {
        Action::Insert | Action::Upsert => Wanted::Insert { rows },
        Action::Update => Wanted::Update { set, filters },
        Action::Delete => Wanted::Delete { filters },
    };
    RowEdit::prepare(call.database()?, table(call, arguments).await?, wanted).await
}

async fn bulk(call: &Call, arguments: &Arguments) -> Result<(Transaction, Bulk)> {
    let table = table(call, arguments).await?;
    let key = (arguments.action == Action::Upsert).then_some(&arguments.key[..]);
    let Some(name) = &arguments.file else {
        let given = GivenRows::of_objects(&table, &arguments.rows)?;
        return Bulk::prepare(call.database()?, table, given, key, None).await;
    };
    let Some(folder) = call.files_folder().await? else {
        return Err(Error::new(
            Code::QueryRefused,
            "Files are turned off.",
            "Only the user can turn them on, by setting MSSQL_FILES_DIR for this server.",
        ));
    };
    let (given, digest) = bulk::read_file(call, folder::path_in(&folder, name)?, &table).await?;
    Bulk::prepare(call.database()?, table, given, key, Some((name, digest))).await
}

async fn table(call: &Call, arguments: &Arguments) -> Result<Writable> {
    refuse_unused(arguments)?;
    let database = call.database()?;
    let name = names::parse(database, &arguments.table_name, &arguments.schema).await?;
    let source = unfiltered(database);
    // The server nearly always takes the name for the same table as we do.
    let (object, early) = together!(
        database,
        names::find(database, &name, catalog::Wanted::TableOrView),
        Writable::load(&source, std::slice::from_ref(&name)).map(Ok),
    )?;
    let mut loaded = early.ok().and_then(|mut tables| tables.pop()?);
    if loaded.as_ref().is_none_or(|it| it.object.id != object.id) {
        let mut tables = Writable::load(&source, &[object.full_name()]).await?;
        loaded = tables.pop().flatten();
    }
    let mut table = loaded.ok_or_else(|| {
        Error::new(
            Code::Unsupported,
            format!("The catalog does not describe {}.", object.full_name()),
            "Write the statement for mssql_execute_write.",
        )
    })?;
    privacy::mark_masked(database, &object, &mut table.columns).await?;
    Ok(table)
}

fn refuse_unused(arguments: &Arguments) -> Result<()> {
    let action = arguments.action;
    let adds_rows = matches!(action, Action::Insert | Action::Upsert);
    let unused = [
        (
            "rows",
            !arguments.rows.is_empty() && (!adds_rows || arguments.file.is_some()),
        ),
        ("file", arguments.file.is_some() && !adds_rows),
        ("key", !arguments.key.is_empty() && action != Action::Upsert),
        ("set", !arguments.set.is_empty() && action != Action::Update),
        ("filters", !arguments.filters.is_empty() && adds_rows),
    ];
    match unused.iter().find(|(_, is_unused)| *is_unused) {
        Some((name, _)) => Err(Error::invalid(
            format!("`{name}` does not go with this {action}."),
            "An insert takes rows or a file; an upsert, also a key; an update, set and filters; a delete, filters.",
        )),
        None => Ok(()),
    }
}
