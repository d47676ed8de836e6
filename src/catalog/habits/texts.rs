//! The texts that are learned from.

use serde::Deserialize;

use crate::catalog::module::ModuleRow;
use crate::catalog::query::{Query, before_2016, query};
use crate::catalog::request::Request;
use crate::catalog::row::{About, Filter, Row};
use crate::catalog::scope::Scope;
use crate::catalog::source::Source;
use crate::error::Result;

pub const MODULES_TO_LEARN: Query<ModuleRow> = query!(catalog, "modules_to_learn").costly();
pub const RECORDED_QUERIES: Query<Recorded> = query!(catalog, "recorded_queries")
    .unless(before_2016)
    .costly();

#[derive(Deserialize)]
pub struct Recorded {
    text: Option<String>,
}

impl Row for Recorded {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        []
    }

    fn censor(&mut self, filter: &dyn Filter) {
        filter.censor_statement(&mut self.text);
    }
}

#[derive(Default)]
pub struct Texts {
    /// Each with its id.
    pub modules: Vec<(i32, String)>,
    /// From Query Store.
    pub queries: Vec<String>,
}

impl Texts {
    /// Query Store is left out where the login may not read it.
    pub async fn load(source: &impl Source) -> Result<Self> {
        let request = Request::new(Scope::All, &[MODULES_TO_LEARN.sql, RECORDED_QUERIES.sql]);
        let answers = request.send(source).await?;
        let modules = answers.rows(&MODULES_TO_LEARN)?.into_iter();
        let queries = answers.rows(&RECORDED_QUERIES).unwrap_or_default();
        Ok(Self {
            modules: modules
                .filter_map(|it| Some((it.object_id, it.definition?)))
                .collect(),
            queries: queries.into_iter().filter_map(|it| it.text).collect(),
        })
    }
}
