//! Where the catalog's queries run. A `Database` itself is the source that leaves out hidden objects.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::Database;
use super::exact::exactly;
use super::query_list::Answer;
use crate::actors::{Lookup, Subject};
use crate::catalog::{Filtered, Source};
use crate::driver::Limits;
use crate::driver::{Collector, Output, Param, ReadRequest, Section, Server};
use crate::error::{Code, Error, Result};
use crate::guard::Read;
use crate::privacy::{CatalogFilter, Hidden};

const HIDDEN_LIFETIME: Duration = Duration::from_secs(30);

/// The catalog with its hidden objects, for the code that applies the privacy rules.
pub struct Unfiltered(Database);

pub fn unfiltered(database: &Database) -> Unfiltered {
    Unfiltered(database.clone())
}

/// The objects that the connection's rules hide, up to half a minute old.
pub async fn hidden(database: &Database) -> Result<Arc<Hidden>> {
    let rules = &database.policy().privacy;
    if !rules.hides_objects() {
        return Ok(Arc::default());
    }
    let lookup = Lookup {
        key: database.copy_key(Subject::HiddenObjects),
        lifetime: HIDDEN_LIFETIME,
        loaded_since: None,
    };
    let load = async {
        let hidden = Hidden::load(&unfiltered(database), rules).await?;
        let bytes = hidden.bytes();
        Ok((hidden, bytes))
    };
    Ok(database.cached(lookup, load).await?.value)
}

impl Source for Unfiltered {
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
        catalog_rows(&self.0, sql, params).await
    }
}

impl Source for Database {
    type Fetched = Filtered;

    fn within(&self, time: Duration) -> Self {
        Database::within(self, time)
    }

    fn apart(&self) -> Self {
        Database::apart(self)
    }

    async fn together<T>(&self, loads: BoxFuture<'_, Result<T>>) -> Result<T> {
        self.share_requests(loads).await
    }

    async fn server(&self) -> Result<Arc<Server>> {
        Ok(Database::server(self).await?)
    }

    async fn fetch(&self, sql: &str, params: &[Param]) -> Result<Filtered> {
        let mut fetched = Filtered::from(catalog_rows(self, sql, params).await?);
        if self.policy().privacy.has_rules() {
            fetched.add_filter(Arc::new(CatalogFilter {
                connection: self.connection.settings.clone(),
                hidden: hidden(self).await?,
            }));
        }
        Ok(fetched)
    }
}

async fn catalog_rows(database: &Database, sql: &str, params: &[Param]) -> Result<Output> {
    let read = Read::check_own(sql)?;
    if let Some(section) = Section::of(&read, params)
        && let Answer::Outcome(sets) = database.read_listed(section).await
    {
        return Ok(Output {
            sets: sets?,
            ..Output::default()
        });
    }
    let request = ReadRequest::rows(&read.parts()[0], params, Limits::WHOLE);
    let mut collector = Collector::new(Limits::WHOLE);
    let remarks = exactly(database, &request, &mut collector).await?;
    require_whole(collector.finish(remarks))
}

pub(super) fn require_whole(output: Output) -> Result<Output> {
    if !output.is_whole() {
        return Err(Error::new(
            Code::Unsupported,
            "This catalog is too large to load.",
            "Query the sys views with mssql_query.",
        ));
    }
    Ok(output)
}
