//! The objects that the server itself would take names for, in a statement.

use std::collections::HashMap;

use serde::Deserialize;

use super::module::MODULES;
use super::object::{OBJECTS_IN_SCOPE, Object};
use super::query::{Query, sql_file};
use super::request::{Answers, Request};
use super::row::{About, Grouped, Row};
use super::scope::Scope;
use super::source::Source;
use crate::error::Result;
use crate::tsql::ObjectName;

const NAMES_PER_REQUEST: usize = 1_000;

pub(super) const NAMED_IDS: Query<NamedId> = Query::new("named_ids", |_, scope| {
    format!(
        sql_file!(catalog, "named_ids"),
        numbered_ids = scope.numbered_ids()
    )
});

#[derive(Deserialize)]
pub(super) struct NamedId {
    position: usize,
    id: Option<i32>,
}

impl Row for NamedId {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        self.id.map(About::Id)
    }
}

/// What a name means in a statement, with its text if it is a module.
#[derive(Clone)]
#[cfg_attr(test, derive(Deserialize))]
pub struct Named {
    #[cfg_attr(test, serde(flatten))]
    pub object: Object,
    pub definition: Option<String>,
    uses_ansi_nulls: Option<bool>,
    uses_quoted_identifier: Option<bool>,
}

impl Named {
    /// Whether it was made with ANSI_NULLS or QUOTED_IDENTIFIER off, in a way that altering it would change.
    pub fn has_old_options(&self) -> bool {
        let text = self.definition.as_deref();
        self.uses_ansi_nulls == Some(false)
            || (self.uses_quoted_identifier == Some(false)
                && text.is_none_or(crate::tsql::depends_on_quoted_identifier))
    }
}

/// They come in the order of the names, with `None` for a name that means nothing.
pub async fn objects_in_statements(
    source: &impl Source,
    names: &[ObjectName],
) -> Result<Vec<Option<Named>>> {
    let queries = [NAMED_IDS.sql, OBJECTS_IN_SCOPE.sql, MODULES.sql];
    let mut all = Vec::new();
    for names in names.chunks(NAMES_PER_REQUEST) {
        let request = Request::new(Scope::Named(names), &queries);
        let answers = request.send_as_batch(source).await?;
        let modules = answers.rows(&MODULES)?;
        let modules = Grouped::by(&modules, |module| module.object_id);
        let with_text = |object: Object| {
            let module = modules.of(object.id).next();
            Named {
                object,
                definition: module.and_then(|it| it.definition.clone()),
                uses_ansi_nulls: module.and_then(|it| it.uses_ansi_nulls),
                uses_quoted_identifier: module.and_then(|it| it.uses_quoted_identifier),
            }
        };
        for object in object_of_each(names, &answers)? {
            all.push(object.map(with_text));
        }
    }
    Ok(all)
}

/// Reads the answers to `NAMED_IDS` and `OBJECTS_IN_SCOPE`.
pub(super) fn object_of_each(
    names: &[ObjectName],
    answers: &Answers,
) -> Result<Vec<Option<Object>>> {
    let objects = answers.rows(&OBJECTS_IN_SCOPE)?;
    let by_id: HashMap<i32, Object> = objects.into_iter().map(|it| (it.id, it)).collect();
    let mut found = vec![None; names.len()];
    for NamedId { position, id } in answers.rows(&NAMED_IDS)? {
        found[position] = id.and_then(|id| by_id.get(&id)).cloned();
    }
    Ok(found)
}
