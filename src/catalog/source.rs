//! Where catalog queries run.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::row::Filtered;
use crate::driver::{Output, Param, Server};
use crate::error::Result;

pub trait Source: Sized + Send + Sync {
    /// It is `Filtered` for a source that the privacy rules apply to. Code that takes any source can
    /// do nothing with it but read rows through the filters.
    type Fetched: Into<Filtered> + Send;

    /// The same source, with at most `time` left.
    fn within(&self, time: Duration) -> Self;

    /// The same source, for a query that may be slow. It shares its request with no other.
    fn apart(&self) -> Self;

    /// Runs joined loads until each one waits, and sends the queries that they have asked for in one
    /// request. It does so again until they end.
    fn together<T>(
        &self,
        loads: BoxFuture<'_, Result<T>>,
    ) -> impl Future<Output = Result<T>> + Send;

    fn server(&self) -> impl Future<Output = Result<Arc<Server>>> + Send;

    /// Every row and every value whole, or an error.
    fn fetch(
        &self,
        sql: &str,
        params: &[Param],
    ) -> impl Future<Output = Result<Self::Fetched>> + Send;
}

/// A source that gives its results as they came. The code that applies the privacy rules needs one.
pub trait RawSource: Source<Fetched = Output> {}

impl<S: Source<Fetched = Output>> RawSource for S {}
