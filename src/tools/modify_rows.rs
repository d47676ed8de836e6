//! `mssql_modify_rows`

use std::ops::ControlFlow;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use strum::{Display, VariantNames};

use crate::call::arguments::{Field, Kind, arguments};
use crate::call::{Call, Needs, Reply, Tool, file_arguments, open_file};
use crate::catalog::{self, Writable};
use crate::config::Access;
use crate::db::Database;
use crate::db::names::{self, Schema};
use crate::error::{Code, Error, Result};
use crate::files::import::Options;
use crate::rows::{filter, tables};
use crate::text::same_name;
use crate::tsql::ObjectName;
use crate::write::bulk::{self, Bulk, GivenRows, Import, Mapping, Table};
use crate::write::by_key::{self, Prepared, SyncRequest};
use crate::write::row_edit::{RowEdit, Wanted};
use crate::write::transaction::Transaction;
use crate::write::{self, Consent, Preview, Write};

const DESCRIPTION: &str = "Insert, upsert, update or delete rows without writing SQL, import a \
    file, or sync a table with a source's. The first call only reads, and shows rows before and after. Repeat the call \
    with its `preview_token` to commit.";

arguments! {
    action: Action = Kind::Choice(Action::VARIANTS),
    table_name: String = Kind::Text,
    schema: Schema = Kind::Text,
    /// To insert or upsert: each maps column names to values
    rows: Vec<Map<String, Value>> = Kind::Objects(|| json!({"type": "object"})),
    /// In place of rows: a file in the user's folder. mssql_read_file shows it
    file: Option<String> = Kind::Text,
    /// For a file: each heading or position, and its column. "" skips it
    columns: Map<String, Value> = Kind::Object,
    /// For a file: round values that do not fit
    round: bool = Kind::Flag,
    /// For a file: make the table too, with any key as its primary key
    create_table: bool = Kind::Flag,
    /// To upsert or sync: the columns to match on. Default: the primary key
    key: Vec<String> = Kind::Texts,
    /// To update: column names and their new values
    set: Map<String, Value> = Kind::Object,
    /// To update, delete or sync: all must hold
    filters: Vec<Map<String, Value>> = Kind::Objects(filter::schema),
    /// To sync
    source_connection: Option<String> = Kind::Text,
    source_database: Option<String> = Kind::Text,
    /// To sync: also delete the rows that the source lacks
    delete_missing: bool = Kind::Flag,
    /// To delete or sync: also all rows that refer to these. A sync brings missing parents too
    with_dependents: bool = Kind::Flag,
    /// More keys for with_dependents, such as child.x -> parent.y
    links: Vec<String> = Kind::Texts,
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
    Sync,
}

impl Field for Action {}

struct Request {
    own: Arguments,
    of_file: file_arguments::Arguments,
    path: Option<PathBuf>,
}

pub fn tool() -> Tool {
    tool_for(None)
}

/// With a path, `file` stands for that, wherever it is. Only a person at a terminal may give one.
pub fn tool_for(path: Option<PathBuf>) -> Tool {
    let run = move |call, (own, of_file)| {
        run(
            call,
            Request {
                own,
                of_file,
                path: path.clone(),
            },
        )
    };
    Tool::new("mssql_modify_rows", DESCRIPTION, run)
        .needing(Needs::Access(Access::Dml))
        .audited_by(&["action", "table_name", "file"])
        .with_long_work()
        .when_refused(
            "Check the values. mssql_describe_table shows the columns, constraints and triggers.",
        )
}

async fn run(call: Call, mut request: Request) -> Result<Reply> {
    let consent = Consent::Token {
        token: request.own.preview_token.take(),
        dry_run: request.own.dry_run,
        confirmed: request.own.confirmed,
    };
    let needed = if request.own.create_table {
        Access::Full
    } else {
        Access::Dml
    };
    write::run_if_needed(&call, needed, consent, check(&call, &request)).await
}

async fn check(call: &Call, request: &Request) -> Result<ControlFlow<Reply, Write>> {
    let arguments = &request.own;
    refuse_unused(request)?;
    let database = call.database()?;
    let name = names::parse(database, &arguments.table_name, &arguments.schema).await?;
    if arguments.action == Action::Sync || arguments.with_dependents {
        let prepared = Box::pin(by_key(call, name, arguments)).await?;
        return Ok(prepared.map_continue(|(transaction, rows)| Write {
            transaction,
            preview: Preview::ByKey(rows),
        }));
    }
    let (transaction, preview) = if arguments.action == Action::Upsert || arguments.file.is_some() {
        let (transaction, bulk) = Box::pin(bulk(call, name, request)).await?;
        (transaction, Preview::Bulk(Box::new(bulk)))
    } else {
        let (transaction, edit) =
            edit(call, tables::find(database, &name).await?, arguments).await?;
        (transaction, Preview::Edit(edit))
    };
    Ok(ControlFlow::Continue(Write {
        transaction,
        preview,
    }))
}

