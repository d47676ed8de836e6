//! What the catalog records of one object's use of another.

use serde::Deserialize;

use super::gaps::Gaps;
use super::object::Object;
use super::query::{Query, query};
use super::request::Request;
use super::row::{About, Row};
use super::scope::Scope;
use super::source::Source;
use crate::driver::Meaning;
use crate::error::Result;
use crate::tsql::quote;

pub(super) const DEPENDENCIES: Query<Dependency> = query!(catalog, "dependencies", in_scope);

#[derive(Deserialize)]
pub(super) struct Dependency {
    pub from_id: i32,
    pub to_id: Option<i32>,
    pub to_server: Option<String>,
    pub to_database: Option<String>,
    pub to_schema: Option<String>,
    pub to_name: String,
    /// Of the object that `from_id` names, which may be of a kind that is not listed.
    pub user_schema: Option<String>,
    pub user_name: Option<String>,
    pub user_type: Option<String>,
    /// The table of a constraint or a trigger.
    user_table_id: Option<i32>,
}

impl Row for Dependency {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        let ids = [Some(self.from_id), self.to_id, self.user_table_id];
        let target = About::Object {
            schema: self.to_schema.as_deref().unwrap_or_default(),
            name: &self.to_name,
        };
        ids.into_iter().flatten().map(About::Id).chain([target])
    }
}

/// The dependencies from and to `object` that the catalog records. If they cannot be read, there
/// are none, and `gaps` says why.
pub(super) async fn recorded_dependencies(
    source: &impl Source,
    object: &Object,
    gaps: &mut Gaps,
) -> Result<Vec<Dependency>> {
    let user = quote(source.server().await?.user.as_deref().unwrap_or_default());
    let request = Request::new(Scope::One(object.id), &[DEPENDENCIES.sql]);
    let error = match request.send(source).await?.rows(&DEPENDENCIES) {
        Ok(dependencies) => return Ok(dependencies),
        Err(error) => error,
    };
    let reason = format!("Only module text was searched. {}", error.message);
    let lacks_grant = error.meaning().is_some_and(Meaning::is_missing_permission);
    let grant = format!("GRANT SELECT ON sys.sql_expression_dependencies TO {user};");
    gaps.add(
        "recorded dependencies",
        reason,
        lacks_grant.then_some(grant),
    );
    Ok(Vec::new())
}
