//! What a data dictionary gives beside the names: row counts, indexes, checks, and what fills each column.

use std::collections::HashMap;

use super::column::COLUMNS;
use super::constraints::{CHECKS, COMPUTED_COLUMNS, DEFAULTS};
use super::gaps::Gaps;
use super::indexes::{INDEX_COLUMNS, INDEXES, Index};
use super::request::Request;
use super::scope::Scope;
use super::source::Source;
use super::table_rows::{ROW_COUNTS, amounts};
use crate::error::Result;

const UNREAD: &str = "(not readable)";

/// Each is by an object's id.
#[derive(Default)]
pub struct Details {
    pub rows: HashMap<i32, i64>,
    pub indexes: HashMap<i32, Vec<Index>>,
    pub checks: HashMap<i32, Vec<String>>,
    /// An identity, a default or a formula. The column's id comes second.
    pub fillings: HashMap<(i32, i32), String>,
    pub gaps: Gaps,
}

impl Details {
    pub async fn load(source: &impl Source) -> Result<Self> {
        let queries = [
            ROW_COUNTS.sql,
            COLUMNS.sql,
            INDEXES.sql,
            INDEX_COLUMNS.sql,
            CHECKS.sql,
            DEFAULTS.sql,
            COMPUTED_COLUMNS.sql,
        ];
        let answers = Request::new(Scope::All, &queries).send(source).await?;
        let text = |definition: Option<String>| definition.unwrap_or(UNREAD.to_owned());
        let mut gaps = Gaps::default();
        let mut details = Self {
            rows: amounts(gaps.or_note("rows", answers.rows(&ROW_COUNTS))),
            ..Self::default()
        };
        for index in gaps.or_note("indexes", Index::read(&answers)) {
            details
                .indexes
                .entry(index.object_id)
                .or_default()
                .push(index);
        }
        for check in gaps.or_note("checks", answers.rows(&CHECKS)) {
            let checks = details.checks.entry(check.object_id).or_default();
            checks.push(text(check.definition));
        }
        let mut fill = |object_id, column_id, filling| {
            details.fillings.insert((object_id, column_id), filling);
        };
        for column in answers.rows(&COLUMNS)?.iter().filter(|it| it.is_identity) {
            fill(column.object_id, column.id, "IDENTITY".to_owned());
        }
        for it in gaps.or_note("defaults", answers.rows(&DEFAULTS)) {
            fill(
                it.object_id,
                it.column_id,
                format!("DEFAULT {}", text(it.definition)),
            );
        }
        for it in gaps.or_note("formulas", answers.rows(&COMPUTED_COLUMNS)) {
            fill(
                it.object_id,
                it.column_id,
                format!("AS {}", text(it.definition)),
            );
        }
        Ok(Self { gaps, ..details })
    }
}
