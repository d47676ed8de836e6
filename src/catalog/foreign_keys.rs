//! Foreign keys, gathered from one row for each pair of their columns.

use serde::Deserialize;

use super::gaps::Gaps;
use super::query::{Query, query};
use super::request::{Answers, Request};
use super::row::{About, Row};
use super::scope::Scope;
use super::source::Source;
use crate::error::Result;
use crate::tsql::ObjectName;

pub const FOREIGN_KEYS: Query<ForeignKeyRow> = query!(catalog, "foreign_keys", in_scope);

/// The names are `None` for a table that the login cannot see.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ForeignKeyRow {
    pub id: i32,
    pub name: String,
    is_system_named: bool,
    is_disabled: bool,
    is_not_trusted: bool,
    is_not_for_replication: bool,
    on_delete: u8,
    on_update: u8,
    pub from_id: i32,
    pub from_schema: Option<String>,
    pub from_table: Option<String>,
    pub from_column_id: i32,
    pub from_column: Option<String>,
    pub to_id: i32,
    pub to_schema: Option<String>,
    pub to_table: Option<String>,
    pub to_column_id: i32,
    pub to_column: Option<String>,
}

#[derive(Debug, Clone)]
pub struct ForeignKey {
    pub name: String,
    pub is_system_named: bool,
    pub from: KeyEnd,
    pub to: KeyEnd,
    /// This is `cascade`, `set null` or `set default`, or `None` for no action.
    pub on_delete: Option<String>,
    pub on_update: Option<String>,
    pub is_disabled: bool,
    pub is_not_trusted: bool,
    pub is_not_for_replication: bool,
}

#[derive(Debug, Clone)]
pub struct KeyEnd {
    pub object_id: i32,
    pub table: ObjectName,
    pub columns: Vec<String>,
}

impl Row for ForeignKeyRow {
    fn objects(&self) -> impl IntoIterator<Item = About<'_>> {
        [About::Id(self.from_id), About::Id(self.to_id)]
            .into_iter()
            .chain(About::table(&self.from_schema, &self.from_table))
            .chain(About::table(&self.to_schema, &self.to_table))
    }
}

impl ForeignKeyRow {
    /// Whether a change to the table that it refers to can change its own.
    pub fn has_action(&self) -> bool {
        action(self.on_delete).is_some() || action(self.on_update).is_some()
    }
}

impl ForeignKey {
    /// The keys that a table has, and those that refer to it.
    pub async fn load(source: &impl Source, table_id: i32, gaps: &mut Gaps) -> Result<Vec<Self>> {
        let request = Request::new(Scope::One(table_id), &[FOREIGN_KEYS.sql]);
        let answers = request.send(source).await?;
        Ok(gaps.or_note("foreign keys", Self::read(&answers)))
    }

    /// The keys in the answer to `FOREIGN_KEYS` of which the login sees both tables.
    pub fn read(answers: &Answers) -> Result<Vec<Self>> {
        let rows = answers.rows(&FOREIGN_KEYS)?;
        let rows: Vec<&ForeignKeyRow> = rows.iter().collect();
        let keys = rows.chunk_by(|a, b| a.id == b.id);
        Ok(keys.filter_map(Self::of).collect())
    }

    /// The key that these rows describe, unless the login cannot see one of its tables.
    pub fn of(rows: &[&ForeignKeyRow]) -> Option<Self> {
        let first = rows.first()?;
        let from_columns = rows.iter().map(|row| row.from_column.clone());
        let to_columns = rows.iter().map(|row| row.to_column.clone());
        Some(Self {
            name: first.name.clone(),
            is_system_named: first.is_system_named,
            from: KeyEnd {
                object_id: first.from_id,
                table: ObjectName::in_schema(
                    first.from_schema.as_ref()?,
                    first.from_table.as_ref()?,
                ),
                columns: from_columns.collect::<Option<_>>()?,
            },
            to: KeyEnd {
                object_id: first.to_id,
                table: ObjectName::in_schema(first.to_schema.as_ref()?, first.to_table.as_ref()?),
                columns: to_columns.collect::<Option<_>>()?,
            },
            on_delete: action(first.on_delete).map(str::to_owned),
            on_update: action(first.on_update).map(str::to_owned),
            is_disabled: first.is_disabled,
            is_not_trusted: first.is_not_trusted,
            is_not_for_replication: first.is_not_for_replication,
        })
    }
}

fn action(code: u8) -> Option<&'static str> {
    match code {
        0 => None,
        1 => Some("cascade"),
        2 => Some("set null"),
        _ => Some("set default"),
    }
}
