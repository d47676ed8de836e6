//! A table's first rows, for the `mssql://sample` resource. It is not listed as a tool.

use crate::call::arguments::{Kind, arguments};
use crate::call::{Call, Reply, Tool};
use crate::catalog::{Wanted, or_with_snapshot, select_list};
use crate::db::names::{self, Schema};
use crate::db::{privacy, rows};
use crate::error::Result;

const ROWS: usize = 10;

arguments! {
    table_name: String = Kind::Text,
    schema: Schema = Kind::Text,
}

/// It has the name of the tool that gives the same rows, so that it is offered only with that one.
pub fn tool() -> Tool {
    Tool::new("mssql_query", "", run)
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let database = call.database()?;
    let table = names::resolve(
        call.database()?,
        &arguments.table_name,
        &arguments.schema,
        Wanted::TableOrView,
    )
    .await?;
    let columns = select_list(&privacy::marked_columns(database, &table).await?);
    let sql = format!("SELECT TOP ({ROWS}) {columns} FROM {}", table.full_name());
    let read = |hint| {
        let sql = format!("{sql}{hint}");
        async move { rows::read_own(database, &sql, &[], ROWS).await }
    };
    let output = or_with_snapshot(read).await?;
    Ok(Reply::rows_of_table(database, &table, &output))
}
