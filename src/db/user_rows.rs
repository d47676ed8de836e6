//! Users' rows, for code that writes its own queries, as a profile does.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::sources::require_whole;
use super::{Database, rows};
use crate::catalog::Source;
use crate::driver::Limits;
use crate::driver::{Output, Param, Server};
use crate::error::Result;
use crate::guard::Read;

/// Each query is rewritten by the privacy rules, and has a request to itself.
pub struct UserRows(Database);

pub fn user_rows(database: &Database) -> UserRows {
    UserRows(database.clone())
}

impl Source for UserRows {
    type Fetched = Output;

    fn within(&self, time: Duration) -> Self {
        Self(self.0.within(time))
    }

    fn apart(&self) -> Self {
        Self(self.0.apart())
    }

    async fn together<T>(&self, loads: BoxFuture<'_, Result<T>>) -> Result<T> {
        self.0.together(loads).await
    }

    async fn server(&self) -> Result<Arc<Server>> {
        Ok(self.0.server().await?)
    }

    async fn fetch(&self, sql: &str, params: &[Param]) -> Result<Output> {
        let read = Read::check_own(sql)?;
        require_whole(Box::pin(rows::read(&self.0, &read, params, Limits::WHOLE)).await?)
    }
}
