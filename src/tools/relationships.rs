//! `mssql_relationships`

use serde::{Deserialize, Serialize};
use strum::VariantNames;

use crate::call::arguments::{Field, Kind, arguments};
use crate::call::{Call, Reply, Tool};
use crate::catalog::joins::{self, Route, with_inferred};
use crate::catalog::{self, Basis, Gaps, Link, SchemaIndex, Wanted};
use crate::db::names::{self, Schema};
use crate::db::{Database, habits};
use crate::error::{Code, Error, Result};
use crate::schema::diagram;
use crate::tsql::{ObjectName, quote_if_needed};

const DESCRIPTION: &str = "For two or more tables, the shortest path over foreign keys as a ready \
    FROM … JOIN clause. For one, its keys both ways. For none, all foreign keys.";
const MAX_TABLES: usize = 32;
pub(super) const LEARNED: &str =
    "Links marked learned are not declared keys: the database's own SQL joins by them.";
pub(super) const INFERRED: &str = "Links marked inferred are not declared keys: their names and types match. Check them against the data.";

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
    learned: Option<bool>,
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
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    learned: bool,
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
    let body = match describe(database, &index.value, &wanted, arguments.format).await {
        // A table or a key may be newer than the index.
        Err(_) if index.loaded < database.started => {
            let index = names::fresh_index(database).await?;
            describe(database, &index.value, &wanted, arguments.format).await?
        }
        body => body?,
    };
    let keys = || {
        body.foreign_keys
            .iter()
            .chain(&body.referenced_by)
            .flatten()
    };
    let has_inferred = body.inferred.is_some() || keys().any(|key| key.inferred);
    let has_learned = body.learned.is_some() || keys().any(|key| key.learned);
    Ok(Reply::about(database, body)
        .notice_if(has_learned, LEARNED)
        .notice_if(has_inferred, INFERRED))
}

async fn describe(
    database: &Database,
    index: &SchemaIndex,
    wanted: &[ObjectName],
    format: Option<Format>,
) -> Result<Body> {
    let mut tables = Vec::new();
    for name in wanted {
        let found = index.find(name, Wanted::TableOrView)?;
        tables.push(found.ok_or_else(|| names::not_found(index, name, Wanted::TableOrView))?);
    }
    let mut gaps = index.gaps.clone();
    let declared: Vec<&Link> = index.links.iter().collect();
    if tables.len() > 1
        && let Ok(routes) = joins::routes(index, &declared, &tables)
    {
        let body = over_routes(index, tables[0], &routes, format);
        return Ok(Body { gaps, ..body });
    }
    let habits = habits(database).await;
    gaps.extend(habits.gaps.0.clone());
    let learned = habits.links(index);
    let body = match tables[..] {
        [] | [_] => keys_of(index, learned, &tables, format),
        _ => join(index, learned, &tables, format)?,
    };
    Ok(Body { gaps, ..body })
}

/// The declared and learned links of one table or of all. If none is declared, also those that names suggest.
fn keys_of(
    index: &SchemaIndex,
    mut undeclared: Vec<Link>,
    tables: &[usize],
    format: Option<Format>,
) -> Body {
    let table = tables.first().copied();
    let is_wanted = |link: &&Link| table.is_none_or(|table| link.from == table || link.to == table);
    if !index.links.iter().any(|link| is_wanted(&link)) {
        undeclared = with_inferred(index, undeclared, tables);
    }
    let links: Vec<&Link> = index
        .links
        .iter()
        .chain(&undeclared)
        .filter(is_wanted)
        .collect();
    if format.is_some() {
        let is_table = |&at: &usize| index.objects[at].object.kind == catalog::Kind::Table;
        let tables = table.map_or_else(
            || (0..index.objects.len()).filter(is_table).collect(),
            |table| vec![table],
        );
        return drawn(index, &tables, &links);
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

/// For tables that declared keys alone do not connect.
fn join(
    index: &SchemaIndex,
    learned: Vec<Link>,
    tables: &[usize],
    format: Option<Format>,
) -> Result<Body> {
    let undeclared = with_inferred(index, learned, tables);
    let all: Vec<&Link> = index.links.iter().chain(&undeclared).collect();
    let routes = joins::routes(index, &all, tables).map_err(|unreached| {
        let from = index.objects[tables[0]].object.full_name();
        let to = index.objects[unreached].object.full_name();
        Error::new(
            Code::NotFound,
            format!(
                "No foreign key, no join in a view or a procedure, and no match of column names leads from {from} to {to}."
            ),
            "Compare their columns with mssql_describe_table.",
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
    Body {
        join: clauses.next(),
        alternatives: clauses.collect(),
        foreign_keys: Some(routes[0].iter().map(|link| key(index, link)).collect()),
        ..marked(&routes.concat())
    }
}

fn drawn(index: &SchemaIndex, tables: &[usize], links: &[&Link]) -> Body {
    Body {
        diagram: Some(diagram::mermaid(index, tables, links)),
        ..marked(links)
    }
}

/// Says which kinds of undeclared link there are among these.
fn marked(links: &[&Link]) -> Body {
    let has =
        |is_it: fn(&Basis) -> bool| links.iter().any(|link| is_it(&link.basis)).then_some(true);
    Body {
        inferred: has(|basis| *basis == Basis::Inferred),
        learned: has(|basis| matches!(basis, Basis::Learned(_))),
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
        name: match &link.basis {
            Basis::Declared(name) => Some(name.clone()),
            Basis::Learned(_) | Basis::Inferred => None,
        },
        inferred: link.basis == Basis::Inferred,
        learned: matches!(link.basis, Basis::Learned(_)),
    }
}
