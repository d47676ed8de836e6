//! What the catalog says of a table as a whole: its kind, its descriptions, its rows and its size.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::gaps::Gaps;
use super::query::{Query, query};
use super::request::Request;
use super::row::{About, Row, Variant, impl_row};
use super::scope::Scope;
use super::source::Source;
use crate::error::Result;

pub(super) const TABLES: Query<TableRow> = query!(catalog, "tables", in_scope);
/// The answer to `TABLES`, without the tables whose history is hidden.
pub(super) const TEMPORAL: Query<Temporal> = Query::of(TABLES.sql);
pub const DESCRIPTIONS: Query<DescriptionRow> = query!(catalog, "descriptions", in_scope);
pub const ROW_COUNTS: Query<Amount> = query!(catalog, "row_counts", in_scope);
pub(super) const SIZES: Query<Amount> = query!(catalog, "sizes", in_scope);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TableRow {
    pub object_id: i32,
    pub temporal_type: TemporalKind,
    /// A script names the history table even where the privacy rules hide it.
    pub history_schema: Option<String>,
    pub history_table: Option<String>,
    pub is_memory_optimized: Option<bool>,
    pub is_filetable: Option<bool>,
    pub is_external: Option<bool>,
    pub is_node: Option<bool>,
    pub is_edge: Option<bool>,
    pub ledger_type: Option<i32>,
    pub ledger_view_id: Option<i32>,
    pub is_tracked_by_cdc: Option<bool>,
    pub lock_escalation: Option<i32>,
}

#[derive(Deserialize)]
pub struct Temporal {
    object_id: i32,
    #[serde(default, rename = "temporal_type")]
    pub kind: TemporalKind,
    pub history_schema: Option<String>,
    pub history_table: Option<String>,
}

/// It is read from its number, and written as the server's name for it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(from = "Option<u8>", rename_all = "snake_case")]
pub enum TemporalKind {
    #[default]
    NonTemporalTable,
    HistoryTable,
    SystemVersionedTemporalTable,
}

#[derive(Deserialize)]
pub struct DescriptionRow {
    pub object_id: i32,
    /// It is 0 for the object's own.
    pub column_id: i32,
    pub value: Variant,
}

#[derive(Deserialize)]
pub struct Amount {
    object_id: i32,
    amount: Option<i64>,
}

impl_row!(TableRow, about object_id);
impl_row!(DescriptionRow, about object_id);
impl_row!(Amount, about object_id);

impl Row for Temporal {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        let history = About::table(&self.history_schema, &self.history_table);
        history.into_iter().chain([About::Id(self.object_id)])
    }
}

impl From<Option<u8>> for TemporalKind {
    fn from(number: Option<u8>) -> Self {
        match number {
            Some(1) => Self::HistoryTable,
            Some(2) => Self::SystemVersionedTemporalTable,
            _ => Self::NonTemporalTable,
        }
    }
}

/// Rows and kilobytes by object id, from metadata: nothing is counted. A count of 0 does not show
/// that a table is empty, since memory-optimized and external tables have it whatever they hold.
#[derive(Default)]
pub struct Measures {
    pub rows: HashMap<i32, i64>,
    pub kilobytes: HashMap<i32, i64>,
}

impl Measures {
    pub async fn load(source: &impl Source, with_sizes: bool, gaps: &mut Gaps) -> Result<Self> {
        let mut queries = vec![ROW_COUNTS.sql];
        if with_sizes {
            queries.push(SIZES.sql);
        }
        let answers = Request::new(Scope::All, &queries).send(source).await?;
        let mut measures = Self {
            rows: amounts(gaps.or_note("rows", answers.rows(&ROW_COUNTS))),
            ..Self::default()
        };
        if with_sizes {
            measures.kilobytes = amounts(gaps.or_note("size", answers.rows(&SIZES)));
        }
        Ok(measures)
    }
}

/// The amounts by object id, without those that are unknown.
pub fn amounts(rows: Vec<Amount>) -> HashMap<i32, i64> {
    let mut amounts = HashMap::new();
    for row in rows {
        if let Some(amount @ 0..) = row.amount {
            amounts.insert(row.object_id, amount);
        }
    }
    amounts
}
