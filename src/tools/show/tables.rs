//! Which tables a diagram has.

use std::collections::BTreeSet;

use serde_json::json;

use super::delivery::Shown;
use crate::call::{Call, Place};
use crate::catalog::{Kind, Link, SchemaIndex, Wanted, joins};
use crate::db::names::{self, Schema};
use crate::db::{Database, habits};
use crate::error::{Code, Error, Result};
use crate::sync::off_thread;
use crate::text::fits_glob;
use crate::view::{self, MOST_TABLES};

/// More tables than this are drawn without the paths between them, which take long to find.
const MOST_JOINED: usize = 32;

/// One table is drawn with its neighbours, and several with those that join them.
pub async fn draw(call: &Call, names: &[String]) -> Result<Shown> {
    call.require_tool("mssql_relationships", "Showing tables")?;
    let database = call.database()?;
    require_few(names.len())?;
    let index = names::fresh_index(database).await?.value;
    let mut tables = BTreeSet::new();
    for name in names {
        tables.extend(find(database, &index, name.trim()).await?);
    }
    require_few(tables.len())?;
    let has_pattern = names.iter().any(|name| name.contains('*'));
    let habits = habits(database).await;
    let mut gaps = index.gaps.clone();
    gaps.extend(habits.gaps.0.clone());

    let drawing = off_thread(move || {
        let named = Vec::from_iter(tables.iter().copied());
        let links = habits.all_links(&index, &named);
        let links: Vec<&Link> = links.iter().collect();
        if !has_pattern {
            tables.extend(
                links_around(&index, &links, &named)
                    .iter()
                    .flat_map(|it| [it.from, it.to]),
            );
            require_few(tables.len())?;
        }
        let tables = Vec::from_iter(tables);
        let name = |&table: &usize| index.objects[table].object.full_name().to_string();
        let names: Vec<String> = tables.iter().map(name).collect();
        Ok::<_, Error>((view::diagram(&index, &tables, &links), names))
    });
    let (content, names) = drawing.await?;
    let mut facts = json!(gaps);
    facts["tables"] = names.into();
    Ok(Shown::new(
        "Tables",
        Some(Place::of(database)),
        content,
        facts,
    ))
}

/// A name with `*` is matched against the tables, with their schemas or without.
async fn find(database: &Database, index: &SchemaIndex, typed: &str) -> Result<Vec<usize>> {
    if !typed.contains('*') {
        let name = names::parse(database, typed, &Schema::default()).await?;
        if let Some(position) = index.find(&name, Wanted::TableOrView)? {
            return Ok(vec![position]);
        }
        names::require_visible(database, &name).await?;
        return Err(names::not_found(index, &name, Wanted::TableOrView));
    }
    let pattern = typed.to_lowercase();
    let fits = |&position: &usize| {
        let object = &index.objects[position].object;
        let names = [&format!("{}.{}", object.schema, object.name), &object.name];
        let has_name = names
            .iter()
            .any(|name| fits_glob(&pattern, &name.to_lowercase()));
        object.kind == Kind::Table && has_name
    };
    let found: Vec<usize> = (0..index.objects.len()).filter(fits).collect();
    if found.is_empty() {
        let message = format!("No table matches {typed}.");
        return Err(Error::new(
            Code::NotFound,
            message,
            "mssql_list_tables lists them.",
        ));
    }
    Ok(found)
}

fn links_around<'a>(index: &SchemaIndex, links: &'a [&'a Link], named: &[usize]) -> Vec<&'a Link> {
    match *named {
        [only] => {
            let touches = |link: &&Link| link.from == only || link.to == only;
            links.iter().copied().filter(touches).collect()
        }
        _ if named.len() > MOST_JOINED => Vec::new(),
        // Tables that nothing joins are drawn as they are.
        _ => {
            let routes = joins::routes(index, links, named).unwrap_or_default();
            routes.into_iter().next().unwrap_or_default()
        }
    }
}

fn require_few(tables: usize) -> Result<()> {
    if tables > MOST_TABLES {
        return Err(Error::invalid(
            format!("That is {tables} tables, and a diagram has at most {MOST_TABLES}."),
            "Name fewer, or one schema's, as Sales.*. The user can document them all with: mssql-mcp schema docs FILE.html",
        ));
    }
    Ok(())
}
