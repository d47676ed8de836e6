//! The names of the server's own procedures.

use std::collections::HashSet;

use serde::Deserialize;

use super::query::{Query, query};
use super::row::{About, Row};
use super::scope::Scope;
use super::source::Source;
use crate::error::Result;
use crate::tsql::fold;

pub(super) const SYSTEM_PROCEDURES: Query<SystemProcedure> = query!(catalog, "system_procedures");

#[derive(Deserialize)]
pub(super) struct SystemProcedure {
    name: String,
}

impl Row for SystemProcedure {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        None
    }
}

/// Each as `fold` gives it.
pub async fn system_procedures(source: &impl Source) -> Result<HashSet<String>> {
    let rows = SYSTEM_PROCEDURES.rows(source, Scope::All).await?;
    Ok(rows.iter().map(|row| fold(&row.name).to_string()).collect())
}
