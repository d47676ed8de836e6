//! The databases of a server.

use serde::Deserialize;

use super::gaps::Gaps;
use super::grants::Grant;
use super::query::{Query, query};
use super::request::Request;
use super::row::impl_row;
use super::scope::Scope;
use super::source::Source;
use crate::error::Result;

pub(super) const DATABASES: Query<Database> = query!(catalog, "databases");
pub(super) const ALL_SIZES: Query<Size> = query!(catalog, "database_sizes").unless(|server| {
    let reason = "Azure SQL Database shows only its own size.";
    server.is_azure_database().then_some(reason)
});
pub(super) const OWN_SIZE: Query<Size> = query!(catalog, "own_size");

#[derive(Deserialize)]
pub struct Database {
    pub name: String,
    pub state: Option<String>,
    pub recovery_model: Option<String>,
    pub compatibility_level: Option<u32>,
    #[serde(skip)]
    pub kilobytes: Option<i64>,
}

#[derive(Deserialize)]
pub(super) struct Size {
    name: Option<String>,
    kilobytes: Option<i64>,
}

impl_row!(Database, about nothing);
impl_row!(Size, about nothing);

pub async fn load(source: &impl Source, gaps: &mut Gaps) -> Result<Vec<Database>> {
    let server = source.server().await?;
    let request = Request::new(Scope::All, &[DATABASES.sql, ALL_SIZES.sql, OWN_SIZE.sql]);
    let answers = request.send(source).await?;
    let all_sizes = answers.rows(&ALL_SIZES);
    let is_hidden = all_sizes.as_ref().is_ok_and(Vec::is_empty) && !server.is_azure_database();
    if is_hidden {
        let grant = Grant::AnyDefinition.statement(&server);
        gaps.add(
            "size",
            "The files of other databases are hidden from this login.",
            Some(grant),
        );
    }
    let mut sizes = gaps.or_note("size", all_sizes);
    if !gaps.has("size") || is_hidden {
        sizes.extend(gaps.or_note("size", answers.rows(&OWN_SIZE)));
    }
    let mut databases = answers.rows(&DATABASES)?;
    for database in &mut databases {
        database.kilobytes = sizes
            .iter()
            .find(|size| size.name.as_ref() == Some(&database.name))
            .and_then(|size| size.kilobytes);
    }
    Ok(databases)
}
