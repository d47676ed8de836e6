//! SQL Server's metadata as typed values. The SQL is in `sql/`; it runs on SQL Server 2012 and
//! later, on Azure SQL, and under case-sensitive collations.

/// The text of `sql/NAME.sql`.
macro_rules! sql {
    ($name:literal) => {
        crate::quirks::pysqlbridge::without_opening_comments(include_str!(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/src/catalog/sql/",
            $name,
            ".sql"
        )))
    };
}

/// As `try_join!` on these loads, whose catalog queries share a request.
macro_rules! together {
    ($source:expr, $($load:expr),+ $(,)?) => {
        $crate::catalog::Source::together($source, Box::pin(async { tokio::try_join!($($load),+) })).await
    };
}

mod binding;
mod column;
pub mod databases;
pub mod definitions;
mod grants;
pub mod history;
mod index;
mod inferred_links;
pub mod joins;
mod keys;
pub mod module;
mod object;
mod own_query;
pub mod profile;
mod reactions;
pub mod search;
mod sections;
pub mod table;
pub mod usage;
mod words;
mod writable;

use std::sync::Arc;
use std::time::Duration;

pub use binding::{check_code_pages, lost_characters};
pub use column::{Column, SqlType, columns_of, find_column, select_list};
pub use grants::{Grant, Grants, writable_tables};
pub use index::{Indexed, IndexedColumn, Link, SchemaIndex};
pub use keys::{ForeignKey, Index};
pub use object::{
    Kind, Named, Object, Wanted, choose, object_in_statement, objects_in_statements, objects_named,
    objects_named_loosely,
};
pub use own_query::{OwnQuery, own_queries};
pub use reactions::Reactions;
pub(crate) use sections::is_local;
pub use sections::{Gaps, Scope, Unavailable, few_at_a_time, or_with_snapshot};
pub use words::words;
pub use writable::{Lock, Permission, Writable};

use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::driver::{Output, Param, Server};
use crate::error::Result;

/// A `sql_variant` as text, or `None` if it is NULL.
#[derive(Debug, Clone, serde::Deserialize)]
#[serde(from = "Value")]
pub struct Variant(pub Option<String>);

impl From<Value> for Variant {
    fn from(value: Value) -> Self {
        Self(crate::quirks::babelfish::variant_text(value))
    }
}

/// Where catalog queries run.
pub trait Source: Sized + Send + Sync {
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
    fn fetch(&self, sql: &str, params: &[Param]) -> impl Future<Output = Result<Output>> + Send;
}
