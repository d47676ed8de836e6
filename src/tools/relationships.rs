//! `mssql_relationships`

use serde::{Deserialize, Serialize};
use strum::VariantNames;

use crate::call::arguments::{Field, Kind, arguments};
use crate::call::{Call, Reply, Tool};
use crate::catalog::joins::{self, Route};
use crate::catalog::{self, Gaps, Link, SchemaIndex, Wanted};
use crate::db::names::{self, Schema};
use crate::error::{Code, Error, Result};
use crate::schema::diagram;
use crate::tsql::{ObjectName, quote_if_needed};

const DESCRIPTION: &str = "For two or more tables, the shortest path over foreign keys as a ready \
    FROM … JOIN clause. For one, its keys both ways. For none, all foreign keys.";
const MAX_TABLES: usize = 32;
const INFERRED: &str = "Links marked inferred are not declared keys: their names and types match. Check them against the data.";

arguments! {
    /// Name a table twice to join it to itself
    tables: Vec<String> = Kind::Texts,
    /// An ER diagram in place of the keys
    format: Option<Format> = Kind::Choice(Format::VARIANTS),
}

#[derive(Clone, Copy, Deserialize, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Mermaid,
}

impl Field for Format {}

#[derive(Default, Serialize)]
struct Body {
    inferred: Option<bool>,
    join: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    alternatives: Vec<String>,
    foreign_keys: Option<Vec<Key>>,
    diagram: Option<String>,
    referenced_by: Option<Vec<Key>>,
    #[serde(flatten)]
    gaps: Gaps,
}

#[derive(Serialize)]
struct Key {
    from: String,
    to: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    inferred: bool,
}

pub fn tool() -> Tool {
    Tool::new("mssql_relationships", DESCRIPTION, run)
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let database = call.database()?;
    if arguments.tables.len() > MAX_TABLES {
        return Err(Error::invalid(
            format!("`tables` takes at most {MAX_TABLES} names."),
            "Leave it out to get every foreign key.",
        ));
    }
    let mut wanted = Vec::new();
    for typed in &arguments.tables {
        wanted.push(names::parse(database, typed, &Schema::default()).await?);
    }

    let index = names::index(database).await?;
    for name in &wanted {
        if index.value.find(name, Wanted::TableOrView)?.is_none() {
            names::require_visible(database, name).await?;
        }
    }
    let body = match describe(&index.value, &wanted, arguments.format) {
        // A table or a key may be newer than the index.
        Err(_) if index.loaded < database.started => describe(
            &names::fresh_index(database).await?.value,
            &wanted,
            arguments.format,
        )?,
        body => body?,
    };
    let mut keys = body
        .foreign_keys
        .iter()
        .chain(&body.referenced_by)
        .flatten();
    let has_inferred = body.inferred.is_some() || keys.any(|key| key.inferred);
    Ok(Reply::about(database, body).notice_if(has_inferred, INFERRED))
}

fn describe(index: &SchemaIndex, wanted: &[ObjectName], format: Option<Format>) -> Result<Body> {
    let mut tables = Vec::new();
    for name in wanted {
        let found = index.find(name, Wanted::TableOrView)?;
        tables.push(found.ok_or_else(|| names::not_found(index, name, Wanted::TableOrView))?);
    }
    let body = match tables[..] {
        [] => keys_of(index, None, format),
        [table] => keys_of(index, Some(table), format),
        _ => join(index, &tables, format)?,
    };
    Ok(Body {
        gaps: index.gaps.clone(),
        ..body
    })
}

/// The declared keys of one table or of all, or if there are none, those that names suggest.
fn keys_of(index: &SchemaIndex, table: Option<usize>, format: Option<Format>) -> Body {
    let is_wanted = |link: &Link| table.is_none_or(|table| link.from == table || link.to == table);
    let inferred;
    let links = if index.links.iter().any(is_wanted) {
        &index.links
    } else {
        inferred = joins::inferred(index);
        &inferred
    };
    if format.is_some() {
        let is_table = |&at: &usize| index.objects[at].object.kind == catalog::Kind::Table;
        let tables = table.map_or_else(
            || (0..index.objects.len()).filter(is_table).collect(),
            |table| vec![table],
        );
        return drawn(
            index,
            &tables,
            &links
                .iter()
                .filter(|link| is_wanted(link))
                .collect::<Vec<_>>(),
        );
    }
    let outgoing = links
        .iter()
        .filter(|link| table.is_none_or(|table| link.from == table));
    let incoming = |table| links.iter().filter(move |link| link.to == table);
    Body {
        foreign_keys: Some(outgoing.map(|link| key(index, link)).collect()),
        referenced_by: table.map(|table| incoming(table).map(|link| key(index, link)).collect()),
        ..Body::default()
    }
}

fn join(index: &SchemaIndex, tables: &[usize], format: Option<Format>) -> Result<Body> {
    let declared: Vec<&Link> = index.links.iter().collect();
    if let Ok(routes) = joins::routes(index, &declared, tables) {
        return Ok(over_routes(index, tables[0], &routes, format));
    }
    let inferred = joins::inferred(index);
    let all: Vec<&Link> = index.links.iter().chain(&inferred).collect();
    let routes = joins::routes(index, &all, tables).map_err(|unreached| {
        let from = index.objects[tables[0]].object.full_name();
        let to = index.objects[unreached].object.full_name();
        Error::new(
            Code::NotFound,
            format!("No foreign key, and no match of column names, leads from {from} to {to}."),
            "Compare their columns with mssql_describe_table, or find a view that joins them with \
             mssql_describe_object.",
        )
    })?;
    Ok(over_routes(index, tables[0], &routes, format))
}

fn over_routes(
    index: &SchemaIndex,
    start: usize,
    routes: &[Route],
    format: Option<Format>,
) -> Body {
    if format.is_some() {
        return drawn(index, &[start], &routes[0]);
    }
    let mut clauses = routes
        .iter()
        .map(|route| joins::clause(index, start, route));
    let is_inferred = routes.iter().flatten().any(|link| link.name.is_none());
    Body {
        inferred: is_inferred.then_some(true),
        join: clauses.next(),
        alternatives: clauses.collect(),
        foreign_keys: Some(routes[0].iter().map(|link| key(index, link)).collect()),
        ..Body::default()
    }
}

fn drawn(index: &SchemaIndex, tables: &[usize], links: &[&Link]) -> Body {
    Body {
        inferred: links.iter().any(|link| link.name.is_none()).then_some(true),
        diagram: Some(diagram::mermaid(index, tables, links)),
        ..Body::default()
    }
}

fn key(index: &SchemaIndex, link: &Link) -> Key {
    let end = |table: usize, columns: Vec<usize>| {
        let table = &index.objects[table];
        let name = |column: usize| quote_if_needed(table.columns[column].name());
        let names: Vec<String> = columns.into_iter().map(name).collect();
        format!("{}({})", table.object.full_name(), names.join(", "))
    };
    let (from_columns, to_columns) = link.columns.iter().copied().unzip();
    Key {
        from: end(link.from, from_columns),
        to: end(link.to, to_columns),
        name: link.name.clone(),
        inferred: link.name.is_none(),
    }
}
