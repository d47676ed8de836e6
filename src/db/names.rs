//! From a name as typed to the object that it means, and the schema index behind the hints.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Deserialize;
use tokio::time::Instant;

use super::Database;
use super::privacy;
use super::rows::before_deadline;
use crate::actors::{Cached, Lookup, Subject};
use crate::catalog::{self, Column, Object, SchemaIndex, Scope, Wanted};
use crate::error::{Code, Error, Result};
use crate::text::{did_you_mean, same_name, suggestion};
use crate::tsql::ObjectName;

const INDEX_LIFETIME: Duration = Duration::from_secs(30);

/// The `schema` argument.
#[derive(Default, Deserialize)]
pub struct Schema(Option<String>);

impl Schema {
    fn name(&self) -> Option<&str> {
        Some(self.0.as_ref()?.trim().trim_matches(['[', ']']))
    }

    pub fn holds(&self, object: &Object) -> bool {
        self.name()
            .is_none_or(|name| same_name(name, &object.schema))
    }

    /// An empty listing of a mistyped schema would read as "there is nothing".
    pub fn require_among<'a>(&self, known: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let Some(typed) = self.name() else {
            return Ok(());
        };
        let known: BTreeSet<&str> = known.into_iter().collect();
        if known.iter().any(|schema| same_name(schema, typed)) {
            return Ok(());
        }
        Err(Error::new(
            Code::NotFound,
            format!("This login sees nothing in a schema {typed}."),
            did_you_mean(typed, known) + "Leave `schema` out to see them all.",
        ))
    }
}

/// The schema index, up to half a minute old.
pub async fn index(database: &Database) -> Result<Cached<SchemaIndex>> {
    load_index(database, None).await
}

/// The schema index as of this call.
pub async fn fresh_index(database: &Database) -> Result<Cached<SchemaIndex>> {
    load_index(database, Some(database.started)).await
}

async fn load_index(
    database: &Database,
    loaded_since: Option<Instant>,
) -> Result<Cached<SchemaIndex>> {
    let lookup = Lookup {
        key: database.copy_key(Subject::SchemaIndex),
        lifetime: INDEX_LIFETIME,
        loaded_since,
    };
    let load = async {
        let index = SchemaIndex::load(database).await?;
        let bytes = index.bytes();
        Ok((index, bytes))
    };
    before_deadline(database, database.connection.cache.copy(lookup, load)).await
}

/// The name, in `schema` unless it has its own.
pub async fn parse(database: &Database, typed: &str, schema: &Schema) -> Result<ObjectName> {
    let mut name = ObjectName::parse(typed);
    match (&name.schema, schema.name()) {
        (Some(own), Some(other)) if !same_name(own, other) => {
            return Err(Error::invalid(
                format!("{name} is not in schema {other}."),
                "Give the schema once.",
            ));
        }
        (None, Some(schema)) => name.schema = Some(schema.to_owned()),
        _ => {}
    }
    require_own_database(database, &name).await?;
    Ok(name)
}

pub async fn require_own_database(database: &Database, name: &ObjectName) -> Result<()> {
    match &name.database {
        Some(other) => require_database(database, other, &name.to_string()).await,
        None => Ok(()),
    }
}

/// `subject` is what names the database `wanted`.
pub async fn require_database(database: &Database, wanted: &str, subject: &str) -> Result<()> {
    if same_name(wanted, &database.server().await?.database) {
        return Ok(());
    }
    Err(Error::invalid(
        format!("{subject} is in another database, {wanted}."),
        format!("Pass {wanted} as `database`."),
    ))
}

/// The object as it is now. Only a miss needs the index, for the hint.
pub async fn resolve(
    database: &Database,
    typed: &str,
    schema: &Schema,
    wanted: Wanted,
) -> Result<Object> {
    find(database, &parse(database, typed, schema).await?, wanted).await
}

/// The same, for a name that has been parsed.
pub async fn find(database: &Database, name: &ObjectName, wanted: Wanted) -> Result<Object> {
    let candidates = catalog::objects_named(database, &name.name).await?;
    if let Some(object) = catalog::choose(name, wanted, &candidates)? {
        return Ok(object.clone());
    }
    let candidates = catalog::objects_named_loosely(database, &name.name).await?;
    if let Some(object) = catalog::choose(name, wanted, &candidates)? {
        return Ok(object.clone());
    }
    privacy::require_visible(database, name).await?;
    let index = index(database).await.map(|index| index.value);
    Err(not_found(&index.unwrap_or_default(), name, wanted))
}

/// A table's or a view's columns, each with its mask.
pub async fn columns(database: &Database, table: &Object) -> Result<Vec<Column>> {
    let mut columns = catalog::columns_of(database, Scope::One(table.id)).await?;
    privacy::mark_masked(database, table, &mut columns).await?;
    Ok(columns)
}

pub fn not_found(index: &SchemaIndex, name: &ObjectName, wanted: Wanted) -> Error {
    Error::new(
        Code::NotFound,
        format!(
            "There is no {} {name} that this login can see.",
            wanted.noun()
        ),
        hint(index, name, wanted),
    )
}

/// For a name that the server has just failed to find.
pub fn hint(index: &SchemaIndex, missing: &ObjectName, wanted: Wanted) -> String {
    let mut nearest = index.nearest(&missing.name, wanted);
    // The index may be older than the DROP of that very object.
    nearest.retain(|name| {
        let name = ObjectName::parse(name);
        let schema = missing.schema.as_deref().unwrap_or("dbo");
        name.name != missing.name || name.schema.as_deref() != Some(schema)
    });
    suggestion(&nearest) + "mssql_search_schema finds names."
}
