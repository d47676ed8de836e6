//! `mssql_related_rows`

use serde_json::{Map, Value};

use crate::call::arguments::{Kind, arguments};
use crate::call::{Call, Reply, Tool};
use crate::db::names::{self, Schema};
use crate::db::privacy::Age;
use crate::error::{Error, Result};
use crate::rows::Tables;
use crate::rows::filter::{self, Filter};
use crate::rows::follow::{Wanted, links, related};

use super::relationships::{INFERRED, LEARNED};

const DESCRIPTION: &str =
    "Some rows with their parents and children in other tables, and the true count of each.";
const DEFAULT_DEPTH: usize = 2;
const DEFAULT_ROWS: usize = 20;
const TRUNCATED: &str = "A table that is `truncated` shows only some of its `row_count` rows, so a row's parent or \
    child may not be among those shown. `max_rows` shows more.";

arguments! {
    table_name: String = Kind::Text,
    schema: Schema = Kind::Text,
    /// All must hold
    filters: Vec<Map<String, Value>> = Kind::Objects(filter::schema),
    /// Only these paths, such as Orders.OrderLines.Products
    include: Vec<String> = Kind::Texts,
    /// How many links away, without include. Default 2
    depth: Option<usize> = Kind::Count(Wanted::MOST_STEPS as u64),
    /// Undeclared keys, such as child.x -> parent.y
    links: Vec<String> = Kind::Texts,
    /// For each table. Default 20
    max_rows: Option<usize> = Kind::Count(1_000),
}

pub fn tool() -> Tool {
    Tool::new("mssql_related_rows", DESCRIPTION, run)
        .with_timeout()
        .when_slow(Some(
            "Narrow it with `filters`, `include` or a lower `depth`.",
        ))
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let wanted = match (&arguments.include[..], arguments.depth) {
        ([], depth) => Wanted::Depth(depth.unwrap_or(DEFAULT_DEPTH)),
        (chains, None) => Wanted::Include(chains),
        (_, Some(_)) => {
            return Err(Error::invalid(
                "`depth` does not go with `include`.",
                "Leave it out: each path in `include` is followed to its end.",
            ));
        }
    };
    let database = call.database()?;
    let tables = Tables::of(database);
    let name = names::parse(database, &arguments.table_name, &arguments.schema).await?;
    let root = tables.find(&name).await?;
    let filter = Filter::of(&root, &arguments.filters)?;
    let known = links::known(database, &root).await?;
    let mut all_links = links::given(database, &arguments.links, Age::Cached).await?;
    links::add_new(&mut all_links, known);

    let max_rows = arguments.max_rows.unwrap_or(DEFAULT_ROWS);
    let related = related(&tables, root, &filter, &all_links, &wanted, max_rows).await?;
    let shown = &related.tables;
    Ok(Reply::about(database, &related)
        .giving_rows(shown.iter().map(|table| table.rows.len() as u64).sum())
        .notice_if(shown.iter().any(|table| table.truncated), TRUNCATED)
        .notice_if(shown.iter().any(|table| table.learned), LEARNED)
        .notice_if(shown.iter().any(|table| table.inferred), INFERRED)
        .notices(related.notices.clone()))
}
