//! Several queries over one scope, sent in one request, and their answers.

use futures_util::FutureExt;
use futures_util::future::join_all;

use super::query::{Query, Sql};
use super::row::{Filtered, FilteredSet, Row};
use super::scope::Scope;
use super::source::Source;
use crate::driver::{Meaning, Param, Server};
use crate::error::{Code, Error, Result};

pub struct Request<'a> {
    scope: Scope<'a>,
    queries: Vec<Sql>,
    params: Vec<Param>,
}

/// Each query's rows or its error, by the query's name.
#[derive(Default)]
pub struct Answers(Vec<(&'static str, Result<FilteredSet>)>);

impl<'a> Request<'a> {
    pub fn new(scope: Scope<'a>, queries: &[Sql]) -> Self {
        Self {
            scope,
            queries: queries.to_vec(),
            params: scope.params(),
        }
    }

    /// Adds values that the queries use, beside those of the scope.
    pub fn with_params(mut self, params: impl IntoIterator<Item = Param>) -> Self {
        self.params.extend(params);
        self
    }

    pub fn queries(&self) -> &[Sql] {
        &self.queries
    }

    pub fn params(&self) -> &[Param] {
        &self.params
    }

    /// The text of all the queries that this server can be sent.
    pub fn batch(&self, server: &Server) -> String {
        let texts = self
            .sendable(server)
            .map(|sql| sql.text(server, self.scope));
        self.scope.declaration() + &texts.collect::<String>()
    }

    /// Sends the queries so that one which fails costs only itself. A fault of the connection, or the
    /// deadline, fails them all.
    pub async fn send(&self, source: &impl Source) -> Result<Answers> {
        let answers = self.send_keeping_errors(source).await?;
        if let Some(error) = answers.errors().find(|error| !is_local(error)) {
            return Err(error.clone());
        }
        Ok(answers)
    }

    /// The same, but the queries that ended before such a fault keep their rows.
    pub async fn send_keeping_errors(&self, source: &impl Source) -> Result<Answers> {
        let server = source.server().await?;
        let fetch = |sql: &Sql| {
            let name = sql.name;
            let text = self.scope.declaration() + &sql.text(&server, self.scope);
            async move { (name, fetch_set(source, &text, &self.params).await) }
        };
        let fetches: Vec<_> = self.sendable(&server).map(fetch).collect();
        let mut answers = Answers(source.together(join_all(fetches).map(Ok).boxed()).await?);
        self.answer_the_unsent(&server, &mut answers);
        Ok(answers)
    }

    /// Sends the queries as one batch, which fails as a whole. They share their variables, and the
    /// parameters are sent only once.
    pub async fn send_as_batch(&self, source: &impl Source) -> Result<Answers> {
        let server = source.server().await?;
        let fetched = source.fetch(&self.batch(&server), &self.params).await?;
        Ok(self.answers_to_batch(&server, fetched.into()))
    }

    /// Gives each query of the batch its result set.
    pub fn answers_to_batch(&self, server: &Server, fetched: Filtered) -> Answers {
        let names = self.sendable(server).map(|sql| sql.name);
        let mut answers = Answers(names.zip(fetched.sets.into_iter().map(Ok)).collect());
        self.answer_the_unsent(server, &mut answers);
        answers
    }

    fn sendable(&self, server: &Server) -> impl Iterator<Item = &Sql> {
        let queries = self.queries.iter();
        queries.filter(move |sql| (sql.obstacle)(server).is_none())
    }

    fn answer_the_unsent(&self, server: &Server, answers: &mut Answers) {
        for sql in &self.queries {
            if (sql.obstacle)(server).is_some() {
                answers.0.push((sql.name, Ok(FilteredSet::default())));
            }
        }
    }
}

impl Answers {
    /// A query that gave no result, or was not asked, is an error: that is not the same as no rows.
    pub fn rows<T: Row>(&self, query: &Query<T>) -> Result<Vec<T>> {
        match self.to(&query.sql) {
            Some(Ok(set)) => set.rows(),
            Some(Err(error)) => Err(error.clone()),
            None => Err(Error::internal("The server left out a result.")),
        }
    }

    /// Whether the query was asked, and gave a result or an error.
    pub fn has<T>(&self, query: &Query<T>) -> bool {
        self.to(&query.sql).is_some()
    }

    pub fn error_of(&self, sql: &Sql) -> Option<&Error> {
        self.to(sql)?.as_ref().err()
    }

    fn to(&self, sql: &Sql) -> Option<&Result<FilteredSet>> {
        let (_, answer) = self.0.iter().find(|(name, _)| *name == sql.name)?;
        Some(answer)
    }

    fn errors(&self) -> impl Iterator<Item = &Error> {
        self.0.iter().filter_map(|(_, set)| set.as_ref().err())
    }
}

impl<T: Row> Query<T> {
    pub async fn rows(&self, source: &impl Source, scope: Scope<'_>) -> Result<Vec<T>> {
        let answers = Request::new(scope, &[self.sql]).send(source).await?;
        answers.rows(self)
    }
}

/// Whether an error is one query's own, so that others may still succeed.
pub fn is_local(error: &Error) -> bool {
    matches!(error.code, Code::SqlError | Code::Unsupported)
        || error.meaning() == Some(Meaning::LockTimeout)
}

/// The result set of a text that has one.
pub(super) async fn fetch_set(
    source: &impl Source,
    sql: &str,
    params: &[Param],
) -> Result<FilteredSet> {
    let mut fetched: Filtered = source.fetch(sql, params).await?.into();
    fetched.sets.pop().ok_or_else(|| {
        Error::new(
            Code::Unsupported,
            "The server gave no result for a catalog query.",
            "Query the sys views with mssql_query.",
        )
    })
}
