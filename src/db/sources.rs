//! Where the catalog's queries run. A `Database` itself is the source that leaves out hidden objects.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::Database;
use super::{privacy, rows};
use crate::catalog::Source;
use crate::config::Privacy;
use crate::driver::{Collector, Limits, Output, Param, ReadRequest, Section, Server};
use crate::error::{Code, Error, Result};
use crate::guard::Read;
use crate::privacy::Hidden;

const WHOLE: Limits = Limits {
    max_rows: usize::MAX,
    max_bytes: 256 << 20,
    max_value_bytes: None,
};

/// A database, with rules other than those of its catalog.
#[derive(Clone)]
pub struct View<'a> {
    database: Database,
    filter: Filter<'a>,
}

#[derive(Clone, Copy)]
enum Filter<'a> {
    None,
    UserRows,
    AlsoUnder(&'a Privacy, &'a Hidden),
}

/// The catalog with its hidden objects, for the code that applies the privacy rules.
pub fn unfiltered(database: &Database) -> View<'static> {
    View::of(database, Filter::None)
}

/// Users' rows, for code that writes its own queries, as a profile does.
pub fn user_rows(database: &Database) -> View<'static> {
    View::of(database, Filter::UserRows)
}

/// The catalog without what another connection's rules hide either.
pub(super) fn also_under<'a>(
    database: &Database,
    rules: &'a Privacy,
    hidden: &'a Hidden,
) -> View<'a> {
    View::of(database, Filter::AlsoUnder(rules, hidden))
}

impl<'a> View<'a> {
    fn of(database: &Database, filter: Filter<'a>) -> Self {
        Self {
            database: database.clone(),
            filter,
        }
    }
}

impl Source for Database {
    fn within(&self, time: Duration) -> Self {
        Database::within(self, time)
    }

    fn apart(&self) -> Self {
        Database::apart(self)
    }

    async fn server(&self) -> Result<Arc<Server>> {
        Ok(Database::server(self).await?)
    }

    async fn fetch(&self, sql: &str, params: &[Param]) -> Result<Output> {
        let mut output = catalog_rows(self, sql, params).await?;
        let rules = &self.policy().privacy;
        if rules.has_rules() {
            hide(&mut output, rules, &*privacy::hidden(self).await?);
        }
        Ok(output)
    }
}

impl Source for View<'_> {
    fn within(&self, time: Duration) -> Self {
        Self::of(&self.database.within(time), self.filter)
    }

    fn apart(&self) -> Self {
        Self::of(&self.database.apart(), self.filter)
    }

    async fn server(&self) -> Result<Arc<Server>> {
        Ok(self.database.server().await?)
    }

    async fn fetch(&self, sql: &str, params: &[Param]) -> Result<Output> {
        match self.filter {
            Filter::None => catalog_rows(&self.database, sql, params).await,
            Filter::UserRows => whole_rows(&self.database, sql, params).await,
            Filter::AlsoUnder(rules, hidden) => {
                let mut output = boxed_fetch(&self.database, sql, params).await?;
                hide(&mut output, rules, hidden);
                Ok(output)
            }
        }
    }
}

// These two apply the privacy rules, which read the catalog through a view. Boxing breaks that circle.

fn whole_rows<'a>(
    database: &'a Database,
    sql: &'a str,
    params: &'a [Param],
) -> BoxFuture<'a, Result<Output>> {
    Box::pin(async move {
        require_whole(rows::read(database, &Read::check_own(sql)?, params, WHOLE).await?)
    })
}

fn boxed_fetch<'a>(
    database: &'a Database,
    sql: &'a str,
    params: &'a [Param],
) -> BoxFuture<'a, Result<Output>> {
    Box::pin(database.fetch(sql, params))
}

fn hide(output: &mut Output, rules: &Privacy, hidden: &Hidden) {
    for set in &mut output.sets {
        hidden.filter(rules, set);
    }
}

async fn catalog_rows(database: &Database, sql: &str, params: &[Param]) -> Result<Output> {
    let read = Read::check_own(sql)?;
    if let Some(section) = Section::of(&read, params)
        && let Some(sets) = database.read_shared(section, WHOLE).await
    {
        return Ok(Output {
            sets: sets?,
            ..Output::default()
        });
    }
    let request = ReadRequest::rows(&read.parts()[0], params, WHOLE);
    let mut collector = Collector::new(WHOLE);
    let remarks = rows::exactly(database, &request, &mut collector).await?;
    require_whole(collector.finish(remarks))
}

fn require_whole(output: Output) -> Result<Output> {
    if output.remarks.stopped_early || output.sets.iter().any(|set| set.truncated) {
        return Err(Error::new(
            Code::Unsupported,
            "This catalog is too large to load.",
            "Query the sys views with mssql_query.",
        ));
    }
    Ok(output)
}
