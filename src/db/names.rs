//! From a name as typed to the object that it means, and the schema index behind the hints.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::try_maybe_done;
use serde::Deserialize;
use tokio::time::Instant;

use super::Database;
use super::sources::hidden;
use crate::actors::{Cached, Lookup, Subject};
use crate::catalog::{self, Object, SchemaIndex, Source, Wanted};
use crate::error::{Code, Error, Result};
use crate::privacy::{Blocked, Cause};
use crate::text::{did_you_mean, same_name, suggestion};
use crate::tsql::ObjectName;

const INDEX_LIFETIME: Duration = Duration::from_secs(30);

/// The `schema` argument.
#[derive(Default, Deserialize)]
pub struct Schema(Option<String>);

impl From<Option<String>> for Schema {
    fn from(name: Option<String>) -> Self {
        Self(name)
    }
}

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
    cached_index(database, None, SchemaIndex::load(database)).await
}

/// The schema index as of this call.
pub async fn fresh_index(database: &Database) -> Result<Cached<SchemaIndex>> {
    cached_index(
        database,
        Some(database.started),
        SchemaIndex::load(database),
    )
    .await
}

/// The same, and another load, which shares the index's request if there is one.
pub async fn fresh_index_beside<T: Send>(
    database: &Database,
    other: impl Future<Output = Result<T>> + Send,
) -> Result<(Cached<SchemaIndex>, T)> {
    let mut other = Box::pin(try_maybe_done(other));
    let load = async { Ok(together!(database, SchemaIndex::load(database), &mut other)?.0) };
    let index = cached_index(database, Some(database.started), load).await?;
    database.together(Box::pin(&mut other)).await?;
    Ok((index, other.as_mut().take_output().expect("it has ended")))
}

async fn cached_index(
    database: &Database,
    loaded_since: Option<Instant>,
    load: impl Future<Output = Result<SchemaIndex>>,
) -> Result<Cached<SchemaIndex>> {
    let lookup = Lookup {
        key: database.copy_key(Subject::SchemaIndex),
        lifetime: INDEX_LIFETIME,
        loaded_since,
    };
    let load = async {
        let index = load.await?;
        let bytes = index.bytes();
        Ok((index, bytes))
    };
    database.cached(lookup, load).await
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
    require_visible(database, name).await?;
    Err(missing(database, name, wanted).await)
}

/// The error for a name that no object has, with the nearest that some do.
pub async fn missing(database: &Database, name: &ObjectName, wanted: Wanted) -> Error {
    let index = index(database).await.map(|index| index.value);
    not_found(&index.unwrap_or_default(), name, wanted)
}

/// Refuses a name that stands for a hidden object.
pub async fn require_visible(database: &Database, name: &ObjectName) -> Result<()> {
    let rules = &database.policy().privacy;
    if !hidden(database).await?.has_name(&name.name) {
        return Ok(());
    }
    match rules.hiding_of(name.schema.as_deref().unwrap_or("dbo"), &name.name) {
        Some(hiding) => Err(Blocked::from(Cause::Hidden {
            name: name.to_string(),
            hiding,
        })
        .into()),
        None => Ok(()),
    }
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