async fn by_key(call: &Call, name: ObjectName, arguments: &Arguments) -> Result<Prepared> {
    if arguments.action == Action::Delete {
        return by_key::delete(call, &name, &arguments.filters, &arguments.links).await;
    }
    let request = SyncRequest {
        sides: call.sides(
            arguments.source_connection.as_deref(),
            arguments.source_database.as_deref(),
        )?,
        name,
        key: &arguments.key,
        filters: &arguments.filters,
        links: &arguments.links,
        deletes_missing: arguments.delete_missing,
        has_dependents: arguments.with_dependents,
    };
    by_key::sync(call, &request).await
}

async fn edit(
    call: &Call,
    table: Writable,
    arguments: &Arguments,
) -> Result<(Transaction, RowEdit)> {
    let Arguments {
        rows, set, filters, ..
    } = arguments;
    let wanted = match arguments.action {
        Action::Update => Wanted::Update { set, filters },
        Action::Delete => Wanted::Delete { filters },
        _ => Wanted::Insert { rows },
    };
    RowEdit::prepare(call.database()?, table, wanted).await
}

async fn bulk(call: &Call, name: ObjectName, request: &Request) -> Result<(Transaction, Bulk)> {
    let (arguments, database) = (&request.own, call.database()?);
    let key = (arguments.action == Action::Upsert).then_some(&arguments.key[..]);
    let path = match (&request.path, &arguments.file) {
        (Some(path), _) => path.clone(),
        (None, Some(file)) => open_file::path_of(call, file).await?,
        (None, None) => {
            let given =
                GivenRows::of_objects(tables::find(database, &name).await?, &arguments.rows, key)?;
            return Bulk::prepare(call, given, None).await;
        }
    };
    let import = Import {
        path,
        options: Options {
            rounds: arguments.round,
            ..request.of_file.options()?
        },
        mapping: Mapping::of(&arguments.columns)?,
        key: key.map(<[String]>::to_vec),
        table: match arguments.create_table {
            true => new_table(database, name, &arguments.key).await?,
            false => Table::Existing(Box::new(
                tables::find(database, &name)
                    .await
                    .map_err(offer_to_create)?,
            )),
        },
    };
    let (given, origin) = bulk::read_file(call, import).await?;
    Bulk::prepare(call, given, Some(origin)).await
}

async fn new_table(database: &Database, name: ObjectName, key: &[String]) -> Result<Table> {
    let schema = name.schema.as_deref().unwrap_or("dbo");
    let namesakes = catalog::objects_named(database, &name.name).await?;
    if let Some(existing) = namesakes.iter().find(|it| same_name(&it.schema, schema)) {
        let message = format!("{} exists already.", existing.full_name());
        return Err(Error::invalid(
            message,
            "Choose another name, or leave out `create_table` to add to it.",
        ));
    }
    Ok(Table::New {
        name,
        primary_key: key.to_vec(),
        engine: database.server().await?.engine,
        rules: Box::new(database.policy().privacy.clone()),
    })
}

fn offer_to_create(error: Error) -> Error {
    if error.code != Code::NotFound {
        return error;
    }
    let hint = format!("{} `create_table` makes it from the file.", error.hint);
    error.with_hint(hint)
}

fn refuse_unused(request: &Request) -> Result<()> {
    let arguments = &request.own;
    let is_about_file = request.of_file.is_any_given()
        || !arguments.columns.is_empty()
        || arguments.round
        || arguments.create_table;
    if is_about_file && arguments.file.is_none() {
        return Err(Error::invalid(
            "The arguments that say how a file is read need a `file`.",
            "Give one, or leave them out.",
        ));
    }
    let action = arguments.action;
    let adds_rows = matches!(action, Action::Insert | Action::Upsert);
    let is_sync = action == Action::Sync;
    let takes_key = action == Action::Upsert
        || arguments.create_table
        || (is_sync && !arguments.with_dependents);
    let unused = [
        (
            "create_table",
            arguments.create_table && action != Action::Insert,
        ),
        (
            "rows",
            !arguments.rows.is_empty() && (!adds_rows || arguments.file.is_some()),
        ),
        ("file", arguments.file.is_some() && !adds_rows),
        ("key", !arguments.key.is_empty() && !takes_key),
        ("set", !arguments.set.is_empty() && action != Action::Update),
        ("filters", !arguments.filters.is_empty() && adds_rows),
        (
            "source_connection",
            arguments.source_connection.is_some() && !is_sync,
        ),
        (
            "source_database",
            arguments.source_database.is_some() && !is_sync,
        ),
        ("delete_missing", arguments.delete_missing && !is_sync),
        (
            "with_dependents",
            arguments.with_dependents && !is_sync && action != Action::Delete,
        ),
        (
            "links",
            !arguments.links.is_empty() && !arguments.with_dependents,
        ),
    ];
    match unused.iter().find(|(_, is_unused)| *is_unused) {
        Some((name, _)) => Err(Error::invalid(
            format!("`{name}` does not go with this {action}."),
            "An insert takes rows or a file; an upsert, also a key; an update, set and filters; a delete, filters; \
             a sync, a source, filters, delete_missing and a key. A delete, or a sync with no key, also takes with_dependents \
             and its links.",
        )),
        None => Ok(()),
    }
}
