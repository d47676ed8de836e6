//! The extended properties `AGENTS.md` and `CONSTITUTION.md`, in which a database describes itself to assistants.

use serde::Deserialize;

use super::query::{Query, query};
use super::request::Request;
use super::row::{Variant, impl_row};
use super::scope::Scope;
use super::source::Source;
use crate::error::Result;

pub(super) const OWN_TEXTS: Query<OwnText> = query!(catalog, "own_texts", in_scope);

#[derive(Deserialize)]
pub struct OwnText {
    object_id: i32,
    /// It is 0 for the object or the database itself.
    pub column_id: i32,
    name: String,
    value: Variant,
}

impl_row!(OwnText, about object_id);

impl OwnText {
    /// Those of the database itself. Not every engine has extended properties.
    pub async fn of_database(source: &impl Source) -> Result<Vec<Self>> {
        let request = Request::new(Scope::One(0), &[OWN_TEXTS.sql]);
        let answers = request.send(source).await?;
        Ok(answers.rows(&OWN_TEXTS).unwrap_or_default())
    }

    /// Some engines keep it in lower case.
    pub fn name(&self) -> &'static str {
        if self.name.eq_ignore_ascii_case("AGENTS.md") {
            "AGENTS.md"
        } else {
            "CONSTITUTION.md"
        }
    }

    pub fn text(&self) -> &str {
        self.value.0.as_deref().unwrap_or_default()
    }
}
