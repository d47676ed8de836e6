//! SQL Server's metadata as typed values.
//!
//! Each system view has one `Query`, with one type of row, that runs over any `Scope`. A loader lists
//! the queries that it needs in a `Request`, and reads each one's rows from the `Answers`, which
//! leave out what the privacy rules hide. Where a view has a second, narrower query, its file says
//! why. The SQL is in `sql/`; it runs on SQL Server 2012 and later, on Azure SQL, and under
//! case-sensitive collations.

/// As `try_join!` on these loads, whose catalog queries share a request.
macro_rules! together {
    ($source:expr, $($load:expr),+ $(,)?) => {
        $crate::catalog::Source::together($source, Box::pin(async { tokio::try_join!($($load),+) })).await
    };
}

mod binding;
mod code_pages;
mod column;
mod constraints;
mod copies;
pub mod databases;
pub mod definitions;
mod dependencies;
mod details;
mod foreign_keys;
mod gaps;
mod grants;
pub mod habits;
mod history;
mod indexes;
mod inferred_links;
pub mod joins;
mod keyword;
pub mod module;
mod named;
mod object;
mod own_query;
mod own_texts;
pub mod profile;
mod query;
mod reactions;
mod request;
mod row;
mod schema_index;
mod scope;
mod script_rows;
pub mod search;
mod shape;
mod source;
mod sql_type;
mod system_procedures;
pub mod table;
mod table_reads;
mod table_rows;
mod triggers;
pub mod usage;
mod uses;
mod words;
mod writable;

pub use code_pages::{ForeignCharacters, check_code_pages};
pub use column::{Column, ColumnTraits, columns_of, columns_sql, find_column, select_list};
pub use constraints::{
    CHECKS, COMPUTED_COLUMNS, Check, ColumnDefault, Computed, DEFAULTS, Identity,
};
pub use details::Details;
pub use foreign_keys::{FOREIGN_KEYS, ForeignKey, ForeignKeyRow, KeyEnd};
pub use gaps::{Gaps, Unavailable};
pub use grants::{GRANTS, Grant, Grants, TableCounts, writable_tables};
pub use history::history_query;
pub use indexes::{INDEX_COLUMNS, INDEXES, Index};
pub use inferred_links::referring_name;
pub use keyword::Keyword;
pub use named::{Named, objects_in_statements};
pub use object::{
    ALL_OBJECTS, Kind, Object, Wanted, all_objects, choose, objects_named, objects_named_loosely,
};
pub use own_query::{NO_NAME, OwnQuery, own_queries};
pub use own_texts::OwnText;
pub use query::{Query, Sql, before_2016, before_2019};
pub(crate) use query::{query, sql_file};
pub use reactions::Reactions;
pub use request::{Answers, Request, is_local};
pub(crate) use row::impl_row;
pub use row::{About, Filter, Filtered, Grouped, Row, Variant};
pub use schema_index::{Basis, Indexed, IndexedColumn, Link, SchemaIndex};
pub use scope::Scope;
pub use shape::{Shape, WITHOUT_WAITING};
pub use source::{RawSource, Source};
pub use sql_type::SqlType;
pub use system_procedures::system_procedures;
pub use table_reads::{few_at_a_time, or_with_snapshot};
pub use table_rows::{DESCRIPTIONS, Measures, ROW_COUNTS, TableRow, TemporalKind, amounts};
pub use triggers::Trigger;
pub use words::words;
pub use writable::{Lock, Permission, Writable};
