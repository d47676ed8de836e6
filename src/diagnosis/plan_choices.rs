//! The plans that could be forced on a query.

use serde::Deserialize;

use super::check::Options;
use super::query_store::lacks_query_store;
use crate::catalog::{About, Filter, Query, Row, Source, query};
use crate::error::{Code, Error, Result};

pub(super) const CHOICES: Query<PlanChoice> =
    query!(diagnosis, "plan_choices").unless(lacks_query_store);

#[derive(Deserialize)]
pub struct PlanChoice {
    pub plan_id: i64,
    pub is_forced_plan: bool,
    /// The query's.
    pub text: Option<String>,
}

impl Row for PlanChoice {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        []
    }

    fn censor(&mut self, filter: &dyn Filter) {
        filter.censor_statement(&mut self.text);
    }
}

impl PlanChoice {
    pub async fn load(source: &impl Source, query_id: i64) -> Result<Vec<Self>> {
        if let Some(reason) = lacks_query_store(&*source.server().await?) {
            let hint = "Use a plan guide or a query hint instead.";
            return Err(Error::new(Code::Unsupported, reason, hint));
        }
        let options = Options {
            query_id: Some(query_id),
            ..Options::default()
        };
        let answers = options.request(&[CHOICES.sql]).send(source).await?;
        answers.rows(&CHOICES)
    }
}
