//! `mssql_modify_rows`

use std::ops::ControlFlow;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use strum::{Display, VariantNames};

use crate::call::arguments::{Field, Kind, arguments};
use crate::call::{Call, Needs, Reply, Tool};
use crate::catalog::Writable;
use crate::config::Access;
use crate::db::names::{self, Schema};
use crate::error::{Code, Error, Result};
use crate::files::folder;
use crate::rows::{filter, tables};
use crate::tsql::ObjectName;
use crate::write::bulk::{self, Bulk, GivenRows};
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
    /// In place of rows: a .csv or .xlsx file in the user's folder, with a header row
    file: Option<String> = Kind::Text,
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

pub fn tool() -> Tool {
    Tool::new("mssql_modify_rows", DESCRIPTION, run)
        .needing(Needs::Access(Access::Dml))
        .audited_by(&["action", "table_name", "file"])
        .with_timeout()
        .when_refused(
            "Check the values. mssql_describe_table shows the columns, constraints and triggers.",
        )
}

async fn run(call: Call, mut arguments: Arguments) -> Result<Reply> {
    let consent = Consent::Token {
        token: arguments.preview_token.take(),
        dry_run: arguments.dry_run,
        confirmed: arguments.confirmed,
    };
    write::run_if_needed(&call, Access::Dml, consent, check(&call, &arguments)).await
}

async fn check(call: &Call, arguments: &Arguments) -> Result<ControlFlow<Reply, Write>> {
    refuse_unused(arguments)?;
    let database = call.database()?;
    let name = names::parse(database, &arguments.table_name, &arguments.schema).await?;
    if arguments.action == Action::Sync || arguments.with_dependents {
        let prepared = Box::pin(by_key(call, name, arguments)).await?;
        return Ok(prepared.map_continue(|(transaction, rows)| Write {
            transaction,
            preview: Preview::ByKey(rows),
        }));
    }
    let table = tables::find(database, &name).await?;
    let (transaction, preview) = if arguments.action == Action::Upsert || arguments.file.is_some() {
        let (transaction, bulk) = bulk(call, table, arguments).await?;
        (transaction, Preview::Bulk(Box::new(bulk)))
    } else {
        let (transaction, edit) = edit(call, table, arguments).await?;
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

async fn bulk(call: &Call, table: Writable, arguments: &Arguments) -> Result<(Transaction, Bulk)> {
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
    let (given, digest) =
        bulk::read_file(call, folder::path_in(&folder, name)?, &table, key.is_some()).await?;
    Bulk::prepare(call.database()?, table, given, key, Some((name, digest))).await
}

fn refuse_unused(arguments: &Arguments) -> Result<()> {
    let action = arguments.action;
    let adds_rows = matches!(action, Action::Insert | Action::Upsert);
    let is_sync = action == Action::Sync;
    let takes_key = action == Action::Upsert || (is_sync && !arguments.with_dependents);
    let unused = [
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
